import runpy

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from counterflow.graphs.graph import undirected
from counterflow.graphs.text import words
from training.sources import load_source
from training.sources.papers import papers_graph
from training.sources.synthetic import synthetic_graph


@pytest.fixture(scope="module")
def papers():
    return papers_graph()


def test_synthetic_follows_the_thesis():
    graph = synthetic_graph(sigma=0.25)
    active, owned = graph.truth["active"], graph.truth["feature_sets"][graph.labels]
    assert graph.x.shape == (500, 50)
    assert not active[~owned].any()
    assert active[owned].mean() == pytest.approx(0.5, abs=0.02)
    assert (graph.x - np.where(active, 1, -1)).std() == pytest.approx(0.25, abs=0.01)
    within = np.equal(*graph.labels[graph.edges])
    assert within.sum() == pytest.approx(0.1 * 5 * 4950, rel=0.1)
    assert (~within).sum() == pytest.approx(0.01 * 100_000, rel=0.1)
    assert np.array_equal(graph.edges, undirected(graph.edges, 500))


def test_a_seed_fixes_the_graph(papers):
    again = papers_graph()
    assert again.texts == papers.texts
    assert np.array_equal(again.edges, papers.edges)
    assert np.array_equal(again.labels, papers.labels)
    assert np.array_equal(synthetic_graph(1).x, synthetic_graph(1).x)
    assert not np.array_equal(synthetic_graph(1).x, synthetic_graph(2).x)


def test_papers_have_distinct_titles_and_the_words_of_their_texts(papers):
    assert len(set(papers.titles)) == papers.num_nodes
    for text, row in zip(papers.texts[:50], papers.x[:50].toarray(), strict=True):
        assert {papers.features[column].name for column in np.flatnonzero(row)} == set(words(text))


def test_planted_words_decide_and_no_other_word_stands_in_for_one(papers):
    x, (accept, reject) = papers.x.toarray(), papers.truth["planted"]
    weights = LogisticRegression().fit(x, papers.labels == 0).coef_[0]
    assert accept.sum() == reject.sum() == 16
    assert weights[accept].min() > 0 > weights[reject].max()
    varying = x.std(axis=0) > 0
    planted = (accept | reject)[varying]
    assert np.abs(np.corrcoef(x[:, varying].T)[planted][:, ~planted]).max() < 0.2


def test_loans_hold_their_rules_a_planted_gap_and_its_proxy():
    graph = load_source("loans").graph
    names = [f"{f.name}={c}" if c else f.name for f in graph.features for c in f.categories or [""]]
    column, approved = dict(zip(names, graph.x.T, strict=True)), graph.labels == 0
    assert graph.synthetic
    assert {feature.kind for feature in graph.features} == {"continuous", "count", "binary", "categorical"}
    assert (column["savings_over_5000"] <= column["savings_over_500"]).all()
    assert (column["has_mortgage"] <= column["owns_home"]).all()
    assert (column["owns_home"] + column["rents_home"]).max() == 1
    b, south = column["group=B"] == 1, column["district=south"] == 1
    assert approved[~b].mean() - approved[b].mean() > 0.15
    assert abs(np.corrcoef(b, column["income"])[0, 1]) < 0.05
    assert (b == south).mean() > 0.8
    assert abs(approved[b & south].mean() - approved[b & ~south].mean()) < 0.1


def test_a_generated_table_stays_synthetic_through_a_csv(tmp_path, monkeypatch, pytestconfig):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(pytestconfig.rootpath / "examples/loans_csv.py")
    table = (tmp_path / "synthetic-loans.csv").rename("renamed.csv")
    marked = load_source(table).graph
    # A column that is true of only some rows says something about them, and is a feature.
    table.write_text(table.read_text().replace(",True\n", ",False\n", 500))
    mixed = load_source(table).graph
    found = [(each.synthetic, "synthetic" in [f.name for f in each.features]) for each in (marked, mixed)]
    assert found == [(True, False), (False, True)]
