"""Building a PyG `Data` from an edited graph, and applying an answer to a copy of the user's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from counterflow.errors import InvalidRequestError, quote
from counterflow.features import Feature, first_columns
from counterflow.graphs.edit import NO_EDIT, Edit, Subject
from counterflow.graphs.edited import EditedGraph
from counterflow.graphs.from_pyg import AttributeNames, Ids, read_data
from counterflow.graphs.graph import Graph
from counterflow.graphs.link_changes import link_edits, node_number
from counterflow.graphs.matrices import dense
from counterflow.graphs.normalised import norm_of, rescaled
from counterflow.graphs.pyg_data import PygData
from counterflow.graphs.pyg_template import Form
from counterflow.queries import LinkChange

if TYPE_CHECKING:
    from torch_geometric.data import Data


def scored_rows(data: PygData, graph: EditedGraph, nodes: np.ndarray, norm: int | None) -> Tensor:
    """Read the features of those `nodes` that are of the scored type. Edited rows are rescaled to `norm`."""
    nodes = nodes[data.types_of(nodes) == 0]
    single = data.x_dtype.is_floating_point and data.x_dtype != torch.float64
    rows = torch.from_numpy(dense(graph.rows(nodes, np.float32 if single else np.float64)))
    for node, row in graph.edit.rows.items() if norm else ():
        rows[nodes == node] = rescaled(torch.from_numpy(row), norm).to(rows.dtype)
    return rows


def whole_data(data: PygData, graph: EditedGraph, norm: int | None) -> "Data":
    """Build the whole edited graph in the user's form."""
    nodes = np.arange(graph.size)
    return data.build(nodes, scored_rows(data, graph, nodes, norm), graph.whole(data.links))


@dataclass(frozen=True, eq=False)
class Placement:
    """The names of all that a model's `Data` holds, and what an answer's own request changed in it.

    Attributes:
        like: For a whole graph, as `PygData` takes it.
    """

    ids: Sequence[str]
    other_ids: Sequence[str]
    features: tuple[Feature, ...]
    form: Form
    directed: bool
    link_names: tuple[object, ...]
    given: Edit = NO_EDIT
    like: PygData | None = None

    @classmethod
    def of(cls, graph: Graph) -> Self:
        return cls(
            graph.ids, graph.other_ids, graph.features, graph.as_pyg.form, graph.directed, _link_names(graph)
        )


class NewValue(NamedTuple):
    """One feature to change. A `node_id` of None is a draft's."""

    node_id: str | None
    feature: str
    before: float | str | None
    after: float | str


def applied(
    data: "Data",
    about: Sequence[str | None],
    values: Sequence[NewValue],
    links: Sequence[LinkChange],
    known: Placement | None,
    *,
    rescale: bool,
    ids: Ids | None,
    feature_names: Sequence[str] | None,
    attribute_names: AttributeNames | None,
) -> "Data":
    """Copy `data`, with new `values` and the `links` edited, for an answer `about` those nodes."""
    from torch_geometric.data import HeteroData

    draft, ends = None in about, (end for link in links for end in (link.source, link.target))
    named = [
        name
        for name in dict.fromkeys([*about, *(each.node_id for each in values), *ends])
        if name is not None
    ]
    if known is not None:
        node_type, directed = known.form.node_type, known.directed
        attribute_names = attribute_names or known.form.attribute_names
    elif draft:
        raise InvalidRequestError("This answer is about a draft, which is not in the graph.")
    else:
        typed = isinstance(data, HeteroData)
        node_type = [*named, *data.node_types][0].partition("/")[0] if typed else None
        directed = any(link.directed for link in links)
    graph = read_data(
        data,
        node_type=node_type,
        ids=ids,
        feature_names=feature_names,
        attribute_names=attribute_names,
        directed=directed,
        like=known.like if known else None,
    )
    if known:
        graph = _named_as(graph, known, ids is None, feature_names is None)
    for name in named:
        if graph.find(name) is None:
            raise InvalidRequestError(f"'data' has no node {quote(name)}. Give its 'ids'.")
    for name in {name for link in links for name in link.attributes or ()}.difference(graph.attribute_names):
        raise InvalidRequestError(f"'data' has no link attribute {quote(name)}. Give its 'attribute_names'.")

    subject, rows = Subject((graph.size,), known.given if known else NO_EDIT, draft), dict[int, np.ndarray]()
    for value in values:
        node = graph.size if value.node_id is None else node_number("node_id", value.node_id, graph)
        _assign(rows.setdefault(node, graph.edited(subject.given).row(node)), value, graph.features)
    edit = subject.given.then(Edit(rows, link_edits("link_changes", links, subject, graph)))
    norm = norm_of(graph.x, graph.as_pyg.x_dtype) if rescale else None
    edited = whole_data(graph.as_pyg, graph.edited(edit), norm).to(device_of(data))
    if edit.links or subject.draft:  # A Batch would go on splitting itself at its old places.
        vars(edited.stores[0]).pop("_slice_dict", None)
    return edited


def device_of(data: "Data") -> torch.device:
    tensors = (value for store in data.stores for value in store.values() if isinstance(value, Tensor))
    return next((tensor.device for tensor in tensors), torch.device("cpu"))


def _link_names(graph: Graph) -> tuple[object, ...]:
    return *(kind.name for kind in graph.link_types), *graph.attribute_names


def _named_as(graph: Graph, model: Placement, take_ids: bool, take_features: bool) -> Graph:
    """Give a graph that was just read the names of the `model`'s, which must have the same shape."""
    shape = len(model.ids), sum(feature.width for feature in model.features)
    if (graph.x.shape, len(graph.other_ids)) != (shape, len(model.other_ids)):
        raise InvalidRequestError(f"data.x has the shape {graph.x.shape}, so it is not the model's graph.")
    if _link_names(graph) != model.link_names:
        raise InvalidRequestError(
            "The links of 'data' have other types or attributes than the model's. Give the data as the "
            "model got it, before any transform."
        )
    graph = replace(graph, ids=model.ids, other_ids=model.other_ids) if take_ids else graph
    return replace(graph, features=model.features) if take_features else graph


def _assign(row: np.ndarray, value: NewValue, features: Sequence[Feature]) -> None:
    first, (_, name, before, after) = first_columns(features), value
    categories = next((feature.categories for feature in features if feature.name == name), ())
    if after in categories:
        row[first[name] : first[name] + len(categories)] = [after == each for each in categories]
    elif not isinstance(after, str):
        if name not in first:
            raise InvalidRequestError(f"'data' has no column {quote(name)}. Give its 'feature_names'.")
        row[first[name]] = after
    elif {before, after} <= first.keys() and row[first[str(before)]] == 1:  # One-hot columns, by their names.
        row[[first[str(before)], first[after]]] = 0, 1
    else:
        raise InvalidRequestError(
            f"{quote(name)} is categorical, and 'data' has no columns {quote(before)} and {quote(after)} "
            "that hold it. Give its 'feature_names'."
        )
