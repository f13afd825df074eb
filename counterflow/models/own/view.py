"""Views of a user's module. Only a graph that is really edited is ever put to it."""

import warnings
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from counterflow.errors import OwnModelError
from counterflow.graphs.links import NO_EDITS, Links, Situation
from counterflow.graphs.matrices import dense, to_torch
from counterflow.graphs.variants import Area, Joined
from counterflow.models.base import MOST_ELEMENTS, Cache, LinkView, Unconfirmed
from counterflow.models.inputs import GraphTensors
from counterflow.models.own.model import Own, Traits
from counterflow.support.interruption import checkpoint

SMALL_GRAPH = 10_000
"""Up to this many nodes, answers are confirmed on the whole graph unless the user says otherwise."""
_MESSAGE_WIDTH = 64
"""A guess, for bounding the memory of a pass."""
_ELEMENT_SECONDS = 2e-9
_ORDINARY_HOPS, _ORDINARY_DEGREE = 3, 100
_ORDINARY_SECONDS, _LONG_SECONDS = 0.01, 1.0


def agree(logits: Tensor, others: Tensor) -> bool:
    """Up to rounding, which grows with the largest of them."""
    gap = (logits.log_softmax(-1) - others.log_softmax(-1)).abs().amax(-1)
    return bool((gap <= 2e-4 + 2e-5 * others.abs().amax(-1)).all())


class Inputs(NamedTuple):
    """A graph for the module, and the places in it of the nodes that are asked about."""

    x: Tensor
    edge_index: Tensor
    centres: Tensor


class OwnViewer:
    """Attributes:
    traits: The model's, until an answer shows that its pieces cannot be trusted.
    """

    constant_cost = False

    def __init__(self, model: Own, graph: GraphTensors, traits: Traits) -> None:
        self.cache: Cache = {}
        self.model, self.graph, self.traits = model, graph, traits
        size, pairs = graph.structure.size, model.edge_index
        self.confirms = size <= SMALL_GRAPH if model.confirm is None else model.confirm
        self.links = graph.structure if pairs is None else Links.directed(pairs, size)
        self._loops = None
        if pairs is not None and len(looped := pairs[0, pairs[0] == pairs[1]]):
            loops = np.bincount(looped, minlength=size)
            self._loops = np.append(loops, loops.min())  # A draft has one if every node has.

    def view(self, nodes: Tensor, overridden: Tensor | None = None) -> "OwnView":
        rows = self.graph.rows(nodes)[:, 0].cpu().numpy()
        return OwnView(self, [Situation(*each) for each in zip(nodes.tolist(), rows, strict=True)])

    def around(self, situation: Situation) -> "_SituatedViewer":
        return _SituatedViewer(self, situation)

    def link_view(self, situation: Situation, edits: np.ndarray) -> "Surroundings":
        return Surroundings(self, situation, edits)

    def pass_seconds(self, node: int) -> float:
        """Nothing is known of a user's code, so it never counts as quick."""
        degree = self.links.degrees(np.array([node]))[0]
        ordinary = self.traits.cut != "whole" and self.traits.hops <= _ORDINARY_HOPS
        return _ORDINARY_SECONDS if ordinary and degree <= _ORDINARY_DEGREE else _LONG_SECONDS

    def whole_inputs(self, situation: Situation | None = None) -> tuple[Tensor, Tensor]:
        """New tensors each time, since a module may change its input in place."""
        size, x = self.links.size, self._stored_rows if self.confirms else self._all_rows()
        links = self.links if situation is None else self.links.edited(situation.edits)
        count = size if situation is None else max(size, situation.node + 1)
        x = torch.cat([x, x[: count - size]])
        if situation is not None:
            x[situation.node] = to_torch(situation.row, x.device)
        nodes = np.arange(count)
        receivers, senders = links.incoming(nodes)
        return x, self.edge_index(nodes, senders, receivers)

    def edge_index(self, nodes: np.ndarray, senders: np.ndarray, receivers: np.ndarray) -> Tensor:
        """With the self-loops that the user's graph has at `nodes`."""
        pairs = np.stack([senders, receivers])
        if self._loops is not None:
            pairs = np.hstack([pairs, np.tile(np.arange(len(nodes)).repeat(self._loops[nodes]), (2, 1))])
        return to_torch(pairs, self.graph.device)

    def rows(self, situation: Situation, nodes: np.ndarray) -> Tensor:
        rows = to_torch(dense(self.graph.x[nodes.clip(max=self.links.size - 1)]), self.graph.device)
        rows = rows.to(torch.promote_types(self.model.dtype, torch.float32))
        rows[int((nodes == situation.node).argmax())] = to_torch(situation.row, rows.device)
        return rows

    def logits(self, inputs: Inputs) -> Tensor:
        checkpoint(inputs.x.numel() * _ELEMENT_SECONDS)
        return self.model.as_logits(self.model.run(inputs.x, inputs.edge_index)[inputs.centres])

    def distrust_pieces(self) -> None:
        self.traits = self.traits._replace(cut="whole")
        warnings.warn(
            "The model answered differently on a piece of the graph than on the whole. "
            "It is run on the whole graph from now on, which is slower.",
            stacklevel=1,
        )

    @cached_property
    def _stored_rows(self) -> Tensor:
        return self._all_rows()

    def _all_rows(self) -> Tensor:
        x = to_torch(dense(self.graph.x), self.graph.device)
        return x.to(torch.promote_types(self.model.dtype, torch.float32))


