"""The server's side of the search process. In threads, searches would take the GIL from quick requests."""

import logging
import multiprocessing
import pickle
import threading
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing.reduction import send_handle
from typing import TypeVar

from counterflow.errors import CounterflowError
from counterflow.store import Bundle
from service.logs import log
from service.metrics import Metrics
from service.models import Load, Served
from service.problems import WorkerLostError
from service.scheduling.work import Batch, Outcome
from service.scheduling.worker import CONTROL, Worker, main

T = TypeVar("T")


class _Child:
    """One search process, with a pipe for each thread that talks to it."""

    def __init__(self, channels: Sequence[str], load: Load, threads: int) -> None:
        context = multiprocessing.get_context("spawn")  # A fork fails once CUDA has started.
        ours, theirs = zip(*(context.Pipe() for _ in channels), strict=True)
        self.pipes = dict(zip(channels, ours, strict=True))
        arguments = dict(zip(channels, theirs, strict=True)), pickle.dumps(load), threads
        self.process = context.Process(target=main, args=arguments)
        self.process.start()
        for pipe in theirs:
            pipe.close()

    def ask(self, channel: str, call: Callable[[Worker], T], bundle: Bundle | None = None) -> T:
        """Make a call in the process, after handing it the files of the `bundle` that the call takes."""
        pipe = self.pipes[channel]
        descriptors = [bundle.copy(file).descriptor for file in bundle.manifest.files] if bundle else []
        pipe.send((call, bundle))  # In one pickle, so that both still hold the same bundle.
        for descriptor in descriptors:
            send_handle(pipe, descriptor, self.process.pid)
        if isinstance(reply := pipe.recv(), CounterflowError):
            raise reply
        return reply

    def load(self, channel: str, key: int, bundle: Bundle) -> None:
        self.ask(channel, partial(Worker.load, key=key, bundle=bundle), bundle)

    def run(self, channel: str, served: Served, batch: Batch) -> Sequence[Outcome]:
        while (outcomes := self.ask(channel, partial(Worker.run, key=served.key, batch=batch))) is None:
            self.load(channel, served.key, served.bundle)
        return outcomes

    def keep(self, bundles: dict[int, Bundle]) -> None:
        for key in self.ask(CONTROL, partial(Worker.keep, keys=set(bundles))):
            self.load(CONTROL, key, bundles[key])

    def stop(self) -> None:
        self.process.kill()
        self.process.join()


class SearchProcess:
    """A second process that runs searches on the CPU, on its own instance of each model.

    It is handed the server's own copies of a bundle's files, so both map the same memory, and a process
    that replaces a dead one does not need the store.
    """

    def __init__(self, channels: Sequence[str], load: Load, threads: int, metrics: Metrics) -> None:
        self._recipe = (*channels, CONTROL), load, threads
        self._metrics = metrics
        self._lock = threading.Lock()
        self._closed = False
        self._child = _Child(*self._recipe)

    def run(self, channel: str, served: Served, batch: Batch) -> Sequence[Outcome]:
        return self._call(lambda child: child.run(channel, served, batch))

    def call(self, channel: str, work: Callable[[], T]) -> T:
        """Run a function there, which must be safe to run twice."""
        return self._call(lambda child: child.ask(channel, partial(Worker.call, work=work)))

    def load(self, key: int, bundle: Bundle) -> None:
        self._call(lambda child: child.load(CONTROL, key, bundle))

    def keep(self, models: Sequence[Served]) -> None:
        self._call(lambda child: child.keep({served.key: served.bundle for served in models}))

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._child.stop()

    def _call(self, exchange: Callable[[_Child], T]) -> T:
        # Work is safe to do twice, so what was lost with a process is tried once more on the next.
        for _ in range(2):
            child = self._child
            try:
                return exchange(child)
            except (EOFError, OSError):
                self._replace(child)
        raise WorkerLostError("The search process died, and is being replaced. Try again.")

    def _replace(self, dead: _Child) -> None:
        with self._lock:
            if self._child is dead and not self._closed:
                dead.stop()
                log(
                    logging.ERROR,
                    "The search process died. Starting another",
                    exit_code=dead.process.exitcode,
                )
                self._metrics.restarts.inc()
                self._child = _Child(*self._recipe)
