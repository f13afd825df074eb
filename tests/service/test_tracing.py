import os
import sys

import pytest
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

from service import tracing
from service.settings import SettingsError
from tests.service.fakes import publish

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
ENDPOINT = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:9"}


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    return lambda variables: [monkeypatch.setenv(*each) for each in variables.items()]


@pytest.fixture
def traced(store, start, monkeypatch, environment):
    """Runs requests against a server that exports to memory, stops it, and gives its spans by name."""

    def traced(requests, **variables):
        exporter = InMemorySpanExporter()
        monkeypatch.setattr(tracing, "_exporter", lambda name: exporter)
        environment(ENDPOINT | variables)
        publish(store, "m")
        requests(server := start())
        server.stop()
        server.thread.join()
        return {span.name: span for span in exporter.get_finished_spans()}

    return traced


def test_a_request_s_spans_follow_traceparent_and_hold_none_of_its_text(traced):
    def requests(server):
        server.post(
            "/classify", json={"node_id": "secret"}, headers={"traceparent": f"00-{TRACE}-{PARENT}-01"}
        )
        server.get("/nodes?q=secret", headers={"traceparent": "nonsense"})
        server.get("/secret")
        server.ask("crash")
        server.get("/healthz")

    spans = traced(requests)
    assert set(spans) == {
        "POST /classify",
        "queue",
        "compute",
        "GET /nodes",
        "GET other",
        "POST /counterfactual",
    }
    whole, queue, compute = (spans[name] for name in ("POST /classify", "queue", "compute"))
    assert (whole.context.trace_id, whole.parent.span_id) == (int(TRACE, 16), int(PARENT, 16))
    assert (whole.kind, whole.attributes["counterflow.model"]) == (SpanKind.SERVER, "m@1")
    assert whole.resource.attributes["service.name"] == "counterflow"
    assert queue.parent.span_id == compute.parent.span_id == whole.context.span_id
    assert whole.start_time == queue.start_time < queue.end_time == compute.start_time < whole.end_time
    assert spans["GET /nodes"].parent is None
    assert [spans[name].status.status_code for name in ("GET other", "POST /counterfactual")] == [
        StatusCode.UNSET,
        StatusCode.ERROR,
    ]
    assert "secret" not in "".join(span.to_json() for span in spans.values())


def test_the_caller_s_sampling_and_the_service_s_name_are_followed(traced):
    def requests(server):
        server.get("/nodes", headers={"traceparent": f"00-{TRACE}-{PARENT}-00"})
        server.get("/models")

    (span,) = traced(requests, OTEL_SERVICE_NAME="reviews").values()
    assert (span.name, span.resource.attributes["service.name"]) == ("GET /models", "reviews")


@pytest.mark.parametrize(
    "variables", [{}, ENDPOINT | {"OTEL_SDK_DISABLED": "TRUE"}, ENDPOINT | {"OTEL_TRACES_EXPORTER": "none"}]
)
def test_tracing_that_is_off_needs_no_library(environment, monkeypatch, variables):
    environment(variables)
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    assert tracing.tracing_from_environment() is None


def test_the_exporter_is_the_one_named_and_a_missing_one_is_refused(environment):
    environment(ENDPOINT)
    assert "proto.http" in type(tracing._exporter("otlp")).__module__
    assert type(tracing._exporter("console")).__name__ == "ConsoleSpanExporter"
    environment({"OTEL_TRACES_EXPORTER": "smoke-signals"})
    with pytest.raises(SettingsError, match=r"'smoke-signals'.*counterflow\[tracing\]"):
        tracing.tracing_from_environment()
