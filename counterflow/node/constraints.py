"""A request's constraints as bounds on each column, or the reason why they cannot all hold."""

import math
from collections.abc import Sequence

import numpy as np

from counterflow.errors import ContradictoryConstraintsError, InvalidRequestError, quote
from counterflow.features import Feature
from counterflow.kernels.base import Bounds
from counterflow.node.vocabulary import Vocabulary
from counterflow.queries import Constraints


def resolve(constraints: Constraints, vocabulary: Vocabulary, always: Sequence[str]) -> Bounds:
    """The bounds, for any node. `always` are the bundle's immutable features."""
    bounds = Bounds.free(len(vocabulary.typical))
    low, high, no_fall, no_rise = bounds.limits
    for name, ends in constraints.ranges.items():
        columns = _ordered(vocabulary, name, "a range")[1]
        low[columns], high[columns] = _range(vocabulary, name, *ends)
    _refuse_both("increase_only", constraints.increase_only, "decrease_only", constraints.decrease_only)
    for rule, barred in (("increase_only", no_fall), ("decrease_only", no_rise)):
        for name in getattr(constraints, rule):
            barred[_ordered(vocabulary, name, rule)[1]] = 1

    fixed = np.full(len(low), constraints.mutable is not None)
    for name in constraints.mutable or ():
        fixed[vocabulary.feature(name)[1]] = False
    _refuse_both("mutable", constraints.mutable or (), "immutable", constraints.immutable)
    for name in (*constraints.immutable, *always):
        fixed[vocabulary.feature(name)[1]] = True
    no_fall[fixed] = no_rise[fixed] = 1
    return bounds if constraints.max_changes is None else bounds._replace(max_changes=constraints.max_changes)


def excluded(bounds: Bounds, rows: np.ndarray) -> np.ndarray:
    """Which columns of `rows`, (…, D), a range moves."""
    return (rows < bounds.limits[0]) | (rows > bounds.limits[1])


def stuck(bounds: Bounds, rows: np.ndarray) -> np.ndarray:
    """Which of those may not go the way that their range lies."""
    low, high, no_fall, no_rise = bounds.limits
    return ((rows < low) & (no_rise > 0)) | ((rows > high) & (no_fall > 0))


def holding(bounds: Bounds, row: np.ndarray, columns: np.ndarray) -> Bounds:
    """These bounds, with the masked `columns` kept as near to `row` as they allow."""
    limits = bounds.limits.copy()
    limits[:2, columns] = np.fmin(np.fmax(row, limits[0]), limits[1])[columns]
    return bounds._replace(limits=limits)


def check_against(
    row: np.ndarray, constraints: Constraints, bounds: Bounds, vocabulary: Vocabulary, always: Sequence[str]
) -> None:
    """Refuse ranges that the node whose features are `row` cannot be moved into."""
    outside, barred = excluded(bounds, row), stuck(bounds, row)
    ranged = {name: vocabulary.feature(name)[1].start for name in constraints.ranges}
    forced = [name for name, column in ranged.items() if outside[column]]
    for name in forced:
        if not barred[column := ranged[name]]:
            continue
        rule = "decrease_only" if row[column] < bounds.limits[0, column] else "increase_only"
        if name in getattr(constraints, rule):
            raise ContradictoryConstraintsError(
                f"{quote(name)} is {row[column]:g} and {rule}, so it cannot reach its range. "
                "Drop one of the two."
            )
        why = "was made immutable at training" if name in always else "may not change"
        raise ContradictoryConstraintsError(
            f"{quote(name)} {why}, but its range excludes its value, {row[column]:g}. Widen the range."
        )
    if len(forced) > bounds.max_changes:
        raise ContradictoryConstraintsError(
            f"The ranges move {len(forced)} features, such as {quote(forced[0])}, but max_changes is "
            f"{constraints.max_changes}. Raise it, or widen the ranges."
        )


def _ordered(vocabulary: Vocabulary, name: str, rule: str) -> tuple[Feature, slice]:
    feature, columns = vocabulary.feature(name)
    if feature.categories:
        raise InvalidRequestError(
            f"{quote(name)} is categorical and has no order, so {rule} cannot apply. It can be immutable."
        )
    return feature, columns


def _range(
    vocabulary: Vocabulary, name: str, given_low: float | None, given_high: float | None
) -> tuple[float, float]:
    """The part of a range that the feature's kind can take. An open end is NaN."""
    feature, columns = vocabulary.feature(name)
    low = -math.inf if given_low is None else given_low
    high = math.inf if given_high is None else given_high
    floor, ceiling = vocabulary.floor[columns.start], vocabulary.ceiling[columns.start]
    if low <= high and (low > ceiling or high < floor):
        raise vocabulary.too_far(name, low if low > ceiling else high)
    low = max(low, floor if feature.kind == "continuous" else 0)
    high = min(high, 1 if feature.kind == "binary" else ceiling)
    if feature.kind in ("binary", "count"):
        low, high = math.ceil(low), math.floor(high)
    if low > high:
        raise ContradictoryConstraintsError(
            f"The range [{given_low}, {given_high}] holds no value of the {feature.kind} feature "
            f"{quote(name)}. Give [low, high], with a possible value between them."
        )
    return math.nan if given_low is None else low, math.nan if given_high is None else high


def _refuse_both(rule: str, names: Sequence[str], other_rule: str, others: Sequence[str]) -> None:
    if both := sorted(set(names) & set(others)):
        raise ContradictoryConstraintsError(f"{quote(both[0])} is both {rule} and {other_rule}. Keep one.")
