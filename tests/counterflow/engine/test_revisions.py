"""A stored node's new `text`, and `examples`."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfTransformer

from counterflow import NodeModel, Store
from counterflow.errors import InvalidRequestError
from counterflow.graphs import similar
from tests.graphs import served
from tests.papers import VOCABULARY, papers_graph

GRAPH = papers_graph()


@pytest.fixture
def model(papers):
    return NodeModel(papers.open("papers"), "cpu")


@pytest.mark.parametrize("classifier", ["flow", "gcn"])
def test_advice_that_is_written_into_the_text_gives_the_stated_scores(model, classifier):
    fixed = {"classifier": classifier, "constraints": {"immutable": ["pages"]}}
    for node_id, text in zip(GRAPH.ids[:12], GRAPH.texts, strict=False):
        answer = model.explain(node_id=node_id, **fixed)
        same = model.classify(node_id=node_id, text=text, classifier=classifier)
        assert same.probabilities == pytest.approx(answer.original.probabilities, abs=1e-5)
        after = {change.feature: change.after for change in answer.changes}
        words = [word for word in VOCABULARY if after.get(word, word in text.split())]
        revised = model.classify(node_id=node_id, text=f"Novel {' '.join(words)}", classifier=classifier)
        assert revised.probabilities == pytest.approx(answer.counterfactual.probabilities, abs=1e-5)
        assert revised.unknown_words == ["novel"]


def test_a_text_needs_a_stored_node_and_a_vocabulary(model, node_store):
    with pytest.raises(InvalidRequestError, match=r"draft\.text"):
        model.classify(draft={"text": "alpha"}, text="bravo")
    with pytest.raises(InvalidRequestError, match="no vocabulary"):
        NodeModel(Store(node_store).open("table"), "cpu").classify(node_id="n5", text="")
    assert [each.code for each in model.classify(node_id="paper-03", text="").warnings][
        -1
    ] == "no_known_words"
    assert "supposes a revised text" in model.letter(node_id="paper-03", text="alpha")


def test_examples_are_the_nearest_papers_that_get_the_target(model):
    vectors = TfidfTransformer().fit_transform(GRAPH.x.toarray()[:, :-1]).toarray()
    accepted = [
        GRAPH.ids.index(each.node_id) for each in model.nodes(predicted_class="accept", limit=99).nodes
    ]
    for node in range(10):
        answer = model.explain(node_id=GRAPH.ids[node], examples=5)
        distances = {
            other: np.linalg.norm(vectors[other] - vectors[node]) for other in accepted if other != node
        }
        assert [each.distance for each in answer.examples] == pytest.approx(
            sorted(distances.values())[:5], abs=1e-3
        )
        for each in answer.examples:
            other = GRAPH.ids.index(each.node_id)
            assert each.distance == pytest.approx(distances[other], abs=1e-3)
            assert (each.title, each.label) == (GRAPH.titles[other], GRAPH.classes[GRAPH.labels[other]])
    assert answer.examples[0].title in str(answer)
    assert model.explain(node_id="paper-01").examples is None


def test_a_large_index_compares_a_bounded_number_of_rows_and_finds_the_near_ones(monkeypatch):
    monkeypatch.setattr(similar, "MOST_COMPARED", 600)
    rows = np.random.default_rng(0).normal(size=(6_000, 3)).astype(np.float32)
    index, queries = similar.SimilarRows(rows), rows[:50] + 0.01
    assert len(index.nearest(queries[0], 6_000)[0]) == 600
    found = [
        set(index.nearest(row, 5)[0]) & set(np.linalg.norm(rows - row, axis=1).argsort()[:5])
        for row in queries
    ]
    assert sum(map(len, found)) >= 0.95 * 250


def test_a_text_without_words_is_no_example_and_has_none(tmp_path):
    x = GRAPH.x.toarray()
    x[:20, :-1] = 0
    model = served(tmp_path, replace(GRAPH, x=x), epochs=1)
    found = [
        model.explain(node_id="paper-30", target_class=name, examples=50).examples for name in GRAPH.classes
    ]
    assert sorted(each.node_id for part in found for each in part) == [
        name for name, row in zip(GRAPH.ids, x, strict=True) if row[:-1].any() and name != "paper-30"
    ]
    assert model.explain(node_id="paper-00", examples=3).examples == []
