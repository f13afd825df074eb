"""Groups of nodes by one feature's value, and proxies: other features that tell those groups apart."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.stats import chi2

from counterflow.analyses.gaps import CHANCE
from counterflow.audits import Proxy
from counterflow.features import Feature, first_columns
from counterflow.graphs.matrices import Matrix, dense
from counterflow.support.display import number, span

_RANGES = 5
_LEAST_STRENGTH = 0.3
"""The least Cramér's V for a proxy, which Cohen calls a medium association."""
_MOST_PROXIES = 10
_MOST_ROWS = 20_000


class Groups(NamedTuple):
    """A partition of N nodes into G non-empty groups.

    Attributes:
        codes: Each node's group, (N,).
        spans: Each group's least and greatest value, unless they are categories.
        typical: The feature's columns in a typical member of each group, (G, width).
    """

    codes: np.ndarray
    names: list[str]
    spans: Sequence[tuple[float | None, float | None]]
    typical: np.ndarray

    @classmethod
    def of(cls, feature: Feature, columns: Matrix) -> Self:
        """Group the nodes by category or by range of values, given the feature's columns, (N, width)."""
        if feature.categories:
            present, codes = np.unique(columns @ np.arange(feature.width), return_inverse=True)
            present = present.astype(int)
            names = [feature.categories[category] for category in present]
            return cls(codes, names, [(None, None)] * len(names), np.eye(feature.width)[present])
        values = dense(columns)[:, 0].astype(np.float64)
        codes = _ranges(values)
        members = [np.sort(values[codes == code]) for code in range(codes.max() + 1)]
        spans = [(float(each[0]), float(each[-1])) for each in members]
        names = [number(low) if low == high else span(low, high) for low, high in spans]
        if len(set(names)) < len(names):  # They differ beyond the digits that are usually shown.
            names = [f"{low!r} to {high!r}" for low, high in spans]
        return cls(codes, names, spans, np.array([[each[len(each) // 2]] for each in members]))

    def tally(self, chosen: np.ndarray) -> np.ndarray:
        """Count the `chosen` nodes in each group."""
        return np.bincount(self.codes[chosen], minlength=len(self.names))


def _ranges(values: np.ndarray) -> np.ndarray:
    """Return each value's quantile bin. A few distinct values get a bin each, and ties are never split."""
    tops = np.unique(values)
    if len(tops) > _RANGES:
        tops = np.quantile(values, np.arange(1, _RANGES + 1) / _RANGES, method="lower")
        if tops[0] == tops[-1]:  # Nearly all have the greatest value.
            tops[0] = values[values < tops[-1]].max()
    return np.unique(tops).searchsorted(values)


def find_proxies(features: Sequence[Feature], x: Matrix, by: str, codes: np.ndarray) -> list[Proxy]:
    """Find the features whose association with the groups `codes` is at least medium, and significant."""
    if len(codes) > _MOST_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(len(codes), _MOST_ROWS, replace=False))
        x, codes = x[rows], codes[rows]
    members = csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
    sizes, present = members.sum(1), dense(members @ (x != 0))
    by_column = x if isinstance(x, np.ndarray) else x.tocsc()
    proxies = []
    for feature, first in zip(features, first_columns(features).values(), strict=True):
        if feature.name == by:
            continue
        if feature.categories:
            table = present[:, first : first + feature.width]
        elif feature.gradual:
            ranges = _ranges(dense(by_column[:, [first]])[:, 0])
            table = members @ np.eye(_RANGES)[ranges]
        else:
            table = np.column_stack([present[:, first], sizes - present[:, first]])
        strength, statistic, freedom = _association(table)
        if strength >= _LEAST_STRENGTH and chi2.sf(statistic, freedom) * len(features) < CHANCE:
            accuracy, baseline = table.max(0).sum() / len(codes), sizes.max() / len(codes)
            proxies.append(
                Proxy(feature=feature.name, strength=strength, accuracy=accuracy, baseline=baseline)
            )
    return sorted(proxies, key=lambda proxy: -proxy.strength)[:_MOST_PROXIES]


def _association(table: np.ndarray) -> tuple[float, float, int]:
    """Return a contingency table's bias-corrected Cramér's V, Pearson's χ² and degrees of freedom."""
    table = table[table.any(1)][:, table.any(0)]
    (rows, columns), total = table.shape, table.sum()
    if not (freedom := (rows - 1) * (columns - 1)):
        return 0.0, 0.0, 0
    expected = np.outer(table.sum(1), table.sum(0)) / total
    statistic = float(((table - expected) ** 2 / expected).sum())
    return float(np.sqrt(max(statistic - freedom, 0) / total / (min(rows, columns) - 1))), statistic, freedom
