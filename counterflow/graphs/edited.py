"""Applying an edit to a graph, and cutting a subgraph from the result.

An edit is laid over the stored graph, which is never copied or changed. So the cost of reading around a
node does not depend on the graph's size.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

from counterflow.graphs.edit import ADD, NO_EDIT, REMOVE, Edit
from counterflow.graphs.matrices import Matrix, among, dense, spans, weighted_adjacency
from counterflow.support.interruption import checkpoint

_LINK_SECONDS = 1e-7
"""About how long it takes to list one link and sort it."""
NEW = -1
"""In place of a link's stored position: the edit added that link."""


class LinkIndex(NamedTuple):
    """Each node's incoming links, in compressed sparse rows.

    Attributes:
        degrees: How many links lead into each node, self-loops apart, (N,).
        positions: Each entry's column in the user's `edge_index`, if there is one.
        loops: How many self-loops each node has there, if any has one. A last entry is for a new node.
    """

    starts: np.ndarray
    senders: np.ndarray
    degrees: np.ndarray
    positions: np.ndarray | None = None
    loops: np.ndarray | None = None

    @classmethod
    def of_edge_index(cls, edge_index: np.ndarray, size: int) -> Self:
        """Index PyG's senders and receivers, (2, E), with any one-way links, repeats and self-loops."""
        senders, receivers = edge_index
        order, counts = receivers.argsort(kind="stable"), np.bincount(receivers, minlength=size)
        loops = np.bincount(receivers[senders == receivers], minlength=size)
        # A new node gets a self-loop if every node has one.
        with_new = np.append(loops, loops.min()) if loops.any() else None
        return cls(np.append(0, counts.cumsum()), senders[order], counts - loops, order, with_new)


