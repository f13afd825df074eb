"""From the rows of a text file or a sheet to a table: where it starts, and which rows are not data."""

import csv
import re
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import IO

import numpy as np
import pyarrow as pa

from counterflow.errors import InvalidDataError, quote
from training.sources import limits
from training.sources.names import key
from training.sources.table import Table, counted

Header = Sequence[Collection[str]]
"""Groups of names, as `names.key` spells them. A row is the header if it has a name from each group."""
Rows = Iterator[tuple[int, list[str]]]

_HEAD = 200
_DETAILS = 10
_CELLS_PER_CHUNK = 2**19
# In order of preference: a line of `1;0,5` is separated by its semicolon.
_DELIMITERS = "\t;|,"
_DELIMITER = re.compile(f"[{_DELIMITERS}]")
# What stands in quotation marks, brackets or the braces of NetworkX's edge lists separates nothing.
_ENCLOSED = re.compile(r'"[^"]*"|{[^{}]*}|\([^()]*\)')
_REMARK = re.compile(r"\s*($|[#%]+(\s|$)|```|sep=.$)")
_NOTE = "a single field, left out"
_COMMENT = "a comment sign in front, left out"
_REPEAT = "the header again, left out"


def from_text(stream: IO[str], name: str, header: Header, max_rows: int) -> Table:
    _check_length(stream, name, max_rows)
    lines = _lines(stream, name)
    head = list(islice(lines, _HEAD))
    outline = [_ENCLOSED.sub(lambda text: re.sub(r"\W", "_", text[0]), line) for line in head]
    if _mixes_blanks(outline):
        outline = [line.replace("\t", " ") for line in outline]
    start, has_header = _start(_rough_cells(outline), header)
    delimiter = _delimiter(outline[start:])
    body: Iterable[str] = chain(head[start:], lines)
    if delimiter == " ":
        body = (line.replace("\t", " ").rstrip() + "\n" for line in body)
    rows = _parse(body, start, delimiter, name)
    first = list(islice(rows, _HEAD))
    if shifted := _has_row_names([row for _, row in first if row], head[start : start + 2], delimiter):
        first[0][1].insert(0, "")
    table = _collect(chain(first, rows), name, "line", has_header, max_rows)
    remarks = (f"{name}: the header is one field short, so each row's first is read as its name, as in R.",)
    table = replace(table, delimiter=delimiter, warnings=remarks * shifted + table.warnings)
    return _finish(table, head[:start], has_header)


def from_cells(cells: Iterable[list[str]], name: str, header: Header, max_rows: int) -> Table:
    rows = iter(cells)
    head = list(islice(rows, _HEAD))
    start, has_header = _start(head, header)
    table = _collect(enumerate(chain(head[start:], rows), start + 1), name, "row", has_header, max_rows)
    return _finish(table, [" ".join(row) for row in head[:start]], has_header)


def holds_header(cells: Iterable[list[str]], header: Header) -> bool:
    return _start(list(islice(cells, _HEAD)), header)[1]


def _check_length(stream: IO[str], name: str, max_rows: int) -> None:
    """Refuse far sooner than parsing would. Only up to the first quotation mark is every line a row."""
    lines = 0
    while (block := stream.read(2**20)) and '"' not in block:
        lines += block.count("\n") - block.count("\n\n")
        limits.check(lines - _HEAD, max_rows, "rows", name)
    stream.seek(0)


def _lines(stream: IO[str], name: str) -> Iterator[str]:
    line = stream.readline(limits.MAX_LINE + 1) or "\n"
    while line:
        if len(line) > limits.MAX_LINE:
            limits.check(len(line), limits.MAX_LINE, "characters on one line", name)
        yield line
        line = stream.readline(limits.MAX_LINE + 1)


def _mixes_blanks(lines: Sequence[str]) -> bool:
    """Whether the lines have as many fields as each other only if tabs and spaces both separate them."""
    lines = [line.strip() for line in lines if not _REMARK.match(line)]
    return len({len(line.split()) for line in lines}) == 1 < len({line.count("\t") for line in lines})


