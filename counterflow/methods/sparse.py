"""The `sparse` method, for few changes: grow a set of edits until it is enough, then drop the needless."""

from dataclasses import replace

import torch
from torch import Tensor

from counterflow.methods.base import Explainer
from counterflow.methods.registry import register_explainer
from counterflow.methods.search.line_search import doubling, line_search, prefixes
from counterflow.methods.search.problem import Attempt, SearchProblem
from counterflow.methods.search.strides import strides
from counterflow.methods.tuning import (
    ASCENT_STEP,
    ASCENT_STEPS,
    CANDIDATES_A_PASS,
    EDITS_A_ROUND,
    LEAST_MEANING,
    PAIR_WIDTHS,
    ROUNDS,
    SHARES,
)
from counterflow.models.statistics import pick
from counterflow.support.cost import Cost

_TRIED_ANYWAY, _DOUBT = 4, 2.0
"""On a dear view, a longer answer keeps untried each change worth more than this many times its slack."""


@register_explainer(rank=20)
class Sparse(Explainer):
    name = "sparse"
    label = "Sparse"
    description = "Looks for the fewest changes"
    cost = Cost.SHORT
    thorough = takes_moves = True

    def search(self, problem: SearchProblem) -> Attempt:
        return sparse(problem)


def sparse(problem: SearchProblem) -> Attempt:
    """Find an answer from which no single change can be dropped, unless time ran out or the view is dear."""
    attempt = _by_gradient(problem)
    if not problem.view.stepwise or (attempt.met & (_sizes(problem, attempt) <= 1)).all():
        return attempt
    other = _by_trial(problem)
    if not other.met.all() and not problem.budget.out_of_time():
        feasible, tried = problem.feasible, other.x != problem.feasible.start
        low, high = other.x.where(tried, feasible.low), other.x.where(tried, feasible.high)
        pinned = replace(problem, feasible=replace(feasible, start=other.x, low=low, high=high))
        other = other.improved(_by_gradient(pinned))
    return _fewer(problem, attempt, prune(problem, other))


def _by_trial(problem: SearchProblem) -> Attempt:
    """Try the known values of the columns that have no gradient, and take the best, one column at a time."""
    feasible, known = problem.feasible, problem.view.stepwise
    columns, values = torch.tensor(
        [(column, value) for column in known for value in known[column]],
        dtype=torch.float64,
        device=feasible.start.device,
    ).T
    own = torch.arange(feasible.start.shape[2], device=columns.device) == columns[:, None]
    attempt = Attempt(feasible.start, problem.slack(feasible.start))
    for _ in known:
        if attempt.met.all() or problem.budget.out_of_time():
            break
        candidates = feasible.project(values[:, None].where(own, attempt.x))
        slack = problem.slack(candidates)
        if feasible.max_changes is not None:
            slack[
                feasible.columns.differ(candidates, feasible.original).sum(2) > feasible.max_changes
            ] = -torch.inf
        before, attempt = (
            attempt,
            attempt.improved(Attempt.among(candidates, slack, slack.argmax(1, keepdim=True))),
        )
        if torch.equal(attempt.slack, before.slack):
            break
    return attempt


def _by_gradient(problem: SearchProblem) -> Attempt:
    columns = problem.feasible.columns
    meaningful = columns.mostly_words and problem.retrained
    attempt = _grow(problem, meaningful) if problem.retrained else strides(problem)
    if not problem.retrained and attempt.met.all() and torch.equal(attempt.x, problem.feasible.start):
        return attempt
    if (meaningful or not problem.retrained) and not attempt.met.all() and not problem.budget.out_of_time():
        attempt = attempt.improved(_grow(problem, meaningful=False))
    if columns.gradual is not None and not attempt.met.all() and not problem.budget.out_of_time():
        attempt = attempt.improved(_ascend(problem))
    attempt = prune(problem, _by_pairs(problem, attempt))
    if columns.gradual is not None and not problem.budget.out_of_time():
        attempt = prune(problem, shrink(problem, attempt, columns.gradual))
    return attempt


