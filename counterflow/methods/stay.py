"""The method that changes only what the constraints force. No query can name it."""

import torch
from torch import Tensor

from counterflow.methods.base import Explainer
from counterflow.methods.search.problem import Attempt, SearchProblem
from counterflow.models.base import Encoding
from counterflow.support.cost import Cost


class Stay(Explainer):
    """Judging a node's own row takes no pass over its neighbours."""

    name = label = description = "stay"
    cost = Cost.SHORT

    def search(self, problem: SearchProblem) -> Attempt:
        return Attempt(problem.feasible.start, torch.full_like(problem.objective.margin, -torch.inf))

    def influence(self, problem: SearchProblem, x: Tensor, end: Encoding | None) -> Tensor:
        return torch.zeros_like(x)


STAY = Stay()
