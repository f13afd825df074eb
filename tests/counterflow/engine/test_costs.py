"""What a query is expected to cost, and what becomes of one that runs out of time."""

import itertools
import time

import pytest

from counterflow.methods.search import budget, problem
from counterflow.methods.tuning import MULTIPLES
from counterflow.models import gcn, graph_flow
from counterflow.queries import ClassifyQuery, CounterfactualQuery
from counterflow.store import Store
from counterflow.support import interruption
from counterflow.support.cost import Cost
from tests.graphs import applied


def draft(links):
    return {"node_id": None, "draft": {"features": {}, "links": ["n4"] * links}}


@pytest.mark.parametrize(
    ("bundle", "fields", "cost"),
    [
        ("table", {}, Cost.INSTANT),
        ("table", {"target_class": "c1", "w": 3}, Cost.INSTANT),
        ("table", {"target_class": "misspelt"}, Cost.QUICK),
        ("table", {"features": {"misspelt": 1}}, Cost.QUICK),
        ("table", {"constraints": {}}, Cost.QUICK),
        ("table", {"method": "misspelt"}, Cost.QUICK),
        ("table-graph", {}, Cost.QUICK),
        ("table-graph", {"node_id": "nobody"}, Cost.QUICK),
        ("table", {"constraints": {"immutable": ["income"] * 1000}}, Cost.HEAVY),
        ("table", {"constraints": {"allowed": {"any": ["a"] * 1000}}}, Cost.HEAVY),
        ("table", {"classifier": "gcn"}, Cost.SHORT),
        ("table", draft(1000), Cost.SHORT),
        ("table", draft(3) | {"classifier": "gcn"}, Cost.SHORT),
        ("table", draft(1000) | {"classifier": "gcn"}, Cost.LONG),
        ("table", {"method": "wachter"}, Cost.LONG),
        ("table", {"alternatives": 1}, Cost.LONG),
    ],
)
def test_only_bounded_work_is_quick(load, bundle, fields, cost):
    query = CounterfactualQuery.model_validate({"node_id": "n4"} | fields)
    assert load(bundle).cost(query) == cost


def test_the_same_query_costs_more_at_a_hub(load, monkeypatch):
    model = load("table")
    by_degree = sorted(model.nodes(limit=1000).nodes, key=lambda node: node.degree)
    leaf, hub = by_degree[0], by_degree[-1]
    # As if each link stood for so many that the two lie either side of what is quick.
    monkeypatch.setattr(gcn, "_UNIT_SECONDS", 0.005 / 256 / hub.degree)
    costs = [model.cost(ClassifyQuery(node_id=node.node_id, classifier="gcn")) for node in (leaf, hub)]
    assert costs == [Cost.QUICK, Cost.HEAVY]


@pytest.mark.parametrize("method", ["ecinn", "sparse", "wachter"])
def test_with_no_time_the_graph_flow_never_looks_at_the_neighbours(load, node_store, monkeypatch, method):
    model, query = load("table-graph"), CounterfactualQuery(node_id="n4", method=method)
    stored = Store(node_store).open("table-graph").tensors("logits")["flow"][4].double().softmax(0)
    expected = dict(zip(model.card().classes, stored.tolist(), strict=True))
    monkeypatch.setattr(graph_flow, "_Subgraphs", None)
    (answer,) = model.answer([query], [time.monotonic() - 1])
    assert (answer.status, answer.valid, answer.changes) == ("deadline", False, [])
    assert answer.counterfactual.probabilities == answer.original.probabilities == pytest.approx(expected)


@pytest.mark.parametrize("fields", [{}, {"method": "sparse", "alternatives": 1}, {"classifier": "gcn"}])
def test_wherever_a_pass_is_broken_off_the_answer_is_true_and_nothing_more_is_tried(
    load, monkeypatch, fields
):
    model, query = load("table-graph"), CounterfactualQuery(node_id="n4", **fields)
    statuses = set()
    for allowed in (3**power for power in range(9)):
        passed = itertools.count()
        monkeypatch.setattr(interruption, "monotonic", lambda: 0 if next(passed) < allowed else 1e99)  # noqa: B023
        (answer,) = model.answer([query], [time.monotonic() + 1000])
        assert next(passed) < allowed + 50  # What follows is the judging of the node's own row.
        again = model.classify(
            ClassifyQuery(node_id="n4", classifier=query.classifier, features=applied(answer.changes))
        )
        assert again.probabilities == pytest.approx(answer.counterfactual.probabilities, abs=1e-4)
        assert answer.valid == (again.predicted_class == answer.target_class)
        statuses.add(answer.status)
    assert statuses == {"deadline", "found"}


def test_a_slow_view_gets_its_candidates_in_parts_and_keeps_what_they_found(load, monkeypatch):
    model, query = load("table-graph"), CounterfactualQuery(node_id="n4", deadline_ms=60_000)
    whole = model.explain(query)
    monkeypatch.setattr(problem, "_PART_SECONDS", 1e-9)
    in_parts = model.explain(query)
    assert applied(in_parts.changes).keys() == applied(whole.changes).keys()
    assert in_parts.summary.l1 == pytest.approx(whole.summary.l1, rel=1e-3)
    asked = itertools.count(1)  # Time ends with the line search's first pass, and cuts its second short.
    monkeypatch.setattr(budget.Budget, "out_of_time", lambda self: next(asked) > len(MULTIPLES))
    hurried = model.explain(query)
    assert hurried.valid
    assert hurried.summary.l1 > whole.summary.l1
