"""The client when the other end is absent, busy, newer, or not Counterflow at all."""

import json
import pickle
import subprocess
import sys
import threading

import pytest

from counterflow.client import Client, ServiceError, UnreachableError
from counterflow.errors import InvalidRequestError
from counterflow.queries import MAX_BATCH_LENGTH
from tests.peers import no_server, reply, scripted_server

BUSY = {"title": "", "status": 503, "code": "overloaded", "detail": "Full.\x1b[2J", "request_id": "r"}
ANSWER = {
    "model": "m@1",
    "node_id": "n",
    "classifier": "flow",
    "predicted_class": "a",
    "probabilities": {"a": 1},
    "timing": {},
}


def as_json(body, *rest):
    return reply(json.dumps(body).encode(), *rest)


def test_the_client_and_the_load_generator_import_no_pytorch():
    code = "import sys, counterflow.client, service.loadtest.run; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_refusal_says_when_to_try_again_and_can_cross_processes():
    with (
        scripted_server(lambda _: as_json(BUSY, 503, "Retry-After: 2")) as url,
        Client(url) as client,
        pytest.raises(ServiceError) as refused,
    ):
        client.classify("n")
    error = pickle.loads(pickle.dumps(refused.value))
    assert (error.status, error.code, error.retry_after, error.request_id) == (503, "overloaded", 2, "r")
    assert str(error) == r"Full.\x1b[2J (503 overloaded)"


def test_a_part_of_a_batch_that_is_turned_away_does_not_cost_the_rest():
    replies = [as_json({"results": [{"result": ANSWER}] * MAX_BATCH_LENGTH}), as_json(BUSY, 503)]
    with scripted_server(lambda _: replies.pop(0)) as url, Client(url) as client:
        *answers, second_last, last = client.classify_batch([{"node_id": "n"}] * (MAX_BATCH_LENGTH + 2))
    assert [answer.predicted_class for answer in answers] == ["a"] * MAX_BATCH_LENGTH
    assert second_last.code == last.code == "overloaded"


@pytest.mark.parametrize("status", [200, 302, 502])
def test_another_servers_reply_is_quoted(status):
    with (
        scripted_server(lambda _: reply(b"<h1>Hello</h1>", status)) as url,
        Client(url) as client,
        pytest.raises(ServiceError, match=f"<h1>Hello</h1>.*{status} unexpected_reply"),
    ):
        client.models()


def test_a_later_server_may_add_fields_and_kinds():
    card = {"model": "m@1", "name": "m", "version": 1, "kind": "edge", "created": "2030-01-01T00:00:00Z"}
    card |= {"source": "", "synthetic": True, "device": "cpu", "classes": [], "metrics": {}, "new": 1}
    replies = {
        "/models/m": card,
        "/models": {"models": [card], "defaults": {}, "resident": [], "problems": []},
    }
    with scripted_server(lambda request: as_json(replies[request.path])) as url, Client(url) as client:
        assert client.models().models[0].kind == client.model("m").kind == "edge"


def test_an_address_may_lack_its_scheme_and_have_a_path():
    with (
        scripted_server(lambda request: reply(request.path.encode())) as url,
        Client(f" {url.removeprefix('http://')}/behind/proxy/?a=b#c\n") as client,
    ):
        assert client.metrics() == "/behind/proxy/metrics"


def test_this_machine_is_not_reached_through_a_proxy(monkeypatch):
    with (
        scripted_server(lambda _: reply(b"proxy")) as proxy,
        scripted_server(lambda _: reply(b"server")) as url,
    ):
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "")
        with Client(url) as client:
            assert client.metrics() == "server"


def test_a_server_that_is_down():
    with no_server() as url, Client(url) as client:
        assert (client.healthy(), client.ready()) == (False, False)
        with pytest.raises(UnreachableError, match=f"No reply from {url}.*counterflow serve"):
            client.nodes()


def test_a_server_that_does_not_answer():
    done = threading.Event()
    with scripted_server(lambda _: done.wait() and b"") as url, Client(url, timeout=0.05) as client:
        with pytest.raises(UnreachableError, match="did not answer in time"):
            client.nodes()
        done.set()


@pytest.mark.parametrize("address", ["", "ftp://127.0.0.1", "127.0.0.1:port", "http://127.0.0.1:99999"])
def test_a_bad_address_is_refused_at_once(address):
    with pytest.raises(UnreachableError, match="not a server's address"):
        Client(address)


def test_a_key_that_no_header_can_hold_is_refused_and_not_shown():
    with pytest.raises(InvalidRequestError, match="printable ASCII") as refused:
        Client(api_key="secret\nkey")
    assert "secret" not in str(refused.value)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda client: client.classify(object()), "as JSON"),
        (lambda client: client.classify("\ud800"), "as JSON"),
        (lambda client: client.node("\ud800"), "as a URL"),
        (lambda client: client.nodes("q" * 100_000), "as a URL"),
        (lambda client: client.classify_batch(["7", "8"]), "holds a str"),
        (lambda client: client.classify_batch({"node_id": "7"}), "list of queries"),
    ],
)
def test_what_cannot_be_sent_is_a_clear_error(call, words):
    with no_server() as url, Client(url) as client, pytest.raises(InvalidRequestError, match=words):
        call(client)
