"""Blending plainer models into the conditional flow's logits, where the validation nodes prefer that.

The logits are linear in the code and in the context. So a logistic regression on the features fits into the
mixture's means, and one on the degree into the prior, and the flow keeps its shape.
"""

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, lsqr
from torch import Tensor

from counterflow.models.conditional_flow import ConditionalFlow
from training.fit.calibration import Calibration, fit_blend, fit_calibration
from training.fit.dataset import Dataset
from training.fit.linear import Linear, fit_linear, log_degrees

LEAST_GAIN = 1.0
"""The nats that each further weight must save on the validation nodes, as by Akaike's criterion."""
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


def blend_into(flow: ConditionalFlow, linear: Linear, data: Dataset, held_x: Tensor, held_c: Tensor) -> None:
    """Rewrite a trained flow's means and prior. It goes on weighing its classes equally.

    Args:
        linear: A logistic regression on the features, rewritten to read them from the code.
        held_x, held_c: The validation nodes' inputs.
    """
    context = flow.embed(held_c)
    encoding, labels = flow.encode(held_x, context), data.validation_labels
    inputs = torch.cat([encoding.z, context, context.new_ones(len(context), 1)], 1).cpu().numpy()
    means, width = flow.means.cpu().numpy(), len(flow.gain)

    def head(first: int, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
        """Write a linear model as a matrix over `inputs`, at the temperature that suits it alone."""
        matrix = np.zeros((data.num_classes, inputs.shape[1]))
        matrix[:, first : first + weight.shape[1]], matrix[:, -1] = weight, bias
        matrix -= matrix.mean(0)
        return matrix / fit_calibration(inputs @ matrix.T, labels).temperature

    def blend(heads: list[np.ndarray]) -> Calibration:
        # The first keeps some weight, or no change of features might be left that changes a class.
        bounds = [_SOME_WEIGHT, *[_ANY_WEIGHT] * (len(heads) - 1)]
        return fit_blend([inputs @ each.T for each in heads], labels, bounds)

    heads = [
        head(0, linear.weight, linear.bias),
        head(0, means, -np.square(means).sum(1) / 2),
        head(width, flow.prior.weight.cpu().numpy(), flow.prior.bias.cpu().numpy()),
    ]
    choices = [heads[:count] for count in (1, 2, 3)]
    if _degree_helps(data):
        unit = _fit_degree_unit(flow, data)
        inputs[:, _DEGREE_UNIT - 1] = unit[data.validation, 0]
        by_degree = fit_linear(unit, data)
        degree = head(inputs.shape[1] + _DEGREE_UNIT - 1, by_degree.weight, by_degree.bias)
        choices += [[*choice, degree] for choice in choices]
    blends = [(blend(choice), choice) for choice in choices]
    best, chosen = min(blends, key=lambda pair: pair[0].loss + LEAST_GAIN * len(pair[1]))
    alone = fit_calibration(encoding.logits.cpu().numpy(), labels).loss
    if best.loss < alone - LEAST_GAIN * max(1, len(chosen) - 1):
        matrix = np.tensordot(best.weights, chosen, 1)
        matrix[:, -1] += best.offsets - best.log_rates
        _install(flow, data.tensor(matrix.astype(np.float32)))


def _degree_helps(data: Dataset) -> bool:
    nothing = fit_calibration(np.zeros((len(data.validation), data.num_classes)), data.validation_labels)
    return fit_linear(log_degrees(data.adjacency), data).loss < nothing.loss - LEAST_GAIN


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


def _install(flow: ConditionalFlow, matrix: Tensor) -> None:
    """Give the flow the logits of `matrix`, (C, W + context + 1).

    Any temperature would do. This one leaves the means nearest to where the density wants them.
    """
    width, centre = len(flow.gain), flow.means.mean(0)
    wanted, around = matrix[:, :width], flow.means - centre
    likeness = torch.cosine_similarity(wanted.flatten(), around.flatten(), dim=0).clamp(min=_LEAST_LIKENESS)
    temperature = likeness * around.norm().clamp(min=1e-6) / wanted.norm().clamp(min=1e-6)
    flow.temperature.copy_(temperature)
    flow.means.copy_(centre + temperature * wanted)
    flow.prior.weight.copy_(temperature * matrix[:, width:-1])
    flow.prior.bias.copy_(temperature * matrix[:, -1] + flow.means.square().sum(1) / 2)
