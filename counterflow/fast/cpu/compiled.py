"""The entry points as machine code, from Numba's disk cache. Run as a program, this fills that cache."""

import hashlib
import os
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from threading import Thread
from typing import Any, NamedTuple

from filelock import FileLock
from numba import njit, typeof
from numba.core import event

from counterflow import expressions
from counterflow.fast import layout
from counterflow.fast.cpu import entries, twins
from counterflow.fast.cpu.arrays import (
    NO_MASKS,
    NO_ROWS,
    NODES_LIKE,
    SCHEMA_LIKE,
    TWIN_CONTEXTS_LIKE,
    TWINS_LIKE,
    WEIGHTS_LIKE,
)
from counterflow.methods import tuning


class Entries(NamedTuple):
    """The compiled entry points. Each takes one tuple of arguments, of exactly the types in `_EXAMPLES`.

    They skip Numba's dispatch on types, which is slow for so many arrays, and might compile.
    """

    classify: Callable[..., Any]
    explain: Callable[..., Any]
    twin_margins: Callable[..., Any]


def _dispatchers() -> list[Any]:
    # Numba renews a cached function when its own file changes, but not when one that it calls does. Its
    # key does cover the variables that the function closes over, so each closes over the sources' digest.
    files = [
        *sorted(Path(__file__).parent.glob("*.py")),
        *(Path(str(each.__file__)) for each in (tuning, layout, expressions)),
    ]
    sources = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()

    def classify(arguments: Any) -> Any:
        _ = sources
        return entries.classify(*arguments)

    def explain(arguments: Any) -> Any:
        _ = sources
        return entries.explain(*arguments)

    def twin_margins(arguments: Any) -> Any:
        _ = sources
        return twins.twin_margins(*arguments)

    functions = classify, explain, twin_margins
    options: dict[str, Any] = {"nogil": True, "no_cfunc_wrapper": True}
    try:
        return [njit(cache=True, **options)(function) for function in functions]
    except RuntimeError:  # No folder that Numba would use can be written to.
        return [njit(**options)(function) for function in functions]


_DISPATCHERS = _dispatchers()
_EXAMPLES = (
    (WEIGHTS_LIKE, NODES_LIKE, NO_ROWS, NO_ROWS, 0),
    (WEIGHTS_LIKE, SCHEMA_LIKE, NODES_LIKE, 0, NO_ROWS, NO_ROWS, NO_MASKS, NO_ROWS, 0, 0.0, NO_ROWS, 0, 0.0),
    (
        TWINS_LIKE,
        TWIN_CONTEXTS_LIKE,
        1.0,
        NODES_LIKE,
        SCHEMA_LIKE.first,
        NO_MASKS.ravel(),
        0,
        0.0,
        *[NO_ROWS] * 3,
    ),
)
CACHE: str | None = _DISPATCHERS[0].stats.cache_path
"""The folder of Numba's cache, or None if none is writable."""


class _NotCachedError(Exception):
    """The signal that an entry point is not in the cache."""


class _RefuseToCompile(event.Listener):
    """A Numba listener that raises `_NotCachedError` when an entry point starts to compile."""

    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"] in _DISPATCHERS:
            raise _NotCachedError

    def on_end(self, ended: event.Event) -> None:
        pass


def from_cache() -> Entries | None:
    """Load the entry points from the cache, or return None if they need compiling."""
    try:
        with event.install_listener("numba:compile", _RefuseToCompile()):
            return _entries()
    except _NotCachedError:
        return None


def build() -> Entries:
    """Load the entry points, compiling if needed. A file lock lets one process compile for the rest."""
    with FileLock(Path(CACHE, "kernels.lock")) if CACHE else nullcontext():
        return _entries()


def _entries() -> Entries:
    signatures = ((typeof(example),) for example in _EXAMPLES)
    return Entries(
        *(each.compile(signature) for each, signature in zip(_DISPATCHERS, signatures, strict=True))
    )


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


if __name__ == "__main__":
    # Imported under its real name, which is part of what the cache stores.
    from counterflow.fast.cpu import compiled

    if sys.argv[1:]:
        Thread(target=_end_with, args=[int(sys.argv[1])], daemon=True).start()
    if compiled.CACHE:
        compiled.build()
