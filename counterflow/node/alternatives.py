"""Further answers that really differ: search again without the features that earlier ones leant on."""

import math
from dataclasses import replace

import numpy as np

from counterflow.kernels.base import Bounds
from counterflow.node.constraints import excluded, holding
from counterflow.node.parse import ParsedQuery
from counterflow.node.result import Result, judge
from counterflow.node.search import Searches

_MOST_OVERLAP = 0.5
# The share of each earlier answer that is barred, most influential first. Where barring most of it
# leaves no way, its first feature alone is tried.
_BARRED_SHARES = (0.6, 1e-9)


def find_alternatives(query: ParsedQuery, row: np.ndarray, first: Result, searches: Searches) -> list[Result]:
    """Further valid results. The Jaccard overlap of any two sets of changed features is at most ½."""
    bounds, owner = query.bounds or Bounds.free(len(row)), searches.dispatcher.host.columns.owner.numpy()
    forced = set(owner[excluded(bounds, row)].tolist())  # Every answer moves these, so they do not count.
    results = [first]
    chosen = [[feature for feature in first.features if feature not in forced]]
    for share in _BARRED_SHARES:
        while len(results) <= query.alternatives and chosen[-1] and not searches.budget.out_of_time():
            barred = [
                feature for features in chosen for feature in features[: math.ceil(share * len(features))]
            ]
            result = searches.run(
                replace(query, target=first.target, bounds=holding(bounds, row, np.isin(owner, barred)))
            )
            features = [feature for feature in result.features if feature not in forced]
            differs = features and all(_overlap(features, other) <= _MOST_OVERLAP for other in chosen)
            if not (differs and judge(query, result).valid):
                break
            results.append(result)
            chosen.append(features)
    return results[1:]


def _overlap(one: list[int], other: list[int]) -> float:
    return len(set(one) & set(other)) / len(set(one) | set(other))
