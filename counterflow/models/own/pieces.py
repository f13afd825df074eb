"""The graphs that a user's module runs on: the whole, a subgraph, or many variants of one in a batch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from counterflow.graphs.edit import Edit
from counterflow.graphs.edited import EditedGraph, Subgraph
from counterflow.graphs.graph import Graph
from counterflow.graphs.links import LinkList, stacked_values
from counterflow.graphs.normalised import rescaled
from counterflow.graphs.to_pyg import scored_rows
from counterflow.graphs.variants import Variants
from counterflow.models.base import RowEdits

_KEPT = 4


class Piece(NamedTuple):
    """A graph as `PygData.build` takes it, with the rows of `x` and of the output that are the subject's.

    For pairs, `centres` are places in `nodes`, (K, 1 + R): in each row a source, and then its targets.
    """

    nodes: np.ndarray
    x: Tensor
    links: LinkList
    centres: slice | list[int] | np.ndarray = slice(None)


def side_by_side(pieces: Sequence[Piece]) -> Piece:
    """Join pieces, whose subjects are their first nodes, into one graph in which none touches another."""
    if len(pieces) == 1:
        return pieces[0]
    sizes = [(len(each.nodes), len(each.x), len(each.links.values)) for each in pieces]
    starts, tables = np.cumsum(sizes, 0) - sizes, []
    for piece, (node, _, row) in zip(pieces, starts, strict=True):
        links = piece.links
        written = np.where(links.written < 0, -1, links.written + row)
        tables.append(np.vstack([links.table[:2] + node, links.types, links.stored, written]))
    links = LinkList(np.hstack(tables), stacked_values([each.links.values for each in pieces]))
    nodes, x = np.concatenate([each.nodes for each in pieces]), torch.cat([each.x for each in pieces])
    return Piece(nodes, x, links, starts[:, 1].tolist())


class Cutter:
    """Cuts pieces from one graph. The rows that an edit changes are rescaled to `norm`, if there is one."""

    def __init__(self, graph: Graph, norm: int | None) -> None:
        self.graph, self.data, self.norm = graph, graph.as_pyg, norm

    def edited(self, edit: Edit) -> EditedGraph:
        return EditedGraph(self.graph.x, self.data.index, edit)

    def rows(self, graph: EditedGraph, nodes: np.ndarray) -> Tensor:
        return scored_rows(self.data, graph, nodes, self.norm)

    def rewritten(self, piece: Piece, places: np.ndarray, x: Tensor) -> Piece:
        """Give the nodes at `places` the rows `x`, so that gradients pass. A place of -1 is left out."""
        (kept,) = (places >= 0).nonzero()
        rows = (self.data.types_of(piece.nodes) == 0).cumsum()[places[kept]] - 1
        new = rescaled(x[kept], self.norm).to(piece.x)
        return piece._replace(x=piece.x.index_copy(0, torch.from_numpy(rows), new))

    def with_rows(self, piece: Piece, rows: RowEdits | None, variant: int) -> Piece:
        """Write one variant's `rows` into a piece that has no node twice."""
        if rows is None:
            return piece
        rows, order = rows.of(np.array([variant])), piece.nodes.argsort()
        places = order.take(piece.nodes[order].searchsorted(rows.node), mode="clip")
        return self.rewritten(piece, np.where(piece.nodes[places] == rows.node, places, -1), rows.x)

    def whole(self, edit: Edit, node: int | None = None) -> Piece:
        graph = self.edited(edit)
        nodes, row = np.arange(graph.size), min(node or 0, self.graph.num_nodes)
        centres = slice(None) if node is None else slice(row, row + 1)
        return Piece(nodes, self.rows(graph, nodes), graph.whole(self.data.links), centres)

    def around(self, edit: Edit, node: int, hops: int) -> Subgraph:
        """Find the nodes within `hops` by links of either direction, since a model may read both."""
        return self.graph.both_ways(edit).subgraph((node,), hops)

    def plain(self, edit: Edit, node: int, hops: int) -> Piece:
        graph, subgraph = self.edited(edit), self.around(edit, node, hops)
        return Piece(subgraph.nodes, self.rows(graph, subgraph.nodes), subgraph.link_list(graph), slice(1))


class JoinedPieces:
    """The pieces that join `variants` of one subject's subgraph in `graph`."""

    def __init__(self, cutter: Cutter, graph: EditedGraph, variants: Variants) -> None:
        self.variants, self._cutter, self._data = variants, cutter, cutter.data
        self._kept: dict[int, Piece] = {}
        scored = cutter.data.types_of(variants.nodes) == 0
        self._rows, self._row_of = (
            cutter.rows(graph, variants.nodes),
            np.where(scored, scored.cumsum() - 1, -1),
        )

    def with_own_rows(self, count: int) -> Piece:
        """Join `count` unedited variants. A search asks for a few sizes often, so those are kept."""
        if count not in self._kept:
            self._kept = dict(list(self._kept.items())[1 - _KEPT :])
            self._kept[count] = self.piece(np.empty((count, 0), np.int64), own_rows=True)
        return self._kept[count]

    def piece(self, sets: np.ndarray, edits: RowEdits | None = None, own_rows: bool = False) -> Piece:
        variants, data = self.variants, self._data
        batch = variants.batch(sets, own_rows=own_rows) if edits is None else variants.batch(sets, edits[:2])
        origin, links, entries, _, (padded, padding), centres, changed = batch
        nodes, rows = variants.nodes[origin], self._row_of[origin]
        # The outermost nodes keep their links, but those come from one spare node of each type.
        types, spare = np.unique(data.types_of(variants.links.senders[padding]), return_inverse=True)
        looped, loops = variants.self_loops(origin)
        ends = np.hstack([links, [len(nodes) + spare, padded], [looped, looped]])
        rows = np.append(rows[rows >= 0], types[types == 0])
        x = self._rows.index_select(0, torch.from_numpy(rows))
        if (
            types == 0
        ).any():  # Its features must reach no centre, and unlike ones let the probe see if they do.
            x[-1] = x[-1] == 0
        listed = variants.links[np.concatenate([entries, padding, loops])].between(ends)
        piece = Piece(
            np.append(nodes, data.starts[types]),
            x,
            listed,
            centres if centres.shape[1] > 1 else slice(len(sets)),
        )
        return piece if edits is None else self._cutter.rewritten(piece, changed, edits.x)
