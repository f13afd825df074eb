"""The discriminative baseline, Kipf and Welling's graph convolutional network, and its view."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from counterflow.graphs.edit import LinkEdits, Subject
from counterflow.graphs.matrices import dense, to_torch
from counterflow.models.base import MOST_ELEMENTS, Cache, View, chunks
from counterflow.models.convolution import GraphConvolution
from counterflow.models.focus import Focus, Scored, blocks, joined
from counterflow.models.inputs import GraphTensors
from counterflow.models.link_view import BatchedLinkView
from counterflow.models.module import GraphModule
from counterflow.models.registry import register_classifier
from counterflow.models.twins import TwinViewer
from counterflow.models.viewer import Viewer
from counterflow.support.interruption import checked

_NODES_AT_A_TIME = 16_384
_UNIT_SECONDS = 2e-9
"""The time for one hidden unit of one neighbour, on one core."""


@register_classifier(rank=20)
class Gcn(GraphModule):
    """A GCN of two layers, with dropout between them. The features may be a sparse tensor."""

    kind = name = "gcn"
    label = "GCN"
    description = "The graph convolutional network"
    hops = 2

    def __init__(self, width: int, classes: int, hidden: int = 256) -> None:
        super().__init__(width, classes)
        self.first = GraphConvolution(width, hidden)
        self.second = GraphConvolution(hidden, classes)

    @property
    def reach(self) -> int:
        return self.hops  # Degrees come with Â's weights.

    def forward(self, x: Tensor, adjacency: Tensor) -> Tensor:
        hidden = self.first(x, adjacency).relu()
        return self.second(_dropped(hidden) if self.training else hidden, adjacency) / self.temperature

    def shift(self, offsets: Tensor) -> None:
        self.second.bias.add_(offsets * self.temperature)

    def bind(self, graph: GraphTensors, cache: Cache | None = None) -> "GcnViewer":
        return GcnViewer(self, graph, cache)

    def bind_twins(self, twins: Sequence["Gcn"], graph: GraphTensors, cache: Cache) -> "GcnTwins":
        return GcnTwins(twins, graph, cache)

    def all_logits(self, graph: GraphTensors, cache: Cache) -> Tensor:
        """Compute every node's logits, without ever holding the hidden layer for all nodes."""
        viewer = self.bind(graph, cache)
        parts = torch.arange(graph.links.width, device=graph.device).split(_NODES_AT_A_TIME)
        messages = torch.cat([self.second.lin(viewer.sums(nodes).relu()) for nodes in parts])
        return (to_torch(graph.adjacency, graph.device) @ messages + self.second.bias) / self.temperature

    def scored(self, focus: Focus) -> Scored:
        first, second = self.first, self.second
        narrow = first.lin.in_features < first.lin.out_features
        near = focus.summed_x if narrow else focus.first_hop(first.lin(focus.x)) + first.bias

        def message(part: slice) -> Tensor:
            sums = first.bias.addmm(near[part], first.lin.weight.T) if narrow else near[part].clone()
            return second.lin(sums.relu_())

        messages = joined(map(message, blocks(len(near), len(first.bias), focus.device)), len(near))
        logits = (focus.second_hop(messages.to(focus.device)) + second.bias) / self.temperature
        return Scored({"inputs" if narrow else "sums": focus.own(near).cpu()}, logits.cpu())


