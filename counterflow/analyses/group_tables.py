"""Reading a user's table of groups or of pairs. The client reads groups too, so this needs no PyTorch."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Mapping
from io import StringIO
from pathlib import Path
from typing import Any

from counterflow.errors import InvalidRequestError, quote
from counterflow.queries import as_id

GroupSource = str | Path | Mapping[str, Mapping[Any, Any]]
"""A file, or what one holds: for each column, each node id's value."""
GroupTable = dict[str, dict[str, str]]
"""For each column, each node id's value as text. A blank is empty."""

_ID_COLUMNS = ("node_id", "id")
_DELIMITERS = ",;\t|"
_BLANKS = {"none", "nan", "<na>", "nat"}
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}([.,][0-9]{3})+")
_DECIMAL_COMMA = re.compile(r"-?[0-9]+,[0-9]+")


def read_groups(source: GroupSource) -> GroupTable:
    """Read groups from a delimited file with a header, or bring those of a mapping into the same form."""
    if isinstance(source, str | Path):
        return _from_file(Path(source))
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


def read_pairs(path: Path) -> list[tuple[str, str]]:
    """Read the columns `source` and `target` of a delimited file with a header."""
    name, rows, _ = _rows(path)
    header = [cell.casefold() for cell in rows[0][1]] if rows else []
    if header.count("source") != 1 or header.count("target") != 1:
        raise InvalidRequestError(f"{name} needs a header with the columns 'source' and 'target'.")
    pairs = []
    for line, row in rows[1:]:
        if len(row) != len(header):
            raise InvalidRequestError(
                f"{name}, line {line}: It has {len(row)} cells, and the header {len(header)}."
            )
        pairs.append((row[header.index("source")], row[header.index("target")]))
    return pairs


def _rows(path: Path) -> tuple[str, list[tuple[int, list[str]]], str]:
    """Return a file's quoted name, the rows that are not blank with their line numbers, and its delimiter."""
    name, text = quote(str(path), 300), _decoded(path).lstrip("\r\n")
    first_line = re.sub(r'"[^"]*"', "", text).partition("\n")[0]
    # A comma may be part of a name, where another mark separates the cells.
    delimiter = max(
        _DELIMITERS, key=lambda mark: (mark != "," and mark in first_line, first_line.count(mark))
    )
    reader = csv.reader(StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
    except csv.Error as error:
        raise InvalidRequestError(
            f"{name}, line {reader.line_num}: {error}. Check its quotation marks."
        ) from error
    return name, rows, delimiter


def _from_file(path: Path) -> GroupTable:
    name, rows, delimiter = _rows(path)
    if len(rows) < 2 or len(header := rows[0][1]) < 2:
        raise InvalidRequestError(
            f"{name} needs a header, and rows with a node's id and its groups, such as 'id,sex' and '7,F'."
        )
    for column, count in Counter(filter(None, header)).most_common(1):
        if count > 1:
            raise InvalidRequestError(f"{name} has {count} columns called {quote(column)}. Rename one.")
    folded = [column.casefold() for column in header]
    key = next((folded.index(column) for column in _ID_COLUMNS if column in folded), 0)
    if not header[key]:
        raise InvalidRequestError(
            f"The first column of {name} has no name, and may only number the rows. "
            "Call the column of ids 'id'."
        )
    by_id: dict[str, list[str]] = {}
    for line, row in rows[1:]:
        if any(row[len(header) :]):
            raise InvalidRequestError(f"{name}, line {line}: There are more cells than the header has names.")
        row += [""] * (len(header) - len(row))
        if not (node := row[key]) or node in by_id:
            fault = f"{quote(node)} is repeated. Give each node one row" if node else "is blank"
            raise InvalidRequestError(
                f"{name}, line {line}: In the column {quote(header[key])}, the id {fault}."
            )
        by_id[node] = row
    return {
        column: dict(zip(by_id, _with_points([row[place] for row in by_id.values()], delimiter), strict=True))
        for place, column in enumerate(header)
        if column and place != key
    }


def _with_points(cells: list[str], delimiter: str) -> list[str]:
    """Write a semicolon file's decimal commas as points. If every mark may part thousands, they stay text."""
    if delimiter != ";":
        return cells
    if all(_THOUSANDS.fullmatch(cell) for cell in cells if "," in cell or "." in cell):
        return [cell.replace(".", ",") for cell in cells]
    return [cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell for cell in cells]


def _decoded(path: Path) -> str:
    try:
        content = path.read_bytes()
        return content.decode(
            "utf-16" if content[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig"
        )
    except OSError as error:
        raise InvalidRequestError(f"Cannot read {quote(str(path), 300)}: {error.strerror}.") from error
    except UnicodeError as error:
        raise InvalidRequestError(
            f"{quote(str(path), 300)} is not UTF-8 text. Save it as 'CSV UTF-8'."
        ) from error
