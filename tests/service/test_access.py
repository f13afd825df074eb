"""Keys with roles, authors' tokens, the host's name, and the answer log."""

import json
import logging
import re
import threading
import time
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from fastapi.routing import APIRoute

from counterflow import NodeModel
from service import answer_log
from service.server import serve as run_server
from service.settings import Settings, SettingsError
from tests.graphs import publish, random_graph
from tests.papers import papers_graph
from tests.service.fakes import wait_until
from tests.service.harness import problem

SECRET, OWN, OTHER = "s" * 64, ["paper-01", "paper-07"], "paper-00"


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def token(key=SECRET, algorithm="HS256", kid=None, **claims):
    claims = {"sub": "ann", "exp": time.time() + 600, "model": "papers", "nodes": OWN} | claims
    given = {name: value for name, value in claims.items() if value is not None}
    return bearer(jwt.encode(given, key, algorithm, kid and {"kid": kid}))


@pytest.fixture
def serve(start, papers, tmp_path):
    entries = (
        f'[[keys]]\nname = "{role}s"\nsha256 = "{sha256(role.encode()).hexdigest()}"\nrole = "{role}"\n'
        for role in ("reader", "writer")
    )
    (keys := tmp_path / "keys.toml").write_text("\ufeff" + "".join(entries))
    usual = {"store": papers.root, "keys": keys, "token_secret": SECRET}
    return lambda **settings: start(None, **usual | settings)


def test_every_route_is_closed_but_to_those_listed_here(serve):
    server = serve()
    (app := server.uvicorn.config.app).get("/new")(lambda: "secret")
    routes = {
        f"{method} {route.path}"
        for route in app.routes
        if isinstance(route, APIRoute)
        for method in route.methods
    }

    def allowed(headers):
        replies = {
            each: server.request(*each.replace("{ref}", "papers").split(), headers=headers) for each in routes
        }
        return {each for each, reply in replies.items() if reply.status_code not in (401, 403)}

    anyone = {f"{method} {path}" for method in ("GET", "HEAD") for path in ("/", "/healthz", "/readyz")}
    anyone |= {"GET /docs", "GET /openapi.json"}
    asking = {f"POST /{name}{batch}" for name in ("classify", "counterfactual") for batch in ("", "/batch")}
    assert allowed({}) == allowed(bearer("wrong")) == anyone
    assert allowed(token()) - anyone == asking | {
        "POST /letter",
        "GET /node",
        "GET /nodes",
        "GET /models",
        "GET /models/{ref}",
    }
    assert routes - allowed(bearer("reader")) == {"PUT /node", "DELETE /node", "GET /new"}
    assert allowed(bearer("writer")) == routes


def test_an_author_learns_nothing_of_any_other_node_or_model(serve, papers):
    publish(papers.root, random_graph(), "hidden", epochs=1)
    server, seen = serve(default_model="hidden"), []
    server.headers.update(token())
    server.event_hooks["response"] = [lambda reply: seen.append(reply.read().decode())]
    assert [node["node_id"] for node in server.get("/nodes?q=title").json()["nodes"]] == OWN
    assert server.get("/nodes?q=paper-00").json()["total"] == 0
    assert [card["name"] for card in server.get("/models").json()["models"]] == ["papers"]
    methods = [each["name"] for each in server.get("/models/papers@1").json()["methods"]]
    assert sorted(methods) == ["ecinn", "nearest", "sparse", "wachter"]
    for node_id in OWN:
        assert server.get("/node", params={"node_id": node_id}).json()["degree"] > 1
        for target in ("accept", "reject"):
            for more in ({}, {"classifier": "gcn"}, {"text": "alpha"}, {"constraints": {"nodes": OWN}}):
                body = {"node_id": node_id, "target_class": target, "reasons": True, **more}
                body |= {"wording": True, "sentences": True, "sturdy_within": 2}
                assert server.post("/counterfactual", json=body).status_code == 200
            assert (
                server.post("/letter", json={"node_id": node_id, "target_class": target}).status_code == 200
            )
    assert server.post("/counterfactual", json={"draft": {"text": "alpha", "links": OWN}}).status_code == 200
    for more in (
        {"method": "links"},
        {"method": "mixed"},
        {"examples": 1},
        {"constraints": {"nodes": "neighbours"}},
    ):
        problem(server.ask(OWN[0], **more), 403, "forbidden")
    for more in ({"keep_shape": True}, {"min_rank": 3}, {"method": "link"}):
        problem(server.ask(OWN[0], **more), 422, "invalid_request")
    for model in ("hidden", "papers@9", "paper"):
        problem(server.ask(OWN[0], model=model), 404, "unknown_model")
        problem(server.get(f"/models/{model}"), 404, "unknown_model")
        server.post("/classify/batch", json={"requests": [{"node_id": OWN[0], "model": model}]})
    problem(server.get("/nodes", headers=token(model="hiden")), 404, "unknown_model")
    problem(server.get("/node?node_id=gone", headers=token(nodes=["gone"])), 404, "unknown_node")
    everything = " ".join(seen)
    assert set(re.findall(r"(?:paper-|Title-|[Ss]ecret)(\d\d)", everything)) == {"01", "07"}
    assert "hidden" not in re.sub(r"<style>.*?</style>", "", everything, flags=re.S)


