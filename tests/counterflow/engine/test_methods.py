import math
import pickle
import time
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from counterflow.engine.engine import Unfinished
from counterflow.engine.request import as_batch
from counterflow.features import Feature
from counterflow.methods.ecinn import Ecinn, topped_up
from counterflow.methods.search.budget import Budget
from counterflow.methods.search.problem import Attempt
from counterflow.node_model import NodeModel
from counterflow.queries import ClassifyQuery, Constraints, CounterfactualQuery
from counterflow.store import Store
from tests.graphs import TABLE, applied, assert_same, random_graph, served

NODES = [f"n{i}" for i in range(3, 11)]


def explain(model, node_id="n4", **fields):
    return model.explain(CounterfactualQuery(node_id=node_id, **fields))


def margin(prediction, target):
    others = [p for name, p in prediction.probabilities.items() if name != target]
    return math.log(prediction.probabilities[target] / max(others))


@pytest.mark.parametrize("method", ["ecinn", "sparse", "wachter"])
def test_each_method_reaches_the_runner_up_by_default(load, name, method):
    answer = explain(load(name), method=method)
    ranked = sorted(answer.original.probabilities, key=answer.original.probabilities.get)
    assert (answer.status, answer.counterfactual.predicted_class) == ("found", ranked[-2])
    assert answer.w == {"ecinn": 1 if "words" in name else 2, "sparse": 1, "wachter": None}[method]


@pytest.mark.parametrize("flow", ["conditional", "graph"])
def test_w_sets_the_margin_on_continuous_features(tmp_path, flow):
    model = served(tmp_path, random_graph([Feature(f"f{i}", "continuous") for i in range(9)]), flow=flow)
    for method in ("ecinn", "sparse"):
        for w in (1, 1.25, 1.5):
            answer = explain(model, w=w, method=method)
            deficit = -margin(answer.original, answer.target_class)
            assert answer.w_achieved == w
            assert 0 <= margin(answer.counterfactual, answer.target_class) / deficit - (w - 1) + 1e-3 < 0.1


def test_an_answer_short_of_w_is_found_and_says_how_far_it_got(load):
    answer = explain(load("words"), w=10)
    reached = 1 - margin(answer.counterfactual, answer.target_class) / margin(
        answer.original, answer.target_class
    )
    assert answer.status == "found"
    assert 1 < answer.w_achieved == pytest.approx(reached, abs=1e-3)
    assert answer.w_achieved < 10


def test_focus_leaves_alone_what_does_not_separate_the_classes(tmp_path):
    graph = random_graph([Feature(f"f{i}", "continuous") for i in range(6)], classes=2)
    graph.x[:, 3:] = np.random.default_rng(0).normal(size=(graph.num_nodes, 3))
    model = served(tmp_path, graph)
    assert set(applied(explain(model, w=1).changes)) <= {"f0", "f1", "f2"}
    assert len(explain(model, w=1, focus=False).changes) == 6


@pytest.mark.parametrize("compiled", [True, False])
def test_focus_leaves_a_number_that_is_in_the_targets_narrow_band(tmp_path, compiled):
    graph = random_graph([Feature(f"f{i}", "continuous") for i in range(2)], classes=2, links=0)
    noise, first = np.random.default_rng(0).normal(size=graph.x.shape), graph.labels == 0
    graph.x[:, 0] = noise[:, 0] + np.where(first, 0, 8)
    graph.x[:, 1] = np.where(first, noise[:, 1], 8 + 3 * noise[:, 1])
    served(tmp_path, graph)
    (name,) = Store(tmp_path).names()
    model = NodeModel(Store(tmp_path).open(name), "cpu", compiled=compiled)

    def moved(f0, f1, target):
        answer = explain(model, features={"f0": f0, "f1": f1}, target_class=target, w=1)
        assert answer.status == "found"
        return set(applied(answer.changes))

    assert moved(8.0, 2.0, "c0") == {"f0"}
    assert moved(8.0, 6.0, "c0") == {"f0", "f1"}
    assert moved(0.0, 1.0, "c1") == {"f0", "f1"}


def test_focus_widens_when_the_separating_features_may_not_change(tmp_path):
    graph = random_graph([Feature(f"f{i}", "continuous") for i in range(6)], classes=2, links=0)
    graph.x[:, 1:] = np.random.default_rng(0).normal(size=(graph.num_nodes, 5)) + 0.3 * graph.labels[:, None]
    model = served(tmp_path, graph)
    answer = explain(model, features={"f0": 0.0}, constraints=Constraints(immutable=["f0"]))
    assert answer.status == "found"


@pytest.mark.parametrize("classifier", ["flow", "gcn"])
def test_no_change_of_a_sparse_answer_can_be_dropped(load, name, classifier):
    model = load(name)
    answers = [explain(model, f"n{i}", method="sparse", classifier=classifier) for i in range(70, 90)]
    answers = [answer for answer in answers if answer.valid]
    assert len(answers) >= 3
    for answer in answers:
        for kept in combinations(answer.changes, len(answer.changes) - 1):
            rest = model.classify(
                ClassifyQuery(node_id=answer.node_id, classifier=classifier, features=applied(kept))
            )
            assert margin(rest, answer.target_class) < 0.021


