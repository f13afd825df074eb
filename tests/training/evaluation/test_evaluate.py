import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from counterflow.errors import InvalidRequestError, UnknownModelError
from counterflow.features import Feature
from counterflow.profile import Rule
from counterflow.queries import ClassifyQuery
from counterflow.store import Store
from tests.graphs import applied, publish, random_graph
from training.commands import app
from training.evaluation import report
from training.evaluation.methods import judge_method
from training.evaluation.truth import other_classes
from training.evaluation.under_test import ModelUnderTest
from training.sources.synthetic import synthetic_graph


def evaluate(store, *arguments):
    command = ["evaluate", *arguments, "--store", str(store), "--device", "cpu"]
    return CliRunner().invoke(app, command, catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def tested(node_store):
    return ModelUnderTest(Store(node_store).open("table"), "cpu")


@pytest.mark.parametrize("name", ["table", "words-graph"])
def test_json_has_every_method_and_agrees_with_the_manifest(node_store, name):
    result = json.loads(evaluate(node_store, name, "--pairs", "2", "--json"))
    metrics = Store(node_store).manifest(name).metrics
    assert (result["model"], result["pairs"], result["test_nodes"]) == (f"{name}@1", 2, metrics["test_nodes"])
    for classifier in ("flow", "gcn"):
        assert result["classifiers"][classifier]["macro_f1"] == pytest.approx(metrics[classifier]["macro_f1"])
    assert list(result["methods"]) == [
        "ecinn",
        "ecinn, no focus",
        "sparse",
        "nearest",
        "wachter",
        "links",
        "mixed",
        "sparse, GCN",
        "nearest, GCN",
        "wachter, GCN",
        "ecinn, GCN",
        "ecinn, GCN, no focus",
        "links, GCN",
        "mixed, GCN",
    ]
    fields = {"w", "found", "edits", "l1", "plausibility", "transfer", "median_ms", "p95_ms"}
    assert set(result["methods"]["ecinn"]) == fields | {"effort", "survival", "broken_rules"}
    assert result["metrics"] == metrics


def test_a_bundle_of_format_1_gets_its_intervals_and_baselines():
    printed = evaluate(Path(__file__).parents[2] / "fixtures" / "store-1", "tiny-conditional", "--pairs", "1")
    assert all(text in printed for text in ("95% intervals", "Features only", "Balanced:", "Broken rules"))


def test_an_answer_that_breaks_a_rule_which_its_node_keeps_is_counted(tmp_path):
    flags = [Feature(name, "binary") for name in "abcd"]
    tested = ModelUnderTest(publish(tmp_path, random_graph(flags, classes=2)), "cpu")
    pairs = other_classes(tested.graph, tested.logits["flow"].argmax(1))
    assert judge_method(tested, "sparse", pairs)["broken_rules"] == 0
    # The judge is given a rule that the model knows nothing of.
    guidance = replace(tested.parts.guidance, rules=(Rule(at_most_one=("a", "b", "c")),))
    tested.parts = replace(tested.parts, guidance=guidance)
    answers = tested.answer(tested.queries(pairs, method="sparse"))
    before, after = (rows[:, :3].sum(1) > 1 for rows in tested.rows(pairs, answers))
    newly = np.sum(after & ~before & [answer.valid for answer in answers])
    assert 0 < newly == judge_method(tested, "sparse", pairs)["broken_rules"]


def test_a_source_with_ground_truth_is_judged_against_it(tmp_path):
    publish(tmp_path, synthetic_graph(), epochs=3)
    printed = evaluate(tmp_path, "m", "--pairs", "1", "--w", "1.5")
    assert "(synthetic data)" in printed
    truth = printed.partition("Against the ground truth\n")[2].splitlines()
    assert truth[0].split() == ["Method", "TP", "FP", "Magnitude", "Irrelevant"]
    assert len(truth[1].split()) == 5
    assert any(line.split()[:2] == ["ecinn", "1.5"] for line in printed.splitlines())


def test_the_figures_are_those_of_the_answers(tested):
    pairs = other_classes(tested.graph, *(logits.argmax(1) for logits in tested.logits.values()))
    answers = [a for a in map(tested.model.explain, tested.queries(pairs)) if a.valid]
    by_gcn = [
        ClassifyQuery(node_id=a.node_id, classifier="gcn", features=applied(a.changes)) for a in answers
    ]
    moved = [
        tested.model.classify(q).predicted_class == a.target_class
        for q, a in zip(by_gcn, answers, strict=True)
    ]
    scores = judge_method(tested, "ecinn", pairs)
    assert scores["found"] == pytest.approx(len(answers) / len(pairs.nodes))
    assert scores["edits"] == np.median([len(answer.changes) for answer in answers])
    assert 0 < scores["transfer"] == pytest.approx(np.mean(moved))
    assert scores["transfer"] < 1


def test_an_answer_that_only_claims_to_be_valid_is_not_counted(tested, monkeypatch):
    explain = tested.model.explain
    monkeypatch.setattr(
        tested.model, "explain", lambda query: explain(query).model_copy(update={"changes": []})
    )
    scores = judge_method(
        tested, "ecinn", other_classes(tested.graph, tested.logits["flow"].argmax(1), most=3)
    )
    assert scores["found"] == 0
    assert "edits" not in scores


def test_a_model_with_no_pair_to_ask_about_still_gets_its_classifiers_judged(tmp_path):
    graph = replace(random_graph(classes=2), classes=("\x1b[2J[red]", "b"))
    tested = ModelUnderTest(publish(tmp_path, graph, epochs=1), "cpu")
    tested.logits["gcn"] = -tested.logits["flow"]
    result = report.evaluate(tested, 5, None, lambda *_: None)
    assert (result["pairs"], result["methods"]) == (0, {})
    assert r"\x1b[2J[red]" in report.tables(result)[0].text()


@pytest.mark.parametrize("w", ["0.5", "11", "nan"])
def test_a_w_out_of_range_is_refused(node_store, w):
    with pytest.raises(InvalidRequestError, match="from 1 to 10"):
        evaluate(node_store, "table", "--w", w)


def test_a_dynamic_model_is_refused():
    with pytest.raises(UnknownModelError, match="dynamic model"):
        evaluate(Path(__file__).parents[2] / "fixtures" / "store-1", "tiny-dynamic")