def test_only_a_key_sees_labels(serve):
    server, ids = serve(), list(papers_graph().ids)

    def labels(headers):
        node = server.get("/node", params={"node_id": OWN[0]}, headers=headers).json()
        lists = [node], node["neighbours"], server.get("/nodes", headers=headers).json()["nodes"]
        return [{each["label"] is None for each in listed} for listed in lists]

    assert labels(bearer("reader")) == [{False}] * 3
    assert labels(token(nodes=ids)) == [{True}] * 3
    problem(server.get("/nodes?label=accept", headers=token()), 403, "forbidden")


def naming(node_id):
    """A query for every place in which one can name a node."""
    own, link = {"node_id": OWN[0]}, {"source": OWN[0], "target": node_id, "action": "add"}
    return [
        {"node_id": node_id},
        {"pair": [OWN[0], node_id]},
        {"draft": {"text": "alpha", "links": [node_id]}},
        {"draft": {"text": "alpha"}, "link_changes": [{"source": node_id, "action": "add"}]},
        own | {"link_changes": [link]},
        own | {"other_features": {node_id: {"alpha": 1}}},
        own | {"proposal": {"link_changes": [link]}},
        own | {"proposal": {"other_features": {node_id: {"alpha": 1}}}},
        own | {"constraints": {"nodes": [node_id]}},
        own | {"constraints": {"links": {"keep": [node_id]}}},
        own | {"constraints": {"links": {"candidates": [node_id]}}},
    ]


def test_another_node_is_the_same_404_whether_it_exists_or_not(serve):
    server, details = serve(), set()
    server.headers.update(token())
    for node_id in (OTHER, "paper-99"):
        replies = [
            server.post(path, json=body)
            for body in naming(node_id)
            for path in ("/counterfactual", "/letter")
        ]
        replies.append(server.get("/node", params={"node_id": node_id}))
        said = [problem(reply, 404, "unknown_node") for reply in replies]
        batch = server.post("/counterfactual/batch", json={"requests": naming(node_id)}).json()["results"]
        details |= {
            each.replace(node_id, "") for each in (*said, *(item["error"]["detail"] for item in batch))
        }
    assert len(details) == 1


def test_only_a_key_is_told_which_neighbours_outweigh_a_node(serve):
    server, ids = serve(), papers_graph().ids[:20]
    body = {
        "requests": [
            {"node_id": each, "classifier": "gcn", "min_probability": 0.97, "wording": True} for each in ids
        ]
    }
    told = [
        server.post("/counterfactual/batch", json=body, headers=each).text
        for each in (bearer("reader"), token(nodes=ids))
    ]
    assert ["neighbours outweigh" in each for each in told] == [True, False]


@pytest.mark.parametrize(
    "bad",
    [
        {"exp": 1},
        {"exp": None},
        {"sub": None},
        {"sub": "two\nlines"},
        {"model": "papers@1"},
        {"nodes": None},
        {"nodes": "paper-01"},
        {"aud": "another service"},
        {"key": "t" * 64},
        {"key": None, "algorithm": "none"},
    ],
)
def test_a_bad_token_is_a_401(start, bad):
    problem(start(token_secret=SECRET).get("/nodes", headers=token(**bad)), 401, "unauthorized")


