"""A user's `Data` or `HeteroData` as plain tensors on the host, with a note of the form that they had."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from counterflow.errors import InvalidDataError, nearest, quote

if TYPE_CHECKING:
    from torch_geometric.data import Data
    from torch_geometric.data.storage import BaseStorage

MATRICES = {"adj_t": -1, "adj": 1}
"""The attributes that hold links as a matrix. A step of -1 means that its rows are the receivers."""


@dataclass(frozen=True)
class Form:
    """What a template lacks of the user's data, as JSON's types. Stores go by their place in `data.stores`.

    Attributes:
        node_type: The type of the scored nodes, if the data is heterogeneous.
        directed: For links without types: whether they are one-way. None leaves that to the data.
        attribute_names: The user's names for link attributes, by the default names.
        x_dtype, x_shape: Of one row of the scored nodes' `x`. There is no dtype without an `x`.
        layouts: The store, key and layout of each sparse node tensor.
        matrices: The store, key, layout and dtype of each matrix of links, and the key of its values or None.
        unlisted: The stores and keys that only the template has, such as the links of those matrices.
    """

    node_type: str | None = None
    directed: bool | None = None
    attribute_names: Mapping[str, str] = field(default_factory=dict)
    x_dtype: str | None = "float32"
    x_shape: tuple[int, ...] = ()
    layouts: list[tuple[int, str, str]] = field(default_factory=list)
    matrices: list[tuple[int, str, str, str, str | None]] = field(default_factory=list)
    unlisted: list[tuple[int, str]] = field(default_factory=list)


def torch_name(thing: torch.dtype | torch.layout) -> str:
    return str(thing).removeprefix("torch.")


def in_layout(tensor: Tensor, layout: str) -> Tensor:
    return tensor.to_dense() if layout == "strided" else tensor.to_sparse(layout=vars(torch)[layout])


def fresh_copy(data: "Data") -> "Data":
    """Copy `data` to the host, so that none of its tensors or arrays shares memory with the original."""
    made = copy.copy(data)
    for store in made.stores:
        store.update({key: fresh(value) for key, value in store.items()})
    return made


def fresh(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.detach().cpu().clone()
    return value.copy() if isinstance(value, np.ndarray | list | dict) else value


def take_apart(data: "Data", node_type: str | None) -> tuple["Data", Form, Tensor]:
    """Split `data` into a template, its form, and the scored nodes' features, (N, D). None shares its memory.

    The template has dense tensors only, lists all links as `edge_index`, and lacks those features.
    """
    from torch_geometric.data import Data, HeteroData

    if not isinstance(data, Data | HeteroData):
        raise InvalidDataError(f"'data' is a {type(data).__name__}. Give PyG's Data or HeteroData.")
    node_type, template = _scored_type(data, node_type), fresh_copy(data)
    scored_place = [store._key for store in template.stores].index(node_type)
    scored, form = template.stores[scored_place], Form()
    count = scored.num_nodes
    for place, store in enumerate(template.stores):
        for key in MATRICES.keys() & store.keys():
            _list_links(store, place, key, form)
        for key, value in list(store.items()):
            if isinstance(value, Tensor) and value.layout != torch.strided:
                form.layouts.append((place, key, torch_name(value.layout)))
                store[key] = value.to_dense()
    if node_type is None and "edge_index" not in template:
        template.edge_index = torch.empty(2, 0, dtype=torch.int64)
    x = scored.pop("x") if "x" in scored else None
    if x is not None and not (isinstance(x, Tensor) and x.dim() and len(x) == count):
        raise InvalidDataError("data.x must be a tensor, with a row of features for each node.")
    if not count:
        raise InvalidDataError("The graph has no nodes. Give it x, or num_nodes.")
    if x is not None and "num_nodes" not in scored:
        form.unlisted.append((scored_place, "num_nodes"))
    scored.num_nodes = count
    about = (
        {"x_dtype": None} if x is None else {"x_dtype": torch_name(x.dtype), "x_shape": tuple(x.shape[1:])}
    )
    form = Form(**vars(form) | about | {"node_type": node_type})
    return template, form, torch.empty(count, 0) if x is None else x.reshape(count, x[0].numel())


def _scored_type(data: "Data", node_type: str | None) -> str | None:
    from torch_geometric.data import HeteroData

    if not isinstance(data, HeteroData):
        if node_type is not None:
            raise InvalidDataError("'node_type' is for HeteroData, and this data has one type. Leave it out.")
        return None
    labelled = [name for name in data.node_types if "y" in data[name]] or data.node_types
    if node_type is None and len(labelled) != 1:
        lines = " or ".join(f"node_type={name!r}" for name in labelled[:8])
        raise InvalidDataError(
            f"Cannot tell which type of node the model scores. Write {lines}. For a model of pairs, use "
            "LinkModel.from_pyg."
        )
    if node_type not in (None, *data.node_types):
        raise InvalidDataError(
            f"'node_type': The data has no type {quote(node_type)}. "
            f"{nearest(str(node_type), data.node_types)}"
        )
    return node_type or labelled[0]


def _list_links(store: "BaseStorage", place: int, key: str, form: Form) -> None:
    """Replace a matrix of links by `edge_index` and `edge_weight`, or check it against those it has."""
    if not isinstance(matrix := store.pop(key), Tensor):
        raise _unreadable(key, f"is a {type(matrix).__name__}")
    if matrix.dim() != 2 or (matrix.is_sparse and matrix.dense_dim()):
        raise InvalidDataError(
            f"data.{key} has {matrix.dim()} dimensions, as for a batch of whole graphs. Give one graph, "
            "whose nodes the model scores, or use GraphModel.from_pyg."
        )
    entries = matrix.to_sparse_coo().coalesce()
    pairs, values = entries.indices()[[0, 1][:: MATRICES[key]]], entries.values()
    weights = None if (values == 1).all() else "edge_weight"
    if "edge_index" in store:
        candidates = [None, *(name for name in store if isinstance(store[name], Tensor))]
        fitting = (n for n in candidates if _lists(store, n, MATRICES[key], entries))
        if (weights := next(fitting, "")) == "":
            raise _unreadable(key, "does not hold the same links and weights as edge_index")
    else:
        for name, tensor in {"edge_index": pairs, "edge_weight": values if weights else None}.items():
            if tensor is not None:
                if name in store:
                    raise _unreadable(key, f"holds weights, and so does {name}")
                store[name] = tensor
                form.unlisted.append((place, name))
    form.matrices.append((place, key, torch_name(matrix.layout), torch_name(matrix.dtype), weights))


def as_matrix(store: "BaseStorage", weights: str | None, step: int, shape: Any, dtype: torch.dtype) -> Tensor:
    """Make a sparse matrix of a store's links. `step` is as in `MATRICES`."""
    pairs = store["edge_index"].long()[[0, 1][::step]]
    values = torch.ones(pairs.shape[1]) if weights is None else store[weights].reshape(-1)
    return torch.sparse_coo_tensor(pairs, values.to(dtype), shape, check_invariants=False).coalesce()


