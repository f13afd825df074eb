"""Reports that are interrupted, and reports under a deadline."""

import json
import os
import shutil
from itertools import count

import pytest

from counterflow.analyses import report, report_replies, report_tables
from counterflow.engine import bulk
from counterflow.errors import InvalidRequestError
from counterflow.node_model import NodeModel
from counterflow.store import Store
from tests.subject_setups import graph_model, link_model

KINDS = ["csv", "parquet", "jsonl", "html"]


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(bulk, "_CPU_CHUNK", 10)
    monkeypatch.setattr(report, "_IN_A_PART", 10)
    monkeypatch.setattr(report_tables, "_ROW_GROUP", 25)


def run(model, path, stop=None, to_class="c0", **options):
    """Write a report, or press Ctrl-C after `stop` nodes. Return the count that it began at."""
    told = []

    def progress(stage, done, total):
        told.append(done)
        if done == stop:
            raise KeyboardInterrupt

    if stop is None:
        assert sum(model.report(path, to_class, progress=progress, **options).values()) == told[-1]
    else:
        with pytest.raises(KeyboardInterrupt):
            model.report(path, to_class, progress=progress, **options)
    return told[0]


def content(path):
    if path.suffix == ".jsonl":
        return [json.loads(line) | {"timing": None} for line in path.read_text().splitlines()]
    return path.read_bytes()


@pytest.mark.parametrize("kind", KINDS)
def test_a_report_goes_on_where_it_stopped_and_gives_the_same_file(load, node_store, tmp_path, kind):
    whole, path = tmp_path / f"whole.{kind}", tmp_path / f"r.{kind}"
    path.write_text("earlier")
    assert (run(load("table"), whole), run(load("table"), path, 20), run(load("table"), path, 40)) == (
        0,
        0,
        20,
    )
    assert path.read_text() == "earlier"
    assert run(NodeModel(Store(node_store).open("table"), "cpu"), path) == 40
    assert content(path) == content(whole)
    assert set(tmp_path.iterdir()) == {whole, path}


@pytest.mark.parametrize(
    ("damage", "kept"),
    [
        (lambda saved: saved[:-5], 20),
        (lambda saved: saved[:-1] + b"?", 20),
        (lambda saved: saved + bytes(99), 30),
    ],
)
def test_what_a_killed_report_left_half_written_is_done_again(load, tmp_path, damage, kept):
    run(load("table"), whole := tmp_path / "whole.csv")
    run(load("table"), path := tmp_path / "r.csv", 30)
    (saved,) = tmp_path.glob(".r.csv.*/*.parts")
    saved.write_bytes(damage(saved.read_bytes()))
    saved.with_name("report").write_text("half a file")
    assert (run(load("table"), path, 50), run(load("table"), path)) == (kept, 50)
    assert content(path) == content(whole)


def test_only_the_same_report_resumes_and_no_other_attempt_costs_it_its_parts(node_store, tmp_path):
    store, path = Store(tmp_path / "store"), tmp_path / "r.csv"
    for version in "12":
        shutil.copytree(node_store / "table/1", store.root / "table" / version)
    first, second = (NodeModel(store.open(f"table@{version}"), "cpu") for version in "12")
    run(first, path, 20)
    for options in ({"to_class": "c1"}, {"request": {"w": 3}}, {"label": "c1"}, {"deadline_ms": 9_000}):
        assert run(first, path, 10, **options) == 0
    assert run(second, path, 10) == 0
    with store.rewriting("table") as (remove, _):
        remove(["n3"])
    assert run(NodeModel(store.open("table@1"), "cpu"), path, 10) == 0
    assert run(first, path) == 20


def test_a_model_that_is_in_no_store_resumes_only_its_own_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(bulk, "_LONE_CHUNK", 1)
    path, options = tmp_path / "r.csv", {"to_class": 1, "predicted": 1}
    run(graph_model("plain"), path, 2, **options)
    assert run(graph_model.__wrapped__("plain"), path, 1, **options) == 0
    assert run(graph_model("plain"), path, 3, **options) == 2


def test_parts_are_private_and_the_file_has_the_usual_permissions(load, tmp_path):
    (usual := tmp_path / "usual").touch()
    run(load("table"), path := tmp_path / "r.csv", 10)
    (folder,) = tmp_path.glob(".r.csv.*")
    assert folder.stat().st_mode & 0o777 == 0o700
    folder.chmod(0o770)
    with pytest.raises(InvalidRequestError, match="not a folder of yours alone"):
        run(load("table"), path)
    folder.chmod(0o700)
    run(load("table"), path)
    assert path.stat().st_mode == usual.stat().st_mode
    path.chmod(0o640)
    assert (run(load("table"), path, 10), run(load("table"), path)) == (0, 10)
    assert (path.stat().st_mode & 0o777, path.stat().st_uid) == (0o640, os.geteuid())


def test_two_reports_do_not_write_one_file_at_once(load, tmp_path):
    def second(stage, done, total):
        with pytest.raises(InvalidRequestError, match="another report is writing it"):
            run(load("table"), tmp_path / "r.csv")

    assert sum(load("table").report(tmp_path / "r.csv", "c0", progress=second).values()) == 90


@pytest.mark.parametrize("kind", KINDS)
def test_a_report_says_which_answers_ran_out_of_time(load, tmp_path, kind):
    options = {"label": "c1", "predicted": "c1", "request": {"method": "wachter"}, "progress": False}
    assert load("table").report(tmp_path / f"r.{kind}", "c0", deadline_ms=1e-6, **options).keys() == {
        "deadline"
    }


def test_pairs_and_graphs_have_deadlines_too(tmp_path):
    options = {"deadline_ms": 1e-6, "progress": False}
    assert "deadline" in graph_model("plain").report(tmp_path / "r.csv", 1, predicted=0, label=1, **options)
    pairs = link_model("hetero").explain_many([(0, "film/3"), (1, "film/4")], max_rank=1, **options)
    assert "deadline" in pairs["status"].to_pylist()


def test_a_reply_s_deadline_runs_from_the_start_of_its_own_search(load, tmp_path, monkeypatch):
    model, now, deadlines = load("table"), count(10**10, 50), []
    finish = model._engine.finish
    monkeypatch.setattr(report_replies, "monotonic", lambda: next(now))
    monkeypatch.setattr(
        model._engine, "finish", lambda *given: deadlines.append(given[1].deadline) or finish(*given)
    )
    run(model, tmp_path / "r.jsonl", label="c1", request={"method": "sparse", "deadline_ms": 2_000})
    assert deadlines == [10**10 + 2 + 100 * place for place in range(30)]


def test_a_deadline_is_refused_where_it_would_mislead(load, tmp_path):
    with pytest.raises(InvalidRequestError, match="given twice"):
        run(load("table"), tmp_path / "r.csv", deadline_ms=5, request={"deadline_ms": 6})
    with pytest.raises(InvalidRequestError, match="as no recourse"):
        load("table").audit("housing", "c0", request={"deadline_ms": 5})
