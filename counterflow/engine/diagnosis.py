"""Saying why no answer was found. Each cause is tested before it is named."""

import math
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from counterflow.engine.held import Held
from counterflow.engine.moves import most_moves
from counterflow.engine.request import Movable, Request
from counterflow.engine.result import Result
from counterflow.engine.search import Search
from counterflow.engine.verdict import decision, logits_of, margin_of, meets, probability_of, votes_of
from counterflow.errors import OwnModelError, quote
from counterflow.graphs.edit import REMOVE, Edit, LinkEdits
from counterflow.methods.base import Explainer, LinkExplainer
from counterflow.methods.links import Links
from counterflow.methods.mixed import Mixed
from counterflow.methods.registry import EXPLAINERS
from counterflow.methods.search.link_limits import MOST_LINKS, LinkLimits
from counterflow.methods.sparse import Sparse
from counterflow.methods.tuning import TOLERANCE
from counterflow.models.base import Abilities
from counterflow.models.own.graphs import OwnGraphs
from counterflow.models.parts import BundleParts
from counterflow.models.survival import MOST_SURVIVAL
from counterflow.models.task import RANK, WITHIN


class Cause(NamedTuple):
    """Why an answer is not valid: as a reply's `detail`, and in `plain` words that name no field or node."""

    detail: str
    plain: str


def explain_miss(request: Request, result: Result, search: Search, held: Held) -> Cause:
    """Find the cause of an answer that is not valid. Its `detail` also says how far the answer got."""
    goal, target = request.goal, quote(search.dispatcher.parts.graph.classes[result.target])
    readout, attempt = goal.readout, "The best attempt" if goal.searched else "The proposal"
    if readout and readout.ranked:
        attempt += f" gives the rank {result.logits[RANK]:,.0f}."
        if (
            goal.searched
            and meets(goal, result.logits, WITHIN)
            and not meets(goal, result.logits, WITHIN, True)
        ):
            attempt += " That is too close to a tie to rely on."
    elif readout and readout.span:
        attempt += f" gives {readout.value(result.logits):.6g}."
    else:
        asked = f", and {goal.min_probability} was asked for" if goal.min_probability else ""
        reached = probability_of(logits_of(readout, result.logits), result.target)
        attempt += f" gives {target} a probability of {reached:.3g}{asked}."
        if goal.searched and 0 <= margin_of(votes_of(readout, result.logits), result.target) < TOLERANCE:
            attempt += " That is too close to the boundary to rely on."
    if result.dissent:
        attempt += f" It does not convince {' and '.join(map(quote, request.also))}."
    if goal.min_survival and result.survival is not None:
        attempt += f" Its survival is {_floored(result.survival)}, and {goal.min_survival:g} was asked for."
    detail, plain = _cause(request, result.target, search, held)
    return Cause(f"{detail} {attempt}", plain)


def _cause(request: Request, target: int, search: Search, held: Held) -> Cause:
    """Take away one obstacle at a time, for as long as there is time, and see which one it was."""
    budget, method, parts = search.budget, request.explainer, search.dispatcher.parts
    abilities = parts.classifiers[request.classifier].abilities
    if budget.ran_out and request.goal.searched:
        return Cause("Time ran out. Allow more with 'deadline_ms'.", "Time ran out. Try another method.")
    if not request.goal.reachable:
        return Cause(
            f"No survival above {MOST_SURVIVAL} is ever stated, since twins cannot show that. Ask for less.",
            f"No chance above {MOST_SURVIVAL:.0%} of surviving a retraining can be shown. Ask for less.",
        )
    if not request.goal.searched:
        return Cause("The proposal is not enough.", "These changes alone do not reach the target.")
    if request.movable:
        return _moves_cause(request, request.movable, parts)
    if request.link_limits:
        return _link_cause(cast(LinkExplainer, method), request.link_limits, abilities)

    def succeeds(variant: Request) -> bool:
        try:
            return not budget.out_of_time() and search.succeeds(variant)
        except OwnModelError:  # Some cannot take a node without links.
            return False

    probe = replace(
        request, explainer=EXPLAINERS[Sparse.name], goal=request.goal._replace(target=target, w=1.0)
    )
    if method and not method.thorough and succeeds(probe):
        short = f"{method.label}'s search ended short of the target."
        return Cause(
            f"{short} Method {Sparse.name!r} reaches it.", f"{short} The method {Sparse.label} reaches it."
        )
    free, known = replace(probe, bounds=None), held.of((), request.freed)
    blanks = list(request.assumed or ()) if request.held is not None else []
    names = ", ".join(map(quote, blanks[:3])) + " and others" * (len(blanks) > 3)
    tied = ", or what expressions tie to that" * bool(parts.formulas)
    if blanks and succeeds(replace(probe, held=known)):
        return Cause(
            f"No answer was found without changing the assumed {names}{tied}. {held.remedy(blanks)}",
            "An answer would have to change a value that was not given. Fill in what is missing.",
        )
    if request.bounds is not None and (succeeds(free) or budget.ran_out):
        return Cause(
            "No answer was found within the constraints. Loosen them.",
            "An answer would have to change something that is locked or limited.",
        )
    free = replace(free, held=known)
    if blanks and request.bounds is not None and succeeds(free):
        return Cause(
            f"No answer was found within the constraints, and without changing the assumed {names}. "
            f"{held.remedy(blanks)}",
            "An answer would have to change something that is locked, and a value that was not given.",
        )
    subject, types = request.subject, parts.graph.link_types
    links = parts.graph.edited(subject.given).links_into(np.array(subject.nodes))
    links = links[links.senders != links.receivers]
    cuts = [
        LinkEdits.of(np.unique(links.senders[links.types == k]), subject.node, REMOVE, types[k])
        for k in np.unique(links.types)
    ]
    alone = subject.edited(Edit(links=LinkEdits.joined(cuts)))
    if cuts and not (abilities.no_links or request.confined) and succeeds(replace(free, subject=alone)):
        pulling = _pulling(request, parts, np.unique(links.senders), target)
        return Cause(
            f"The node's neighbours outweigh its own features.{pulling} "
            f"Method {Mixed.name!r} may also change its links.",
            f"Its neighbours outweigh its own features. The method {Mixed.label} may also change its links.",
        )
    limits = {
        "the profile": bool(
            parts.guidance.profile and (parts.guidance.profile.features or parts.guidance.profile.rules)
        ),
        "the constraints": request.bounds is not None or bool(parts.immutable),
    }
    within = " and ".join(["the values seen in training", *(name for name in limits if limits[name])])
    spared = " Protected and missing values, and common words, were left alone." * (request.held is not None)
    return Cause(
        f"No answer was found within {within}.{spared}", "No change that is allowed goes far enough."
    )


