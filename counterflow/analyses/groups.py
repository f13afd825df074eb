"""`Groups`: nodes sorted by category, by range of a number, or by several of those at once."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from counterflow.audits import NOT_KNOWN
from counterflow.features import Feature
from counterflow.graphs.matrices import Matrix, dense
from counterflow.support.display import number

RANGES = 5
_FEWEST_DIGITS = 4
_MOST_NUMBERED = 20
"""A table's column with up to this many different numbers holds codes, and each is a group."""
_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]*|(?=\.[0-9]))(\.[0-9]*)?([eE][-+]?[0-9]{1,2})?")
_NO_NUMBERS = {"", "NA", "N/A", "#N/A", "NaN", "nan", "null", "NULL", "?"}
_NO_SPAN = (None, None)
_NO_MEMBERS = np.empty((0, 0))


class Groups(NamedTuple):
    """A partition of N nodes into G non-empty groups. Nodes without a value are the last, `NOT_KNOWN`.

    Attributes:
        codes: Each node's group, (N,).
        spans: Each group's least and greatest value, if it is of one number.
        numeric: The groups are cut from a number, so that bands apply.
        typical: If one feature makes the groups: its columns in a typical member of each group that has a
            value, (G or G - 1, width). Otherwise it is empty.
    """

    codes: np.ndarray
    names: list[str]
    spans: Sequence[tuple[float | None, float | None]]
    numeric: bool = False
    typical: np.ndarray = _NO_MEMBERS

    @classmethod
    def of(
        cls, feature: Feature, columns: Matrix, known: np.ndarray | None = None, bands: Sequence[float] = ()
    ) -> Self:
        """Group nodes by a feature's `columns`, (N, width). `known` masks those that have a value."""
        known = np.ones(columns.shape[0], bool) if known is None else known
        if not feature.categories:
            values = dense(columns)[known, 0]
            return (
                cls._of_numbers(values, bands if feature.gradual else ())
                ._replace(numeric=feature.gradual)
                ._with_blanks(known)
            )
        present, codes = np.unique(
            (columns @ np.arange(feature.width))[known].astype(int), return_inverse=True
        )
        names = [feature.categories[category] for category in present]
        typical = 1.0 * (present[:, None] == np.arange(feature.width))
        return cls(codes, names, [_NO_SPAN] * len(names), typical=typical)._with_blanks(known)

    @classmethod
    def of_cells(cls, cells: Sequence[str], bands: Sequence[float] = ()) -> Self:
        """Group nodes by their cells in a table. These are text, unless they are many or banded numbers."""
        if all(map(_NUMBER.fullmatch, set(cells) - _NO_NUMBERS)):
            cells = ["" if cell in _NO_NUMBERS else cell for cell in cells]
        known = np.array([cell != "" for cell in cells])
        names = sorted(set(cells) - {""})
        if names and (bands or len(names) > _MOST_NUMBERED) and all(map(_NUMBER.fullmatch, names)):
            values = np.array([float(cell) for cell in cells if cell])
            return cls._of_numbers(values, bands)._replace(typical=_NO_MEMBERS)._with_blanks(known)
        places = {name: place for place, name in enumerate(names)}
        codes = np.array([places[cell] for cell in cells if cell], int)
        return cls(codes, names, [_NO_SPAN] * len(names))._with_blanks(known)

    @classmethod
    def crossing(cls, parts: Sequence[Self]) -> Self:
        """Make a group of each combination of the `parts`' groups that some node has."""
        if len(parts) == 1:
            return parts[0]
        found, codes = np.unique(np.column_stack([part.codes for part in parts]), axis=0, return_inverse=True)
        names = [" & ".join(part.names[code] for part, code in zip(parts, row, strict=True)) for row in found]
        return cls(codes.ravel(), names, [_NO_SPAN] * len(names))

    def tally(self, chosen: np.ndarray) -> np.ndarray:
        """Count the `chosen` nodes in each group."""
        return np.bincount(self.codes[chosen], minlength=len(self.names))

    @classmethod
    def _of_numbers(cls, values: np.ndarray, bands: Sequence[float]) -> Self:
        places = _banded(values, bands) if bands else quantile_ranges(values)
        present, codes = np.unique(places, return_inverse=True)
        members = [np.sort(values[codes == code]) for code in range(len(present))]
        spans = [(float(each[0]), float(each[-1])) for each in members]
        names = [_band_names(bands)[place] for place in present] if bands else _range_names(spans)
        return cls(codes, names, spans, True, np.array([[float(each[len(each) // 2])] for each in members]))

    def _with_blanks(self, known: np.ndarray) -> Self:
        """Add the nodes that the mask `known` leaves out. A category of their group's name joins them."""
        if known.all():
            return self
        names = list(dict.fromkeys([*self.names, NOT_KNOWN]))
        codes = np.full(len(known), names.index(NOT_KNOWN))
        codes[known] = self.codes
        return self._replace(codes=codes, names=names, spans=[*self.spans, _NO_SPAN][: len(names)])


def quantile_ranges(values: np.ndarray) -> np.ndarray:
    """Return each value's quantile bin. A few distinct values get a bin each, and ties are never split."""
    tops = np.unique(values)
    if len(tops) > RANGES:
        tops = np.quantile(values, np.arange(1, RANGES + 1) / RANGES, method="lower")
        if tops[0] == tops[-1]:  # Nearly all have the greatest value.
            tops[0] = values[values < tops[-1]].max()
    return np.unique(tops).searchsorted(values)


def _banded(values: np.ndarray, bands: Sequence[float]) -> np.ndarray:
    """Return each value's band. A value at a cut is in the band above, even if float32 rounded it down."""
    cuts = np.array(bands, float)
    with np.errstate(over="ignore"):
        rounded = cuts.astype(np.float32)
        is_single = (values.astype(np.float32) == values).all()
    return (rounded if is_single else cuts).searchsorted(values, side="right")


def _band_names(bands: Sequence[float]) -> list[str]:
    cuts = list(map(number, bands))
    between = [f"{low} to under {high}" for low, high in pairwise(cuts)]
    return [f"under {cuts[0]}", *between, f"{cuts[-1]} or more"]


def _range_names(spans: Sequence[tuple[float, float]]) -> list[str]:
    """Name ranges by their ends, in the fewest digits that tell all the ends apart."""
    ends = {end for span in spans for end in span}
    for digits in range(_FEWEST_DIGITS, 18):
        texts = {
            end: f"{end:z.0f}" if 10 ** (digits - 1) <= abs(end) < 1e15 else f"{end:z.{digits}g}"
            for end in ends
        }
        if len(set(texts.values())) == len(ends):
            break
    return [texts[low] if low == high else f"{texts[low]} to {texts[high]}" for low, high in spans]
