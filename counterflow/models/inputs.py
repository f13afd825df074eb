"""A graph as Counterflow's own models read it: scaled features and Â, on a device."""

from typing import Self

import numpy as np
from torch import Tensor

from counterflow.graphs.edit import Subject
from counterflow.graphs.edited import Subgraph
from counterflow.graphs.graph import Graph
from counterflow.graphs.matrices import SparseRows, to_torch
from counterflow.graphs.scaling import Scaler


class GraphTensors:
    """A graph's or a subgraph's matrices on the scaler's device. On the CPU they share the host's memory.

    Attributes:
        origin: The graph or subgraph itself, and `source` its form to edit and to cut subgraphs from.
    """

    def __init__(self, graph: Graph | Subgraph, scaler: Scaler) -> None:
        self.source, self.adjacency, self.scaler = graph.edited(), graph.adjacency, scaler
        self.origin = graph
        self.device, x = scaler.factor.device, graph.x
        self.links = SparseRows.of(self.adjacency, self.device)
        self._rows = to_torch(x, self.device) if isinstance(x, np.ndarray) else SparseRows.of(x, self.device)

    def rows(self, nodes: Tensor) -> Tensor:
        """Read the features of `nodes`, in the user's units: (B,) → (B, 1, D), float64."""
        stored = self._rows
        rows = stored.index_select(0, nodes) if isinstance(stored, Tensor) else stored[nodes]
        return rows.double().unsqueeze(1)

    def inputs(self) -> tuple[Tensor, Tensor]:
        """Return a model's two arguments: the scaled features and Â."""
        scaled = self.scaler.matrix(self.source.x)
        return to_torch(scaled, self.device), to_torch(self.adjacency, self.device)

    def around(self, subject: Subject, hops: int) -> Self:
        """Return the tensors of the subject's subgraph, in which its node is number 0."""
        return type(self)(self.source.edited(subject.given).subgraph(subject.nodes, hops), self.scaler)
