"""`Task`, what a model's scores mean, and `Readout`, which turns them into a decision for one request."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

import torch
from torch import Tensor

from counterflow.profile import Profile

TaskKind = Literal["classes", "labels", "value"]
LABEL_CLASSES = ("off", "on")
PAIR_CLASSES = ("unlinked", "linked")
RANGE_CLASSES = ("below", "within", "above")
"""A range of values splits the line into these, so that the methods can aim at it as they do at a class."""
WITHIN = 1
RANK = 1
"""Where a pair's rank is among the scores for a goal of rank."""

_AT_THRESHOLD = 1e-6
"""Log-odds this close below a threshold are at it: float32 holds neither of them more exactly."""
_SPREADS = 4
"""How many logits one standard deviation of a value counts for. Margins and tolerances are in logits."""


class Readout(NamedTuple):
    """The way from a model's scores, (…, outputs), to logits of classes, (…, C).

    Attributes:
        output: The one output that is read: a label's logit, or a value. None reads each as a class's logit.
        span: For a value: the least and the greatest that are wanted, and the distance that is one logit.
        threshold: A class, and the log-odds from which it is decided on.
        ranked: `span` is of a pair's ranks. The scores are then the `output` by which it is ranked, its
            rank, and the three logits.
    """

    output: int | None = None
    span: tuple[float, float, float] | None = None
    threshold: tuple[int, float] | None = None
    ranked: bool = False

    def value(self, scores: Any) -> Any:
        """Read the value that a `span` is about, or the score behind a rank. Outputs are the first axis."""
        return scores[0 if self.ranked else self.output]

    def logits(self, scores: Tensor) -> Tensor:
        """Return the logits whose softmax gives the classes' probabilities."""
        if self.output is None:
            return scores
        if self.ranked:
            return scores[..., RANK + 1 :]
        own = scores[..., self.output]
        if self.span is None:
            return torch.stack([torch.zeros_like(own), own], -1)
        (low, high, unit), value = self.span, own.double()
        # The least tilt puts a value that is just at an end inside the range.
        return torch.stack(
            [(low - value) / unit, torch.full_like(value, 1e-30), (value - high) / unit], -1
        ).to(own)

    def votes(self, scores: Tensor) -> Tensor:
        """Return logits whose largest is the decision. A thresholded class leads by its spare log-odds."""
        logits = self.logits(scores)
        if self.threshold is None:
            return logits
        gated, least = self.threshold
        is_gated = torch.arange(logits.shape[-1], device=logits.device) == gated
        others = logits.masked_fill(is_gated, -torch.inf)
        shift = others.amax(-1, keepdim=True) - others.logsumexp(-1, keepdim=True) - least
        return logits + is_gated * shift


class Task(NamedTuple):
    """What a model decides: one of several classes, whether each label is on, or a value.

    Attributes:
        outputs: For labels and values, each output's name.
        spreads: For values, each output's standard deviation over the graph's nodes.
        threshold: The desired class is decided on at this probability or more, and never below it.
        desired: The class that a request aims at by default.
    """

    kind: TaskKind = "classes"
    outputs: tuple[str, ...] = ()
    spreads: tuple[float, ...] = ()
    threshold: float | None = None
    desired: int | None = None

    def deciding(self, profile: Profile, classes: Sequence[str]) -> Self:
        """Return the task with the decision that a checked profile declares."""
        desired = None if profile.desired is None else classes.index(profile.desired)
        return self._replace(threshold=profile.threshold, desired=desired)

    @property
    def gated(self) -> int:
        """The class that a threshold is for. A single output's, such as a label's, is for its "on"."""
        return 1 if self.desired is None else self.desired

    def label(self, readout: Readout | None) -> str | None:
        """Name the output that a readout reads, unless there is no choice and the user gave it no name."""
        return (
            None
            if readout is None or readout.output is None or list(self.outputs) in ([], ["0"])
            else self.outputs[readout.output]
        )

    def readout(self, output: int = 0, low: float = -math.inf, high: float = math.inf) -> Readout | None:
        """Make the readout of one output and range of values. None means that the largest score decides."""
        if self.kind == "value":
            return Readout(output, (low, high, min(self.spreads[output] or 1.0, high - low) / _SPREADS))
        threshold = (self.gated, math.log(t / (1 - t)) - _AT_THRESHOLD) if (t := self.threshold) else None
        if self.kind == "labels":
            return Readout(output, None, threshold)
        return threshold and Readout(threshold=threshold)
