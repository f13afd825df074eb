"""Answers and what-ifs that change the features of other nodes than the subject."""

import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.nn import SimpleConv
from torch_geometric.utils import to_undirected

from counterflow import NodeModel, Store
from counterflow.answers import Explanation, what_if_of
from counterflow.errors import ContradictoryConstraintsError, InvalidRequestError
from tests.applicants import PROFILE, applicants, obeys
from tests.judge import Judge, survival
from tests.pyg_setups import explained, judged

NEIGHBOURS = {"nodes": "neighbours"}


def star(weights, short):
    """Node 0 is `short` of class 1. Each flag of node n adds `weights[n]` times that flag's own worth."""
    count, worth = len(weights), torch.tensor([1.0, 0.6, 0.5, 0.4])
    x = torch.cat([torch.zeros(count, 4), torch.ones(1, 4), torch.eye(4)])
    ends = torch.tensor([[0] * (count - 1), list(range(1, count))])
    data = Data(x, *to_undirected(ends, torch.tensor(weights[1:]), len(x))[:1])
    data.edge_weight = to_undirected(ends, torch.tensor(weights[1:]))[1]

    def call(module, data):
        own = data.x @ worth[:, None]
        return weights[0] * own + module(own, data.edge_index, data.edge_weight) - short

    return NodeModel.from_pyg(SimpleConv(), data, call=call, output="logits"), data


@pytest.mark.parametrize(
    ("short", "most", "nodes", "edits"),
    [(1.85, 4, {"1"}, 3), (1.85, 2, {"1", "2"}, 2), (2.6, 3, {"1", "2", "3"}, 3), (2.6, 4, {"1", "2"}, 4)],
)
def test_the_fewest_nodes_come_before_the_fewest_edits(short, most, nodes, edits):
    answer = star([0.1, 1.0, 0.9, 0.8], short)[0].explain(
        node_id=0, constraints=NEIGHBOURS | {"max_changes": most}
    )
    assert (answer.valid, {change.node_id for change in answer.changes}, len(answer.changes)) == (
        True,
        nodes,
        edits,
    )
    assert (answer.changes[0].node_id, answer.changes[0].feature, answer.method) == ("1", "f0", "sparse")


def test_every_way_in_says_whose_feature_it_is(tmp_path):
    model, data = star([0.1, 1.0, 0.9], 1.85)
    assert not model.explain(node_id=0).valid
    limits = NEIGHBOURS | {"max_changes": 2}
    answer = model.explain(node_id=0, constraints=limits)
    for each in (answer, Explanation.model_validate_json(answer.model_dump_json())):
        assert (each.apply(data).x - data.x).nonzero().tolist() == [[1, 0], [2, 0]]
    assert list(answer.to_frame().feature) == ["f0 of node 1", "f0 of node 2"]
    assert "Node  Feature" in str(answer)
    assert model.classify(what_if_of(answer)).predicted_class == "1"
    (row,) = model.explain_many([0], constraints=limits, progress=False).to_pylist()
    assert [change["node_id"] for change in row["changes"]] == ["1", "2"]
    for name in ("a.jsonl", "a.csv"):
        model.report(tmp_path / name, 1, request={"constraints": limits}, progress=False)
    assert "f0 of node 1: 0 → 1; f0 of node 2: 0 → 1" in (tmp_path / "a.csv").read_text("utf-8")
    assert model.recheck(tmp_path / "a.jsonl", progress=False).lapsed == []
    assert "0" in star([0.1, 1.0, 0.8], 1.85)[0].recheck(tmp_path / "a.jsonl", progress=False).lapsed
    halves = [
        model.explain(node_id=0, proposal={"other_features": {node: {"f0": 1} for node in nodes}})
        for nodes in ("1", "12")
    ]
    assert [each.valid for each in halves] == [False, True]