def _rough_cells(lines: Sequence[str]) -> list[list[str]]:
    """Cells before the delimiter is known: good enough to see where the table starts."""
    delimited = [bool(_DELIMITER.search(line)) for line in lines if not _REMARK.match(line)]
    if any(delimited[:1]) or 3 * sum(delimited) >= len(delimited):
        return [_DELIMITER.split(line) for line in lines]
    return [[] if _REMARK.match(line) else line.split() for line in lines]


def _start(head: Sequence[list[str]], header: Header) -> tuple[int, bool]:
    """The position of the header and True, or else that of the first row of the table and False."""
    filled = [[cell.strip() for cell in row if cell.strip()] for row in head]
    named = [position for position, cells in enumerate(filled) if header and _is_header(cells, header)]
    # Details above the table, as in `Subject,Sales`, may hold such a name too, but are narrower.
    # So may a title, which is wider if spaces separate the fields.
    near = [position for position in named if position < named[0] + _DETAILS]
    widths = Counter(len(row) for row in reversed(head) if row)
    fitting = [position for position in near if len(head[position]) <= widths.most_common(1)[0][0] + 1]
    best = max(
        fitting or near,
        key=lambda position: len(filled[position]) + (not head[position][0].strip()),
        default=None,
    )
    if best is not None and (len(filled[best]) > 1 or best == 0):
        return best, True
    remarks = ("#", "%", "```", "sep=")
    ranks = [(bool(cells) and not cells[0].startswith(remarks), len(cells) > 1) for cells in filled]
    return ranks.index(max(ranks)) if ranks else 0, False


def _is_header(cells: Sequence[str], header: Header) -> bool:
    keys = {key(cell) for cell in cells if len(cell) < 200 and cell.strip("0123456789.,-")}
    return not any(keys.isdisjoint(group) for group in header)


def _delimiter(lines: Sequence[str]) -> str:
    """That of the first line. A mark that stands in no other line is part of a column's name."""
    first, *rest = lines
    marks = [mark for mark in _DELIMITERS if mark in first and any(mark in line for line in rest)]
    sniffer = csv.Sniffer()
    sniffer.preferred = [*_DELIMITERS, " "]
    try:
        sample = first.strip(" \n")[:10_000].replace("'", "_")
        return sniffer.sniff(sample, "".join(marks) or _DELIMITERS + " ").delimiter
    except csv.Error:  # A single column.
        return "\t"


def _parse(lines: Iterable[str], skipped: int, delimiter: str, name: str) -> Rows:
    csv.field_size_limit(limits.MAX_LINE)
    read = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    last, line, width = "", skipped + 1, 0
    reader = read(((last := text) for text in lines), strict=True)
    while True:
        try:
            for row in reader:
                yield line, row
                line, width = skipped + reader.line_num + 1, width or len(row)
            return
        except csv.Error as error:
            # A field such as `"Good" enough` does no harm if its line still has every field.
            row = next(read([last]))
            if skipped + reader.line_num > line or len(row) != width:
                raise InvalidDataError(
                    f"{name}, line {line}: a quotation mark is not closed, or text follows it. "
                    "Put the whole field in quotation marks, and double those inside it."
                ) from error
            yield line, row
            line += 1


def _has_row_names(rows: Sequence[list[str]], lines: Sequence[str], delimiter: str) -> bool:
    """R's `write.table` starts each row with a name, quoted or counted from 1, that the header lacks."""
    names = [row[0] for row in rows[1:]]
    quoted = all(line.startswith('"') for line in lines) and len(set(names)) == len(names)
    numbered = delimiter.isspace() and names == [str(number) for number in range(1, len(rows))]
    return (
        {len(row) - len(rows[0]) for row in rows[1:]} == {1}
        and (quoted or (numbered and rows[0][0][:1].isalpha()))
        and any(row[-1] for row in rows[1:])
    )


