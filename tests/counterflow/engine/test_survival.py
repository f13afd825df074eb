"""An answer's survival is what its twins say, by an independent judge. So is an answer for `both`."""

import re
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from counterflow import NodeModel, Store
from counterflow.errors import InvalidRequestError
from counterflow.models.survival import Spread
from counterflow.queries import CounterfactualQuery
from tests.graphs import applied, publish, random_graph
from tests.judge import Judge, survival

FIXTURES = Path(__file__).parents[2] / "fixtures"
IDS = [f"n{node}" for node in range(3, 27)]
DRAFT = {"features": {"income": 50_000, "score": 0.5, "debt": 1.0, "insured": 1}, "links": ["n4", "n9"]}
ASKED = {
    **{method: {"method": method} for method in ("ecinn", "sparse", "nearest", "wachter", "mixed")},
    "links": {"method": "links"},
    "gcn": {"classifier": "gcn"},
    "gcn links": {"classifier": "gcn", "method": "links"},
    "both": {"classifier": "both"},
    "both mixed": {"classifier": "both", "method": "mixed"},
    "what-if": {"features": {"housing": "free", "score": 0.1}},
    "other links": {"link_changes": [{"source": "7", "target": "n149", "action": "add"}]},
    "draft": {"node_id": None, "draft": DRAFT},
    "gcn draft": {"node_id": None, "draft": DRAFT, "classifier": "gcn"},
    "alternatives": {"method": "sparse", "alternatives": 2},
}


@pytest.fixture(scope="module")
def bundle(twin_store):
    return Store(twin_store).open("flags")


@pytest.fixture(scope="module")
def model(bundle):
    return NodeModel(bundle, "cpu")


@pytest.fixture(scope="module")
def unsure(model):
    """The nodes nearest to a boundary, where a few links can decide."""
    ids = [node.node_id for node in model.nodes(limit=150).nodes]
    return sorted(ids, key=lambda each: max(model.classify(node_id=each).probabilities.values()))[:24]


@cache
def judges(path):
    return Judge.of_bundle(path), [Judge.of_bundle(path, twin) for twin in range(8)]


def assert_as_judged(bundle, query, answer):
    request, reply = query.model_dump(mode="json"), answer.model_dump(mode="json")
    served, twins = judges(bundle.path)
    for each in (reply, *reply["alternatives"]):
        # The twins' contexts are stored in bytes.
        assert each["summary"]["survival"] == pytest.approx(survival(twins, request, reply, each), abs=0.01)
        assert each["summary"]["survival"] >= (query.min_survival or 0)
        for name in ("flow", "gcn") if answer.classifier == "both" else (answer.classifier,):
            truth = served.probabilities(request, reply | {"classifier": name}, each)
            assert max(truth, key=truth.get) == answer.target_class
            assert truth[answer.target_class] >= (query.min_probability or 0)
            if name == "flow":
                assert each["counterfactual"]["probabilities"] == pytest.approx(truth, abs=1e-4)


# Links alone move this flow too little for 0.8.
@pytest.mark.parametrize(
    ("name", "least"), [each for each in product(ASKED, [None, 0.8]) if each != ("links", 0.8)]
)
def test_the_stated_survival_is_the_twins_own(bundle, model, unsure, name, least):
    queries = (
        CounterfactualQuery(**{"node_id": node, "min_survival": least} | ASKED[name]) for node in unsure
    )
    query, answer = next((q, a) for q in queries if (a := model.explain(q)).status == "found")
    assert_as_judged(bundle, query, answer)


@pytest.mark.parametrize("options", [{"compiled": False}, {"whole_graph": True}], ids=["torch", "whole"])
def test_every_kernel_states_the_same(bundle, options):
    query = CounterfactualQuery(node_id="n4", method="sparse", min_survival=0.8)
    assert_as_judged(bundle, query, NodeModel(bundle, "cpu", **options).explain(query))


def test_the_graph_flow_has_twins_too(tmp_path):
    bundle = publish(tmp_path, random_graph(nodes=45, links=60), flow="graph", twins=True, epochs=5)
    model, query = (
        NodeModel(bundle, "cpu"),
        CounterfactualQuery(node_id="n4", method="sparse", min_survival=0.01),
    )
    assert_as_judged(bundle, query, model.explain(query))
    # They take a pass over many hops each, so only a request that needs them waits for them.
    assert model.explain(node_id="n4", method="sparse").summary.survival is None


@pytest.mark.parametrize("twins", [2, 4, 8])
def test_the_chance_is_never_too_high_for_normal_margins(twins):
    rng = np.random.default_rng(0)
    margins = rng.normal(size=(200_000, twins + 1))
    # An answer stops where its twins put the chance, wherever their true mean lies.
    for least, truth in ((0.2, 0.2), (0.6, 0.6), (0.9, 0.95), (0.99, 0.998)):
        moved = margins - Spread.of(margins[:, 1:]).spare(least)[:, None]
        assert Spread.of(moved[:9, 1:]).survival() == pytest.approx([least] * 9, abs=1e-6)
        assert (moved[:, 0] > 0).mean() == pytest.approx(truth, abs=0.004)


def test_min_survival_asks_for_little_more_than_it_needs(model):
    shortest, sturdy = (
        model.explain_many(IDS, progress=False, method="sparse", min_survival=least) for least in (None, 0.8)
    )
    pairs = [pair for pair in zip(shortest.to_pylist(), sturdy.to_pylist(), strict=True) if pair[1]["valid"]]
    assert len(pairs) > 18
    assert 0.8 <= np.median([b["survival"] for a, b in pairs if a["survival"] < 0.8]) < 0.82
    assert all(a["changes"] == b["changes"] for a, b in pairs if a["survival"] >= 0.8)


