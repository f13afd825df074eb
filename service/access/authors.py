"""Confining an author to the model and the nodes that their token names."""

from collections.abc import Iterator
from typing import TypeVar, cast

from counterflow.descriptions import NodeModelCard
from counterflow.errors import (
    CounterflowError,
    OwnModelError,
    StoreError,
    UnknownModelError,
    UnknownNodeError,
    quote,
)
from counterflow.queries import BOTH, ClassifyQuery, ConfinedQuery, CounterfactualQuery
from service.identity import Identity
from service.models import Query, Served
from service.problems import ForbiddenError, UnavailableError

Q = TypeVar("Q", bound=Query)

_NO_MODEL = "There is no such model or version for this token."


def own_reference(identity: Identity, reference: str | None) -> str | None:
    """Return the model that a caller's request means. For an author, no other model exists."""
    if identity.role != "author":
        return reference
    if reference is not None and reference.partition("@")[0] != identity.model:
        raise UnknownModelError(_NO_MODEL)
    return reference or identity.model


def own_nodes(author: Identity, served: Served) -> frozenset[str]:
    """Return the author's ids. Where nodes have types, one of the scored type may be written in two ways."""
    if served.bundle.manifest.subject != "node":
        raise ForbiddenError("A token is for a model of nodes.")
    if (kind := cast(NodeModelCard, served.model.card()).node_type) is None:
        return author.nodes
    typed = {each if "/" in each else f"{kind}/{each}" for each in author.nodes}
    bare = {each.removeprefix(f"{kind}/") for each in typed}
    return frozenset(typed | {each for each in bare if "/" not in each})


def check_own(node_id: str, own: frozenset[str]) -> None:
    if node_id not in own:
        raise UnknownNodeError(f"There is no node {quote(node_id)} for this token.")


def confined(identity: Identity, served: Served, query: Q) -> Q:
    """Refuse an author's query that names another node, or whose answer would."""
    if identity.role != "author":
        return query
    own = own_nodes(identity, served)
    for node_id in _named(cast(ClassifyQuery, query)):
        check_own(node_id, own)
    if not isinstance(query, CounterfactualQuery):
        return query
    if query.examples or (query.constraints and query.constraints.nodes == "neighbours"):
        raise ForbiddenError("A token allows neither 'examples' nor 'neighbours', since they tell of others.")
    if query.proposal is None and _edits_links(cast(NodeModelCard, served.model.card()), query):
        raise ForbiddenError("A token allows no method that changes links, since it would tell of others.")
    return cast(Q, ConfinedQuery.model_construct(query.model_fields_set, **dict(query)))


def card_for_authors(card: NodeModelCard) -> NodeModelCard:
    """Leave out the methods that a token does not allow."""
    methods = [each for each in card.methods if not each.edits_links]
    names = {each.name for each in methods}
    classifiers = [
        each.model_copy(update={"methods": [name for name in each.methods if name in names]})
        for each in card.classifiers
    ]
    return card.model_copy(update={"methods": methods, "classifiers": classifiers})


def error_for(identity: Identity, error: CounterflowError) -> CounterflowError:
    """For an author, replace a message that may name other models, or quote what a user's module saw."""
    if identity.role != "author":
        return error
    if isinstance(error, UnknownModelError):
        return UnknownModelError(_NO_MODEL)
    if isinstance(error, OwnModelError):
        return OwnModelError("The model failed on this request.")
    return UnavailableError("The model cannot be served now.") if isinstance(error, StoreError) else error


def _named(query: ClassifyQuery) -> Iterator[str]:
    """Yield every node id in a query."""
    ids = [query.node_id, *(query.pair or ()), *(query.other_features or ())]
    ids += query.draft.links if query.draft else ()
    links = [*(query.link_changes or ())]
    if isinstance(query, CounterfactualQuery):
        if proposal := query.proposal:
            ids, links = [*ids, *proposal.other_features], links + proposal.link_changes
        if constraints := query.constraints:
            ids += constraints.nodes if isinstance(constraints.nodes, list) else ()
            ids += [*limits.keep, *(limits.candidates or ())] if (limits := constraints.links) else ()
    ids += [end for link in links for end in (link.source, link.target)]
    return (each for each in ids if each is not None)


def _edits_links(card: NodeModelCard, query: CounterfactualQuery) -> bool:
    asked = (each for each in card.classifiers if query.classifier in (None, BOTH, each.name))
    method = query.method or next((each.methods[0] for each in asked if each.methods), None)
    return any(each.edits_links for each in card.methods if each.name == method)
