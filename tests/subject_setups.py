"""Users' models of pairs and of whole graphs, on synthetic data, with plain PyG to judge their answers."""

from functools import cache

import networkx as nx
import torch
from torch import nn
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.nn import (
    GCNConv,
    GINEConv,
    GraphSAGE,
    HeteroConv,
    LightGCN,
    SAGEConv,
    global_add_pool,
    global_mean_pool,
)
from torch_geometric.transforms import ToUndirected
from torch_geometric.utils import degree, to_undirected

from counterflow import GraphModel, LinkModel
from tests import pyg_judge

VALENCES = {1: (0, 1), 2: (2, 3), 3: (3, 4)}
"""The two kinds of atom that a synthetic molecule has at each degree. Any higher has the last."""
BOTH_WAYS = {None: None}


@cache
def molecules(count=60):
    """Trees of 5 to 9 atoms with one more bond. Atoms are one-hot, and so are the two kinds of bond."""
    random, graphs = torch.Generator().manual_seed(0), []
    for place in range(count):
        size = 5 + place % 5
        tree = nx.random_labeled_tree(size, seed=place)
        tree.add_edge(*sorted(nx.non_edges(tree))[place % 3])
        bonds = torch.eye(2)[torch.randint(2, (size,), generator=random)]
        edge_index, edge_attr = to_undirected(torch.tensor(list(tree.edges)).T, bonds)
        picks = torch.randint(2, (size,), generator=random).tolist()
        kinds = [VALENCES[min(tree.degree[atom], 3)][pick] for atom, pick in enumerate(picks)]
        y, heat = torch.tensor([place % 2]), torch.rand(1, 1, generator=random)
        graphs.append(Data(torch.eye(5)[kinds], edge_index, edge_attr, y, heat=heat, name=f"m{place}"))
    return graphs


class Pooled(nn.Module):
    """It reads the bonds' kinds, and a number of the whole graph."""

    def __init__(self, width=5, outputs=2):
        super().__init__()
        self.first, self.second = GINEConv(nn.Linear(width, 16), edge_dim=2), GCNConv(16, 16)
        self.head = nn.Linear(17, outputs)

    def forward(self, data):
        h = self.second(self.first(self.atoms(data), data.edge_index, data.edge_attr).tanh(), data.edge_index)
        return 8 * self.head(torch.cat([global_mean_pool(h.tanh(), data.batch), data.heat / 8], 1)).squeeze()

    def atoms(self, data):
        return data.x


class Coded(Pooled):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(5, 5)

    def atoms(self, data):
        return self.table(data.x[:, 0])


class Leaky(Pooled):
    """A batch's graphs affect each other."""

    def atoms(self, data):
        return data.x - data.x.mean(0)


