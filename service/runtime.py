"""The parts of a running server, started and stopped together."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass

import torch

from counterflow.errors import CounterflowError
from counterflow.store import Store
from counterflow.store.journal import Journal
from service.answer_log import AnswerLog
from service.device_watch import DeviceWatch
from service.loader import Loader
from service.metrics import Metrics
from service.models import Load
from service.registry import Registry
from service.scheduling.analyses import Analyses
from service.scheduling.process import SearchProcesses
from service.scheduling.scheduler import SEARCH_LANES, THREADS, Scheduler, channels_of
from service.settings import Settings, SettingsError
from service.writer import CHANNEL, Writer


@dataclass(frozen=True)
class Runtime:
    """A running server's parts. Routes find them at `request.app.state.runtime`."""

    settings: Settings
    metrics: Metrics
    registry: Registry
    scheduler: Scheduler
    analyses: Analyses
    searches: SearchProcesses | None
    device_watch: DeviceWatch
    writer: Writer | None
    answer_log: AnswerLog | None

    def problems(self) -> dict[str, CounterflowError]:
        """Map each reference that cannot be loaded, or is set aside, to the reason."""
        held = (self.registry.pinned | self.registry.current).items()
        faults = {reference: self.searches and self.searches.fault(served) for reference, served in held}
        return self.registry.refused | {reference: fault for reference, fault in faults.items() if fault}


@asynccontextmanager
async def running(
    settings: Settings, metrics: Metrics, load: Load, device: torch.device
) -> AsyncIterator[Runtime]:
    """Start a server's parts, and stop them on exit. Models load in the background, so probes answer."""
    with ExitStack() as stack:
        searches = writer = answer_log = None
        if settings.writable:
            stack.enter_context(writers_lock(settings))
        if settings.answer_log:
            answer_log = stack.enter_context(closing(AnswerLog(settings.answer_log)))
        if settings.search_process:
            shared, own = [*channels_of(SEARCH_LANES), CHANNEL], channels_of(THREADS)
            searches = SearchProcesses(shared, own, load, settings.threads, metrics)
            stack.callback(searches.close)
        scheduler = Scheduler(settings, metrics, searches)
        stack.callback(scheduler.close)
        store = Store(settings.store)
        loader = Loader(store, load, device, searches, metrics, private=settings.keyed)
        registry = Registry(store, loader, settings)
        stack.callback(asyncio.create_task(registry.watch()).cancel)
        device_watch = DeviceWatch(device)
        if device.type == "cuda":
            stack.callback(asyncio.create_task(device_watch.watch()).cancel)
        if settings.writable:
            writer = stack.enter_context(
                closing(Writer(store, registry, scheduler, searches, metrics, settings.change_queue_limit))
            )
        yield Runtime(
            settings,
            metrics,
            registry,
            scheduler,
            Analyses(scheduler),
            searches,
            device_watch,
            writer,
            answer_log,
        )


@contextmanager
def writers_lock(settings: Settings) -> Iterator[None]:
    """Be the store's one writable server, or refuse to start."""
    with Journal.open(settings.store):
        lock = Journal.writers_lock(settings.store)
    try:
        lock.acquire()
    except TimeoutError:
        raise SettingsError(
            f"Another server takes changes for {settings.store}. Stop it, or leave out --writable."
        ) from None
    try:
        yield
    finally:
        lock.release()
