"""Turning the logits of a model that weighed its classes equally into probabilities."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

_SHARPNESS = (0.05, 20.0)
"""The bounds of 1 / temperature."""
_OFFSET_SPREAD = 1.0
"""How far, in logits, an offset is expected to lie from the log of its class's rate."""


class Calibration(NamedTuple):
    """Calibrated logits are the model's divided by `temperature`, plus `offsets`, (C,)."""

    temperature: float
    offsets: np.ndarray


def fit_calibration(logits: np.ndarray, labels: np.ndarray, *, balanced: bool) -> Calibration:
    """The calibration of least cross-entropy on held-out nodes. A `balanced` one changes no prediction.

    Targets are smoothed as by Platt. Otherwise a model with no held-out error would be made infinitely sure.
    Offsets are drawn towards the log of each class's rate, which is all that a rare class has to go by.
    """
    count, classes = logits.shape
    logits = logits.astype(float)
    targets = np.full(logits.shape, 1 / (count + 2) / (classes - 1))
    targets[np.arange(count), labels] = (count + 1) / (count + 2)
    log_rates = np.log(targets.mean(0))
    expected = np.zeros(classes) if balanced else log_rates - log_rates.mean()

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        sharpness, away = point[0], point[1:]
        log_p = log_softmax(sharpness * logits + expected + _OFFSET_SPREAD * away, axis=1)
        excess = np.exp(log_p) - targets
        slopes = np.append((excess * logits).sum(), _OFFSET_SPREAD * excess.sum(0) + away)
        return away @ away / 2 - (targets * log_p).sum(), slopes

    bounds = [_SHARPNESS, *[(0, 0) if balanced else (None, None)] * classes]
    best = minimize(loss, np.append(1.0, np.zeros(classes)), jac=True, method="L-BFGS-B", bounds=bounds).x
    return Calibration(float(1 / best[0]), expected + _OFFSET_SPREAD * best[1:])