def test_what_cannot_be_done_is_refused_by_name():
    model = star([0.1, 1.0, 0.9], 1.85)[0]
    for ask, fields, message in (
        (model.explain, {"constraints": NEIGHBOURS, "method": "nearest"}, "only a node's own features"),
        (model.explain, {"constraints": {"nodes": [99]}}, "no node '99'"),
        (model.explain, {"min_rank": 2}, "for a model of pairs"),
        (model.classify, {"other_features": {0: {"f0": 1}}}, "the subject itself"),
        (model.classify, {"other_features": {1: {"f0": 7}}}, "0 or 1"),
        (model.letter, {"constraints": NEIGHBOURS, "target_class": 1}, "its own features"),
        (explained("to_hetero").classify, {"other_features": {"user/0": {"f0": 1}}}, "of another type"),
    ):
        with pytest.raises(InvalidRequestError, match=message):
            ask(node_id=0, **fields)
    with pytest.raises(InvalidRequestError, match=r"scores nodes\. Give 'node_id' or 'draft'"):
        model.classify(pair=(0, 1))
    with pytest.raises(InvalidRequestError, match="what each node can do itself"):
        model.audit("f0", 1, request={"constraints": NEIGHBOURS})
    with pytest.raises(ContradictoryConstraintsError, match="bar that value"):
        model.explain(
            node_id=0, constraints={"immutable": ["f0"]}, proposal={"other_features": {1: {"f0": 1}}}
        )
    assert "No neighbour" in model.explain(node_id=5, constraints=NEIGHBOURS).detail


@pytest.mark.parametrize(
    "name", ["one-way weights", "counted", "edge types", "sparse transform", "labels", "value"]
)
def test_users_set_ups_follow_the_neighbours_changes(name):
    model, changed = explained(name), 0
    for node in range(5):
        request = {"node_id": node, "label": 1} if name == "labels" else {"node_id": node}
        goal = {"min_value": model.classify(**request).value + 0.1} if name == "value" else {}
        answer = model.explain(**request, **goal, constraints=NEIGHBOURS | {"max_changes": 3})
        for field, value in judged(name, request, answer.model_dump())[1].items():
            assert dict(answer.counterfactual)[field] == pytest.approx(value, abs=1e-4)
        changed += answer.valid
    assert changed


def test_a_neighbour_keeps_the_formulas_the_rules_and_the_ranges():
    graph = applicants()
    names, x = [feature.name for feature in graph.features], torch.tensor(graph.x)
    data = Data(x, to_undirected(torch.tensor([[0, 0, 0], [21, 22, 23]])))
    worth = torch.tensor([{"instalment": -0.01, "years": 0.2}.get(name, 0.0) for name in names]).double()

    def call(module, data):
        return module(data.x @ worth[:, None], data.edge_index) - (x[21:24] @ worth).sum() - 3

    profile = {key: PROFILE[key] for key in ("features", "rules")}
    model = NodeModel.from_pyg(
        SimpleConv(), data, call=call, feature_names=names, profile=profile, output="logits"
    )
    answer = model.explain(node_id=0, constraints=NEIGHBOURS | {"ranges": {"years": [12, 15]}})
    assert answer.valid
    assert all(obeys(dict(zip(names, row, strict=True))) for row in answer.apply(data).x[21:24].tolist())
    assert all(12 <= change.after <= 15 for change in answer.changes if change.feature == "years")
    assert "instalment" in [change.feature for change in answer.changes]


@pytest.mark.parametrize("classifier", ["flow", "gcn"])
def test_survival_counts_the_other_nodes_changes(twin_store, classifier):
    bundle = Store(twin_store).open("flags")
    model, twins = NodeModel(bundle, "cpu"), [Judge.of_bundle(bundle.path, twin) for twin in range(8)]
    requests = [{"node_id": node, "classifier": classifier} for node in twins[0].ids[1:6]]
    limits = NEIGHBOURS if classifier == "gcn" else {"nodes": twins[0].ids[:40]}
    requests = [request | {"other_features": {twins[0].ids[0]: {"score": 0}}} for request in requests]
    answers = [model.explain(**request, constraints=limits).model_dump() for request in requests]
    assert any(answer["valid"] for answer in answers)
    for request, answer in zip(requests, answers, strict=True):
        if answer["valid"]:
            assert answer["summary"]["survival"] == pytest.approx(
                survival(twins, request, answer, answer), abs=0.02
            )
