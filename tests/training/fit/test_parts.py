from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.special import softmax

from counterflow.errors import InvalidDataError
from counterflow.graphs.columns import Scales
from counterflow.graphs.graph import UNLABELLED, Split
from counterflow.graphs.matrices import normalised_adjacency
from counterflow.models.conditional_flow import ConditionalFlow
from tests.graphs import WORDS, random_graph, scrambled
from training.fit.calibration import fit_calibration
from training.fit.dataset import Dataset
from training.fit.sampling import context_rows, sample_neighbours
from training.fit.splits import complete_split
from training.fit.teacher import with_pseudo_labels

GRAPH = random_graph()
ADJACENCY = normalised_adjacency(GRAPH.edges, GRAPH.num_nodes)


def test_a_drawn_split_is_stratified_and_seeded():
    split = complete_split(GRAPH, 0)
    for part, size in ((Split.TRAIN, 18), (Split.VALIDATION, 6), (Split.TEST, 6)):
        assert np.bincount(GRAPH.labels[split == part]).tolist() == [size] * 3
    assert (split == complete_split(GRAPH, 0)).all()
    assert (split != complete_split(GRAPH, 1)).any()


def test_a_given_split_is_kept_and_a_missing_part_comes_from_training():
    given = np.where(np.arange(90) < 30, Split.TEST, Split.TRAIN).astype(np.int8)
    split = complete_split(replace(GRAPH, split=given), 0)
    assert ((split == Split.TEST) == (given == Split.TEST)).all()
    assert (split == Split.VALIDATION).sum() == 12
    assert (complete_split(replace(GRAPH, split=split), 5) == split).all()


def test_unlabelled_nodes_are_in_no_part_and_a_lone_member_trains():
    labels = np.where(GRAPH.labels == 2, UNLABELLED, GRAPH.labels)
    labels[2] = 2
    split = complete_split(replace(GRAPH, labels=labels), 0)
    assert ((split == Split.UNUSED) == (labels == UNLABELLED)).all()
    assert split[2] == Split.TRAIN


def test_too_few_labels_are_refused():
    labels = np.where(np.arange(90) < 6, GRAPH.labels, UNLABELLED)
    with pytest.raises(InvalidDataError, match="6 labelled nodes are too few"):
        complete_split(replace(GRAPH, labels=labels), 0)


@pytest.mark.parametrize("temperature", [0.5, 3.0])
def test_calibration_recovers_a_known_temperature_and_known_offsets(temperature):
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(5_000, 4))
    labels = rng.multinomial(1, softmax(logits, axis=1)).argmax(1)
    offsets = np.array([1.5, 0.5, -0.5, -1.5])
    fitted = fit_calibration((logits - offsets) * temperature, labels)
    assert fitted.temperature == pytest.approx(temperature, rel=0.05)
    assert fitted.offsets == pytest.approx(offsets, abs=0.1)


def test_a_class_with_no_held_out_node_is_made_rare_but_not_impossible():
    labels = np.arange(40) % 2
    fitted = fit_calibration(np.zeros((40, 3)), labels)
    assert 0.001 < softmax(fitted.offsets)[2] < 0.05


def test_a_model_with_no_held_out_error_is_not_made_certain():
    labels = np.arange(18) % 2
    logits = 5.0 * np.eye(2)[labels]
    sure = softmax(logits / fit_calibration(logits, labels, balanced=True).temperature, axis=1).max()
    assert sure == pytest.approx(19 / 20, abs=1e-3)


def test_a_sampled_piece_is_bounded_and_keeps_each_seed_s_weight():
    seeds = np.array([0, 5, 89])
    piece = sample_neighbours(ADJACENCY, seeds, (3, 2), np.random.default_rng(0))
    assert set(seeds) < set(piece.nodes)
    assert len(piece.nodes) <= 3 * (1 + 3 + 3 * 2)
    places = np.searchsorted(piece.nodes, seeds)
    assert piece.adjacency[places].sum(1) == pytest.approx(ADJACENCY[seeds].sum(1), rel=1e-5)
    assert piece.coverage[places[0]] < piece.coverage[places[2]] == 1


def test_training_sees_the_context_that_serving_does():
    x = np.random.default_rng(0).normal(size=(90, 4)).astype(np.float32)
    data = Dataset(x, ADJACENCY, GRAPH.labels, np.arange(0), np.arange(0), 3, torch.device("cpu"))
    flow = scrambled(ConditionalFlow(4, 3))
    in_training = flow.embed(data.tensor(context_rows(ADJACENCY, x, np.arange(90))))
    torch.testing.assert_close(in_training, flow.context(data.tensor(x), data.tensor(ADJACENCY)))


def test_scarce_labels_are_filled_in_and_the_real_ones_kept():
    graph = random_graph(WORDS, nodes=300, links=900, sparse=True)
    split = np.select([np.arange(300) < 30, np.arange(300) < 90], [Split.TRAIN, Split.VALIDATION], Split.TEST)
    data = Dataset.of(replace(graph, split=split), Scales.fit(graph.features, graph.x), torch.device("cpu"))
    assert (data.labels[30:] == UNLABELLED).all()
    labels = with_pseudo_labels(data).labels
    assert (labels[:30] == graph.labels[:30]).all()
    assert (labels[90:] == graph.labels[90:]).mean() > 0.85
