"""The parts of a running server, started and stopped together."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass

import torch

from counterflow.store import Store
from counterflow.store.journal import Journal
from service.answer_log import AnswerLog
from service.device_watch import DeviceWatch
from service.loader import Loader
from service.metrics import Metrics
from service.models import Load
from service.registry import Registry
from service.scheduling.process import SearchProcess
from service.scheduling.scheduler import SEARCH_CHANNELS, Scheduler
from service.settings import Settings, SettingsError
from service.writer import CHANNEL, Writer


@dataclass(frozen=True)
class Runtime:
    """A running server's parts. Routes find them at `request.app.state.runtime`."""

    settings: Settings
    metrics: Metrics
    registry: Registry
    scheduler: Scheduler
    device_watch: DeviceWatch
    writer: Writer | None
    answer_log: AnswerLog | None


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
            searches = SearchProcess(
                [*SEARCH_CHANNELS, *[CHANNEL] * settings.writable], load, settings.threads, metrics
            )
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
                closing(Writer(store, registry, searches, metrics, settings.change_queue_limit))
            )
        yield Runtime(settings, metrics, registry, scheduler, device_watch, writer, answer_log)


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
