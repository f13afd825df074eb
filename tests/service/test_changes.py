"""Submissions over HTTP, on a real model."""

import re
import subprocess
import sys
import threading

import pytest
from typer.testing import CliRunner

from counterflow import Client, NodeModel
from counterflow.changes import submissions
from counterflow.changes.erasure import forget
from counterflow.errors import OwnModelError, StoreError
from counterflow.models.parts import stored_graph
from counterflow.queries import NodeChange
from counterflow.store.journal import Journal
from counterflow_cli import app
from service.runtime import writers_lock
from service.settings import Settings, SettingsError
from tests.graphs import publish
from tests.papers import files_with, papers_graph
from tests.service.fakes import PATIENCE, wait_until
from tests.service.harness import problem
from training.extension import extend

NEW = {"text": "Alpha, bravo and mike.", "features": {"pages": 44}, "links": ["paper-01", "paper-02"]}


@pytest.fixture
def serve(start, papers):
    return lambda **settings: start(None, store=papers.root, **{"writable": True} | settings)


def client_of(server):
    return Client(str(server.base_url))


@pytest.fixture
def held(monkeypatch):
    """Folds wait until it is set."""
    gate, fold = threading.Event(), submissions.fold
    monkeypatch.setattr(submissions, "fold", lambda *arguments: gate.wait(PATIENCE) and fold(*arguments))
    yield gate
    gate.set()


def test_a_paper_is_submitted_revised_and_withdrawn(serve):
    client, replica = client_of(serve()), serve(writable=False)
    draft = client.classify(draft=NEW)
    assert dict(client.put_node("new", **NEW, title="Mine", wait=True)) == {
        "model": "papers@2",
        "node_id": "new",
        "served": True,
    }
    assert client.classify("new").probabilities == pytest.approx(draft.probabilities, abs=1e-5)
    revised = client.classify("new", text="kilo lima")
    client.put_node("new", text="kilo lima", label="accept", wait=True)
    assert client.classify("new").probabilities == pytest.approx(revised.probabilities, abs=1e-5)
    node = client.node("new")
    assert (node.title, node.text, node.label, node.degree) == ("Mine", "kilo lima", "accept", 2)
    assert node.features == {"kilo": 1, "lima": 1, "pages": 44}
    client.put_node("new", links=["paper-05"], wait=True)
    assert [each.node_id for each in client.node("new").neighbours] == ["paper-05"]

    assert replica.ask("paper-05", model="papers@1").status_code == 200
    client.delete_node("paper-05", wait=True)
    replica.refresh()
    for reference in ("papers", "papers@1", "papers@4"):
        problem(replica.ask("paper-05", model=reference), 404, "unknown_node")
    assert replica.get("/node", params={"node_id": "new"}).json()["degree"] == 0
    for refused in (replica.put("/node", json={"node_id": "x", **NEW}), replica.delete("/node?node_id=new")):
        assert "--writable" in problem(refused, 405, "method_not_allowed")
        assert refused.headers["allow"] == "GET"


def test_waiting_changes_are_checked_in_order_and_make_one_version(serve, papers, held):
    server = serve(change_queue_limit=6)

    def put(node_id, **fields):
        return server.put("/node", json={"node_id": node_id, **fields})

    assert put("a", text="alpha").json() == {"model": "papers", "node_id": "a", "served": False}
    assert put("b", text="bravo", links=["a", "paper-03"]).status_code == 202
    assert put("a", title="Later").status_code == 202
    assert server.delete("/node?node_id=paper-03").status_code == 202
    problem(server.delete("/node?node_id=paper-03"), 404, "unknown_node")
    for fields, code, cause in (
        ({"text": "alpha", "links": ["paper-03"]}, "invalid_request", "not in the graph"),
        ({"text": "alpha", "links": ["c"]}, "invalid_request", "itself"),
        ({"title": "No text"}, "invalid_request", "new node"),
        ({"features": {"pages": 2.5}}, "invalid_request", "whole"),
        ({"features": {"page": 2}}, "unknown_feature", "pages"),
        ({"text": "alpha", "label": "acept"}, "unknown_class", "accept"),
        ({"text": "alpha", "model": "papers@1"}, "invalid_request", "name alone"),
        ({}, "invalid_request", "give any of"),
    ):
        assert cause in problem(put("c", **fields), 422, code)
    assert put("paper-03", text="kilo").status_code == put("c", features={}).status_code == 202
    problem(put("d", text="delta"), 503, "overloaded")
    assert server.metric("changes_waiting") == 6
    held.set()
    wait_until(lambda: server.metric("changes_waiting") == 0)
    assert papers.versions("papers") == [1, 2]
    client = client_of(server)
    assert (client.node("a").title, client.node("a").missing) == ("Later", ["pages"])
    assert [each.node_id for each in client.node("b").neighbours] == ["a"]
    assert (client.node("paper-03").degree, client.node("paper-03").title) == (0, None)
    problem(server.ask("paper-03", model="papers@1"), 404, "unknown_node")


