"""Reading a request's JSON within the size limit, straight from bytes into its type."""

import codecs
from collections.abc import Sequence
from typing import TypeVar, get_type_hints

from fastapi import Request, Response
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from counterflow.errors import InvalidRequestError
from service.gateway import route_path
from service.problems import BodyTooLargeError, ClientGoneError, invalid_fields

Schema = TypeVar("Schema", bound=BaseModel)

_MOST_FAULTS = 1_000
_JSON = (b"content-type", b"application/json")
_HTML = (b"content-type", b"text/html; charset=utf-8")


class JsonRoutes:
    """Middleware that calls each POST route's `endpoint(body, request)` itself, and sends its bytes.

    FastAPI describes these routes, but its way to them, through the router, the dependency solver and a
    Python `dict` of the body, would take a third of a quick request's time.
    """

    def __init__(self, app: ASGIApp, routes: Sequence[BaseRoute], limit: int) -> None:
        self._app = app
        self._limit = limit
        self._routes = {
            route.path: (
                route,
                get_type_hints(route.endpoint)["body"],
                _HTML if route.response_class is HTMLResponse else _JSON,
            )
            for route in routes
            if isinstance(route, APIRoute) and route.methods == {"POST"}
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or (found := self._routes.get(route_path(scope))) is None:
            await self._app(scope, receive, send)
            return
        route, schema, content_type = found
        scope["route"] = route
        reply = await route.endpoint(
            parse(schema, await read_body(scope, receive, self._limit)), Request(scope)
        )
        headers = [(b"content-length", b"%d" % len(reply)), content_type]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": reply})


async def read_body(scope: Scope, receive: Receive, limit: int) -> bytes:
    declared = int(scope["caller"].headers.get(b"content-length", 0))
    body, more = bytearray(), True
    while more and max(declared, len(body)) <= limit:
        message = await receive()
        if message["type"] != "http.request":
            raise ClientGoneError("The client hung up while sending its body.")
        body += message.get("body", b"")
        more = message.get("more_body", False)
    if max(declared, len(body)) > limit:
        raise BodyTooLargeError(
            f"The body is over {limit:,} bytes. Split it, or raise COUNTERFLOW_MAX_BODY_BYTES."
        )
    return bytes(body).removeprefix(codecs.BOM_UTF8)  # As Windows tools save a file.


def parse(schema: type[Schema], body: bytes) -> Schema:
    try:
        return schema.__pydantic_validator__.validate_json(body)
    except ValidationError as error:
        if error.error_count() > _MOST_FAULTS:  # Listing them would take far longer than finding them.
            raise InvalidRequestError(
                f"{error.error_count():,} fields or values are wrong. See /docs."
            ) from None
        raise invalid_fields(error.errors(include_url=False, include_input=False), schema) from None


def json_response(body: bytes | str) -> Response:
    return Response(body, media_type="application/json")