@pytest.mark.parametrize("least", [None, 0.8])
@pytest.mark.parametrize("name", ["ecinn", "gcn", "gcn links", "both"])
def test_a_table_has_each_answer_s_own_survival(model, unsure, name, least):
    rows = model.explain_many(unsure[:5], progress=False, min_survival=least, **ASKED[name]).to_pylist()
    for row in rows:
        answer = model.explain(node_id=row["node_id"], min_survival=least, **ASKED[name])
        stated = answer.summary.survival
        assert (row["status"], row["survival"]) == (answer.status, stated and pytest.approx(stated, abs=5e-3))
    assert any(row["survival"] for row in rows)


def test_a_node_that_has_the_class_but_not_the_survival_gets_changes(model):
    asked = [{"node_id": n, "target_class": model.classify(node_id=n).predicted_class} for n in IDS]
    shaky = min(asked, key=lambda each: model.explain(**each).summary.survival)
    plain = model.explain(**shaky)
    assert (plain.status, plain.summary.survival < 0.9) == ("already_target", True)
    sturdy = model.explain(**shaky, min_survival=0.9)
    assert (sturdy.status, sturdy.summary.survival >= 0.9, bool(sturdy.changes)) == ("found", True, True)


def test_a_survival_out_of_reach_is_not_found_with_the_reason(model):
    hopeless = model.explain(node_id="n4", min_survival=0.995)
    assert (hopeless.status, "No survival above 0.99" in hopeless.detail) == ("not_found", True)
    assert not any(model.explain_many(progress=False, min_survival=0.995)["valid"].to_pylist())
    details = [model.explain(node_id=n, min_survival=0.9, constraints={"max_changes": 1}).detail for n in IDS]
    assert re.search(
        r"within the constraints.*Its survival is 0\.\d+, and 0\.9 was", "\n".join(map(str, details))
    )


@pytest.mark.parametrize("version", [1, 2])
def test_an_old_bundle_states_no_survival_and_names_the_upgrade(version):
    old = NodeModel(Store(FIXTURES / f"store-{version}").open("tiny-conditional"), "cpu")
    answer = old.explain(node_id="007")
    assert (answer.valid, answer.summary.survival) == (True, None)
    assert [each.best_survival for each in old.card().classifiers] == [{}, {}]
    with pytest.raises(InvalidRequestError, match="`counterflow models revise`"):
        old.explain(node_id="007", min_survival=0.5)


def test_an_answer_for_both_convinces_each_where_the_flow_s_own_does_not(bundle, model):
    convinced = {}
    for classifier in ("flow", "both"):
        asked = {"classifier": classifier, "method": "sparse", "min_probability": 0.5}
        queries = [CounterfactualQuery(node_id=node, **asked) for node in IDS]
        found = [(q, a) for q, a in zip(queries, model.answer(queries), strict=True) if a.valid]
        convinced[classifier] = sum(
            model.classify(node_id=a.node_id, classifier="gcn", features=applied(a.changes)).predicted_class
            == a.target_class
            for _, a in found
        )
    assert convinced["flow"] < convinced["both"] == len(found)
    for query, answer in found[:6]:
        assert_as_judged(bundle, query, answer)


@pytest.mark.parametrize("least", [None, 0.8])
def test_both_needs_changes_where_only_one_has_the_target(bundle, model, least):
    ids = [node.node_id for node in model.nodes(limit=150).nodes]
    decided = {
        n: [model.classify(node_id=n, classifier=c).predicted_class for c in ("flow", "gcn")] for n in ids
    }
    queries = [
        CounterfactualQuery(node_id=node, classifier="both", target_class=target, min_survival=least)
        for node, classes in decided.items()
        if len(set(classes)) == 2
        for target in classes
    ]
    answers = model.answer(queries)
    assert {"found"} <= {answer.status for answer in answers} <= {"found", "not_found"}
    for query, answer in zip(queries, answers, strict=True):
        if answer.valid:
            assert_as_judged(bundle, query, answer)


def test_an_answer_that_falls_short_is_not_minimal(model, unsure):
    asked = {"classifier": "gcn", "method": "links", "constraints": {"max_changes": 1}, "progress": False}
    plain, short = (model.explain_many(unsure, min_survival=s, **asked).to_pylist() for s in (None, 0.99))
    assert any(row["minimal"] for row in plain)
    assert {row["minimal"] for row in short if not row["valid"]} == {False}


def test_a_proposal_that_convinces_one_of_both_says_so(model):
    answers = (model.explain(node_id=node, method="sparse") for node in IDS)
    replies = [
        model.explain(node_id=a.node_id, classifier="both", proposal={"features": applied(a.changes)})
        for a in answers
        if a.valid
    ]
    assert {"It does not convince 'gcn'." in each.detail for each in replies if not each.valid} == {True}


def test_both_is_refused_where_it_means_nothing(model):
    own = NodeModel(Store(FIXTURES / "store-2").open("tiny-adopted"), "cpu")
    for ask, said in (
        (lambda: model.classify(node_id="n4", classifier="both"), "only for counterfactuals"),
        (lambda: own.explain(node_id="007", classifier="both"), "this model has only 'own'"),
        (lambda: model.letter(node_id="n4", target_class="c1", classifier="both"), "A letter tells one"),
        (lambda: model.audit("insured", "c1", request={"classifier": "both"}), "one classifier's decisions"),
    ):
        with pytest.raises(InvalidRequestError, match=said):
            ask()
