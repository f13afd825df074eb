"""Reading a table from delimited text, xlsx, Parquet or JSON."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from counterflow.errors import InvalidDataError
from training.sources import limits, rows
from training.sources.files import open_bytes, open_text, suffix
from training.sources.names import EDGE_FILES, NODE_FILES, listed, parts
from training.sources.table import Table, cell_text, column_names

_JSON = {".jsonl", ".ndjson", ".json"}
_PARQUET = {".parquet", ".pq"}
TABLES = {".csv", ".tsv", ".tab", ".txt", ".dat", ".edges", ".edgelist", ".cites", ".xlsx", *_JSON, *_PARQUET}
_ARCHIVES = {".zip", ".tar", ".tgz", ".bz2", ".xz", ".7z"}
_OTHER_FORMATS = {
    *(".xls", ".xlsb", ".xlsm", ".ods", ".numbers", ".rds", ".rdata", ".sav", ".dta", ".feather", ".arrow"),
    *(".mtx", ".npy", ".npz", ".mat", ".h5", ".gml", ".gephi", ".adjlist"),
}


def read_table(
    path: Path,
    *,
    header: rows.Header = (),
    encoding: str = "utf-8",
    sheets: Collection[str] = (),
    max_rows: int = limits.MAX_ROWS,
) -> Table:
    """Read a table by its extension. Any extension that is not known means delimited text.

    Args:
        header: Groups of usual column names. In text and xlsx, the first row with a name from each group is
            the header, and what stands above it is left out. Without such a row `has_header` is false.
        sheets: A workbook's sheet with one of these words in its name is read, or else the first that has
            the header, or else the first.
    """
    kind = suffix(path)
    if kind in _ARCHIVES:
        raise InvalidDataError(f"{path.name} is an archive, and only gzip is read. Unpack it first.")
    if kind in _OTHER_FORMATS:
        raise InvalidDataError(
            f"{path.name} cannot be read as a table. Export it as CSV, TSV, xlsx, Parquet or JSON Lines."
        )
    if kind == ".xlsx":
        table = _read_sheet(path, header, sheets, max_rows)
    elif kind in _PARQUET:
        table = _read_parquet(path, max_rows)
    elif kind in _JSON:
        table = _read_json(path, encoding, max_rows)
    else:
        with open_text(path, encoding) as stream:
            table = rows.from_text(stream, path.name, header, max_rows)
    limits.check(len(table), max_rows, "rows", path.name)
    return table


def has_sheet(path: Path, sheets: Collection[str]) -> bool:
    if suffix(path) != ".xlsx":
        return False
    with open_bytes(path) as stream, closing(openpyxl.load_workbook(stream, read_only=True)) as book:
        return len(book.worksheets) > 1 and bool(_sheets(book, sheets))


def _sheets(book: openpyxl.Workbook, words: Collection[str]) -> list[Any]:
    return [sheet for sheet in book.worksheets if any(word in words for word in parts(sheet.title))]


def _read_sheet(path: Path, header: rows.Header, sheets: Collection[str], max_rows: int) -> Table:
    with (
        open_bytes(path) as stream,
        closing(openpyxl.load_workbook(stream, read_only=True, data_only=True)) as book,
    ):
        candidates = _sheets(book, sheets) or book.worksheets
        headed = (sheet for sheet in candidates if rows.holds_header(_cells(sheet), header))
        sheet = next(headed, candidates[0])
        cells = list(_cells(sheet))
        name = f"{path.name}, sheet {sheet.title}" if len(book.worksheets) > 1 else path.name
        known = [sheet, *_sheets(book, NODE_FILES | EDGE_FILES)]
        unread = [other.title for other in book.worksheets if other not in known and any(_cells(other))]
    width = max(map(len, cells), default=0)
    limits.check(len(cells) * width, limits.MAX_VALUES, "cells", name)
    table = rows.from_cells((row + [""] * (width - len(row)) for row in cells), name, header, max_rows)
    if not unread:
        return table
    warning = f"{path.name} has other sheets: {listed(unread)}. Call a sheet nodes or edges to have it read."
    return replace(table, warnings=(warning, *table.warnings))


def _cells(sheet: Any) -> Iterator[list[str]]:
    # The size that a sheet states for itself is often wrong.
    sheet.reset_dimensions()
    return ([cell_text(value) for value in row] for row in sheet.iter_rows(values_only=True))


def _read_parquet(path: Path, max_rows: int) -> Table:
    with open_bytes(path) as stream:
        file = pq.ParquetFile(stream)
        groups = [file.metadata.row_group(group) for group in range(file.num_row_groups)]
        values = sum(
            group.column(column).num_values for group in groups for column in range(group.num_columns)
        )
        limits.check(file.metadata.num_rows, max_rows, "rows", path.name)
        limits.check(values, limits.MAX_VALUES, "values", path.name)
        size = sum(group.total_byte_size for group in groups)
        limits.check(size, limits.MAX_BYTES, "bytes once decompressed", path.name)
        arrow = file.read(use_threads=False).flatten()
        # Of an index that is a range, pandas stores only the bounds.
        for index in (file.schema_arrow.pandas_metadata or {}).get("index_columns", ()):
            if isinstance(index, dict) and (index["name"] or (index["start"], index["step"]) != (0, 1)):
                cells = np.arange(index["start"], index["stop"], index["step"])
                if len(cells) == len(arrow) and index["name"] not in arrow.column_names:
                    arrow = arrow.add_column(0, str(index["name"] or ""), [cells])
        # pandas stores an index that has no name under this one.
        header = ["" if name.startswith("__index_level_") else name for name in arrow.column_names]
        columns = zip(column_names(header, path.name), arrow.columns, strict=True)
        return Table.of(path.name, dict(flat for name, cells in columns for flat in _spread(name, cells)))


def _spread(name: str, cells: pa.ChunkedArray) -> Iterator[tuple[str, Any]]:
    """Lists of numbers of one length, such as embeddings, become columns. Other nested values become text."""
    if pa.types.is_binary(cells.type) or pa.types.is_fixed_size_binary(cells.type):
        yield (
            name,
            [None if cell is None else cell.decode(errors="backslashreplace") for cell in cells.to_pylist()],
        )
    elif not pa.types.is_nested(cells.type) and not isinstance(cells.type, pa.BaseExtensionType):
        yield name, cells
    elif _holds_vectors(cells):
        for position in range(pc.max(pc.list_value_length(cells)).as_py()):
            yield f"{name}_{position}", pc.list_element(cells, position)
    else:
        lists = (cell if isinstance(cell, list) else [cell] for cell in cells.to_pylist())
        yield name, ["; ".join(map(cell_text, items)) for items in lists]


def _holds_vectors(cells: pa.ChunkedArray) -> bool:
    item = getattr(cells.type, "value_type", pa.null())
    numeric = pa.types.is_floating(item) or pa.types.is_integer(item)
    return numeric and pc.count_distinct(pc.list_value_length(cells)).as_py() == 1


def _read_json(path: Path, encoding: str, max_rows: int) -> Table:
    """JSON Lines, or one array. Each row is an object, or else a list, as links often are."""
    with open_text(path, encoding) as stream:
        text = stream.read()
        records: list[Any]
        if re.match(r"\s*\[\s*[\[{\]]", text):
            records = json.loads(text)
        else:
            limits.check(text.count("\n{"), max_rows, "rows", path.name)
            lines = enumerate(text.split("\n"), 1)
            records = [_record(line, f"{path.name}, line {place}") for place, line in lines if line.strip()]
        kinds = set(map(type, records))
        if kinds == {list}:
            numbered = ({str(position): cell for position, cell in enumerate(row, 1)} for row in records)
            return replace(Table.of_records(path.name, numbered), has_header=False)
        # A single object that holds lists or objects is a whole graph, or a table stored column by column.
        if kinds != {dict} or (len(records) == 1 and {list, dict} & set(map(type, records[0].values()))):
            raise InvalidDataError(
                f"{path.name} must hold one JSON object for each row, keyed by column. Export it with "
                "DataFrame.to_json(orient='records'), or a graph with networkx.write_graphml."
            )
        return Table.of_records(path.name, records)


def _record(line: str, where: str) -> object:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        raise InvalidDataError(
            f"{where} is not JSON ({error.msg}). Write one whole object a line."
        ) from error
