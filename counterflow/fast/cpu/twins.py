"""Scoring finished answers with the conditional flow's twins."""

import numpy as np

from counterflow.fast.cpu.arrays import UNITS, Nodes, Weights
from counterflow.fast.cpu.conditional_flow import logits, view_of
from counterflow.fast.cpu.entries import stored_row
from counterflow.fast.cpu.jit import compiled, variable
from counterflow.fast.cpu.problem import margin_of, votes_of
from counterflow.fast.cpu.vectors import copy


@compiled
def twin_margins(
    twins: Weights,
    contexts: np.ndarray,
    levels: float,
    nodes: Nodes,
    first: np.ndarray,
    categorical: np.ndarray,
    gated: int,
    least_odds: float,
    aims: np.ndarray,
    changes: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray:
    """Return each answer's margin under each twin, (B, K). `Panel.of_stored` explains the inputs."""
    margins, context, done = np.empty((len(aims), len(twins.head))), np.empty((1, UNITS), np.float32), 0
    for b in range(len(aims)):
        node, target, count = int(aims[b, 0]), int(aims[b, 1]), int(aims[b, 2])
        x = copy(rows[b]) if len(rows) else stored_row(nodes, node, first[-1])
        for place in range(done, done + count):
            feature, value = int(changes[place, 0]), changes[place, 1]
            for j in range(first[feature], first[feature + 1]):
                x[j] = 1.0 * (j - first[feature] == value) if categorical[feature] else value
        done += count
        for k in range(len(twins.head)):
            for unit in range(UNITS):
                context[0, unit] = contexts[node, k, unit] / levels
            scores = logits(view_of(_twin(twins, k), context, variable(0)), x)
            margins[b, k] = margin_of(votes_of(scores, gated, least_odds), target)
    return margins


@compiled
def _twin(twins: Weights, k: int) -> Weights:
    return Weights(
        twins.scaling[k],
        twins.reads[k],
        twins.scales[k],
        twins.shifts[k],
        twins.blocks[k],
        twins.head[k],
        twins.context[k],
        twins.onto_second[k],
        twins.onto_logits[k],
        twins.class_biases[k],
        twins.scale_biases[k],
        twins.log_gain,
        twins.temperature,
    )
