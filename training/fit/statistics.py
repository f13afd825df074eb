"""One pass of the fitted flow over every node, for the statistics that explainers use."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from counterflow.graphs.graph import UNLABELLED, Graph
from counterflow.models.flow import Flow, encode_nodes
from counterflow.models.statistics import ClassStatistics
from training.fit.dataset import Dataset, class_moments, membership

_QUANTILES = 200


def class_statistics(
    flow: Flow, cache: Mapping[str, Tensor], graph: Graph, data: Dataset
) -> tuple[Tensor, ClassStatistics]:
    """Compute every node's logits, (N, C), and the classes' statistics, on the host."""
    latent_sums = torch.zeros_like(flow.means, dtype=torch.float64)
    logits, densities = [], []
    for encoding, _, batch_density in encode_nodes(flow, cache, graph, data.x):
        latent_sums.index_add_(0, encoding.logits.argmax(1), encoding.z.double())
        logits.append(encoding.logits)
        densities.append(batch_density)
    all_logits, density = torch.cat(logits).cpu(), torch.cat(densities).cpu().numpy()
    classes = all_logits.argmax(1).numpy()
    counts, means, variances = class_moments(graph.x, membership(classes, data.num_classes))
    sizes = torch.from_numpy(counts)[:, None]
    real = np.where(graph.labels == UNLABELLED, classes, graph.labels)
    return all_logits, ClassStatistics(
        latent_means=(latent_sums.cpu() / sizes).float().where(sizes > 0, flow.means.cpu()),
        feature_means=torch.from_numpy(means),
        variances=torch.from_numpy(variances),
        # A class of fewer than two nodes differs significantly from none.
        squared_errors=(torch.from_numpy(variances) / (sizes - 1)).where(sizes > 1, torch.inf),
        densities=torch.from_numpy(
            np.stack([_quantiles(density, real == c) for c in range(data.num_classes)])
        ),
    )


def _quantiles(density: np.ndarray, members: np.ndarray) -> np.ndarray:
    return np.quantile(
        density[members] if members.any() else density, (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    )
