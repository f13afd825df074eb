"""`POST /letter`, on fake models."""

from tests.service.fakes import PATIENCE
from tests.service.harness import problem


def letter(server, node_id="n", **fields):
    return server.post("/letter", json={"node_id": node_id, **fields})


def test_a_letter_is_html_and_its_errors_are_problems(server):
    response = letter(server, "né")
    assert (response.headers["content-type"], response.text) == ("text/html; charset=utf-8", "<p>né by m@1")
    assert "compute;dur=" in response.headers["server-timing"]
    problem(letter(server, "missing"), 404, "unknown_node")
    problem(letter(server, model="absent"), 404, "unknown_model")
    problem(letter(server, w=0), 422, "invalid_request")


def test_a_letter_waits_in_the_lane_of_its_search(server):
    held = server.hold("search", method="wachter")
    queued = server.queue("long", letter, server, method="wachter")
    server.release("search")
    assert [each.result(PATIENCE).status_code for each in (held, queued)] == [200, 200]


def test_other_requests_are_answered_while_a_letter_is_written(server):
    gate = server.fakes.gates["letter"]
    slow = server.pool.submit(letter, server, "slow letter")
    assert gate.reached.wait(PATIENCE)
    assert (server.answering(), slow.done()) == ("m@1", False)
    gate.opened.set()
    assert slow.result(PATIENCE).status_code == 200
