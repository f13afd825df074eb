"""The objective that searches optimise. `w` is defined by the margin, to mean the same in all methods."""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import torch
from torch import Tensor

from counterflow.methods.tuning import LEAST_MARGIN, TOLERANCE
from counterflow.models.task import Readout

NARROW_MARGIN = 3 * TOLERANCE
"""The ε for answers that are judged by their count of whole edits, where a wider one would cost an edit."""


@dataclass(frozen=True)
class Objective:
    """A batch's goals as tensors: reach margin ≥ max((w - 1) · deficit, least, ε).

    The margin is the target's logit less the highest other, and the deficit is minus the starting margin.
    A candidate's slack is how many logits past the objective it is, and is negative if it falls short.

    Attributes:
        target: The class to reach, (B,).
        rival: The strongest other class at the start, (B,).
        lead: The target's logit less each class's, at the start, (B, C).
        margin: The margin to reach, (B, 1).
        log_odds: The target's least log-odds, (B, 1), if any node has a least probability.
        readout: Turns the model's scores into these logits, unless they are such already.
    """

    target: Tensor
    rival: Tensor
    lead: Tensor
    margin: Tensor
    log_odds: Tensor | None
    _hide_target: Tensor
    readout: Readout | None = None

    @classmethod
    def of(
        cls,
        scores: Tensor,
        target: Tensor,
        w: Tensor,
        least: Tensor,
        min_probability: Tensor | None = None,
        epsilon: float = LEAST_MARGIN,
        readout: Readout | None = None,
    ) -> Self:
        """Build the objective from the starting `scores`, (B, C). A target of -1 means the runner-up."""
        logits = readout.votes(scores) if readout else scores
        hiding = _hiding(logits.shape[1], logits.device)
        runner_up = (logits + hiding.index_select(0, logits.argmax(1))).argmax(1)
        target = target.where(target >= 0, runner_up)
        hide = hiding.index_select(0, target)
        own, others = logits.gather(1, target.unsqueeze(1)), logits + hide
        deficit = others.amax(1, keepdim=True) - own
        needed = ((w - 1).unsqueeze(1) * deficit).maximum(least.unsqueeze(1)).clamp_(min=epsilon)
        log_odds = None if min_probability is None else min_probability.logit().unsqueeze(1) + 2 * TOLERANCE
        return cls(target, others.argmax(1), own - logits, needed, log_odds, hide.unsqueeze(1), readout)

    def near_end(self) -> Self | None:
        """For a range with two ends, return the objective of passing just the end on the rival's side."""
        if not (self.readout and self.readout.span and all(map(math.isfinite, self.readout.span))):
            return None
        only_rival = torch.full_like(self._hide_target, -torch.inf).scatter_(2, self.rival.view(-1, 1, 1), 0)
        return replace(self, _hide_target=only_rival)

    def odds(self, scores: Tensor) -> Tensor:
        """Return the target's log-odds, a smooth stand-in for the margin: (B, K, C) → (B, K)."""
        logits = self.readout.logits(scores) if self.readout else scores
        return self._own(logits) - (logits + self._hide_target).logsumexp(2)

    def slack(self, scores: Tensor) -> Tensor:
        """Return how many logits past the objective each candidate is: (B, K, C) → (B, K)."""
        logits = self.readout.votes(scores) if self.readout else scores
        slack = self._own(logits) - (logits + self._hide_target).amax(2) - self.margin
        return slack if self.log_odds is None else slack.minimum((self.odds(scores) - self.log_odds).float())

    def _own(self, logits: Tensor) -> Tensor:
        return logits.gather(2, self.target.view(-1, 1, 1).expand(-1, logits.shape[1], 1)).squeeze(2)


@cache
def _hiding(classes: int, device: torch.device) -> Tensor:
    """Return a (C, C) mask whose row c, added to logits, takes class c out of a maximum."""
    with torch.inference_mode(False):
        return torch.full((classes,), -torch.inf, device=device).diag()
