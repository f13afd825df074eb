"""The optimisation loops that all classifiers share."""

from collections.abc import Callable, Iterator, Mapping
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
_CHECKS, _AVERAGED_CHECKS = 10, 20
_LEAST_STEPS_BETWEEN_CHECKS = 10
_PATIENCE = 3
"""How many checks in a row may bring no gain."""
_RECENCY = 3
"""Step s joins the average with a weight of this over s, so the average spans about the last third."""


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
    """A frozen model, with the logits that it gives the validation nodes, on the host.

    Attributes:
        refitted: The model has learnt from those nodes too. The logits are then its pilot's, which had not.
    """

    model: GraphModule
    validation_logits: np.ndarray
    refitted: bool = False


def optimise(
    model: GraphModule, optimiser: torch.optim.Optimizer, objective: Objective, steps: int, progress: Progress
) -> Fitted:
    """Train `model`, and leave it frozen with the weights that did best on the validation nodes."""
    best, best_state = (-np.inf, -np.inf), deepcopy(model.state_dict())
    for step in _descend(model, optimiser, objective, steps):
        if step == steps or step % max(_LEAST_STEPS_BETWEEN_CHECKS, steps // _CHECKS) == 0:
            score = _score(model, objective)
            if score > best:
                best, best_state = score, deepcopy(model.state_dict())
        progress(objective.name, step, steps)
    _freeze(model, best_state)
    return Fitted(model, objective.validate()[0].cpu().numpy())


def optimise_averaged(
    model: GraphModule,
    optimiser: torch.optim.Optimizer,
    objective: Objective,
    steps: int,
    progress: Progress,
    stop: int | None = None,
) -> int:
    """Train `model`, and leave it frozen with an average of its recent weights. Return their last step.

    Averaging takes out the noise of the last few batches, which no retraining shares.

    Args:
        stop: The step at which to end. Without it, training ends once validation has stopped improving.
    """
    weights, average = model.state_dict(), deepcopy(model.state_dict())
    best, best_state, best_step = (-np.inf, -np.inf), deepcopy(average), steps
    between = max(_LEAST_STEPS_BETWEEN_CHECKS, steps // _AVERAGED_CHECKS)
    for step in _descend(model, optimiser, objective, steps):
        for name, tensor in weights.items():
            average[name].lerp_(tensor, min(1.0, _RECENCY / step))
        progress(objective.name, step, stop or steps)
        if step == stop:
            best_state, best_step = average, step
            break
        if stop is None and (step == steps or step % between == 0):
            latest = deepcopy(weights)
            model.load_state_dict(average)
            if (score := _score(model, objective)) > best:
                best, best_state, best_step = score, deepcopy(average), step
            model.load_state_dict(latest)
            if step >= best_step + _PATIENCE * between:
                progress(objective.name, steps, steps)
                break
    _freeze(model, best_state)
    return best_step


def _descend(
    model: GraphModule, optimiser: torch.optim.Optimizer, objective: Objective, steps: int
) -> Iterator[int]:
    """Take gradient steps, and yield the count after each."""
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for step in range(1, steps + 1):
        model.train()
        optimiser.zero_grad()
        objective.loss().backward()
        if nn.utils.clip_grad_norm_(model.parameters(), _GRADIENT_NORM).isfinite():
            optimiser.step()
            schedule.step()
        yield step


@torch.no_grad()
def _score(model: GraphModule, objective: Objective) -> tuple[float, float]:
    model.eval()
    (logits, loss), labels = objective.validate(), objective.validation_labels
    return 0 if labels is None else macro_f1(labels, logits.argmax(1).cpu().numpy()), -loss.item()


def _freeze(model: GraphModule, weights: Mapping[str, Tensor]) -> None:
    model.load_state_dict(weights)
    model.eval().requires_grad_(False)
