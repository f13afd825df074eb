"""Reading a user's file of groups or of pairs, as training reads its tables."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from counterflow.errors import InvalidDataError, InvalidRequestError
from counterflow.support.tables import limits, names
from counterflow.support.tables.categories import read_categories
from counterflow.support.tables.formats import read_table
from counterflow.support.tables.ids import CODE, read_ids
from counterflow.support.tables.margins import without_totals, without_units
from counterflow.support.tables.numbers import Numbers
from counterflow.support.tables.table import matches

_ID_COLUMNS = ({"node_id"}, {"id"})


def read_pairs(path: Path) -> list[tuple[str, str]]:
    """Read the columns `source` and `target` of a table with a header."""
    with _as_request_error():
        table = read_table(path, header=[{"source"}, {"target"}]).with_header()
        ends = [names.named(end, table.names, "--pairs", table.name) for end in ("source", "target")]
    _warn(table.warnings)
    return list(zip(*(table.text(end).to_pylist() for end in ends), strict=True))


def _warn(remarks: Iterable[str]) -> None:
    for remark in remarks:
        warnings.warn(remark, stacklevel=1)


@contextmanager
def _as_request_error() -> Iterator[None]:
    try:
        yield
    except InvalidDataError as error:
        flags = " No flag applies to this file: save it as 'CSV UTF-8'." * (" --" in str(error))
        raise InvalidRequestError(f"{error}{flags}") from error


def read_group_file(path: Path) -> dict[str, dict[str, str]]:
    """Read each column's value for each node id, as text."""
    with _as_request_error():
        table = read_table(path, header=[set().union(*_ID_COLUMNS)], max_rows=limits.MAX_NODES).with_header()
        if not len(table) or len(table.names) < 2:
            raise InvalidRequestError(
                f"{table.name} needs a header, and rows with a node's id and its groups, such as 'id,sex' "
                "and '7,F'."
            )
        key = names.usual(_ID_COLUMNS, table.names, "another name", table.name) or table.names[0]
        if key.startswith("unnamed "):
            raise InvalidRequestError(
                f"The first column of {table.name} has no name, and may only number the rows. "
                "Call the column of ids 'id'."
            )
        remarks = list(table.warnings)
        table = without_units(without_totals(table, None, remarks), [key], remarks)
        _warn(remarks)
        ids, numbers = read_ids(table, key).to_pylist(), Numbers(table)
        columns = [name for name in table.names if name != key and not name.startswith("unnamed ")]
        return {name: dict(zip(ids, _cells(numbers, name), strict=True)) for name in columns}


def _cells(numbers: Numbers, name: str) -> list[str]:
    """Write a column as training would read it: numbers plainly, and each category in one spelling."""
    text = numbers.table.text(name)
    try:
        values, other = numbers.read(name)
    except InvalidDataError:  # Numbers that may be read in two ways stay text, which no band can cut.
        return list(pc.replace_substring(text, ".", ",").to_pylist())
    if not (other.any() or np.isnan(values).all() or matches(text, CODE).any()):
        return ["" if np.isnan(value) else f"{value:.15g}" for value in values.tolist()]
    if len(pc.unique(text)) > limits.MAX_SPELLINGS:
        return list(text.to_pylist())
    found = read_categories(numbers.table, name, [])
    return [found.names[code] if code >= 0 else "" for code in found.codes.tolist()]
