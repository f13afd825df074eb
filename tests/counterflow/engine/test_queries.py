from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from counterflow.errors import (
    ContradictoryConstraintsError,
    InvalidRequestError,
    UnknownClassError,
    UnknownFeatureError,
    UnknownNodeError,
)
from counterflow.queries import ClassifyQuery, CounterfactualQuery
from tests.graphs import WORDS, applied, random_graph, served


def explain(model, **fields):
    return model.explain(CounterfactualQuery.model_validate({"node_id": "n4"} | fields))


def test_ids_are_text(load):
    model = load("table")
    seven, padded, slashed = (model.classify(ClassifyQuery(node_id=each)) for each in (7, "007", "a/b"))
    assert [seven.node_id, padded.node_id, slashed.node_id] == ["7", "007", "a/b"]
    assert seven.probabilities != padded.probabilities


@pytest.mark.parametrize(
    "fields",
    [
        {"w": float("nan")},
        {"features": {"age": float("inf")}},
        {"constraints": {"imutable": ["age"]}},
        {"node_id": True},
        {"node_id": None},
        {"draft": {"text": "both"}},
    ],
)
def test_malformed_queries_are_refused(fields):
    with pytest.raises(ValidationError):
        CounterfactualQuery.model_validate({"node_id": "1"} | fields)


@pytest.mark.parametrize(
    ("fields", "error", "message"),
    [
        ({"node_id": "07"}, UnknownNodeError, "'07'"),
        ({"target_class": "C1"}, UnknownClassError, "Did you mean 'c1'"),
        ({"classifier": "gnc"}, InvalidRequestError, "no classifier 'gnc'. Did you mean 'gcn'"),
        ({"method": "spars"}, InvalidRequestError, "no method 'spars'. Did you mean 'sparse'"),
        ({"target_class": -1}, UnknownClassError, "from 0 to 2"),
        ({"features": {"incom": 1}}, UnknownFeatureError, "Did you mean 'income'"),
        ({"features": {"insured": 0.5}}, InvalidRequestError, "0 or 1"),
        ({"features": {"age": 1.5}}, InvalidRequestError, "whole number"),
        ({"features": {"debt": -1}}, InvalidRequestError, "number from 0"),
        ({"features": {"score": "high"}}, InvalidRequestError, "give a number"),
        ({"features": {"score": 1e300}}, InvalidRequestError, "too far"),
        ({"features": {"housing": "owns"}}, InvalidRequestError, "Did you mean 'own'"),
        ({"constraints": {"immutable": ["ages"]}}, UnknownFeatureError, "Did you mean 'age'"),
        ({"constraints": {"increase_only": ["housing"]}}, InvalidRequestError, "has no order"),
        ({"constraints": {"ranges": {"score": [1e30, 1e31]}}}, InvalidRequestError, "too far"),
        ({"node_id": None, "draft": {"text": "words"}}, InvalidRequestError, "no vocabulary"),
        ({"node_id": None, "draft": {"features": {}, "links": ["x"]}}, UnknownNodeError, "'x'"),
    ],
)
def test_an_error_names_its_cause(load, fields, error, message):
    with pytest.raises(error, match=message):
        explain(load("table"), **fields)


@pytest.mark.parametrize(
    "constraints",
    [
        {"ranges": {"score": [2, 1]}},
        {"ranges": {"age": [30.2, 30.8]}},
        {"ranges": {"debt": [-2, -1]}},
        {"ranges": {"age": [90, 99]}, "immutable": ["age"]},
        {"ranges": {"age": [90, 99]}, "mutable": ["debt"]},
        {"ranges": {"age": [90, 99]}, "decrease_only": ["age"]},
        {"ranges": {"age": [90, 99]}, "max_changes": 0},
        {"increase_only": ["age"], "decrease_only": ["age"]},
        {"mutable": ["age"], "immutable": ["age"]},
    ],
)
def test_contradictory_constraints_are_refused(load, constraints):
    with pytest.raises(ContradictoryConstraintsError):
        explain(load("table"), constraints=constraints)


def test_a_range_may_be_far_wider_than_the_data(load):
    wide = {"ranges": {"score": [-1e300, 1e300]}, "mutable": ["score"]}
    answers = [explain(load("table"), method="sparse", constraints=wide, target_class=c) for c in range(3)]
    found = [abs(answer.changes[0].after) for answer in answers if answer.status == "found"]
    assert found
    assert max(found) < 50


def test_constraints_from_training_always_apply(tmp_path):
    model = served(tmp_path, random_graph(), immutable=("age", "housing"))
    assert set(applied(explain(model, w=10, focus=False).changes)).isdisjoint({"age", "housing"})
    assert explain(model, constraints={"mutable": ["age"]}).changes == []
    with pytest.raises(ContradictoryConstraintsError, match="immutable at training"):
        explain(model, constraints={"ranges": {"age": [90, 99]}})


def test_an_integer_is_an_index_unless_a_class_is_named_by_one(load, tmp_path):
    assert explain(load("table"), target_class=2).target_class == "c2"
    model = served(tmp_path, replace(random_graph(), classes=("2", "1", "other")), epochs=1)
    assert explain(model, target_class=2).target_class == "2"
    with pytest.raises(UnknownClassError):
        explain(model, target_class=0)


def test_one_bad_query_fails_no_other(load):
    answers = load("table").answer([ClassifyQuery(node_id=each) for each in ("n3", "nobody", "n5")])
    assert [getattr(answer, "node_id", None) for answer in answers] == ["n3", None, "n5"]
    assert isinstance(answers[1], UnknownNodeError)


