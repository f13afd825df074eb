import copy
from functools import cache

import numpy as np
import pytest
import torch
from sklearn.tree import DecisionTreeClassifier
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import APPNP
from torch_geometric.utils import to_undirected

from counterflow.errors import InvalidDataError, InvalidRequestError, OwnModelError
from counterflow.node_model import NodeModel
from counterflow.queries import ClassifyQuery, CounterfactualQuery
from tests.graphs import random_graph
from tests.own_models import LOCAL, NOT_LOCAL, Blind, as_data, fitted, numbers, probabilities
from training.pipeline import Recipe, train

DATA = numbers()


@cache
def local(name):
    module = fitted(LOCAL[name][0], DATA)
    return module, NodeModel.from_pyg(module, DATA, confirm=False)


def explain(model, node=4, **fields):
    return model.explain(CounterfactualQuery(node_id=node, **fields))


def assert_true_of(module, data, answer, node):
    expected = probabilities(module, answer.apply(data), node)
    assert list(answer.counterfactual.probabilities.values()) == pytest.approx(expected, abs=2e-4)
    assert answer.valid == (np.argmax(expected) == int(answer.target_class))


@pytest.mark.parametrize("name", LOCAL)
def test_answers_hold_in_plain_pyg_on_the_whole_graph(name):
    module, model = local(name)
    assert model.card().classifiers[0].hops == LOCAL[name][1]
    answers = []
    for node, method in zip(
        (0, 4, 89, 17, 30), ("sparse", "nearest", "wachter", "links", "mixed"), strict=True
    ):
        answers.append(answer := explain(model, node, method=method, constraints={"max_changes": 4}))
        assert_true_of(module, DATA, answer, node)
        assert (answer.classifier, answer.summary.plausibility, answer.summary.survival) == (
            "own",
            None,
            None,
        )
    assert any(answer.valid for answer in answers)
    draft = {"features": {"f0": 1.0}, "links": ["0", "5"]}
    what_if = [{"source": 5, "target": 89, "action": "add"}]
    answer = explain(model, None, draft=draft, link_changes=what_if, constraints={"mutable": ["f0", "f1"]})
    assert_true_of(module, DATA, answer, DATA.num_nodes)


@pytest.mark.parametrize("name", ["gcn", "gin"])
def test_one_way_links_repeated_links_and_self_loops_reach_the_model_as_they_are(name):
    links = DATA.edge_index
    loops = torch.arange(0, 90, 3).repeat(2, 1)
    data = Data(x=DATA.x, y=DATA.y, edge_index=torch.cat([links[:, :150], links[:, 10:40], loops], 1))
    module = fitted(LOCAL[name][0], data)
    model = NodeModel.from_pyg(module, data, confirm=False)
    assert model.card().classifiers[0].hops == LOCAL[name][1]
    for node in range(0, 90, 21):
        for fields in ({}, {"method": "links", "constraints": {"links": {"add": False, "scope": "nearby"}}}):
            assert_true_of(module, data, explain(model, node, **fields), node)


@pytest.mark.parametrize("name", NOT_LOCAL)
def test_a_model_that_is_not_local_is_answered_on_the_whole_graph(name):
    module = fitted(NOT_LOCAL[name], DATA)
    with pytest.warns(UserWarning, match="not local"):
        model = NodeModel.from_pyg(module, DATA, confirm=False)
    assert model.card().classifiers[0].hops is None
    answers = [explain(model, node) for node in range(5)]
    for node, answer in enumerate(answers):
        assert_true_of(module, DATA, answer, node)
    assert any(answer.valid for answer in answers)


def test_pooling_is_noticed_even_where_a_piece_is_the_whole_graph():
    ring = to_undirected(torch.stack([torch.arange(8), torch.arange(1, 9) % 8]))
    with pytest.warns(UserWarning, match="not local"):
        NodeModel.from_pyg(NOT_LOCAL["pooled"](5, 3), Data(DATA.x[:8], ring))


