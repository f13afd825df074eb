"""Tables with a row for each node: whether one has a header, and the files of labels and of features."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
from scipy import sparse

from counterflow.errors import InvalidDataError, quote
from counterflow.support.tables import limits, names
from counterflow.support.tables.delimited import WHOLE_LINES
from counterflow.support.tables.files import open_text, stem, suffix
from counterflow.support.tables.formats import FORMATS
from counterflow.support.tables.ids import NUMERIC, locate, read_ids
from counterflow.support.tables.margins import without_units
from counterflow.support.tables.numbers import Numbers
from counterflow.support.tables.table import Table, as_text, counted, is_missing, matches
from training.sources import lists
from training.sources.arrays import ARRAYS, class_cells, read_array
from training.sources.options import SourceOptions


def _read(path: Path, options: SourceOptions, wanted: set[str], **more: object) -> Table:
    return options.read_table(path, header=[wanted], max_rows=limits.MAX_NODES, **more)


def _id_names(options: SourceOptions) -> set[str]:
    return {names.key(options.id or "id")}.union(*names.IDS)


def _label_names(options: SourceOptions) -> set[str]:
    return set(map(names.key, options.label_names)) or set().union(*names.LABELS)


def _first_label(options: SourceOptions) -> str:
    return next(iter(options.label_names), "")


def _is_header(row: Sequence[str], body: Table, likely: bool = True) -> bool:
    """Whether a row differs from those below as names do. If `likely`, words that never recur suffice."""
    if not len(body) or row[0] == "" or any(names.key(cell) in names.USUAL for cell in row):
        return likely or len(body) > 0
    # pandas numbers columns that have no name. Node 0 may have such values too.
    if len(row) > 1 and list(row) == [*map(str, range(len(row)))]:
        return not (
            body.is_distinct(body.names[0]) and matches(body.text(body.names[0]), r"^[1-9]\d*$").all()
        )
    cells = as_text(row)
    is_word = ~(is_missing(cells) | matches(cells, rf"{NUMERIC}|\d[,; ]+-?\d"))
    words = dict(compress(zip(body.names, row, strict=True), is_word))
    if any(matches(cells, NUMERIC).all() for name in words if len(cells := body.filled(name))):
        return True
    return likely and is_word.all() and not any(body.holds(name, cell) for name, cell in words.items())


def read_node_table(path: Path, options: SourceOptions, header: set[str] | None = None) -> Table:
    """Read a node table. Without a header, the columns are called by their positions from 1.

    Args:
        header: Names by which its header is recognised. By default it is found by its column of labels.
    """
    if header is not None:
        return _headed(_read(path, options, header, sheets=names.NODE_FILES), options)
    if suffix(path) == ".npy" and names.of_labels(stem(path)):
        return _read_label_array(path, options)
    if names.called(path.name, names.LABEL_FILES) and not options.labels:
        return _read_label_table(path, options)
    wanted = _label_names(options) | (
        _id_names(options) if options.labels or not options.read_classes else set()
    )
    table = _headed(_read(path, options, wanted, sheets=names.NODE_FILES), options)
    if not (table.has_header or options.labels or _first_label(options) in table.columns):
        raise _no_header(table.name, table.row(0))
    return table


def _headed(table: Table, options: SourceOptions, likely: bool = True) -> Table:
    label = _first_label(options)
    if table.has_header:
        # The header was found by the name of its labels, which may be the first row's class.
        if label in table.columns and table.holds(label, label) and not _is_header(table.names, table):
            raise _no_header(table.name, table.names)
        return table
    row, body, by_position = table.row(0), table.slice(1), label in table.columns
    named = label in row and not by_position and not body.holds(table.names[row.index(label)], label)
    return table.with_header() if named or _is_header(row, body, likely and not by_position) else table


def _no_header(name: str, row: Sequence[str]) -> InvalidDataError:
    return InvalidDataError(
        f"{name} seems to have no header: it starts with {names.listed(row)}. Add one, or name columns by "
        "their positions from 1, as in --id 1 --label 3."
    )


def _read_label_array(path: Path, options: SourceOptions) -> Table:
    labels = read_array(path)
    labels = labels if options.read_classes else np.full(labels.shape[:1], np.nan)
    return Table.of(path.name, {"label": class_cells(labels, None, path.name)})


def _read_label_table(path: Path, options: SourceOptions, ids: Sequence[str] = ()) -> Table:
    """Read a table of labels. Without a header, a line is a class, or an id and a class."""
    table = _read(path, options, _label_names(options), sheets=names.NODE_FILES, ragged=True)
    if not table.has_header and table.delimiter == " " and (table.warnings or not table.is_distinct("1")):
        # Unless it starts with ids, its classes have several words.
        starts_with_ids = ids and (locate(table.text("1"), as_text(ids)) >= 0).all()
        table = (
            table
            if starts_with_ids
            else _read(path, replace(options, delimiter=WHOLE_LINES), _label_names(options))
        )
    if len(table):
        table = _headed(table, options, len(table) != len(ids) and table.row(0)[0] not in ids)
    if table.has_header or _first_label(options) in table.columns:
        return table
    if len(table.names) > 2:
        raise InvalidDataError(
            f"{path.name} has no header, and more than an id and a class on a line. A node has one class "
            "here: name its column by position with --label."
        )
    columns = dict(zip(("id", "label")[-len(table.names) :], table.columns.values(), strict=True))
    return replace(table, columns=columns, has_header=True)


def _rows_of(ids: Sequence[str], table: Table, column: str, warnings: list[str]) -> np.ndarray:
    """Find each node's row in a table with a column of ids, or give -1."""
    rows = locate(as_text(ids), read_ids(table, column))
    if (rows < 0).all():
        raise InvalidDataError(
            f"{table.name} has none of the node ids, such as {quote(ids[0])}. Name their column with --id."
        )
    if unknown := len(table) - (rows >= 0).sum():
        warnings.append(f"{table.name}: {counted(unknown, 'unknown node')} left out.")
    return rows


