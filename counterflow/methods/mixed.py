"""The `mixed` method: links and features together, by least effort. A link edit counts 1, as a word does.

It tries `nearest` alone, `links` alone, and then `nearest` after each shorter set on the way of `links`.
"""

import math

import numpy as np

from counterflow.methods.base import LinkExplainer
from counterflow.methods.nearest import Nearest
from counterflow.methods.registry import register_explainer
from counterflow.methods.search.link_problem import LinkProblem, Outcome, OutcomeT
from counterflow.methods.search.sets import grow_sets
from counterflow.support.cost import Cost


@register_explainer(rank=50)
class Mixed(LinkExplainer):
    name = "mixed"
    label = "Mixed"
    description = "Changes links and features together, for the least effort"
    cost = Cost.LONG
    feature_method = Nearest()

    def search_links(self, problem: LinkProblem[OutcomeT]) -> OutcomeT:
        best = problem.finish(np.empty(0, np.int64), with_features=True)
        # More links than that cost at least as much as the features alone.
        most = min(problem.most, math.ceil(best.effort) - 1) if best.met else problem.most
        steps = grow_sets(problem, most)[1:]
        if steps and steps[-1].slack >= 0:
            best = min(best, problem.finish(steps.pop().chosen), key=_worse)
        for step in steps:
            if problem.budget.out_of_time() or (best.met and best.effort <= len(step.chosen)):
                break
            best = min(best, problem.finish(step.chosen, with_features=True), key=_worse)
        return best


def _worse(outcome: Outcome) -> tuple[bool, float]:
    return not outcome.met, outcome.effort if outcome.met else -outcome.slack
