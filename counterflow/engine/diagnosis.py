"""Saying why no answer was found. Each cause is tested before it is named."""

import math
from dataclasses import replace

import numpy as np

from counterflow.engine.link_search import MOST_LINKS, USUAL_LINKS
from counterflow.engine.parse import ParsedQuery
from counterflow.engine.result import Result, judge, margin_of, probabilities
from counterflow.engine.search import Searches
from counterflow.errors import OwnModelError, quote
from counterflow.graphs.links import REMOVE, Situation, edits_at
from counterflow.methods.base import Explainer
from counterflow.methods.mixed import Mixed
from counterflow.methods.registry import EXPLAINERS
from counterflow.methods.search.link_candidates import LinkLimits
from counterflow.methods.sparse import Sparse
from counterflow.models.parts import BundleParts


def describe_attempt(query: ParsedQuery, result: Result, parts: BundleParts) -> str:
    reached = probabilities(result.logits)[result.target]
    asked = f", and {query.min_probability} was asked for" if query.min_probability else ""
    target = quote(parts.graph.classes[result.target])
    attempt = f"The best attempt gives {target} a probability of {reached:.3g}{asked}."
    if query.min_survival and query.survival and (margin := margin_of(result.logits, result.target)) >= 0:
        survival = math.floor(1000 * query.survival.at(margin)) / 1000
        return f"{attempt} Its survival is {survival:g}, and {query.min_survival:g} was asked for."
    return attempt


def find_cause(
    query: ParsedQuery, row: np.ndarray, result: Result, parts: BundleParts, searches: Searches
) -> str:
    """Take away one obstacle at a time, for as long as there is time, and see which one it was."""
    budget, method, target = searches.budget, query.explainer, result.target
    if query.hopeless and query.survival:
        return (
            f"No answer of this model has a survival of {query.min_survival:g}. The most that was measured "
            f"in training is {math.floor(1000 * query.survival.shares[-1]) / 1000:g}. Ask for less."
        )
    if method and query.link_limits:
        return _link_cause(method, query.link_limits)

    def succeeds(variant: ParsedQuery, within: Searches) -> bool:
        try:
            return not budget.out_of_time() and judge(variant, within.run(variant)).valid
        except OwnModelError:  # Some cannot take a node without links.
            return False

    probe = replace(query, explainer=EXPLAINERS[Sparse.name], w=1.0, target=target)
    if method and not method.thorough and succeeds(probe, searches):
        return f"{method.label}'s search ended short of the target. Method {Sparse.name!r} reaches it."
    free = replace(probe, bounds=None)
    if query.bounds is not None and (succeeds(free, searches) or budget.ran_out):
        if query.held:
            names = ", ".join(map(quote, query.held[:3])) + (" and others" if len(query.held) > 3 else "")
            return (
                f"No answer was found within the constraints, and without changing the assumed {names}. "
                "Give those values, or name them in 'constraints.mutable'."
            )
        return "No answer was found within the constraints. Loosen them."
    situation = query.situation or Situation(query.node, row)
    links = searches.dispatcher.host.bound.graph.structure.edited(situation.edits)
    if len(neighbours := np.sort(links.neighbours(situation.node))) and not budget.out_of_time():
        alone = free.placed(situation.edited(edits_at(situation.node, neighbours, REMOVE)))
        if succeeds(alone, searches.elsewhere(alone)):
            weights = (links.degrees(neighbours) + 1.0) ** -0.5
            names = _most_opposed(neighbours, weights, target, query.classifier, parts)
            return (
                f"The node's neighbours outweigh its own features. The most influential: {names}. "
                f"Method {Mixed.name!r} may also change its links."
            )
    limits = " and the constraints" if query.bounds is not None or parts.immutable else ""
    limits = ", the profile" * (parts.guidance.profile is not None) + limits
    return f"No answer was found within the values seen in training{limits}."


def _link_cause(method: Explainer, limits: LinkLimits) -> str:
    most = USUAL_LINKS if limits.max_changes is None else min(limits.max_changes, MOST_LINKS)
    remedies = {
        "raise 'max_changes'": most < MOST_LINKS,
        "set the scope to 'nearby'": not limits.nearby,
        "allow both adding and removing": not (limits.add and limits.remove),
        "name other 'candidates'": limits.add,
        f"let {Mixed.name!r} change features too": not method.changes_features,
    }
    advice = ", or ".join(remedy for remedy, open_ in remedies.items() if open_)
    return f"No answer was found with up to {most} of the allowed link edits. You could {advice}."


def _most_opposed(
    neighbours: np.ndarray, weights: np.ndarray, target: int, classifier: str, parts: BundleParts
) -> str:
    """Those whose link weight times their own lead over the target is greatest."""
    logits = parts.logits[classifier].numpy()[neighbours]
    strongest = (-weights * (logits.max(1) - logits[:, target])).argsort(kind="stable")[:3]
    graph = parts.graph
    return ", ".join(
        f"{quote(graph.ids[neighbours[i]])} ({graph.classes[logits[i].argmax()]})" for i in strongest
    )
