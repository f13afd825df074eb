"""Numbers as people write them: with decimal commas, grouped thousands, a unit, or a mark for a gap."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from counterflow.errors import InvalidDataError, quote
from training.sources.table import SAMPLE, Table, is_list, is_missing, mask, matches

_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}([eE][+-]?\d+)?")
_EMPTY, _NULL = (pa.scalar(value, pa.large_string()) for value in ("", None))
_UNIT = r"[$€£¥%]"


def _pattern(decimal: str, group: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group} '’]\d{{3}})+)"
    return rf"^[+-]?(({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?|inf|infinity|∞)$"


_GROUP = {".": ",", ",": "."}
NUMBER = {decimal: _pattern(decimal, group) for decimal, group in _GROUP.items()}


@dataclass(frozen=True)
class Numbers:
    """Reads the numbers of one table, whose columns can settle each other's decimal mark.

    Attributes:
        decimal: The mark, if the user has named it.
    """

    table: Table
    decimal: str | None = None

    def read(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """A column's values, NaN where there is none, and which cells hold something else. Both (R,)."""
        if (values := self.plain(name)) is not None:
            return values, np.zeros(len(values), bool)
        cells = self.table.text(name)
        missing, cells = is_missing(cells), _tidy(cells)
        fits = {mark: matches(cells, number) for mark, number in NUMBER.items()}
        mark = self._choose(name, cells, fits)
        digits = pc.replace_substring_regex(cells, f"[{_GROUP[mark]} '’]", "")
        digits = pc.replace_substring(pc.replace_substring(digits, ",", "."), "∞", "inf")
        return mask(pc.if_else(fits[mark], digits, None).cast(pa.float64())), ~fits[mark] & ~missing

    def require(self, name: str, remedy: str = "") -> np.ndarray:
        """The values of a column that may hold nothing else."""
        values, other = self.read(name)
        if other.any():
            row = int(other.argmax())
            raise InvalidDataError(
                f"{self.table.where(row)}: {quote(self.table.text(name)[row].as_py())} in column "
                f"{quote(name)} is not a number. Correct it{remedy}."
            )
        return values

    def plain(self, name: str) -> np.ndarray | None:
        """The quick way, for a column as a program writes it. None for any other."""
        cells = self.table.columns[name]
        if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
            return mask(cells.cast(pa.float64(), safe=False))
        if is_list(cells):
            return None
        cells = self.table.text(name)
        try:
            values = mask(pc.if_else(pc.equal(cells, _EMPTY), _NULL, cells).cast(pa.float64()))
        except pa.ArrowInvalid:
            return None
        # The points may all be grouping thousands, as in 1.234.
        pointed = cells.filter(pc.match_substring(cells, "."))[:SAMPLE].to_pylist()
        return None if pointed and all(map(_GROUPED.fullmatch, pointed)) else values

    def _choose(self, name: str, cells: pa.ChunkedArray, fits: dict[str, np.ndarray]) -> str:
        points, commas = fits["."].sum(), fits[","].sum()
        if points != commas:
            return "." if points > commas else ","
        open_cells = np.flatnonzero(fits["."] & matches(cells, "[.,]"))
        if not len(open_cells):
            return "."
        cell = cells[open_cells[0]].as_py()
        # Outside a text file, a true number has a point whatever the numbers typed as text beside it have.
        mixed = self.table.delimiter is None and "." in cell and self._usual_mark == ","
        if mark := self.decimal or (None if mixed else self._usual_mark):
            return mark
        if "," not in cell and self.table.delimiter != ";" and not mixed:
            return "."
        raise InvalidDataError(
            f"{self.table.where(open_cells[0])}: {quote(cell)} in column {quote(name)} may have a decimal "
            "mark or grouped thousands. Say which is the decimal mark with --decimal . or --decimal ,"
        )

    @cached_property
    def _usual_mark(self) -> str | None:
        head = self.table.slice(0, SAMPLE)
        marks = set().union(*(_evidence(_tidy(head.text(name))) for name in head.names))
        return marks.pop() if len(marks) == 1 else None


def _tidy(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """With ASCII digits, spaces and signs, and without a currency or per cent sign if only one occurs."""
    cells = pc.replace_substring(pc.utf8_lower(pc.utf8_normalize(cells, "NFKC")), "−", "-")
    units = pc.unique(pc.struct_field(pc.extract_regex(cells, f"(?P<unit>{_UNIT})"), "unit")).drop_null()
    if len(units) == 1:
        cells = pc.replace_substring_regex(cells, f" ?{_UNIT} ?", "", max_replacements=1)
    # Accountants write -5 as (5) or as 5-.
    return pc.replace_substring_regex(cells, r"^\(([\d.,' ]+)\)$|^([\d.,' ]+)-$", r"-\1\2")


def _evidence(cells: pa.ChunkedArray) -> set[str]:
    """The decimal marks without which some cell would not be a number."""
    point, comma = (matches(cells, number) for number in NUMBER.values())
    return {mark for mark, alone in ((".", point & ~comma), (",", comma & ~point)) if alone.any()}
