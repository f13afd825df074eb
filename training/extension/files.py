"""An extension's files of links and of removals."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from counterflow.errors import InvalidDataError, quote
from counterflow.graphs.changes import Rows, among
from counterflow.graphs.graph import Graph
from counterflow.support.tables import limits, names
from counterflow.support.tables.ids import locate
from counterflow.support.tables.table import Table, as_text, counted
from training.extension.rows import ReadRows
from training.sources.edge_files import read_edges
from training.sources.links import links_among, read_links
from training.sources.schema import Schema


def links_in_file(path: Path | None, ids: Sequence[str], schema: Schema, warnings: list[str]) -> np.ndarray:
    """Read a file of links as positions in `ids`, (2, E)."""
    table, keys = read_edges(path, schema.options) if path else (None, None)
    return links_among(as_text(ids), table, keys, schema.options, warnings)


def links_in_rows(read: ReadRows, ids: Sequence[str], warnings: list[str]) -> Iterator[np.ndarray]:
    """Yield the links that came with the nodes, as positions in `ids`."""
    known = as_text(ids)
    yield locate(as_text(read.rows.ids), known)[read.links]
    for ends in read.listed:
        # A new paper may well cite none that the graph has, which is no error.
        if (locate(ends.text("target"), known) >= 0).any():
            yield read_links(ends, known, warnings)
        elif len(ends):
            warnings.append(f"{ends.name}: {counted(len(ends), 'link')} to unknown nodes left out.")


def removed_links(path: Path | None, graph: Graph, schema: Schema, warnings: list[str]) -> np.ndarray:
    links = links_in_file(path, graph.ids, schema, warnings)
    if path and (absent := links[:, ~among(links, graph.edges, graph.num_nodes)]).size:
        warnings.append(
            f"{path.name} has {counted(absent.shape[1], 'link')} that the graph lacks, such as "
            f"{' – '.join(quote(graph.ids[end]) for end in absent[:, 0])}."
        )
    return links


def read_ids(path: Path, schema: Schema, warnings: list[str]) -> tuple[Table, pa.ChunkedArray]:
    """Read a list of ids, or a table with a column of them."""
    tiers = schema.id_names()
    table = schema.options.read_table(path, header=[set().union(*tiers)], max_rows=limits.MAX_NODES)
    warnings.extend(table.warnings)
    column = names.usual(tiers, table.names, "--id", path.name) if table.has_header else None
    if column is None and len(table.names) != 1:
        raise InvalidDataError(f"{path.name} has no column of ids. Give one id a line, or name it with --id.")
    return table, table.text(column or table.names[0])


def removed_nodes(
    path: Path | None, graph: Graph, rows: Rows | None, schema: Schema, warnings: list[str]
) -> np.ndarray:
    """Find the nodes to remove. An unknown id is an error, so that nobody stays because of a slip."""
    if path is None:
        return np.empty(0, np.int64)
    table, ids = read_ids(path, schema, warnings)
    nodes = locate(ids, as_text(graph.ids))
    if (unknown := nodes < 0).any():
        row = int(unknown.argmax())
        raise InvalidDataError(
            f"{table.where(row)}: The graph has no node {quote(ids[row].as_py())} to remove "
            f"({unknown.sum():,} such in all). Correct it, or delete the row. Ids are text, so 007 is not 7."
        )
    if rows and len(both := np.intersect1d(nodes, rows.positions)):
        raise InvalidDataError(
            f"Node {quote(graph.ids[both[0]])} is both to be updated and to be removed. Leave it in one file."
        )
    return np.unique(nodes)
