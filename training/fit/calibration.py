"""Temperature scaling: one divisor for all logits, which changes no prediction."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

_BOUNDS = np.log([0.05, 20.0])


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The temperature of least cross-entropy on held-out nodes.

    Targets are smoothed as by Platt. Otherwise a model with no held-out error would be made infinitely sure.
    """
    count, classes = logits.shape
    targets = np.full(logits.shape, 1 / (count + 2) / (classes - 1))
    targets[np.arange(count), labels] = (count + 1) / (count + 2)

    def loss(log_temperature: float) -> float:
        return -(targets * log_softmax(logits / np.exp(log_temperature), axis=1)).sum()

    return float(np.exp(minimize_scalar(loss, bounds=_BOUNDS, method="bounded").x))
