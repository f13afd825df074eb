"""Link views for classifiers that take Â."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from counterflow.graphs.edit import Edit, LinkEdits, Subject
from counterflow.graphs.matrices import to_torch, weighted_adjacency
from counterflow.graphs.variants import Variants
from counterflow.models.base import MOST_ELEMENTS, Classifier, LinkView
from counterflow.models.inputs import GraphTensors
from counterflow.support.interruption import checkpoint


class SubgraphLinkView(LinkView):
    """The link view that suits any model: it cuts a subgraph for each set, and runs the model on that."""

    at_a_time = 8

    def __init__(
        self, model: Classifier, graph: GraphTensors, subject: Subject, candidates: LinkEdits
    ) -> None:
        self._model, self._graph, self._subject, self._candidates = model, graph, subject, candidates

    def logits(self, sets: np.ndarray) -> Tensor:
        return torch.stack([self._one(self._candidates[chosen[chosen >= 0]]) for chosen in sets])

    def _one(self, links: LinkEdits) -> Tensor:
        x, adjacency = self._graph.around(self._subject.edited(Edit(links=links)), self._model.reach).inputs()
        return self._model(x.to_dense(), adjacency)[0]


class BatchedLinkView(LinkView):
    """A link view that scores all sets in one run, for a model that reads Â only by rows.

    Args:
        project: The work on each node's scaled features that no link affects. It is done once.
        finish: Computes the first K nodes' logits from the projected rows, Â and K.
    """

    def __init__(
        self,
        graph: GraphTensors,
        subject: Subject,
        candidates: LinkEdits,
        hops: int,
        project: Callable[[Tensor], Tensor],
        finish: Callable[[Tensor, Tensor, int], Tensor],
    ) -> None:
        edited = graph.source.edited(subject.given)
        self._variants = variants = Variants(edited, subject.node, hops, candidates, counts_degrees=True)
        checkpoint()
        rows = graph.scaler.matrix(edited.rows(variants.nodes))
        self._projected, self._finish = project(to_torch(rows, graph.device)), finish
        width = self._projected.shape[1]
        self.at_a_time = variants.at_a_time(width, width, 4 * MOST_ELEMENTS)

    def logits(self, sets: np.ndarray) -> Tensor:
        checkpoint()
        batch, device = self._variants.batch(sets), self._projected.device
        adjacency = to_torch(weighted_adjacency(batch.links, batch.degrees), device)
        checkpoint()
        rows = self._projected.index_select(0, to_torch(batch.origin, device))
        return self._finish(rows, adjacency, len(sets))
