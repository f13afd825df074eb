"""One node's search problem: its objective, its time budget and its count of model passes."""

from typing import NamedTuple

import numpy as np

from counterflow.fast.cpu.arrays import Schema
from counterflow.fast.cpu.conditional_flow import View, backward, encode, logits
from counterflow.fast.cpu.feasible import FeasibleSet, settled
from counterflow.fast.cpu.jit import compiled, seconds, struct, variable
from counterflow.fast.cpu.settling import chain
from counterflow.fast.cpu.topics import preference
from counterflow.fast.cpu.vectors import doubles, floats
from counterflow.methods.tuning import FINAL_CHECK, LEAST_MARGIN, TOLERANCE


class Attempt(NamedTuple):
    """An allowed feature row, and its slack: how many logits past the objective it is."""

    x: np.ndarray
    slack: float


@struct
class SearchProblem:
    """The model, feasible set, class statistics, objective and budget of one node's search."""

    flow: View  # Numba reserves the name `view`.
    feasible: FeasibleSet
    latent_means: np.ndarray
    feature_means: np.ndarray
    variances: np.ndarray
    squared_errors: np.ndarray
    mostly_words: bool
    any_gradual: bool
    settles: bool  # The model has formulas or conditions.
    preference: np.ndarray  # Empty unless added words are to suit the text.
    # The objective. `log_odds` is -inf where no probability is asked for.
    target: int
    rival: int
    margin: float
    log_odds: float
    gated: int
    least_odds: float
    # The budget, with times from `jit.seconds`.
    passes: int
    deadline: float
    last_asked: float
    longest_step: float
    ran_out: bool


@compiled
def pose(
    view: View,
    feasible: FeasibleSet,
    schema: Schema,
    start_votes: np.ndarray,
    target: int,
    w: float,
    min_probability: float,
    least: float,
    on_topic: bool,
    deadline: float,
) -> SearchProblem:
    """Build the problem margin ≥ max((w - 1) · deficit, least, ε). A `target` of -1 means the runner-up."""
    if target < 0:
        target = _strongest_other(start_votes, _strongest_other(start_votes, target))
    rival = _strongest_other(start_votes, target)
    margin = max((w - 1) * (start_votes[rival] - start_votes[target]), least, LEAST_MARGIN)
    log_odds = np.log(min_probability / (1 - min_probability)) + 2 * TOLERANCE
    return SearchProblem(
        view,
        feasible,
        schema.latent_means,
        schema.feature_means,
        schema.variances,
        schema.squared_errors,
        schema.mostly_words,
        schema.any_gradual,
        len(schema.involved) > 0,
        preference(schema, feasible.original, target, rival) if on_topic else doubles(variable(0)),
        target,
        rival,
        margin,
        log_odds,
        schema.gated,
        schema.least_odds,
        1,
        deadline,
        seconds(),
        0.0,
        False,
    )


@compiled
def out_of_time(problem: SearchProblem) -> bool:
    """Return whether another step as long as any so far, plus the final check, would be too late."""
    if problem.deadline < np.inf:
        now = seconds()
        problem.longest_step = max(problem.longest_step, now - problem.last_asked)
        problem.last_asked = now
        problem.ran_out |= now + FINAL_CHECK * problem.longest_step >= problem.deadline
    return problem.ran_out


@compiled
def slack_of(problem: SearchProblem, scores: np.ndarray) -> float:
    """Return how many logits past the objective `scores` are."""
    if problem.gated < 0:
        slack = margin_of(scores, problem.target) - problem.margin
    else:
        slack = (
            margin_of(votes_of(scores, problem.gated, problem.least_odds), problem.target) - problem.margin
        )
    if problem.log_odds == -np.inf:
        return slack
    return min(slack, _log_odds(scores, problem.target) - problem.log_odds)


@compiled
def votes_of(scores: np.ndarray, gated: int, least_odds: float) -> np.ndarray:
    """Return logits whose largest is the decision, as `Readout.votes` does."""
    if gated < 0:
        return scores
    votes = floats(len(scores))
    for c in range(len(scores)):
        votes[c] = scores[c]
    votes[gated] = scores[_strongest_other(scores, gated)] + _log_odds(scores, gated) - least_odds
    return votes


@compiled
def margin_of(votes: np.ndarray, own: int) -> float:
    return votes[own] - votes[_strongest_other(votes, own)]


@compiled
def _log_odds(scores: np.ndarray, own: int) -> float:
    top, others = scores[_strongest_other(scores, own)], 0.0
    for c in range(len(scores)):
        others += 0.0 if c == own else np.exp(np.float64(scores[c] - top))
    return scores[own] - top - np.log(others)


@compiled
def tried(problem: SearchProblem, x: np.ndarray) -> Attempt:
    """Score one candidate. The caller counts one pass for all that PyTorch would try as one batch."""
    if problem.settles:
        return Attempt(x, slack_of(problem, logits(problem.flow, settled(problem.feasible, x))))
    return Attempt(x, slack_of(problem, logits(problem.flow, x)))


@compiled
def gradient_at(problem: SearchProblem, x: np.ndarray) -> np.ndarray:
    """Return the gradient of the target's log-odds at `x`."""
    problem.passes += 1
    if problem.settles:
        x = settled(problem.feasible, x)
    _, scores = encode(problem.flow, x)
    top, slopes, others = scores[_strongest_other(scores, problem.target)], doubles(len(scores)), 0.0
    for c in range(len(scores)):
        slopes[c] = 0.0 if c == problem.target else np.exp(np.float64(scores[c] - top))
        others += slopes[c]
    for c in range(len(scores)):
        slopes[c] = 1.0 if c == problem.target else -slopes[c] / others
    gradient = backward(problem.flow, slopes, len(x))
    if problem.settles:
        chain(problem.feasible.settler, x, gradient)
    return gradient


@compiled
def preferring(problem: SearchProblem, worth: np.ndarray) -> np.ndarray:
    """Lower `worth` in place for the words that do not suit the text, and return it."""
    weights = problem.preference
    for feature in range(len(weights)):
        worth[feature] *= weights[feature]
    return worth


@compiled
def met(attempt: Attempt) -> bool:
    return attempt.slack >= -TOLERANCE


@compiled
def improved(attempt: Attempt, other: Attempt) -> Attempt:
    """Return `other` if `attempt` falls short and `other` succeeds or is clearly closer, else `attempt`."""
    if not met(attempt) and (met(other) or other.slack > attempt.slack + TOLERANCE):
        return other
    return attempt


@compiled
def _strongest_other(scores: np.ndarray, excluded: int) -> int:
    best = -1
    for c in range(len(scores)):
        if c != excluded and (best < 0 or scores[c] > scores[best]):
            best = c
    return best
