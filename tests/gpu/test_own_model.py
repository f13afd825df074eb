"""A user's module on a GPU gives the CPU's answers, in a notebook and when adopted."""

import copy

import torch
from safetensors.torch import save_file

from counterflow.node_model import NodeModel
from counterflow.queries import CounterfactualQuery
from service.selftest import own_model
from tests.gpu.test_answers import assert_agree
from tests.graphs import assert_same, random_graph
from tests.own_models import LOCAL, NUMBERS, as_data, fitted
from training.adopt import adopt

GRAPH = random_graph(NUMBERS)
DATA = as_data(GRAPH)


def test_a_module_is_run_where_it_lives(cuda):
    module = fitted(LOCAL["sage"][0], DATA)
    there = NodeModel.from_pyg(copy.deepcopy(module).to(cuda), DATA.clone().to(cuda), hops=2)
    assert there.card().device == "cuda:0"
    here = NodeModel.from_pyg(module, DATA, hops=2)
    for method in ("sparse", "links"):
        one, other = (each.explain(CounterfactualQuery(node_id=4, method=method)) for each in (there, here))
        assert_same(one, other)
        assert one.link_changes == other.link_changes


def test_twins_and_the_bulk_call_run_there_too(cuda, monkeypatch):
    monkeypatch.setattr(own_model, "_STEPS", 2)
    monkeypatch.setattr(own_model, "_NODES", 2)
    assert own_model.check_own_model(torch.device(cuda, 0))


def test_an_adopted_model_takes_batches_there(cuda, tmp_path):
    save_file(fitted(LOCAL["sage"][0], DATA).state_dict(), weights := tmp_path / "weights.safetensors")
    shape = {"in_channels": 5, "hidden_channels": 8, "num_layers": 2, "out_channels": 3}
    contents = adopt(
        GRAPH, "torch_geometric.nn.models:GraphSAGE", weights, arguments=shape, epochs=1, device=cuda
    )
    assert_agree(NodeModel(contents, cuda), NodeModel(contents, "cpu"), method="ecinn", w=1)
    assert_agree(NodeModel(contents, cuda), NodeModel(contents, "cpu"), method="sparse")
