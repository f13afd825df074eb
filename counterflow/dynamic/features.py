"""What the networks see of a graph: the same features for every data set, whatever the oracle reads.

Nodes without an edge are left out. A counterfactual keeps its query's node numbers, and so may have spare
nodes; this way it gets the score of the stored graph that it was copied from.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch_geometric.utils import scatter

from counterflow.dynamic.graphs import Floats, WeightedGraph

NUM_FEATURES = 12
_LEAST_SPREAD = 0.25


def signed_log(values: Floats) -> Floats:
    return np.sign(values) * np.log1p(np.abs(values))


def node_features(graph: WeightedGraph) -> Floats:
    """Each node's degree, negative degree, strength, mean weight and clustering coefficient, (N, 5)."""
    ends, weights = graph.pairs.ravel(), graph.weights.repeat(2)
    degree, negative, strength, total = (
        np.bincount(ends, values, graph.n) for values in (None, weights < 0, np.abs(weights), weights)
    )
    sums = np.stack([degree, negative, strength, total / degree.clip(1)], axis=1)
    return np.column_stack([signed_log(sums), _clustering(graph)])


def graph_features(graph: WeightedGraph) -> Floats:
    """Nodes, edges, negative edges, total and mean |weight|, cycles, and the odds of a minus, (7,)."""
    edges, negative, total = len(graph.weights), (graph.weights < 0).sum(), np.abs(graph.weights).sum()
    counts = [graph.n, edges, negative, total, total / max(edges, 1), graph.independent_cycles()]
    return np.append(np.log1p(counts), np.log((negative + 1) / (edges - negative + 1)))


def _clustering(graph: WeightedGraph) -> Floats:
    pairs = graph.pairs[graph.pairs[:, 0] != graph.pairs[:, 1]]
    u, v = pairs.T
    linked = np.zeros((graph.n, graph.n), dtype=bool)
    linked[u, v] = linked[v, u] = True
    # As rows of bits, the common neighbours of all edges are counted without a matrix product.
    rows = np.packbits(linked, axis=1)
    common = np.bitwise_count(rows[u] & rows[v]).sum(axis=1)
    degree = linked.sum(axis=1)
    return np.bincount(pairs.ravel(), common.repeat(2), graph.n) / (degree * (degree - 1)).clip(1)


@dataclass(frozen=True)
class Inputs:
    """One graph's features (N, F), edges in both directions (2, E) and their signed log weights (E,)."""

    x: Floats
    edge_index: np.ndarray
    edge_weight: Floats

    @classmethod
    def of(cls, graph: WeightedGraph) -> Self:
        graph = graph.linked_part()
        x = np.column_stack([node_features(graph), np.tile(graph_features(graph), (graph.n, 1))])
        between = graph.pairs[:, 0] != graph.pairs[:, 1]
        edge_index = np.concatenate([graph.pairs, graph.pairs[between, ::-1]]).T
        weights = signed_log(np.concatenate([graph.weights, graph.weights[between]]))
        return cls(x.astype(np.float32), edge_index, weights.astype(np.float32))


@dataclass(frozen=True)
class GraphBatch:
    """B graphs side by side, as PyG's layers take them. `batch` (N,) says whose each node is."""

    x: Tensor
    edge_index: Tensor
    edge_weight: Tensor
    batch: Tensor
    sizes: Tensor

    @classmethod
    def of(cls, graphs: Sequence[Inputs], device: torch.device) -> Self:
        # Joined in NumPy, which for graphs this small is several times quicker than PyG's `Batch`.
        sizes = np.array([len(graph.x) for graph in graphs])
        starts = sizes.cumsum() - sizes
        arrays = (
            np.concatenate([graph.x for graph in graphs]),
            np.concatenate([graph.edge_index + at for graph, at in zip(graphs, starts, strict=True)], axis=1),
            np.concatenate([graph.edge_weight for graph in graphs]),
            np.arange(len(graphs)).repeat(sizes),
            sizes,
        )
        return cls(*(torch.from_numpy(np.ascontiguousarray(array)).to(device) for array in arrays))

    def sum(self, values: Tensor) -> Tensor:
        """Each graph's sum over its nodes, (N, ...) -> (B, ...)."""
        return scatter(values, self.batch, dim_size=len(self.sizes))

    def mean(self, values: Tensor) -> Tensor:
        """Each graph's mean over its nodes, (N, D) -> (B, D)."""
        return self.sum(values) / self.sizes[:, None]


class Standardiser(nn.Module):
    """Puts features and weights on the scale that they had in the first snapshot."""

    centre: Tensor
    spread: Tensor
    weight_unit: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(NUM_FEATURES))
        self.register_buffer("spread", torch.ones(NUM_FEATURES))
        self.register_buffer("weight_unit", torch.ones(()))

    def fit(self, graphs: GraphBatch) -> None:
        """Fit the scale. Every graph counts alike, so that a few large ones do not set it."""
        self.centre = graphs.mean(graphs.x).mean(dim=0)
        spread = graphs.mean((graphs.x - self.centre).square()).mean(dim=0).sqrt()
        # A feature that hardly varied then may drift later, and must not drown the rest when it does.
        self.spread = spread.clamp(min=_LEAST_SPREAD)
        self.weight_unit = graphs.edge_weight.square().mean().sqrt().nan_to_num().clamp(min=_LEAST_SPREAD)

    def forward(self, graphs: GraphBatch) -> GraphBatch:
        x, weights = (graphs.x - self.centre) / self.spread, graphs.edge_weight / self.weight_unit
        return GraphBatch(x, graphs.edge_index, weights, graphs.batch, graphs.sizes)
