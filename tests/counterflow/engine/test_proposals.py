"""A proposal is judged as an answer is, in place of a search."""

import pytest
import torch
from torch_geometric.data import Data

from counterflow import NodeModel
from counterflow.errors import ContradictoryConstraintsError, InvalidRequestError, OwnModelError
from tests.counterflow.strategies import PROFILE
from tests.graphs import applied, flagged_graph, publish, served


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return served(tmp_path_factory.mktemp("store"), flagged_graph(), profile=PROFILE, twins=True)


def proposal_of(answer):
    links = [edit.model_dump() for edit in answer.link_changes]
    return {"features": applied(answer.changes), "link_changes": links}


@pytest.mark.parametrize("method", ["ecinn", "sparse", "nearest", "links", "mixed"])
@pytest.mark.parametrize("classifier", ["flow", "gcn"])
def test_an_answer_sent_back_as_a_proposal_gets_its_own_verdict_and_figures(model, classifier, method):
    for node in ("n4", "n5", "n6"):
        asked = {"node_id": node, "classifier": classifier, "method": method}
        answer = model.explain(**asked)
        again = model.explain(**asked, target_class=answer.target_class, proposal=proposal_of(answer))
        assert (again.method, again.w, again.status) == ("proposal", None, answer.status)
        assert (applied(again.changes), again.link_changes) == (applied(answer.changes), answer.link_changes)
        figures = [each.summary.model_dump(exclude={"minimal"}) for each in (again, answer)]
        assert figures[0] == pytest.approx(figures[1], abs=6e-3)


def test_a_proposal_that_falls_short_of_what_is_asked_is_not_valid(model):
    answer = model.explain(node_id="n4", method="sparse")
    asked = {"node_id": "n4", "method": "sparse", "proposal": proposal_of(answer)}
    assert model.explain(**asked).valid
    for more in ({"min_probability": 0.9}, {"min_survival": answer.summary.survival + 0.01}):
        short = model.explain(**asked, **more)
        assert (short.status, short.counterfactual.predicted_class) == ("not_found", answer.target_class)
        assert short.detail.startswith("The proposal is not enough.")
    assert model.explain(**asked, min_survival=1.0).detail.startswith("No survival above 0.99")


def test_a_proposal_that_barely_crosses_the_boundary_is_valid_as_classify_says():
    x = torch.linspace(-1, 1, 20)[:, None]
    model = NodeModel.from_pyg(lambda x, _: torch.cat([-x, x], 1), Data(x, torch.tensor([[0], [1]])))
    for value, valid in ((1e-4, True), (-1e-4, False)):
        answer = model.explain(node_id=0, target_class=1, proposal={"features": {"f0": value}})
        assert (answer.valid, answer.counterfactual.predicted_class) == (valid, str(int(valid)))


@pytest.mark.parametrize("confirm", [True, False])
@pytest.mark.parametrize(
    "asked", [{"proposal": {"features": {"f0": -1.0}}}, {"constraints": {"ranges": {"f0": [-2, -1]}}}]
)
def test_a_change_on_which_the_model_returns_nan_is_an_error(confirm, asked):
    data = Data(torch.linspace(0.5, 2, 20)[:, None], torch.tensor([[0], [1]]))
    model = NodeModel.from_pyg(lambda x, _: torch.cat([-x.log(), x.log()], 1), data, confirm=confirm)
    with pytest.raises(OwnModelError, match="NaN"):
        model.explain(node_id=0, target_class=0, **asked)


def test_a_rule_may_change_a_draft_s_assumed_flag_and_no_warning_denies_it(model):
    draft = {"features": {"income": 50_000}}
    assumed = model.classify(draft=draft).assumed_features
    (now,), other = ([name for name in ("red", "green", "blue") if assumed[name] == on] for on in (1, 0))
    answer = model.explain(draft=draft, proposal={"features": {other[0]: 1}})
    assert applied(answer.changes) == {other[0]: 1, now: 0}
    assert not any("leaves it alone" in each.detail for each in answer.warnings)


