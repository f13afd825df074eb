"""The search processes: one that the built-in models share, and one for each model of a user's own.

In the server's own threads, searches would take the GIL from quick requests, and a hung module could not be
stopped. A process is handed the server's copies of a bundle's files, so both map the same memory, and one
that replaces a dead one does not need the store.
"""

import logging
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from math import inf
from time import monotonic
from typing import TypeVar, cast
from weakref import WeakSet

from counterflow.errors import CounterflowError, StoreError
from counterflow.store import Bundle
from service.logs import log
from service.metrics import Metrics
from service.models import Load, Model, Served
from service.problems import OverranError, SetAsideError, WorkerLostError
from service.scheduling.child import Child
from service.scheduling.work import Batch, Call, Outcome
from service.scheduling.worker import CONTROL, Worker

T = TypeVar("T")

_BUILD_SECONDS = 120.0
_WARM_SECONDS = 5.0
_FIRST_PATIENCE_SECONDS = 30.0
_LEAST_PATIENCE_SECONDS = 3.0
_DOUBLINGS = 3
_STRIKES, _STRIKE_SECONDS, _ASIDE_SECONDS = 3, 300.0, 60.0


class _Process:
    """A search process that is replaced when it dies or does not reply in time."""

    def __init__(self, start: Callable[[], Child], metrics: Metrics, about: str) -> None:
        self.losses: deque[float] = deque([-inf] * _STRIKES, _STRIKES)  # When the latest were replaced.
        self.hangs = 0
        self._start, self._metrics, self._about = start, metrics, about
        self._lock = threading.Lock()
        self._closed = False
        self._child = start()

    def call(self, exchange: Callable[[Child], T]) -> T:
        # Work is safe to do twice, so what was lost with a process is tried once more on the next.
        for _ in range(2):
            child = self._child
            try:
                return exchange(child)
            except TimeoutError:
                self._replace(child, "hung")
                raise OverranError(f"The process of {self._about} hung, and was stopped.") from None
            except (EOFError, OSError):
                self._replace(child, "died")
        raise WorkerLostError("The search process died, and is being replaced. Try again.")

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._child.stop()

    def _replace(self, lost: Child, how: str) -> None:
        with self._lock:
            if self._child is lost and not self._closed:
                self.losses.append(monotonic())
                self.hangs += how == "hung"
                lost.stop()
                log(
                    logging.ERROR,
                    f"The process of {self._about} {how}. Starting another",
                    exit_code=lost.process.exitcode,
                )
                self._metrics.restarts.inc()
                self._child = self._start()


class _OwnProcess:
    """The process of one version of a user's model, with the limits that tell slow from hung.

    Work ends by itself at the module's first call after its cutoff. So a process is hung only if one call
    goes on for longer than its `patience`, which is measured as the model is warmed. That doubles after
    each hang, since a sound module may be far slower at a hub than it was then.
    """

    def __init__(self, process: _Process, key: int, bundle: Bundle) -> None:
        self._process, self._key, self._bundle = process, key, bundle
        self._patience = _FIRST_PATIENCE_SECONDS

    def load(self, describe: Callable[[Model], T]) -> T | None:
        try:
            self._process.call(partial(self._build, CONTROL))
            described, start = self._first_call(describe), monotonic()
            self._first_call(_warm)
        except WorkerLostError:
            raise StoreError(f"The module of {self._bundle.ref} crashed its process as it loaded.") from None
        self._patience = max(_LEAST_PATIENCE_SECONDS, 2 * (monotonic() - start))
        return described

    def run(self, channel: str, batch: Batch) -> Sequence[Outcome]:
        def exchange(child: Child) -> Sequence[Outcome]:
            if fault := self.fault():
                raise fault
            while monotonic() < batch.cutoff:
                work = partial(Worker.run, key=self._key, batch=batch)
                until = batch.cutoff + self._patience * 2 ** min(self._process.hangs, _DOUBLINGS)
                if (outcomes := child.ask(channel, work, until=until)) is not None:
                    return outcomes
                self._build(channel, child)
            raise OverranError

        return self._process.call(exchange)

    def fault(self) -> SetAsideError | None:
        first, *_, last = self._process.losses
        if monotonic() < last + _ASIDE_SECONDS and last < first + _STRIKE_SECONDS:
            return SetAsideError(
                f"{self._bundle.ref} is set aside for a minute, since its module hung or crashed {_STRIKES} "
                "times in five minutes. Mend the module, or promote another version."
            )
        return None

    def close(self) -> None:
        self._process.close()

    def _first_call(self, call: Callable[[Model], T]) -> T | None:
        """Make a call while loading. Return None if a slow module did not get through it."""
        batch = Batch([cast(Call, call)], [inf], ["warm-up"], cutoff=monotonic() + _WARM_SECONDS)
        (outcome,) = self.run(CONTROL, batch)
        if isinstance(outcome, OverranError):
            return None
        if isinstance(outcome, CounterflowError):
            raise outcome
        return cast(T, outcome)

    def _build(self, channel: str, child: Child) -> None:
        work = partial(Worker.load, key=self._key, bundle=self._bundle, warm=False)
        child.ask(channel, work, self._bundle, monotonic() + _BUILD_SECONDS)


