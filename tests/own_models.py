"""Modules as users write them, with random weights, and plain PyG to hold answers to."""

import torch
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import APPNP, GCNConv, MessagePassing, SAGEConv, models
from torch_geometric.utils import degree

from counterflow.features import Feature
from counterflow.graphs.matrices import dense
from tests.graphs import random_graph

NUMBERS = tuple(Feature(f"f{i}", "continuous") for i in range(5))


class Propagated(nn.Module):
    def __init__(self, width, classes):
        super().__init__()
        self.lin, self.spread = nn.Linear(width, classes), APPNP(K=4, alpha=0.2)

    def forward(self, x, edge_index):
        return self.spread(self.lin(x), edge_index).log_softmax(1)


class Skipping(nn.Module):
    def __init__(self, width, classes):
        super().__init__()
        self.first, self.second, self.norm = GCNConv(width, 8), SAGEConv(8, 8, "max"), nn.BatchNorm1d(8)
        self.out = nn.Linear(8 + width, classes)

    def forward(self, x, edge_index):
        self.hidden = self.norm(self.first(x, edge_index)).relu()
        hidden = nn.functional.dropout(self.hidden + self.second(self.hidden, edge_index), 0.3, self.training)
        return self.out(torch.cat([hidden, x], 1)).softmax(1)


class BySenders(MessagePassing):
    """It counts the links that a node sends on, and not those that it receives."""

    def __init__(self, width, classes):
        super().__init__()
        self.lin = nn.Linear(width, classes)

    def forward(self, x, edge_index):
        own = self.lin(x)
        return own + self.propagate(edge_index, x=own / (1 + degree(edge_index[0], len(x)))[:, None])


class Pooled(nn.Module):
    def __init__(self, width, classes):
        super().__init__()
        self.conv = GCNConv(width, classes)

    def forward(self, x, edge_index):
        return self.conv(x - x.mean(0), edge_index)


class Embedded(nn.Module):
    def __init__(self, width, classes):
        super().__init__()
        self.table, self.conv = nn.Parameter(torch.randn(90, width) / 3), SAGEConv(width, classes)

    def forward(self, x, edge_index):
        return self.conv(x + self.table, edge_index)


LOCAL = {
    "mlp": (lambda w, c: Blind(nn.Linear(w, c)), 0),
    "gcn": (lambda w, c: models.GCN(w, 8, 2, c), 2),
    "deep gcn": (lambda w, c: models.GCN(w, 8, 3, c), 3),
    "sage": (lambda w, c: models.GraphSAGE(w, 8, 2, c), 2),
    "gat": (lambda w, c: models.GAT(w, 8, 2, c, heads=2), 2),
    "gin": (lambda w, c: models.GIN(w, 16, 3, c), 3),
    "appnp": (Propagated, 4),
    "skipping": (Skipping, 2),
    "by senders": (BySenders, 1),
}
NOT_LOCAL = {
    "pooled": Pooled,
    "embedded": Embedded,
}


class Blind(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x, edge_index):
        return self.inner(x)


def as_data(graph):
    edges = torch.from_numpy(graph.edges)
    x = torch.tensor(dense(graph.x), dtype=torch.float32)
    return Data(x=x, edge_index=torch.cat([edges, edges.flip(0)], 1), y=torch.from_numpy(graph.labels))


def numbers(**options):
    return as_data(random_graph(NUMBERS, **{"links": 110} | options))


def fitted(make, data, steps=15, seed=0):
    """Trained briefly. If a seed leaves a whole layer dead, as on some processors, the next is taken."""
    torch.manual_seed(seed)
    module = make(data.num_features, int(data.y.max()) + 1)
    optimiser = torch.optim.Adam(module.parameters(), 0.05)
    for _ in range(steps):
        optimiser.zero_grad()
        nn.functional.cross_entropy(module(data.x, data.edge_index), data.y).backward()
        optimiser.step()
    dead = module.eval()(data.x, data.edge_index).std(0).max() < 1e-6
    return fitted(make, data, steps, seed + 1) if dead and seed < 3 else module


@torch.no_grad()
def probabilities(module, data, node):
    output = module(data.x, data.edge_index)[node]
    return (output if isinstance(module, Skipping) else output.softmax(0)).tolist()
