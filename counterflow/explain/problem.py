"""What an explainer is given, and what it gives back."""

from dataclasses import dataclass
from time import monotonic
from typing import Generic, NamedTuple, Self, TypeVar

import torch
from torch import Tensor

from counterflow.explain.box import Box
from counterflow.explain.goal import TOLERANCE, Goal
from counterflow.explain.statistics import ClassStatistics
from counterflow.views.base import View

ViewT = TypeVar("ViewT", bound=View, covariant=True)


class Effort:
    """Counts one search's model passes, and says when it must stop."""

    def __init__(self, deadline: float | None = None) -> None:
        self.passes = 0
        self.ran_out = False
        self._deadline = deadline
        self._last_asked = monotonic()
        self._longest_step = 0.0

    def out_of_time(self) -> bool:
        """Whether one more step as long as the longest yet, and the final check, would pass the deadline."""
        now = monotonic()
        self._longest_step, self._last_asked = max(self._longest_step, now - self._last_asked), now
        self.ran_out |= self._deadline is not None and now + 1.5 * self._longest_step >= self._deadline
        return self.ran_out


class Attempt(NamedTuple):
    """An allowed row for each node, (B, 1, D), and its slack on the goal, (B, 1)."""

    x: Tensor
    slack: Tensor

    @classmethod
    def among(cls, candidates: Tensor, slack: Tensor, chosen: Tensor) -> Self:
        """Each node's `chosen`, (B, 1), of its candidates, (B, K, D), and their slacks, (B, K)."""
        nodes, count, width = candidates.shape
        places = chosen.squeeze(1) + torch.arange(0, nodes * count, count, device=chosen.device)
        rows = candidates.reshape(-1, width).index_select(0, places)
        return cls(rows.unsqueeze(1), slack.take(places).unsqueeze(1))

    @property
    def met(self) -> Tensor:
        return self.slack >= -TOLERANCE

    def replaced(self, where: Tensor, other: Self) -> Self:
        return type(self)(other.x.where(where.unsqueeze(2), self.x), other.slack.where(where, self.slack))

    def improved(self, other: Self) -> Self:
        """`other` for the nodes whose goal is unmet here and clearly nearer there."""
        return self.replaced(~self.met & (other.met | (other.slack > self.slack + TOLERANCE)), other)


@dataclass(frozen=True)
class Problem(Generic[ViewT]):
    """B nodes to take to their goals."""

    view: ViewT
    box: Box
    goal: Goal
    statistics: ClassStatistics
    effort: Effort

    def logits(self, x: Tensor) -> Tensor:
        self.effort.passes += 1
        return self.view.logits(x)

    def slack(self, x: Tensor) -> Tensor:
        return self.goal.slack(self.logits(x))

    def gradient(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient of the target's log-odds at each of the rows `x`, (B, K, D), and their logits."""
        with torch.enable_grad():
            x = x.detach().requires_grad_()
            logits = self.logits(x)
            (gradient,) = torch.autograd.grad(self.goal.odds(logits).sum(), x)
        return gradient, logits.detach()
