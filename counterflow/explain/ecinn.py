"""ECINN: move the latent code towards the target's mean, and decode.

See Hvilshøj, Iosifidis and Assent, "ECINN: Efficient Counterfactuals from Invertible Neural Networks".
The decoded row seldom holds allowed values, and the graph flow's inverse moves the neighbours too. So it
gives only the direction here, and how far to go is found on allowed rows, through the model.
Shapes are fixed and nothing waits for the device.
"""

import torch
from torch import Tensor

from counterflow.explain.ladder import climb, doubling, prefixes
from counterflow.explain.problem import Attempt, Problem
from counterflow.explain.statistics import pick
from counterflow.models.flow import Flow
from counterflow.views.base import FlowView

_STANDARD_ERRORS = 3.3
_LONGEST_STEP = 20.0
_MULTIPLES = (0.0, 0.9, 1.3, 1.9, 2.8, 4.5, 9.0, 30.0)
_WIDE_MULTIPLES = (*_MULTIPLES, 100.0, 1_000.0)
_USUAL_WORDS = 128


def latent_direction(problem: Problem[FlowView], flow: Flow, focus: Tensor) -> Tensor:
    """m_target - m_rival, (B, W).

    The conditional flow scales each number by its spread among nodes of like context, so the mean codes,
    each made in its own class's contexts, decode to a lopsided shift. With focus, m is therefore the code
    of the class's mean row in this node's context. Words are ranked, not shifted, and gain nothing by it.
    """
    goal, statistics = problem.goal, problem.statistics
    means = statistics.latent_means
    direction = means.index_select(0, goal.target) - means.index_select(0, goal.rival)
    if flow.kind != "conditional" or problem.box.columns.mostly_words:
        return direction
    problem.effort.passes += 1
    rows = torch.cat([pick(statistics.feature_means, each) for each in (goal.target, goal.rival)], 1)
    target, rival = problem.view.encode(rows).z.unbind(1)
    return (target - rival).where(focus.view(-1, 1), direction)


def decoded_shift(problem: Problem[FlowView], flow: Flow, z: Tensor, direction: Tensor) -> Tensor:
    """f⁻¹(z + α·direction) - x, (B, 1, D), for the least α that beats all classes by the margin."""
    goal = problem.goal
    # Logits are linear in α. A class on which the target gains nothing cannot set it.
    rates = direction.mm(flow.means.T)
    gains = rates.gather(1, goal.target.unsqueeze(1)) - rates
    needed = goal.margin if goal.log_odds is None else goal.margin.maximum(goal.log_odds.float())
    steps = ((needed - goal.lead) / gains).masked_fill_(gains <= 0, 0)
    alpha = (steps.amax(1, keepdim=True) * flow.temperature).clamp_(0.01, _LONGEST_STEP)
    problem.effort.passes += 1
    return problem.view.decode(z + (alpha * direction).unsqueeze(1)) - problem.box.original


def focus_weights(problem: Problem) -> Tensor:
    """How much of its shift each column keeps, from 0 to 1, (B, 1, D).

    None where the two classes' means do not differ significantly. Elsewhere, the share of the way from
    the rival's mean to the target's that the node still has to go.
    """
    goal, statistics = problem.goal, problem.statistics
    aim = pick(statistics.feature_means, goal.target)
    gap = aim - pick(statistics.feature_means, goal.rival)
    noise = pick(statistics.squared_errors, goal.target) + pick(statistics.squared_errors, goal.rival)
    return (
        ((aim - problem.box.start) / gap)
        .clamp_(0, 1)
        .masked_fill_(gap * gap <= _STANDARD_ERRORS**2 * noise, 0)
    )


def ecinn(problem: Problem, shift: Tensor, focus: Tensor) -> Attempt:
    """The fixed-cost answer. `focus`, (B, 1, 1), says which nodes prefer the separating features."""
    weights = focus_weights(problem).where(focus, 1.0)
    if problem.box.columns.mostly_words:
        return _whole_words(problem, shift, weights > 0, _USUAL_WORDS)
    return _scaled(problem, shift * weights, _MULTIPLES)


def topped_up(problem: Problem, attempt: Attempt) -> Attempt:
    """Where `attempt` has the target's class but not the whole margin, a short step along the gradient.

    What is left is mostly a third class, on which the latent direction gains nothing. Starting again on
    all features would then go far beyond what is needed.
    """
    box = problem.box
    nearly = ~attempt.met & (attempt.slack + problem.goal.margin > 0)
    if box.columns.mostly_words or not nearly.any():
        return attempt
    gradient, _ = problem.gradient(attempt.x)
    step = gradient * box.columns.scales.scale.square() * box.has_room(attempt.x, gradient)
    step = box.affordable(attempt.x, attempt.x + step, box.columns.total(step * gradient)) - attempt.x
    step = step * (-attempt.slack / (step * gradient).sum(2).clamp(min=1e-30)).unsqueeze(2)
    further = climb(problem, lambda steps: box.project(attempt.x + steps.unsqueeze(2) * step), _MULTIPLES)
    return attempt.replaced(nearly & further.met, further)


def widened(problem: Problem, shift: Tensor) -> Attempt:
    """The answer on all features, going as far as the bounds allow."""
    if problem.box.columns.mostly_words:
        return _whole_words(problem, shift, shift != 0, len(problem.box.columns.features))
    return _scaled(problem, shift, _WIDE_MULTIPLES)


def _scaled(problem: Problem, shift: Tensor, multiples: tuple[float, ...]) -> Attempt:
    box = problem.box
    if box.max_changes is not None:
        worth = _worth(problem, shift, box.furthest(shift))
        shift = box.affordable(box.start, box.start + shift, worth) - box.start
    return climb(problem, lambda steps: box.project(box.start.addcmul(steps.unsqueeze(2), shift)), multiples)


def _whole_words(problem: Problem, shift: Tensor, preferred: Tensor, most: int) -> Attempt:
    """The shift nudges every word by a fraction. Instead, add or drop those that it moves most."""
    box = problem.box
    edited = box.furthest(shift)
    if box.columns.gradual is not None:
        edited = box.project(box.start + 2 * shift).where(box.columns.gradual, edited)
    worth = _worth(problem, shift.where(preferred, shift * 1e-6), edited)
    most = min(most, len(box.columns.features))
    return climb(problem, prefixes(problem, box.start, edited, worth, most), doubling(most))


def _worth(problem: Problem, shift: Tensor, edited: Tensor) -> Tensor:
    """How far each feature's edit goes along the shift, in the model's units, (B, 1, F)."""
    columns = problem.box.columns
    return columns.total(shift * (edited - problem.box.start) / columns.scales.scale.square())
