"""`SubjectRunner`, which scores one subject's candidates with a user's module."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from counterflow.errors import OwnModelError
from counterflow.graphs.edit import NO_EDIT, NO_LINKS, Edit, LinkEdits, Subject
from counterflow.graphs.variants import Variants
from counterflow.models.base import MOST_ELEMENTS, LinkView, RowEdits
from counterflow.models.own.bound import ELEMENT_SECONDS, MESSAGE_WIDTH, BoundModule
from counterflow.models.own.first_layer import FirstLayer
from counterflow.models.own.pieces import JoinedPieces, Piece, side_by_side
from counterflow.support.interruption import checkpoint

_FEW_VARIANTS = 8
"""A subject is dear to score if fewer of its variants than this fit into one pass."""


class SubjectRunner(LinkView):
    """Runs the module for one subject, with other features or any set of its `candidates`, as `cut` says.

    Args:
        strict: Keep to that cut. Otherwise the whole graph stands in for a piece that is nearly as large, and
            for one that the module cannot take, such as a piece without any node of some type.

    Attributes:
        nodes: Those whose features the subject may feel, unless it is `on_whole_graph`.
    """

    def __init__(
        self, viewer: BoundModule, subject: Subject, candidates: LinkEdits = NO_LINKS, *, strict: bool = False
    ) -> None:
        self._viewer, self._subject, self._candidates, self._strict = viewer, subject, candidates, strict
        self.cut, self._hops, cutter = viewer.traits.cut, viewer.traits.hops, viewer.cutter
        self._joined, self.at_a_time, width = None, 1, cutter.graph.x.shape[1]
        self._whole, self.nodes = self.cut == "whole", np.empty(0, np.int64)
        if self.cut in ("joined", "joined_with_degrees"):
            graph, padded = cutter.edited(subject.given), self.cut != "joined"
            variants = Variants(
                graph, subject.node, self._hops, candidates, counts_degrees=padded, padded=padded
            )
            self.nodes = variants.nodes
            self.at_a_time = variants.at_a_time(max(width, 1), MESSAGE_WIDTH, MOST_ELEMENTS)
            large = self.at_a_time < _FEW_VARIANTS and 2 * len(self.nodes) > cutter.graph.size
            self._whole = large and not (strict or len(candidates))
            if not self._whole:
                checkpoint(len(self.nodes) * width * ELEMENT_SECONDS)
                self._joined = JoinedPieces(cutter, graph, variants)
        elif not self._whole:
            subgraph = cutter.around(subject.given, subject.node, self._hops + 1)
            elements = len(subgraph.nodes) * max(width, 1) + int(subgraph.degrees.sum()) * MESSAGE_WIDTH
            self.nodes, self.at_a_time = subgraph.nodes, max(1 + strict, MOST_ELEMENTS // elements)
            self._whole = self.at_a_time == 1 and 2 * len(subgraph.nodes) > cutter.graph.size
        if self._whole:
            self.at_a_time = 1

    @property
    def on_whole_graph(self) -> bool:
        return self._whole

    @property
    def dear(self) -> bool:
        if not self._whole:
            return self.at_a_time < _FEW_VARIANTS
        graph, links = self._viewer.cutter.graph, self._viewer.cutter.data.links
        elements = graph.num_nodes * graph.x.shape[1] + len(links) * MESSAGE_WIDTH
        return elements > MOST_ELEMENTS // _FEW_VARIANTS

    def logits(self, sets: np.ndarray, rows: RowEdits | None = None) -> Tensor:
        return self._scores(sets, None, rows)

    def agrees(self, chosen: np.ndarray, final: Tensor, rows: RowEdits | None = None) -> bool:
        viewer = self._viewer
        if self.cut == viewer.traits.cut != "whole" and not viewer.model.agree(
            self.logits(chosen[None], rows)[0], final
        ):
            viewer.distrust_subgraphs()
        return self.cut == viewer.traits.cut

    def with_rows(self, rows: Tensor, *, searching: bool = False) -> Tensor:
        """Score the subject with each of `rows` as its features: (K, D) → (K, C).

        Args:
            searching: No verdict rests on these scores, so earlier passes' work may be used again.
        """
        if searching and self._whole and self.dear and not torch.is_inference_mode_enabled():
            return torch.cat([self._viewer.spend(self.piece(1), row, self._layer) for row in rows.split(1)])
        return torch.cat(
            [self._scores(np.empty((len(part), 0), np.int64), part) for part in rows.split(self.at_a_time)]
        )

    def piece(self, count: int) -> Piece:
        """Make a fresh piece that holds the subject `count` times, for as many rows."""
        if self._joined is not None:
            return self._joined.with_own_rows(count)
        piece = self._unedited
        return side_by_side([piece] * count) if count > 1 else piece._replace(x=piece.x.clone())

    def _scores(self, sets: np.ndarray, rows: Tensor | None, edits: RowEdits | None = None) -> Tensor:
        viewer = self._viewer
        if self._whole and len(sets) > 1:
            return torch.cat(
                [
                    self._scores(
                        sets[[k]], None if rows is None else rows[[k]], edits and edits.of(np.array([k]))
                    )
                    for k in range(len(sets))
                ]
            )
        try:
            if rows is not None:
                return viewer.spend(self.piece(len(rows)), rows)
            if self._joined is not None:
                return viewer.spend(self._joined.piece(sets, edits))
            pieces = [self._alone(Edit(links=self._candidates[each[each >= 0]])) for each in sets]
            pieces = [viewer.cutter.with_rows(piece, edits, k) for k, piece in enumerate(pieces)]
            return viewer.spend(side_by_side(pieces))
        except OwnModelError:
            if self._whole or self._strict:
                raise
        self._joined, self._whole, self.at_a_time = None, True, 1
        vars(self).pop("_unedited", None)
        return self._scores(sets, rows, edits)

    @cached_property
    def _layer(self) -> FirstLayer:
        return FirstLayer()

    @cached_property
    def _unedited(self) -> Piece:
        return self._alone(NO_EDIT)

    def _alone(self, edit: Edit) -> Piece:
        cutter, node, edit = self._viewer.cutter, self._subject.node, self._subject.given.then(edit)
        return cutter.whole(edit, node) if self._whole else cutter.plain(edit, node, self._hops + 1)
