"""Link views for classifiers that take Â."""

from collections.abc import Callable
from typing import cast

import numpy as np
import torch
from torch import Tensor

from counterflow.graphs.edit import Edit, LinkEdits, Subject
from counterflow.graphs.edited import Subgraph
from counterflow.graphs.matrices import to_torch, weighted_adjacency
from counterflow.graphs.variants import Variants
from counterflow.models.base import MOST_ELEMENTS, Classifier, LinkView, RowEdits
from counterflow.models.inputs import GraphTensors
from counterflow.support.interruption import checkpoint


class SubgraphLinkView(LinkView):
    """The link view that suits any model: it cuts a subgraph for each set, and runs the model on that."""

    at_a_time = 8

    def __init__(
        self, model: Classifier, graph: GraphTensors, subject: Subject, candidates: LinkEdits
    ) -> None:
        self._model, self._graph, self._subject, self._candidates = model, graph, subject, candidates

    def logits(self, sets: np.ndarray, rows: RowEdits | None = None) -> Tensor:
        return torch.stack(
            [
                self._one(self._candidates[chosen[chosen >= 0]], rows and rows.of(np.array([variant])))
                for variant, chosen in enumerate(sets)
            ]
        )

    def _one(self, links: LinkEdits, rows: RowEdits | None) -> Tensor:
        near = self._graph.around(self._subject.edited(Edit(links=links)), self._model.reach)
        x, adjacency = near.inputs()
        x = x.to_dense()
        if rows is not None:
            places, felt = (cast(Subgraph, near.origin).nodes[:, None] == rows.node).nonzero()
            x = x.index_copy(0, torch.from_numpy(places), near.scaler(rows.x[felt]))
        return self._model(x, adjacency)[0]


class BatchedLinkView(LinkView):
    """A link view that scores all sets in one run, for a model that reads Â only by rows.

    Args:
        project: The work on each node's scaled features that no link affects. It is done once.
        finish: Computes the first K nodes' logits from the projected rows, Â and their own rows, (K, D).
    """

    def __init__(
        self,
        graph: GraphTensors,
        subject: Subject,
        candidates: LinkEdits,
        hops: int,
        project: Callable[[Tensor], Tensor],
        finish: Callable[[Tensor, Tensor, Tensor], Tensor],
    ) -> None:
        edited = graph.source.edited(subject.given)
        self._variants = variants = Variants(edited, subject.node, hops, candidates, counts_degrees=True)
        checkpoint()
        rows = graph.scaler.matrix(edited.rows(variants.nodes))
        self._projected, self._finish = project(to_torch(rows, graph.device)), finish
        self._project, self._scaler = project, graph.scaler
        self._own = to_torch(edited.row(subject.node), graph.device)
        width = self._projected.shape[1]
        self.at_a_time = variants.at_a_time(width, width, 4 * MOST_ELEMENTS)

    def logits(self, sets: np.ndarray, rows: RowEdits | None = None) -> Tensor:
        checkpoint()
        variants, device, own = self._variants, self._projected.device, self._own.expand(len(sets), -1)
        batch = variants.batch(sets) if rows is None else variants.batch(sets, rows[:2])
        adjacency = to_torch(weighted_adjacency(batch.links, batch.degrees), device)
        checkpoint()
        projected = self._projected.index_select(0, to_torch(batch.origin, device))
        if rows is not None:
            (felt,) = (batch.changed >= 0).nonzero()
            centres = felt[batch.changed[felt] < len(sets)]
            changed = self._project(self._scaler(rows.x[felt]))
            projected = projected.index_copy(0, to_torch(batch.changed[felt], device), changed)
            own = own.index_copy(0, to_torch(batch.changed[centres], device), rows.x[centres])
        return self._finish(projected, adjacency, own)
