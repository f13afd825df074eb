"""ECINN: move the latent code towards the target's mean, and decode.

See Hvilshøj, Iosifidis and Assent, "ECINN: Efficient Counterfactuals from Invertible Neural Networks".
The decoded row seldom holds allowed values, and the graph flow's inverse moves the neighbours too. So it
gives only the direction here, and how far to go is found on allowed rows, through the model. That
model need not be the flow: the flow proposes, and any classifier can judge.
"""

from collections.abc import Mapping
from typing import ClassVar, cast

import torch
from torch import Tensor

from counterflow.methods.base import HeadStart, QuickExplainer
from counterflow.methods.registry import register_explainer
from counterflow.methods.search.line_search import doubling, line_search, prefixes
from counterflow.methods.search.problem import Attempt, Latent, SearchProblem
from counterflow.methods.sparse import sparse
from counterflow.methods.tuning import (
    BAND,
    LONGEST_STEP,
    MULTIPLES,
    NARROWER,
    OUT_OF_FOCUS,
    OUT_OF_FOCUS_ON_TOPIC,
    SHORTEST_STEP,
    STANDARD_ERRORS,
    USUAL_WORDS,
    WIDE_MULTIPLES,
)
from counterflow.models.base import Encoding
from counterflow.models.statistics import pick
from counterflow.support.cost import Cost


@register_explainer(rank=10)
class Ecinn(QuickExplainer):
    name = "ecinn"
    label = "ECINN"
    description = "Moves through the flow's latent space"
    cost = Cost.QUICK
    needs_inverse = True
    thorough = True
    variants: ClassVar[Mapping[str, Mapping[str, object]]] = {"no focus": {"focus": False}}

    def default_w(self, mostly_words: bool) -> float:
        return 1.0 if mostly_words else 2.0

    def quick(self, problem: SearchProblem) -> HeadStart:
        shift = decoded_shift(problem, latent_direction(problem))
        weights = focus_weights(problem).where(problem.focus, 1.0)
        if problem.feasible.columns.mostly_words:
            return HeadStart(_whole_words(problem, shift, weights > 0, USUAL_WORDS), shift)
        return HeadStart(_scaled(problem, shift * weights, MULTIPLES), shift)

    def resume(self, problem: SearchProblem, start: HeadStart) -> Attempt:
        """Top up along the gradient, then try all features, and then `sparse`, until the goal is met."""
        attempt = start.attempt
        for only_changed in (True, False):
            if not attempt.met.all() and not problem.budget.out_of_time():
                attempt = topped_up(problem, attempt, only_changed=only_changed)
        for further in (lambda: widened(problem, start.direction), lambda: sparse(problem)):
            if not attempt.met.all() and not problem.budget.out_of_time():
                attempt = attempt.improved(further())
        return attempt

    def influence(self, problem: SearchProblem, x: Tensor, end: Encoding | None) -> Tensor:
        """Split the margin's gain into one term for each coordinate of the code, in which it is linear."""
        (flow, _, code), objective = cast(Latent, problem.latent), problem.objective
        means = flow.means
        terms = (cast(Encoding, end).z - code) * (
            pick(means, objective.target) - pick(means, objective.rival)
        )
        return terms[..., : x.shape[2]]


def latent_direction(problem: SearchProblem) -> Tensor:
    """Compute the direction in latent space, m_target - m_rival, (B, W).

    m is a class's mean code. But the conditional flow scales a number differently in each context, and a
    class's mean code was made in its own members' contexts. Decoded in this node's, it moves some numbers
    too far and others too little. So with focus, m is the code that the class's mean row gets in this
    node's context. Words are only ranked by the shift, and do not need that.

    Words that suit a text seldom differ much between the classes' members. So on topic, m is the mixture's
    own mean μ, along which the margin rises fastest.
    """
    flow, view, _ = cast(Latent, problem.latent)
    objective = problem.objective
    statistics = problem.statistics
    means = statistics.latent_means
    direction = means.index_select(0, objective.target) - means.index_select(0, objective.rival)
    if problem.feasible.columns.topics is not None:
        steepest = pick(flow.means, objective.target) - pick(flow.means, objective.rival)
        direction = steepest.squeeze(1).where(problem.on_topic.view(-1, 1), direction)
    if not flow.conditional or problem.feasible.columns.mostly_words:
        return direction
    problem.budget.passes += 1
    rows = torch.cat(
        [pick(statistics.feature_means, each) for each in (objective.target, objective.rival)], 1
    )
    target, rival = view.encode(rows).z.unbind(1)
    return (target - rival).where(problem.focus.view(-1, 1), direction)


