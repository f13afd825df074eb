"""From an edge table to links between node positions."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from counterflow.errors import InvalidDataError, quote
from counterflow.graph import undirected
from training.sources import names
from training.sources.numbers import mask
from training.sources.options import SourceOptions
from training.sources.rows import Header
from training.sources.table import Table, counted

_FLOAT = r"^[0-9]+(\.[0-9]*([eE][+-]?[0-9]+)?|[eE][+-][0-9]+|,00?)$"
_SPARE_COLUMNS = 12


def edge_header(options: SourceOptions) -> Header:
    """The names by which an edge table's header is known. A number is a position, and names nothing."""
    ends = ((options.edge_source, names.SOURCES), (options.edge_target, names.TARGETS))
    return [{names.key(name)} if name and not name.isdigit() else usual for name, usual in ends]


def locate(cells: pa.ChunkedArray, ids: pa.ChunkedArray) -> np.ndarray:
    """Each cell's position among `ids`, or -1. `8.38e+02` and `838` are one id, but `007` and `7` are not."""
    found = pc.index_in(cells, ids).fill_null(-1).to_numpy().astype(np.int64)
    if len(lost := np.flatnonzero(found < 0)):
        found[lost] = pc.index_in(_as_integers(cells.take(lost)), _as_integers(ids)).fill_null(-1).to_numpy()
    return found


