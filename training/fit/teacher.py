"""Pseudo-labels for graphs that have few real labels.

With 20 labels a class, a class's mean over thousands of words is mostly noise. A linear model over
personalised PageRank labels the other nodes first. It is not the GCN, which so stays independent of the flow.
"""

from dataclasses import replace
from itertools import product

import numpy as np
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from counterflow.graphs.graph import UNLABELLED
from training.fit.dataset import Dataset, membership
from training.metrics import macro_f1

_FEW_LABELS = 0.25
_MOST_ELEMENTS = 50_000_000
_HOPS = 10
_RESTARTS = (0.1, 0.3, 1.0)
_INVERSE_PENALTIES = (1.0, 10.0, 100.0)


def with_pseudo_labels(data: Dataset) -> Dataset:
    """Label every node, if under a quarter have a label and the graph is not too large."""
    labelled, count = data.labelled, data.x.shape[0]
    if len(labelled) >= _FEW_LABELS * count or len(labelled) * count > _MOST_ELEMENTS:
        return data
    x = data.x if isinstance(data.x, np.ndarray) else normalize(data.x)
    seeds = np.zeros((count, len(labelled)), dtype=np.float32)
    seeds[labelled, np.arange(len(labelled))] = 1
    smoothed = {restart: (x.T @ _spread(data.adjacency, seeds, restart)).T for restart in _RESTARTS}

    def guess(restart: float, inverse_penalty: float) -> np.ndarray:
        model = LogisticRegression(C=inverse_penalty, class_weight="balanced", max_iter=300)
        model.fit(smoothed[restart], data.labels[labelled])
        scores = _spread(data.adjacency, x @ model.coef_.T, restart) + model.intercept_
        return model.classes_[scores.argmax(1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(int)]

    guesses = ((setting[0], guess(*setting)) for setting in product(_RESTARTS, _INVERSE_PENALTIES))
    restart, best = max(guesses, key=lambda pair: macro_f1(data.validation_labels, pair[1][data.validation]))
    votes = None
    if restart < 1:  # Otherwise links say nothing of classes here, and neither does nearness.
        votes = data.adjacency @ (data.adjacency @ membership(data.labels, data.num_classes))
    return replace(data, labels=np.where(data.labels == UNLABELLED, best, data.labels), votes=votes)


def _spread(adjacency: csr_array, values: np.ndarray, restart: float) -> np.ndarray:
    spread = values
    for _ in range(_HOPS):
        spread = (1 - restart) * (adjacency @ spread) + restart * values
    return spread
