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
from counterflow.models.parts import BundleParts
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
    own, graph = copy(cast(Own, parts.classifiers[Own.name])), parts.graph
    own.recipe = recipe = {key: value for key, value in recipe.items() if value is not None}
    parts = replace(parts, classifiers={**parts.classifiers, own.name: own})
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
    _compare(own, parts, BundleParts.load(Unpublished(contents)))
    return contents


def _compare(own: Own, parts: BundleParts, opened: BundleParts) -> None:
    """Raise unless the opened bundle gives the module's scores, on the graph and on edits of it."""
    twin, scores = cast(Own, opened.classifiers[Own.name]).to(own.temperature.device), parts.logits[own.name]
    theirs, ours = (
        each.bind(GraphTensors(p.graph, p.scales.scaler)) for each, p in ((own, parts), (twin, opened))
    )
    with full_precision(own.temperature.device), torch.no_grad():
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
        f"Nothing was published: built again from its names and weights, the model gives other outputs"
        f"{' once the graph is edited' * same}. The factory's arguments, 'call' and 'transform' must be "
        "those that it was explained with, and all that it has learnt must be in its state_dict."
    )
