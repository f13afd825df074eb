"""Reading a column of ids, and finding cells among them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from counterflow.errors import InvalidDataError, quote
from counterflow.support.tables.table import Table, mask

FLOAT = r"^[0-9]+(\.[0-9]*([eE][+-]?[0-9]+)?|[eE][+-][0-9]+|,00?)$"
NUMERIC = r"^[-+]?[.,]?[0-9][-+0-9.,eE]*$"
# A leading zero marks a postcode or the like.
CODE = r"^\s*0\d+\s*$"
# How Excel saves a number of twelve digits or more.
_ROUNDED = r"^\d[.,]\d{1,5}E\+[1-9]\d$"


def read_ids(table: Table, column: str) -> pa.ChunkedArray:
    ids = table.text(column)
    if (row := pc.index(ids, "").as_py()) >= 0:
        raise InvalidDataError(
            f"{table.where(row)} has no id in column {quote(column)}. Give it one, or delete the row."
        )
    if (row := pc.index(pc.match_substring_regex(ids, _ROUNDED), True).as_py()) >= 0:
        raise InvalidDataError(
            f"{table.where(row)} has the id {quote(ids[row].as_py())}, which a spreadsheet has rounded. "
            "Format the column as text, and export it again from the original."
        )
    first = pc.index_in(ids, ids).to_numpy()
    if (repeated := first != np.arange(len(ids))).any():
        row = int(repeated.argmax())
        raise InvalidDataError(
            f"{table.where(row)} has the duplicate id {quote(ids[row].as_py())}, as {table.unit} "
            f"{table.places[first[row]]} does. Keep one row for each node, or name another column with --id."
        )
    return ids


def locate(cells: pa.ChunkedArray, ids: pa.ChunkedArray) -> np.ndarray:
    """Find each cell among `ids`, or give -1. `8.38e+02` and `838` are one id, but `007` and `7` are not."""
    found = _positions(cells, ids)
    if len(lost := np.flatnonzero(found < 0)):
        found[lost] = _positions(_as_integers(cells.take(lost)), _as_integers(ids))
    return found


def _positions(cells: pa.ChunkedArray, ids: pa.ChunkedArray) -> np.ndarray:
    """Find exact matches. Hashing a million ids is slow, so far fewer cells first pick out their own."""
    if 10 * len(cells) >= len(ids):
        return pc.index_in(cells, ids).fill_null(-1).to_numpy().astype(np.int64)
    named = np.flatnonzero(mask(pc.is_in(ids, cells.cast(ids.type))))
    return np.append(named, -1)[pc.index_in(cells, ids.take(named)).fill_null(-1).to_numpy()]


def _as_integers(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Respell as an integer each whole number that is written as a float."""
    if not pc.any(written := pc.match_substring_regex(cells, FLOAT)).as_py():
        return cells
    floats = pc.if_else(written, cells, None)
    values = mask(pc.replace_substring(floats, ",", ".").cast(pa.float64()))
    whole = (values < 2**53) & (values == np.trunc(values))
    return pc.if_else(whole, pa.array(np.where(whole, values, 0).astype(np.int64)).cast(cells.type), cells)


def shares_found(ids: pa.ChunkedArray, table: Table) -> dict[str, float]:
    """Estimate, for each column of an edge table, the share of its cells that are among `ids`."""
    sample = table.sample()
    return {name: (locate(sample.text(name), ids) >= 0).sum() / max(len(sample), 1) for name in sample.names}
