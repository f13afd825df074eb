"""An audit's comparison: each group's figures with their intervals, and the gaps between groups."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from counterflow.analyses import inference
from counterflow.analyses.dependence import Dependence, Fields
from counterflow.audits import MEASURES, SMALL_GROUP, Estimate, Gap, figure
from counterflow.graphs.graph import UNLABELLED

CHANCE = 0.01
"""The p-value below which a gap is called more than chance. It is low, since design effects are estimates."""
TEST = (
    "Fisher's exact test of each group against the rest, over all {nodes} and among {nodes} with like "
    "neighbours, widened by the design effect of links"
)
ADJUSTMENT = "Bonferroni's over the groups and those two tests, and Holm's over the measures"

_MOST_NAMED = 5


class Finding(NamedTuple):
    """One measure in one group. Its p-values are against all other groups, and are not yet adjusted."""

    estimate: Estimate
    p_value: float
    p_if_independent: float
    effect: float


class Measure:
    """A figure of some of the audited nodes, ready to be compared between any groups.

    Args:
        values: Each of those nodes' yes or no, for a share, or its number, for a median. Numbers are tested
            by who is above the median of all, which is Mood's test.
    """

    def __init__(self, dependence: Dependence, values: np.ndarray) -> None:
        self._dependence, self._values = dependence, values
        middle = np.median(1.0 * values)
        self._outcome = outcome = (
            values if values.dtype == bool else max(values > middle, values >= middle, key=np.var)
        )
        self._strata = strata = dependence.strata(outcome)
        usual = np.bincount(strata, outcome) / np.bincount(strata)
        self._clustering = dependence.clustering(np.column_stack([outcome, outcome - usual[strata]]))

    def compare(self, codes: np.ndarray) -> dict[int, Finding]:
        """Estimate and test the figure in each group that has it, given all audited nodes' group `codes`."""
        present, codes = np.unique(codes[self._dependence.among], return_inverse=True)
        effects = self._dependence.design_effects(codes, self._clustering)
        findings = {}
        for place, (code, (effect, local_effect)) in enumerate(zip(present.tolist(), effects, strict=True)):
            own = self._values[inside := codes == place]
            estimate = (
                inference.share(int(own.sum()), len(own), effect)
                if own.dtype == bool
                else inference.median(own, effect)
            )
            findings[code] = Finding(estimate, *self._test(inside, effect, local_effect), effect)
        return findings

    def _test(self, inside: np.ndarray, effect: float, local_effect: float) -> tuple[float, float]:
        """Test a group against the rest, with the design effects and without.

        Where a group lies in the graph may explain a gap, and its design effect then leaves little evidence.
        So a second test asks whether it differs, in the same direction, from nodes that have like neighbours.
        """
        overall = inference.exact_score(inside, self._outcome, np.zeros_like(self._strata))
        if not self._strata.any():
            return inference.p_value(overall, effect), inference.p_value(overall)
        local = inference.exact_score(inside, self._outcome, self._strata)
        shared = min(abs(local), abs(overall)) if local * overall > 0 else 0.0
        least = min(inference.p_value(overall, effect), inference.p_value(shared, local_effect))
        return min(1.0, 2 * least), min(1.0, 2 * inference.p_value(overall))


def measures_of(
    fields: Fields,
    refused: np.ndarray,
    labels: np.ndarray,
    target: int,
    efforts: np.ndarray,
) -> dict[str, Measure]:
    """Make each measure that some node has. `efforts` is NaN for a node without recourse."""
    helped = ~np.isnan(efforts)
    figures = {
        "refused": (np.ones(len(refused), bool), refused),
        "label_refused": (labels != UNLABELLED, labels != target),
        "with_recourse": (refused, helped),
        "median_effort": (helped, efforts),
    }
    return {
        name: Measure(Dependence(fields, among), values[among])
        for name, (among, values) in figures.items()
        if among.any()
    }


