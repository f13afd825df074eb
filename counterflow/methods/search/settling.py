"""Settling: turning any row within the bounds into one that keeps every formula and `holds` rule.

Methods propose rows as if the features were independent, and the model only ever scores settled ones. So a
method steers by what its changes really come to, and needs to know nothing of expressions.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from counterflow.graphs.columns import Columns
from counterflow.graphs.formulas import Formulas
from counterflow.methods.tuning import SETTLING_ROUNDS, SETTLING_RUNGS, SETTLING_SWEEPS


@dataclass(frozen=True)
class Settler:
    """Settles the rows of B nodes. Its own rows and bounds hold only the M involved columns, (B, 1, M)."""

    columns: Columns
    formulas: Formulas
    original: Tensor
    start: Tensor
    low: Tensor
    high: Tensor
    max_changes: Tensor | None

    def settled(self, original: Tensor, rows: Tensor) -> Tensor:
        """Work out the formulas of `rows`, (B, K, D). If a rule breaks, each column goes as far as it can."""
        involved, room = self.formulas.columns, torch.full_like(rows[..., :1], torch.inf)
        if self.max_changes is not None:
            others = rows.index_copy(-1, involved, self.original.expand(*rows.shape[:2], -1))
            room = self.max_changes - self.columns.differ(others, original).sum(2, keepdim=True)
        wanted = self.formulas.following(self.original, rows[..., involved])
        if not (kept := self._keeps(wanted, room)).all():
            values = self.start.expand_as(wanted)
            for mover in list(range(int(self.formulas.movers.max()) + 1)) * SETTLING_SWEEPS:
                goal = wanted.where((self.formulas.movers == mover) & ~kept, values)
                values = self.towards(values, goal, room)
            wanted = wanted.where(kept, values)
        return rows.index_copy(-1, involved, wanted)

    def towards(self, values: Tensor, goal: Tensor, room: Tensor) -> Tensor:
        """Move `values`, (B, K, M), as far towards `goal` as the rules allow, on ever finer ladders."""
        involved, shape = self.formulas.columns, values.shape[:2]
        per_step, stride, resolution = (
            each[involved] for each in (self.columns.per_step, self.columns.stride, self.columns.resolution)
        )
        origin, end = values.unsqueeze(2), goal.unsqueeze(2)
        rungs = torch.arange(SETTLING_RUNGS + 1, dtype=values.dtype, device=values.device).view(-1, 1)
        reached, width = values.new_zeros(*shape, 1, 1), 1.0
        going = (values != goal).any(2, keepdim=True)
        room = room.repeat_interleave(len(rungs), 1)
        for _ in range(SETTLING_ROUNDS):
            if not going.any():
                break
            width /= SETTLING_RUNGS
            shares = reached + rungs * width
            steps = (origin + shares * (end - origin)) * per_step
            rising = (steps.floor() * stride / resolution).clamp(origin, end)
            falling = (steps.ceil() * stride / resolution).clamp(end, origin)
            moved = end.where(shares >= 1, rising.where(end > origin, falling)).flatten(1, 2)
            moved = self.formulas.following(self.original, moved)
            kept = self._keeps(moved, room).view(*shape, -1, 1)
            best = (kept * rungs).argmax(2, keepdim=True)
            further = moved.view(*shape, len(rungs), -1).take_along_dim(best, 2).squeeze(2)
            values, reached = further.where(going & (best[:, :, 0] > 0), values), shares.gather(2, best)
            going &= reached[:, :, 0] < 1
        return values

    def keeps_start(self) -> Tensor:
        return self._keeps(self.start, self.start.new_full((), torch.inf))

    def _keeps(self, values: Tensor, room: Tensor) -> Tensor:
        """Test rows, (B, K, M) → (B, K, 1). A rule that no change touches may stay broken."""
        kept = ((values >= self.low) & (values <= self.high)).all(2)
        for each in self.formulas.conditions:
            kept &= (each.value(values) != 0) | ~each.touched(self.original, values)
        return kept.unsqueeze(2) & ((values != self.original).sum(2, keepdim=True) <= room)
