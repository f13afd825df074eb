"""*Moves*: single edits of either kind. A move edits one link, or gives one node's feature one value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from counterflow.graphs.columns import Columns
from counterflow.graphs.edit import LinkEdits
from counterflow.methods.search.feasible import FeasibleSet, Limits
from counterflow.models.base import RowEdits

_PART_WAY = 0.25
"""A number is tried at each bound and at this share of the way there, since a model may bend back."""


class FeatureMoves(NamedTuple):
    """M moves of features: each one's place among the open nodes, its column, and its value there, (M,) each.

    A categorical feature's move names the new category's column.
    """

    places: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    def some(self, chosen: np.ndarray) -> "FeatureMoves":
        return FeatureMoves(*(each[chosen] for each in self))


NO_MOVES = FeatureMoves(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))


@dataclass(frozen=True)
class OpenNodes:
    """The n nodes whose features a search may change. Limits bound their new values, and force none.

    Attributes:
        nodes: Sorted, (n,).
        x, held: Their rows, and masks of the columns that are left alone, (n, 1, D).
    """

    columns: Columns
    nodes: np.ndarray
    x: Tensor
    limits: Limits | None
    held: Tensor | None

    def feasible(self, places: np.ndarray) -> FeasibleSet:
        x, limits = self.x[places], self.limits
        if limits is not None:
            limits = limits._replace(
                low=x.where(x < limits.low, limits.low), high=x.where(x > limits.high, limits.high)
            )
        return FeasibleSet.around(self.columns, x, limits, None if self.held is None else self.held[places])

    def moves(self, stepwise: Mapping[int, Sequence[float]]) -> FeatureMoves:
        """List each feature's moves: to its bounds, its other categories, or its `stepwise` known values."""
        if not len(self.nodes):
            return NO_MOVES
        columns, feasible, x = self.columns, self.feasible(np.arange(len(self.nodes))), self.x
        ends = torch.cat([feasible.low, feasible.high], 1)
        if columns.gradual is not None:
            ends = torch.cat([ends, feasible.project(x.lerp(ends, _PART_WAY)).where(columns.gradual, x)], 1)
        wanted = (ends != x) & self.within(ends)
        if columns.categorical is not None:
            may_leave = columns.repeat(columns.total(feasible.low) == 0)
            wanted &= ~columns.categorical | ((ends == 1) & may_leave)
        wanted[..., list(stepwise)] = False
        places, _, column = wanted.nonzero(as_tuple=True)
        parts = [(places, column, ends[wanted])]
        for code, known in stepwise.items():
            rows = x.new_zeros(len(known), x.shape[2])
            rows[:, code] = values = x.new_tensor(known)
            low, own, high = (each[..., code] for each in (feasible.low, x, feasible.high))
            places, which = (
                ((low <= values) & (values <= high) & (values != own) & self.within(rows)[:, code])
                .nonzero()
                .T
            )
            parts.append((places, torch.full_like(places, code), values[which]))
        return FeatureMoves(*(torch.cat(each).numpy() for each in zip(*parts, strict=True)))

    def within(self, rows: Tensor) -> Tensor:
        """Mask the values that the request's ranges and allowed categories admit."""
        if self.limits is None:
            return torch.ones_like(rows, dtype=torch.bool)
        return ~((rows < self.limits.low) | (rows > self.limits.high))

    def left(self, moves: FeatureMoves) -> np.ndarray:
        """Find the column that each move leaves: its own, or that of the node's present category."""
        if (categorical := self.columns.categorical) is None:
            return moves.columns
        owners = self.columns.owner[moves.columns].numpy()
        present = (
            self.columns.values(self.x[:, 0]).numpy()[moves.places, owners]
            * categorical.numpy()[moves.columns]
        )
        return self.columns.owner.numpy().searchsorted(owners) + present.astype(np.int64)

    def keys(self, moves: FeatureMoves) -> np.ndarray:
        """Number each move's node and feature."""
        return feature_keys(self.nodes[moves.places], self.columns.owner.numpy()[moves.columns], self.columns)

    def settled(self, rows: RowEdits) -> RowEdits:
        """Add what follows from the rules and formulas, and take back what they bar."""
        if not (len(rows.node) and self.has_rules):
            return rows
        feasible = self.feasible(self.nodes.searchsorted(rows.node))
        return rows._replace(x=feasible.settled(feasible.obeying(rows.x.unsqueeze(1))).squeeze(1))

    def before(self, rows: RowEdits) -> Tensor:
        return self.x[self.nodes.searchsorted(rows.node), 0]

    def counts(self, rows: RowEdits, variants: int) -> np.ndarray:
        """Count each variant's changed features. One with a value outside the limits has endless changes."""
        before = self.before(rows)
        counts = self.columns.differ(rows.x, before).sum(1).double()
        counts[((rows.x != before) & ~self.within(rows.x)).any(1)] = torch.inf
        return np.bincount(rows.variant, counts.numpy(), variants)

    @property
    def has_rules(self) -> bool:
        return self.columns.rules is not None or self.columns.formulas is not None


def feature_keys(nodes: np.ndarray, features: np.ndarray, columns: Columns) -> np.ndarray:
    return nodes * len(columns.features) + features


@dataclass(frozen=True)
class Moves:
    """The moves that one search chooses from: all `links`, and then the `features`."""

    links: LinkEdits
    open: OpenNodes
    features: FeatureMoves

    @cached_property
    def order(self) -> np.ndarray:
        """Each candidate's move. The two kinds take turns, since a search stops at the first that will do."""
        return np.append(np.arange(len(self.links)), np.arange(len(self.features.places))).argsort(
            kind="stable"
        )

    @property
    def keys(self) -> np.ndarray:
        return np.append(-self.links.keys, self.open.keys(self.features))[self.order]

    def split(self, sets: np.ndarray) -> tuple[np.ndarray, RowEdits | None]:
        """Turn sets of candidates, (K, E), into sets of link edits and the rows that they change."""
        moves, count, nodes = self.order[sets], len(self.links), self.open.nodes
        links, (variant, slot) = np.where(moves < count, moves, -1), (moves >= count).nonzero()
        if not len(variant):
            return links, None
        chosen = self.features.some(which := moves[variant, slot] - count)
        keys, row = np.unique(variant * len(nodes) + chosen.places, return_inverse=True)
        variant, places = np.divmod(keys, len(nodes))
        x = self.open.x.numpy()[places, 0]
        x[row, self._left[which]] = 0
        x[row, chosen.columns] = chosen.values
        return links, self.open.settled(RowEdits(variant, nodes[places], torch.from_numpy(x)))

    @cached_property
    def _left(self) -> np.ndarray:
        return self.open.left(self.features)