def test_tokens_are_checked_against_a_key_set(serve):
    key, fetched = ec.generate_private_key(ec.SECP256R1()), []
    public = jwt.algorithms.ECAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": "one"}

    class KeySet(BaseHTTPRequestHandler):
        def do_GET(self):
            fetched.append(self.path)
            self.send_response(200 if self.path == "/keys" else 500)
            self.end_headers()
            self.wfile.write(json.dumps({"keys": [public]}).encode())

    with HTTPServer(("127.0.0.1", 0), KeySet) as provider:
        threading.Thread(target=provider.serve_forever, args=[0.01], daemon=True).start()
        url, good = f"http://127.0.0.1:{provider.server_port}", token(key, "ES256", "one", aud="us")
        server = serve(token_secret=None, jwks_url=f"{url}/keys", token_audience="us")
        assert server.get("/nodes", headers=good).json()["total"] == 2
        forged = token(ec.generate_private_key(ec.SECP256R1()), "ES256", "one", aud="us")
        for bad in (
            forged,
            token(key, "ES256", "two", aud="us"),
            token(key, "ES256", "one"),
            token(kid="one", aud="us"),
        ):
            problem(server.get("/nodes", headers=bad), 401, "unauthorized")
        assert fetched == ["/keys"]
        problem(serve(jwks_url=f"{url}/down").get("/nodes", headers=good), 503, "not_ready")
        provider.shutdown()


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("keys", "absent.toml", "cannot be read"),
        ("token_secret", "short", "32 bytes"),
        ("jwks_url", "http://keys.example/keys", "https"),
        ("frame_ancestors", "https://a.example;script-src", "not an origin"),
        ("allowed_hosts", "https://a.example", "scheme"),
    ],
)
def test_an_unsafe_setting_is_refused(monkeypatch, name, value, cause):
    monkeypatch.setenv(f"COUNTERFLOW_{name.upper()}", value)
    with pytest.raises(SettingsError, match=cause):
        Settings.read()


def test_without_a_key_a_server_stays_on_loopback_and_checks_the_host(start, store):
    with pytest.raises(SettingsError, match="COUNTERFLOW_ALLOW_ANONYMOUS"):
        run_server(Settings(store=store.root, host="0.0.0.0", port=0, device="cpu"))

    def answered(**settings):
        server, hosts = start(**settings), ("localhost:80", "[::1]:80", "a.example", "localhost.b.example")
        return [server.get("/", headers={"Host": host}).status_code for host in hosts]

    assert answered() == [200, 200, 403, 403]
    assert answered(allow_anonymous=True, allowed_hosts=["a.example"]) == [200, 200, 200, 403]
    assert answered(allow_anonymous=True) == answered(api_key="key") == [200] * 4


def test_the_logs_say_who_was_told_what_and_recheck_reads_it(serve, papers, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(answer_log, "_FLUSH_SECONDS", 3600)
    caplog.set_level(logging.INFO, "counterflow")
    publish(papers.root, random_graph(), "other", epochs=1)
    (path := tmp_path / "answers.jsonl").touch(0o644)
    server = serve(answer_log=path, default_model="papers")
    server.headers.update(bearer("reader"))
    first = server.post("/counterfactual", json={"node_id": OWN[0]}, headers=token()).json()
    server.post("/counterfactual/batch", json={"requests": [{"node_id": OTHER}, {"node_id": "none"}]})
    server.post("/letter", json={"node_id": OWN[1]})
    server.post("/classify", json={"node_id": OTHER})
    server.ask(OTHER, text="alpha")
    server.ask("n5", model="other")
    server.stop()
    server.thread.join()
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    assert [line["caller"] for line in lines] == ["token:ann", *["readers"] * 4]
    assert (first.items() <= lines[0].items(), "time" in lines[0], path.stat().st_mode & 0o777) == (
        True,
        True,
        0o600,
    )
    result = NodeModel(papers.open("papers"), "cpu").recheck(path, progress=False)
    assert (result.checked, result.holding, result.skipped) == (3, 3, 2)
    assert {each.fields["caller"] for each in caplog.records if each.message == "request"} == {
        "token:ann",
        "readers",
    }


def test_a_log_that_cannot_be_written_is_told_and_loses_nothing(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(answer_log, "_MOST_WAITING", 2)
    server = serve(answer_log=(path := tmp_path / "later/answers.jsonl"))
    server.headers.update(bearer("reader"))
    assert "answer log" in problem(server.get("/readyz"), 503, "not_ready")
    assert [server.ask(OTHER).status_code for _ in range(3)] == [200, 200, 503]
    path.parent.mkdir()
    wait_until(lambda: server.get("/readyz").status_code == 200)
    assert len(path.read_text().splitlines()) == 2
