"""Applying an edit to a graph, and cutting a subgraph from the result.

An edit is laid over the stored graph, which is never copied or changed. So the cost of reading around a
node does not depend on the graph's size.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array

from counterflow.graphs.edit import ADD, NO_EDIT, REMOVE, SET, Edit
from counterflow.graphs.links import NEW, LinkIndex, LinkList, link_keys
from counterflow.graphs.matrices import Matrix, among, dense, spans, weighted_adjacency
from counterflow.support.interruption import checkpoint

_LINK_SECONDS = 1e-7
"""About how long it takes to list one link and sort it."""


@dataclass(frozen=True)
class EditedGraph:
    """A graph's features and links as they are after an edit."""

    x: Matrix
    index: LinkIndex
    edit: Edit = NO_EDIT

    @property
    def size(self) -> int:
        """The number of nodes, with any that the edit adds."""
        return max(len(self.index.degrees), max(self.edit.rows, default=0) + 1)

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
            (touched,) = among(nodes, np.unique(self.edit.links.ends)).nonzero()
            touched = touched[nodes[touched].argsort()]
            degrees[touched] = np.bincount(self.incoming(nodes[touched])[0], minlength=len(touched))
        return degrees

    def subgraph(self, centres: np.ndarray | tuple[int, ...], hops: int) -> "Subgraph":
        """Cut out the nodes whose messages reach any of `centres` within `hops`."""
        rings = [seen := np.unique(centres)]
        for _ in range(hops):
            reached = np.unique(self.incoming(rings[-1])[1])
            rings.append(reached[~among(reached, seen)])
            seen = np.sort(np.append(seen, rings[-1]))
        return Subgraph(self, rings)

    def links_into(self, nodes: np.ndarray) -> LinkList:
        """List the links into the sorted `nodes` in full: with self-loops, types and attributes."""
        index, (place, senders, entries) = self.index, self._entries(nodes)
        if index.loop is not None and (new := np.flatnonzero(nodes >= len(index.degrees))).size:
            place, senders = np.append(place, new), np.append(senders, nodes[new])
            entries = np.append(entries, np.full(len(new), index.loop))
        table = np.full((5, len(place)), NEW)
        table[0], table[1], table[2], table[3] = senders, nodes[place], 0, entries
        (old,) = (entries >= 0).nonzero()
        if index.positions is not None:
            table[3, old] = index.positions[entries[old]]
        if index.types is not None:
            table[2, old] = index.types[entries[old]]
        if len(edits := self.edit.links):
            links, owners = self._one_way
            (new,) = (entries < 0).nonzero()
            table[2, new], table[3, new], table[4, new] = links[2, ~entries[new]], NEW, owners[~entries[new]]
            for link in np.flatnonzero(edits.actions[owners] == SET):
                table[4, (table[:3] == links[:, link, None]).all(0)] = owners[link]
        return LinkList(table, edits.values)

    def whole(self, stored: LinkList) -> LinkList:
        """Edit the list of all `stored` links. They keep their order, and new ones come last."""
        added = np.arange(len(self.index.degrees), self.size)
        if not len(touched := np.union1d(self._one_way[0][1], added)):
            return stored
        now, kept = self.links_into(touched), ~among(stored.receivers, touched)
        fresh = (now.stored == NEW) | among(now.receivers, added)
        old, new = now.table[:, ~fresh], now.table[:, fresh]
        table = stored.table.copy()
        kept[old[3]], table[4, old[3]] = True, old[4]
        return LinkList(np.hstack([table[:, kept], new[:, new[4].argsort(kind="stable")]]), now.values)

    def _entries(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """As `incoming`, with self-loops, and each link's entry in the index or, if new, ~ in `_one_way`."""
        starts, types = self.index.starts, self.index.types
        first = starts.take(nodes, mode="clip").astype(np.int64)
        counts = starts.take(nodes + 1, mode="clip") - first
        checkpoint(_LINK_SECONDS * counts.sum())
        place, entries = spans(first, counts)
        senders = self.index.senders[entries].astype(np.int64)
        if not len(self.edit.links):
            return place, senders, entries
        links, (removed, added) = self._one_way[0], self._removed_and_added
        kept = ~among(link_keys(senders, nodes[place], 0 if types is None else types[entries]), removed)
        added = added[among(links[1, added], nodes)]
        return (
            np.append(place[kept], nodes.searchsorted(links[1, added])),
            np.append(senders[kept], links[0, added]),
            np.append(entries[kept], ~added),
        )

    @cached_property
    def _one_way(self) -> tuple[np.ndarray, np.ndarray]:
        return self.edit.links.one_way()

    @cached_property
    def _removed_and_added(self) -> tuple[np.ndarray, np.ndarray]:
        """The removed links' sorted keys, and the added links' places in `_one_way`."""
        links, owners = self._one_way
        actions = self.edit.links.actions[owners]
        return np.sort(link_keys(*links[:, actions == REMOVE])), np.flatnonzero(actions == ADD)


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

    def link_list(self, graph: EditedGraph) -> LinkList:
        """List in full the links that `graph` has among these nodes, renumbered."""
        links = graph.links_into(self._sorted)
        links = links[among(links.senders, self._sorted)]
        return links.between(self.places(links.table[:2]))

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

    def edited(self) -> EditedGraph:
        """Index it as a graph of its own, whose nodes keep their degrees."""
        return EditedGraph(self.x, LinkIndex(self.adjacency.indptr, self.adjacency.indices, self.degrees))

    @cached_property
    def _order(self) -> np.ndarray:
        return self.nodes.argsort()

    @cached_property
    def _sorted(self) -> np.ndarray:
        return self.nodes[self._order]
