"""What stands in for a gradient, where a model has none: each column is tried at both its bounds."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from counterflow.models.statistics import pick

if TYPE_CHECKING:
    from counterflow.methods.search.problem import SearchProblem

_COLUMNS_A_PASS = 256
_TIE_BREAK = 1e-4


def slopes(problem: "SearchProblem", x: Tensor) -> Tensor:
    """Of the target's log-odds at `x`, (B, 1, D), towards the bound that gains more.

    A tree is level in most columns until several have moved. There the classes' means decide, faintly.
    """
    feasible, objective = problem.feasible, problem.objective
    here = objective.odds(problem.logits(x))
    ends = torch.cat([feasible.low, feasible.high], 1)
    steps, gains = ends - x, torch.zeros_like(ends)
    moves = (steps != 0).any(0).nonzero()
    for first in range(0, len(moves), _COLUMNS_A_PASS):
        if first and problem.budget.out_of_time():
            break
        side, column = moves[first : first + _COLUMNS_A_PASS].T
        rows = x.repeat(1, len(column), 1)
        rows[:, torch.arange(len(column), device=x.device), column] = ends[:, side, column]
        gains[:, side, column] = (objective.odds(problem.logits(rows)) - here).double()
    gain, side = gains.masked_fill(steps == 0, -torch.inf).max(1, keepdim=True)
    means, scale = problem.statistics.feature_means, feasible.columns.scales.scale
    faint = _TIE_BREAK * (pick(means, objective.target) - pick(means, objective.rival)) / scale.square()
    return (gain / steps.gather(1, side)).where(gain.isfinite() & (gain != 0), faint)
