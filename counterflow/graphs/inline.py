"""Reading a whole graph that comes with a request, and checking it against the model's stored graphs."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from counterflow.errors import InvalidDataError, InvalidRequestError, nearest, quote
from counterflow.features import first_columns
from counterflow.graphs.graph import Graph
from counterflow.graphs.graph_set import attribute_path, one_graph
from counterflow.graphs.links import ONE_WAY, link_keys
from counterflow.graphs.matrices import dense
from counterflow.queries import MAX_GRAPH_LINKS, MAX_GRAPH_NODES

if TYPE_CHECKING:
    from torch_geometric.data import Data
    from torch_geometric.data.storage import BaseStorage


def inline_graph(given: Mapping[str, Any], example: "Data", joined: Graph, read: Collection[str]) -> Graph:
    """Read an inline graph, in the dtypes of a stored `example`. It needs the attributes that are `read`."""
    from torch_geometric.data import Data, HeteroData

    data = Data() if len(example.stores) == 1 else HeteroData()
    fields = _by_path(given, typed=isinstance(data, HeteroData))
    try:
        for store in example.stores:
            own = data.stores[0] if store._key is None else data[store._key]
            own.update(_attributes(fields, store, joined, read))
            _check_lengths(own, joined)
        for path in fields.keys() - {"y"}:
            known = [attribute_path(store._key, key) for store in example.stores for key in store]
            raise InvalidDataError(f"The model's graphs have no {quote(path)}. {nearest(path, known)}")
        if data.num_nodes > MAX_GRAPH_NODES or data.num_edges > MAX_GRAPH_LINKS:
            raise InvalidDataError(
                f"It has {data.num_nodes:,} nodes and {data.num_edges:,} columns of edge_index, and the "
                f"limits are {MAX_GRAPH_NODES:,} and {MAX_GRAPH_LINKS:,}. Give it to `from_pyg` among the "
                "graphs."
            )
        graph = one_graph(data, joined)
        _check_like_the_others(graph)
    except InvalidDataError as error:
        raise InvalidRequestError(f"'graph': {error}") from error
    return graph


def _by_path(given: Mapping[str, Any], *, typed: bool) -> dict[str, Any]:
    """Flatten a heterogeneous graph's objects, one for each type, into TYPE.KEY."""
    fields: dict[str, Any] = {}
    for name, value in given.items():
        inner = typed and isinstance(value, dict)
        fields |= {f"{name}.{key}": each for key, each in value.items()} if inner else {name: value}
    return {path: value for path, value in fields.items() if value is not None}


def _attributes(
    fields: dict[str, Any], store: "BaseStorage", joined: Graph, read: Collection[str]
) -> dict[str, Any]:
    """Take one store's attributes out of `fields`, each in the form that it has in the stored `store`."""
    listed, taken = ["x", *joined.as_pyg.listed_keys(store._key)], dict[str, Any]()
    for key, like in {"num_nodes": 0, **store}.items():
        if (path := attribute_path(store._key, key)) not in fields:
            if path in read:
                raise InvalidDataError(
                    f"It lacks {quote(path)}. The model takes {', '.join(map(quote, read))}."
                )
        elif isinstance(like, Tensor) and (key != "y" or path in read):
            taken[key] = _tensor(
                path, fields.pop(path), like, 1 if "index" in key else 0 if key in listed else None
            )
        elif type(value := fields.pop(path)) is type(like) or (type(value), type(like)) == (int, float):
            taken[key] = value
        elif path in read or key == "num_nodes":
            raise InvalidDataError(f"{quote(path)} must be of the type {type(like).__name__}.")
    return taken


def _tensor(path: str, value: Any, like: Tensor, free: int | None) -> Tensor:
    """Convert nested lists. Their shape must be that of `like`, but along the axis that is `free`."""
    free = None if free is None else min(free, like.dim() - 1)
    wanted = ", ".join("any" if axis == free else str(size) for axis, size in enumerate(like.shape))
    try:
        values = np.array(value)
    except ValueError:
        values = np.array(None)
    if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        raise InvalidDataError(f"{quote(path)} must be finite numbers, in lists of the shape ({wanted}).")
    shape = [0 if axis == free else size for axis, size in enumerate(like.shape)]
    values = values if values.size or free is None else values.reshape(shape)
    if [0 if axis == free else size for axis, size in enumerate(values.shape)] != shape:
        raise InvalidDataError(f"{quote(path)} has the shape {values.shape}, and the model takes ({wanted}).")
    exact = torch.from_numpy(values.astype(np.float64))
    cast = exact.to(like.dtype)
    if not (cast.isfinite().all() if like.is_floating_point() else cast.double().equal(exact)):
        raise InvalidDataError(f"{quote(path)} holds a value that {like.dtype} cannot.")
    return cast


def _check_lengths(store: "BaseStorage", joined: Graph) -> None:
    """Refuse an attribute that lacks an entry for each node or link, and settle the number of nodes."""
    data, name = joined.as_pyg, store._key
    of_nodes = ["x", *data.node_keys[data.node_types.index(name)]] if name in data.node_types else []
    sizes = [len(store[key]) for key in of_nodes if isinstance(store.get(key), Tensor)]
    count = store.get("num_nodes", next(iter(sizes), None))
    if of_nodes and (count is None or count < 0):
        raise InvalidDataError(f"Give {quote(attribute_path(name, 'num_nodes'))}, a number from 0.")
    if not of_nodes and count is not None:
        raise InvalidDataError(f"{quote(attribute_path(name, 'num_nodes'))} is for a type of node.")
    for key in ("x", *data.listed_keys(name)):
        wanted, things = (
            (count, "nodes")
            if key in of_nodes
            else (store.get("edge_index", torch.empty(0)).shape[-1], "links")
        )
        if (
            isinstance(store.get(key), Tensor | list)
            and (key != "x" or of_nodes)
            and len(store[key]) != wanted
        ):
            raise InvalidDataError(
                f"{quote(attribute_path(name, key))} has {len(store[key]):,} rows, for {wanted:,} {things}."
            )


def _check_like_the_others(graph: Graph) -> None:
    """Refuse links that lack the reverse that all stored ones have, and a row that is no category."""
    links = graph.as_pyg.links
    mirrors = np.array([kind.mirror for kind in graph.link_types], np.int64)[links.types]
    alone = (mirrors != ONE_WAY) & ~np.isin(link_keys(links.receivers, links.senders, mirrors), links.keys)
    for sender, receiver in links.table[:2, alone].T[:1].tolist():
        raise InvalidDataError(
            f"The link from {graph.id_of(sender)} to {graph.id_of(receiver)} lacks its reverse. The model's "
            "graphs list each link in both directions."
        )
    x, first = dense(graph.x), first_columns(graph.features)
    for feature in (feature for feature in graph.features if feature.categories):
        part = x[:, (start := first[feature.name]) : start + feature.width]
        for row in np.flatnonzero(((part != 0).sum(1) != 1) | (part.sum(1) != 1))[:1]:
            raise InvalidDataError(
                f"Row {row} of x is not one-hot in the columns {start} to {start + feature.width - 1}, as "
                "the model's graphs are."
            )
