"""Users' set-ups, on small synthetic graphs: the data, the module, and how its owner runs it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import torch
from torch import nn
from torch_geometric import transforms
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import GCNConv, HGTConv, Linear, RGCNConv, models, to_hetero
from torch_geometric.utils import coalesce, scatter, to_undirected

from counterflow import NodeModel
from tests import pyg_judge

NODES = 80
UNDIRECTED = {None: None}


def plain(module, data):
    return module(data.x, data.edge_index)


def weighted(module, data):
    return module(data.x, data.edge_index, edge_weight=data.edge_weight)


def attributed(module, data):
    return module(data.x, data.edge_index, edge_attr=data.edge_attr)


def typed(module, data):
    return module(data.x, data.edge_index, data.edge_type)


def by_dicts(module, data):
    output = module(data.x_dict, data.edge_index_dict)
    return output["film"] if isinstance(output, dict) else output


def rated(module, data):
    return module(data.x_dict, data.edge_index_dict, data.edge_weight_dict)


def counting(data):
    """Overwrite the first column with the mean rating received, and append the number of ratings given."""
    (raters, rated), ratings = data.edge_index, data.edge_attr[:, 0]
    mean = scatter(ratings, rated, dim_size=data.num_nodes, reduce="mean")
    given = scatter(torch.ones_like(ratings), raters, dim_size=data.num_nodes)
    own = [] if data.x is None else [data.x[:, 1:] / 10]
    data.x = torch.cat([mean[:, None] / 5, *own, given[:, None].log1p()], 1)
    return data


class Relational(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = RGCNConv(4, 8, 4), RGCNConv(8, 3, 4)

    def forward(self, x, edge_index, edge_type):
        return self.second(self.first(x, edge_index, edge_type).relu(), edge_index, edge_type)


class Hgt(nn.Module):
    def __init__(self, metadata):
        super().__init__()
        self.inputs = nn.ModuleDict({name: Linear(-1, 8) for name in metadata[0]})
        self.conv, self.out = HGTConv(8, 8, metadata), Linear(8, 3)

    def forward(self, x_dict, edge_index_dict):
        hidden = {name: self.inputs[name](x) for name, x in x_dict.items()}
        return self.out(self.conv(hidden, edge_index_dict)["film"])


class ByRatings(nn.Module):
    def __init__(self):
        super().__init__()
        self.own, self.heard = nn.Linear(4, 3), nn.Linear(2, 3)

    def forward(self, x_dict, edge_index_dict, edge_weight_dict):
        (users, films), weights = edge_index_dict[key := ("user", "rates", "film")], edge_weight_dict[key]
        heard = scatter(x_dict["user"][users] * weights[:, None], films, dim_size=len(x_dict["film"]))
        return self.own(x_dict["film"]) + self.heard(heard)


class Backwards(nn.Module):
    def __init__(self):
        super().__init__()
        self.forth, self.back = GCNConv(4, 8), GCNConv(8, 3, flow="target_to_source")

    def forward(self, data):
        return self.back(self.forth(data.x, data.edge_index).relu(), data.edge_index)


def films():
    return to_hetero(models.GraphSAGE(-1, 8, 2, 3), _films().metadata())


@dataclass
class Setup:
    """`run` is the owner's call, `options` go to `from_pyg`, and `mirrors` are as the judge takes them."""

    data: Data
    module: nn.Module
    run: Callable = plain
    options: dict = field(default_factory=dict)
    mirrors: dict = field(default_factory=dict)
    hops: int | None = 2

    def output(self, data):
        return self.run(self.module, self.options.get("transform", lambda data: data)(data.clone()))


def _links(count=100, sizes=(NODES, NODES)):
    pairs = torch.stack([torch.randint(size, (count,)) for size in sizes])
    return coalesce(pairs[:, pairs[0] != pairs[1]])


def _graph(directed=False, **more):
    y, pairs = torch.arange(NODES) % 3, _links(150 if directed else 100)
    x = torch.randn(NODES, 4) + nn.functional.one_hot(y, 4)
    pairs = pairs if directed else to_undirected(pairs)
    return Data(**{"x": x, "y": y, "edge_index": pairs[:, torch.randperm(pairs.shape[1])]} | more)


def _weighted(directed=False):
    data, strength = _graph(directed), 3 * torch.rand(NODES, NODES)
    data.edge_weight = (strength + strength.T)[tuple(data.edge_index)]
    return data


def _rated(**more):
    data = _graph(directed=True, **more)
    data.edge_attr = torch.randint(-10, 11, (data.num_edges, 1)).float()
    return data


