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

_CAUTION = 1.4
"""What the spread is multiplied by for chances over a half. All of a model's answers rest on the same twins,
so their errors do not average out, and 90% must hold even where these twins happen to agree too well."""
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
        ratio = self.mean / self.deviation
        chance = stdtr(self.twins - 1, ratio / _widening(self.twins) ** (ratio > 0))
        return (
            min(float(chance), MOST_SURVIVAL) if isinstance(ratio, float) else chance.clip(max=MOST_SURVIVAL)
        )

    def spare(self, least: float) -> Number:
        """Return how many logits the mean lies above where `survival` is `least`."""
        return self.mean - _least_ratio(min(least, MOST_SURVIVAL), self.twins) * self.deviation


def _widening(twins: int) -> float:
    return _CAUTION * (1 + 1 / twins) ** 0.5


def _least_ratio(least: float, twins: int) -> float:
    ratio = float(stdtrit(twins - 1, least + 1e-9))  # A little more, so that rounding never falls short.
    return ratio * _widening(twins) ** (ratio > 0)
