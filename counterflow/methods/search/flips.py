"""Changes to flags (binary features) that break no rule that the node satisfies."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from counterflow.graphs.rules import FlagRules


@dataclass(frozen=True)
class Flips:
    """The flips open to B nodes, from the rows `base`, (B, 1, D), within the bounds `low` and `high`.

    A flip toggles one of the R flags, along with all that the rules then imply. Results are (B, K, R).
    """

    rules: FlagRules
    base: Tensor
    low: Tensor
    high: Tensor
    max_changes: Tensor | None

    @cached_property
    def values(self) -> Tensor:
        return self.flags(self.base)

    @cached_property
    def signs(self) -> Tensor:
        return 1 - 2 * self.values

    @cached_property
    def memberships(self) -> Tensor:
        """The number of `exactly_one` rules that each flag is in, counting those that the node satisfies."""
        groups = self.rules.groups
        return (self.values @ groups.T == 1).double() @ groups

    @cached_property
    def sizes(self) -> Tensor:
        """The number of flags that each flip changes, itself included."""
        return self.along(torch.ones_like(self.values))

    @cached_property
    def allowed(self) -> Tensor:
        """Mask of the flips that fit the limits, do not imply their opposite, and empty no one-hot group."""
        follows, count = self.rules.follows, len(self.rules.columns)
        barred = torch.cat([self.flags(self.low) > 0, self.flags(self.high) < 1], -1).double()
        obstacles = barred @ follows.T + follows.roll(count, 1).diagonal()
        allowed = (self._of_flips(obstacles) == 0) & (self.along(self.memberships * self.signs) == 0)
        return allowed if self.max_changes is None else allowed & (self.sizes <= self.max_changes)

    def flags(self, rows: Tensor) -> Tensor:
        return rows.index_select(-1, self.rules.columns)

    def towards(self, move: Tensor) -> Tensor:
        """Return how far `move`, (B, K, D), goes towards each flag's opposite value."""
        return self.flags(move) * self.signs

    def along(self, amounts: Tensor) -> Tensor:
        """Sum `amounts` over each flip and the flips that it implies."""
        return self._of_flips(self._as_statements(amounts) @ self.rules.follows.T)

    def chosen(self, rows: Tensor, gains: Tensor) -> Tensor:
        """Apply the flips of positive total gain. Only in a one-hot group may implied flips give it all."""
        total = self.along(gains)
        return self.applied(rows, (total > 0) & ((gains > 0) | (self.memberships > 0)), total)

    def applied(self, rows: Tensor, wanted: Tensor, priority: Tensor) -> Tensor:
        """Apply the allowed `wanted` flips and all that they imply. The higher `priority` wins a clash."""
        follows, wanted = self.rules.follows, wanted & self.allowed
        place = priority.masked_fill(~wanted, -torch.inf).argsort(dim=-1, descending=True, stable=True)
        # Each flip weighs more than all the lower ones together, so a sum tells if a higher one is in it.
        weights = 0.5 ** place.argsort(dim=-1).double() * wanted
        opposed = self._of_flips(self._as_statements(weights).roll(wanted.shape[-1], -1) @ follows.T)
        flipped = self._of_flips(self._as_statements((opposed < 1.5 * weights).double()) @ follows) > 0
        return rows.index_copy(-1, self.rules.columns, self.values + self.signs * flipped)

    def _as_statements(self, amounts: Tensor) -> Tensor:
        return torch.cat([amounts * self.values, amounts * (1 - self.values)], -1)

    def _of_flips(self, statements: Tensor) -> Tensor:
        off, on = statements.chunk(2, -1)
        return off.where(self.values > 0, on)
