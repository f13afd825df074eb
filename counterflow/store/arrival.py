"""Telling a version that is still being copied into a store from a damaged one.

Both fail to open. Only the copy's files are still changing, so a fault counts as damage once they have
been left alone for a while.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from counterflow.errors import DamagedBundleError, StoreError, UnknownModelError
from counterflow.store.bundle import MANIFEST
from counterflow.store.refs import Ref, parse_reference
from counterflow.store.store import PROMOTED, DanglingPromotionError, Store

BETWEEN_FILES_SECONDS = 60
"""How long a copy may pause while files are missing."""
WITHIN_FILE_SECONDS = 5
"""How long it may pause when all are there, but one does not match its checksum."""


class ArrivingError(StoreError):
    """A version that cannot be opened yet, since it is still being copied into the store."""


@contextmanager
def noting_arrival(store: Store, reference: str | Ref) -> Iterator[None]:
    """Turn a failure to open `reference` into an `ArrivingError`, if a copy under way explains it."""
    try:
        yield
    except StoreError as error:
        if ref := arriving(store, reference, error):
            raise ArrivingError(f"{ref} is still being copied into the store. Try again shortly.") from None
        raise


def arriving(store: Store, reference: str | Ref, error: Exception) -> Ref | None:
    """Return the version that `reference` means, if a copy under way explains why it gave `error`."""
    name, named = parse_reference(str(reference))
    with suppress(StoreError, UnknownModelError, OSError):
        ref = Ref(name, named or store.promoted(name) or max(store.versions(name), default=0))
        folder = store.root / name / str(ref.version)
        if isinstance(error, DanglingPromotionError):  # It came before its version.
            return ref if _changed_within(BETWEEN_FILES_SECONDS, folder.with_name(PROMOTED)) else None
        if isinstance(error, DamagedBundleError):
            paths = list(folder.iterdir())
            seconds = WITHIN_FILE_SECONDS if _has_all(store, ref, paths) else BETWEEN_FILES_SECONDS
            return ref if _changed_within(seconds, folder, paths) else None
    return None


def _has_all(store: Store, ref: Ref, paths: list[Path]) -> bool:
    names = {path.name for path in paths}
    with suppress(DamagedBundleError):
        return names.issuperset(store.manifest(ref).files)
    return MANIFEST in names


def _changed_within(seconds: float, path: Path, files: Iterable[Path] = ()) -> bool:
    """Tell whether `path` has just changed, or one of the `files` in it has just been written to.

    Copying tools restore the source's mtime when they finish, so `path` is judged by its ctime. The files are
    not, since every new hard link renews theirs. A file server's clock may be ahead.
    """
    times = []
    for file in files:
        with suppress(FileNotFoundError):  # A tool's partial file has been renamed.
            times.append(file.lstat().st_mtime)
    times.append(path.lstat().st_ctime)  # Last, so that it shows such a renaming.
    return any(abs(time.time() - each) < seconds for each in times)