class SearchProcesses:
    """Runs each model's work in its process, on the CPU. Only the loader's thread may load and `keep`.

    Args:
        shared, own: The channels of the built-in models' process, and of each other one.
    """

    def __init__(
        self, shared: Sequence[str], own: Sequence[str], load: Load, threads: int, metrics: Metrics
    ) -> None:
        self._new_process = partial(_Process, partial(Child, own, load, threads, forked=True), metrics)
        self._shared = _Process(
            partial(Child, shared, load, threads, forked=False), metrics, "the built-in models"
        )
        self._own: dict[int, _OwnProcess] = {}
        self._started = WeakSet([self._shared])
        self._lock, self._closed = threading.Lock(), False

    def run(self, channel: str, served: Served, batch: Batch) -> Sequence[Outcome]:
        if served.bundle.manifest.runs_users_code:
            return self._own[served.key].run(channel, batch)

        def exchange(child: Child) -> Sequence[Outcome]:
            while (outcomes := child.ask(channel, partial(Worker.run, key=served.key, batch=batch))) is None:
                _load(channel, served.key, served.bundle, child)
            return outcomes

        return self._shared.call(exchange)

    def call(self, channel: str, work: Callable[[], T]) -> T:
        """Run a function in the shared process. It must be safe to run twice."""
        return self._shared.call(lambda child: child.ask(channel, partial(Worker.call, work=work)))

    def call_apart(self, work: Callable[[], T], about: str, seconds: float) -> T:
        """Run a function that calls a user's code in a process of its own, for at most `seconds`."""
        with closing(self._forked(about)) as process:
            call = partial(Worker.call, work=work)
            return process.call(lambda child: child.ask(CONTROL, call, until=monotonic() + seconds))

    def load(self, key: int, bundle: Bundle) -> None:
        self._shared.call(partial(_load, CONTROL, key, bundle))

    def load_own(self, key: int, bundle: Bundle, describe: Callable[[Model], T]) -> T | None:
        """Load a user's model in a new process. Return what `describe` makes of it, if that is quick."""
        self._own[key] = own = _OwnProcess(self._forked(str(bundle.ref)), key, bundle)
        return own.load(describe)

    def keep(self, models: Sequence[Served]) -> None:
        """Hold these models, and no others."""
        bundles = {served.key: served.bundle for served in models}
        for key in self._own.keys() - bundles:
            self._own.pop(key).close()

        def exchange(child: Child) -> None:
            for key in child.ask(CONTROL, partial(Worker.keep, keys=bundles.keys() - self._own)):
                _load(CONTROL, key, bundles[key], child)

        self._shared.call(exchange)

    def fault(self, served: Served) -> SetAsideError | None:
        """Say why a model is set aside, if it is."""
        own = self._own.get(served.key)
        return own.fault() if own else None

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process in self._started:
                process.close()

    def _forked(self, about: str) -> _Process:
        process = self._new_process(about)
        with self._lock:
            self._started.add(process)
            if self._closed:  # The server has stopped meanwhile, and could not exit while this one lives.
                process.close()
        return process


def _load(channel: str, key: int, bundle: Bundle, child: Child) -> None:
    child.ask(channel, partial(Worker.load, key=key, bundle=bundle), bundle)


def _warm(model: Model) -> None:
    model.warm(wait=False)
