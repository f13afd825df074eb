"""Turning the scores of models that weighed their classes equally into probabilities."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from counterflow.models.module import GraphModule

_SHARPNESS = (0.05, 20.0)
"""The bounds of 1 / temperature."""
_AGREEMENT = 3.0
"""The penalty, in nats, on the squared differences between the weights of a blend."""


class Calibration(NamedTuple):
    """A map to calibrated logits: the sum of K scores times `weights`, (K,), plus `offsets`, (C,).

    Attributes:
        log_rates: The part of `offsets` that the classes' rates alone would give, (C,).
        loss: The held-out nodes' summed cross-entropy, in nats.
    """

    weights: np.ndarray
    offsets: np.ndarray
    log_rates: np.ndarray
    loss: float

    @property
    def temperature(self) -> float:
        """The temperature of a calibration of one score."""
        return 1 / self.weights.item()

    def logits(self, scores: np.ndarray) -> np.ndarray:
        """Calibrate one score, (N, C)."""
        return (scores / self.temperature + self.offsets).astype(scores.dtype)

    def apply(self, model: GraphModule) -> None:
        """Make the model that gave the one score give the calibrated logits."""
        model.temperature.mul_(self.temperature)
        model.shift(torch.from_numpy(self.offsets).float().to(model.temperature.device))


def shares_by_loss(losses: Sequence[float], tolerance: float) -> np.ndarray:
    """Weigh models for an average, by their held-out losses. Being `tolerance` nats worse divides by e.

    Taking only the best would make a retraining jump between models that the nodes can hardly tell apart.
    """
    return softmax(-np.array(losses) / tolerance)


def fit_calibration(logits: np.ndarray, labels: np.ndarray, *, balanced: bool = False) -> Calibration:
    """Fit a temperature and class offsets. `balanced` has no offsets, and changes no prediction."""
    return fit_blend([logits], labels, [_SHARPNESS], balanced=balanced)


def fit_blend(
    scores: Sequence[np.ndarray],
    labels: np.ndarray,
    bounds: Sequence[tuple[float, float]],
    *,
    balanced: bool = False,
) -> Calibration:
    """Fit the weights, within their `bounds`, and the offsets of least cross-entropy on held-out nodes.

    Targets are smoothed as by Platt. Otherwise a model with no held-out error would be made infinitely sure.
    Offsets have a unit Gaussian prior around the log of each class's rate, which is all that a rare class
    has to go by.
    """
    stacked = np.array(scores, dtype=float)
    parts, count, classes = stacked.shape
    targets = np.full((count, classes), 1 / (count + 2) / (classes - 1))
    targets[np.arange(count), labels] = (count + 1) / (count + 2)
    log_rates = np.zeros(classes) if balanced else np.log(targets.mean(0))
    log_rates -= log_rates.mean()

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights, away = np.split(point, [parts])
        apart = weights - weights.mean()
        log_p = log_softmax(np.tensordot(weights, stacked, 1) + log_rates + away, axis=1)
        excess = np.exp(log_p) - targets
        slopes = np.append(np.tensordot(stacked, excess, 2) + _AGREEMENT * apart, excess.sum(0) + away)
        return (away @ away + _AGREEMENT * apart @ apart) / 2 - (targets * log_p).sum(), slopes

    start = np.append(np.full(parts, 1 / parts), np.zeros(classes))
    limits = [*bounds, *[(0, 0) if balanced else (None, None)] * classes]
    best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=limits)
    weights, offsets = best.x[:parts], log_rates + best.x[parts:]
    log_p = log_softmax(np.tensordot(weights, stacked, 1) + offsets, axis=1)
    return Calibration(weights, offsets, log_rates, float(-log_p[np.arange(count), labels].sum()))
