"""Reading a PyG `Data` or `HeteroData` as a `Graph`, with every row, column and link kept in its place."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from counterflow.errors import InvalidDataError, nearest, quote
from counterflow.features import Feature, FeatureKind
from counterflow.graphs.graph import UNLABELLED, Graph, undirected
from counterflow.graphs.kinds import BAG_WIDTH, kind_of, matrix_features
from counterflow.graphs.link_types import is_one_hot, one_hot_groups
from counterflow.graphs.matrices import Matrix, dense
from counterflow.graphs.normalised import norm_of
from counterflow.graphs.pyg_data import PygData
from counterflow.graphs.pyg_template import take_apart
from counterflow.queries import as_id

if TYPE_CHECKING:
    from torch_geometric.data import Data

Kinds = str | Sequence[str] | Mapping[str, str]
Ids = Iterable[object] | Mapping[str, Iterable[object]]
AttributeNames = Sequence[str] | Mapping[str, str]

_KINDS = (*(kind for kind in get_args(FeatureKind) if kind != "categorical"), "word")


def read_data(
    data: "Data",
    *,
    node_type: str | None = None,
    ids: Ids | None = None,
    feature_names: Iterable[str] | None = None,
    attribute_names: AttributeNames | None = None,
    directed: bool | None = None,
    titles: Ids | None = None,
    like: PygData | None = None,
) -> Graph:
    """Read `data` as a graph without classes, in which every column is a continuous feature.

    Args:
        like: As `PygData` takes it.
    """
    template, form, stored = take_apart(data, node_type)
    x = stored.to(
        torch.float32 if stored.element_size() < 8 and stored.is_floating_point() else torch.float64
    ).numpy()
    for row, column in np.argwhere(~np.isfinite(x))[:1]:
        raise InvalidDataError(f"data.x[{row}, {column}] is {x[row, column]}. Give finite values.")
    if not isinstance(attribute_names, Mapping):
        attribute_names = {f"edge_attr{column}": name for column, name in enumerate(attribute_names or ())}
    held = PygData(template, replace(form, directed=directed, attribute_names=dict(attribute_names)), like)
    own, *others = _ids(ids, held)
    return Graph(
        ids=own,
        other_ids=[each for part in others for each in part],
        edges=undirected(held.links.table[:2], held.size),
        data=held,
        titles=None if titles is None else _titles(titles, held),
        features=tuple(
            Feature(n, "continuous")
            for n in named("feature_names", feature_names, x.shape[1], "columns", "f")
        ),
        x=x,
        classes=(),
        labels=np.full(len(x), UNLABELLED),
        source="PyG Data",
    )


def check_directed(graph: Graph, directed: bool | None) -> None:
    """Refuse a declared direction that the links cannot have."""
    links = graph.as_pyg.links
    if directed is not None and (len(graph.link_types) > 1 or graph.other_ids):
        raise InvalidDataError(
            "'directed' is for links of one type. Leave it out: each type is read as it is."
        )
    if directed is False and not np.isin(links.between(links.table[1::-1]).keys, links.keys).all():
        raise InvalidDataError(
            "Some links lack their reverse, so the data is directed. Leave 'directed' out, or apply "
            "ToUndirected."
        )


def with_kinds(graph: Graph, kinds: Kinds | None) -> Graph:
    """Give each feature its declared kind, or else the one that its values show."""
    x, names = dense(graph.x), [feature.name for feature in graph.features]
    if kinds is None and len(names) >= BAG_WIDTH and is_one_hot(x):
        return replace(graph, features=(Feature("x", "categorical", categories=tuple(names)),))
    # Where each row's values are all equal, the rows were sets of words before they were normalised.
    is_bag = norm_of(x) and np.array_equal(x, (x > 0) * x.max(1, keepdims=True))
    features, matrix = matrix_features(csr_array(x) if is_bag else x, names)
    return replace(
        graph, x=matrix, features=features if kinds is None else _with_kinds(features, matrix, kinds)
    )


def with_categories(graph: Graph) -> Graph:
    """Make each run of one-hot columns one categorical feature, whose values are the columns' names."""
    features, x = list(graph.features), graph.x
    if len(features) != x.shape[1]:
        return graph
    binary = [feature.kind == "binary" for feature in features]
    groups = list(one_hot_groups(np.where(binary, dense(x), np.nan)))
    for group in reversed(groups):
        first, end = group[0], group[-1] + 1
        alone = len(groups) == 1 and all(feature.name != "x" for feature in features)
        names = tuple(feature.name for feature in features[first:end])
        features[first:end] = [
            Feature("x" if alone else f"x[{first}:{end}]", "categorical", categories=names)
        ]
    return replace(graph, features=tuple(features), x=dense(x) if groups else x)


def _by_type(argument: str, given: Ids | None, data: PygData) -> Iterator[tuple[str | None, Any, int]]:
    """Yield each node type's name, its part of what was `given` for one type or by type, and its size."""
    parts: Mapping[Any, Any] = (
        given if isinstance(given, Mapping) and data.form.node_type else {data.form.node_type: given}
    )
    for name in parts.keys() - set(data.node_types):
        raise InvalidDataError(
            f"{argument!r}: The data has no type {quote(name)}. "
            f"{nearest(str(name), map(str, data.node_types))}"
        )
    return zip(data.node_types, map(parts.get, data.node_types), np.diff(data.starts).tolist(), strict=True)


def _ids(ids: Ids | None, data: PygData) -> list[list[str]]:
    """List each node type's ids. Among several types they are TYPE/ID."""
    return [
        [
            f"{name}/{each}" if name else each
            for each in named("ids", given, count, f"{name or ''} nodes".strip())
        ]
        for name, given, count in _by_type("ids", ids, data)
    ]


def _titles(titles: Ids, data: PygData) -> list[str]:
    listed: list[str] = []
    for name, given, count in _by_type("titles", titles, data):
        own = (
            [""] * count
            if given is None
            else ["" if each is None or each != each else str(each) for each in given]
        )
        if len(own) != count:
            nodes = f"{name or ''} nodes".strip()
            raise InvalidDataError(f"'titles' has {len(own):,} entries, but there are {count:,} {nodes}.")
        listed += own
    return listed


def class_labels(y: object, count: int, classes: int) -> np.ndarray:
    """Read `y` as the labels of `count` subjects, where it is one of that many `classes` for each."""
    if not isinstance(y, Tensor) or y.is_floating_point() or y.numel() != count:
        return np.full(count, UNLABELLED)
    labels = y.cpu().long().numpy().ravel()
    return np.where((labels >= 0) & (labels < classes), labels, UNLABELLED)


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
    narrowest = kind_of(values, otherwise="continuous" if values.min() < 0 else "weight")
    own, given = Feature(name, narrowest), Feature(name, "weight" if kind == "word" else kind)
    if own.signed > given.signed or given.whole > own.whole or (kind == "binary" and narrowest != kind):
        raise InvalidDataError(f"'kinds': {quote(name)} holds values that a {kind} feature cannot take.")
    return Feature(name, narrowest, word=True) if kind == "word" else Feature(name, kind)
