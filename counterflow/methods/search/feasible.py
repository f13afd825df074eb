"""The feasible set: the feature values that an answer may hold, given kinds, bounds and rules."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from counterflow.graphs.columns import Columns
from counterflow.methods.search.flips import Flips
from counterflow.methods.search.settling import Settler


class Limits(NamedTuple):
    """The constraints and costs that a batch shares. The last two fields are scalars, and the rest (D,).

    Attributes:
        low, high, costs: NaN where the request sets none.
        no_fall, no_rise: 1 for a column that must not go below, or above, its node's own value.
    """

    low: Tensor
    high: Tensor
    no_fall: Tensor
    no_rise: Tensor
    costs: Tensor
    max_changes: Tensor
    max_shift: Tensor


@dataclass(frozen=True)
class FeasibleSet:
    """The feature rows allowed for B nodes. Its own rows and bounds are (B, 1, D).

    Attributes:
        start: The row that methods move from: `original`, pushed into the bounds.
        costs: Each column's weight in the effort, (D,).
        empty: Mask of the nodes for which no row obeys the constraints, (B, 1, 1). They stay unchanged.
        settler: Given if the model has formulas or `holds` rules. `low` and `high` fix a formula's column.
    """

    columns: Columns
    original: Tensor
    start: Tensor
    low: Tensor
    high: Tensor
    costs: Tensor
    max_changes: Tensor | None
    flips: Flips | None
    empty: Tensor | None
    settler: Settler | None = None

    @classmethod
    def around(
        cls, columns: Columns, x: Tensor, limits: Limits | None = None, held: Tensor | None = None
    ) -> Self:
        """Build the set around the rows `x`. `held`, (B, 1, D), masks further columns that may not change."""
        low, high = _bounds(columns, x, x, limits, held)
        formulas, settler = columns.formulas, None
        start, costs, max_changes, empty = x, columns.costs, None, None
        if limits is not None:
            costs, max_changes = costs.where(limits.costs.isnan(), limits.costs), limits.max_changes
            start = _pushed_inside(columns, x, low, high)
            if formulas is not None:
                start = formulas.completed(x, start)
                low, high = _bounds(columns, x, start, limits, held)
            empty = ~((start >= low) & (start <= high)).all(2, keepdim=True)
            if formulas is not None:
                forced = Settler.of(columns, formulas, x, start, low, high)
                empty |= torch.as_tensor(~forced.keeps(forced.start), device=x.device).unsqueeze(2)
            empty |= columns.differ(start, x).sum(2, keepdim=True) > max_changes
            start, low, high = (x.where(empty, part) for part in (start, low, high))
        if columns.words is not None:
            # A present word cannot be added again, and an absent one is added at its typical value.
            typical = columns.scales.typical
            if columns.normalised:  # There it weighs as much as the row's lightest word.
                typical = x.where(x > 0, 1).amin(2, keepdim=True)
            high = torch.where(start > 0, start, high.minimum(typical)).where(columns.words, high)
        if columns.possible is not None:
            stray = (start < columns.possible[0]) | (start > columns.possible[1])
            low, high = start.where(stray, low), start.where(stray, high)
        if formulas is not None:
            settler = Settler.of(columns, formulas, x, start, low, high)
            low, high = map(formulas.scattered, (low, high), settler.reach())
        flips = columns.rules and Flips(columns.rules, start, low, high, max_changes)
        return cls(columns, x, start, low, high, costs, max_changes, flips, empty, settler)

    def settled(self, x: Tensor) -> Tensor:
        """Return what the rows `x`, (B, K, D), come to under the formulas and `holds` rules."""
        if (settler := self.settler) is None:
            return x
        formulas, room = settler.formulas, np.full(x.shape[:2], np.inf)
        if self.max_changes is not None:
            others = formulas.scattered(x, settler.original.repeat(x.shape[1], 1))
            room = (self.max_changes - self.columns.differ(others, self.original).sum(2)).cpu().numpy()
        return formulas.scattered(x, settler.settled(formulas.gathered(x), room))

    def chained(self, x: Tensor, gradient: Tensor) -> Tensor:
        """Pass the `gradient` at the settled rows `x`, (B, K, D), on through the formulas."""
        if (settler := self.settler) is None:
            return gradient
        formulas = settler.formulas
        return formulas.scattered(gradient, settler.chain(formulas.gathered(x), formulas.gathered(gradient)))

    def project(self, x: Tensor) -> Tensor:
        """Round `x`, (B, K, D), to the nearest allowed rows."""
        columns, move = self.columns, x - self.start
        rounded = columns.on_grid((x * columns.per_step).round_()).clamp_(self.low, self.high)
        allowed = rounded.where((move * columns.per_step).abs_() > 0.5, self.start)
        if columns.words is not None:
            end = self.high.where(move > 0, self.low)
            allowed = end.where(2 * move.abs() > (end - self.start).abs(), self.start).where(
                columns.words, allowed
            )
        allowed = _with_categories(columns, allowed, x, self.high)
        if self.flips is None:
            return allowed
        return self._within_count(self.flips.chosen(allowed, self.flips.towards(move) - 0.5))

    def furthest(self, direction: Tensor) -> Tensor:
        """Return the allowed row furthest along `direction`, (B, 1, D), ignoring `max_changes`."""
        end = self.high.where(direction > 0, self.low).where(direction != 0, self.start)
        # In a tie between categories, the node keeps its own.
        end = _with_categories(self.columns, end, direction + 1e-12 * self.start, self.high)
        return end if self.flips is None else self.flips.chosen(end, self.flips.towards(direction))

    def obeying(self, mixed: Tensor) -> Tensor:
        """Restore the rules in `mixed`, (B, K, D), whose features come from different allowed rows."""
        if self.flips is None:
            return mixed
        flipped = self.flips.towards(mixed - self.start)
        return self._within_count(self.flips.applied(mixed, flipped > 0, flipped))

    def has_room(self, x: Tensor, direction: Tensor) -> Tensor:
        """Return a mask of the columns of `x` that can still move along `direction`, (B, 1, D)."""
        return torch.where(direction > 0, x < self.high, x > self.low)

    def efforts(self, x: Tensor) -> Tensor:
        """Return each feature's effort, its cost times its shift: (B, K, D) → (B, K, F)."""
        columns = self.columns
        shifts = (x != self.original).double()
        if columns.categorical is not None:
            shifts = (shifts / 2).where(columns.categorical, shifts)
        if columns.gradual is not None:
            moved = (columns.ranks.of(x) - self._original_ranks).abs_()
            shifts = shifts.index_copy(-1, columns.ranks.columns, moved)
        return columns.total(shifts * self.costs)

    @cached_property
    def _original_ranks(self) -> Tensor:
        return self.columns.ranks.of(self.original)

    def with_consequences(self, worth: Tensor, proposed: Tensor) -> Tensor:
        """Add to each proposed flip's `worth`, (B, K, F), that of its implied flips, or -inf if barred."""
        if (flips := self.flips) is None:
            return worth
        features = self.columns.owner[flips.rules.columns]
        own, flipping = worth.index_select(-1, features), flips.towards(proposed - self.start) > 0
        total = flips.along(own * flipping).masked_fill(~flips.allowed, -torch.inf)
        return worth.index_copy(-1, features, total.where(flipping, own))

    def affordable(self, x: Tensor, proposed: Tensor, worth: Tensor) -> Tensor:
        """Cut `proposed` down to `max_changes` by dropping the changes of least `worth`, (B, 1, F).

        Features that `x` has changed already cost nothing more.
        """
        if self.max_changes is None:
            return proposed
        spent, sizes = self.columns.differ(x, self.original), torch.ones_like(worth)
        if self.flips is not None:
            features = self.columns.owner[self.flips.rules.columns]
            sizes = sizes.index_copy(-1, features, self.flips.sizes).masked_fill_(spent, 1)
        if (formulas := self.columns.formulas) is not None:
            sizes = sizes + self.columns.total(
                formulas.scattered(x.new_zeros(x.shape[2]), formulas.followers)
            )
        priority = self.with_consequences(worth, proposed).masked_fill(spent, torch.inf)
        order = priority.argsort(dim=-1, descending=True, stable=True)
        needed = sizes.scatter(-1, order, sizes.gather(-1, order).cumsum(-1))
        fits = ((needed <= self.max_changes) & (priority > -torch.inf)) | (self.max_changes >= worth.shape[2])
        return proposed.where(self.columns.repeat(fits), x)

    def _within_count(self, rows: Tensor) -> Tensor:
        """Undo the flips in any row that has more than `max_changes` changes."""
        if self.flips is None or self.max_changes is None:
            return rows
        fits = self.columns.differ(rows, self.original).sum(2, keepdim=True) <= self.max_changes
        unflipped = self.flips.values.expand(*rows.shape[:2], -1)
        return rows.where(fits, rows.index_copy(-1, self.flips.rules.columns, unflipped))


