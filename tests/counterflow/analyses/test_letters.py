"""What a letter says, against what the model does."""

import math
import re
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from counterflow.answers import Notice
from counterflow.errors import InvalidRequestError
from counterflow.features import Feature
from counterflow.models.parts import BundleParts, Twins
from counterflow.node_model import NodeModel
from counterflow.profile import Profile
from counterflow.queries import CounterfactualQuery
from counterflow.store import Store
from counterflow.store.unpublished import Unpublished
from counterflow_cli import app
from tests.graphs import TABLE, applied, random_graph
from tests.letters import reasons, steps, words
from training.pipeline import Recipe, train

PROFILE = {
    "desired": "c1",
    "threshold": 0.7,
    "classes": {"c0": "Refused", "c1": "Approved"},
    "features": {"income": {"label": "Income", "unit": "EUR"}, "twice": {"formula": "2 * debt"}},
}
OFFSETS = np.linspace(-2.28, 2.28, 8)
"""Twins that differ from the model by these logits alone give a survival of 0.9 at a margin of 3.2."""
SPARSE = {"method": "sparse"}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return Store(tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="module")
def variant(store):
    """`variant(twins, **profile)` gives the same weights with or without twins, and with that profile."""
    graph = random_graph(classes=2)
    graph = replace(
        graph,
        ids=[f"id{node:02}" for node in range(90)],
        titles=[f"Person {node:02}" for node in range(90)],
        features=(*TABLE, Feature("twice", "weight")),
        x=np.column_stack([graph.x, 2 * graph.x[:, 6]]),
    )
    contents = train(graph, Recipe(epochs=10, twins=False, profile=Profile(**PROFILE)), device="cpu")
    contents.metrics["caveat"] = "Its AUC on held-out nodes is 0.51."

    parts = BundleParts.load(Unpublished(contents))
    cache = parts.flow.twin_cache(parts.caches["flow"])
    shifted = [deepcopy(parts.flow) for _ in OFFSETS]
    for twin, offset in zip(shifted, OFFSETS, strict=True):
        twin.shift(torch.tensor([0, offset], dtype=torch.float32))

    def variant(twins=True, **profile):
        made = replace(parts, twins={"flow": Twins.of([(twin, cache) for twin in shifted])} if twins else {})
        documents = made.documents()
        documents["schema"]["profile"] = PROFILE | profile
        ref = store.publish("m", replace(contents, tensors=made.tensors(), documents=documents))
        return NodeModel(store.open(ref), "cpu")

    return variant


@pytest.fixture(scope="module")
def model(variant):
    return variant()


@pytest.fixture(scope="module")
def chances(model):
    """Each node's probability of the desired class."""
    return {
        n.node_id: model.classify(node_id=n.node_id).probabilities["c1"] for n in model.nodes(limit=90).nodes
    }


@pytest.fixture(scope="module")
def refused(chances):
    """The refused node that comes closest."""
    return max((node for node in chances if chances[node] < 0.7), key=chances.get)


def stated(page):
    return int(re.search(r"still holds is (\d+)%", words(page))[1])


def test_a_letter_gives_the_decision_its_reasons_and_advice_at_90_percent(model, refused, chances):
    page, answer = (
        model.letter(node_id=refused, **SPARSE),
        model.explain(node_id=refused, min_survival=0.9, reasons=True, **SPARSE),
    )
    text = words(page)
    assert f"is Refused. It gives “Approved” a probability of {math.floor(100 * chances[refused])}%." in text
    label = {"income": "Income"}
    assert (
        [row[0] for row in reasons(page)] == [label.get(r.feature, r.feature) for r in answer.reasons] != []
    )
    assert [row[0] for row in steps(page)] == [
        label.get(n, n) for n in applied(answer.changes) if n != "twice"
    ]
    assert stated(page) == math.floor(100 * answer.summary.survival) >= 90
    assert model.explain(node_id=refused, **SPARSE).summary.survival < 0.9
    for part in ("This is a weak model", "synthetic data", f"model {model.ref}", "no promise"):
        assert part in text


