"""Logistic regression: the baselines, and the plain models that the conditional flow may borrow from."""

import warnings
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from counterflow.graphs.matrices import Matrix
from counterflow.models.parts import BundleParts
from training.fit.calibration import fit_calibration
from training.fit.dataset import Dataset

_INVERSE_PENALTIES = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0)
_MOST_NODES = 25_000
_MOST_ITERATIONS = 200
_PATIENCE = 2.0
"""A penalty is not relaxed further once that has cost this many nats on the validation nodes."""
_NEVER = -30.0


class Linear(NamedTuple):
    """A linear classifier. `weight` is (C, W), and `loss` its calibrated loss on the validation nodes."""

    weight: np.ndarray
    bias: np.ndarray
    loss: float

    def __call__(self, x: Matrix) -> np.ndarray:
        return x @ self.weight.T + self.bias

    def corrected(self, x: np.ndarray, wanted: np.ndarray) -> Self:
        """Return the nearest model that gives about the `wanted` logits, (N, C), for `x`."""
        change = Ridge().fit(x.astype(float), wanted - self(x))
        return self._replace(weight=self.weight + change.coef_, bias=self.bias + change.intercept_)


def log_degrees(adjacency: csr_array) -> np.ndarray:
    """Return each node's log(1 + degree), standardised, (N, 1)."""
    values = np.log(np.diff(adjacency.indptr), dtype=np.float32)[:, None]
    return (values - values.mean()) / max(values.std(), np.float32(1e-3))


def fit_linear(x: Matrix, data: Dataset) -> Linear:
    """Fit a logistic regression to `x`, (N, W), with balanced classes and the best validated penalty."""
    nodes = data.labelled
    if len(nodes) > _MOST_NODES:
        one_of_each = nodes[np.unique(data.labels[nodes], return_index=True)[1]]
        nodes = np.union1d(np.random.default_rng(0).choice(nodes, _MOST_NODES, replace=False), one_of_each)
    rows, held_out = x[nodes], x[data.validation]
    model = LogisticRegression(class_weight="balanced", max_iter=_MOST_ITERATIONS, warm_start=True)
    fits: list[Linear] = []
    for inverse_penalty in _INVERSE_PENALTIES:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.set_params(C=inverse_penalty).fit(rows, data.labels[nodes])
        fitted = _for_every_class(model, data.num_classes)
        fits.append(fitted._replace(loss=fit_calibration(fitted(held_out), data.validation_labels).loss))
        if fits[-1].loss > min(fit.loss for fit in fits) + _PATIENCE:
            break
    return min(fits, key=lambda fit: fit.loss)


def _for_every_class(model: LogisticRegression, classes: int) -> Linear:
    """Give each class a row. scikit-learn has one for two classes, and none for an unseen class."""
    table = np.column_stack([model.coef_, model.intercept_])
    rows = np.zeros((classes, table.shape[1]), dtype=np.float32)
    rows[:, -1] = _NEVER
    rows[model.classes_] = np.vstack([-table, table]) / 2 if len(table) == 1 else table
    return Linear(rows[:, :-1], rows[:, -1], np.inf)


def baseline_logits(parts: BundleParts, *, balanced: bool) -> dict[str, np.ndarray]:
    """Predict every node's logits, (N, C), from its features alone, if any, and from its degree alone.

    Both are logistic regressions, which are fitted and calibrated on the same nodes as the classifiers.
    """
    data = Dataset.of(parts.graph, parts.scales, torch.device("cpu"))
    logits = {}
    features = {"features": data.x} if parts.graph.features else {}
    for name, inputs in (features | {"degree": log_degrees(data.adjacency)}).items():
        scores = fit_linear(inputs, data)(inputs)
        calibration = fit_calibration(scores[data.validation], data.validation_labels, balanced=balanced)
        logits[name] = calibration.logits(scores)
    return logits
