"""What GRACIE is compared with: a small decision tree, a blind search, and the fewest possible edits."""

import math
from collections.abc import Callable
from itertools import accumulate, chain, combinations, count, repeat

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from counterflow.dynamic.features import graph_features
from counterflow.dynamic.graphs import Floats, Indices, WeightedGraph
from counterflow.dynamic.moves import Move, plain_moves, single_edits
from counterflow.dynamic.oracles import Decide
from counterflow.dynamic.shrinking import MAX_ORACLE_CALLS, Judge
from counterflow.dynamic.state import State

_DEPTH = 3
_SUMS: dict[str, tuple[Callable[[Floats], Floats], Callable[[float], bool]]] = {
    "mean-weight": (lambda weights: weights - 1.5, lambda total: total > 0),
    "total-weight": (lambda weights: weights, lambda total: total >= 10),
    "negative-majority": (lambda weights: np.where(weights < 0, 1.0, -1.0), lambda total: total > 0),
}
"""Rules that add up a value for each edge: that value, and whether the sum gives the second class."""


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


def fewest_edits(rule: str, graph: WeightedGraph, weights: tuple[float, float]) -> int:
    """Compute the fewest edits that change a built-in rule's class.

    New weights lie within `weights`, which must allow both classes. A tree has at least three nodes.
    """
    if rule == "cycle":
        return max(graph.independent_cycles(), 1)
    if rule == "negative-log":
        return _for_negative_log(graph)
    value, holds = _SUMS[rule]
    values = value(graph.weights)
    total = float(values.sum())
    before = holds(total)
    sign = -1 if before else 1
    added = float((sign * value(np.array(weights))).max())
    # An edge is reweighted or removed, whichever gains more, and any number can be added.
    gains = np.sort(max(added, 0) - sign * values)[::-1]
    steps = enumerate(accumulate(chain(gains[gains > added].tolist(), repeat(added))), 1)
    return next(edits for edits, gain in steps if holds(total + sign * gain) != before)


def _for_negative_log(graph: WeightedGraph) -> int:
    """Count the edits for `negative-log`: flip signs first, and then add positive edges."""
    negative = int((graph.weights < 0).sum())
    others = len(graph.weights) - negative

    def distrusted(negative: int, others: int) -> bool:
        return others == 0 or negative > math.log(others)

    if distrusted(negative, others):
        return next(edits for edits in count(1) if not distrusted(max(negative - edits, 0), others + edits))
    return next(edits for edits in count(1) if distrusted(negative + edits, others - edits))


def one_edit_does(decide: Decide, graph: WeightedGraph, weights: tuple[float, float]) -> bool:
    """Whether any single edit changes the class: of any pair, or of an edge to a new node."""
    own, edges = decide(graph), {(u, v): weight for u, v, weight in graph.edge_list().edges}

    def edited(pair: tuple[int, int], weight: float | None) -> WeightedGraph:
        kept = [(*ends, value) for ends, value in {**edges, pair: weight}.items() if value is not None]
        return WeightedGraph.of(max(graph.n, pair[1] + 1), kept)

    return any(
        decide(edited(pair, weight)) != own
        for pair in {*edges, *combinations(range(graph.n + 1), 2)}
        for weight in {None, *weights} - {edges.get(pair)}
    )
