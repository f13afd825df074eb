"""The chance that an answer holds once the model is trained again, by how far past the boundary it ends."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple


class SurvivalCurve(NamedTuple):
    """Straight lines between measured points, and level beyond them.

    Attributes:
        margins: The target's logit less the highest other, strictly rising.
        shares: The share of retrained models that gave the target at each, never falling.
    """

    margins: Sequence[float]
    shares: Sequence[float]

    def at(self, margin: float) -> float:
        return _interpolated(margin, self.margins, self.shares, bisect_right(self.margins, margin))

    def least_margin(self, share: float) -> float | None:
        """Where the curve first reaches `share`, if it does."""
        if share > self.shares[-1]:
            return None
        return _interpolated(share, self.shares, self.margins, bisect_left(self.shares, share))


def _interpolated(x: float, xs: Sequence[float], ys: Sequence[float], upper: int) -> float:
    """As `numpy.interp`, which takes five times as long for one number."""
    if upper in (0, len(xs)):
        return ys[-1 if upper else 0]
    return ys[upper - 1] + (ys[upper] - ys[upper - 1]) * (x - xs[upper - 1]) / (xs[upper] - xs[upper - 1])
