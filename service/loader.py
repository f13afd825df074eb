"""The loader, which turns a stored version into a warm model. It blocks, and runs on one thread."""

import copy
import itertools
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import NamedTuple
from weakref import WeakValueDictionary

import torch

from counterflow.descriptions import NodeModelCard
from counterflow.errors import CounterflowError, StoreError, UnknownModelError
from counterflow.models.own.factories import without_users_code
from counterflow.store import Bundle, Ref, Store
from counterflow.store.arrival import arriving
from counterflow.store.ledger import LEDGER
from service.examples import examples_for
from service.logs import log
from service.metrics import Metrics
from service.models import Examples, Load, Model, Served
from service.problems import OverranError
from service.scheduling.process import SearchProcesses

_RETRY_SECONDS = 60
_HUNG_RETRY_SECONDS = 900
"""Other versions cannot load while a hung one is waited for."""


class _Version(NamedTuple):
    """A version as it now lies on disk. Any change to its files or its ledger makes it another one."""

    ref: Ref
    files: frozenset[tuple[str, int, int, int]]


@dataclass
class Loader:
    """Loads models in this process and in their search processes, and remembers which versions failed."""

    store: Store
    load: Load
    device: torch.device
    searches: SearchProcesses | None
    metrics: Metrics
    private: bool  # The server needs a key, so its examples may show no data.

    def __post_init__(self) -> None:
        self._keys = itertools.count()
        self._alive: WeakValueDictionary[_Version, Served] = WeakValueDictionary()
        self._refused: dict[Ref, tuple[_Version, float, CounterflowError]] = {}

    def open(self, reference: str | Ref) -> Served:
        """Return the model that a reference means now. If it is not in memory, verify, load and warm it."""
        version = self._look_at(self.store.resolve(reference))
        if served := self._alive.get(version):
            return served
        refused, when, error = self._refused.get(version.ref, (None, 0.0, None))
        wait = _HUNG_RETRY_SECONDS if isinstance(error, OverranError) else _RETRY_SECONDS
        if error is None or refused != version or monotonic() > when + wait:
            try:
                served = self._alive[version] = self._restored(version.ref) or self._prepare(version.ref)
                return served
            except Exception as cause:
                error = _refusal(version.ref, cause)
                self._refused[version.ref] = version, monotonic(), error
                if not (isinstance(error, UnknownModelError) or arriving(self.store, version.ref, error)):
                    self.metrics.loads.labels("refused").inc()
        raise copy.copy(error)

    def open_earlier(self, name: str) -> Served | None:
        """Return the newest version that loads, which a server started earlier would still be serving."""
        with suppress(StoreError):  # Nothing stands in for a promotion, even one that cannot be read.
            if self.store.promoted(name) is None:
                hangs = 0
                for number in reversed(self.store.versions(name)):
                    try:
                        return self.open(Ref(name, number))
                    except CounterflowError as error:
                        # Versions share their code, and each one that hangs holds up all loading.
                        if (hangs := hangs + isinstance(error, OverranError)) == 2:
                            break
        return None

    def misses_removals(self, served: Served) -> bool:
        with suppress(StoreError):
            name, version = served.bundle.ref
            return not self.store.ledger(name).removed_from(version) <= served.bundle.removed
        return False

    def tidy(self) -> None:
        """Have the search processes hold the models that this one holds, and no others."""
        if self.searches:
            self.searches.keep(list(self._alive.values()))

    def _look_at(self, ref: Ref) -> _Version:
        try:
            files = [
                (path.name, path.stat()) for path in (self.store.root / ref.name / str(ref.version)).iterdir()
            ]
        except OSError:
            files = []
        with suppress(OSError):
            files.append((LEDGER, (self.store.root / ref.name / LEDGER).stat()))
        marks = ((name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in files)
        return _Version(ref, frozenset(marks))

    def _restored(self, ref: Ref) -> Served | None:
        """Return the model already in memory, if its files were touched but hold the same content."""
        for served in list(self._alive.values()):
            if served.bundle.ref == ref and served.bundle == self.store.peek(ref):
                self.store.verify(ref)
                return served
        return None

    def _prepare(self, ref: Ref) -> Served:
        start = monotonic()
        key, bundle = next(self._keys), self.store.open(ref)
        model, examples = self._warm_model(key, bundle)
        served = Served(key, bundle, model, (card := model.card()).model_dump_json().encode(), examples)
        self.metrics.loads.labels("loaded").inc()
        placed = {"gpu_batch": card.gpu_batch} if isinstance(card, NodeModelCard) and card.gpu_batch else {}
        seconds = round(monotonic() - start, 2)
        log(logging.INFO, f"Loaded {ref}", device=card.device, **placed, seconds=seconds)
        return served

    def _warm_model(self, key: int, bundle: Bundle) -> tuple[Model, Examples]:
        searches, cpu = self.searches, torch.device("cpu")
        examples_of = partial(examples_for, kind=bundle.manifest.kind, private=self.private)
        if searches and bundle.manifest.runs_users_code:
            examples = searches.load_own(key, bundle, examples_of) or {}
            with without_users_code():  # The server's own instance only describes the model.
                return self.load(bundle, cpu), examples
        # Side by side, since the first model of a kind costs each process seconds of imports.
        with ThreadPoolExecutor(1) as aside:
            theirs = aside.submit(searches.load, key, bundle) if searches else None
            # Every answer of a dynamic model is a search, and the search process has no GPU.
            model = self.load(bundle, cpu if searches and bundle.manifest.kind == "dynamic" else self.device)
            model.warm(wait=False)
        if theirs:
            theirs.result()
        return model, examples_of(model)


def _refusal(ref: Ref, cause: Exception) -> CounterflowError:
    if isinstance(cause, CounterflowError):
        return copy.copy(cause)  # Without the traceback, which holds whatever was half loaded.
    return StoreError(f"Bundle {ref} could not be loaded ({type(cause).__name__}: {cause}). Train it again.")
