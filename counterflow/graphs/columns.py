"""The columns of a feature matrix as tensors: their kinds, and the values seen in training."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.sparse import csc_array
from torch import Tensor

from counterflow.features import Feature, first_columns, mostly_words
from counterflow.graphs.guidance import Guidance
from counterflow.graphs.matrices import Matrix
from counterflow.graphs.rules import FlagRules
from counterflow.graphs.scaling import Scaler
from counterflow.graphs.steps import Grid
from counterflow.profile import FeatureProfile
from counterflow.support.display import number

_DIGITS = 4
"""The decimal places below its scale's first digit to which a changed continuous value is rounded."""


@dataclass(frozen=True)
class Scales:
    """Statistics of each column, (D,), in the user's units.

    Attributes:
        typical: The value that a word gets when it is added; for other columns, the median.
        spread: The median absolute deviation, or `scale` where that is zero.
    """

    center: Tensor
    scale: Tensor
    low: Tensor
    high: Tensor
    typical: Tensor
    spread: Tensor

    @classmethod
    def fit(cls, features: Sequence[Feature], x: Matrix) -> Self:
        """Standardise numbers, but not binary columns. Words share one scale, which keeps their weighting."""
        owners = [feature for feature in features for _ in range(feature.width)]
        by_column = x if isinstance(x, np.ndarray) else csc_array(x)
        table = np.array([_describe(owner, by_column, j) for j, owner in enumerate(owners)])
        center, scale, low, high, typical, spread = table.reshape(-1, 6).T.copy()
        for kind in ("count", "weight"):
            words = np.array([owner.word and owner.kind == kind for owner in owners], bool)
            if (seen := words & (high > 0)).any():
                scale[words] = typical[words & ~seen] = np.quantile(typical[seen], 0.5, method="lower")
        spread = np.where(spread > 0, spread, scale)
        return cls(*(torch.tensor(part) for part in (center, scale, low, high, typical, spread)))

    def to(self, device: torch.device) -> Self:
        return type(self)(*(part.to(device) for part in vars(self).values()))

    @property
    def scaler(self) -> Scaler:
        return Scaler(1 / self.scale, -self.center / self.scale)


def _describe(feature: Feature, x: np.ndarray | csc_array, j: int) -> tuple[float, ...]:
    """Compute the statistics of column `j`, in the order of the fields of `Scales`."""
    if isinstance(x, np.ndarray):
        values = x[:, j].astype(np.float64)
    else:
        values = x.data[x.indptr[j] : x.indptr[j + 1]].astype(np.float64)
        # A word's statistics need its zeros only for the range, and a vocabulary is long.
        zeros = x.shape[0] - len(values)
        values = np.concatenate([values, np.zeros(min(zeros, 1) if feature.word else zeros)])
    low, high, present = values.min(), values.max(), values[values != 0]
    if feature.word:
        typical = np.quantile(present, 0.5, method="lower") if len(present) else 1.0
        return 0.0, 1.0, low, high, typical, typical
    median = np.quantile(values, 0.5, method="lower")
    if feature.kind in ("binary", "categorical"):
        return 0.0, 1.0, low, high, median, 1.0
    spread = np.median(np.abs(values - median))
    if low == high:
        return low, 1.0, low, high, median, spread
    if isinstance(x, csc_array) and 2 * len(present) < len(values):
        # Centring would fill a column that is mostly empty.
        return 0.0, np.sqrt(np.mean(present**2)), low, high, median, spread
    return values.mean(), values.std(), low, high, median, spread