def _grow(problem: SearchProblem, meaningful: bool) -> Attempt:
    """Take each feature to the bound that helps, best first, and rank anew if that is not enough.

    `meaningful` prefers words that suit the text, or off topic those that separate the classes.
    """
    feasible, objective = problem.feasible, problem.objective
    most = min(EDITS_A_ROUND, len(feasible.columns.features))
    gradient, logits = problem.gradient(feasible.start)
    attempt = Attempt(feasible.start, objective.slack(logits))
    for done in range(ROUNDS):
        if attempt.met.all() or problem.budget.out_of_time():
            break
        if done:
            gradient, _ = problem.gradient(attempt.x)
        edited = feasible.furthest(gradient)
        worth = feasible.columns.total(gradient * (edited - attempt.x))
        if meaningful:
            worth = worth * _meaning(problem, edited - attempt.x).masked_fill(problem.on_topic, 1)
            worth = worth * problem.preference
        before = attempt
        attempt = attempt.improved(
            line_search(problem, prefixes(problem, attempt.x, edited, worth, most), doubling(most))
        )
        if torch.equal(attempt.slack, before.slack):
            break
    return attempt


def _sizes(problem: SearchProblem, attempt: Attempt) -> Tensor:
    return problem.feasible.columns.differ(attempt.x, problem.feasible.start).sum(2)


def _fewer(problem: SearchProblem, attempt: Attempt, other: Attempt) -> Attempt:
    shorter = other.met & (_sizes(problem, other) < _sizes(problem, attempt))
    return attempt.improved(other).replaced(shorter, other)


def _ascend(problem: SearchProblem) -> Attempt:
    """Follow the gradient in short steps, for a model that bends back before a number reaches its bound."""
    feasible = problem.feasible
    width, x = feasible.high - feasible.low, feasible.start
    best = Attempt(x, torch.full_like(problem.objective.margin, -torch.inf))
    gradient, _ = problem.gradient(x)
    for _ in range(ASCENT_STEPS):
        if best.met.all() or problem.budget.out_of_time():
            break
        pull = gradient * width * feasible.has_room(x, gradient)
        pull = pull / pull.abs().amax(2, keepdim=True).clamp(min=1e-12)
        moved = (x + ASCENT_STEP * width * pull).clamp(feasible.low, feasible.high)
        x = feasible.affordable(
            feasible.start, moved, feasible.columns.total((moved - feasible.start) * gradient)
        )
        allowed = feasible.project(x)
        gradients, logits = problem.gradient(torch.cat([x, allowed], 1))
        gradient = gradients[:, :1]
        best = best.improved(Attempt(allowed, problem.objective.slack(logits[:, 1:])))
    return best


def _by_pairs(problem: SearchProblem, attempt: Attempt) -> Attempt:
    """Try pairs of tied columns on a grid, since one may have to go against its gradient to make room."""
    feasible, formulas = problem.feasible, problem.feasible.columns.formulas
    if formulas is None or not len(formulas.trials):
        return attempt
    low, high, columns = feasible.low, feasible.high, feasible.columns
    shares = formulas.scattered(
        low.new_full((len(formulas.trials), low.shape[2]), torch.nan), formulas.trials
    )
    for turn, share in enumerate(PAIR_WIDTHS):
        if attempt.met.all() or problem.budget.out_of_time():
            break
        row, width = attempt.x if turn else feasible.start, share * (high - low)
        grid = (row - width / 2).clamp(low, high - width) + shares * width
        candidates = row.where(
            shares.isnan(), columns.on_grid((grid * columns.per_step).round_()).clamp(low, high)
        )
        slack = problem.slack(candidates)
        attempt = attempt.improved(Attempt.among(candidates, slack, slack.argmax(1, keepdim=True)))
    return attempt


