"""Making an answer's changes in a copy of a PyG `Data`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from pydantic import PrivateAttr

from counterflow.answers import Alternative, Explanation
from counterflow.engine.parse import ParsedQuery
from counterflow.engine.replies import Reporter
from counterflow.errors import InvalidRequestError, quote
from counterflow.graphs.from_pyg import named
from counterflow.graphs.links import ADD, NO_EDITS, REMOVE, Situation, net_edits, pair_keys

if TYPE_CHECKING:
    from torch_geometric.data import Data


class _Place:
    """Where a model's names lie in its `Data`, and what the request itself changed there."""

    def __init__(self, ids: Sequence[str], feature_names: Sequence[str], query: ParsedQuery) -> None:
        self.ids, self.feature_names = ids, feature_names
        self.row, self.edits = query.row, NO_EDITS if query.situation is None else query.situation.edits


class PlacedExplanation(Explanation):
    _place: _Place = PrivateAttr()


class PlacingReporter(Reporter):
    """For a model whose rows and columns are those of a `Data`."""

    def explanation(self, query: ParsedQuery, *arguments: Any, **options: Any) -> Explanation:
        answer = PlacedExplanation.model_construct(**dict(super().explanation(query, *arguments, **options)))
        answer._place = _Place(self._parts.graph.ids, self._names, query)
        return answer


def applied(
    answer: Explanation,
    chosen: Alternative,
    data: "Data",
    ids: Sequence[str] | None,
    feature_names: Sequence[str] | None,
) -> "Data":
    place = answer._place if isinstance(answer, PlacedExplanation) else None
    if place is None and answer.node_id is None:
        raise InvalidRequestError("This answer is about a draft, which is not in the graph.")
    size, width = data.x.shape
    if place is not None and (size, width) != (len(place.ids), len(place.feature_names)):
        raise InvalidRequestError(f"data.x has the shape {(size, width)}, so it is not the model's graph.")
    ids = place.ids if place and ids is None else named("ids", ids, size, "nodes")
    if place is None or feature_names is not None:
        feature_names = named("feature_names", feature_names, width, "columns", "f")
    else:
        feature_names = place.feature_names

    def node(node_id: str | None) -> int:
        return size if node_id is None else _find(ids, node_id, "node", "ids")

    own = node(answer.node_id)
    row = data.x.to_dense()[own].detach().cpu().numpy() if place is None or place.row is None else place.row
    row = row.astype(np.float64)
    for change in chosen.changes:
        if isinstance(change.after, str):
            raise InvalidRequestError(
                f"{quote(change.feature)} is categorical, and so no single column of x."
            )
        row[_find(feature_names, change.feature, "column", "feature_names")] = change.after
    found = [
        (node(e.source), node(e.target), ADD if e.action == "add" else REMOVE) for e in chosen.link_changes
    ]
    edits = net_edits(place.edits if place else NO_EDITS, np.array(found, np.int64).reshape(-1, 3))
    return _edited(data, Situation(own, row, edits))


def _find(names: Sequence[str], name: str, what: str, argument: str) -> int:
    try:
        return names.index(name)
    except ValueError:
        raise InvalidRequestError(f"'data' has no {what} {quote(name)}. Give its {argument!r}.") from None


def _edited(data: "Data", situation: Situation) -> "Data":
    """Other attributes of nodes and links keep in step. A draft and a new link get zeros in them."""
    edited, (node, row, edits) = data.clone(), situation
    by_node, by_link = (
        [key for key in keys if isinstance(data[key], torch.Tensor) and key != "edge_index"]
        for keys in (data.node_attrs(), data.edge_attrs())
    )
    edited.x = edited.x.detach().to_dense()
    if node == len(edited.x):
        for key in by_node:
            edited[key] = torch.cat([edited[key], torch.zeros_like(edited[key][:1])])
        if "num_nodes" in data:
            edited.num_nodes = node + 1
    edited.x[node] = torch.from_numpy(row).to(edited.x)
    if len(edits):
        links = torch.empty(2, 0, dtype=torch.long) if data.edge_index is None else data.edge_index
        kept = ~np.isin(
            pair_keys(links.T.cpu().numpy().astype(np.int64)), pair_keys(edits[edits[:, 2] == REMOVE])
        )
        added = torch.from_numpy(edits[edits[:, 2] == ADD, :2].T).to(links)
        edited.edge_index = torch.cat([links[:, torch.from_numpy(kept)], added, added.flip(0)], 1)
        for key in by_link:
            edited[key] = torch.cat(
                [data[key][kept], data[key].new_zeros(2 * added.shape[1], *data[key].shape[1:])]
            )
    return edited
