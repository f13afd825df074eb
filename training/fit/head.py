"""Blending plainer models into the conditional flow's logits, as far as the validation nodes prefer.

The logits are linear in the code and in the context. So a logistic regression on the features fits into the
mixture's means, and one on the degree into the prior, and the flow keeps its shape.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, lsqr
from torch import Tensor

from counterflow.models.conditional_flow import ConditionalFlow
from training.fit.calibration import fit_blend, fit_calibration, shares_by_loss
from training.fit.dataset import Dataset
from training.fit.linear import Linear, fit_linear, log_degrees, refit_linear

LEAST_GAIN = 1.0
"""The nats that each further weight must save on the validation nodes, as by Akaike's criterion."""
_TOLERANCE = 4.0
_DEGREE_UNIT = -1
_DEGREE_SLOPE = 0.25
"""Keeps tanh nearly straight over two standard deviations of the log degree."""
_DEGREE_ITERATIONS = 20
_ANY_WEIGHT, _SOME_WEIGHT = (0.0, 20.0), (0.1, 20.0)
_LEAST_LIKENESS = 0.1


@torch.no_grad()
def reserve_degree_unit(flow: ConditionalFlow) -> None:
    """Keep one context unit free for the degree: with zeros on both sides it gets no gradient."""
    flow.embedding.weight[_DEGREE_UNIT] = flow.embedding.bias[_DEGREE_UNIT] = 0
    for layer in (flow.prior, *(subnet[0] for subnet in flow.subnets())):
        layer.weight[:, _DEGREE_UNIT] = 0


class Blend(NamedTuple):
    """How the logits are made of *heads*: the logistic regression, the means, the prior and the degree.

    Attributes:
        weights: Of each head. The degree's is left out if it is no help.
        offsets: Of each class.
        by_degree: The logistic regression that is the degree's head, if there is one.
    """

    weights: np.ndarray
    offsets: np.ndarray
    by_degree: Linear | None


def choose_blend(
    flow: ConditionalFlow, linear: Linear, data: Dataset, held_x: Tensor, held_c: Tensor
) -> Blend:
    """Blend a trained flow's heads on the validation nodes, and rewrite the flow so.

    Each plausible set of heads is fitted, and so is the flow as it stands. The blend is their average.

    Args:
        linear: A logistic regression on the features, rewritten to read them from the code.
        held_x, held_c: The validation nodes' inputs.
    """
    by_degree = fit_linear(_fit_degree_unit(flow, data), data) if _degree_helps(data) else None
    context, labels = flow.embed(held_c), data.validation_labels
    inputs = torch.cat([flow.encode(held_x, context).z, context, context.new_ones(len(context), 1)], 1)
    scores = inputs.cpu().numpy() @ (heads := _heads(flow, linear, by_degree)).transpose(0, 2, 1)
    sharpness = np.array([1 / fit_calibration(each, labels).temperature for each in scores])

    alone = fit_calibration(scores[1] + scores[2], labels)
    blends, losses = (
        [alone._replace(weights=np.isin(range(len(heads)), [1, 2]) * alone.weights)],
        [alone.loss],
    )
    choices = [[0], [0, 1], [0, 1, 2]]
    for chosen in choices + [[*choice, 3] for choice in choices if by_degree]:
        # The first keeps some weight, or no change of features might be left that changes a class.
        bounds = [_SOME_WEIGHT, *[_ANY_WEIGHT] * (len(chosen) - 1)]
        fitted = fit_blend([scores[head] * sharpness[head] for head in chosen], labels, bounds)
        blends.append(fitted._replace(weights=np.bincount(chosen, fitted.weights, len(heads)) * sharpness))
        losses.append(fitted.loss + LEAST_GAIN * (len(chosen) - 1))
    shares = shares_by_loss(losses, _TOLERANCE)
    blend = Blend(
        shares @ [each.weights for each in blends],
        shares @ [each.offsets - each.log_rates for each in blends],
        by_degree,
    )
    _install(flow, heads, blend)
    return blend