@pytest.mark.parametrize("classifier", ["flow", "gcn"])
@pytest.mark.parametrize("bundle", ["words", "words-graph"])
def test_a_draft_is_read_from_text_and_explained_without_touching_the_graph(load, bundle, classifier):
    model, links = load(bundle), ["n3", "n6"]
    neighbour = ClassifyQuery(node_id="n3", classifier=classifier)
    before = model.classify(neighbour).probabilities
    draft = {"text": "The Alpha, the bravo and a zebra: https://golf.example/kilo", "links": links}
    answer = explain(model, node_id=None, draft=draft, classifier=classifier, features={"mike": 1})
    assert (answer.node_id, answer.unknown_words) == (None, ["zebra"])
    assert answer.changes
    for prediction, changes in ((answer.original, []), (answer.counterfactual, answer.changes)):
        same = {"features": applied(changes, {"alpha": 1, "bravo": 1, "mike": 1}), "links": links}
        reply = load(bundle, whole_graph=True).classify(ClassifyQuery(draft=same, classifier=classifier))
        assert reply.probabilities == pytest.approx(prediction.probabilities, abs=1e-5)
    assert model.classify(neighbour).probabilities == before


def test_a_draft_says_which_values_were_assumed(load):
    reply = load("table").classify(ClassifyQuery(draft={"features": {"income": 1000, "debt": 1, "score": 0}}))
    assert set(reply.assumed_features) == {"age", "insured", "housing"}
    assert reply.assumed_features["age"] == np.quantile(random_graph().x[:, 1], 0.5, method="lower")


def test_nodes_are_searched_filtered_and_paged(tmp_path):
    graph = random_graph(WORDS)
    titles = [f"Straße {i}" if i % 2 else "Other" for i in range(graph.num_nodes)]
    model = served(
        tmp_path, replace(graph, titles=titles, texts=["😀 Alpha and alpha"] * len(titles)), epochs=1
    )
    page = model.nodes(q="STRASSE", limit=2, offset=1)
    assert (page.total, [node.node_id for node in page.nodes]) == (45, ["n3", "n5"])
    assert model.nodes(q="n8").nodes[0].node_id == "n8"
    assert sum(model.nodes(predicted_class=name).total for name in graph.classes) == graph.num_nodes
    assert [node.node_id for node in model.nodes(q="other", label="c2", limit=2).nodes] == ["a/b", "n8"]
    by_gcn = {
        n: model.classify(ClassifyQuery(node_id=n, classifier="gcn")).predicted_class for n in graph.ids
    }
    assert by_gcn != {node.node_id: node.predicted_class for node in model.nodes(limit=90).nodes}
    listed = [model.nodes(predicted_class=name, classifier="gcn", limit=90).nodes for name in graph.classes]
    assert [len(nodes) for nodes in listed] == [[*by_gcn.values()].count(name) for name in graph.classes]
    for node in (*listed[0], *model.node("7", classifier="gcn").neighbours):
        assert node.predicted_class == by_gcn[node.node_id]
    hub = model.node("7", limit=3)
    assert (hub.degree, len(hub.neighbours)) == ((graph.edges == 0).sum(), 3)
    assert hub.spans == {"alpha": [(2, 7), (12, 17)]}
    assert hub.features == {
        feature.name: 1 for feature, value in zip(WORDS, graph.x[0], strict=True) if value
    }


def test_importance_follows_the_difference_between_the_classes(load):
    graph = random_graph(WORDS)
    gaps = dict(
        zip(
            (f.name for f in WORDS),
            graph.x[graph.labels == 2].mean(0) - graph.x[graph.labels == 0].mean(0),
            strict=True,
        )
    )
    importance = load("words").importance("c0", "c2", limit=3)
    assert importance.found == importance.sampled > 20
    assert [gaps[each.feature] * each.mean_delta > 0.3 for each in importance.features] == [True] * 3
    with pytest.raises(InvalidRequestError, match="the same"):
        load("words").importance("c0", "c0")


def test_an_answer_prints_as_a_table(load):
    answer = explain(load("table"), method="sparse")
    answer.changes[0].feature = "[red]\x1b[2J"
    lines = str(answer).splitlines()
    assert lines[0].startswith("Node n4 (table@1, flow) is ")
    assert lines[4].split() == ["Feature", "Before", "After", "Change"]
    assert lines[5].split()[0] == r"[red]\x1b[2J"


def test_a_model_takes_a_query_or_its_fields(load):
    model, fields = load("table"), {"node_id": 7, "method": "sparse", "constraints": {"max_changes": 3}}
    assert model.explain(**fields).changes == model.explain(CounterfactualQuery(**fields)).changes != []
    assert model.classify(node_id=7).probabilities == model.classify(ClassifyQuery(node_id="7")).probabilities


@pytest.mark.parametrize(
    ("arguments", "fields", "words"),
    [
        ((), {"node": 7}, "'node': No such field. Did you mean 'node_id'"),
        ((), {"node_id": 7, "w": 0}, "'w': Input should be greater"),
        ((), {}, "exactly one of 'node_id' and 'draft'"),
        ((7,), {}, "either a CounterfactualQuery, or its fields"),
        ((CounterfactualQuery(node_id=7),), {"w": 2}, "either a CounterfactualQuery, or its fields"),
    ],
)
def test_wrong_fields_are_refused_by_name(load, arguments, fields, words):
    with pytest.raises(InvalidRequestError, match=words):
        load("table").explain(*arguments, **fields)
