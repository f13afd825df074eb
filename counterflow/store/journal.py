"""`Journal`, the changes to nodes that a server has acknowledged and no version holds yet."""

import sqlite3
from collections.abc import Iterator, Mapping, Set
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple, Self

from filelock import BaseFileLock, FileLock

from counterflow.errors import StoreError
from counterflow.queries import NodeChange

_SET_UP = """
PRAGMA synchronous = EXTRA;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS changes (
    number INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, node_id TEXT, change TEXT, known INTEGER, fault TEXT
);
CREATE INDEX IF NOT EXISTS by_node ON changes (name, node_id);
"""
_BUSY_SECONDS = 30


class Entry(NamedTuple):
    """One acknowledged change. Without a `change`, the node is removed. A `known` node was not new."""

    number: int
    node_id: str
    change: NodeChange | None
    known: bool


class Journal:
    """One transaction on a store's journal, an SQLite file. A change with a `fault` has been set aside."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run = connection.execute

    @classmethod
    @contextmanager
    def open(cls, root: Path) -> Iterator[Self]:
        """Yield a transaction, which is on the disk once the block has ended."""
        try:
            cls.path(root).parent.mkdir(0o700, parents=True, exist_ok=True)
            with closing(sqlite3.connect(cls.path(root), _BUSY_SECONDS, isolation_level=None)) as connection:
                connection.executescript(_SET_UP + "BEGIN IMMEDIATE;")
                yield cls(connection)
                connection.commit()
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"The store's journal cannot be written: {error}.") from error

    @staticmethod
    def path(root: Path) -> Path:
        return root / ".journal" / "changes.sqlite"

    @classmethod
    def writers_lock(cls, root: Path) -> BaseFileLock:
        """Return the lock of the one server that takes changes."""
        return FileLock(cls.path(root).with_name("writer"), timeout=0, thread_local=False)

    def add(self, name: str, node_id: str, change: NodeChange | None, *, known: bool = False) -> int:
        if change is None:
            self.drop_set_aside(name, node_id)
        row = name, node_id, change and change.model_dump_json(exclude_none=True), known
        return self._run("INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, NULL)", row).lastrowid or 0

    def drop_set_aside(self, name: str, node_id: str) -> None:
        self._run("DELETE FROM changes WHERE name = ? AND node_id = ? AND fault IS NOT NULL", [name, node_id])

    def counts(self) -> dict[str, int]:
        """Count each name's waiting changes."""
        return dict(self._run("SELECT name, count(*) FROM changes WHERE fault IS NULL GROUP BY name"))

    def waiting(self, name: str) -> list[Entry]:
        query = "SELECT number, node_id, change, known FROM changes WHERE name = ? AND fault IS NULL"
        return [
            Entry(number, node_id, text and NodeChange.model_validate_json(text), bool(known))
            for number, node_id, text, known in self._run(f"{query} ORDER BY number", [name])
        ]

    def will_exist(self, name: str, node_id: str) -> bool | None:
        """Tell whether the waiting changes leave a node in the graph. None if none is about it."""
        query = "SELECT change IS NOT NULL FROM changes WHERE name = ? AND node_id = ? AND fault IS NULL"
        last = self._run(f"{query} ORDER BY number DESC", [name, node_id]).fetchone()
        return None if last is None else bool(last[0])

    def settle(self, name: str, last: int, faults: Mapping[int, str]) -> None:
        """Delete a name's changes up to the number `last`, but set aside those that have `faults`."""
        for number, fault in faults.items():
            self._run("UPDATE changes SET fault = ? WHERE number = ?", [fault, number])
        self._run("DELETE FROM changes WHERE name = ? AND number <= ? AND fault IS NULL", [name, last])

    def ids(self, name: str) -> list[str]:
        return [row[0] for row in self._run("SELECT DISTINCT node_id FROM changes WHERE name = ?", [name])]

    def erase(self, name: str, ids: Set[str]) -> None:
        """Delete every change to these nodes, and every link to one of them."""
        for node_id in ids:
            self._run("DELETE FROM changes WHERE name = ? AND node_id = ?", [name, node_id])
        query = "SELECT number, change FROM changes WHERE name = ? AND change IS NOT NULL"
        for number, text in self._run(query, [name]).fetchall():
            if (change := NodeChange.model_validate_json(text)).links and not ids.isdisjoint(change.links):
                rest = change.model_copy(update={"links": [each for each in change.links if each not in ids]})
                row = rest.model_dump_json(exclude_none=True), number
                self._run("UPDATE changes SET change = ? WHERE number = ?", row)
