"""Which lane each piece of work takes."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from counterflow.errors import CounterflowError
from service.caller import Caller
from service.metrics import Metrics
from service.models import Served
from service.problems import OverloadedError
from service.scheduling.lane import Lane, Ticket
from service.scheduling.process import SearchProcess
from service.scheduling.work import ANSWER, Batch, run_batch
from service.settings import Settings

SEARCH_LANES = ("short", "timed", "long")

_QUICK_BATCH = 128
_TIMED_SECONDS = 2.0


class Scheduler:
    """Five lanes, so that no kind of work waits behind a slower kind.

    quick: classification and ECINN.    lookup: nodes and graphs, by id or by search.
    short: `sparse`, drafts, GRACIE.    long: Wachter, alternatives and importance.
    timed: long searches that a near deadline keeps short.

    Only the quick lane runs queries together. Searches end at different times, so they take turns.
    """

    def __init__(self, settings: Settings, metrics: Metrics, searches: SearchProcess | None) -> None:
        self._default_ms = settings.default_deadline_ms
        self._lanes = {
            "quick": Lane(
                "quick", _run_here, metrics, size=_QUICK_BATCH, limit=settings.queue_limit, defer=True
            ),
            "lookup": Lane("lookup", _run_here, metrics, limit=settings.search_queue_limit),
        }
        for name in SEARCH_LANES:
            run = partial(searches.run, name) if searches else _run_here
            self._lanes[name] = Lane(name, run, metrics, limit=settings.search_queue_limit)

    def limit(self, query: object = None) -> float:
        """A query's time limit in seconds."""
        return (getattr(query, "deadline_ms", None) or self._default_ms) / 1000

    async def answer(self, caller: Caller, served: Served, query: Any) -> Any:
        """The model's answer to one query."""
        lane = self._lane_for(served, query)
        lane.admit(1)
        ticket = Ticket(caller, served, ANSWER, [query], self.limit(query))
        lane.submit(ticket)
        return _raised((await self._collect(ticket))[0])

    async def answer_all(self, caller: Caller, asked: Sequence[tuple[Served, Any]]) -> list[Any]:
        """Each query's answer or error. A full queue refuses all of them, before any has started."""
        groups: dict[tuple[Lane, Served, float], list[int]] = defaultdict(list)
        for index, (served, query) in enumerate(asked):
            groups[self._lane_for(served, query), served, self.limit(query)].append(index)
        for lane, _, _ in groups:
            lane.admit(len(asked))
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
        self._lanes[lane].admit(1)
        ticket = Ticket(caller, served, method, [arguments], self.limit())
        self._lanes[lane].submit(ticket)
        return _raised((await ticket.done)[0])

    def close(self) -> None:
        for lane in self._lanes.values():
            lane.close()

    def _lane_for(self, served: Served, query: Any) -> Lane:
        if served.model.is_quick(query):
            return self._lanes["quick"]
        if getattr(query, "method", None) != "wachter" and not getattr(query, "alternatives", 0):
            return self._lanes["short"]
        return self._lanes["timed" if self.limit(query) <= _TIMED_SECONDS else "long"]

    async def _collect(self, ticket: Ticket) -> list[Any]:
        """A ticket's outcomes, after a search for those that the quick lane put off."""
        outcomes = await ticket.done
        put_off = [item for item, outcome in zip(ticket.items, outcomes, strict=True) if outcome is None]
        if not put_off:
            return outcomes
        try:
            self._lanes["short"].admit(len(put_off))
        except OverloadedError as error:
            return [outcome or error.with_traceback(None) for outcome in outcomes]
        search = Ticket(ticket.caller, ticket.served, ANSWER, put_off, ticket.limit)
        self._lanes["short"].submit(search)
        searched = iter(await search.done)
        return [outcome or next(searched) for outcome in outcomes]


def _run_here(served: Served, batch: Batch) -> list[Any]:
    return run_batch(served.model, batch)


def _raised(outcome: Any) -> Any:
    if isinstance(outcome, CounterflowError):
        raise outcome
    return outcome
