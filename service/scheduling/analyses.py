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
_CLAIM_SECONDS = 60.0

_Job = asyncio.Task[BaseModel | CounterflowError]
_Asked = tuple[str, str]


class Analyses:
    """Runs each analysis once in the background, however many ask for it, and keeps each model's latest."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._jobs: WeakKeyDictionary[Served, dict[str, _Job]] = WeakKeyDictionary()
        self._unclaimed: dict[_Asked, _Job] = {}

    async def result(self, caller: Caller, served: Served, asked: _Asked, call: Call) -> BaseModel:
        """Return the result of the `call`, if it comes within the caller's deadline.

        Args:
            asked: The model as the request names it, and a key that stands for the `call`.
        """
        jobs, key = self._jobs.setdefault(served, {}), asked[1]
        if key in jobs:
            job = jobs[key] = jobs.pop(key)  # It is now the latest.
        elif served.bundle.manifest.submitted and asked in self._unclaimed:
            # A writable server's versions may follow each other faster than any analysis can end.
            job = self._unclaimed[asked]
        else:
            job = jobs[key] = self._start(caller, served, asked, call)
        for old in [each for each in jobs if jobs[each].done()][:-_KEPT]:
            del jobs[old]
        await asyncio.wait([job], timeout=max(caller.arrival + self._scheduler.limit() - monotonic(), 0))
        if not job.done():
            raise InProgressError(
                "The analysis is still running. Send the same request again for its result."
            )
        self._forget(asked, job)
        if isinstance(outcome := job.result(), CounterflowError):
            if jobs.get(key) is job:  # It has been told, and the next request tries afresh.
                del jobs[key]
            raise outcome
        return outcome

    def _start(self, caller: Caller, served: Served, asked: _Asked, call: Call) -> _Job:
        self._unclaimed[asked] = job = asyncio.create_task(self._run(caller.request_id, served, call))
        later = asyncio.get_running_loop().call_later
        job.add_done_callback(lambda job: later(_CLAIM_SECONDS, self._forget, asked, job))
        return job

    def _forget(self, asked: _Asked, job: _Job) -> None:
        if self._unclaimed.get(asked) is job:
            del self._unclaimed[asked]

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
