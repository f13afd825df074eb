"""What `--edges` names: a table, an adjacency list, a matrix, an edge index or a whole graph's file."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from counterflow.errors import InvalidDataError
from counterflow.support.tables import limits, names
from counterflow.support.tables.files import stem, suffix
from counterflow.support.tables.ids import FLOAT, locate
from counterflow.support.tables.table import Table, as_text, matches
from training.sources.arrays import ARRAYS, read_array
from training.sources.links import Keys, array_links, edge_header
from training.sources.neighbours import adjacency, stacked
from training.sources.networks import KEY, Network, read_network
from training.sources.options import SourceOptions

Edges = tuple[Table, Keys | None]


def read_edges(path: Path, options: SourceOptions) -> Edges:
    """Read a file of links as a table, with its `Keys` if it does not name nodes by their ids."""
    if suffix(path) in ARRAYS:
        return _from_array(read_array(path), path, options)
    if network := read_network(path, options):
        return _from_network(network)
    lists, header = suffix(path) in (".sif", ".adjlist"), edge_header(options)
    table = options.read_table(path, header=() if lists else header, sheets=names.EDGE_FILES, ragged=True)
    if table.has_header:
        return _checked(table), None
    if matches(first := table.text("1"), ":$").all():  # As in `0: 1 2 3`.
        table = replace(table, columns={**table.columns, "1": pc.utf8_rtrim(first, ":")})
    if lists:  # The second field of SIF is the kind of link.
        return adjacency(table, [name for name in table.names if (name, suffix(path)) != ("2", ".sif")]), None
    if path.name.endswith("_A.txt") and path.with_name(f"{path.name[:-5]}graph_indicator.txt").exists():
        return table, lambda ids, _: as_text(np.arange(len(ids)) + 1)  # The TU data sets count rows from 1.
    may_be_index = len(table) in (2, 3) and not (options.edge_source or options.edge_target)
    return (may_be_index and _from_index(table, path, options)) or (_checked(table), None)


def _checked(table: Table) -> Table:
    header = table.names if table.has_header else table.row(0)
    if {"interaction", "shared name"} <= set(header) and names.SOURCES.isdisjoint(map(names.key, header)):
        raise InvalidDataError(
            f"{table.name} is Cytoscape's edge table, which has no columns of ends. Export the network from "
            "Cytoscape as .cyjs or GraphML, or as SIF for --edges."
        )
    if len({name.partition("_ID")[2] for name in header if names.key(name) in ("start_id", "end_id")}) > 1:
        raise InvalidDataError(f"{table.name} links two of Neo4j's id spaces. Export one kind of node.")
    return table


def _from_index(table: Table, path: Path, options: SourceOptions) -> Edges | None:
    """Read a table as an edge index, if it has two rows that are too long to be two links."""
    cells, rows = stacked(table, table.names)
    lines = [cells.filter(rows == row) for row in range(len(table))]
    # pandas numbers the columns, and perhaps the rows.
    if len(lines) == 3 and lines[0].equals(as_text(np.arange(len(lines[0])))):
        lines = [line[-len(lines[0]) :] for line in lines[1:]]
    numbered = (matches(cells, rf"^\d+$|{FLOAT}") & ~matches(cells, ",")).all()
    longest_link = 2 if "index" in stem(path) else 4 if numbered else 12
    if len(lines) != 2 or not longest_link < len(lines[0]) == len(lines[1]):
        return None
    if numbered:
        return _from_array(np.array([line.cast(pa.float64()) for line in lines]), path, options)
    return Table.of(path.name, {"source": lines[0], "target": lines[1]}, "link"), None


def _from_array(array: np.ndarray | sparse.sparray, path: Path, options: SourceOptions) -> Edges:
    """Read an adjacency matrix, or node numbers, (2, E) or (E, 2). Matrix Market counts from 1."""
    is_index = isinstance(array, np.ndarray) and 2 in array.shape and suffix(path) != ".mtx"
    fits = array.ndim == 2 and array.dtype.kind in "biuf"
    if not fits or not (((array >= 0) & (array % 1 == 0)).all() if is_index else len(set(array.shape)) == 1):
        raise InvalidDataError(
            f"{path.name} holds {array.dtype} values of shape {array.shape}. Links must be a square matrix, "
            "or node numbers in two rows or two columns."
        )
    first = int(suffix(path) == ".mtx")
    if is_index:
        pairs = (array if len(array) == 2 else array.T).astype(np.int64)
        limits.check(pairs.shape[1], limits.MAX_ROWS, "links", path.name)
        # Two rows are PyG's `edge_index`, but two columns are an edge table like any other.
        table = array_links(path.name, pairs, None, options, "exact" if len(array) == 2 else "unsaid")
        numbers = np.unique(pairs)
    else:
        limits.check(count := array.shape[0], limits.MAX_NODES, "nodes", path.name)
        matrix, numbers = sparse.coo_array(array), np.arange(count) + first
        matrix.eliminate_zeros()
        table = array_links(path.name, np.array(matrix.coords, np.int64) + first, matrix.data, options)
    return table, partial(_match, path.name, as_text(numbers), [], numbers, first)


def _from_network(network: Network) -> Edges:
    nodes, links = network.nodes, network.links
    keys = nodes.text(KEY)
    called = [name for name in nodes.names if names.key(name) in ("id", "label", "name")]
    labels = [nodes.text(name) for name in called if nodes.is_distinct(name)]
    labels = [cells for cells in labels if not cells.equals(keys)] if network.numbered else [keys, *labels]
    counted = network.numbered and matches(keys, r"^\d{1,15}$").all()
    numbers = keys.cast(pa.int64()).to_numpy() if counted else np.arange(len(keys))
    if labels and len(links):  # So that they show which column of the node table holds its ids.
        at = {end: pc.index_in(links.text(end), keys) for end in ("source", "target")}
        named = {end: pc.coalesce(labels[0].take(at[end]), links.text(end)) for end in at}
        links, keys = replace(links, columns={**links.columns, **named}), labels[0]
    return links, partial(_match, nodes.name, keys, labels, numbers, int(numbers.min() == 1))


def _match(
    where: str,
    keys: pa.ChunkedArray,
    labels: Sequence[pa.ChunkedArray],
    numbers: np.ndarray,
    first: int,
    ids: pa.ChunkedArray,
    warnings: list[str],
) -> pa.ChunkedArray:
    """Find the file's key for each of `ids`: by its label, or else by its number or its row."""
    matched = (locate(ids, cells) for cells in labels)
    found = next((at for at in matched if 2 * (at >= 0).sum() > min(len(ids), len(keys))), None)
    # Nodes that have names of their own go by number only if they are as many as the table's.
    if found is None and labels and len(keys) != len(ids):
        found = locate(ids, labels[0])
    if found is None:
        found, last = locate(ids, as_text(numbers)), numbers.max(initial=0)
        first = first or int(last == len(ids) and numbers.min() > 0)
        as_ids = (found >= 0).sum() == len(numbers) and not (first and matches(ids, "^0$").any())
        if not as_ids and last - first < len(ids):
            found = locate(as_text(np.arange(len(ids)) + first), as_text(numbers))
            warnings.append(
                f"The nodes of {where} are taken for the node table's rows, counted from {first}."
            )
    return keys.take(pa.array(found, mask=found < 0)).fill_null("\n")
