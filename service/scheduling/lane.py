"""A bounded queue and the one thread that empties it."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from math import ceil, inf
from queue import SimpleQueue
from time import monotonic
from typing import Any

from counterflow.errors import CounterflowError
from service.caller import Caller
from service.logs import log_failure
from service.metrics import Metrics
from service.models import Served
from service.problems import ClientGoneError, DeadlineExpiredError, InternalError, OverloadedError
from service.scheduling.work import ANSWER, Batch

Run = Callable[[Served, Batch], list[Any]]

# Towards a queue's limit, this many items of a batch request count as one request. The quick lane's queue
# is long, and must still drain in a second or two. The others are short, and one batch must not fill them.
_ITEMS_PER_PLACE = 16
_BATCHED_ITEMS_PER_PLACE = 4
# Watching for a hang-up costs as much as a place in a batch, so a batching lane does it only when behind.
_UNWATCHED_SECONDS = 0.1


@dataclass(eq=False, slots=True)
class Ticket:
    """The items of one request that share a lane, a model and a time limit."""

    caller: Caller
    served: Served
    method: str
    items: list[Any]
    limit: float  # Seconds from the caller's arrival.
    deadline: float = field(init=False)
    taken: int = 0  # Items leave the queue in order, so these are the first ones.
    outcomes: dict[int, Any] = field(default_factory=dict)
    done: asyncio.Future[list[Any]] = field(default_factory=asyncio.Future)
    watched: bool = False

    def __post_init__(self) -> None:
        self.deadline = self.caller.arrival + self.limit

    def settle(self, index: int, outcome: Any) -> None:
        self.outcomes[index] = outcome
        if len(self.outcomes) == len(self.items) and not self.done.done():
            self.done.set_result([self.outcomes[index] for index in range(len(self.items))])


class Lane:
    """Runs whatever is queued, up to `size` items, as soon as the last batch has ended. No timer delays it.

    The queue belongs to the event loop, so it needs no lock, and the thread wakes the loop once a batch.
    With `defer`, the model may put off a query that turns out to need a search.
    """

    def __init__(
        self, name: str, run: Run, metrics: Metrics, *, limit: int, size: int = 1, defer: bool = False
    ) -> None:
        self.name = name
        self._run = run
        self._size = size
        self._limit = limit
        self._defer = defer
        self._loop = asyncio.get_running_loop()
        self._waiting: dict[Ticket, None] = {}  # In order of their turns.
        self._places = 0
        self._unwatched = _UNWATCHED_SECONDS if size > 1 else 0.0
        self._sweep_time = inf
        self._sweep_timer: asyncio.TimerHandle | None = None
        self._running: list[tuple[Ticket, int]] = []
        self._dispatching = False
        self._handed: SimpleQueue[tuple[Served, Batch] | None] = SimpleQueue()
        self._metrics = metrics
        metrics.queue_depth.labels(name).set_function(self.depth)
        threading.Thread(target=self._work, name=f"lane-{name}", daemon=True).start()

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
        if self._running:
            self._attend(ticket)
        else:
            self._dispatch_soon()

    def run_now(self, caller: Caller, served: Served, query: Any, limit: float) -> list[Any] | None:
        """The outcome of instant work, done on the loop's own thread. `None` if it must queue instead.

        That is once for each turn of the loop, and only ahead of nobody. So under load the requests still
        meet the queue, with its batches, its limit and its deadlines.
        """
        if self._dispatching or self._running:
            return None
        self._dispatch_soon()
        batch = Batch(ANSWER, [query], [caller.arrival + limit], [caller.request_id], self._defer)
        start = monotonic()
        outcomes = self._outcomes(served, batch)
        waited, seconds = start - caller.arrival, monotonic() - start
        _stamp(outcomes[0], waited, seconds)
        self._loop.call_soon(self._metrics.count_batch, self.name, [waited], seconds)
        return outcomes

    def close(self) -> None:
        self._handed.put(None)

    def _dispatch_soon(self) -> None:
        """Start after the loop's ready work, which holds the GIL anyway, and may add to the batch."""
        if not self._dispatching:
            self._dispatching = True
            self._loop.call_soon(self._dispatch)

    def _dispatch(self) -> None:
        self._dispatching = False
        if not (company := self._next_company()):
            return
        # Equal shares, with the rest sent to the back, keep a long batch request from holding up others.
        for ticket in company:
            stop = min(ticket.taken + self._size // len(company), len(ticket.items))
            self._running += [(ticket, index) for index in range(ticket.taken, stop)]
            ticket.taken = stop
            if stop == len(ticket.items):
                self._remove(ticket)
        batch = Batch(
            company[0].method,
            [ticket.items[index] for ticket, index in self._running],
            [ticket.deadline for ticket, _ in self._running],
            [ticket.caller.request_id for ticket, _ in self._running],
            defer=self._defer,
        )
        for ticket in self._waiting:
            self._attend(ticket)
        self._handed.put((company[0].served, batch))

    def _next_company(self) -> list[Ticket]:
        """The ticket whose turn it is, and the next ones for the same model."""
        first = next(iter(self._waiting), None)
        return [ticket for ticket in self._waiting if first and ticket.served is first.served][: self._size]

    def _work(self) -> None:
        while handed := self._handed.get():
            start = monotonic()
            outcomes = self._outcomes(*handed)
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._finish, outcomes, start, monotonic())
            del handed, outcomes  # An idle lane must not keep an old model in memory.

    def _outcomes(self, served: Served, batch: Batch) -> list[Any]:
        try:
            outcomes = self._run(served, batch)
            return [outcomes[index] for index in range(len(batch.items))]
        except CounterflowError as error:
            return [error.with_traceback(None)] * len(batch.items)
        except BaseException as error:  # Nothing may end the thread, or its queue would never move again.
            log_failure("A lane failed", error, lane=self.name)
            return [InternalError()] * len(batch.items)

    def _finish(self, outcomes: list[Any], start: float, end: float) -> None:
        finished, self._running = self._running, []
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

    def _attend(self, ticket: Ticket) -> None:
        """See that a ticket which has to wait is swept in time."""
        watch_from = inf if ticket.watched else ticket.caller.arrival + self._unwatched
        self._sweep_by(min(ticket.deadline, watch_from))

    def _sweep_by(self, when: float) -> None:
        if when < self._sweep_time:
            if self._sweep_timer:
                self._sweep_timer.cancel()
            self._sweep_time = when
            self._sweep_timer = self._loop.call_later(when - monotonic(), self._sweep)

    def _sweep(self) -> None:
        """Drop what has expired and, once anything has waited a while, watch for every client's leaving."""
        now, self._sweep_time = monotonic(), inf
        self._drop_expired(now)
        unwatched = [ticket for ticket in self._waiting if not ticket.watched]
        watch_from = min((ticket.caller.arrival for ticket in unwatched), default=inf) + self._unwatched
        if watch_from <= now:
            watch_from = inf
            for ticket in unwatched:
                ticket.watched = True
                ticket.caller.on_leave(partial(self._abandon, ticket))
        soonest = min([watch_from, *(ticket.deadline for ticket in self._waiting)])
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


def _stamp(outcome: Any, waited: float, computed: float) -> None:
    if timing := getattr(outcome, "timing", None):
        timing.queue_ms, timing.compute_ms = round(1000 * waited, 3), round(1000 * computed, 3)
