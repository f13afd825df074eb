import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given, settings

from counterflow.dynamic.features import GraphBatch, Inputs, node_features
from counterflow.dynamic.graphs import WeightedGraph
from counterflow.dynamic.oracles import RULES
from counterflow.dynamic.retrieval import Pool
from counterflow.dynamic.vgae import Assessment, GenerativeClassifier, adjacency_error
from tests.counterflow.dynamic.strategies import graphs
from training.dynamic.fitting import confident_labels, published_labels

CPU = torch.device("cpu")
PATH = WeightedGraph.of(3, [(0, 1, 2), (1, 2, 1)])


@pytest.fixture(scope="module")
def classifier():
    torch.manual_seed(0)
    return GenerativeClassifier()


@settings(max_examples=40)
@given(graphs())
def test_clustering_and_cycles_match_networkx(graph):
    network = nx.empty_graph(graph.n)
    network.add_edges_from(graph.pairs.tolist())
    assert node_features(graph)[:, -1] == pytest.approx(list(nx.clustering(network).values()))
    assert graph.independent_cycles() == len(nx.cycle_basis(network))


@settings(max_examples=30)
@given(graphs())
def test_adjacency_error_equals_the_dense_formula(graph):
    inputs = Inputs.of(graph)
    batch = GraphBatch.of([Inputs.of(PATH), inputs], CPU)
    factors = torch.randn(len(batch.x), 4, generator=torch.Generator().manual_seed(0))
    h = factors[PATH.n :].tanh().numpy()
    adjacency = np.zeros((len(h), len(h)))
    adjacency[tuple(inputs.edge_index)] = inputs.edge_weight
    expected = ((h * [1, -1, 1, -1] @ h.T - adjacency) ** 2).mean()
    assert adjacency_error(factors, batch)[1].item() == pytest.approx(expected, rel=1e-4, abs=1e-4)


@settings(max_examples=25)
@given(graph=graphs())
def test_scores_ignore_numbering_bare_nodes_and_batch_mates(classifier, graph):
    numbers = np.random.default_rng(0).permutation(graph.n + 2)
    twin = WeightedGraph.of_arrays(graph.n + 2, numbers[graph.pairs], graph.weights)
    alone = classifier.assess([Inputs.of(graph)])
    among = classifier.assess([Inputs.of(PATH), Inputs.of(twin)])
    assert np.isfinite(alone.scores).all()
    assert among.scores[1] == pytest.approx(alone.scores[0], rel=1e-4)


def test_scores_depend_on_sign_and_weight(classifier):
    variants = [WeightedGraph.of(3, [(0, 1, weight), (1, 2, 1)]) for weight in (2, -2, 5)]
    assert len(set(classifier.assess([Inputs.of(graph) for graph in variants]).scores[:, 0])) == 3


def test_a_class_loss_trains_all_of_its_own_autoencoder_and_none_of_the_other():
    classifier = GenerativeClassifier()
    losses, _ = classifier(GraphBatch.of([Inputs.of(PATH)], CPU), sample=True)
    losses[0, 1].backward()
    other, own = ([bool(p.grad.any()) for p in vgae.parameters()] for vgae in classifier.autoencoders)
    assert all(own)
    assert not any(other)


@pytest.mark.parametrize(
    ("rule", "weights", "expected"),
    [
        ("mean-weight", [1, 2], "light"),
        ("mean-weight", [1, 3], "heavy"),
        ("mean-weight", [], "light"),
        ("total-weight", [4, 5], "low"),
        ("total-weight", [5, 5], "high"),
        ("negative-majority", [-1, 1], "trusted"),
        ("negative-majority", [-1, -1, 9], "distrusted"),
        ("negative-log", [1], "trusted"),
        ("negative-log", [-1, 1, 1], "distrusted"),
        ("negative-log", [-1, 1, 1, 1], "trusted"),
        ("negative-log", [], "distrusted"),
    ],
)
def test_rules_at_their_boundaries(rule, weights, expected):
    star = WeightedGraph.of(5, [(0, leaf, weight) for leaf, weight in enumerate(weights, 1)])
    assert RULES[rule].classes[RULES[rule].decide(star)] == expected


def on_a_line(margins, places):
    scores = np.stack([np.zeros(len(margins)), margins], axis=1)
    return Assessment(scores, np.array(places, dtype=float)[:, None, None].repeat(2, axis=1))


@pytest.mark.parametrize(("factor", "expected"), [(0, 0), (0.5, 1), (1, 2)])
def test_the_pulling_factor_moves_the_search_from_the_centre_to_the_query(factor, expected):
    pool = Pool(on_a_line([9, 9, 9], [0, 5, 10]), np.zeros(3))
    assert pool.nearest(pool.distances(np.full((2, 1), 10.0), 1, factor), time=0)[0] == expected


def test_the_filter_ranks_sure_graphs_of_the_class_first_and_borrows_from_other_snapshots():
    pool = Pool(on_a_line([9, -9, 1, 9], [0, 1, 2, 3]), np.array([0, 1, 1, 1]))
    distances = pool.distances(np.zeros((2, 1)), 1, 0.5)
    assert pool.nearest(distances, time=1).tolist() == [1, 2, 3]
    assert pool.nearest_of_class(distances, time=1, target=1).tolist() == [3, 0, 2]


def test_pseudolabels():
    seen = on_a_line([9, -9, 1], [0, 1, 2])
    assert [part.tolist() for part in confident_labels(seen)] == [[0, 1], [1, 0]]
    rows, labels = published_labels(seen)
    assert (rows[:3].tolist(), labels[:3].tolist()) == ([0, 1, 2], [1, 0, 0])


@pytest.mark.parametrize(("factor", "of_the_other_class"), [(0, 10), (0.5, 0)])
def test_half_a_pull_mislabels_graphs_where_the_query_lies_beyond_its_own_class(factor, of_the_other_class):
    seen = on_a_line([-9] * 11 + [9] * 10, [10] + [6] * 10 + [0] * 10)
    rows, labels = published_labels(seen, factor)
    assert (seen.classes[rows[1:11]] == labels[1:11]).sum() == of_the_other_class
