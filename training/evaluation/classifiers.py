"""A classifier on the test nodes: how often it is right in each class, and whether it knows."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.metrics import precision_recall_fscore_support

from counterflow.graphs.graph import Graph, Split
from training.metrics import macro_f1

_BIN_EDGES = np.arange(11) / 10


def judge_classifier(graph: Graph, logits: np.ndarray) -> dict[str, Any]:
    """Score every node's `logits`, (N, C), on the test nodes. A class without any has no F1."""
    test = graph.split == Split.TEST
    labels, probabilities = graph.labels[test], softmax(logits[test].astype(float), axis=1)
    predicted = probabilities.argmax(1)
    _, recall, f1, counts = precision_recall_fscore_support(
        labels, predicted, labels=range(len(graph.classes)), zero_division=0
    )
    return {
        "macro_f1": macro_f1(labels, predicted),
        "mean_recall": float(recall[counts > 0].mean()),
        "classes": {
            name: {"nodes": int(count), "f1": float(score) if count else None}
            for name, score, count in zip(graph.classes, f1, counts, strict=True)
        },
        **calibration(probabilities.max(1), predicted == labels),
    }


def calibration(confidence: np.ndarray, correct: np.ndarray) -> dict[str, Any]:
    """Compare accuracy with confidence in ten bins, and give the expected calibration error."""
    bins, gaps = [], 0.0
    for low, high in pairwise(_BIN_EDGES.tolist()):
        inside = (low < confidence) & (confidence <= high)
        if nodes := int(inside.sum()):
            stated, accuracy = float(confidence[inside].mean()), float(correct[inside].mean())
            bins.append({"low": low, "high": high, "nodes": nodes, "stated": stated, "accuracy": accuracy})
            gaps += nodes * abs(stated - accuracy)
    return {"calibration_error": gaps / len(correct), "calibration": bins}
