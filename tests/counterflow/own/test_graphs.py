"""Models of whole graphs. Answers are put to plain PyG, and their shapes to NetworkX."""

import csv
from collections import Counter
from itertools import combinations

import networkx as nx
import pytest
import torch
from matplotlib import pyplot as plt
from torch_geometric.data import Data
from torch_geometric.nn import GCN
from torch_geometric.utils import to_networkx, to_undirected

from counterflow import GraphModel, NodeModel, Store
from counterflow.answers import Explanation, what_if_of
from counterflow.errors import (
    ContradictoryConstraintsError,
    InvalidDataError,
    InvalidRequestError,
    OwnModelError,
    UnknownGraphError,
    UnknownModelError,
)
from counterflow.models.own.factories import TRUSTED_VARIABLE
from tests import pyg_judge
from tests.subject_setups import (
    GRAPH_SETUPS,
    Pooled,
    changed,
    edited_graph,
    few_of_the_fourth,
    graph_model,
    graph_output,
    graph_setup,
    molecules,
)


def chances(prediction):
    return pytest.approx(list(prediction.probabilities.values()), abs=1e-4)


def kinds_and_degrees(graph):
    kinds = graph.x[:, :5].argmax(1) if graph.x.is_floating_point() else graph.x[:, 0]
    return list(
        zip(kinds.tolist(), graph.edge_index[0].bincount(minlength=len(graph.x)).tolist(), strict=True)
    )


@pytest.mark.parametrize("method", [None, "links", "sparse"])
@pytest.mark.parametrize("name", GRAPH_SETUPS)
def test_answers_hold_in_plain_pyg(name, method):
    (module, graphs, arguments), valid = graph_setup(name), 0
    for place in range(8):
        answer = graph_model(name).explain(graph_id=place, method=method, keep_shape=place % 2 == 0)
        assert graph_output(module, graphs[place], arguments).softmax(0).tolist() == chances(answer.original)
        for edited in (edited_graph(graphs[place], answer), answer.apply(graphs[place])):
            output = graph_output(module, edited, arguments)
            assert output.softmax(0).tolist() == chances(answer.counterfactual)
            assert answer.valid == (str(int(output.argmax())) == answer.target_class)
        assert answer.method == (method or "mixed")
        assert not (answer.changes if method == "links" else method and answer.link_changes)
        valid += answer.valid
    assert valid >= 3


@pytest.mark.parametrize(
    ("name", "cut"), [("plain", "joined"), ("typed", "joined"), ("transform", "plain"), ("leaky", "whole")]
)
def test_variants_are_batched_as_far_as_the_model_allows(name, cut):
    assert graph_model(name)._engine.dispatcher.host.viewers["own"].traits.cut == cut


@pytest.mark.parametrize("name", ["plain", "codes"])
def test_by_default_a_graph_stays_whole_and_its_degrees_usual(name):
    graphs, broken = graph_setup(name)[1], 0
    counts = Counter(each for graph in graphs for each in kinds_and_degrees(graph))
    totals = Counter(kind for graph in graphs for kind, _ in kinds_and_degrees(graph))

    def keeps_shape(graph, answer):
        edited = edited_graph(graph, answer)
        new = (
            after
            for before, after in zip(*map(kinds_and_degrees, (graph, edited)), strict=True)
            if before != after
        )
        whole = nx.is_connected(to_networkx(edited, to_undirected=True))
        return whole and all(counts[each] >= 0.01 * totals[each[0]] for each in new)

    for place in range(20):
        assert keeps_shape(graphs[place], graph_model(name).explain(graph_id=place))
        broken += not keeps_shape(graphs[place], graph_model(name).explain(graph_id=place, keep_shape=False))
    assert broken


