"""Cells that hold a list: a vector, the numbers of the features that a node has, or the ids of others."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from counterflow.errors import InvalidDataError, quote
from counterflow.support.tables import limits
from counterflow.support.tables.numbers import NUMBER, Numbers
from counterflow.support.tables.table import Table, is_list, is_missing, is_text, matches
from training.sources.blocks import RawBlock

_BRACKETS = r"(?s)^(?:array\(|tensor\(|c)?[\[({]\s*(.*?)\s*[\])}]+$"
_SEPARATORS = (r"""['"][,\s]+['"]""", ";", r"\|", ",", r"\s+")
_ITEM = r"(-?((0|[1-9]\d*)([.,]\d*)?|\.\d+)([eE][+-]?\d+)?|nan|NaN)"
_BARE = rf"^{_ITEM}([,;|\s]+{_ITEM})+[,;|]?$"
_ENCLOSED = r"^(array\(|tensor\()?[\[{]([-+\d\s.,;eE]|nan|NaN|null|None)*[\]}]\)?$"
_ENCLOSED += r"|^c?\([-+\d.eE]+[,\s][-+\d\s.,eE]+\)$"
# A number with either decimal mark, in an accountant's brackets or not, or a telephone's.
_SINGLE = rf"^\(?({NUMBER['.']}|{NUMBER[',']}|\d{{3}} \d{{3}} \d{{4}})\)?$"


def split(table: Table, name: str, ids: pa.ChunkedArray | None = None) -> tuple[Table, np.ndarray]:
    """Split a column's lists into a table of items, and give each one's row. No mark in an id separates."""
    lists = table.columns[name]
    if not is_list(lists):
        cells = pc.replace_substring_regex(table.text(name), _BRACKETS, r"\1")
        marks = (mark for mark in _SEPARATORS if ids is None or not matches(ids, mark).any())
        mark = next((mark for mark in marks if matches(cells, mark).any()), "\n")
        lists = pc.split_pattern_regex(pc.if_else(is_missing(cells) & (ids is None), "", cells), mark)
    rows = np.repeat(np.arange(len(table)), pc.list_value_length(lists).fill_null(0).to_numpy())
    items = pc.list_flatten(lists)
    if is_text(items):
        items = pc.utf8_trim(items, " \t\n'\"")
        filled = matches(items, ".")
        items, rows = items.filter(filled), rows[filled]
    return replace(table, columns={name: items}, places=table.places[rows], delimiter=None), rows


def holds_numbers(numbers: Numbers, name: str) -> bool:
    """Whether a column holds lists of numbers, and not numbers with decimal commas or grouped thousands."""
    table = numbers.table
    if is_list(table.columns[name]):
        return True
    cells = table.filled(name)
    if not len(cells):
        return False
    bare, single = matches(cells, _BARE), matches(cells, _SINGLE)
    if (matches(cells, _ENCLOSED) & ~single).mean() > 0.5:
        return True
    # Of numbers in groups, some start with a shorter group, or have a later one that starts with 0.
    threes = bare.any() and matches(cells, r"^[1-9]\d\d([, ][1-9]\d\d)*$").all() and not numbers.decimal
    if threes and (matches(cells, r"\D\d+\D").any() or (len(cells) >= 10 and not bare.all())):
        raise InvalidDataError(
            f"{table.name}: {quote(cells.filter(bare)[0].as_py())} in column {quote(name)} may be one number "
            "or a list. Give --decimal . for a number, or else name it with --indices, --vector or --links."
        )
    return (bare | single).mean() > 0.5 and (bare & ~single).mean() > 0.1


def read_lists(
    numbers: Numbers, name: str, kind: str | None, warnings: list[str], every_index: bool = False
) -> RawBlock:
    """Read a column of lists as a dense `vector` or as sparse `indices`. Without a `kind`, guess which.

    Args:
        every_index: Give a column to each number from 0, and not just to those that are listed.
    """
    table = numbers.table
    items, rows = split(table, name)
    values = replace(numbers, table=items).require(name)
    lengths = np.bincount(rows, minlength=len(table))
    width = int(np.bincount(lengths[lengths > 0], minlength=1).argmax())
    uneven = (lengths > 0) & (lengths != width)
    whole = (values >= 0) & (values < 2**53) & (values == np.trunc(values))
    fractional = pa.types.is_floating(items.columns[name].type) or not whole.all()
    if kind is None and not (fractional or matches(items.filled(name), r"\.").any()):
        # Feature numbers seldom repeat within a list, and the entries of a vector often do.
        distinct = incidence(rows, np.unique_inverse(values).inverse_indices, len(table)).sum(axis=1)
        repeats = 2 * (distinct < lengths).sum() > np.count_nonzero(lengths)
        kind = "indices" if uneven.mean() > (0.1 if repeats else 0) else None
        if kind or not repeats:
            meaning = "the numbers of the features that each node has" if kind else "a vector"
            warnings.append(
                f"Column {quote(name)} lists whole numbers, and is read as {meaning}. Choose with --vector, "
                "--indices or --links."
            )
    if kind == "indices":
        if not whole.all():
            row = int(whole.argmin())
            raise InvalidDataError(
                f"{items.where(row)}: {values[row]:g} in column {quote(name)} is no feature's number."
            )
        used = np.unique(values).astype(np.int64)
        count = int(used.max(initial=0)) + 1 if every_index else len(used)
        limits.check(count, limits.MAX_FEATURES, "features", table.name)
        used = np.arange(count) if every_index else used
        x = incidence(rows, used.searchsorted(values), len(table))
        return RawBlock([f"{name}_{j}" for j in used], x, table.where)
    if uneven.any():
        row = int(uneven.argmax())
        raise InvalidDataError(
            f"{table.where(row)}: column {quote(name)} lists {lengths[row]:,} numbers, where most rows list "
            f"{width:,}. Give vectors of one length, or name the column with --indices or --ignore."
        )
    limits.check_matrix(len(table), width, len(table) * width, table.name)
    vectors = np.full((len(table), width), np.nan)
    vectors[lengths > 0] = values.reshape(np.count_nonzero(lengths), width)
    return RawBlock([f"{name}_{position}" for position in range(width)], vectors, table.where)


def incidence(
    rows: np.ndarray, columns: Sequence[int] | np.ndarray, height: int, width: int = 0
) -> csr_array:
    """Make a matrix with a 1 wherever a row lists a column, however often."""
    shape = height, max(width, np.max(columns, initial=-1) + 1)
    return csr_array((np.ones(len(rows), bool), (rows, columns)), shape=shape).astype(np.float32)
