"""Turning a user's model into a bundle's contents, with proof that the bundle computes the same function."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any, cast

import torch

from counterflow.errors import OwnModelError
from counterflow.graphs.edit import NO_EDIT
from counterflow.models.inputs import GraphTensors
from counterflow.models.own.model import Own
from counterflow.models.own.probe import draw_cases
from counterflow.models.parts import BundleParts, Twins
from counterflow.store import Contents
from counterflow.store.unpublished import Unpublished
from counterflow.support.precision import full_precision


def proven_contents(
    parts: BundleParts, recipe: Mapping[str, Any], *, metrics: dict[str, Any], seed: int = 0, **noted: object
) -> Contents:
    """Store the parts with the `recipe` that builds their module, and open them again to compare.

    Args:
        noted: Further entries for the manifest's recipe.
    """
    graph, recipe = parts.graph, {key: value for key, value in recipe.items() if value is not None}
    own, *twins = modules = list(map(copy, _modules(parts)))
    for each in modules:
        each.recipe = recipe
    parts = replace(
        parts,
        classifiers={**parts.classifiers, own.name: own},
        twins={own.name: Twins(twins, {})} if twins else {},
    )
    found = {name: own.traits._asdict()[name] for name in ("output", "hops", "cut", "differentiable")}
    contents = Contents(
        kind="node",
        source=graph.source,
        synthetic=graph.synthetic,
        seed=seed,
        recipe=recipe | found | {"task": own.task.kind} | noted,
        metrics=metrics,
        tensors=parts.tensors(),
        documents=parts.documents(),
    )
    opened = BundleParts.load(Unpublished(contents))
    for place, pair in enumerate(zip(modules, _modules(opened), strict=True)):
        _compare(*pair, parts, opened, f"twin {place}" if place else "the model")
    return contents


def _modules(parts: BundleParts) -> list[Own]:
    """List the user's model, and then its twins."""
    return cast(
        list[Own], [parts.classifiers[Own.name], *(parts.twins[Own.name].models if parts.twins else ())]
    )


def _compare(own: Own, rebuilt: Own, parts: BundleParts, opened: BundleParts, called: str) -> None:
    """Raise unless the opened bundle gives the module's scores, on the graph and on edits of it."""
    rebuilt.to(own.temperature.device)
    theirs, ours = (
        each.bind(GraphTensors(p.graph, p.scales.scaler)) for each, p in ((own, parts), (rebuilt, opened))
    )
    with full_precision(own.temperature.device), torch.no_grad():
        scores = theirs.scores(theirs.whole(NO_EDIT))
        cases = [
            case
            for case in draw_cases(theirs, scores, links=not own.abilities.no_links)
            if case.edit is not NO_EDIT
        ]
        served = ours.scores(ours.whole(NO_EDIT))
        same = served.shape == scores.shape and own.agree(served, scores)
        if same and all(
            own.agree(ours.whole_scores(case.subject.edited(case.edit)), case.scores) for case in cases
        ):
            return
    raise OwnModelError(
        f"Nothing was published: built again from its names and weights, {called} gives other outputs"
        f"{' once the graph is edited' * same}. The factory's arguments, 'call' and 'transform' must be "
        "those that it was explained with, and all that it has learnt must be in its state_dict."
    )
