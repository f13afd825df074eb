"""What the explainers know of each class, gathered once over the whole graph."""

from dataclasses import dataclass, fields
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class ClassStatistics:
    """Classes are those that the flow predicts: labels alone are too few.

    Attributes:
        latent_means: Each class's mean code, (C, W), or its μ if it is never predicted.
        feature_means: In the user's units, (C, D).
        variances: Of the features within each class, (C, D). They are 0 where they are not known.
        squared_errors: The squared standard errors of `feature_means`, (C, D).
        densities: Evenly spaced quantiles of the log density of each class's real nodes, (C, Q).
            Without a flow, Q and W are 0.
    """

    latent_means: Tensor
    feature_means: Tensor
    variances: Tensor
    squared_errors: Tensor
    densities: Tensor

    def to(self, device: torch.device) -> Self:
        return type(self)(*(getattr(self, field.name).to(device) for field in fields(self)))


def pick(table: Tensor, classes: Tensor) -> Tensor:
    """Each node's row of a table by class: (C, D), (B,) → (B, 1, D)."""
    return table.index_select(0, classes).unsqueeze(1)
