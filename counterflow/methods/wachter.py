"""Gradient descent on λ · cross-entropy + Σ|x' - x| / MAD, with λ growing until the target is reached.

See Wachter, Mittelstadt and Russell, "Counterfactual Explanations Without Opening the Black Box".
The step size, λ's growth and the limit are Ohly's. The distance term takes a proximal step, so that untouched
features stay exactly as they were, and λ starts where the first feature begins to move.
"""

import torch
from torch import Tensor
from torch.nn.functional import softshrink

from counterflow.methods.base import Explainer
from counterflow.methods.registry import register_explainer
from counterflow.methods.search.problem import Attempt, SearchProblem
from counterflow.support.cost import Cost

_STEP = 0.1
_GROWTH = 1.01
_MOST_STEPS = 300
_STRONGEST_PULL = 5.0


@register_explainer(rank=30)
class Wachter(Explainer):
    """The gradient-descent baseline. It stops at the decision boundary and takes no `w`."""

    name = "wachter"
    label = "Wachter"
    description = "Descends the gradient, step by step"
    cost = Cost.LONG
    needs_gradient = True

    def default_w(self, mostly_words: bool) -> None:
        return None

    def search(self, problem: SearchProblem) -> Attempt:
        attempt = _descend(problem, problem.preference)
        if problem.on_topic.any() and not attempt.met.all() and not problem.budget.out_of_time():
            attempt = attempt.improved(_descend(problem, 1.0))
        return attempt


def _descend(problem: SearchProblem, preference: Tensor | float) -> Attempt:
    """Run gradient descent on real-valued features, until their rounded values meet the objective."""
    feasible, objective = problem.feasible, problem.objective
    spread = feasible.columns.scales.spread
    reach = spread * (feasible.columns.repeat(preference) if isinstance(preference, Tensor) else preference)
    relaxed = allowed = feasible.start
    best = Attempt(allowed, torch.full_like(objective.margin, -torch.inf))
    for step in range(_MOST_STEPS):
        gradient, logits = problem.gradient(torch.cat([relaxed, allowed], 1))
        best = best.improved(Attempt(allowed, objective.slack(logits[:, 1:])))
        if best.met.all() or problem.budget.out_of_time():
            break
        # The cross-entropy's slope is (1 - p) times that of the log-odds. p is taken at the rounded row and
        # relative to the objective, so that the gradient does not fade before the objective is met.
        pull = gradient[:, :1] * reach * torch.sigmoid(-objective.slack(logits[:, 1:])).unsqueeze(2)
        if step == 0:
            weight = _first_weight(problem, pull)
        pull = (weight * _GROWTH**step * pull).clamp(-_STRONGEST_PULL, _STRONGEST_PULL)
        moved = softshrink((relaxed - feasible.start) / spread + _STEP * pull, _STEP)
        relaxed = (feasible.start + moved * spread).clamp(feasible.low, feasible.high)
        distance = feasible.columns.total(((relaxed - feasible.start) / spread).abs())
        relaxed = feasible.affordable(feasible.start, relaxed, distance)
        allowed = feasible.project(relaxed)
    return best


def _first_weight(problem: SearchProblem, pull: Tensor) -> Tensor:
    feasible = problem.feasible
    free = feasible.has_room(feasible.start, pull)
    return 1 / (pull.abs() * free).amax(2, keepdim=True).clamp(min=1e-12)
