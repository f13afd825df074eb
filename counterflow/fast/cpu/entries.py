"""The entry points that Python calls. Each runs a whole batch without the GIL."""

import numpy as np

from counterflow.fast import layout
from counterflow.fast.cpu import ecinn
from counterflow.fast.cpu.arrays import ECINN_QUICK, SPARSE, Nodes, Schema, Weights
from counterflow.fast.cpu.conditional_flow import encode, log_determinant, logits, view_of
from counterflow.fast.cpu.feasible import around, differing, settled
from counterflow.fast.cpu.jit import compiled, seconds
from counterflow.fast.cpu.problem import (
    Attempt,
    SearchProblem,
    gradient_at,
    improved,
    met,
    out_of_time,
    pose,
    slack_of,
    votes_of,
)
from counterflow.fast.cpu.ranking import best_first
from counterflow.fast.cpu.shifts import effort
from counterflow.fast.cpu.sparse import sparse
from counterflow.fast.cpu.vectors import copy, doubles, integers, zeros


@compiled
def classify(weights: Weights, nodes: Nodes, aims: np.ndarray, rows: np.ndarray, width: int) -> np.ndarray:
    """Return the nodes' logits, (B, C). `rows`, (B, D), replace the stored features unless empty."""
    table = np.empty((len(aims), len(weights.head)))
    for b in range(len(aims)):
        node = int(aims[b, layout.NODE])
        x = rows[b] if len(rows) else stored_row(nodes, node, width)
        scores = logits(view_of(weights, nodes.contexts, node), x)
        for c in range(len(scores)):
            table[b, c] = scores[c]
    return table


