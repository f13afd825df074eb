"""Views that need nothing of a classifier but that it can be run: on the whole graph, or on a piece."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from counterflow.models.base import Cache, Classifier, Encoding
from counterflow.models.inputs import GraphTensors
from counterflow.support.interruption import checked


class WholeGraphViewer:
    """The reference: the model as trained, run on every node for every candidate."""

    constant_cost = False

    def __init__(self, model: Classifier, graph: GraphTensors) -> None:
        self.cache: Cache = {}
        self._model = model
        self._graph = graph
        self._inputs = _dense_inputs(graph)

    def view(self, nodes: Tensor, overridden: Tensor | None = None) -> "GeneralView":
        pieces = [_Piece(*self._inputs, node) for node in nodes.split(1)]
        return GeneralView(self._model, self._graph, pieces, overridden)


class PieceViewer:
    """The model run on the part of the graph that a node can feel. Its cost grows with that part."""

    constant_cost = False

    def __init__(self, model: Classifier, graph: GraphTensors) -> None:
        self.cache: Cache = {}
        self._model = model
        self._graph = graph

    def view(self, nodes: Tensor, overridden: Tensor | None = None) -> "GeneralView":
        pieces = []
        for node in nodes.tolist():
            piece, inside = self._graph.within(np.array([node]), self._model.reach)
            pieces.append(_Piece(*_dense_inputs(piece), nodes.new_tensor([int(inside.searchsorted(node))])))
        return GeneralView(self._model, self._graph, pieces, overridden)


@dataclass(frozen=True)
class _Piece:
    """A model's inputs, and the place in them of the node that is edited, (1,)."""

    x: Tensor
    adjacency: Tensor
    centre: Tensor

    def with_row(self, matrix: Tensor, row: Tensor) -> Tensor:
        return matrix.index_copy(0, self.centre, row[None])


class GeneralView:
    """One run of the model for each candidate. `encode` and `decode` need the model to be a `Flow`."""

    def __init__(
        self, model: Any, graph: GraphTensors, pieces: Sequence[_Piece], overridden: Tensor | None
    ) -> None:
        self._model = model
        self._scaler = graph.scaler
        if overridden is not None:
            pieces = [
                _Piece(piece.with_row(piece.x, row), piece.adjacency, piece.centre)
                for piece, (row,) in zip(pieces, self._scaler(overridden), strict=True)
            ]
        self._pieces = pieces

    def logits(self, x: Tensor) -> Tensor:
        def run(piece: _Piece, row: Tensor) -> Sequence[Tensor]:
            return [self._model(piece.with_row(piece.x, row), piece.adjacency)]

        return self._each(run, self._scaler(x))[0]

    def encode(self, x: Tensor) -> Encoding:
        def run(piece: _Piece, row: Tensor) -> Sequence[Tensor]:
            edited = piece.with_row(piece.x, row)
            return self._model.encode(edited, self._model.context(edited, piece.adjacency))

        return Encoding(*self._each(run, self._scaler(x)))

    def decode(self, z: Tensor) -> Tensor:
        def run(piece: _Piece, code: Tensor) -> Sequence[Tensor]:
            context = self._model.context(piece.x, piece.adjacency)
            return [self._model.decode(piece.with_row(self._model.encode(piece.x, context).z, code), context)]

        return self._scaler.inverse(self._each(run, z)[0])

    def _each(self, run: Callable[[_Piece, Tensor], Sequence[Tensor]], rows: Tensor) -> list[Tensor]:
        """Run each of the (B, K) rows on its node's piece, and keep that node's part of each output."""
        outputs = [
            [output[piece.centre] for output in run(piece, checked(row))]
            for piece, candidates in zip(self._pieces, rows, strict=True)
            for row in candidates
        ]
        return [torch.cat(parts).unflatten(0, rows.shape[:2]) for parts in zip(*outputs, strict=True)]


def _dense_inputs(graph: GraphTensors) -> tuple[Tensor, Tensor]:
    x, adjacency = graph.inputs()
    return x.to_dense(), adjacency
