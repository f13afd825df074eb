"""A node's neighbours listed together: on a line of an adjacency list, or in a cell."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from counterflow.errors import InvalidDataError, quote
from counterflow.support.tables import names
from counterflow.support.tables.ids import FLOAT, NUMERIC, locate, shares_found
from counterflow.support.tables.numbers import Numbers
from counterflow.support.tables.rows import FURTHER, NOTE
from counterflow.support.tables.table import Table, is_list, mask, matches
from training.sources import lists

HINT = "For a node and its neighbours on each line, as in an adjacency list, give --edge-target rest."


def stacked(table: Table, columns: Sequence[str]) -> tuple[pa.ChunkedArray, np.ndarray]:
    """List the filled cells of these columns, row by row, and the row of each."""
    chunks, rows = list[pa.Array](), np.empty(0, np.int64)
    for name in columns:
        part, own = lists.split(table, name) if name == FURTHER else (table, np.arange(len(table)))
        chunks, rows = [*chunks, *part.text(name).chunks], np.concatenate([rows, own])
    cells, order = pa.chunked_array(chunks, pa.large_string()), rows.argsort(kind="stable")
    order = order[mask(pc.not_equal(cells, ""))[order]]
    return cells.take(order), rows[order]


def adjacency(table: Table, columns: Sequence[str]) -> Table:
    """Read an adjacency list: a link from the first of these columns to each of the others."""
    targets, rows = stacked(table, columns[1:])
    ends = {"source": table.text(columns[0]).take(rows), "target": targets}
    # A node that stands alone on its line has no links.
    warnings = tuple(warning for warning in table.warnings if NOTE not in warning)
    return replace(table, columns=ends, places=table.places[rows], has_header=True, warnings=warnings)


def adjacency_columns(table: Table, ids: pa.ChunkedArray) -> list[str] | None:
    """Return a headerless table's columns of nodes, if it is an adjacency list without weights."""
    shares = shares_found(ids, table)
    columns = [name for name in table.names if name == FURTHER or shares[name] > 0]
    uneven = FURTHER in columns or matches(table.text(table.names[-1]), "^$").any()
    further, rows = stacked(table if uneven else table.sample(), columns[2:])
    known = locate(further, ids) >= 0
    if not shares["1"] or 2 * known.sum() <= len(further):
        return None
    if not matches(further.filter(known), NUMERIC).all():
        return columns
    lengths = len(np.unique(np.bincount(rows, minlength=len(table)))) if uneven else 1
    if lengths > 2 and not table.is_distinct("1"):
        raise InvalidDataError(f"The lines of {table.name} differ in length. Give one link a row. {HINT}")
    return columns if lengths > 1 and table.is_distinct("1") else None


def one_link_a_row(ends: Table, ids: pa.ChunkedArray) -> Table:
    """Give a row of its own to each item of a cell that lists several ends."""
    for end in ends.names:
        if _lists_ids(ends, end, ids):
            items, rows = lists.split(ends, end, ids)
            warning = f"The {end}s in {ends.name} are lists of ids, and each id gives a link."
            ends = ends.take(rows)
            ends = replace(
                ends, columns={**ends.columns, **items.columns}, warnings=(*ends.warnings, warning)
            )
    return replace(ends, columns={end: ends.text(end) for end in ends.names})


def _lists_ids(ends: Table, name: str, ids: pa.ChunkedArray) -> bool:
    """Whether cells that are no id have parts that are."""
    if is_list(ends.columns[name]):
        return True
    marked = ends.take(np.flatnonzero(matches(ends.text(name), r"[\s,;|\[]")))
    lost = marked.take(np.flatnonzero((locate(cells := marked.text(name), ids) < 0) & ~matches(cells, FLOAT)))
    cells = lost.text(name)
    # Grouped thousands are no list, and nor is an id with a word beside it.
    if matches(cells, r"^\d{1,3}([, ]\d{3})+$").all() and not (
        len(cells) and matches(cells, r"^\d{3}").all()
    ):
        return False
    known = locate(lists.split(lost, name, ids)[0].text(name), ids) >= 0
    return bool(known.sum() > (0 if matches(cells, r"[,;|\[]").any() else len(known) / 2))


def lists_nodes(numbers: Numbers, name: str, ids: pa.ChunkedArray, has_edges: bool) -> bool:
    """Whether a node table's column lists other nodes. Numbers may list features, so its name must say so."""
    table, usual = numbers.table, names.key(name) in names.LINK_LISTS
    column = replace(table, columns={name: table.columns[name]})
    items, rows = lists.split(column if usual else column.sample(200), name, ids)
    known, lengths = locate(items.text(name), ids) >= 0, np.unique_counts(rows).counts
    numeric = matches(items.text(name), NUMERIC)
    if not known.any():
        return False
    if numeric.mean() <= 0.5:
        # A number among words, as in `5 stars`, is no id.
        return bool((known & ~numeric).any() and (usual or (lengths.max() > 1 and known.mean() > 0.5)))
    if usual or has_edges or names.called(name, names.FEATURE_FILES):
        return usual and lists.holds_numbers(numbers, name)
    if known.all() and lengths.min() < lengths.max() and lists.holds_numbers(numbers, name):
        raise InvalidDataError(
            f"Column {quote(name)} of {table.name} may list the ids of nodes or the numbers of features. "
            "Name it with --links or --indices."
        )
    return False


def listed_ends(table: Table, name: str, ids: pa.ChunkedArray) -> Table:
    """Return the links that a node table's column lists, as `links.find_ends` gives them."""
    items, rows = lists.split(table, name, ids)
    return replace(items, columns={"source": ids.take(rows), "target": items.text(name)}, warnings=())
