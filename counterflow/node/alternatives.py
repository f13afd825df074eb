"""Further answers that really differ: search again without the features that earlier ones leant on."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from counterflow.explain.problem import Effort
from counterflow.explain.solver import Result
from counterflow.node.cases import Case
from counterflow.node.constraints import Bounds
from counterflow.node.report import Reporter, judge

_MOST_OVERLAP = 0.5
# The share of each earlier answer that is barred, most influential first. Where barring most of it
# leaves no way, its first feature alone is tried.
_BARRED_SHARES = (0.6, 1e-9)


def find_alternatives(
    case: Case,
    first: Result,
    search: Callable[[Case], Result],
    reporter: Reporter,
    owner: np.ndarray,
    effort: Effort,
) -> list[Result]:
    """Further valid results. The Jaccard overlap of any two sets of changed features is at most ½."""
    bounds = case.bounds or Bounds.free(len(first.x))
    forced = owner[bounds.exclude(first.original)]
    results = [first]
    chosen = [_chosen(first, reporter, forced)]
    for share in _BARRED_SHARES:
        while len(results) <= case.alternatives and chosen[-1] and not effort.out_of_time():
            barred = [
                feature for features in chosen for feature in features[: math.ceil(share * len(features))]
            ]
            result = search(
                replace(
                    case, target=first.target, bounds=bounds.holding(first.original, np.isin(owner, barred))
                )
            )
            features = _chosen(result, reporter, forced)
            differs = features and all(_overlap(features, other) <= _MOST_OVERLAP for other in chosen)
            if not (differs and judge(case, result).valid):
                break
            results.append(result)
            chosen.append(features)
    return results[1:]


def _chosen(result: Result, reporter: Reporter, forced: np.ndarray) -> list[int]:
    """The changed features, without those that the constraints move in every answer."""
    changed = reporter.changed(result)
    return changed[~np.isin(changed, forced)].tolist()


def _overlap(one: list[int], other: list[int]) -> float:
    return len(set(one) & set(other)) / len(set(one) | set(other))
