"""The fewest edits that change a class: worked out for a built-in rule, or else tried one by one."""

import math
from collections.abc import Callable
from itertools import accumulate, chain, combinations, count, repeat

import numpy as np

from counterflow.dynamic.graphs import Floats, WeightedGraph
from counterflow.dynamic.oracles import Decide

_SUMS: dict[str, tuple[Callable[[Floats], Floats], Callable[[float], bool]]] = {
    "mean-weight": (lambda weights: weights - 1.5, lambda total: total > 0),
    "total-weight": (lambda weights: weights, lambda total: total >= 10),
    "negative-majority": (lambda weights: np.where(weights < 0, 1.0, -1.0), lambda total: total > 0),
}
"""Rules that add up a value for each edge: that value, and whether the sum gives the second class."""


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
