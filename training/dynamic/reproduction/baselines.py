"""What GRACIE has to beat: a small decision tree without the oracle, and a blind search with it."""

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from counterflow.dynamic.features import graph_features
from counterflow.dynamic.graphs import Indices, WeightedGraph
from counterflow.dynamic.moves import Move, plain_moves, single_edits
from counterflow.dynamic.shrinking import MAX_ORACLE_CALLS, Judge
from counterflow.dynamic.state import State

_DEPTH = 3


class TreeRetrieval:
    """A baseline: a decision tree on seven numbers a graph, fitted to the first snapshot alone."""

    def __init__(self, state: State) -> None:
        self._x = np.array([graph_features(record.graph.linked_part()) for record in state.records])
        labels = state.teacher.first_labels
        self._tree = DecisionTreeClassifier(max_depth=_DEPTH, random_state=0).fit(
            self._x[: len(labels)], labels
        )
        self._classes, self._times = self._tree.predict(self._x), state.pool.times
        self._spread = self._x.std(axis=0).clip(min=1e-6)

    def nearest(self, query: WeightedGraph) -> Indices:
        """List the stored rows that the tree puts in the other class: the latest first, then the nearest."""
        x = graph_features(query.linked_part())
        rows = np.flatnonzero(self._classes != self._tree.predict(x[None])[0])
        distances = np.linalg.norm((self._x[rows] - x) / self._spread, axis=1)
        return rows[np.lexsort((distances, -self._times[rows]))]


def local_search(
    query: WeightedGraph, weights: tuple[float, float], judge: Judge, random: np.random.Generator
) -> WeightedGraph:
    """Search in random order, with the verified search's edits and budget. Return `query` on failure.

    Up to half the calls go to single edits. Then it doubles a set of edits of one kind until the class
    changes, and undoes those that it can.
    """
    own, moves = judge.ask(query), plain_moves(query, weights)

    def flips(move: Move, edits: Indices) -> bool:
        return judge.available() and judge.ask(move.difference.apply(edits)) != own

    singles = list(single_edits(moves))
    for place in random.permutation(len(singles))[: MAX_ORACLE_CALLS // 2]:
        if flips(move := singles[place], move.order):
            return move.difference.apply(move.order)
    while judge.available():
        move = moves[random.integers(len(moves))]
        order = random.permutation(move.order)
        for doublings in range(1, len(order).bit_length() + 1):
            if flips(move, edits := order[: 2**doublings]):
                for row in edits:
                    if flips(move, rest := edits[edits != row]):
                        edits = rest
                return move.difference.apply(edits)
    return query
