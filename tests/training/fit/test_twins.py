"""Twins are real retrainings, and what they state holds for others."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from counterflow.graph import Split
from counterflow.models.parts import BundleParts
from counterflow.queries import CounterfactualQuery
from counterflow.store import Store
from tests.graphs import flagged_graph, publish, random_graph
from training.commands import app
from training.evaluation.methods import judge_method
from training.evaluation.truth import other_classes
from training.evaluation.under_test import ModelUnderTest
from training.fit import twins
from training.fit.splits import complete_split, without_drawn

GRAPH = flagged_graph()


@pytest.fixture(scope="module")
def bundles(twin_store):
    return Store(twin_store)


def assert_same_weights(one, other):
    torch.testing.assert_close(dict(one.weights()), dict(other.weights()), atol=1e-4, rtol=1e-4)


def test_a_twin_is_what_another_seed_trains_and_leaves_the_model_as_it_was(bundles, tmp_path):
    parts = BundleParts.load(bundles.open("flags"))
    bare, fourth = (BundleParts.load(publish(tmp_path, GRAPH, seed=s)) for s in (0, twins.twin_seeds(0)[3]))
    assert not bare.twins
    for name in ("flow", "gcn"):
        assert torch.equal(parts.logits[name], bare.logits[name])
        assert len(parts.twins[name].models) == 8
        assert_same_weights(parts.twins[name].models[3], fourth.classifiers[name])


def test_twins_that_train_side_by_side_are_the_same(bundles, tmp_path, monkeypatch):
    monkeypatch.setattr(twins, "_processes", lambda *_: 2)
    monkeypatch.setattr(twins, "TWINS", 2)
    ours, theirs = (
        BundleParts.load(each).twins["flow"].models
        for each in (publish(tmp_path, GRAPH, twins=True), bundles.open("flags"))
    )
    for pair in zip(ours, theirs[:2], strict=True):
        assert_same_weights(*pair)


@pytest.mark.parametrize("given", [(), (Split.TEST,), (Split.VALIDATION, Split.TEST)])
def test_only_the_parts_of_the_split_that_were_drawn_are_drawn_again(tmp_path, given):
    whole = complete_split(graph := random_graph(), 9)
    graph = replace(graph, split=np.where(np.isin(whole, given), whole, Split.TRAIN)) if given else graph
    parts = BundleParts.load(publish(tmp_path, graph, epochs=1))
    again = complete_split(without_drawn(parts.graph, parts.drawn), 1)
    kept = [p for p in (Split.VALIDATION, Split.TEST) if ((again == p) == (parts.graph.split == p)).all()]
    assert tuple(kept) == given


def test_the_stated_survival_is_that_under_retrainings_that_are_no_twins(bundles, tmp_path):
    tested = ModelUnderTest(bundles.open("flags"), "cpu")
    judges = [ModelUnderTest(publish(tmp_path, GRAPH, seed=seed), "cpu") for seed in range(1, 9)]
    for classifier in ("flow", "gcn"):
        stated, held = [], []
        for least in (None, 0.9):
            fields = {"classifier": classifier, "method": "sparse", "min_survival": least}
            answers = tested.answer([CounterfactualQuery(node_id=each, **fields) for each in GRAPH.ids[:40]])
            answers = [answer for answer in answers if answer.valid]
            stated.append(np.mean([answer.summary.survival for answer in answers]))
            held.append(np.mean([each.reach_target(answers, classifier) for each in judges]))
        assert stated[0] == pytest.approx(held[0], abs=0.1)
        assert held[0] < 0.7 < 0.87 < held[1]


def test_evaluate_reports_the_answers_survival_and_effort(bundles):
    tested = ModelUnderTest(bundles.open("flags"), "cpu")
    pairs = other_classes(tested.graph, tested.logits["flow"].argmax(1), most=9)
    summaries = [answer.summary for answer in tested.answer(tested.queries(pairs)) if answer.valid]
    scores = judge_method(tested, "ecinn", pairs)
    assert scores["survival"] == pytest.approx(np.mean([each.survival for each in summaries]))
    assert scores["effort"] == pytest.approx(np.median([each.effort for each in summaries]))


def test_the_flags_of_train_reach_the_recipe(tmp_path):
    flags = ["--no-twins", "--balanced", "--split-seed", "7", "--epochs", "1", "--device", "cpu"]
    printed = CliRunner().invoke(app, ["train", "synthetic", "--name", "m", "--store", str(tmp_path), *flags])
    bundle = Store(tmp_path).open("m")
    assert [bundle.manifest.recipe[key] for key in ("twins", "balanced", "split_seed")] == [False, True, 7]
    assert not BundleParts.load(bundle).twins
    starts = {line.split()[0] for line in printed.stdout.splitlines() if line.strip()}
    assert {"Flow", "GCN", "Features", "Degree", "Majority", "Balanced:"} <= starts
    assert "95% intervals" in printed.stdout
