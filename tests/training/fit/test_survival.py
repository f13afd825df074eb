from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import expit
from typer.testing import CliRunner

from counterflow.graph import Split
from counterflow.models.parts import BundleParts
from counterflow.node_model import NodeModel
from counterflow.queries import CounterfactualQuery
from counterflow.store import Store
from tests.graphs import publish, random_graph
from training.commands import app
from training.evaluation.methods import judge_method
from training.evaluation.truth import other_classes
from training.evaluation.under_test import ModelUnderTest
from training.fit.splits import complete_split
from training.fit.survival import measure_survival, rising_curve
from training.fit.twins import twin_splits

GRAPH = random_graph(nodes=1_000, links=1_000)
MODELS = ("model", "second", "third")


@pytest.fixture(scope="module")
def bundles(once):
    """`bare` is `model` without twins, and the two others have other seeds."""

    def train(root):
        publish(root, GRAPH, "bare", epochs=20)
        for seed, name in enumerate(MODELS):
            publish(root, GRAPH, name, seed=seed, twins=True, epochs=20)

    return Store(once("survival_store", train))


def test_each_twin_swaps_its_own_third_of_the_training_nodes_and_no_test_node():
    graph = replace(GRAPH, split=complete_split(GRAPH, 0))
    splits = np.array([twin.split for twin in twin_splits(graph, np.random.default_rng(0))])
    assert ((splits == Split.TEST) == (graph.split == Split.TEST)).all()
    assert ((splits == Split.VALIDATION).sum(0)[graph.split == Split.TRAIN] == 1).all()
    for split in splits:
        assert np.bincount(graph.labels[split == Split.TRAIN]).tolist() == [200, 199, 199]


def test_the_curve_recovers_a_known_chance_and_never_promises_certainty():
    rng = np.random.default_rng(0)
    margins = rng.uniform(0, 8, 4_000)
    curve = rising_curve(margins, rng.binomial(3, expit(margins)) / 3)
    assert (np.diff(curve.margins) > 0).all()
    assert (np.diff(curve.shares) >= 0).all()
    assert [curve.at(m) for m in (0.3, 1, 2, 4)] == pytest.approx(expit([0.3, 1, 2, 4]), abs=0.04)
    assert 0.99 < curve.shares[-1] < 1
    assert rising_curve(np.ones(40), np.ones(40)).least_margin(0.99) is None


def test_each_method_on_features_has_a_curve_and_the_twins_leave_the_model_as_it_was(bundles):
    model, bare = (BundleParts.load(bundles.open(name)) for name in ("model", "bare"))
    cards = NodeModel(bundles.open("model"), "cpu").card().classifiers
    offered = {card.name: [name for name in card.methods if name not in ("links", "mixed")] for card in cards}
    assert {name: list(curves) for name, curves in model.survival.items()} == offered
    assert not bare.survival
    assert all(torch.equal(model.logits[name], bare.logits[name]) for name in offered)


def test_a_twin_that_is_the_model_confirms_every_answer_and_one_that_disagrees_none(bundles):
    parts, contrary = (BundleParts.load(bundles.open("bare")) for _ in range(2))
    contrary.flow.temperature.neg_()
    parts = replace(parts, classifiers={"flow": parts.flow})
    for twin, low, high in ((parts, 0.98, 1), (contrary, 0, 0)):
        curves = measure_survival(parts, [twin.classifiers], np.random.default_rng(0), lambda *_: None)
        assert all(low <= share <= high for curve in curves["flow"].values() for share in curve.shares)


@pytest.mark.parametrize(("classifier", "floor"), [("flow", 0.85), ("gcn", 0.8)])
def test_the_stated_survival_is_that_against_models_that_the_curve_never_saw(bundles, classifier, floor):
    """At the boundary one judge's share is anything from 0.3 to 0.8, so each model judges the others."""
    models, held = [ModelUnderTest(bundles.open(name), "cpu") for name in MODELS], []
    for least in (None, 0.9):
        fields = {"classifier": classifier, "method": "sparse", "min_survival": least}
        stated, verdicts = [], []
        for tested in models:
            nodes = np.flatnonzero(tested.graph.split == Split.TEST)[::5]
            answers = tested.answer([CounterfactualQuery(node_id=GRAPH.ids[n], **fields) for n in nodes])
            answers = [answer for answer in answers if answer.valid]
            stated += [answer.summary.survival for answer in answers]
            verdicts += [each.reach_target(answers, classifier) for each in models if each is not tested]
        held.append(np.concatenate(verdicts).mean())
        assert np.mean(stated) == pytest.approx(held[-1], abs=0.15)
    assert held[0] < 0.7
    assert held[1] > floor


def test_evaluate_reports_the_answers_survival_and_effort(bundles):
    tested = ModelUnderTest(bundles.open("model"), "cpu")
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
    assert not BundleParts.load(bundle).survival
    starts = {line.split()[0] for line in printed.stdout.splitlines() if line.strip()}
    assert {"Flow", "GCN", "Features", "Degree", "Majority", "Balanced:"} <= starts
    assert "95% intervals" in printed.stdout
