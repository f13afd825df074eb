"""A batch of work for one model, and running it so that one item's failure spoils no other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeAlias, cast

from pydantic import BaseModel

from counterflow.errors import CounterflowError
from service.logs import log_failure
from service.problems import InternalError

if TYPE_CHECKING:  # The search process imports this file before PyTorch.
    from service.models import Model, Pending, Query

Call = Callable[["Model"], BaseModel]
"""A look-up, such as a page of nodes. It always runs alone, and may be pickled for the search process."""
Item: TypeAlias = "Pending | Call"
Outcome: TypeAlias = "BaseModel | CounterflowError | Pending"


@dataclass(frozen=True, slots=True)
class Batch:
    """Queries that run together, or one `Call`."""

    items: list[Item]
    deadlines: list[float]  # By `time.monotonic`, which all processes of a machine share.
    request_ids: list[str]
    quick_only: bool  # Leave the queries that need a search pending.


def run_batch(model: "Model", batch: Batch) -> Sequence[Outcome]:
    """Return one outcome for each item. If the model raises, run each item again alone."""
    try:
        if batch.quick_only:
            return model.start(cast("list[Query]", batch.items))
        if callable(call := batch.items[0]):
            return [call(model)]
        return model.answer(cast("list[Pending]", batch.items), batch.deadlines)
    except Exception as error:
        if len(batch.items) == 1:
            return [_reported(error, batch.request_ids[0])]
    return [
        run_batch(model, replace(batch, items=[item], deadlines=[deadline], request_ids=[request_id]))[0]
        for item, deadline, request_id in zip(batch.items, batch.deadlines, batch.request_ids, strict=True)
    ]


def _reported(error: Exception, request_id: str) -> CounterflowError:
    if isinstance(error, CounterflowError):
        return error.with_traceback(None)
    log_failure("The model failed", error, request_id=request_id)
    return InternalError()
