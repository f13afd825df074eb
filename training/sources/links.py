"""From an edge table to links between node positions."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from counterflow.errors import InvalidDataError, quote
from counterflow.graphs.graph import ListedLinks, undirected
from counterflow.support.tables import names
from counterflow.support.tables.ids import NUMERIC, locate, shares_found
from counterflow.support.tables.numbers import Numbers
from counterflow.support.tables.rows import FURTHER, Header
from counterflow.support.tables.table import Direction, Table, as_text, counted, mask, matches
from training.sources import neighbours
from training.sources.options import SourceOptions

_SPARE_COLUMNS = 12

Keys = Callable[[pa.ChunkedArray, list[str]], pa.ChunkedArray]
"""From the nodes' ids and the list of warnings, the names by which a table of links knows those nodes."""


def edge_header(options: SourceOptions) -> Header:
    """List the names by which an edge table's header is known. A number is a position, not a name."""
    ends = ((options.edge_source, names.SOURCES), (options.edge_target, names.TARGETS))
    return [{names.key(name)} if name and not name.isdigit() else usual for name, usual in ends]


def array_links(
    name: str,
    pairs: np.ndarray,
    entries: np.ndarray | None,
    options: SourceOptions,
    direction: Direction = "exact",
) -> Table:
    """Make a table of links from node numbers, (2, E), and a matrix's entries, (E,)."""
    columns, warnings = {"source": pairs[0], "target": pairs[1]}, []
    if entries is not None:
        columns = {column: entries.astype(np.float64) for column, _ in options.link_values} | columns
        if not options.link_values and (entries != 1).any():
            warnings.append(
                f"The weights in {name} are not used. Take them with --edge-weight weight."
                if options.keep_columns
                else f"Links have no weight here, so those in {name} are not used."
            )
    table = replace(Table.of(name, columns, "link"), warnings=tuple(warnings), direction=direction)
    if options.keep_columns or not np.array_equal(*np.sort(pairs * (pairs.max(initial=0) + 1) + pairs[::-1])):
        return table
    # Training needs only half of a symmetric list.
    return replace(table.take(np.flatnonzero(pairs[0] <= pairs[1])), direction="undirected")


def _headed(table: Table, ids: pa.ChunkedArray, options: SourceOptions) -> Table:
    # Positions count from 1, so a column called 0 is one of pandas' own.
    if table.has_header or not ("0" in (options.edge_source, options.edge_target) or _has_names(table, ids)):
        return table
    # Both ends may have one name, and an adjacency list's further ends have none.
    nameless = FURTHER in table.columns or len(set(table.row(0))) < len(table.names)
    return table.slice(1) if nameless else table.with_header()


def _value_columns(table: Table, options: SourceOptions) -> list[str]:
    return [str(_end(table, name, set(), flag)) for name, flag in options.link_values]


def find_ends(table: Table, ids: pa.ChunkedArray, options: SourceOptions) -> Table:
    """Reduce an edge table to the columns `source` and `target`, with one link a row and no header."""
    table = _headed(table, ids, options)
    values = _value_columns(table, options)
    if options.edge_target == "rest" and "rest" not in table.columns:
        first = _end(table, options.edge_source or "1", names.SOURCES, "--edge-source")
        rest = table.names[table.names.index(str(first)) + 1 :]
        return neighbours.adjacency(table, [str(first), *(name for name in rest if name not in values)])
    given = options.edge_source or options.edge_target or values
    may_list = len(table.names) > 2 and not table.has_header and not given
    if may_list and (listing := neighbours.adjacency_columns(table, ids)):
        return neighbours.adjacency(table, listing)
    flags = (
        ("--edge-source", options.edge_source, names.SOURCES),
        ("--edge-target", options.edge_target, names.TARGETS),
    )
    ends = [_end(table, wanted, usual, flag) for flag, wanted, usual in flags]
    warnings = [*table.warnings]
    if None in ends:
        others = _likely_ends(
            table, [name for name in table.names if name not in ends + values], ids, ends.count(None)
        )
        ends = [end or others.pop(0) for end in ends]
        if not table.has_header and table.delimiter == "," and table.row(0) == ["0", "1"]:
            warnings.append(
                f"{table.where(0)} is read as a link between 0 and 1. If it is a header, as pandas writes, "
                "say so with --edge-source 0 --edge-target 1."
            )
    source, target = map(str, ends)
    warnings.extend(_unused(table, [name for name in table.names if name not in ends + values], options))
    columns = {"source": table.columns[source], "target": table.columns[target]}
    return neighbours.one_link_a_row(replace(table, columns=columns, warnings=tuple(warnings)), ids)


