"""A toy method, whole in this file: walk towards the mean row of the target class."""

from counterflow.methods.base import Explainer
from counterflow.methods.registry import register_explainer
from counterflow.methods.search.line_search import line_search
from counterflow.models.statistics import pick
from counterflow.support.cost import Cost


@register_explainer()
class TowardsTheMean(Explainer):
    name = "mean"
    label = "Towards the mean"
    description = "Walks straight to the target class's mean"
    cost = Cost.LONG

    def search(self, problem):
        feasible = problem.feasible
        way = pick(problem.statistics.feature_means, problem.objective.target) - feasible.start

        def path(steps):
            wanted = feasible.start + steps.unsqueeze(2) * way
            return feasible.project(
                feasible.affordable(feasible.start, wanted, feasible.columns.total(way.abs()))
            )

        return line_search(problem, path, (0, 0.5, 1, 2, 4))
