"""The reference: the model as trained, run on every node for every candidate."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from counterflow.models.flow import Encoding, Flow
from counterflow.models.gcn import Gcn
from counterflow.views.resident import ResidentGraph


class WholeGraphViewer:
    def __init__(self, model: Gcn | Flow, graph: ResidentGraph) -> None:
        self.model = model
        self.scaler = graph.scaler
        x, self.adjacency = graph.inputs()
        self.x = x.to_dense()

    def view(self, nodes: Tensor, overridden: Tensor | None = None) -> "WholeGraphView":
        return WholeGraphView(
            self, nodes, self.x[nodes, None] if overridden is None else self.scaler(overridden)
        )


@dataclass(frozen=True)
class WholeGraphView:
    viewer: WholeGraphViewer
    nodes: Tensor
    base: Tensor

    def logits(self, x: Tensor) -> Tensor:
        def run(b: int, row: Tensor) -> tuple[Tensor, ...]:
            return (self.viewer.model(self._with_row(self.viewer.x, b, row), self.viewer.adjacency),)

        return self._each(run, self.viewer.scaler(x))[0]

    def encode(self, x: Tensor) -> Encoding:
        return Encoding(*self._each(lambda b, row: self._encode(b, row)[0], self.viewer.scaler(x)))

    def decode(self, z: Tensor) -> Tensor:
        def run(b: int, code: Tensor) -> tuple[Tensor, ...]:
            encoding, context = self._encode(b, self.base[b, 0])
            return (self._flow.decode(self._with_row(encoding.z, b, code), context),)

        return self.viewer.scaler.inverse(self._each(run, z)[0])

    @property
    def _flow(self) -> Flow:
        if not isinstance(self.viewer.model, Flow):
            raise TypeError("Only a flow has latent codes.")
        return self.viewer.model

    def _encode(self, b: int, row: Tensor) -> tuple[Encoding, Tensor]:
        x = self._with_row(self.viewer.x, b, row)
        context = self._flow.context(x, self.viewer.adjacency)
        return self._flow.encode(x, context), context

    def _with_row(self, matrix: Tensor, b: int, row: Tensor) -> Tensor:
        return matrix.index_copy(0, self.nodes[b, None], row[None])

    def _each(self, run: Callable[[int, Tensor], tuple[Tensor, ...]], rows: Tensor) -> list[Tensor]:
        """Run the graph once for each of the (B, K) rows, and keep the edited node's part of each output."""
        outputs = [
            [output[self.nodes[b, None]] for output in run(b, row)]
            for b, candidates in enumerate(rows)
            for row in candidates
        ]
        return [torch.cat(parts).unflatten(0, rows.shape[:2]) for parts in zip(*outputs, strict=True)]
