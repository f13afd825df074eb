"""Requests for /docs that a given model can answer as they stand."""

from typing import Any

Examples = dict[str, dict[str, Any]]


def examples_for(model: Any, kind: str, *, private: bool) -> Examples:
    """Route → name → request. /docs needs no key, so those of a `private` server hold none of its data."""
    return _node_examples(model, private) if kind == "node" else _dynamic_examples(model, private)


def _node_examples(model: Any, private: bool) -> Examples:
    card = model.card()
    subject: dict[str, Any] = {"draft": {"features": {}}}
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
        "/classify/batch": {"Every classifier": {"requests": [*by_classifier.values()]}},
        "/counterfactual/batch": {"Every method": {"requests": [*by_method.values()]}},
    }


def _dynamic_examples(model: Any, private: bool) -> Examples:
    stored = {} if private else {"A stored graph": {"graph_id": model.graphs(limit=1).graphs[0].graph_id}}
    subjects = stored | {"An inline graph": {"graph": {"n": 4, "edges": [[0, 1], [1, 2], [2, 3]]}}}
    verified = {"Verified": next(iter(subjects.values())) | {"verify": True}}
    return {
        "/dynamic/classify": subjects,
        "/dynamic/counterfactual": subjects | (verified if model.card().can_verify else {}),
    }
