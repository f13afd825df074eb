"""`Writer`, the part of a writable server that takes changes to nodes, and has them published."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from operator import methodcaller
from time import monotonic
from typing import TYPE_CHECKING, TypeVar, cast

from counterflow.errors import (
    CounterflowError,
    InvalidRequestError,
    StoreError,
    UnknownModelError,
    UnknownNodeError,
    quote,
)
from counterflow.queries import NodeChange
from counterflow.store import Ref, Store
from counterflow.store.journal import Journal
from counterflow.store.ledger import digest
from service.caller import Caller
from service.logs import log, log_failure
from service.metrics import Metrics
from service.problems import ConflictError, InternalError, OverloadedError
from service.registry import Registry
from service.scheduling.process import SearchProcesses
from service.scheduling.scheduler import Scheduler

if TYPE_CHECKING:
    from counterflow.changes.submissions import Folded
    from counterflow.model import Model

T = TypeVar("T")

CHANNEL = "changes"
_RETRY_SECONDS = 2.0
_FOLD_SECONDS = 600.0
"""The time that a user's module has for a new version."""


@dataclass(eq=False)
class _Offer:
    """A change on its way to the journal. `served` is set once it has been folded: see `Writer.submit`."""

    name: str
    node_id: str
    change: NodeChange | None
    written: asyncio.Future[CounterflowError | None] = field(default_factory=asyncio.Future)
    served: asyncio.Future[Ref | CounterflowError | None] = field(default_factory=asyncio.Future)


