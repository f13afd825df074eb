"""Reading a user's table of groups. The client reads groups too, so this needs no PyTorch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from counterflow.errors import InvalidRequestError
from counterflow.queries import as_id

GroupSource = str | Path | Mapping[str, Mapping[Any, Any]]
"""A file, or what one holds: for each column, each node id's value."""
GroupTable = dict[str, dict[str, str]]
"""For each column, each node id's value as text. A blank is empty."""

_BLANKS = {"none", "nan", "<na>", "nat"}


def read_groups(source: GroupSource) -> GroupTable:
    """Read groups from a table with a header, or bring those of a mapping into the same form."""
    if isinstance(source, str | Path):
        from counterflow.analyses.table_files import read_group_file  # PyArrow is slow to import.

        return read_group_file(Path(source))
    try:
        return {
            str(name): {str(as_id(node)): _text(value) for node, value in column.items()}
            for name, column in source.items()
        }
    except AttributeError:
        raise InvalidRequestError(
            """'groups' must be a file, or each column's values by node id, as in {"sex": {"7": "F"}}."""
        ) from None


def _text(value: object) -> str:
    """Write a value as a cell. None, NaN and pandas' blanks are empty, but the text "None" is not."""
    text = str(value).strip()
    return "" if not isinstance(value, str) and text.lower() in _BLANKS else text
