"""Proxies: features that tell an audit's groups apart."""

from collections.abc import Collection, Sequence

import numpy as np
from scipy.sparse import csr_array
from scipy.stats import chi2

from counterflow.analyses.gaps import CHANCE
from counterflow.analyses.groups import RANGES, quantile_ranges
from counterflow.audits import Proxy
from counterflow.features import Feature, first_columns
from counterflow.graphs.matrices import Matrix, dense

_LEAST_STRENGTH = 0.3
"""The least Cramér's V for a proxy, which Cohen calls a medium association."""
_MOST_PROXIES = 10
_MOST_ROWS = 20_000


def find_proxies(
    features: Sequence[Feature], x: Matrix, by: Collection[str], codes: np.ndarray
) -> list[Proxy]:
    """Find the features whose association with the groups `codes` is at least medium, and significant."""
    if len(codes) > _MOST_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(len(codes), _MOST_ROWS, replace=False))
        x, codes = x[rows], codes[rows]
    members = csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))
    sizes, present = members.sum(1), dense(members @ (x != 0))
    by_column = x if isinstance(x, np.ndarray) else x.tocsc()
    proxies = []
    for feature, first in zip(features, first_columns(features).values(), strict=True):
        if feature.name in by:
            continue
        if feature.categories:
            table = present[:, first : first + feature.width]
        elif feature.gradual:
            ranges = quantile_ranges(dense(by_column[:, [first]])[:, 0])
            table = members @ np.eye(RANGES)[ranges]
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
