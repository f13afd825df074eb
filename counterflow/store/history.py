"""What a store remembers of a name after its bundles have gone."""

from pathlib import Path

from filelock import BaseFileLock, FileLock
from pydantic import AwareDatetime, BaseModel

from counterflow.store.bundle import BundleKind
from counterflow.store.files import open_file, replace_file, sync
from counterflow.store.refs import VERSION


class Origin(BaseModel):
    """When a name's first version was published, its kind, and whether its data is synthetic."""

    created: AwareDatetime
    kind: BundleKind
    synthetic: bool = False


class History:
    """The numbers that a name has used, and when it was first published. An older store has neither.

    The numbers lie outside the name's folder, so that deleting it frees none. The origin lies inside, so
    that a name which comes back does not take the default from the one that followed it.
    """

    def __init__(self, root: Path, name: str) -> None:
        self._numbers = root / ".numbers" / name
        self._origin = root / name / "origin.json"

    def lock(self, file: str = "lock") -> BaseFileLock:
        """Return a lock for writers. The default one guards the name's versions and its promotion."""
        self._numbers.mkdir(parents=True, exist_ok=True)
        return FileLock(self._numbers / file)

    def highest(self) -> int:
        used = (path.stem for path in self._numbers.iterdir())
        return max(map(int, filter(VERSION.fullmatch, used)), default=0)

    def use(self, version: int, *, retired: bool = False) -> None:
        (self._numbers / f"{version}{'.retired' if retired else ''}").open("a").close()
        sync(self._numbers)

    def drop(self, version: int) -> None:
        """Delete the marks of a version that is not the highest, so that very many leave no pile of files."""
        for mark in (f"{version}", f"{version}.retired"):
            (self._numbers / mark).unlink(missing_ok=True)

    def is_retired(self, version: int) -> bool:
        try:
            return (self._numbers / f"{version}.retired").exists()
        except OSError:
            return False

    def origin(self) -> Origin | None:
        try:
            with open_file(self._origin) as file:
                return Origin.model_validate_json(file.read(1024))
        except (OSError, ValueError):
            return None

    def keep_origin(self, origin: Origin) -> None:
        if self.origin() is None:
            replace_file(self._origin, origin.model_dump_json() + "\n")
