"""Delimited text. Arrow splits it into cells; this says which mark separates them, and where they start."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from counterflow.errors import InvalidDataError
from counterflow.support.tables import limits
from counterflow.support.tables.files import open_text
from counterflow.support.tables.rows import HEAD, REMARK, Header, Rows, find_start, tabulate
from counterflow.support.tables.table import Table, mask, matches

# In order of preference: a line of `1;0,5` is separated by its semicolon.
_DELIMITERS = "\t;|, "
_QUOTED = r'"(?:[^"]|"")*"'
# What stands in quotation marks, brackets or the braces of NetworkX's edge lists separates nothing.
_ENCLOSED = re.compile(r'(?<![^\s,;|])(?:"[^"]*")+|{[^{}\n]*}|\([^()\n]*\)|\[[^\[\]\n]*\]')
WHOLE_LINES = "\x1f"
"""A delimiter for files of one column."""
_BLOCK = 2**18


def from_text(
    text: bytearray, name: str, header: Header, delimiter: str | None, ragged: bool, line: int
) -> Table:
    """Split text into a table. The user's `delimiter` is used only if the text holds it."""
    head = "\n".join(text[: text.find(b"\n", _BLOCK) + 1 or None].decode().split("\n", HEAD)[:HEAD])
    outline = _ENCLOSED.sub(lambda found: re.sub(r"[\s,;|]", "_", found[0]), head).split("\n")
    marks = delimiter if delimiter and (delimiter in head or delimiter == WHOLE_LINES) else _DELIMITERS
    mark = max(marks, key=lambda mark: _fit(_sketch(outline, mark), header))
    sketch = _sketch(outline, mark)
    start, has_header = find_start(sketch, header)
    above = head[: sum(len(line) + 1 for line in outline[:start])]
    del text[: len(above.encode())]
    first = head[len(above) :][: len(outline[start])].encode() + b"\n"
    if shifted := _has_row_names([row for row in sketch[start:] if any(row)], mark):
        first, text = (f'""{mark}'.encode() + part for part in (first, text))  # type: ignore[assignment]
    line += above.count("\n")
    quoted = b'"' in text
    body = _normalised(_with_literal_quotes(text) if quoted and mark == "\t" else text, mark, name, line)
    wider = _parse(_normalised(first, mark), mark, 1)[1]
    width = wider[0].actual_columns if wider else 1
    # A hub's line of an adjacency list must not widen every other line.
    width = 2 if ragged and not has_header and width > 100 else width
    limits.check(width, limits.MAX_FEATURES, "columns", name)
    limits.check(width * text.count(b"\n"), limits.MAX_VALUES, "values", name)
    rows = _split(body, mark, width, line, multiline=quoted)
    spans_lines = quoted and text.count(b"\n") > len(rows.even) + len(rows.uneven)
    if spans_lines and (swallowing := _swallowing_line(rows, mark)):
        raise _open_quote(name, swallowing)
    table = tabulate(rows, name, "line", above.splitlines(), has_header, ragged)
    remarks = (f"{name}: the header is one field short, so each row's first is read as its name, as in R.",)
    return replace(table, delimiter=mark, warnings=remarks * shifted + table.warnings)


def read_text(files: list[Path], encoding: str, name: str, max_rows: int, skip: int) -> bytearray:
    """Join the files' text as UTF-8, and refuse too many rows far sooner than parsing would.

    Lines are counted only up to the first quotation mark, after which a row may span several.
    """
    text, rows, quoted = bytearray(), 0, False
    for file in files:
        with open_text(file, encoding) as stream:
            for _ in range(skip):
                stream.readline()
            while block := stream.read(_BLOCK) + stream.readline(limits.MAX_LINE):
                lines, quoted = block.split("\n"), quoted or '"' in block
                limits.check(max(map(len, lines)) + 1, limits.MAX_LINE, "characters on one line", name)
                rows += 0 if quoted else len(lines) - lines.count("")
                limits.check(rows - HEAD, max_rows, "rows", name)
                text += block.encode()
        text += b"" if text.endswith(b"\n") else b"\n"
    return text


def _sketch(outline: list[str], mark: str) -> list[list[str]]:
    """Split the first lines roughly, well enough to see where the table starts."""
    if mark != " ":
        return [line.split(mark) for line in outline]
    return [
        [] if REMARK.match(line) else re.sub(r" (?<=[;|,] ) *| +(?=[;|,])", "", line).split()
        for line in outline
    ]


def _fit(sketch: list[list[str]], header: Header) -> tuple[bool, int]:
    """Whether a delimiter shows a header that suits the rows, and how many of them it makes equally wide."""
    start, named = find_start(sketch, header)
    widths = Counter(len(row) for row in sketch[start:] if row and not REMARK.match(" ".join(row[:2])))
    wide = sum(count for width, count in widths.items() if width > 1)
    alone = len(sketch[start]) == 1 and not re.search(r"[\t;|,]", sketch[start][0])
    named = named and (alone or (len(sketch[start]) > 1 and 3 * (wide - 1) >= widths.total() - 1))
    even = max((count for width, count in widths.items() if width > 1 or named), default=0)
    return named, even


