"""An audit's statistics: each group's figures with their intervals, and tests of the gaps between groups."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import stats

from counterflow.audits import MEASURES, Estimate, Gap, Group, figure

CHANCE = 0.01
"""The share of audits of alike groups that may show a gap. Linked nodes are not independent, so it is low."""
_LEVEL = 0.95
_FEW_EXPECTED = 5
_COUNTED_AMONG = {"refused": "nodes", "label_refused": "labelled", "with_recourse": "refused"}


def estimates(counts: Mapping[str, int], efforts: np.ndarray) -> dict[str, Estimate]:
    """Estimate a group's figures: shares with Wilson's interval, and the median effort with its own."""
    found = {}
    for measure, among in _COUNTED_AMONG.items():
        if counts[among]:
            low, high = stats.binomtest(counts[measure], counts[among]).proportion_ci(_LEVEL, "wilson")
            found[measure] = Estimate(value=counts[measure] / counts[among], low=low, high=high)
    if len(efforts):
        ends = stats.quantile_test(efforts).confidence_interval(_LEVEL)
        low, high = (None if np.isnan(end) else end for end in ends)
        found["median_effort"] = Estimate(value=np.median(efforts), low=low, high=high)
    return found


def find_gaps(groups: Sequence[Group], efforts: Sequence[np.ndarray]) -> list[Gap]:
    """Test each measure for a gap over all groups, with Holm's adjustment for there being several."""
    compared, p_values = {}, {}
    for measure in MEASURES:
        places = [place for place, g in enumerate(groups) if not g.small and measure in g.estimates]
        if len(places) < 2:
            continue
        compared[measure] = chosen = [groups[place] for place in places]
        if among := _COUNTED_AMONG.get(measure):
            table = [(counts[measure], counts[among] - counts[measure]) for counts in map(vars, chosen)]
            p_values[measure] = _of_shares(np.array(table))
        else:
            p_values[measure] = _of_efforts([efforts[place] for place in places])
    highest = 0.0
    for rank, measure in enumerate(sorted(p_values, key=p_values.__getitem__)):
        p_values[measure] = highest = min(1.0, max(highest, (len(p_values) - rank) * p_values[measure]))
    return [_gap(measure, compared[measure], p_values[measure]) for measure in compared]


def _of_shares(table: np.ndarray) -> float:
    """Run Pearson's test, on random tables with the same totals where counts are too low for χ²."""
    if not table.any(0).all():
        return 1.0
    if stats.contingency.expected_freq(table).min() >= _FEW_EXPECTED:
        return float(stats.chi2_contingency(table).pvalue)
    method = stats.MonteCarloMethod(rng=np.random.default_rng(0))
    return float(stats.chi2_contingency(table, correction=False, method=method).pvalue)


def _of_efforts(efforts: Sequence[np.ndarray]) -> float:
    return float(stats.kruskal(*efforts).pvalue) if np.ptp(np.concatenate(efforts)) else 1.0


def _gap(measure: str, groups: Sequence[Group], p_value: float) -> Gap:
    lowest, *_, highest = sorted(groups, key=lambda group: group.estimates[measure].value)
    low, high = (group.estimates[measure].value for group in (lowest, highest))
    chance = p_value >= CHANCE
    found = " against ".join(
        f"{figure(measure, value)} in group {group.value}"
        for value, group in ((high, highest), (low, lowest))
    )
    verdict = "The gap could be chance" if chance else "The groups differ by more than chance would explain"
    if high == low and chance:
        found, verdict = f"{figure(measure, high)} in every group", "No gap was found"
    p = "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
    return Gap(
        measure=measure,
        highest=highest.value,
        lowest=lowest.value,
        difference=high - low,
        p_value=p_value,
        could_be_chance=chance,
        detail=f"{MEASURES[measure]}: {found}. {verdict} ({p}).",
    )