def _collect(rows: Rows, name: str, unit: str, has_header: bool, max_rows: int) -> Table:
    """Gather the rows in Arrow chunks, so that few Python strings are alive at a time."""
    chunks: list[pa.Array] = []
    cells: list[str] = []
    places = array("q")
    odd: dict[str, list[int]] = {}
    width, header = 0, None
    for place, row in rows:
        if row == header:
            odd.setdefault(_REPEAT, []).append(place)
            continue
        # An ordinary row passes this test, and costs nothing more.
        if len(row) != width or not row or row[0][:1] in "#% \t\xa0":
            if not "".join(row).strip():
                continue
            if width and _is_comment(row, width):
                if len(row) == width and has_header:
                    odd.setdefault(_COMMENT, []).append(place)
                continue
            if not width:
                width, header = len(row), row if has_header else None
            limits.check(width, limits.MAX_FEATURES, "columns", name)
            if fault := _fault(row, width, has_header, f"{name}, {unit} {place}"):
                odd.setdefault(fault, []).append(place)
            if fault == _NOTE:
                continue
            row = (row + [""] * width)[:width]
        cells += row
        places.append(place)
        if len(cells) >= _CELLS_PER_CHUNK:
            chunks.append(pa.array(cells, pa.large_string()))
            cells.clear()
            limits.check(len(places) - 1, max_rows, "rows", name)
            limits.check(len(places) * width, limits.MAX_VALUES, "values", name)
    if not places:
        raise InvalidDataError(f"{name} has no rows. Export it again.")
    chunks.append(pa.array(cells, pa.large_string()))
    warnings = (
        f"{name}: {counted(len(found), unit)} with {fault}, such as {unit} {found[0]}."
        for fault, found in odd.items()
    )
    return Table(
        name=name,
        columns=_columns(chunks, width),
        places=np.asarray(places),
        unit=unit,
        has_header=False,
        warnings=tuple(warnings),
    )


def _columns(chunks: list[pa.Array], width: int) -> dict[str, pa.ChunkedArray]:
    """Cut chunks of whole rows into columns, letting go of each chunk as it is used."""
    columns: list[list[pa.Array]] = [[] for _ in range(width)]
    while chunks:
        chunk = chunks.pop(0)
        for position, column in enumerate(columns):
            column.append(chunk.take(np.arange(position, len(chunk), width)).cast(pa.string()))
    return {str(position): pa.chunked_array(column) for position, column in enumerate(columns, 1)}


def _is_comment(row: list[str], width: int) -> bool:
    """A row such as `#python,#java` that fits the table is data."""
    first = row[0].strip()
    return first.startswith(("#", "%")) and (len(row) != width or bool(_REMARK.match(first)))


def _fault(row: list[str], width: int, has_header: bool, where: str) -> str | None:
    if len(row) == 1 and width > 1:
        return _NOTE
    if len(row) < width:
        return "too few fields, filled up with missing values" if has_header else None
    surplus = "".join(row[width:]).strip()
    if not surplus or (surplus.startswith("#") and not has_header):
        return None
    if has_header:
        raise InvalidDataError(
            f"{where} has {len(row)} fields, but the header has {width}. "
            "Name every column, and put quotation marks around a value that holds the separator."
        )
    return "more fields than the first, cut short"


def _finish(table: Table, above: Sequence[str], has_header: bool) -> Table:
    """Name the columns, and tell of anything above the table that was not plainly a remark."""
    if skipped := [
        line.strip() for line in above if not _REMARK.match(line) and line.strip(_DELIMITERS + " \n")
    ]:
        count = counted(len(skipped), table.unit)
        warning = f"{table.name}: {count} above the table, left out, such as {quote(skipped[0])}."
        table = replace(table, warnings=(warning, *table.warnings))
    return table.with_header() if has_header else table
