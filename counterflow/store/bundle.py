"""Reading and writing one bundle: safetensors and JSON files, and a manifest of their checksums."""

import errno
import hashlib
import json
import os
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, StringConstraints
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from counterflow.descriptions import LineageStep
from counterflow.errors import DamagedBundleError, NewerBundleError
from counterflow.store.copies import PrivateCopy
from counterflow.store.files import open_file, sync
from counterflow.store.ledger import Ledger
from counterflow.store.refs import Ref

FORMAT_VERSION = 3
MANIFEST = "manifest.json"
_CHUNK = 2**20
_LIBRARIES = ("counterflow", "torch", "torch-geometric", "scikit-learn")

BundleKind = Literal["node", "dynamic"]


class Manifest(BaseModel):
    """What a bundle holds and how it was made.

    Attributes:
        files: Each one's SHA-256.
        lineage: The extensions since its weights were trained, the oldest first.
        submitted: A writable server made it, and will retire it in time.
    """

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
    lineage: list[LineageStep] = []
    submitted: bool = False

    @property
    def subject(self) -> str:
        """'node', 'pair' or 'graph', which the same routes serve, or else 'dynamic'."""
        return self.recipe.get("subject", self.kind)

    @property
    def runs_users_code(self) -> bool:
        """Whether the model is a user's own module."""
        return "factory" in self.recipe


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
    lineage: Sequence[LineageStep] = ()

    def manifest(self, files: dict[str, str], libraries: dict[str, str]) -> Manifest:
        """Describe these contents in a manifest of the current format, dated now."""
        own = {name: value for name, value in vars(self).items() if name in Manifest.model_fields}
        now = datetime.now(UTC)
        return Manifest(**own, format_version=FORMAT_VERSION, created=now, libraries=libraries, files=files)


@dataclass(frozen=True)
class Bundle:
    """A published bundle. It is read from verified `copies`, so what later happens at `path` is harmless.

    Attributes:
        removed: The digests of the ids that it must not serve, from its name's `Ledger`.
    """

    ref: Ref
    path: Path
    manifest: Manifest
    removed: frozenset[str] = field(default=frozenset(), repr=False)
    copies: dict[str, PrivateCopy] = field(default_factory=dict, init=False, repr=False, compare=False)

    def tensors(self, name: str) -> dict[str, Tensor]:
        """A file's tensors, mapped from its copy, so that all who hold that copy share their memory."""
        return load_file(self.copy(f"{name}.safetensors").path)

    def document(self, name: str) -> Any:
        return json.loads(self.copy(f"{name}.json").read())

    def node_ids(self) -> list[str]:
        """The ids in its files, with any that have been removed. Whole graphs' nodes have none."""
        lists = self.document("nodes") if self.manifest.subject in ("node", "pair") else {}
        return [*lists.get("ids", ()), *lists.get("other_ids", ())]

    def fingerprint(self) -> str:
        """Digest all that its answers depend on: its files, its removed nodes and Counterflow's version."""
        about = str(self.ref), self.manifest.model_dump(mode="json"), sorted(self.removed)
        return _fields_digest({"bundle": about, "counterflow": version("counterflow")})

    def copy(self, file: str) -> PrivateCopy:
        """Return a file's private copy, which is made from `path` if there is none yet."""
        if file not in self.manifest.files:
            raise FileNotFoundError(errno.ENOENT, f"Bundle {self.ref} has no such file", file)
        return self.copies.get(file) or self.copies.setdefault(
            file, PrivateCopy.of(_verified(self, file), str(self.ref))
        )

    def __reduce__(self) -> tuple[type, tuple[Ref, Path, Manifest, frozenset[str]]]:
        """Pickle without the copies, whose descriptors mean nothing to another process."""
        return Bundle, (self.ref, self.path, self.manifest, self.removed)


def write_bundle(folder: Path, contents: Contents) -> Manifest:
    """Write a whole bundle into an empty folder."""
    files = write_files(folder, contents.tensors, contents.documents)
    return seal(folder, contents.manifest(files, {library: version(library) for library in _LIBRARIES}))


