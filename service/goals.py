"""Goals that a model can be asked for, for the examples of /docs and for load tests."""

from counterflow.descriptions import NodeModelCard, NodeSummary


def other_classes(card: NodeModelCard, node: NodeSummary, label: str | None) -> list[dict[str, object]]:
    """List the goals of the classes that a node does not get. A label has one, its other state."""
    now = node.predicted_class or card.classes[label in (node.labels_on or ())]
    return [{"target_class": name} for name in card.classes if name != now]


def value_of(other: NodeSummary, node: NodeSummary, label: str | None) -> dict[str, object]:
    """Make the goal that `node`'s value rise or fall as far as that of `other`."""
    wanted, now = ((each.values or {})[str(label)] for each in (other, node))
    return {"min_value" if wanted >= now else "max_value": wanted}
