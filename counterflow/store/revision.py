"""A bundle that differs from another in some files, and shares the rest with it on the disk."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor

from counterflow.descriptions import LineageStep
from counterflow.store.bundle import Bundle, Manifest, file_digest, seal, write_files


class Revision(NamedTuple):
    """The files in which a bundle differs from its parent: one for each key of `tensors` and `documents`.

    Attributes:
        removed, added, last_number: What the name's `Ledger` is to record.
        submitted: A writable server makes it. A run of such revisions is one step of the lineage.
    """

    tensors: Mapping[str, Mapping[str, Tensor]]
    documents: Mapping[str, Any]
    step: LineageStep
    removed: Sequence[str] = ()
    added: Sequence[str] = ()
    last_number: int = -1
    submitted: bool = False


def write_revision(parent: Bundle, revision: Revision, folder: Path) -> Manifest:
    """Write a revision in its parent's format, so that whatever serves the parent can serve it."""
    before = parent.manifest
    files = before.files | write_files(folder, revision.tensors, revision.documents)
    for file, digest in files.items():
        if digest == before.files.get(file):
            _share(parent, file, folder / file)
    lineage = [*before.lineage, revision.step]
    if before.submitted and revision.submitted:
        lineage[-2:] = [lineage[-2]._then(revision.step)]
    changed = {
        "created": before.created if revision.step.erased else datetime.now(UTC),
        "files": files,
        "lineage": lineage,
        "submitted": revision.submitted,
    }
    return seal(folder, before.model_copy(update=changed))


def _share(parent: Bundle, file: str, path: Path) -> None:
    """Hard-link a file of the parent's, or copy it where the file system refuses a link."""
    link = path.with_name(".link")
    with suppress(OSError):
        link.hardlink_to((parent.path / file).resolve())
        # Only a file's owner can seal it, and the parent's may have been damaged since it was read.
        link.chmod(0o444)
        if link.is_file() and file_digest(link) == parent.manifest.files[file]:
            link.replace(path)
    link.unlink(missing_ok=True)
    if not path.exists():
        path.write_bytes(parent.copy(file).read())
