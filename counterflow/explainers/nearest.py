"""The least effort: Σ cost · shift, where a number's shift is how far it moves through the training data.

See Ustun, Spangher and Liu, "Actionable Recourse in Linear Classification". They solve a linear model
exactly. Here the gradient only proposes, and the model judges. The search starts from `sparse`'s answer
and keeps only what is cheaper, so it never does worse.
"""

import torch
from torch import Tensor

from counterflow.explainers.base import Explainer
from counterflow.explainers.registry import register_explainer
from counterflow.explainers.search.line_search import doubling, line_search, prefixes
from counterflow.explainers.search.problem import Attempt, SearchProblem
from counterflow.explainers.sparse import prune, sparse
from counterflow.explainers.tuning import EDITS_A_ROUND
from counterflow.support.cost import Cost

_SHARES = (0.1, 0.25, 0.5, 0.75, 1.0)
"""Of the way to its bound, the moves that are weighed for each number."""
_BOTHER = 0.02
"""The shift that any change counts for when edits are ranked, or dozens of tiny ones would win."""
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
        by_value = _exchanged(problem, prune(problem, _best_value_first(problem, best)))
        return _cheaper(problem, _exchanged(problem, best), by_value)


def _cheaper(problem: SearchProblem, attempt: Attempt, other: Attempt) -> Attempt:
    efforts = problem.feasible.efforts(torch.cat([attempt.x, other.x], 1)).sum(2)
    return attempt.improved(other).replaced(other.met & (efforts[:, 1:] < efforts[:, :1]), other)


def _weighed(problem: SearchProblem, rows: Tensor) -> Tensor:
    """Each feature's effort with its bother, (B, K, F)."""
    feasible = problem.feasible
    return feasible.efforts(rows) + _BOTHER * feasible.columns.total(
        (rows != feasible.original) * feasible.costs
    )


def _best_value_first(problem: SearchProblem, known: Attempt) -> Attempt:
    """Give each feature the move that gains most for its effort, and take those in that order."""
    feasible, columns = problem.feasible, problem.feasible.columns
    gradient, _ = problem.gradient((feasible.start + known.x) / 2)
    moves = feasible.furthest(gradient)
    if columns.gradual is not None:
        shares = torch.tensor(_SHARES, dtype=moves.dtype, device=moves.device).view(1, -1, 1)
        moves = feasible.project(feasible.start.lerp(moves, shares)).where(columns.gradual, moves)
    gains = columns.total(gradient * (moves - feasible.start)) * problem.preference
    efforts = feasible.with_consequences(_weighed(problem, moves) - _weighed(problem, feasible.start), moves)
    value, level = (feasible.with_consequences(gains, moves) / efforts.clamp(min=1e-12)).max(1, keepdim=True)
    edited, most = moves.gather(1, columns.repeat(level)), min(EDITS_A_ROUND, len(columns.features))
    return line_search(
        problem,
        prefixes(problem, feasible.start, edited, gains.gather(1, level), most, value),
        doubling(most),
    )


def _exchanged(problem: SearchProblem, attempt: Attempt) -> Attempt:
    """Trim one change, or swap one for another, for as long as that saves effort."""
    feasible = problem.feasible
    for _ in range(_EXCHANGES):
        if not attempt.met.any() or problem.budget.out_of_time():
            break
        candidates = _exchanges(problem, attempt)
        slack, fits = problem.slack(candidates), feasible.columns.differ(candidates, feasible.original).sum(2)
        enough = (slack >= 0) & (
            fits <= (torch.inf if feasible.max_changes is None else feasible.max_changes)
        )
        effort, chosen = (
            feasible.efforts(candidates).sum(2).masked_fill(~enough, torch.inf).min(1, keepdim=True)
        )
        saves = attempt.met & (effort < (1 - _LEAST_SAVING) * feasible.efforts(attempt.x).sum(2))
        if not saves.any():
            break
        attempt = attempt.replaced(saves, Attempt.among(candidates, slack, chosen))
    return attempt


def _exchanges(problem: SearchProblem, attempt: Attempt) -> Tensor:
    """The answer as it is and without each of its dearest changes, each mended by the cheapest one move."""
    feasible, columns = problem.feasible, problem.feasible.columns
    dearest = feasible.efforts(attempt.x).topk(min(_UNDONE_A_PASS, len(columns.features))).indices
    undone = feasible.obeying(feasible.start.where(columns.owner == dearest.mT, attempt.x))
    bases = torch.cat([attempt.x, undone], 1)
    gradient, logits = problem.gradient(bases)
    missing = -problem.goal.slack(logits).unsqueeze(2)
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
