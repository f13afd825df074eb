"""One bundle's folder: safetensors and JSON files, and the manifest that vouches for them."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, StringConstraints
from safetensors.torch import load_file, save_file
from torch import Tensor

from counterflow.errors import DamagedBundleError, NewerBundleError
from counterflow.store.refs import Ref

FORMAT_VERSION = 2
_MANIFEST = "manifest.json"
_LIBRARIES = ("counterflow", "torch", "torch-geometric", "FrEIA", "scikit-learn")

BundleKind = Literal["node", "dynamic"]


class Manifest(BaseModel):
    """What a bundle holds and how it was made. `files` maps each file to its SHA-256."""

    model_config = ConfigDict(frozen=True)

    format_version: int
    kind: BundleKind
    created: datetime
    source: str
    synthetic: bool
    seed: int
    recipe: dict[str, Any]
    metrics: dict[str, Any]
    libraries: dict[str, str]
    files: dict[Annotated[str, StringConstraints(pattern=r"^\w+\.(json|safetensors)$")], str]


@dataclass(frozen=True, kw_only=True)
class Contents:
    """A bundle before it is written. Each key of `tensors` and `documents` becomes a file."""

    kind: BundleKind
    source: str
    synthetic: bool
    seed: int
    recipe: dict[str, Any]
    metrics: dict[str, Any]
    tensors: Mapping[str, Mapping[str, Tensor]] = field(repr=False)
    documents: Mapping[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Bundle:
    """A published bundle whose files matched their checksums when it was opened."""

    ref: Ref
    path: Path
    manifest: Manifest

    def tensors(self, name: str) -> dict[str, Tensor]:
        """A file's tensors, mapped from disk, so that processes share their memory."""
        return load_file(self.path / f"{name}.safetensors")

    def document(self, name: str) -> Any:
        return json.loads((self.path / f"{name}.json").read_bytes())


def write_bundle(folder: Path, contents: Contents) -> None:
    """Fill an empty folder, and see that all of it has reached the disk."""
    for name, tensors in contents.tensors.items():
        on_host = {key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}
        save_file(on_host, folder / f"{name}.safetensors")
    for name, document in contents.documents.items():
        (folder / f"{name}.json").write_text(json.dumps(document, allow_nan=False), encoding="ascii")
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        kind=contents.kind,
        created=datetime.now(UTC),
        source=contents.source,
        synthetic=contents.synthetic,
        seed=contents.seed,
        recipe=contents.recipe,
        metrics=contents.metrics,
        libraries={library: version(library) for library in _LIBRARIES},
        files={path.name: _file_digest(path) for path in sorted(folder.iterdir())},
    ).model_dump(mode="json")
    sealed = manifest | {"checksum": _fields_digest(manifest)}
    (folder / _MANIFEST).write_text(json.dumps(sealed, indent=2) + "\n", encoding="ascii")
    for path in folder.iterdir():
        path.chmod(0o444)
        sync(path)
    sync(folder)


def read_manifest(ref: Ref, folder: Path) -> Manifest:
    """The manifest alone, checked against its own checksum."""
    try:
        fields = json.loads((folder / _MANIFEST).read_bytes())
        # A newer format may have changed anything else, so this is looked at first.
        if fields["format_version"] > FORMAT_VERSION:
            raise NewerBundleError(
                f"Bundle {ref} has the newer format version {fields['format_version']}, and this Counterflow "
                f"reads up to {FORMAT_VERSION}. Upgrade Counterflow."
            )
        if fields.pop("checksum") != _fields_digest(fields):
            raise _damaged(ref, f"{_MANIFEST} does not match its checksum")
        return Manifest.model_validate(fields)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _damaged(ref, f"{_MANIFEST} is missing or unreadable") from error


def open_bundle(ref: Ref, folder: Path) -> Bundle:
    """The bundle in `folder`, after checking every file."""
    manifest = read_manifest(ref, folder)
    for name, expected in manifest.files.items():
        try:
            actual = _file_digest(folder / name)
        except OSError as error:
            raise _damaged(ref, f"{name} cannot be read ({error.strerror})") from error
        if actual != expected:
            raise _damaged(ref, f"{name} does not match its checksum")
    return Bundle(ref, folder, manifest)


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of names, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _fields_digest(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def _damaged(ref: Ref, cause: str) -> DamagedBundleError:
    return DamagedBundleError(f"Bundle {ref} is damaged: {cause}. Restore it from a copy, or train it again.")
