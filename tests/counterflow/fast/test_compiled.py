"""The compiled kernels give the answers of the PyTorch explainers."""

from functools import cache
from time import monotonic

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from counterflow.errors import ContradictoryConstraintsError
from counterflow.fast.reference import ReferenceKernel
from counterflow.features import Feature
from counterflow.node_model import NodeModel
from counterflow.queries import ClassifyQuery, CounterfactualQuery, Draft
from counterflow.store import Store
from tests.counterflow.strategies import SHAPES, queries, recipe_of, shaped_graph
from tests.graphs import assert_same, random_graph
from training.pipeline import Recipe, train

WIDE = {
    "numbers": [Feature(f"f{i}", "continuous") for i in range(71)],
    "words": [Feature(f"word{i}", "binary", word=True) for i in range(331)],
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """A graph, and its model with and without the kernels. Briefly trained couplings would do little."""

    @cache
    def models(shape):
        graph = (
            random_graph(WIDE[shape], nodes=150, sparse=shape == "words")
            if shape in WIDE
            else shaped_graph(shape)
        )
        if shape in WIDE:
            object.__setattr__(graph, "x", graph.x.astype(np.float32))
        contents = train(
            graph, Recipe(epochs=5, twins=False, **({} if shape in WIDE else recipe_of(shape))), device="cpu"
        )
        generator = torch.Generator().manual_seed(0)
        for name, weights in contents.tensors["flow"].items():
            if ".3." in name:  # A subnet's last layer.
                weights.copy_(0.15 * torch.randn(weights.shape, generator=generator))
        store = Store(tmp_path_factory.mktemp("store"))
        bundle = store.open(store.publish("m", contents))
        return graph, NodeModel(bundle, "cpu"), NodeModel(bundle, "cpu", compiled=False)

    return models


def without_pytorch(ask, query):
    with pytest.MonkeyPatch.context() as patch:
        for method in ("classify", "explain"):
            patch.delattr(ReferenceKernel, method)
        return ask(query)


def assert_agree(ours, theirs):
    assert ours.original.probabilities == pytest.approx(theirs.original.probabilities, abs=1e-4)
    assert (ours.w_achieved, len(ours.alternatives)) == (
        pytest.approx(theirs.w_achieved, abs=1e-2),
        len(theirs.alternatives),
    )
    assert_same(ours, theirs)
    for one, other in zip([ours, *ours.alternatives], [theirs, *theirs.alternatives], strict=True):
        assert [change.feature for change in one.changes[:1]] == [
            change.feature for change in other.changes[:1]
        ]
        assert one.counterfactual.probabilities == pytest.approx(other.counterfactual.probabilities, abs=2e-3)
        assert one.summary.effort == pytest.approx(other.summary.effort, abs=5e-3)
        assert one.summary.plausibility == pytest.approx(other.summary.plausibility, abs=0.011)


@settings(max_examples=300, suppress_health_check=list(HealthCheck))
@given(data=st.data(), shape=st.sampled_from([*range(len(SHAPES)), *WIDE]))
def test_a_kernel_gives_its_explainer_s_answer(models, data, shape):
    graph, compiled, reference = models(shape)
    query = data.draw(queries(graph, compiled.card(), [("flow", "ecinn"), ("flow", "sparse")]))
    try:
        theirs = reference.explain(query)
    except ContradictoryConstraintsError:
        with pytest.raises(ContradictoryConstraintsError):
            compiled.explain(query)
        assume(False)
    assert_agree(without_pytorch(compiled.explain, query), theirs)


@pytest.mark.parametrize("shape", [*range(len(SHAPES)), *WIDE])
def test_classification_agrees_on_stored_rows_and_on_drafts(models, shape):
    graph, compiled, reference = models(shape)
    asked = [
        *(ClassifyQuery(node_id=each) for each in graph.ids),
        *(ClassifyQuery(draft=Draft(features={}, links=links)) for links in ([], ["n3"], [], ["n7"])),
    ]
    for one, other in zip(without_pytorch(compiled.answer, asked), reference.answer(asked), strict=True):
        assert one.probabilities == pytest.approx(other.probabilities, abs=1e-4)


@pytest.mark.parametrize("shape", WIDE)
@pytest.mark.parametrize("method", ["ecinn", "sparse"])
def test_a_draft_and_a_batch_agree_and_count_the_same_passes(models, shape, method):
    graph, compiled, reference = models(shape)
    asked = [CounterfactualQuery(node_id=each, method=method, w=1.2) for each in graph.ids[:12]]
    asked.append(CounterfactualQuery(draft=Draft(features={}, links=["n3", "n7"]), method=method))
    for query, ours in zip(asked, without_pytorch(compiled.answer, asked), strict=True):
        assert_agree(ours, theirs := reference.explain(query))
        assert ours.timing.model_passes == theirs.timing.model_passes


@pytest.mark.parametrize("shape", WIDE)
def test_either_can_finish_what_the_other_began(models, shape):
    _, compiled, reference = models(shape)
    query = CounterfactualQuery(node_id="n4", w=10)
    for first, second in ((compiled, reference), (reference, compiled)):
        (unfinished,) = first.start([query])
        assert unfinished.result.head_start is not None
        assert_same(second.answer([unfinished])[0], reference.explain(query))


def test_a_second_start_finishes_with_the_whole_answer_or_hands_the_work_back(models, monkeypatch):
    _, compiled, _ = models("words")
    hopeless = {"constraints": {"max_changes": 1}, "min_probability": 0.999999}
    queries = [CounterfactualQuery(node_id="n4", **fields) for fields in ({"w": 10}, hopeless)]
    pending = compiled.start(queries)
    for limit in ("_QUICK_BATCH_SECONDS", "_QUICK_FINISH_SECONDS"):
        monkeypatch.setattr(f"counterflow.engine.engine.{limit}", 0)
        assert list(map(id, compiled.start(pending))) == list(map(id, pending))
        monkeypatch.setattr(f"counterflow.engine.engine.{limit}", 60)
    fresh, *finished = compiled.start([CounterfactualQuery(node_id="n4", w=1), *pending])
    assert (fresh.status, finished[1].status) == ("found", "not_found")
    for answer, query in zip(finished, queries, strict=True):
        assert_same(answer, compiled.explain(query))


def test_a_compiled_search_reads_the_clock(models):
    _, compiled, _ = models("words")
    query = CounterfactualQuery(node_id="n4", method="sparse")
    late, in_time = compiled.answer([query] * 2, [monotonic(), monotonic() + 60])
    assert (late.status, in_time.status) == ("deadline", "found")