def test_minimal_is_claimed_only_where_no_smaller_set_of_bonds_will_do():
    (module, graphs, _), proved = graph_setup("plain"), 0
    second = sum(graph.edge_attr[:, 1].sum() for graph in graphs) > sum(
        g.edge_attr[:, 0].sum() for g in graphs
    )
    new = {"edge_attr0": float(not second), "edge_attr1": float(second)}
    for place in range(0, 60, 5):
        graph, query = graphs[place], {"method": "links", "keep_shape": False, "min_probability": 0.6}
        answer = graph_model("plain").explain(graph_id=place, **query)
        if answer.summary.minimal and len(answer.link_changes) > 1:
            proved += 1
            bonds = graph.edge_index.T.tolist()
            edits = [
                {
                    "source": a,
                    "target": b,
                    "action": "remove" if [a, b] in bonds else "add",
                    "attributes": new,
                }
                for a, b in combinations(range(5), 2)
            ]
            for chosen in combinations(edits, len(answer.link_changes) - 1):
                edited = pyg_judge.edited(graph, {"link_changes": list(chosen)}, mirrors={None: None})
                assert graph_output(module, edited).softmax(0)[int(answer.target_class)] < 0.601
    assert proved


def test_possible_is_true_of_every_answer_and_its_errors_are_named():
    module, graphs, _ = graph_setup("plain")
    model, ruled_out = GraphModel.from_pyg(module, graphs, possible=few_of_the_fourth, keep_shape=False), 0
    for place in (place for place in range(30) if few_of_the_fourth(graphs[place])):
        answer = model.explain(graph_id=place, alternatives=1)
        assert all(
            few_of_the_fourth(answer.apply(graphs[place], alternative=n))
            for n in (None, *range(len(answer.alternatives)))
        )
        ruled_out += not few_of_the_fourth(
            edited_graph(graphs[place], graph_model("plain").explain(graph_id=place, keep_shape=False))
        )
    assert ruled_out
    miss = GraphModel.from_pyg(module, graphs, possible=lambda graph: False).explain(graph_id=0)
    assert (miss.status, miss.changes, miss.link_changes) == ("not_found", [], [])
    assert "'possible'" in miss.detail
    with pytest.raises(OwnModelError, match="'possible' raised KeyError"):
        GraphModel.from_pyg(module, graphs, possible=lambda graph: graph["nothing"]).explain(graph_id=0)


@pytest.mark.parametrize("name", ["plain", "codes", "typed"])
def test_an_inline_graph_is_answered_as_the_stored_one_is(name):
    model, graph = graph_model(name), graph_setup(name)[1][7]
    stored, inline = model.explain(graph_id=7), model.explain(graph=graph)
    assert (inline.graph_id, inline.subject) == (None, "graph")
    assert (inline.changes, inline.link_changes, inline.counterfactual) == (
        stored.changes,
        stored.link_changes,
        stored.counterfactual,
    )
    served = Explanation.model_validate_json(stored.model_dump_json())
    assert str(served.apply(graph).to_dict()) == str(stored.apply(graph).to_dict())


def inline(**fields):
    graph = molecules()[0]
    return {key: graph[key].tolist() for key in ("x", "edge_index", "edge_attr", "heat")} | fields


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"graph": inline(x=[[1, 0]] * 5)}, r"'x' has the shape \(5, 2\), and the model takes \(any, 5\)"),
        ({"graph": inline(x=[[1, 0], [1]])}, "must be finite numbers"),
        ({"graph": inline(x=[["a"] * 5] * 5)}, "must be finite numbers"),
        ({"graph": inline(x=[[1, 1, 0, 0, 0]] * 5)}, "not one-hot"),
        ({"graph": inline(x=[[1, 0, 0, 0, 0]] * 1_001)}, "limits are 1,000"),
        ({"graph": inline(heat=None)}, "lacks 'heat'. The model takes"),
        ({"graph": inline(edge_atr=[])}, "Did you mean 'edge_attr'"),
        ({"graph": inline(edge_attr=[[1, 0]])}, "1 rows, for 10 links"),
        ({"graph": inline(edge_index=[[0], [1]], edge_attr=[[1, 0]])}, "lacks its reverse"),
        ({"graph": inline(edge_index=[[0, 9], [9, 0]], edge_attr=[[1, 0]] * 2)}, "names node 9"),
        ({"graph": inline(edge_index=[[0.5], [1]], edge_attr=[[1, 0]])}, "int64 cannot"),
        ({"node_id": 1}, "scores whole graphs. Give 'graph_id', such as '0'"),
        ({"pair": (1, 2)}, "scores whole graphs"),
        ({"graph_id": 0, "features": {"x": "f1"}}, "other_features"),
        ({"graph_id": 0, "min_rank": 2}, "for a model of pairs"),
        ({"graph_id": 0, "method": "nearest"}, "needs a model of nodes"),
        ({"graph_id": 0, "reasons": True}, "for a model of nodes"),
        ({"graph_id": 0, "constraints": {"nodes": "neighbours"}}, "has no neighbours"),
        ({"graph_id": 0, "constraints": {"nodes": [77]}}, "no node '77'"),
    ],
)
def test_a_request_that_does_not_suit_the_model_says_what_it_takes(fields, message):
    with pytest.raises(InvalidRequestError, match=message):
        graph_model("plain").explain(**fields)


