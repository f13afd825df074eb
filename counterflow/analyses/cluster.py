"""`Cluster`, which does the parts of a bulk job on Dask. Each worker opens the bundle from the store."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import cached_property, lru_cache, partial
from importlib.util import find_spec
from itertools import chain
from numbers import Integral
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from counterflow.analyses.runner import Convert, P, Runner, T, converted, split
from counterflow.engine.bulk import BulkExplainer
from counterflow.engine.engine import Engine
from counterflow.engine.request import Request
from counterflow.errors import ClusterError, InvalidRequestError, StoreError, quote, summarise
from counterflow.fast.cpu.compiler import COMPILER
from counterflow.models.parts import BundleParts
from counterflow.store import Bundle, Ref, Store
from counterflow.support.devices import resolve_device

if TYPE_CHECKING:
    from distributed import Client

_CONNECT_SECONDS = 10
_AHEAD = 8
"""How many parts for each of the workers' threads may be sent beyond the one that is due."""
_LOCAL_SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # Monitoring is for a dashboard, and would take the workers' cores.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.tick.interval": "500ms",
    # Dask's default makes the allocator hand every large array's pages back, and fault them in again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}
_OPENING = Lock()


class _Stored(NamedTuple):
    """What a worker needs to open the very model that the caller has."""

    root: Path
    ref: Ref
    fingerprint: str
    device: str
    whole_graph: bool
    compiled: bool


class Cluster(Runner):
    """A runner on that many new local `workers`, or on the workers of a `scheduler`.

    It connects when it is first given work.

    Args:
        bundle: The one that `engine` was read from, with an absolute path, if it is in a store.
    """

    def __init__(
        self, engine: Engine, bundle: Bundle | None, workers: int | None, scheduler: str | None
    ) -> None:
        super().__init__(engine)
        if workers is not None and scheduler is not None:
            raise InvalidRequestError(
                "'workers' starts a cluster here, and 'scheduler' names one that runs already. Give one."
            )
        if scheduler is None and not (isinstance(workers, Integral) and int(workers) >= 1):
            raise InvalidRequestError(f"'workers' must be a whole number from 1, and not {quote(workers)}.")
        if workers is None and not (isinstance(scheduler, str) and scheduler.strip()):
            raise InvalidRequestError(
                f"'scheduler' must be an address, such as 'tcp://HOST:8786', and not {quote(scheduler)}."
            )
        if bundle is None:
            raise ClusterError(
                "Workers open the model from a store, and this one is in none. Publish it, and open that."
            )
        if find_spec("distributed") is None:
            raise ClusterError("Workers run on Dask. Install it with: pip install 'counterflow[cluster]'")
        self._bundle, self._workers, self._scheduler, self._started = bundle, workers, scheduler, ExitStack()

    def map(self, work: Callable[[Engine, P], T], parts: Sequence[P]) -> Iterator[T]:
        from distributed import KilledWorker

        try:
            yield from self._in_order(partial(_run, self._stored(), work), parts) if parts else ()
        except KilledWorker as error:
            raise ClusterError(
                "One part of the work ended every worker that tried it. They may have run out of memory: "
                "use fewer on each machine."
            ) from error
        except (CancelledError, OSError) as error:
            raise ClusterError(f"The cluster failed: {summarise(error)}.") from error

    def answers(self, request: Request, subjects: np.ndarray, convert: Convert[T]) -> Iterator[T]:
        # The chunks of one process, since a batch's make-up may change how its numbers are rounded.
        parts = split(subjects, BulkExplainer(self.engine, request, subjects).chunk_size)
        return chain.from_iterable(self.map(partial(_answers, request, convert), parts))

    def close(self) -> None:
        self._started.close()

    def _in_order(self, task: Callable[[P], T], parts: Sequence[P]) -> Iterator[T]:
        """Fetch each result as soon as it is ready, so that a worker's death loses only what it was doing."""
        from distributed import as_completed

        client, sent = self._client, 0
        running, places, ready = as_completed(loop=client.loop), dict[object, int](), dict[int, T]()
        for due in range(len(parts)):
            while due not in ready:
                room = _AHEAD * max(1, sum(client.nthreads().values()))
                while sent < min(len(parts), due + room):
                    running.add(future := client.submit(task, parts[sent], pure=False, priority=-sent))
                    places[future.key], sent = sent, sent + 1
                ready |= {places.pop(future.key): future.result() for future in running.next_batch()}
            yield ready.pop(due)

    def _stored(self) -> _Stored:
        bundle, dispatcher = self._bundle, self.engine.dispatcher
        return _Stored(
            bundle.path.parents[1],
            bundle.ref,
            bundle.fingerprint(),
            "cpu" if dispatcher.on_gpu is None else str(dispatcher.on_gpu.device),
            dispatcher.whole_graph,
            dispatcher.compiled is not None and COMPILER.entries is not None,
        )

    @cached_property
    def _client(self) -> "Client":
        from distributed import Client

        if self._workers is not None:
            return self._started.enter_context(local_cluster(int(self._workers)))
        try:
            client = Client(self._scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise ClusterError(
                f"Cannot reach a Dask scheduler at {quote(self._scheduler)} ({summarise(error)}). Check the "
                "address, and that `dask scheduler` runs there."
            ) from error
        self._started.callback(client.close)
        return client


@contextmanager
def local_cluster(workers: int) -> Iterator["Client"]:
    """Start workers of one thread each, and yield their client. All listen on loopback, with no dashboard.

    A scheduler runs whatever it is sent. So this one takes only the holder of a key that is made for it,
    which keeps out the machine's other users.
    """
    import dask
    from distributed import Client, LocalCluster

    with ExitStack() as started:
        started.callback(_restore_environment, dict(os.environ))
        started.enter_context(dask.config.set(_LOCAL_SETTINGS))
        try:
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                security=True,
                dashboard_address="127.0.0.1:0",  # Without one, it would take the port 8787.
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,  # It would count the bundle's mapped pages, and pause workers for good.
                silence_logs=logging.CRITICAL,
            )
        except RuntimeError as error:
            raise ClusterError(
                f"The workers did not start ({summarise(error)}). They import the main script, so a script "
                "must do its work under `if __name__ == '__main__':`."
            ) from error
        started.callback(cluster.close)
        client = Client(cluster, set_as_default=False)
        started.callback(client.close)
        yield client


