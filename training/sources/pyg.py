"""Graphs from PyTorch Geometric: a `Data`, and the public citation graphs in its layout."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import coo_array

from counterflow.errors import InvalidDataError
from counterflow.graphs.graph import UNLABELLED, Graph, ListedLinks
from counterflow.support.tables.files import pickle_error
from training.sources.arrays import class_cells
from training.sources.assemble import assemble
from training.sources.downloads import CHECKSUMS, fetch, is_published
from training.sources.graph_files import from_arrays, read_npz
from training.sources.links import array_links
from training.sources.options import SourceOptions
from training.sources.parts import Parts

if TYPE_CHECKING:
    from torch_geometric.data import Data

PLANETOID = {"cora": "Cora", "citeseer": "CiteSeer", "pubmed": "PubMed"}
PUBLIC = (*PLANETOID, "cora-ml")

_CLASSES = {
    "cora": (
        "Theory",
        "Reinforcement_Learning",
        "Genetic_Algorithms",
        "Neural_Networks",
        "Probabilistic_Methods",
        "Case_Based",
        "Rule_Learning",
    ),
    "citeseer": ("AI", "ML", "IR", "DB", "Agents", "HCI"),
}


def from_pyg(
    data: "Data",
    *,
    ids: Sequence[str] | None = None,
    classes: Sequence[str] | None = None,
    feature_names: Sequence[str] | None = None,
    source: str = "PyG Data",
) -> Graph:
    """Make a graph of `data`'s `x`, `y`, `edge_index` and masks. Warnings go to `warnings.warn`.

    `Graph.listed` keeps `edge_index`, `edge_weight` and `edge_attr` as they are, for `adopt`.

    Args:
        ids: One for each node. Their numbers by default.
        classes: The name of each value of `y`. They keep this order. A negative `y` means unlabelled.
    """
    options = SourceOptions()
    loaded = assemble(_parts(data, source, ids, classes, feature_names, options), source, options)
    graph = replace(loaded.graph, listed=_listed(data, source))
    if unused := [name for name in ("edge_weight", "edge_attr", "edge_type") if name in data]:
        loaded.warnings.append(
            f"The trained models do not use the {' or '.join(unused)} of {source}. Bring a model that does "
            "with `NodeModel.from_pyg`."
        )
    for warning in loaded.warnings:
        warnings.warn(warning, stacklevel=2)
    if classes is None:
        return graph
    y = np.where(graph.labels == UNLABELLED, UNLABELLED, data.y.cpu().numpy().ravel()).astype(np.int64)
    present = np.unique(y[y != UNLABELLED])
    labels = np.where(y == UNLABELLED, UNLABELLED, np.searchsorted(present, y))
    return replace(graph, classes=tuple(classes[code] for code in present), labels=labels)


def _pairs(data: "Data") -> np.ndarray:
    return (
        np.empty((2, 0), np.int64) if data.edge_index is None else data.edge_index.cpu().long().numpy().copy()
    )


def _listed(data: "Data", name: str) -> ListedLinks:
    import torch

    listed = ListedLinks(_pairs(data), exact=True)
    count, values = listed.pairs.shape[1], {}
    for key in (key for key in ("edge_weight", "edge_attr") if key in data):
        values[key] = found = torch.as_tensor(data[key]).detach().cpu().to_dense().double().numpy().copy()
        if found.shape[:1] != (count,) or (key == "edge_weight" and found.size != count):
            raise InvalidDataError(
                f"{name} has {count:,} links, but {key} of shape {found.shape}. Give one for each link."
            )
    if "edge_weight" in values:
        listed = listed._replace(weights=values["edge_weight"].ravel(), weight_name="edge_weight")
    if "edge_attr" in values:
        width = math.prod(values["edge_attr"].shape[1:])
        columns = tuple(f"edge_attr{column}" for column in range(width))
        listed = listed._replace(
            attributes=values["edge_attr"].reshape(count, width), attribute_names=columns
        )
    return listed


def _parts(
    data: "Data",
    name: str,
    ids: Sequence[str] | None,
    classes: Sequence[str] | None,
    words: Sequence[str] | None,
    options: SourceOptions,
) -> Parts:
    import torch
    from torch_geometric.data import HeteroData

    if isinstance(data, HeteroData) or data.x is None or data.y is None:
        raise InvalidDataError(f"{name} needs node features in x and classes in y, for one type of node.")
    features = data.x.detach().cpu()
    features = features if features.dtype == torch.float64 else features.float()
    if features.layout == torch.strided:
        x = features.numpy()
    else:
        entries = features.to_sparse_coo().coalesce()
        x = coo_array((entries.values().numpy(), tuple(entries.indices().numpy())), shape=features.shape)
    columns = {
        "id": np.arange(x.shape[0]) if ids is None else [str(node) for node in ids],
        "label": class_cells(data.y.cpu().numpy(), classes, name),
    }
    for mask in ("train_mask", "val_mask", "test_mask"):
        if mask in data:
            # Some data sets hold several splits side by side.
            columns[mask] = data[mask].reshape(len(data[mask]), -1)[:, 0].cpu().numpy()
    for column, cells in columns.items():
        if len(cells) != x.shape[0]:
            raise InvalidDataError(f"{name} has {x.shape[0]:,} nodes, but {len(cells):,} values of {column}.")
    return from_arrays(name, columns, array_links(name, _pairs(data), None, options), x, words)


def read_public(name: str, options: SourceOptions) -> Parts:
    """Read one of the `PUBLIC` graphs, which is downloaded the first time."""
    if name in PLANETOID:
        return _read_planetoid(fetch(name, PLANETOID[name]), name, options)
    # PyG's own reading of Cora-ML would drop its weights and words.
    return read_npz(fetch(name, "cora_ml") / "cora_ml.npz", options)


def planetoid_folder(folder: Path, options: SourceOptions) -> Parts | None:
    """Read any Planetoid pickles in a user's folder, but only if they are the published ones."""
    graphs = sorted([*folder.glob("ind.*.graph"), *folder.glob("raw/ind.*.graph")])
    if not graphs:
        return None
    if len(graphs) > 1:
        raise InvalidDataError(
            f"{folder.name} holds several Planetoid graphs. Give each a folder of its own."
        )
    raw, name = graphs[0].parent, graphs[0].name.split(".")[1]
    if name not in PLANETOID or not all(is_published(name, raw / file) for file in CHECKSUMS[name]):
        raise pickle_error(f"{graphs[0].name}, which is not part of the published Cora, CiteSeer or PubMed,")
    return _read_planetoid(raw, name, options)


def _read_planetoid(raw: Path, name: str, options: SourceOptions) -> Parts:
    from torch_geometric.io import read_planetoid_data

    data = read_planetoid_data(str(raw), name)
    # PyG pads CiteSeer with nodes that have no features, and puts them in class 0.
    data.y[~data.x.any(dim=1)] = UNLABELLED
    return _parts(data, name, None, _CLASSES.get(name), None, options)
