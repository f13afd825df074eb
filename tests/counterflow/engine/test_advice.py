"""Rules, effort, topics and warnings. `test_promises` holds every answer to the first two."""

import itertools
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.sparse import csr_array

from counterflow.errors import ContradictoryConstraintsError, InvalidRequestError
from counterflow.features import Feature
from counterflow.node_model import NodeModel
from counterflow.profile import Profile
from counterflow.queries import ClassifyQuery, CounterfactualQuery
from counterflow.store import Store
from tests.counterflow.strategies import PROFILE
from tests.graphs import applied, flagged_graph, publish, random_graph
from training.pipeline import Recipe, train

GRAPH = flagged_graph()
COLOURS = ["red", "green", "blue"]
METHODS = ["ecinn", "sparse", "nearest", "wachter"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """With the data's own rules, and a caveat on the GCN."""
    contents = train(GRAPH, Recipe(epochs=10, twins=False), device="cpu")
    store = Store(tmp_path_factory.mktemp("store"))
    contents.metrics["gcn"]["caveat"] = "It guesses."
    contents.metrics["caveat"] = contents.metrics["flow"]["caveat"] = None
    return NodeModel(store.open(store.publish("m", contents)), "cpu")


@pytest.fixture(scope="module")
def profiled(tmp_path_factory):
    return NodeModel(publish(tmp_path_factory.mktemp("store"), GRAPH, profile=PROFILE), "cpu")


def ask(model, node_id="n4", **fields):
    return model.explain(CounterfactualQuery(node_id=None if "draft" in fields else node_id, **fields))


def ask_many(model, count=30, **fields):
    return model.answer([CounterfactualQuery(node_id=each, **fields) for each in GRAPH.ids[:count]])


def codes(answer):
    return [(each.code, each.feature) for each in answer.warnings]


@pytest.mark.parametrize("method", METHODS)
def test_a_one_hot_group_changes_as_one_and_is_used(model, method):
    answers = ask_many(model, 8, method=method, constraints={"mutable": COLOURS})
    assert {tuple(sorted(change.after for change in each.changes)) for each in answers} - {()} == {(0, 1)}


def test_rules_cost_no_answers(model, tmp_path):
    free = NodeModel(publish(tmp_path, GRAPH, profile=Profile(rules=[])), "cpu")
    assert (len(model.card().rules) >= 4, free.card().rules) == (True, [])
    for method in ("ecinn", "sparse"):
        with_rules, without = (sum(a.valid for a in ask_many(m, 150, method=method)) for m in (model, free))
        assert with_rules >= without - 3 > 100


def test_a_forced_flag_brings_along_what_the_rules_need(model):
    values = {"red": 1, "green": 0, "blue": 0, "over_1": 0, "over_2": 0, "over_3": 0}
    constraints = {"ranges": {"red": [0, 0], "over_3": [1, 1]}, "immutable": ["green"]}
    after = applied(ask(model, features=values, constraints=constraints).changes, values)
    assert [after[name] for name in values] == [0, 0, 1, 1, 1, 1]
    for more in ({"immutable": ["over_1"]}, {"max_changes": 4}):
        with pytest.raises(ContradictoryConstraintsError, match="a rule between features"):
            ask(model, features=values, constraints=constraints | more)


@pytest.mark.parametrize("classifier", ["flow", "gcn"])
def test_nearest_never_takes_more_effort_than_sparse_and_mostly_far_less(model, classifier):
    pairs = zip(
        *(ask_many(model, 16, classifier=classifier, method=m) for m in ("nearest", "sparse")), strict=True
    )
    efforts = np.array([[a.summary.effort, b.summary.effort, a.valid] for a, b in pairs if b.valid])
    assert efforts[:, 2].all()
    assert (efforts[:, 0] <= efforts[:, 1] + 1e-4).all()
    assert efforts[:, 0].mean() < 0.9 * efforts[:, 1].mean()


def test_nearest_joins_a_cheap_move_that_is_not_enough_to_part_of_a_dear_one(model):
    fields = {"costs": {"age": 0.2}, "constraints": {"mutable": ["age", "income", "score"]}}
    ages = GRAPH.x[:, [feature.name for feature in GRAPH.features].index("age")]
    efforts = []
    for answer in ask_many(model, 8, method="nearest", **fields):
        forced = [
            ask(
                model,
                answer.node_id,
                method="sparse",
                costs=fields["costs"],
                constraints={"mutable": ["age", other], "ranges": {"age": [age, age]}},
            )
            for age in np.quantile(ages, np.linspace(0, 1, 9), method="lower")
            for other in ("income", "score")
        ]
        if pairs := [each.summary.effort for each in forced if each.valid]:
            efforts.append((answer.summary.effort, min(pairs)))
    ours, best_pair = np.mean(efforts, axis=0)
    assert ours < best_pair


def test_nearest_avoids_what_costs_more(model):
    usual = Counter(change.feature for each in ask_many(model, method="nearest") for change in each.changes)
    ((dear, count),) = usual.most_common(1)
    answers = ask_many(model, method="nearest", costs={dear: 1_000})
    assert sum(dear in applied(each.changes) for each in answers) < count / 2


def test_a_list_of_categories_under_ranges_points_to_allowed(model):
    with pytest.raises(ValidationError, match="'allowed'"):
        ask(model, constraints={"ranges": {"housing": ["own", "rent", "free"]}})
    for constraints, said in [
        ({"ranges": {"housing": [0, 1]}}, "'allowed'"),
        ({"allowed": {"age": [3]}}, "Use 'ranges'"),
        ({"allowed": {"housing": ["onw"]}}, "Did you mean 'own'"),
        ({"allowed": {"housing": ["own"]}, "immutable": ["housing"]}, "'allowed' excludes its value, rent"),
    ]:
        with pytest.raises(InvalidRequestError, match=said):
            ask(model, features={"housing": "rent"}, constraints=constraints)


def test_format_1_lacks_advice_and_says_so():
    old = NodeModel(Store(Path(__file__).parents[2] / "fixtures/store-1").open("tiny-conditional"), "cpu")
    card, answer = old.card(), ask(old, draft={"features": {}, "links": ["007"]}, method="nearest")
    assert (card.profile, card.rules, card.on_topic, answer.summary.survival) == (None, None, False, None)
    assert (answer.status, answer.changes, "without changing the assumed" in answer.detail) == (
        "not_found",
        [],
        True,
    )
    with pytest.raises(InvalidRequestError, match="Train it again"):
        ask(old, "007", on_topic=True)


def test_assumed_values_are_marked_keep_the_rules_and_stay_unless_freed(model):
    draft = {"features": {"age": 40, "over_3": 1}}
    answer = ask(model, draft=draft, w=10.0)
    assumed = answer.assumed_features
    assert codes(answer) == [*(("assumed", name) for name in assumed), ("no_links", None)]
    assert (assumed["over_1"], assumed["over_2"], sum(assumed[name] for name in COLOURS)) == (1, 1, 1)
    assert set(applied(answer.changes)) <= {"age", "over_3"}
    assert "assumed 'income'" in ask(model, draft={"features": {}}).detail
    freed = ask(model, draft=draft, constraints={"mutable": ["income", "score"]})
    assert set() < set(applied(freed.changes)) <= {"income", "score"}


def test_doubts_about_values_and_models_are_in_the_reply(model):
    assert codes(ask(model)) == []
    assert codes(model.classify(ClassifyQuery(node_id="n4", classifier="gcn"))) == [("weak_model", None)]
    answer = ask(model, features={"age": 230, "owns": 1, "rents": 1})
    assert set(codes(answer)) == {("out_of_range", "age"), ("broken_rule", "owns")}
    assert re.search(r"Warning: 'age' is 230, but training saw only \d+ to \d+", str(answer))
    with pytest.raises(InvalidRequestError, match=r"seen in training, \d\d to \d\d\. Check the value"):
        ask(model, features={"age": 999_999})


def test_the_profile_s_bounds_refuse_input_and_mark_stored_nodes(profiled):
    with pytest.raises(InvalidRequestError, match=r"'score' cannot be 2\.5\. It must be 2 or less"):
        ask(profiled, features={"score": 2.5})
    stray = GRAPH.ids[GRAPH.x[:, 0].argmax()]
    answer = ask(profiled, stray, w=10.0)
    assert (("out_of_range", "income") in codes(answer), "income" in applied(answer.changes)) == (True, False)
    (row,) = profiled.explain_many([stray], progress=False).to_pylist()
    assert row["warnings"] == answer.model_dump()["warnings"]
    assert Profile(**profiled.card().profile) == PROFILE == profiled.profile


def test_no_value_is_minus_zero(profiled):
    for before, ends, shown in ((-0.0, [1, 1], r"0 +1 "), (1.0, [-0.04, -0.0], r"1 +0 ")):
        answer = ask(profiled, features={"score": before}, constraints={"ranges": {"score": ends}})
        assert re.search(rf"score +{shown}", str(answer))
        assert not re.search(r"-0\.0\b", answer.model_dump_json())


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    """Each text is on one of twelve subjects, each with some words that tell the class a little."""
    rng, graph = np.random.default_rng(0), random_graph(nodes=600, classes=2, links=60)
    subjects, words = rng.integers(12, size=(600, 1)), np.arange(360)
    telling = (words % 30 < 6) * np.where(words % 2 == graph.labels[:, None], 0.15, -0.15)
    x = rng.random((600, 360)) < np.where(words // 30 == subjects, 0.2 + telling, 0.005)
    features = tuple(Feature(f"s{j // 30}_{j}", "binary", word=True) for j in words)
    bundle = publish(
        tmp_path_factory.mktemp("store"), replace(graph, features=features, x=csr_array(1.0 * x))
    )
    return NodeModel(bundle, "cpu"), dict(zip(graph.ids, subjects[:, 0], strict=True))


@pytest.mark.parametrize("method", METHODS)
def test_added_words_suit_the_text_by_default(texts, method):
    model, subjects = texts

    def suiting(**fields):
        answers = ask_many(model, 24, method=method, **fields)
        assert all(each.valid for each in answers)
        added = [(a.node_id, change.feature) for a in answers for change in a.changes if change.after]
        return np.mean([word.startswith(f"s{subjects[node]}_") for node, word in added])

    assert suiting() > max(0.3, 2 * suiting(on_topic=False))


def test_the_preference_for_a_topic_costs_no_answer(texts):
    for method, most in itertools.product(["ecinn", "sparse"], [1, 3]):
        fields = {"method": method, "constraints": {"max_changes": most}}
        on, off = (ask_many(texts[0], 60, on_topic=each, **fields) for each in (True, False))
        assert sum(each.valid for each in on) >= sum(each.valid for each in off) > 0


def test_a_text_without_a_known_word_is_pointed_out(texts):
    known, unknown = (
        texts[0].classify(ClassifyQuery(draft={"text": text})) for text in ("s1_30", "the zebra")
    )
    assert (codes(known), codes(unknown)) == ([], [("no_known_words", None)])
