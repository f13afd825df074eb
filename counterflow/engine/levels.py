"""Finding the sturdiest answer that is still short, by asking for one level of survival after another."""

from dataclasses import replace

from counterflow.engine.request import Request
from counterflow.engine.result import Result
from counterflow.engine.search import Search

LEVELS = (0.6, 0.8, 0.9, 0.95)


def sturdiest(request: Request, result: Result, search: Search, most: int) -> tuple[Request, Result]:
    """Raise `min_survival` for as long as the answer has at most `most` changes. Return the last that did."""

    def fits(request: Request, result: Result) -> bool:
        verdict = result.verdict(request.goal)
        return (
            bool(verdict.valid and not verdict.already) and len(result.features) + len(result.links) <= most
        )

    for level in LEVELS if fits(request, result) else ():
        if level <= request.goal.min_survival:
            continue
        raised = replace(request, goal=request.goal._replace(min_survival=level))
        if search.budget.out_of_time() or not fits(raised, found := search.solve(raised)):
            break
        request, result = raised, found
    return request, result
