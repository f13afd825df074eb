"""A graph's matrices, kept on a device, and the pieces that can be cut from it."""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor

from counterflow.graphs.graph import Graph
from counterflow.graphs.links import Links, Situation, spans
from counterflow.graphs.matrices import Matrix, SparseRows, submatrix, to_torch, weighted_adjacency
from counterflow.graphs.scaling import Scaler


class _Cut(NamedTuple):
    x: Matrix
    adjacency: csr_array


class GraphTensors:
    """Features in the user's units, and Â. On the CPU the device's copies share the host's memory."""

    def __init__(self, graph: "Graph | _Cut", scaler: Scaler) -> None:
        x, adjacency = graph.x, graph.adjacency
        self.x = x
        self.adjacency = adjacency
        self.structure = Links.of(adjacency)
        self.scaler = scaler
        self.device = scaler.factor.device
        self.links = SparseRows.of(adjacency, self.device)
        self._rows = to_torch(x, self.device) if isinstance(x, np.ndarray) else SparseRows.of(x, self.device)

    def rows(self, nodes: Tensor) -> Tensor:
        """The features of `nodes`: (B,) → (B, 1, D), float64."""
        stored = self._rows
        rows = stored.index_select(0, nodes) if isinstance(stored, Tensor) else stored[nodes]
        return rows.double().unsqueeze(1)

    def inputs(self) -> tuple[Tensor, Tensor]:
        """The scaled features and Â, as a model takes them."""
        return to_torch(self.scaler.matrix(self.x), self.device), to_torch(self.adjacency, self.device)

    def within(self, nodes: np.ndarray, hops: int) -> tuple[Self, np.ndarray]:
        """All that lies within `hops` of `nodes`, and its sorted numbers here.

        It keeps this graph's weights, which on a piece no longer follow from the degrees.
        """
        nodes = np.unique(nodes)
        for _ in range(hops):
            nodes = np.unique(self.adjacency[nodes].indices)
        return type(self)(_Cut(self.x[nodes], submatrix(self.adjacency, nodes)), self.scaler), nodes

    def around(self, situation: Situation, hops: int) -> Self:
        """The situation's node, numbered 0, with all that lies within `hops` of it.

        The weights are those of the whole edited graph, so a model that looks no further than `hops` cannot
        tell the two apart at that node.
        """
        links = self.structure.edited(situation.edits)
        nodes, senders, receivers = links.piece(situation.node, hops)
        adjacency = weighted_adjacency(senders, receivers, links.degrees(nodes))
        return type(self)(_Cut(self.rows_in(situation, nodes), adjacency), self.scaler)

    def rows_in(self, situation: Situation, nodes: np.ndarray) -> Matrix:
        """The features of `nodes`, one of which is the situation's."""
        x, row = self.x, situation.row
        place, stored = int((nodes == situation.node).argmax()), nodes.clip(max=x.shape[0] - 1)
        if isinstance(x, np.ndarray):
            rows = x[stored].astype(np.float64)
            rows[place] = row
            return rows
        (present,) = row.nonzero()
        counts = x.indptr[stored + 1] - x.indptr[stored]
        counts[place] = 0
        entries, at = spans(x.indptr[stored], counts)[1], counts[:place].sum()
        counts[place] = len(present)
        values, columns = (
            np.concatenate([table[entries[:at]], own, table[entries[at:]]])
            for table, own in ((x.data, row[present]), (x.indices, present))
        )
        return csr_array((values, columns, np.append(0, counts.cumsum())), shape=(len(nodes), x.shape[1]))
