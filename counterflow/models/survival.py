"""Survival: the chance that an answer still holds after retraining, as a function of its margin."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple


class SurvivalCurve(NamedTuple):
    """Survival against margin: linear between measured points, and flat beyond them.

    Attributes:
        margins: The target's logit less the highest other, strictly rising.
        shares: The share of retrained models that predicted the target at each margin, never falling.
    """

    margins: Sequence[float]
    shares: Sequence[float]

    def at(self, margin: float) -> float:
        return _interpolated(margin, self.margins, self.shares, bisect_right(self.margins, margin))

    def least_margin(self, share: float) -> float | None:
        """Return the least margin at which survival reaches `share`, or None if it never does."""
        if share > self.shares[-1]:
            return None
        return _interpolated(share, self.shares, self.margins, bisect_left(self.shares, share))


def _interpolated(x: float, xs: Sequence[float], ys: Sequence[float], upper: int) -> float:
    """Interpolate between points `upper` - 1 and `upper`. `numpy.interp` is five times slower on a scalar."""
    if upper in (0, len(xs)):
        return ys[-1 if upper else 0]
    return ys[upper - 1] + (ys[upper] - ys[upper - 1]) * (x - xs[upper - 1]) / (xs[upper] - xs[upper - 1])
