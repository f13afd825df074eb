from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from counterflow.graph import Split
from counterflow.models.task import Readout
from tests.graphs import random_graph
from training.evaluation.quality import calibration_note, caveats, quality_table
from training.metrics import accuracy_interval, auc_interval, held_out_metrics, macro_f1, macro_f1_interval

GRAPH = replace(random_graph(nodes=900), split=np.where(np.arange(900) < 300, Split.TRAIN, Split.TEST))


def logits(skill, labels=GRAPH.labels, seed=0):
    return skill * np.eye(3)[labels] + np.random.default_rng(seed).normal(size=(len(labels), 3))


def test_the_intervals_hold_the_true_scores_about_95_times_in_100():
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 30_000, p=[0.6, 0.3, 0.1])
    probabilities = softmax(logits(1.2, labels), axis=1)
    predicted = probabilities.argmax(1)
    truths = (
        np.mean(labels == predicted),
        macro_f1(labels, predicted),
        np.mean(auc_interval(labels, probabilities)),
    )
    inside = []
    for part in np.split(np.arange(30_000), 150):
        intervals = (
            accuracy_interval(labels[part], predicted[part]),
            macro_f1_interval(labels[part], predicted[part]),
            auc_interval(labels[part], probabilities[part]),
        )
        inside.append([low <= truth <= high for truth, (low, high) in zip(truths, intervals, strict=True)])
    assert np.mean(inside, axis=0) == pytest.approx([0.945] * 3, abs=0.045)


def test_the_auc_lies_in_the_middle_of_its_interval():
    scores = held_out_metrics(GRAPH, {"flow": logits(1).round()})["flow"]
    assert np.mean(scores["intervals"]["auc"]) == pytest.approx(scores["auc"])


def test_a_threshold_lowers_the_accuracy_and_brings_no_caveat():
    scores = {"flow": logits(0.72)}
    plain, strict = (
        held_out_metrics(GRAPH, scores, None, each) for each in (None, Readout(threshold=(0, -9)))
    )
    assert 0.7 < plain["flow"]["auc"] < 0.75
    assert strict["flow"]["accuracy"] < 0.35 < plain["flow"]["accuracy"]
    assert (plain["caveat"], strict["caveat"]) == (None, None)


def test_a_model_no_better_than_guessing_says_so():
    metrics = held_out_metrics(GRAPH, {"flow": np.zeros((900, 3))})
    assert metrics["flow"]["auc"] == 0.5
    assert "barely predictable from this data" in metrics["caveat"]


def test_a_weak_classifier_beside_a_good_one_has_a_caveat_of_its_own():
    metrics = held_out_metrics(GRAPH, {"flow": logits(3), "gcn": logits(0)})
    assert metrics["caveat"] is metrics["flow"]["caveat"] is None
    assert "another model does better" in metrics["gcn"]["caveat"]
    assert caveats(metrics) == [f"GCN: {metrics['gcn']['caveat']}"]


def test_a_classifier_that_a_plain_model_clearly_beats_says_so():
    plain = {"features": logits(2.5, seed=1), "degree": logits(0)}
    metrics = held_out_metrics(GRAPH, {"flow": logits(1.5), "gcn": logits(2.4)}, plain)
    assert "a logistic regression on a node's own features gives" in metrics["caveat"]
    assert metrics["gcn"]["caveat"] is None
    rows = quality_table(metrics).rows
    assert [row[0] for row in rows] == [
        "Flow",
        "GCN",
        "Features only",
        "Degree only",
        "Majority baseline (c0)",
    ]
    assert rows[-1][2] == "0.333 (0.30–0.37)"


def test_a_class_that_calibration_silences_is_named_with_the_remedy():
    metrics = held_out_metrics(GRAPH, {"flow": logits(1) - [0, 0, 20]}) | {"calibration": "base_rates"}
    assert "no held-out node 'c2'. --balanced" in calibration_note(metrics)
