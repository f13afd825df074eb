"""Fitting the conditional flow, on plain mini-batches of nodes."""

import numpy as np
import torch
from torch import Tensor

from counterflow.classifiers.conditional_flow import ConditionalFlow
from counterflow.data.matrices import dense
from training.fit.bottleneck import Corruption, class_loss, density_loss, start_as_naive_bayes
from training.fit.dataset import Dataset
from training.fit.loop import Objective, Progress, optimise
from training.fit.sampling import context_rows

_STEPS_PER_EPOCH = 3
_BATCH = 128
_BETA = 0.1
_PRIOR_BETA = 0.1
_RATE = 1e-3
_DECAY = 3.0
_CONTEXT_RATE = 5e-3
_CONTEXT_DECAY = 1.0


def fit_conditional_flow(
    data: Dataset, corruption: Corruption, epochs: int, rng: np.random.Generator, progress: Progress
) -> ConditionalFlow:
    flow = ConditionalFlow(data.x.shape[1], data.num_classes).to(data.device)
    start_as_naive_bayes(flow, data, corruption)
    draw, weights = data.sampler(_BATCH, rng), data.class_weights()

    def batch(nodes: np.ndarray) -> tuple[Tensor, Tensor]:
        return data.tensor(dense(data.x[nodes])), data.tensor(context_rows(data.adjacency, data.x, nodes))

    def loss() -> Tensor:
        nodes = draw()
        (x, c), labels = batch(nodes), data.tensor(data.labels[nodes])
        context = flow.embed(corruption.thinned(c))
        prior = flow.log_prior(context)
        density = density_loss(flow.encode(corruption.noisy(x), context), prior, flow.means)
        logits = flow.encode(corruption.thinned(x), context).logits
        return (
            density
            + _BETA * class_loss(logits, labels, weights)
            + _PRIOR_BETA * class_loss(prior, labels, weights)
        )

    (held_x, held_c), held_labels = batch(data.validation), data.tensor(data.validation_labels)

    def validate() -> tuple[Tensor, Tensor]:
        context = flow.embed(held_c)
        encoding = flow.encode(held_x, context)
        density = density_loss(encoding, flow.log_prior(context), flow.means)
        return encoding.logits, density + _BETA * class_loss(encoding.logits, held_labels, weights)

    context_head = [*flow.embedding.parameters(), *flow.prior.parameters()]
    groups = [
        {"params": flow.blocks.parameters(), "lr": _RATE, "weight_decay": _DECAY},
        {"params": [flow.means], "lr": 3 * _RATE, "weight_decay": 0.0},
        {"params": context_head, "lr": _CONTEXT_RATE, "weight_decay": _CONTEXT_DECAY},
    ]
    objective = Objective("Conditional flow", loss, validate)
    optimise(flow, torch.optim.AdamW(groups, fused=True), objective, epochs * _STEPS_PER_EPOCH, progress)
    return flow
