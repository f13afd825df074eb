"""Which of a node table's columns are its ids, labels and titles."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from counterflow.errors import InvalidDataError, quote
from counterflow.support.tables import names
from counterflow.support.tables.table import Table, as_text, cell_text, matches
from training.sources.ids import NUMERIC, locate, shares_found
from training.sources.options import SourceOptions

_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
# How Excel saves a number of twelve digits or more.
_ROUNDED = r"^\d[.,]\d{1,5}E\+[1-9]\d$"


def find_label(table: Table, free: Sequence[str], options: SourceOptions, warnings: list[str]) -> str | None:
    """Find the column of classes: the one that --label names, or one of `free` with a usual name."""
    if options.label_names:
        return names.named(options.label_names[0], table.names, "--label", table.name)
    # Gephi and GEXF give every node a caption, and call it Label.
    captions = [name for name in free if names.key(name) == "label" and _is_caption(table.text(name))]
    if not options.read_classes:  # A regressor's labels seldom repeat either.
        captions = [name for name in captions if not matches(table.filled(name), NUMERIC).all()]
    others = [name for name in free if name not in captions]
    # In a tiny table, or with one class, the classes themselves look like captions.
    surely = all(len(pc.unique(table.text(name))) > 10 for name in captions)
    label = names.usual(names.LABELS if surely else names.LABELS[:1], others, "--label", table.name)
    label = label or names.only(captions, "--label", table.name)
    if label and names.key(label) not in names.LABELS[0]:
        meaning = "the classes" if options.read_classes else "the labels, and is no feature"
        warnings.append(f"Column {quote(label)} is taken for {meaning}. Name another with --label.")
    return label


def no_label_error(table: Table) -> InvalidDataError:
    return InvalidDataError(
        f"{table.name} has no column called label, class or decision. "
        f"Name the column of classes with --label: its header has {names.listed(table.names)}. "
        "If they are in another file, name it with --labels."
    )


def label_columns(table: Table, options: SourceOptions) -> list[str]:
    """List the columns that surely hold classes. In a tiny table the classes look like captions."""
    if options.label:
        return [name for name in table.names if names.key(name) in map(names.key, options.label_names)]
    called = (name for name in table.names if names.key(name) in names.LABELS[0])
    return [n for n in called if 1 < len(pc.unique(table.text(n))) <= 10 or not _is_caption(table.text(n))]


def _is_caption(cells: pa.ChunkedArray) -> bool:
    distinct = len(pc.unique(cells))
    return distinct == 1 or distinct > 0.8 * len(cells)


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


def find_id(table: Table, free: Sequence[str], links: Table | None, options: SourceOptions) -> str | None:
    """Find the column of ids: by its name, or as the one of distinct values to which the links refer."""
    if options.id:
        return names.named(options.id, table.names, "--id", table.name)
    if column := names.usual(names.IDS, free, "--id", table.name):
        return column
    candidates = [name for name in free if names.id_like(name) or (links and _may_be_ids(table, name))]
    if candidates and links:
        # A column must explain the links at least as well as the row numbers do.
        needed = max(_share_of_ends(row_numbers(len(table) + 1), links), 0.5)
        candidates = [name for name in candidates if _share_of_ends(table.text(name), links) >= needed]
    candidates = [name for name in candidates if len(pc.unique(table.text(name))) > 0.9 * len(table)]
    proper = [name for name in candidates if not name.lower().startswith("unnamed")]
    return names.only(proper or candidates, "--id", table.name)


def _share_of_ends(ids: pa.ChunkedArray, links: Table) -> float:
    return float(np.mean(sorted(shares_found(ids, links).values())[-2:]))


def _may_be_ids(table: Table, name: str) -> bool:
    """Whether a column could hold ids: it is text, or it is the first and has whole numbers."""
    head = [cell_text(cell).strip() for cell in table.columns[name][:100].to_pylist()]
    is_first = name == next(iter(table.columns))
    return (is_first and all(map(str.isdigit, head))) or bool("".join(head).strip("-+0123456789.,eE"))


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


def row_numbers(count: int, start: int = 0) -> pa.ChunkedArray:
    return as_text(np.arange(start, start + count))


def numbered_by(ends: Table, ids: pa.ChunkedArray | None, count: int, warnings: list[str]) -> pa.ChunkedArray:
    """Return the ids, or else row numbers: from 1 if links name row `count` and never 0, as R's do."""
    from_zero = row_numbers(count)
    if ids is not None and not ids.equals(from_zero):
        return ids
    bounds = pa.chunked_array([["0", str(count)]], pa.large_string())
    named = {int(bound) for end in ends.names for bound in np.unique(locate(ends.text(end).unique(), bounds))}
    if 0 in named or not len(ends):
        return from_zero
    start = int(1 in named)
    if ids is None:
        warnings.append(
            f"There is no id column, and no link names node 0. Rows are numbered from {start}; "
            "add an id column if that is wrong."
        )
        return row_numbers(count, start)
    if start:
        warnings.append(
            f"The ids count from 0, but {ends.name} seems to count from 1. If so, make them agree."
        )
    return ids


def synthetic_marks(table: Table, free: Sequence[str]) -> list[str]:
    """Find a column called `synthetic` that is true in every row, by which a generator marks its table."""
    called = (name for name in free if names.key(name) == "synthetic")
    return [name for name in called if matches(table.text(name), "^(?i:true|yes)$").all()]


def find_title(table: Table, free: Sequence[str]) -> str | None:
    return next((name for tier in names.TITLES for name in free if names.key(name) in tier), None)