def _typed():
    """Type 0 is undirected, 1 is one-way, and 3 mirrors 2."""
    parts = [to_undirected(_links(40)), _links(50), forth := _links(40), forth.flip(0)]
    types = torch.cat([torch.full(part.shape[1:], code) for code, part in enumerate(parts)])
    return _graph(edge_index=torch.cat(parts, 1), edge_type=types)


def _films(ratings=False):
    data, own = HeteroData(), _graph()
    data["user"].x = torch.randn(60, 2)
    data["film"].x, data["film"].y = own.x, own.y
    data["user", "rates", "film"].edge_index = links = _links(130, (60, NODES))
    if ratings:
        data["user", "rates", "film"].edge_weight = torch.randint(1, 6, links.shape[1:]).float()
    data = transforms.ToUndirected()(data)
    if not ratings:
        data["film", "follows", "film"].edge_index = _links(40)
    return data


def _words():
    data = _graph()
    data.x = (torch.rand(NODES, 120) < 0.04 + 0.1 * (torch.arange(120) % 3 == data.y[:, None])).float()
    return data


_RATES = {("user", "rates", "film"): ("film", "rev_rates", "user")}
_MAKERS = {
    "weights": lambda: Setup(_weighted(), models.GCN(4, 8, 2, 3), weighted, {"call": weighted}, UNDIRECTED),
    "one-way weights": lambda: Setup(_weighted(True), models.GCN(4, 8, 2, 3), weighted, {"call": weighted}),
    "both directions": lambda: Setup(_graph(True), Backwards(), lambda module, data: module(data)),
    "counted": lambda: Setup(
        _rated(),
        models.GAT(5, 8, 2, 3, edge_dim=1),
        attributed,
        {"call": attributed, "transform": counting, "threshold": 0.2, "desired": "1"},
    ),
    "featureless": lambda: Setup(
        _rated(x=None, num_nodes=NODES), models.GraphSAGE(2, 8, 1, 3), options={"transform": counting}, hops=1
    ),
    "edge types": lambda: Setup(_typed(), Relational(), typed, mirrors={"0": "0", "2": "3"}),
    "to_hetero": lambda: Setup(_films(), films(), by_dicts, mirrors=_RATES),
    "hgt": lambda: Setup(data := _films(), Hgt(data.metadata()), by_dicts, mirrors=_RATES, hops=1),
    "hetero ratings": lambda: Setup(_films(ratings=True), ByRatings(), rated, mirrors=_RATES, hops=1),
    "sparse transform": lambda: Setup(
        _weighted(True),
        models.GraphSAGE(4, 8, 2, 3),
        lambda module, data: module(data.x, data.adj_t),
        {"transform": transforms.ToSparseTensor()},
    ),
    "normalised": lambda: Setup(
        _words(), models.GCN(120, 8, 2, 3), plain, {"transform": transforms.NormalizeFeatures()}, UNDIRECTED
    ),
    "labels": lambda: Setup(
        _graph(y=torch.randint(2, (NODES, 3)).float()),
        models.GraphSAGE(4, 8, 2, 3),
        plain,
        {"task": "labels", "threshold": 0.7},
        UNDIRECTED,
    ),
    "value": lambda: Setup(
        _graph(y=5 + 2 * torch.randn(NODES, 1)),
        models.GraphSAGE(4, 8, 2, 1),
        plain,
        {"task": "value"},
        UNDIRECTED,
    ),
}
NAMES = list(_MAKERS)
_LOSSES = {
    "classes": nn.functional.cross_entropy,
    "labels": nn.functional.binary_cross_entropy_with_logits,
    "value": nn.functional.mse_loss,
}


@cache
def setup(name):
    """Make a set-up, and train its module briefly."""
    torch.manual_seed(0)
    made = _MAKERS[name]()
    y = made.data["film"].y if isinstance(made.data, HeteroData) else made.data.y
    made.output(made.data)  # Gives lazy layers their weights.
    optimiser = torch.optim.Adam(made.module.parameters(), 0.05)
    for _ in range(15):
        optimiser.zero_grad()
        _LOSSES[made.options.get("task", "classes")](made.output(made.data), y).backward()
        optimiser.step()
    made.module.eval()
    return made


@cache
def explained(name):
    """The model never confirms on the whole graph, so that a wrong piece shows."""
    return NodeModel.from_pyg((made := setup(name)).module, made.data, confirm=False, **made.options)


@torch.no_grad()
def judged(name, request, answer=None):
    made, card = setup(name), explained(name).card()
    data = pyg_judge.edited(made.data, request, answer, node_type=card.node_type, mirrors=made.mirrors)
    options = {key: made.options[key] for key in ("task", "threshold", "desired") if key in made.options}
    output = made.output(data)[pyg_judge.number(request["node_id"])]
    return data, pyg_judge.prediction(output, label=request.get("label"), **options)
