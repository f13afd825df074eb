"""`Shape`, the rules by which an edited whole graph stays like the others: connected, with usual degrees."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse import coo_array

from counterflow.features import first_columns
from counterflow.graphs.edit import Edit, LinkEdits
from counterflow.graphs.edit_index import EditIndex
from counterflow.graphs.graph import Graph
from counterflow.graphs.links import LinkList
from counterflow.graphs.matrices import among, dense
from counterflow.support.interruption import checkpoint

USUAL_SHARE = 0.01
"""A degree is usual for a category if at least this share of its nodes have it."""
_ENTRIES = 1 << 20
"""About how many nodes and links are looked at together."""


class UsualDegrees:
    """The degrees that are usual for each category, in all of a model's graphs taken as one `graph`.

    Args:
        codes: The columns whose whole numbers stand for categories, as an embedding's do.
    """

    def __init__(self, graph: Graph, codes: Sequence[int]) -> None:
        first = first_columns(graph.features)
        self._columns = [
            slice(first[f.name], first[f.name] + f.width)
            for f in graph.features
            if f.categories or (f.whole and first[f.name] in codes)
        ]
        degrees, self._usual = _degrees(graph.as_pyg.links, graph.size)[: graph.num_nodes], []
        for values in self.categories(dense(graph.x)).T:
            keys, counts = np.unique(_keys(values, degrees), return_counts=True)
            known, totals = np.unique(values, return_counts=True)
            self._usual.append(keys[counts >= USUAL_SHARE * totals[known.searchsorted(keys >> 32)]])

    def categories(self, x: np.ndarray) -> np.ndarray:
        """Read the categories of rows: (N, D) → (N, categorical features)."""
        parts = [x[:, each] for each in self._columns]
        values = [part.argmax(1) if part.shape[1] > 1 else part[:, 0] for part in parts]
        return np.array(values, np.int64).reshape(len(parts), len(x)).T

    def fit(self, categories: np.ndarray, degrees: np.ndarray) -> np.ndarray:
        """Mask the nodes whose degrees are usual for all their categories."""
        fits = np.ones(len(degrees), bool)
        for values, usual in zip(categories.T, self._usual, strict=True):
            fits &= among(_keys(values, degrees), usual)
        return fits


class Shape:
    """One graph's shape, after the request's own `given` edit.

    An edit keeps it if it leaves no more pieces, and each node whose category or degree it changes ends with
    a degree that is usual for its category.
    """

    def __init__(self, usual: UsualDegrees, graph: Graph, given: Edit) -> None:
        edited = graph.edited(given)
        self._usual, self._size, self._scored = usual, graph.size, graph.num_nodes
        self._links = edited.whole(graph.as_pyg.links)
        self._degrees = _degrees(self._links, graph.size)
        self._categories = usual.categories(dense(edited.rows(np.arange(graph.num_nodes))))
        self._pieces = _pieces(self._links, 1, graph.size)[0]

    def may_gain(self, ends: int) -> np.ndarray:
        """Mask the nodes that may become that many more `ends` of one-way links."""
        fits = self._usual.fit(self._categories, self._degrees[: self._scored] + ends)
        return np.append(fits, np.ones(self._size - self._scored, bool))

    def index(self, edits: LinkEdits) -> EditIndex:
        return EditIndex(self._links, edits)

    def kept(
        self, index: EditIndex, sets: np.ndarray, variant: np.ndarray, node: np.ndarray, x: np.ndarray
    ) -> np.ndarray:
        """Mask the `sets` of link edits that keep it, where each `variant` also gives `node` the row `x`."""
        owner, entry, gain = index.changes(sets)
        ends = (index.links.table[:2, entry] + self._size * owner).ravel()
        keys, which = np.unique(np.append(ends, variant * self._size + node), return_inverse=True)
        gained = np.bincount(which[: len(ends)], np.tile(gain, 2), len(keys)).astype(np.int64)
        owners, nodes = np.divmod(keys, self._size)
        before = self._categories[nodes.clip(max=self._scored - 1)]
        after = before.copy()
        after[which[len(ends) :]] = self._usual.categories(x)
        changed = (nodes < self._scored) & ((gained != 0) | (after != before).any(1))
        kept = np.ones(len(sets), bool)
        kept[owners[changed & ~self._usual.fit(after, self._degrees[nodes] + gained)]] = False

        cutting, step = (
            np.unique(owner[(gain < 0) & kept[owner]]),
            1 + _ENTRIES // (len(self._links) + self._size),
        )
        for first in range(0, len(cutting), step):
            checkpoint()
            part = cutting[first : first + step]
            kept[part] = _pieces(index.copies(sets[part], self._size), len(part), self._size) <= self._pieces
        return kept


def _degrees(links: LinkList, size: int) -> np.ndarray:
    """Count the one-way links at each node, in and out, self-loops apart."""
    return np.bincount(links.table[:2, links.senders != links.receivers].ravel(), minlength=size)


def _keys(categories: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    return (categories << 32) + degrees


def _pieces(links: LinkList, count: int, size: int) -> np.ndarray:
    """Count the connected pieces of each of `count` graphs of `size` nodes, which lie side by side."""
    matrix = coo_array((np.ones(len(links), bool), (links.senders, links.receivers)), (count * size,) * 2)
    firsts = np.unique(sparse.csgraph.connected_components(matrix, directed=False)[1], return_index=True)[1]
    return np.bincount(firsts // size, minlength=count)
