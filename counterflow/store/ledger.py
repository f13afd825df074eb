"""`Ledger`, the record of the nodes that have been removed from a name. It holds for all its versions."""

from collections.abc import Iterable, Sequence, Set
from hashlib import sha256
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from counterflow.errors import StoreError
from counterflow.store.files import open_file, replace_file

LEDGER = "ledger.json"


class Ledger(BaseModel):
    """A name's removed nodes, and its highest generated id.

    Attributes:
        removed: By the digest of a node's id: the version that added it again, if any has.
        last_number: The highest id that a table without ids has had.
    """

    removed: dict[str, int | None] = {}
    last_number: int = -1

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read the ledger in a name's folder. A damaged one is an error, or removed nodes would return."""
        try:
            with open_file(folder / LEDGER) as file:
                return cls.model_validate_json(file.read())
        except FileNotFoundError:
            return cls()
        except (OSError, ValueError) as error:
            raise StoreError(
                f"{folder.name}/{LEDGER}, which lists the removed nodes, cannot be read. Restore it from a "
                "copy."
            ) from error

    def write(self, folder: Path) -> None:
        replace_file(folder / LEDGER, self.model_dump_json() + "\n")

    def removed_from(self, version: int) -> frozenset[str]:
        """Return the digests of the ids that this version must not serve."""
        return frozenset(key for key, back in self.removed.items() if back is None or version < back)

    def after(
        self, version: int, removed: Iterable[str], added: Iterable[str], last_number: int = -1
    ) -> Self:
        """Return the ledger once `version` has removed some nodes, and then added some."""
        entries = self.removed | dict.fromkeys(map(digest, removed))
        entries |= {key: version for key in (map(digest, added) if entries else ()) if key in entries}
        return type(self)(removed=entries, last_number=max(self.last_number, last_number))


def digest(node_id: str) -> str:
    """Hash an id, which may be someone's name or address."""
    return sha256(node_id.encode(errors="surrogatepass")).hexdigest()


def removed_among(ids: Sequence[str], removed: Set[str]) -> list[int]:
    """Find the places of the `ids` whose digests are in `removed`."""
    return [place for place, node_id in enumerate(ids) if digest(node_id) in removed] if removed else []
