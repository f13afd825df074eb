"""The parts of a running server, started and stopped together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass

import torch

from counterflow.store import Store
from service.device_watch import DeviceWatch
from service.loader import Loader
from service.metrics import Metrics
from service.models import Load
from service.registry import Registry
from service.scheduling.process import SearchProcess
from service.scheduling.scheduler import SEARCH_CHANNELS, Scheduler
from service.settings import Settings


@dataclass(frozen=True)
class Runtime:
    """A running server's parts. Routes find them at `request.app.state.runtime`."""

    settings: Settings
    metrics: Metrics
    registry: Registry
    scheduler: Scheduler
    device_watch: DeviceWatch


@asynccontextmanager
async def running(
    settings: Settings, metrics: Metrics, load: Load, device: torch.device
) -> AsyncIterator[Runtime]:
    """Start a server's parts, and stop them on exit. Models load in the background, so probes answer."""
    with ExitStack() as stack:
        searches = None
        if settings.search_process:
            searches = SearchProcess(SEARCH_CHANNELS, load, settings.threads, metrics)
            stack.callback(searches.close)
        scheduler = Scheduler(settings, metrics, searches)
        stack.callback(scheduler.close)
        store = Store(settings.store)
        loader = Loader(store, load, device, searches, metrics, private=settings.api_key is not None)
        registry = Registry(store, loader, settings)
        stack.callback(asyncio.create_task(registry.watch()).cancel)
        device_watch = DeviceWatch(device)
        if device.type == "cuda":
            stack.callback(asyncio.create_task(device_watch.watch()).cancel)
        yield Runtime(settings, metrics, registry, scheduler, device_watch)
