"""Views of link edits, for classifiers that take Â."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from counterflow.graphs.links import Situation
from counterflow.graphs.matrices import to_torch, weighted_adjacency
from counterflow.graphs.variants import Area
from counterflow.models.base import MOST_ELEMENTS, Classifier, LinkView
from counterflow.models.inputs import GraphTensors
from counterflow.support.interruption import checkpoint


class PieceLinkView(LinkView):
    """The general one: each set's piece of the graph is cut anew, and the model is run on it."""

    at_a_time = 8

    def __init__(
        self, model: Classifier, graph: GraphTensors, situation: Situation, edits: np.ndarray
    ) -> None:
        self._model, self._graph, self._situation, self._edits = model, graph, situation, edits

    def logits(self, sets: np.ndarray) -> Tensor:
        return torch.stack([self._one(chosen[chosen >= 0]) for chosen in sets])

    def _one(self, chosen: np.ndarray) -> Tensor:
        checkpoint()
        piece = self._graph.around(self._situation.edited(self._edits[chosen]), self._model.reach)
        x, adjacency = piece.inputs()
        return self._model(x.to_dense(), adjacency)[0]


class JoinedLinkView(LinkView):
    """All sets in one run, for a model that reads Â only by rows.

    Args:
        project: The work on each node's scaled features that no link affects. It is done once.
        finish: The first K nodes' logits, from the projected rows, Â and K.
    """

    def __init__(
        self,
        graph: GraphTensors,
        situation: Situation,
        edits: np.ndarray,
        hops: int,
        project: Callable[[Tensor], Tensor],
        finish: Callable[[Tensor, Tensor, int], Tensor],
    ) -> None:
        links = graph.structure.edited(situation.edits)
        self._area = area = Area(links, situation.node, hops, edits, counts_degrees=True)
        checkpoint()
        rows = graph.scaler.matrix(graph.rows_in(situation, area.nodes))
        self._projected, self._finish = project(to_torch(rows, graph.device)), finish
        width = self._projected.shape[1]
        self.at_a_time = area.versions_at_a_time(width, width, 4 * MOST_ELEMENTS)

    def logits(self, sets: np.ndarray) -> Tensor:
        checkpoint()
        joined, device = self._area.joined(sets), self._projected.device
        adjacency = to_torch(weighted_adjacency(joined.senders, joined.receivers, joined.degrees), device)
        checkpoint()
        rows = self._projected.index_select(0, to_torch(joined.origin, device))
        return self._finish(rows, adjacency, len(sets))
