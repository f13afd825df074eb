"""An extension's files of links and of removals."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from counterflow.errors import InvalidDataError, quote
from counterflow.graph import Graph
from training.extension.changes import Rows, among
from training.sources import SourceOptions, limits, names
from training.sources.edge_files import read_edges
from training.sources.ids import locate
from training.sources.links import find_ends, read_links
from training.sources.table import counted
from training.sources.tables import read_as

_NO_LINKS = np.empty((2, 0), np.int64)


class Files(NamedTuple):
    nodes: Path | None
    edges: Path | None
    remove_nodes: Path | None
    remove_edges: Path | None


@dataclass
class Notes:
    """What reading has noticed, as the fields of an `Extension`."""

    warnings: list[str] = field(default_factory=list)
    unknown_words: dict[str, int] = field(default_factory=dict)
    unknown_word_share: float | None = None
    trained_unknown_word_share: float | None = None
    unknown_categories: dict[str, dict[str, int]] = field(default_factory=dict)
    out_of_range: int = 0


def as_cells(ids: Sequence[str]) -> pa.ChunkedArray:
    return pa.chunked_array([ids], pa.large_string())


def columns_with(graph: Graph, role: str) -> list[str]:
    """The node table's columns that had this role at training, if the bundle knows."""
    return [name for name, had in (graph.reading or {}).get("columns", {}).items() if had == role]


def id_names(graph: Graph, options: SourceOptions) -> list[set[str]]:
    """What the column of ids may be called, the likeliest first."""
    given = [options.id] if options.id else columns_with(graph, "id")
    return [set(map(names.key, given)), *names.IDS]


def added_links(path: Path | None, ids: Sequence[str], options: SourceOptions, notes: Notes) -> np.ndarray:
    if path is None:
        return _NO_LINKS
    table, keys = read_edges(path, options)
    if not table.columns:
        return _NO_LINKS
    known = keys(as_cells(ids), notes.warnings) if keys else as_cells(ids)
    return read_links(find_ends(table, known, SourceOptions() if keys else options), known, notes.warnings)


def listed_links(rows: Rows | None, ids: Sequence[str], notes: Notes) -> list[np.ndarray]:
    """Those in the rows' columns of ids. A new paper may well cite none that the graph has."""
    known, links = as_cells(ids), []
    for ends in rows.ends if rows else ():
        if (locate(ends.text("target"), known) >= 0).any():
            links.append(read_links(ends, known, notes.warnings))
        elif len(ends):
            notes.warnings.append(f"{ends.name}: {counted(len(ends), 'link')} to unknown nodes left out.")
    return links


def removed_links(path: Path | None, graph: Graph, options: SourceOptions, notes: Notes) -> np.ndarray:
    links = added_links(path, graph.ids, options, notes)
    if path and (absent := links[:, ~among(links, graph.edges, graph.num_nodes)]).size:
        notes.warnings.append(
            f"{path.name} has {counted(absent.shape[1], 'link')} that the graph lacks, such as "
            f"{' – '.join(quote(graph.ids[end]) for end in absent[:, 0])}."
        )
    return links


def removed_nodes(
    path: Path | None, graph: Graph, rows: Rows | None, options: SourceOptions, notes: Notes
) -> np.ndarray:
    """An unknown id is an error: someone who asked to be removed must not stay because of a slip."""
    if path is None:
        return np.empty(0, np.int64)
    tiers, known = id_names(graph, options), as_cells(graph.ids)
    table = read_as(options, path, header=[set().union(*tiers)], max_rows=limits.MAX_NODES)
    notes.warnings.extend(table.warnings)
    column = names.usual(tiers, table.names, "--id", path.name) if table.has_header else None
    if column is None and len(table.names) != 1:
        raise InvalidDataError(f"{path.name} has no column of ids. Give one id a line, or name it with --id.")
    ids = table.text(column or table.names[0])
    nodes = locate(ids, known)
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
