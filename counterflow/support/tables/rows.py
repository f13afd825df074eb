"""From the rows of a text file or a sheet to a table: where it starts, and which rows are not data."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from counterflow.errors import InvalidDataError, quote
from counterflow.support.tables.ids import NUMERIC
from counterflow.support.tables.margins import TOTAL
from counterflow.support.tables.names import key
from counterflow.support.tables.table import Table, as_text, counted, mask, matches

Header = Sequence[Collection[str]]
"""Groups of names, as `names.key` spells them. A row is the header if it has a name from each group."""
FURTHER = "further"
"""The column of a ragged table that lists each row's fields beyond the first row's."""
HEAD = 200
REMARK = re.compile(r"\s*($|[#%]+(\s|$)|```|sep=.?\s*$)")
NOTE = "a single field, left out"
_SHORT = "too few fields, filled up with missing values"
_DETAILS = 10
_HABIT = 3
"""So many short rows suggest a program that leaves off empty cells at the end."""


class Rows(NamedTuple):
    """The rows that are as wide as the first, their places in the file, and the others by their places."""

    even: pa.Table
    places: np.ndarray
    uneven: dict[int, list[str]]


def find_start(head: Sequence[list[str]], header: Header) -> tuple[int, bool]:
    """Find the table's first row, and say whether it is the header."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in head]
    first = next((at for at, cells in enumerate(filled) if header and is_header(cells, header)), len(head))
    # Details above the table, as in `Subject,Sales`, may hold such a name too, but are narrower.
    # So may a title, which is wider if spaces separate the fields.
    near = [at for at in range(len(head))[first : first + _DETAILS] if is_header(filled[at], header)]
    widths = Counter(len(row) for row in reversed(head) if any(row))
    fitting = [at for at in near if len(head[at]) <= widths.most_common(1)[0][0] + 1]
    best = max(fitting or near, key=lambda at: len(filled[at]) + (not head[at][0].strip()), default=None)
    if best is not None and (len(filled[best]) > 1 or best == 0):
        return best, True
    remarks = ("#", "%", "```", "sep=")
    ranks = [(bool(cells) and not cells[0].startswith(remarks), len(cells) > 1) for cells in filled]
    return ranks.index(max(ranks)) if ranks else 0, False


def is_header(cells: Sequence[str], header: Header) -> bool:
    keys = {key(cell) for cell in cells if len(cell) < 200 and cell.strip("0123456789.,-")}
    return not any(keys.isdisjoint(group) for group in header)


def tabulate(rows: Rows, name: str, unit: str, above: Sequence[str], has_header: bool, ragged: bool) -> Table:
    """Leave out what is no data, and bring the rest to one width. `above` is what stood above the rows."""
    even, width = rows.even, rows.even.num_columns
    header = [cells[0].as_py() for cells in even.columns] if has_header else None
    # An ordinary row stays in Arrow's hands.
    odd = matches(even[0], r"^([#%\s\xa0]|$)") | mask(pc.equal(even[0], header[0] if header else ""))
    odd[:has_header] = False
    doubtful = zip(rows.places[odd].tolist(), *even.filter(odd).to_pydict().values(), strict=True)
    faults, kept = defaultdict(list), {}
    for place, row in sorted([*rows.uneven.items(), *((place, row) for place, *row in doubtful)]):
        fault, keep = _judge(row, header, width, ragged, f"{name}, {unit} {place}")
        faults[fault].append(place)
        if keep:
            kept[place] = row + [""] * (width - len(row))
    short = {at: rows.uneven[at] for at in faults.get(_SHORT, ()) if not TOTAL.fullmatch(kept[at][0])}
    if short and not ragged and (shifted := _shifted(short, even)):
        raise InvalidDataError(
            f"{name}, {unit} {shifted} has {len(short[shifted])} fields, but the header has {width}, so its "
            "cells may stand in the wrong columns. Write a separator for each empty cell."
        )
    places = np.concatenate([rows.places[~odd], np.array(list(kept), np.int64)])
    if not len(places):
        raise InvalidDataError(f"{name} has no rows. Export it again.")
    even = even.filter(~odd) if odd.any() else even
    if kept:
        columns = dict(zip(even.column_names, map(list, zip(*kept.values(), strict=False)), strict=False))
        if ragged and not has_header and any(_surplus(row, width) for row in kept.values()):
            columns[FURTHER] = [_surplus(row, width) for row in kept.values()]
        even = pa.concat_tables([even, pa.table(columns)], promote_options="default").take(places.argsort())
    warnings = [
        f"{name}: {counted(len(found), unit)} with {fault}, such as {unit} {found[0]}."
        for fault, found in faults.items()
        if fault
    ]
    if skipped := [line.strip() for line in above if not REMARK.match(line) and line.strip("\t;|, ")]:
        count = counted(len(skipped), unit)
        warnings.insert(0, f"{name}: {count} above the table, left out, such as {quote(skipped[0])}.")
    cells = dict(zip(even.column_names, even.columns, strict=True))
    table = Table(name, cells, np.sort(places), unit, has_header=False, warnings=tuple(warnings))
    return table.with_header() if has_header else table


def _shifted(short: dict[int, list[str]], even: pa.Table) -> int | None:
    """Find a short row that may have lost a cell before its end, since its last suits the last column.

    Where short rows are a habit, that cell must also be out of place in its own column.
    """

    def suits(column: pa.ChunkedArray) -> np.ndarray:
        known = pc.utf8_trim_whitespace(column[1:])
        return mask(pc.is_in(ends, known)) | (matches(ends, NUMERIC) & matches(known, NUMERIC).any())

    ends, lengths = (
        as_text([row[-1].strip() for row in short.values()]),
        np.array([*map(len, short.values())]),
    )
    doubtful = suits(even[-1])
    for length in np.unique(lengths[doubtful]).tolist() if len(short) >= _HABIT else ():
        doubtful &= (lengths != length) | (matches(ends, ".") & ~suits(even[length - 1]))
    return list(short)[doubtful.argmax()] if doubtful.any() else None


def _surplus(row: list[str], width: int) -> list[str]:
    """Return a row's fields beyond the table's width, unless they are a comment."""
    return [] if REMARK.match(" ".join(row[width:])) else row[width:]


def _judge(
    row: list[str], header: list[str] | None, width: int, ragged: bool, where: str
) -> tuple[str, bool]:
    """Return a row's fault, if it has one to warn of, and whether it is data."""
    if not "".join(row).strip():
        return "", False
    if row == header:
        return "the header again, left out", False
    # A row such as `#python,#java` that fits the table is data.
    fits = len(row) >= width and not "".join(row[width:]).strip()
    if row[0].strip().startswith(("#", "%")) and (not fits or REMARK.match(row[0])):
        is_comment = not header or len(row) == 1 or (REMARK.match(row[0]) and not fits)
        return "" if is_comment else "a comment sign in front, left out", False
    if len(row) == 1 < width:
        if width > 2 and any(len(re.findall(rf"[{mark}](?! )", row[0])) == width - 1 for mark in "\t;|,"):
            raise InvalidDataError(
                f"{where} has a whole row in one field. Separate its cells as in the other rows, and put no "
                "quotation marks around the row."
            )
        return NOTE, False
    if "".join(row[width:]).strip() if header else not ragged and _surplus(row, width):
        raise InvalidDataError(
            f"{where} has {len(row)} fields, but the {'header' if header else 'first row'} has {width}. Name "
            "every column, put quotation marks around a value that holds the separator, or give --delimiter."
        )
    return _SHORT if header and len(row) < width else "", True
