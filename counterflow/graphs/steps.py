"""The multiples of a profile's step, each as the float that a person would type."""

import math
from fractions import Fraction
from typing import NamedTuple, Self


class Grid(NamedTuple):
    """The values n · stride / resolution. Both are whole numbers, so three steps of 0.1 are exactly 0.3."""

    stride: float
    resolution: float

    @classmethod
    def of(cls, step: float) -> Self:
        return cls(*map(float, Fraction(repr(step)).as_integer_ratio()))

    def inward(self, low: float, high: float) -> tuple[float, float]:
        """Return the first and last grid values from `low` to `high`. They cross if there is none."""
        step = Fraction(self.stride) / Fraction(self.resolution)
        # Computed in exact decimals, since 0.3 / 0.1 is just under 3 in floats.
        first = low if math.isinf(low) else math.ceil(Fraction(str(low)) / step) * step
        last = high if math.isinf(high) else math.floor(Fraction(str(high)) / step) * step
        return float(first), float(last)
