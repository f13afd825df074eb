"""For any model and request, what an answer says holds when an independent judge applies it as printed."""

import math
import warnings
from collections import Counter
from functools import cache

import pytest
import torch
from hypothesis import HealthCheck, assume, given, seed, settings
from hypothesis import strategies as st
from torch_geometric.data import Data

from counterflow import NodeModel
from counterflow.errors import ContradictoryConstraintsError
from counterflow.queries import CounterfactualQuery
from tests.counterflow.strategies import SHAPES, queries, recipe_of, shaped_graph, what_ifs
from tests.graphs import publish
from tests.judge import Judge
from tests.own_models import LOCAL, NOT_LOCAL, fitted, numbers

BUNDLES = [(shape, "conditional") for shape in (0, 1, 2, 4, SHAPES.index("profile"))] + [
    (0, "graph"),
    (1, "graph"),
]
MODULES = [
    *((name, "both ways") for name in (*LOCAL, "pooled")),
    ("gcn", "one way"),
    ("gat", "looped"),
    ("gin", "looped"),
]


@pytest.fixture(scope="module")
def subjects(tmp_path_factory):
    """A model with its judge. Only half of the users' modules are confirmed on the whole graph."""

    @cache
    def subjects(kind, variant):
        if isinstance(kind, int):
            twins, root = variant == "conditional" and kind < 2, tmp_path_factory.mktemp("store")
            bundle = publish(root, shaped_graph(kind), flow=variant, twins=twins, **recipe_of(kind))
            return NodeModel(bundle, "cpu"), Judge.of_bundle(bundle.path)
        data = numbers(nodes=45, links=60)
        links = {
            "both ways": data.edge_index,
            "one way": torch.cat([data.edge_index[:, :70], data.edge_index[:, :9]], 1),
            "looped": torch.cat([torch.arange(45).repeat(2, 1), data.edge_index], 1),
        }
        data = Data(data.x, links[variant], y=data.y)
        module = fitted(LOCAL[kind][0] if kind in LOCAL else NOT_LOCAL[kind], data)
        with warnings.catch_warnings(action="ignore" if kind in NOT_LOCAL else "error", category=UserWarning):
            model = NodeModel.from_pyg(module, data, confirm=MODULES.index((kind, variant)) % 2 > 0)
        return model, Judge.of_module(module, data, returns_probabilities=kind == "skipping")

    return subjects


def assert_true(judge, query, answer):
    request, reply = query.model_dump(mode="json"), answer.model_dump(mode="json")
    assert answer.original.probabilities == pytest.approx(judge.probabilities(request, reply), abs=1e-4)
    for each in (reply, *reply["alternatives"]):
        truth = judge.probabilities(request, reply, each)
        assert each["counterfactual"]["probabilities"] == pytest.approx(truth, abs=1e-4)
        if answer.valid:
            assert max(truth, key=truth.get) == query.target_class
            assert truth[query.target_class] >= (query.min_probability or 0)
            assert query.min_survival is None or each["summary"]["survival"] >= query.min_survival


@pytest.mark.parametrize("models", [BUNDLES, MODULES], ids=["bundles", "modules"])
@pytest.mark.parametrize("edits_links", [False, True], ids=["features", "links"])
def test_every_answer_holds_as_printed(subjects, models, edits_links):
    seen = Counter()

    @settings(max_examples=50, suppress_health_check=list(HealthCheck))
    @given(data=st.data(), which=st.sampled_from(models))
    def check(data, which):
        model, judge = subjects(*which)
        card = model.card()
        wanted = {each.name for each in card.methods if each.edits_links == edits_links} - {"wachter"}
        methods = [(each.name, name) for each in card.classifiers for name in each.methods if name in wanted]
        query = data.draw(queries(judge, card, methods))
        query = data.draw(what_ifs(query, judge, card))
        try:
            answer = model.explain(query)
        except ContradictoryConstraintsError:
            assume(False)
        assert_true(judge, query, answer)
        if answer.status == "found":
            seen.update(name for name, value in (*query, ("links", answer.link_changes)) if value)

    drawn = ["draft", "link_changes", "min_probability", *["min_survival"] * (models is BUNDLES)]
    drawn += ["links"] if edits_links else ["proposal"]
    # Hypothesis mixes the source's constants into its draws, so no fixed count is sure to reach every field.
    for number in range(12):
        seed(number)(check)()
        if all(seen[name] >= 3 for name in drawn):
            break
    assert all(seen[name] >= 3 for name in drawn), seen