def _bounds(
    columns: Columns, x: Tensor, start: Tensor, limits: Limits | None, held: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Return the bounds, which may cross. An open end is that seen in training, or `x`'s or `start`'s."""
    low, high = x.minimum(columns.low), x.maximum(columns.high)
    if start is not x:
        possible = start if columns.possible is None else start.clamp(*columns.possible)
        possible = possible.where(start.isfinite() & (start != x), x)
        low, high = low.minimum(possible), high.maximum(possible)
    if limits is not None:
        least = limits.low.fmax(x).where(limits.no_fall > 0, limits.low)
        most = limits.high.fmin(x).where(limits.no_rise > 0, limits.high)
        low = low.fmin(most).where(least.isnan(), least)
        high = high.maximum(low).where(most.isnan(), most)
        if columns.gradual is not None:
            lowest, highest = columns.ranks.within(x, limits.max_shift)
            low = low.maximum(columns.on_grid((lowest * columns.per_step).ceil_()).minimum(x))
            high = high.minimum(columns.on_grid((highest * columns.per_step).floor_()).maximum(x))
    if columns.no_fall is not None:
        low = low.maximum(x).where(columns.no_fall, low)
    if columns.no_rise is not None:
        high = high.minimum(x).where(columns.no_rise, high)
    if held is not None:
        low, high = low.maximum(x).where(held, low), high.minimum(x).where(held, high)
    return low, high


def _pushed_inside(columns: Columns, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Return `x` with the changes that the bounds force, and the flips that the rules then imply."""
    start = x.clamp(low, high)
    start = _with_categories(columns, start, start, high)
    if columns.rules is None:
        return start
    flips = Flips(columns.rules, x, low, high, None)
    # A forced flip outweighs any number of others, of which the fewest are taken.
    forced, weight = flips.towards(start - x), len(columns.rules.columns) + 1
    # One that would empty a one-hot group is brought about by another member of that group.
    helps = (flips.along(forced * ~flips.allowed * weight - 1) > 0) & (flips.memberships > 0)
    return flips.applied(start, (forced > 0) | helps, flips.along(forced * weight - 1))


def _with_categories(columns: Columns, x: Tensor, preference: Tensor, high: Tensor) -> Tensor:
    """Return `x` with each categorical feature set to its allowed category of highest `preference`."""
    if columns.categorical is None:
        return x
    choice = preference.masked_fill(high == 0, -torch.inf)[..., columns.groups].argmax(-1)
    return x.masked_fill(columns.categorical, 0).scatter_(-1, columns.groups[:, 0] + choice, 1.0)
