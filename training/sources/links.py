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

_FLOAT = r"^[0-9]+(\.[0-9]*([eE][+-]?[0-9]+)?|[eE][+-][0-9]+)$"
_SAMPLE = 1000
_SPARE_COLUMNS = 10


def edge_header(options: SourceOptions) -> Header:
    """The names by which an edge table's header is known. A number is a position, and names nothing."""
    ends = ((options.edge_source, names.SOURCES), (options.edge_target, names.TARGETS))
    return [{names.key(name)} if name and not name.isdigit() else usual for name, usual in ends]


def locate(cells: pa.ChunkedArray, ids: pa.ChunkedArray) -> np.ndarray:
    """Each cell's position among `ids`, or -1. `8.38e+02` finds `838`, but `007` does not find `7`."""
    found = pc.index_in(cells, ids).fill_null(-1).to_numpy().astype(np.int64)
    lost = np.flatnonzero(found < 0)
    lost = lost[mask(pc.match_substring_regex(cells.take(lost), _FLOAT))]
    values = cells.take(lost).cast(pa.float64()).to_numpy()
    whole = (values < 2**53) & (values == np.trunc(values))
    if whole.any():
        spelt = pa.array(values[whole].astype(np.int64)).cast(ids.type)
        found[lost[whole]] = pc.index_in(spelt, ids).fill_null(-1).to_numpy()
    return found


def shares_found(ids: pa.ChunkedArray, table: Table) -> dict[str, float]:
    """For each column of an edge table, about what share of its cells are among `ids`."""
    head = table.slice(0, _SAMPLE)
    return {name: (locate(head.text(name), ids) >= 0).sum() / max(len(head), 1) for name in head.names}


def find_ends(table: Table, ids: pa.ChunkedArray, options: SourceOptions) -> Table:
    """The table's two columns of ends, without its header, if it has one."""
    if not table.has_header and _starts_with_names(table, ids):
        table = table.with_header()
    flags = (
        ("--edge-source", options.edge_source, names.SOURCES),
        ("--edge-target", options.edge_target, names.TARGETS),
    )
    ends = [_end(table, wanted, usual, flag) for flag, wanted, usual in flags]
    if None in ends:
        others = [name for name in table.names if name not in ends and not name.startswith("unnamed ")]
        if table.has_header and len(others) > ends.count(None):
            shares = shares_found(ids, table)
            others = [name for name in others if shares[name] >= 0.5]
        # Without a header the ends come first, unless so many columns suggest an adjacency matrix.
        spare = 0 if table.has_header else _SPARE_COLUMNS
        if not 0 <= len(others) - ends.count(None) <= spare:
            raise InvalidDataError(
                f"Cannot tell which two columns of {table.name} are the ends of a link. It has "
                f"{names.listed(table.names)}. Give one link a row, and name them with --edge-source and "
                "--edge-target."
            )
        ends = [end or others.pop(0) for end in ends]
    source, target = map(str, ends)
    unused = [
        name
        for name in table.names
        if name not in ends and pc.any(pc.not_equal(table.text(name), "")).as_py()
    ]
    warnings = table.warnings
    if unused:
        filled = pc.not_equal(table.text(unused[0]), "")
        row = pc.index(filled, True).as_py()
        warnings += (
            f"Links have no weight or direction here, so {table.name} has unused columns: "
            f"{names.listed(unused)} ({counted(pc.sum(filled).as_py(), 'value')} in the first, such as "
            f"{quote(table.text(unused[0])[row].as_py())} in {table.unit} {table.places[row]}).",
        )
    return replace(
        table, columns={"source": table.text(source), "target": table.text(target)}, warnings=warnings
    )


def _end(table: Table, wanted: str | None, usual: set[str], flag: str) -> str | None:
    if wanted is None:
        return names.usual([usual], table.names, flag, table.name)
    positions = {str(position): name for position, name in enumerate(table.names, 1)}
    if wanted not in table.names and wanted in positions:
        return positions[wanted]
    return names.named(wanted, table.names, flag, table.name)


def _starts_with_names(table: Table, ids: pa.ChunkedArray) -> bool:
    """A first row is a header if it names no node and holds no number, or has pandas' empty corner."""
    cells = pa.chunked_array([table.row(0)], ids.type)
    numeric = pc.any(pc.match_substring_regex(cells, r"^[-+]?[0-9][-+0-9.,eE]*$")).as_py()
    return cells[0].as_py() == "" or not (numeric or (locate(cells, ids) >= 0).any())


def read_links(ends: Table, ids: pa.ChunkedArray, warnings: list[str]) -> np.ndarray:
    """The distinct links of what `find_ends` returned, (2, E)."""
    both = pa.chunked_array(ends.columns["source"].chunks + ends.columns["target"].chunks, ids.type)
    pairs = locate(both, ids).reshape(2, -1)
    known = (pairs >= 0).all(axis=0)
    if len(ends) and not known.any():
        raise InvalidDataError(
            f"No link joins two known nodes: {ends.where(0)} has {names.listed(ends.row(0))}, but the "
            f"nodes' ids are {names.listed(ids[:3].to_pylist())}, … Name the right columns with --id, or "
            "with --edge-source and --edge-target. Ids are text, so 007 is not 7."
        )
    warnings.extend([*ends.warnings, *_left_out(ends, pairs, known, len(ids))])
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
