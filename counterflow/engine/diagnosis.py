"""Saying why no answer was found. Each cause is tested before it is named."""

import math
from dataclasses import replace
from typing import cast

import numpy as np

from counterflow.engine.request import Request
from counterflow.engine.result import Result
from counterflow.engine.search import Search
from counterflow.engine.verdict import decision, margin_of, probability_of
from counterflow.errors import OwnModelError, quote
from counterflow.graphs.edit import REMOVE, Edit, edits_at
from counterflow.methods.base import LinkExplainer
from counterflow.methods.mixed import Mixed
from counterflow.methods.registry import EXPLAINERS
from counterflow.methods.search.link_candidates import MOST_LINKS, LinkLimits
from counterflow.methods.sparse import Sparse


def explain_miss(request: Request, result: Result, search: Search) -> str:
    """Write the `detail` of an answer that is not valid: its cause, and how far it got."""
    goal, target = request.goal, quote(search.dispatcher.parts.graph.classes[result.target])
    asked = f", and {goal.min_probability} was asked for" if goal.min_probability else ""
    reached, margin = probability_of(result.logits, result.target), margin_of(result.logits, result.target)
    attempt = "The best attempt" if goal.searched else "The proposal"
    attempt += f" gives {target} a probability of {reached:.3g}{asked}."
    if goal.min_survival and request.survival and margin >= 0:
        survival = _floored(request.survival.at(float(margin)))
        attempt += f" Its survival is {survival}, and {goal.min_survival:g} was asked for."
    return f"{_cause(request, result.target, search)} {attempt}"


def _cause(request: Request, target: int, search: Search) -> str:
    """Take away one obstacle at a time, for as long as there is time, and see which one it was."""
    budget, method, parts = search.budget, request.explainer, search.dispatcher.parts
    if budget.ran_out and request.goal.searched:
        return "Time ran out. Allow more with 'deadline_ms'."
    if not request.goal.reachable and request.survival:
        return (
            f"No answer of this model has a survival of {request.goal.min_survival:g}. The most that was "
            f"measured in training is {_floored(request.survival.shares[-1])}. Ask for less."
        )
    if not request.goal.searched:
        return "The proposal is not enough."
    if request.link_limits:
        return _link_cause(cast(LinkExplainer, method), request.link_limits)

    def succeeds(variant: Request) -> bool:
        try:
            return not budget.out_of_time() and bool(search.run(variant).verdict(variant.goal).valid)
        except OwnModelError:  # Some cannot take a node without links.
            return False

    probe = replace(
        request, explainer=EXPLAINERS[Sparse.name], goal=request.goal._replace(target=target, w=1.0)
    )
    if method and not method.thorough and succeeds(probe):
        return f"{method.label}'s search ended short of the target. Method {Sparse.name!r} reaches it."
    free = replace(probe, bounds=None)
    if request.bounds is not None and (succeeds(free) or budget.ran_out):
        if held := request.held:
            names = ", ".join(map(quote, held[:3])) + (" and others" if len(held) > 3 else "")
            return (
                f"No answer was found within the constraints, and without changing the assumed {names}. "
                "Give those values, or name them in 'constraints.mutable'."
            )
        return "No answer was found within the constraints. Loosen them."
    subject, graph = request.subject, parts.graph.edited(request.subject.given)
    neighbours = np.sort(graph.neighbours(subject.node))
    alone = subject.edited(Edit(links=edits_at(subject.node, neighbours, REMOVE)))
    if len(neighbours) and succeeds(replace(free, subject=alone)):
        # A neighbour's pull is its link's weight times its own lead over the target.
        logits = parts.logits[request.classifier].numpy()[neighbours]
        pulls = (graph.degrees(neighbours) + 1.0) ** -0.5 * (logits.max(1) - logits[:, target])
        names = ", ".join(
            f"{quote(parts.graph.ids[neighbours[i]])} ({parts.graph.classes[decision(logits[i])]})"
            for i in (-pulls).argsort(kind="stable")[:3]
        )
        return (
            f"The node's neighbours outweigh its own features. The most influential: {names}. "
            f"Method {Mixed.name!r} may also change its links."
        )
    limits = " and the constraints" if request.bounds is not None or parts.immutable else ""
    limits = ", the profile" * (parts.guidance.profile is not None) + limits
    return f"No answer was found within the values seen in training{limits}."


def _link_cause(method: LinkExplainer, limits: LinkLimits) -> str:
    remedies = {
        "raise 'max_changes'": limits.most() < MOST_LINKS,
        "set the scope to 'nearby'": not limits.nearby,
        "allow both adding and removing": not (limits.add and limits.remove),
        "name other 'candidates'": limits.add,
        f"let {Mixed.name!r} change features too": method.feature_method is None,
    }
    advice = ", or ".join(remedy for remedy, open_ in remedies.items() if open_)
    return f"No answer was found with up to {limits.most()} of the allowed link edits. You could {advice}."


def _floored(share: float) -> str:
    return f"{math.floor(1000 * share) / 1000:g}"
