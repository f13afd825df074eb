"""A user's own retrainings give answers their survival, as plain PyG judges it."""

import pytest
import torch
from scipy import stats
from torch_geometric.data import Data
from torch_geometric.nn.models import GraphSAGE

from counterflow import NodeModel, Store
from counterflow.errors import InvalidRequestError, OwnModelError
from tests.judge import Judge, survival
from tests.own_models import NOT_LOCAL, fitted, numbers

DATA = numbers(nodes=45, links=60)
SHAPE = {"in_channels": 5, "hidden_channels": 8, "num_layers": 2, "out_channels": 3}


def trained(seed, **shape):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        module = GraphSAGE(**SHAPE | shape)
    optimiser = torch.optim.Adam(module.parameters(), 0.03)
    for _ in range(30):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(module(DATA.x, DATA.edge_index), DATA.y).backward()
        optimiser.step()
    return module.eval()


@pytest.fixture(scope="module")
def modules():
    return [trained(seed) for seed in range(5)]


@pytest.fixture(scope="module")
def model(modules):
    return NodeModel.from_pyg(modules[0], DATA, twins=modules[1:])


@pytest.mark.parametrize("least", [None, 0.8])
@pytest.mark.parametrize(
    "asked",
    [
        {"node_id": "4"},
        {"node_id": "4", "method": "mixed"},
        {"draft": {"features": {f"f{j}": 0.1 for j in range(5)}, "links": ["4"]}},
    ],
    ids=["features", "mixed", "draft"],
)
def test_survival_is_what_the_twins_say_in_plain_pyg(modules, model, asked, least):
    reply = model.explain(**asked, min_survival=least).model_dump()
    expected = survival([Judge.of_module(twin, DATA) for twin in modules[1:]], asked, reply, reply)
    assert (reply["status"], reply["summary"]["survival"]) == ("found", pytest.approx(expected, abs=1e-3))
    assert reply["summary"]["survival"] >= (least or 0)


def test_a_twin_may_look_further_than_the_model(modules):
    deep = [trained(seed, num_layers=3) for seed in (1, 2)]
    reply = NodeModel.from_pyg(modules[0], DATA, twins=deep).explain(node_id="4").model_dump()
    expected = survival([Judge.of_module(twin, DATA) for twin in deep], {"node_id": "4"}, reply, reply)
    assert reply["summary"]["survival"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("width", [0.05, 1.0])
def test_a_range_s_survival_is_the_chance_between_its_ends(width):
    module, *twins = (trained(seed) for seed in range(5))
    data, call = Data(DATA.x, DATA.edge_index), lambda m, d: m(d.x, d.edge_index)[:, :1]
    model = NodeModel.from_pyg(module, data, call=call, task="value", twins=twins)
    low = model.classify(node_id="4").value + 0.5
    asked = {"node_id": "4", "min_value": low, "max_value": low + width}
    answer = model.explain(**asked)
    values = torch.stack([call(twin, answer.apply(data))[4, 0] for twin in twins]).detach()
    ends = stats.t.cdf([low, low + width], 3, values.mean(), values.std() * 1.25**0.5)
    assert (answer.valid, answer.summary.survival) == (True, pytest.approx(ends[1] - ends[0], abs=1e-3))
    assert "Its survival is" in model.explain(**asked, min_survival=0.95).detail


def test_twins_are_published_with_the_model(model, tmp_path):
    ref = model.publish(tmp_path, "mine", factory=GraphSAGE, arguments=SHAPE)
    served = NodeModel(Store(tmp_path).open(ref), "cpu")
    ours, theirs = (each.explain(node_id="4", min_survival=0.8).summary.survival for each in (served, model))
    assert ours == pytest.approx(theirs, abs=1e-4)


def test_what_cannot_be_a_retraining_is_refused(modules):
    for twins, said in (
        (modules[1:2], "at least 2"),
        (modules[1], "Give a list of modules"),
        (modules[:2], "Twin 1 gives the very scores of the model"),
        ([modules[1], modules[1]], "Twin 2 gives the very scores of twin 1"),
        ([modules[1], fitted(NOT_LOCAL["pooled"], DATA)], "Twin 2 cannot stand.*distant nodes"),
        ([modules[1], trained(2, out_channels=4)], "Twin 2 cannot stand.*same outputs"),
    ):
        with pytest.raises(OwnModelError, match=said):
            NodeModel.from_pyg(modules[0], DATA, twins=twins)
    with pytest.raises(InvalidRequestError, match="as 'twins'"):
        NodeModel.from_pyg(modules[0], DATA).explain(node_id="4", min_survival=0.5)
