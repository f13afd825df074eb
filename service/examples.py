"""Example requests for /docs, made so that a given model can answer them."""

import json
from typing import TYPE_CHECKING, cast

from counterflow.descriptions import NodeModelCard
from counterflow.queries import ClassifyQuery
from service.goals import other_classes, value_of
from service.models import Examples, Model

if TYPE_CHECKING:
    from counterflow.dynamic.model import DynamicModel
    from counterflow.model import Model as SubjectModel
    from counterflow.node_model import NodeModel


def examples_for(model: Model, kind: str, *, private: bool) -> Examples:
    """Return named requests by route. /docs needs no key, so a `private` server's hold none of its data."""
    if kind == "node":
        return _node_examples(cast("NodeModel", model), private)
    return _dynamic_examples(cast("DynamicModel", model), private)


def _node_examples(model: "NodeModel", private: bool) -> Examples:
    if (card := model.card()).subject != "node":
        return {} if private else _other_examples(model)
    takes_drafts, label = all(each.drafts for each in card.classifiers), next(iter(card.labels), None)
    output = {"label": label} if len(card.labels) > 1 else {}
    if private and (output or not takes_drafts):
        return {}  # Every request would name a label or a node.
    desired = (card.profile or {}).get("desired")
    subject: dict[str, object] = {"draft": {"features": {}, "typical": True}}
    target: dict[str, object] = {"min_value": 0.0} if card.task == "value" else {}
    drafts: dict[str, dict[str, object]] = {}
    lookups: Examples = {}
    if not private:
        nodes = model.nodes(limit=2).nodes
        node, subject = nodes[0], {"node_id": nodes[0].node_id, **output}
        lookups = {"/node": {"node_id": node.node_id}, "/models/{ref}": {"ref": card.name}}
        target = (
            value_of(nodes[-1], node, label) if card.task == "value" else other_classes(card, node, label)[0]
        )
        if takes_drafts:
            drafts = {"A node that is not in the graph": {"draft": _draft(card, node.node_id), **output}}
        if card.features and card.task != "value":
            wanted = desired or target["target_class"]
            audit = {"by": next(iter(card.protected), card.features[-1].name), "to_class": wanted}
            lookups["/audit"] = audit | ({"request": json.dumps(output)} if output else {})
            groups = {"by": "region", "groups": {"region": {each.node_id: "north" for each in nodes}}}
            body = audit | ({"request": output} if output else {})
            lookups["POST /audit"] = {
                "By a feature": body,
                "By groups that the model never saw": body | groups,
            }
            lookups["/importance"] = output
    # A draft's class is not known, so its target is left to the model. A value has no default.
    more = {name: each | (target if card.task == "value" else {}) for name, each in drafts.items()}
    # A letter needs a target or a desired class, and a private server names no class.
    letters = {name: each | target for name, each in ({"A node": subject} | drafts).items()}
    aimed = bool(target or desired)
    by_classifier = {f"By the {each.label}": subject | {"classifier": each.name} for each in card.classifiers}
    by_method = {each.label: subject | target | {"method": each.name} for each in card.methods}
    constrained = subject | target | {"constraints": {"max_changes": 20}, "alternatives": 2}
    return lookups | {
        "/classify": by_classifier | drafts,
        "/counterfactual": by_method | {"Constraints and alternatives": constrained} | more,
        "/letter": letters if aimed else {},
        "/classify/batch": {"Every classifier": {"requests": [*by_classifier.values()]}},
        "/counterfactual/batch": {"Every method": {"requests": [*by_method.values()]}},
    }


def _other_examples(model: "SubjectModel") -> Examples:
    """Make the examples of a model of pairs or of whole graphs."""
    card, query = model.card(), model.example()
    subject = {name: value for name, value in query.items() if name in ClassifyQuery.model_fields}
    by_method = {each.label: query | {"method": each.name} for each in card.methods}
    return {
        "/models/{ref}": {"ref": card.name},
        "/ranking": {"source": cast(list[str], query["pair"])[0]} if "pair" in query else {},
        "/classify": {f"A {card.subject}": subject},
        "/counterfactual": by_method,
        "/classify/batch": {f"A {card.subject}": {"requests": [subject]}},
        "/counterfactual/batch": {"Every method": {"requests": [*by_method.values()]}},
    }


def _draft(card: NodeModelCard, neighbour: str) -> dict[str, object]:
    """Make a draft, which is linked to `neighbour` if links need no direction or type."""
    words = " ".join([feature.name for feature in card.features if feature.word][:12])
    content: dict[str, object] = {"text": words} if card.reads_text else {"features": {}, "typical": True}
    plain = all(each.link_edits for each in card.classifiers) and not (card.directed or card.link_types)
    return content | ({"links": [neighbour]} if plain else {})


def _dynamic_examples(model: "DynamicModel", private: bool) -> Examples:
    stored = {} if private else {"A stored graph": {"graph_id": model.graphs(limit=1).graphs[0].graph_id}}
    subjects = stored | {"An inline graph": {"graph": {"n": 4, "edges": [[0, 1], [1, 2], [2, 3]]}}}
    unverified = {"Without the oracle": next(iter(subjects.values())) | {"verify": False}}
    return {
        "/dynamic/classify": subjects,
        "/dynamic/counterfactual": (subjects if model.card().can_verify else {}) | unverified,
    }
