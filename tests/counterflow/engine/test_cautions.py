"""Default advice leaves common words alone, and stays away from what seem to be codes."""

from dataclasses import replace

import numpy as np

from counterflow.features import Feature
from counterflow.graphs.common_words import find_common_words
from tests.graphs import WORDS, applied, random_graph, served


def texts():
    """Every class uses "paper", and only two use "neural"."""
    graph, rng = random_graph(WORDS, nodes=150), np.random.default_rng(0)
    shares = np.array([[0.5, 0.9, 0.0], [0.95, 0.9, 0.3], [0.7, 0.02, 0.0]])[graph.labels]
    features = (*WORDS, *(Feature(name, "binary", word=True) for name in ("paper", "neural", "100")))
    x = np.hstack([graph.x, rng.random(shares.shape) < shares])
    return replace(graph, features=features, x=x, texts=[""] * 150)


def test_common_words_are_those_of_every_class_and_bare_numbers():
    assert find_common_words(texts()) == ("paper", "100")
    assert find_common_words(replace(texts(), texts=None)) == ()
    for spell, count in ((lambda n: "".join("abcdefghij"[int(d)] for d in str(n)), 1000), ("w{}".format, 0)):
        features = tuple(Feature(spell(n), "binary", word=True) for n in range(1000))
        assert (
            len(find_common_words(replace(texts(), features=features, x=np.ones((150, 1000)), texts=None)))
            == count
        )


def test_only_a_request_that_names_a_common_word_changes_it(tmp_path):
    model = served(tmp_path, texts())
    for constraints, expected in ((None, set()), ({"mutable": ["paper", "100"]}, {"paper", "100"})):
        rows = model.explain_many(min_probability=0.999, constraints=constraints, progress=False).to_pylist()
        assert {each["feature"] for row in rows for each in row["changes"]} & {"paper", "100"} == expected


def test_advice_stays_away_from_undeclared_codes(tmp_path):
    graph = random_graph([Feature("score", "count"), Feature("debt", "weight")], nodes=300, classes=2)
    graph.x[:, 0] = 15 * graph.x[:, 0] + np.arange(300) % 15
    usual = graph.x[:, 0].max()
    graph.x[graph.x[:, 0] > np.quantile(graph.x[:, 0], 0.9), 0] = 8888
    model, coded, changed = served(tmp_path, graph), graph.x[:, 0] == 8888, 0
    for node, is_coded in zip(graph.ids[:60], coded, strict=False):
        values = applied(model.explain(node_id=node, min_probability=0.999).changes)
        assert values.get("score", 0) <= (0 if is_coded else usual)
        changed += "score" in values
    assert changed > 20
