"""The folders in which bundles are written before they are published, and clearing abandoned ones."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock


@contextmanager
def staging(root: Path) -> Iterator[Path]:
    """Yield an empty folder, which is deleted afterwards unless it was moved. A lock marks it as in use."""
    root.mkdir(parents=True, exist_ok=True)
    # No name begins with a dot, so nothing ever lists what a killed writer leaves here.
    folder = root / f".staging-{uuid4().hex}"
    with _holding(folder):
        folder.mkdir()
        yield folder


def clear_abandoned(root: Path) -> None:
    """Delete the folders of writers that were killed."""
    for folder in [path for path in root.glob(".staging-*") if path.is_dir()]:
        with suppress(OSError), _holding(folder):  # A lock that is held gives a `TimeoutError`.
            pass


@contextmanager
def _holding(folder: Path) -> Iterator[None]:
    lock = folder.with_suffix(".lock")
    with FileLock(lock, timeout=0):
        try:
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            lock.unlink(missing_ok=True)
