"""A folder of bundles: publish, list, resolve and promote."""

import errno
import shutil
from pathlib import Path
from uuid import uuid4

from counterflow.errors import StoreError, UnknownModelError, nearest, quote
from counterflow.store.bundle import (
    Bundle,
    Contents,
    Manifest,
    open_bundle,
    read_manifest,
    sync,
    write_bundle,
)
from counterflow.store.refs import NAME, VERSION, Ref, check_name, parse_reference

_PROMOTED = "PROMOTED"


class Store:
    """Bundles under `root/NAME/VERSION/`. Only `publish` and `promote` write."""

    def __init__(self, root: str | Path = "model_store") -> None:
        self.root = Path(root)

    def names(self) -> list[str]:
        """Every name with at least one version, in alphabetical order."""
        return sorted(path.name for path in self.root.glob("*/") if self.versions(path.name))

    def versions(self, name: str) -> list[int]:
        """The published versions of `name`, oldest first."""
        folders = (self.root / name).glob("*/") if NAME.fullmatch(name) else ()
        return sorted(int(folder.name) for folder in folders if VERSION.fullmatch(folder.name))

    def promoted(self, name: str) -> int | None:
        """The version that `promote` last chose for `name`, if any."""
        check_name(name)
        try:
            text = (self.root / name / _PROMOTED).read_text(encoding="ascii", errors="replace").strip()
        except FileNotFoundError:
            return None
        if not VERSION.fullmatch(text):
            raise StoreError(
                f"{name}/{_PROMOTED} holds {quote(text)}, not a version. "
                f"Run 'counterflow models promote {name}@VERSION'."
            )
        return int(text)

    def resolve(self, reference: str | Ref) -> Ref:
        """The version that a reference means now: the one named, else the promoted, else the newest."""
        name, version = parse_reference(str(reference))
        versions = self.versions(name)
        if not versions:
            raise UnknownModelError(f"The store has no model {quote(name)}. {nearest(name, self.names())}")
        version = version or self.promoted(name) or versions[-1]
        if version not in versions:
            latest = ", ".join(map(str, versions[-8:]))
            raise UnknownModelError(f"The store has no {name}@{version}. Its latest versions: {latest}.")
        return Ref(name, version)

    def manifest(self, reference: str | Ref) -> Manifest:
        """A bundle's manifest, without reading its other files."""
        ref = self.resolve(reference)
        return read_manifest(ref, self._folder(ref))

    def open(self, reference: str | Ref) -> Bundle:
        """A bundle, with every checksum verified."""
        ref = self.resolve(reference)
        return open_bundle(ref, self._folder(ref))

    def prepare(self, name: str) -> None:
        """Find out before a long training whether its result could be published."""
        self._stage(name).rmdir()

    def publish(self, name: str, contents: Contents) -> Ref:
        """Write the next version of `name`. It appears whole or not at all."""
        staged = self._stage(name)
        try:
            write_bundle(staged, contents)
            (self.root / name).mkdir(exist_ok=True)
            return self._claim_version(name, staged)
        except OSError as error:
            raise self._unwritable(error) from error
        finally:
            shutil.rmtree(staged, ignore_errors=True)

    def promote(self, reference: str | Ref) -> Ref:
        """Make the bare name mean this version, once it has been verified."""
        ref = self.open(reference).ref
        staged = self.root / ref.name / f".{uuid4().hex}"
        try:
            staged.write_text(f"{ref.version}\n", encoding="ascii")
            sync(staged)
            staged.replace(staged.with_name(_PROMOTED))
        except OSError as error:
            raise self._unwritable(error) from error
        return ref

    def _folder(self, ref: Ref) -> Path:
        return self.root / ref.name / str(ref.version)

    def _stage(self, name: str) -> Path:
        check_name(name)
        # No name begins with a dot, so nothing ever lists what a killed training leaves here.
        staged = self.root / f".staging-{uuid4().hex}"
        try:
            staged.mkdir(parents=True)
        except OSError as error:
            raise self._unwritable(error) from error
        return staged

    def _claim_version(self, name: str, staged: Path) -> Ref:
        # Renaming onto a folder that has files fails, so of two writers exactly one gets each number.
        ref = Ref(name, max(self.versions(name), default=0))
        while True:
            ref = Ref(name, ref.version + 1)
            try:
                staged.rename(self._folder(ref))
            except OSError as error:
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOTDIR):
                    raise
            else:
                sync(self.root / name)
                return ref

    def _unwritable(self, error: OSError) -> StoreError:
        return StoreError(f"Cannot write to the store {self.root}: {error.strerror}. Choose another --store.")
