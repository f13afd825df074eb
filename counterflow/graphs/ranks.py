"""Quantile ranks of numbers in the training data, from 0 to 1. A shift is the difference of two ranks."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from counterflow.features import Feature, first_columns
from counterflow.graphs.matrices import Matrix, dense

_KNOTS = 129
_MOST_ROWS = 20_000
_COLUMNS_AT_A_TIME = 256


class Ranks(NamedTuple):
    """The empirical CDFs of G numeric columns: linear between quantiles (the knots), and flat beyond.

    A value that many nodes share has the middle of their ranks, so a move up is as long as the move back.

    Attributes:
        columns: The indices of the gradual features' columns, ascending, (G,).
        values, ranks: Each column's knots, ascending and padded with the last, (G, Q).
    """

    columns: Tensor
    values: Tensor
    ranks: Tensor

    @classmethod
    def fit(cls, features: Sequence[Feature], x: Matrix) -> Self:
        first = first_columns(features)
        columns = [first[feature.name] for feature in features if feature.gradual]
        if x.shape[0] > _MOST_ROWS and columns:
            x = x[np.sort(np.random.default_rng(0).choice(x.shape[0], _MOST_ROWS, replace=False))]
        table = np.empty((2, len(columns), _KNOTS))
        for start in range(0, len(columns), _COLUMNS_AT_A_TIME):
            block = np.sort(dense(x[:, columns[start : start + _COLUMNS_AT_A_TIME]]).T)
            for place, ordered in enumerate(block, start):
                knots = np.unique(ordered[np.linspace(0, len(ordered) - 1, _KNOTS).round().astype(int)])
                knots = np.pad(knots, (0, _KNOTS - len(knots)), "edge")
                middle = (ordered.searchsorted(knots, "left") + ordered.searchsorted(knots, "right")) / 2
                table[:, place] = knots, middle / len(ordered)
        return cls(torch.tensor(columns, dtype=torch.int64), torch.tensor(table[0]), torch.tensor(table[1]))

    def to(self, device: torch.device) -> Self:
        return type(self)(*(part.to(device) for part in self))

    def of(self, x: Tensor) -> Tensor:
        """Return the rank of each gradual column's value: (…, D) → (…, G)."""
        return _interpolated(x.index_select(-1, self.columns), self.values, self.ranks)

    def within(self, x: Tensor, shift: Tensor) -> tuple[Tensor, Tensor]:
        """Return the lowest and highest values, (…, D), whose rank is within `shift` of that of `x`."""
        rank, ends = self.of(x), []
        for goal, far in ((rank - shift, -torch.inf), (rank + shift, torch.inf)):
            beyond = goal < self.ranks[:, 0] if far < 0 else goal > self.ranks[:, -1]
            end = _interpolated(goal, self.ranks, self.values).masked_fill(beyond, far)
            ends.append(torch.full_like(x, far).index_copy(-1, self.columns, end))
        return ends[0].minimum(x), ends[1].maximum(x)


def _interpolated(x: Tensor, xs: Tensor, ys: Tensor) -> Tensor:
    """Interpolate `x`, (…, G), linearly, each column through its own row of the knots `xs` and `ys`."""
    points = x.flatten(0, -2).T.contiguous()
    upper = torch.searchsorted(xs, points).clamp_(1, xs.shape[1] - 1)
    left, right, low, high = (table.gather(1, at) for table in (xs, ys) for at in (upper - 1, upper))
    share = ((points - left) / (right - left).clamp_(min=1e-300)).clamp_(0, 1)
    return (low + share * (high - low)).T.reshape(x.shape)
