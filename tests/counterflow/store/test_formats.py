"""Bundles of every released format still open, and answer as they did. Their graphs are synthetic."""

import math
from pathlib import Path

import pytest

from counterflow.dynamic.model import DynamicModel
from counterflow.dynamic.queries import DynamicClassifyQuery
from counterflow.errors import NewerBundleError
from counterflow.node.parts import BundleParts
from counterflow.node_model import NodeModel
from counterflow.queries import ClassifyQuery, CounterfactualQuery
from counterflow.store import Store
from counterflow.store.bundle import FORMAT_VERSION
from tests.graphs import applied, publish, random_graph
from training.pipeline import Recipe, train
from training.sources import SourceOptions, load_source

FIXTURES = Path(__file__).parents[2] / "fixtures"
FORMATS = range(1, FORMAT_VERSION + 1)
WHEN_STORED = {
    (1, "tiny-conditional", "flow"): [0.029535, 0.93064, 0.039825],
    (1, "tiny-conditional", "gcn"): [0.060186, 0.819747, 0.120067],
    (1, "tiny-graph", "flow"): [0.038955, 0.90899, 0.052055],
    (1, "tiny-graph", "gcn"): [0.300065, 0.606528, 0.093407],
    (2, "tiny-conditional", "flow"): [0.029535, 0.93064, 0.039825],
    (2, "tiny-conditional", "gcn"): [0.060149, 0.819797, 0.120054],
    (2, "tiny-graph", "flow"): [0.086581, 0.864049, 0.04937],
    (2, "tiny-graph", "gcn"): [0.060149, 0.819797, 0.120054],
}


def stored(version, name):
    return Store(FIXTURES / f"store-{version}").open(name)


@pytest.mark.parametrize("version", FORMATS)
def test_each_format_has_a_fixture_of_each_kind(version):
    for name in ("tiny-conditional", "tiny-graph", "tiny-dynamic"):
        assert stored(version, name).manifest.format_version == version


@pytest.mark.parametrize("whole_graph", [False, True])
@pytest.mark.parametrize(("version", "name", "classifier"), WHEN_STORED)
def test_a_stored_bundle_answers_as_it_did(version, name, classifier, whole_graph):
    model = NodeModel(stored(version, name), "cpu", whole_graph=whole_graph)
    asked = {"node_id": "007", "classifier": classifier}
    probabilities = model.classify(ClassifyQuery(**asked)).probabilities
    assert list(probabilities.values()) == pytest.approx(WHEN_STORED[version, name, classifier], abs=1e-5)
    answer = model.explain(CounterfactualQuery(**asked))
    again = model.classify(ClassifyQuery(**asked, features=applied(answer.changes)))
    assert (answer.status, again.predicted_class) == ("found", answer.target_class)
    card = model.card()
    assert (card.nodes, model.nodes().total, f"tiny-{card.flow}") == (45, 45, name)
    assert {each.name: each.methods for each in card.classifiers} == {
        "flow": ["ecinn", "sparse", "nearest", "wachter", "links", "mixed"],
        "gcn": ["sparse", "nearest", "wachter", "ecinn", "links", "mixed"],
    }


@pytest.mark.parametrize("version", FORMATS)
def test_a_stored_dynamic_bundle_answers_as_it_did(version):
    answer = DynamicModel(stored(version, "tiny-dynamic"), "cpu").classify(
        DynamicClassifyQuery(graph_id="1/40")
    )
    assert math.log(answer.probabilities["acyclic"]) == pytest.approx(-102.58, abs=0.01)


def test_a_bundle_keeps_how_its_source_was_read_but_not_where_it_lay(tmp_path):
    rows = "".join(f"{i};{'ab'[i % 2]};{i},5;{i % 3}\n" for i in range(30))
    (tmp_path / "nodes.csv").write_text(f"key;verdict;size;zone\n{rows}")
    (tmp_path / "ties.csv").write_text("source;target\n1;2\n")
    options = SourceOptions(
        id="key", label="verdict", categorical=("zone",), decimal=",", edges=tmp_path / "ties.csv"
    )
    bundle = publish(tmp_path / "store", load_source(tmp_path / "nodes.csv", options).graph, epochs=1)
    reading = BundleParts.load(bundle).graph.reading
    given = {name: value for name, value in reading["options"].items() if value}
    assert given == {
        "edges": "ties.csv",
        "id": "key",
        "label": "verdict",
        "categorical": ["zone"],
        "encoding": "utf-8",
        "decimal": ",",
    }
    assert reading["columns"] == {
        "key": "id",
        "verdict": "label",
        "size": "continuous",
        "zone": "categorical",
    }
    assert NodeModel(bundle, "cpu").card().label_column == "verdict"
    assert BundleParts.load(stored(1, "tiny-graph")).graph.reading is None


def test_a_classifier_of_an_unknown_kind_is_refused_by_name(tmp_path):
    contents = train(random_graph(), Recipe(epochs=1, twins=False), device="cpu")
    contents.documents["schema"]["classifiers"]["gcn"]["kind"] = "os.system"
    store = Store(tmp_path)
    with pytest.raises(NewerBundleError, match=r"kind 'os\.system'"):
        NodeModel(store.open(store.publish("m", contents)), "cpu")