@dataclass(frozen=True)
class EditedGraph:
    """A graph's features and links as they are after an edit. A link edit holds in both directions."""

    x: Matrix
    index: LinkIndex
    edit: Edit = NO_EDIT

    @property
    def size(self) -> int:
        """The number of nodes, with any that the edit adds."""
        return max(self.x.shape[0], max(self.edit.rows, default=0) + 1)

    def edited(self, edit: Edit) -> Self:
        return self if edit is NO_EDIT else type(self)(self.x, self.index, self.edit.then(edit))

    def row(self, node: int) -> np.ndarray:
        """Return a copy of one node's features, (D,), as float64."""
        row = self.edit.rows.get(node)
        return (dense(self.x[node : node + 1])[0] if row is None else row).astype(np.float64)

    def rows(self, nodes: np.ndarray, dtype: DTypeLike = np.float64) -> Matrix:
        """Return a copy of the features of the distinct `nodes`, sparse if the graph's are."""
        x, stored = self.x, nodes.clip(max=self.x.shape[0] - 1)
        changed = {at: row for node, row in self.edit.rows.items() for at in np.flatnonzero(nodes == node)}
        if isinstance(x, np.ndarray):
            rows = x[stored].astype(dtype, copy=False)
            for at, row in changed.items():
                rows[at] = row
            return rows
        counts = x.indptr[stored + 1] - x.indptr[stored]
        counts[list(changed)] = 0
        entries = spans(x.indptr[stored], counts)[1]
        values, columns = x.data[entries].astype(dtype, copy=False), x.indices[entries]
        for at, row in changed.items():
            (present,), first = row.nonzero(), counts[:at].sum()
            values, columns = np.insert(values, first, row[present]), np.insert(columns, first, present)
            counts[at] = len(present)
        return csr_array((values, columns, np.append(0, counts.cumsum())), shape=(len(nodes), x.shape[1]))

    def incoming(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """List the links into the sorted `nodes`, self-loops apart: the receivers' places, and senders."""
        place, senders, _ = self._entries(nodes)
        kept = senders != nodes[place]
        return place[kept], senders[kept]

    def neighbours(self, node: int) -> np.ndarray:
        return self.incoming(np.array([node]))[1]

    def degrees(self, nodes: np.ndarray) -> np.ndarray:
        """Count the links into each of the distinct `nodes`, which may come in any order."""
        stored = self.index.degrees
        degrees = (stored.take(nodes, mode="clip") * (nodes < len(stored))).astype(np.int64)
        if len(self.edit.links):
            (touched,) = among(nodes, np.unique(self.edit.links[:, :2])).nonzero()
            touched = touched[nodes[touched].argsort()]
            degrees[touched] = np.bincount(self.incoming(nodes[touched])[0], minlength=len(touched))
        return degrees

    def count(self, receivers: np.ndarray, senders: np.ndarray) -> np.ndarray:
        """Count the links from each of `senders` to its receiver."""
        nodes = np.unique(receivers)
        place, heard = self.incoming(nodes)
        present, wanted = np.sort(nodes[place] << 32 | heard), receivers << 32 | senders
        return present.searchsorted(wanted, "right") - present.searchsorted(wanted)

    def subgraph(self, centres: np.ndarray | tuple[int, ...], hops: int) -> "Subgraph":
        """Cut out the nodes whose messages reach any of `centres` within `hops`."""
        rings = [seen := np.unique(centres)]
        for _ in range(hops):
            reached = np.unique(self.incoming(rings[-1])[1])
            rings.append(reached[~among(reached, seen)])
            seen = np.sort(np.append(seen, rings[-1]))
        return Subgraph(self, rings)

    def edge_index(self) -> tuple[np.ndarray, np.ndarray]:
        """List all links as PyG does, (2, E), with each one's position in the stored list, or `NEW`.

        The user's own links keep their order, and new ones come last. Any array of the stored links'
        attributes can follow by those positions.
        """
        receivers, senders, entries = self._entries(np.arange(self.size))
        if (positions := self.index.positions) is None:  # The self-loops of Â are not the user's.
            kept = senders != receivers
            return np.stack([senders, receivers])[:, kept], entries[kept]
        stored = np.append(positions, NEW)[entries]
        order = np.where(stored == NEW, len(positions), stored).argsort(kind="stable")
        added = np.arange(self.x.shape[0], self.size)
        loops = self.self_loops(added) + self.x.shape[0]
        pairs = np.hstack([np.stack([senders, receivers])[:, order], loops])
        return pairs, np.append(stored[order], np.full(loops.shape[1], NEW))

    def self_loops(self, nodes: np.ndarray) -> np.ndarray:
        """List the user's own self-loops at `nodes`, (2, L), by the nodes' places among those."""
        counts = 0 if self.index.loops is None else self.index.loops.take(nodes, mode="clip")
        return np.tile(np.arange(len(nodes)).repeat(counts), (2, 1))

    def _entries(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `incoming`, with self-loops too, and with each link's entry in the index, or `NEW`."""
        starts = self.index.starts
        first = starts.take(nodes, mode="clip").astype(np.int64)
        counts = starts.take(nodes + 1, mode="clip") - first
        checkpoint(_LINK_SECONDS * counts.sum())
        place, entries = spans(first, counts)
        senders = self.index.senders[entries].astype(np.int64)
        if not len(self.edit.links):
            return place, senders, entries
        removed, added = self._link_edits
        kept = ~among(senders << 32 | nodes[place], removed)
        added = added[among(added[:, 1], nodes)]
        return (
            np.append(place[kept], nodes.searchsorted(added[:, 1])),
            np.append(senders[kept], added[:, 0]),
            np.append(entries[kept], np.full(len(added), NEW)),
        )

    @cached_property
    def _link_edits(self) -> tuple[np.ndarray, np.ndarray]:
        """The removed links' sorted keys, and the added links' senders and receivers, in both directions."""
        both = np.vstack([self.edit.links, self.edit.links[:, [1, 0, 2]]])
        removed = both[both[:, 2] == REMOVE]
        return np.sort(removed[:, 0] << 32 | removed[:, 1]), both[both[:, 2] == ADD, :2]


class Subgraph:
    """Some nodes' k-hop neighbourhood, renumbered: the centres first, and then each ring around them.

    Attributes:
        nodes: Each one's number in the whole graph.
        distances: Each one's hops to the nearest centre.
    """

    def __init__(self, graph: EditedGraph, rings: list[np.ndarray]) -> None:
        self._graph, self.nodes = graph, np.concatenate(rings)
        self.distances = np.arange(len(rings)).repeat(list(map(len, rings)))

    def places(self, nodes: np.ndarray) -> np.ndarray:
        """Renumber `nodes` of the whole graph, which must lie in this subgraph."""
        return self._order[self._sorted.searchsorted(nodes)]

    def links(self, hops: float = np.inf) -> np.ndarray:
        """List its links into the nodes within `hops`, self-loops apart, as senders and receivers, (2, E)."""
        inner = self._order[self.distances[self._order] <= hops]
        place, senders = self._graph.incoming(self.nodes[inner])
        inside = among(senders, self._sorted)
        return np.stack([self.places(senders[inside]), inner[place[inside]]])

    @cached_property
    def degrees(self) -> np.ndarray:
        """Each node's degree in the whole graph."""
        return self._graph.degrees(self.nodes)

    @cached_property
    def x(self) -> Matrix:
        return self._graph.rows(self.nodes)

    @cached_property
    def adjacency(self) -> csr_array:
        """Its part of the whole graph's Â. A model of no more hops gives the centres the same logits here."""
        return weighted_adjacency(self.links(), self.degrees)

    def as_given(self) -> EditedGraph:
        """Index it as a graph of its own, whose nodes keep their degrees."""
        return EditedGraph(self.x, LinkIndex(self.adjacency.indptr, self.adjacency.indices, self.degrees))

    @cached_property
    def _order(self) -> np.ndarray:
        return self.nodes.argsort()

    @cached_property
    def _sorted(self) -> np.ndarray:
        return self.nodes[self._order]
