"""`POST /letter`, mostly on fake models."""

import pytest

from counterflow.node_model import NodeModel
from counterflow.store import Store
from service.settings import Settings, SettingsError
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


def test_a_letter_s_searches_are_each_scheduled_and_the_last_one_counts(server):
    assert letter(server, "a>b").text == "<p>b by m@1"
    assert server.fakes.batches[-2:] == [["a"], ["b"]]


def test_the_answer_so_far_stands_if_a_later_search_waits_past_the_deadline(server):
    asked = {"method": "wachter", "deadline_ms": 300}
    for gate in "abc":
        server.hold(gate, method="sparse")
    first = server.pool.submit(letter, server, "hold:first>later", **asked)
    assert server.fakes.gates["first"].reached.wait(PATIENCE)
    other = server.queue("short", server.ask, "hold:other", method="wachter", deadline_ms=2000)
    server.release("first")
    assert first.result(PATIENCE).text == "<p>hold:first by m@1"
    server.release("other")
    assert other.result(PATIENCE).status_code == 200


def test_the_server_s_template_is_read_once_and_gives_the_library_s_letter(start, node_store, tmp_path):
    (mine := tmp_path / "mine.html").write_text("Dear {{ reference }}: {{ advice }} {{ reasons | length }}")
    asked = {"node_id": "n4", "target_class": "c2"}
    expected = NodeModel(Store(node_store).open("table"), "cpu").letter(template=mine, **asked)
    server = start(None, store=node_store, default_model="table", letter_template=mine)
    mine.unlink()
    assert letter(server, **asked).text == expected
    assert "Dear n4: With" in expected
    assert "--desired" in problem(letter(server, "n4"), 422, "invalid_request")
    problem(letter(server, template="mine.html", **asked), 422, "invalid_request")


def test_a_broken_template_is_a_bad_setting(tmp_path, monkeypatch):
    monkeypatch.setenv("COUNTERFLOW_LETTER_TEMPLATE", str(mine := tmp_path / "mine.html"))
    with pytest.raises(SettingsError, match=r"COUNTERFLOW_LETTER_TEMPLATE.*cannot be read"):
        Settings.read()
    mine.write_text("Dear\n{{ node_id }}")
    with pytest.raises(SettingsError, match="line 2: There is no value 'node_id'"):
        Settings.read()


def test_other_requests_are_answered_while_a_letter_is_written(server):
    gate = server.fakes.gates["letter"]
    slow = server.pool.submit(letter, server, "slow letter")
    assert gate.reached.wait(PATIENCE)
    assert (server.answering(), slow.done()) == ("m@1", False)
    gate.opened.set()
    assert slow.result(PATIENCE).status_code == 200
