"""Leaving out the rows that frame a spreadsheet's data: units under the header, and totals at the end."""

import re
from collections.abc import Sequence

import pyarrow.compute as pc

from counterflow.errors import quote
from counterflow.support.tables.numbers import looks_numeric, read_flags
from counterflow.support.tables.table import Table, as_text, is_missing, matches

_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)
_NUMBER_OR_LIST = r"^[-+\p{Sc} ]*[.,]?\d[\d.,; eE+%\p{Sc}-]*$"


def without_units(table: Table, keys: Sequence[str], warnings: list[str]) -> Table:
    """Leave out a first row that gives the columns' units or descriptions.

    Such a row has words over numbers, and no number or value of another row. Its `keys`, the columns of ids
    and labels, are empty or in brackets, unless it has words over several columns of numbers.
    """
    if len(table) < 2 or table.unit not in ("line", "row"):
        return table
    cells, body = as_text(table.row(0)), table.slice(1)
    if matches(cells, _NUMBER_OR_LIST).any() or (read_flags(cells) >= 0).any():
        return table
    gaps = is_missing(cells)
    words = {
        name: cell for name, cell, gap in zip(table.names, cells.to_pylist(), gaps, strict=True) if not gap
    }
    if any(pc.index(body.text(name), cell).as_py() >= 0 for name, cell in words.items()):
        return table
    units = [
        cell
        for name, cell in words.items()
        if name not in keys and len(below := body.filled(name)) and looks_numeric(below).all()
    ]
    keyed = [name for name in keys if name in words and words[name][0] not in "(["]
    if not units or (keyed and (len(units) < 2 or len(keyed) < len(keys))):
        return table
    warnings.append(f"{table.where(0)} is left out as a row of units, such as {quote(units[0])}.")
    return body


def without_totals(table: Table, label: str | None, warnings: list[str]) -> Table:
    """Leave out a spreadsheet's last row of sums."""
    last = dict(zip(table.names, table.row(len(table) - 1), strict=True))
    says_total = len(table) > 1 and _TOTAL.fullmatch(next(filter(None, last.values()), ""))
    if not says_total or not (
        label is None
        or last[label] == ""
        or _TOTAL.fullmatch(last[label])
        or last[label] not in table.text(label)[:-1].to_pylist()
    ):
        return table
    warnings.append(f"{table.where(len(table) - 1)} is left out as a row of totals.")
    return table.slice(0, -1)
