"""The scheduler, which sends each piece of work to the lane for its cost."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import repeat
from math import inf
from typing import cast
from weakref import WeakKeyDictionary, finalize

from pydantic import BaseModel

from counterflow.dynamic.queries import DynamicClassifyQuery
from counterflow.errors import CounterflowError
from counterflow.queries import CounterfactualQuery
from counterflow.support.cost import Cost
from service.caller import Caller
from service.metrics import Metrics
from service.models import Answer, Query, Served
from service.problems import OverloadedError
from service.scheduling.lane import Lane, Run, Ticket
from service.scheduling.process import SearchProcesses
from service.scheduling.turns import Refusals
from service.scheduling.work import Batch, Call, Item, Outcome, run_batch
from service.settings import Settings

THREADS = {"quick": 1, "batch": 2, "short": 4, "long": 1, "background": 2}
"""Each lane's threads. Those with several have work that is usually over soon, and now and then is not."""
SEARCH_LANES = "short", "long", "background"

_QUICK_BATCH = 128
_FEW_ITEMS = 4
_MOMENT_SECONDS, _SHORT_SECONDS = 0.1, 2.0
_GRACE_SECONDS = 0.25
_WAITING_ANALYSES = 4
_HAS_DEADLINE = CounterfactualQuery | DynamicClassifyQuery

Finished = Answer | CounterflowError
Lanes = dict[str, Lane]


def channels_of(lanes: Iterable[str]) -> list[str]:
    """Name a pipe to a search process for each thread of those lanes."""
    return [f"{lane} {each}" for lane in lanes for each in range(THREADS[lane])]