def _restore_environment(before: dict[str, str]) -> None:
    """Undo the limits on threads, which Dask sets for its workers in the environment of this process."""
    import dask

    for name in {*dask.config.get("distributed.nanny.pre-spawn-environ"), "PYTHONHASHSEED"}:
        os.environ.pop(name, None)
        if name in before:
            os.environ[name] = before[name]


def _answers(request: Request, convert: Convert[T], engine: Engine, subjects: np.ndarray) -> list[T]:
    return list(converted(engine, request, convert, subjects, cores=1))


def _run(stored: _Stored, work: Callable[[Engine, P], T], part: P) -> T:
    with _OPENING:
        engine = _opened(stored)
    return work(engine, part)


@lru_cache(maxsize=2)
def _opened(stored: _Stored) -> Engine:
    """Open a model on a worker, which keeps it for the parts that follow."""
    store = Store(stored.root)
    if not store.versions(stored.ref.name):
        raise StoreError(
            f"A worker finds no {quote(stored.ref.name)} in {quote(str(stored.root), 300)}. Every worker "
            "needs the store at that path."
        )
    if (bundle := store.open(stored.ref)).fingerprint() != stored.fingerprint:
        raise StoreError(
            f"A worker's {stored.ref} is not the one that was opened here. If nodes were removed meanwhile, "
            "open it again. Otherwise the worker has another store, or another version of Counterflow."
        )
    parts = BundleParts.load(bundle, subject=bundle.manifest.subject)  # type: ignore[arg-type]
    device = resolve_device(stored.device)
    engine = Engine(str(stored.ref), parts, device, whole_graph=stored.whole_graph, compiled=stored.compiled)
    engine.dispatcher.compile(wait=True)
    return engine
