"""Parsing a query's constraints into bounds on each column, and refusing those that cannot all hold."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import cast

import numpy as np

from counterflow.engine.held import Held
from counterflow.engine.request import Request
from counterflow.engine.vocabulary import Vocabulary
from counterflow.errors import ContradictoryConstraintsError, InvalidRequestError, quote
from counterflow.fast.base import UNLIMITED, Bounds
from counterflow.fast.layout import HIGH, LOW, NO_FALL, NO_RISE
from counterflow.features import Feature
from counterflow.graphs.formulas import formula_order
from counterflow.graphs.normalised import refuse_rescaling
from counterflow.graphs.steps import Grid
from counterflow.models.parts import BundleParts
from counterflow.profile import NO_PROFILE
from counterflow.queries import Constraints
from counterflow.support.display import number, span

_NONE = Constraints()


class ConstraintReader:
    """Turns constraints into `Bounds`, together with the model's own immutable features and directions."""

    def __init__(self, parts: BundleParts, vocabulary: Vocabulary, held: Held) -> None:
        self._vocabulary, self._held = vocabulary, held
        self._guidance = parts.guidance
        self._immutable = parts.immutable
        self._rescales = bool(parts.classifiers[parts.default_classifier].abilities.norm)
        self._worked_out = formula_order(parts.guidance.profile or NO_PROFILE)
        self._always = Bounds.free(len(vocabulary.typical))
        limits, profile = self._always.limits, parts.guidance.profile
        for name in parts.immutable:
            limits[[NO_FALL, NO_RISE], vocabulary.feature(name)[1]] = 1
        for name, own in profile.features.items() if profile else ():
            if own.direction in ("up", "down"):
                limits[NO_FALL if own.direction == "up" else NO_RISE, vocabulary.feature(name)[1]] = 1

    def bounds(self, given: Constraints | None, costs: Mapping[str, float]) -> Bounds:
        """Make the bounds that hold for any node."""
        vocabulary, constraints, limits = self._vocabulary, given or _NONE, self._always.limits.copy()
        low, high, no_fall, no_rise, cost = limits
        if self._rescales:
            refuse_rescaling(vocabulary.features, self._limited(constraints))
        for name, ends in constraints.ranges.items():
            columns = self._ordered(name, "a range")[1]
            low[columns], high[columns] = self._range(name, *ends)
        for name, values in (constraints.allowed or {}).items():
            high[vocabulary.feature(name)[1]] = self._categories(name, values)
        _refuse_both("increase_only", constraints.increase_only, "decrease_only", constraints.decrease_only)
        for name in constraints.increase_only:
            no_fall[self._ordered(name, "increase_only")[1]] = 1
        for name in constraints.decrease_only:
            no_rise[self._ordered(name, "decrease_only")[1]] = 1
        for name, weight in costs.items():
            cost[vocabulary.feature(name)[1]] = weight
            if formula := self._guidance.of(name).formula:
                raise InvalidRequestError(f"'costs': {quote(name)} is {formula}. Give the costs of those.")

        fixed = np.full(len(low), constraints.mutable is not None)
        for name in (*(constraints.mutable or ()), *self._worked_out):
            fixed[vocabulary.feature(name)[1]] = False
        _refuse_both("mutable", constraints.mutable or (), "immutable", constraints.immutable)
        for name in constraints.immutable:
            fixed[vocabulary.feature(name)[1]] = True
        no_fall[fixed] = no_rise[fixed] = 1
        return Bounds(
            limits,
            UNLIMITED if constraints.max_changes is None else constraints.max_changes,
            1.0 if constraints.max_shift is None else constraints.max_shift,
        )

    def _limited(self, given: Constraints) -> set[str]:
        """Name the features whose values the constraints limit."""
        names = {feature.name for feature in self._vocabulary.features}
        if given.max_shift is not None:
            return names
        unlisted = set() if given.mutable is None else names.difference(given.mutable)
        return {*unlisted, *given.immutable, *given.ranges, *given.increase_only, *given.decrease_only}

    def check(self, row: np.ndarray, constraints: Constraints, request: Request) -> None:
        """Refuse ranges and categories that the node whose features are `row` cannot be moved into."""
        bounds, held, forced = cast(Bounds, request.bounds), request.held, []
        limits = bounds.limits
        for name in (*constraints.ranges, *(constraints.allowed or ())):
            feature, columns = self._vocabulary.feature(name)
            column = columns.start + int(row[columns].argmax())
            rises = row[column] < limits[LOW, column]
            if rises or row[column] > limits[HIGH, column]:
                forced.append(name)
                value = feature.categories[column - columns.start] if feature.categories else row[column]
                if limits[NO_RISE if rises else NO_FALL, column]:
                    if name in (request.assumed or ()):
                        raise ContradictoryConstraintsError(
                            f"The constraints would move {quote(name)}, which is missing and may not go "
                            "that way. Give it in 'features', or widen them."
                        )
                    raise self._stuck(name, value, rises, constraints)
                if held is not None and held[column]:
                    cause = self._held.cause(name, request.assumed or (), request.freed)
                    raise ContradictoryConstraintsError(
                        f"The constraints would move {quote(name)}, which {cause}"
                    )
        if forced and all(name in self._worked_out for name in forced) and request.goal.searched:
            raise ContradictoryConstraintsError(
                f"{quote(forced[0])} is {self._guidance.of(forced[0]).formula}, so a range cannot move it. "
                "Give ranges for the features that it is worked out from."
            )
        if len(forced) > bounds.max_changes:
            raise ContradictoryConstraintsError(
                f"The constraints move {len(forced)} features, such as {quote(forced[0])}, but max_changes "
                f"is {constraints.max_changes}. Raise it, or widen them."
            )

    def forcing(self, bounds: Bounds, row: np.ndarray, proposed: np.ndarray, names: Iterable[str]) -> Bounds:
        """Narrow the bounds to a `proposed` row's values of the named features, which must obey them."""
        limits = bounds.limits.copy()
        barred = excluded(bounds, proposed) | (
            (proposed != row) & np.where(proposed > row, *limits[[NO_RISE, NO_FALL]]).astype(bool)
        )
        for name in self._worked_out:
            if barred[self._vocabulary.feature(name)[1]].any():
                raise ContradictoryConstraintsError(
                    f"'proposal': The constraints bar the value of {quote(name)} that follows from it."
                )
        for name in names:
            columns, step = self._vocabulary.feature(name)[1], self._guidance.of(name).step
            value = float(proposed[columns.start])
            if barred[columns].any():
                raise ContradictoryConstraintsError(
                    f"'proposal': The request's or the model's constraints bar that value of {quote(name)}."
                )
            if step and value != row[columns.start] and Grid.of(step).inward(value, value)[0] != value:
                raise ContradictoryConstraintsError(
                    f"'proposal': {quote(name)} moves in steps of {number(step)}."
                )
            limits[LOW, columns] = limits[HIGH, columns] = proposed[columns]
        return bounds._replace(limits=limits)

    def _stuck(
        self, name: str, value: float | str, rises: bool, constraints: Constraints
    ) -> ContradictoryConstraintsError:
        if name in (constraints.decrease_only if rises else constraints.increase_only):
            rule = "decrease_only" if rises else "increase_only"
            return ContradictoryConstraintsError(
                f"{quote(name)} is {number(value)} and {rule}, so it cannot reach its range. "
                "Drop one of the two."
            )
        if self._guidance.of(name).protected:
            why = "is protected by the profile"
        elif name in self._immutable:
            why = "was made immutable at training"
        elif direction := self._guidance.of(name).direction:
            why = f"may only go {direction}, by the profile"
        else:
            why = "may not change"
        limit = "'allowed'" if isinstance(value, str) else "its range"
        return ContradictoryConstraintsError(
            f"{quote(name)} {why}, but {limit} excludes its value, {number(value)}. Widen it."
        )

    def _ordered(self, name: str, rule: str) -> tuple[Feature, slice]:
        feature, columns = self._vocabulary.feature(name)
        if feature.categories:
            raise InvalidRequestError(
                f"{quote(name)} is categorical and has no order, so {rule} cannot apply. "
                "List its values under 'allowed', or make it immutable."
            )
        return feature, columns

    def _categories(self, name: str, values: Sequence[float | str]) -> np.ndarray:
        feature = self._vocabulary.feature(name)[0]
        if not feature.categories:
            raise InvalidRequestError(
                f"'allowed' is for categorical features, and {quote(name)} is {feature.kind}. Use 'ranges'."
            )
        for code in set(map(number, values)) & set(map(number, self._guidance.of(name).missing)):
            raise InvalidRequestError(
                f"'allowed': {quote(code)} is a code for 'not known' in {quote(name)}. Leave it out."
            )
        return np.isin(np.arange(feature.width), [self._vocabulary.category(feature, v) for v in set(values)])

    def _range(self, name: str, given_low: float | None, given_high: float | None) -> tuple[float, float]:
        """Clip a range to the values that the feature can take. An open end is NaN."""
        vocabulary, own = self._vocabulary, self._guidance.of(name)
        feature, columns = vocabulary.feature(name)
        low = -math.inf if given_low is None else given_low
        high = math.inf if given_high is None else given_high
        floor, ceiling = vocabulary.floor[columns.start], vocabulary.ceiling[columns.start]
        if low <= high and (low > ceiling or high < floor):
            raise vocabulary.too_far(name, low if low > ceiling else high)
        low = max(low, own.floor, floor if feature.signed else 0)
        high = min(high, own.ceiling, 1 if feature.kind == "binary" else ceiling)
        if step := own.step or feature.whole:
            low, high = (grid := Grid.of(float(step))).inward(low, high)
            while low <= high and (low in own.missing or high in own.missing):  # An end moves off a code.
                low, high = grid.inward(
                    low + step / 2 * (low in own.missing), high - step / 2 * (high in own.missing)
                )
        if low > high:
            within = f" It lies within {span(own.floor, own.ceiling)}." if own.bounds else ""
            steps = f" It moves in steps of {number(own.step)}." if own.step else ""
            raise ContradictoryConstraintsError(
                f"The range [{given_low}, {given_high}] holds no value of the {feature.kind} feature "
                f"{quote(name)}.{within}{steps} Give [low, high], with a possible value between them."
            )
        return math.nan if given_low is None else low, math.nan if given_high is None else high


def holding(bounds: Bounds, row: np.ndarray, columns: np.ndarray) -> Bounds:
    """Narrow the bounds, so that the masked `columns` stay as near to `row` as they allow."""
    limits = bounds.limits.copy()
    limits[:2, columns] = np.fmin(np.fmax(row, limits[LOW]), limits[HIGH])[columns]
    return bounds._replace(limits=limits)


def excluded(bounds: Bounds, row: np.ndarray) -> np.ndarray:
    """Mask the columns in which `row` lies outside the bounds."""
    return (row < bounds.limits[LOW]) | (row > bounds.limits[HIGH])


def _refuse_both(rule: str, names: Sequence[str], other_rule: str, others: Sequence[str]) -> None:
    if both := sorted(set(names) & set(others)):
        raise ContradictoryConstraintsError(f"{quote(both[0])} is both {rule} and {other_rule}. Keep one.")