def _pulling(request: Request, parts: BundleParts, neighbours: np.ndarray, target: int) -> str:
    """Name the neighbours that pull hardest, if the model gives them all a class."""
    graph = parts.graph
    if parts.task.kind == "value" or neighbours.max() >= graph.num_nodes:
        return ""
    # A neighbour's pull is its link's weight times its own lead over the target.
    logits = votes_of(request.goal.readout, parts.logits[request.classifier].numpy()[neighbours])
    degrees = graph.edited(request.subject.given).degrees(neighbours)
    pulls = (degrees + 1.0) ** -0.5 * (logits.max(1) - logits[:, target])
    names = ", ".join(
        f"{quote(graph.ids[neighbours[i]])} ({graph.classes[decision(logits[i])]})"
        for i in (-pulls).argsort(kind="stable")[:3]
    )
    return f" The most influential: {names}."


def _link_cause(method: LinkExplainer, limits: LinkLimits, abilities: Abilities) -> Cause:
    remedies = {
        "raise 'max_changes'": limits.most() < MOST_LINKS,
        "set the scope to 'nearby'": not limits.nearby,
        "allow both adding and removing": not (limits.add and limits.remove),
        "name other 'candidates'": limits.add,
        f"let {Mixed.name!r} change features too": not method.edits_features and abilities.features,
        "allow both directions": limits.direction != "both",
    }
    advice = ", or ".join(remedy for remedy, open_ in remedies.items() if open_)
    missed = f"No answer was found with up to {limits.most()} of the allowed link edits."
    return Cause(f"{missed} You could {advice}." if advice else missed, missed)


def _moves_cause(request: Request, movable: Movable, parts: BundleParts) -> Cause:
    method, limits, most = cast(Explainer, request.explainer), request.link_limits, most_moves(request)
    model = parts.classifiers[request.classifier]
    if not (method.edits_links or len(movable.nodes)):
        fixed = "No neighbour has features that can change."
        return Cause(f"{fixed} Method {Links.name!r} may change links.", fixed)
    remedies = {
        "raise 'max_changes'": most < MOST_LINKS,
        "set 'keep_shape' to false": request.keep_shape,
        "allow both adding and removing": limits and not (limits.add and limits.remove),
        "name other 'candidates'": limits and limits.add and not request.graph,
        "name other 'nodes'": method.edits_features and model.abilities.features and not request.graph,
        f"let {Mixed.name!r} change both links and features": not (
            method.edits_links and method.edits_features
        )
        and model.abilities.features
        and not (model.abilities.no_links or request.confined),
    }
    advice = ", or ".join(remedy for remedy, open_ in remedies.items() if open_)
    tested = " that 'possible' accepts" * (isinstance(model, OwnGraphs) and bool(model.tests))
    missed = f"was found with up to {most} of the allowed edits."
    return Cause(
        f"No answer{tested} {missed}" + f" You could {advice}." * bool(advice), f"No answer {missed}"
    )


def _floored(share: float) -> str:
    return f"{math.floor(1000 * share) / 1000:g}"
