"""One query's searches, which share a budget and, for a draft or changed links, a piece of the graph."""

from dataclasses import replace
from math import inf
from typing import Self

import numpy as np

from counterflow.engine.batch import as_batch
from counterflow.engine.dispatch import Dispatcher
from counterflow.engine.link_search import LinkSearch
from counterflow.engine.parse import ParsedQuery
from counterflow.engine.result import Result, each_result
from counterflow.engine.unmoved import is_forced, unmoved
from counterflow.methods.search.budget import Budget
from counterflow.methods.stay import STAY
from counterflow.models.bound import SituatedClassifiers
from counterflow.support.interruption import OutOfTime, interrupting_at


def situated(query: ParsedQuery, dispatcher: Dispatcher) -> SituatedClassifiers | None:
    return query.situation and SituatedClassifiers(dispatcher.host.bound, query.situation, query.classifier)


class Searches:
    """Runs variants of `query`: with other bounds, another method or another target."""

    def __init__(self, query: ParsedQuery, dispatcher: Dispatcher, budget: Budget) -> None:
        self.budget = budget
        self.dispatcher = dispatcher
        self.situated = situated(query, dispatcher)

    def elsewhere(self, variant: ParsedQuery) -> Self:
        """For a variant with other links, within the same budget."""
        return type(self)(variant, self.dispatcher, self.budget)

    def run(self, variant: ParsedQuery, earlier: Result | None = None) -> Result:
        """From a quick pass's `earlier` result, if any. If it is broken off, that stands, or the start."""
        try:
            with interrupting_at(self.budget.limit()):
                return self._explain(variant, earlier and earlier.head_start)
        except OutOfTime:
            self.budget.ran_out = True
        if earlier:
            return earlier
        with interrupting_at(inf):
            if variant.row is None and not is_forced(variant, self.dispatcher):
                stored = self.dispatcher.parts.logits[variant.classifier][variant.node].tolist()
                return unmoved(variant, stored, self.dispatcher, None, max(1, self.budget.passes))
            return self._explain(replace(variant, explainer=STAY, link_limits=None), None)

    def _explain(self, variant: ParsedQuery, head_start: np.ndarray | None) -> Result:
        if variant.link_limits is not None:
            return LinkSearch(variant, self).run()
        batch = as_batch([variant], self.situated, head_starts=head_start)
        (result,) = each_result(self.dispatcher.explain(batch, self.budget))
        self.budget.passes = result.passes
        return result
