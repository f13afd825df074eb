"""Taking connections, reading HTTP, and stopping."""

import asyncio
import json
import socket
from http.client import HTTPResponse

import pytest
import yaml

from counterflow.queries import MAX_DEADLINE_MS
from service.settings import Settings
from tests.service.fakes import PATIENCE, Gate
from tests.service.harness import problem

BODY = b'{"node_id": "n"}'


def reply(connection):
    response = HTTPResponse(connection)
    response.begin()
    return response.status, json.loads(response.read())


@pytest.mark.parametrize(
    "offer", [b"Upgrade: h2c", b"upgrade: h2c", b"UPGRADE:H2C, TLS/1.3", b"Upgrade: websocket"]
)
def test_an_offer_of_another_protocol_is_declined(server, offer):
    head = b"POST /classify HTTP/1.1\r\nconnection: upgrade, HTTP2-Settings\r\n%b\r\n" % offer
    whole = head + b"Content-Length: %d\r\n\r\n%b" % (len(BODY), BODY)
    chunked = head + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(BODY), BODY)
    with server.send_raw(b"") as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for request in (whole, chunked):
            for cut in (0, len(head) - 4, request.index(b"\r\n\r\n") + 4):
                connection.sendall(request[:cut])
                server.get("/healthz")  # So the first part is read alone.
                connection.sendall(request[cut:])
                status, answer = reply(connection)
                assert (status, answer["node_id"]) == (200, "n")


@pytest.mark.parametrize("request_", [b"hello\r\n\r\n", b"CONNECT a:1 HTTP/1.1\r\n\r\n"])
def test_what_is_no_request_for_this_server_gets_a_problem(server, request_):
    with server.send_raw(request_) as connection:
        status, answer = reply(connection)
    assert (status, answer["code"]) == (400, "invalid_http")


def test_waiting_connections_are_all_taken_in_a_few_turns_of_the_loop(server):
    gate, opened = Gate(), server.uvicorn.server_state.connections

    async def turns_taken():
        gate.hold()
        for turn in range(100):
            if len(opened) >= 100:
                return turn
            await asyncio.sleep(0)
        return 100

    turns = server.pool.submit(server.on_loop, turns_taken())
    assert gate.reached.wait(PATIENCE)
    waiting = [server.send_raw(b"") for _ in range(100)]
    gate.opened.set()
    assert turns.result() < 10
    for connection in waiting:
        connection.close()


def test_a_request_that_outlasts_the_drain_gets_a_problem(server):
    held = server.hold("g")
    queued = server.queue("quick", server.ask)
    server.uvicorn.config.timeout_graceful_shutdown = 0
    server.uvicorn.should_exit = True
    for request in (held, queued):
        problem(request.result(), 503, "shutting_down")


def test_the_drain_outlasts_every_deadline_and_the_deployments_wait_for_it(pytestconfig):
    drain, root = Settings().drain_seconds, pytestconfig.rootpath
    assert drain > MAX_DEADLINE_MS / 1000
    pod = yaml.safe_load((root / "deploy/kubernetes/base/servers.yaml").read_text())["spec"]["template"][
        "spec"
    ]
    assert (
        pod["terminationGracePeriodSeconds"]
        > pod["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"] + drain
    )
    services = yaml.safe_load((root / "docker-compose.yml").read_text())["services"]
    assert all(
        int(services[name]["stop_grace_period"].removesuffix("s")) > drain for name in ("api", "proxy")
    )
