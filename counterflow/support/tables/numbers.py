"""Numbers as people write them: with decimal commas, grouped thousands, a unit, or a mark for a gap."""

import re
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from counterflow.errors import InvalidDataError
from counterflow.support.tables.table import SAMPLE, Table, is_list, is_missing, is_text, mask, matches

_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}([eE][+-]?\d+)?")
_EMPTY, _NULL = (pa.scalar(value, pa.large_string()) for value in ("", None))
# Excel writes TRUE and FALSE in the user's language.
_TRUE = ["true", "yes", "t", "y", "1", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"]
_FALSE = ["false", "no", "f", "n", "0", "falsch", "faux", "falso", "onwaar"]
_UNIT = r"[a-z]{0,2}\$|[\p{Sc}%]|zł|kč|\b(?:usd|eur|gbp|chf|jpy|cny|inr|cad|aud|sek|nok|dkk|pln|brl|kr)\b\.?"
_NO_CENTS = r"(\d[.,])--?$"
_LONGEST = 60
"""How much of a cell shows whether it is a number. Whole texts would be slow to respell."""
_ROUGHLY_A_NUMBER = r"^\PL*\pN\PL*(e[+-]?\d+)?$|^[+-]?inf(inity)?$"


def _pattern(decimal: str, group: str) -> str:
    # India groups in twos above a thousand.
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group} '’]\d{{3}})+|[1-9]\d?([{group}]\d\d)+[{group}]\d{{3}})"
    return rf"^[+-]?(({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?|inf|infinity|∞)$"


_GROUP = {".": ",", ",": "."}
NUMBER = {decimal: _pattern(decimal, group) for decimal, group in _GROUP.items()}


