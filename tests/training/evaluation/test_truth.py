from dataclasses import replace

import numpy as np
import pytest

from counterflow.features import Feature
from counterflow.graph import Graph, Split
from tests.graphs import random_graph
from training.evaluation.truth import (
    Pairs,
    other_classes,
    planted_share,
    relevant_features,
    sign_metrics,
    truth_metrics,
)


def test_the_worked_example_of_tables_4_2_and_4_3():
    before, after = np.array([[0.9, 1.1, -1.2, -1.0]]), np.array([[-1.0, 1.0, -1.0, 1.1]])
    graph = Graph(
        ids=["sample"],
        edges=np.empty((2, 0), int),
        features=tuple(Feature(f"f{column}", "continuous") for column in range(4)),
        x=before,
        classes=("p", "q"),
        labels=np.array([0]),
        truth={
            "feature_sets": np.array([[1, 1, 0, 1], [0, 1, 1, 0]], bool),
            "active": np.array([[1, 1, 0, 0]], bool),
        },
    )
    pairs = Pairs(np.array([0]), np.array([1]))
    assert relevant_features(graph, pairs).tolist() == [[True, False, True, False]]
    assert truth_metrics(graph, pairs, before, after) == pytest.approx(
        {"tp": 1 / 2, "fp": 1 / 2, "magnitude": 4.3 / 4, "irrelevant": 2.2 / 2}
    )


def test_each_answer_counts_once_and_one_without_relevant_features_has_no_tp():
    after = np.array([[1, -1, -1, -1], [1, -1, -1, 1], [-1, -1, -1, -1]], float)
    relevant = np.array([[1, 0, 0, 0], [1, 1, 1, 0], [0, 0, 0, 0]], bool)
    assert sign_metrics(-np.ones((3, 4)), after, relevant) == pytest.approx(
        {"tp": (1 + 1 / 3) / 2, "fp": 1 / 3, "magnitude": 6 / 12, "irrelevant": 2 / 3}
    )


@pytest.mark.parametrize(
    ("delta", "share"),
    [
        ([1, -1, 0], 1.0),
        ([-1, 1, 0], 0.0),
        ([1, 0, 1], 0.5),
        ([0, 0, -1], 0.0),
        ([0, 0, 0], None),
    ],
)
def test_a_planted_word_counts_only_in_the_right_direction(delta, share):
    planted = np.array([[1, 0, 0], [0, 1, 0]], bool)
    assert planted_share(np.array([delta]), np.array([0]), planted) == share


def test_pairs_are_every_test_node_with_every_class_it_is_not_given():
    graph = replace(random_graph(), split=np.where(np.arange(90) < 3, Split.TEST, Split.TRAIN))
    one_wrong = np.where(np.arange(90) == 1, 2, graph.labels)
    everything = list(zip(*other_classes(graph, graph.labels), strict=True))
    assert sorted(everything) == [(0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)]
    everything.remove((1, 2))
    assert list(zip(*other_classes(graph, one_wrong), strict=True)) == everything
    assert list(zip(*other_classes(graph, one_wrong, most=2), strict=True)) == everything[:2]
