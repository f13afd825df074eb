"""Finding numbers that seem to be codes for "not known", such as 8888 among scores or -1 among ages."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from counterflow.graphs.graph import Graph
from counterflow.graphs.protected import values_of
from counterflow.profile import Profile

# 1111, 88, 997, 99999996, 999.9, and with a minus also a single digit.
_CODE = re.compile(r"-?(([1-9])\2+|9+[5-8]|9{2,}\.9+)|-[1-9]|[89]")
_MOST_CODES = 6
"""At each end of a column."""
_CHANCE, _CHANCE_NEGATIVE = 1e-4, 1e-3
"""Values are codes only if an ordinary column would hold them less often than this."""
_VARIED = 8
"""A column with fewer distinct values is a scale of grades, or else a list of prices or sizes."""
_FAR = 10
"""Beyond this many times the range of the other values, any number that recurs may be a code."""
_TAIL = 20
"""The fewest rows to which a tail is fitted."""


class Suspicion(NamedTuple):
    """One feature's suspected codes.

    Attributes:
        rows: How many nodes hold one of them.
        low, high: The range of the other values.
    """

    feature: str
    codes: list[float]
    rows: int
    low: float
    high: float


def suspected_codes(graph: Graph, profile: Profile) -> dict[str, list[float]]:
    """Map each feature that seems to hold codes, other than those that the profile declares, to them."""
    return {each.feature: each.codes for each in suspicions(graph, profile)}


def suspicions(graph: Graph, profile: Profile) -> Iterator[Suspicion]:
    """Find the undeclared codes of each numeric feature. A value within a profile's bounds is a real one."""
    for feature, values in values_of(graph):
        own = profile.of(feature.name)
        declared = np.array([code for code in own.missing if not isinstance(code, str)], values.dtype)
        values = values[~np.isin(values, declared)]
        codes = find_codes(values)
        if own.bounds:
            bounded = np.isfinite(np.where(codes > np.median(values), own.ceiling, own.floor))
            codes = codes[~(bounded & (own.floor <= codes) & (codes <= own.ceiling))]
        if len(codes):
            others = values[~np.isin(values, codes)]
            # By way of text, so that 999.9 in float32 is still 999.9.
            low, high, *plain = (float(str(each)) for each in (others.min(), others.max(), *codes))
            yield Suspicion(feature.name, plain, len(values) - len(others), low, high)


def find_codes(values: np.ndarray) -> np.ndarray:
    """Return the codes among a column's values, in order. Only those beyond all other values are found."""
    if not len(values) or not any(end % 1 == 0 or _is_typical(end) for end in (values.min(), values.max())):
        return values[:0]
    distinct, counts = np.unique(values, return_counts=True)
    numbers, size = distinct.astype(np.float64), len(distinct)
    typical = np.zeros(size, bool)
    for end in (slice(_MOST_CODES), slice(-_MOST_CODES, None)):
        typical[end] = [_is_typical(value) for value in distinct[end]]
    # Codes at one end must not widen the range against which the other end is judged.
    start = min(int(typical.argmin()), int(np.sum(numbers < 0))) if not typical.all() else 0
    high = _count_far(numbers[start:], counts[start:], typical[start:])
    numbers, counts, typical = numbers[: size - high], counts[: size - high], typical[: size - high]
    low = _count_negative(numbers, counts, typical) or _count_far(-numbers[::-1], counts[::-1], typical[::-1])
    return np.concatenate([distinct[:low], distinct[size - high :]])


def _is_typical(value: np.floating) -> bool:
    return bool(_CODE.fullmatch(str(value).removesuffix(".0")))


def _count_far(values: np.ndarray, counts: np.ndarray, typical: np.ndarray) -> int:
    """Count the codes at the top of these distinct, sorted values: those past a gap that no tail leaves."""
    for first in range(max(len(values) - _MOST_CODES, 2), len(values)):
        others, codes = values[:first], values[first:]
        gap, width = codes[0] - others[-1], others[-1] - others[0]
        far, varied = gap >= _FAR * width, len(others) >= _VARIED
        recurring = far and varied and (counts[first:] >= 5).all() and (codes % 1 == 0).all() and codes.all()
        if gap < width / 2 or not (typical[first:].all() or recurring):
            continue
        # Neither 1, 2, 4, 8 nor -2, -1, 1, 2 is a scale with codes.
        grades = (np.diff(others) == 1).all() and gap >= 2 and codes[-1] not in (8, -others[0])
        if not (far or varied or grades):
            continue
        # 97, 98 and 99 stand together, but 999 says nothing of whether 111 is a code.
        rows = counts[first:][codes <= codes[0] + 4].sum()
        if _chance_of_gap(others, counts[:first], codes[0], rows) < _CHANCE:
            return len(codes)
    return 0


def _chance_of_gap(others: np.ndarray, counts: np.ndarray, code: float, rows: int) -> float:
    """Estimate how often a heavy tail would put `rows` values at `code` or beyond, and none before it.

    The tail is Pareto's, fitted to the greatest of the `others` by Hill's estimator for censored values.
    """
    logs = np.log(np.append(others, code) - others[0] + np.diff(others).min())
    start = max(len(others) - 1 - int(counts[::-1].cumsum().searchsorted(max(rows, _TAIL))), 1)
    excess, tail = logs[start:-1] - logs[start - 1], counts[start:]
    spread = excess @ tail + rows * excess[-1]
    return float((1 + rows * (logs[-1] - logs[-2]) / spread) ** -tail.sum())


def _count_negative(values: np.ndarray, counts: np.ndarray, typical: np.ndarray) -> int:
    """Count the codes in a column that is otherwise never negative, such as -1 among days."""
    found = int(np.sum(values < 0))
    if not (0 < found <= 3 and typical[:found].all() and len(values) - found >= _VARIED):
        return 0
    if (nearest := values[found - 1]) <= -7:
        rows, beside = counts[:found].sum(), 0
    elif nearest == -1:  # A tail that merely crosses zero is no fuller at -1 than at 0 and at 1.
        rows, beside = counts[found - 1], min(counts[values == each].sum() for each in (0, 1))
    else:
        return 0
    return found if bdtrc(rows - 1, rows + beside, 0.5) < _CHANCE_NEGATIVE else 0
