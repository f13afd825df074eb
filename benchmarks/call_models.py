"""The models of own_calls.py: small ones on synthetic graphs, called in the ways of PyG's examples."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import NamedTuple

import torch
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import Batch, Data, HeteroData
from torch_geometric.transforms import ToSparseTensor, ToUndirected
from torch_geometric.utils import coalesce, remove_self_loops, to_dense_adj, to_undirected

NODES, WIDTH, HIDDEN, CLASSES, TYPES = 120, 6, 16, 3, 3


def graph(count=NODES):
    y = torch.arange(count) % CLASSES
    pairs = to_undirected(remove_self_loops(torch.randint(count, (2, 2 * count)))[0])
    return Data(x=torch.randn(count, WIDTH) + torch.eye(WIDTH)[y], edge_index=pairs, y=y)


def directed(**makers):
    """A graph of one-way links, with what each of `makers` makes for that many."""
    data = graph()
    data.edge_index = coalesce(remove_self_loops(torch.randint(NODES, (2, 3 * NODES)))[0])
    return data.update({key: make(data.num_edges) for key, make in makers.items()})


def weighted():
    data = graph()
    data.edge_index, data.edge_weight = to_undirected(data.edge_index, torch.rand(data.num_edges) + 0.1)
    return data


def attributed():
    return directed(edge_attr=lambda count: torch.rand(count, 2))


def typed():
    return directed(edge_type=lambda count: torch.randint(TYPES, (count,)))


def featureless():
    data = typed()
    data.num_nodes, data.x = NODES, None
    return data


def placed():
    return graph().update({"pos": torch.rand(NODES, 3)})


def batched():
    return Batch.from_data_list([graph(NODES // 4) for _ in range(4)])


def clouds():
    return batched().update({"pos": torch.rand(NODES, 3)})


def whole_graphs():
    return batched().update({"y": torch.arange(4) % CLASSES})


def dense_graphs():
    adjacency = torch.stack([to_dense_adj(graph(30).edge_index, max_num_nodes=30)[0] for _ in range(4)])
    mask = torch.ones(4, 30, dtype=torch.bool)
    return Data(x=torch.randn(4, 30, WIDTH), adj=adjacency, mask=mask, y=torch.arange(4) % CLASSES)


def with_pairs():
    pairs, labels = torch.randint(NODES, (2, 50)), torch.randint(2, (50,)).float()
    return graph().update({"edge_label_index": pairs, "edge_label": labels})


def papers():
    own, data = graph(), HeteroData(author={"x": torch.randn(40, 4)})
    data["paper"].update({"x": own.x, "y": own.y})
    pairs = torch.stack([torch.randint(40, (2 * NODES,)), torch.randint(NODES, (2 * NODES,))])
    data["author", "writes", "paper"].edge_index = coalesce(pairs)
    return ToUndirected()(data)


def authorships():
    data = papers()
    del data["paper"].y
    data["writes"].edge_label_index = data["writes"].edge_index[:, :50]
    data["writes"].edge_label = torch.ones(50)
    return data


def as_dense(data):
    data = copy(data)
    data.adj = to_dense_adj(data.pop("edge_index"), max_num_nodes=data.num_nodes)[0]
    return data


class Two(nn.Module):
    """Two layers that take the same arguments after x. Each subclass has its own `forward`."""

    def __init__(self, layer=gnn.GCNConv, **options):
        super().__init__()
        self.first, self.second = layer(WIDTH, HIDDEN, **options), layer(HIDDEN, CLASSES, **options)

    def both(self, x, *links):
        hidden = self.first(x, *links).relu()
        return self.second(hidden, *links), hidden


class Usual(Two):
    def forward(self, x, edge_index):
        return self.both(x, edge_index)[0].log_softmax(1)


class ScoresFirst(Two):
    def forward(self, x, edge_index):
        return self.both(x, edge_index)


class ScoresLast(Two):
    def forward(self, edge_index, x):
        return self.both(x, edge_index)[::-1]


class OfData(Two):
    def forward(self, data):
        return self.both(data.x, data.edge_index)[0]


class OfBatch(Two):
    def forward(self, batch):
        return self.both(batch.x, batch.edge_index, batch.edge_attr)[0]


class Normed(Two):
    def __init__(self):
        super().__init__()
        self.norm = gnn.GraphNorm(WIDTH)

    def forward(self, x, edge_index, batch):
        return self.both(self.norm(x, batch), edge_index)[0]


class Pooled(Two):
    def forward(self, x, edge_index, batch):
        return gnn.global_mean_pool(self.both(x, edge_index)[0], batch)


class OfAdjT(Two):
    def forward(self, x, adj_t):
        return self.both(x, adj_t)[0]


class OfDense(Two):
    def forward(self, x, adj):
        return self.both(x, adj)[0][0]


class DensePooled(Two):
    def forward(self, x, adj, mask=None):
        scores, hidden = self.both(x, adj, mask)
        scores, _, link_loss, entropy = gnn.dense_diff_pool(scores, adj, hidden, mask)
        return scores.mean(1), link_loss, entropy


class Weighted(Two):
    def forward(self, x, edge_index, edge_weight):
        return self.both(x, edge_index, edge_weight)[0]


class Attributed(Two):
    def forward(self, x, edge_attr, edge_index):
        return self.both(x, edge_index, edge_attr)[0]


class Typed(Two):
    def forward(self, x, edge_index, edge_type):
        return self.both(x, edge_index, edge_type)[0]


class Entities(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = gnn.RGCNConv(NODES, HIDDEN, TYPES), gnn.RGCNConv(HIDDEN, CLASSES, TYPES)

    def forward(self, edge_index, edge_type):
        return self.second(self.first(None, edge_index, edge_type).relu(), edge_index, edge_type)


def point_layer(width, out):
    return gnn.PointNetConv(nn.Linear(width + 3, out))


class Points(Two):
    def forward(self, x, pos, edge_index):
        return self.both(x, pos, edge_index)[0]


class Cloud(Two):
    """It links each point to the nearest of its own cloud, as `knn_graph` does."""

    def forward(self, x, pos, batch):
        distances = torch.cdist(pos, pos).masked_fill(batch[:, None] != batch, torch.inf)
        nearest = distances.topk(4, largest=False).indices
        pairs = torch.stack([nearest.ravel(), torch.arange(len(pos)).repeat_interleave(4)])
        return self.both(x, pos, pairs)[0]


class Decoded(Two):
    def forward(self, x, edge_index, edge_label_index):
        return self.both(x, edge_index)[0][edge_label_index].prod(0).sum(1)


class Bipartite(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = gnn.SAGEConv((-1, -1), HIDDEN), gnn.SAGEConv((-1, -1), CLASSES)

    def forward(self, x, edge_index):
        return self.second(self.first(x, edge_index).relu(), edge_index)


def converted():
    return gnn.to_hetero(Bipartite(), papers().metadata())


class Han(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.out = gnn.HANConv(-1, HIDDEN, papers().metadata()), nn.Linear(HIDDEN, CLASSES)
        self.own = nn.Linear(WIDTH, CLASSES)

    def forward(self, x_dict, edge_index_dict):
        return self.out(self.layer(x_dict, edge_index_dict)["paper"]) + self.own(x_dict["paper"])


class OfHeteroData(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = converted()

    def forward(self, data):
        return self.inner(data.x_dict, data.edge_index_dict)["paper"]


class Recommender(OfHeteroData):
    def forward(self, x_dict, edge_index_dict, edge_label_index):
        z = self.inner(x_dict, edge_index_dict)
        return (z["author"][edge_label_index[0]] * z["paper"][edge_label_index[1]]).sum(1)


class Renamed(Two):
    def forward(self, features, links):
        return self.both(features, links)[0]


class Flagged(Two):
    def forward(self, x, edge_index, temperature):
        return {"logits": self.both(x, edge_index)[0] / temperature, "penalty": x.square().mean()}


class Case(NamedTuple):
    """A model, with the user's own call of it.

    Attributes:
        scores: 'nodes', 'links' or 'graphs'.
        form: From the graph with `edge_index` to the data that the user holds.
    """

    row: str
    shape: str
    module: Callable
    data: Callable
    call: Callable
    scores: str = "nodes"
    form: Callable = copy


def by(*keys, part=None):
    """A call with these attributes, or with the data itself, that takes a `part` of the output."""

    def call(module, data):
        output = module(*(data if key == "data" else getattr(data, key) for key in keys))
        return output if part is None else output[part]

    return call


def _stock():
    return gnn.GCN(WIDTH, HIDDEN, 2, CLASSES)


def _autoencoder():
    return gnn.GAE(gnn.GCN(WIDTH, HIDDEN, 2))


def _link_scores(module, data):
    return module.decode(module.encode(data.x, data.edge_index), data.edge_label_index)


def _recommendations(module, data):
    return module(data.x_dict, data.edge_index_dict, data["writes"].edge_label_index)


def _flagged(module, data):
    return module(data.x, data.edge_index, 2.0)["logits"]


_X, _DICTS = ("x", "edge_index"), ("x_dict", "edge_index_dict")
_ATTENTION, _DENSE = {"layer": gnn.GATConv, "edge_dim": 2}, {"layer": gnn.DenseSAGEConv}
_ROWS = {
    "`(x, edge_index)`": [
        ("`(x, edge_index)`, log-probabilities", Usual, graph, by(*_X)),
        ("`(x, edge_index)` → scores, embeddings", ScoresFirst, graph, by(*_X, part=0)),
        ("`(edge_index, x)` → embeddings, scores", ScoresLast, graph, by("edge_index", "x", part=1)),
    ],
    "`(data)`": [
        ("`(data)`", OfData, graph, by("data")),
        ("`(batch)`, which reads `edge_attr`", partial(OfBatch, **_ATTENTION), attributed, by("data")),
    ],
    "With `batch`": [
        ("`(x, edge_index, batch)`, GraphNorm", Normed, batched, by(*_X, "batch")),
        ("`(x, edge_index, batch)`, pooled", Pooled, whole_graphs, by(*_X, "batch"), "graphs"),
    ],
    "Links of one type": [
        ("`(x, edge_index, edge_label_index)`", Decoded, with_pairs, by(*_X, "edge_label_index"), "links"),
        ("`GAE`: `encode`, `decode`", _autoencoder, with_pairs, _link_scores, "links"),
    ],
    "Heterogeneous nodes": [
        ("`to_hetero` → a dict", converted, papers, by(*_DICTS, part="paper")),
        ("`(x_dict, edge_index_dict)`, HAN", Han, papers, by(*_DICTS)),
        ("`(data)`, a `HeteroData`", OfHeteroData, papers, by("data")),
    ],
    "Heterogeneous links": [
        ("`(x_dict, edge_index_dict, edge_label_index)`", Recommender, authorships, _recommendations, "links")
    ],
    "An adjacency matrix": [
        (
            "`(x, adj_t)`, sparse CSR",
            OfAdjT,
            graph,
            by("x", "adj_t"),
            "nodes",
            ToSparseTensor(layout=torch.sparse_csr),
        ),
        (
            "`(x, adj)`, dense and directed",
            partial(OfDense, **_DENSE),
            directed,
            by("x", "adj"),
            "nodes",
            as_dense,
        ),
        (
            "`(x, adj, mask)`, DiffPool",
            partial(DensePooled, **_DENSE),
            dense_graphs,
            by("x", "adj", "mask", part=0),
            "graphs",
        ),
    ],
    "With `edge_weight`": [
        ("`(x, edge_index, edge_weight)`", Weighted, weighted, by(*_X, "edge_weight")),
        ("`(x, edge_index, edge_weight=None)`, PyG's `GCN`", _stock, weighted, by(*_X, "edge_weight")),
    ],
    "With `pos`": [
        ("`(x, pos, edge_index)`", partial(Points, point_layer), placed, by("x", "pos", "edge_index")),
        (
            "`(x, pos, batch)`, which finds its own links",
            partial(Cloud, point_layer),
            clouds,
            by("x", "pos", "batch"),
        ),
    ],
    "With `edge_attr` or `edge_type`": [
        (
            "`(x, edge_attr, edge_index)`",
            partial(Attributed, **_ATTENTION),
            attributed,
            by("x", "edge_attr", "edge_index"),
        ),
        (
            "`(x, edge_index, edge_type)`",
            partial(Typed, gnn.RGCNConv, num_relations=TYPES),
            typed,
            by(*_X, "edge_type"),
        ),
        ("`(edge_index, edge_type)`, no features", Entities, featureless, by("edge_index", "edge_type")),
    ],
    "Other": [
        ("`(features, links)`", Renamed, graph, by(*_X)),
        ("`(x, edge_index, temperature)` → a dict", Flagged, graph, _flagged),
    ],
}
CASES = [Case(row, *case) for row, cases in _ROWS.items() for case in cases]