def test_a_lone_atom_and_an_unknown_id():
    atom = inline(x=[[1, 0, 0, 0, 0]], edge_index=[[], []], edge_attr=[])
    data = changed(
        molecules()[0], x=torch.eye(5)[:1], edge_index=torch.empty(2, 0).long(), edge_attr=torch.empty(0, 2)
    )
    assert graph_output(graph_setup("plain")[0], data).softmax(0).tolist() == chances(
        graph_model("plain").explain(graph=atom).original
    )
    with pytest.raises(UnknownGraphError, match="no graph '60'"):
        graph_model("plain").classify(graph_id=60)


def test_constraints_what_ifs_and_proposals_are_obeyed():
    model, (module, graphs, _) = graph_model("plain"), graph_setup("plain")
    limits = {
        "nodes": [0, 1, 2],
        "allowed": {"x": ["f0", "f4"]},
        "links": {"keep": [0], "add": False},
        "max_changes": 3,
    }
    given, changes = {"other_features": {"3": {"x": "f2"}}, "keep_shape": False}, 0
    for place in range(12):
        answer = model.explain(graph_id=place, constraints=limits, **given)
        assert len(answer.changes) + len(answer.link_changes) <= 3
        assert all(each.node_id in "012" and each.after in ("f0", "f4") for each in answer.changes)
        assert all(
            edit.action == "remove" and "0" not in (edit.source, edit.target) for edit in answer.link_changes
        )
        supposed = graphs[place].clone()
        supposed.x[3] = torch.eye(5)[2]
        assert graph_output(module, edited_graph(supposed, answer)).softmax(0).tolist() == chances(
            answer.counterfactual
        )
        proposal = {
            "other_features": what_if_of(answer).other_features or {},
            "link_changes": answer.link_changes,
        }
        judged = model.explain(graph_id=place, proposal=proposal, **given)
        assert (judged.valid, judged.counterfactual) == (answer.valid, answer.counterfactual)
        changes += len(answer.changes)
    assert changes
    cut = [
        {"source": 0, "target": int(b), "action": "remove"}
        for b in graphs[0].edge_index[1, graphs[0].edge_index[0] == 0]
    ]
    with pytest.raises(ContradictoryConstraintsError, match="splits the graph"):
        model.explain(graph_id=0, proposal={"link_changes": cut})


def test_a_value_is_brought_into_a_narrow_range():
    torch.manual_seed(0)
    module, graphs = Pooled(6, 1).eval(), graph_setup("numbers")[1]
    model = GraphModel.from_pyg(module, graphs, task="value")
    for place in range(4):
        now = float(graph_output(module, graphs[place]))
        answer = model.explain(graph_id=place, min_value=now + 0.05, max_value=now + 0.06)
        assert answer.valid
        assert now + 0.05 <= graph_output(module, edited_graph(graphs[place], answer)) <= now + 0.06


