"""Exact tests and intervals for counts, widened by a design effect. An effect of 1 changes nothing."""

from functools import reduce

import numpy as np
from scipy import stats
from scipy.special import betaincinv, ndtr, ndtri

from counterflow.audits import Estimate

_TAIL = 0.025
"""The chance left out on each side of an interval."""


def exact_score(inside: np.ndarray, outcome: np.ndarray, strata: np.ndarray) -> float:
    """Test whether the nodes `inside` a group have an `outcome` as often as the others of their strata.

    This is Fisher's exact test for one stratum, and the exact form of Cochran, Mantel and Haenszel's for
    several. It returns the normal deviate that has the same tail: positive if the group has it more often.
    """
    nodes, having, members = (np.bincount(strata, weights).astype(int) for weights in (None, outcome, inside))
    least, chances = 0, []
    for stratum in zip(nodes[members > 0], having[members > 0], members[members > 0], strict=True):
        # `pmf` is many times slower.
        each = np.exp(stats.hypergeom.logpmf(np.arange(min(stratum) + 1), *stratum))
        least += int(np.argmax(each > 0))
        chances.append(each[each > 0])
    chance = reduce(np.convolve, chances)
    excess = least + np.arange(len(chance)) - np.sum(inside & outcome)
    mean = chance @ excess
    if tail := chance[excess * mean <= 0].sum():
        return float(np.sign(mean) * min(ndtri(min(tail, 0.5)), 0))
    return float(-mean / np.sqrt(chance @ (excess - mean) ** 2))  # The tail is too small for a float.


def p_value(score: float, effect: float = 1.0) -> float:
    """Turn a normal deviate into a two-sided p-value, given a design `effect` on its variance."""
    return float(2 * ndtr(-abs(score) / np.sqrt(effect)))


def share(count: int, total: int, effect: float, choices: int = 1) -> Estimate:
    """Estimate a share, with Clopper and Pearson's interval for the counts divided by the design `effect`.

    It is widened by Bonferroni's rule if it is compared with the best of several `choices`.
    """
    yes, no, tail = count / effect, (total - count) / effect, _TAIL / choices
    low, high = betaincinv(yes, no + 1, tail) if yes else 0, betaincinv(yes + 1, no, 1 - tail) if no else 1
    return Estimate(value=count / total, low=low, high=high)


def median(values: np.ndarray, effect: float) -> Estimate:
    """Estimate a median, with the sign test's interval for as many values as the design `effect` leaves."""
    count, ends = max(int(len(values) / effect), 1), [None, None]
    if outside := int(stats.binom.ppf(_TAIL, count, 0.5)):
        place = (outside - 1) * len(values) // count
        ends = np.sort(values)[[place, -1 - place]].tolist()
    return Estimate(value=np.median(values), low=ends[0], high=ends[1])


def ratio(top: Estimate, bottom: Estimate) -> Estimate:
    """Divide one share by another above 0, and combine their intervals by the method known as MOVER-R."""
    (top_low, top_high), (bottom_low, bottom_high) = (
        [end * (2 * each.value - end) for end in (each.low or 0.0, each.high or 0.0)]
        for each in (top, bottom)
    )
    both = top.value * bottom.value
    low = top_low and top_low / (both + np.sqrt(max(both**2 - top_low * bottom_high, 0)))
    high = (both + np.sqrt(max(both**2 - top_high * bottom_low, 0))) / bottom_low if bottom_low else None
    return Estimate(value=top.value / bottom.value, low=low, high=high)
