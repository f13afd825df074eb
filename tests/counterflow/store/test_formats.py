"""Bundles of every released format still open, and answer as they did. Their graphs are synthetic."""

from pathlib import Path

import pytest

from counterflow.node_model import NodeModel
from counterflow.queries import ClassifyQuery, CounterfactualQuery
from counterflow.store import Store
from counterflow.store.bundle import FORMAT_VERSION
from tests.graphs import applied

STORE = Store(Path(__file__).parents[2] / "fixtures" / "store")
WHEN_STORED = {
    ("tiny-conditional@1", "flow"): [0.029535, 0.93064, 0.039825],
    ("tiny-conditional@1", "gcn"): [0.060186, 0.819747, 0.120067],
    ("tiny-graph@1", "flow"): [0.038955, 0.90899, 0.052055],
    ("tiny-graph@1", "gcn"): [0.300065, 0.606528, 0.093407],
}


def test_each_format_has_a_fixture_of_each_kind():
    for name in ("tiny-conditional", "tiny-graph", "tiny-dynamic"):
        formats = [
            STORE.open(f"{name}@{version}").manifest.format_version for version in STORE.versions(name)
        ]
        assert formats == list(range(1, FORMAT_VERSION + 1))


@pytest.mark.parametrize("whole_graph", [False, True])
@pytest.mark.parametrize(("reference", "classifier"), WHEN_STORED)
def test_a_stored_bundle_answers_as_it_did(reference, classifier, whole_graph):
    model = NodeModel(STORE.open(reference), "cpu", whole_graph=whole_graph)
    asked = {"node_id": "007", "classifier": classifier}
    probabilities = model.classify(ClassifyQuery(**asked)).probabilities
    assert list(probabilities.values()) == pytest.approx(WHEN_STORED[reference, classifier], abs=1e-5)
    answer = model.explain(CounterfactualQuery(**asked))
    again = model.classify(ClassifyQuery(**asked, features=applied(answer.changes)))
    assert (answer.status, again.predicted_class) == ("found", answer.target_class)
    assert (model.card().nodes, model.nodes().total) == (45, 45)
