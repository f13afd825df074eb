"""One query's searches, which share a budget and, for a draft, a piece of the graph."""

import numpy as np

from counterflow.classifiers.bound import BoundClassifiers
from counterflow.explainers.search.budget import Budget
from counterflow.node.batch import as_batch
from counterflow.node.dispatch import Dispatcher
from counterflow.node.parse import ParsedQuery
from counterflow.node.result import Result, each_result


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

    def run(self, variant: ParsedQuery, head_start: np.ndarray | None = None) -> Result:
        batch = as_batch([variant], self._draft, head_starts=head_start)
        (result,) = each_result(self.dispatcher.explain(batch, self.budget))
        self.budget.passes = result.passes
        return result
