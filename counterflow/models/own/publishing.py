"""Turning a user's model into a bundle's contents, with proof that the bundle computes the same function."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any, cast

import torch
from torch import Tensor

from counterflow.errors import OwnModelError
from counterflow.graphs.edit import NO_EDIT, Edit
from counterflow.graphs.graph import Graph
from counterflow.graphs.graph_set import GraphSet, one_graph
from counterflow.models.inputs import GraphTensors
from counterflow.models.own.graphs import GraphsViewer, OwnGraphs
from counterflow.models.own.model import Own
from counterflow.models.own.pairs import PairViewer
from counterflow.models.own.probe import Case, draw_cases, edited_cases
from counterflow.models.own.view import OwnViewer
from counterflow.models.parts import BundleParts, Twins
from counterflow.store import Contents
from counterflow.store.unpublished import Unpublished
from counterflow.support.precision import full_precision

_COMPARED_GRAPHS = 16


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
        recipe=recipe | found | {"task": own.task.kind, "subject": own.subject} | noted,
        metrics=metrics,
        tensors=parts.tensors(),
        documents=parts.documents(),
    )
    opened = BundleParts.load(Unpublished(contents), subject=own.subject)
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
        links, viewers = not own.abilities.no_links, [(theirs, ours)]
        if parts.graphs and opened.graphs:
            viewers = [
                (_scene(theirs, parts.graphs, place), _scene(ours, opened.graphs, place))
                for place in range(0, len(parts.graphs), 1 + len(parts.graphs) // _COMPARED_GRAPHS)
            ]
        scores = [tuple(each.scores(each.whole(NO_EDIT)) for each in pair) for pair in viewers]
        same = all(served.shape == given.shape and own.agree(served, given) for given, served in scores)
        if same and all(
            own.agree(served.whole_scores(case.subject.edited(case.edit)), case.scores)
            and _both_or_neither(own, rebuilt, given.cutter.graph, case.edit)
            for (given, served), (its, _) in zip(viewers, scores, strict=True)
            for case in _edited(given, its, links)
        ):
            return
    raise OwnModelError(
        f"Nothing was published: built again from its names and weights, {called} gives other outputs"
        f"{' once the graph is edited' * same}. The factory's arguments and the functions must be "
        "those that it was explained with, and all that it has learnt must be in its state_dict."
    )


def _scene(viewer: OwnViewer, graphs: GraphSet, place: int) -> OwnViewer:
    return cast(GraphsViewer, viewer).scene(one_graph(graphs.items[place], viewer.cutter.graph))


def _edited(viewer: OwnViewer, scores: Tensor, links: bool) -> list[Case]:
    if isinstance(viewer, PairViewer):
        return edited_cases(viewer, viewer.sample[-3:].tolist(), links=links)
    if cast(Own, viewer.model).subject == "graph":
        return edited_cases(viewer, [[0]], links=links)
    return [case for case in draw_cases(viewer, scores, links=links) if case.edit is not NO_EDIT]


def _both_or_neither(own: Own, rebuilt: Own, graph: Graph, edit: Edit) -> bool:
    """Test that a model of whole graphs finds the same graphs possible once it is rebuilt."""
    if not (isinstance(own, OwnGraphs) and isinstance(rebuilt, OwnGraphs)):
        return True
    return all(own.is_possible(graph, each) == rebuilt.is_possible(graph, each) for each in (NO_EDIT, edit))
