"""Fitting the conditional flow, on plain mini-batches of nodes."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from counterflow.graphs.matrices import dense
from counterflow.models.base import Encoding
from counterflow.models.conditional_flow import ConditionalFlow
from counterflow.render.terminal import Progress
from training.fit.bottleneck import Corruption, class_loss, density_loss, start_as_naive_bayes
from training.fit.calibration import fit_calibration
from training.fit.dataset import Dataset
from training.fit.head import LEAST_GAIN, Blend, apply_blend, choose_blend, reserve_degree_unit
from training.fit.linear import Linear, fit_linear, refit_linear
from training.fit.loop import Fitted, Objective, optimise_averaged
from training.fit.sampling import context_reader

_STEPS_PER_EPOCH = 3
_BATCH = 128
_BETA = 0.1
_PRIOR_BETA = 0.1
_READOUT_NODES = 1_000
_RATE = 1e-3
_DECAY = 3.0
_CONTEXT_RATE = 5e-3
_CONTEXT_DECAY = 1.0


class _Choices(NamedTuple):
    """What the validation nodes decided in a pilot, and the refit takes over.

    Attributes:
        probed: The code must stay equal to the features where `linear` reads it.
        stop: The best number of steps.
    """

    linear: Linear
    probed: bool
    stop: int
    blend: Blend


def fit_conditional_flow(
    data: Dataset, corruption: Corruption, epochs: int, rng: np.random.Generator, progress: Progress
) -> Fitted:
    """Fit a pilot on the training nodes and, if `data` allows, the same again with the validation nodes.

    Two seeds share 60% of their training nodes, and 80% of a refit's. So refits differ far less.
    """
    pilot, choices = _fit(data, corruption, epochs, rng, progress, None)
    if not data.refits:
        return pilot
    final, _ = _fit(data.with_validation(), corruption, epochs, rng, progress, choices)
    return Fitted(final.model, pilot.validation_logits, refitted=True)


def _fit(
    data: Dataset,
    corruption: Corruption,
    epochs: int,
    rng: np.random.Generator,
    progress: Progress,
    chosen: _Choices | None,
) -> tuple[Fitted, _Choices]:
    flow = ConditionalFlow(data.x.shape[1], data.num_classes).to(data.device)
    start_as_naive_bayes(flow, data, corruption)
    reserve_degree_unit(flow)
    draw, weights = data.sampler(_BATCH, rng), data.class_weights()
    contexts = context_reader(data.adjacency, data.x)

    def batch(nodes: np.ndarray) -> tuple[Tensor, Tensor]:
        return data.tensor(dense(data.x[nodes])), data.tensor(contexts(nodes))

    (held_x, held_c), held_labels = batch(data.validation), data.tensor(data.validation_labels)
    linear = refit_linear(chosen.linear, data.x, data) if chosen else fit_linear(data.x, data)
    probed = chosen.probed if chosen else _beats_naive_bayes(flow, linear, data, held_x)
    probe = _probe(linear, data, held_x) if probed else None

    def drift(x: Tensor, z: Tensor) -> Tensor | float:
        return 0.0 if probe is None else ((z / flow.gain - x) @ probe).square().mean()

    def loss() -> Tensor:
        nodes = draw()
        (x, c), labels = batch(nodes), data.tensor(data.labels[nodes])
        context = flow.embed(corruption.thinned(c, rng))
        prior, noisy = flow.log_prior(context), corruption.noisy(x)
        both = flow.encode(torch.cat([noisy, corruption.thinned(x, rng)]), context.repeat(2, 1))
        encoding, logits = Encoding(*(part[: len(x)] for part in both)), both.logits[len(x) :]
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
    objective = Objective("Conditional flow, refit" if chosen else "Conditional flow", loss, validate)
    optimiser, steps = torch.optim.AdamW(groups, fused=True), epochs * _STEPS_PER_EPOCH
    stop = optimise_averaged(flow, optimiser, objective, steps, progress, chosen.stop if chosen else None)
    on_code = linear._replace(weight=linear.weight / flow.gain.cpu().numpy())
    if probe is not None:
        x, c = batch(rng.permutation(data.labelled)[:_READOUT_NODES])
        z = flow.encode(x, flow.embed(c)).z.cpu().numpy()
        on_code = on_code.corrected(z, linear(x.cpu().numpy()))
    if chosen:
        apply_blend(flow, on_code, data, chosen.blend)
    else:
        chosen = _Choices(linear, probed, stop, choose_blend(flow, on_code, data, held_x, held_c))
    return Fitted(flow, validate()[0].cpu().numpy()), chosen


@torch.no_grad()
def _beats_naive_bayes(flow: ConditionalFlow, linear: Linear, data: Dataset, held_x: Tensor) -> bool:
    """Compare `linear` with the flow as it starts. It wins where columns are correlated, or labels few."""
    naive = flow.classify(held_x * flow.gain, held_x.new_zeros(())).cpu().numpy()
    gain = fit_calibration(naive, data.validation_labels).loss - linear.calibration(data.x, data).loss
    return gain >= LEAST_GAIN


def _probe(linear: Linear, data: Dataset, held_x: Tensor) -> Tensor:
    """Find the directions, (W, C), along which the latent code must stay equal to the features.

    The couplings would bend columns and mix neighbours in, until `linear` could not be read from the code.
    """
    probe = data.tensor(np.ascontiguousarray(linear.weight.T))
    return probe / (held_x @ probe).var(0, correction=0).mean().sqrt().clamp(min=1e-6)