def test_hops_that_weigh_very_little_still_count():
    path, spread = to_undirected(torch.stack([torch.arange(89), torch.arange(1, 90)])), APPNP(K=10, alpha=0.6)
    assert NodeModel.from_pyg(spread, Data(DATA.x, path)).card().classifiers[0].hops == 10


def test_confirming_catches_what_the_sample_missed():
    class Treacherous(Blind):
        def forward(self, x, edge_index):
            return self.inner(x) + (x[:, :1] == 9.0) * torch.tensor([50.0 * (len(x) >= 90), 0, 0])

    module = fitted(lambda *shape: Treacherous(nn.Linear(*shape)), DATA)
    query = ClassifyQuery(node_id=4, features={"f0": 9.0})
    trusting, careful = (NodeModel.from_pyg(module, DATA, confirm=confirm) for confirm in (False, None))
    assert trusting.classify(query).probabilities["0"] < 0.999 < careful.classify(query).probabilities["0"]
    with pytest.warns(UserWarning, match="whole graph from now on"):
        answer = explain(careful, features=query.features, constraints={"immutable": ["f0"]})
    assert (answer.original.predicted_class, answer.valid) == ("0", False)


def test_the_module_and_the_data_are_left_as_they_were():
    module = fitted(LOCAL["skipping"][0], DATA).train()
    state, data = copy.deepcopy(module.state_dict()), DATA.clone()
    gradients = [each.grad.clone() for each in module.parameters()]
    random_state = torch.get_rng_state()
    explain(NodeModel.from_pyg(module, DATA), method="wachter").apply(DATA)
    assert module.training
    assert all(each.requires_grad for each in module.parameters())
    torch.testing.assert_close(module.state_dict(), state, rtol=0, atol=0)
    torch.testing.assert_close([each.grad for each in module.parameters()], gradients, rtol=0, atol=0)
    torch.testing.assert_close(DATA.to_dict(), data.to_dict(), rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.filterwarnings("ignore:`torch.jit.script`")
def test_a_scripted_module_is_explained_even_in_inference_mode():
    module = torch.jit.script(fitted(LOCAL["mlp"][0], DATA))
    with torch.inference_mode():
        answer = explain(NodeModel.from_pyg(module, DATA), method="wachter")
    assert answer.valid
    assert_true_of(module, DATA, answer, 4)


def test_a_tree_has_no_gradient_and_is_explained_all_the_same():
    tree = DecisionTreeClassifier(max_depth=4, random_state=0).fit(DATA.x.numpy(), DATA.y.numpy())
    model = NodeModel.from_pyg(lambda x, _: torch.from_numpy(tree.predict_proba(x.numpy())), DATA)
    for method in ("sparse", "nearest"):
        answers = [explain(model, node, method=method) for node in range(8)]
        assert sum(answer.valid for answer in answers) >= 7
        for node, answer in enumerate(answers):
            predicted = tree.predict(answer.apply(DATA).x[[node]].numpy())[0]
            assert answer.valid == (predicted == int(answer.target_class))
    with pytest.raises(InvalidRequestError, match="'wachter' needs gradients"):
        explain(model, method="wachter")


@pytest.mark.parametrize("finish", [lambda out: out, torch.sigmoid, lambda out: out[:, 0]])
def test_one_output_is_the_second_of_two_classes(finish):
    torch.manual_seed(0)
    layer = nn.Linear(5, 1)
    model = NodeModel.from_pyg(lambda x, _: finish(layer(x)), DATA, classes=["no", "yes"])
    chance = model.classify(ClassifyQuery(node_id=3)).probabilities["yes"]
    assert chance == pytest.approx(layer(DATA.x[3]).sigmoid().item(), abs=1e-5)


def test_names_kinds_and_a_profile_shape_the_answer():
    names = ["<b>age</b>", "$a$", "c", "d", "e"]
    profile = {"features": {"c": {"direction": "none"}, "d": {"step": 0.5}, names[0]: {"protected": False}}}
    data = DATA.clone()
    data.x[:, 0] = (data.x[:, 0] * 3).abs().round()
    module = fitted(LOCAL["sage"][0], data)
    options = {
        "ids": [f"n{i}" for i in range(90)],
        "classes": "xyz",
        "feature_names": names,
        "profile": profile,
    }
    model = NodeModel.from_pyg(module, data, kinds={"<b>age</b>": "weight"}, **options)
    assert [feature.kind for feature in model.card().features[:2]] == ["weight", "continuous"]
    ranges = {name: [40.0, 41.0] for name in names[:2]} | {"d": [5.2, 5.7]}
    answer = explain(model, "n4", target_class=np.int64(2), constraints={"ranges": ranges})
    changed = answer.apply(data).x[4]
    assert (answer.target_class, changed[2], changed[3]) == ("z", data.x[4, 2], 5.5)
    assert answer.to_frame().set_index("feature").after.to_dict() == {
        c.feature: c.after for c in answer.changes
    }
    assert "&lt;b&gt;age" in answer._repr_html_()
    assert "<b>age" not in answer._repr_html_()
    ax = answer.plot()
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_yticklabels()] == [c.feature for c in answer.changes]


