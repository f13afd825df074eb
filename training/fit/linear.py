"""Logistic regression: the baselines, and the plain models that the conditional flow may borrow from."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from counterflow.graphs.matrices import Matrix
from counterflow.models.parts import BundleParts
from training.fit.calibration import Calibration, fit_calibration, shares_by_loss
from training.fit.dataset import Dataset

_INVERSE_PENALTIES = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0)
_MOST_NODES = 25_000
_MOST_ITERATIONS = 200
_PATIENCE = 2.0
"""A penalty is not relaxed further once that has cost this many nats on the validation nodes."""
_TOLERANCE = 8.0
_NEVER = -30.0


class Linear(NamedTuple):
    """A linear classifier, whose `weight` is (C, W).

    Attributes:
        shares: How much it holds of the fit at each penalty, strongest first.
    """

    weight: np.ndarray
    bias: np.ndarray
    shares: Sequence[float] = ()

    def __call__(self, x: Matrix) -> np.ndarray:
        return x @ self.weight.T + self.bias

    def calibration(self, x: Matrix, data: Dataset, *, balanced: bool = False) -> Calibration:
        """Calibrate it on the validation nodes. `x` holds all nodes."""
        return fit_calibration(self(x[data.validation]), data.validation_labels, balanced=balanced)

    def corrected(self, x: np.ndarray, wanted: np.ndarray) -> Self:
        """Return the nearest model that gives about the `wanted` logits, (N, C), for `x`."""
        change = Ridge().fit(x.astype(float), wanted - self(x))
        return self._replace(weight=self.weight + change.coef_, bias=self.bias + change.intercept_)


def log_degrees(adjacency: csr_array) -> np.ndarray:
    """Return each node's log(1 + degree), standardised, (N, 1)."""
    values = np.log(np.diff(adjacency.indptr), dtype=np.float32)[:, None]
    return (values - values.mean()) / max(values.std(), np.float32(1e-3))


def fit_linear(x: Matrix, data: Dataset) -> Linear:
    """Fit a logistic regression to `x`, (N, W): an average over penalties, by their validation losses."""
    fits, losses, sharpness = [], [], []
    for fitted in _by_penalty(x, data):
        calibration = fitted.calibration(x, data)
        fits.append(fitted)
        losses.append(calibration.loss)
        sharpness.append(1 / calibration.temperature)
        if losses[-1] > min(losses) + _PATIENCE:
            break
    shares = shares_by_loss(losses, _TOLERANCE) * sharpness
    return _averaged(fits, (shares / shares.sum()).tolist())


def refit_linear(pilot: Linear, x: Matrix, data: Dataset) -> Linear:
    """Fit the `pilot`'s average again, on more labels."""
    return _averaged(list(islice(_by_penalty(x, data), len(pilot.shares))), pilot.shares)


def _by_penalty(x: Matrix, data: Dataset) -> Iterator[Linear]:
    """Yield logistic regressions with balanced classes, under ever weaker penalties."""
    nodes = data.labelled
    if len(nodes) > _MOST_NODES:
        one_of_each = nodes[np.unique(data.labels[nodes], return_index=True)[1]]
        nodes = np.union1d(np.random.default_rng(0).choice(nodes, _MOST_NODES, replace=False), one_of_each)
    rows = x[nodes]
    model = LogisticRegression(class_weight="balanced", max_iter=_MOST_ITERATIONS, warm_start=True)
    for inverse_penalty in _INVERSE_PENALTIES:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.set_params(C=inverse_penalty).fit(rows, data.labels[nodes])
        yield _for_every_class(model, data.num_classes)


def _averaged(fits: Sequence[Linear], shares: Sequence[float]) -> Linear:
    weight, bias = (
        np.tensordot(shares, parts, 1).astype(np.float32)
        for parts in ([fit.weight for fit in fits], [fit.bias for fit in fits])
    )
    return Linear(weight, bias, shares)


def _for_every_class(model: LogisticRegression, classes: int) -> Linear:
    """Give each class a row. scikit-learn has one for two classes, and none for an unseen class."""
    table = np.column_stack([model.coef_, model.intercept_])
    rows = np.zeros((classes, table.shape[1]), dtype=np.float32)
    rows[:, -1] = _NEVER
    rows[model.classes_] = np.vstack([-table, table]) / 2 if len(table) == 1 else table
    return Linear(rows[:, :-1], rows[:, -1])


def baseline_logits(parts: BundleParts, *, balanced: bool) -> dict[str, np.ndarray]:
    """Predict every node's logits, (N, C), from its features alone, if any, and from its degree alone.

    Both are logistic regressions, which are fitted and calibrated on the same nodes as the conditional flow.
    """
    data = Dataset.of(parts.graph, parts.scales, torch.device("cpu"), parts.drawn)
    logits = {}
    features = {"features": data.x} if parts.graph.features else {}
    for name, inputs in (features | {"degree": log_degrees(data.adjacency)}).items():
        pilot = fit_linear(inputs, data)
        final = refit_linear(pilot, inputs, data.with_validation()) if data.refits else pilot
        logits[name] = pilot.calibration(inputs, data, balanced=balanced).logits(final(inputs))
    return logits
