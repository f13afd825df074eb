"""Fitting a classifier by cross-entropy: on a small graph whole, else on sampled neighbourhoods."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import cross_entropy

from counterflow.graphs.matrices import Matrix
from counterflow.models.module import GraphModule
from counterflow.render.terminal import Progress, no_progress
from training.fit.dataset import Dataset
from training.fit.loop import Fitted, Objective, optimise
from training.fit.sampling import sample_neighbours, whole_graph

_LARGEST_WHOLE_GRAPH = 6_000
_SEEDS = 256
_FIRST_FANOUT, _FURTHER_FANOUT = 8, 4
_RATE = 0.01
_WEIGHT_DECAY = 0.015


def fit_supervised(
    model: GraphModule,
    data: Dataset,
    steps: int,
    rng: np.random.Generator,
    progress: Progress = no_progress,
) -> Fitted:
    """Fit `model` in place."""
    model.to(data.device)
    labelled, weights = data.labelled, data.class_weights()
    fanouts = (_FIRST_FANOUT, *[_FURTHER_FANOUT] * model.hops)[: model.hops]
    small = data.x.shape[0] <= _LARGEST_WHOLE_GRAPH

    def logits_of(nodes: np.ndarray) -> Tensor:
        adjacency = data.adjacency
        sample = whole_graph(adjacency) if small else sample_neighbours(adjacency, nodes, fanouts, rng)
        x = data.x if small else data.x[sample.nodes]
        x = _drop_entries(x, rng) if model.training else x
        logits = model(data.tensor(x), data.tensor(sample.adjacency))
        return logits[data.tensor(np.searchsorted(sample.nodes, nodes))]

    def loss() -> Tensor:
        nodes = labelled if small else rng.choice(labelled, _SEEDS)
        return cross_entropy(logits_of(nodes), data.tensor(data.labels[nodes]), weights)

    def validate() -> tuple[Tensor, Tensor]:
        logits = logits_of(data.validation)
        return logits, cross_entropy(logits, data.tensor(data.validation_labels))

    optimiser = torch.optim.Adam(model.parameters(), _RATE, weight_decay=_WEIGHT_DECAY, fused=True)
    return optimise(
        model, optimiser, Objective(model.label, loss, validate, data.validation_labels), steps, progress
    )


def _drop_entries(x: Matrix, rng: np.random.Generator) -> Matrix:
    """Drop out half the entries of a sparse matrix. Dense features are too few to spare any."""
    if isinstance(x, np.ndarray):
        return x
    return csr_array(
        (x.data * 2 * rng.integers(2, size=x.nnz, dtype=np.int8), x.indices, x.indptr), shape=x.shape
    )
