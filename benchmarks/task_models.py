"""The models and transforms of own_tasks.py, as their users would write them. A server imports them."""

import torch
from torch import nn
from torch_geometric.nn import GCNConv, GINEConv, HGTConv, Linear, SAGEConv, to_hetero
from torch_geometric.utils import degree, scatter

FILM_LINKS = [("movie", "directed_by", "director"), ("movie", "stars", "actor")]
FILM_METADATA = (
    ["movie", "director", "actor"],
    [*FILM_LINKS, *((target, f"rev_{verb}", source) for source, verb, target in FILM_LINKS)],
)


def standardise(data):
    """The scaler's `centre` and `spread` were fitted on the training nodes, and are kept in the data."""
    data.x = (data.x - data.centre) / data.spread
    return data


def with_counts(data):
    """Add to each trader the number and the mean of the ratings given, and of those received."""
    columns = [data.x]
    for end in data.edge_index:
        columns.append(degree(end, len(data.x)).log1p()[:, None])
        columns.append(scatter(data.edge_attr, end, dim_size=len(data.x), reduce="mean"))
    data.x = torch.cat(columns, 1)
    return data


def count_and_standardise(data):
    return standardise(with_counts(data))


class Fraud(nn.Module):
    """One logit for each trader."""

    def __init__(self):
        super().__init__()
        self.first = GINEConv(nn.Linear(6, 16), edge_dim=1, aggr="mean")
        self.second = GINEConv(nn.Linear(16, 16), edge_dim=1, aggr="mean")
        self.out = nn.Linear(16, 1)

    def forward(self, x, edge_index, edge_attr):
        for layer in (self.first, self.second):
            x = layer(x, edge_index, edge_attr / 10).relu()
        return self.out(x).squeeze(1)


class _Sage(nn.Module):
    def __init__(self):
        super().__init__()
        self.entry, self.drop = Linear(-1, 32), nn.Dropout(0.5)
        self.first, self.second = SAGEConv((-1, -1), 32), SAGEConv((-1, -1), 3)

    def forward(self, x, edge_index):
        x = self.first(self.drop(self.entry(x).relu()), edge_index).relu()
        return self.second(self.drop(x), edge_index)


def film_sage():
    return to_hetero(_Sage(), FILM_METADATA)


class FilmHgt(nn.Module):
    def __init__(self):
        super().__init__()
        self.entry = nn.ModuleDict({name: Linear(-1, 32) for name in FILM_METADATA[0]})
        self.layers = nn.ModuleList(HGTConv(32, 32, FILM_METADATA, heads=2) for _ in range(2))
        self.drop, self.out = nn.Dropout(0.5), Linear(32, 3)

    def forward(self, x_dict, edge_index_dict):
        x_dict = {name: self.drop(self.entry[name](x).relu()) for name, x in x_dict.items()}
        for layer in self.layers:
            x_dict = layer(x_dict, edge_index_dict)
        return self.out(x_dict["movie"])


class Margin(nn.Module):
    """A county's presidential margin, from -1 to 1."""

    def __init__(self):
        super().__init__()
        self.first, self.second, self.out = SAGEConv(6, 32), SAGEConv(32, 32), nn.Linear(32, 1)

    def forward(self, data):
        hidden = self.first(data.x, data.edge_index).relu()
        return self.out(self.second(hidden, data.edge_index).relu()).squeeze(1)


class Papers(nn.Module):
    """The GCN of PyG's own example."""

    def __init__(self, cached=True):
        super().__init__()
        self.first, self.second = GCNConv(1433, 16, cached=cached), GCNConv(16, 7, cached=cached)
        self.drop = nn.Dropout(0.5)

    def forward(self, x, edge_index):
        hidden = self.first(self.drop(x), edge_index).relu()
        return self.second(self.drop(hidden), edge_index)
