"""The ways in which a search spares a user's module work must not change what is true."""

from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import GATConv, GCNConv, GraphNorm
from torch_geometric.transforms import NormalizeFeatures
from torch_geometric.utils import to_undirected

from counterflow.models.own import runner
from counterflow.models.own.first_layer import FirstLayer
from counterflow.node_model import NodeModel
from counterflow.queries import CounterfactualQuery
from tests.own_models import fitted, probabilities
from tests.pyg_setups import explained

SIZE, WIDTH = 150, 60
CALLS = []


def words():
    rng = np.random.default_rng(0)
    y = np.arange(SIZE) % 3
    x = rng.random((SIZE, WIDTH)) < np.where(np.arange(WIDTH) % 3 == y[:, None], 0.35, 0.05)
    links = torch.stack([torch.arange(SIZE), (torch.arange(SIZE) + 3) % SIZE])
    return Data(torch.from_numpy(x).float(), to_undirected(links), y=torch.from_numpy(y))


DATA = words()


class Net(nn.Module):
    def __init__(self, conv=GCNConv, norm=False):
        super().__init__()
        self.first, self.second = conv(WIDTH, 8), conv(8, 3)
        self.norm = GraphNorm(8) if norm else nn.Identity()

    def forward(self, x, edge_index):
        CALLS.append(len(x))
        return self.second(self.norm(self.first(x, edge_index)).relu(), edge_index)


def net(*options):
    return fitted(lambda *_: Net(*options), DATA)


def margin(module, x, node, target):
    logits = module(x, DATA.edge_index)[node]
    return logits[target] - logits[torch.arange(3) != target].max()


def one_by_one(module, node, target):
    """Count the flips of a plain search that takes a gradient for each."""
    x, free = DATA.x.clone(), torch.ones(WIDTH)
    while (reached := margin(module, x.requires_grad_(), node, target)) <= 0:
        gains = torch.autograd.grad(reached, x)[0][node] * (1 - 2 * x[node].detach())
        x, word = x.detach(), gains.masked_fill(free == 0, -torch.inf).argmax()
        assert free[word]
        x[node, word], free[word] = 1 - x[node, word], 0
    return int(WIDTH - free.sum())


@pytest.mark.parametrize("conv", [GCNConv, GATConv])
def test_strides_need_no_more_edits_than_single_steps_and_none_can_be_dropped(conv):
    module = net(conv)
    model, nodes = NodeModel.from_pyg(module, DATA), range(0, SIZE, 19)
    answers = [model.explain(node_id=node) for node in nodes]
    found = [(node, int(a.target_class), a) for node, a in zip(nodes, answers, strict=True) if a.valid]
    assert len(found) > len(answers) / 2
    edits = sum(len(answer.changes) for *_, answer in found)
    assert 3 * len(found) < edits <= sum(one_by_one(module, node, target) for node, target, _ in found)
    for node, target, answer in found:
        x = answer.apply(DATA).x
        assert margin(module, x, node, target) > 0
        for word in (x != DATA.x).nonzero()[:, 1]:
            undone = x.clone()
            undone[node, word] = DATA.x[node, word]
            assert margin(module, undone, node, target) < 0.004  # The search's own least margin.


def test_the_bulk_call_shares_passes_and_gives_the_single_answers():
    module = net()
    model, nodes = NodeModel.from_pyg(module, DATA), [0, 3, 6, 0, 40, 41, 42, 43, 80, 100, 120, 140]
    CALLS.clear()
    singles, alone = [model.explain(node_id=node) for node in nodes], len(CALLS)
    CALLS.clear()
    rows = model.explain_many(nodes, progress=False).to_pylist()
    assert len(CALLS) < alone / 3
    for node, row, single in zip(nodes, rows, singles, strict=True):
        assert {each["feature"] for each in row["changes"]} == {each.feature for each in single.changes}
        assert row["valid"] == single.valid
        truth = probabilities(module, single.apply(DATA), node)[int(single.target_class)]
        assert row["probability_after"] == pytest.approx(truth, abs=1e-4)


