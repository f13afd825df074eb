"""One exchange with a server, and what can go wrong with it."""

import os
import re
from collections.abc import Hashable, Mapping
from functools import cache
from typing import Any, TypeVar, cast

import httpx
from pydantic import TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, to_json

from counterflow.errors import CounterflowError, InvalidRequestError, quote
from counterflow.render.terminal import printable
from counterflow.replies import Problem

T = TypeVar("T")

_adapter = cache(TypeAdapter)


class UnreachableError(CounterflowError):
    """No reply came: the address is wrong, the server is down, or it took too long."""

    code = "unreachable"


class ServiceError(CounterflowError):
    """The server refused a request, or one item of a batch. Branch on `code`, and show `detail`."""

    def __init__(self, problem: Problem, retry_after: float | None = None) -> None:
        super().__init__(problem, retry_after)
        self.status = problem.status
        self.code = problem.code
        self.detail = problem.detail
        self.request_id = problem.request_id
        self.retry_after = retry_after

    def __str__(self) -> str:
        return printable(f"{self.detail} ({self.status} {self.code})")


def connect(url: str, api_key: str | None, timeout: float | None) -> httpx.Client:
    """A pool of connections to one server. This machine is reached directly, whatever HTTP_PROXY says."""
    return httpx.Client(
        base_url=_server_url(url),
        headers={"Content-Type": "application/json", **_authorization(api_key)},
        timeout=timeout,
        mounts={f"all://{host}": None for host in ("127.0.0.1", "localhost", "[::1]")},
    )


def _server_url(text: str) -> httpx.URL:
    """A server's address, which may be given without 'http://'."""
    try:
        url = httpx.URL(text.strip() if "://" in text else f"http://{text.strip()}")
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
            return url.copy_with(query=None, fragment=None)
    except (httpx.InvalidURL, UnicodeError):
        pass
    raise UnreachableError(f"{quote(text)} is not a server's address. Write http://HOST:PORT.")


def _authorization(api_key: str | None) -> dict[str, str]:
    """The header for `api_key`, or else for COUNTERFLOW_API_KEY, if there is a key at all."""
    key = (os.environ.get("COUNTERFLOW_API_KEY", "") if api_key is None else api_key).strip()
    if not re.fullmatch(r"[ -~]*", key):
        raise InvalidRequestError("An API key is sent in a header, so it must be printable ASCII.")
    return {"Authorization": f"Bearer {key}"} if key else {}


def encode(body: Mapping[str, Any]) -> bytes:
    """A request's JSON. NumPy's, pandas' and PyTorch's values become plain ones."""
    try:
        return to_json(body, exclude_none=True, fallback=lambda value: value.tolist())
    except (AttributeError, PydanticSerializationError, UnicodeError) as error:
        raise InvalidRequestError(
            f"The request cannot be written as JSON ({error}). Give text, numbers, lists and dicts."
        ) from error


def exchange(http: httpx.Client, method: str, path: str, **options: Any) -> httpx.Response:
    """A successful reply to one request."""
    try:
        response = http.request(method, path, **options)
    except (httpx.InvalidURL, UnicodeError) as error:
        raise InvalidRequestError(
            f"The request cannot be written as a URL ({error}). Give a shorter text, in whole characters."
        ) from error
    except httpx.TimeoutException as error:
        raise UnreachableError(
            f"{_origin(http.base_url)} did not answer in time. Check its load, or raise the timeout."
        ) from error
    except httpx.RequestError as error:
        raise UnreachableError(
            f"No reply from {_origin(http.base_url)} ({error}). "
            "Check the address, and that 'counterflow serve' is running."
        ) from error
    if response.is_success:
        return response
    wait = response.headers.get("Retry-After", "")
    raise ServiceError(decode(response, Problem), float(wait) if wait.isdecimal() else None)


def decode(response: httpx.Response, reply: type[T] | Any) -> T:
    """The body as a `reply`. Anything else came from a proxy, or from another kind of server."""
    try:
        return _adapter(cast(Hashable, reply)).validate_json(response.content)
    except ValidationError as error:
        detail = (
            f"The reply from {_origin(response.url)} is not Counterflow's: {quote(response.text)}. "
            "Check the address, and any proxy in between."
        )
        problem = Problem(
            title=response.reason_phrase,
            status=response.status_code,
            code="unexpected_reply",
            detail=detail,
            request_id="",
        )
        raise ServiceError(problem) from error


def _origin(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"
