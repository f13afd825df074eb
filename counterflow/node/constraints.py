"""A request's constraints as bounds on each column, or the reason why they cannot all hold."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from counterflow.errors import ContradictoryConstraintsError, InvalidRequestError, quote
from counterflow.features import Feature
from counterflow.node.vocabulary import Vocabulary
from counterflow.queries import Constraints


class Bounds(NamedTuple):
    """`low` and `high` are (D,), and NaN where the request sets none."""

    low: np.ndarray
    high: np.ndarray
    max_changes: int

    @classmethod
    def free(cls, columns: int) -> Self:
        return cls(np.full(columns, np.nan), np.full(columns, np.nan), columns)

    def holding(self, row: np.ndarray, columns: np.ndarray) -> Self:
        """These bounds, with the masked `columns` kept as near to `row` as they allow."""
        held = np.fmin(np.fmax(row, self.low), self.high)
        return self._replace(low=np.where(columns, held, self.low), high=np.where(columns, held, self.high))

    def exclude(self, row: np.ndarray) -> np.ndarray:
        """Which columns of `row` must move."""
        return (row < self.low) | (row > self.high)


def resolve(
    constraints: Constraints, row: np.ndarray, vocabulary: Vocabulary, always: Sequence[str]
) -> Bounds:
    """The bounds for a node whose features are `row`. `always` are the bundle's immutable features."""
    bounds = Bounds.free(len(row))
    for name, ends in constraints.ranges.items():
        columns = _ordered(vocabulary, name, "a range")[1]
        bounds.low[columns], bounds.high[columns] = _range(vocabulary, name, *ends)
    _one_way(constraints, row, vocabulary, bounds)

    fixed = np.full(len(row), constraints.mutable is not None)
    for name in constraints.mutable or ():
        fixed[vocabulary.feature(name)[1]] = False
    _refuse_both("mutable", constraints.mutable or (), "immutable", constraints.immutable)
    for name in (*constraints.immutable, *always):
        fixed[vocabulary.feature(name)[1]] = True

    outside = bounds.exclude(row)
    forced = [name for name in constraints.ranges if outside[vocabulary.feature(name)[1]].any()]
    for name in forced:
        if fixed[column := vocabulary.feature(name)[1].start]:
            why = "was made immutable at training" if name in always else "may not change"
            raise ContradictoryConstraintsError(
                f"{quote(name)} {why}, but its range excludes its value, {row[column]:g}. Widen the range."
            )
    if constraints.max_changes is not None:
        if len(forced) > constraints.max_changes:
            raise ContradictoryConstraintsError(
                f"The ranges move {len(forced)} features, such as {quote(forced[0])}, but max_changes is "
                f"{constraints.max_changes}. Raise it, or widen the ranges."
            )
        bounds = bounds._replace(max_changes=constraints.max_changes)
    return bounds.holding(row, fixed)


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


def _one_way(constraints: Constraints, row: np.ndarray, vocabulary: Vocabulary, bounds: Bounds) -> None:
    _refuse_both("increase_only", constraints.increase_only, "decrease_only", constraints.decrease_only)
    for rule, end, tighter in (
        ("increase_only", bounds.low, np.fmax),
        ("decrease_only", bounds.high, np.fmin),
    ):
        for name in getattr(constraints, rule):
            column = _ordered(vocabulary, name, rule)[1].start
            end[column] = tighter(end[column], row[column])
            if bounds.low[column] > bounds.high[column]:
                raise ContradictoryConstraintsError(
                    f"{quote(name)} is {row[column]:g} and {rule}, so it cannot reach its range. "
                    "Drop one of the two."
                )


def _refuse_both(rule: str, names: Sequence[str], other_rule: str, others: Sequence[str]) -> None:
    if both := sorted(set(names) & set(others)):
        raise ContradictoryConstraintsError(f"{quote(both[0])} is both {rule} and {other_rule}. Keep one.")
