"""The GCN at one node: its cost grows with the node's degree."""

from collections.abc import Mapping

import torch
from torch import Tensor

from counterflow.matrices import to_torch
from counterflow.models.gcn import Gcn
from counterflow.views.base import chunks
from counterflow.views.resident import ResidentGraph

_BLOCK = 16_384


class GcnViewer:
    """Caches the first layer's sums Â X W + b, or Â X where that is narrower."""

    def __init__(self, model: Gcn, graph: ResidentGraph, cache: Mapping[str, Tensor] | None = None) -> None:
        self.model = model
        self.graph = graph
        if cache is None:
            x, adjacency = graph.inputs()
            narrow = model.first.in_channels < model.first.out_channels
            cache = {"inputs": adjacency @ x.to_dense()} if narrow else {"sums": model.first(x, adjacency)}
        self.cache = cache

    def view(self, nodes: Tensor, overridden: Tensor | None = None) -> "GcnView":
        return GcnView(self, nodes)

    def all_logits(self) -> Tensor:
        """Every node's logits, (N, C), without ever holding the hidden layer for all of them."""
        model, graph = self.model, self.graph
        blocks = torch.arange(graph.links.width, device=graph.device).split(_BLOCK)
        messages = torch.cat([model.second.lin(self.sums(nodes).relu()) for nodes in blocks])
        return (to_torch(graph.adjacency, graph.device) @ messages + model.second.bias) / model.temperature

    def sums(self, nodes: Tensor) -> Tensor:
        if "sums" in self.cache:
            return self.cache["sums"][nodes]
        return self.model.first.lin(self.cache["inputs"][nodes]) + self.model.first.bias


class GcnView:
    def __init__(self, viewer: GcnViewer, nodes: Tensor) -> None:
        self._model, self._scaler = viewer.model, viewer.graph.scaler
        self._stored = self._scaler(viewer.graph.rows(nodes))
        self._owner, neighbours, weights = viewer.graph.links.entries(nodes)
        self._weights = weights[:, None, None]
        self._sums = viewer.sums(neighbours).unsqueeze(1)

    def logits(self, x: Tensor) -> Tensor:
        moved = self._model.first.lin(self._scaler(x) - self._stored)
        gathered = torch.cat([self._second_layer(part) for part in chunks(moved, self._sums.numel())], dim=1)
        return (gathered + self._model.second.bias) / self._model.temperature

    def _second_layer(self, moved: Tensor) -> Tensor:
        hidden = torch.addcmul(self._sums, self._weights, moved[self._owner]).relu()
        messages = self._weights * self._model.second.lin(hidden)
        return messages.new_zeros(len(moved), *messages.shape[1:]).index_add(0, self._owner, messages)
