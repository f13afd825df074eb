"""Requests about links that have directions, types and attributes."""

import pytest
import torch
from torch_geometric.data import Data

from counterflow import NodeModel
from counterflow.answers import Explanation
from counterflow.errors import InvalidRequestError
from tests.pyg_setups import explained, judged, setup


def stored(name, place=0):
    source, target = setup(name).data.edge_index[:, place].tolist()
    return {"source": str(source), "target": str(target)}


@pytest.mark.parametrize(
    "steps",
    [
        ["set", "set"],
        ["set", "remove"],
        ["remove", "add"],
        ["remove", "add", "set"],
        ["remove", "add", "remove"],
    ],
)
def test_edits_of_one_link_are_made_in_order(steps):
    link = stored("counted")
    changes = [
        link | {"action": step, "attributes": {"edge_attr0": 9.0 - 8 * n}} for n, step in enumerate(steps)
    ]
    request = {"node_id": link["target"], "link_changes": changes}
    true = judged("counted", request)[1]["probabilities"]
    assert explained("counted").classify(**request).probabilities == pytest.approx(true, abs=1e-5)


@pytest.mark.parametrize("direction", ["in", "out"])
def test_new_links_go_the_way_and_have_the_attributes_that_are_asked_for(direction):
    limits = {"remove": False, "direction": direction, "attributes": {"edge_attr0": -7}}
    table = explained("featureless").explain_many(
        range(4), constraints={"links": limits, "max_changes": 2}, progress=False
    )
    edits = [(row["node_id"], edit) for row in table.to_pylist() for edit in row["link_changes"]]
    assert {(edit["action"], *edit["attributes"], edit["directed"]) for _, edit in edits} == {
        ("add", ("edge_attr0", -7), True)
    }
    assert all(edit["target" if direction == "in" else "source"] == node for node, edit in edits)


def test_a_new_link_gets_the_median_and_a_set_one_says_what_it_replaces():
    data, model = setup("one-way weights").data, explained("one-way weights")
    weights = dict(zip(map(tuple, data.edge_index.T.tolist()), data.edge_weight.tolist(), strict=True))
    added, altered = (
        [
            edit
            for node in range(5)
            for edit in model.explain(
                node_id=node, method="links", constraints={"links": limits}
            ).link_changes
        ]
        for limits in ({"remove": False}, {"add": False, "remove": False, "set": True})
    )
    assert {edit.attributes["edge_weight"] for edit in added} == {data.edge_weight.median().item()}
    assert {edit.action for edit in altered} == {"set"}
    assert all(e.attributes_before == {"edge_weight": weights[int(e.source), int(e.target)]} for e in altered)


def test_only_the_types_that_are_named_change_and_a_mirror_names_its_leader():
    model = explained("to_hetero")
    for name, leader in (("follows", "follows"), ("film__rev_rates__user", "rates")):
        answers = [
            model.explain(node_id=n, method="links", constraints={"links": {"types": [name]}})
            for n in range(4)
        ]
        assert {edit.type for answer in answers for edit in answer.link_changes} == {leader}


def test_an_answer_from_a_server_applies_as_the_notebook_s_does():
    data, model = setup("hetero ratings").data, explained("hetero ratings")
    answer = next(a for node in range(9) if (a := model.explain(node_id=node, method="links")).link_changes)
    sent = Explanation.model_validate_json(answer.model_dump_json())
    torch.testing.assert_close(sent.apply(data).to_dict(), answer.apply(data).to_dict(), rtol=0, atol=0)
    ax = answer.plot()
    ax.figure.canvas.draw()
    assert {answer.node_id, answer.link_changes[0].source} <= {text.get_text() for text in ax.texts}


