"""The CUDA paths give the CPU's answers. Each test runs on the pretend device, and on a real one if any."""

import gc
import shutil
from pathlib import Path

import pytest
import torch

from counterflow.dynamic.model import DynamicModel
from counterflow.dynamic.queries import DynamicCounterfactualQuery, InlineGraph
from counterflow.engine import dispatch
from counterflow.fast import reference
from counterflow.features import Feature
from counterflow.models.parts import BundleParts
from counterflow.node_model import NodeModel
from counterflow.queries import ClassifyQuery, CounterfactualQuery
from counterflow.store import Store
from tests.counterflow.strategies import PROFILE
from tests.graphs import applied, assert_same, flagged_graph, publish, random_graph
from training import dynamic
from training.extension import extend
from training.pipeline import Recipe, train

NODES = [f"n{i}" for i in range(3, 13)]
CONSTRAINTS = {
    "immutable": ["income"],
    "increase_only": ["age"],
    "ranges": {"score": [0, 1]},
    "max_changes": 3,
}


def both(store, name, device):
    on_gpu, on_cpu = (NodeModel(Store(store).open(name), each) for each in (device, "cpu"))
    on_gpu._engine.dispatcher.capture()
    return on_gpu, on_cpu


def assert_agree(on_gpu, on_cpu, nodes=NODES, **fields):
    queries = [CounterfactualQuery.model_validate({"node_id": node} | fields) for node in nodes]
    for one, other in zip(on_gpu.answer(queries), on_cpu.answer(queries), strict=True):
        assert_same(one, other)
        assert one.original.probabilities == pytest.approx(other.original.probabilities, abs=2e-5)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        (
            "table",
            [
                {},
                {"min_probability": 0.9, "focus": False},
                {"constraints": CONSTRAINTS},
                {"method": "sparse"},
                {"classifier": "gcn"},
            ],
        ),
        ("words", [{}, {"w": 10}, {"method": "sparse"}]),
        ("table-graph", [{"w": 1}]),
    ],
)
def test_batches_get_the_answers_of_the_cpu(cuda, node_store, name, settings):
    on_gpu, on_cpu = both(node_store, name, cuda)
    for fields in settings:
        assert_agree(on_gpu, on_cpu, **fields)
    queries = [ClassifyQuery(node_id=node) for node in NODES]
    for one, other in zip(on_gpu.answer(queries), on_cpu.answer(queries), strict=True):
        assert one.probabilities == pytest.approx(other.probabilities, abs=2e-5)


@pytest.fixture(scope="module")
def guided(tmp_path_factory):
    """One model with a profile and rules, and one with topics."""
    root, words = (
        tmp_path_factory.mktemp("guided"),
        [Feature(f"w{i}", "binary", word=True) for i in range(130)],
    )
    publish(root, flagged_graph(), "rules", profile=PROFILE, epochs=3)
    publish(root, random_graph(words, nodes=130, sparse=True), "topics", epochs=1)
    return root


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("rules", {"w": 1, "costs": {"age": 2}, "constraints": {"max_shift": 0.7, "max_changes": 9}}),
        ("topics", {}),
        ("topics", {"method": "nearest"}),
    ],
)
def test_advice_is_that_of_the_cpu(cuda, guided, monkeypatch, name, fields):
    monkeypatch.setattr(dispatch, "CAPTURED_SIZES", () if "method" in fields else (8,))
    assert_agree(*both(guided, name, cuda), NODES[:8], **fields)


def test_the_bulk_call_gives_the_table_of_the_cpu(cuda, node_store, monkeypatch):
    options = {"w": 3, "constraints": CONSTRAINTS}
    monkeypatch.setattr(reference, "_LARGEST_BATCH", 8)
    models = (NodeModel(Store(node_store).open("table"), each) for each in (cuda, "cpu"))
    ours, theirs = (model.explain_many(NODES * 4, progress=False, **options).to_pydict() for model in models)
    for column in ("node_id", "status", "changed"):
        assert ours[column] == theirs[column]
    # Rounding may stop a line search one of its fine steps apart.
    assert ours["l1"] == pytest.approx(theirs["l1"], rel=1e-2, abs=1e-3)


def test_tf32_changes_no_answer_and_stays_allowed(cuda, node_store, tf32):
    on_gpu, on_cpu = both(node_store, "table", cuda)
    for fields in ({}, {"features": {"age": 30}}):
        assert_agree(on_gpu, on_cpu, **fields)
    assert torch.backends.cuda.matmul.fp32_precision == "tf32"


def test_a_model_outlives_as_many_others_as_there_are_streams(cuda, node_store):
    on_gpu, on_cpu = both(node_store, "words", cuda)
    for _ in range(31):
        torch.cuda.Stream()
    both(node_store, "words", cuda)
    gc.collect()
    assert_agree(on_gpu, on_cpu)


@pytest.mark.parametrize("flow", ["conditional", "graph"])
def test_a_model_trained_on_the_gpu_is_true_on_the_cpu(cuda, tmp_path, flow):
    store = Store(tmp_path)
    recipe = Recipe(flow=flow, epochs=1, twins=flow == "conditional")
    contents = train(random_graph(sparse=flow == "graph"), recipe, device=cuda)
    bundle = store.open(store.publish("m", contents))
    answer = NodeModel(bundle, "cpu").explain(CounterfactualQuery(node_id="n4", w=1))
    again = NodeModel(bundle, "cpu", whole_graph=True).classify(
        ClassifyQuery(node_id="n4", features=applied(answer.changes))
    )
    assert again.probabilities == pytest.approx(answer.counterfactual.probabilities, abs=1e-4)
    assert answer.valid


def test_a_dynamic_model_trains_and_answers_as_on_the_cpu(cuda, tmp_path):
    settings = {"reading": dynamic.Reading(snapshots=1, graphs=20), "recipe": dynamic.Recipe(steps=2)}
    assert dynamic.train("tree-cycles", "m", Store(tmp_path), device=cuda, **settings).version == 1
    bundle = Store(Path(__file__).parents[1] / "fixtures/store-1").open("tiny-dynamic")
    query = DynamicCounterfactualQuery(graph=InlineGraph(n=4, edges=[(0, 1, 1), (1, 2, 1)]), verify=False)
    one, other = (DynamicModel(bundle, each).explain(query) for each in (cuda, "cpu"))
    assert (one.edits, one.valid) == (other.edits, True)


@pytest.mark.parametrize("name", ["table", "words-graph"])
@pytest.mark.parametrize("gone", ["7", "n88"], ids=["hub", "leaf"])
def test_an_extension_gives_the_scores_of_the_cpu(cuda, node_store, tmp_path, name, gone):
    (tmp_path / "gone.txt").write_text(gone)
    scores = []
    for device in ("cpu", "cuda"):
        store = Store(shutil.copytree(node_store / name, tmp_path / device / name).parent)
        extend(store, name, remove_nodes=tmp_path / "gone.txt", device=device, progress=False)
        parts = BundleParts.load(store.open(name))
        scores.append([parts.logits, parts.caches])
    torch.testing.assert_close(*scores, rtol=1e-4, atol=1e-4)
