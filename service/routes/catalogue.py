"""The routes that look things up: models, their nodes and graphs, feature importance and audits."""

from collections.abc import Callable
from functools import partial
from hashlib import sha256
from typing import Annotated, TypeVar, cast

from fastapi import FastAPI, Query, Request, Response
from pydantic import BaseModel
from pydantic_core import to_json

from counterflow.audits import Audit
from counterflow.descriptions import (
    Importance,
    ModelCard,
    NodeDetail,
    NodeModelCard,
    NodePage,
    Ranking,
    WholeGraphPage,
)
from counterflow.dynamic.answers import GraphPage
from counterflow.replies import Card, Models, Refusal
from counterflow.store.bundle import BundleKind
from service.access.authors import card_for_authors, check_own, own_nodes, own_reference
from service.models import Served, require_subject
from service.problems import ForbiddenError
from service.routes.bodies import json_response
from service.routes.lookups import (
    AuditLookup,
    AuditQuery,
    ClassPair,
    GraphSearch,
    Lookup,
    NodeLookup,
    NodeSearch,
    TargetSearch,
    WholeGraphSearch,
)
from service.runtime import Runtime
from service.scheduling.work import Call

M = TypeVar("M")

Brief = Annotated[
    bool,
    Query(description="Only what every kind of model says. A full card lists every feature."),
]


async def models(request: Request, brief: Brief = False) -> Response:
    """The models being served."""
    runtime: Runtime = request.app.state.runtime
    registry, deadline_ms = runtime.registry, runtime.settings.default_deadline_ms
    await registry.scanned.wait()
    if request.scope["caller"].identity.role == "author":
        card = await _own_card(None, brief, request)
        alone = Models(models=[], defaults={}, resident=[], problems=[], deadline_ms=deadline_ms)
        return json_response(b'{"models":[%b],%b' % (card, to_json(alone, exclude={"models"})[1:]))
    defaults = {kind: served.bundle.ref for kind in ("node", "dynamic") if (served := registry.default(kind))}
    order = {ref.name: place for place, ref in enumerate(defaults.values())}
    names = sorted(registry.current, key=lambda name: (order.get(name, len(order)), name))
    rest = {
        "defaults": {kind: str(ref) for kind, ref in defaults.items()},
        "resident": [str(ref) for ref in sorted(registry.roles())],
        "problems": [
            Refusal(model=name, code=error.code, detail=str(error))
            for name, error in runtime.problems().items()
        ],
        "loading": registry.loading(),
        "deadline_ms": deadline_ms,
        "store": None if registry.names or names else str(runtime.settings.store),
    }
    cards = b",".join(_card(registry.current[name], brief) for name in names)
    return json_response(b'{"models":[%b],%b' % (cards, to_json(rest)[1:]))


async def model(ref: str, request: Request, brief: Brief = False) -> Response:
    """One model's card: its classes, features, held-out quality and device. `ref` is NAME or NAME@VERSION."""
    return json_response(await _own_card(ref, brief, request))


async def nodes(lookup: Annotated[NodeSearch, Query()], request: Request) -> Response:
    """A page of the graph's nodes."""
    if (own := await _visible(lookup, request)) is not None and lookup.label is not None:
        raise ForbiddenError("A token does not allow a search by 'label', since labels are hidden from it.")
    return await _call("batch", "node", lookup.model, partial(lookup.run, among=own), request)


async def node(lookup: Annotated[NodeLookup, Query()], request: Request) -> Response:
    """One node's text and features, and a page of its neighbours."""
    if (own := await _visible(lookup, request)) is not None:
        check_own(lookup.node_id, own)
    return await _call("batch", "node", lookup.model, partial(lookup.run, among=own), request)


async def graphs(lookup: Annotated[WholeGraphSearch, Query()], request: Request) -> Response:
    """A page of the stored graphs of a model of whole graphs."""
    return await _call("batch", "node", lookup.model, lookup.run, request, "graph")


async def ranking(lookup: Annotated[TargetSearch, Query()], request: Request) -> Response:
    """A page of the targets that a model of pairs ranks for one source, the best first."""
    return await _call("long", "node", lookup.model, lookup.run, request, "pair")


async def importance(lookup: Annotated[ClassPair, Query()], request: Request) -> Response:
    """The features that counterfactuals from one class to another change most often."""
    return await _analyse(lookup, request)