def decoded_shift(problem: SearchProblem, direction: Tensor) -> Tensor:
    """Compute f⁻¹(z + α·direction) - x, (B, 1, D), for the least α that reaches the margin."""
    (flow, view, z), objective = cast(Latent, problem.latent), problem.objective
    # Logits are linear in α. A class on which the target gains nothing cannot set it.
    rates = direction.mm(flow.means.T)
    gains = rates.gather(1, objective.target.unsqueeze(1)) - rates
    needed = (
        objective.margin
        if objective.log_odds is None
        else objective.margin.maximum(objective.log_odds.float())
    )
    steps = ((needed - objective.lead) / gains).masked_fill_(gains <= 0, 0)
    alpha = (steps.amax(1, keepdim=True) * flow.temperature).clamp_(SHORTEST_STEP, LONGEST_STEP)
    problem.budget.passes += 1
    return view.decode(z + (alpha * direction).unsqueeze(1)) - problem.feasible.original


def focus_weights(problem: SearchProblem) -> Tensor:
    """Compute how much of its shift each column keeps under focus, from 0 to 1, (B, 1, D).

    None where the two classes' means do not differ significantly, or where the target keeps a number in a
    narrow band that the node is in already. Elsewhere, the share of the way from the rival's mean to the
    target's that the node still has to go.
    """
    objective, statistics, columns = problem.objective, problem.statistics, problem.feasible.columns
    aim = pick(statistics.feature_means, objective.target)
    gap, way = aim - pick(statistics.feature_means, objective.rival), aim - problem.feasible.start
    noise = pick(statistics.squared_errors, objective.target) + pick(
        statistics.squared_errors, objective.rival
    )
    left = gap * gap <= STANDARD_ERRORS**2 * noise
    if columns.gradual is not None and not columns.mostly_words:
        own = pick(statistics.variances, objective.target)
        rivals = pick(statistics.variances, objective.rival)
        left = left | (columns.gradual & (rivals > NARROWER**2 * own) & (way * way <= BAND**2 * own))
    return (way / gap).clamp_(0, 1).masked_fill_(left, 0)


def topped_up(problem: SearchProblem, attempt: Attempt, *, only_changed: bool = False) -> Attempt:
    """Take a short gradient step where `attempt` has the target's class but not the whole margin.

    What is left is mostly a third class, on which the latent direction gains nothing. Starting again on
    all features would then go far beyond what is needed. With `only_changed`, the answer gains no edit.
    """
    feasible = problem.feasible
    nearly = ~attempt.met & (attempt.slack + problem.objective.margin > 0)
    if feasible.columns.mostly_words or not nearly.any():
        return attempt
    gradient, _ = problem.gradient(attempt.x)
    step = gradient * feasible.columns.scales.scale.square() * feasible.has_room(attempt.x, gradient)
    if only_changed:
        step = step * (attempt.x != feasible.start)
    step = (
        feasible.affordable(attempt.x, attempt.x + step, feasible.columns.total(step * gradient)) - attempt.x
    )
    step = step * (-attempt.slack / (step * gradient).sum(2).clamp(min=1e-30)).unsqueeze(2)
    further = line_search(
        problem, lambda steps: feasible.project(attempt.x + steps.unsqueeze(2) * step), MULTIPLES
    )
    return attempt.replaced(nearly & further.met, further)


def widened(problem: SearchProblem, shift: Tensor) -> Attempt:
    """Follow the shift in all features, going as far as the bounds allow."""
    if problem.feasible.columns.mostly_words:
        return _whole_words(problem, shift, shift != 0, len(problem.feasible.columns.features))
    return _scaled(problem, shift, WIDE_MULTIPLES)


def _scaled(problem: SearchProblem, shift: Tensor, multiples: tuple[float, ...]) -> Attempt:
    feasible = problem.feasible
    if feasible.max_changes is not None:
        worth = _worth(problem, shift, feasible.furthest(shift))
        shift = feasible.affordable(feasible.start, feasible.start + shift, worth) - feasible.start
    return line_search(
        problem, lambda steps: feasible.project(feasible.start.addcmul(steps.unsqueeze(2), shift)), multiples
    )


def _whole_words(problem: SearchProblem, shift: Tensor, preferred: Tensor, most: int) -> Attempt:
    """Add or drop the words that the shift moves most, since it nudges every word by only a fraction."""
    feasible = problem.feasible
    edited = feasible.furthest(shift)
    if feasible.columns.gradual is not None:
        edited = feasible.project(feasible.start + 2 * shift).where(feasible.columns.gradual, edited)
    others = torch.full_like(shift, OUT_OF_FOCUS).masked_fill_(problem.on_topic, OUT_OF_FOCUS_ON_TOPIC)
    worth = _worth(problem, shift.where(preferred, shift * others), edited) * problem.preference
    most = min(most, len(feasible.columns.features))
    return line_search(problem, prefixes(problem, feasible.start, edited, worth, most), doubling(most))


def _worth(problem: SearchProblem, shift: Tensor, edited: Tensor) -> Tensor:
    """Measure how far each feature's edit goes along the shift, in the model's units, (B, 1, F)."""
    columns = problem.feasible.columns
    return columns.total(shift * (edited - problem.feasible.start) / columns.scales.scale.square())
