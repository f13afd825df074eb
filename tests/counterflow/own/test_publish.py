"""`publish` and `adopt` serve the very function that the user ran."""

from functools import partial

import pandas as pd
import pytest
import torch
from safetensors.torch import save_file
from torch_geometric.nn import models
from torch_geometric.transforms import ToUndirected

from counterflow import NodeModel, Store
from counterflow.errors import InvalidDataError, OwnModelError
from tests.pyg_setups import explained, setup
from training.adopt import adopt
from training.sources import SourceOptions, load_source

GCN, GAT, SAGE = (f"torch_geometric.nn.models:{name}" for name in ("GCN", "GAT", "GraphSAGE"))
HERE = "tests.pyg_setups"


def shape(inputs=4, outputs=3, **more):
    return {"in_channels": inputs, "hidden_channels": 8, "num_layers": 2, "out_channels": outputs} | more


RECIPES = {
    "counted": (GAT, shape(5, edge_dim=1), {}),
    "edge types": (f"{HERE}:Relational", {}, {}),
    "to_hetero": (f"{HERE}:films", {}, {}),
    "normalised": (GCN, shape(120), {}),
    "value": (SAGE, shape(outputs=1), {"min_value": 5}),
}


@pytest.fixture(autouse=True)
def _trusted(monkeypatch):
    names = ("attributed", "counting", "weighted", "films", "Relational")
    monkeypatch.setenv("COUNTERFLOW_TRUSTED_FACTORIES", ",".join(f"{HERE}:{name}" for name in names))


def said(model, **fields):
    return model.explain(**fields).model_dump(exclude={"model", "timing", "checked_on"})


@pytest.mark.parametrize("name", RECIPES)
def test_a_published_model_answers_as_the_notebook_s(name, tmp_path):
    factory, arguments, goal = RECIPES[name]
    ref = explained(name).publish(tmp_path, "mine", factory=factory, arguments=arguments)
    served = NodeModel(Store(tmp_path).open(ref), "cpu")
    for method in ("sparse", "links"):
        asked = {"node_id": 2, "method": method, "constraints": {"max_changes": 2}} | goal
        assert said(served, **asked) == said(explained(name), **asked)


def test_the_call_and_the_transform_must_be_trusted_too(tmp_path, monkeypatch):
    explained("counted").publish(tmp_path, "mine", factory=models.GAT, arguments=shape(5, edge_dim=1))
    monkeypatch.delenv("COUNTERFLOW_TRUSTED_FACTORIES")
    with pytest.raises(OwnModelError, match=f"not trusted.*'{HERE}:attributed', '{HERE}:counting'"):
        NodeModel(Store(tmp_path).open("mine"))


def stale(data):
    """The same as `counting` on the stored graph, but on no other."""
    made = setup("counted")
    data.x = made.options["transform"](made.data.clone()).x
    return data


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"arguments": shape(5, edge_dim=1, act="tanh")}, "gives other outputs\\."),
        ({"call": f"{HERE}:plain"}, "gives other outputs\\."),
        ({"transform": f"{__name__}:stale"}, "other outputs once the graph is edited"),
        ({"arguments": shape(5)}, "do not fit"),
        ({"factory": lambda: None}, "cannot import the factory.*my_models:NAME"),
        ({"arguments": {"act": torch.relu}}, "must be a JSON object"),
    ],
)
def test_nothing_is_published_that_differs(tmp_path, options, words):
    given = {"factory": GAT, "arguments": shape(5, edge_dim=1)} | options
    with pytest.raises(OwnModelError, match=words):
        explained("counted").publish(tmp_path, "mine", **given)
    assert not Store(tmp_path).versions("mine")


def from_files(folder, name, links, values, factory, arguments, reading, **options):
    made = setup(name)
    nodes = pd.DataFrame(made.data.x.double().numpy(), columns=["f0", "f1", "f2", "f3"])
    nodes.assign(label=made.data.y.view(-1).numpy()).to_csv(folder / "nodes.csv", index_label="id")
    table = {"source": links[0], "target": links[1], "worth": values.double().view(-1)}
    pd.DataFrame(table).to_csv(folder / "edges.csv", index=False)
    save_file(made.module.state_dict(), weights := folder.parent / f"{folder.name}.safetensors")
    graph = load_source(folder, SourceOptions(keep_columns=True, **reading)).graph
    return NodeModel(adopt(graph, factory, weights, arguments=arguments, epochs=1, **options), "cpu")


def test_a_directed_graph_with_ratings_is_adopted_as_the_notebook_has_it(tmp_path):
    data = setup("counted").data
    adopted = partial(
        from_files,
        *(tmp_path, "counted", data.edge_index, data.edge_attr, GAT, shape(5, edge_dim=1)),
        {"edge_attributes": ("worth",)},
        transform=f"{HERE}:counting",
        threshold=0.2,
        desired="1",
    )
    with pytest.raises(InvalidDataError, match=r"in both directions, and .* in one\. Give --directed"):
        adopted()
    with pytest.raises(InvalidDataError, match="listed with different values"):
        adopted(directed=False)
    model, asked = (
        adopted(directed=True),
        {"node_id": 3, "method": "links", "constraints": {"max_changes": 2}},
    )
    ours = explained("counted").explain(**asked)
    assert (model.card().link_attributes, model.card().directed) == (["worth"], True)
    assert model.explain(**asked).counterfactual == ours.counterfactual


def test_weighted_links_that_are_listed_once_go_both_ways(tmp_path):
    data = setup("weights").data
    once = data.edge_index[0] < data.edge_index[1]
    links = data.edge_index[:, once], data.edge_weight[once]
    with pytest.warns(UserWarning, match="listed once, and the model gets it both ways"):
        model = from_files(tmp_path, "weights", *links, GCN, shape(), {"edge_weight": "worth"})
    answer = model.explain(node_id=3, method="mixed")
    true = setup("weights").output(answer.apply(data))[3].softmax(0).tolist()
    assert list(answer.counterfactual.probabilities.values()) == pytest.approx(true, abs=1e-4)


def test_a_regressor_is_adopted(tmp_path):
    data = setup("value").data
    links = data.edge_index, torch.ones(data.num_edges)
    model = from_files(
        tmp_path, "value", *links, SAGE, shape(outputs=1), {"read_classes": False}, task="value"
    )
    assert model.classify(node_id=3).value == pytest.approx(setup("value").output(data)[3].item(), abs=1e-5)


def test_a_transform_s_own_arguments_are_not_dropped(tmp_path):
    made = setup("weights")
    model = NodeModel.from_pyg(made.module, made.data, transform=ToUndirected(reduce="mean"), **made.options)
    with pytest.raises(OwnModelError, match="not what this ToUndirected was made with"):
        model.publish(tmp_path, "mine", factory=GCN, arguments=shape())


class OwnWeights(models.GCN):
    def forward(self, x, edge_index):
        return super().forward(x, edge_index, setup("weights").data.edge_weight)


def test_a_module_with_its_own_weights_gets_the_links_in_the_file_s_order(tmp_path):
    data = setup("weights").data
    with pytest.warns(UserWarning, match="not local"):
        model = from_files(
            tmp_path, "weights", data.edge_index, data.edge_weight, f"{__name__}:OwnWeights", shape(), {}
        )
    true = setup("weights").output(data)[3].softmax(0).tolist()
    assert list(model.classify(node_id=3).probabilities.values()) == pytest.approx(true, abs=1e-5)