async def audit(lookup: Annotated[AuditLookup, Query()], request: Request) -> Response:
    """Groups compared by who is refused, who has recourse, and at what effort."""
    return await _analyse(lookup, request)


async def audit_of_groups(body: AuditQuery, request: Request) -> bytes:
    """The same audit, which may also be of groups that the model never saw."""
    return bytes((await _analyse(body, request)).body)


async def dynamic_graphs(lookup: Annotated[GraphSearch, Query()], request: Request) -> Response:
    """A page of a dynamic model's stored graphs."""
    return await _call("batch", "dynamic", lookup.model, lookup.run, request)


def add_routes(app: FastAPI) -> None:
    app.get("/nodes", response_model=NodePage, tags=["Nodes"])(nodes)
    app.get("/node", response_model=NodeDetail, tags=["Nodes"])(node)
    app.get("/graphs", response_model=WholeGraphPage, tags=["Nodes"])(graphs)
    app.get("/ranking", response_model=Ranking, tags=["Nodes"])(ranking)
    app.get("/importance", response_model=Importance, tags=["Nodes"])(importance)
    app.get("/audit", response_model=Audit, tags=["Nodes"])(audit)
    app.post("/audit", response_model=Audit, tags=["Nodes"])(audit_of_groups)
    app.get("/dynamic/graphs", response_model=GraphPage, tags=["Whole graphs"])(dynamic_graphs)
    app.get("/models", response_model=Models, tags=["Models"])(models)
    app.get("/models/{ref}", response_model=Card | ModelCard, tags=["Models"])(model)


def _card(served: Served, brief: bool) -> bytes:
    return served.brief_card if brief else served.card


async def _own_card(reference: str | None, brief: bool, request: Request) -> bytes:
    """Return a model's card as its caller may see it."""
    served, identity = await _served(reference, None, request), request.scope["caller"].identity
    if identity.role == "author":
        own_nodes(identity, served)  # Refuses a model that tokens are not for.
        if not brief:
            return to_json(card_for_authors(cast(NodeModelCard, served.model.card())))
    return _card(served, brief)


async def _visible(lookup: Lookup, request: Request) -> frozenset[str] | None:
    """Return the ids of the only nodes that the caller may see, or None for all."""
    if (identity := request.scope["caller"].identity).role != "author":
        return None
    return own_nodes(identity, await _served(lookup.model, "node", request))


async def _served(reference: str | None, kind: BundleKind | None, request: Request) -> Served:
    runtime, caller = request.app.state.runtime, request.scope["caller"]
    deadline = caller.arrival + runtime.scheduler.limit()
    return await runtime.registry.get(own_reference(caller.identity, reference), kind, deadline)


async def _looked_up(
    reference: str | None, kind: BundleKind, subject: str | None, request: Request
) -> Served:
    """Find a look-up's model, check its subject, and name it in the request's log line."""
    served = await _served(reference, kind, request)
    if subject is not None:
        require_subject(served, subject)
    request.scope["caller"].logged["model"] = str(served.bundle.ref)
    return served


async def _call(
    lane: str,
    kind: BundleKind,
    reference: str | None,
    run: Callable[[M], BaseModel],
    request: Request,
    subject: str | None = None,
) -> Response:
    """Run a look-up on the referenced model, which the registry checks to be of the `kind` that it takes."""
    runtime: Runtime = request.app.state.runtime
    scheduler, caller = runtime.scheduler, request.scope["caller"]
    served = await _looked_up(reference, kind, subject, request)
    return json_response(
        to_json(await scheduler.call(lane, caller, served, cast(Call, run), scheduler.limit()))
    )


async def _analyse(asked: ClassPair | AuditLookup | AuditQuery, request: Request) -> Response:
    runtime: Runtime = request.app.state.runtime
    caller, served = request.scope["caller"], await _looked_up(asked.model, "node", "node", request)
    key = sha256(f"{type(asked).__name__} {asked.model_dump(exclude={'model'})!a}".encode()).hexdigest()
    reference = asked.model or f"the default, {served.bundle.ref.name}"
    result = await runtime.analyses.result(caller, served, (reference, key), cast(Call, asked.run))
    return json_response(to_json(result))
