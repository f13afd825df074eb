"""The two-hop neighbourhoods of a batch of nodes, side by side and unconnected."""

import torch
from torch import Tensor

from counterflow.graphs.matrices import SparseRows


class Neighbourhood:
    """Nodes are numbered by ring: all centres, then their neighbours, then those two hops away.

    A node near two centres appears twice. The weights are the whole graph's.

    Attributes:
        nodes: The graph's number for each.
        sizes: How many lie within 0, 1 and 2 hops.
    """

    def __init__(self, links: SparseRows, centres: Tensor) -> None:
        self._links = links
        self._keys = torch.arange(len(centres), device=centres.device) * links.width + centres
        self.sizes = [len(centres)]
        self._edges: list[tuple[Tensor, Tensor, Tensor]] = []
        for _ in range(2):
            source, reached, weight = self._leaving()
            self._keys = torch.cat([self._keys, reached[~torch.isin(reached, self._keys)].unique()])
            self._edges.append((source, self._find(reached), weight))
            self.sizes.append(len(self._keys))
        self.nodes = self._keys % links.width

    @property
    def num_edges(self) -> int:
        return len(self._edges[1][0])

    def propagate(self, values: Tensor, source_hops: int, target_hops: int) -> Tensor:
        """Â · values, for values that are zero beyond `source_hops`, at the nodes within `target_hops`."""
        inner, outer, weight = self._edges_from(min(source_hops, target_hops))
        source, target = (inner, outer) if source_hops <= target_hops else (outer, inner)
        sums = values.new_zeros(self.sizes[target_hops], *values.shape[1:])
        return sums.index_add_(0, target, values.index_select(0, source) * weight[:, None, None])

    def _edges_from(self, hops: int) -> tuple[Tensor, Tensor, Tensor]:
        # Finding the links within the outer ring reads a third hop, so it waits until it is needed.
        if hops == len(self._edges):
            source, reached, weight = self._leaving()
            inside = torch.isin(reached, self._keys)
            self._edges.append((source[inside], self._find(reached[inside]), weight[inside]))
        return self._edges[hops]

    def _leaving(self) -> tuple[Tensor, Tensor, Tensor]:
        """Every link of the nodes so far: the local source, the far end's key, and the weight."""
        nodes = self._keys % self._links.width
        source, target, weight = self._links.entries(nodes)
        return source, (self._keys - nodes)[source] + target, weight

    def _find(self, keys: Tensor) -> Tensor:
        ordered, place = self._keys.sort()
        return place[torch.searchsorted(ordered, keys)]