@pytest.mark.parametrize(
    "asked", [{}, {"min_probability": 0.999999}, {"min_survival": 0.99}, {"target_class": "c0"}]
)
def test_the_approved_get_no_reasons_and_no_advice(model, chances, asked):
    node = min((node for node in chances if chances[node] >= 0.7), key=chances.get)
    assert not asked or model.explain(node_id=node, **asked).status != "already_target"
    text = words(model.letter(node_id=node, **asked))
    assert "decision is Approved" in text
    assert not re.search("reasons|could change|model would|No allowed", text)
    assert ("below the 99.9999% asked about" in text) == ("min_probability" in asked)


def test_a_report_has_each_person_s_own_letter_with_the_model_s_decision(model, chances, tmp_path):
    request = {"min_probability": 0.6, **SPARSE}
    counts = model.report(tmp_path / "r.html", request=request, progress=False)
    letters = re.findall("<article>.*?</article>", (tmp_path / "r.html").read_text(), re.DOTALL)
    assert ["is Approved." in words(each) for each in letters] == [p >= 0.7 for p in chances.values()]
    assert counts["already_target"] == sum(p >= 0.7 for p in chances.values())
    for node, letter in list(zip(chances, letters, strict=True))[:6]:
        alone = model.letter(node_id=node, **request)
        assert ([row[0] for row in steps(letter)], reasons(letter)) == (
            [row[0] for row in steps(alone)],
            reasons(alone),
        )
    assert {stated(each) for each in letters if steps(each)} >= {90}


def test_advice_falls_back_to_what_can_be_had_unless_a_chance_is_declared(variant, model, refused):
    asked = {"node_id": refused, "constraints": {"max_shift": 0.22}, **SPARSE}
    assert not model.explain(min_survival=0.9, **asked).valid
    assert 100 * model.explain(**asked).summary.survival + 1 < stated(model.letter(**asked)) < 90
    for page in (model.letter(min_survival=0.9, **asked), variant(min_survival=0.9).letter(**asked)):
        assert "No allowed change was found that would make the model decide “Approved” surely" in words(page)
        assert (steps(page), bool(reasons(page))) == ([], True)


def test_advice_is_at_the_declared_chance_or_states_none_without_twins(variant, refused):
    asked = {"node_id": refused, **SPARSE}
    assert 60 <= stated(variant(min_survival=0.6).letter(**asked)) < 80
    assert 70 <= stated(variant(min_survival=0.95).letter(min_survival=0.7, **asked)) < 90
    page = variant(twins=False).letter(**asked)
    assert ("was not measured" in words(page), bool(steps(page))) == (True, True)


def test_a_proposal_is_judged_as_it_is(model, refused):
    answer = model.explain(node_id=refused, **SPARSE)
    asked = {"node_id": refused, "proposal": {"features": applied(answer.changes)}, **SPARSE}
    assert stated(model.letter(**asked)) == math.floor(100 * answer.summary.survival) < 90
    assert re.search(
        "would decide “Approved”.* less sure than", words(model.letter(min_survival=0.9, **asked))
    )
    assert "With no change, the model would not decide" in words(model.letter(node_id=refused, proposal={}))


def test_a_formula_follows_and_is_no_step(model, refused):
    page = model.letter(node_id=refused, proposal={"features": {"debt": 0.75}})
    assert [(what, after) for what, _, after in steps(page)] == [("debt", "0.75")]
    assert re.search(r"With this change.*“twice” follows from .* go from about [\d.]+ to 1\.5\.", words(page))


def test_what_was_not_given_is_never_shown_as_the_person_s(model):
    draft = {"features": {"debt": 9}}
    page = model.letter(draft=draft, proposal={"features": {"income": 60_000}})
    assumed = model.classify(draft=draft).assumed_features["income"]
    assert steps(page) == [("Income", "not given", "60,000 EUR")]
    assert re.search(
        "Not given: Income;.*“debt” is outside the range.*No connections were given", words(page)
    )
    assert f"{int(assumed):,}" not in page


