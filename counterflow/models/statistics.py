"""Per-class statistics for the methods, computed once over the whole graph."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class ClassStatistics:
    """Statistics of each class. Nodes are grouped by the flow's prediction, since labels are too few.

    Attributes:
        latent_means: Each class's mean latent code, (C, W), or its prior mean μ if it is never predicted.
        feature_means: Each class's mean features, in the user's units, (C, D).
        variances: The features' variances within each class, (C, D), or 0 where they are not known.
        squared_errors: The squared standard errors of `feature_means`, (C, D).
        densities: Evenly spaced quantiles of the log density of each class's real nodes, (C, Q).
            These alone go by a node's label where it has one. Without a flow, Q and W are 0.
    """

    latent_means: Tensor
    feature_means: Tensor
    variances: Tensor
    squared_errors: Tensor
    densities: Tensor

    def to(self, device: torch.device) -> Self:
        return type(self)(*(part.to(device) for part in vars(self).values()))


def pick(table: Tensor, classes: Tensor) -> Tensor:
    """Select each node's row from a per-class table: (C, D), (B,) → (B, 1, D)."""
    return table.index_select(0, classes).unsqueeze(1)
