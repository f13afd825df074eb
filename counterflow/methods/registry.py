"""The registry of the methods that a query may name."""

from collections.abc import Callable
from typing import TypeVar

from counterflow.methods.base import Explainer
from counterflow.models.module import GraphModule
from counterflow.support.registry import Registry

Kind = TypeVar("Kind", bound=type[Explainer])

EXPLAINERS: Registry[Explainer] = Registry("counterflow.methods")
"""One instance of each registered method, keyed by `name`."""


def register_explainer(*, rank: int = 100) -> Callable[[Kind], Kind]:
    """Return a class decorator that registers a method. The suitable one of lowest `rank` is the default."""

    def register(cls: Kind) -> Kind:
        EXPLAINERS.add(cls.name, cls(), rank)
        return cls

    return register


def explainers_for(
    classifier: GraphModule | type[GraphModule], *, has_flow: bool = True
) -> dict[str, Explainer]:
    """Return the methods that suit a classifier, default first. Any that borrows the flow is no default."""
    suited = [each for each in EXPLAINERS.values() if not lacking(each, classifier, has_flow=has_flow)]
    if classifier.subject == "node":
        suited.sort(key=lambda each: (each.edits_links, each.needs_inverse and not classifier.invertible))
    else:  # A pair's links come first, and all of a graph.
        suited.sort(
            key=lambda each: (not each.edits_links, each.edits_features == (classifier.subject == "pair"))
        )
    return {each.name: each for each in suited}


def lacking(method: Explainer, classifier: GraphModule | type[GraphModule], *, has_flow: bool) -> str | None:
    """Name what a method needs and a classifier lacks, if anything."""
    if classifier.subject != "node" and not method.takes_moves:
        return f"a model of nodes, and this one scores {classifier.subject}s"
    if method.edits_links and (cause := classifier.abilities.no_links):
        return f"link edits, which the model cannot follow, since {cause}"
    only_links = method.edits_links and classifier.subject == "graph"
    if method.edits_features and not (classifier.abilities.features or only_links):
        return "a feature that may change, and this model has none"
    if method.needs_inverse and not has_flow:
        return "a flow, which `counterflow adopt` fits to a classifier of an undirected graph"
    if method.needs_gradient and not classifier.differentiable:
        return "gradients, which this model does not give"
    return None