def test_a_draft_s_links_have_a_direction():
    made, model = setup("both directions"), explained("both directions")
    draft = {"features": dict.fromkeys(("f0", "f1", "f2", "f3"), 1.0)}
    said = model.classify(draft=draft, link_changes=[{"action": "add", "source": 5}]).probabilities
    data = made.data.clone()
    data.x = torch.cat([data.x, torch.ones(1, 4)])
    data.edge_index = torch.cat([data.edge_index, torch.tensor([[5], [80]])], 1)
    assert list(said.values()) == pytest.approx(made.output(data)[80].softmax(0).tolist(), abs=1e-5)
    with pytest.raises(InvalidRequestError, match=r"directed\. Give each link in 'link_changes'"):
        model.classify(draft=draft | {"links": [5]})


def link(action, source, target, **more):
    return {"node_id": 3, "link_changes": [{"action": action, "source": source, "target": target} | more]}


@pytest.mark.parametrize(
    ("name", "fields", "words"),
    [
        ("counted", link("remove", *reversed(stored("counted").values())), "does not link to"),
        ("counted", link("set", *stored("counted").values()), "needs 'attributes'.*'edge_attr0'"),
        ("counted", link("add", 3, 4, attributes={"edge_attr": 1}), "Did you mean 'edge_attr0'"),
        ("edge types", link("add", 3, 4), "Give its 'type': '0' or '1' or '2'"),
        ("to_hetero", link("add", "user/1", "user/2"), "No link leads from"),
        ("to_hetero", link("add", "user/1", 2, type="rate"), "Did you mean 'rates'"),
        ("to_hetero", {"node_id": "user/1"}, "does not score 'user/1'"),
        ("featureless", {"node_id": 3, "method": "sparse"}, "needs a feature.*use 'links'"),
        ("labels", {"node_id": 3}, "'label': Say which"),
        ("value", {"node_id": 3}, "Give 'min_value' or 'max_value'"),
        ("value", {"node_id": 3, "min_value": 2, "max_value": 1}, "must be below"),
        ("counted", {"node_id": 3, "min_value": 2}, "for a model of values"),
    ],
)
def test_a_request_that_does_not_fit_the_model_is_refused_with_a_way_on(name, fields, words):
    with pytest.raises(InvalidRequestError, match=words):
        explained(name).explain(**fields)


def test_a_kept_neighbour_gains_no_link_the_other_way():
    model = explained("both directions")
    kept = [each.node_id for each in model.node(3).neighbours]
    limits = {"keep": kept, "candidates": kept}
    asked = [{"target_class": name, "constraints": {"links": limits}} for name in "012"]
    assert not any(model.explain(node_id=3, method="links", **each).link_changes for each in asked)


def test_a_mirrored_link_between_like_nodes_has_a_direction_and_names_its_mirror():
    model, limits = explained("edge types"), {"links": {"types": ["3"]}}
    edits = [
        edit
        for n in range(3)
        for edit in model.explain(node_id=n, method="links", constraints=limits).link_changes
    ]
    assert {(edit.type, edit.mirror, edit.directed) for edit in edits} == {("2", "3", True)}


def test_an_edit_that_helps_only_after_others_is_found():
    def model(x, edge_index):
        """Cutting the links from nodes 1 to 4 helps a little, and then cutting that from node 40 decides."""
        heard = torch.zeros(41).index_fill(0, edge_index[0, edge_index[1] == 0], 1)
        cut, other = 4 - heard[1:5].sum(), heard[5:40] @ torch.linspace(0.1, 0.3, 35) ** 2
        return torch.zeros(len(x)) + cut + other + (1 - heard[40]) * (20.0 if cut == 4 else -5.0) - 10

    star = Data(torch.ones(41, 1), torch.stack([torch.arange(1, 41), torch.zeros(40).long()]))
    with pytest.warns(UserWarning, match="not local"):
        explained = NodeModel.from_pyg(model, star, task="classes", output="logits")
    answer = explained.explain(node_id=0, method="links", constraints={"links": {"add": False}})
    assert sorted(int(edit.source) for edit in answer.link_changes) == [1, 2, 3, 4, 40]
