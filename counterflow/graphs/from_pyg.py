"""Reading a PyG `Data` as a `Graph`, with every row, column and link where the user's model expects it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import torch
from torch import Tensor

from counterflow.errors import InvalidDataError, nearest, quote
from counterflow.features import Feature, FeatureKind
from counterflow.graphs.graph import UNLABELLED, Graph, undirected
from counterflow.graphs.kinds import kind_of, matrix_features
from counterflow.graphs.matrices import Matrix, dense
from counterflow.queries import as_id

if TYPE_CHECKING:
    from torch_geometric.data import Data

Kinds = str | Sequence[str] | Mapping[str, str]

_KINDS = (*(kind for kind in get_args(FeatureKind) if kind != "categorical"), "word")


def read_data(
    data: "Data", ids: Iterable[object] | None, feature_names: Iterable[str] | None, kinds: Kinds | None
) -> Graph:
    """Read a `Data` as a graph that has no classes yet."""
    from torch_geometric.data import Data

    stored = data.x if isinstance(data, Data) else None
    if not isinstance(stored, Tensor) or stored.dim() != 2 or not stored.numel():
        raise InvalidDataError("'data' needs x, a tensor with a row of features for each node of one type.")
    stored = stored.detach().cpu().to_dense()
    x = stored.to(torch.float64 if stored.dtype == torch.float64 else torch.float32, copy=True).numpy()
    if not np.isfinite(x).all():
        row, column = np.argwhere(~np.isfinite(x))[0]
        raise InvalidDataError(f"data.x[{row}, {column}] is {x[row, column]}. Give finite values.")
    pairs = read_edge_index(data)
    features, matrix = matrix_features(x, named("feature_names", feature_names, x.shape[1], "columns", "f"))
    return Graph(
        ids=named("ids", ids, len(x), "nodes"),
        edges=undirected(pairs, len(x)),
        edge_index=pairs,
        features=features if kinds is None else _with_kinds(features, matrix, kinds),
        x=matrix,
        classes=(),
        labels=np.full(len(x), UNLABELLED),
        source="PyG Data",
    )


def with_classes(graph: Graph, y: object, classes: Iterable[object] | None, count: int) -> Graph:
    """Give the graph `count` classes, and `y` as its labels if that is one class for each node."""
    graph = replace(graph, classes=tuple(named("classes", classes, count, "outputs")))
    if not isinstance(y, Tensor) or y.is_floating_point() or y.numel() != graph.num_nodes:
        return graph
    labels = y.cpu().long().numpy().ravel()
    return replace(graph, labels=np.where((labels >= 0) & (labels < count), labels, UNLABELLED))


def named(
    argument: str, given: Iterable[object] | None, count: int, things: str, prefix: str = ""
) -> list[str]:
    """Check the `given` names of `count` things. Without any, number the things from 0."""
    if given is None:
        return [f"{prefix}{number}" for number in range(count)]
    names = [str(as_id(name)) for name in given]
    if len(names) != count:
        raise InvalidDataError(f"{argument!r} has {len(names):,} names, but there are {count:,} {things}.")
    if len(set(names)) < count:
        raise InvalidDataError(
            f"{argument!r} holds {quote(Counter(names).most_common(1)[0][0])} more than once."
        )
    return names


def read_edge_index(data: "Data") -> np.ndarray:
    """Return a checked copy of the links, just as `data` has them, (2, E)."""
    if (edge_index := data.edge_index) is None:
        return np.empty((2, 0), np.int64)
    if not isinstance(edge_index, Tensor) or edge_index.is_floating_point() or edge_index.shape[:-1] != (2,):
        raise InvalidDataError("data.edge_index must be a tensor of integers, of shape (2, links).")
    pairs, size = np.array(edge_index.cpu().numpy(), np.int64), len(data.x)
    if (outside := pairs[(pairs < 0) | (pairs >= size)]).size:
        raise InvalidDataError(f"data.edge_index names node {outside[0]}, but data.x has {size:,} rows.")
    return pairs


def _with_kinds(features: Sequence[Feature], x: Matrix, kinds: Kinds) -> tuple[Feature, ...]:
    names = [feature.name for feature in features]
    if isinstance(kinds, str):
        kinds = dict.fromkeys(names, kinds)
    elif not isinstance(kinds, Mapping):
        if len(kinds) != len(names):
            raise InvalidDataError(
                f"'kinds' has {len(kinds):,} entries, but there are {len(names):,} columns."
            )
        kinds = dict(zip(names, kinds, strict=True))
    for name in kinds.keys() - set(names):
        raise InvalidDataError(
            f"'kinds' names {quote(name)}, which is no feature. {nearest(str(name), names)}"
        )
    return tuple(
        _of_kind(feature.name, kinds[feature.name], values) if feature.name in kinds else feature
        for feature, values in zip(features, dense(x).T, strict=True)
    )


def _of_kind(name: str, kind: Any, values: np.ndarray) -> Feature:
    if kind not in _KINDS:
        raise InvalidDataError(f"'kinds': {quote(kind)} is no kind of column. {nearest(str(kind), _KINDS)}")
    narrowest = "continuous" if values.min() < 0 else kind_of(values, otherwise="weight")
    widths = ("binary", "count", "weight", "continuous")
    if widths.index(narrowest) > widths.index("weight" if kind == "word" else kind):
        raise InvalidDataError(f"'kinds': {quote(name)} holds values that a {kind} feature cannot take.")
    return Feature(name, narrowest, word=True) if kind == "word" else Feature(name, kind)
