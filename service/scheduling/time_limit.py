"""Ending an audit that would hold its lane for too long."""

from dataclasses import dataclass
from time import monotonic

from counterflow.errors import InvalidRequestError


@dataclass
class TimeLimit:
    """A progress callback that raises after `seconds`, counted from its first call and not from queueing."""

    seconds: float
    _end: float | None = None

    def __call__(self, stage: str, done: int, total: int) -> None:
        self._end = self._end or monotonic() + self.seconds
        if monotonic() > self._end:
            raise InvalidRequestError(
                f"The audit takes longer than the {self.seconds:g} s that this server allows. "
                "Give a lower 'max_nodes', or run 'counterflow audit'."
            )
