"""The `nearest` method, which minimises effort: Σ cost · shift, where a number's shift is its change in rank.

See Ustun, Spangher and Liu, "Actionable Recourse in Linear Classification". They solve a linear model
exactly. Here that solution, on the gradient, only proposes candidates for the real model to score. The search
starts from `sparse`'s answer and keeps only what is cheaper, so it never does worse. Where every change
takes the same effort, as with words, that answer stands.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from counterflow.methods.base import Explainer
from counterflow.methods.registry import register_explainer
from counterflow.methods.search.line_search import doubling, line_search, prefixes
from counterflow.methods.search.problem import Attempt, SearchProblem
from counterflow.methods.sparse import prune, sparse
from counterflow.methods.tuning import EDITS_A_ROUND
from counterflow.support.cost import Cost

_SHARES = tuple((k / 12) ** 2 for k in range(1, 13))
"""The candidate moves for each number, as fractions of the way to its bound."""
_BOTHER = 0.02
"""The extra shift charged for any change when edits are ranked, or dozens of tiny ones would win."""
_PACKED = 16
"""The number of features that the knapsack chooses from: those with the best gain per effort."""
_GAINS, _GOAL = 56, 36
"""The knapsack's integer scale of gain: its top, and the gain that meets the objective by the gradient."""
_PLANS = 32
"""The number of knapsack solutions that the model scores: those with the highest gains."""
_EXCHANGES = 6
_UNDONE_A_PASS = 8
_SURPLUSES = (0.002, 0.05, 0.3)
"""The fractions by which an exchange overshoots the gradient's estimate, as the model is not linear."""
_LEAST_SAVING = 1e-4


@register_explainer(rank=25)
class Nearest(Explainer):
    """The method that looks for the answer of least effort."""

    name = "nearest"
    label = "Nearest"
    description = "Looks for the least effort"
    cost = Cost.SHORT
    thorough = True

    def burden(self, changes: int, effort: float) -> tuple[float, float]:
        return effort, changes

    def search(self, problem: SearchProblem) -> Attempt:
        best = sparse(problem)
        feasible = problem.feasible
        nothing_to_save = best.met.all() and torch.equal(best.x, feasible.start)
        if (
            nothing_to_save
            or feasible.columns.effort_is_count(feasible.costs)
            or problem.budget.out_of_time()
        ):
            return best
        moves = _moves(problem, best)
        planned = prune(problem, _best_value_first(problem, moves))
        if feasible.columns.gradual is not None and not problem.budget.out_of_time():
            planned = _cheaper(problem, planned, _cheapest_enough(problem, _packed(problem, moves)))
        return _exchanged(problem, _cheaper(problem, best, planned))


class _Moves(NamedTuple):
    """L candidate moves for each feature, with their gains in log-odds and their efforts.

    Attributes:
        rows: Feature rows that each hold one move of every feature, (B, L, D).
        own_gains: The gradient's estimates, (B, L, F). `gains` and `efforts` also count implied flips.
        missing: The gain needed to meet the objective, (B, 1, 1).
    """

    rows: Tensor
    own_gains: Tensor
    gains: Tensor
    efforts: Tensor
    missing: Tensor

    @property
    def values(self) -> Tensor:
        return self.gains / self.efforts.clamp(min=1e-12)


def _cheaper(problem: SearchProblem, attempt: Attempt, other: Attempt) -> Attempt:
    efforts = problem.feasible.efforts(problem.feasible.settled(torch.cat([attempt.x, other.x], 1))).sum(2)
    return attempt.improved(other).replaced(other.met & (efforts[:, 1:] < efforts[:, :1]), other)


def _weighed(problem: SearchProblem, rows: Tensor) -> Tensor:
    """Return each feature's effort plus the `_BOTHER` charge for changing it, (B, K, F)."""
    feasible = problem.feasible
    return feasible.efforts(rows) + _BOTHER * feasible.columns.total(
        (rows != feasible.original) * feasible.costs
    )


def _moves(problem: SearchProblem, known: Attempt) -> _Moves:
    feasible, columns = problem.feasible, problem.feasible.columns
    gradients, logits = problem.gradient(torch.cat([(feasible.start + known.x) / 2, feasible.start], 1))
    gradient, missing = gradients[:, :1], -problem.objective.slack(logits[:, 1:]).unsqueeze(2)
    rows = feasible.furthest(gradient)
    if columns.gradual is not None:
        shares = torch.tensor(_SHARES, dtype=rows.dtype, device=rows.device).view(1, -1, 1)
        rows = feasible.project(feasible.start.lerp(rows, shares)).where(columns.gradual, rows)
    gains = columns.total(gradient * (rows - feasible.start)) * problem.preference
    efforts = feasible.with_consequences(_weighed(problem, rows) - _weighed(problem, feasible.start), rows)
    return _Moves(rows, gains, feasible.with_consequences(gains, rows), efforts, missing)


def _best_value_first(problem: SearchProblem, moves: _Moves) -> Attempt:
    """Give each feature its move of best gain per effort, and apply those greedily, best first."""
    feasible, columns = problem.feasible, problem.feasible.columns
    value, level = moves.values.max(1, keepdim=True)
    edited, most = moves.rows.gather(1, columns.repeat(level)), min(EDITS_A_ROUND, len(columns.features))
    return line_search(
        problem,
        prefixes(problem, feasible.start, edited, moves.own_gains.gather(1, level), most, value),
        doubling(most),
    )


