"""One batch of work for one model, and running it so that one failure spoils nothing else."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from counterflow.errors import CounterflowError
from service.logs import log_failure
from service.problems import InternalError

if TYPE_CHECKING:
    from service.models import Model

ANSWER = "answer"


@dataclass(frozen=True, slots=True)
class Batch:
    """Queries for `Model.answer`, or else the keyword arguments of calls to another `method`."""

    method: str
    items: list[Any]
    deadlines: list[float]  # By `time.monotonic`, which all processes of a machine share.
    request_ids: list[str]
    defer: bool = False


def run_batch(model: "Model", batch: Batch) -> list[Any]:
    """One outcome for each item: its result, its error, or, if it was put off, None or the work so far."""
    try:
        if batch.method == ANSWER:
            if batch.defer and hasattr(model, "start"):
                return model.start(batch.items)
            return model.answer(batch.items, batch.deadlines, defer=batch.defer)
        return [getattr(model, batch.method)(**arguments) for arguments in batch.items]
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
