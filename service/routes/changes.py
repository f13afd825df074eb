"""The routes that add, change and remove one node, on a writable server."""

from typing import Annotated, Any, cast

from fastapi import FastAPI, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from counterflow.errors import InvalidRequestError
from counterflow.queries import Name, NodeChange
from counterflow.replies import Receipt
from service.caller import Caller
from service.problems import WrongMethodError
from service.routes.bodies import parse, read_body
from service.runtime import Runtime
from service.writer import Writer


class Waiting(BaseModel):
    model_config = ConfigDict(extra="forbid")

    wait: bool = Field(False, description="Reply once the change is served, and not just on the disk.")


class Removal(Waiting):
    node_id: Name
    model: Name | None = Field(None, description="A NAME, with no version. Default: the server's.")


async def put_node(options: Annotated[Waiting, Query()], request: Request) -> Response:
    """Add a node, or change a stored one."""
    _check_writable(runtime := request.app.state.runtime)
    change = parse(
        NodeChange, await read_body(request.scope, request.receive, runtime.settings.max_body_bytes)
    )
    return await _submit(change.model, change.node_id, change, options.wait, request)


async def delete_node(options: Annotated[Removal, Query()], request: Request) -> Response:
    """Remove a node and its links, from every version of the model."""
    _check_writable(request.app.state.runtime)
    return await _submit(options.model or None, options.node_id, None, options.wait, request)


def add_routes(app: FastAPI) -> None:
    accepted = {"model": Receipt, "description": "It is on the disk, and not served yet."}
    shared: dict[str, Any] = {"response_model": Receipt, "responses": {202: accepted}, "tags": ["Changes"]}
    body = {"required": True, "content": {"application/json": {"schema": NodeChange.model_json_schema()}}}
    app.put("/node", openapi_extra={"requestBody": body}, **shared)(put_node)
    app.delete("/node", **shared)(delete_node)


def _check_writable(runtime: Runtime) -> None:
    if runtime.writer is None:
        raise WrongMethodError("This server takes no changes. Send them to the one with --writable.", "GET")


async def _submit(
    reference: str | None, node_id: str, change: NodeChange | None, wait: bool, request: Request
) -> Response:
    runtime: Runtime = request.app.state.runtime
    caller: Caller = request.scope["caller"]
    if reference is not None and "@" in reference:
        raise InvalidRequestError("'model': A change makes a new version. Give the name alone.")
    deadline = caller.arrival + runtime.scheduler.limit()
    name = (await runtime.registry.get(reference, "node", deadline)).bundle.ref.name
    caller.logged["model"] = name
    ref = await cast(Writer, runtime.writer).submit(caller, name, node_id, change, deadline if wait else None)
    receipt = Receipt(model=str(ref or name), node_id=node_id, served=ref is not None)
    return Response(receipt.model_dump_json(), 200 if ref else 202, media_type="application/json")