@pytest.mark.parametrize("name", ["both directions", "counted"])
def test_subjects_with_a_subgraph_for_each_candidate_get_the_single_answers_in_bulk(name):
    model, nodes = explained(name), [0, 5, 10, 15]
    for node, row in zip(nodes, model.explain_many(nodes, progress=False).to_pylist(), strict=True):
        single = model.explain(node_id=node)
        assert row["valid"] == single.valid
        assert {each["feature"]: each["after"] for each in row["changes"]} == pytest.approx(
            {each.feature: each.after for each in single.changes}, abs=1e-3
        )


@pytest.fixture
def shifted():
    """`NormalizeFeatures` subtracts the least of all values, so a negative one is felt by every node."""
    transform = NormalizeFeatures()
    module = fitted(lambda *_: Net(), transform(DATA.clone()), steps=30)

    def truth(x, node):
        return probabilities(module, transform(Data(x, DATA.edge_index)), node)

    return partial(NodeModel.from_pyg, module, DATA, transform=transform, kinds="continuous", hops=2), truth


@pytest.mark.filterwarnings("ignore:The model answered differently")
def test_an_answer_that_every_node_feels_is_kept_out_of_the_others_scores(shifted):
    (make, truth), nodes = shifted, [0, 41]
    constraints = {"mutable": ["f0", "f1", "f4", "f7"], "ranges": {"f0": [-1, 1]}}
    rows = make().explain_many(nodes, target_class=1, constraints=constraints, progress=False).to_pylist()
    assert sorted(any(each["after"] < 0 for each in row["changes"]) for row in rows) == [False, True]
    for node, row in zip(nodes, rows, strict=True):
        x = DATA.x.clone()
        for change in row["changes"]:
            x[node, int(change["feature"][1:])] = change["after"]
        assert row["probability_after"] == pytest.approx(truth(x, node)[1], abs=1e-4)


def test_a_what_if_that_every_node_feels_is_kept_out_of_the_others_scores(shifted):
    make, truth = shifted
    queries = [
        CounterfactualQuery(node_id=node, features={"f0": value}) for node, value in ((0, -1), (41, 0))
    ]
    _, answer = make(confirm=False).answer(queries)
    x = DATA.x.clone()
    x[41, 0] = 0
    assert list(answer.original.probabilities.values()) == pytest.approx(truth(x, 41), abs=1e-4)


def test_a_model_that_is_not_local_gets_true_answers_from_few_passes(monkeypatch):
    module = net(GCNConv, True)
    with pytest.warns(UserWarning, match="not local"):
        model = NodeModel.from_pyg(module, DATA)
    CALLS.clear()
    usual, passes = [model.explain(node_id=node) for node in range(4)], len(CALLS)
    monkeypatch.setattr(runner, "MOST_ELEMENTS", 1)  # As on a large graph.
    CALLS.clear()
    answers = [model.explain(node_id=node) for node in range(4)]
    assert len(CALLS) < passes / 2
    assert [len(each.changes) for each in answers] == [len(each.changes) for each in usual]
    for node, answer in enumerate(answers):
        truth = probabilities(module, answer.apply(DATA), node)
        assert answer.valid
        assert list(answer.counterfactual.probabilities.values()) == pytest.approx(truth, abs=1e-5)


@pytest.mark.parametrize(
    "use",
    [
        lambda layer, x: layer(x),
        lambda layer, x: layer(x) + x[:, :4].square(),
        lambda layer, x: layer(x.add_(1)),
        lambda layer, x: (x.data.add_(1), layer(x))[1],
        lambda layer, x: nn.functional.linear(x, layer.weight * x.sum()),
    ],
)
def test_the_first_layer_gives_plain_outputs_and_gradients(use):
    layer, kept = nn.Linear(WIDTH, 4).requires_grad_(False), FirstLayer()
    for row in torch.rand(2, 1, WIDTH, generator=torch.Generator().manual_seed(0)):
        x, plain = (DATA.x.index_copy(0, torch.tensor([7]), row.requires_grad_()) for _ in range(2))
        with kept.on(x, 7, row):
            ours = use(layer, x)
        torch.testing.assert_close(ours, expected := use(layer, plain))
        torch.testing.assert_close(
            *(torch.autograd.grad(each.square().sum(), row) for each in (ours, expected))
        )
