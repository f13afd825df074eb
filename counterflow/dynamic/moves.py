"""Edits that need no stored graph: the same plain change, made to one edge after another."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from counterflow.dynamic.edits import Difference
from counterflow.dynamic.graphs import Indices, WeightedGraph

_NEW_EDGES = 64
_LONGEST_CYCLE = 6


class Move(NamedTuple):
    """The rows of `difference` in the `order` in which to make them."""

    difference: Difference
    order: Indices


def plain_moves(graph: WeightedGraph, weights: tuple[float, float]) -> list[Move]:
    """Remove edges, reweight them to the lowest or highest of the usual `weights`, or add such edges.

    The largest changes come first. Reweighting goes on to add edges once none is left to change.
    """
    pairs = np.concatenate([graph.pairs, _absent_pairs(graph)])
    rows = np.lexsort(pairs.T[::-1])
    own, new = np.split(rows.argsort(), [len(graph.pairs)])
    pairs, before = pairs[rows], np.full(len(rows), np.nan)
    before[own] = graph.weights
    rising = own[graph.weights.argsort(kind="stable")]
    falling, (low, high) = rising[::-1], weights
    orders = [
        (np.nan, falling),
        (high, np.concatenate([rising[before[rising] < high], new])),
        (low, np.concatenate([falling[before[falling] > low], new])),
        (high, new),
        (low, new),
    ]
    if len(np.unique(graph.weights)) > 1:
        orders.append((np.nan, rising))
    moves = {}
    for weight, order in orders:
        after = before.copy()
        after[order] = weight
        moves[str(weight), order.tobytes()] = Move(Difference(graph.n, pairs, before, after), order)
    return [move for move in moves.values() if len(move.order)]


def single_edits(moves: list[Move]) -> Iterator[Move]:
    """Every move's first edit, then every move's second, and so on, with none twice."""
    seen = set()
    for place in range(max(len(move.order) for move in moves)):
        for difference, order in moves:
            if (
                place < len(order)
                and (edit := (order[place], str(difference.after[order[place]]))) not in seen
            ):
                seen.add(edit)
                yield Move(difference, order[place : place + 1])


def _absent_pairs(graph: WeightedGraph) -> Indices:
    """Pairs without an edge: some that close cycles, then a fixed sample, and to new nodes if need be."""
    sample = np.random.default_rng(0).integers(graph.n, size=(8 * _NEW_EDGES, 2))
    drawn = np.sort(np.concatenate([_closing_pairs(graph), sample]), axis=1)
    keys = drawn @ [graph.n, 1]
    first = np.sort(np.unique(keys, return_index=True)[1])
    free = drawn[first[~np.isin(keys[first], graph.pairs @ [graph.n, 1])]]
    free = free[free[:, 0] != free[:, 1]]
    free = free[np.isin(free, graph.pairs, invert=True).sum(axis=1).argsort(kind="stable")]
    numbers = np.arange(_NEW_EDGES)
    return np.concatenate([free, np.column_stack([numbers % graph.n, graph.n + numbers])])[:_NEW_EDGES]


def _closing_pairs(graph: WeightedGraph) -> Indices:
    """From a node of fewest edges, a pair that closes a triangle, one that closes a square, and so on."""
    nodes, degrees = np.unique(graph.pairs, return_counts=True)
    if not len(nodes):
        return graph.pairs
    start = nodes[degrees.argmin()]
    hops, ends = np.unique(graph.hops_from(start), return_index=True)
    ends = ends[(hops >= 2) & (hops < _LONGEST_CYCLE)]
    return np.column_stack([np.full(len(ends), start), ends])
