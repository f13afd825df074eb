"""OpenTelemetry traces of requests, set up by OpenTelemetry's standard environment variables."""

import os
from importlib.metadata import entry_points, version
from time import monotonic, time_ns
from typing import TYPE_CHECKING

from service.caller import Caller
from service.settings import SettingsError

if TYPE_CHECKING:
    from opentelemetry.sdk.trace.export import SpanExporter

_ENDPOINTS = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"
_PROTOCOLS = "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"
_OTLP = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}
_METHODS = {"GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS", "PATCH"}


class Tracing:
    """Makes each request's spans once it has been answered, from what its log line says.

    So tracing delays no reply. FastAPI's own spans would hold the query string, which may be a user's text.
    """

    def __init__(self, exporters: list["SpanExporter"]) -> None:
        from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        named = Resource.create({SERVICE_NAME: "counterflow"}).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=named)
        for exporter in exporters:
            self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("counterflow", version("counterflow"))

    def record(self, caller: Caller, method: str, route: str, status: int, end: float) -> None:
        """Trace a request that ended at `end`, by `time.monotonic`, and note the trace for its log line."""
        from opentelemetry import propagate, trace

        offset = time_ns() - int(1e9 * monotonic())
        start, logged = offset + int(1e9 * caller.arrival), caller.logged
        method = method if method in _METHODS else "_OTHER"
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in caller.headers.items()}
        own = {f"counterflow.{name}": value for name, value in logged.items()}
        span = self._tracer.start_span(
            f"{method} {route}",
            propagate.extract(headers),
            trace.SpanKind.SERVER,
            {
                "http.request.method": method,
                "http.route": route,
                "http.response.status_code": status,
                "counterflow.request_id": caller.request_id,
                **own,
            },
            start_time=start,
        )
        for stage in ("queue", "compute") if "queue_ms" in logged else ():
            part = self._tracer.start_span(stage, trace.set_span_in_context(span), start_time=start)
            part.end(start := start + int(1e6 * logged[f"{stage}_ms"]))
        if status >= 500:
            span.set_status(trace.StatusCode.ERROR)
        span.end(offset + int(1e9 * end))
        logged["trace_id"] = trace.format_trace_id(span.get_span_context().trace_id)

    def close(self) -> None:
        """Send the spans that are still waiting."""
        self._provider.shutdown()


def tracing_from_environment() -> Tracing | None:
    """Start tracing if the environment names an exporter or an endpoint. Otherwise nothing is imported."""
    asked = _variable("OTEL_TRACES_EXPORTER") or ("otlp" if _variable(*_ENDPOINTS) else "none")
    if asked == "none" or _variable("OTEL_SDK_DISABLED") == "true":
        return None
    return Tracing([_exporter(name.strip()) for name in asked.split(",")])


def _exporter(name: str) -> "SpanExporter":
    protocol = _variable(*_PROTOCOLS) or "http/protobuf"
    registered = _OTLP.get(protocol, protocol) if name == "otlp" else name
    for entry in entry_points(group="opentelemetry_traces_exporter", name=registered):
        return entry.load()()
    raise SettingsError(
        f"The OTEL_ variables ask for the trace exporter '{registered}', which is not installed. The extra "
        "counterflow[tracing] has OTLP over http/protobuf. OTEL_TRACES_EXPORTER=none turns tracing off."
    )


def _variable(*names: str) -> str:
    """Return the first of these environment variables that is set, in lower case."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "").lower()
