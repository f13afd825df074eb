import os
from itertools import count

import numpy as np
import pytest

from counterflow.engine import bulk
from counterflow.errors import CounterflowError, InvalidRequestError, UnknownNodeError
from counterflow.methods.search.budget import Budget
from counterflow.queries import CounterfactualQuery
from tests.graphs import random_graph

IDS = random_graph().ids


def assert_row_is(row, answer):
    """A row of the table says what a single answer, or its error, does."""
    if isinstance(answer, CounterflowError):
        assert (row["status"], row["valid"], row["changes"]) == (answer.code, False, [])
        return
    target = answer.target_class
    changes = row.pop("changes")
    named = answer.model_dump(include={"node_id", "target_class", "status", "valid", "warnings"})
    named["predicted_class"] = answer.original.predicted_class
    assert {name: row.pop(name) for name in named} == named
    numbers = answer.summary.model_dump(exclude={"links_changed", "minimal"}) | {
        "w_achieved": answer.w_achieved,
        "probability_before": answer.original.probabilities[target],
        "probability_after": answer.counterfactual.probabilities[target],
    }
    assert row == {
        name: value and pytest.approx(value, rel=1e-3, abs=6e-3) for name, value in numbers.items()
    }
    assert [each["feature"] for each in changes] == [each.feature for each in answer.changes]
    for ours, change in zip(changes, answer.changes, strict=True):
        prefix = "category_" if change.delta is None else ""
        expected = [change.before, change.after]
        values = [ours.pop(prefix + end) for end in ("before", "after")]
        assert values == (expected if prefix else pytest.approx(expected, rel=1e-3, abs=1e-3))
        assert set(ours.values()) == {change.feature, None}


@pytest.mark.parametrize(
    ("bundle", "options", "statuses"),
    [
        ("table", {}, {"found"}),
        ("words", {"w": 10.0}, {"found"}),
        (
            "table",
            {"method": "sparse", "target_class": "c1", "min_probability": 0.8},
            {"found", "already_target"},
        ),
        ("table", {"constraints": {"max_changes": 1, "increase_only": ["age"]}}, {"found", "not_found"}),
        (
            "table",
            {"target_class": 0, "constraints": {"ranges": {"age": [38, 44]}, "decrease_only": ["age"]}},
            {"found", "already_target", "contradictory_constraints"},
        ),
        (
            "table",
            {
                "method": "nearest",
                "costs": {"age": 3},
                "constraints": {"allowed": {"housing": ["own"]}, "max_shift": 0.3},
            },
            {"found"},
        ),
        ("words-graph", {}, {"found"}),
        ("table", {"deadline_ms": 60_000, "constraints": {"max_changes": 1}}, {"found", "not_found"}),
        ("table", {"classifier": "gcn", "method": "wachter"}, {"found"}),
    ],
)
def test_the_table_holds_the_answers_of_single_queries(load, monkeypatch, bundle, options, statuses):
    monkeypatch.setattr(bulk, "_CPU_CHUNK", 7)
    model, ids = load(bundle), IDS[::-1][: 8 if {"classifier", "costs"} & set(options) else 60]
    table = model.explain_many(ids, progress=False, **options)
    table.validate(full=True)
    rows = table.to_pylist()
    assert statuses <= {row["status"] for row in rows}
    for row, node_id in zip(rows, ids, strict=True):
        assert_row_is(row, model.answer([CounterfactualQuery(node_id=node_id, **options)])[0])


@pytest.mark.parametrize("options", [{"constraints": {"max_changes": 1}}, {"method": "wachter"}])
def test_a_search_that_runs_out_of_time_says_so(load, options):
    table = load("table").explain_many(IDS[:40], progress=False, deadline_ms=1e-6, **options).to_pydict()
    assert "deadline" in table["status"]
    assert table["valid"] == [status == "found" for status in table["status"]]


def test_each_search_has_a_deadline_of_its_own(load, monkeypatch):
    now, deadlines = count(10**10, 100), []
    monkeypatch.setattr(bulk, "monotonic", lambda: next(now))
    monkeypatch.setattr(bulk, "Budget", lambda deadline: deadlines.append(deadline) or Budget(deadline))
    load("table").explain_many(IDS[:3], progress=False, method="sparse", deadline_ms=2_000)
    assert deadlines == [10**10 + 2, 10**10 + 102, 10**10 + 202]


def test_by_default_every_node_is_explained_under_a_bar(load, capsys):
    table = load("table").explain_many()
    assert table.to_pandas()["node_id"].tolist() == IDS
    assert table.schema.metadata == {
        b"model": b"table@1",
        b"classifier": b"flow",
        b"method": b"ecinn",
        b"w": b"2.0",
    }
    assert "100%" in capsys.readouterr().err


def test_a_stream_works_only_a_little_ahead_of_its_reader(load, monkeypatch):
    monkeypatch.setattr(bulk, "_CPU_CHUNK", 1)
    answer, begun, told = bulk.BulkExplainer._answer, [], []
    monkeypatch.setattr(
        bulk.BulkExplainer, "_answer", lambda self, nodes: begun.append(1) or answer(self, nodes)
    )
    stream = load("table").explain_stream(IDS * 10, progress=lambda *counts: told.append(counts))
    assert stream.read_next_batch()["node_id"].to_pylist() == IDS[:1]
    assert told == [(1, 900)]
    assert len(begun) <= os.cpu_count() + 1
    assert (len(stream.read_all()), told[-1]) == (899, (900, 900))


def test_no_nodes_give_an_empty_table_and_integers_are_ids(load):
    none, some = (load("table").explain_many(ids, progress=False) for ids in ([], np.array([7, 7])))
    assert (len(none), none.schema, some["node_id"].to_pylist()) == (0, some.schema, ["7", "7"])


@pytest.mark.parametrize(
    ("ids", "options", "error", "message"),
    [
        (["n3", "nobody"], {}, UnknownNodeError, "'nobody'"),
        ("n3", {}, InvalidRequestError, "list of node ids"),
        (None, {"target": "c1"}, InvalidRequestError, "Did you mean 'target_class'"),
        (None, {"alternatives": 2}, InvalidRequestError, "not an option for many"),
        (None, {"method": "ecin"}, InvalidRequestError, "no method"),
        (None, {"w": 0.5}, InvalidRequestError, "greater than or equal to 1"),
    ],
)
def test_a_mistake_is_refused_before_any_work(load, ids, options, error, message):
    with pytest.raises(error, match=message):
        load("table").explain_stream(ids, **options)
