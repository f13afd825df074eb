"""Fitting the conditional flow, on plain mini-batches of nodes."""

import numpy as np
import torch
from torch import Tensor

from counterflow.graphs.matrices import dense
from counterflow.models.conditional_flow import ConditionalFlow
from counterflow.render.terminal import Progress
from training.fit.bottleneck import Corruption, class_loss, density_loss, start_as_naive_bayes
from training.fit.calibration import fit_calibration
from training.fit.dataset import Dataset
from training.fit.head import LEAST_GAIN, blend_into, reserve_degree_unit
from training.fit.linear import Linear, fit_linear
from training.fit.loop import Fitted, Objective, optimise
from training.fit.sampling import context_rows

_STEPS_PER_EPOCH = 3
_BATCH = 128
_BETA = 0.1
_PRIOR_BETA = 0.1
_READOUT_NODES = 1_000
_RATE = 1e-3
_DECAY = 3.0
_CONTEXT_RATE = 5e-3
_CONTEXT_DECAY = 1.0


def fit_conditional_flow(
    data: Dataset, corruption: Corruption, epochs: int, rng: np.random.Generator, progress: Progress
) -> Fitted:
    flow = ConditionalFlow(data.x.shape[1], data.num_classes).to(data.device)
    start_as_naive_bayes(flow, data, corruption)
    reserve_degree_unit(flow)
    draw, weights = data.sampler(_BATCH, rng), data.class_weights()

    def batch(nodes: np.ndarray) -> tuple[Tensor, Tensor]:
        return data.tensor(dense(data.x[nodes])), data.tensor(context_rows(data.adjacency, data.x, nodes))

    (held_x, held_c), held_labels = batch(data.validation), data.tensor(data.validation_labels)
    linear = fit_linear(data.x, data)
    probe = _probe(flow, linear, data, held_x)

    def drift(x: Tensor, z: Tensor) -> Tensor | float:
        return 0.0 if probe is None else ((z / flow.gain - x) @ probe).square().mean()

    def loss() -> Tensor:
        nodes = draw()
        (x, c), labels = batch(nodes), data.tensor(data.labels[nodes])
        context = flow.embed(corruption.thinned(c, rng))
        prior = flow.log_prior(context)
        encoding = flow.encode(noisy := corruption.noisy(x), context)
        logits = flow.encode(corruption.thinned(x, rng), context).logits
        return (
            density_loss(encoding, prior, flow.means)
            + drift(noisy, encoding.z)
            + _BETA * class_loss(logits, labels, weights)
            + _PRIOR_BETA * class_loss(prior, labels, weights)
        )

    def validate() -> tuple[Tensor, Tensor]:
        context = flow.embed(held_c)
        encoding = flow.encode(held_x, context)
        density = density_loss(encoding, flow.log_prior(context), flow.means) + drift(held_x, encoding.z)
        return encoding.logits, density + _BETA * class_loss(encoding.logits, held_labels, weights)

    context_head = [*flow.embedding.parameters(), *flow.prior.parameters()]
    groups = [
        {"params": flow.blocks.parameters(), "lr": _RATE, "weight_decay": _DECAY},
        {"params": [flow.means], "lr": 3 * _RATE, "weight_decay": 0.0},
        {"params": context_head, "lr": _CONTEXT_RATE, "weight_decay": _CONTEXT_DECAY},
    ]
    objective = Objective("Conditional flow", loss, validate)
    optimise(flow, torch.optim.AdamW(groups, fused=True), objective, epochs * _STEPS_PER_EPOCH, progress)
    on_code = linear._replace(weight=linear.weight / flow.gain.cpu().numpy())
    if probe is not None:
        x, c = batch(rng.permutation(data.labelled)[:_READOUT_NODES])
        z = flow.encode(x, flow.embed(c)).z.cpu().numpy()
        on_code = on_code.corrected(z, linear(x.cpu().numpy()))
    blend_into(flow, on_code, data, held_x, held_c)
    return Fitted(flow, validate()[0].cpu().numpy())


@torch.no_grad()
def _probe(flow: ConditionalFlow, linear: Linear, data: Dataset, held_x: Tensor) -> Tensor | None:
    """Find any directions, (W, C), along which the latent code must stay equal to the features.

    Where columns are correlated, or labels few, `linear` beats the naive Bayes that the flow starts as. The
    couplings would bend columns and mix neighbours in, until `linear` could not be read from the code.
    """
    naive = flow.classify(held_x * flow.gain, held_x.new_zeros(())).cpu().numpy()
    gain = fit_calibration(naive, data.validation_labels).loss - linear.loss
    if gain < LEAST_GAIN:
        return None
    probe = data.tensor(np.ascontiguousarray(linear.weight.T))
    return probe / (held_x @ probe).var(0, correction=0).mean().sqrt().clamp(min=1e-6)