def _as_integers(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """The cells, with each whole number that is written as a float respelt as an integer."""
    floats = pc.if_else(pc.match_substring_regex(cells, _FLOAT), cells, None)
    values = mask(pc.replace_substring(floats, ",", ".").cast(pa.float64()))
    whole = (values < 2**53) & (values == np.trunc(values))
    return pc.if_else(whole, pa.array(np.where(whole, values, 0).astype(np.int64)).cast(cells.type), cells)


def shares_found(ids: pa.ChunkedArray, table: Table) -> dict[str, float]:
    """For each column of an edge table, about what share of its cells are among `ids`."""
    sample = table.sample()
    return {name: (locate(sample.text(name), ids) >= 0).sum() / max(len(sample), 1) for name in sample.names}


def find_ends(table: Table, ids: pa.ChunkedArray, options: SourceOptions) -> Table:
    """The table's two columns of ends, without its header, if it has one."""
    # Positions count from 1, so a column called 0 is one of pandas' own.
    if not table.has_header and ("0" in (options.edge_source, options.edge_target) or _has_names(table, ids)):
        table = table.with_header()
    flags = (
        ("--edge-source", options.edge_source, names.SOURCES),
        ("--edge-target", options.edge_target, names.TARGETS),
    )
    ends = [_end(table, wanted, usual, flag) for flag, wanted, usual in flags]
    warnings = [*table.warnings]
    if None in ends:
        others = _likely_ends(
            table, [name for name in table.names if name not in ends], ids, ends.count(None)
        )
        ends = [end or others.pop(0) for end in ends]
        if not table.has_header and table.delimiter == "," and table.row(0) == ["0", "1"]:
            warnings.append(
                f"{table.where(0)} is read as a link between 0 and 1. If it is a header, as pandas writes, "
                "say so with --edge-source 0 --edge-target 1."
            )
    source, target = map(str, ends)
    warnings.extend(_unused(table, [name for name in table.names if name not in ends]))
    columns = {"source": table.text(source), "target": table.text(target)}
    return replace(table, columns=columns, warnings=tuple(warnings))


def _likely_ends(table: Table, free: list[str], ids: pa.ChunkedArray, count: int) -> list[str]:
    """`count` columns that name nodes: the only such ones or, without a header, the first."""
    free = [name for name in free if not name.startswith("unnamed ")]
    if len(free) > count and (table.has_header or len(free) <= _SPARE_COLUMNS):
        shares = shares_found(ids, table)
        naming = [name for name in free if shares[name] > (0.5 if table.has_header else 0)]
        free = naming if table.has_header or len(naming) >= count else free
    if len(free) < count or (len(free) > count and (table.has_header or _is_doubtful(table, ids))):
        raise InvalidDataError(
            f"Cannot tell which two columns of {table.name} are the ends of a link. It has "
            f"{names.listed(table.names)}. Give one link a row, and name them with --edge-source and "
            "--edge-target."
        )
    return free


def _is_doubtful(table: Table, ids: pa.ChunkedArray) -> bool:
    """Whether a table without a header may be an adjacency matrix, or have row numbers before the ends."""
    if len(table.names) > _SPARE_COLUMNS or len(table) == len(table.names) == len(ids) > 3:
        return True
    counts = table.slice(0, 10).text("1").to_pylist() in ([*map(str, range(n, n + 10))] for n in (0, 1))
    second, third = (table.sample().text(name) for name in "23")
    # Weights may be small whole numbers, and so node ids too, but they vary far less than an end does.
    return counts and min(locate(third, ids)) >= 0 and 4 * len(third.unique()) > len(second.unique())


def _unused(table: Table, columns: list[str]) -> Iterator[str]:
    filled = {name: mask(pc.not_equal(table.text(name), "")) for name in columns if not names.is_index(name)}
    if unused := [name for name in filled if filled[name].any()]:
        # Weights are what a user would most expect to count.
        shown = next((name for name in unused if names.key(name) == "weight"), unused[0])
        row = int(filled[shown].argmax())
        yield (
            f"Links have no weight or direction here, so {table.name} has unused columns: "
            f"{names.listed(unused)} ({counted(filled[shown].sum(), 'value')} in {quote(shown)}, such as "
            f"{quote(table.text(shown)[row].as_py())} in {table.unit} {table.places[row]})."
        )


def _end(table: Table, wanted: str | None, usual: set[str], flag: str) -> str | None:
    if wanted is None:
        return names.usual([usual], table.names, flag, table.name)
    positions = {str(position): name for position, name in enumerate(table.names, 1)}
    if wanted not in table.names and wanted in positions:
        return positions[wanted]
    return names.named(wanted, table.names, flag, table.name)


def _has_names(table: Table, ids: pa.ChunkedArray) -> bool:
    """A first row is a header if it names no node and holds no number, or has pandas' empty corner."""
    cells = pa.chunked_array([table.row(0)], ids.type)
    numeric = pc.any(pc.match_substring_regex(cells, r"^[-+]?[0-9][-+0-9.,eE]*$")).as_py()
    return cells[0].as_py() == "" or not (numeric or (locate(cells, ids) >= 0).any())


def read_links(ends: Table, ids: pa.ChunkedArray, warnings: list[str]) -> np.ndarray:
    """The distinct links of what `find_ends` returned, (2, E)."""
    both = pa.chunked_array(ends.columns["source"].chunks + ends.columns["target"].chunks, ids.type)
    pairs = locate(both, ids).reshape(2, -1)
    known = np.minimum(*pairs) >= 0
    if len(ends) and not known.any():
        raise InvalidDataError(
            f"No link joins two known nodes: {ends.where(0)} has {names.listed(ends.row(0))}, but the "
            f"nodes' ids are {names.listed(ids[:3].to_pylist())}, … Name the right columns with --id, or "
            "with --edge-source and --edge-target. Ids are text, so 007 is not 7."
        )
    warnings.extend([*ends.warnings, *_left_out(ends, pairs, known, len(ids))])
    if 2 * known.sum() < len(known):
        warnings.append(
            "Most links name an unknown node. If the ids are in another column, name it with --id."
        )
    return undirected(pairs[:, known], len(ids))


def _left_out(ends: Table, pairs: np.ndarray, known: np.ndarray, nodes: int) -> Iterator[str]:
    loops = known & (pairs[0] == pairs[1])
    keys = np.minimum(*pairs) * nodes + np.maximum(*pairs)
    repeats = known & ~loops & pd.Index(keys).duplicated()
    faults = (
        ("link", " to an unknown node", ~known),
        ("self-loop", "", loops),
        ("duplicate link", " (in either direction)", repeats),
    )
    for noun, detail, found in faults:
        if found.any():
            row = int(found.argmax())
            yield (
                f"{counted(found.sum(), noun)}{detail} left out, such as "
                f"{' – '.join(map(quote, ends.row(row)))} ({ends.where(row)})."
            )