def _likely_ends(table: Table, free: list[str], ids: pa.ChunkedArray, count: int) -> list[str]:
    """Choose `count` columns that name nodes: the only such ones or, without a header, the first."""
    free = [name for name in free if not name.startswith("unnamed ")]
    if len(free) > count and (table.has_header or len(free) <= _SPARE_COLUMNS):
        shares = shares_found(ids, table)
        naming = [name for name in free if shares[name] > (0.5 if table.has_header else 0)]
        free = naming if table.has_header or len(naming) >= count else free
    if len(free) < count or (len(free) > count and (table.has_header or _is_doubtful(table, ids))):
        raise InvalidDataError(
            f"Cannot tell which two columns of {table.name} are the ends of a link. It has "
            f"{names.listed(table.names)}. Give one link a row, and name them with --edge-source and "
            f"--edge-target. {neighbours.HINT}"
        )
    return free


def _is_doubtful(table: Table, ids: pa.ChunkedArray) -> bool:
    """Whether a table without a header may be an adjacency matrix, or have row numbers before the ends."""
    if len(table.names) > _SPARE_COLUMNS or len(table) == len(table.names) == len(ids) > 3:
        return True
    if table.names[2] == FURTHER:
        return pc.list_value_length(table.columns[FURTHER]).fill_null(0).to_numpy().min() > _SPARE_COLUMNS
    counts = table.slice(0, 10).text("1").to_pylist() in ([*map(str, range(n, n + 10))] for n in (0, 1))
    # A list of nearest neighbours has a line for each node, in any order.
    counts = counts or (len(table) == len(ids) >= 10 and table.is_distinct("1"))
    second, third = (table.sample().text(name) for name in "23")
    # Weights may be small whole numbers, and so node ids too, but they vary far less than an end does.
    return counts and min(locate(third, ids)) >= 0 and 4 * len(third.unique()) > len(second.unique())


def _unused(table: Table, columns: list[str], options: SourceOptions) -> Iterator[str]:
    filled = {name: mask(pc.not_equal(table.text(name), "")) for name in columns if not names.is_index(name)}
    if unused := [name for name in filled if filled[name].any()]:
        # Weights are what a user would most expect to count.
        shown = next((name for name in unused if names.key(name) == "weight"), unused[0])
        row = int(filled[shown].argmax())
        cause = "" if options.keep_columns else "Links have no weight or direction here, so "
        yield (
            f"{cause}{table.name} has unused columns: "
            f"{names.listed(unused)} ({counted(filled[shown].sum(), 'value')} in {quote(shown)}, such as "
            f"{quote(table.text(shown)[row].as_py())} in {table.unit} {table.places[row]})."
            + " Take any with --edge-weight or --edge-attributes." * options.keep_columns
            + ("" if table.has_header else f" {neighbours.HINT}")
        )


def _end(table: Table, wanted: str | None, usual: set[str], flag: str) -> str | None:
    if wanted is None:
        return names.usual([usual], table.names, flag, table.name)
    positions = {str(position): name for position, name in enumerate(table.names, 1)}
    if wanted not in table.names and wanted in positions:
        return positions[wanted]
    return names.named(wanted, table.names, flag, table.name)


def _has_names(table: Table, ids: pa.ChunkedArray) -> bool:
    """Whether the first row is a header: it names no node and holds no number, or starts empty."""
    cells = as_text(table.row(0))
    return cells[0].as_py() == "" or not (matches(cells, NUMERIC) | (locate(cells, ids) >= 0)).any()


def by_keys(
    ids: pa.ChunkedArray, keys: Keys | None, options: SourceOptions, warnings: list[str]
) -> tuple[pa.ChunkedArray, SourceOptions]:
    """Return the names by which a table of links knows the nodes, and the options that apply to it."""
    if keys is None:
        return ids, options
    return keys(ids, warnings)[: len(ids)], replace(options, edge_source=None, edge_target=None)


