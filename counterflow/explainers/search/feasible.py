"""The values that an answer may hold: each feature's kind, within its bounds."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from counterflow.data.columns import Columns


class Limits(NamedTuple):
    """Constraints that a batch shares, (D,) each but for the last, which is one number.

    Attributes:
        low, high: NaN where the request sets none.
        no_fall, no_rise: 1 for a column that must not go below, or above, its node's own value.
    """

    low: Tensor
    high: Tensor
    no_fall: Tensor
    no_rise: Tensor
    max_changes: Tensor


@dataclass(frozen=True)
class FeasibleSet:
    """Rows are (B, 1, D). Explainers move from `start`, which is `original` pushed into the bounds."""

    columns: Columns
    original: Tensor
    start: Tensor
    low: Tensor
    high: Tensor
    max_changes: Tensor | None

    @classmethod
    def around(cls, columns: Columns, x: Tensor, limits: Limits | None = None) -> Self:
        """An end that `limits` leaves open is that seen in training, widened to hold `x`."""
        low, high, start = x.minimum(columns.scales.low), x.maximum(columns.scales.high), x
        if limits is not None:
            least = limits.low.fmax(x).where(limits.no_fall > 0, limits.low)
            most = limits.high.fmin(x).where(limits.no_rise > 0, limits.high)
            low = low.fmin(most).where(least.isnan(), least)
            high = high.maximum(low).where(most.isnan(), most)
            start = x.clamp(low, high)
        if columns.words is not None:
            # A word that is there cannot be added again, and one that is not comes at its usual value.
            high = torch.where(start > 0, start, high.minimum(columns.scales.typical)).where(
                columns.words, high
            )
        if columns.frozen is not None:
            low, high = x.where(columns.frozen, low), x.where(columns.frozen, high)
        return cls(columns, x, start, low, high, None if limits is None else limits.max_changes)

    def project(self, x: Tensor) -> Tensor:
        """The allowed rows nearest to `x`, (B, K, D)."""
        columns, move = self.columns, x - self.start
        rounded = ((x * columns.resolution).round_() / columns.resolution).clamp_(self.low, self.high)
        allowed = rounded.where((move * columns.resolution).abs_() > 0.5, self.start)
        if columns.words is not None:
            end = self.high.where(move > 0, self.low)
            allowed = end.where(2 * move.abs() > (end - self.start).abs(), self.start).where(
                columns.words, allowed
            )
        return self._with_categories(allowed, x)

    def furthest(self, direction: Tensor) -> Tensor:
        """The allowed row that lies furthest along `direction`, (B, 1, D)."""
        end = self.high.where(direction > 0, self.low).where(direction != 0, self.start)
        # Of categories that do equally well, the node keeps its own.
        return self._with_categories(end, direction + 1e-12 * self.start)

    def has_room(self, x: Tensor, direction: Tensor) -> Tensor:
        """Which columns of `x` are short of the bound that `direction` points to, (B, 1, D)."""
        return torch.where(direction > 0, x < self.high, x > self.low)

    def affordable(self, x: Tensor, proposed: Tensor, worth: Tensor) -> Tensor:
        """`proposed`, less the changes of least `worth`, (B, 1, F), that `max_changes` has no room for.

        Features that `x` has changed already cost nothing more.
        """
        if self.max_changes is None:
            return proposed
        spent = self.columns.differ(x, self.original)
        rank = (
            worth.masked_fill(spent, torch.inf).argsort(dim=-1, descending=True, stable=True).argsort(dim=-1)
        )
        return proposed.where(self.columns.repeat(rank < self.max_changes), x)

    def _with_categories(self, x: Tensor, preference: Tensor) -> Tensor:
        """`x` with each categorical feature set to its allowed category of highest `preference`."""
        columns = self.columns
        if columns.categorical is None:
            return x
        choice = preference.masked_fill(self.high == 0, -torch.inf)[..., columns.groups].argmax(-1)
        return x.masked_fill(columns.categorical, 0).scatter_(-1, columns.groups[:, 0] + choice, 1.0)