def _packed(problem: SearchProblem, moves: _Moves) -> Tensor:
    """Find the cheapest moves for each of several total gains near the one needed, (B, _PLANS, D).

    This is a multiple-choice knapsack, solved by dynamic programming. The greedy order misses, say, a cheap
    move that is not enough alone, combined with part of an expensive one.
    """
    feasible, columns = problem.feasible, problem.feasible.columns
    useful = moves.gains > 0
    features = moves.values.where(useful, 0).amax(1).topk(min(_PACKED, len(columns.features))).indices
    # Level 0 leaves a feature as it is.
    steps = (_GOAL * moves.gains / moves.missing.clamp(min=1e-12)).where(useful, 0).clamp(max=_GAINS)
    steps, efforts = (
        pad(table, (0, 0, 1, 0)).take_along_dim(features.unsqueeze(1), 2)
        for table in (steps.round().long(), moves.efforts.where(useful, torch.inf))
    )
    gains = torch.arange(_GAINS + 1, device=steps.device)
    least, choices = efforts.new_zeros(len(steps), 1).where(gains == 0, torch.inf), []
    for step, effort in zip(steps.split(1, 2), efforts.split(1, 2), strict=True):
        rest = (gains - step).clamp(min=0)
        least, choice = (least.unsqueeze(1).take_along_dim(rest, 2) + effort).min(1)
        choices.append(choice)

    wanted = gains[-_PLANS:].expand(len(steps), -1)
    levels = steps.new_zeros(len(steps), _PLANS, len(columns.features))
    for place in reversed(range(len(choices))):
        level = choices[place].gather(1, wanted)
        levels.scatter_(2, features[:, None, place, None].expand(-1, _PLANS, -1), level.unsqueeze(2))
        wanted = (wanted - steps[:, :, place].gather(1, level)).clamp(min=0)
    return feasible.obeying(torch.cat([feasible.start, moves.rows], 1).gather(1, columns.repeat(levels)))


def _cheapest_enough(problem: SearchProblem, candidates: Tensor) -> Attempt:
    """Pick the cheapest candidate that meets the objective within `max_changes`. Slack is -inf if none."""
    feasible, slack = problem.feasible, problem.slack(candidates)
    enough = slack >= 0
    if feasible.max_changes is not None:
        enough &= feasible.columns.differ(candidates, feasible.original).sum(2) <= feasible.max_changes
    chosen = feasible.efforts(candidates).sum(2).masked_fill(~enough, torch.inf).argmin(1, keepdim=True)
    return Attempt.among(candidates, slack.masked_fill(~enough, -torch.inf), chosen)


def _exchanged(problem: SearchProblem, attempt: Attempt) -> Attempt:
    """Trim one change, or swap one for another, for as long as that saves effort."""
    for _ in range(_EXCHANGES):
        if not attempt.met.any() or problem.budget.out_of_time():
            break
        other = _cheapest_enough(problem, _exchanges(problem, attempt))
        efforts = problem.feasible.efforts(torch.cat([attempt.x, other.x], 1)).sum(2)
        saves = attempt.met & other.met & (efforts[:, 1:] < (1 - _LEAST_SAVING) * efforts[:, :1])
        if not saves.any():
            break
        attempt = attempt.replaced(saves, other)
    return attempt


def _exchanges(problem: SearchProblem, attempt: Attempt) -> Tensor:
    """Propose candidates: undo one of the costliest changes, or none, and repair the result with one move."""
    feasible, columns = problem.feasible, problem.feasible.columns
    dearest = feasible.efforts(attempt.x).topk(min(_UNDONE_A_PASS, len(columns.features))).indices
    undone = feasible.obeying(feasible.start.where(columns.owner == dearest.mT, attempt.x))
    bases = torch.cat([attempt.x, undone], 1)
    gradient, logits = problem.gradient(bases)
    missing = -problem.objective.slack(logits).unsqueeze(2)
    missing = torch.cat([missing + share * missing.abs() for share in _SURPLUSES], 1)
    bases, gradient = (each.repeat(1, len(_SURPLUSES), 1) for each in (bases, gradient))
    return torch.cat([undone, _mended(problem, bases, gradient, missing)], 1)


def _mended(problem: SearchProblem, bases: Tensor, gradient: Tensor, missing: Tensor) -> Tensor:
    """Apply to each of `bases` the cheapest one-feature move whose estimated gain is at least `missing`."""
    feasible, columns = problem.feasible, problem.feasible.columns
    moves = feasible.furthest(gradient)
    if columns.gradual is not None:
        # Half a step further, so that rounding never falls short.
        enough = bases + (missing / gradient).nan_to_num(0, 0, 0) + gradient.sign() / columns.per_step / 2
        moves = feasible.project(enough).where(columns.gradual, moves)
    gains = feasible.with_consequences(columns.total(gradient * (moves - bases)) * problem.preference, moves)
    extra = feasible.with_consequences(_weighed(problem, moves) - _weighed(problem, bases), moves)
    feature = extra.masked_fill(gains < missing, torch.inf).argmin(2, keepdim=True)
    return feasible.obeying(moves.where(columns.owner == feature, bases))
