"""`Store`, a folder of versioned bundles that can be published, listed, promoted and retired."""

import errno
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from typing import TypeVar
from uuid import uuid4

from counterflow.errors import DamagedBundleError, StoreError, UnknownModelError, nearest, quote
from counterflow.store.bundle import (
    Bundle,
    Contents,
    Manifest,
    open_bundle,
    peek_bundle,
    read_manifest,
    verify_bundle,
    write_bundle,
)
from counterflow.store.files import open_file, replace_file, sync
from counterflow.store.history import History, Origin
from counterflow.store.ledger import Ledger, removed_among
from counterflow.store.refs import NAME, VERSION, Ref, check_name, parse_reference
from counterflow.store.revision import Revision, write_revision
from counterflow.store.staging import clear_abandoned, staging

T = TypeVar("T")

PROMOTED = "PROMOTED"
_NEXT = ".next-"


class DanglingPromotionError(StoreError):
    """A promotion that names a version which is not in the store."""


class Store:
    """Bundles under `root/NAME/VERSION/`. Listing, resolving, opening and verifying never write."""

    def __init__(self, root: str | Path = "model_store") -> None:
        self.root = Path(root)

    def names(self) -> list[str]:
        """Every name that has a version or a promotion, or cannot be read, in alphabetical order."""
        return sorted(filter(self._may_have_versions, _folders(self.root)))

    def versions(self, name: str) -> list[int]:
        """The published versions of `name`, oldest first."""
        folders = _folders(self.root / name) if NAME.fullmatch(name) else ()
        return sorted(map(int, filter(VERSION.fullmatch, folders)))

    def promoted(self, name: str) -> int | None:
        """The version that `promote` last chose for `name`, if any."""
        check_name(name)
        path = self.root / name / PROMOTED
        try:
            with open_file(path) as file:
                text = file.read(1024).decode("ascii", "replace").strip()
        except OSError as error:
            if isinstance(error, FileNotFoundError) and not path.is_symlink():
                return None
            raise _bad_promotion(name, f"cannot be read ({error.strerror})") from error
        if not VERSION.fullmatch(text):
            raise _bad_promotion(name, f"holds {quote(text)}, not a version")
        return int(text)

    def promotion(self, name: str) -> tuple[int, int]:
        """The version that `name` means and its newest one, at a moment when no writer is changing them."""
        with self._changing(name):
            return self.resolve(name).version, self.versions(name)[-1]

    def origin(self, name: str) -> Origin | None:
        """When `name` was first published, even if that version has gone, and the kind that it now holds."""
        recorded = History(self.root, name).origin()
        with suppress(StoreError):
            for version in self.versions(name):
                with suppress(StoreError):
                    manifest = read_manifest(ref := Ref(name, version), self._folder(ref))
                    return Origin(
                        created=(recorded or manifest).created,
                        kind=manifest.kind,
                        synthetic=manifest.synthetic,
                    )
        return recorded

    def is_retired(self, ref: Ref) -> bool:
        """Whether `retire` removed it. A bundle that is merely missing may lie on a lost mount."""
        return History(self.root, ref.name).is_retired(ref.version)

    def resolve(self, reference: str | Ref) -> Ref:
        """The version that a reference means now: the one named, else the promoted, else the newest."""
        name, named = parse_reference(str(reference))
        versions = self.versions(name)
        if not versions and (named or not self.promoted(name)):
            others = [other for other in self.names() if other != name]
            raise UnknownModelError(f"The store has no model {quote(name)}. {nearest(name, others)}")
        ref = Ref(name, named or self.promoted(name) or versions[-1])
        # A version may have been published, and promoted, since the folder was listed.
        if ref.version in versions or ref.version in self.versions(name):
            return ref
        if not named:
            raise _bad_promotion(name, f"names {ref}, which is not in the store", DanglingPromotionError)
        gone = f"{ref} was retired" if self.is_retired(ref) else f"The store has no {ref}"
        raise UnknownModelError(f"{gone}. Its latest versions: {', '.join(map(str, versions[-8:]))}.")

    def manifest(self, reference: str | Ref) -> Manifest:
        """Read a bundle's manifest, and none of its other files."""
        return self._read(read_manifest, reference)

    def open(self, reference: str | Ref) -> Bundle:
        """Open a private copy of a bundle, and verify every checksum."""
        return self._read(open_bundle, reference)

    def peek(self, reference: str | Ref) -> Bundle:
        """Open a bundle whose files are copied and verified only as they are read."""
        return self._read(peek_bundle, reference)

    def ledger(self, name: str) -> Ledger:
        """Read the record of the nodes that were removed from `name`."""
        check_name(name)
        return Ledger.read(self.root / name)

    def verify(self, reference: str | Ref) -> Ref:
        """Check every file as `open` does, without copying any."""
        return self._read(verify_bundle, reference)

    def prepare(self, name: str) -> None:
        """Check that `name` can be published to, before a long training."""
        check_name(name)
        with self._writing(), staging(self.root), History(self.root, name).lock():
            self.versions(name)

    def publish(self, name: str, contents: Contents) -> Ref:
        """Write the next version of `name`. It appears whole or not at all, under a number never used."""
        ids = contents.documents.get("nodes", {}).get("ids", ())
        if held := removed_among(ids, self.ledger(name).removed_from(sys.maxsize)):
            raise StoreError(
                f"{len(held):,} of the nodes, such as {quote(ids[held[0]])}, have been removed from "
                f"{quote(name)}. Leave them out, or publish under another name."
            )
        return self._publish(name, lambda staged: write_bundle(staged, contents))

    @contextmanager
    def succeeding(self, reference: str | Ref) -> Iterator[tuple[Bundle, Callable[[Contents], Ref]]]:
        """Yield a bundle, and a function that publishes its successor. No extension comes between the two."""
        name = self.resolve(reference).name
        self.prepare(name)
        with History(self.root, name).lock("revising"):
            known, bundle = self.versions(name), self.open(reference)
            yield (
                bundle,
                lambda contents: self._publish(name, partial(write_bundle, contents=contents), known),
            )

    @contextmanager
    def revising(
        self, reference: str | Ref, *, newest: bool = False
    ) -> Iterator[tuple[Bundle, Callable[[Revision], Ref]]]:
        """Yield a bundle, and a function that publishes a revision of it. A name's revisions take turns.

        Args:
            newest: Revise the name's newest version, whichever is promoted.
        """
        name = self.resolve(reference).name
        self.prepare(name)
        with History(self.root, name).lock("revising"):
            known = self.versions(name)
            parent = self.peek(Ref(name, known[-1]) if newest else reference)
            ref, manifest = parent.ref, parent.manifest
            steps_from = {str(ref), manifest.lineage[-1].parent if manifest.submitted else None}
            for later in (Ref(name, version) for version in reversed(known) if version > ref.version):
                with suppress(DamagedBundleError):
                    if any(
                        step.parent in steps_from and not step.erased for step in self.manifest(later).lineage
                    ):
                        raise StoreError(
                            f"{ref} has been extended already, and another extension would lack what {later} "
                            f"has gained. Extend {later}, or retire it first."
                        )
            yield (
                parent,
                lambda revision: self._publish(
                    name, partial(write_revision, parent, revision), known, revision
                ),
            )

    @contextmanager
    def rewriting(
        self, name: str
    ) -> Iterator[tuple[Callable[[Iterable[str]], None], Callable[[Bundle, Revision], None]]]:
        """Yield functions that record nodes as removed, and that put a revision in its parent's own place."""

        def remove(ids: Iterable[str]) -> None:
            with self._changing(name):
                self.ledger(name).after(0, ids, ()).write(self.root / name)

        def rewrite(parent: Bundle, revision: Revision) -> None:
            with self._writing(), staging(self.root) as staged:
                write_revision(parent, revision, staged)
                with self._changing(name):
                    if parent.path.is_dir():  # It may have been retired meanwhile.
                        staged.rename(self.root / name / f"{_NEXT}{parent.ref.version}")
                        self._tidy(name)

        self.prepare(name)
        with History(self.root, name).lock("revising"):
            with self._changing(name):
                clear_abandoned(self.root)
            yield remove, rewrite

    def promote(self, reference: str | Ref) -> Ref:
        """Make the bare name mean this version, once it has been verified."""
        ref = self.verify(reference)
        with self._changing(ref.name):
            self.resolve(ref)  # It may have been retired meanwhile.
            replace_file(self.root / ref.name / PROMOTED, f"{ref.version}\n")
        return ref

    def retire(self, reference: str | Ref) -> Ref:
        """Delete one version, which must be named by its number and must not be the promoted one."""
        name, version = parse_reference(str(reference))
        ref = self.resolve(reference)
        if version is None:
            raise StoreError(f"Name the version to retire, such as {name}@{self.versions(name)[0]}.")
        with self._changing(name) as history:
            if self.promoted(name) == version:
                raise StoreError(
                    f"{ref} is the promoted version. Promote another first, or delete {name}/{PROMOTED}."
                )
            self._set_aside(self._folder(self.resolve(ref)))
            self._tidy(name)
            history.use(version, retired=True)
        return ref

    def prune(self, name: str, keep: int, *, submitted: bool = False) -> list[Ref]:
        """Retire all but the `keep` newest versions of `name`, and never the promoted one.

        Args:
            submitted: Only those that a writable server has made since the last version of any other kind.
        """
        check_name(name)
        self.resolve(name)
        if keep < 1:
            raise StoreError("Keep at least one version. To delete the last, use 'retire'.")
        refs = [Ref(name, version) for version in self.versions(name)]
        if submitted:
            refs = list(takewhile(self._is_submitted, reversed(refs)))[::-1]
        retired = [self.retire(ref) for ref in refs[:-keep] if ref.version != self.promoted(name)]
        for ref in retired if submitted else ():
            with self._changing(name) as history:
                history.drop(ref.version)
        return retired

    def _is_submitted(self, ref: Ref) -> bool:
        with suppress(StoreError):
            return self.manifest(ref).submitted
        return False

    def _set_aside(self, folder: Path) -> None:
        """Rename a version's folder before it is deleted, so that no reader finds a part of it."""
        folder.rename(folder.with_name(f".retired-{uuid4().hex}"))
        sync(folder.parent)

    def _tidy(self, name: str) -> None:
        """Move rewritten versions into place, and delete what was set aside, also by a killed run."""
        for rewritten in list((self.root / name).glob(f"{_NEXT}*")):
            if (folder := rewritten.with_name(rewritten.name.removeprefix(_NEXT))).exists():
                self._set_aside(folder)
            rewritten.rename(folder)
            sync(folder.parent)
        for aside in list((self.root / name).glob(".retired-*")):
            if aside.is_symlink():
                aside.unlink()
            else:
                shutil.rmtree(aside)

    def _folder(self, ref: Ref) -> Path:
        return self.root / ref.name / str(ref.version)

    def _may_have_versions(self, name: str) -> bool:
        try:
            return bool(self.versions(name) or (NAME.fullmatch(name) and self.promoted(name)))
        except StoreError:
            return True

    def _read(self, read: Callable[[Ref, Path], T], reference: str | Ref) -> T:
        ref = self.resolve(reference)
        try:
            return read(ref, self._folder(ref))
        except DamagedBundleError:
            self.resolve(ref)  # One that was retired while it was read is gone, not damaged.
            raise

    def _publish(
        self,
        name: str,
        write: Callable[[Path], Manifest],
        known: list[int] | None = None,
        revision: Revision | None = None,
    ) -> Ref:
        """Write a bundle aside, then move it into place. Refuse if a version beyond `known` has appeared."""
        check_name(name)
        with self._writing(), staging(self.root) as staged:
            clear_abandoned(self.root)
            manifest = write(staged)
            (self.root / name).mkdir(exist_ok=True)
            return self._claim_version(name, staged, manifest, known, revision)

    def _claim_version(
        self, name: str, staged: Path, manifest: Manifest, known: list[int] | None, revision: Revision | None
    ) -> Ref:
        with self._changing(name) as history:
            if known is not None and (newer := set(self.versions(name)).difference(known)):
                raise StoreError(
                    f"{name}@{max(newer)} was published meanwhile, and this version would take its place. "
                    "Nothing was published: run the command again."
                )
            history.keep_origin(
                Origin(created=manifest.created, kind=manifest.kind, synthetic=manifest.synthetic)
            )
            refs = (Ref(name, version) for version in count(history.highest() + 1))
            ref = next(ref for ref in refs if not os.path.lexists(self._folder(ref)))  # Past any stray file.
            history.use(ref.version)
            if revision:
                before = self.ledger(name)
                after = before.after(ref.version, revision.removed, revision.added, revision.last_number)
                if after != before:
                    after.write(self.root / name)
            staged.rename(self._folder(ref))
            sync(self.root / name)
            if revision and revision.submitted and known and self.promoted(name) == known[-1]:
                replace_file(self.root / name / PROMOTED, f"{ref.version}\n")
            return ref

    @contextmanager
    def _changing(self, name: str) -> Iterator[History]:
        """Lock a name's history, and record in it any bundles that were copied in or predate it."""
        history = History(self.root, name)
        with self._writing(), history.lock():
            self._tidy(name)
            known = self.versions(name)
            with suppress(StoreError):
                known.append(self.promoted(name) or 0)
            if max(known, default=0) > history.highest():
                history.use(max(known))
            if origin := self.origin(name):
                history.keep_origin(origin)
            yield history

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            remedy = "Free some space, or choose" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Choose"
            raise StoreError(
                f"Cannot write to the store {self.root}: {error.strerror or error}. {remedy} another --store."
            ) from error


def _folders(parent: Path) -> list[str]:
    try:
        return [path.name for path in parent.iterdir() if os.path.isdir(path)]  # noqa: PTH112 (never raises)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise StoreError(f"The folder {quote(parent.name)} cannot be read ({error.strerror}).") from error


def _bad_promotion(name: str, fault: str, kind: type[StoreError] = StoreError) -> StoreError:
    return kind(
        f"{name}/{PROMOTED} {fault}. Run 'counterflow models promote {name}@VERSION', or delete that file "
        "to follow the newest version."
    )
