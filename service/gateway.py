"""The middleware around every request: its id, its caller, errors, timing, metrics, traces and the log."""

import asyncio
import logging
import random
import re
from time import monotonic

from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from counterflow.errors import CounterflowError
from service.access.authors import error_for
from service.access.guard import PROBES, Guard
from service.caller import Caller
from service.logs import log, log_failure
from service.metrics import Metrics
from service.problems import InternalError, ShuttingDownError, problem_response
from service.settings import Settings
from service.tracing import Tracing

_REQUEST_ID = re.compile(rb"[\w.:-]{1,64}")


def route_path(scope: Scope) -> str:
    """Return a request's path within this app, which may be mounted in another."""
    return scope["path"].removeprefix(scope.get("root_path", ""))


class Gateway:
    """Plain ASGI middleware: `BaseHTTPMiddleware` alone would cost as much as an answer."""

    def __init__(self, app: ASGIApp, settings: Settings, metrics: Metrics, tracing: Tracing | None) -> None:
        self._app = app
        self._guard = Guard(settings)
        self._access_log = settings.access_log
        self._metrics, self._tracing = metrics, tracing

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        headers = dict(scope["headers"])
        caller = scope["caller"] = Caller(_request_id(headers.get(b"x-request-id", b"")), receive, headers)
        status = 0

        async def send_stamped(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *_stamps(caller)]
            await send(message)

        try:
            if self._guard.keyed:
                caller.identity = await self._guard.identify(
                    path := route_path(scope), headers.get(b"authorization", b"")
                )
                self._guard.check_route(caller.identity, scope["method"], path)
            else:
                self._guard.check_host(scope, headers.get(b"host", b""))
            await self._app(scope, receive, send_stamped)
        except (Exception, asyncio.CancelledError) as error:
            known = error_for(caller.identity, _as_known(error, caller))
            caller.logged["code"] = known.code
            if not status:
                await problem_response(known, caller.request_id)(scope, receive, send_stamped)
            # Its traceback holds this frame, and so the request and its model, until a full collection.
            error.__traceback__ = known.__traceback__ = None
        # The reply leaves at the end of this turn of the loop, so it is recorded in the next.
        asyncio.get_running_loop().call_soon(self._record, scope, caller, status, monotonic())

    def _record(self, scope: Scope, caller: Caller, status: int, end: float) -> None:
        seconds = end - caller.arrival
        route = matched.path if isinstance(matched := scope.get("route"), (Route, Mount)) else "other"
        self._metrics.count_request(route, status, seconds)
        for answer in caller.answers:
            self._metrics.count_answer(*answer)
        if self._tracing and route not in PROBES:
            self._tracing.record(caller, scope["method"], route, status, end)
        if self._access_log and route not in PROBES:
            fields = {
                "request_id": caller.request_id,
                "caller": caller.identity.name,
                "route": route,
                "status": status,
            }
            log(logging.INFO, "request", **fields, total_ms=round(1000 * seconds, 3), **caller.logged)


def new_request_id() -> str:
    return f"{random.getrandbits(64):016x}"


def _request_id(given: bytes) -> str:
    return given.decode() if _REQUEST_ID.fullmatch(given) else new_request_id()


def _stamps(caller: Caller) -> list[tuple[bytes, bytes]]:
    timing = b"total;dur=%.3f" % (1000 * (monotonic() - caller.arrival))
    if "queue_ms" in caller.logged:
        parts = caller.logged["queue_ms"], caller.logged["compute_ms"], timing
        timing = b"queue;dur=%.3f, compute;dur=%.3f, %b" % parts
    return [
        (b"server-timing", timing),
        (b"x-request-id", caller.request_id.encode()),
        (b"x-content-type-options", b"nosniff"),
    ]


def _as_known(error: BaseException, caller: Caller) -> CounterflowError:
    if isinstance(error, CounterflowError):
        return error
    if isinstance(error, asyncio.CancelledError):  # By uvicorn, at the end of its drain.
        return ShuttingDownError("The server stopped before this request was answered. Send it again.")
    log_failure("A request failed", error, request_id=caller.request_id)
    return InternalError()
