"""The conditional flow keeps up with the plain models, on graphs made to favour each."""

from dataclasses import replace

import numpy as np
import pytest

from counterflow.features import Feature
from counterflow.graphs.graph import UNLABELLED, undirected
from counterflow.node_model import NodeModel
from counterflow.queries import ClassifyQuery, CounterfactualQuery
from tests.graphs import applied, publish, random_graph

NODES = 1_000


def correlated():
    """Only the difference between two nearly equal columns matters, which naive Bayes cannot see."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(NODES, 1)) + 0.2 * rng.normal(size=(NODES, 6))
    labels = (15 * (x[:, 0] - x[:, 4]) + x[:, 1] + rng.logistic(size=NODES) > 1).astype(int)
    features = [Feature(f"f{j}", "continuous") for j in range(6)]
    return replace(random_graph(features, nodes=NODES, classes=2), x=x, labels=labels)


def by_degree():
    rng = np.random.default_rng(0)
    edges = undirected(rng.integers(NODES, size=(2, 2 * NODES)), NODES)
    labels = (2 * (np.bincount(edges.ravel(), minlength=NODES) - 4) + rng.logistic(size=NODES) > 0).astype(
        int
    )
    return replace(random_graph(nodes=NODES, classes=2), edges=edges, labels=labels)


@pytest.mark.parametrize(
    ("graph", "plain", "gap"), [(correlated, "features", 0.01), (by_degree, "degree", 0.05)]
)
def test_the_flow_matches_the_plain_model_that_suits_the_graph(tmp_path, graph, plain, gap):
    bundle = publish(tmp_path, graph())
    metrics = bundle.manifest.metrics
    assert metrics["baselines"][plain]["auc"] > 0.9
    assert metrics["flow"]["auc"] > metrics["baselines"][plain]["auc"] - gap
    assert metrics["flow"]["mean_probabilities"] == pytest.approx(metrics["class_rates"], abs=0.05)
    stored = bundle.tensors("logits")["flow"].softmax(1)[9, 1].item()
    for model in (NodeModel(bundle, "cpu"), NodeModel(bundle, "cpu", whole_graph=True)):
        assert model.classify(ClassifyQuery(node_id="n9")).probabilities["c1"] == pytest.approx(
            stored, abs=1e-3
        )


def test_a_blended_flow_is_explained_and_never_gives_a_class_without_a_node(tmp_path):
    graph = correlated()
    labels = np.where(np.arange(NODES) < 10, UNLABELLED, graph.labels)
    bundle = publish(tmp_path, replace(graph, classes=("c0", "c1", "none"), labels=labels), balanced=True)
    assert set(bundle.tensors("logits")["flow"].argmax(1).tolist()) == {0, 1}
    model = NodeModel(bundle, "cpu")
    for node in graph.ids[:10]:
        target = int(model.classify(ClassifyQuery(node_id=node)).predicted_class == "c0")
        answer = model.explain(CounterfactualQuery(node_id=node, target_class=target))
        again = model.classify(ClassifyQuery(node_id=node, features=applied(answer.changes)))
        assert again.predicted_class == f"c{target}"
