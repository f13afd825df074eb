"""A lane: a bounded queue of work, and the threads that run it."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from math import ceil, inf
from queue import SimpleQueue
from time import monotonic

from counterflow.errors import CounterflowError
from service.caller import Caller
from service.metrics import Metrics
from service.models import Answer, Query, Served
from service.problems import ClientGoneError, DeadlineExpiredError, OverloadedError, OverranError
from service.scheduling.work import Batch, Item, Outcome, reported

Run = Callable[[Served, Batch], Sequence[Outcome]]
_Inbox = SimpleQueue[tuple[Served, Batch] | None]

# Towards a queue's limit, this many items of a batch request count as one request. The quick lane's queue
# is long, and must still drain in a second or two. The others are short, and one batch must not fill them.
_ITEMS_PER_PLACE = 16
_BATCHED_ITEMS_PER_PLACE = 4
# Watching for a hang-up costs as much as a place in a batch, so a batching lane does it only when behind.
_UNWATCHED_SECONDS = 0.1
_PATIENCE_SECONDS = 0.025


@dataclass(eq=False, slots=True)
class Ticket:
    """The items of one request that share a lane, a model and a time limit."""

    caller: Caller
    served: Served
    items: list[Item]
    limit: float  # Seconds from the caller's arrival.
    deadline: float = field(init=False)
    taken: int = 0  # Items leave the queue in order, so these are the first ones.
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    done: asyncio.Future[list[Outcome]] = field(default_factory=asyncio.Future)
    watched: bool = False

    def __post_init__(self) -> None:
        self.deadline = self.caller.arrival + self.limit

    def settle(self, index: int, outcome: Outcome) -> None:
        self.outcomes[index] = outcome
        if len(self.outcomes) == len(self.items) and not self.done.done():
            self.done.set_result([self.outcomes[index] for index in range(len(self.items))])

    def give_up(self) -> None:
        for index in range(len(self.items)):
            if index not in self.outcomes:
                self.settle(index, OverranError())


class Lane:
    """A queue that runs up to `size` waiting items as soon as the last batch has ended. No timer delays it.

    The queue belongs to the event loop, so it needs no lock, and the thread wakes the loop once a batch.
    With more than one of `runs`, work that has taken 25 ms is left to its thread, and the queue moves on in
    another. A request has one thread at most, so no search, however its cost was misjudged, stops the lane.

    Args:
        quick_only: A query that turns out to need a search comes back pending.
        grace: This long after its deadline, a request gets an error even if its work is still running.
        background: Its work pauses for the process's other work.
    """

    def __init__(
        self,
        name: str,
        runs: Sequence[Run],
        metrics: Metrics,
        *,
        limit: int,
        size: int = 1,
        quick_only: bool = False,
        grace: float = inf,
        background: bool = False,
    ) -> None:
        self.name = name
        self._run = runs[0]
        self._size = size
        self._limit = limit
        self._quick_only, self._grace, self._background = quick_only, grace, background
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[Ticket, None] = {}  # In order of their turns.
        self._places = 0
        self._unwatched = _UNWATCHED_SECONDS if size > 1 else 0.0
        self._sweep_time = inf
        self._sweep_timer: asyncio.TimerHandle | None = None
        self._running: dict[_Inbox, list[tuple[Ticket, int]]] = {}
        self._awaited: _Inbox | None = None  # The thread that the queue waits for,
        self._awaited_until = inf  # and for how long.
        self._dispatching = False
        self._inboxes: list[_Inbox] = [SimpleQueue() for _ in runs]
        self._metrics = metrics
        for arguments in zip(runs, self._inboxes, strict=True):
            threading.Thread(target=self._work, args=arguments, name=f"lane-{name}", daemon=True).start()

    def depth(self) -> int:
        return sum(len(ticket.items) - ticket.taken for ticket in self._waiting)

    def admit(self, count: int) -> None:
        """Refuse a request of `count` items if the queue is full."""
        if self._places >= self._limit:
            self._metrics.dropped.labels(self.name, OverloadedError.code).inc(count)
            raise OverloadedError(f"The server's '{self.name}' queue is full. Try again shortly.")

    def submit(self, ticket: Ticket) -> None:
        """Queue a ticket. An idle lane starts on it however short its time limit, since it has not waited."""
        self._waiting[ticket] = None
        self._places += self._places_of(ticket)
        if self._grace < inf:
            timer = self._loop.call_later(ticket.deadline + self._grace - monotonic(), ticket.give_up)
            ticket.done.add_done_callback(lambda _: timer.cancel())
        if self._running:
            self._schedule_sweep(ticket)
        if self._awaited is None:
            self._dispatch_soon()

    def run_now(self, caller: Caller, served: Served, query: Query, limit: float) -> list[Outcome] | None:
        """Run an instant query on the event loop's own thread. Return None if it must queue instead.

        That is once for each turn of the loop, and only ahead of nobody. So under load the requests still
        meet the queue, with its batches, its limit and its deadlines.
        """
        if self._dispatching or self._running:
            return None
        self._dispatch_soon()
        batch = Batch([query], [caller.arrival + limit], [caller.request_id], self._quick_only)
        start = monotonic()
        outcomes = self._outcomes(self._run, served, batch)
        waited, seconds = start - caller.arrival, monotonic() - start
        _stamp(outcomes[0], waited, seconds)
        self._loop.call_soon(self._metrics.count_batch, self.name, [waited], seconds)
        return outcomes

    def close(self) -> None:
        for inbox in self._inboxes:
            inbox.put(None)

    def _dispatch_soon(self) -> None:
        """Dispatch after the loop's ready work, which holds the GIL anyway, and may add to the batch."""
        if not self._dispatching:
            self._dispatching = True
            self._loop.call_soon(self._dispatch)

    def _dispatch(self) -> None:
        self._dispatching = False
        if self._awaited or len(self._running) == len(self._inboxes) or not (tickets := self._next_tickets()):
            return
        self._awaited = inbox = next(inbox for inbox in self._inboxes if inbox not in self._running)
        running = self._running[inbox] = []
        if len(self._inboxes) > 1:
            self._awaited_until = monotonic() + _PATIENCE_SECONDS
        # Equal shares, with the rest sent to the back, keep a long batch request from holding up others.
        for ticket in tickets:
            stop = min(ticket.taken + self._size // len(tickets), len(ticket.items))
            running += [(ticket, index) for index in range(ticket.taken, stop)]
            ticket.taken = stop
            if stop == len(ticket.items):
                self._remove(ticket)
        batch = Batch(
            [ticket.items[index] for ticket, index in running],
            [ticket.deadline for ticket, _ in running],
            [ticket.caller.request_id for ticket, _ in running],
            self._quick_only,
            max(ticket.deadline for ticket in tickets) + self._grace,
            self._background,
        )
        for ticket in self._waiting:
            self._schedule_sweep(ticket)
        inbox.put((tickets[0].served, batch))

    def _next_tickets(self) -> list[Ticket]:
        """Choose a batch's tickets: the one whose turn it is, and the next queries for the same model."""
        busy = {id(ticket.caller) for running in self._running.values() for ticket, _ in running}
        free = [ticket for ticket in self._waiting if id(ticket.caller) not in busy]
        if not free or callable(free[0].items[0]):
            return free[:1]
        alike = (each for each in free if each.served is free[0].served and not callable(each.items[0]))
        return list(islice(alike, self._size))

    def _work(self, run: Run, inbox: _Inbox) -> None:
        while handed := inbox.get():
            start = monotonic()
            outcomes = self._outcomes(run, *handed)
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._finish, inbox, outcomes, start, monotonic())
            del handed, outcomes  # An idle lane must not keep an old model in memory.

    def _outcomes(self, run: Run, served: Served, batch: Batch) -> list[Outcome]:
        try:
            outcomes = run(served, batch)
            return [outcomes[index] for index in range(len(batch.items))]
        except BaseException as error:  # Nothing may end the thread, or its queue would never move again.
            return [reported(error, lane=self.name)] * len(batch.items)

    def _finish(self, inbox: _Inbox, outcomes: list[Outcome], start: float, end: float) -> None:
        finished = self._running.pop(inbox)
        if inbox is self._awaited:
            self._awaited, self._awaited_until = None, inf
        waits = []
        for (ticket, index), outcome in zip(finished, outcomes, strict=True):
            waits.append(waited := start - ticket.caller.arrival)
            _stamp(outcome, waited, end - start)
            ticket.settle(index, outcome)
            if ticket in self._waiting:
                self._waiting[ticket] = self._waiting.pop(ticket)
        # The loop's next turn sends the replies, and they need not wait for the metrics.
        self._loop.call_soon(self._loop.call_soon, self._metrics.count_batch, self.name, waits, end - start)
        if self._waiting:
            self._drop_expired(monotonic())
            self._dispatch_soon()

    def _schedule_sweep(self, ticket: Ticket) -> None:
        """Schedule a sweep for when a waiting ticket next needs one."""
        watch_from = inf if ticket.watched else ticket.caller.arrival + self._unwatched
        self._sweep_by(min(ticket.deadline, watch_from, self._awaited_until))

    def _sweep_by(self, when: float) -> None:
        if when < self._sweep_time:
            if self._sweep_timer:
                self._sweep_timer.cancel()
            self._sweep_time = when
            self._sweep_timer = self._loop.call_later(when - monotonic(), self._sweep)

    def _sweep(self) -> None:
        """Drop what has expired, pass slow work by, and after a while watch for every client's leaving."""
        now, self._sweep_time = monotonic(), inf
        self._drop_expired(now)
        if self._awaited_until <= now:
            self._awaited, self._awaited_until = None, inf
            self._dispatch_soon()
        unwatched = [ticket for ticket in self._waiting if not ticket.watched]
        watch_from = min((ticket.caller.arrival for ticket in unwatched), default=inf) + self._unwatched
        if watch_from <= now:
            watch_from = inf
            for ticket in unwatched:
                ticket.watched = True
                ticket.caller.on_leave(partial(self._abandon, ticket))
        soonest = min([watch_from, self._awaited_until, *(ticket.deadline for ticket in self._waiting)])
        # The loop's timers count whole milliseconds, so a shorter one would fire at once.
        self._sweep_by(max(soonest, now + 0.001))

    def _drop_expired(self, now: float) -> None:
        for ticket in [ticket for ticket in self._waiting if ticket.deadline <= now]:
            self._expire(ticket)

    def _expire(self, ticket: Ticket) -> None:
        cause = f"The deadline of {1000 * ticket.limit:g} ms passed while the request was queued."
        self._drop(ticket, DeadlineExpiredError(f"{cause} Try again, or allow more time with 'deadline_ms'."))

    def _abandon(self, ticket: Ticket) -> None:
        if ticket in self._waiting:
            self._drop(ticket, ClientGoneError("The client hung up while its request was queued."))

    def _drop(self, ticket: Ticket, error: CounterflowError) -> None:
        self._remove(ticket)
        self._metrics.dropped.labels(self.name, error.code).inc(len(ticket.items) - ticket.taken)
        for index in range(ticket.taken, len(ticket.items)):
            ticket.settle(index, error)

    def _remove(self, ticket: Ticket) -> None:
        del self._waiting[ticket]
        self._places -= self._places_of(ticket)

    def _places_of(self, ticket: Ticket) -> int:
        return ceil(len(ticket.items) / (_BATCHED_ITEMS_PER_PLACE if self._size > 1 else _ITEMS_PER_PLACE))


def _stamp(outcome: Outcome, waited: float, computed: float) -> None:
    if isinstance(outcome, Answer):
        timing = outcome.timing
        timing.queue_ms, timing.compute_ms = round(1000 * waited, 3), round(1000 * computed, 3)
