"""The set-ups of own_tasks.py: each user's data, trained module and way of calling it. All is plain PyG.

The data, in the folders `tasks` and `planetoid_plain`:
- Bitcoin OTC: Kumar, Spezzano, Subrahmanian and Faloutsos (ICDM 2016), with the labels of Kumar et al.,
  "REV2" (WSDM 2018), by way of SNAP and of Poursafaei et al., "TGBase" (SDM 2022).
- IMDB: IMDb and Chuan Sun, as selected by Fu, Zhang, Meng and King, "MAGNN" (WWW 2020).
- US counties: the Census Bureau, USDA ERS and election results, as gathered by Jia and Benson (KDD 2020).
- Cora: McCallum et al. (2000) and Sen et al. (2008), with the split of Yang, Cohen and Salakhutdinov
  (ICML 2016).
"""

import sys
from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import task_models
import torch
from safetensors.torch import load_model, save_model
from scipy.io import mmread
from torch import nn
from torch_geometric.data import Data, HeteroData
from torch_geometric.transforms import NormalizeFeatures, ToUndirected
from torch_geometric.utils import scatter, to_undirected

SPLITS = ("train", "val", "test")


@dataclass
class Setup:
    """What a user has.

    Attributes:
        call: The user's own call, on transformed data. Counterflow is not given it.
        ids: Of each node type's rows, the scored type first. A graph of one type has the key `None`.
        declared: The arguments of `from_pyg`, beside the transform and the names.
        hops: How far a score depends on the graph, with degrees and counts. `None` is most of the graph.
        most_features: The `max_changes` of an answer of features.
        normalised: The rows sum to 1, and no transform keeps them so.
        uncached: The module with its caches off, if it has any.
    """

    factory: Callable
    data: Data | HeteroData
    call: Callable
    ids: dict[str | None, list[str]]
    features: list[str]
    most_features: int
    hops: int | None = 2
    transform: Callable | None = None
    classes: list[str] | None = None
    declared: dict = field(default_factory=dict)
    directed: bool = False
    words: bool = False
    normalised: bool = False
    module: nn.Module | None = None
    uncached: nn.Module | None = None

    def scored(self, data):
        node_type = next(iter(self.ids))
        return data if node_type is None else data[node_type]

    def prepared(self, data):
        return self.transform(copy(data)) if self.transform else data

    def output(self, data):
        return self.call(self.uncached or self.module, self.prepared(data))


def trained(setup, path, loss, epochs, weight_decay=5e-4):
    """Fit on the training nodes, and keep the epoch that does best on the validation nodes."""
    torch.manual_seed(0)
    module, data = setup.factory(), setup.prepared(setup.data)
    nodes = setup.scored(data)
    with torch.no_grad():
        setup.call(module, data)  # Lazy layers get their sizes, and caches are filled.
    if not path.exists():
        optimiser, best = torch.optim.Adam(module.parameters(), 0.01, weight_decay=weight_decay), None
        for _ in range(epochs):
            optimiser.zero_grad()
            loss(setup.call(module.train(), data)[nodes.train_mask], nodes.y[nodes.train_mask]).backward()
            optimiser.step()
            with torch.no_grad():
                held_out = loss(setup.call(module.eval(), data)[nodes.val_mask], nodes.y[nodes.val_mask])
            if best is None or held_out < best[0]:
                best = held_out, deepcopy(module)
        print(f"{path.stem}: validation loss {best[0]:.3f}", file=sys.stderr)
        save_model(best[1], path)
    load_model(module, path)
    return replace(setup, module=module.eval())


def _masks(table):
    split = table["split"].fillna("")
    return {f"{name}_mask": torch.tensor(split.str.startswith(name).to_numpy(bool)) for name in SPLITS}


def _rows(table, ids):
    return torch.tensor(pd.Index(table["id"]).get_indexer(ids))


def _floats(columns):
    return torch.tensor(columns.to_numpy(np.float32)).contiguous()


def _ids(table):
    return list(map(str, table["id"]))


def _links(table, links):
    return torch.stack([_rows(table, links["source"]), _rows(table, links["target"])])


def _fit_scaler(data, x):
    data.spread, data.centre = torch.std_mean(x[data.train_mask], 0)