def write_files(
    folder: Path, tensors: Mapping[str, Mapping[str, Tensor]], documents: Mapping[str, Any]
) -> dict[str, str]:
    """Write a file for each key into an empty folder, and return their checksums."""
    with ThreadPoolExecutor(2, "store") as pool:
        digests = {}
        for name, named in tensors.items():
            on_host = {key: tensor.detach().cpu().contiguous() for key, tensor in named.items()}
            _save(on_host, path := folder / f"{name}.safetensors")
            digests[path.name] = pool.submit(_synced_digest, path)  # While the next is written.
        for name, document in documents.items():
            (path := folder / f"{name}.json").write_text(
                json.dumps(document, allow_nan=False), encoding="ascii"
            )
            digests[path.name] = pool.submit(_synced_digest, path)
    return {name: digests[name].result() for name in sorted(digests)}


def _synced_digest(path: Path) -> str:
    digest = file_digest(path)
    sync(path)
    return digest


def seal(folder: Path, manifest: Manifest) -> Manifest:
    """Add the manifest to a bundle's other files, and see that all have reached the disk."""
    fields = manifest.model_dump(mode="json")
    sealed = fields | {"checksum": _fields_digest(fields)}
    (folder / MANIFEST).write_text(json.dumps(sealed, indent=2) + "\n", encoding="ascii")
    for path in folder.iterdir():
        path.chmod(0o444)
        sync(path)
    sync(folder)
    return manifest


def read_manifest(ref: Ref, folder: Path) -> Manifest:
    """Read a manifest, and check it against its own checksum."""
    try:
        with open_file(folder / MANIFEST) as file:
            fields = json.load(file)
        # A newer format may have changed anything else, so this is looked at first.
        if fields["format_version"] > FORMAT_VERSION:
            raise NewerBundleError(
                f"Bundle {ref} has the newer format version {fields['format_version']}, and this Counterflow "
                f"reads up to {FORMAT_VERSION}. Upgrade Counterflow."
            )
        if fields.pop("checksum") != _fields_digest(fields):
            raise _damaged(ref, f"{MANIFEST} does not match its checksum")
        return Manifest.model_validate(fields)
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise _damaged(ref, f"{MANIFEST} is missing or unreadable") from error


def peek_bundle(ref: Ref, folder: Path) -> Bundle:
    """Open the bundle in `folder`. Its files are copied and verified only as they are read."""
    return Bundle(
        ref, folder, read_manifest(ref, folder), Ledger.read(folder.parent).removed_from(ref.version)
    )


def open_bundle(ref: Ref, folder: Path) -> Bundle:
    """Open the bundle in `folder`, with a verified private copy of every file."""
    bundle = peek_bundle(ref, folder)
    for file in bundle.manifest.files:
        bundle.copy(file)
    return bundle


def verify_bundle(ref: Ref, folder: Path) -> Ref:
    bundle = peek_bundle(ref, folder)
    for file in bundle.manifest.files:
        deque(_verified(bundle, file), maxlen=0)
    return ref


def _verified(bundle: Bundle, file: str) -> Iterator[bytes]:
    """Yield a file's content, and check those very bytes, however the file changes meanwhile."""
    digest = hashlib.sha256()
    try:
        with open_file(bundle.path / file) as stream:
            while chunk := stream.read(_CHUNK):
                digest.update(chunk)
                yield chunk
    except OSError as error:
        raise _damaged(bundle.ref, f"{file} cannot be read ({error.strerror})") from error
    if digest.hexdigest() != bundle.manifest.files[file]:
        raise _damaged(bundle.ref, f"{file} does not match its checksum")


def _save(tensors: dict[str, Tensor], path: Path) -> None:
    try:
        save_file(tensors, path)
    except SafetensorError as error:
        # The library gives the system's error, such as a full disk, only as text.
        if found := re.search(r"(?:os error|Os { code:) (\d+)", str(error)):
            raise OSError(int(found[1]), os.strerror(int(found[1]))) from error
        raise


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _fields_digest(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def _damaged(ref: Ref, cause: str) -> DamagedBundleError:
    return DamagedBundleError(f"Bundle {ref} is damaged: {cause}. Restore it from a copy, or train it again.")