def _meaning(problem: SearchProblem, move: Tensor) -> Tensor:
    """Weigh each move by √(how far it follows the difference between the classes' means), (B, 1, F).

    Among thousands of words the gradient alone finds the model's quirks, which no other model shares.
    """
    objective, means, columns = problem.objective, problem.statistics.feature_means, problem.feasible.columns
    gap = (pick(means, objective.target) - pick(means, objective.rival)) / columns.scales.scale
    return (columns.total(gap * move.sign()).clamp(min=0) + LEAST_MEANING).sqrt()


def _without_each(problem: SearchProblem, x: Tensor, going: Tensor) -> tuple[Tensor, Tensor]:
    """List the features that `x` changes, (B, n), and the slack with each one undone, -inf for padding.

    Nodes that are not `going`, (B, 1), get only padding.
    """
    feasible = problem.feasible
    changed = feasible.columns.differ(x, feasible.start).squeeze(1) & going
    if problem.view.dear and problem.view.differentiable and changed.sum(1).max() > _TRIED_ANYWAY:
        changed &= _may_be_spare(problem, x)
    counts = changed.sum(1, keepdim=True)
    count = max(1, int(counts.max()))
    features = changed.int().argsort(dim=1, descending=True, stable=True)[:, :count]
    slack = torch.full(features.shape, -torch.inf, device=x.device)
    for first in range(0, features.shape[1], CANDIDATES_A_PASS):
        if first and problem.budget.out_of_time():
            break
        part = slice(first, first + CANDIDATES_A_PASS)
        undone = feasible.columns.owner == features[:, part, None]
        rows = feasible.obeying(feasible.start.where(undone, x))
        slack[:, part] = problem.slack(rows, counts - first)
        if feasible.flips is not None:  # A flip comes back if another brings it along.
            slack[:, part].masked_fill_((undone & (rows != feasible.start)).any(2), -torch.inf)
    return features, slack.masked_fill_(~changed.gather(1, features), -torch.inf)


def _may_be_spare(problem: SearchProblem, x: Tensor) -> Tensor:
    """Mask the features whose changes are not, by the gradient at `x`, far too valuable to undo, (B, F)."""
    gradient, logits = problem.gradient(x)
    worth = problem.feasible.columns.total(gradient * (x - problem.feasible.start)).squeeze(1)
    return worth <= _DOUBT * problem.objective.slack(logits).clamp(min=0)


def prune(problem: SearchProblem, attempt: Attempt) -> Attempt:
    """Undo changes for as long as the goal holds without them."""
    feasible, going = problem.feasible, attempt.met
    while going.any() and not problem.budget.out_of_time():
        features, slack = _without_each(problem, attempt.x, going)
        spare = (slack >= 0).sum(1, keepdim=True)
        if not (going := spare > 0).any() or problem.budget.out_of_time():
            break
        # Undo the most dispensable one, the two most dispensable, …, and keep the most that still do.
        most = min(int(spare.max()), CANDIDATES_A_PASS)
        slack, order = slack.topk(most)
        undone = (feasible.columns.owner == features.gather(1, order).unsqueeze(2)).cummax(1).values
        candidates = feasible.obeying(feasible.start.where(undone, attempt.x))
        if most > 1:
            slack[:, 1:] = problem.slack(candidates[:, 1:], spare - 1)
        counts = torch.arange(1, most + 1, device=slack.device)
        chosen = (counts * ((slack >= 0) & (counts <= spare))).argmax(1, keepdim=True)
        attempt = attempt.replaced(going, Attempt.among(candidates, slack, chosen))
    return attempt


def shrink(problem: SearchProblem, attempt: Attempt, gradual: Tensor) -> Attempt:
    """Pull the numbers back from their bounds together, to where the goal is just met."""
    feasible = problem.feasible

    def path(shares: Tensor) -> Tensor:
        return feasible.project(feasible.start.lerp(attempt.x, shares.unsqueeze(2))).where(gradual, attempt.x)

    nearer = line_search(problem, path, SHARES)
    return attempt.replaced(attempt.met & nearer.met, nearer)