def test_the_table_the_report_and_a_recheck_agree_with_single_answers(tmp_path):
    model = graph_model("plain")
    answers = [model.explain(graph_id=place, target_class=1) for place in range(8)]
    for row, answer in zip(
        model.explain_many(range(8), target_class=1, progress=False).to_pylist(), answers, strict=True
    ):
        assert (row["graph_id"], row["status"], row["minimal"]) == (
            answer.graph_id,
            answer.status,
            answer.summary.minimal,
        )
        assert [(c["node_id"], c["category_after"]) for c in row["changes"]] == [
            (c.node_id, c.after) for c in answer.changes
        ]
        assert [e["target"] for e in row["link_changes"]] == [e.target for e in answer.link_changes]
    for name in ("a.jsonl", "a.csv"):
        statuses = model.report(tmp_path / name, 1, predicted=0, label=1, progress=False)
    with (tmp_path / "a.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert {(int(row["graph_id"]) % 2, row["predicted_class"]) for row in rows} == {(1, "0")}
    assert any("x of node" in row["changes"] for row in rows)
    assert model.recheck(tmp_path / "a.jsonl", progress=False).holding == statuses["found"]

    other, graphs, _ = graph_setup("plain", seed=1)
    saved = [
        each
        for each in map(Explanation.model_validate_json, (tmp_path / "a.jsonl").read_text().splitlines())
        if each.valid
    ]
    lapsed = [
        a.graph_id
        for a in saved
        if int(a.graph_id) >= 50
        or graph_output(other, edited_graph(graphs[int(a.graph_id)], a)).argmax() == 0
    ]
    assert (
        lapsed
        == GraphModel.from_pyg(other, graphs[:50]).recheck(tmp_path / "a.jsonl", progress=False).lapsed
        != []
    )


@pytest.mark.parametrize("name", ["plain", "typed"])
def test_a_published_model_answers_the_same(name, tmp_path, monkeypatch):
    module, graphs, _ = graph_setup(name)
    test = few_of_the_fourth if name == "plain" else None
    model = GraphModel.from_pyg(
        module, graphs, possible=test, twins=[graph_setup(name, seed)[0] for seed in (1, 2)]
    )
    model.publish(tmp_path, "m", factory=type(module))
    monkeypatch.setenv(TRUSTED_VARIABLE, f"tests.subject_setups:{type(module).__name__}")
    if test:
        with pytest.raises(OwnModelError, match=r"not trusted.*few_of_the_fourth"):
            GraphModel(Store(tmp_path).open("m"))
        monkeypatch.setenv(
            TRUSTED_VARIABLE, "tests.subject_setups:Pooled,tests.subject_setups:few_of_the_fourth"
        )
    opened = GraphModel(Store(tmp_path).open("m"), "cpu")
    for place in range(5):
        ours, theirs = (
            each.explain(graph_id=place).model_dump(exclude={"model", "timing"}) for each in (model, opened)
        )
        assert ours == theirs
        assert (ours["summary"]["survival"] is not None) == ours["valid"]
    assert opened.graphs(limit=60).graphs == model.graphs(limit=60).graphs
    with pytest.raises(UnknownModelError, match="Open it with GraphModel"):
        NodeModel(Store(tmp_path).open("m"))


def test_the_plot_has_the_graph_before_and_after():
    model = GraphModel.from_pyg(*graph_setup("plain")[:2], feature_names=["H", "F", "O", "N", "C"])
    answer = next(a for a in (model.explain(graph_id=place) for place in range(20)) if a.changes)
    graph = molecules()[int(answer.graph_id)]
    before, after = answer.plot().figure.axes
    for ax, data in ((before, graph), (after, answer.apply(graph))):
        assert [text.get_text() for text in ax.texts if text.get_text()] == [
            "HFONC"[k] for k in data.x.argmax(1)
        ]
        assert sum(not text.get_text() for text in ax.texts) == data.num_edges // 2
    plt.close("all")


def test_a_set_up_that_cannot_be_explained_is_refused_by_name():
    module, graphs, _ = graph_setup("plain")
    with pytest.raises(InvalidDataError, match="Give a list"):
        GraphModel.from_pyg(module, graphs[0])
    with pytest.raises(InvalidDataError, match="graphs 0 and 1 has 'extra'"):
        GraphModel.from_pyg(module, [graphs[0], changed(graphs[1], extra=torch.ones(1))])
    with pytest.raises(OwnModelError, match=r"for 7 graphs.*NodeModel explains"):
        GraphModel.from_pyg(GCN(5, 4, 1), [Data(g.x, to_undirected(g.edge_index)) for g in graphs])


def test_a_recheck_asks_possible(tmp_path):
    module, graphs, _ = graph_setup("plain")
    found = graph_model("plain").report(path := tmp_path / "answers.jsonl", 1, progress=False)["found"]
    strict = GraphModel.from_pyg(module, graphs, possible=lambda graph: False).recheck(path, progress=False)
    assert len(strict.lapsed) == found > 0
    assert set(strict.reasons.values()) == {"This version's 'possible' rejects the edited graph."}