@pytest.mark.parametrize("method", ["ecinn", "sparse", "wachter"])
def test_the_most_influential_change_comes_first(load, name, method):
    model = load(name)

    def left_without(answer, place):
        rest = applied(answer.changes[:place] + answer.changes[place + 1 :])
        chances = model.classify(ClassifyQuery(node_id=answer.node_id, features=rest)).probabilities
        return np.log(chances.pop(answer.target_class) / sum(chances.values()))  # What influence estimates.

    answers = [a for node in NODES[:4] if len((a := explain(model, node, method=method, w=3)).changes) > 1]
    assert answers
    leads = [left_without(a, len(a.changes) - 1) - left_without(a, 0) for a in answers]
    # Influence is an estimate, so it may swap two of Wachter's changes that nearly tie.
    assert min(leads) > (-0.05 if method == "wachter" else 0)
    assert sum(leads) > 0


def test_a_categorical_feature_changes_as_one_named_value(load):
    answer = explain(
        load("table"),
        features={"housing": "rent"},
        constraints=Constraints(mutable=["housing"]),
        target_class="c0",
        min_probability=0.999,
    )
    others = [
        explain(
            load("table"),
            features={"housing": "rent"},
            constraints=Constraints(mutable=["housing"]),
            target_class=c,
            min_probability=0.999,
        )
        for c in ("c1", "c2")
    ]
    (change,) = next(each.changes for each in (answer, *others) if each.changes)
    assert (change.feature, change.before, change.delta) == ("housing", "rent", None)
    assert change.after in ("own", "free")


def test_the_summary_is_in_the_users_units(load):
    answer = explain(load("table"), w=4, focus=False)
    sizes = [1 if change.delta is None else abs(change.after - change.before) for change in answer.changes]
    assert max(sizes) > 1000
    assert (answer.summary.changed, answer.summary.l1, answer.summary.l2) == pytest.approx(
        (len(sizes), sum(sizes), math.hypot(*sizes))
    )


def test_plausibility_is_a_quantile_among_the_real_nodes_of_the_class(load):
    model = load("table")
    nodes = [node for node in model.nodes(limit=90).nodes if node.label == node.predicted_class == "c1"]
    real = [explain(model, node.node_id, target_class="c1").summary.plausibility for node in nodes]
    assert np.quantile(real, [0.25, 0.75]) == pytest.approx([0.25, 0.75], abs=0.15)
    assert explain(model, target_class="c1", features={"score": 40.0}).summary.plausibility == 0


@pytest.mark.parametrize("method", ["ecinn", "sparse", "wachter"])
def test_a_target_that_is_already_predicted_needs_no_change(load, name, method):
    model = load(name)
    answer = explain(model, target_class=model.node("n4").predicted_class, method=method)
    assert (answer.status, answer.valid, answer.changes) == ("already_target", True, [])
    assert answer.counterfactual == answer.original


@pytest.mark.parametrize("method", ["ecinn", "sparse", "wachter"])
def test_min_probability_goes_on_past_the_boundary(load, method):
    answer = explain(
        load("table"),
        method=method,
        w=1,
        min_probability=0.9,
        constraints={"mutable": [f.name for f in TABLE]},
    )
    assert answer.status == "found"
    assert 0.9 <= answer.counterfactual.probabilities[answer.target_class] < 0.99


def test_a_range_moves_a_feature_into_it_even_when_the_class_is_right(load):
    model = load("table")
    target = model.node("n4").predicted_class
    age = model.node("n4").features["age"]
    answer = explain(
        model, target_class=target, constraints=Constraints(ranges={"age": [age + 0.5, 99]}, mutable=["age"])
    )
    assert (answer.status, applied(answer.changes)) == ("found", {"age": age + 1})


@pytest.mark.parametrize("method", ["ecinn", "sparse"])
def test_alternatives_are_valid_and_differ(tmp_path, method):
    words = [Feature(f"word{i}", "binary", word=True) for i in range(80)]
    model = served(tmp_path, random_graph(words, links=0, sparse=True))
    answer = explain(model, method=method, alternatives=2)
    assert [each.counterfactual.predicted_class for each in answer.alternatives] == [answer.target_class] * 2
    for one, other in combinations(
        [set(applied(each.changes)) for each in (answer, *answer.alternatives)], 2
    ):
        assert len(one & other) <= len(one | other) / 2


def test_a_miss_names_the_constraints(load):
    answer = explain(load("table"), constraints=Constraints(max_changes=0))
    assert (answer.status, answer.valid, answer.changes) == ("not_found", False, [])
    assert "within the constraints" in answer.detail


def test_a_miss_names_the_neighbours_that_outweigh_the_node(load):
    model = load("table")
    links = [node.node_id for node in model.nodes(predicted_class="c0", limit=25).nodes]
    query = CounterfactualQuery(draft={"features": {}, "links": links}, classifier="gcn", target_class="c1")
    answer = model.explain(query)
    assert answer.status == "not_found"
    assert "neighbours outweigh" in answer.detail
    assert sum(f"{link!r} (c0)" in answer.detail for link in links) == 3