def test_submitted_versions_are_pruned_and_take_a_promotion_along(serve, papers, tmp_path):
    papers.promote("papers@1")
    client = client_of(server := serve())
    for number in range(4):
        assert client.put_node(f"n{number}", text="alpha", wait=True).model == f"papers@{number + 2}"
    assert (papers.versions("papers"), papers.promoted("papers")) == ([1, 4, 5], 5)
    assert [(step.parent, step.added_nodes) for step in papers.manifest("papers").lineage] == [
        ("papers@1", 4)
    ]
    (table := tmp_path / "nodes.csv").write_text("id,pages\npaper-09,41\n")
    with pytest.raises(StoreError, match="extended already"):
        extend(papers, "papers@4", nodes=table, progress=False)
    papers.promote("papers@1")
    server.refresh()
    assert "papers@5" in problem(server.put("/node", json={"node_id": "x", **NEW}), 409, "conflict")
    assert client.delete_node("paper-09", wait=True).model == "papers@1"
    problem(server.ask("paper-09"), 404, "unknown_node")


def test_a_change_that_fails_later_is_set_aside_and_holds_up_no_other(papers, monkeypatch):
    extended = submissions.extended

    def failing(change, *arguments):
        if "poison" in change.parts.graph.ids:
            raise OwnModelError("It fails.")
        return extended(change, *arguments)

    monkeypatch.setattr(submissions, "extended", failing)
    with Journal.open(papers.root) as journal:
        for node_id, fields in (("a", NEW), ("b", {"label": "accept"}), ("poison", NEW), ("c", NEW)):
            journal.add("papers", node_id, NodeChange(node_id=node_id, **fields))
    faults = {}
    while folded := submissions.fold(papers, "papers"):
        with Journal.open(papers.root) as journal:
            journal.settle("papers", folded.last, folded.faults)
        faults |= folded.faults
    assert (sorted(faults), stored_graph(papers.open("papers")).ids[60:]) == ([2, 3], ["a", "c"])


def test_forget_takes_a_waiting_change_out_of_the_journal(serve, papers, held):
    server = serve()
    waiting = server.pool.submit(server.put, "/node?wait=true", json={"node_id": "gone", "text": "Private"})
    wait_until(lambda: server.metric("changes_waiting") == 1)
    forget(papers, "papers", ["gone"])
    held.set()
    assert waiting.result().status_code == 202
    assert (files_with(papers.root, "Private"), papers.versions("papers")) == ([], [1])


def test_a_second_writer_is_refused(serve, papers):
    serve()
    with pytest.raises(SettingsError, match="Another server"), writers_lock(Settings(store=papers.root)):
        pass


def test_acknowledged_changes_survive_a_kill(serve, papers):
    command = [sys.executable, "-c", "import counterflow_cli; counterflow_cli.main()", "serve", "--writable"]
    with subprocess.Popen(
        [*command, "--store", papers.root, "--port", "0"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            client = Client(re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0])
            assert client.put_node("n0", **NEW, wait=True).served
            for number in range(1, 20):
                client.put_node(f"n{number}", text="alpha", links=[f"n{number - 1}"])
        finally:
            server.kill()
        server.communicate(timeout=PATIENCE)  # The pipe ends with the search process.
    again = serve()
    wait_until(lambda: again.metric("changes_waiting") == 0)
    model = NodeModel(papers.open("papers"), "cpu")
    assert [model.node(f"n{number}").degree for number in range(20)] == [3, *[2] * 18, 1]
    assert not list(papers.root.glob(".staging*/"))


def test_a_new_training_keeps_the_submissions_before_it_and_they_can_be_withdrawn(serve, papers):
    client = client_of(server := serve())
    client.put_node("early", text="alpha", wait=True)
    publish(papers.root, papers_graph(), "papers", epochs=1)
    for number in range(3):
        client.put_node(f"n{number}", text="alpha", wait=True)
    assert papers.versions("papers") == [1, 2, 3, 5, 6]
    assert server.ask("early", model="papers@2").status_code == 200
    client.delete_node("early", wait=True)
    problem(server.ask("early", model="papers@2"), 404, "unknown_node")
    problem(server.delete("/node?node_id=early"), 404, "unknown_node")
    asked = CliRunner().invoke(
        app, ["models", "retire", "papers@7", "--store", str(papers.root)], input="n\n"
    )
    assert ("latest submissions" in asked.output, papers.versions("papers")[-1]) == (True, 7)


def test_a_waiting_update_does_not_bring_back_a_node_that_is_removed_meanwhile(serve, papers, held, tmp_path):
    server = serve()
    assert server.put("/node", json={"node_id": "paper-03", "text": "Private"}).status_code == 202
    (listed := tmp_path / "ids.txt").write_text("paper-03\n")
    extend(papers, "papers", remove_nodes=listed, progress=False)
    held.set()
    wait_until(lambda: server.metric("changes_waiting") == 0)
    problem(server.ask("paper-03"), 404, "unknown_node")
    assert files_with(papers.root, "Private")
    forget(papers, "papers", ["paper-04"])
    assert not files_with(papers.root, "Private")
