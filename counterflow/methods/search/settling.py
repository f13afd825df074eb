"""Settling: turning any row within the bounds into one that keeps every formula and `holds` rule.

Methods propose rows as if the features were independent, and the model only ever scores settled ones. So a
method steers by what its changes really come to, and needs to know nothing of expressions.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from counterflow.graphs.columns import Columns
from counterflow.graphs.formulas import Formulas
from counterflow.methods.tuning import NUDGE, SETTLING_ROUNDS, SETTLING_RUNGS, SETTLING_SWEEPS


@dataclass(frozen=True)
class Settler:
    """Settles the rows of B nodes, on the host. Its own arrays hold only the M involved columns.

    Attributes:
        grid: Each column's steps per unit, stride, resolution and scale, (4, M).
        original, start, low, high: As in `FeasibleSet`, (B, 1, M), with the bounds of a formula's column.
    """

    formulas: Formulas
    grid: np.ndarray
    original: np.ndarray
    start: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, columns: Columns, formulas: Formulas, *rows: Tensor) -> Self:
        grid = torch.stack([columns.per_step, columns.stride, columns.resolution, columns.scales.scale])
        return cls(formulas, *map(formulas.gathered, (grid, *rows)))

    def settled(self, wanted: np.ndarray, room: np.ndarray) -> np.ndarray:
        """Work out the formulas of `wanted`, (B, K, M). If a rule breaks, each column goes as far as it can.

        Args:
            room: How many of these columns may change, (B, K).
        """
        nodes, places = np.nonzero(~self.keeps(self.formulas.following(self.original, wanted), room))
        own, movers = self._only(nodes), self.formulas.movers
        values, goal, room = own.start, wanted[nodes, places, None], room[nodes, places, None]
        for mover in list(range(movers.max() + 1)) * SETTLING_SWEEPS if len(nodes) else ():
            values = own._towards(values, np.where(movers == mover, goal, values), room)
        wanted[nodes, places] = values[:, 0]
        return wanted

    def reach(self) -> Iterator[np.ndarray]:
        """Yield the bounds of a search. A column that no other can make room for is cut short."""
        movable = self.formulas.movers >= 0
        free = movable & (self.low < self.high)
        nodes, _, places = np.nonzero(free & (free.astype(int) @ self.formulas.tied == 1))
        own, moving = self._only(nodes), (np.arange(len(movable)) == places[:, None])[:, None]
        for bound in (self.low, self.high):
            end, goal = np.where(movable, bound, self.start), np.where(moving, bound[nodes], own.start)
            end[nodes, 0, places] = own._towards(own.start, goal, np.inf)[moving]
            yield end

    def keeps(self, values: np.ndarray, room: np.ndarray | float = np.inf) -> np.ndarray:
        """Test rows, (B, K, M) → (B, K). A rule that no change touches may stay broken."""
        kept = ((values >= self.low) & (values <= self.high)).all(2)
        for each in self.formulas.conditions:
            kept &= (each.value(values) != 0) | ~each.touched(self.original, values)
        return kept & ((values != self.original).sum(2) <= room)

    def chain(self, values: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Pass the `gradient` of each formula's column on to those that it reads, by finite differences."""
        nudged = values[..., None, :] + np.diag(NUDGE * self.grid[3])
        for each in reversed(self.formulas.formulas):
            with np.errstate(all="ignore"):
                rates = (each.value(nudged) - each.value(values)[..., None]) / (
                    nudged.diagonal(0, 2, 3) - values
                )
            gradient = gradient + gradient[..., each.output, None] * np.where(np.isfinite(rates), rates, 0)
            gradient[..., each.output] = 0
        return gradient

    def _only(self, nodes: np.ndarray) -> Self:
        original, start, low, high = (
            each[nodes] for each in (self.original, self.start, self.low, self.high)
        )
        return replace(self, original=original, start=start, low=low, high=high)

    def _towards(self, origin: np.ndarray, goal: np.ndarray, room: np.ndarray | float) -> np.ndarray:
        """Move from `origin`, (B, 1, M), as far towards `goal` as the rules allow, on ever finer ladders."""
        per_step, stride, resolution, _ = self.grid
        rungs, nodes, way = np.arange(SETTLING_RUNGS + 1), np.arange(len(origin)), goal - origin
        values, reached, width = origin.copy(), np.zeros(len(origin)), 1.0
        # How many of the grid's steps lie between two rungs. Below one, no finer ladder finds another value.
        steps_left = 2 * (way != 0).any((1, 2)) + abs(way * per_step).max((1, 2), initial=0)
        for _ in range(SETTLING_ROUNDS):
            if not (going := (reached < 1) & (steps_left * width > 1)).any():
                break
            width /= SETTLING_RUNGS
            shares = (reached[:, None] + rungs * width)[..., None]
            steps = (origin + shares * way) * per_step
            moved = np.where(way > 0, np.floor(steps), np.ceil(steps)) * stride / resolution
            moved = np.where(shares >= 1, goal, moved).clip(
                np.minimum(origin, goal), np.maximum(origin, goal)
            )
            best = (self.keeps(self.formulas.following(self.original, moved), room) * rungs).argmax(1) * going
            values[best > 0, 0], reached = moved[nodes, best][best > 0], shares[nodes, best, 0]
        return values