class Writer:
    """Checks changes and writes them to the journal, in one thread. Others fold them into versions.

    The fold itself runs in a search process, if the server has them. A user's module is never called in a
    thread that another model's changes wait for.
    """

    def __init__(
        self,
        store: Store,
        registry: Registry,
        scheduler: Scheduler,
        searches: SearchProcesses | None,
        metrics: Metrics,
        limit: int,
    ) -> None:
        self._store, self._registry, self._searches, self._limit = store, registry, searches, limit
        self._scheduler = scheduler
        self._journal_thread, self._fold_thread = (
            ThreadPoolExecutor(1, "journal"),
            ThreadPoolExecutor(1, "fold"),
        )
        self._offers: asyncio.Queue[_Offer] = asyncio.Queue()
        self._unserved: dict[int, _Offer] = {}
        self._waiting: dict[str, int] = self._transact(Journal.counts)
        self._own_fold_threads = ThreadPoolExecutor(thread_name_prefix="fold")
        metrics.changes_waiting.set_function(lambda: sum(self._waiting.values()))
        self._writing = asyncio.create_task(self._keep_writing())
        self._folding = {name: asyncio.create_task(self._keep_folding(name)) for name in self._waiting}

    async def submit(
        self, caller: Caller, name: str, node_id: str, change: NodeChange | None, until: float | None
    ) -> Ref | None:
        """Return once a change, or else a removal, is on the disk.

        Args:
            until: Wait until then for it to be served, and return the version that serves it, if any does.
        """
        await self._try_out(caller, offer := _Offer(name, node_id, change))
        self._offers.put_nowait(offer)
        outcome: Ref | CounterflowError | None = await asyncio.shield(offer.written)
        if outcome is None and until is not None:
            with suppress(TimeoutError):
                outcome = await asyncio.wait_for(asyncio.shield(offer.served), until - monotonic())
        if isinstance(outcome, CounterflowError):
            raise outcome
        return outcome

    def close(self) -> None:
        for task in (self._writing, *self._folding.values()):
            task.cancel()
        for thread in (self._journal_thread, self._fold_thread, self._own_fold_threads):
            thread.shutdown(wait=False, cancel_futures=True)

    async def _keep_writing(self) -> None:
        """Write all the offers that have gathered as one transaction, since each takes several flushes."""
        while True:
            offers = [await self._offers.get()]
            offers += [self._offers.get_nowait() for _ in range(self._offers.qsize())]
            try:
                outcomes = await self._in_journal(partial(self._write, offers))
            except Exception as error:
                outcomes = [_known(error)] * len(offers)
            for offer, outcome in zip(offers, outcomes, strict=True):
                if isinstance(outcome, int):
                    self._unserved[outcome] = offer
                    if offer.name not in self._folding:
                        self._folding[offer.name] = asyncio.create_task(self._keep_folding(offer.name))
                offer.written.set_result(None if isinstance(outcome, int) else outcome)

    def _write(self, offers: Sequence[_Offer], journal: Journal) -> list[int | CounterflowError]:
        outcomes: list[int | CounterflowError] = []
        room = self._limit - sum(self._waiting.values())
        for offer in offers:
            try:
                if room <= 0:
                    raise OverloadedError(f"{self._limit:,} changes are waiting already. Try again shortly.")
                known = self._check(offer, journal)
            except Exception as error:
                outcomes.append(_known(error))
            else:
                outcomes.append(journal.add(offer.name, offer.node_id, offer.change, known=known))
                room -= 1
        return outcomes

    def _check(self, offer: _Offer, journal: Journal) -> bool:
        """Refuse an offer that cannot be served. Return whether its node is there already."""
        name, node_id, will_exist = offer.name, offer.node_id, partial(journal.will_exist, offer.name)
        # The model is looked up only now: changes leave the journal once the current version holds them.
        if (served := self._registry.current.get(name)) is None:
            raise UnknownModelError(f"The store no longer has the model {quote(name)}.")
        known, _ = cast("Model", served.model).check_change(node_id, offer.change, will_exist)
        if offer.change is None:
            if not (
                known or (will_exist(node_id) is None and _any_version_serves(self._store, name, node_id))
            ):
                raise UnknownNodeError(f"No version of {quote(name)} has the node {quote(node_id)}.")
        elif self._store.promoted(name):
            promoted, newest = self._store.promotion(name)
            if promoted != newest:
                raise ConflictError(
                    f"Changes go to the newest version, {name}@{newest}, but {name}@{promoted} is promoted. "
                    "Send this one again once the newest is."
                )
        return known

    async def _try_out(self, caller: Caller, offer: _Offer) -> None:
        """Run a user's module on the changed node, in the model's own queue. Raise if it fails."""
        served = self._registry.current.get(offer.name)
        if served is None or offer.change is None or not served.bundle.manifest.runs_users_code:
            return
        check = partial(cast("Model", served.model).check_change, offer.node_id, offer.change)
        _, trial = await self._in_journal(lambda journal: check(partial(journal.will_exist, offer.name)))
        if trial:
            scheduler = self._scheduler
            await scheduler.call("batch", caller, served, methodcaller("try_out", trial), scheduler.limit())

    def _publish(self, name: str) -> "asyncio.Future[Folded | None]":
        work, served = partial(_fold, self._store, name), self._registry.current.get(name)
        own, searches = served is None or served.bundle.manifest.runs_users_code, self._searches
        if searches and own:
            work = partial(searches.call_apart, work, f"the changes to {name}", _FOLD_SECONDS)
        elif searches:
            work = partial(searches.call, CHANNEL, work)
        threads = self._own_fold_threads if own else self._fold_thread
        return asyncio.get_running_loop().run_in_executor(threads, work)

    async def _keep_folding(self, name: str) -> None:
        """Fold a name's changes until none waits."""
        await self._registry.scanned.wait()
        told = None
        while name in self._waiting or any(offer.name == name for offer in self._unserved.values()):
            try:
                await self._fold(name)
                told = None
            except Exception as error:
                if (fault := str(_known(error))) != told:
                    log(logging.ERROR, f"Changes to {name} wait, and will be tried again. {fault}")
                told = fault
                await asyncio.sleep(_RETRY_SECONDS)
        del self._folding[name]

    async def _fold(self, name: str) -> None:
        known = max(self._unserved, default=0)  # If none of these waits any more, `forget` has erased them.
        folded = await self._publish(name)
        ref, last, faults = folded or (None, known, {})
        await self._registry.refresh()
        served = self._registry.current.get(name)
        await self._in_journal(lambda journal: journal.settle(name, last, faults))
        for number, offer in list(self._unserved.items()):
            if offer.name == name and number <= last:
                # A removal holds in every version.
                holds = ref and served and (served.bundle.ref >= ref or not offer.change)
                outcome = served.bundle.ref if served and holds else None
                self._unserved.pop(number).served.set_result(
                    InvalidRequestError(faults[number]) if number in faults else outcome
                )
        if ref and served and served.bundle.ref < ref:
            log(logging.WARNING, f"Changes were published as {ref}, but {served.bundle.ref} is being served")
        if faults:
            log(
                logging.ERROR, f"Changes to {name} no longer fit it, and were set aside", numbers=list(faults)
            )

    async def _in_journal(self, work: Callable[[Journal], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._journal_thread, self._transact, work)

    def _transact(self, work: Callable[[Journal], T]) -> T:
        with Journal.open(self._store.root) as journal:
            result, waiting = work(journal), journal.counts()
        self._waiting = waiting
        return result


def _any_version_serves(store: Store, name: str, node_id: str) -> bool:
    for version in store.versions(name):
        with suppress(StoreError, UnknownModelError):  # It is damaged, or has just been pruned.
            bundle = store.peek(Ref(name, version))
            if digest(node_id) not in bundle.removed and node_id in bundle.node_ids():
                return True
    return False


def _fold(store: Store, name: str) -> "Folded | None":
    from counterflow.changes.submissions import fold

    try:
        return fold(store, name)
    except Exception as error:  # Any other than ours would end the search process.
        raise _known(error) from None


def _known(error: Exception) -> CounterflowError:
    if isinstance(error, CounterflowError):
        return error.with_traceback(None)
    log_failure("A change failed", error)
    return InternalError()