@dataclass
class Numbers:
    """Reads the numbers of one table, whose columns can settle each other's decimal mark.

    Attributes:
        decimal: The mark, if the user has named it.
        marks: The marks found so far, by column, where a few rows alone might leave them open.
        units: Likewise the currency or per cent signs. A column that is known to have none maps to "".
    """

    table: Table
    decimal: str | None = None
    marks: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    # A column is parsed to guess its kind, and at once again to read it.
    _latest: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict, init=False)

    def read(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Return a column's values, NaN where there is none, and which cells hold something else."""
        if name not in self._latest and (self.units.get(name) == "%" or self.plain(name) is None):
            self._latest = {name: self._parse(name)}
        return self._latest[name]

    def _parse(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        text = self.table.text(name)
        cells, unit = _tidy(text)
        cells = pc.if_else(self._accounting_zeros(name), "0", cells)
        fits = {mark: matches(cells, number) for mark, number in NUMBER.items()}
        mark = self._choose(name, cells, fits, unit)
        if (fits[mark] & matches(cells, "[.,]")).any():
            self.marks[name] = mark
        digits = pc.replace_substring_regex(cells, f"[{_GROUP[mark]} '’]", "")
        digits = pc.replace_substring(pc.replace_substring(digits, ",", "."), "∞", "inf")
        values = mask(pc.if_else(fits[mark], digits, None).cast(pa.float64()))
        self._check_unit(name, unit, values)
        return values, ~fits[mark] & ~is_missing(text)

    def _accounting_zeros(self, name: str) -> np.ndarray:
        """Mark Excel's zeros without a currency: dashes between spaces, in a table that is not all padded."""
        if not is_text(cells := self.table.columns[name]):
            return np.zeros(len(cells), bool)
        padded, texts = matches(cells.fill_null(""), "^ +- +$"), filter(is_text, self.table.columns.values())
        return padded & (padded.any() and not all(matches(each, "^ | $").any() for each in texts))

    def _check_unit(self, name: str, unit: str, values: np.ndarray) -> None:
        """Refuse numbers whose sign, or lack of one, puts them on another scale than their column."""
        known = self.units.setdefault(name, unit) if unit else self.units.get(name, "")
        if not (known or unit):
            return
        bare = ~matches(_folded(self.table.text(name)), _UNIT)
        if unit and unit != known and (known or unit == "%"):
            raise InvalidDataError(
                f"{self.table.first_cell(name, ~bare)} is in {unit}, but in training the column had "
                f"{known or 'no such sign'}. Write it as it was then."
            )
        if known == "%" and (fractions := bare & (abs(values) < 1) & (values != 0)).any():
            raise InvalidDataError(
                f"{self.table.first_cell(name, fractions)} lacks the column's per cent sign, so it may be a "
                "fraction or a percentage. Write it with the sign."
            )

    def require(self, name: str, remedy: str = "") -> np.ndarray:
        """Return the values of a column, and refuse one that holds anything but numbers and gaps."""
        values, other = self.read(name)
        if other.any():
            raise InvalidDataError(
                f"{self.table.first_cell(name, other)} is not a number. Correct it{remedy}."
            )
        return values

    def plain(self, name: str) -> np.ndarray | None:
        """Read a column quickly if it is as a program writes it. Return None for any other."""
        if (values := self._cast(name)) is not None:
            self._latest = {name: (values, np.zeros(len(values), bool))}
        return values

    def _cast(self, name: str) -> np.ndarray | None:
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
        if pointed and all(map(_GROUPED.fullmatch, pointed)):
            return None
        if pointed and self.table.delimiter == ";":
            self.marks[name] = "."
        return values

    def _choose(self, name: str, cells: pa.ChunkedArray, fits: dict[str, np.ndarray], unit: str) -> str:
        points, commas = fits["."].sum(), fits[","].sum()
        if points != commas:
            return "." if points > commas else ","
        ambiguous = fits["."] & matches(cells, "[.,]")
        if not ambiguous.any():
            return "."
        cell, usual = cells[ambiguous.argmax()].as_py(), self._usual_mark or self.marks.get(name)
        # Outside a text file, a true number has a point whatever the numbers typed as text beside it have.
        mixed = self.table.delimiter is None and "." in cell and usual == ","
        if mark := self.decimal or (None if mixed else usual):
            return mark
        if "," not in cell and self.table.delimiter != ";" and not mixed:
            return "."
        # Where these currencies are at home and commas separate the cells, a comma groups thousands.
        if unit in ("$", "£", "¥", "₹") and self.table.delimiter == ",":
            return "."
        raise InvalidDataError(
            f"{self.table.first_cell(name, ambiguous)} may have a decimal mark or grouped thousands. "
            "Say which is the decimal mark with --decimal . or --decimal ,"
        )

    @cached_property
    def _usual_mark(self) -> str | None:
        head = self.table.slice(0, SAMPLE)
        marks = set().union(*(_evidence(_tidy(head.text(name))[0]) for name in head.names))
        return marks.pop() if len(marks) == 1 else None


def read_flags(cells: pa.ChunkedArray) -> np.ndarray:
    """Return 1 for each cell that says yes, 0 for one that says no, and NaN for any other."""
    yes, no = (mask(pc.is_in(pc.utf8_lower(cells), pa.array(words))) for words in (_TRUE, _FALSE))
    return np.where(yes | no, yes, np.nan)


def looks_numeric(cells: pa.ChunkedArray) -> np.ndarray:
    """Mark the cells that have digits and no letters, apart from a currency's."""
    return matches(_tidy(pc.utf8_slice_codeunits(cells, 0, _LONGEST))[0], _ROUGHLY_A_NUMBER)


def _folded(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_lower(pc.utf8_normalize(cells, "NFKC"))


def _tidy(cells: pa.ChunkedArray) -> tuple[pa.ChunkedArray, str]:
    """Respell numbers plainly. If they have one kind of currency or per cent sign, drop it and return it."""
    cells = pc.replace_substring_regex(_folded(cells), "[−–—]", "-")
    units = pc.unique(pc.struct_field(pc.extract_regex(cells, f"(?P<unit>{_UNIT})"), "unit")).drop_null()
    if unit := units[0].as_py() if len(units) == 1 else "":
        # The Accounting format writes zero as a dash beside the currency.
        cells = pc.replace_substring_regex(cells, f"^(?:{_UNIT}) *-$|^- *(?:{_UNIT})$", "0")
        cells = pc.replace_substring_regex(cells, f" *(?:{_UNIT}) *", "", max_replacements=1)
    # A price of 12,- has no cents, and accountants write -5 as (5), as 5- or with the sign set apart.
    if matches(cells, _NO_CENTS).any():  # Where a dash stands for no cents, -.50 has no francs.
        cells = pc.replace_substring_regex(cells, r"^--?([.,]\d\d)$", r"0\1")
        cells = pc.replace_substring_regex(cells, _NO_CENTS, r"\10")
    negative = r"^\( *(\d[\d.,'’ ]*?|[.,]\d+) *\)$|^([\d.,'’ ]+?) *-$|^- +(\d.*)"
    return pc.replace_substring_regex(cells, negative, r"-\1\2\3"), unit


def _evidence(cells: pa.ChunkedArray) -> set[str]:
    """Return the decimal marks without which some cell would not be a number."""
    point, comma = (matches(cells, number) for number in NUMBER.values())
    return {mark for mark, alone in ((".", point & ~comma), (",", comma & ~point)) if alone.any()}
