"""A batch of work for one model, and running it so that one item's failure spoils no other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from threading import get_ident
from time import monotonic, sleep
from typing import TYPE_CHECKING, TypeAlias, cast

from pydantic import BaseModel

from counterflow.errors import CounterflowError
from service.logs import log_failure
from service.problems import InternalError, OverranError

if TYPE_CHECKING:  # The search process imports this file before PyTorch.
    from service.models import Model, Pending

Call = Callable[["Model"], BaseModel | None]
"""A look-up, such as a page of nodes. It always runs alone, and may be pickled for a search process."""
Item: TypeAlias = "Pending | Call"
Outcome: TypeAlias = "BaseModel | CounterflowError | Pending | None"

_BACKGROUND_SHARE = 0.03
"""The part of its process's time that background work takes while searches are running there."""
_PAUSE_SECONDS = 0.005
_SEARCHING: set[int] = set()  # This process's threads that some client is waiting for.


@dataclass(frozen=True, slots=True)
class Batch:
    """Queries that run together, or one `Call`.

    Attributes:
        deadlines: By `time.monotonic`, which all processes of a machine share.
        quick_only: Leave the queries that need a search pending.
        cutoff: When nobody waits for the work any more. It ends at its first step after that.
        background: Pause for the process's other work.
    """

    items: list[Item]
    deadlines: list[float]
    request_ids: list[str]
    quick_only: bool = False
    cutoff: float = inf
    background: bool = False


class _Abandoned(Exception):
    """Ends work that is past its cutoff. It is none of the errors that a model knows how to handle."""


@dataclass
class _Supervisor:
    """The function that a batch's work calls between its steps."""

    batch: Batch
    since: float = field(default_factory=monotonic)

    def __call__(self) -> None:
        if (now := monotonic()) > self.batch.cutoff:
            raise _Abandoned
        if self.batch.background:
            # A lower priority would not do, since the threads of a process take turns at the GIL.
            until = now + (now - self.since) / _BACKGROUND_SHARE
            while _SEARCHING and monotonic() < until:
                sleep(_PAUSE_SECONDS)
            self.since = monotonic()


def run_batch(model: "Model", batch: Batch) -> Sequence[Outcome]:
    """Return one outcome for each item."""
    if batch.quick_only and batch.cutoff == inf:
        return _outcomes(model, batch)
    from counterflow.support.interruption import supervised_by

    if not batch.background:
        _SEARCHING.add(get_ident())
    try:
        with supervised_by(_Supervisor(batch)):
            return _outcomes(model, batch)
    finally:
        _SEARCHING.discard(get_ident())


def _outcomes(model: "Model", batch: Batch) -> Sequence[Outcome]:
    """Run a batch. If the model raises, run each item again alone."""
    try:
        if callable(call := batch.items[0]):
            return [call(model)]
        queries = cast("list[Pending]", batch.items)
        return model.start(queries) if batch.quick_only else model.answer(queries, batch.deadlines)
    except _Abandoned:
        return [OverranError()] * len(batch.items)
    except BaseException as error:  # Not even SystemExit may end a thread that others depend on.
        if len(batch.items) == 1:
            return [reported(error, request_id=batch.request_ids[0])]
    return [
        _outcomes(model, replace(batch, items=[item], deadlines=[deadline], request_ids=[request_id]))[0]
        for item, deadline, request_id in zip(batch.items, batch.deadlines, batch.request_ids, strict=True)
    ]


def reported(error: BaseException, **fields: str) -> CounterflowError:
    """Return an error that a client may see. One that is not ours goes to the log instead."""
    if isinstance(error, CounterflowError):
        return error.with_traceback(None)
    log_failure("The model failed", error, **fields)
    return InternalError()
