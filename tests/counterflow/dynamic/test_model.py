"""Against the kept bundle of format 1, which was trained on synthetic tree-cycles."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import networkx as nx
import pytest
import torch
from hypothesis import given, settings

from counterflow.dynamic.features import Inputs
from counterflow.dynamic.model import DynamicModel
from counterflow.dynamic.queries import DynamicClassifyQuery, DynamicCounterfactualQuery
from counterflow.dynamic.state import State
from counterflow.errors import InvalidRequestError, UnknownClassError, UnknownGraphError
from counterflow.store import Store
from tests.counterflow.dynamic.strategies import graphs

STORE = Store(Path(__file__).parents[2] / "fixtures" / "store-1")
IDS = [f"1/{number}" for number in range(40, 52)]


@pytest.fixture(scope="module")
def model():
    model = DynamicModel(STORE.open("tiny-dynamic@1"), "cpu")
    model.warm()
    return model


def true_class(graph):
    return "cyclic" if nx.cycle_basis(nx.Graph([(u, v) for u, v, _ in graph.edges])) else "acyclic"


def assert_edits_are_the_whole_difference(answer):
    weights = {(u, v): weight for u, v, weight in answer.original.graph.edges}
    for edit in answer.edits:
        assert weights.pop((edit.u, edit.v), None) == edit.before
        assert (edit.action == "add", edit.action == "remove") == (edit.before is None, edit.after is None)
        if edit.after is not None:
            weights[edit.u, edit.v] = edit.after
    assert weights == {(u, v): weight for u, v, weight in answer.counterfactual.graph.edges}


def test_the_kept_bundle_opens_whole():
    bundle = STORE.open("tiny-dynamic@1")
    state = State.load(bundle, torch.device("cpu"))
    tensors, documents = state.tensors(), state.documents()
    files = {f"{name}.safetensors" for name in tensors} | {f"{name}.json" for name in documents}
    assert files == set(bundle.manifest.files)
    for name, loaded in tensors.items():
        torch.testing.assert_close(dict(loaded), bundle.tensors(name), rtol=0, atol=0)
    assert json.loads(json.dumps(documents)) == {name: bundle.document(name) for name in documents}
    # A change to the features or the networks would set stored graphs apart from inline ones.
    today = state.classifier.assess([Inputs.of(record.graph) for record in state.records])
    assert today.scores == pytest.approx(state.assessment.scores, rel=1e-4)
    assert today.latents == pytest.approx(state.assessment.latents, abs=1e-4)


def test_the_kept_bundle_describes_itself(model):
    card = model.card()
    assert (card.model, card.kind, card.synthetic) == ("tiny-dynamic@1", "dynamic", True)
    assert (card.classes, card.oracle, card.can_verify) == (["acyclic", "cyclic"], "cycle", True)
    assert [(each.name, each.graphs) for each in card.snapshots] == [("0", 40), ("1", 40)]


@pytest.mark.parametrize("graph_id", IDS[:4])
def test_a_stored_graph_is_classified_as_its_edges_are(model, graph_id):
    stored = model.classify(DynamicClassifyQuery(graph_id=graph_id))
    inline = model.classify(DynamicClassifyQuery(graph=stored.graph.model_dump()))
    assert stored.predicted_class == inline.predicted_class == true_class(stored.graph)
    assert inline.probabilities == pytest.approx(stored.probabilities, rel=1e-3)
    assert (stored.graph_id, inline.graph_id) == (graph_id, None)


@pytest.mark.parametrize("graph_id", IDS[:4])
def test_an_unverified_answer_is_the_models_word(model, graph_id):
    answer = model.explain(DynamicCounterfactualQuery(graph_id=graph_id, k=3, verify=False))
    assert (answer.valid, answer.status, answer.vouched_by, answer.oracle_calls) == (
        True,
        "found",
        "model",
        0,
    )
    assert [each.predicted_class for each in answer.candidates] == [answer.target_class] * 3
    assert answer.based_on == answer.candidates[0].graph_id
    assert answer.counterfactual.oracle_class is None
    again = model.classify(DynamicClassifyQuery(graph=answer.counterfactual.graph.model_dump()))
    assert again.predicted_class == answer.target_class != answer.original.predicted_class
    assert answer.counterfactual.probabilities == pytest.approx(again.probabilities, rel=1e-3)
    assert answer.timing.model_passes == 0
    assert_edits_are_the_whole_difference(answer)


def test_verified_answers_cut_each_cycle_once_or_close_one(model):
    for graph_id in IDS:
        answer = model.explain(DynamicCounterfactualQuery(graph_id=graph_id, verify=True))
        cycles = len(answer.original.graph.edges) - 27
        assert len(answer.edits) == max(cycles, 1)
        assert true_class(answer.counterfactual.graph) == answer.target_class


@settings(max_examples=25)
@given(graph=graphs())
def test_verified_answers_are_true_of_graphs_unlike_any_in_training(model, graph):
    answer = model.explain(DynamicCounterfactualQuery(graph=graph.edge_list().model_dump()))
    assert (answer.valid, answer.vouched_by) == (True, "oracle")
    assert answer.original.oracle_class == true_class(answer.original.graph) != answer.target_class
    assert (
        answer.counterfactual.oracle_class == true_class(answer.counterfactual.graph) == answer.target_class
    )
    assert_edits_are_the_whole_difference(answer)


def test_threads_get_the_answers_that_one_thread_gets(model):
    def ask(graph_id):
        answer = model.explain(DynamicCounterfactualQuery(graph_id=graph_id, verify=True))
        return answer.model_dump(exclude={"timing"})

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(ask, IDS[:6])) == list(map(ask, IDS[:6]))


def test_a_bad_or_late_query_fails_no_other(model):
    query = DynamicCounterfactualQuery(graph_id=40, verify=True)
    queries = [DynamicClassifyQuery(graph_id="nowhere"), query, query, DynamicClassifyQuery(graph_id=40)]
    unknown, late, found, classified = model.answer(queries, [None, time.monotonic() - 1, None, None])
    assert isinstance(unknown, UnknownGraphError)
    assert (late.status, late.valid, late.edits) == ("deadline", False, [])
    assert late.counterfactual == late.original
    assert found.valid
    assert found.timing.compute_ms > 0
    assert classified.graph_id == "1/40"


def test_browsing(model):
    assert [each.graph_id for each in model.graphs(limit=2, offset=1).graphs] == ["1/41", "1/42"]
    assert model.graphs(q="/7", snapshot="1").total == 10
    pages = {name: model.graphs(predicted_class=name, limit=80) for name in ("acyclic", "cyclic")}
    assert sum(page.total for page in pages.values()) == 80
    assert {each.label for each in pages["cyclic"].graphs} == {"cyclic"}
    with pytest.raises(UnknownClassError, match="Did you mean 'cyclic'"):
        model.graphs(predicted_class="cyclik")
    with pytest.raises(InvalidRequestError, match="no snapshot '9'"):
        model.graphs(snapshot="9")


def test_answers_print_as_tables(model):
    query = DynamicCounterfactualQuery(graph={"n": 3, "edges": [[0, 1], [1, 2], [0, 2]]}, verify=True)
    answer = model.explain(query)
    lines = str(answer.model_copy(update={"node_names": ["a", "b", "c"]})).splitlines()
    edit = answer.edits[0]
    assert lines[0].startswith("The graph (tiny-dynamic@1) is cyclic to the oracle")
    assert lines[2].startswith("With 1 edit it is acyclic to the oracle")
    assert lines[4].split() == ["remove", "abc"[edit.u], "abc"[edit.v], "1"]
    long = model.explain(query.model_copy(update={"verify": False}))
    assert "(new)" in str(long)
    assert str(long).endswith(f"and {len(long.edits) - 20} more in `edits`.")
    classified = model.classify(DynamicClassifyQuery(graph_id=40))
    assert str(classified).startswith(f"Graph 1/40 (tiny-dynamic@1) is {classified.predicted_class} (")
    assert str(model.graphs(limit=1)).splitlines()[2].split()[:2] == ["1/40", "28"]


def test_a_stored_oracle_cannot_be_replaced():
    with pytest.raises(InvalidRequestError, match="its own oracle"):
        DynamicModel(STORE.open("tiny-dynamic"), "cpu", oracle=nx.is_tree)


def test_only_verifying_a_large_graph_is_long():
    model = DynamicModel(STORE.open("tiny-dynamic@1"), "cpu")
    large = {"n": 1000, "edges": [(u, (u + step) % 1000) for u in range(1000) for step in (1, 2, 3)]}
    asked = [{"graph": large}, {"graph": large, "verify": False}, {"graph_id": "1/40"}]
    costs = [model.cost(DynamicCounterfactualQuery.model_validate_json(json.dumps(each))) for each in asked]
    assert [cost.name for cost in costs] == ["LONG", "SHORT", "SHORT"]


def test_what_start_leaves_is_answered_as_its_query_would_be(model):
    queries = [DynamicCounterfactualQuery(graph_id="1/40"), DynamicClassifyQuery(graph_id="nope")]
    explained, missing = model.answer(model.start(queries))
    assert explained.edits == model.explain(queries[0]).edits != []
    assert isinstance(missing, UnknownGraphError)


def test_a_query_s_fields_give_the_query_s_answer(model):
    ring = {"n": 3, "edges": [(0, 1), (1, 2), (0, 2)]}
    for ask, schema, fields in (
        (model.explain, DynamicCounterfactualQuery, {"graph_id": "1/40", "k": 3, "verify": True}),
        (model.classify, DynamicClassifyQuery, {"graph": ring}),
    ):
        by_name, whole = ask(**fields), ask(schema(**fields))
        assert by_name.model_dump(exclude={"timing"}) == whole.model_dump(exclude={"timing"})


@pytest.mark.parametrize(
    ("query", "fields", "words"),
    [
        (None, {"graph_id": "1/40", "verfy": True}, "Did you mean 'verify'"),
        (None, {"graph_id": "1/40", "k": 0}, "'k'"),
        (DynamicCounterfactualQuery(graph_id="1/40"), {"k": 3}, "Give either"),
    ],
)
def test_bad_fields_are_refused(model, query, fields, words):
    with pytest.raises(InvalidRequestError, match=words):
        model.explain(query, **fields)


def test_the_card_counts_each_snapshots_classes():
    model = DynamicModel(STORE.open("tiny-dynamic@1"), "cpu")
    card = model.card()
    assert [snapshot.classes for snapshot in card.snapshots] == [
        {name: model.graphs(snapshot=snapshot.name, predicted_class=name).total for name in card.classes}
        for snapshot in card.snapshots
    ]
