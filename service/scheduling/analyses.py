"""Audits and feature importance, which may outlast their request, and are then served to a later one."""

import asyncio
from time import monotonic
from weakref import WeakKeyDictionary

from pydantic import BaseModel

from counterflow.errors import CounterflowError, InvalidRequestError
from service.caller import Caller
from service.models import Served
from service.problems import DeadlineExpiredError, InProgressError
from service.scheduling.scheduler import Scheduler
from service.scheduling.work import Call

_LONGEST_SECONDS = 3600.0
_KEPT = 32

_Job = asyncio.Task[BaseModel | CounterflowError]


class Analyses:
    """Runs each analysis once in the background, however many ask for it, and keeps each model's latest."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._jobs: WeakKeyDictionary[Served, dict[str, _Job]] = WeakKeyDictionary()

    async def result(self, caller: Caller, served: Served, key: str, call: Call) -> BaseModel:
        """Return the result of the `call` that `key` stands for, if it comes within the caller's deadline."""
        jobs = self._jobs.setdefault(served, {})
        job = (
            jobs.pop(key) if key in jobs else asyncio.create_task(self._run(caller.request_id, served, call))
        )
        jobs[key] = job
        for old in [each for each in jobs if jobs[each].done()][:-_KEPT]:
            del jobs[old]
        await asyncio.wait([job], timeout=max(caller.arrival + self._scheduler.limit() - monotonic(), 0))
        if not job.done():
            raise InProgressError(
                "The analysis is still running. Send the same request again for its result."
            )
        if isinstance(outcome := job.result(), CounterflowError):
            if jobs.get(key) is job:  # It has been told, and the next request tries afresh.
                del jobs[key]
            raise outcome
        return outcome

    async def _run(self, request_id: str, served: Served, call: Call) -> BaseModel | CounterflowError:
        try:
            nobody = Caller(request_id, None, {})
            return await self._scheduler.call("background", nobody, served, call, _LONGEST_SECONDS)
        except DeadlineExpiredError:
            return InvalidRequestError(
                "The analysis was given up after an hour. Give a lower 'max_nodes', or use the library or "
                "'counterflow audit'."
            )
        except CounterflowError as error:
            return error.with_traceback(None)
