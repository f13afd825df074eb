"""The graphs that a user's module runs on: the whole, a subgraph, or many variants of one in a batch."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from counterflow.graphs.edit import Edit
from counterflow.graphs.edited import EditedGraph, Subgraph
from counterflow.graphs.graph import Graph
from counterflow.graphs.links import LinkList, stacked_values
from counterflow.graphs.matrices import spans
from counterflow.graphs.normalised import rescaled
from counterflow.graphs.to_pyg import scored_rows
from counterflow.graphs.variants import VariantBatch, Variants
from counterflow.models.base import RowEdits


class Piece(NamedTuple):
    """A graph as `PygData.build` takes it, with the rows of `x` and of the output that are the subject's.

    For pairs, `centres` are places in `nodes`, (K, 1 + R): in each row a source, and then its targets.
    """

    nodes: np.ndarray
    x: Tensor
    links: LinkList
    centres: slice | list[int] | np.ndarray = slice(None)


def side_by_side(pieces: Sequence[Piece]) -> Piece:
    """Join pieces into one graph in which none touches another. It has all their centres, in order."""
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
    rows = np.split(np.arange(len(x)), starts[1:, 1])
    centres = [own[piece.centres] for piece, own in zip(pieces, rows, strict=True)]
    return Piece(nodes, x, links, np.concatenate(centres))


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
        scored = cutter.data.types_of(variants.nodes) == 0
        self._row_of, rows = np.where(scored, scored.cumsum() - 1, -1), cutter.rows(graph, variants.nodes)
        # The last is a spare node's. It must reach no centre, and odd features let the probe see if it does.
        self._rows = torch.cat([rows, rows[:1] == 0])

    def with_own_rows(self, count: int) -> Piece:
        """Join `count` variants that differ only in the subject's features, by repeating a single one."""
        (nodes, places, links), copies = self._single
        repeats = np.where(np.arange(len(nodes)) < copies, count, 1)
        firsts, own = repeats.cumsum() - repeats, links.receivers < copies
        which, variant = spans(np.zeros(len(links), np.int64), np.where(own, count, 1))
        ends = links.table[:2, which]
        links = links[which].between(firsts[ends] + variant * (ends < copies))
        return Piece(nodes.repeat(repeats), self._features(places.repeat(repeats)), links, slice(count))

    def piece(self, sets: np.ndarray, edits: RowEdits | None = None) -> Piece:
        batch = self.variants.batch(sets) if edits is None else self.variants.batch(sets, edits[:2])
        nodes, places, links = self._laid_out(batch)
        centres = batch.centres if batch.centres.shape[1] > 1 else slice(len(sets))
        piece = Piece(nodes, self._features(places), links, centres)
        return piece if edits is None else self._cutter.rewritten(piece, batch.changed, edits.x)

    @cached_property
    def _single(self) -> tuple[tuple[np.ndarray, np.ndarray, LinkList], int]:
        batch = self.variants.batch(np.empty((1, 0), np.int64), own_rows=True)
        return self._laid_out(batch), batch.copies

    def _laid_out(self, batch: VariantBatch) -> tuple[np.ndarray, np.ndarray, LinkList]:
        """Return a batch's nodes, their places in `_rows` or -1, and its links."""
        variants, origin, (padded, padding) = self.variants, batch.origin, batch.padding
        # The outermost nodes keep their links, but those come from one spare node of each type.
        types, spare = np.unique(self._data.types_of(variants.links.senders[padding]), return_inverse=True)
        looped, loops = variants.self_loops(origin)
        ends = np.hstack([batch.links, [len(origin) + spare, padded], [looped, looped]])
        return (
            np.append(variants.nodes[origin], self._data.starts[types]),
            np.append(self._row_of[origin], np.where(types == 0, len(self._rows) - 1, -1)),
            variants.links[np.concatenate([batch.entries, padding, loops])].between(ends),
        )

    def _features(self, places: np.ndarray) -> Tensor:
        return self._rows.index_select(0, torch.from_numpy(places[places >= 0]))
