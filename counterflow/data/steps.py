"""The multiples of a profile's step, each as the float that a person would type."""

from fractions import Fraction
from typing import NamedTuple, Self

import numpy as np

_SLACK = 1e-9


class Grid(NamedTuple):
    """The values n · stride / resolution. Both are whole, so three steps of 0.1 are 0.3 exactly."""

    stride: float
    resolution: float

    @classmethod
    def of(cls, step: float) -> Self:
        return cls(*map(float, Fraction(repr(step)).as_integer_ratio()))

    def inward(self, low: float, high: float) -> tuple[float, float]:
        """The first and last value from `low` to `high`. They cross if there is none."""
        per_step = self.resolution / self.stride
        first, last = np.ceil(low * per_step - _SLACK), np.floor(high * per_step + _SLACK)
        return float(first * self.stride / self.resolution), float(last * self.stride / self.resolution)
