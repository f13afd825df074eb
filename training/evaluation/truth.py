"""Answers against what a generator planted. The metrics of `synthetic` are Ohly's, section 4.2."""

from typing import NamedTuple

import numpy as np

from counterflow.graphs.graph import Graph, Split


class Pairs(NamedTuple):
    """Nodes, (P,), and the class that each is to reach, (P,)."""

    nodes: np.ndarray
    targets: np.ndarray


def other_classes(graph: Graph, *predicted: np.ndarray, seed: int = 0, most: int | None = None) -> Pairs:
    """Pair test nodes with each class that neither their label nor any of `predicted`, (N,), gives.

    They come in a random order that does not depend on `predicted`, so models share their samples. A graph
    without a split offers all of its nodes.
    """
    given = np.stack([graph.labels, *predicted], axis=1)
    other = (given[:, :, None] != np.arange(len(graph.classes))).all(1)
    nodes, targets = np.nonzero(
        other if graph.split is None else other & (graph.split == Split.TEST)[:, None]
    )
    order = np.random.default_rng([seed, 1]).random(other.shape)[nodes, targets].argsort()[:most]
    return Pairs(nodes[order], targets[order])


def relevant_features(graph: Graph, pairs: Pairs) -> np.ndarray:
    """Mark the features of equation 4.1, (P, D): the own class's active ones, and the target's.

    Features that both classes have do not count.
    """
    sets = graph.truth["feature_sets"]
    own, target = sets[graph.labels[pairs.nodes]], sets[pairs.targets]
    return (own & ~target & graph.truth["active"][pairs.nodes]) | (~own & target)


def sign_metrics(before: np.ndarray, after: np.ndarray, relevant: np.ndarray) -> dict[str, float]:
    """Average the thesis's four metrics over P answers, (P, D). A meaningful change is one of sign."""
    flipped, moved = (before > 0) != (after > 0), np.abs(after - before)
    return {
        "tp": _mean_where(flipped, relevant),
        "fp": _mean_where(flipped, ~relevant),
        "magnitude": float(moved.mean()),
        "irrelevant": _mean_where(moved, ~relevant),
    }


def planted_share(delta: np.ndarray, targets: np.ndarray, planted: np.ndarray) -> float | None:
    """Return the share of changed words, (P, D), that add the target's or drop another class's."""
    own = planted[targets]
    right = np.where(delta > 0, own, planted.any(0) & ~own)[delta != 0]
    return float(right.mean()) if len(right) else None


def truth_metrics(
    graph: Graph, pairs: Pairs, before: np.ndarray, after: np.ndarray
) -> dict[str, float | None]:
    """Compute whichever metrics the graph has the ground truth for."""
    if "feature_sets" in graph.truth:
        return {**sign_metrics(before, after, relevant_features(graph, pairs))}
    if "planted" in graph.truth:
        return {"planted": planted_share(after - before, pairs.targets, graph.truth["planted"])}
    return {}


def _mean_where(values: np.ndarray, mask: np.ndarray) -> float:
    counts = mask.sum(1)
    return float(np.mean((values * mask).sum(1)[counts > 0] / counts[counts > 0]))
