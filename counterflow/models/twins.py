"""`TwinViewer`, which scores an answer with all of a classifier's *twins*: real retrainings of it."""

from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from counterflow.graphs.edit import Edit, Subject
from counterflow.graphs.graph import Graph
from counterflow.models.base import Cache, Classifier
from counterflow.models.inputs import GraphTensors
from counterflow.models.task import Readout

Model = TypeVar("Model", bound=Classifier, covariant=True)


class TwinViewer(Generic[Model]):
    """K twins bound to one graph. This one runs each on the subject's subgraph, which suits any model."""

    def __init__(self, twins: Sequence[Model], graph: GraphTensors, cache: Cache) -> None:
        self.twins, self.graph, self.cache = twins, graph, cache

    def of_subject(self, subject: Subject) -> Tensor:
        """Compute each twin's scores for a subject with all of its edits made, (K, C)."""
        x, adjacency = self.graph.around(subject, self.twins[0].reach).inputs()
        x = x.to_dense()
        return torch.stack([twin(x, adjacency)[0] for twin in self.twins])

    def of_scene(self, subject: Subject, graph: Graph, readout: Readout | None) -> Tensor:
        """Compute the same for a pair or a whole graph."""
        raise NotImplementedError

    def of_rows(self, nodes: np.ndarray, rows: np.ndarray) -> Tensor:
        """Compute the scores of stored `nodes`, each with only its own features replaced: (B, K, C)."""
        pairs = zip(nodes.tolist(), rows, strict=True)
        return torch.stack([self.of_subject(Subject((node,), Edit({node: row}))) for node, row in pairs])
