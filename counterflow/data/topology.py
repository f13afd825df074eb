"""A graph's matrices, kept on a device, and the pieces that can be cut from it."""

from typing import Self

import numpy as np
from scipy.sparse import block_array, csr_array, diags_array, vstack
from torch import Tensor

from counterflow.data.matrices import Matrix, SparseRows, submatrix, to_torch
from counterflow.data.scaling import Scaler


class ResidentGraph:
    """Features in the user's units, and Â. On the CPU the device's copies share the host's memory."""

    def __init__(self, x: Matrix, adjacency: csr_array, scaler: Scaler) -> None:
        self.x = x
        self.adjacency = adjacency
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

    def neighbours(self, node: int) -> tuple[np.ndarray, np.ndarray]:
        """The other nodes that `node` is linked to, and their weights in Â."""
        entries = slice(*self.adjacency.indptr[node : node + 2])
        others = self.adjacency.indices[entries] != node
        return self.adjacency.indices[entries][others], self.adjacency.data[entries][others]

    def within(self, nodes: np.ndarray, hops: int) -> np.ndarray:
        """All nodes at most `hops` from one of `nodes`, sorted."""
        nodes = np.unique(nodes)
        for _ in range(hops):
            nodes = np.unique(self.adjacency[nodes].indices)
        return nodes

    def around_node(self, node: int, hops: int) -> tuple[Self, int]:
        """All that lies within `hops` of a node, with the whole graph's weights, and its number there."""
        nodes = self.within(np.array([node]), hops)
        piece = type(self)(self.x[nodes], submatrix(self.adjacency, nodes), self.scaler)
        return piece, int(nodes.searchsorted(node))

    def around_draft(self, row: np.ndarray, links: np.ndarray, hops: int) -> Self:
        """A new node, numbered 0, with all that lies within `hops` of it.

        The weights are those of the whole graph with the node added, so a model that looks no
        further than `hops` cannot tell the two apart at that node.
        """
        links = np.unique(links)
        nodes = self.within(links, hops - 1)
        degree = (self.adjacency.indptr[nodes + 1] - self.adjacency.indptr[nodes]).astype(np.float32)
        linked = np.isin(nodes, links).astype(np.float32)
        tie = csr_array(linked[None])
        old = submatrix(self.adjacency, nodes).sign()
        root = diags_array(np.concatenate([[len(links) + 1], degree + linked], dtype=np.float32) ** -0.5)
        adjacency = (
            root @ block_array([[np.ones((1, 1), np.float32), tie], [tie.T, old]], format="csr") @ root
        )
        if isinstance(self.x, np.ndarray):
            x = np.vstack([row, self.x[nodes]])
        else:
            x = vstack([csr_array(row[None]), self.x[nodes]], format="csr")
        return type(self)(x, csr_array(adjacency), self.scaler)
