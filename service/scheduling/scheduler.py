"""Which lane each piece of work takes."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from pydantic import BaseModel

from counterflow.errors import CounterflowError
from counterflow.support.cost import Cost
from service.caller import Caller
from service.metrics import Metrics
from service.models import Served
from service.problems import OverloadedError
from service.scheduling.lane import Lane, Ticket
from service.scheduling.process import SearchProcess
from service.scheduling.refusals import Refusals
from service.scheduling.work import ANSWER, Batch, run_batch
from service.settings import Settings

_THREADS = 3
"""Of the lanes whose work is usually over in milliseconds, and now and then is not."""
_SEARCH_LANES = {"short": [f"short {each}" for each in range(_THREADS)], "timed": ["timed"], "long": ["long"]}
SEARCH_CHANNELS = [channel for channels in _SEARCH_LANES.values() for channel in channels]

_QUICK_BATCH = 128
_FEW_ITEMS = 4
_TIMED_SECONDS = 2.0
_FINISHED = (BaseModel, CounterflowError)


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
            name: Lane(name, [_run_here], metrics, size=_QUICK_BATCH, limit=settings.queue_limit, defer=True)
            for name in ("quick", "batch")
        }
        self._lanes["lookup"] = Lane(
            "lookup", [_run_here] * _THREADS, metrics, limit=settings.search_queue_limit
        )
        for name, channels in _SEARCH_LANES.items():
            runs = [partial(searches.run, channel) if searches else _run_here for channel in channels]
            self._lanes[name] = Lane(name, runs, metrics, limit=settings.search_queue_limit)

    def limit(self, query: object = None) -> float:
        """A query's time limit in seconds."""
        return (getattr(query, "deadline_ms", None) or self._default_ms) / 1000

    async def answer(self, caller: Caller, served: Served, query: Any) -> Any:
        """The model's answer to one query."""
        cost, limit = served.cost(query), self.limit(query)
        lane = self._lane_for(cost, limit)
        outcomes = lane.run_now(caller, served, query, limit) if cost == Cost.INSTANT else None
        if outcomes is None:
            await self._admit(lane, 1, caller.arrival + limit)
            lane.submit(ticket := Ticket(caller, served, ANSWER, [query], limit))
            outcomes = await ticket.done
        if _is_put_off(outcomes[0]):
            outcomes = await self._search(caller, served, [query], outcomes, limit)
        return _raised(outcomes[0])

    async def admit_batch(self, caller: Caller, count: int) -> None:
        """Refuse a batch while its lane is full, before reading its items, which is costly."""
        if count > _FEW_ITEMS:
            await self._admit(self._lanes["batch"], count, caller.arrival + self.limit())

    async def answer_all(self, caller: Caller, asked: Sequence[tuple[Served, Any]]) -> list[Any]:
        """Each query's answer or error. A full queue refuses all of them, before any has started."""
        groups: dict[tuple[Lane, Served, float], list[int]] = defaultdict(list)
        for index, (served, query) in enumerate(asked):
            cost, limit = served.cost(query), self.limit(query)
            # Heavy items that run together cannot keep to a deadline of their own.
            together = cost <= (Cost.QUICK if getattr(query, "deadline_ms", None) else Cost.HEAVY)
            lane = (
                self._lanes["batch"] if together and len(asked) > _FEW_ITEMS else self._lane_for(cost, limit)
            )
            groups[lane, served, limit].append(index)
        for lane, _, limit in groups:
            await self._admit(lane, len(asked), caller.arrival + limit)
        tickets = []
        for (lane, served, limit), indices in groups.items():
            tickets.append(Ticket(caller, served, ANSWER, [asked[index][1] for index in indices], limit))
            lane.submit(tickets[-1])
        outcomes: dict[int, Any] = {}
        for indices, group in zip(
            groups.values(), await asyncio.gather(*map(self._collect, tickets)), strict=True
        ):
            outcomes.update(zip(indices, group, strict=True))
        return [outcomes[index] for index in range(len(asked))]

    async def call(
        self, lane: str, caller: Caller, served: Served, method: str, arguments: dict[str, Any]
    ) -> Any:
        """What another of the model's methods returns."""
        await self._admit(self._lanes[lane], 1, caller.arrival + self.limit())
        ticket = Ticket(caller, served, method, [arguments], self.limit())
        self._lanes[lane].submit(ticket)
        return _raised((await ticket.done)[0])

    def close(self) -> None:
        for lane in self._lanes.values():
            lane.close()

    async def _admit(self, lane: Lane, count: int, deadline: float) -> None:
        """It yields to the loop only to refuse, so a place that it finds is still free."""
        try:
            lane.admit(count)
        except OverloadedError:
            await self._refusals.wait(deadline)
            raise

    def _lane_for(self, cost: Cost, limit: float) -> Lane:
        if cost == Cost.LONG:
            return self._lanes["timed" if limit <= _TIMED_SECONDS else "long"]
        return self._lanes["quick" if cost <= Cost.QUICK else "short"]

    async def _collect(self, ticket: Ticket) -> list[Any]:
        return await self._search(ticket.caller, ticket.served, ticket.items, await ticket.done, ticket.limit)

    async def _search(
        self, caller: Caller, served: Served, queries: list[Any], outcomes: list[Any], limit: float
    ) -> list[Any]:
        """`outcomes`, with a search's for those that the quick lane put off. It goes on from their work."""
        put_off = {place: each or queries[place] for place, each in enumerate(outcomes) if _is_put_off(each)}
        if not put_off:
            return outcomes
        try:
            await self._admit(self._lanes["short"], len(put_off), caller.arrival + limit)
        except OverloadedError as error:
            found = [error.with_traceback(None)] * len(put_off)
        else:
            self._lanes["short"].submit(search := Ticket(caller, served, ANSWER, [*put_off.values()], limit))
            found = await search.done
        replaced = dict(zip(put_off, found, strict=True))
        return [replaced.get(place, outcome) for place, outcome in enumerate(outcomes)]


def _is_put_off(outcome: Any) -> bool:
    return not isinstance(outcome, _FINISHED)


def _run_here(served: Served, batch: Batch) -> list[Any]:
    return run_batch(served.model, batch)


def _raised(outcome: Any) -> Any:
    if isinstance(outcome, CounterflowError):
        raise outcome
    return outcome
