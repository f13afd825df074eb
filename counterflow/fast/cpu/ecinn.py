"""ECINN: move the latent code towards the target's mean, decode, and follow that shift on allowed rows."""

import numpy as np

from counterflow.fast.cpu.conditional_flow import decode, encode
from counterflow.fast.cpu.feasible import affordable, furthest, gains, has_room, project
from counterflow.fast.cpu.jit import compiled, variable
from counterflow.fast.cpu.line_search import along, by_prefixes
from counterflow.fast.cpu.problem import (
    Attempt,
    SearchProblem,
    gradient_at,
    improved,
    met,
    out_of_time,
    preferring,
)
from counterflow.fast.cpu.vectors import copy, doubles, floats, inner
from counterflow.methods import tuning

_MULTIPLES, _WIDE_MULTIPLES = np.array(tuning.MULTIPLES), np.array(tuning.WIDE_MULTIPLES)


@compiled
def quick(
    problem: SearchProblem, z: np.ndarray, logits: np.ndarray, focus: bool
) -> tuple[Attempt, np.ndarray]:
    """Run ECINN's fixed-cost quick pass from the code `z`. Return its attempt and the decoded shift."""
    shift = _decoded_shift(problem, z, logits, _latent_direction(problem, focus))
    focused = _focused(problem, shift) if focus else shift
    return _follow(problem, shift, focused, variable(tuning.USUAL_WORDS), copy(_MULTIPLES)), shift


@compiled
def resume(problem: SearchProblem, attempt: Attempt, shift: np.ndarray) -> Attempt:
    """Continue a quick pass that fell short: top it up along the gradient, then try without focus."""
    for only_changed in (True, False):
        if not met(attempt) and not out_of_time(problem):
            attempt = _topped_up(problem, attempt, only_changed)
    if not met(attempt) and not out_of_time(problem):
        attempt = improved(attempt, _follow(problem, shift, shift, len(shift), copy(_WIDE_MULTIPLES)))
    return attempt


@compiled
def _latent_direction(problem: SearchProblem, focus: bool) -> np.ndarray:
    """Return the latent direction m_target - m_rival, where m is a class's mean code.

    For numbers with focus, m is the code of the class's mean row in this context. With `on_topic` it is μ.
    """
    to, away = problem.latent_means[problem.target], problem.latent_means[problem.rival]
    scale = np.float32(1)
    if len(problem.preference):
        to, away = problem.flow.head[problem.target], problem.flow.head[problem.rival]
        scale = np.float32(problem.flow.temperature)
    if not problem.mostly_words:
        problem.passes += 1
        if focus:
            to, _ = encode(problem.flow, problem.feature_means[problem.target])
            away, _ = encode(problem.flow, problem.feature_means[problem.rival])
    direction = floats(len(to))
    for j in range(len(direction)):
        direction[j] = (to[j] - away[j]) * scale
    return direction


@compiled
def _decoded_shift(
    problem: SearchProblem, z: np.ndarray, logits: np.ndarray, direction: np.ndarray
) -> np.ndarray:
    """Return f⁻¹(z + α·direction) - x, for the least α at which the target leads by the margin."""
    head, original, target = problem.flow.head, problem.feasible.original, problem.target
    needed, own_rate, alpha = max(problem.margin, problem.log_odds), inner(head, target, direction), 0.0
    # Logits are linear in α. A class on which the target gains nothing cannot set it.
    for c in range(len(head)):
        gain = own_rate - inner(head, c, direction)
        if c != target and gain > 0:
            alpha = max(alpha, (needed - (logits[target] - logits[c])) / gain)
    alpha = min(max(alpha, tuning.SHORTEST_STEP), tuning.LONGEST_STEP)
    moved = floats(len(z))
    for j in range(len(z)):
        moved[j] = z[j] + alpha * direction[j]
    problem.passes += 1
    shift = decode(problem.flow, moved, len(original))
    for j in range(len(shift)):
        shift[j] -= original[j]
    return shift


