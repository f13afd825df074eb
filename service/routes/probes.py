"""Probes and metrics. They answer on the event loop, so no queue can delay them."""

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel

from service.problems import DeviceFailedError, UnavailableError
from service.runtime import Runtime


class Health(BaseModel):
    status: str


async def healthz(request: Request) -> Health:
    """The process is alive."""
    if request.app.state.runtime.device_watch.failed:
        raise DeviceFailedError("The GPU has failed, and only a restart mends that. The log says how.")
    return Health(status="ok")


async def readyz(request: Request) -> Health:
    """The models are loaded and warm, and any answer log can be written."""
    await healthz(request)
    runtime: Runtime = request.app.state.runtime
    if reason := (runtime.answer_log and runtime.answer_log.fault) or runtime.registry.why_not_ready():
        raise UnavailableError(reason)
    return Health(status="ready")


async def metrics(request: Request) -> Response:
    """Prometheus metrics."""
    runtime: Runtime = request.app.state.runtime
    runtime.metrics.loaded.clear()
    for ref, role in runtime.registry.roles().items():
        runtime.metrics.loaded.labels(ref.name, ref.version, role).set(1)
    runtime.metrics.refused.clear()
    for name in runtime.problems():
        runtime.metrics.refused.labels(name).set(1)
    return Response(generate_latest(runtime.metrics.registry), media_type=CONTENT_TYPE_LATEST)


def add_routes(app: FastAPI) -> None:
    for path, probe in (("/healthz", healthz), ("/readyz", readyz)):
        app.get(path, tags=["Operations"])(probe)
        app.head(path, include_in_schema=False)(probe)
    app.get("/metrics", tags=["Operations"], response_class=PlainTextResponse)(metrics)
