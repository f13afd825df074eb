"""The least effort: Σ cost · shift, where a number's shift is how far it moves through the training data.

See Ustun, Spangher and Liu, "Actionable Recourse in Linear Classification". They solve a linear model
exactly. Here that solution, for the gradient, only proposes, and the model judges. The search starts from
`sparse`'s answer and keeps only what is cheaper, so it never does worse.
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
"""Of the way to its bound, the moves that are weighed for each number."""
_BOTHER = 0.02
"""The shift that any change counts for when edits are ranked, or dozens of tiny ones would win."""
_PACKED = 16
"""How many features, those of the best value, the knapsack chooses from."""
_GAINS, _GOAL = 56, 36
"""The knapsack counts gain in whole steps, up to the first. By the gradient, the goal lies at the second."""
_PLANS = 32
"""Of its plans, those of the highest gains are put to the model."""
_EXCHANGES = 6
_UNDONE_A_PASS = 8
_SURPLUSES = (0.002, 0.05, 0.3)
"""How much more than the gradient asks for an exchange tries, as the model may bend away from it."""
_LEAST_SAVING = 1e-4


@register_explainer(rank=25)
class Nearest(Explainer):
    name = "nearest"
    label = "Nearest"
    description = "Looks for the least effort"
    cost = Cost.SHORT
    thorough = True

    def search(self, problem: SearchProblem) -> Attempt:
        best = sparse(problem)
        if problem.budget.out_of_time():
            return best
        moves = _moves(problem, best)
        planned = prune(problem, _best_value_first(problem, moves))
        if problem.feasible.columns.gradual is not None and not problem.budget.out_of_time():
            planned = _cheaper(problem, planned, _cheapest_enough(problem, _packed(problem, moves)))
        return _cheaper(problem, _exchanged(problem, best), _exchanged(problem, planned))


class _Moves(NamedTuple):
    """L moves for each feature.

    Attributes:
        rows: Each holds one move of every feature, (B, L, D).
        own_gains: By the gradient, (B, L, F). `gains` and `efforts` also count what a move brings along.
        missing: The gain that the goal needs, (B, 1, 1).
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
    efforts = problem.feasible.efforts(torch.cat([attempt.x, other.x], 1)).sum(2)
    return attempt.improved(other).replaced(other.met & (efforts[:, 1:] < efforts[:, :1]), other)


def _weighed(problem: SearchProblem, rows: Tensor) -> Tensor:
    """Each feature's effort with its bother, (B, K, F)."""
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
    """Give each feature the move that gains most for its effort, and take those in that order."""
    feasible, columns = problem.feasible, problem.feasible.columns
    value, level = moves.values.max(1, keepdim=True)
    edited, most = moves.rows.gather(1, columns.repeat(level)), min(EDITS_A_ROUND, len(columns.features))
    return line_search(
        problem,
        prefixes(problem, feasible.start, edited, moves.own_gains.gather(1, level), most, value),
        doubling(most),
    )


def _packed(problem: SearchProblem, moves: _Moves) -> Tensor:
    """For each of some gains around the goal's, the cheapest moves that add up to it, (B, _PLANS, D).

    This is a knapsack with one choice for each feature, solved by dynamic programming. Taking moves by
    their value misses, say, a cheap move that is not enough together with a part of a dear one.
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
    """Its slack is -inf where no candidate meets the goal within `max_changes`."""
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
    """The answer as it is and without each of its dearest changes, each mended by the cheapest one move."""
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
    """Each of `bases` with the cheapest move of one feature that gains at least what is `missing`."""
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
