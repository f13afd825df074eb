"""Which model answers to which reference, kept in step with the store. Used from the event loop only."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from time import monotonic
from typing import Any, TypeVar

from counterflow.errors import CounterflowError, StoreError, UnknownModelError
from counterflow.kernels.cpu.compiler import COMPILER
from counterflow.store import Ref, Store
from counterflow.store.refs import parse_reference
from service.loader import Loader
from service.logs import log, log_failure
from service.models import Served
from service.problems import DeadlineExpiredError, WorkerLostError, WrongKindError
from service.settings import Settings

T = TypeVar("T")

_TRAIN = {
    "node": "counterflow train SOURCE --name NAME",
    "dynamic": "counterflow dynamic train SOURCE --name NAME",
}
_ROUTES = {"node": "/classify or /counterfactual", "dynamic": "/dynamic/classify or /dynamic/counterfactual"}
_LOADING = "The models are still loading."
_COMPILING = "The kernels are still being compiled."
_EMPTY = f"The store has no model yet. Publish one with '{_TRAIN['node']}', and it will be served at once."


class Registry:
    """Holds each name's current version, and the versions most recently asked for by number."""

    def __init__(self, store: Store, loader: Loader, settings: Settings) -> None:
        self.current: dict[str, Served] = {}
        self.pinned: OrderedDict[str, Served] = OrderedDict()
        self.defaults: dict[str, str] = {}  # Kind → reference.
        self.refused: dict[str, CounterflowError] = {}  # Name → why the version it means is not served.
        self.scanned = asyncio.Event()
        self._store = store
        self._loader = loader
        self._settings = settings
        self._thread = ThreadPoolExecutor(1, "loader")
        self._fault: str | None = None
        self._was_ready = False
        self._announced: str | None = _LOADING

    def resident(self, reference: str | None, kind: str | None) -> Served | None:
        """The model that a request means, if it is in memory. No reference means the default of `kind`."""
        if reference is None and (reference := self.defaults.get(kind or "node")) is None:
            return None
        served = self.current.get(reference) or self._resident_version(reference)
        return served and _of_kind(served, kind)

    async def get(self, reference: str | None, kind: str | None, deadline: float) -> Served:
        """The model that a request means, loaded first if need be."""
        if served := self.resident(reference, kind):
            return served
        # The store is asked on another thread, so that a 404 never waits for some other model to load.
        reference, ref = await asyncio.to_thread(self._resolve, reference, kind or "node")
        try:
            async with asyncio.timeout(deadline - monotonic()):
                return _of_kind(await self._fetch(reference, ref), kind)
        except TimeoutError:
            raise DeadlineExpiredError(
                "The deadline passed while the model was loading. Try again."
            ) from None

    def default(self, kind: str) -> Served | None:
        """What now answers a request that names no model."""
        reference = self.defaults.get(kind, "")
        return self.current.get(reference) or self.pinned.get(reference)

    def roles(self) -> dict[Ref, str]:
        """Each resident version, and why it is held."""
        pinned = {served.bundle.ref: "pinned" for served in self.pinned.values()}
        return pinned | {served.bundle.ref: "current" for served in self.current.values()}

    def why_not_ready(self) -> str | None:
        """Said to anyone, so it names no model."""
        if not self.scanned.is_set():
            return _LOADING
        if self._fault:
            return self._fault
        # Requests are answered meanwhile, but more slowly. A server that was ready stays so.
        if COMPILER.busy and not self._was_ready:
            return _COMPILING
        if not self.current:
            return "No model in the store can be loaded. The log says why." if self.refused else _EMPTY
        default = self._settings.default_model
        if default and default not in self.current and default not in self.pinned:
            return "The default model is not in the store, or cannot be loaded."
        self._was_ready = True
        return None

    async def watch(self) -> None:
        """Follow the store until cancelled."""
        try:
            while True:
                await self.refresh()
                await asyncio.sleep(self._settings.poll_seconds)
        finally:
            self._thread.shutdown(wait=False, cancel_futures=True)

    async def refresh(self) -> None:
        """Load what is new in the store, swap it in, and let go of what has left."""
        try:
            await self._scan()
            await self._blocking(self._loader.tidy)
            self._fault = None
        except WorkerLostError:
            self._fault = "The search process does not start. The log says why."
        except Exception as error:  # What is in memory goes on serving.
            log_failure("The store could not be read", error)
        self.scanned.set()
        if (reason := self.why_not_ready()) != self._announced:
            self._announced = reason
            log(logging.INFO if reason in (None, _COMPILING) else logging.WARNING, reason or "Ready")

    async def _scan(self) -> None:
        names = await self._blocking(self._store.names)
        if not names and self.current:
            return  # More likely a lost mount than a wish to serve nothing.
        defaults = await self._blocking(self._find_defaults)
        for name in sorted(names, key=lambda name: name not in defaults.values()):
            await self._update(name)
        self.defaults = defaults
        for name in (self.current.keys() | self.refused.keys()) - set(
            await self._blocking(self._store.names)
        ):
            self.current.pop(name, None)
            self.refused.pop(name, None)
        for reference, served in list(self.pinned.items()):
            if not await self._blocking(self._loader.is_on_disk, served):
                self.pinned.pop(reference, None)
        for reference in defaults.values():
            if "@" in reference and reference not in self.pinned:
                await self._pin_default(reference)

    async def _update(self, name: str) -> None:
        try:
            self.current[name] = await self._blocking(self._loader.open, name)
            self.refused.pop(name, None)
        except CounterflowError as error:
            self._refuse(name, error)
            if name not in self.current and (
                earlier := await self._blocking(self._loader.open_earlier, name)
            ):
                self.current[name] = earlier

    async def _pin_default(self, reference: str) -> None:
        try:
            self._pin(await self._blocking(self._loader.open, reference))
        except CounterflowError as error:
            self._refuse(reference, error)

    def _refuse(self, reference: str, error: CounterflowError) -> None:
        if str(error) != str(self.refused.get(reference)):
            log(logging.ERROR, str(error), code=error.code)
        self.refused[reference] = error.with_traceback(None)

    def _resolve(self, reference: str | None, kind: str) -> tuple[str, Ref]:
        if reference is None and (reference := self._find_defaults().get(kind)) is None:
            raise UnknownModelError(f"The store has no {kind} model. Publish one with '{_TRAIN[kind]}'.")
        return reference, self._store.resolve(reference)

    async def _fetch(self, reference: str, ref: Ref) -> Served:
        if reference != ref.name:
            return self._pin(await self._blocking(self._loader.open, ref))
        if reference not in self.current:
            await self._update(reference)
        return self.current.get(reference) or await self._blocking(self._loader.open, reference)

    def _resident_version(self, reference: str) -> Served | None:
        served = self.current.get(reference.partition("@")[0])
        if served is None or str(served.bundle.ref) != reference:
            served = self.pinned.get(reference)
        # Pinning the current version too keeps it warm for these clients when the name moves on.
        return served and self._pin(served)

    def _pin(self, served: Served) -> Served:
        reference, default = str(served.bundle.ref), self._settings.default_model
        self.pinned[reference] = served
        self.pinned.move_to_end(reference)
        for old in [other for other in self.pinned if other != default][
            : -self._settings.max_pinned_versions
        ]:
            del self.pinned[old]
        return served

    def _find_defaults(self) -> dict[str, str]:
        """For each kind, the configured default if it is of that kind, else the name first published."""
        firsts = {name: first for name in self._store.names() if (first := self._first_published(name))}
        defaults = {firsts[name][1]: name for name in sorted(firsts, key=firsts.__getitem__, reverse=True)}
        if configured := self._settings.default_model:
            first = firsts.get(parse_reference(configured)[0])
            defaults[first[1] if first else "node"] = configured
        return defaults

    def _first_published(self, name: str) -> tuple[datetime, str] | None:
        for version in self._store.versions(name):
            try:
                manifest = self._store.manifest(Ref(name, version))
            except (StoreError, UnknownModelError):
                continue
            return manifest.created, manifest.kind
        return None

    async def _blocking(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)


def _of_kind(served: Served, kind: str | None) -> Served:
    actual = served.bundle.manifest.kind
    if kind not in (None, actual):
        raise WrongKindError(f"{served.bundle.ref} is a {actual} model. Ask it through {_ROUTES[actual]}.")
    return served