@pytest.mark.parametrize("method", ["sparse", "wachter"])
def test_a_search_stops_at_its_deadline(load, method):
    (answer,) = load("table").answer([CounterfactualQuery(node_id="n4", method=method)], [time.monotonic()])
    assert (answer.status, answer.valid) == ("deadline", False)
    assert answer.timing.model_passes <= 4


def test_a_batch_gives_the_answers_of_single_queries(load, name):
    model = load(name)
    feature = model.card().features[2].name
    extras = [
        {},
        {"focus": False},
        {"min_probability": 0.8},
        {"features": {feature: 1}},
        {"constraints": Constraints(max_changes=3)},
    ]
    queries = [
        CounterfactualQuery(node_id=node, target_class=i % 3, w=1 + i / 5, **extras[i % 5])
        for i, node in enumerate(["7", "n89", *NODES, "7"])
    ]
    for together, query in zip(model.answer(queries), queries, strict=True):
        assert_same(together, model.explain(query))


def test_the_whole_graph_gives_the_answers_of_the_local_views(load, name):
    assert_same(explain(load(name)), explain(load(name, whole_graph=True)))


def test_start_leaves_a_query_that_needs_a_search_unfinished(node_store):
    easy, hard = (CounterfactualQuery(node_id="n4", w=w) for w in (1, 10))
    first, second = NodeModel(Store(node_store).open("words"), "cpu", compiled=False).start([easy, hard])
    assert (first.status, type(second)) == ("found", Unfinished)


@pytest.mark.parametrize("flow", ["conditional", "graph"])
@pytest.mark.parametrize(("width", "classes"), [(1, 2), (2, 5), (3, 2)])
def test_narrow_graphs_with_a_constant_column_are_explained(tmp_path, flow, width, classes):
    graph = random_graph([Feature(f"f{i}", "continuous") for i in range(width)], classes=classes, links=0)
    graph.x[:, 1:2] = 5.0
    answer = explain(served(tmp_path, graph, flow=flow, epochs=3), w=1)
    assert answer.status == "found"
    assert "f1" not in applied(answer.changes)


@pytest.mark.parametrize("flow", ["conditional", "graph"])
def test_a_target_that_is_never_predicted_gets_an_honest_answer(tmp_path, flow):
    graph = random_graph(classes=2)
    model = served(tmp_path, replace(graph, classes=(*graph.classes, "unseen")), flow=flow, epochs=40)
    never = [c for c in model.card().classes if not model.nodes(predicted_class=c).total]
    assert never == ["unseen"]
    answer = explain(model, target_class="unseen")
    assert answer.valid == (answer.counterfactual.predicted_class == "unseen")
    assert math.isclose(sum(answer.counterfactual.probabilities.values()), 1)
    assert 0 <= answer.summary.plausibility <= 1


def test_an_answer_short_of_its_margin_is_topped_up_by_little(load):
    model, posed = load("table"), []

    class Spy(Ecinn):
        def search(self, problem):
            posed.append(problem)
            return self.quick(problem).attempt

    for w in (1.4, 1.5):
        batch = as_batch([model._parser.parse(CounterfactualQuery(node_id=node, w=w)) for node in NODES])
        model._engine.dispatcher.host.explain(batch._replace(explainer=Spy()), Budget())
    short, problem = posed
    x = Ecinn().quick(short).attempt.x
    before = Attempt(x, problem.slack(x))
    after = topped_up(problem, before)
    mended = (after.met & ~before.met).squeeze(1)
    assert mended.sum() >= len(NODES) / 2
    assert (problem.slack(after.x)[mended] >= -1e-3).all()
    scale = problem.feasible.columns.scales.scale
    added, moved = ((end - x).div(scale).norm(dim=2) for end in (after.x, problem.feasible.start))
    assert (added < moved / 2).all()
    x[..., 0] = problem.feasible.start[..., 0]
    before = Attempt(x, problem.slack(x))
    after = topped_up(problem, before, only_changed=True)
    assert (after.met & ~before.met).any()
    assert (after.x == problem.feasible.start)[x == problem.feasible.start].all()
    assert (topped_up(problem, before).x[..., 0] != x[..., 0]).any()


def test_a_search_goes_on_from_the_quick_pass_and_does_not_repeat_it(node_store, monkeypatch):
    model, query = (
        NodeModel(Store(node_store).open("words"), "cpu", compiled=False),
        CounterfactualQuery(node_id="n4", w=10),
    )
    quick, ran = Ecinn.quick, []
    monkeypatch.setattr(Ecinn, "quick", lambda self, problem: ran.append(1) or quick(self, problem))
    (unfinished,) = model.start([query])
    (answer,) = model.answer([pickle.loads(pickle.dumps(unfinished))])
    assert (answer.status, len(ran)) == ("found", 1)
    assert answer.timing.model_passes > unfinished.result.passes
    assert_same(answer, model.explain(query))
