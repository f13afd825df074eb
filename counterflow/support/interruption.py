"""Breaking off a pass of a model, which near a hub can alone outlast a deadline."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf
from time import monotonic

from torch import Tensor

_LIMIT: ContextVar[float] = ContextVar("limit", default=inf)
_ELEMENT_SECONDS = 8e-9


class OutOfTime(Exception):
    """It never leaves the search that set the limit."""


@contextmanager
def interrupting_at(limit: float) -> Iterator[None]:
    """Within this, on this thread, a `checkpoint` after `limit` raises. That is by `time.monotonic`."""
    token = _LIMIT.set(limit)
    try:
        yield
    finally:
        _LIMIT.reset(token)


def checkpoint(seconds: float = 0.0) -> None:
    """Give up if the limit has passed, or leaves no room for work of that many `seconds`."""
    if monotonic() + seconds > _LIMIT.get():
        raise OutOfTime


def checked(tensor: Tensor) -> Tensor:
    """A checkpoint with room for one operation on `tensor`, and another when its gradient comes back."""
    seconds = tensor.numel() * _ELEMENT_SECONDS
    checkpoint(seconds)
    if tensor.requires_grad and _LIMIT.get() < inf:
        tensor.register_hook(lambda _: checkpoint(seconds))
    return tensor
