"""The plain models that a classifier must match to be worth explaining."""

import numpy as np
import torch

from counterflow.models.parts import BundleParts
from training.fit.calibration import fit_calibration
from training.fit.dataset import Dataset
from training.fit.linear import fit_linear, log_degrees


def baseline_logits(parts: BundleParts, *, balanced: bool) -> dict[str, np.ndarray]:
    """Predict every node's logits, (N, C), from its features alone and from its degree alone.

    Both are logistic regressions, which are fitted and calibrated on the same nodes as the classifiers.
    """
    data = Dataset.of(parts.graph, parts.scales, torch.device("cpu"))
    logits = {}
    for name, inputs in (("features", data.x), ("degree", log_degrees(data.adjacency))):
        scores = fit_linear(inputs, data)(inputs)
        calibration = fit_calibration(scores[data.validation], data.validation_labels, balanced=balanced)
        logits[name] = calibration.logits(scores)
    return logits
