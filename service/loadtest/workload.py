"""A load test's requests, drawn from the real nodes or stored graphs of the model under test."""

import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from counterflow.client import Client
from counterflow.client.transport import encode
from counterflow.descriptions import NodeDetail, NodeModelCard, NodeSummary
from counterflow.errors import InvalidRequestError, UnknownModelError, nearest, quote
from counterflow.queries import MAX_LINKS, as_id
from counterflow.replies import Card
from service.goals import other_classes, value_of

T = TypeVar("T")

_PAGES, _PAGE_LENGTH = 50, 100
_MOST_DRAFTS = 500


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
    drafts: bool = False,
) -> Workload:
    """Draw queries about up to 5,000 nodes or graphs. A node's goal is a random other class or value.

    `method` is 'classify', a node model's method, or None for the default. `fields` join every query.
    With `drafts`, each of up to 500 nodes is sent as a new one, with its own content and links.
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
        nodes = nodes[:_MOST_DRAFTS] if drafts else nodes
        sizes = [node.degree for node in nodes]
        queries = _node_queries(card, nodes, explain, fields or {}, rng)
        for place, query in enumerate(queries if drafts else ()):
            query["draft"] = _draft(card, client.node(query.pop("node_id"), limit=MAX_LINKS, model=name))
            sizes[place] = len(query["draft"]["links"])
        queries = [query | {"method": method} for query in queries] if explain and method else queries
        method = _checked(card, method, (fields or {}).get("classifier")) if explain else "classify"
    elif drafts:
        raise InvalidRequestError(f"{card.model} is a dynamic model, so it takes no drafts. Leave that out.")
    elif method and explain:
        raise InvalidRequestError(
            f"{card.model} is a dynamic model, so it has no method {method}. Leave it out."
        )
    else:
        total = client.dynamic_graphs(model=name, limit=0).total
        graphs = _sample(total, lambda **page: client.dynamic_graphs(model=name, **page).graphs, rng)
        sizes, queries = [graph.edges for graph in graphs], [{"graph_id": g.graph_id} for g in graphs]
        if explain and not card.can_verify:
            queries = [query | {"verify": False} for query in queries]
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


def _draft(card: NodeModelCard, node: NodeDetail) -> dict[str, Any]:
    """Make a draft like a stored node. It has the node's links, unless those need a direction or a type."""
    words = {each.name for each in card.features if each.word and node.text}
    zeros = {f.name: 0 for f in card.features if not (f.word or f.categories or f.name in node.missing)}
    features = {name: value for name, value in (zeros | node.features).items() if name not in words}
    links = [] if card.directed or card.link_types else [each.node_id for each in node.neighbours]
    return {"features": features, "links": links} | ({"text": node.text} if words else {})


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
