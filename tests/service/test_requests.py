"""Bad input, limits, access, and what is recorded of a request."""

import io
import json
import logging
import re
import tracemalloc
from itertools import repeat

import pytest

from service.logs import LogWriter
from tests.service.fakes import publish
from tests.service.harness import BODIES, problem

KEY = {"Authorization": "Bearer s3cret"}


def test_bodies_that_are_not_sound_json_are_refused(server, fakes):
    for body, code in [
        (b'{"node_id": "n", "w": NaN}', "invalid_request"),
        (b'{"node_id": "n", "features": {"f": 1e999}}', "invalid_request"),
        (b'{"node_id": "n", "features": {"f": -Infinity}}', "invalid_request"),
        (b'{"node_id": ' + b"9" * 5000 + b"}", "invalid_json"),
        (b'{"node_id": "\\ud800"}', "invalid_json"),
        (b'{"node_id": "\xff"}', "invalid_json"),
        (b"[" * 100_000, "invalid_json"),
        (b"", "invalid_json"),
        (b"[]", "invalid_request"),
    ]:
        problem(server.post("/counterfactual", content=body), 422, code)
    assert fakes.batches == []


@pytest.mark.parametrize("path", BODIES)
def test_every_route_refuses_every_kind_of_bad_body(server, fakes, path):
    for value in (b"NaN", b"1e999", b'"\\udc00"', b'"\xc3"', b"[" * 10_000 + b"]" * 10_000):
        for body in (value, b'{"model": %b}' % value, b"{%b: 1}" % value):
            response = server.post(path, content=body)
            assert (response.status_code, response.json()["status"]) == (422, 422)
    assert fakes.batches == []


@pytest.mark.parametrize("headers", [{}, {"Content-Length": str(100 * 2**20)}], ids=["chunked", "declared"])
def test_a_client_that_sends_all_of_100_mb_reads_its_413_and_none_is_kept(server, headers):
    tracemalloc.start()
    try:
        response = server.post("/classify", content=repeat(b" " * 2**16, 1600), headers=headers)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "1,048,576" in problem(response, 413, "body_too_large")
    assert peak < 10 * 2**20
    assert server.ask().status_code == 200


def test_nan_in_a_batch_fails_its_item_alone(server):
    body = b'{"requests": [{"node_id": "n", "w": NaN}, {"node_id": "n", "w": 1e999}, {"node_id": "n"}]}'
    results = server.post("/counterfactual/batch", content=body).json()["results"]
    assert [next(iter(entry)) for entry in results] == ["error", "error", "result"]


def test_a_body_needs_no_content_type_and_may_begin_with_a_byte_order_mark(server):
    assert server.post("/classify", content='{"node_id": "é"}'.encode("utf-8-sig")).json()["node_id"] == "é"


def test_a_bad_field_is_named_with_its_remedy(server):
    for fields, words in [
        ({"target": "b"}, "'target': No such field. Did you mean 'target_class' or 'text'?"),
        (
            {"constraints": {"imutable": []}},
            "'constraints.imutable': No such field. Did you mean 'immutable'",
        ),
        ({"w": 0.5}, "'w': Input should be greater than or equal to 1."),
        ({"target_class": 1.5}, "'target_class': Input should be a valid string or a valid integer."),
        ({"node_id": None}, "The request: give exactly one of 'node_id' and 'draft', or of 'pair'"),
    ]:
        assert words in problem(server.ask(**fields), 422, "invalid_request")


def test_each_limit_is_stated_in_its_refusal(server):
    for fields, limit in [
        ({"alternatives": 11}, "10"),
        ({"deadline_ms": 60_001}, "60000"),
        ({"node_id": None, "draft": {"text": "x" * 100_001}}, "100000"),
        ({"node_id": None, "draft": {"text": "", "links": ["n"] * 1001}}, "1000"),
    ]:
        assert limit in problem(server.ask(**fields), 422, "invalid_request")
    batch = server.post("/classify/batch", json={"requests": [{"node_id": "n"}] * 257})
    assert "256" in problem(batch, 422, "invalid_request")
    assert "1000" in problem(server.get("/nodes?limit=1001"), 422, "invalid_request")


def test_a_refusal_stays_short_however_much_is_wrong(server):
    for count in (100, 20_000):
        response = server.ask(**{f"{index}{'x' * 30}": 0 for index in range(count)})
        assert len(problem(response, 422, "invalid_request")) < 2000


