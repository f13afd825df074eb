"""Sending requests at a fixed concurrency or rate, and recording what comes back."""

import asyncio
import gc
import math
import threading
from array import array
from collections import Counter, deque
from collections.abc import Coroutine, Sequence
from dataclasses import dataclass
from itertools import cycle
from time import perf_counter, process_time
from typing import Any

import numpy as np
import uvloop
from pydantic_core import from_json

from service.files import allow_many_files
from service.loadtest.connection import Connection, Target

_PAUSE_AFTER_FAILURE = 0.05
_TICK = 0.02
_PACING_SLACK = 1.0  # A client that falls this many seconds behind gives up on the rest.
_COLUMNS = ("request", "due", "latency_ms", "compute_ms", "valid")


@dataclass(frozen=True)
class Load:
    """What to send, and for how long. Replies are awaited for `patience` seconds more."""

    target: Target
    requests: Sequence[bytes]
    seconds: float
    patience: float = 10.0


class Samples:
    """Five numbers for each 200, kept flat so that millions fit, and a count of everything else."""

    def __init__(self) -> None:
        self.errors: Counter[str] = Counter()
        self.seconds = 0.0  # From the first send to the last reply.
        self.cpu_seconds = 0.0  # The client's own.
        self.lags_ms = array("d")  # How late the client was, each time that it should have woken.
        self._numbers = array("d")

    def add(self, request: int, due: float, latency: float, status: int, body: bytes) -> None:
        """Record the reply to `requests[request]`, which was due `due` seconds into the run."""
        try:
            reply = from_json(body)
        except ValueError:
            reply = None
        if not isinstance(reply, dict):
            self.errors[f"{status} unexpected_reply"] += 1
        elif status != 200:
            self.errors[f"{status} {reply.get('code', 'unexpected_reply')}"] += 1
        else:
            compute_ms = reply.get("timing", {}).get("compute_ms", math.nan)
            self._numbers.extend((request, due, 1000 * latency, compute_ms, reply.get("valid", math.nan)))

    def __len__(self) -> int:
        return len(self._numbers) // len(_COLUMNS)

    def __getitem__(self, column: str) -> np.ndarray:
        """One of `_COLUMNS` for every 200. What a reply did not say is NaN."""
        return np.array(self._numbers[_COLUMNS.index(column) :: len(_COLUMNS)])


def closed_loop(load: Load, connections: int, samples: Samples | None = None) -> Samples:
    """Each connection sends its next request as soon as it has a reply."""
    run = _Run(load, Samples() if samples is None else samples)
    return run.measure(run.closed(connections))


def open_loop(load: Load, rate: float, connections: int, samples: Samples | None = None) -> Samples:
    """Requests fall due `rate` times a second, whatever the server does.

    Latency counts from then, so it includes any wait for one of the `connections`, and a stall shows in
    every request that it held up.
    """
    run = _Run(load, Samples() if samples is None else samples)
    return run.measure(run.open(rate, connections))


class _Run:
    def __init__(self, load: Load, samples: Samples) -> None:
        self._load = load
        self._samples = samples
        self._turns = cycle(range(len(load.requests)))
        self._senders: set[asyncio.Task[None]] = set()
        self._idle: list[Connection] = []
        self._backlog: deque[float] = deque()
        self._start = self._end = 0.0

    def measure(self, sending: Coroutine[Any, Any, None]) -> Samples:
        allow_many_files()
        gc.freeze()  # A full collection's pause would be counted against the server.
        try:
            uvloop.run(self._bounded(sending))
        finally:
            gc.unfreeze()
        return self._samples

    async def closed(self, connections: int) -> None:
        for _ in range(connections):
            self._spawn(self._keep_sending())
        # A client that is kept from the CPU uses little of it, and shows only in how late it wakes.
        while (due := perf_counter() + _TICK) < self._end:
            await asyncio.sleep(_TICK)
            self._samples.lags_ms.append(1000 * (perf_counter() - due))
        await asyncio.sleep(self._end - perf_counter())

    async def open(self, rate: float, connections: int) -> None:
        loop, stopped = asyncio.get_running_loop(), threading.Event()
        total = math.ceil(rate * self._load.seconds)

        # In a thread, because the loop's own timers are a millisecond apart.
        def pace() -> int:
            for number in range(total):
                due, now = self._start + number / rate, perf_counter()
                if now > self._end + _PACING_SLACK or stopped.wait(due - now):
                    return number
                loop.call_soon_threadsafe(self._fall_due, due, connections)
            return total

        try:
            paced = await asyncio.to_thread(pace)
        finally:
            stopped.set()
        await asyncio.sleep(self._end - perf_counter())
        if unsent := total - paced + len(self._backlog):
            self._samples.errors["unsent"] = unsent
        self._backlog.clear()

    async def _bounded(self, sending: Coroutine[Any, Any, None]) -> None:
        cpu, self._start = process_time(), perf_counter()
        self._end = self._start + self._load.seconds
        await sending
        if self._senders:
            _, late = await asyncio.wait(self._senders, timeout=self._load.patience)
            for sender in late:
                sender.cancel()
            await asyncio.gather(*late, return_exceptions=True)
        self._samples.seconds = perf_counter() - self._start
        self._samples.cpu_seconds = process_time() - cpu
        for connection in self._idle:
            connection.close()

    def _spawn(self, sending: Coroutine[Any, Any, None]) -> None:
        sender = asyncio.create_task(sending)
        self._senders.add(sender)
        sender.add_done_callback(self._senders.discard)

    def _fall_due(self, due: float, connections: int) -> None:
        self._samples.lags_ms.append(1000 * (perf_counter() - due))
        if self._idle or len(self._senders) < connections:
            self._spawn(
                self._send_due(self._idle.pop() if self._idle else Connection(self._load.target), due)
            )
        else:
            self._backlog.append(due)

    async def _send_due(self, connection: Connection, due: float) -> None:
        await self._send(connection, due)
        while self._backlog:
            await self._send(connection, self._backlog.popleft())
        self._idle.append(connection)

    async def _keep_sending(self) -> None:
        connection = Connection(self._load.target)
        await self._send(connection, perf_counter())
        while (now := perf_counter()) < self._end:
            await self._send(connection, now)
        connection.close()

    async def _send(self, connection: Connection, due: float) -> None:
        turn = next(self._turns)
        try:
            status, body = await connection.exchange(self._load.requests[turn])
        except OSError:
            self._samples.errors["connection"] += 1
            await asyncio.sleep(_PAUSE_AFTER_FAILURE)
        except asyncio.CancelledError:
            self._samples.errors["timeout"] += 1
            raise
        else:
            self._samples.add(turn, due - self._start, perf_counter() - due, status, body)