class Columns:
    """The kinds, bounds, steps and costs of the D columns of F features, as tensors on a device.

    A mask is `None` where no column has the property, so that the hot path skips that work.

    Attributes:
        owner: The index of each column's feature, (D,).
        stride, resolution: A changed column takes a multiple of stride / resolution, (D,) each.
        low, high: The range seen in training, within the profile's bounds and on its steps, (D,) each.
        possible: The profile's bounds, (2, D), if it has any.
        gradual: Mask of the columns that can change by small amounts, (D,).
        groups: The columns of each categorical feature, (G, most categories), padded with its first.
        normalised: As in `Guidance`.
        no_fall, no_rise: Masks of the columns that may not decrease, or increase, (D,) each.
    """

    def __init__(
        self, features: Sequence[Feature], scales: Scales, immutable: Sequence[str], guidance: Guidance
    ) -> None:
        self.features = features
        self.scales = scales
        self.scaler = scales.scaler
        self.mostly_words = mostly_words(features)
        device = scales.scale.device
        widths = torch.tensor([feature.width for feature in features], dtype=torch.int64, device=device)
        self.owner = torch.repeat_interleave(widths)
        self.words = self._mask([feature.word for feature in features])
        self.categorical = self._mask([feature.kind == "categorical" for feature in features])
        self.gradual = self._mask([feature.gradual for feature in features])
        self.ranks = guidance.ranks.to(device)
        self.rules = FlagRules.of(guidance.rules, features, device) if guidance.rules else None
        self.formulas = guidance.formulas(features)
        self.topics = guidance.topics and guidance.topics.to(device)
        profiles, fixed = [guidance.for_advice(feature.name) for feature in features], set(immutable)
        self.costs = self._numbers([0 if own.formula else own.cost for own in profiles])
        ways = [
            "none" if f.name in fixed else own.direction for f, own in zip(features, profiles, strict=True)
        ]
        self.no_fall = self._mask([way in ("up", "none") for way in ways])
        self.no_rise = self._mask([way in ("down", "none") for way in ways])
        self.normalised = guidance.normalised
        self._set_values(profiles)
        grouped = torch.tensor([f.kind == "categorical" for f in features], dtype=torch.bool, device=device)
        offsets = torch.arange(max((feature.width for feature in features), default=1), device=device)
        first = (widths.cumsum(0) - widths)[grouped, None]
        self.groups = first + offsets * (offsets < widths[grouped, None])
        codes = [code if f.categories else 1 for f in features for code in range(f.width)]
        self._codes = torch.tensor(codes, dtype=torch.float64, device=device)

    def _set_values(self, profiles: Sequence[FeatureProfile]) -> None:
        floor = self._numbers([own.floor for own in profiles])
        ceiling = self._numbers([own.ceiling for own in profiles])
        self.possible = torch.stack([floor, ceiling]) if any(own.bounds for own in profiles) else None
        self.low, self.high = self.scales.low.maximum(floor), self.scales.high.minimum(ceiling)
        if self.normalised and self.words is not None:
            self.high = self.high.masked_fill(self.words, 1)
        real = self._numbers([feature.kind in ("continuous", "weight") for feature in self.features])
        self.resolution = 10 ** (real * (_DIGITS - self.scales.scale.log10().floor()).clamp(0, 300))
        self.stride = torch.ones_like(self.resolution)
        for feature, column, own in zip(
            self.features, first_columns(self.features).values(), profiles, strict=True
        ):
            if own.step is not None:
                self.stride[column], self.resolution[column] = grid = Grid.of(own.step)
                self.low[column], self.high[column] = grid.inward(
                    float(self.low[column]), float(self.high[column])
                )
            if feature.categories and own.missing:  # Advice is never to stop saying.
                codes = list(map(number, own.missing))
                self.high[column + np.flatnonzero(np.isin(feature.categories, codes))] = 0
        self.per_step = self.resolution / self.stride

    def effort_is_count(self, costs: Tensor) -> bool:
        """Test whether every change takes the same effort at these `costs`, (D,), so that the fewest do."""
        return self.gradual is None and len(costs.unique()) == 1

    def on_grid(self, steps: Tensor) -> Tensor:
        """Convert whole numbers of `steps` from zero into column values, (…, D), in place."""
        return steps.mul_(self.stride).div_(self.resolution)

    def total(self, values: Tensor) -> Tensor:
        """Sum each feature's columns: (…, D) → (…, F)."""
        if self.categorical is None:
            return values
        return values.new_zeros(*values.shape[:-1], len(self.features)).index_add_(-1, self.owner, values)

    def values(self, x: Tensor) -> Tensor:
        """Return one value per feature, with a one-hot category as its index: (…, D) → (…, F)."""
        return x if self.categorical is None else self.total(x * self._codes)

    def repeat(self, values: Tensor) -> Tensor:
        """Give each column its feature's value: (…, F) → (…, D)."""
        return values if self.categorical is None else values[..., self.owner]

    def differ(self, a: Tensor, b: Tensor) -> Tensor:
        """Return a mask of the features that differ between two rows: (…, D) → (…, F)."""
        return self.total((a != b).int()) > 0

    def _numbers(self, values: Sequence[float]) -> Tensor:
        return torch.tensor(values, dtype=torch.float64, device=self.owner.device)[self.owner]

    def _mask(self, flags: list[bool]) -> Tensor | None:
        return torch.tensor(flags, device=self.owner.device)[self.owner] if any(flags) else None