def test_a_letter_counts_connections_and_names_nobody_else(model, refused):
    supposed = [{"source": "id88", "target": "id89", "action": "add"}]
    asked = {"node_id": refused, "method": "links", "classifier": "gcn", "link_changes": supposed}
    answer, text = model.explain(**asked), words(model.letter(**asked))
    counted = re.findall(r"(\d+) connections? of yours would be (added|removed)", text)
    actions = [{"add": "added", "remove": "removed"}[edit.action] for edit in answer.link_changes]
    assert sorted(done for count, done in counted for _ in range(int(count))) == sorted(actions) != []
    assert "supposes 1 connection between others to be added." in text
    assert "others may not have the same effect" in text
    assert set(re.findall(r"(?:id|Person )(\d\d)", text)) == {refused[2:]}


def test_warnings_are_worded_from_their_code(model, refused):
    query, codes = CounterfactualQuery(node_id=refused), ("broken_rule", "rescaled", "no_known_words", "new")
    warnings = [Notice(code, "income", "This node's logit.") for code in codes]
    page = model.letter_of(query, model.explain(query).model_copy(update={"warnings": warnings}))
    assert (page.count('class="warning"'), "a rule that involves “Income”" in words(page)) == (4, True)
    assert reasons(page) == reasons(model.letter(query)) != []


@pytest.mark.parametrize(
    ("threshold", "share", "decided", "said"),
    [
        (0.7, 0.6999, "c0", "69%"),
        (0.7, 0.69999999, "c1", "70%"),
        (0.7, 0.7049, "c1", "70.4%"),
        (0.705, 0.7079, "c1", "70.7%"),
        (0.7, 0.29, "c0", "29%"),
        (0.7, 0.004, "c0", "under 1%"),
        (0.7, 1.0, "c1", "over 99%"),
    ],
)
def test_a_probability_is_rounded_down_and_agrees_with_the_decision(variant, threshold, share, decided, said):
    model, query = variant(threshold=threshold), CounterfactualQuery(node_id="id05")
    answer = model.explain(query)
    answer.original.predicted_class, answer.original.probabilities["c1"] = decided, share
    assert f"“Approved” a probability of {said}." in words(model.letter_of(query, answer))


def test_without_a_desired_class_a_letter_asks_for_its_target(load, tmp_path):
    model = load("table")
    with pytest.raises(InvalidRequestError, match=r"'target_class'.*--to-class.*--desired"):
        model.letter(node_id="7")
    with pytest.raises(InvalidRequestError, match=r"--to-class.*--desired"):
        model.report(tmp_path / "r.html")
    assert "“c2”" in words(model.letter(node_id="7", target_class="c2"))


@pytest.mark.parametrize("bare", [True, False])
def test_the_command_takes_a_template_and_says_what_a_profile_would_mend(variant, store, tmp_path, bare):
    model = variant(classes={}, features={}) if bare else variant()
    (mine := tmp_path / "mine.html").write_text("Dear {{ name }}")
    flags = {"--store": store.root, "--out": tmp_path / "r.html", "--template": mine, "--predicted": "c1"}
    line = ["report", str(model.ref), "--device", "cpu", *(f"{flag}={each}" for flag, each in flags.items())]
    result = CliRunner().invoke(app, line, catch_exceptions=False)
    assert ("--write-profile" in result.stderr, "profile" in result.stdout) == (bare, False)
    assert "Dear Person" in (tmp_path / "r.html").read_text()


def test_a_recheck_decides_by_the_threshold_of_the_version_named(variant, tmp_path):
    lenient, strict, path = variant(threshold=0.5), variant(threshold=0.7), tmp_path / "r.jsonl"
    lenient.report(path, request=SPARSE, progress=False)
    answers = [lenient.explain(node_id=node.node_id, **SPARSE) for node in lenient.nodes(limit=90).nodes]
    short = [a.node_id for a in answers if a.valid and a.counterfactual.probabilities["c1"] < 0.7]
    path.write_text(
        re.sub(
            r'"before":[^,]+(,"after":[^,]+),"delta":[^}]+', r'"before":null\1,"delta":null', path.read_text()
        )
    )
    assert '"before":null' in path.read_text()
    assert lenient.recheck(path, progress=False).lapsed == []
    assert strict.recheck(path, progress=False).lapsed == short != []
