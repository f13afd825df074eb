"""A load test's requests, drawn from the real nodes or stored graphs of the model under test."""

import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from counterflow.client import Client
from counterflow.client.transport import encode
from counterflow.descriptions import NodeModelCard, NodeSummary
from counterflow.errors import InvalidRequestError, UnknownModelError, nearest, quote
from counterflow.queries import as_id
from counterflow.replies import Card
from service.goals import other_classes, value_of

T = TypeVar("T")

_PAGES, _PAGE_LENGTH = 50, 100


@dataclass(frozen=True)
class Workload:
    """Queries in a random order, with the size of what each asks about."""

    card: Card
    method: str
    path: str
    queries: list[dict[str, Any]]
    sizes: list[int]  # A node's degree, or a graph's edges.

    @property
    def size_name(self) -> str:
        return "degree" if isinstance(self.card, NodeModelCard) else "edges"

    def bodies(self) -> list[bytes]:
        return [encode(query) for query in self.queries]


def draw_workload(
    client: Client,
    model: str | None = None,
    method: str | None = None,
    fields: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Workload:
    """Draw queries about up to 5,000 nodes or graphs. A node's goal is a random other class or value.

    `method` is 'classify', a node model's method, or None for the default. `fields` join every query.
    """
    card = client.model(model) if model else _default_card(client)
    name, rng = model or card.name, random.Random(seed)
    explain = method != "classify"
    path = "/counterfactual" if explain else "/classify"
    if card.subject != "node":
        raise InvalidRequestError(
            f"{card.model} is a model of {card.subject}s. A load test takes one of nodes, or a dynamic one."
        )
    if isinstance(card, NodeModelCard):
        nodes = _sample(card.nodes, lambda **page: client.nodes(model=name, **page).nodes, rng)
        sizes = [node.degree for node in nodes]
        queries = _node_queries(card, nodes, explain, fields or {}, rng)
        queries = [query | {"method": method} for query in queries] if explain and method else queries
        method = _checked(card, method, (fields or {}).get("classifier")) if explain else "classify"
    elif method and explain:
        raise InvalidRequestError(
            f"{card.model} is a dynamic model, so it has no method {method}. Leave it out."
        )
    else:
        total = client.dynamic_graphs(model=name, limit=0).total
        graphs = _sample(total, lambda **page: client.dynamic_graphs(model=name, **page).graphs, rng)
        sizes, queries = [graph.edges for graph in graphs], [{"graph_id": g.graph_id} for g in graphs]
        path, method = f"/dynamic{path}", method or "gracie"
    return Workload(
        card, method, path, [{"model": name, **query, **(fields or {})} for query in queries], sizes
    )


def _node_queries(
    card: NodeModelCard,
    nodes: list[NodeSummary],
    explain: bool,
    fields: Mapping[str, Any],
    rng: random.Random,
) -> list[dict[str, Any]]:
    """Make each node's query. Unless `fields` give them, its label and its goal are drawn."""
    given = as_id(fields.get("label"))
    if card.labels and given not in (None, *card.labels):
        raise InvalidRequestError(
            f"There is no label {quote(given)} here. {nearest(str(given), card.labels)}"
        )
    queries = []
    for node in nodes:
        query: dict[str, Any] = {"node_id": node.node_id}
        if card.labels:
            query["label"] = rng.choice(card.labels) if given is None else given
        if explain and card.task != "value":
            query |= rng.choice(other_classes(card, node, query.get("label")))
        elif explain and not fields.keys() & {"min_value", "max_value"}:
            query |= value_of(rng.choice(nodes), node, query["label"])
        queries.append(query)
    return queries


def _checked(card: NodeModelCard, method: str | None, classifier: object) -> str:
    """Return the method that will answer: `method` if the classifier offers it, or else its default."""
    offered = next((each.methods for each in card.classifiers if classifier in (None, each.name)), None)
    if offered is None:
        known = nearest(str(classifier), (each.name for each in card.classifiers))
        raise InvalidRequestError(f"There is no classifier {quote(classifier)} here. {known}")
    if method and method not in offered:
        raise InvalidRequestError(
            f"There is no method {quote(method)} here. {nearest(method, [*offered, 'classify'])}"
        )
    return method or offered[0]


def _default_card(client: Client) -> Card:
    if cards := client.models(brief=True).models:
        return client.model(cards[0].model)
    raise UnknownModelError("The server has no model to ask about. Train one into its store.")


def _sample(total: int, fetch: Callable[..., list[T]], rng: random.Random) -> list[T]:
    """Fetch up to `_PAGES` random pages, and shuffle their items."""
    offsets = range(0, total, _PAGE_LENGTH)
    chosen = rng.sample(offsets, min(_PAGES, len(offsets)))
    items = [item for offset in chosen for item in fetch(offset=offset, limit=_PAGE_LENGTH)]
    return rng.sample(items, len(items))
