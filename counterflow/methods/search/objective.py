"""What an answer must reach. `w` is defined by the margin, so that it means the same for every method."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import torch
from torch import Tensor

from counterflow.methods.tuning import LEAST_MARGIN, TOLERANCE

NARROW_MARGIN = 3 * TOLERANCE
"""The ε of answers that are judged by their count of whole edits, where a wider one would cost an edit."""


@dataclass(frozen=True)
class Objective:
    """With margin = the target's logit - the highest other: margin ≥ max((w - 1) · deficit, least, ε).

    Attributes:
        target: The class to reach, (B,).
        rival: The strongest other class at the start, (B,).
        lead: The target's logit less each class's, at the start, (B, C).
        margin: The margin to reach, (B, 1).
        log_odds: The target's least log-odds, (B, 1), if any node has a least probability.
    """

    target: Tensor
    rival: Tensor
    lead: Tensor
    margin: Tensor
    log_odds: Tensor | None
    _hide_target: Tensor

    @classmethod
    def of(
        cls,
        logits: Tensor,
        target: Tensor,
        w: Tensor,
        least: Tensor,
        min_probability: Tensor | None = None,
        epsilon: float = LEAST_MARGIN,
    ) -> Self:
        """The goal from the starting `logits`, (B, C). A target of -1 means the runner-up."""
        hiding = _hiding(logits.shape[1], logits.device)
        runner_up = (logits + hiding.index_select(0, logits.argmax(1))).argmax(1)
        target = target.where(target >= 0, runner_up)
        hide = hiding.index_select(0, target)
        own, others = logits.gather(1, target.unsqueeze(1)), logits + hide
        deficit = others.amax(1, keepdim=True) - own
        needed = ((w - 1).unsqueeze(1) * deficit).maximum(least.unsqueeze(1)).clamp_(min=epsilon)
        log_odds = None if min_probability is None else min_probability.logit().unsqueeze(1) + 2 * TOLERANCE
        return cls(target, others.argmax(1), own - logits, needed, log_odds, hide.unsqueeze(1))

    def odds(self, logits: Tensor) -> Tensor:
        """The target's log-odds, a smooth stand-in for the margin: (B, K, C) → (B, K)."""
        return self._own(logits) - (logits + self._hide_target).logsumexp(2)

    def slack(self, logits: Tensor) -> Tensor:
        """How far past the goal each candidate is, in logits: (B, K, C) → (B, K)."""
        slack = self._own(logits) - (logits + self._hide_target).amax(2) - self.margin
        return slack if self.log_odds is None else slack.minimum((self.odds(logits) - self.log_odds).float())

    def _own(self, logits: Tensor) -> Tensor:
        return logits.gather(2, self.target.view(-1, 1, 1).expand(-1, logits.shape[1], 1)).squeeze(2)


@cache
def _hiding(classes: int, device: torch.device) -> Tensor:
    """Row c, added to logits, takes class c out of a maximum: (C, C)."""
    with torch.inference_mode(False):
        return torch.full((classes,), -torch.inf, device=device).diag()
