"""The optimisation loop that all classifiers share."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from counterflow.models.module import GraphModule
from counterflow.render.terminal import Progress
from training.metrics import macro_f1

_GRADIENT_NORM = 5.0
_CHECKS = 10
_LEAST_STEPS_BETWEEN_CHECKS = 10


@dataclass(frozen=True)
class Objective:
    """What to optimise: a fresh batch's `loss`, and `validate` for the validation logits and loss.

    Attributes:
        validation_labels: With them, checkpoints are compared by macro F1 first. Without, by loss alone.
    """

    name: str
    loss: Callable[[], Tensor]
    validate: Callable[[], tuple[Tensor, Tensor]]
    validation_labels: np.ndarray | None = None


class Fitted(NamedTuple):
    """A frozen model, with the logits that it gives the validation nodes, on the host."""

    model: GraphModule
    validation_logits: np.ndarray


def optimise(
    model: GraphModule, optimiser: torch.optim.Optimizer, objective: Objective, steps: int, progress: Progress
) -> Fitted:
    """Train `model`, and leave it frozen with the weights that did best on the validation nodes."""
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    best, best_state = (-np.inf, -np.inf), deepcopy(model.state_dict())
    for step in range(1, steps + 1):
        model.train()
        optimiser.zero_grad()
        objective.loss().backward()
        if nn.utils.clip_grad_norm_(model.parameters(), _GRADIENT_NORM).isfinite():
            optimiser.step()
            schedule.step()
        if step == steps or step % max(_LEAST_STEPS_BETWEEN_CHECKS, steps // _CHECKS) == 0:
            with torch.no_grad():
                model.eval()
                logits, loss = objective.validate()
            labels = objective.validation_labels
            score = 0 if labels is None else macro_f1(labels, logits.argmax(1).cpu().numpy()), -loss.item()
            if score > best:
                best, best_state = score, deepcopy(model.state_dict())
        progress(objective.name, step, steps)
    model.load_state_dict(best_state)
    model.eval().requires_grad_(False)
    return Fitted(model, objective.validate()[0].cpu().numpy())
