"""Applying an answer to a copy of a PyG `Data`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch

from counterflow.errors import InvalidRequestError, quote
from counterflow.graphs.edit import ADD, NO_EDIT, REMOVE, Edit
from counterflow.graphs.edited import EditedGraph, LinkIndex
from counterflow.graphs.from_pyg import named, read_edge_index
from counterflow.queries import LinkChange

if TYPE_CHECKING:
    from torch_geometric.data import Data


@dataclass(frozen=True, eq=False)
class Placement:
    """The names of a `Data`'s rows and columns, and what an answer's own request changed in it."""

    ids: Sequence[str]
    feature_names: Sequence[str]
    given: Edit = NO_EDIT


def applied(
    data: "Data",
    node_id: str | None,
    values: Mapping[str, float | str],
    links: Iterable[LinkChange],
    ids: Sequence[str] | None,
    feature_names: Sequence[str] | None,
    known: Placement | None,
) -> "Data":
    """Copy `data`, with a node's new `values` and the `links` edited. A `node_id` of None is a draft."""
    size, width = data.x.shape
    if known is None and node_id is None:
        raise InvalidRequestError("This answer is about a draft, which is not in the graph.")
    if known and (size, width) != (len(known.ids), len(known.feature_names)):
        raise InvalidRequestError(f"data.x has the shape {(size, width)}, so it is not the model's graph.")
    rows = named("ids", known.ids if known and ids is None else ids, size, "nodes")
    names = known.feature_names if known and feature_names is None else feature_names
    columns = named("feature_names", names, width, "columns", "f")

    def node(name: str | None) -> int:
        return size if name is None else _find(rows, name, "node", "ids")

    x = data.x.detach().cpu().to_dense().double().numpy()
    index = LinkIndex.of_edge_index(read_edge_index(data), size)
    graph = EditedGraph(x, index, known.given if known else NO_EDIT)
    row = graph.row(node(node_id))
    for name, value in values.items():
        if isinstance(value, str):
            raise InvalidRequestError(f"{quote(name)} is categorical, and so no single column of x.")
        row[_find(columns, name, "column", "feature_names")] = value
    table = [
        (node(link.source), node(link.target), ADD if link.action == "add" else REMOVE) for link in links
    ]
    return _as_data(graph.edited(Edit({node(node_id): row}, np.array(table, np.int64).reshape(-1, 3))), data)


def _find(names: Sequence[str], name: str, what: str, argument: str) -> int:
    try:
        return names.index(name)
    except ValueError:
        raise InvalidRequestError(f"'data' has no {what} {quote(name)}. Give its {argument!r}.") from None


def _as_data(graph: EditedGraph, data: "Data") -> "Data":
    """Write the edited graph into a copy of `data`. New nodes and links get zeros in all other attributes."""
    edited, nodes, (edge_index, stored) = data.clone(), np.arange(graph.size), graph.edge_index()
    grown, relinked = graph.size > len(data.x), bool(len(graph.edit.links))
    follow = dict.fromkeys(data.node_attrs() if grown else (), nodes)
    follow |= dict.fromkeys(data.edge_attrs() if grown or relinked else (), stored)
    for key, places in follow.items():
        # By PyG's convention, an attribute with "index" in its name lists nodes, and has no row for each.
        if isinstance(data[key], torch.Tensor) and key != "x" and "index" not in key:
            # The row of zeros comes last, where both a new node's number and `NEW` point.
            edited[key] = torch.cat([data[key], data[key].new_zeros(1, *data[key].shape[1:])])[places]
    edited.x = torch.from_numpy(graph.rows(nodes)).to(data.x)
    if grown or relinked:
        edited.edge_index = torch.from_numpy(edge_index).to(
            data.x.device if data.edge_index is None else data.edge_index
        )
    if "num_nodes" in data:
        edited.num_nodes = graph.size
    return edited
