"""What a reply adds for people: its wording, its sentences, and the sturdiest answer that is still short."""

import math
import re
from dataclasses import replace

import pytest
import torch

from counterflow import NodeModel
from counterflow.analyses.letters import letter
from counterflow.engine.engine import Engine, Unfinished
from counterflow.engine.levels import LEVELS
from counterflow.engine.sentences import MOST_SENTENCES, sentence_spans
from counterflow.errors import InvalidRequestError
from counterflow.methods.search.budget import Budget
from counterflow.models.parts import BundleParts
from counterflow.queries import CounterfactualQuery
from counterflow.render.letters import template_of
from tests.graphs import applied, assert_same


@pytest.fixture
def model(papers):
    return NodeModel(papers.open("papers"), "cpu")


def rejected(model):
    return [node.node_id for node in model.nodes(predicted_class="reject", limit=8).nodes]


def test_wording_changes_no_answer_and_names_no_field(load):
    model, verdicts = load("table"), set()
    for more in (
        {},
        {"method": "links", "constraints": {"max_changes": 0}},
        {"constraints": {"mutable": []}},
        {"proposal": {}},
        {"target_class": model.classify(node_id="7").predicted_class},
        {"node_id": None, "draft": {"features": {"income": 10**6}}, "constraints": {"immutable": ["income"]}},
    ):
        plain, worded = (model.explain(**{"node_id": "7", "wording": each} | more) for each in (False, True))
        assert plain.wording is None
        assert (plain.status, plain.detail) == (worded.status, worded.detail)
        assert_same(plain, worded)
        assert not re.search(r"'\w+'|_|constraint", str(worded.wording).replace("'reject'", ""))
        assert worded.wording.headline in str(worded)
        verdicts.add((worded.wording.verdict, worded.valid))
    assert verdicts == {
        ("Checked on the model", True),
        ("Target reached", True),
        ("No answer found", False),
        ("Not enough", False),
    }


def test_a_worded_warning_about_another_node_says_so(load):
    model = load("table")
    for field, place in (("features", "“income”"), ("other_features", "At node 'a/b': “income”")):
        values = {"income": 10**6}
        given = {field: values if field == "features" else {"a/b": values}}
        warnings = model.classify(node_id="7", wording=True, **given).wording.warnings
        (said,) = (each.detail for each in warnings if each.code == "out_of_range")
        assert said.startswith(place)


def test_a_caveat_is_worded_without_figures_and_a_leak_is_not_called_weakness(papers):
    parts = BundleParts.load(papers.open("papers"))
    for leaks, cause in (({}, "little better than guessing"), ({"kilo": 0.99}, "gives the outcome away")):
        graph = replace(parts.graph, reading={"leaks": leaks})
        doubted = replace(parts, graph=graph, caveats={"flow": "Its AUC is 0.99."})
        engine = Engine("papers@1", doubted, torch.device("cpu"), whole_graph=False, compiled=False)
        query = CounterfactualQuery(node_id="paper-03", wording=True)
        answer = engine.finish(Unfinished(engine.parser.parse(query)), Budget())
        for said in (str(answer.wording), letter(engine, query, answer, template_of(None))):
            assert (cause in said, "weak model" in said, "AUC" in said) == (True, not leaks, False)


def test_a_proposal_reaches_as_much_of_a_margin_as_its_probabilities_show(model):
    node = rejected(model)[0]
    proposal = {"features": applied(model.explain(node_id=node).changes)}
    assert model.explain(node_id=node, proposal=proposal).w is None
    answer = model.explain(node_id=node, proposal=proposal, w=10)
    before, after = (
        math.log(each.probabilities["accept"] / each.probabilities["reject"])
        for each in (answer.original, answer.counterfactual)
    )
    assert (answer.valid, answer.w_achieved) == (True, pytest.approx(1 - after / before, rel=1e-3))


def test_sturdy_within_gives_the_highest_level_whose_answer_is_short(model):
    reached, denied = set(), set()
    for node in rejected(model):
        answers = [model.explain(node_id=node, w=1, min_survival=level) for level in (0, *LEVELS)]
        for most in (1, 3, 5):
            fits = [each.valid and len(each.changes) <= most for each in answers]
            expected = answers[max([*fits, False].index(False) - 1, 0)]
            answer = model.explain(node_id=node, sturdy_within=most, wording=True)
            assert ("takes more than" in str(answer.wording)) == (len(answer.changes) > most)
            assert (answer.min_survival, applied(answer.changes)) == (
                expected.min_survival,
                applied(expected.changes),
            )
            for chance in re.findall(r"would hold (\d+) times in 100 was found", str(answer.wording)):
                assert not fits[1 + LEVELS.index(int(chance) / 100)]
                denied.add(chance)
            reached.add(answer.min_survival)
    assert denied
    assert len(reached) > 2
    accepted = model.nodes(predicted_class="accept").nodes[0].node_id
    assert model.explain(node_id=accepted, sturdy_within=20).status == "already_target"


@pytest.mark.parametrize("classifier", ["flow", "gcn"])
def test_a_sentence_is_scored_as_the_text_without_it_is(model, classifier):
    sentences = ["Alpha, by Lee et al. (2017), e.g. Bravo.", "Kilo and alpha!", "lima", "Nothing known."]
    text = " {} {}\n{}\n\n{} ".format(*sentences)
    for subject in (
        lambda text: {"node_id": "paper-03", "text": text},
        lambda text: {"draft": {"text": text, "links": ["paper-01"]}},
        lambda text: {"draft": {"text": text, "features": {"kilo": 1}}, "features": {"lima": 1}},
    ):
        found = model.classify(**subject(text), classifier=classifier, sentences=True).sentences
        assert [(each.start, each.text) for each in found] == [(text.index(each), each) for each in sentences]
        for each in found:
            without = model.classify(**subject(text.replace(each.text, "")), classifier=classifier)
            assert each.without.probabilities == pytest.approx(without.probabilities, abs=1e-4)
    assert (
        model.explain(node_id="paper-03", sentences=True).sentences[0].text
        == model.node("paper-03").text.strip()
    )
    assert model.classify(node_id="paper-03", text=" ", sentences=True).sentences == []


def test_very_many_sentences_are_joined_and_none_is_lost():
    text = "One. " * 1_234
    spans = sentence_spans(text)
    assert len(spans) <= MOST_SENTENCES
    assert " ".join(text[start:end] for start, end in spans) == text.strip()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"sentences": True}, "no text"),
        ({"sturdy_within": 5}, "'sturdy_within': Survival is told from a model's twins"),
        ({"sturdy_within": 5, "proposal": {}}, "nothing is searched"),
    ],
)
def test_what_a_model_cannot_give_is_refused(load, fields, cause):
    with pytest.raises(InvalidRequestError, match=cause):
        load("table").explain(node_id="7", **fields)
