"""The time that a search may take."""

from math import inf
from time import monotonic

from counterflow.methods.tuning import FINAL_CHECK
from counterflow.support.interruption import between_steps

_LEAST_GRACE, _GRACE = 0.004, 0.08


class Budget:
    """One search's count of model passes, and its `deadline`, which is a `time.monotonic` time."""

    __slots__ = ("_last_asked", "_longest_step", "deadline", "passes", "ran_out")

    def __init__(self, deadline: float | None = None) -> None:
        self.passes = 0
        self.ran_out = False
        self.deadline = inf if deadline is None else deadline
        self._last_asked = monotonic()
        self._longest_step = 0.0

    def limit(self) -> float:
        """Return when to interrupt even a running pass: just after the deadline, as that loses progress."""
        return self.deadline + max(_LEAST_GRACE, _GRACE * (self.deadline - monotonic()))

    def out_of_time(self) -> bool:
        """Return whether another step as long as any so far, plus the final check, would be too late."""
        between_steps()
        now = monotonic()
        self._longest_step, self._last_asked = max(self._longest_step, now - self._last_asked), now
        self.ran_out |= now + FINAL_CHECK * self._longest_step >= self.deadline
        return self.ran_out
