"""One query's searches, which share a budget and, for a draft, a piece of the graph."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from counterflow.classifiers.base import Encoding
from counterflow.classifiers.bound import BoundClassifiers
from counterflow.explainers.base import Explainer
from counterflow.explainers.search.budget import Budget
from counterflow.explainers.search.problem import Attempt, SearchProblem
from counterflow.node.batch import as_batch
from counterflow.node.dispatch import Dispatcher
from counterflow.node.parse import ParsedQuery
from counterflow.node.result import Result, each_result
from counterflow.support.cost import Cost
from counterflow.support.interruption import OutOfTime, interrupting_at


def draft_of(query: ParsedQuery, dispatcher: Dispatcher) -> BoundClassifiers | None:
    if query.links is None or query.row is None:
        return None
    return dispatcher.host.bound.around_draft(query.row, query.links, query.classifier)


class Searches:
    """Runs variants of `query`: with other bounds, another method or another target."""

    def __init__(self, query: ParsedQuery, dispatcher: Dispatcher, budget: Budget) -> None:
        self.budget = budget
        self.dispatcher = dispatcher
        self._draft = draft_of(query, dispatcher)

    def run(self, variant: ParsedQuery, earlier: Result | None = None) -> Result:
        """From a quick pass's `earlier` result, if any. If it is broken off, that stands, or the start."""
        try:
            with interrupting_at(self.budget.limit()):
                return self._explain(variant, earlier and earlier.head_start)
        except OutOfTime:
            self.budget.ran_out = True
        return earlier or self._explain(replace(variant, explainer=_Stay()), None)

    def _explain(self, variant: ParsedQuery, head_start: np.ndarray | None) -> Result:
        batch = as_batch([variant], self._draft, head_starts=head_start)
        (result,) = each_result(self.dispatcher.explain(batch, self.budget))
        self.budget.passes = result.passes
        return result


class _Stay(Explainer):
    """Changes only what the constraints force. Judging a node's own row takes no pass over its neighbours."""

    name = label = description = "stay"
    cost = Cost.SHORT

    def search(self, problem: SearchProblem) -> Attempt:
        return Attempt(problem.feasible.start, torch.full_like(problem.goal.margin, -torch.inf))

    def influence(self, problem: SearchProblem, x: Tensor, end: Encoding) -> Tensor:
        return torch.zeros_like(x)