@compiled
def explain(
    weights: Weights,
    schema: Schema,
    nodes: Nodes,
    method: int,
    aims: np.ndarray,
    rows: np.ndarray,
    held: np.ndarray,
    limits: np.ndarray,
    max_changes: int,
    max_shift: float,
    head_starts: np.ndarray,
    passes: int,
    allowed_seconds: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """Explain a batch. Return the first three arrays of `fast.base.Results`, and whether time ran out.

    `ECINN_QUICK` writes the `head_starts` of the nodes that it leaves short. `ECINN` reads them, if given.
    """
    width, classes, deadline = len(schema.columns), len(weights.head), seconds() + allowed_seconds
    table = np.empty((len(aims), layout.LOGITS + 2 * classes))
    features = integers(len(aims) * (len(schema.first) - 1))
    values, written, ran_out = np.empty((len(features), 2)), 0, False
    for b in range(len(aims)):
        aim = aims[b]
        node = int(aim[layout.NODE])
        x = rows[b] if len(rows) else stored_row(nodes, node, width)
        view = view_of(weights, nodes.contexts, node)
        feasible = around(
            schema, x, held[b] if len(held) else held.reshape(0), limits, max_changes, max_shift
        )
        z, before = encode(view, x)
        votes = votes_of(before, schema.gated, schema.least_odds)
        target, w, probability = int(aim[layout.TARGET_ASKED]), aim[layout.W], aim[layout.MIN_PROBABILITY]
        least, on_topic = aim[layout.LEAST_MARGIN], aim[layout.ON_TOPIC] > 0 and len(schema.topics) > 0
        problem = pose(view, feasible, schema, votes, target, w, probability, least, on_topic, deadline)

        attempt = Attempt(x, -np.inf)
        if method == ECINN_QUICK:
            attempt, shift = ecinn.quick(problem, z, votes, aim[layout.FOCUS] > 0)
            if len(head_starts) and not met(attempt):
                _hand_on(head_starts[b], attempt, shift)
        elif method != SPARSE:
            if len(head_starts):
                given = head_starts[b]
                attempt, shift = Attempt(given[:width], given[-1]), given[width:-1]
            else:
                attempt, shift = ecinn.quick(problem, z, votes, aim[layout.FOCUS] > 0)
            attempt = ecinn.resume(problem, attempt, shift)
        if method == SPARSE or (method != ECINN_QUICK and not met(attempt) and not out_of_time(problem)):
            attempt = improved(attempt, sparse(problem))

        # What is reported comes from a pass of its own over the finished row.
        attempt = Attempt(settled(feasible, attempt.x), attempt.slack)
        influence = _influence_by_gradient(problem, attempt.x) if method == SPARSE else x
        end, after = encode(view, attempt.x)
        if method != SPARSE:
            influence = _influence_by_code(problem, z, end)
        result = table[b]
        result[layout.TARGET], result[layout.SLACK] = problem.target, slack_of(problem, after)
        result[layout.LOG_DENSITY] = _log_density(problem, end)
        result[layout.START] = feasible.origin
        result[layout.PASSES] = passes + problem.passes + 1
        for c in range(classes):
            result[layout.LOGITS + c], result[layout.LOGITS + classes + c] = before[c], after[c]
        count = _list_changes(problem, attempt.x, influence, features[written:], values[written:])
        result[layout.EFFORT] = effort(schema, limits, features[written : written + count], values[written:])
        result[layout.CHANGED], written, ran_out = count, written + count, ran_out or problem.ran_out
    return table, features[:written], values[:written], ran_out


@compiled
def stored_row(nodes: Nodes, node: int, width: int) -> np.ndarray:
    x, sparse_rows = zeros(width), len(nodes.starts) > 0
    start, stop = (
        (nodes.starts[node], nodes.starts[node + 1]) if sparse_rows else (node * width, (node + 1) * width)
    )
    for entry in range(start, stop):
        value = nodes.singles[entry] if len(nodes.singles) else nodes.doubles[entry]
        x[nodes.places[entry] if sparse_rows else entry - start] += value
    return x


@compiled
def _hand_on(head_start: np.ndarray, attempt: Attempt, shift: np.ndarray) -> None:
    for j in range(len(shift)):
        head_start[j], head_start[len(shift) + j] = attempt.x[j], shift[j]
    head_start[-1] = attempt.slack


@compiled
def _influence_by_code(problem: SearchProblem, z: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Split the change in margin into one term for each latent coordinate, in which it is linear."""
    to, away, terms = problem.flow.head[problem.target], problem.flow.head[problem.rival], doubles(len(z))
    for j in range(len(z)):
        terms[j] = (end[j] - z[j]) * (to[j] - away[j])
    return terms


@compiled
def _influence_by_gradient(problem: SearchProblem, x: np.ndarray) -> np.ndarray:
    """Estimate each change's contribution, to second order, from the gradient at the midpoint."""
    original, half_way = problem.feasible.original, copy(x)
    for j in range(len(x)):
        half_way[j] = (original[j] + x[j]) / 2
    terms = gradient_at(problem, half_way)
    for j in range(len(x)):
        terms[j] *= x[j] - original[j]
    return terms


@compiled
def _log_density(problem: SearchProblem, z: np.ndarray) -> float:
    """Return log p(x | target), up to a constant, for the row that was last encoded."""
    head, squares = problem.flow.head[problem.target], 0.0
    for j in range(len(z)):
        squares += (z[j] - head[j] * problem.flow.temperature) ** 2
    return log_determinant(problem.flow) - squares / 2


@compiled
def _list_changes(
    problem: SearchProblem, x: np.ndarray, influence: np.ndarray, features: np.ndarray, values: np.ndarray
) -> int:
    """Write the changed features, most influential first, with their values before and after."""
    columns, first, original = problem.feasible.columns, problem.feasible.first, problem.feasible.original
    changed = differing(problem.feasible, original, x)
    totals = zeros(len(changed))
    for place in range(len(changed)):
        for j in range(first[changed[place]], first[changed[place] + 1]):
            totals[place] += influence[j]
        totals[place] = totals[place] if np.isfinite(totals[place]) else 0.0  # No change may go unlisted.
    order = best_first(totals, -np.inf, len(totals))
    for place in range(len(order)):
        features[place] = feature = changed[order[place]]
        values[place, 0] = values[place, 1] = 0.0
        for j in range(first[feature], first[feature + 1]):
            code = j - first[feature] if columns[j]["categorical"] else 1
            values[place, 0] += code * original[j]
            values[place, 1] += code * x[j]
    return len(order)
