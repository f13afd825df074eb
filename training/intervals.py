"""95% intervals for a classifier's scores: how far they might move on other test nodes."""

import numpy as np
from scipy.stats import binomtest, norm, rankdata

_LEVEL = 0.95
_TAILS = ((1 - _LEVEL) / 2, (1 + _LEVEL) / 2)
_RESAMPLES = 1_000


def accuracy_interval(labels: np.ndarray, predicted: np.ndarray) -> list[float]:
    """Wilson's."""
    test = binomtest(int(np.sum(labels == predicted)), len(labels))
    return [float(end) for end in test.proportion_ci(_LEVEL, method="wilson")]


def macro_f1_interval(labels: np.ndarray, predicted: np.ndarray) -> list[float]:
    """A bootstrap. It resamples the cells of the confusion matrix, so its cost is the same for any count."""
    (real, given), counts = np.unique([labels, predicted], axis=1, return_counts=True)
    cells = np.random.default_rng(0).multinomial(len(labels), counts / len(labels), _RESAMPLES)
    classes = np.union1d(real, given)
    is_real, is_given = (1.0 * (each[:, None] == classes) for each in (real, given))
    hits, sizes = cells @ (is_real * is_given), cells @ (is_real + is_given)
    scores = (2 * hits / sizes.clip(min=1)).sum(1) / (sizes > 0).sum(1)
    return np.quantile(scores, _TAILS).tolist()


def auc_interval(labels: np.ndarray, probabilities: np.ndarray) -> list[float]:
    """DeLong's, for the mean AUC of each class against the rest. `labels` holds at least two classes."""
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
