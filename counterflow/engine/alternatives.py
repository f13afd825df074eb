"""Finding alternatives: further answers, each searched for with the earlier ones' main changes barred."""

import math
from dataclasses import replace

import numpy as np

from counterflow.engine.constraints import excluded, holding
from counterflow.engine.request import Request
from counterflow.engine.result import Result
from counterflow.engine.search import Search
from counterflow.fast.base import Bounds
from counterflow.methods.search.moves import feature_keys

_MOST_OVERLAP = 0.5
# The share of each earlier answer that is barred, most influential first. Where barring most of it
# leaves no way, its first feature alone is tried.
_BARRED_SHARES = (0.6, 1e-9)


def find_alternatives(request: Request, first: Result, search: Search) -> list[Result]:
    """Find further valid results. The Jaccard overlap of any two sets of changes is at most ½."""
    columns, movable = search.dispatcher.host.columns, request.movable
    row = (request.graph or search.dispatcher.parts.graph).row_of(request.subject)
    bounds, owner = request.bounds or Bounds.free(len(row)), columns.owner.numpy()
    # Every answer moves these, so they do not count.
    forced = set() if movable else set(owner[excluded(bounds, row)].tolist())

    def parts(result: Result) -> list[int]:
        """List its features and links. A link's key is made negative, to tell it from a feature."""
        features = feature_keys(np.array(result.nodes or 0), np.array(result.features, int), columns).tolist()
        return [*(-result.links.keys).tolist(), *(f for f in features if f not in forced)]

    results, chosen = [first], [parts(first)]
    for share in _BARRED_SHARES:
        while len(results) <= request.alternatives and chosen[-1] and not search.budget.out_of_time():
            barred = np.array([part for each in chosen for part in each[: math.ceil(share * len(each))]])
            result = search.solve(
                replace(
                    request,
                    goal=request.goal._replace(target=first.target),
                    bounds=request.bounds if movable else holding(bounds, row, np.isin(owner, barred)),
                    movable=movable and movable._replace(barred=barred),
                    link_limits=request.link_limits
                    and request.link_limits._replace(barred=-barred[barred < 0]),
                )
            )
            new = parts(result)
            differs = new and all(_overlap(new, other) <= _MOST_OVERLAP for other in chosen)
            if not (differs and result.verdict(request.goal).valid):
                break
            # Fewer edits may do, among those that were barred.
            results.append(result._replace(minimal=first.minimal and len(new) <= len(chosen[0])))
            chosen.append(new)
    return results[1:]


def _overlap(one: list[int], other: list[int]) -> float:
    return len(set(one) & set(other)) / len(set(one) | set(other))
