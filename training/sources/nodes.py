"""Which of a node table's columns are its ids, labels and titles."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from counterflow.errors import InvalidDataError, quote
from counterflow.support.tables import names
from counterflow.support.tables.ids import NUMERIC, locate, shares_found
from counterflow.support.tables.table import Table, as_text, cell_text, matches
from training.sources.options import SourceOptions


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


def row_numbers(count: int, start: int = 0) -> pa.ChunkedArray:
    return as_text(np.arange(start, start + count))


def numbered_by(ends: Table, ids: pa.ChunkedArray | None, count: int, warnings: list[str]) -> pa.ChunkedArray:
    """Return the ids, or else row numbers: from 1 if links name row `count` and never 0, as R's do."""
    from_zero = row_numbers(count)
    if ids is not None and not ids.equals(from_zero):
        return ids
    bounds = pa.chunked_array([["0", str(count)]], pa.large_string())
    named = {int(bound) for end in ends.names for bound in np.unique(locate(ends.text(end).unique(), bounds))}
    if 0 in named or not len(ends) or not any(shares_found(from_zero, ends).values()):
        return from_zero
    if ids is None and 1 in named:
        warnings.append(
            f"There is no id column, and the links name row {count}, so rows are numbered from 1."
        )
        return row_numbers(count, 1)
    if ids is None:
        raise InvalidDataError(
            f"There is no id column, and {ends.name} names neither node 0 nor node {count}, so it may count "
            "rows from 0 or from 1. Add a column of ids to the node table, or name it with --id."
        )
    if 1 in named and _share_of_ends(row_numbers(count, 1), ends) == 1:
        raise InvalidDataError(
            f"The ids count from 0, but {ends.name} seems to count from 1. Make them agree."
        )
    return ids


def synthetic_marks(table: Table, free: Sequence[str]) -> list[str]:
    """Find a column called `synthetic` that is true in every row, by which a generator marks its table."""
    called = (name for name in free if names.key(name) == "synthetic")
    return [name for name in called if matches(table.text(name), "^(?i:true|yes)$").all()]


def find_title(table: Table, free: Sequence[str]) -> str | None:
    return next((name for tier in names.TITLES for name in free if names.key(name) in tier), None)
