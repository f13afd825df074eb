"""Small weighted graphs, and the snapshots that hold them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

from counterflow.dynamic.answers import EdgeList

__all__ = ["Record", "Snapshot", "WeightedGraph"]

Indices = NDArray[np.int64]
Floats = NDArray[np.floating]


@dataclass(frozen=True, eq=False)
class WeightedGraph:
    """An undirected graph on nodes 0 to n - 1.

    Attributes:
        pairs: The edges' ends, (M, 2), each pair once with u <= v, in sorted order.
        weights: Their signed weights, (M,).
    """

    n: int
    pairs: Indices
    weights: Floats

    @classmethod
    def of(cls, n: int, edges: Iterable[tuple[int, int, float]]) -> Self:
        """The graph of (u, v, weight) triples in any order. Of a repeated pair, the first stands."""
        table = np.array(list(edges), dtype=np.float64).reshape(-1, 3)
        return cls.of_arrays(n, table[:, :2].astype(np.int64), table[:, 2])

    @classmethod
    def of_arrays(cls, n: int, ends: Indices, weights: Floats) -> Self:
        pairs = np.sort(ends, axis=1)
        _, first = np.unique(pairs @ [n, 1], return_index=True)
        return cls(n, pairs[first], weights[first])

    def edge_list(self) -> EdgeList:
        return EdgeList(n=self.n, edges=list(zip(*self.pairs.T.tolist(), self.weights.tolist(), strict=True)))

    def linked_part(self) -> "WeightedGraph":
        """The graph without the nodes that have no edge, or one bare node if that is all of them."""
        nodes, pairs = np.unique(self.pairs, return_inverse=True)
        return WeightedGraph(max(len(nodes), 1), pairs.reshape(-1, 2), self.weights)

    def independent_cycles(self) -> int:
        """How many edges must go before no cycle is left. A self-loop is a cycle."""
        return len(self.pairs) - self.n + int(connected_components(self._links(), directed=False)[0])

    def hops_from(self, node: int) -> Floats:
        """The length of a shortest path to each node, or infinity, (N,)."""
        return dijkstra(self._links(), directed=False, indices=node, unweighted=True)

    def _links(self) -> csr_array:
        # The pairs are sorted, so they are the rows of a CSR matrix as they stand.
        u, v = self.pairs.T.astype(np.int32, order="C")
        starts = u.searchsorted(np.arange(self.n + 1)).astype(np.int32)
        return csr_array((np.ones(len(v)), v, starts), shape=(self.n, self.n))


@dataclass(frozen=True)
class Record:
    """One graph as the data gave it. The same `id` in two snapshots is one subject at two times."""

    id: str
    graph: WeightedGraph
    label: str | None = None
    node_names: list[str] | None = None


@dataclass(frozen=True)
class Snapshot:
    """The graphs of one period."""

    name: str
    records: list[Record]

    @property
    def graphs(self) -> list[WeightedGraph]:
        return [record.graph for record in self.records]
