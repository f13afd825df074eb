"""Survival: the chance that an answer still holds after a retraining, from its margins under K twins.

A retraining's margin is taken to be one more draw from the twins' normal distribution. Student's t with
K - 1 degrees of freedom then gives the chance that it is positive.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtr, stdtrit

MOST_SURVIVAL = 0.99
"""The highest chance that is stated. A few twins cannot rule out a rare retraining that is unlike them."""
FEWEST_TWINS = 2

_CHANCES, _STATED = np.array([0.0, 0.7, 0.95, 0.998]), np.array([0.0, 0.7, 0.9, MOST_SURVIVAL])
"""High chances are marked down along these points. All of a model's answers rest on the same twins, so their
errors do not average out, and 90% must hold even where these twins happen to agree too well."""
_LEAST_SPREAD = 1e-9

Number = float | np.ndarray


class Spread(NamedTuple):
    """The mean and standard deviation of the margins that `twins` give one answer, or each of many."""

    mean: Number
    deviation: Number
    twins: int

    @classmethod
    def of(cls, margins: list[float] | np.ndarray) -> Self:
        """Summarise one answer's margins as a list, which is quicker, or many answers' as (B, K)."""
        if isinstance(margins, list):
            mean = sum(margins) / (twins := len(margins))
            return cls(mean, math.dist(margins, [mean] * twins) / (twins - 1) ** 0.5 + _LEAST_SPREAD, twins)
        return cls(margins.mean(1), margins.std(1, ddof=1) + _LEAST_SPREAD, margins.shape[1])

    def survival(self) -> Number:
        chance = stdtr(self.twins - 1, self.mean / (self.deviation * _widening(self.twins)))
        return np.interp(chance, _CHANCES, _STATED)

    def spare(self, least: float) -> Number:
        """Return how many logits the mean lies above where `survival` is `least`."""
        # A little more than is asked, so that rounding never falls short.
        ratio = stdtrit(self.twins - 1, np.interp(least, _STATED, _CHANCES) + 1e-9)
        return self.mean - ratio * _widening(self.twins) * self.deviation


def between(above_low: np.ndarray, below_high: np.ndarray) -> np.ndarray:
    """Turn the twins' margins to both ends of a range, (B, K), into margins that give the chance of both.

    The lesser of the two will not do. It is far from normal, and would make a narrow range seem likely.
    """
    low, high = Spread.of(above_low), Spread.of(below_high)
    freedom, unit = low.twins - 1, low.deviation * _widening(low.twins)
    near, far = np.sort([low.mean / unit, high.mean / unit], 0)
    chance = (stdtr(freedom, near) - stdtr(freedom, -far)).clip(_LEAST_SPREAD, 1 - _LEAST_SPREAD)
    return above_low + (stdtrit(freedom, chance) * unit - low.mean)[:, None]


def _widening(twins: int) -> float:
    """Return how much wider one more draw varies about the twins' mean than about the true one."""
    return (1 + 1 / twins) ** 0.5
