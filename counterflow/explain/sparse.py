"""The fewest meaningful changes: grow a set of edits until it is enough, then drop what is not needed."""

import torch
from torch import Tensor

from counterflow.explain.ladder import climb, doubling, prefixes
from counterflow.explain.problem import Attempt, Problem
from counterflow.explain.statistics import pick

_ROUNDS = 4
_EDITS_A_ROUND = 256
_CANDIDATES_A_PASS = 32  # A deadline is looked at only between passes.
_PADDING = 8
_ASCENT_STEPS = 16
_ASCENT_STEP = 0.15
_SHARES = (0.0, 1e-4, 1e-3, 0.01, 0.05, 0.2, 0.4, 0.7, 1.0)


def sparse(problem: Problem) -> Attempt:
    """An answer from which no single change can be dropped, unless time ran out."""
    columns = problem.box.columns
    attempt = _grow(problem, meaningful=columns.mostly_words)
    if columns.mostly_words and not attempt.met.all() and not problem.effort.out_of_time():
        attempt = attempt.improved(_grow(problem, meaningful=False))
    if columns.gradual is not None and not attempt.met.all() and not problem.effort.out_of_time():
        attempt = attempt.improved(_ascend(problem))
    attempt = _prune(problem, attempt)
    if columns.gradual is not None and not problem.effort.out_of_time():
        attempt = _prune(problem, _shrink(problem, attempt, columns.gradual))
    return attempt


def _grow(problem: Problem, meaningful: bool) -> Attempt:
    """Take each feature to the bound that helps, best first, and rank anew if that is not enough."""
    box, goal = problem.box, problem.goal
    most = min(_EDITS_A_ROUND, len(box.columns.features))
    gradient, logits = problem.gradient(box.start)
    attempt = Attempt(box.start, goal.slack(logits))
    for done in range(_ROUNDS):
        if attempt.met.all() or problem.effort.out_of_time():
            break
        if done:
            gradient, _ = problem.gradient(attempt.x)
        edited = box.furthest(gradient)
        worth = box.columns.total(gradient * (edited - attempt.x))
        if meaningful:
            worth = worth * _meaning(problem, edited - attempt.x)
        before = attempt
        attempt = attempt.improved(
            climb(problem, prefixes(problem, attempt.x, edited, worth, most), doubling(most))
        )
        if torch.equal(attempt.slack, before.slack):
            break
    return attempt


def _ascend(problem: Problem) -> Attempt:
    """Follow the gradient in short steps, for a model that bends back before a number reaches its bound."""
    box = problem.box
    width, x = box.high - box.low, box.start
    best = Attempt(x, torch.full_like(problem.goal.margin, -torch.inf))
    gradient, _ = problem.gradient(x)
    for _ in range(_ASCENT_STEPS):
        if best.met.all() or problem.effort.out_of_time():
            break
        pull = gradient * width * box.has_room(x, gradient)
        pull = pull / pull.abs().amax(2, keepdim=True).clamp(min=1e-12)
        moved = (x + _ASCENT_STEP * width * pull).clamp(box.low, box.high)
        x = box.affordable(box.start, moved, box.columns.total((moved - box.start) * gradient))
        allowed = box.project(x)
        gradients, logits = problem.gradient(torch.cat([x, allowed], 1))
        gradient, best = gradients[:, :1], best.improved(Attempt(allowed, problem.goal.slack(logits[:, 1:])))
    return best


def _meaning(problem: Problem, move: Tensor) -> Tensor:
    """√(how far each move follows the difference between the classes' means), (B, 1, F).

    Among thousands of words the gradient alone finds the model's quirks, which no other model shares.
    """
    goal, means, columns = problem.goal, problem.statistics.feature_means, problem.box.columns
    gap = (pick(means, goal.target) - pick(means, goal.rival)) / columns.scales.scale
    return (columns.total(gap * move.sign()).clamp(min=0) + 1e-6).sqrt()


def _without_each(problem: Problem, x: Tensor) -> tuple[Tensor, Tensor]:
    """The features that `x` changes, (B, n), and the slack with each one undone, -inf for padding."""
    box = problem.box
    changed = box.columns.differ(x, box.start).squeeze(1)
    # Rounded up, so that most searches have the same shapes, and one tape can replay them.
    count = _PADDING * int((changed.sum(1).max().clamp(min=1) / _PADDING).ceil())
    features = changed.int().argsort(dim=1, descending=True, stable=True)[:, :count]
    slack = torch.full(features.shape, -torch.inf, device=x.device)
    for first in range(0, features.shape[1], _CANDIDATES_A_PASS):
        if first and problem.effort.out_of_time():
            break
        part = slice(first, first + _CANDIDATES_A_PASS)
        slack[:, part] = problem.slack(box.start.where(box.columns.owner == features[:, part, None], x))
    return features, slack.masked_fill_(~changed.gather(1, features), -torch.inf)


def _prune(problem: Problem, attempt: Attempt) -> Attempt:
    box = problem.box
    while attempt.met.any() and not problem.effort.out_of_time():
        features, slack = _without_each(problem, attempt.x)
        spare = ((slack >= 0) & attempt.met).sum(1, keepdim=True)
        if not spare.any() or problem.effort.out_of_time():
            break
        # Undo the most dispensable one, the two most dispensable, …, and keep the most that still do.
        most = min(int(spare.max()), _CANDIDATES_A_PASS)
        slack, order = slack.topk(most)
        undone = (box.columns.owner == features.gather(1, order).unsqueeze(2)).cummax(1).values
        candidates = box.start.where(undone, attempt.x)
        if most > 1:
            slack[:, 1:] = problem.slack(candidates[:, 1:])
        counts = torch.arange(1, most + 1, device=slack.device)
        chosen = (counts * ((slack >= 0) & (counts <= spare))).argmax(1, keepdim=True)
        attempt = attempt.replaced(spare > 0, Attempt.among(candidates, slack, chosen))
    return attempt


def _shrink(problem: Problem, attempt: Attempt, gradual: Tensor) -> Attempt:
    """Pull the numbers back from their bounds together, to where the goal is just met."""
    box = problem.box

    def path(shares: Tensor) -> Tensor:
        return box.project(box.start.lerp(attempt.x, shares.unsqueeze(2))).where(gradual, attempt.x)

    nearer = climb(problem, path, _SHARES)
    return attempt.replaced(attempt.met & nearer.met, nearer)