def _lists(store: "BaseStorage", weights: str | None, step: int, entries: Tensor) -> bool:
    if weights is not None and store[weights].numel() != store["edge_index"].shape[1]:
        return False
    made = as_matrix(store, weights, step, entries.shape, entries.dtype)
    return torch.equal(made.indices(), entries.indices()) and torch.equal(made.values(), entries.values())


def _unreadable(key: str, fault: str) -> InvalidDataError:
    return InvalidDataError(
        f"data.{key} {fault}, so it cannot follow an edit. Give the links as edge_index, and build the "
        "matrix from them in 'transform', as with transform=torch_geometric.transforms.ToSparseTensor()."
    )


def to_stored(template: "Data", order: Sequence[object] = ()) -> tuple[dict[str, Tensor], list[Any]]:
    """Split a template into a bundle's tensors, and each store's key with its plain numbers and texts.

    Args:
        order: The stores' keys, if they are not to keep their own order.
    """
    by_key = {store._key: store for store in template.stores}
    tensors, stores = dict[str, Tensor](), []
    for place, store in enumerate(by_key[key] for key in order or by_key):
        tensors |= {f"{place}.{key}": value for key, value in store.items() if isinstance(value, Tensor)}
        stores.append([store._key, {k: v for k, v in store.items() if isinstance(v, int | float | str)}])
    return tensors, stores


def from_stored(tensors: Mapping[str, Tensor], stores: list[Any]) -> "Data":
    """Rebuild the template that `to_stored` split."""
    from torch_geometric.data import Data, HeteroData

    template = Data() if len(stores) == 1 else HeteroData()
    for key, plain in stores:
        store = template.stores[0] if key is None else template[key if isinstance(key, str) else tuple(key)]
        store.update(plain)
    listed = template.stores
    for name, tensor in tensors.items():
        place, _, key = name.partition(".")
        listed[int(place)][key] = tensor
    return template