def test_a_letter_supposes_only_what_the_link_changes_come_to(model):
    ends = {"source": "n4", "target": "n149"}
    twice = [ends | {"action": "add"}, ends | {"action": "remove"}]
    asked = {"node_id": "n4", "target_class": "c0"}
    assert model.letter(link_changes=twice, **asked) == model.letter(**asked)
    assert "supposes 1 connection of yours to be added" in model.letter(link_changes=twice[:1], **asked)


def test_a_harmful_proposal_is_judged_even_for_a_node_that_has_the_target(model):
    answer = model.explain(node_id="n4", classifier="gcn", method="links")
    own = {"node_id": "n4", "classifier": "gcn", "target_class": answer.original.predicted_class}
    assert answer.valid
    assert model.explain(**own, proposal={}).status == "already_target"
    assert model.explain(**own, proposal=proposal_of(answer)).status == "not_found"


def test_a_rule_brings_its_changes_along(model):
    none = dict.fromkeys(["over_1", "over_2", "over_3", "owns"], 0) | {"rents": 1}
    answer = model.explain(node_id="n4", features=none, proposal={"features": {"over_3": 1}})
    assert applied(answer.changes) == {"over_1": 1, "over_2": 1, "over_3": 1}


@pytest.mark.parametrize(
    ("features", "fields", "error", "words"),
    [
        ({"age": 2}, {}, ContradictoryConstraintsError, "bar that value of 'age'"),
        ({"income": 50_001}, {}, ContradictoryConstraintsError, "steps of 500"),
        ({"income": 5}, {}, InvalidRequestError, "must be 30000 to 70000"),
        ({"red": 1, "blue": 1}, {}, ContradictoryConstraintsError, "a rule between features"),
        ({"score": 1.5}, {"constraints": {"immutable": ["score"]}}, ContradictoryConstraintsError, "'score'"),
        ({"score": 1.5}, {"constraints": {"max_changes": 0}}, ContradictoryConstraintsError, "max_changes"),
        ({"scor": 1.5}, {}, InvalidRequestError, "Did you mean 'score'"),
        ({}, {"alternatives": 1}, InvalidRequestError, "nothing is searched"),
    ],
)
def test_a_proposal_that_is_not_possible_is_refused(model, features, fields, error, words):
    with pytest.raises(error, match=words):
        model.explain(node_id="n4", proposal={"features": features}, **fields)


@pytest.mark.parametrize("compiled", [True, False])
def test_a_forced_flag_brings_along_only_what_the_rules_need(tmp_path, compiled):
    model = NodeModel(publish(tmp_path, flagged_graph(), profile=PROFILE), "cpu", compiled=compiled)
    flags = {"insured": 1, "red": 0, "green": 0, "blue": 1, "rents": 0, "owns": 1, "over_1": 1, "over_2": 1}

    def forced(name):
        asked = {"node_id": "n4", "features": flags}
        target = model.classify(**asked).predicted_class
        constraints = {"ranges": {name: [0, 0]}, "mutable": list(flags)}
        return applied(model.explain(**asked, target_class=target, constraints=constraints).changes)

    assert (forced("insured"), forced("blue")) == ({"insured": 0}, {"blue": 0, "green": 1})


def test_apply_keeps_the_type_of_the_links_and_leaves_other_lists_of_nodes_alone():
    links, labelled = torch.tensor([[0, 1], [1, 0]], dtype=torch.int32), torch.tensor([[2, 3], [3, 4]])
    data = Data(torch.linspace(-1, 1, 20)[:, None], links, edge_label_index=labelled)
    model = NodeModel.from_pyg(lambda x, _: torch.cat([-x, x], 1), data)
    proposal = {"link_changes": [{"source": 0, "target": 5, "action": "add"}]}
    edited = model.explain(node_id=0, proposal=proposal).apply(data)
    assert (edited.edge_index.dtype, edited.edge_index.tolist()) == (
        torch.int32,
        [[0, 1, 0, 5], [1, 0, 5, 0]],
    )
    assert edited.edge_label_index.equal(labelled)
