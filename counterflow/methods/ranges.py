"""Running any method towards a range of values, which a search could leap over if it is narrow."""

from dataclasses import replace

from counterflow.methods.base import Explainer
from counterflow.methods.search.problem import Attempt, SearchProblem
from counterflow.methods.sparse import shrink

_REFINEMENTS = 3


def search_into_range(explainer: Explainer, problem: SearchProblem) -> Attempt:
    """Run the method. Towards a range with two ends, first try to stop just past the nearer one."""
    if not explainer.searches or (near_end := problem.objective.near_end()) is None:
        return explainer.search(problem)
    one_sided, gradual = replace(problem, objective=near_end), problem.feasible.columns.gradual
    past = explainer.search(one_sided)
    attempt = Attempt(past.x, problem.slack(past.x))
    for _ in range(_REFINEMENTS):
        if gradual is None or not (past.met & ~attempt.met).any() or problem.budget.out_of_time():
            break
        past = shrink(one_sided, past, gradual)
        attempt = attempt.improved(Attempt(past.x, problem.slack(past.x)))
    # If even the near end is out of reach, so is the range.
    if not (past.met & ~attempt.met).any() or problem.budget.out_of_time():
        return attempt
    return attempt.improved(explainer.search(problem))
