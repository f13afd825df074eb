from itertools import combinations

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

from counterflow.errors import InvalidRequestError
from counterflow.node_model import NodeModel
from counterflow.queries import ClassifyQuery, CounterfactualQuery
from tests.graphs import applied
from tests.own_models import numbers

NODES = [f"n{i}" for i in range(3, 15)]


def explain(model, node_id="n4", method="links", **fields):
    return model.explain(CounterfactualQuery(node_id=node_id, method=method, **fields))


def neighbours(model, node_id):
    return [each.node_id for each in model.node(node_id, limit=100).neighbours]


def edit(action, source=None, target=None):
    return {"action": action, "source": source, "target": target}


def assert_replays(model, answer, chosen=None, *, link_changes=(), **subject):
    chosen = chosen or answer
    replayed = model.classify(
        ClassifyQuery(
            node_id=answer.node_id,
            classifier=answer.classifier,
            features=applied(chosen.changes),
            link_changes=[*link_changes, *chosen.link_changes],
            **subject,
        )
    )
    assert replayed.probabilities == pytest.approx(chosen.counterfactual.probabilities, abs=1e-4)
    assert answer.valid == (replayed.predicted_class == answer.target_class)


@pytest.mark.parametrize(
    ("name", "classifier", "method"),
    [
        ("table", "flow", "links"),
        ("table", "gcn", "mixed"),
        ("words", "flow", "mixed"),
        ("words", "gcn", "links"),
        ("words-graph", "flow", "links"),
    ],
)
def test_answers_replay_and_leave_the_graph_alone(load, name, classifier, method):
    model, asked = load(name), {"classifier": classifier, "method": method}
    before = model.classify(ClassifyQuery(node_id="n4", classifier=classifier)).probabilities
    what_if = [edit("remove", "n4", neighbours(model, "n4")[0]), edit("add", "n89", "n4")]
    for subject in (
        {},
        {"link_changes": what_if},
        {"node_id": None, "draft": {"features": {}, "links": NODES[:2]}},
    ):
        answer = explain(model, **asked, **subject)
        assert_replays(model, answer, **{key: value for key, value in subject.items() if key != "node_id"})
        assert (answer.summary.links_changed, answer.summary.survival) == (len(answer.link_changes), None)
        assert all(each.source == answer.node_id and each.target_class for each in answer.link_changes)
    assert model.classify(ClassifyQuery(node_id="n4", classifier=classifier)).probabilities == before


def test_a_draft_s_link_changes_are_as_good_as_its_links(load):
    def classify(links, *changes):
        query = ClassifyQuery(draft={"features": {}, "links": links}, link_changes=list(changes))
        return load("table").classify(query).probabilities

    changes = (
        {"action": "add", "target": "n5"},
        edit("remove", "n3"),
        edit("add", "n6"),
        edit("remove", None, "n6"),
    )
    assert classify(["n3", "n4"], *changes) == pytest.approx(classify(["n4", "n5"]))
    assert classify(["n4"]) != pytest.approx(classify(["n4", "n5"]))


def test_constraints_hold_and_are_what_stops_it(load):
    model, found = load("table"), 0
    for node in NODES:
        kept, candidates = neighbours(model, node)[:1], ["n20", "n21", "n22", "n23"]
        links = {"keep": kept, "candidates": candidates}
        answer = explain(model, node, classifier="gcn", constraints={"links": links, "max_changes": 3})
        found += answer.valid
        assert len(answer.link_changes) <= 3
        assert not answer.changes
        for each in answer.link_changes:
            assert each.target in (candidates if each.action == "add" else neighbours(model, node)[1:])
        for barred in ("add", "remove"):
            answer = explain(model, node, classifier="gcn", constraints={"links": {barred: False}})
            assert barred not in [each.action for each in answer.link_changes]
    assert found
    nothing = explain(model, constraints={"links": {"add": False, "remove": False}})
    assert (nothing.status, nothing.link_changes, nothing.summary.minimal) == ("not_found", [], False)
    assert "allow both adding and removing" in nothing.detail


def test_w_a_probability_and_forced_features_are_honoured(load):
    model = load("table")
    for node in NODES[:6]:
        plain, far = (explain(model, node, classifier="gcn", w=w) for w in (1, 1.5))
        assert far.w_achieved < 1.5 or len(far.link_changes) >= len(plain.link_changes)
        likely = explain(model, node, classifier="gcn", min_probability=0.7)
        assert likely.valid == (likely.counterfactual.probabilities[likely.target_class] >= 0.7)
    forced = explain(
        model,
        classifier="gcn",
        constraints={"ranges": {"age": [70, 80]}, "mutable": ["age"], "max_changes": 3},
    )
    assert (applied(forced.changes), len(forced.link_changes) <= 2) == ({"age": 70}, True)
    assert_replays(model, forced)


