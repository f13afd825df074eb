"""`GraphSet`, the whole graphs that a model was given, and reading one such graph for a request."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor

from counterflow.errors import InvalidDataError, quote, summarise
from counterflow.graphs.from_pyg import named, read_data
from counterflow.graphs.graph import UNLABELLED, Graph
from counterflow.graphs.link_types import column_names
from counterflow.graphs.pyg_template import MATRICES, fresh_copy, from_stored, to_stored

if TYPE_CHECKING:
    from torch_geometric.data import Data

StoreKey = str | tuple[str, str, str] | None
"""What PyG calls a store: a type of node or of link, or None for the graph's own."""


@dataclass(frozen=True, eq=False)
class GraphSet:
    """Graphs in the user's form, on the host.

    Attributes:
        labels: Each one's class as its `y` gives it, or `UNLABELLED`.
    """

    items: "Sequence[Data] | _Packed"
    ids: Sequence[str]
    labels: np.ndarray

    @classmethod
    def read(cls, graphs: Iterable["Data"], ids: Iterable[object] | None) -> Self:
        """Copy a list, a data set or a `Batch` of graphs, which must all have the same attributes."""
        from torch_geometric.data import Batch, Data, HeteroData

        if isinstance(graphs, Batch):
            graphs = graphs.to_data_list()
        if isinstance(graphs, Data | HeteroData) or not isinstance(
            graphs, Iterable | torch.utils.data.Dataset
        ):
            raise InvalidDataError(
                f"'graphs' is a {type(graphs).__name__}. Give a list or a data set of graphs."
            )
        items = list(graphs)
        if not items:
            raise InvalidDataError("'graphs' is empty. Give the graphs that the model was trained on.")
        for place, item in enumerate(items):
            if isinstance(item, Batch) or not isinstance(item, Data | HeteroData):
                raise InvalidDataError(
                    f"Graph {place} is a {type(item).__name__}. Give single graphs, as Data or HeteroData."
                )
            for name, key in _keys(item) ^ _keys(items[0]):
                raise InvalidDataError(
                    f"Only one of the graphs 0 and {place} has {quote(attribute_path(name, key))}. Give all "
                    "the same."
                )
            for store in item.stores:
                for key, value in store.items():
                    if key in MATRICES or (isinstance(value, Tensor) and value.layout != torch.strided):
                        raise InvalidDataError(
                            f"Graph {place} has {key} as a matrix of links or a sparse tensor. Give plain "
                            "tensors, with links in edge_index, and make any other form in 'transform' or "
                            "'call'."
                        )
        return cls(
            list(map(fresh_copy, items)),
            named("ids", ids, len(items), "graphs"),
            np.full(len(items), UNLABELLED),
        )

    def __len__(self) -> int:
        return len(self.ids)

    def editable_type(self, node_type: str | None) -> str | None:
        """Return the declared type of the nodes whose features may change, or else the only one with any."""
        stores = self.items[0].node_stores
        featured = [store._key for store in stores if "x" in store] or [stores[0]._key]
        if node_type is None and len(featured) > 1:
            lines = " or ".join(f"node_type={name!r}" for name in featured[:8])
            raise InvalidDataError(f"Say which type of node an answer may change the features of: {lines}.")
        return node_type or featured[0]

    def joined(self) -> "Data":
        """Return all the graphs as one."""
        from torch_geometric.data import Batch

        try:
            return Batch.from_data_list([self.items[place] for place in range(len(self))])
        except (RuntimeError, TypeError, ValueError) as error:
            raise InvalidDataError(
                f"The graphs do not fit into one Batch: {summarise(error)}. Give all the same widths."
            ) from error

    def stored(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Return the tensors and the document that a bundle keeps. Each attribute is one flat tensor."""
        names = [store._key for store in self.items[0].stores]
        each = [to_stored(self.items[place], names) for place in range(len(self))]
        tensors = {"labels": torch.from_numpy(self.labels)}
        for key in each[0][0]:
            tensors[f"values.{key}"] = torch.cat([own[key].flatten() for own, _ in each])
            tensors[f"shapes.{key}"] = torch.tensor([own[key].shape for own, _ in each], dtype=torch.int64)
        return tensors, {"ids": list(self.ids), "stores": [stores for _, stores in each]}

    @classmethod
    def restored(cls, tensors: Mapping[str, Tensor], document: Mapping[str, Any]) -> Self:
        return cls(_Packed(tensors, document["stores"]), document["ids"], tensors["labels"].numpy())


class _Packed:
    """A bundle's graphs, each of which is built when it is asked for."""

    def __init__(self, tensors: Mapping[str, Tensor], stores: Sequence[Any]) -> None:
        keys = [key.removeprefix("shapes.") for key in tensors if key.startswith("shapes.")]
        self._stores, self._parts = stores, {}
        for key in keys:
            shapes = tensors[f"shapes.{key}"].numpy()
            self._parts[key] = tensors[f"values.{key}"], shapes, np.append(0, shapes.prod(1).cumsum())

    def __getitem__(self, place: int) -> "Data":
        tensors = {
            key: values[starts[place] : starts[place + 1]].view(shapes[place].tolist())
            for key, (values, shapes, starts) in self._parts.items()
        }
        return from_stored(tensors, self._stores[place])


def one_graph(data: "Data", joined: Graph) -> Graph:
    """Read one graph, with the features, classes and types of link of all the model's, `joined`."""
    form = joined.as_pyg.form
    present = {
        name
        for store in data.edge_stores
        for key, value in store.items()
        if isinstance(value, Tensor)
        for name in column_names(key, value)
    }
    names = {default: name for default, name in form.attribute_names.items() if default in present}
    graph = read_data(data, node_type=form.node_type, attribute_names=names, like=joined.as_pyg)
    return replace(graph, features=joined.features, classes=joined.classes)


def attribute_path(store: "StoreKey", key: str) -> str:
    """Name an attribute as an inline graph does: by its key, after any type of node or link."""
    return key if store is None else f"{store if isinstance(store, str) else '__'.join(store)}.{key}"


def _keys(data: "Data") -> set[tuple["StoreKey", str]]:
    return {(store._key, key) for store in data.stores for key in store}
