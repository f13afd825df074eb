"""One query's result, and the verdict on it."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from counterflow.engine.parse import ParsedQuery
from counterflow.fast.base import Results
from counterflow.fast.layout import IMPOSSIBLE, LOGITS, OWN
from counterflow.features import Feature
from counterflow.graphs.links import NO_EDITS
from counterflow.methods.tuning import TOLERANCE


class Result(NamedTuple):
    """One query's part of `Results`, as Python's own numbers. `links` is a table of edits."""

    target: int
    slack: float
    log_density: float
    effort: float
    start: int
    passes: int
    original_logits: list[float]
    logits: list[float]
    features: list[int]
    before: list[float]
    after: list[float]
    head_start: np.ndarray | None
    links: np.ndarray = NO_EDITS
    minimal: bool = False

    @property
    def met(self) -> bool:
        return self.slack >= -TOLERANCE

    def applied(self, row: np.ndarray, features: Sequence[Feature]) -> np.ndarray:
        """A copy of `row` with the changed features."""
        row, starts = row.copy(), np.cumsum([0, *(feature.width for feature in features)])
        for feature, value in zip(self.features, self.after, strict=True):
            first, end = starts[feature : feature + 2]
            row[first:end] = np.arange(end - first) == value if features[feature].categories else value
        return row


class Verdict(NamedTuple):
    """`already` means valid as it stands. `w_achieved` is at most the `w` that was asked for."""

    valid: bool
    already: bool
    w_achieved: float


def each_result(parts: Iterable[Results]) -> list[Result]:
    results = []
    for table, features, values, head_starts in parts:
        # Adding zero turns -0.0 into 0.0.
        changed, (before, after), end = features.tolist(), (values.T + 0.0).tolist(), 0
        middle = (LOGITS + table.shape[1]) // 2
        for place, row in enumerate(table.tolist()):
            target, slack, log_density, effort, origin, passes, count = row[:LOGITS]
            start, end = end, end + int(count)
            head_start = (
                None if head_starts is None or slack >= -TOLERANCE else head_starts[place, None].copy()
            )
            results.append(
                Result(
                    int(target),
                    slack,
                    log_density,
                    effort,
                    int(origin),
                    int(passes),
                    row[LOGITS:middle],
                    row[middle:],
                    changed[start:end],
                    before[start:end],
                    after[start:end],
                    head_start,
                )
            )
    return results


def as_results(results: Sequence[Result]) -> Results:
    """The inverse of `each_result`, without links."""
    table = [(*each[:6], len(each.features), *each.original_logits, *each.logits) for each in results]
    features = [feature for each in results for feature in each.features]
    values = [pair for each in results for pair in zip(each.before, each.after, strict=True)]
    return Results(np.array(table), np.array(features, np.int64), np.reshape(values, (-1, 2)))


def probabilities(logits: list[float]) -> list[float]:
    top = max(logits)
    weights = [math.exp(logit - top) for logit in logits]
    total = sum(weights)
    return [weight / total for weight in weights]


def judge(query: ParsedQuery, result: Result) -> Verdict:
    """Decide on the logits of the finished row alone, whatever the search believed."""
    before, after, target = result.original_logits, result.logits, result.target
    w, least = query.w or 1.0, query.min_probability
    possible = result.start != IMPOSSIBLE and not query.hopeless
    if (
        before.index(max(before)) == target
        and result.start == OWN
        and possible
        and _likely(before, target, least)
        and margin_of(before, target) >= query.least_margin
    ):
        return Verdict(True, True, w)
    margin = margin_of(after, target)
    valid = possible and margin > TOLERANCE and margin >= query.least_margin and _likely(after, target, least)
    if valid and result.met:
        return Verdict(True, False, w)
    if (deficit := -margin_of(before, target)) <= 0:
        return Verdict(valid, False, w if valid else 0)
    return Verdict(valid, False, min(max(1 + margin / deficit, 0), w))


def _likely(logits: list[float], target: int, least: float) -> bool:
    return not least or probabilities(logits)[target] >= least


def margin_of(logits: list[float], target: int) -> float:
    return logits[target] - max(logits[:target] + logits[target + 1 :])