@pytest.mark.parametrize("number", [np.int64, np.uint8, torch.tensor, lambda n: torch.tensor([n])])
def test_numpy_and_tensor_integers_name_nodes_and_classes(number):
    model = local("gcn")[1]
    answer = explain(model, number(7), target_class=number(2))
    assert (answer.node_id, answer.target_class) == ("7", "2")
    assert model.explain_many(torch.tensor([7, 3]), progress=False)["node_id"].to_pylist() == ["7", "3"]


@pytest.mark.parametrize(
    ("module", "options", "error", "words"),
    [
        (lambda x, _: 1 / 0, {}, OwnModelError, "raised ZeroDivisionError"),
        (lambda x, _: (x, x), {}, OwnModelError, "returned a tuple"),
        (lambda x, _: x.mean(0), {}, OwnModelError, r"shape \(5,\) for 90 nodes"),
        (lambda x, _: x.log(), {}, OwnModelError, "NaN"),
        (lambda x, _: nn.functional.dropout(x), {}, OwnModelError, "each time"),
        (lambda x, _: x, {"classes": "ab"}, InvalidDataError, "2 names, but there are 5 outputs"),
        (lambda x, _: x, {"feature_names": "aabcd"}, InvalidDataError, "'a' more than once"),
        (lambda x, _: x, {"kinds": "binary"}, InvalidDataError, "'f0' holds values"),
        (lambda x, _: x, {"profile": {"features": {"f9": {}}}}, InvalidDataError, "features.f9"),
    ],
)
def test_what_cannot_be_explained_is_refused_with_the_cause(module, options, error, words):
    with pytest.raises(error, match=words):
        NodeModel.from_pyg(module, DATA, **options)


def test_a_failure_on_one_query_leaves_the_others_their_answers():
    model = NodeModel.from_pyg(lambda x, _: (x + 50).log(), DATA)
    good, bad = model.answer([ClassifyQuery(node_id=1, features={"f0": value}) for value in (1.0, -60.0)])
    assert (good.node_id, type(bad)) == ("1", OwnModelError)


def test_a_freshly_trained_model_answers_without_a_store():
    graph = random_graph(tuple(local("gcn")[1]._engine.parts.graph.features))
    model = NodeModel(train(graph, Recipe(epochs=5, twins=False), device="cpu"), "cpu")
    answer = explain(model, "n4")
    edited = answer.apply(as_data(graph), ids=graph.ids)
    assert (answer.model, answer.valid) == ("unpublished@0", True)
    assert edited.x[4, int(answer.changes[0].feature[1:])] == pytest.approx(answer.changes[0].after)
