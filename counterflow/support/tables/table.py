"""A table in memory, whatever file it came from."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from counterflow.errors import InvalidDataError, quote
from counterflow.support.tables import limits
from counterflow.support.tables.names import untyped

MISSING = ["", "na", "n/a", "n.a.", "nan", "<na>", "null", "none", "\\n", "?", "-", "–", "—", "."]
SAMPLE = 1000
_SPREADSHEET_ERROR = r"^#(\S+[!?]|n/?[a-z])$"

Direction = Literal["unsaid", "undirected", "directed", "exact"]
"""What a format says of its links. `exact` is directed, and also just what a module gets."""


@dataclass(frozen=True)
class Table:
    """Columns of R cells each.

    Attributes:
        name: Of its file, for messages.
        columns: Arrow arrays. Those of a text file are strings, so nothing has been guessed yet.
        places: Where each row stands in the file, counted from 1 in `unit`s, (R,).
        has_header: If not, the columns are called `1`, `2`, … and the first row may be a header or data.
        delimiter: Of a delimited text file.
        warnings: What was skipped or filled in while reading.
        direction: Of a table of links.
    """

    name: str
    columns: Mapping[str, pa.ChunkedArray]
    places: np.ndarray
    unit: str = "row"
    has_header: bool = True
    delimiter: str | None = None
    warnings: tuple[str, ...] = ()
    direction: Direction = "unsaid"

    @classmethod
    def of(cls, name: str, columns: Mapping[str, Any], unit: str = "row") -> Self:
        """Make a table of arrays or lists."""
        arrow = pa.table(dict(columns))
        return cls(name, dict(zip(columns, arrow.columns, strict=True)), np.arange(1, len(arrow) + 1), unit)

    @classmethod
    def of_records(cls, name: str, records: Iterable[Mapping[str, Any]], unit: str = "record") -> Self:
        """Make a table of JSON-like objects. Nested objects give several columns, and a list is text."""
        rows = [dict(_flatten("", record)) for record in records]
        names = dict.fromkeys(column for row in rows for column in row)
        limits.check(len(rows) * len(names), limits.MAX_VALUES, "values", name)
        cells = {column: pa.array([row.get(column) for row in rows], pa.string()) for column in names}
        return cls.of(name, cells, unit)

    def __len__(self) -> int:
        return len(self.places)

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def where(self, row: int) -> str:
        return f"{self.name}, {self.unit} {self.places[row]}"

    def first_cell(self, name: str, rows: np.ndarray) -> str:
        """Describe a column's first cell in the mask `rows`, as the subject of a message."""
        row = int(rows.argmax())
        return f"{self.where(row)}: {quote(self.text(name)[row].as_py())} in column {quote(name)}"

    def text(self, name: str) -> pa.ChunkedArray:
        """Return a column as trimmed strings in which an accent has one spelling. A missing cell is empty."""
        cells = self.columns[name]
        if is_list(cells):
            cells = pc.binary_join(cells.cast(pa.list_(pa.string())), "; ")
        elif pa.types.is_floating(cells.type):
            values = cells.to_numpy().astype(np.float64)
            cells = pc.if_else(np.isnan(values), None, cells)
            whole = (np.abs(values) < 2**63) & (values == np.trunc(values))
            integers = pa.array(np.where(whole, values, 0).astype(np.int64))
            cells = pc.if_else(whole, integers.cast(pa.string()), cells.cast(pa.string()))
        cells = cells.cast(pa.large_string())
        cells = pc.utf8_trim_whitespace(
            pc.utf8_rtrim(cells.fill_null("") if cells.null_count else cells, "\0")
        )
        return cells if pc.all(pc.string_is_ascii(cells)).as_py() else pc.utf8_normalize(cells, "NFC")

    def filled(self, name: str) -> pa.ChunkedArray:
        """Sample up to `SAMPLE` cells that are not gaps, from all over a column."""
        cells = self.text(name)
        cells = cells.filter(pc.not_equal(cells, ""))
        cells = cells.take(np.arange(0, len(cells), len(cells) // SAMPLE + 1))
        return cells.filter(~is_missing(cells))

    def holds(self, name: str, cell: str) -> bool:
        return bool(pc.index(self.text(name), cell).as_py() >= 0)

    def is_empty(self, name: str) -> bool:
        return bool(is_missing(pc.unique(self.text(name))).all())

    def is_distinct(self, name: str) -> bool:
        return len(pc.unique(cells := self.text(name))) == len(self) and pc.index(cells, "").as_py() < 0

    def row(self, row: int) -> list[str]:
        texts = (cell_text(cells[row].as_py()).rstrip("\0").strip() for cells in self.columns.values())
        return [unicodedata.normalize("NFC", text) for text in texts]

    def slice(self, start: int, stop: int | None = None) -> Self:
        columns = {name: cells[start:stop] for name, cells in self.columns.items()}
        return replace(self, columns=columns, places=self.places[start:stop])

    def take(self, rows: np.ndarray) -> Self:
        """Take the rows at these positions. Position -1 gives an empty row."""
        at = pa.array(rows, mask=rows < 0)
        return replace(
            self, columns={n: cells.take(at) for n, cells in self.columns.items()}, places=self.places[rows]
        )

    def sample(self, size: int = SAMPLE) -> Self:
        """Sample up to `size` rows from all over the table."""
        return self.take(np.arange(0, len(self), len(self) // size + 1))

    def with_header(self) -> Self:
        """Take the first row for the column names."""
        if self.has_header:
            return self
        names = column_names(untyped(self.row(0)), self.name)
        body = self.slice(1)
        return replace(body, columns=dict(zip(names, body.columns.values(), strict=True)), has_header=True)


def column_names(header: Sequence[str], where: str) -> list[str]:
    names = [name.strip() or f"unnamed {position}" for position, name in enumerate(header, 1)]
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise InvalidDataError(
                f"{where} has {count} columns called {quote(name)}. Give each its own name."
            )
    return names


def as_text(values: Sequence[str] | np.ndarray) -> pa.ChunkedArray:
    return pa.chunked_array([values]).cast(pa.large_string())


def mask(cells: pa.ChunkedArray) -> np.ndarray:
    return cells.to_numpy(zero_copy_only=False)


def matches(cells: pa.ChunkedArray, pattern: str) -> np.ndarray:
    return mask(pc.match_substring_regex(cells, pattern))


def is_missing(cells: pa.ChunkedArray) -> np.ndarray:
    """Mark the cells that stand for a gap in a column of numbers or flags, such as `NA`."""
    lower = pc.utf8_lower(cells)
    return mask(pc.is_in(lower, pa.array(MISSING))) | matches(lower, _SPREADSHEET_ERROR)


def is_text(cells: pa.ChunkedArray) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)


def is_list(cells: pa.ChunkedArray) -> bool:
    return isinstance(cells.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def cell_text(value: object) -> str:
    if isinstance(value, list):
        if any(isinstance(item, int | float) for item in value):
            return f"[{'; '.join(str(int(item) if isinstance(item, bool) else item) for item in value)}]"
        return "; ".join(map(cell_text, value))
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        return str(int(value))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None or value != value else str(value)


def _flatten(name: str, value: object) -> Iterable[tuple[str, str]]:
    if isinstance(value, Mapping):
        for inner, item in value.items():
            yield from _flatten(f"{name}.{inner}" if name else str(inner).strip(), item)
    else:
        yield name, cell_text(value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