@compiled
def _focused(problem: SearchProblem, shift: np.ndarray) -> np.ndarray:
    """Restrict the shift to columns whose class means differ significantly, and are short of the target's.

    A number is scaled by the fraction of the gap between the means that it still has to go, or by 0 if it
    is in the target's narrow band. A word keeps its whole shift, or is down-weighted.
    """
    start, mostly_words, focused = problem.feasible.start, problem.mostly_words, doubles(len(shift))
    aim, away = problem.feature_means[problem.target], problem.feature_means[problem.rival]
    aim_error, away_error = problem.squared_errors[problem.target], problem.squared_errors[problem.rival]
    own, rivals = problem.variances[problem.target], problem.variances[problem.rival]
    columns = problem.feasible.columns
    others = tuning.OUT_OF_FOCUS_ON_TOPIC if len(problem.preference) else tuning.OUT_OF_FOCUS
    for j in range(len(shift)):
        gap, way = aim[j] - away[j], aim[j] - start[j]
        moves = gap * gap > tuning.STANDARD_ERRORS**2 * (aim_error[j] + away_error[j])
        if moves and not mostly_words and columns[j]["gradual"] and rivals[j] > tuning.NARROWER**2 * own[j]:
            moves = way * way > tuning.BAND**2 * own[j]
        share = min(max(way / gap, 0.0), 1.0) if moves else 0.0
        focused[j] = shift[j] * ((1.0 if share > 0 else others) if mostly_words else share)
    return focused


@compiled
def _follow(
    problem: SearchProblem, shift: np.ndarray, focused: np.ndarray, most_words: int, multiples: np.ndarray
) -> Attempt:
    """Line-search along the focused shift. Words are edited whole, as it would move each by a fraction."""
    feasible = problem.feasible
    start = feasible.start
    if problem.mostly_words:
        edited = furthest(feasible, shift)
        if problem.any_gradual:
            columns, nudged = feasible.columns, project(feasible, start, shift, 2.0)
            for j in range(len(shift)):
                edited[j] = nudged[j] if columns[j]["gradual"] else edited[j]
        worth = preferring(problem, _worth(problem, focused, edited))
        return by_prefixes(problem, start, edited, worth, most_words)
    if feasible.max_changes < len(feasible.first):
        focused = _affordable_step(
            problem, start, focused, _worth(problem, focused, furthest(feasible, focused))
        )
    return along(problem, start, focused, multiples)


@compiled
def _topped_up(problem: SearchProblem, attempt: Attempt, only_changed: bool) -> Attempt:
    """Take a short gradient step if `attempt` has the target class but not the whole margin."""
    feasible, x = problem.feasible, attempt.x
    if problem.mostly_words or attempt.slack + problem.margin <= 0:
        return attempt
    columns, gradient, step = feasible.columns, gradient_at(problem, x), doubles(len(x))
    for j in range(len(x)):
        free = has_room(feasible, x, gradient, j) and (x[j] != feasible.start[j] or not only_changed)
        step[j] = gradient[j] * columns[j]["scale"] ** 2 * free
    step = _affordable_step(problem, x, step, gains(feasible, gradient, x, _plus(x, step, 1.0)))
    rate = 0.0
    for j in range(len(x)):
        rate += step[j] * gradient[j]
    for j in range(len(x)):
        step[j] *= -attempt.slack / max(rate, 1e-30)
    further = along(problem, x, step, copy(_MULTIPLES))
    return further if met(further) else attempt


@compiled
def _worth(problem: SearchProblem, shift: np.ndarray, edited: np.ndarray) -> np.ndarray:
    """Return how far each feature's edit goes along the shift, in the model's units."""
    columns, slopes = problem.feasible.columns, doubles(len(shift))
    for j in range(len(shift)):
        slopes[j] = shift[j] / columns[j]["scale"] ** 2
    return gains(problem.feasible, slopes, problem.feasible.start, edited)


@compiled
def _affordable_step(
    problem: SearchProblem, x: np.ndarray, step: np.ndarray, worth: np.ndarray
) -> np.ndarray:
    return _plus(affordable(problem.feasible, x, _plus(x, step, 1.0), worth), x, -1.0)


@compiled
def _plus(x: np.ndarray, other: np.ndarray, times: float) -> np.ndarray:
    total = doubles(len(x))
    for j in range(len(x)):
        total[j] = x[j] + times * other[j]
    return total
