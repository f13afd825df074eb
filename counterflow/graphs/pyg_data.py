"""`PygData`, which holds a user's `Data` or `HeteroData`, and builds any edited piece of it in their form."""

import copy
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from counterflow.errors import InvalidDataError, InvalidRequestError, nearest, quote
from counterflow.graphs.edit import ADD, LinkEdits
from counterflow.graphs.link_types import Relation, as_columns, column_names, link_types
from counterflow.graphs.links import MOST_NODES, MOST_TYPES, NEW, LinkIndex, LinkList, link_keys
from counterflow.graphs.pyg_template import (
    MATRICES,
    Form,
    as_matrix,
    fresh,
    from_stored,
    in_layout,
    to_stored,
)

if TYPE_CHECKING:
    from torch_geometric.data import Data
    from torch_geometric.data.storage import BaseStorage


class _LinkStore(NamedTuple):
    """One of PyG's stores of links.

    Attributes:
        place: Its place in `data.stores`.
        ends: The node types of its sources and targets.
        first: The stored position of its first link.
        keys: The attributes that have an entry for each link.
    """

    place: int
    ends: tuple[int, int]
    first: int
    keys: list[str]


class PygData:
    """A user's graph as their module reads it, but for the scored nodes' features.

    Nodes of all types share one numbering, in which the scored type comes first and a draft last.

    Args:
        like: For one of a model's whole graphs, all of them as one. They tell the types and directions of
            links, and whose each attribute is, which one small graph cannot.

    Attributes:
        node_types: Their names, or [None].
        starts: Each type's first node, and then the number of nodes.
        node_keys: For each type, the attributes that have an entry for each node.
        links: All stored links, in the user's order.
        attribute_names: The names of the links' A attributes, and `default_names` those without the user's.
    """

    def __init__(self, template: "Data", form: Form, like: Self | None = None) -> None:
        self.template, self.form, stores = template, form, template.stores
        typed = form.node_type is not None
        others = [name for name in template.node_types if name != form.node_type] if typed else []
        self.node_types: list[str | None] = like.node_types if like else [form.node_type, *others]
        self._places = {store._key: place for place, store in enumerate(stores)}
        nodes = [stores[self._places[name]] for name in self.node_types]
        self.starts = np.cumsum([0, *(store.num_nodes or 0 for store in nodes)])
        self._stores, self._relations, tables = list[_LinkStore](), list[Relation](), [np.empty((4, 0), int)]
        for key in (store._key for store in (like or self).template.edge_stores if "edge_index" in store):
            first = sum(table.shape[1] for table in tables)
            tables.append(self._read_links(stores[self._places[key]], first, like))
        table = np.hstack(tables)
        if self.size >= MOST_NODES or len(self._relations) > MOST_TYPES:
            raise InvalidDataError(
                f"A graph may have up to {MOST_NODES - 1:,} nodes and {MOST_TYPES:,} types of link."
            )
        self.links = LinkList(np.vstack([table, np.full(table.shape[1], -1)]), np.empty((0, 0)))
        taken = [] if typed else self._stores[0].keys
        self.node_keys = [[k for k in _rows_of(store, store.num_nodes) if k not in taken] for store in nodes]
        self._name_attributes()
        if like is None:
            directed = form.directed if len(self._relations) == 1 and not typed else None
            self.link_types = link_types(self._relations, self.default_names, directed)
        else:
            self.node_keys = [
                [k for k in keys if k in s] for keys, s in zip(like.node_keys, nodes, strict=True)
            ]
            present = [like.default_names.index(name) for name in self.default_names]
            self.link_types = [kind._replace(typical=kind.typical[present]) for kind in like.link_types]
        self._store_of = np.array([self._store_number(relation) for relation in self._relations], int)

    @property
    def size(self) -> int:
        return int(self.starts[-1])

    @property
    def x_dtype(self) -> torch.dtype:
        return vars(torch)[self.form.x_dtype or "float32"]

    @cached_property
    def index(self) -> LinkIndex:
        return LinkIndex.of(self.links.table[:2], self.links.types, self.size, int(self.starts[1]))

    def types_of(self, nodes: np.ndarray) -> np.ndarray:
        """Return each node's type. A draft is of the scored type, 0."""
        return (self.starts.searchsorted(nodes, "right") - 1) % len(self.node_types)

    @property
    def link_keys(self) -> list[str]:
        """The keys of the tensors that have a row for each link, masks apart."""
        keys = (key for store in self._stores for key in store.keys if not key.endswith("mask"))
        return list(dict.fromkeys(keys))

    def listed_keys(self, name: object) -> list[str]:
        """List the attributes of the store called `name` that have an entry for each node or each link."""
        of_nodes = (keys for each, keys in zip(self.node_types, self.node_keys, strict=True) if each == name)
        of_links = (store.keys for store in self._stores if store.place == self._places.get(name))
        return [key for keys in (*of_nodes, *of_links) for key in keys]

    def numbers(self, nodes: np.ndarray) -> np.ndarray:
        """Number the nodes of a graph that `build` makes of `nodes`, each among those of its type."""
        types, numbers = self.types_of(nodes), np.empty(len(nodes), np.int64)
        for number in range(len(self.node_types)):
            numbers[types == number] = np.arange((types == number).sum())
        return numbers

    def scored(self, data: "Data") -> "BaseStorage":
        """Return the store of the scored nodes, in data of this form."""
        return data.stores[self._places[self.form.node_type]]

    def graphs_of(self, nodes: np.ndarray) -> np.ndarray:
        """Return each scored node's graph, if the data is a batch of several. A draft's is 0."""
        batch = self.scored(self.template).get("batch")
        if not isinstance(batch, Tensor) or "batch" not in self.node_keys[0]:
            return np.zeros(len(nodes), np.int64)
        return _taken(batch, np.where(nodes < len(batch), nodes, NEW)).numpy()

    def attributes_of(self, links: LinkList) -> np.ndarray:
        """Read the attributes of `links`, (E, A), with NaN for those that a link's type lacks."""
        values = np.full((len(links), len(self.default_names)), np.nan)
        for store, chosen in self._by_store(links):
            for key, tensor in self._link_tensors(store, links[chosen]).items():
                if key in self._relations[self._first_type(store)].tensors:
                    values[np.ix_(chosen, self._columns(key, tensor))] = as_columns(tensor)
        return values

    def build(self, nodes: np.ndarray, x: Tensor, links: LinkList) -> "Data":
        """Build a graph in the user's form, of fresh tensors on the host.

        Args:
            nodes: The node that each of its nodes is a copy of. A draft gets zeros in all but `x`.
            x: The features of those that are of the scored type, in order.
            links: Its links, between places in `nodes`.
        """
        data, form, types = copy.copy(self.template), self.form, self.types_of(nodes)
        stores, numbers, counts = data.stores, self.numbers(nodes), []
        for number, name in enumerate(self.node_types):
            (chosen,), store = (types == number).nonzero(), stores[self._places[name]]
            own = nodes[chosen]
            rows = np.where(own < self.size, own - self.starts[number], NEW)
            store.update({key: _taken(store[key], rows) for key in self.node_keys[number]})
            counts.append(len(chosen))
            if "num_nodes" in store:
                store["num_nodes"] = len(chosen)
        if form.x_dtype is not None:
            x = _cast(x, self.x_dtype, "data.x")
            self.scored(data)["x"] = x.reshape(len(x), *form.x_shape)
        for link_store, chosen in self._by_store(links):
            store, own = stores[link_store.place], links[chosen]
            store.update(self._link_tensors(link_store, own))
            store["edge_index"] = torch.from_numpy(np.ascontiguousarray(numbers[own.table[:2]])).to(
                store["edge_index"].dtype
            )
            for place, key, layout, dtype, weights in form.matrices:
                if place == link_store.place:
                    shape = [counts[end] for end in link_store.ends][:: MATRICES[key]]
                    matrix = as_matrix(store, weights, MATRICES[key], shape, vars(torch)[dtype])
                    store[key] = in_layout(matrix, layout)
        for place, key, layout in form.layouts:
            stores[place][key] = in_layout(stores[place][key], layout)
        for store, original in zip(stores, self.template.stores, strict=True):
            store.update({key: fresh(value) for key, value in store.items() if value is original.get(key)})
        for place, key in form.unlisted:
            del stores[place][key]
        return data

    def by_edge_type(self, edits: LinkEdits) -> dict[Any, tuple[np.ndarray, np.ndarray]]:
        """Mask the stored links that `edits` reach, and list the new ones, by PyG's edge type or None."""
        links, owners = edits.one_way()
        adds = edits.actions[owners] == ADD
        reached = np.isin(self.links.keys, link_keys(*links[:, ~adds]))
        added = LinkList(links[:, adds], edits.values)
        return {
            self.template.stores[store.place]._key: (
                reached[stored],
                added.table[:2, new] - self.starts[list(store.ends), None],
            )
            for (store, stored), (_, new) in zip(
                self._by_store(self.links), self._by_store(added), strict=True
            )
        }

    def stored(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Return the tensors and the document that a bundle keeps."""
        tensors, stores = to_stored(self.template)
        return tensors, {"stores": stores, "form": asdict(self.form)}

    @classmethod
    def restored(cls, tensors: dict[str, Tensor], document: dict[str, Any]) -> Self:
        return cls(from_stored(tensors, document["stores"]), Form(**document["form"]))

    def _read_links(self, store: "BaseStorage", first: int, like: Self | None) -> np.ndarray:
        """Note a store and its relations, and return its links' first four rows of a `LinkList`."""
        key, edge_index = store._key, store["edge_index"]
        name = "data.edge_index" if key is None else f"data[{key}].edge_index"
        if (
            not isinstance(edge_index, Tensor)
            or edge_index.is_floating_point()
            or edge_index.shape[:-1] != (2,)
        ):
            raise InvalidDataError(f"{name} must be a tensor of integers, of shape (2, links).")
        for missing in set(key[::2] if key else ()).difference(self.node_types):
            raise InvalidDataError(f"{name} links nodes of the type {quote(missing)}, and there are none.")
        ends = (0, 0) if key is None else (self.node_types.index(key[0]), self.node_types.index(key[2]))
        pairs, sizes = np.array(edge_index.numpy(), np.int64), np.diff(self.starts)[list(ends), None]
        for side, link in np.argwhere((pairs < 0) | (pairs >= sizes))[:1]:
            raise InvalidDataError(
                f"{name} names node {pairs[side, link]}, but there are {sizes[side, 0]:,}."
            )
        pairs, count = pairs + self.starts[list(ends), None], pairs.shape[1]
        # As in PyG, where there are as many nodes as links, only its name says whose an attribute is.
        ambiguous = key is None and count == self.size
        keys = [
            k
            for k in _rows_of(store, count)
            if not k.startswith("edge_label") and ("edge" in k.split("_") or not ambiguous)
        ]
        if like is not None:
            keys = [k for k in like._stores[len(self._stores)].keys if k in store]
        self._stores.append(_LinkStore(self._places[key], ends, first, keys))
        tensors = {k: store[k] for k in keys if isinstance(store[k], Tensor)}
        types = np.full(count, len(self._relations))
        codes = tensors.get("edge_type")
        coded = codes is not None and codes.dim() == 1 and not codes.is_floating_point()
        if key is None and coded and (isinstance(like._relations[0].key, int) if like else count):
            given = tensors.pop("edge_type").numpy()
            values = np.array([each.key for each in like._relations]) if like else np.unique(given)
            for unknown in np.setdiff1d(given, values)[:1]:
                raise InvalidDataError(f"No stored graph has a link whose edge_type is {unknown}.")
            types = values.searchsorted(given)
            for number, code in enumerate(values.tolist()):
                (own,) = (types == number).nonzero()
                self._relations.append(
                    Relation(code, ends, pairs[:, own], {k: t[own] for k, t in tensors.items()})
                )
        else:
            self._relations.append(Relation(key, ends, pairs, tensors))
        return np.vstack([pairs, types, first + np.arange(count)])

    def _name_attributes(self) -> None:
        names = (n for each in self._relations for item in each.tensors.items() for n in column_names(*item))
        self.default_names, given = list(dict.fromkeys(names)), self.form.attribute_names
        self._numbers = {name: number for number, name in enumerate(self.default_names)}
        for name in given.keys() - self._numbers.keys():
            raise InvalidDataError(
                f"'attribute_names': The links have no {quote(name)}. {nearest(name, self.default_names)}"
            )
        self.attribute_names = [given.get(name, name) for name in self.default_names]
        if len(set(self.attribute_names)) < len(self.attribute_names):
            raise InvalidDataError("'attribute_names' gives two attributes one name. Give each its own.")

    def _columns(self, key: str, tensor: Tensor) -> np.ndarray:
        return np.array([self._numbers[name] for name in column_names(key, tensor)], np.int64)

    def _store_number(self, relation: Relation) -> int:
        place = self._places[relation.key if isinstance(relation.key, tuple) else None]
        return [store.place for store in self._stores].index(place)

    def _first_type(self, store: _LinkStore) -> int:
        return int((self._store_of == self._stores.index(store)).argmax())

    def _by_store(self, links: LinkList) -> list[tuple[_LinkStore, np.ndarray]]:
        numbers = self._store_of[links.types]
        return [(store, np.flatnonzero(numbers == number)) for number, store in enumerate(self._stores)]

    def _link_tensors(self, link_store: _LinkStore, links: LinkList) -> dict[str, Any]:
        """Gather the attributes of `links`, which are all of one store, as their edits leave them."""
        if not link_store.keys:
            return {}
        store, rows = self.template.stores[link_store.place], links.stored - link_store.first
        taken = {key: _taken(store[key], np.where(links.stored == NEW, NEW, rows)) for key in link_store.keys}
        (edited,) = (links.written >= 0).nonzero()
        if not len(edited):
            return taken
        relation = self._relations[self._first_type(link_store)]
        if isinstance(relation.key, int):
            codes = [self._relations[number].key for number in links.types[edited]]
            taken["edge_type"][edited] = torch.tensor(codes).to(taken["edge_type"])
        for key in relation.tensors:
            flat = taken[key].view(len(links), -1)
            values = torch.from_numpy(links.values[np.ix_(links.written[edited], self._columns(key, flat))])
            flat[edited] = flat[edited].where(values.isnan(), _cast(values.nan_to_num(), flat.dtype, key))
        return taken


def _rows_of(store: "BaseStorage", count: int) -> list[str]:
    """List the attributes with `count` rows. By PyG's convention, those with "index" list nodes instead."""
    return [
        key
        for key, value in store.items()
        if (isinstance(value, list) or (isinstance(value, Tensor | np.ndarray) and value.ndim))
        and len(value) == count
        and "index" not in key
        and key not in ("face", "ptr")
    ]


def _taken(values: Any, rows: np.ndarray) -> Any:
    """Take `rows` of a tensor, an array or a list. The row `NEW` holds zeros, or None."""
    if isinstance(values, list):
        return [None if row == NEW else values[row] for row in rows.tolist()]
    if not len(values):
        values = (
            np.zeros((1, *values.shape[1:]), values.dtype)
            if isinstance(values, np.ndarray)
            else values.new_zeros(1, *values.shape[1:])
        )
    taken = (
        values[rows]
        if isinstance(values, np.ndarray)
        else values.index_select(0, torch.from_numpy(rows.clip(0)))
    )
    if (new := rows == NEW).any():
        taken[new] = 0
    return taken


def _cast(values: Tensor, dtype: torch.dtype, name: str) -> Tensor:
    """Convert values to the user's dtype. Integers must come through exactly."""
    cast = values.to(dtype)
    if not dtype.is_floating_point and (lost := values[cast != values]).numel():
        raise InvalidRequestError(
            f"{name} holds {dtype}, which cannot be {lost[0].item():g}. Give a value that fits."
        )
    return cast
