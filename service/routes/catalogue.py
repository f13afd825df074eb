"""What there is to ask about: models, their nodes and graphs, and the features that matter most."""

from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic_core import to_json

from counterflow.audits import MAX_AUDITED, Audit
from counterflow.descriptions import Importance, ModelCard, NodeDetail, NodePage
from counterflow.dynamic.answers import GraphPage
from counterflow.queries import MAX_NAME_LENGTH
from counterflow.replies import Card, Models, Refusal
from service.models import Served
from service.routes.bodies import json_response
from service.runtime import Runtime
from service.scheduling.time_limit import TimeLimit

MAX_PAGE = 1_000
_CLASSIFIER = "Whose `predicted_class` is meant. Default: the card's first."

Text = Annotated[str | None, Field(max_length=MAX_NAME_LENGTH)]
Brief = Annotated[
    bool,
    Query(description="Only what every kind of model says. A full card lists every feature."),
]


class Lookup(BaseModel):
    """A query string. An empty parameter counts as absent, and a misspelt one is refused."""

    model_config = ConfigDict(extra="forbid")

    model: Text = Field(None, description="NAME or NAME@VERSION. Default: the server's default model.")

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, parameters: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in parameters.items() if value != ""}


class Listing(Lookup):
    limit: int = Field(50, ge=0, le=MAX_PAGE)


class Page(Listing):
    offset: int = Field(0, ge=0, le=10**12)


class Search(Page):
    q: Text = Field(None, description="Part of an id.")
    predicted_class: Text = None


class NodeSearch(Search):
    q: Text = Field(None, description="Words of an id or a title, whatever their order, case and accents.")
    label: Text = Field(None, description="The class that the data gives.")
    classifier: Text = Field(None, description=_CLASSIFIER)


class GraphSearch(Search):
    snapshot: Text = None


class NodeLookup(Page):
    node_id: str = Field(max_length=MAX_NAME_LENGTH)
    classifier: Text = Field(None, description=_CLASSIFIER)


class ClassPair(Listing):
    from_class: Text = None
    to_class: Text = None


class AuditLookup(Lookup):
    by: str = Field(max_length=MAX_NAME_LENGTH, description="The feature that the groups differ in.")
    to_class: str = Field(max_length=MAX_NAME_LENGTH, description="Nodes that do not get it are refused.")
    request: str | None = Field(None, description="A query's options for every node, as JSON.")
    max_nodes: int = Field(MAX_AUDITED, ge=1, le=MAX_AUDITED, description="A larger graph is sampled.")


async def models(request: Request, brief: Brief = False) -> Response:
    """The models being served."""
    registry = request.app.state.runtime.registry
    await registry.scanned.wait()
    defaults = {kind: served.bundle.ref for kind in ("node", "dynamic") if (served := registry.default(kind))}
    order = {ref.name: place for place, ref in enumerate(defaults.values())}
    names = sorted(registry.current, key=lambda name: (order.get(name, len(order)), name))
    rest = {
        "defaults": {kind: str(ref) for kind, ref in defaults.items()},
        "resident": [str(ref) for ref in sorted(registry.roles())],
        "problems": [
            Refusal(model=name, code=error.code, detail=str(error))
            for name, error in registry.refused.items()
        ],
        "loading": registry.loading(),
        "store": None if registry.names or names else str(request.app.state.runtime.settings.store),
    }
    cards = b",".join(_card(registry.current[name], brief) for name in names)
    return json_response(b'{"models":[%b],%b' % (cards, to_json(rest)[1:]))


async def model(ref: str, request: Request, brief: Brief = False) -> Response:
    """One model's card: its classes, features, held-out quality and device. `ref` is NAME or NAME@VERSION."""
    runtime: Runtime = request.app.state.runtime
    deadline = request.scope["caller"].arrival + runtime.scheduler.limit()
    return json_response(_card(await runtime.registry.get(ref, None, deadline), brief))


async def nodes(lookup: Annotated[NodeSearch, Query()], request: Request) -> Response:
    """A page of the graph's nodes."""
    return await _call("lookup", "node", "nodes", lookup, request)


async def node(lookup: Annotated[NodeLookup, Query()], request: Request) -> Response:
    """One node's text and features, and a page of its neighbours."""
    return await _call("lookup", "node", "node", lookup, request)


async def importance(lookup: Annotated[ClassPair, Query()], request: Request) -> Response:
    """The features that counterfactuals from one class to another change most often."""
    return await _call("long", "node", "importance", lookup, request)


async def audit(lookup: Annotated[AuditLookup, Query()], request: Request) -> Response:
    """Groups compared by who is refused, who has recourse, and at what effort."""
    limit = TimeLimit(request.app.state.runtime.scheduler.limit())
    return await _call("long", "node", "audit", lookup, request, progress=limit)


async def dynamic_graphs(lookup: Annotated[GraphSearch, Query()], request: Request) -> Response:
    """A page of a dynamic model's stored graphs."""
    return await _call("lookup", "dynamic", "graphs", lookup, request)


def add_routes(app: FastAPI) -> None:
    app.get("/nodes", response_model=NodePage, tags=["Nodes"])(nodes)
    app.get("/node", response_model=NodeDetail, tags=["Nodes"])(node)
    app.get("/importance", response_model=Importance, tags=["Nodes"])(importance)
    app.get("/audit", response_model=Audit, tags=["Nodes"])(audit)
    app.get("/dynamic/graphs", response_model=GraphPage, tags=["Whole graphs"])(dynamic_graphs)
    app.get("/models", response_model=Models, tags=["Models"])(models)
    app.get("/models/{ref}", response_model=Card | ModelCard, tags=["Models"])(model)


def _card(served: Served, brief: bool) -> bytes:
    return served.brief_card if brief else served.card


async def _call(lane: str, kind: str, method: str, lookup: Lookup, request: Request, **more: Any) -> Response:
    runtime: Runtime = request.app.state.runtime
    caller = request.scope["caller"]
    served = await runtime.registry.get(lookup.model, kind, caller.arrival + runtime.scheduler.limit())
    caller.logged["model"] = str(served.bundle.ref)
    arguments = lookup.model_dump(exclude={"model"}) | more
    return json_response(to_json(await runtime.scheduler.call(lane, caller, served, method, arguments)))