def _id_column(table: Table, ids: Sequence[str], options: SourceOptions) -> str | None:
    """Find the column of ids by its name, or else take the first if it holds them."""
    named = names.usual([{names.key(options.id or "id")}, *names.IDS], table.names, "--id", table.name)
    first = table.names[0]
    if named or len(table.names) < 2 or not table.is_distinct(first):
        return named
    known = locate(table.text(first), as_text(ids)) >= 0
    return first if known.sum() == len(ids) or (known.mean() > 0.5 and not names.is_index(first)) else None


def read_label_file(path: Path, options: SourceOptions, ids: Sequence[str], warnings: list[str]) -> Table:
    """Read a file of labels as a row for each node, joined by id or else in order."""
    table = (
        _read_label_array(path, options) if suffix(path) in ARRAYS else _read_label_table(path, options, ids)
    )
    warnings.extend(table.warnings)
    if column := _id_column(table, ids, options):
        table = table.take(_rows_of(ids, table, column, warnings))
    elif len(table) != len(ids):
        raise InvalidDataError(
            f"{table.name} has {len(table):,} labels, but there are {len(ids):,} nodes. Give one for each "
            "node in the nodes' order, or add a column of ids."
        )
    return replace(table, columns={name: table.columns[name] for name in table.names if name != column})


def read_feature_table(
    path: Path, options: SourceOptions, ids: Sequence[str], warnings: list[str]
) -> tuple[np.ndarray | sparse.csr_array, list[str] | None]:
    """Read a table of features, joined by id or else in order, with their names if it has any."""
    stated = _stated_count(path, options, len(ids))
    table = _read(path, options, _id_names(options), skip=int(stated is not None))
    warnings.extend(table.warnings)
    if stated is not None and stated != len(table):
        raise InvalidDataError(
            f"{path.name} says that it has {stated:,} rows, but has {len(table):,}. Export it again."
        )
    if not (table.has_header or stated) and len(table) > len(ids):
        row = table.row(0)
        if _is_header(row, table.slice(1)) or (row == ["0"] and len(table) == len(ids) + 1):
            table = table.with_header()
    if table.has_header:
        table = without_units(table, list(filter(names.id_like, table.names)), warnings)
    column = table.names[0] if stated else _id_column(table, ids, options)
    numbers, found, parts = Numbers(table, options.decimal), list[str](), []
    for name in table.names:
        if name == column or names.id_like(name):
            continue
        kind = options.list_kind(name)
        if kind or (numbers.plain(name) is None and lists.holds_numbers(numbers, name)):
            block = lists.read_lists(numbers, name, kind, warnings, options.keep_columns)
            found += block.names
            parts.append(block.x)
        else:
            found.append(name)
            parts.append(numbers.require(name, ", or give this table as SOURCE: that may hold text")[:, None])
    if any(map(sparse.issparse, parts)):
        x = sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
    else:
        x = np.hstack([np.empty((len(table), 0)), *parts])
    if column:
        rows = _rows_of(ids, table, column, warnings)
        if (absent := rows < 0).any():
            raise InvalidDataError(
                f"{path.name} has no row for {counted(absent.sum(), 'node')}, such as "
                f"{quote(ids[int(absent.argmax())])}. Give one for each node."
            )
        x = x[rows]
    return x, found if table.has_header else None


def _stated_count(path: Path, options: SourceOptions, nodes: int) -> int | None:
    """Return the count of rows that the first line states, if the file is in word2vec's format."""
    if suffix(path) in FORMATS:
        return None
    with open_text(path, options.encoding) as stream:
        first, second = (re.split(r"[\s,;]+", stream.readline(limits.MAX_LINE).strip()) for _ in "12")
    if len(first) != 2 or not all(map(str.isdecimal, first)) or len(second) != int(first[1]) + 1:
        return None
    return int(first[0]) if len(second) > 2 or int(first[0]) == nodes else None
