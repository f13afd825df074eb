"""The code that runs in a search process. It imports PyTorch late, once it has set its signals."""

import fcntl
import os
import pickle
import signal
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing import parent_process
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from multiprocessing.reduction import recv_handle
from typing import TYPE_CHECKING, TypeVar, cast

from counterflow.answers import Explanation, PlacedExplanation
from counterflow.errors import CounterflowError, StoreError
from service.logs import configure_logging
from service.scheduling.turns import tune_interpreter
from service.scheduling.work import Batch, Outcome, run_batch

if TYPE_CHECKING:
    import torch

    from counterflow.store import Bundle
    from service.models import Load, Model

T = TypeVar("T")

CONTROL = "control"
_SEARCH_NICENESS = 5
_NICENESS = {CONTROL: 0, "background": 19}


def main(
    pipes: Mapping[str, Connection], pickled_load: bytes, threads: int, environment: Mapping[str, str]
) -> None:
    """Answer on each pipe until the server closes it, or dies."""
    # Ctrl-C and a supervisor's SIGTERM reach this process too, while the server still has searches to drain.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.environ.clear()  # A forked process has the variables of the process that forked it.
    os.environ.update(environment)
    configure_logging()
    tune_interpreter()
    import torch

    torch.set_num_threads(threads)
    worker = Worker(pickle.loads(pickled_load), torch.device("cpu"))
    _end_with_server()
    usual = os.getpriority(os.PRIO_PROCESS, 0)
    for channel, pipe in pipes.items():
        niceness = usual + _NICENESS.get(channel.split()[0], _SEARCH_NICENESS)
        threading.Thread(target=worker.listen, args=[pipe, niceness], daemon=True).start()
    worker.ended.wait()


def _end_with_server() -> None:
    """Have Linux end this process with SIGIO when the server dies, even if a hung module holds the GIL."""
    server = cast(BaseProcess, parent_process()).sentinel
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    fcntl.fcntl(server, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(server, fcntl.F_SETFL, os.O_ASYNC)


def _light(outcome: Outcome) -> Outcome:
    """Drop the names of all nodes that the answer of a user's model holds, which would be pickled too."""
    return Explanation.model_construct(**dict(outcome)) if isinstance(outcome, PlacedExplanation) else outcome


class Worker:
    """A search process's models. The server sends calls of its methods down its pipes."""

    def __init__(self, load: "Load", device: "torch.device") -> None:
        self.ended = threading.Event()
        self._load = load
        self._device = device
        self._models: dict[int, Model] = {}
        self._loading = threading.Lock()

    def listen(self, pipe: Connection, niceness: int) -> None:
        try:
            # On Linux it is the thread's own, so searches give way to quick requests and loading does not.
            with suppress(PermissionError):
                os.setpriority(os.PRIO_PROCESS, 0, niceness)
            with suppress(EOFError, OSError):
                while True:
                    pipe.send(self._reply(pipe))
        finally:
            self.ended.set()  # With one thread short, the process is better replaced.

    def run(self, key: int, batch: Batch) -> Sequence[Outcome] | None:
        """Run a batch. Return None if its model must be loaded first."""
        model = self._models.get(key)
        return None if model is None else list(map(_light, run_batch(model, batch)))

    def call(self, work: Callable[[], T]) -> T:
        return work()

    def load(self, key: int, bundle: "Bundle", *, warm: bool = True) -> None:
        if key in self._models:
            return
        with self._loading:
            if key not in self._models:
                self._models[key] = self._built(bundle, warm)

    def keep(self, keys: set[int]) -> set[int]:
        """Drop every model but those of `keys`, and return the keys that are not loaded."""
        with self._loading:
            self._models = {key: model for key, model in self._models.items() if key in keys}
            return keys - self._models.keys()

    def _built(self, bundle: "Bundle", warm: bool) -> "Model":
        try:
            model = self._load(bundle, self._device)
            if warm:
                model.warm(wait=False)
        except Exception as error:
            if isinstance(error, CounterflowError) and not warm:
                raise
            raise StoreError(
                f"The search process could not load {bundle.ref} ({type(error).__name__}: {error})."
            ) from error
        return model

    def _reply(self, pipe: Connection) -> object:
        """Make the pipe's next call. One that comes with a bundle is followed by its files' descriptors."""
        call, bundle = pipe.recv()
        if bundle is not None:
            from counterflow.store.copies import PrivateCopy

            bundle.copies.update({file: PrivateCopy(recv_handle(pipe)) for file in bundle.manifest.files})
        try:
            return call(self)
        except CounterflowError as error:
            return error
