"""Reading a request's JSON within the size limit, straight from bytes into its type."""

from collections.abc import Callable, Coroutine
from typing import Any, TypeVar, get_type_hints

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError

from counterflow.errors import InvalidRequestError
from service.problems import BodyTooLargeError, invalid_fields

Schema = TypeVar("Schema", bound=BaseModel)

_MOST_FAULTS = 1_000


class JsonRoute(APIRoute):
    """A route for `endpoint(body, request)`. FastAPI describes it, but its slower handler is left out."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        schema = get_type_hints(self.endpoint)["body"]

        async def handle(request: Request) -> Response:
            return await self.endpoint(parse(schema, await _read(request)), request)

        return handle


def parse(schema: type[Schema], body: bytes) -> Schema:
    try:
        return schema.model_validate_json(body)
    except ValidationError as error:
        if error.error_count() > _MOST_FAULTS:  # Listing them would take far longer than finding them.
            raise InvalidRequestError(
                f"{error.error_count():,} fields or values are wrong. See /docs."
            ) from None
        raise invalid_fields(error.errors(include_url=False, include_input=False), schema) from None


def json_response(body: bytes | str) -> Response:
    return Response(body, media_type="application/json")


async def _read(request: Request) -> bytes:
    limit = request.app.state.runtime.settings.max_body_bytes
    if int(request.headers.get("content-length", 0)) > limit:
        raise _too_large(limit)
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise _too_large(limit)
    # Windows tools begin a UTF-8 file with this mark.
    return bytes(body).removeprefix(b"\xef\xbb\xbf")


def _too_large(limit: int) -> BodyTooLargeError:
    return BodyTooLargeError(
        f"The body is over {limit:,} bytes. Split the request, or raise COUNTERFLOW_MAX_BODY_BYTES."
    )
