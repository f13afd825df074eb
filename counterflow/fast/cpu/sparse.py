"""The `sparse` method: grow a set of edits until it meets the objective, then drop those not needed."""

import numpy as np

from counterflow.fast.cpu.feasible import (
    affordable,
    differing,
    furthest,
    gains,
    has_room,
    project,
    taking,
)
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
    tried,
)
from counterflow.fast.cpu.ranking import best_first
from counterflow.fast.cpu.vectors import copy, doubles, integers, zeros
from counterflow.methods import tuning

_SHARES, _PAIR_WIDTHS = np.array(tuning.SHARES), np.array(tuning.PAIR_WIDTHS)


@compiled
def sparse(problem: SearchProblem) -> Attempt:
    """Find an answer from which no single change can be dropped, unless time runs out."""
    attempt = _grow(problem, problem.mostly_words)
    if problem.mostly_words and not met(attempt) and not out_of_time(problem):
        attempt = improved(attempt, _grow(problem, not problem.mostly_words))
    if problem.any_gradual and not met(attempt) and not out_of_time(problem):
        attempt = improved(attempt, _ascend(problem))
    attempt = _prune(problem, _by_pairs(problem, attempt))
    if problem.any_gradual and not out_of_time(problem):
        attempt = _prune(problem, _shrink(problem, attempt))
    return attempt


@compiled
def _grow(problem: SearchProblem, meaningful: bool) -> Attempt:
    """Take each feature to the bound that helps, best first, and rank anew if that is not enough."""
    feasible = problem.feasible
    attempt, gradient = tried(problem, feasible.start), gradient_at(problem, feasible.start)
    for done in range(tuning.ROUNDS):
        if met(attempt) or out_of_time(problem):
            break
        if done:
            gradient = gradient_at(problem, attempt.x)
        edited = furthest(feasible, gradient)
        worth = gains(feasible, gradient, attempt.x, edited)
        if meaningful and len(problem.preference):
            preferring(problem, worth)
        elif meaningful:
            _weigh_by_meaning(problem, worth, attempt.x, edited)
        before = attempt
        further = by_prefixes(problem, attempt.x, edited, worth, variable(tuning.EDITS_A_ROUND))
        attempt = improved(attempt, further)
        if attempt.slack == before.slack:
            break
    return attempt


@compiled
def _weigh_by_meaning(problem: SearchProblem, worth: np.ndarray, x: np.ndarray, edited: np.ndarray) -> None:
    """Multiply `worth` by √(how far each edit follows the difference between the classes' means)."""
    columns, means, following = problem.feasible.columns, problem.feature_means, zeros(len(worth))
    for j in range(len(x)):
        gap = (means[problem.target, j] - means[problem.rival, j]) / columns[j]["scale"]
        following[columns[j]["feature"]] += gap * np.sign(edited[j] - x[j])
    for feature in range(len(worth)):
        worth[feature] *= np.sqrt(max(following[feature], 0.0) + tuning.LEAST_MEANING)


@compiled
def _ascend(problem: SearchProblem) -> Attempt:
    """Follow the gradient in short steps, for a model that bends back before a number reaches its bound."""
    feasible = problem.feasible
    x, low, high = feasible.start, feasible.low, feasible.high
    best, gradient = Attempt(x, -np.inf), gradient_at(problem, x)
    for _ in range(tuning.ASCENT_STEPS):
        if met(best) or out_of_time(problem):
            break
        pull, strongest, moved = doubles(len(x)), 1e-12, doubles(len(x))
        for j in range(len(x)):
            pull[j] = gradient[j] * (high[j] - low[j]) * has_room(feasible, x, gradient, j)
            strongest = max(strongest, abs(pull[j]))
        for j in range(len(x)):
            step = tuning.ASCENT_STEP * (high[j] - low[j]) * (pull[j] / strongest)
            moved[j] = min(max(x[j] + step, low[j]), high[j])
        x = affordable(feasible, feasible.start, moved, gains(feasible, gradient, feasible.start, moved))
        gradient, best = gradient_at(problem, x), improved(best, tried(problem, project(feasible, x, x, 0.0)))
    return best


@compiled
def _by_pairs(problem: SearchProblem, attempt: Attempt) -> Attempt:
    """Try pairs of tied columns on a grid, since one may have to go against its gradient to make room."""
    feasible, trials = problem.feasible, problem.feasible.settler.trials
    low, high = feasible.low, feasible.high
    for turn in range(len(_PAIR_WIDTHS) if len(trials) else 0):
        if met(attempt) or out_of_time(problem):
            break
        problem.passes += 1
        best = Attempt(feasible.start, -np.inf)
        for shares in trials:
            row = copy(attempt.x if turn else feasible.start)
            for m in range(len(shares)):
                if not np.isnan(shares[m]):
                    j = feasible.settler.involved[m]["column"]
                    column = feasible.columns[j]
                    width = _PAIR_WIDTHS[turn] * (high[j] - low[j])
                    first = min(max(row[j] - width / 2, low[j]), high[j] - width)
                    steps = np.rint((first + shares[m] * width) * column["per_step"])
                    row[j] = min(max(steps * column["stride"] / column["resolution"], low[j]), high[j])
            candidate = tried(problem, row)
            best = candidate if candidate.slack > best.slack else best
        attempt = improved(attempt, best)
    return attempt


@compiled
def _prune(problem: SearchProblem, attempt: Attempt) -> Attempt:
    """Undo changes for as long as the objective is met without them."""
    feasible = problem.feasible
    while met(attempt) and not out_of_time(problem):
        changed = differing(feasible, attempt.x, feasible.start)
        slack = _without_each(problem, attempt.x, changed)
        spare = best_first(slack, np.nextafter(0.0, -1.0), variable(tuning.CANDIDATES_A_PASS))
        if not len(spare) or out_of_time(problem):
            break
        # Undo as many of the most dispensable ones together as the objective allows. The first alone is safe.
        undone = integers(len(spare))
        for place in range(len(spare)):
            undone[place] = changed[spare[place]]
        problem.passes += len(undone) > 1
        for count in range(len(undone), 0, -1):
            shorter = tried(problem, taking(feasible, attempt.x, feasible.start, undone[:count]))
            if shorter.slack >= 0 or count == 1:
                attempt = shorter
                break
    return attempt


@compiled
def _without_each(problem: SearchProblem, x: np.ndarray, changed: np.ndarray) -> np.ndarray:
    """Return the slack with each of the `changed` features undone, or -inf once time has run out."""
    feasible, slack = problem.feasible, doubles(len(changed))
    problem.passes += 1
    for place in range(len(changed)):
        if place and place % tuning.CANDIDATES_A_PASS == 0 and not out_of_time(problem):
            problem.passes += 1
        undone = taking(feasible, x, feasible.start, changed[place : place + 1])
        first = feasible.first[changed[place]]
        stays = undone[first] != feasible.start[first]  # A flip comes back if another implies it.
        slack[place] = -np.inf if problem.ran_out or stays else tried(problem, undone).slack
    return slack


@compiled
def _shrink(problem: SearchProblem, attempt: Attempt) -> Attempt:
    """Shrink the numeric changes by a common factor, until the objective is just met."""
    columns, start = problem.feasible.columns, problem.feasible.start
    origin, direction = copy(attempt.x), zeros(len(start))
    for j in range(len(start)):
        if columns[j]["gradual"]:
            origin[j], direction[j] = start[j], attempt.x[j] - start[j]
    nearer = along(problem, origin, direction, copy(_SHARES))
    return nearer if met(attempt) and met(nearer) else attempt