def _dropped(hidden: Tensor) -> Tensor:
    """Drop out half the entries. One random byte decides eight, which makes training twice as quick."""
    masks = 2 * ((torch.arange(256)[:, None] >> torch.arange(8)) & 1).to(hidden)
    drawn = torch.randint(256, (hidden.numel() // 8 + 1,), device=hidden.device)
    return hidden * masks.index_select(0, drawn).flatten()[: hidden.numel()].view_as(hidden)


class GcnViewer(Viewer[Gcn]):
    """The GCN's viewer. It caches the first layer's sums Â X W + b, or Â X where that is narrower."""

    def _activations(self) -> Cache:
        (x, adjacency), first = self.graph.inputs(), self.model.first
        narrow = first.lin.in_features < first.lin.out_features
        return {"inputs": adjacency @ x.to_dense()} if narrow else {"sums": first(x, adjacency)}

    def view(self, nodes: Tensor, overridden: Tensor | None = None) -> "GcnView":
        return GcnView(self, nodes)

    def link_view(self, subject: Subject, candidates: LinkEdits, *, rows: bool = False) -> BatchedLinkView:
        model = self.model

        def finish(projected: Tensor, adjacency: Tensor, own: Tensor) -> Tensor:
            hidden = (adjacency @ projected).add_(model.first.bias).relu_()
            return model.with_offsets(model.second(hidden, adjacency)[: len(own)] / model.temperature)

        return BatchedLinkView(self.graph, subject, candidates, model.hops, model.first.lin, finish)

    def pass_seconds(self, node: int) -> float:
        return (
            (int(self.graph.source.index.degrees[node]) + 1)
            * self.model.first.lin.out_features
            * _UNIT_SECONDS
        )

    def sums(self, nodes: Tensor) -> Tensor:
        if "sums" in self.cache:
            return self.cache["sums"][nodes]
        return self.model.first.lin(self.cache["inputs"][nodes]) + self.model.first.bias


class GcnView(View):
    """The GCN's view. It recomputes the neighbours' first layer, so its cost grows with the degree."""

    def __init__(self, viewer: GcnViewer, nodes: Tensor) -> None:
        self._model, self._scaler = viewer.model, viewer.graph.scaler
        self._stored = self._scaler(viewer.graph.rows(nodes))
        self._owner, neighbours, weights = viewer.graph.links.entries(nodes)
        self._weights = weights[:, None, None]
        self._sums = viewer.sums(neighbours).unsqueeze(1)

    @property
    def candidate_seconds(self) -> float:
        return self._sums.numel() * _UNIT_SECONDS

    def logits(self, x: Tensor) -> Tensor:
        moved = self._model.first.lin(self._scaler(x) - self._stored)
        gathered = torch.cat([self._second_layer(part) for part in chunks(moved, self._sums.numel())], dim=1)
        return (gathered + self._model.second.bias) / self._model.temperature

    def _second_layer(self, moved: Tensor) -> Tensor:
        hidden = torch.addcmul(self._sums, self._weights, checked(moved)[self._owner]).relu()
        messages = self._weights * self._model.second.lin(hidden)
        return messages.new_zeros(len(moved), *messages.shape[1:]).index_add(0, self._owner, messages)


class GcnTwins(TwinViewer[Gcn]):
    """The GCN's twins. They share Â X, and compute a hidden layer only for the subject and its neighbours."""

    def of_subject(self, subject: Subject) -> Tensor:
        near = self.graph.source.edited(subject.given).subgraph(subject.nodes, Gcn.hops)
        adjacency = near.adjacency[: int((near.distances <= 1).sum())]
        inputs, weights = adjacency @ self.graph.scaler.matrix(near.x), dense(adjacency[:1])[0]
        first, bias = self._first_layers
        pooled, step = np.zeros_like(bias), max(1, MOST_ELEMENTS // len(bias))
        for start in range(0, inputs.shape[0], step):
            hidden = (inputs[start : start + step] @ first + bias).clip(min=0)
            pooled += weights[start : start + len(hidden)] @ hidden
        pairs = zip(self.twins, torch.from_numpy(pooled).chunk(len(self.twins)), strict=True)
        return torch.stack([(twin.second.lin(h) + twin.second.bias) / twin.temperature for twin, h in pairs])

    @cached_property
    def _first_layers(self) -> tuple[np.ndarray, np.ndarray]:
        """All twins' weights side by side, (W, K · hidden), and their biases."""
        weights = torch.cat([twin.first.lin.weight for twin in self.twins]).T.contiguous()
        return weights.numpy(), torch.cat([twin.first.bias for twin in self.twins]).numpy()
