"""An answer is true, holds only possible values, and obeys its constraints."""

from functools import cache

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from scipy.stats import rankdata

from counterflow.errors import ContradictoryConstraintsError
from counterflow.features import first_columns
from counterflow.graphs.matrices import dense
from counterflow.node_model import NodeModel
from counterflow.profile import Profile
from counterflow.queries import Constraints
from tests.counterflow.strategies import SHAPES, queries, recipe_of, shaped_graph
from tests.graphs import applied, publish
from tests.judge import Judge

METHODS = (
    [("flow", "ecinn")] * 4
    + [("flow", "sparse"), ("gcn", "sparse")] * 2
    + [("flow", "wachter"), ("gcn", "wachter"), ("flow", "nearest"), ("gcn", "nearest")]
)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    @cache
    def models(shape, flow):
        graph = shaped_graph(shape)
        bundle = publish(tmp_path_factory.mktemp("store"), graph, flow=flow, epochs=5, **recipe_of(shape))
        model = NodeModel(bundle, "cpu")
        model.warm()
        return graph, model, Judge.of_bundle(bundle.path)

    return models


def check_value(feature, before, after, rules, always, own):
    assert after in (rules.allowed or {}).get(feature.name, [after])
    low, high = rules.ranges.get(feature.name, (None, None))
    assert low is None or after >= low
    assert high is None or after <= high
    if after == before:
        return
    assert feature.name not in (*rules.immutable, *always)
    assert rules.mutable is None or feature.name in rules.mutable
    if feature.categories:
        assert after in feature.categories
        return
    assert after > before or feature.name not in rules.increase_only
    assert after < before or feature.name not in rules.decrease_only
    assert own.floor <= after <= own.ceiling
    assert own.direction in (None, "up" if after > before else "down")
    assert own.step is None or after == round(round(after / own.step) * own.step, 9)
    assert after >= 0 or feature.kind == "continuous"
    assert after == int(after) or feature.kind in ("continuous", "weight")
    assert after <= 1 or feature.kind != "binary"
    if feature.name not in rules.ranges:
        assert min(feature.low, before) <= after <= max(feature.high, before)
        assert not feature.word or 0 in (before, after)


def keeps(rule, values):
    ((kind, names),) = rule.items()
    flags = [values[name] for name in names]
    return {"implies": flags != [1, 0], "at_most_one": sum(flags) <= 1, "exactly_one": sum(flags) == 1}[kind]


def shift(graph, change):
    """From the ranks of the values themselves, between which it interpolates."""
    feature = next(each for each in graph.features if each.name == change.feature)
    if not feature.gradual:
        return 1
    column = dense(graph.x)[:, first_columns(graph.features)[feature.name]]
    values, places = np.unique(column, return_index=True)
    before, after = np.interp(
        [change.before, change.after], values, (rankdata(column)[places] - 0.5) / len(column)
    )
    return abs(after - before)


@settings(max_examples=200, suppress_health_check=list(HealthCheck))
@given(
    data=st.data(),
    shape=st.integers(0, len(SHAPES) - 1),
    flow=st.sampled_from(["conditional", "conditional", "graph"]),
)
def test_no_answer_is_false_impossible_or_against_its_constraints(models, data, shape, flow):
    graph, model, judge = models(shape, flow)
    card = model.card()
    query = data.draw(queries(graph, card, METHODS))
    try:
        answer = model.explain(query)
    except ContradictoryConstraintsError:
        assume(False)
    rules, profile = query.constraints or Constraints(), Profile(**card.profile or {})
    before = {f.name: 0 for f in card.features} | model.node(query.node_id).features | query.features
    assert answer.valid == (answer.status in ("found", "already_target"))
    assert answer.valid or answer.detail
    for each in (answer, *answer.alternatives):
        after = applied(each.changes, before)
        assert all(change.before == before[change.feature] != change.after for change in each.changes)
        assert rules.max_changes is None or len(each.changes) <= rules.max_changes
        for feature in card.features:
            check_value(
                feature,
                before[feature.name],
                after[feature.name],
                rules,
                card.immutable,
                profile.of(feature.name),
            )
        assert all(keeps(rule, after) for rule in card.rules if keeps(rule, before))
        shifts = {change.feature: shift(graph, change) for change in each.changes}
        efforts = (query.costs.get(name, profile.of(name).cost) * size for name, size in shifts.items())
        assert each.summary.effort == pytest.approx(sum(efforts), abs=0.05)
        for feature in graph.features:
            if feature.gradual and rules.max_shift is not None:
                assert shifts.get(feature.name, 0) <= rules.max_shift + 0.01
        truth = judge.probabilities(query.model_dump(), answer.model_dump(), each.model_dump())
        assert each.counterfactual.probabilities == pytest.approx(truth, abs=1e-4)
        if answer.valid:
            assert max(truth, key=truth.get) == query.target_class
            assert truth[query.target_class] >= (query.min_probability or 0)
