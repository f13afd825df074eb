"""The scheduler, which sends each piece of work to the lane for its cost."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import repeat
from typing import cast

from pydantic import BaseModel

from counterflow.dynamic.queries import DynamicClassifyQuery
from counterflow.errors import CounterflowError
from counterflow.queries import CounterfactualQuery
from counterflow.support.cost import Cost
from service.caller import Caller
from service.metrics import Metrics
from service.models import Answer, Query, Served
from service.problems import OverloadedError
from service.scheduling.lane import Lane, Ticket
from service.scheduling.process import SearchProcess
from service.scheduling.turns import Refusals
from service.scheduling.work import Batch, Call, Item, Outcome, run_batch
from service.settings import Settings

_THREADS = 3
"""Threads in each lane whose work is usually over in milliseconds, and now and then is not."""
_SEARCH_LANES = {"short": [f"short {each}" for each in range(_THREADS)], "timed": ["timed"], "long": ["long"]}
SEARCH_CHANNELS = [channel for channels in _SEARCH_LANES.values() for channel in channels]

_QUICK_BATCH = 128
_FEW_ITEMS = 4
_TIMED_SECONDS = 2.0
_HAS_DEADLINE = CounterfactualQuery | DynamicClassifyQuery

Finished = Answer | CounterflowError


class Scheduler:
    """Six lanes, so that no kind of work waits behind a slower kind.

    quick, short, long: work of that `Cost`.    lookup: nodes and graphs, by id or by search.
    timed: long searches that a near deadline keeps short.
    batch: the quick and heavy items of batch requests that are not small. Other heavy work is short.

    Only the quick and batch lanes run queries together. Searches end at different times, so they take turns.
    """

    def __init__(self, settings: Settings, metrics: Metrics, searches: SearchProcess | None) -> None:
        self._default_ms = settings.default_deadline_ms
        self._refusals = Refusals()
        self._lanes = {
            name: Lane(
                name, [_run_here], metrics, size=_QUICK_BATCH, limit=settings.queue_limit, quick_only=True
            )
            for name in ("quick", "batch")
        }
        self._lanes["lookup"] = Lane(
            "lookup", [_run_here] * _THREADS, metrics, limit=settings.search_queue_limit
        )
        for name, channels in _SEARCH_LANES.items():
            runs = [partial(searches.run, channel) if searches else _run_here for channel in channels]
            self._lanes[name] = Lane(name, runs, metrics, limit=settings.search_queue_limit)

    def limit(self, query: Query | None = None) -> float:
        """Return a query's time limit in seconds, or else the server's default."""
        return (_own_deadline_ms(query) or self._default_ms) / 1000

    async def answer(self, caller: Caller, served: Served, query: Query) -> Answer:
        """Return the model's answer to one query, or raise its error."""
        cost, limit = served.model.cost(query), self.limit(query)
        lane = self._lane_for(cost, limit)
        outcomes = lane.run_now(caller, served, query, limit) if cost == Cost.INSTANT else None
        if outcomes is None:
            outcomes = await self._queue(lane, Ticket(caller, served, [query], limit))
        if not isinstance(outcome := outcomes[0], Finished):
            (outcome,) = await self._finish(caller, served, outcomes, limit)
        if isinstance(outcome, CounterflowError):
            raise outcome
        return outcome

    async def admit_batch(self, caller: Caller, count: int) -> None:
        """Refuse a batch while its lane is full, before reading its items, which is costly."""
        if count > _FEW_ITEMS:
            await self._admit(self._lanes["batch"], count, caller.arrival + self.limit())

    async def answer_all(self, caller: Caller, asked: Sequence[tuple[Served, Query]]) -> list[Finished]:
        """Return each query's answer or error. A full queue refuses all of them, before any has started."""
        groups: dict[tuple[Lane, Served, float], list[int]] = defaultdict(list)
        for index, (served, query) in enumerate(asked):
            cost, limit = served.model.cost(query), self.limit(query)
            # Heavy items that run together cannot keep to a deadline of their own.
            together = cost <= (Cost.QUICK if _own_deadline_ms(query) else Cost.HEAVY)
            lane = (
                self._lanes["batch"] if together and len(asked) > _FEW_ITEMS else self._lane_for(cost, limit)
            )
            groups[lane, served, limit].append(index)
        for lane, _, limit in groups:
            await self._admit(lane, len(asked), caller.arrival + limit)
        collecting = []
        for (lane, served, limit), indices in groups.items():
            lane.submit(ticket := Ticket(caller, served, [asked[index][1] for index in indices], limit))
            collecting.append(self._collect(ticket))
        outcomes: dict[int, Finished] = {}
        for indices, group in zip(groups.values(), await asyncio.gather(*collecting), strict=True):
            outcomes.update(zip(indices, group, strict=True))
        return [outcomes[index] for index in range(len(asked))]

    async def call(self, lane: str, caller: Caller, served: Served, call: Call) -> BaseModel:
        """Run a look-up in the named lane. Return its result, or raise its error."""
        (outcome,) = await self._queue(self._lanes[lane], Ticket(caller, served, [call], self.limit()))
        if isinstance(outcome, CounterflowError):
            raise outcome
        return cast(BaseModel, outcome)

    def close(self) -> None:
        for lane in self._lanes.values():
            lane.close()

    async def _admit(self, lane: Lane, count: int, deadline: float) -> None:
        """Refuse work if the lane is full. Only a refusal yields, so a free place is still free after."""
        try:
            lane.admit(count)
        except OverloadedError:
            await self._refusals.wait(deadline)
            raise

    async def _queue(self, lane: Lane, ticket: Ticket) -> list[Outcome]:
        await self._admit(lane, len(ticket.items), ticket.deadline)
        lane.submit(ticket)
        return await ticket.done

    def _lane_for(self, cost: Cost, limit: float) -> Lane:
        if cost == Cost.LONG:
            return self._lanes["timed" if limit <= _TIMED_SECONDS else "long"]
        return self._lanes["quick" if cost <= Cost.QUICK else "short"]

    async def _collect(self, ticket: Ticket) -> list[Finished]:
        return await self._finish(ticket.caller, ticket.served, await ticket.done, ticket.limit)

    async def _finish(
        self, caller: Caller, served: Served, outcomes: list[Outcome], limit: float
    ) -> list[Finished]:
        """Replace each outcome that a quick lane left pending with its search's, from the short lane."""
        pending = cast(list[Item], [each for each in outcomes if not isinstance(each, Finished)])
        search = Ticket(caller, served, pending, limit)
        try:
            found = iter(await self._queue(self._lanes["short"], search) if pending else ())
        except OverloadedError as error:
            found = repeat(error.with_traceback(None))
        return [each if isinstance(each, Finished) else cast(Finished, next(found)) for each in outcomes]


def _own_deadline_ms(query: Query | None) -> float | None:
    return query.deadline_ms if isinstance(query, _HAS_DEADLINE) else None


def _run_here(served: Served, batch: Batch) -> Sequence[Outcome]:
    return run_batch(served.model, batch)
