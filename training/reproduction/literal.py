"""ECINN and Wachter's method as Ohly's thesis writes them down.

Nothing is clipped, rounded, corrected or checked, so an answer may be invalid, or hold values that no
node can have. It is for comparing with the literature.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from counterflow.models.base import FlowView
from counterflow.models.flow import Flow
from counterflow.models.statistics import pick

Scorer = Callable[[Tensor], Callable[[Tensor], Tensor]]
"""For some nodes, (B,), the map from their rows, (B, 1, D), to class scores, (B, 1, C)."""

_ROUNDING = 1e-3
_SHRINK_AT = 0.75


class RawAnswers(NamedTuple):
    """Rows, (B, K, D), and whether each reached its target by the method's own account, (B, K)."""

    x: Tensor
    found: Tensor


@dataclass(frozen=True, kw_only=True)
class Descent:
    """The settings of Wachter's method. The defaults are the thesis's, in its equation 3.21.

    Attributes:
        first_weight: λ, which weighs the cross-entropy and is multiplied by `growth` after each step.
        distance_weight: The factor on Σ|x' - x| / MAD.
    """

    optimiser: type[torch.optim.SGD | torch.optim.Adam] = torch.optim.SGD
    rate: float = 0.1
    first_weight: float = 0.01
    growth: float = 1.01
    distance_weight: float = 1.0
    steps: int = 300


def literal_ecinn(
    view: FlowView, flow: Flow, latent_means: Tensor, x: Tensor, target: Tensor, w: Tensor
) -> RawAnswers:
    """Run ECINN: f⁻¹(z + w·α₀·(m_q - m_p)), where α₀ reaches the boundary from predicted class p to q.

    `found` says that the shifted code is classed as q, or lies on its boundary.

    Args:
        latent_means: Each class's mean code m, (C, W).
        x: The nodes' rows, (B, 1, D).
        target: q, (B,), which must differ from p.
        w: Multiples of α₀, (K,).
    """
    start = view.encode(x)
    logits, q = start.logits.squeeze(1), target.unsqueeze(1)
    p = logits.argmax(1)
    direction = pick(latent_means, target) - pick(latent_means, p)
    rates = direction.squeeze(1) @ flow.means.T / flow.temperature
    lead, gains = logits.gather(1, q) - logits, rates.gather(1, q) - rates
    alpha = (w * (-lead / gains).gather(1, p.unsqueeze(1))).unsqueeze(2)
    margin = (lead.unsqueeze(1) + alpha * gains.unsqueeze(1)).amin(2)
    return RawAnswers(view.decode(start.z + alpha * direction), margin >= -_ROUNDING)


def literal_wachter(
    scorer: Scorer, nodes: Tensor, x: Tensor, target: Tensor, mad: Tensor, descent: Descent
) -> RawAnswers:
    """Descend from the rows `x`, (B, 1, D), until each is classed as its `target`, or the steps run out."""
    moving = x.clone().requires_grad_()
    optimiser = descent.optimiser([moving], lr=descent.rate)
    answers, found = x.clone(), torch.zeros_like(target, dtype=torch.bool)
    live, score = torch.arange(len(nodes), device=nodes.device), scorer(nodes)
    for step in range(descent.steps + 1):
        with torch.enable_grad():
            rows = moving[live]
            scores = score(rows).squeeze(1)
            task = cross_entropy(scores, target[live], reduction="sum")
            distance = ((rows - x[live]).abs() / mad).sum()
            loss = descent.first_weight * descent.growth**step * task + descent.distance_weight * distance
        searching = ~found[live]
        answers[live[searching]] = rows.detach()[searching]
        found[live] |= scores.argmax(1) == target[live]
        if found.all() or step == descent.steps:
            break
        (moving.grad,) = torch.autograd.grad(loss, moving)
        optimiser.step()
        # A view costs several steps to build, so finished rows are dropped a good many at a time.
        if (~found).sum() <= _SHRINK_AT * len(live):
            live = (~found).nonzero().squeeze(1)
            score = scorer(nodes[live])
    return RawAnswers(answers, found.unsqueeze(1))


def negative_distances(view: FlowView, flow: Flow, x: Tensor) -> Tensor:
    """Return the thesis's class scores for Wachter's method on a flow: -|z - μ|, (B, K, C)."""
    return -(view.encode(x).z.unsqueeze(2) - flow.means).norm(dim=3)
