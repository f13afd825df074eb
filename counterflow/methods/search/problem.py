"""`SearchProblem`, the input of a method that changes features, and `Attempt`, its output."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from counterflow.methods.search.budget import Budget
from counterflow.methods.search.feasible import FeasibleSet
from counterflow.methods.search.objective import Objective
from counterflow.methods.tuning import OFF_TOPIC, ON_TOPIC_SHARE, TOLERANCE
from counterflow.models.base import FlowView, View
from counterflow.models.flow import Flow
from counterflow.models.statistics import ClassStatistics, pick

_PART_SECONDS = 0.01
_COLUMNS_A_PASS = 256
_TIE_BREAK = 1e-4


class Attempt(NamedTuple):
    """An allowed row for each node, (B, 1, D), and its slack on the goal, (B, 1)."""

    x: Tensor
    slack: Tensor

    @classmethod
    def among(cls, candidates: Tensor, slack: Tensor, chosen: Tensor) -> Self:
        """Pick each node's `chosen`, (B, 1), from its candidates, (B, K, D), and their slacks, (B, K)."""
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
        """Take `other` for the nodes whose goal is unmet here and clearly nearer there."""
        return self.replaced(~self.met & (other.met | (other.slack > self.slack + TOLERANCE)), other)


class Latent(NamedTuple):
    """The bundle's flow, whichever classifier is being explained, and the nodes' codes in it, (B, 1, W)."""

    flow: Flow
    view: FlowView
    code: Tensor


@dataclass(frozen=True)
class SearchProblem:
    """A batch of B nodes to take to their goals, with the model's view and the values that are allowed.

    Attributes:
        focus: Which nodes prefer the features that separate the classes, (B, 1, 1).
        latent: Given if the method needs the inverse.
        on_topic: Which nodes prefer adding words that suit their text, (B, 1, 1).
        retrained: The classifier is one that we train, so an answer should suit its next version too.
    """

    view: View
    feasible: FeasibleSet
    objective: Objective
    statistics: ClassStatistics
    budget: Budget
    focus: Tensor
    latent: Latent | None
    on_topic: Tensor
    retrained: bool = True

    @cached_property
    def preference(self) -> Tensor | float:
        """What each feature's edit counts for, (B, 1, F): less for adding a word that is off topic.

        The topic is the text's own, moved by the gap between the two classes'. Where classes are subjects,
        no word of the target's would otherwise suit it.
        """
        columns, x = self.feasible.columns, self.feasible.original
        if columns.topics is None or columns.words is None:
            return 1.0
        absent = columns.words & (x <= 0)
        mixtures = columns.topics.of_classes(self.statistics.feature_means, columns.scales.typical)
        shift = pick(mixtures, self.objective.target) - pick(mixtures, self.objective.rival)
        suitability = columns.topics.suitability(x, shift).masked_fill(~absent, -torch.inf)
        least = suitability.topk(math.ceil(ON_TOPIC_SHARE * x.shape[2])).values[..., -1:]
        return 1 - (1 - OFF_TOPIC) * columns.total((self.on_topic & absent & (suitability < least)).double())

    def logits(self, x: Tensor, counts: Tensor | None = None) -> Tensor:
        """Score the rows `x`, (B, K, D). Given `counts`, (B, 1), only each node's first so many matter."""
        self.budget.passes += 1
        return self.view.leading(self.feasible.settled(x), counts)

    def slack(self, x: Tensor, counts: Tensor | None = None) -> Tensor:
        """Compute the slack of the rows `x`, (B, K, D). It is -inf where a slow view ran out of time."""
        seconds, count = self.view.candidate_seconds, x.shape[1]
        if self.budget.deadline == math.inf or seconds * count <= _PART_SECONDS:
            return self.objective.slack(self.logits(x, counts))
        self.budget.passes += 1
        x, size, parts = self.feasible.settled(x), max(1, int(_PART_SECONDS / seconds)), []
        # From the end, since a line search puts there what is surest to meet the goal.
        for end in range(count, 0, -size):
            parts.append(self.objective.slack(self.view.logits(x[:, max(0, end - size) : end])))
            if end > size and self.budget.out_of_time():
                break
        slack = torch.cat(parts[::-1], 1)
        return pad(slack, (count - slack.shape[1], 0), value=-math.inf)

    def gradient(self, x: Tensor, counts: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Compute the gradient of the target's log-odds at the rows `x`, (B, K, D), and their logits."""
        if not self.view.differentiable:
            return self._slopes(x[:, :1]).expand_as(x), self.logits(x, counts)
        self.budget.passes += 1
        x = self.feasible.settled(x).detach()
        with torch.enable_grad():
            logits = self.view.leading(x.requires_grad_(), counts)
            (gradient,) = torch.autograd.grad(self.objective.odds(logits).sum(), x)
        return self.feasible.chained(x, gradient.nan_to_num()), logits.detach()

    def _slopes(self, x: Tensor) -> Tensor:
        """Estimate a missing gradient at `x`, (B, 1, D), by trying each column at both its bounds.

        A tree is level in most columns until several have moved. There the classes' means decide, faintly.
        """
        objective, ends = self.objective, torch.cat([self.feasible.low, self.feasible.high], 1)
        here, steps, gains = objective.odds(self.logits(x)), ends - x, torch.zeros_like(ends)
        moves = (steps != 0).any(0).nonzero()
        for first in range(0, len(moves), _COLUMNS_A_PASS):
            if first and self.budget.out_of_time():
                break
            side, column = moves[first : first + _COLUMNS_A_PASS].T
            rows = x.repeat(1, len(column), 1)
            rows[:, torch.arange(len(column), device=x.device), column] = ends[:, side, column]
            gains[:, side, column] = (objective.odds(self.logits(rows)) - here).double()
        gain, side = gains.masked_fill(steps == 0, -torch.inf).max(1, keepdim=True)
        means, scale = self.statistics.feature_means, self.feasible.columns.scales.scale
        faint = _TIE_BREAK * (pick(means, objective.target) - pick(means, objective.rival)) / scale.square()
        return (gain / steps.gather(1, side)).where(gain.isfinite() & (gain != 0), faint)