class TypedGraphs(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = HeteroConv(
            {("atom", "bond", "atom"): SAGEConv(5, 8), ("ring", "has", "atom"): SAGEConv((1, 5), 8)}
        )
        self.head = nn.Linear(8, 2)

    def forward(self, data):
        h = self.conv({"atom": data["atom"].x, "ring": data["ring"].area}, data.edge_index_dict)["atom"]
        return self.head(global_add_pool(h.tanh(), data["atom"].batch))


def with_degrees(data):
    data.x = torch.cat([data.x, degree(data.edge_index[0], data.num_nodes)[:, None]], 1)
    return data


def few_of_the_fourth(data):
    return bool(data.x[:, 3].sum() <= 2)


def typed(graph):
    has = {"edge_index": torch.tensor([[0, 0], [0, 1]])}
    bond = {"edge_index": graph.edge_index}
    ring = {"area": graph.heat.clone(), "num_nodes": 1}
    stores = {
        "atom": {"x": graph.x},
        "ring": ring,
        ("atom", "bond", "atom"): bond,
        ("ring", "has", "atom"): has,
    }
    return HeteroData(stores)


def changed(graph, **attributes):
    return graph.clone().update(attributes)


def with_charges(graph):
    return changed(
        graph, x=torch.cat([graph.x, graph.heat * torch.linspace(-2, 2, len(graph.x))[:, None]], 1)
    )


GRAPH_SETUPS = {
    "plain": (Pooled, lambda graph: graph, {}),
    "codes": (Coded, lambda graph: changed(graph, x=graph.x.argmax(1, keepdim=True)), {}),
    "numbers": (lambda: Pooled(6), with_charges, {}),
    "transform": (lambda: Pooled(6), lambda graph: graph, {"transform": with_degrees}),
    "leaky": (Leaky, lambda graph: graph, {}),
    "typed": (TypedGraphs, typed, {}),
}


@cache
def graph_setup(name, seed=0):
    """The module, with half the graphs in each class, and its graphs and arguments."""
    make, convert, arguments = GRAPH_SETUPS[name]
    torch.manual_seed(seed)
    module, graphs = make().eval(), list(map(convert, molecules()))
    with torch.no_grad():
        leads = torch.stack([graph_output(module, graph, arguments) for graph in graphs]).diff().ravel()
        module.head.bias[1] -= leads.sort().values[29:31].mean() / (1 if name == "typed" else 8)
    return module, graphs, arguments


@cache
def graph_model(name):
    module, graphs, arguments = graph_setup(name)
    return GraphModel.from_pyg(module, graphs, **arguments)


def graph_output(module, graph, arguments=()):
    graph = arguments["transform"](graph.clone()) if "transform" in arguments else graph
    return module(Batch.from_data_list([graph])).detach().reshape(-1)


def edited_graph(graph, answer, request=()):
    if isinstance(graph, HeteroData):
        bond = ("atom", "bond", "atom")
        return pyg_judge.edited(
            graph, dict(request), answer.model_dump(), node_type="atom", mirrors={bond: bond}
        )
    return pyg_judge.edited(graph, dict(request), answer.model_dump(), mirrors=BOTH_WAYS)


USERS, ITEMS = 30, 90


@cache
def ratings():
    random = torch.Generator().manual_seed(0)
    items = [torch.randperm(ITEMS, generator=random)[: 3 + user % 4] for user in range(USERS)]
    return torch.stack(
        [torch.arange(USERS).repeat_interleave(torch.tensor(list(map(len, items)))), torch.cat(items)]
    )


class Dot(nn.Module):
    def __init__(self, layers=2):
        super().__init__()
        self.convs = nn.ModuleList(GCNConv(4 if layer == 0 else 8, 8) for layer in range(layers))

    def forward(self, x, edge_index, edge_label_index):
        for conv in self.convs:
            x = conv(x, edge_index).tanh()
        return 9 * (x[edge_label_index[0]] * x[edge_label_index[1]]).sum(1)


class Recommender(nn.Module):
    """Heterogeneous, with tables of embeddings that it reads by `node_id`."""

    def __init__(self):
        super().__init__()
        self.tables = nn.ModuleDict({"user": nn.Embedding(USERS, 8), "film": nn.Embedding(ITEMS, 8)})
        keys = ("user", "rates", "film"), ("film", "rev_rates", "user")
        self.convs = nn.ModuleList(HeteroConv({key: SAGEConv(8, 8) for key in keys}) for _ in range(2))

    def encode(self, data):
        h = {name: table(data[name].node_id) for name, table in self.tables.items()}
        for conv in self.convs:
            h = {name: each.tanh() for name, each in conv(h, data.edge_index_dict).items()}
        return h


def recommend(module, data, pairs):
    h = module.encode(data)
    return (h["user"][pairs[0]] * h["film"][pairs[1]]).sum(1)


def by_name(module, data, pairs):
    return (
        module(data.edge_index, pairs)
        if isinstance(module, LightGCN)
        else module(data.x, data.edge_index, pairs)
    )


def directed_scores(module, data, pairs):
    h = module(data.x, data.edge_index)
    return torch.stack([h[pairs[0], 0], (h[pairs[0], 1:] * h[pairs[1], 1:]).sum(1)], 1)


RATES = ("user", "rates", "film")
PAIR_SETUPS = ("table", "features", "hetero", "directed")


@cache
def pair_setup(name, seed=0):
    """The module, its data, the user's own call, and the arguments of `from_pyg`."""
    x = torch.randn(USERS + ITEMS, 4, generator=torch.Generator().manual_seed(0))
    torch.manual_seed(seed)
    one_way = ratings() + torch.tensor([[0], [USERS]])
    items = {"targets": torch.arange(USERS, USERS + ITEMS)}
    if name == "table":
        return (
            LightGCN(USERS + ITEMS, 8, 2).eval(),
            Data(edge_index=to_undirected(one_way), num_nodes=len(x)),
            by_name,
            items,
        )
    if name == "features":
        return Dot().eval(), Data(x, to_undirected(one_way)), by_name, items
    if name == "directed":
        links = torch.cat(
            [one_way.flip(0), one_way[:, ::3].roll(1, 1) // torch.tensor([[1], [4]])], 1
        ).unique(dim=1)
        data = Data(x, links[:, links[0] != links[1]])
        return GraphSAGE(4, 8, 2, 5).eval(), data, directed_scores, {"call": directed_scores}
    stores = {
        name: {"node_id": torch.arange(count), "num_nodes": count}
        for name, count in (("user", USERS), ("film", ITEMS))
    }
    data = ToUndirected()(HeteroData(stores | {RATES: {"edge_index": ratings()}}))
    titles = {"film": [f"Film {film}" for film in range(ITEMS)]}
    return Recommender().eval(), data, recommend, {"call": recommend, "titles": titles}


@cache
def link_model(name):
    module, data, _, arguments = pair_setup(name)
    return LinkModel.from_pyg(module, data, **arguments)


def ranking(name, source, data=None, seed=0):
    """The scores of the targets that a source has no stored link to, by their numbers, the best first."""
    module, stored, call, arguments = pair_setup(name, seed)
    links = (stored[RATES] if name == "hetero" else stored).edge_index
    targets = arguments.get("targets", torch.arange(ITEMS if name == "hetero" else USERS + ITEMS))
    linked = links[1, links[0] == source].tolist() + [source] * (name != "hetero")
    targets = targets[~torch.isin(targets, torch.tensor(linked))]
    scores = call(module, data or stored, torch.stack([torch.full_like(targets, source), targets])).detach()
    scores = scores.diff().ravel() if scores.dim() > 1 else scores
    return dict(sorted(zip(targets.tolist(), scores.tolist(), strict=True), key=lambda pair: -pair[1]))


def edited_links(name, answer, request=()):
    data, request = pair_setup(name)[1], {"pair": answer.pair, **dict(request)}
    mirrors = {"hetero": {RATES: ("film", "rev_rates", "user")}, "directed": {}}.get(name, BOTH_WAYS)
    return pyg_judge.edited(
        data, request, answer.model_dump(), node_type="user" if name == "hetero" else None, mirrors=mirrors
    )
