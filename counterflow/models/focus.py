"""`Focus`: some nodes of a graph that are to be scored, and what models must read to score just those."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import embedding_bag

from counterflow.graphs.matrices import Matrix, dense, to_torch
from counterflow.models.base import Cache
from counterflow.models.inputs import GraphTensors

_MOST_SHARE = 0.5
"""Beyond this share of the nodes, it costs more to cut them out and put them back than to do them all."""
_NARROW = 256
_BLOCK_VALUES = {"cpu": 1 << 21, "cuda": 1 << 25}
"""The nodes times columns of a block: what fits a CPU's cache, or fills a GPU."""


class Scored(NamedTuple):
    """What a classifier gives a focus's nodes, on the host. Every tensor has a row for each node.

    Attributes:
        densities: From a flow: each node's label or else its predicted class, and its log density under that.
    """

    cache: Cache
    logits: Tensor
    densities: tuple[Tensor, Tensor] | None = None


class _Hop(NamedTuple):
    """Some rows of Â, with only the columns that they use.

    Attributes:
        senders: The sorted nodes of those columns, or None for all.
        own: The column of each row's own node.
    """

    rows: csr_array
    senders: np.ndarray | None
    own: np.ndarray

    @classmethod
    def into(cls, adjacency: csr_array, nodes: np.ndarray | None) -> Self:
        if nodes is None:
            return cls(adjacency, None, np.arange(adjacency.shape[0]))
        rows, used = adjacency[nodes], np.zeros(adjacency.shape[0], bool)
        used[rows.indices] = True
        places, senders = used.cumsum(dtype=rows.indices.dtype) - 1, np.flatnonzero(used)
        matrix = csr_array((rows.data, places[rows.indices], rows.indptr), shape=(len(nodes), len(senders)))
        return cls(matrix, senders, places[nodes])

    def sums(self, values: Tensor) -> Tensor:
        """Multiply by the senders' `values`. `embedding_bag` prefetches, and so beats a sparse product."""
        rows, device = self.rows, values.device

        def block(part: slice) -> Tensor:
            starts = rows.indptr[part.start : part.stop + 1]
            links = slice(starts[0], starts[-1])
            columns, offsets, weights = (
                to_torch(each, device)
                for each in (rows.indices[links], starts[:-1] - starts[0], rows.data[links])
            )
            return embedding_bag(columns, values, offsets, mode="sum", per_sample_weights=weights)

        return joined(map(block, blocks(len(self.own), values.shape[1], device)), len(self.own)).to(device)