def test_alternatives_use_other_links(load):
    model = load("words")
    answers = [explain(model, node, classifier="gcn", alternatives=2) for node in NODES[:6]]
    assert any(answer.alternatives for answer in answers)
    for answer in answers:
        sets = [{each.target for each in one.link_changes} for one in (answer, *answer.alternatives)]
        assert all(len(a & b) <= len(a | b) / 2 for a, b in combinations(sets, 2))
        for other in answer.alternatives:
            assert_replays(model, answer, other)


def test_minimal_is_said_only_where_nothing_smaller_does(load):
    model, candidates, proved = load("words"), ["n30", "n31", "n32", "n33", "n34"], []
    for node in NODES:
        answer = explain(model, node, classifier="gcn", constraints={"links": {"candidates": candidates}})
        near = neighbours(model, node)
        edits = [edit("remove" if other in near else "add", node, other) for other in {*near, *candidates}]
        if answer.summary.minimal and 1 < (size := len(answer.link_changes)) <= 3:
            proved.append(node)
            for smaller in combinations(edits, size - 1):
                tried = model.classify(
                    ClassifyQuery(node_id=node, classifier="gcn", link_changes=list(smaller))
                )
                assert tried.probabilities[answer.target_class] < 1.004 * max(
                    chance for name, chance in tried.probabilities.items() if name != answer.target_class
                )
        # Nodes that are no default candidates were not tried.
        default = explain(model, node, classifier="gcn")
        assert default.summary.minimal == (default.valid and len(default.link_changes) <= 1)
    assert proved


@pytest.mark.parametrize("name", ["table", "words"])
def test_mixed_is_never_worse_than_either_alone(load, name):
    for node in NODES[:6]:
        asked = {"classifier": "gcn", "constraints": {"max_changes": 3}}
        *alone, mixed = (explain(load(name), node, each, **asked) for each in ("nearest", "links", "mixed"))
        assert len(mixed.changes) + len(mixed.link_changes) <= 3
        for other in alone:
            assert not other.valid or (mixed.valid and mixed.summary.effort <= other.summary.effort + 1e-9)


def test_where_neighbours_outweigh_a_node_the_detail_points_to_mixed(load):
    model = load("table")
    asked = {"node_id": "7", "classifier": "gcn"}
    misses = [explain(model, method="sparse", target_class=name, **asked) for name in model.card().classes]
    miss = next(answer for answer in misses if not answer.valid)
    assert "'mixed'" in miss.detail
    assert explain(model, method="mixed", target_class=miss.target_class, **asked).valid


def test_nearby_edits_reach_beyond_the_node_and_candidates_could_exist():
    def walks(x, edge_index):
        """The second class is for nodes from which more than seven walks of two steps lead."""
        for _ in range(2):
            x = torch.zeros_like(x).index_add(0, edge_index[1], x[edge_index[0]])
        return x - 7.5

    model = NodeModel.from_pyg(walks, Data(torch.ones(90, 1), numbers().edge_index))
    keeping = [
        explain(
            model,
            node,
            constraints={"links": {"scope": "nearby", "add": False, "keep": neighbours(model, node)}},
        )
        for node in map(str, range(1, 25))
    ]
    assert any(answer.valid for answer in keeping)
    assert all(answer.node_id not in (e.source, e.target) for answer in keeping for e in answer.link_changes)
    # Nothing is near a node without links, and here nothing is more like it than the rest.
    assert explain(model, "89").link_changes == []


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"link_changes": [edit("add", "n4", "nobody")]}, "'link_changes.0': The graph has no node 'nobody'"),
        (
            {"link_changes": [edit("add", "n4", "n89"), edit("add", "n5", "n5")]},
            "'link_changes.1'.*'n5' to itself",
        ),
        (
            {"link_changes": [edit("add", "n4", "n89"), edit("add", "n89", "n4")]},
            "'link_changes.1'.*linked already",
        ),
        ({"link_changes": [edit("remove", "n4", "n89")]}, "'n4' and 'n89' are not linked"),
        ({"link_changes": [edit("add", "n4")]}, "Only a draft's own end"),
        ({"constraints": {"links": {"keep": ["n4", "nobody"]}}}, "'constraints.links.keep.1'"),
        ({"min_survival": 0.5}, "this one has none"),
    ],
)
def test_a_wrong_item_is_refused_by_name(load, fields, words):
    with pytest.raises(InvalidRequestError, match=words):
        explain(load("table"), **fields)


def test_a_deadline_that_has_passed_gives_the_node_as_it_is(load):
    answer = explain(load("table"), "7", classifier="gcn", deadline_ms=1e-3)
    assert (answer.status, answer.link_changes) == ("deadline", [])


def test_many_nodes_at_once_get_the_lone_answers(load):
    model, options = load("words"), {"method": "mixed", "classifier": "gcn", "target_class": "c1"}
    rows = model.explain_many(NODES[:5], progress=False, **options).to_pylist()
    for row in rows:
        answer = explain(model, row["node_id"], **options)
        assert (row["status"], row["effort"]) == (answer.status, pytest.approx(answer.summary.effort))
        assert row["link_changes"] == [each.model_dump() for each in answer.link_changes]
    assert np.any([row["link_changes"] != [] for row in rows])
