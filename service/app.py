"""The app factory."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from counterflow.errors import quote
from counterflow.support.devices import resolve_device
from counterflow.support.registry import outside_modules
from service import dashboard
from service.gateway import Gateway, route_path
from service.metrics import Metrics
from service.models import Load, load_model
from service.problems import UnknownRouteError, WrongMethodError, invalid_fields
from service.routes import answers, catalogue, changes, description, probes
from service.routes.bodies import JsonRoutes
from service.runtime import running
from service.settings import Settings
from service.tracing import tracing_from_environment

__all__ = ["create_app"]


def create_app(settings: Settings, load: Load | None = None) -> FastAPI:
    """Build the ASGI app for `settings.store`. `load` makes a model of a bundle, and must be importable."""
    device, metrics = resolve_device(settings.device), Metrics()
    tracing = tracing_from_environment()
    load = load or partial(load_model, whole_graph=settings.whole_graph, extensions=outside_modules())

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with running(settings, metrics, load, device) as app.state.runtime:
            yield
        if tracing:
            await asyncio.to_thread(tracing.close)

    app = FastAPI(
        title="Counterflow",
        version=version("counterflow"),
        summary="What would have to change for the model to decide otherwise?",
        lifespan=lifespan,
        openapi_url=None,
        redirect_slashes=False,
        # The gateway traces instead. FastAPI's look for a provider would take a tenth of each request's time.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: _no_route, RequestValidationError: _bad_parameters},
    )
    for routes in (answers, catalogue, changes, probes, description):
        routes.add_routes(app)
    dashboard.mount(app, settings.frame_ancestors)
    app.add_middleware(JsonRoutes, routes=app.routes, limit=settings.max_body_bytes)
    app.add_middleware(Gateway, settings=settings, metrics=metrics, tracing=tracing)
    if settings.cors_origins:
        # Outside the gateway: a preflight carries no key, and a page must be able to read a 401.
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization", "X-Request-ID", "traceparent", "tracestate"],
            expose_headers=["Retry-After", "Server-Timing", "X-Request-ID"],
        )
    return app


async def _no_route(request: Request, error: HTTPException) -> Response:
    path = quote(request.scope["path"])
    if error.status_code != 405:
        raise UnknownRouteError(f"There is nothing at {path}. /docs lists the routes.")
    allowed = (error.headers or {}).get("Allow", "GET")
    if route_path(request.scope) == "/node" and request.app.state.runtime.writer:
        allowed = "GET, PUT, DELETE"
    raise WrongMethodError(f"{path} takes {allowed}, not {request.method}.", allowed)


async def _bad_parameters(request: Request, error: RequestValidationError) -> Response:
    raise invalid_fields([fault | {"loc": fault["loc"][1:]} for fault in error.errors()])
