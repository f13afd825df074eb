"""A table of timestamped edges."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from counterflow.dynamic.queries import MAX_WEIGHT
from counterflow.errors import InvalidDataError, quote
from counterflow.support.tables import names
from counterflow.support.tables.formats import Table, read_table
from counterflow.support.tables.numbers import Numbers
from training.dynamic.options import Reading

_USUAL = {
    "source": names.SOURCES,
    "target": names.TARGETS,
    "weight": {"weight", "rating", "score", "value", "amount", "sign"},
    "time": {"time", "timestamp", "date", "datetime", "created_at", "year"},
}
_UNWEIGHTED = ("source", "target", "time")
_REMEDY = "Name the columns with --columns SOURCE,TARGET,WEIGHT,TIME, where WEIGHT may be left out."


def read_edge_list(path: Path, reading: Reading, warn: Callable[[str], None]) -> pd.DataFrame:
    """Read the columns `source` and `target` (text), `weight` (by default 1) and `time` (UTC)."""
    given = [{names.key(name)} for name in reading.columns if not name.isdecimal()]
    table = read_table(path, header=given or [names.SOURCES, names.TARGETS], encoding=reading.encoding)
    columns = _columns(table, reading.columns)
    for warning in table.warnings:
        warn(warning)
    if unused := [name for name in table.names if name not in columns.values()]:
        warn(f"{table.name} has unused columns: {names.listed(unused)}. Choose others with --columns.")
    numbers = Numbers(table, reading.decimal)
    edges = pd.DataFrame({end: table.text(columns[end]).to_numpy() for end in ("source", "target")})
    for end in ("source", "target"):
        _require(table, columns[end], edges[end] != "", "a node's id")
    edges["time"] = _times(table, columns["time"], numbers)
    edges["weight"] = numbers.read(columns["weight"])[0] if "weight" in columns else 1.0
    if "weight" in columns:
        _require(
            table, columns["weight"], edges["weight"].abs() <= MAX_WEIGHT, f"a number within ±{MAX_WEIGHT:g}"
        )
    return edges


def _columns(table: Table, given: Sequence[str]) -> dict[str, str]:
    """Find the column for each role. Without a header they stand in the order of SNAP's files."""
    if given or (not table.has_header and len(table.names) in (3, 4)):
        places = {str(place): name for place, name in enumerate(table.names, start=1)}
        known = places | dict(zip(table.names, table.names, strict=True))
        found = [
            known.get(name) or names.named(name, table.names, "--columns", table.name)
            for name in given or places
        ]
        return dict(zip(_USUAL if len(found) == 4 else _UNWEIGHTED, found, strict=True))
    usual = {role: names.usual([tier], table.names, "--columns", table.name) for role, tier in _USUAL.items()}
    if missing := [role for role in _UNWEIGHTED if usual[role] is None]:
        raise InvalidDataError(
            f"Cannot tell which column of {table.name} is the {missing[0]}. It has "
            f"{names.listed(table.names)}. {_REMEDY}"
        )
    return {role: name for role, name in usual.items() if name is not None}


def _times(table: Table, column: str, numbers: Numbers) -> pd.DatetimeIndex:
    # Unix seconds from 1973 on. Smaller numbers, such as 2011 and 20110304, are ISO dates.
    seconds = numbers.read(column)[0]
    is_seconds = (seconds >= 1e8) & (seconds < 9e9)
    cells = pd.Series(table.text(column).to_numpy())
    # pandas would read "now" and "today" as dates.
    text = np.where(is_seconds | ~cells.str.match("[0-9]"), "", cells)
    written = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce").as_unit("us")
    counted = pd.to_datetime(np.where(is_seconds, seconds, np.nan), unit="s", utc=True).as_unit("us")
    times = counted.where(is_seconds, written)
    _require(table, column, times.notna(), "Unix seconds or a date such as 2024-03-31")
    return times


def _require(table: Table, column: str, good: np.ndarray | pd.Series, expected: str) -> None:
    if len(bad := np.flatnonzero(~good)):
        row = int(bad[0])
        raise InvalidDataError(
            f"{table.where(row)}: column {quote(column)} holds {quote(table.text(column)[row].as_py())}, not "
            f"{expected} ({len(bad):,} of {len(table):,} rows). Mend them, or choose other --columns."
        )
