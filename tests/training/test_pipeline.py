from dataclasses import replace

import numpy as np
import pytest
import torch

from counterflow.graph import Split
from counterflow.node_model import NodeModel
from counterflow.queries import ClassifyQuery, CounterfactualQuery
from counterflow.support.cost import Cost
from tests.graphs import applied, publish, random_graph
from training.fit.splits import complete_split
from training.pipeline import Recipe, train
from training.sources import load_source

FLOWS = ["conditional", "graph"]
GRAPH = replace(random_graph(), split=complete_split(random_graph(), 0))


def weights(graph, **recipe):
    tensors = train(graph, Recipe(epochs=4, twins=False, **recipe), device="cpu").tensors
    return torch.cat([part.flatten() for name in ("flow", "gcn") for part in tensors[name].values()])


@pytest.mark.parametrize("flow", FLOWS)
def test_the_seed_alone_decides_the_weights(flow):
    state = torch.get_rng_state()
    first = weights(GRAPH, flow=flow)
    assert torch.equal(state, torch.get_rng_state())
    torch.rand(1)
    assert torch.equal(first, weights(GRAPH, flow=flow))
    assert not torch.equal(first, weights(GRAPH, flow=flow, seed=1))


@pytest.mark.parametrize("flow", FLOWS)
def test_no_test_label_reaches_a_model(flow):
    wrong = np.where(GRAPH.split == Split.TEST, (GRAPH.labels + 1) % 3, GRAPH.labels)
    assert torch.equal(weights(GRAPH, flow=flow), weights(replace(GRAPH, labels=wrong), flow=flow))


@pytest.mark.parametrize("flow", FLOWS)
def test_a_graph_too_large_to_train_whole_is_learnt_from_samples(flow):
    graph = random_graph(nodes=7_000, links=14_000)
    metrics = train(graph, Recipe(flow=flow, epochs=20, twins=False), device="cpu").metrics
    assert min(metrics["flow"]["macro_f1"], metrics["gcn"]["macro_f1"]) > 0.85
    assert metrics["caveat"] is None


def test_the_split_has_a_seed_of_its_own():
    def split(**seeds):
        return train(random_graph(), Recipe(epochs=1, twins=False, **seeds), device="cpu").tensors["graph"][
            "split"
        ]

    assert torch.equal(split(seed=1), split(seed=2, split_seed=1))
    assert not torch.equal(split(seed=1), split(seed=1, split_seed=0))


@pytest.mark.parametrize("flow", FLOWS)
def test_probabilities_follow_the_classes_rates_unless_they_are_to_be_balanced(tmp_path, flow):
    graph = random_graph(nodes=590, links=600)
    rare = np.random.default_rng(0).random(590) < np.where(graph.labels == 0, 0.4, 0.1)
    graph = replace(graph, classes=("common", "rare"), labels=rare.astype(int))
    for balanced, calibration in ((False, "base_rates"), (True, "balanced")):
        bundle = publish(tmp_path, graph, flow=flow, balanced=balanced)
        model = NodeModel(bundle, "cpu")
        assert model.card().metrics["calibration"] == calibration
        for name, logits in bundle.tensors("logits").items():
            stored = logits.softmax(1)[:, 1].numpy()
            assert stored.mean() > 0.35 if balanced else stored.mean() == pytest.approx(rare.mean(), abs=0.03)
            for each in (model, NodeModel(bundle, "cpu", whole_graph=True)):
                served = each.classify(ClassifyQuery(node_id="n5", classifier=name)).probabilities
                assert served["rare"] == pytest.approx(stored[5], abs=1e-4)


@pytest.mark.parametrize("folder", ["planetoid_plain/Cora", "cora_ml"])
def test_the_whole_graph_confirms_answers_on_real_papers(data_dir, tmp_path, folder):
    graph = load_source(data_dir / folder).graph
    bundle = publish(tmp_path, graph, epochs=5)
    assert bundle.manifest.metrics["flow"]["macro_f1"] > 0.6
    local, whole = NodeModel(bundle, "cpu"), NodeModel(bundle, "cpu", whole_graph=True)
    assert local.cost(CounterfactualQuery(node_id=graph.ids[0])) == Cost.INSTANT
    for node, w in ((0, 1), (500, 2), (2_000, 1)):
        answer = local.explain(CounterfactualQuery(node_id=graph.ids[node], w=w))
        again = whole.classify(ClassifyQuery(node_id=answer.node_id, features=applied(answer.changes)))
        assert (answer.valid, again.predicted_class) == (True, answer.target_class)
        assert again.probabilities == pytest.approx(answer.counterfactual.probabilities, abs=1e-4)
        assert all(0 in (change.before, change.after) for change in answer.changes)
