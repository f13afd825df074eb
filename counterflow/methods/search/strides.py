"""Growing an answer in strides: several edits at once, and then a fresh gradient.

A user's model may bend far more than ours do, so that one gradient ranks the later edits badly. Adding edits
one by one avoids that, at a pass each. A stride stands for that many single steps if the gradient at its end
would have chosen nearly the same edits. If not, it is taken back, and a shorter one is tried.
"""

import torch
from torch import Tensor

from counterflow.methods.search.problem import Attempt, SearchProblem
from counterflow.methods.tuning import EDITS_A_ROUND

_ENDINGS, _ENDINGS_ON_WORDS = (8, 2), (4, 1)
"""How many edits the model tries as a stride's last: usually, and on a dear view."""
_RETRIES = 7
"""Where no single edit helps, this many further lots are tried: a gradient may overrate the best ones."""
_FIRST_SHARE = 0.75
"""The first stride covers this share of the way to the goal, by the gradient's estimate."""
_MOST_REGRET = 0.05
"""A stride is taken back if, by the gradient at its end, it misses this share of what as many edits gain."""
_SHORTER, _LONGER, _SHARE_AFTER_MISS = 0.2, 1.5, 0.4


def strides(problem: SearchProblem) -> Attempt:
    """Add edits until the goal is met, or no single edit brings it nearer."""
    feasible, columns, objective = problem.feasible, problem.feasible.columns, problem.objective
    most, endings = min(EDITS_A_ROUND, len(columns.features)), _endings(problem)
    gradient, logits = problem.gradient(feasible.start)
    attempt = Attempt(feasible.start, objective.slack(logits))
    going, share = ~attempt.met, torch.full_like(attempt.slack, _FIRST_SHARE)
    places, failures = torch.arange(most, device=going.device), torch.zeros_like(going, dtype=torch.int64)
    for _ in range(most + _RETRIES):
        if not going.any() or problem.budget.out_of_time():
            break
        edited, order, gains = _ranked(problem, attempt.x, gradient, most)
        reached = gains.cumsum(2)
        wanted = (share * (-attempt.slack).minimum(reached[..., -1])).unsqueeze(2)
        # Each candidate has the `sure` best edits, and one of the next few.
        sure = (reached < wanted).sum(2, keepdim=True).clamp_(max=most - endings)
        chosen = (places < sure) | (places == sure + endings * failures.unsqueeze(2) + places[:endings, None])
        taken = chosen.new_zeros(len(chosen), endings, len(columns.features))
        taken.scatter_(2, order.expand(-1, endings, -1), chosen)
        candidates = feasible.obeying(edited.where(columns.repeat(taken), attempt.x))
        gradients, logits = problem.gradient(candidates, going * endings)
        slack = objective.slack(logits)
        best = slack.argmax(1, keepdim=True)
        step, ahead = Attempt.among(candidates, slack, best), Attempt.among(gradients, slack, best).x
        regret, single = _regret(problem, attempt.x, step.x, ahead, places <= sure), sure[..., 0] == 0
        kept = going & (step.slack > attempt.slack) & (single | (regret <= _MOST_REGRET))
        share = (share * (_MOST_REGRET / 2 / regret).sqrt_().clamp_(_SHORTER, _LONGER)).clamp_(max=1)
        share = share.where(kept, (share / 2).clamp_(max=_SHARE_AFTER_MISS))
        attempt, gradient = attempt.replaced(kept, step), ahead.where(kept.unsqueeze(2), gradient)
        failures = (failures + single).masked_fill_(kept, 0)
        going = going & ~attempt.met & (failures <= _RETRIES) & (failures * endings < most)
    return attempt


def _endings(problem: SearchProblem) -> int:
    columns = problem.feasible.columns
    usual, few = _ENDINGS_ON_WORDS if columns.mostly_words else _ENDINGS
    return min(few if problem.view.dear else usual, len(columns.features))


def _ranked(problem: SearchProblem, x: Tensor, gradient: Tensor, most: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the row with every edit that helps, the best edits' features, (B, 1, most), and their gains."""
    feasible, columns = problem.feasible, problem.feasible.columns
    edited = feasible.furthest(gradient)
    gains = columns.total(gradient * (edited - x))
    edited = feasible.affordable(x, edited, gains * problem.preference)
    gains = gains * columns.differ(edited, x)
    worth, order = feasible.with_consequences(gains * problem.preference, edited).topk(most)
    return edited, order, gains.gather(2, order).where(worth > 0, 0)


def _regret(problem: SearchProblem, before: Tensor, after: Tensor, gradient: Tensor, count: Tensor) -> Tensor:
    """Return the share of the best edits' gain that a stride misses, (B, 1). `count` masks as many."""
    feasible, columns = problem.feasible, problem.feasible.columns
    ends = torch.cat([feasible.furthest(gradient), after], 1)
    possible, made = (columns.total(gradient * (ends - before)) * problem.preference).chunk(2, 1)
    ideal = (possible.topk(count.shape[2]).values * count).sum(2).clamp_(min=1e-12)
    return (1 - made.sum(2) / ideal).clamp_(min=1e-6).float()
