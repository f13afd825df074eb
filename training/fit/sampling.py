"""Neighbour sampling, so that a training step costs the same on a large graph as on a small one."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

from counterflow.graphs.matrices import Matrix, dense, submatrix

_MOST_KEPT_NODES, _MOST_KEPT_CELLS = 6_000, 1 << 24
_NODES_AT_A_TIME = 256


class Subgraph(NamedTuple):
    """A sampled subgraph: sorted `nodes`, their Â, and the `coverage` of each one's link weight."""

    nodes: np.ndarray
    adjacency: csr_array
    coverage: np.ndarray


def whole_graph(adjacency: csr_array) -> Subgraph:
    count = adjacency.shape[0]
    return Subgraph(np.arange(count), adjacency, np.ones(count, dtype=np.float32))


def sample_neighbours(
    adjacency: csr_array, seeds: np.ndarray, fanouts: tuple[int, ...], rng: np.random.Generator
) -> Subgraph:
    """Sample up to `fanouts` neighbours of each seed, hop by hop, and induce their subgraph.

    The links that remain take over the weight of those that were cut.
    """
    nodes = frontier = np.unique(seeds)
    for fanout in fanouts:
        first, last = adjacency.indptr[frontier, None], adjacency.indptr[frontier + 1, None]
        # Consecutive neighbours from a random start: no repeats, and all of them where they are few.
        entries = first + (rng.integers(last - first) + np.arange(fanout)) % (last - first)
        frontier = np.setdiff1d(adjacency.indices[entries], nodes)
        nodes = np.union1d(nodes, frontier)
    inside = submatrix(adjacency, nodes)
    own, kept, total = inside.diagonal(), inside.sum(1), adjacency[nodes].sum(1)
    boost = np.divide(total - own, kept - own, out=np.ones_like(own), where=kept - own > 1e-7)
    reweighted = diags_array(boost) @ (inside - diags_array(own)) + diags_array(own)
    return Subgraph(nodes, csr_array(reweighted), kept / total)


def context_reader(adjacency: csr_array, x: Matrix) -> Callable[[np.ndarray], np.ndarray]:
    """Return `context_rows` as a function of the nodes. A small graph's are computed once for all."""
    count, width = x.shape
    if count > _MOST_KEPT_NODES or count * width > _MOST_KEPT_CELLS:
        return partial(context_rows, adjacency, x)
    parts = np.array_split(np.arange(count), -(-count // _NODES_AT_A_TIME))
    return np.vstack([context_rows(adjacency, x, nodes) for nodes in parts]).__getitem__


def context_rows(adjacency: csr_array, x: Matrix, nodes: np.ndarray) -> np.ndarray:
    """Compute the conditional flow's c = [(Â - diag Â) X, (Â² - diag Â²) X] for `nodes`, (B, 2W)."""
    one_hop = adjacency[nodes]
    halves = []
    for reach in (one_hop, one_hop @ adjacency):
        reach.data[reach.indices == np.repeat(nodes, np.diff(reach.indptr))] = 0
        halves.append(dense(reach @ x))
    return np.hstack(halves)
