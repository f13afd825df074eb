"""Example requests for /docs, made so that a given model can answer them."""

from typing import TYPE_CHECKING, cast

from service.models import Examples, Model

if TYPE_CHECKING:
    from counterflow.dynamic.model import DynamicModel
    from counterflow.node_model import NodeModel


def examples_for(model: Model, kind: str, *, private: bool) -> Examples:
    """Return named requests by route. /docs needs no key, so a `private` server's hold none of its data."""
    if kind == "node":
        return _node_examples(cast("NodeModel", model), private)
    return _dynamic_examples(cast("DynamicModel", model), private)


def _node_examples(model: "NodeModel", private: bool) -> Examples:
    card = model.card()
    subject: dict[str, object] = {"draft": {"features": {}}}
    target: dict[str, str] = {}
    more: Examples = {}
    lookups: Examples = {}
    if not private:
        node = model.nodes(limit=1).nodes[0]
        subject = {"node_id": node.node_id}
        target = {"target_class": next(name for name in card.classes if name != node.predicted_class)}
        words = " ".join([feature.name for feature in card.features if feature.word][:12])
        content: dict[str, object] = {"text": words} if card.reads_text else {"features": {}}
        more = {"A node that is not in the graph": {"draft": content | {"links": [node.node_id]}}}
        audit = {"by": card.features[-1].name, "to_class": target["target_class"]}
        lookups = {"/node": subject, "/audit": audit, "/models/{ref}": {"ref": card.name}}
    by_classifier = {f"By the {each.label}": subject | {"classifier": each.name} for each in card.classifiers}
    by_method = {each.label: subject | target | {"method": each.name} for each in card.methods}
    constrained = subject | target | {"constraints": {"max_changes": 20}, "alternatives": 2}
    return lookups | {
        "/classify": by_classifier | more,
        "/counterfactual": by_method | {"Constraints and alternatives": constrained} | more,
        "/letter": {"A node": subject | target} | more,
        "/classify/batch": {"Every classifier": {"requests": [*by_classifier.values()]}},
        "/counterfactual/batch": {"Every method": {"requests": [*by_method.values()]}},
    }


def _dynamic_examples(model: "DynamicModel", private: bool) -> Examples:
    stored = {} if private else {"A stored graph": {"graph_id": model.graphs(limit=1).graphs[0].graph_id}}
    subjects = stored | {"An inline graph": {"graph": {"n": 4, "edges": [[0, 1], [1, 2], [2, 3]]}}}
    verified = {"Verified": next(iter(subjects.values())) | {"verify": True}}
    return {
        "/dynamic/classify": subjects,
        "/dynamic/counterfactual": subjects | (verified if model.card().can_verify else {}),
    }