class Focus:
    """The sorted `nodes` of a whole graph, or with None all of them.

    Models of two hops share its sums over links, and do all other work for these nodes alone. Any other
    model runs on `subgraph`.

    Attributes:
        narrow: The features are few enough to be summed over links as they are, once for all models.
    """

    def __init__(self, graph: GraphTensors, labels: np.ndarray, nodes: np.ndarray | None = None) -> None:
        self.graph, self.nodes, self.device = graph, nodes, graph.device
        self.labels = labels if nodes is None else labels[nodes]
        self.count, self.narrow = len(self.labels), graph.source.x.shape[1] < _NARROW

    def subgraph(self, hops: int) -> tuple[GraphTensors, slice | Tensor]:
        """Return a graph that holds all within `hops` of the nodes, and their rows in it."""
        graph, nodes = self.graph, self.nodes
        if nodes is None:
            return graph, slice(None)
        if few_within(graph.adjacency, nodes, hops) is None:
            return graph, to_torch(nodes, self.device)
        return GraphTensors(graph.source.subgraph(nodes, hops), graph.scaler), slice(len(nodes))

    def rows(self, part: slice) -> Tensor:
        """Read the scaled features of a block of the nodes."""
        return to_torch(dense(self._scaled[self._own[part]]), self.device)

    @cached_property
    def x(self) -> Tensor:
        """The scaled features of the nodes within two hops. They may be sparse, unless they are `narrow`."""
        return to_torch(dense(self._scaled) if self.narrow else self._scaled, self.device)

    @cached_property
    def summed_x(self) -> Tensor:
        """Â X, for the nodes within one hop."""
        return self.first_hop(self.x)

    def first_hop(self, values: Tensor) -> Tensor:
        """Compute Â V for the nodes within one hop, from V for those within two."""
        return self._outer.sums(values)

    def second_hop(self, values: Tensor) -> Tensor:
        """Compute Â V for the nodes, from V for those within one hop."""
        return self._inner.sums(values)

    def own(self, values: Tensor) -> Tensor:
        """Take the nodes' own rows from those of all within one hop."""
        return values if self.nodes is None else values[to_torch(self._inner.own, self.device)]

    def from_others(self, values: Tensor | None, width: int) -> Iterator[Tensor]:
        """Yield [(Â - diag Â) V, (Â² - diag Â²) V] for blocks of the nodes.

        Args:
            values: V for the nodes within two hops. Default: the features, which must be `narrow`.
            width: How many values the caller makes of each row.
        """
        if values is None:
            values, once, twice = self.x, self.summed_x, self._twice_summed_x
        else:
            twice = self.second_hop(once := self.first_hop(values))
        once, (near, far) = self.own(once), self._diagonals
        for part in blocks(self.count, width, self.device):
            own = values[part if self.nodes is None else to_torch(self._own[part], self.device)]
            yield torch.cat([once[part] - near[part] * own, twice[part] - far[part] * own], 1)

    @cached_property
    def _inner(self) -> _Hop:
        return _Hop.into(self.graph.adjacency, self.nodes)

    @cached_property
    def _outer(self) -> _Hop:
        return _Hop.into(self.graph.adjacency, self._inner.senders)

    @cached_property
    def _own(self) -> np.ndarray:
        """The nodes' rows in `x`."""
        return self._outer.own[self._inner.own]

    @cached_property
    def _scaled(self) -> Matrix:
        x, nodes = self.graph.source.x, self._outer.senders
        return self.graph.scaler.matrix(x if nodes is None else x[nodes])

    @cached_property
    def _twice_summed_x(self) -> Tensor:
        return self.second_hop(self.summed_x)

    @cached_property
    def _diagonals(self) -> Tensor:
        """The nodes' entries on the diagonals of Â and Â², (2, count, 1)."""
        rows = self._inner.rows
        diagonals = [1 / np.diff(rows.indptr), np.add.reduceat(rows.data**2, rows.indptr[:-1])]
        return to_torch(np.array(diagonals, np.float32)[..., None], self.device)


def few_within(adjacency: csr_array, nodes: np.ndarray, hops: int) -> np.ndarray | None:
    """List the nodes within `hops` of `nodes`, sorted. Give None if they are most of the graph."""
    reached = np.zeros(adjacency.shape[0], bool)
    reached[nodes] = True
    for _ in range(hops):
        if reached.mean() <= _MOST_SHARE:
            reached[adjacency[np.flatnonzero(reached)].indices] = True
    return np.flatnonzero(reached) if reached.mean() <= _MOST_SHARE else None


def blocks(count: int, width: int, device: torch.device) -> list[slice]:
    """Cut `count` rows of that many values into blocks, so that each step's result stays in the cache."""
    step = max(1, _BLOCK_VALUES[device.type] // width)
    return [slice(first, min(first + step, count)) for first in range(0, count, step)]


def joined(parts: Iterable[Tensor], count: int) -> Tensor:
    """Join blocks of `count` rows in all, on the host. NumPy's huge pages spare most of the page faults."""
    arrays, done = (part.cpu().numpy() for part in parts), 0
    first = next(arrays)
    whole = np.empty((count, *first.shape[1:]), first.dtype)
    for array in chain([first], arrays):
        whole[done : (done := done + len(array))] = array
    return torch.from_numpy(whole)
