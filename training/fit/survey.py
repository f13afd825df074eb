"""One pass of the fitted flow over every node, for the statistics that explainers use."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from counterflow.explain.statistics import ClassStatistics
from counterflow.graph import UNLABELLED, Graph
from counterflow.matrices import dense
from counterflow.models.flow import Encoding, Flow, log_density
from training.fit.dataset import Dataset
from training.fit.moments import class_moments, membership

_ELEMENTS = 1 << 22
_QUANTILES = 200


def survey(
    flow: Flow, cache: Mapping[str, Tensor], graph: Graph, data: Dataset
) -> tuple[Tensor, ClassStatistics]:
    """Every node's logits, (N, C), and the classes' statistics, on the host."""
    latent_sums = torch.zeros_like(flow.means, dtype=torch.float64)
    logits, densities, done = [], [], 0
    for encoding in _encodings(flow, cache, data):
        predicted = encoding.logits.argmax(1)
        latent_sums.index_add_(0, predicted, encoding.z.double())
        labels = data.tensor(graph.labels[done : done + len(predicted)].astype(np.int64))
        densities.append(log_density(encoding, flow.means[labels.where(labels != UNLABELLED, predicted)]))
        logits.append(encoding.logits)
        done += len(predicted)
    all_logits, density = torch.cat(logits).cpu(), torch.cat(densities).cpu().numpy()
    classes = all_logits.argmax(1).numpy()
    counts, means, variances = class_moments(graph.x, membership(classes, data.num_classes))
    sizes = torch.from_numpy(counts)[:, None]
    real = np.where(graph.labels == UNLABELLED, classes, graph.labels)
    return all_logits, ClassStatistics(
        latent_means=(latent_sums.cpu() / sizes).float().where(sizes > 0, flow.means.cpu()),
        feature_means=torch.from_numpy(means),
        # A class of fewer than two nodes differs significantly from none.
        squared_errors=(torch.from_numpy(variances) / (sizes - 1)).where(sizes > 1, torch.inf),
        densities=torch.from_numpy(
            np.stack([_quantiles(density, real == c) for c in range(data.num_classes)])
        ),
    )


def _encodings(flow: Flow, cache: Mapping[str, Tensor], data: Dataset) -> Iterator[Encoding]:
    """The nodes' encodings in order: a few rows at a time, where the flow treats rows apart."""
    if flow.kind == "graph":
        yield flow.encode(data.tensor(dense(data.x)), data.tensor(data.adjacency))
        return
    count, width = data.x.shape
    step = max(1, _ELEMENTS // width)
    for first in range(0, count, step):
        yield flow.encode(
            data.tensor(dense(data.x[first : first + step])), cache["context"][first : first + step]
        )


def _quantiles(density: np.ndarray, members: np.ndarray) -> np.ndarray:
    return np.quantile(
        density[members] if members.any() else density, (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    )
