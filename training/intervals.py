"""95% intervals for a classifier's scores: how far they might move on other test nodes."""

import numpy as np
from scipy.stats import binomtest, norm, rankdata

_LEVEL = 0.95
_TAILS = ((1 - _LEVEL) / 2, (1 + _LEVEL) / 2)
_RESAMPLES = 1_000


def accuracy_interval(labels: np.ndarray, predicted: np.ndarray) -> list[float]:
    """Return Wilson's interval for accuracy."""
    test = binomtest(int(np.sum(labels == predicted)), len(labels))
    return [float(end) for end in test.proportion_ci(_LEVEL, method="wilson")]


def macro_f1_interval(labels: np.ndarray, predicted: np.ndarray) -> list[float]:
    """Bootstrap macro F1. It resamples the confusion matrix, so more nodes cost no more."""
    (real, given), counts = np.unique([labels, predicted], axis=1, return_counts=True)
    cells = np.random.default_rng(0).multinomial(len(labels), counts / len(labels), _RESAMPLES)
    classes = np.union1d(real, given)
    is_real, is_given = (1.0 * (each[:, None] == classes) for each in (real, given))
    hits, sizes = cells @ (is_real * is_given), cells @ (is_real + is_given)
    scores = (2 * hits / sizes.clip(min=1)).sum(1) / (sizes > 0).sum(1)
    return np.quantile(scores, _TAILS).tolist()


def auc_interval(labels: np.ndarray, probabilities: np.ndarray) -> list[float]:
    """Return DeLong's interval for the mean one-against-rest AUC. `labels` holds two classes or more."""
    present, areas, influence = np.unique(labels), [], np.zeros(len(labels))
    for label in present:
        inside, scores = labels == label, probabilities[:, label]
        ranks = rankdata(scores)
        # The share of the other side that each node is rightly ordered against.
        above = (ranks[inside] - rankdata(scores[inside])) / np.sum(~inside)
        below = 1 - (ranks[~inside] - rankdata(scores[~inside])) / np.sum(inside)
        areas.append(above.mean())
        influence[inside] += (above - areas[-1]) / len(above)
        influence[~inside] += (below - areas[-1]) / len(below)
    error = np.linalg.norm(influence) / len(present)
    return (np.mean(areas) + error * norm.ppf(_TAILS)).clip(0, 1).tolist()