@pytest.mark.parametrize(
    "opening",
    [b"Content-Length: 100000000\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\n65\r\n" + b" " * 101],
)
def test_a_large_body_is_refused_before_it_ends(start, opening):
    with start(max_body_bytes=100).send_raw(b"POST /classify HTTP/1.1\r\n" + opening) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_empty_parameters_are_absent_and_misspelt_ones_refused(server):
    assert server.get("/nodes?model=&q=&predicted_class=&limit=&offset=").json()["total"] == 1
    assert server.get("/nodes", params={"q": "a/b c"}).json()["nodes"][0]["title"] == "a/b c"
    assert "'modle'" in problem(server.get("/nodes?modle=m"), 422, "invalid_request")
    assert "'node_id'" in problem(server.get("/node"), 422, "invalid_request")


def test_unknown_routes_and_methods_are_problems(server):
    for path in ("/nope", "/models/", "/static/nope.js"):
        problem(server.get(path), 404, "unknown_route")
    response = server.get("/classify")
    problem(response, 405, "method_not_allowed")
    assert response.headers["allow"] == "POST"
    assert response.headers["server-timing"].startswith("total;dur=")


def test_a_key_guards_all_but_the_probes_and_the_description(store, start):
    publish(store, "m")
    server = start(api_key="s3cret\n")
    description = server.get("/openapi.json")
    assert "private-id" not in description.text
    paths = description.json()["paths"]
    operations = [(path, *each) for path in paths for each in paths[path].items()]
    for path, method, operation in operations:
        response = server.request(method, path)
        if path in ("/healthz", "/readyz"):
            assert response.status_code == server.head(path).status_code == 200
        else:
            problem(response, 401, "unauthorized")
            assert (response.headers["www-authenticate"], operation["security"]) == ("Bearer", [{"key": []}])
    for page in ("/", "/docs"):
        files = re.findall(r'(?:src|href)="([^"#]+)"', server.get(page).text)
        assert {server.get(file).status_code for file in files if "static/" in file} == {200}
        assert not any("//" in file for file in files)
    for wrong in (b"Bearer s3cre", b"Bearer", b"s3cret", b"Basic s3cret", "Bearer é".encode()):
        problem(server.get("/models", headers={"Authorization": wrong}), 401, "unauthorized")
    assert server.get("/models", headers=KEY).status_code == 200


def test_other_origins_are_allowed_only_by_the_list(server, start):
    preflight = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    listed, other = {"Origin": "https://a.example"}, {"Origin": "https://b.example"}
    assert "access-control-allow-origin" not in server.get("/models", headers=listed).headers
    server = start(cors_origins="https://A.example/, http://localhost:3000", api_key="s3cret")
    assert server.options("/classify", headers=listed | preflight).status_code == 200
    assert server.get("/models", headers=listed).headers["access-control-allow-origin"] == listed["Origin"]
    assert "access-control-allow-origin" not in server.get("/models", headers=other | KEY).headers


def test_metrics_count_requests_under_labels_that_no_client_chooses(server):
    for index in range(3):
        server.ask()
        server.get(f"/chosen{index}")
        server.get(f"/models/chosen{index}")
    assert server.metric("requests_total", route="/counterfactual", status="200") == 3
    assert server.metric("requests_total", route="/models/{ref}", status="404") == 3
    assert server.metric("answers_total", method="ecinn", status="not_found") == 3
    for name in ("queue_seconds", "compute_seconds", "batch_size"):
        assert server.metric(f"{name}_count", lane="quick") == 3
    assert "chosen" not in server.get("/metrics").text


def test_the_log_has_request_ids_but_no_draft_or_key(store, start, monkeypatch):
    publish(store, "m")
    server = start(api_key="s3cret")
    monkeypatch.setattr("service.logs._writer", writer := LogWriter(stream := io.StringIO()))
    server.post(
        "/classify", json={"draft": {"text": "unpublished"}}, headers=KEY | {"X-Request-ID": "mine-1"}
    )
    renamed = server.get("/nodes?q=unpublished", headers=KEY | {"X-Request-ID": "not an id"})
    assert server.metric("requests_total", route="/nodes", status="200") == 1
    writer.flush()
    text = stream.getvalue().splitlines()
    failure, first, second = map(json.loads, text)
    assert (failure["request_id"], failure["error"]) == ("mine-1", "RuntimeError")
    assert (first["request_id"], first["route"], first["status"]) == ("mine-1", "/classify", 500)
    assert second["request_id"] == renamed.headers["x-request-id"] != "not an id"
    assert not any(secret in line for line in text for secret in ("unpublished", "s3cret"))


def test_a_terminal_is_sent_no_control_characters():
    stream = io.StringIO()
    stream.isatty = lambda: True
    writer = LogWriter(stream)
    writer.add(logging.INFO, "a\x1b[2J", {"n": 1})
    writer.flush()
    assert stream.getvalue().endswith(" a\\x1b[2J n=1\n")
