from dataclasses import replace

import numpy as np
import pytest

from counterflow.graph import Split
from tests.graphs import random_graph
from training.metrics import calibration, judge_classifier


def test_mean_recall_is_not_macro_f1_and_only_test_nodes_count():
    test = np.isin(np.arange(90), [0, 3, 6, 1])
    graph = replace(random_graph(), split=np.where(test, Split.TEST, Split.TRAIN))
    predicted = np.full(90, 2)
    predicted[[0, 3, 6, 1]] = 0, 0, 1, 1
    scores = judge_classifier(graph, np.eye(3)[predicted])
    assert scores["classes"] == {
        "c0": {"nodes": 3, "f1": pytest.approx(4 / 5)},
        "c1": {"nodes": 1, "f1": pytest.approx(2 / 3)},
        "c2": {"nodes": 0, "f1": None},
    }
    assert scores["macro_f1"] == pytest.approx((4 / 5 + 2 / 3) / 2)
    assert scores["mean_recall"] == pytest.approx((2 / 3 + 1) / 2)


def test_the_calibration_error_weighs_bins_by_their_nodes():
    scores = calibration(np.array([0.55, 0.92, 0.96, 1.0]), np.array([True, True, False, True]))
    assert [(b["high"], b["nodes"]) for b in scores["calibration"]] == [(0.6, 1), (1.0, 3)]
    assert scores["calibration_error"] == pytest.approx((0.45 + 3 * (0.96 - 2 / 3)) / 4)
