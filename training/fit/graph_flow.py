"""Fitting the graph flow: on the whole graph where that is small, else on sampled subgraphs."""

import numpy as np
import torch
from torch import Tensor

from counterflow.graphs.matrices import dense
from counterflow.models.base import Encoding
from counterflow.models.graph_flow import GraphFlow
from counterflow.render.terminal import Progress
from training.fit.bottleneck import Corruption, class_loss, density_loss, start_as_naive_bayes
from training.fit.dataset import Dataset
from training.fit.loop import Fitted, Objective, optimise
from training.fit.sampling import Subgraph, sample_neighbours, whole_graph

_STEPS_PER_EPOCH = 2
_SEEDS = 24
_FANOUTS = (6, 4)
_BETA = 0.1
_RATE = 2e-3
_DECAY = 3.0
_LARGEST_WHOLE_GRAPH = 600
_LARGEST_WHOLE_VALIDATION = 20_000_000
_VALIDATION_FANOUTS = (6, 2)


def fit_graph_flow(
    data: Dataset, corruption: Corruption, epochs: int, rng: np.random.Generator, progress: Progress
) -> Fitted:
    count, width = data.x.shape
    flow = GraphFlow(width, data.num_classes).to(data.device)
    start_as_naive_bayes(flow, data, corruption)
    draw, weights = data.sampler(_SEEDS, rng), data.class_weights()

    def tensors(subgraph: Subgraph) -> tuple[Tensor, Tensor]:
        return data.tensor(dense(data.x[subgraph.nodes])), data.tensor(subgraph.adjacency)

    def loss() -> Tensor:
        if count <= _LARGEST_WHOLE_GRAPH:
            subgraph = whole_graph(data.adjacency)
        else:
            subgraph = sample_neighbours(data.adjacency, draw(), _FANOUTS, rng)
        x, adjacency = tensors(subgraph)
        density = density_loss(flow.encode(corruption.noisy(x), adjacency), flow.log_prior(x), flow.means)
        logits = flow.encode(corruption.thinned(x, rng), adjacency).logits
        # A node at the subgraph's border has lost most of its neighbours, so it counts for less.
        labels, coverage = data.tensor(data.labels[subgraph.nodes]), data.tensor(subgraph.coverage)
        return density + _BETA * class_loss(logits, labels, weights, coverage.square())

    if count * width <= _LARGEST_WHOLE_VALIDATION:
        held = whole_graph(data.adjacency)
    else:
        held = sample_neighbours(data.adjacency, data.validation, _VALIDATION_FANOUTS, rng)
    held_x, held_adjacency = tensors(held)
    places = data.tensor(np.searchsorted(held.nodes, data.validation))
    held_labels = data.tensor(data.validation_labels)

    def validate() -> tuple[Tensor, Tensor]:
        encoding = Encoding(*(part[places] for part in flow.encode(held_x, held_adjacency)))
        density = density_loss(encoding, flow.log_prior(held_x), flow.means)
        return encoding.logits, density + _BETA * class_loss(encoding.logits, held_labels, weights)

    groups = [
        {"params": flow.blocks.parameters(), "lr": _RATE, "weight_decay": _DECAY},
        {"params": [flow.means], "lr": 3 * _RATE, "weight_decay": 0.0},
    ]
    objective = Objective("Graph flow", loss, validate, data.validation_labels)
    return optimise(
        flow, torch.optim.AdamW(groups, fused=True), objective, epochs * _STEPS_PER_EPOCH, progress
    )
