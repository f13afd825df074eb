"""Bundles of every released format still open, and answer as they did. Their graphs are synthetic."""

import json
import math
import re
from pathlib import Path

import pytest

from counterflow.dynamic.model import DynamicModel
from counterflow.dynamic.queries import DynamicClassifyQuery
from counterflow.errors import NewerBundleError
from counterflow.models.parts import BundleParts
from counterflow.node_model import NodeModel
from counterflow.queries import ClassifyQuery, CounterfactualQuery
from counterflow.store import Store
from counterflow.store.bundle import FORMAT_VERSION
from tests.fixtures.write import ask
from tests.graphs import TABLE, applied, publish, random_graph
from training.pipeline import Recipe, train
from training.sources import SourceOptions, load_source

FIXTURES = Path(__file__).parents[2] / "fixtures"
FORMAT_1 = {
    ("tiny-conditional", "flow"): [0.029535, 0.93064, 0.039825],
    ("tiny-conditional", "gcn"): [0.060186, 0.819747, 0.120067],
    ("tiny-graph", "flow"): [0.038955, 0.90899, 0.052055],
    ("tiny-graph", "gcn"): [0.300065, 0.606528, 0.093407],
}
SAVED = [
    (version, json.loads(line))
    for version in range(2, FORMAT_VERSION + 1)
    for line in (FIXTURES / f"store-{version}/answers.jsonl").read_text().splitlines()
]
"""`tests/fixtures/write.py` wrote these with their bundles."""


def stored(version, name):
    return Store(FIXTURES / f"store-{version}").open(name)


def about(value, tolerance):
    """Equal to what has the same shape and text, and numbers within the tolerance."""
    if isinstance(value, dict):
        return {key: about(each, tolerance) for key, each in value.items()}
    if isinstance(value, list):
        return [about(each, tolerance) for each in value]
    return pytest.approx(value, rel=tolerance, abs=tolerance) if isinstance(value, float) else value


def part_of(value, shape):
    """Without the fields that replies have gained since."""
    if isinstance(value, dict) and isinstance(shape, dict):
        return {key: part_of(each, shape[key]) for key, each in value.items() if key in shape}
    if isinstance(value, list) and shape:
        return [part_of(each, shape[0]) for each in value]
    return value


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_each_format_has_a_fixture_of_each_kind(version):
    for name in ("tiny-conditional", "tiny-graph", "tiny-dynamic", *["tiny-adopted"] * (version > 1)):
        manifest = stored(version, name).manifest
        assert (manifest.format_version, manifest.synthetic) == (version, True)


def test_the_fixtures_hold_every_file_that_the_manual_lists():
    manual = (FIXTURES.parents[1] / "docs/reference/store.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"`(?:STORE/NAME/VERSION/)?(\w+\.(?:json|safetensors))`", manual))
    held = {path.name for path in FIXTURES.glob(f"store-{FORMAT_VERSION}/*/*/*")}
    assert listed == {re.sub(r"^(flow|gcn|own)(?=[._])", "CLASSIFIER", name) for name in held} | {
        "flow.safetensors"
    }


@pytest.mark.parametrize(
    ("version", "saved"), [(v, each) for v, each in SAVED if v > 2 or "min_survival" not in each["request"]]
)
def test_a_bundle_gives_the_answers_that_it_gave_when_written(version, saved):
    then, request = saved["answer"], saved["request"]
    if (version, then["model"]) == (2, "tiny-graph@1"):  # The changelog's step: its `age` is now protected.
        request = request | {"constraints": {"mutable": [feature.name for feature in TABLE]}}
    if "vouched_by" in then:  # The changelog's step: `verify` was off by default.
        request = {"verify": False} | request
    if version == 2 and "summary" in then:  # Its curves were wrong. `test_versions` covers the upgrade.
        then = then | {"summary": then["summary"] | {"survival": None}}
    now = part_of(ask(Store(FIXTURES / f"store-{version}"), then["model"], request), then)
    assert now["original"] == about(then["original"], 1e-4)
    # Rounding may stop a line search one of its fine steps apart.
    assert now | {"detail": None} == about(then | {"detail": None}, 0.02)


def test_format_2_keeps_what_was_learnt_beside_the_weights():
    model = NodeModel(stored(2, "tiny-conditional"), "cpu")
    card, node = model.card(), model.node("007")
    assert (card.rules, card.immutable, card.on_topic) == (
        [{"implies": ["has_data", "has_code"]}],
        ["field"],
        True,
    )
    assert (model.profile.of("pages").unit, card.label_column, node.title) == ("pages", "verdict", "Study 0")
    (step,) = NodeModel(stored(2, "tiny-adopted"), "cpu").card().lineage
    assert (step.parent, step.added_nodes, step.added_edges) == ("tiny-adopted@1", 1, 1)


@pytest.mark.parametrize("whole_graph", [False, True])
@pytest.mark.parametrize(("name", "classifier"), FORMAT_1)
def test_format_1_answers_as_it_did(name, classifier, whole_graph):
    model = NodeModel(stored(1, name), "cpu", whole_graph=whole_graph)
    asked = {"node_id": "007", "classifier": classifier}
    probabilities = model.classify(ClassifyQuery(**asked)).probabilities
    assert list(probabilities.values()) == pytest.approx(FORMAT_1[name, classifier], abs=1e-5)
    answer = model.explain(CounterfactualQuery(**asked))
    again = model.classify(ClassifyQuery(**asked, features=applied(answer.changes)))
    assert (answer.status, again.predicted_class) == ("found", answer.target_class)
    card = model.card()
    assert (card.nodes, model.nodes().total, f"tiny-{card.flow}") == (45, 45, name)
    assert {each.name: each.methods for each in card.classifiers} == {
        "flow": ["ecinn", "sparse", "nearest", "wachter", "links", "mixed"],
        "gcn": ["sparse", "nearest", "wachter", "ecinn", "links", "mixed"],
    }


def test_a_dynamic_bundle_of_format_1_answers_as_it_did():
    answer = DynamicModel(stored(1, "tiny-dynamic"), "cpu").classify(DynamicClassifyQuery(graph_id="1/40"))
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