def _has_row_names(rows: list[list[str]], mark: str) -> bool:
    """Whether each row starts with a name that the header lacks, as R's `write.table` writes."""
    if {len(row) - len(rows[0]) for row in rows[1:]} != {1} or not any(row[-1] for row in rows[1:]):
        return False
    corner, *names = (row[0] for row in rows)
    quoted = corner[:1] == names[0][:1] == '"' and len(set(names)) == len(names)
    return quoted or (mark.isspace() and corner[:1].isalpha() and names == [*map(str, range(1, len(rows)))])


def _normalised(text: bytes | bytearray, mark: str, name: str = "", line: int = 0) -> pa.Buffer:
    """Strip the blanks that align columns. With a `name`, a quotation mark left open is an error."""
    whole, sign = pa.scalar(memoryview(text), pa.large_binary()), rf"\x{ord(mark):02x}"
    if mark == " ":
        whole = pc.replace_substring(whole, "\t", " ")
        blanks = rf"(?m)(?:^|( )) *({_QUOTED})|^ +| +$|( ) +"
        whole = pc.replace_substring_regex(whole, blanks, r"\1\2\3")
    if b'"' in text:
        whole = pc.replace_substring_regex(whole, rf"(?m)(^|{sign}) *({_QUOTED})", r"\1\2")
        # Arrow would let the field swallow the lines below. `"Good" enough` on one line does no harm.
        field = rf'{_QUOTED} *|("([^"\n]|"")*")?[^"{sign}\n][^{sign}\n]*|'
        rest = pc.replace_substring_regex(whole, rf"\A(({field})[{sign}\n])*", "", max_replacements=1).as_py()
        if name and rest:
            raise _open_quote(name, line + text.count(b"\n") - rest.count(b"\n"))
    return whole.as_buffer()


def _open_quote(name: str, line: int) -> InvalidDataError:
    return InvalidDataError(
        f"{name}, line {line}: a quotation mark is not closed in its row, or text follows it. "
        "Put the whole field in quotation marks, and double those inside it."
    )


def _with_literal_quotes(text: bytearray) -> bytes | bytearray:
    """Keep as text a quotation mark that its field does not close, if every line is a whole row."""
    whole = pa.scalar(memoryview(text), pa.large_binary())
    lines = pc.split_pattern(whole, "\n").values
    tabs = pc.count_substring(lines, "\t").to_numpy()
    whole_rows = (tabs == tabs[0]) | ((tabs == tabs[0] + 1) & mask(pc.ends_with(lines, "\t")))
    if not tabs[0] or not (whole_rows | mask(pc.equal(pc.binary_length(lines), 0))).all():
        return text
    return pc.replace_substring_regex(whole, r'(?m)(^|\t)"([^"\t\n]*)(\t|$)', r'\1"""\2"\3').as_py()


def _swallowing_line(rows: Rows, mark: str) -> int | None:
    """Find a row whose quotation marks enclose other rows.

    Each of its lines is as wide as the table and, in some column, has a number or another row's value.
    """
    even, width = rows.even, rows.even.num_columns
    sign = rf"\x{ord(mark):02x}"
    joins = np.any([matches(cells, rf"(?s)\n.*{sign}|{sign}.*\n") for cells in even.columns], 0)
    suspects = zip(rows.places[joins].tolist(), *even.filter(joins).to_pydict().values(), strict=True)
    for place, row in sorted([*rows.uneven.items(), *((place, row) for place, *row in suspects)]):
        text = mark.join(cell if "\n" in cell else cell.replace(mark, "") for cell in row)
        lines = [line.split(mark) for line in text.split("\n") if line]
        if len(lines) > 1 and all(len(line) >= width and not any(line[width:]) for line in lines):
            for known, cells in zip(even.columns, map(pa.array, zip(*lines, strict=False)), strict=False):
                recurs = mask(pc.is_in(cells, known)) & matches(cells, ".")
                if (recurs | matches(cells, r"^-?[\d.]+$")).all():
                    return int(place)
    return None


def _parse(text: pa.Buffer | bytes, mark: str, width: int) -> tuple[pa.Table, list[csv.InvalidRow]]:
    """Parse the rows of `width` fields as strings, and return the others unsplit."""
    names, others = [str(position) for position in range(1, width + 1)], []

    def set_aside(row: csv.InvalidRow) -> str:
        others.append(row)
        return "skip"

    reading = csv.ReadOptions(use_threads=False, block_size=4 * limits.MAX_LINE, column_names=names)
    parsing = csv.ParseOptions(
        delimiter=mark, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
    )
    as_strings = csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    return csv.read_csv(pa.BufferReader(text), reading, parsing, as_strings), others


def _split(text: pa.Buffer, mark: str, width: int, line: int, multiline: bool) -> Rows:
    even, others = _parse(text, mark, width)
    heights = np.ones(len(even) + len(others), np.int64)
    positions = np.delete(np.arange(len(heights)), [row.number - 1 for row in others])
    by_width = defaultdict(list)
    for row in others:
        heights[row.number - 1] += row.text.count("\n")
        by_width[row.actual_columns].append(row)
    for cells in even.columns if multiline else ():
        heights[positions] += pc.count_substring(cells, "\n").to_numpy()
    places, uneven = line + heights.cumsum() - heights, dict[int, list[str]]()
    for count, rows in by_width.items():
        columns = _parse("".join(f"{row.text}\n" for row in rows).encode(), mark, count)[0].to_pydict()
        uneven |= {
            int(places[row.number - 1]): cells for row, *cells in zip(rows, *columns.values(), strict=True)
        }
    return Rows(even, places[positions], uneven)
