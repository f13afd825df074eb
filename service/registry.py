"""The registry, which maps references to loaded models and follows the store. For the event loop only."""

import asyncio
import logging
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from time import monotonic
from typing import Any, TypeVar

from counterflow.errors import CounterflowError, StoreError, UnknownModelError
from counterflow.fast.cpu.compiler import COMPILER
from counterflow.store import Ref, Store
from counterflow.store.arrival import ArrivingError, noting_arrival
from counterflow.store.history import Origin
from counterflow.store.refs import parse_reference
from counterflow.support.options import DEMO
from service.loader import Loader
from service.logs import log, log_failure
from service.models import Served
from service.problems import DeadlineExpiredError, WorkerLostError, WrongKindError
from service.settings import Settings

T = TypeVar("T")

_TRAIN = {
    "node": "counterflow train SOURCE --name NAME --store DIR",
    "dynamic": "counterflow dynamic train SOURCE --name NAME --store DIR",
}
_ROUTES = {"node": "/classify or /counterfactual", "dynamic": "/dynamic/classify or /dynamic/counterfactual"}
_WHOLE_STORE = "*"
_LOADING = "The models are still loading."
_COMPILING = "The kernels are still being compiled."
_EMPTY = f"The store has no model yet. Publish one with '{_TRAIN['node']}', and it will be served at once."


