"""Fitting the conditional flow, on plain mini-batches of nodes."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from counterflow.matrices import dense
from counterflow.models.conditional_flow import ConditionalFlow
from training.fit.bottleneck import Corruption, class_loss, density_loss, start_as_naive_bayes
from training.fit.dataset import Dataset
from training.fit.loop import Objective, Progress, optimise
from training.fit.sampling import context_rows


@dataclass(frozen=True)
class Settings:
    steps_per_epoch: int = 3
    batch: int = 128
    beta: float = 0.1
    prior_beta: float = 0.1
    rate: float = 1e-3
    decay: float = 3.0
    context_rate: float = 5e-3
    context_decay: float = 1.0


SETTINGS = Settings()


def fit_conditional_flow(
    data: Dataset, corruption: Corruption, epochs: int, rng: np.random.Generator, progress: Progress
) -> ConditionalFlow:
    flow = ConditionalFlow(data.x.shape[1], data.num_classes).to(data.device)
    start_as_naive_bayes(flow, data, corruption)
    labelled, weights, s = data.labelled, data.class_weights(), SETTINGS

    def batch(nodes: np.ndarray) -> tuple[Tensor, Tensor]:
        return data.tensor(dense(data.x[nodes])), data.tensor(context_rows(data.adjacency, data.x, nodes))

    def loss() -> Tensor:
        nodes = rng.choice(labelled, s.batch)
        (x, c), labels = batch(nodes), data.tensor(data.labels[nodes])
        context = flow.embed(corruption.thinned(c))
        prior = flow.log_prior(context)
        density = density_loss(flow.encode(corruption.noisy(x), context), prior, flow.means)
        logits = flow.encode(corruption.thinned(x), context).logits
        return (
            density
            + s.beta * class_loss(logits, labels, weights)
            + s.prior_beta * class_loss(prior, labels, weights)
        )

    (held_x, held_c), held_labels = batch(data.validation), data.tensor(data.validation_labels)

    def validate() -> tuple[Tensor, Tensor]:
        context = flow.embed(held_c)
        encoding = flow.encode(held_x, context)
        density = density_loss(encoding, flow.log_prior(context), flow.means)
        return encoding.logits, density + s.beta * class_loss(encoding.logits, held_labels, weights)

    context_head = [*flow.embedding.parameters(), *flow.prior.parameters()]
    groups = [
        {"params": flow.blocks.parameters(), "lr": s.rate, "weight_decay": s.decay},
        {"params": [flow.means], "lr": 3 * s.rate, "weight_decay": 0.0},
        {"params": context_head, "lr": s.context_rate, "weight_decay": s.context_decay},
    ]
    objective = Objective("Conditional flow", loss, validate, data.validation_labels)
    optimise(flow, torch.optim.AdamW(groups, fused=True), objective, epochs * s.steps_per_epoch, progress)
    return flow