def apply_blend(flow: ConditionalFlow, linear: Linear, data: Dataset, blend: Blend) -> None:
    """Rewrite a refitted flow with the blend that was chosen for its pilot."""
    by_degree = blend.by_degree and refit_linear(blend.by_degree, _fit_degree_unit(flow, data), data)
    _install(flow, _heads(flow, linear, by_degree), blend)


def _heads(flow: ConditionalFlow, linear: Linear, by_degree: Linear | None) -> np.ndarray:
    """Write each head as a matrix over the code, the context and a constant: (H, C, W + context + 1)."""
    means, prior = flow.means.cpu().numpy(), flow.prior
    width, end = means.shape[1], means.shape[1] + prior.in_features
    parts = [
        (0, linear.weight, linear.bias),
        (0, means, -np.square(means).sum(1) / 2),
        (width, prior.weight.cpu().numpy(), prior.bias.cpu().numpy()),
        *([(end + _DEGREE_UNIT, by_degree.weight, by_degree.bias)] if by_degree else []),
    ]
    heads = np.zeros((len(parts), len(means), end + 1))
    for head, (first, weight, bias) in zip(heads, parts, strict=True):
        head[:, first : first + weight.shape[1]], head[:, -1] = weight, bias
    return heads - heads.mean(1, keepdims=True)


def _degree_helps(data: Dataset) -> bool:
    nothing = fit_calibration(np.zeros((len(data.validation), data.num_classes)), data.validation_labels)
    degrees = log_degrees(data.adjacency)
    return fit_linear(degrees, data).calibration(degrees, data).loss < nothing.loss - LEAST_GAIN


def _fit_degree_unit(flow: ConditionalFlow, data: Dataset) -> np.ndarray:
    """Make the free unit follow the log degree, as far as neighbours' features show that. Its values, (N, 1).

    Least squares on c, which is never formed. It needs no label, and stopping early keeps the weights small.
    """
    x, adjacency = data.x, data.adjacency
    own_near, own_far = adjacency.diagonal(), (adjacency * adjacency).sum(1)

    def forward(weights: np.ndarray) -> np.ndarray:
        near, far = (x @ half for half in np.split(weights[:-1].astype(np.float32), 2))
        return adjacency @ (near + adjacency @ far) - own_near * near - own_far * far + weights[-1]

    def backward(values: np.ndarray) -> np.ndarray:
        values = values.astype(np.float32)
        spread = adjacency @ values
        halves = spread - own_near * values, adjacency @ spread - own_far * values
        return np.concatenate([*(half @ x for half in halves), [values.sum()]])

    operator = LinearOperator((x.shape[0], 2 * x.shape[1] + 1), forward, backward, dtype=float)
    wanted = _DEGREE_SLOPE * log_degrees(adjacency)[:, 0].astype(float)
    weights = lsqr(operator, wanted, iter_lim=_DEGREE_ITERATIONS)[0]
    flow.embedding.weight[_DEGREE_UNIT] = data.tensor(weights[:-1].astype(np.float32))
    flow.embedding.bias[_DEGREE_UNIT] = float(weights[-1])
    return np.tanh(forward(weights))[:, None].astype(np.float32)


def _install(flow: ConditionalFlow, heads: np.ndarray, blend: Blend) -> None:
    """Give the flow the blend's logits. It goes on weighing its classes equally.

    Any temperature would do. This one leaves the means nearest to where the density wants them.
    """
    matrix = flow.means.new_tensor(np.tensordot(blend.weights, heads, 1))
    matrix[:, -1] += matrix.new_tensor(blend.offsets)
    width, centre = len(flow.gain), flow.means.mean(0)
    wanted, around = matrix[:, :width], flow.means - centre
    likeness = torch.cosine_similarity(wanted.flatten(), around.flatten(), dim=0).clamp(min=_LEAST_LIKENESS)
    temperature = likeness * around.norm().clamp(min=1e-6) / wanted.norm().clamp(min=1e-6)
    flow.temperature.copy_(temperature)
    flow.means.copy_(centre + temperature * wanted)
    flow.prior.weight.copy_(temperature * matrix[:, width:-1])
    flow.prior.bias.copy_(temperature * matrix[:, -1] + flow.means.square().sum(1) / 2)