def links_among(
    ids: pa.ChunkedArray, table: Table | None, keys: Keys | None, options: SourceOptions, warnings: list[str]
) -> np.ndarray:
    """Read an edge table as distinct links between positions in `ids`, (2, E)."""
    if table is None or not table.columns:
        return np.empty((2, 0), np.int64)
    ids, options = by_keys(ids, keys, replace(options, keep_columns=False), warnings)
    return read_links(find_ends(table, ids, options), ids, warnings)


def read_links(ends: Table, ids: pa.ChunkedArray, warnings: list[str]) -> np.ndarray:
    """Turn what `find_ends` returned into distinct links between positions in `ids`, (2, E)."""
    pairs, known = _located(ends, ids, warnings)
    edges, loops = undirected(pairs[:, known], len(ids)), known & (pairs[0] == pairs[1])
    first, second = np.sort(pairs, axis=0) if ends.direction == "undirected" else pairs
    repeats = known & ~loops & pd.Index(first * len(ids) + second).duplicated()
    warnings.extend([*_left_out(ends, loops, "self-loop"), *_left_out(ends, repeats, "duplicate link")])
    count = edges.shape[1]
    one_way = 2 * count - (known & ~loops & ~repeats).sum()
    # A table that lists each pair once is how an undirected graph is usually written.
    if one_way and ends.direction != "undirected" and (one_way < count or ends.direction != "unsaid"):
        warnings.append(
            f"{ends.name} has {counted(one_way, 'one-way link')}, of {count:,}. The trained models treat "
            "each as going both ways. Bring a model that needs direction with `adopt --directed` or "
            "`NodeModel.from_pyg`."
        )
    return edges


def list_links(
    table: Table, ends: Table, ids: pa.ChunkedArray, options: SourceOptions, warnings: list[str]
) -> ListedLinks:
    """List the links of `ends` as they stand, with the values in `table`, which `find_ends` was given."""
    pairs, known = _located(ends, ids, warnings)
    rows = np.flatnonzero(known)
    mirrored = rows[(pairs[0] != pairs[1])[rows] & (ends.direction == "undirected")]
    exact = ends.direction in ("undirected", "exact")
    listed = ListedLinks(np.hstack([pairs[:, rows], pairs[::-1, mirrored]]), exact=exact)
    if not options.link_values:
        return listed
    table = _headed(table, ids, options)
    # One row may give several links, which keep its place in the file.
    table = table.take(table.places.searchsorted(ends.places[np.concatenate([rows, mirrored])]))
    numbers, columns = Numbers(table, options.decimal), _value_columns(table, options)
    values = [_finite(numbers, name) for name in columns]
    if options.edge_weight:
        listed = listed._replace(weights=values.pop(0), weight_name=columns.pop(0))
    return listed._replace(attributes=np.stack(values, 1) if values else None, attribute_names=tuple(columns))


def _finite(numbers: Numbers, name: str) -> np.ndarray:
    values = numbers.read(name)[0]
    if (faulty := ~np.isfinite(values)).any():
        raise InvalidDataError(
            f"{numbers.table.first_cell(name, faulty)} is not a finite number. Give one for every link."
        )
    return values.copy()


def _located(ends: Table, ids: pa.ChunkedArray, warnings: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's ends as positions in `ids`, (2, R), and whether both are known, (R,)."""
    both = pa.chunked_array(ends.columns["source"].chunks + ends.columns["target"].chunks, ids.type)
    pairs = locate(both, ids).reshape(2, -1)
    known = np.minimum(*pairs) >= 0
    if len(ends) and not known.any():
        raise InvalidDataError(
            f"No link joins two known nodes: {ends.where(0)} has {names.listed(ends.row(0))}, but the "
            f"nodes' ids are {names.listed(ids[:3].to_pylist())}, … Name the right columns with --id, or "
            "with --edge-source and --edge-target. Ids are text, so 007 is not 7."
        )
    warnings.extend([*ends.warnings, *_left_out(ends, ~known, "link", " to an unknown node")])
    if 2 * known.sum() < len(known):
        warnings.append(
            "Most links name an unknown node. If the ids are in another column, name it with --id."
        )
    return pairs, known


def _left_out(ends: Table, found: np.ndarray, noun: str, detail: str = "") -> Iterator[str]:
    if found.any():
        row = int(found.argmax())
        yield (
            f"{counted(found.sum(), noun)}{detail} left out, such as "
            f"{' – '.join(map(quote, ends.row(row)))} ({ends.where(row)})."
        )
