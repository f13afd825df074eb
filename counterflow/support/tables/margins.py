"""Leaving out the rows that frame a spreadsheet's data: units under the header, and totals at the end."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from counterflow.errors import quote
from counterflow.support.tables.numbers import looks_numeric, read_flags
from counterflow.support.tables.table import Table, as_text, is_missing, mask, matches

TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)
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
    if any(body.holds(name, cell) for name, cell in words.items()):
        return table
    units = [
        cell
        for name, cell in words.items()
        if name not in keys and len(below := body.filled(name)) and looks_numeric(below).all()
    ]
    keyed = [name for name in keys if name in words and words[name][0] not in "(["]
    if not words:  # A dash is how a column says that it has no unit.
        units = [cell for cell in cells.to_pylist() if cell in ("-", "–", "—")]
    if not units or (keyed and (len(units) < 2 or len(keyed) < len(keys))):
        return table
    warnings.append(f"{table.where(0)} is left out as a row of units, such as {quote(units[0])}.")
    return body


def without_totals(table: Table, label: str | None, warnings: list[str], links: Table | None = None) -> Table:
    """Leave out a spreadsheet's last rows of sums and averages, unless `links` shows one to be a node."""
    while len(table) > 1:
        last, above = dict(zip(table.names, table.row(len(table) - 1), strict=True)), table.slice(0, -1)
        first = next((name for name in last if last[name]), None)
        if first is None or not TOTAL.fullmatch(last[first]):
            break
        if any(name and last[name] and above.holds(name, last[name]) for name in (first, label)):
            break
        if links and _is_linked(last[first], links, above.text(first)):
            break
        warnings.append(f"{table.where(len(above))} is left out as a row of totals.")
        table = above
    return table


def _is_linked(node: str, links: Table, others: pa.ChunkedArray) -> bool:
    """Whether a row of `links` names the node and one of the others, as its own row of totals would not."""
    cells = [links.text(name) for name in links.names]
    rows = np.any([mask(pc.equal(column, node)) for column in cells], 0)
    return any(pc.any(pc.is_in(column.filter(rows), others)).as_py() for column in cells)