class Registry:
    """Holds each name's current version, and the versions most recently asked for by number."""

    def __init__(self, store: Store, loader: Loader, settings: Settings) -> None:
        self.current: dict[str, Served] = {}
        self.pinned: OrderedDict[str, Served] = OrderedDict()
        self.defaults: dict[str, str] = {}  # Kind → reference.
        self.refused: dict[str, CounterflowError] = {}  # Reference → why what it means cannot be loaded.
        self.names: list[str] = []  # In the store, when it was last listed.
        self.scanned = asyncio.Event()
        self._refreshing = asyncio.Lock()
        self._store = store
        self._loader = loader
        self._settings = settings
        self._thread = ThreadPoolExecutor(1, "loader")
        self._origins: dict[str, Origin] = {}
        self._fault: str | None = None
        self._was_ready = False
        self._announced: str | None = _LOADING

    def resident(self, reference: str | None, kind: str | None) -> Served | None:
        """Return the referenced model if it is in memory. No reference means the default of `kind`."""
        if reference is None and (reference := self.defaults.get(kind or "node")) is None:
            return None
        served = self.current.get(reference) or self._resident_version(reference)
        return served and _of_kind(served, kind)

    async def get(self, reference: str | None, kind: str | None, deadline: float) -> Served:
        """Return the referenced model, after loading it if need be."""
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
        """Return the model that now answers requests of this kind that name none."""
        reference = self.defaults.get(kind, "")
        return self.current.get(reference) or self.pinned.get(reference)

    def loading(self) -> list[str]:
        return [name for name in self.names if name not in self.current and name not in self.refused]

    def roles(self) -> dict[Ref, str]:
        """Map each version in memory to why it is held: 'current' or 'pinned'."""
        pinned = {served.bundle.ref: "pinned" for served in self.pinned.values()}
        return pinned | {served.bundle.ref: "current" for served in self.current.values()}

    def why_not_ready(self) -> str | None:
        """Say why the server is not ready, if it is not. Probes need no key, so this names no model."""
        if not self.scanned.is_set():
            return _LOADING
        if self._fault:
            return self._fault
        # Requests are answered meanwhile, but more slowly. A server that was ready stays so.
        if COMPILER.busy and not self._was_ready:
            return _COMPILING
        if self.loading() and not (self.current and self._was_ready):
            return _LOADING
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
        async with self._refreshing:
            await self._refresh()

    async def _refresh(self) -> None:
        try:
            try:
                await self._scan()
            except StoreError as error:  # What is in memory goes on serving.
                self._refuse(_WHOLE_STORE, error)
            await self._blocking(self._loader.tidy)
            self._fault = None
        except (StoreError, WorkerLostError) as error:
            if not self._fault:
                log(logging.ERROR, str(error), code=error.code)
            self._fault = "The search process does not start, or cannot load a model. The log says why."
        except Exception as error:
            log_failure("The store could not be followed", error)
        self.scanned.set()
        if (reason := self.why_not_ready()) != self._announced:
            self._announced = reason
            log(logging.INFO if reason in (None, _COMPILING) else logging.WARNING, reason or "Ready")

    async def _scan(self) -> None:
        self.names = names = await self._blocking(self._store.names)
        if not names and self.current and not await self._blocking(self._all_retired, list(self.roles())):
            return  # More likely a lost mount than a wish to serve nothing.
        defaults = await self._blocking(self._find_defaults, names)
        for name in sorted(names, key=lambda name: name not in defaults.values()):
            await self._update(name)
        self._set_defaults(defaults)
        pins = {*self.pinned, *(reference for reference in defaults.values() if "@" in reference)}
        for reference in pins:
            await self._update_pinned(reference)
        wanted = {*await self._blocking(self._store.names), *pins}
        for reference in (self.current.keys() | self.refused.keys()) - wanted:
            self.current.pop(reference, None)
            self.refused.pop(reference, None)

    def _all_retired(self, refs: list[Ref]) -> bool:
        return all(map(self._store.is_retired, refs))

    def _set_defaults(self, defaults: dict[str, str]) -> None:
        for kind, before in self.defaults.items():
            if defaults.get(kind) in self.loading():  # It is still being copied.
                defaults[kind] = before
            if (now := defaults.get(kind, before)) != before:
                log(logging.WARNING, f"Requests that name no {kind} model now go to {now}, not {before}")
        self.defaults = defaults

    async def _update(self, name: str) -> None:
        try:
            self.current[name] = await self._blocking(self._open, name)
            self.refused.pop(name, None)
        except CounterflowError as error:
            if not isinstance(error, UnknownModelError):  # That one was retired as it was opened.
                self._refuse(name, error)
            if isinstance(error, ArrivingError) and (held := self.current.get(name)):
                with suppress(CounterflowError):  # Nodes may have been removed from it meanwhile.
                    self.current[name] = await self._blocking(self._open, held.bundle.ref)
            await self._drop_if_outdated(self.current, name)
            if name not in self.current and (
                earlier := await self._blocking(self._loader.open_earlier, name)
            ):
                self.current[name] = earlier

    async def _update_pinned(self, reference: str) -> None:
        """Reopen a pinned version. It outlives damage to its files, and the default also their removal."""
        is_default = reference == self._settings.default_model
        try:
            served = await self._blocking(self._open, reference)
        except CounterflowError as error:
            if isinstance(error, UnknownModelError) and not is_default:
                self.pinned.pop(reference, None)
            else:
                self._refuse(reference, error)
                await self._drop_if_outdated(self.pinned, reference)
        else:
            self.refused.pop(reference, None)
            if is_default or reference in self.pinned:
                self.pinned[reference] = served

    async def _drop_if_outdated(self, held: dict[str, Served], reference: str) -> None:
        """Let go of a model that cannot be loaded again, if nodes have been removed since it was."""
        outdated = reference in held and await self._blocking(self._loader.misses_removals, held[reference])
        if outdated:
            held.pop(reference, None)

    def _open(self, reference: str | Ref) -> Served:
        with noting_arrival(self._store, reference):
            return self._loader.open(reference)

    def _refuse(self, reference: str, error: CounterflowError) -> None:
        if isinstance(error, ArrivingError):
            return
        if str(error) != str(self.refused.get(reference)):
            log(logging.ERROR, str(error), code=error.code)
        self.refused[reference] = error.with_traceback(None)

    def _resolve(self, reference: str | None, kind: str) -> tuple[str, Ref]:
        if reference is None and (reference := self._find_defaults(self._store.names()).get(kind)) is None:
            raise UnknownModelError(f"The store has no {kind} model. Publish one with '{_TRAIN[kind]}'.")
        with noting_arrival(self._store, reference):
            return reference, self._store.resolve(reference)

    async def _fetch(self, reference: str, ref: Ref) -> Served:
        if reference != ref.name:
            return self._pin(await self._blocking(self._open, ref))
        if reference not in self.current:
            await self._update(reference)
        return self.current.get(reference) or await self._blocking(self._open, reference)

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

    def _find_defaults(self, names: list[str]) -> dict[str, str]:
        """Choose each kind's default: the configured one if of that kind, else the name first published.

        A model of real data outranks any of synthetic data, and the demo comes last.
        """
        # A name keeps its place while its files cannot be read.
        known = {name: self._store.origin(name) or self._origins.get(name) for name in names}
        self._origins = origins = {name: origin for name, origin in known.items() if origin}
        ranks = {
            name: (each.synthetic, each.synthetic and name == DEMO, each.created, name)
            for name, each in origins.items()
        }
        defaults: dict[str, str] = {
            origins[name].kind: name for name in sorted(ranks, key=ranks.__getitem__, reverse=True)
        }
        if configured := self._settings.default_model:
            origin = origins.get(parse_reference(configured)[0])
            defaults[origin.kind if origin else "node"] = configured
        return defaults

    async def _blocking(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)


def _of_kind(served: Served, kind: str | None) -> Served:
    actual = served.bundle.manifest.kind
    if kind not in (None, actual):
        raise WrongKindError(f"{served.bundle.ref} is a {actual} model. Ask it through {_ROUTES[actual]}.")
    return served