@pytest.mark.parametrize("which", [BUNDLES[1], BUNDLES[-1], MODULES[1]])
@pytest.mark.parametrize("options", [{}, {"min_probability": 0.8}, {"method": "links"}])
def test_every_valid_row_of_the_bulk_call_holds(subjects, which, options):
    model, judge = subjects(*which)
    # Links alone hardly move these tiny flows.
    asked = {"classifier": model.card().classifiers[-1 if "method" in options else 0].name}
    table = model.explain_many(
        judge.ids[:24], target_class=judge.classes[1], progress=False, **asked, **options
    )
    rows = [row for row in table.to_pylist() if row["valid"]]
    assert {"found", "already_target"} == {row["status"] for row in rows}
    for row in rows:
        changes = [each | {"after": each["category_after"] or each["after"]} for each in row["changes"]]
        printed = {"changes": changes, "link_changes": row.get("link_changes", [])}
        truth = judge.probabilities({"node_id": row["node_id"]}, asked, printed)
        assert max(truth, key=truth.get) == judge.classes[1]
        assert row["probability_after"] == pytest.approx(truth[judge.classes[1]], abs=1e-4)
        assert truth[judge.classes[1]] >= options.get("min_probability", 0)


def test_the_judge_rejects_an_answer_that_lacks_a_change(subjects):
    model, judge = subjects(*BUNDLES[0])
    query = CounterfactualQuery(
        node_id="n4", method="sparse", target_class=model.explain(node_id="n4").target_class
    )
    assert_true(judge, query, answer := model.explain(query))
    answer.changes.pop()
    with pytest.raises(AssertionError):
        assert_true(judge, query, answer)


@pytest.mark.parametrize("method", ["sparse", "nearest", "wachter"])
@pytest.mark.parametrize("which", [BUNDLES[0], BUNDLES[1], *BUNDLES[-2:], MODULES[1]])
def test_changes_are_ordered_by_the_gradient_half_way(subjects, which, method):
    model, judge = subjects(*which)
    numbers = [feature.name for feature in model.card().features if not feature.categories]
    asked = {"method": method, "min_probability": 0.8, "constraints": {"mutable": numbers}}
    answers = [
        each for node in judge.ids[3:9] if len((each := model.explain(node_id=node, **asked)).changes) > 1
    ]
    assert answers

    def log_odds(answer, moved, share):
        values = {c.feature: c.before + c.delta * (share if c is moved else 0.5) for c in answer.changes}
        request = {"node_id": answer.node_id, "features": values}
        chances = judge.probabilities(request, {"classifier": answer.classifier})
        return math.log(chances.pop(answer.target_class) / sum(chances.values()))

    for answer in answers:
        gains = [log_odds(answer, each, 0.501) - log_odds(answer, each, 0.499) for each in answer.changes]
        assert gains == sorted(gains, reverse=True)


@pytest.mark.parametrize("which", [*BUNDLES, *MODULES], ids=str)
def test_answers_that_change_other_nodes_hold_as_printed(subjects, which):
    (model, judge), found = subjects(*which), 0
    card = model.card()
    feature = next(
        each for each in card.features if each.name not in card.immutable and each.kind != "categorical"
    )
    for turn, node in enumerate(judge.ids[2:8]):
        near = [each.node_id for each in model.node(node).neighbours]
        classifier = card.classifiers[turn % len(card.classifiers)].name
        fields = {"node_id": node, "classifier": classifier}
        if near and turn % 3 == 0:
            fields["other_features"] = {
                near[0]: {feature.name: sorted(judge.x[:, judge.columns[feature.name][0]])[len(judge.x) // 2]}
            }
        chances = model.classify(**fields).probabilities
        nodes = [node, *near[:2], judge.ids[-1]] if turn > 3 else "neighbours"
        query = CounterfactualQuery(
            **fields,
            target_class=sorted(chances, key=chances.get)[-2],
            method="mixed" if turn == 2 else None,
            constraints={"nodes": nodes, "max_changes": 5},
            alternatives=turn % 2,
        )
        assert_true(judge, query, answer := model.explain(query))
        for each in (answer, *answer.alternatives):
            assert len(each.changes) + len(each.link_changes) <= 5
            assert {change.node_id or node for change in each.changes} <= set(near if turn <= 3 else nodes)
            assert not {change.feature for change in each.changes} & set(card.immutable)
        found += answer.status == "found"
    assert found