def approval_ratios(
    refusals: Mapping[int, Finding], sizes: np.ndarray
) -> tuple[int | None, dict[int, Estimate]]:
    """Choose the reference group, and divide each group's share of approvals by that group's.

    It is the most often approved. A small group may be so by luck, and competes with the least
    share that its own count supports.
    """
    counts = {code: round((1 - found.estimate.value) * sizes[code]) for code, found in refusals.items()}
    if not any(counts.values()):
        return None, {}

    def standing(code: int) -> tuple[float | None, int]:
        alone = inference.share(counts[code], sizes[code], 1)
        return alone.value if sizes[code] >= SMALL_GROUP else alone.low, sizes[code]

    reference, choices = max(counts, key=standing), max(len(counts) - 1, 1)
    approvals = {
        code: inference.share(counts[code], sizes[code], found.effect, choices)
        for code, found in refusals.items()
    }
    ratios = {code: inference.ratio(each, approvals[reference]) for code, each in approvals.items()}
    return reference, ratios | {reference: Estimate(value=1, low=1, high=1)}


def find_gaps(
    findings: Mapping[str, Mapping[int, Finding]],
    names: Sequence[str],
    shown: Sequence[str] = (),
    nodes: str = "nodes",
) -> list[Gap]:
    """Describe the gap in each measure that two groups have. `shown` and `nodes` are for people."""
    compared = {measure: found for measure, found in findings.items() if len(found) > 1}
    linked = _adjusted(compared, lambda finding: finding.p_value)
    unlinked = _adjusted(compared, lambda finding: finding.p_if_independent)
    return [
        _gap(measure, found, linked[measure], min(unlinked[measure].values()), names, shown or names, nodes)
        for measure, found in compared.items()
    ]


def _adjusted(
    findings: Mapping[str, Mapping[int, Finding]], p_of: Callable[[Finding], float]
) -> dict[str, dict[int, float]]:
    """Adjust each group's p-value for the other groups and measures."""
    p_values = {
        # Of two groups, each one's test is the other's.
        measure: {code: p_of(each) * (len(found) if len(found) > 2 else 1) for code, each in found.items()}
        for measure, found in findings.items()
    }
    floor = 0.0
    for rank, measure in enumerate(sorted(p_values, key=lambda measure: min(p_values[measure].values()))):
        times = len(p_values) - rank
        p_values[measure] = {code: min(1.0, max(floor, times * p)) for code, p in p_values[measure].items()}
        floor = min(p_values[measure].values())
    return p_values


def _gap(
    measure: str,
    findings: Mapping[int, Finding],
    p_values: Mapping[int, float],
    if_independent: float,
    names: Sequence[str],
    shown: Sequence[str],
    nodes: str,
) -> Gap:
    lowest, *_, highest = sorted(findings, key=lambda code: findings[code].estimate.value)
    low, high = (findings[code].estimate.value for code in (lowest, highest))
    clearest = sorted(findings, key=lambda code: findings[code].p_value)
    p_value = p_values[clearest[0]]
    effect = min(findings.values(), key=lambda finding: finding.p_if_independent).effect
    apart = [code for code in clearest if p_values[code] < CHANCE]
    found = f"{figure(measure, high)} in group {shown[highest]} against "
    found += f"{figure(measure, low)} in group {shown[lowest]}"
    verdict = "The groups differ by more than chance would explain" if apart else "The gap could be chance"
    if high == low and not apart:
        found, verdict = f"{figure(measure, high)} in every group", "No gap was found"
    detail = f"{MEASURES[measure]}: {found}. {verdict} ({_worded(p_value)})."
    if apart and len(findings) > 2:
        rest = len(apart) - _MOST_NAMED
        named = "; ".join(shown[code] for code in apart[:_MOST_NAMED])
        detail += f" Standing out: {named}{f'; and {rest:,} more' * (rest > 0)}."
    if not apart and if_independent < CHANCE:
        detail += (
            f" Among independent {nodes} it would be more than chance ({_worded(if_independent)}), "
            f"but the groups cluster along links, so that {effect:,.1f} {nodes} tell as much as one."
        )
    return Gap(
        measure=measure,
        highest=names[highest],
        lowest=names[lowest],
        difference=high - low,
        p_value=p_value,
        p_if_independent=if_independent,
        could_be_chance=not apart,
        standing_out=[names[code] for code in apart],
        design_effect=effect,
        detail=detail,
    )


def _worded(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