class Scheduler:
    """Queues work by its cost, so that no kind of work waits behind a slower kind.

    quick: work of a small, fixed cost.
    batch: such items of a larger batch request, and look-ups.
    short: searches that end soon, by their nature or by their deadline.
    long: other searches.
    background: analyses, which go on without a client.

    The built-in models share one set of lanes, whose `SEARCH_LANES` run in the search process. A user's own
    model has a set to itself, and all of that runs in its own process.
    """

    def __init__(self, settings: Settings, metrics: Metrics, searches: SearchProcesses | None) -> None:
        self._settings, self._metrics, self._searches = settings, metrics, searches
        self._default_ms = settings.default_deadline_ms
        self._refusals = Refusals()
        self._shared = self._new_lanes(own=False)
        self._own: WeakKeyDictionary[Served, Lanes] = WeakKeyDictionary()
        for name in THREADS:
            metrics.queue_depth.labels(name).set_function(partial(self._depth, name))

    def limit(self, query: Query | None = None) -> float:
        """Return a query's time limit in seconds, or else the server's default."""
        return (_own_deadline_ms(query) or self._default_ms) / 1000

    async def answer(self, caller: Caller, served: Served, query: Query) -> Answer:
        """Return the model's answer to one query, or raise its error."""
        cost, limit = served.model.cost(query), self.limit(query)
        lanes = self._lanes(served)
        lane, instant = lanes[_lane_for(cost, limit)], cost == Cost.INSTANT and lanes is self._shared
        outcomes = lane.run_now(caller, served, query, limit) if instant else None
        if outcomes is None:
            outcomes = await self._queue(lane, Ticket(caller, served, [query], limit))
        if not isinstance(outcome := outcomes[0], Finished):
            # Most such work needs only a moment more, and must not wait behind others' searches.
            if instant and limit >= _MOMENT_SECONDS:
                outcomes = await self._go_on(lane, caller, served, outcomes, limit)
            (outcome,) = await self._finish(caller, served, outcomes, limit)
        if isinstance(outcome, CounterflowError):
            raise outcome
        return outcome

    async def admit_batch(self, caller: Caller, count: int) -> None:
        """Refuse a batch while its lane is full, before reading its items, which is costly."""
        if count > _FEW_ITEMS:
            await self._admit(self._shared["batch"], count, caller.arrival + self.limit())

    async def answer_all(self, caller: Caller, asked: Sequence[tuple[Served, Query]]) -> list[Finished]:
        """Return each query's answer or error. A full queue refuses all of them, before any has started."""
        groups: dict[tuple[Lane, Served, float], list[int]] = defaultdict(list)
        for index, (served, query) in enumerate(asked):
            cost, limit = served.model.cost(query), self.limit(query)
            # Heavy items that run together cannot keep to a deadline of their own.
            together = cost <= (Cost.QUICK if _own_deadline_ms(query) else Cost.HEAVY)
            name = "batch" if together and len(asked) > _FEW_ITEMS else _lane_for(cost, limit)
            lane = self._lanes(served)[name]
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

    async def call(self, lane: str, caller: Caller, served: Served, call: Call, limit: float) -> BaseModel:
        """Run a look-up in the named lane. Return its result, or raise its error."""
        (outcome,) = await self._queue(self._lanes(served)[lane], Ticket(caller, served, [call], limit))
        if isinstance(outcome, CounterflowError):
            raise outcome
        return cast(BaseModel, outcome)

    def close(self) -> None:
        for lanes in (self._shared, *self._own.values()):
            _close(lanes)

    def _lanes(self, served: Served) -> Lanes:
        if not served.bundle.manifest.runs_users_code:
            return self._shared
        if served not in self._own:
            self._own[served] = self._new_lanes(own=True)
            finalize(served, _close, self._own[served])
        return self._own[served]

    def _new_lanes(self, *, own: bool) -> Lanes:
        lanes, settings, searches = {}, self._settings, self._searches
        for name in THREADS:
            searching, background = name in SEARCH_LANES, name == "background"
            runs: list[Run] = [
                partial(searches.run, channel) if searches and (own or searching) else _run_here
                for channel in channels_of([name])
            ]
            limit = settings.search_queue_limit if searching else settings.queue_limit
            lanes[name] = Lane(
                name,
                runs,
                self._metrics,
                limit=_WAITING_ANALYSES if background else limit,
                size=1 if searching else _QUICK_BATCH,
                quick_only=not searching,
                # Our own searches keep to their deadlines. A user's module and an analysis need not.
                grace=_GRACE_SECONDS if own or background else inf,
                background=background,
            )
        return lanes

    def _depth(self, name: str) -> int:
        return sum(lanes[name].depth() for lanes in (self._shared, *self._own.values()))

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

    async def _collect(self, ticket: Ticket) -> list[Finished]:
        return await self._finish(ticket.caller, ticket.served, await ticket.done, ticket.limit)

    async def _finish(
        self, caller: Caller, served: Served, outcomes: list[Outcome], limit: float
    ) -> list[Finished]:
        short = self._lanes(served)["short"]
        return cast(list[Finished], await self._go_on(short, caller, served, outcomes, limit))

    async def _go_on(
        self, lane: Lane, caller: Caller, served: Served, outcomes: list[Outcome], limit: float
    ) -> list[Outcome]:
        """Replace each outcome that is pending with what `lane` makes of it."""
        pending = cast(list[Item], [each for each in outcomes if not isinstance(each, Finished)])
        try:
            found = iter(await self._queue(lane, Ticket(caller, served, pending, limit)) if pending else ())
        except OverloadedError as error:
            found = repeat(error.with_traceback(None))
        return [each if isinstance(each, Finished) else next(found) for each in outcomes]


def _lane_for(cost: Cost, limit: float) -> str:
    if cost <= Cost.QUICK:
        return "quick"
    return "long" if cost == Cost.LONG and limit > _SHORT_SECONDS else "short"


def _close(lanes: Lanes) -> None:
    for lane in lanes.values():
        lane.close()


def _own_deadline_ms(query: Query | None) -> float | None:
    return query.deadline_ms if isinstance(query, _HAS_DEADLINE) else None


def _run_here(served: Served, batch: Batch) -> Sequence[Outcome]:
    return run_batch(served.model, batch)
