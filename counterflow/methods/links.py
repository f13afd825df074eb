"""The `links` method, for the fewest link edits."""

from counterflow.methods.base import LinkExplainer
from counterflow.methods.registry import register_explainer
from counterflow.methods.search.link_problem import LinkProblem, OutcomeT
from counterflow.methods.search.sets import best_step, grow_sets
from counterflow.support.cost import Cost


@register_explainer(rank=40)
class Links(LinkExplainer):
    name = "links"
    label = "Links"
    description = "Looks for the fewest links to change"
    cost = Cost.SHORT
    edits_features = False

    def search_links(self, problem: LinkProblem[OutcomeT]) -> OutcomeT:
        best = best_step(grow_sets(problem, problem.most), problem.budget.ran_out)
        return problem.finish(best.chosen, minimal=best.minimal)
