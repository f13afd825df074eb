"""Reading a table from delimited text, xlsx, Parquet or JSON."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from counterflow.errors import InvalidDataError
from counterflow.support.tables import delimited, limits, rows
from counterflow.support.tables.files import open_bytes, open_text, suffix, with_header_file
from counterflow.support.tables.names import EDGE_FILES, NODE_FILES, called, listed
from counterflow.support.tables.table import Table, cell_text, column_names, is_list

_FILLED = re.compile(r"\S")
_ARCHIVES = {".zip", ".tar", ".tgz", ".bz2", ".xz", ".7z"}
_OTHER_FORMATS = {".xls", ".xlsb", ".xlsm", ".ods", ".numbers", ".rds", ".rdata", ".sav", ".dta", ".feather"}
_OTHER_FORMATS |= {".arrow", ".mtx", ".npy", ".npz", ".mat", ".h5", ".gml", ".gephi"}


class _Wanted(NamedTuple):
    """The arguments of `read_table`."""

    header: rows.Header
    encoding: str
    sheets: Collection[str]
    max_rows: int


def read_table(
    path: Path,
    *,
    header: rows.Header = (),
    encoding: str = "utf-8",
    delimiter: str | None = None,
    sheets: Collection[str] = (),
    max_rows: int = limits.MAX_ROWS,
    ragged: bool = False,
    skip: int = 0,
) -> Table:
    """Read a table by its extension. Any extension that is not known means delimited text.

    Args:
        header: Groups of usual column names. In text and xlsx, the first row with a name from each group is
            the header, and what stands above it is left out. Without such a row `has_header` is false.
        sheets: A workbook's sheet with one of these words in its name is read, or else the first that has
            the header, or else the first.
        ragged: Without a header, rows may be longer than the first. See `rows.FURTHER`.
        skip: How many lines of text are known to be no part of the table.
    """
    if suffix(path) in _ARCHIVES:
        raise InvalidDataError(f"{path.name} is an archive, and only gzip is read. Unpack it first.")
    if suffix(path) in _OTHER_FORMATS:
        raise InvalidDataError(
            f"{path.name} cannot be read as a table. Export it as CSV, TSV, xlsx, Parquet or JSON Lines."
        )
    if read := FORMATS.get(suffix(path)):
        table = read(path, _Wanted(header, encoding, sheets, max_rows))
    else:
        files = with_header_file(path)
        name = path.name if len(files) == 1 else f"{files[0].name} with its parts"
        text = delimited.read_text(files, encoding, name, max_rows, skip)
        table = delimited.from_text(text, name, header, delimiter, ragged, 1 + skip)
    limits.check(len(table), max_rows, "rows", path.name)
    return table


def has_sheet(path: Path, sheets: Collection[str]) -> bool:
    if suffix(path) != ".xlsx":
        return False
    with open_bytes(path) as stream, closing(openpyxl.load_workbook(stream, read_only=True)) as book:
        return len(book.worksheets) > 1 and bool(_sheets(book, sheets))


def _sheets(book: openpyxl.Workbook, words: Collection[str]) -> list[Any]:
    return [sheet for sheet in book.worksheets if called(sheet.title, words)]


def _read_sheet(path: Path, wanted: _Wanted) -> Table:
    with (
        open_bytes(path) as stream,
        closing(openpyxl.load_workbook(stream, read_only=True, data_only=True)) as book,
    ):
        candidates = _sheets(book, wanted.sheets) or book.worksheets
        headed = (
            sheet
            for sheet in candidates
            if rows.find_start(list(islice(_cells(sheet), rows.HEAD)), wanted.header)[1]
        )
        sheet = next(headed, candidates[0])
        cells = list(_cells(sheet))
        name = f"{path.name}, sheet {sheet.title}" if len(book.worksheets) > 1 else path.name
        known = [sheet, *_sheets(book, NODE_FILES | EDGE_FILES)]
        unread = [other.title for other in book.worksheets if other not in known and any(_cells(other))]
    width = max(map(len, cells), default=0) or 1
    limits.check(len(cells) * width, limits.MAX_VALUES, "cells", name)
    cells = [row + [""] * (width - len(row)) for row in cells or [[]]]
    start, has_header = rows.find_start(cells[: rows.HEAD], wanted.header)
    even = pa.table({str(at): list(column) for at, column in enumerate(zip(*cells[start:], strict=True), 1)})
    found = rows.Rows(even, np.arange(start, len(cells)) + 1, {})
    table = rows.tabulate(found, name, "row", [" ".join(row) for row in cells[:start]], has_header, False)
    if not unread:
        return table
    warning = f"{path.name} has other sheets: {listed(unread)}. Call a sheet nodes or edges to have it read."
    return replace(table, warnings=(warning, *table.warnings))


def _cells(sheet: Any) -> Iterator[list[str]]:
    # The size that a sheet states for itself is often wrong.
    sheet.reset_dimensions()
    return ([cell_text(value) for value in row] for row in sheet.iter_rows(values_only=True))


def _read_parquet(path: Path, wanted: _Wanted) -> Table:
    with open_bytes(path) as stream:
        file = pq.ParquetFile(stream)
        groups = [file.metadata.row_group(group) for group in range(file.num_row_groups)]
        values = sum(
            group.column(column).num_values for group in groups for column in range(group.num_columns)
        )
        limits.check(file.metadata.num_rows, wanted.max_rows, "rows", path.name)
        limits.check(values, limits.MAX_VALUES, "values", path.name)
        size = sum(group.total_byte_size for group in groups)
        limits.check(size, limits.MAX_BYTES, "bytes once decompressed", path.name)
        arrow = _with_periods_as_text(file.read(use_threads=False)).flatten()
        # Of an index that is a range, pandas stores only the bounds.
        for index in (file.schema_arrow.pandas_metadata or {}).get("index_columns", ()):
            if isinstance(index, dict) and (index["name"] or (index["start"], index["step"]) != (0, 1)):
                cells = np.arange(index["start"], index["stop"], index["step"])
                if len(cells) == len(arrow) and index["name"] not in arrow.column_names:
                    arrow = arrow.add_column(0, str(index["name"] or ""), [cells])
        # pandas stores an index that has no name under this one.
        header = ["" if name.startswith("__index_level_") else name for name in arrow.column_names]
        columns = zip(column_names(header, path.name), arrow.columns, strict=True)
        return Table.of(path.name, {name: _readable(cells) for name, cells in columns})


def _with_periods_as_text(arrow: pa.Table) -> pa.Table:
    """Spell out pandas' months and quarters, which it stores as a count since 1970."""
    for column in (arrow.schema.pandas_metadata or {}).get("columns", ()):
        name = column.get("field_name")
        if str(column.get("numpy_type")).startswith("period[") and name in arrow.column_names:
            # The column may be the frame's index.
            periods = arrow.select([name]).to_pandas().reset_index().iloc[:, -1]
            cells = periods.astype("string").fillna("").tolist()
            arrow = arrow.set_column(arrow.column_names.index(name), name, [cells])
    return arrow


