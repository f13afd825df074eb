"""Interrupting a model's work: a pass that would outlast a deadline, or any work between its steps."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf
from time import monotonic

from torch import Tensor

_LIMIT: ContextVar[float] = ContextVar("limit", default=inf)
_SUPERVISOR: ContextVar[Callable[[], None]] = ContextVar("supervisor", default=lambda: None)
_ELEMENT_SECONDS = 8e-9


class OutOfTime(Exception):
    """The exception that `checkpoint` raises. It never leaves the search that set the limit."""


@contextmanager
def interrupting_at(limit: float) -> Iterator[None]:
    """Make this thread's `checkpoint` calls raise after `limit`, which is a `time.monotonic` time."""
    token = _LIMIT.set(limit)
    try:
        yield
    finally:
        _LIMIT.reset(token)


def checkpoint(seconds: float = 0.0) -> None:
    """Raise `OutOfTime` if the limit has passed, or would pass within `seconds`."""
    if monotonic() + seconds > _LIMIT.get():
        raise OutOfTime


def checked(tensor: Tensor) -> Tensor:
    """Return `tensor` after checking that there is time for one operation on it, and recheck in backward."""
    seconds = tensor.numel() * _ELEMENT_SECONDS
    checkpoint(seconds)
    if tensor.requires_grad and _LIMIT.get() < inf:
        tensor.register_hook(lambda _: checkpoint(seconds))
    return tensor


@contextmanager
def supervised_by(supervisor: Callable[[], None]) -> Iterator[None]:
    """Call `supervisor` between the steps of this thread's work. It may pause that, or raise to end it."""
    token = _SUPERVISOR.set(supervisor)
    try:
        yield
    finally:
        _SUPERVISOR.reset(token)


def between_steps() -> None:
    _SUPERVISOR.get()()
