"""The fraud model of docs/tutorials/model.md. A server imports `FraudNet`, `call` and `add_counts`."""

import torch
from torch import nn
from torch_geometric.data import Data
from torch_geometric.nn import GINEConv
from torch_geometric.utils import coalesce, degree, remove_self_loops, scatter


def synthetic_traders(count=200):
    """Traders who rate each other from -10 to 10. Fraudsters have newer accounts, and worse ratings."""
    fraud = (torch.rand(count) < 0.2).float()
    account_days = (30 + torch.rand(count) * (900 - 600 * fraud)).round()
    disputes = torch.poisson(0.7 + 1.5 * fraud)
    links = coalesce(remove_self_loops(torch.randint(count, (2, 3 * count)))[0])
    ratings = (3 - 6 * fraud[links[1]] + 4 * torch.randn(links.shape[1])).round().clamp(-10, 10)
    return Data(torch.stack([account_days, disputes], 1), links, ratings[:, None], fraud)


def add_counts(data):
    """Scale the features, and add the number and the mean of the ratings that each trader has received."""
    rated, count = data.edge_index[1], len(data.x)
    mean = scatter(data.edge_attr, rated, dim_size=count, reduce="mean")
    x = torch.cat([data.x, degree(rated, count)[:, None], mean], 1) / torch.tensor([300, 2, 3, 5])
    return Data(x, data.edge_index, data.edge_attr / 10, data.y)


class FraudNet(nn.Module):
    def __init__(self, hidden):
        super().__init__()
        self.conv = GINEConv(nn.Linear(4, hidden), edge_dim=1, aggr="mean")
        self.out = nn.Linear(hidden + 4, 1)

    def forward(self, x, edge_index, ratings):
        return self.out(torch.cat([x, self.conv(x, edge_index, ratings).relu()], 1)).squeeze(1)


def call(module, data):
    """One logit of fraud for each trader."""
    return module(data.x, data.edge_index, data.edge_attr)
