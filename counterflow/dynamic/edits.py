"""Laying a stored graph over a query, and the edits that lead from one to the other."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from counterflow.dynamic.answers import Edit
from counterflow.dynamic.features import node_features
from counterflow.dynamic.graphs import Floats, Indices, WeightedGraph

_MATCHING_ROUNDS = 8
_COST_STEP = 2.0**-20


def align(candidate: WeightedGraph, query: WeightedGraph) -> WeightedGraph:
    """`candidate`, renumbered so that many of its edges fall on the query's. Surplus nodes come last.

    The best matching is NP-hard. This one pairs nodes of like features, then moves each a few times
    to where most of its neighbours' partners are neighbours too.
    """
    candidate = candidate.linked_part()
    # Many pairings tie. On a binary grid they tie exactly, however a processor rounds its logarithms.
    unlike = np.rint(cdist(node_features(candidate), node_features(query)) / _COST_STEP) * _COST_STEP
    ours, theirs = _adjacency(candidate), _adjacency(query)
    agreement = np.zeros_like(unlike)
    attempts = []
    for _ in range(_MATCHING_ROUNDS):
        rows, columns = linear_sum_assignment(unlike - agreement)
        shared = ours[:, rows] @ theirs[columns]
        attempts.append((shared[rows, columns].sum(), rows, columns))
        # Without a memory of earlier rounds, neighbours chase each other in circles.
        agreement += shared
    _, rows, columns = max(attempts, key=lambda attempt: attempt[0])
    n = max(candidate.n, query.n)
    numbers = np.full(candidate.n, -1)
    numbers[rows] = columns
    numbers[numbers < 0] = np.arange(query.n, n)
    return WeightedGraph.of_arrays(n, numbers[candidate.pairs], candidate.weights)


def _adjacency(graph: WeightedGraph) -> Floats:
    adjacency = np.zeros((graph.n, graph.n), dtype=np.float32)
    adjacency[graph.pairs, graph.pairs[:, ::-1]] = 1
    return adjacency


@dataclass(frozen=True)
class Difference:
    """Every pair (U, 2) that is an edge of either of two graphs, with both weights (U,); NaN is no edge.

    An edit is a row whose weights differ. `n` is the first graph's node count.
    """

    n: int
    pairs: Indices
    before: Floats
    after: Floats

    @classmethod
    def between(cls, start: WeightedGraph, end: WeightedGraph) -> Self:
        both = np.concatenate([start.pairs, end.pairs])
        _, first, rows = np.unique(both @ [max(start.n, end.n), 1], return_index=True, return_inverse=True)
        before, after = np.full((2, len(first)), np.nan)
        before[rows[: len(start.pairs)]] = start.weights
        after[rows[len(start.pairs) :]] = end.weights
        return cls(start.n, both[first], before, after)

    @property
    def rows(self) -> Indices:
        return np.flatnonzero(self.before != self.after)

    def apply(self, rows: Indices) -> WeightedGraph:
        """The first graph after those edits. Their new nodes are numbered from `n`, without gaps."""
        weights = self.before.copy()
        weights[rows] = self.after[rows]
        present = ~np.isnan(weights)
        pairs = self.pairs[present]
        is_new = pairs >= self.n
        new_nodes, places = np.unique(pairs[is_new], return_inverse=True)
        pairs[is_new] = self.n + places
        return WeightedGraph(self.n + len(new_nodes), pairs, weights[present])

    def kinds(self) -> list[Indices]:
        """The edits in groups that do the same thing, such as "add a negative edge" or "raise a weight".

        Within a group, edits among the query's own nodes come first, and larger ones before smaller.
        """
        rows = self.rows
        before, after = self.before[rows], self.after[rows]
        change = np.nan_to_num(after) - np.nan_to_num(before)
        traits = np.stack([np.isnan(before), np.isnan(after), before < 0, after < 0, change < 0], axis=1)
        kind = np.packbits(traits, axis=1).ravel()
        order = np.lexsort((-np.abs(change), (self.pairs[rows] >= self.n).sum(axis=1)))
        return [rows[order[kind[order] == value]] for value in np.unique(kind)]

    def edits(self) -> list[Edit]:
        rows = self.rows
        columns = *self.pairs[rows].T.tolist(), self.before[rows].tolist(), self.after[rows].tolist()
        return [_edit(*values) for values in zip(*columns, strict=True)]


def _edit(u: int, v: int, before: float, after: float) -> Edit:
    if math.isnan(before):
        return Edit(action="add", u=u, v=v, before=None, after=after)
    if math.isnan(after):
        return Edit(action="remove", u=u, v=v, before=before, after=None)
    return Edit(action="reweight", u=u, v=v, before=before, after=after)
