"""The server's end of one search process: starting it, calling it, and killing it."""

import multiprocessing
import os
import pickle
from collections.abc import Callable, Sequence
from functools import cache
from math import inf
from multiprocessing.context import ForkServerContext
from multiprocessing.forkserver import ensure_running
from multiprocessing.reduction import send_handle
from time import monotonic
from typing import TypeVar

from counterflow.errors import CounterflowError
from counterflow.store import Bundle
from service.models import Load
from service.scheduling.worker import CONTROL, Worker, main

T = TypeVar("T")


class Child:
    """One search process, with a pipe for each thread that talks to it.

    Args:
        channels: A name for each pipe, besides `CONTROL`.
        forked: Fork it from a process that has imported PyG. It then starts at once, and shares that memory.
    """

    def __init__(self, channels: Sequence[str], load: Load, threads: int, *, forked: bool) -> None:
        # The server itself is never forked: it has threads, and may have started CUDA.
        context = _fork_server() if forked else multiprocessing.get_context("spawn")
        pipes = {channel: context.Pipe() for channel in (*channels, CONTROL)}
        self._pipes = {channel: ours for channel, (ours, _) in pipes.items()}
        theirs = {channel: end for channel, (_, end) in pipes.items()}
        self.process = context.Process(
            target=main, args=(theirs, pickle.dumps(load), threads, dict(os.environ))
        )
        self.process.start()
        for pipe in theirs.values():
            pipe.close()

    def ask(
        self, channel: str, call: Callable[[Worker], T], bundle: Bundle | None = None, until: float = inf
    ) -> T:
        """Make a call in the process, after handing it the files of the `bundle` that the call takes.

        Raises:
            TimeoutError: No reply came by `until`. The process must then be stopped.
        """
        pipe = self._pipes[channel]
        descriptors = [bundle.copy(file).descriptor for file in bundle.manifest.files] if bundle else []
        pipe.send((call, bundle))  # In one pickle, so that both still hold the same bundle.
        for descriptor in descriptors:
            send_handle(pipe, descriptor, self.process.pid)
        if until < inf and not pipe.poll(max(until - monotonic(), 0)):
            raise TimeoutError
        if isinstance(reply := pipe.recv(), CounterflowError):
            raise reply
        return reply

    def stop(self) -> None:
        self.process.kill()
        self.process.join()


@cache
def _fork_server() -> ForkServerContext:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch_geometric.nn", "counterflow.opening"])
    # Otherwise a file in the current folder could stand in for one of the modules that those import.
    added = {"PYTHONSAFEPATH": "1"}.items() - os.environ.items()
    os.environ.update(added)
    ensure_running()
    for name, _ in added:
        del os.environ[name]
    return context