def _readable(cells: pa.ChunkedArray) -> Any:
    """Turn bytes into text, and likewise nested values other than lists of numbers."""
    if pa.types.is_binary(cells.type) or pa.types.is_fixed_size_binary(cells.type):
        return [(cell and cell.decode(errors="backslashreplace")) or None for cell in cells.to_pylist()]
    item = cells.type.value_type if is_list(cells) else pa.null()
    nested = pa.types.is_nested(cells.type) or isinstance(cells.type, pa.BaseExtensionType)
    keep = not nested or pa.types.is_floating(item) or pa.types.is_integer(item)
    return cells if keep else list(map(cell_text, cells.to_pylist()))


def _read_json(path: Path, wanted: _Wanted) -> Table:
    """Read JSON Lines, or an array that stands alone or under a key. A row is an object, or else a list."""
    with open_text(path, wanted.encoding) as stream:
        text = stream.read()
        limits.check(text.count("\n{"), wanted.max_rows, "rows", path.name)
        records, unread = list(_documents(text, path.name)), list[str]()
        if len(records) == 1 and re.match(r"\s*\[\s*[\[{\]]", text):
            records = records[0]
        elif len(records) == 1 and isinstance(records[0], dict):
            records, unread = _unwrapped(records[0], wanted, path.name)
        kinds = set(map(type, records))
        if kinds == {list}:
            numbered = ({str(position): cell for position, cell in enumerate(row, 1)} for row in records)
            return replace(Table.of_records(path.name, numbered), has_header=False)
        if kinds != {dict}:
            raise InvalidDataError(
                f"{path.name} must hold one JSON object for each row, keyed by column. Export it with "
                "DataFrame.to_json(orient='records'), or a graph with networkx.node_link_data."
            )
        warnings = (f"{path.name} has other records, which are not read: {listed(unread)}.",) * bool(unread)
        return replace(Table.of_records(path.name, records), warnings=warnings)


def _documents(text: str, name: str) -> Iterator[Any]:
    """Yield the JSON values that follow each other in a text."""
    decoder, end = json.JSONDecoder(), 0
    try:
        while start := _FILLED.search(text, end):
            value, end = decoder.raw_decode(text, start.start())
            yield value
    except json.JSONDecodeError as error:
        raise InvalidDataError(
            f"{name}, line {error.lineno} is not JSON ({error.msg}). Correct it."
        ) from error


def _unwrapped(document: dict[str, Any], wanted: _Wanted, name: str) -> tuple[list[Any], list[str]]:
    """Return an object's only list of records, or the only one with the wanted header, and the others' keys.

    The object may itself be the one record.
    """
    found = dict(_record_lists("", document))
    plain = {field: value for field, value in document.items() if not isinstance(value, list | dict)}
    if plain == document or (wanted.header and rows.is_header(list(plain), wanted.header)):
        found["the whole object"] = [document]
    samples = {where: Table.of_records(name, records[: rows.HEAD]).names for where, records in found.items()}
    headed = [where for where in found if rows.is_header(samples[where], wanted.header)]
    if len(chosen := headed or list(found)) > 1:
        raise InvalidDataError(f"{name} holds several sets of records: {listed(chosen)}. Save one alone.")
    return (found.pop(chosen[0]), list(found)) if chosen else ([], [])


def _record_lists(where: str, value: object) -> Iterator[tuple[str, list[Any]]]:
    if isinstance(value, dict):
        for field, inner in value.items():
            yield from _record_lists(f"{where}.{field}" if where else field, inner)
    elif isinstance(value, list) and set(map(type, value)) == {dict}:
        yield where, value


FORMATS = {".xlsx": _read_sheet, ".parquet": _read_parquet, ".pq": _read_parquet}
FORMATS |= dict.fromkeys((".json", ".jsonl", ".ndjson"), _read_json)
TABLES = {".csv", ".tsv", ".tab", ".txt", ".dat", ".edges", ".edgelist", ".cites", *FORMATS}
