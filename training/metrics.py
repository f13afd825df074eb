"""How well a classifier does on held-out nodes, and whether that is worth anything."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.metrics import f1_score, roc_auc_score

from counterflow.graph import Graph, Split

_CLEAR_ACCURACY_GAIN = 0.1
"""The share of the baseline's errors that a model must avoid to be clearly better than it."""
_CLEAR_AUC = 0.75


def macro_f1(labels: np.ndarray, predicted: np.ndarray) -> float:
    """Over the classes that occur in either."""
    return float(f1_score(labels, predicted, average="macro", zero_division=0))


def held_out_metrics(graph: Graph, logits: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Each classifier on the test nodes, beside always answering the training nodes' commonest class."""
    test = graph.split == Split.TEST
    labels = graph.labels[test]
    majority = np.bincount(graph.labels[graph.split == Split.TRAIN]).argmax()
    baseline = _scores(labels, np.eye(len(graph.classes))[np.full(len(labels), majority)])
    metrics: dict[str, Any] = {
        "test_nodes": len(labels),
        "majority_class": graph.classes[majority],
        "baseline": baseline,
    }
    for name, values in logits.items():
        scores = _scores(labels, softmax(values[test].astype(float), axis=1))
        metrics[name] = scores | {"caveat": _caveat(scores, baseline, graph.classes[majority])}
    # The model's own caveat is that of the classifier which answers by default.
    return metrics | {"caveat": metrics[next(iter(logits))]["caveat"]}


def _scores(labels: np.ndarray, probabilities: np.ndarray) -> dict[str, Any]:
    predicted, present = probabilities.argmax(1), np.unique(labels)
    areas = [roc_auc_score(labels == c, probabilities[:, c]) for c in present if len(present) > 1]
    return {
        "macro_f1": macro_f1(labels, predicted),
        "accuracy": float(np.mean(labels == predicted)),
        "auc": float(np.mean(areas)) if areas else None,
    }


def _caveat(scores: dict[str, Any], baseline: dict[str, Any], majority: str) -> str | None:
    avoids_errors = scores["accuracy"] - baseline["accuracy"] > _CLEAR_ACCURACY_GAIN * (
        1 - baseline["accuracy"]
    )
    if scores["auc"] is None or scores["auc"] >= _CLEAR_AUC or (avoids_errors and scores["auc"] >= 0.7):
        return None
    return (
        "The classes are barely predictable from this data. On held-out nodes the model's AUC is "
        f"{scores['auc']:.2f}, where guessing gives 0.50, and its accuracy is {scores['accuracy']:.2f}, "
        f"where always answering '{majority}' gives {baseline['accuracy']:.2f}. Its explanations "
        "describe a weak model, not the real decisions."
    )
