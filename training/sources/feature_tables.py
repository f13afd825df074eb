"""Numeric features in a table of their own."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from counterflow.errors import InvalidDataError, quote
from training.sources import limits, names
from training.sources.links import locate
from training.sources.nodes import read_ids
from training.sources.numbers import Numbers
from training.sources.options import SourceOptions
from training.sources.table import Table, counted
from training.sources.tables import read_table


def read_feature_table(
    path: Path, options: SourceOptions, ids: Sequence[str], warnings: list[str]
) -> tuple[np.ndarray, list[str] | None]:
    """The values, joined by id or else in the nodes' order, and the columns' names if there is a header."""
    id_names = {names.key(options.id or "id")}.union(*names.IDS)
    table = read_table(path, header=[id_names], encoding=options.encoding, max_rows=limits.MAX_NODES)
    warnings.extend(table.warnings)
    if len(table) == len(ids) + 1:
        table = table.with_header()
    known = pa.chunked_array([ids], pa.large_string())
    id_column = names.usual([id_names], table.names, "--id", path.name)
    if id_column is None and (locate(known, table.text(table.names[0])) >= 0).all():
        id_column = table.names[0]
    columns = [name for name in table.names if name != id_column and not names.id_like(name)]
    x = number_columns(table, columns, options.decimal)
    if id_column:
        rows = locate(known, read_ids(table, id_column))
        if (absent := rows < 0).any():
            raise InvalidDataError(
                f"{path.name} has no row for {counted(absent.sum(), 'node')}, such as "
                f"{quote(ids[int(absent.argmax())])}. Give one for each node."
            )
        if len(table) > len(ids):
            warnings.append(f"{path.name}: {counted(len(table) - len(ids), 'unknown node')} left out.")
        x = x[rows]
    return x, columns if table.has_header else None


def number_columns(table: Table, columns: Sequence[str], decimal: str | None) -> np.ndarray:
    """Columns that must all be numbers, (R, len(columns)), with NaN in the gaps."""
    x = np.empty((len(columns), len(table)))
    numbers = Numbers(table, decimal)
    for position, name in enumerate(columns):
        x[position], other = numbers.read(name)
        if other.any():
            row = int(other.argmax())
            raise InvalidDataError(
                f"{table.where(row)}: {quote(table.text(name)[row].as_py())} in column {quote(name)} is not "
                "a number. Correct it, or put the column in a node table, which may hold text."
            )
    return x.T