def bitcoin(folder, store):
    """Traders have no features, so they get the days since their first and last rating, given or received."""
    nodes, links = (pd.read_csv(folder / f"tasks/bitcoin_otc/{name}.csv.gz") for name in ("nodes", "edges"))
    days = pd.concat([(links["time"].max() - links["time"]) // 86_400] * 2)
    days = days.groupby(pd.concat([links["source"], links["target"]]).to_numpy()).agg(["max", "min"])
    data = Data(
        x=_floats(days.loc[nodes["id"]]),
        edge_index=_links(nodes, links),
        edge_attr=_floats(links[["rating"]]),
        y=torch.tensor(nodes["label"].map({"benign": 0, "fraudulent": 1}).fillna(-1).to_numpy(np.int64)),
        **_masks(nodes),
    )
    _fit_scaler(data, task_models.with_counts(copy(data)).x)
    setup = Setup(
        task_models.Fraud,
        data,
        lambda module, data: module(data.x, data.edge_index, data.edge_attr),
        {None: _ids(nodes)},
        ["account_days", "idle_days"],
        most_features=2,
        hops=None,
        transform=task_models.count_and_standardise,
        classes=["benign", "fraudulent"],
        declared={"threshold": 0.2, "attribute_names": ["rating"]},
        directed=True,
    )

    def loss(logits, y):
        return nn.functional.binary_cross_entropy_with_logits(logits, y.float())

    return trained(setup, store / "bitcoin.safetensors", loss, 100)


def _films(folder, factory, call, path):
    def read(name, **options):
        return pd.read_csv(folder / f"tasks/imdb/{name}.csv.gz", **options)

    films, counts = read("movies"), read("movie_words", dtype={"word": str}, keep_default_na=False)
    (columns, words), (labels, classes) = (
        pd.factorize(c, sort=True) for c in (counts["word"], films["label"])
    )
    x = torch.zeros(len(films), len(words))
    x[_rows(films, counts["movie"]), columns] = _floats(counts["count"])
    data, ids = HeteroData(movie={"x": x, "y": torch.tensor(labels), **_masks(films)}), {"movie": _ids(films)}
    for link_type in task_models.FILM_LINKS:
        role = link_type[2]
        people, links = read(f"{role}s"), read(f"movie_{role}")
        pairs = torch.stack([_rows(films, links["movie"]), _rows(people, links[role])])
        data[role].x = scatter(x[pairs[0]], pairs[1], dim_size=len(people), reduce="mean")
        data[link_type].edge_index, ids[role] = pairs, _ids(people)
    setup = Setup(
        factory, ToUndirected()(data), call, ids, list(words), 20, classes=list(classes), words=True
    )
    return trained(setup, path, nn.functional.cross_entropy, 25)


def films_sage(folder, store):
    def call(module, data):
        return module(data.x_dict, data.edge_index_dict)["movie"]

    return _films(folder, task_models.film_sage, call, store / "films-sage.safetensors")


def films_hgt(folder, store):
    def call(module, data):
        return module(data.x_dict, data.edge_index_dict)

    return _films(folder, task_models.FilmHgt, call, store / "films-hgt.safetensors")


def counties(folder, store):
    nodes, links = (pd.read_csv(folder / f"tasks/us_counties/{name}.csv.gz") for name in ("nodes", "edges"))
    columns = nodes.loc[:, "median_income":"unemployment_percent"]
    pairs = to_undirected(_links(nodes, links))
    data = Data(x=_floats(columns), edge_index=pairs, y=_floats(nodes["target"]), **_masks(nodes))
    _fit_scaler(data, data.x)
    setup = Setup(
        task_models.Margin,
        data,
        lambda module, data: module(data),
        {None: _ids(nodes)},
        list(columns),
        most_features=3,
        transform=task_models.standardise,
        declared={"task": "value"},
    )
    return trained(setup, store / "counties.safetensors", nn.functional.mse_loss, 200)


def cora(folder, store):
    folder = folder / "planetoid_plain/Cora"
    nodes, links = (pd.read_csv(folder / f"{name}.csv") for name in ("nodes", "edges"))
    x = torch.tensor(mmread(folder / "features.mtx.gz").toarray(), dtype=torch.float32)
    labels, classes = pd.factorize(nodes["label"], sort=True)
    setup = Setup(
        task_models.Papers,
        Data(x=x, edge_index=to_undirected(_links(nodes, links)), y=torch.tensor(labels), **_masks(nodes)),
        lambda module, data: module(data.x, data.edge_index),
        {None: _ids(nodes)},
        [f"word{column}" for column in range(x.shape[1])],
        most_features=30,
        hops=3,
        transform=NormalizeFeatures(),
        classes=list(classes),
        words=True,
    )
    setup = trained(setup, store / "cora.safetensors", nn.functional.cross_entropy, 200)
    setup.uncached = task_models.Papers(cached=False).eval()
    setup.uncached.load_state_dict(setup.module.state_dict())
    return setup


def cora_normalised(folder, store):
    setup = cora(folder, store)
    return replace(setup, data=setup.prepared(setup.data), transform=None, normalised=True)
