"""A graph with nodes and links added, updated and removed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from counterflow.graphs.graph import UNLABELLED, Graph, Split
from counterflow.graphs.matrices import Matrix
from counterflow.graphs.missing import missing_of


class Cells(NamedTuple):
    """The features of R nodes, (R, D), and which of them are missing, (R, F)."""

    x: Matrix
    missing: csr_array


class Rows(NamedTuple):
    """The R nodes that an extension adds or updates, complete and in the bundle's own columns.

    Attributes:
        positions: Each row's node in the old graph, or -1 for a new one, (R,).
    """

    ids: list[str]
    positions: np.ndarray
    x: Matrix
    missing: csr_array
    labels: np.ndarray
    titles: Sequence[str] | None
    texts: Sequence[str] | None


class Difference(NamedTuple):
    """How a changed graph differs from the earlier one.

    Attributes:
        kept: The earlier positions of the nodes that stay. They come first, in the same order.
        touched: The nodes that are new, or whose features or links have changed. Some may be listed twice.
    """

    kept: np.ndarray
    touched: np.ndarray


NO_PAIRS = np.empty((2, 0), np.int64)


def without(graph: Graph, nodes: np.ndarray, links: np.ndarray = NO_PAIRS) -> tuple[np.ndarray, Difference]:
    """Remove nodes and links. Return the links that are left, renumbered, and the difference."""
    if not (len(nodes) or links.size):
        return graph.edges, Difference(np.arange(graph.num_nodes), NO_PAIRS[0])
    stays = np.ones(graph.num_nodes, bool)
    stays[nodes] = False
    left, places = stays[graph.edges].all(0) & ~among(graph.edges, links, graph.num_nodes), stays.cumsum() - 1
    ends = graph.edges[:, ~left].ravel()
    return places[graph.edges[:, left]], Difference(np.flatnonzero(stays), places[ends[stays[ends]]])


def without_nodes(graph: Graph, nodes: Sequence[int]) -> tuple[Graph, Difference]:
    links, difference = without(graph, np.array(nodes))
    return replace(with_rows(graph, difference.kept, None), edges=links, listed=None), difference


def among(links: np.ndarray, others: np.ndarray, nodes: int) -> np.ndarray:
    """Mark the `links` that are in `others`. Both have the smaller end first."""
    return np.isin(*(pairs[0].astype(np.int64) * nodes + pairs[1] for pairs in (links, others)))


def with_rows(graph: Graph, kept: np.ndarray, rows: Rows | None) -> Graph:
    """Return a graph of the `kept` nodes, updated, and then the new ones. The caller replaces its `edges`.

    A new label belongs to no part of the split. What a generator planted is true only of its own graph.
    """
    old, sources = graph.num_nodes, kept
    if rows is not None:
        sources, known = np.arange(old), rows.positions >= 0
        sources[rows.positions[known]] = old + np.flatnonzero(known)
        sources = np.concatenate([sources[kept], old + np.flatnonzero(~known)])

    def merged(before: Sequence[str] | None, given: Sequence[str] | None) -> Sequence[str] | None:
        if not (before or given):
            return None
        return list(map([*(before or [""] * old), *(given or ())].__getitem__, sources.tolist()))

    split, labels = None, _taken(graph.labels, None if rows is None else rows.labels, sources)
    if graph.split is not None:
        split = np.full(len(sources), Split.UNUSED, graph.split.dtype)
        split[: len(kept)] = graph.split[kept]
        fresh = np.append(graph.labels[kept] == UNLABELLED, np.ones(len(sources) - len(kept), bool))
        split[fresh & (labels != UNLABELLED)] = Split.ADDED
    missing = csr_array(_taken(missing_of(graph), None if rows is None else rows.missing, sources))
    return replace(
        graph,
        ids=merged(graph.ids, rows and rows.ids) or [],
        x=_taken(graph.x, None if rows is None else rows.x, sources),
        missing=missing.sorted_indices() if missing.nnz else None,
        labels=labels,
        split=split,
        titles=merged(graph.titles, rows and rows.titles),
        texts=merged(graph.texts, rows and rows.texts),
        truth={},
    )


def _taken(before: Matrix, given: Matrix | None, sources: np.ndarray) -> Matrix:
    """Take the rows `sources` from the two matrices, as if `given` were stacked below `before`."""
    if given is None:
        return before[sources]
    if not isinstance(before, np.ndarray):
        return vstack([before, given], format="csr", dtype=before.dtype)[sources]
    taken, fresh = before.take(sources, 0, mode="clip"), sources >= len(before)
    taken[fresh] = given[sources[fresh] - len(before)]
    return taken