class _SituatedViewer:
    """Its one node is the situation's."""

    constant_cost = False

    def __init__(self, viewer: OwnViewer, situation: Situation) -> None:
        self.cache: Cache = {}
        self._viewer, self._situation = viewer, situation

    def view(self, nodes: Tensor, overridden: Tensor | None = None) -> "OwnView":
        return OwnView(self._viewer, [self._situation])


class Surroundings(LinkView):
    """What the module needs of the graph for one node, with other features or any set of the `edits`."""

    fallible = True

    def __init__(self, viewer: OwnViewer, situation: Situation, edits: np.ndarray = NO_EDITS) -> None:
        self._viewer, self._situation, self._edits = viewer, situation, edits
        self.cut, self._hops = viewer.traits.cut, viewer.traits.hops
        self._links = viewer.links.edited(situation.edits)
        self._area, self.at_a_time = None, 1
        if self.cut in ("joined", "joined_with_degrees"):
            self._area = area = Area(
                self._links, situation.node, self._hops, edits, counts_degrees=self.cut != "joined"
            )
            checkpoint(len(area.nodes) * len(situation.row) * _ELEMENT_SECONDS)
            self._rows = viewer.rows(situation, area.nodes)
            self.at_a_time = area.versions_at_a_time(len(situation.row), _MESSAGE_WIDTH, MOST_ELEMENTS)

    @property
    def outdated(self) -> bool:
        return self.cut != self._viewer.traits.cut

    def logits(self, sets: np.ndarray) -> Tensor:
        if self._area is not None:
            return self._viewer.logits(self._inputs(self._area, self._area.joined(sets), len(sets)))
        return torch.cat([self._viewer.logits(self._alone(self._edits[each[each >= 0]])) for each in sets])

    def with_rows(self, rows: Tensor) -> Tensor:
        """The logits of each of the node's `rows`: (K, D) → (K, C)."""
        return torch.cat([self._with_rows(part) for part in rows.split(self.at_a_time)])

    def _with_rows(self, rows: Tensor) -> Tensor:
        if self._area is None:
            inputs = self._unedited._replace(x=self._unedited.x.clone())
        else:
            joined = self._area.joined(np.empty((len(rows), 0), np.int64), own_rows=True)
            inputs = self._inputs(self._area, joined, len(rows))
        inputs.x.index_copy_(0, inputs.centres, rows.to(inputs.x.dtype))
        return self._viewer.logits(inputs)

    @cached_property
    def _unedited(self) -> Inputs:
        return self._alone(NO_EDITS)

    def _alone(self, edits: np.ndarray) -> Inputs:
        viewer, situation, device = self._viewer, self._situation, self._viewer.graph.device
        if self.cut == "whole":
            centre = torch.tensor([situation.node], device=device)
            return Inputs(*viewer.whole_inputs(situation.edited(edits)), centre)
        piece = self._links.edited(edits).piece(situation.node, self._hops + 1)
        return Inputs(
            viewer.rows(situation, piece.nodes), viewer.edge_index(*piece), torch.arange(1, device=device)
        )

    def _inputs(self, area: Area, joined: Joined, count: int) -> Inputs:
        origin, senders, receivers, device = *joined[:3], self._rows.device
        if self.cut == "joined":
            x = self._rows.index_select(0, to_torch(origin, device))
        else:
            # The outermost nodes keep their degrees through one more node, whose features reach no centre.
            padded = joined.outermost.repeat(joined.degrees[joined.outermost])
            senders, receivers = (
                np.append(senders, np.full(len(padded), len(origin))),
                np.append(receivers, padded),
            )
            x = self._rows.index_select(0, to_torch(np.append(origin, 0), device))
            x[-1] = x[-1] == 0
        edge_index = self._viewer.edge_index(area.nodes[origin], senders, receivers)
        return Inputs(x, edge_index, torch.arange(count, device=device))


class OwnView:
    """A candidate on which the model returns NaN counts as no change. The node's own row must not."""

    def __init__(self, viewer: OwnViewer, situations: list[Situation]) -> None:
        self._viewer, self._situations = viewer, situations
        self._first: Tensor | None = None
        self.differentiable = viewer.traits.differentiable

    @property
    def candidate_seconds(self) -> float:
        return sum(MOST_ELEMENTS * _ELEMENT_SECONDS / each.at_a_time for each in self._surroundings)

    def logits(self, x: Tensor) -> Tensor:
        return self._finite(
            torch.stack([each.with_rows(rows) for each, rows in zip(self._surroundings, x, strict=True)])
        )

    def final(self, x: Tensor) -> Tensor:
        """From the whole graph where the model asks for that. If pieces were used, they must agree."""
        viewer, searched = self._viewer, self._first is not None
        if not viewer.confirms or (searched and self._surroundings[0].cut == "whole"):
            return self.logits(x)
        whole = []
        for situation, row in zip(self._situations, x[:, 0].cpu().numpy(), strict=True):
            centre = torch.tensor([situation.node], device=x.device)
            whole.append(viewer.logits(Inputs(*viewer.whole_inputs(situation._replace(row=row)), centre)))
        confirmed = self._finite(torch.stack(whole))
        if searched and not agree(self.logits(x), confirmed):
            viewer.distrust_pieces()
            raise Unconfirmed
        return confirmed

    @cached_property
    def _surroundings(self) -> list[Surroundings]:
        return [Surroundings(self._viewer, situation) for situation in self._situations]

    def _finite(self, logits: Tensor) -> Tensor:
        finite = logits.isfinite().all(2, keepdim=True)
        if self._first is None:
            if not finite.all():
                raise OwnModelError("The model returns NaN or infinity for the node as the request gives it.")
            self._first = logits[:, :1].detach()
        return logits.where(finite, self._first)
