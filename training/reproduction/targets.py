"""Focused ECINN beside the four published figures, at one `w` for each σ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from training.reproduction.means import select
from training.reproduction.ours import method_name
from training.reproduction.published import PUBLISHED
from training.reproduction.runs import Result

FOCUSED = method_name("conditional", focus=True)
CONVINCING = PUBLISHED["ECINN", 2.0]

Side = Literal["≥", "≤"]

_BETTER: dict[str, Side] = {"tp": "≥", "fp": "≤", "magnitude": "≤", "irrelevant": "≤"}


@dataclass(frozen=True)
class Target:
    """A published figure, `bound`, beside ours."""

    subject: str
    metric: str
    side: Side
    bound: float
    measured: float

    @property
    def met(self) -> bool:
        return self.measured >= self.bound if self.side == "≥" else self.measured <= self.bound


def choose_w(answers: Sequence[Result]) -> float:
    """Choose the largest `w` that changes a node no more than the thesis does. It needs no ground truth."""
    allowed = [row["w"] for row in answers if row["magnitude"] <= CONVINCING["magnitude"]]
    return max(allowed, default=min(row["w"] for row in answers))


def judge(chosen: Mapping[float, float], answers: Sequence[Result]) -> list[Target]:
    """Compare the means over seeds, `answers`, with the published figures, at each σ's `chosen` w."""
    return [
        Target(f"Focused ECINN, σ = {sigma}, w = {w:g}", metric, side, CONVINCING[metric], row[metric])
        for sigma, w in chosen.items()
        for row in select(answers, method=FOCUSED, sigma=sigma, w=w)
        for metric, side in _BETTER.items()
    ]
