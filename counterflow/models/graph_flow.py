"""The flow of Ohly, "Flow-based counterfactuals for interpretable graph node classification", with its view.

After an edit, layer k of 4 matters only within min(k, 4 - k) hops: further nodes are unchanged, or can
no longer reach the edited one. So the view caches each layer's messages and their sums, and propagates
only differences. Its inverse runs the same way, from the last layer to the first.
"""

from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from counterflow.graphs.links import Situation
from counterflow.graphs.matrices import Matrix, dense, to_torch
from counterflow.graphs.neighbourhood import Neighbourhood
from counterflow.models.base import Cache, Encoding, chunks
from counterflow.models.convolution import GraphConvolution
from counterflow.models.flow import Flow, zero_linear
from counterflow.models.inputs import GraphTensors
from counterflow.models.link_view import JoinedLinkView
from counterflow.models.registry import register_classifier
from counterflow.support.interruption import checked, checkpoint

_LAYERS = range(4)
_HOPS_BY_LAYER = (1, 2, 1, 0)
_HOPS_FOR_AN_INVERSE = (2, 2, 2, 1)
"""How far each layer must be brought up to date after an override, for the inverse to start from."""
# On one core: to find a link of a neighbourhood, and to work on one column of one of its nodes.
_LINK_SECONDS, _COLUMN_SECONDS = 8e-7, 2e-8

# FrEIA concatenates a condition to the features, so the graph cannot travel as one.
# A context variable reaches the subnets without any state that two threads would share.
_ADJACENCY: ContextVar[Tensor] = ContextVar("adjacency")


class GraphSubnet(nn.Module):
    def __init__(self, inputs: int, outputs: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.conv = GraphConvolution(inputs, hidden)
        self.dropout = nn.Dropout(dropout)
        self.out = zero_linear(hidden, outputs)

    def forward(self, h: Tensor) -> Tensor:
        return self.out(self.dropout(self.conv(h, _ADJACENCY.get()).relu()))


@register_classifier(rank=11)
class GraphFlow(Flow):
    """Two coupling blocks whose subnets are graph convolutions. Its context is Â itself."""

    kind = "graph_flow"
    variant = "graph"
    hops = 4
    clamp = 2.0

    def __init__(self, width: int, classes: int, hidden: int = 128, dropout: float = 0.5) -> None:
        super().__init__(width, classes, 2, lambda i, o: GraphSubnet(i, o, hidden, dropout))

    def context(self, x: Tensor, adjacency: Tensor) -> Tensor:
        return adjacency

    def log_prior(self, context: Tensor) -> Tensor:
        return self.means.new_zeros(len(self.means))

    def bind(self, graph: GraphTensors, cache: Cache | None = None) -> "GraphFlowViewer":
        return GraphFlowViewer(self, graph, cache)

    def encodings(self, x: Matrix, adjacency: csr_array, cache: Cache) -> Iterator[Encoding]:
        yield self.encode(to_torch(dense(x), self.gain.device), to_torch(adjacency, self.gain.device))

    def _run_block(self, block: nn.Module, h: Tensor, context: Tensor, rev: bool) -> tuple[Tensor, Tensor]:
        token = _ADJACENCY.set(context)
        try:
            (h,), log_det = block((h,), rev=rev)
        finally:
            _ADJACENCY.reset(token)
        return h, log_det


class _State(NamedTuple):
    """The neighbourhood before an edit: a sweep's two input halves, and each layer's messages and sums."""

    halves: Sequence[Tensor]
    messages: Sequence[Tensor]
    sums: Sequence[Tensor]


class GraphFlowViewer:
    constant_cost = False

    def __init__(self, model: GraphFlow, graph: GraphTensors, cache: Cache | None) -> None:
        self.model = model
        self.graph = graph
        self.scaler = graph.scaler.then(model.gain)
        self.subnets = model.subnets()
        self.node_seconds = _COLUMN_SECONDS * (len(model.gain) + 2 * self.subnets[0].out.in_features)
        self.cache = self._activations() if cache is None else cache

    def view(self, nodes: Tensor, overridden: Tensor | None = None) -> "GraphFlowView":
        return GraphFlowView(self, nodes, overridden)

    def link_view(self, situation: Situation, edits: np.ndarray) -> JoinedLinkView:
        def finish(x: Tensor, adjacency: Tensor, count: int) -> Tensor:
            return self.model(x, adjacency)[:count]

        return JoinedLinkView(self.graph, situation, edits, self.model.hops, Tensor.to_dense, finish)

    def pass_seconds(self, node: int) -> float:
        """At most, since neighbours may share theirs."""
        return min(self.links_near(node), self.graph.links.width) * self.node_seconds

    def links_near(self, node: int) -> int:
        """How many links the node and its neighbours have."""
        starts = self.graph.adjacency.indptr
        near = self.graph.adjacency.indices[starts[node] : starts[node + 1]]
        return int((starts[near + 1] - starts[near]).sum())

    def couple(self, k: int, half: Tensor, sums: Tensor, rev: bool = False) -> tuple[Tensor, Tensor]:
        """Layer k's half after the layer, or before it if `rev`, and the log-scales."""
        s, t = checked(self.subnets[k].out(checked(sums).relu())).chunk(2, -1)
        s = checked(self.model.clamp * s.tanh())
        return (half - t) / s.exp() if rev else t.addcmul(half, s.exp()), s

    def _activations(self) -> dict[str, Tensor]:
        x, adjacency = self.graph.inputs()
        halves, cache = _split(x.to_dense() * self.model.gain), {}
        for k, subnet in enumerate(self.subnets):
            cache[f"messages.{k}"] = subnet.conv.lin(halves[1 - k % 2])
            cache[f"sums.{k}"] = adjacency @ cache[f"messages.{k}"] + subnet.conv.bias
            halves[k % 2], _ = self.couple(k, halves[k % 2], cache[f"sums.{k}"])
        return cache


class GraphFlowView:
    """Its cost grows with the nodes' two-hop neighbourhoods."""

    def __init__(self, viewer: GraphFlowViewer, nodes: Tensor, overridden: Tensor | None) -> None:
        self._viewer = viewer
        self._overridden = overridden
        self._nodes = nodes
        self._rows = viewer.graph.rows(nodes)

    @property
    def candidate_seconds(self) -> float:
        return self._area.sizes[2] * self._viewer.node_seconds

    @cached_property
    def _area(self) -> Neighbourhood:
        checkpoint(_LINK_SECONDS * sum(map(self._viewer.links_near, self._nodes.tolist())))
        return Neighbourhood(self._viewer.graph.links, self._nodes)

    @cached_property
    def _stored(self) -> _State:
        checkpoint(2 * self.candidate_seconds)  # No search does with fewer passes.
        viewer, nodes = self._viewer, self._area.nodes
        return _State(
            _split(viewer.scaler(checked(viewer.graph.rows(nodes)))),
            [checked(viewer.cache[f"messages.{k}"][nodes]).unsqueeze(1) for k in _LAYERS],
            [checked(viewer.cache[f"sums.{k}"][nodes]).unsqueeze(1) for k in _LAYERS],
        )

    def logits(self, x: Tensor) -> Tensor:
        return self.encode(x).logits

    def encode(self, x: Tensor) -> Encoding:
        model = self._viewer.model
        if x.shape == self._rows.shape and not x.requires_grad and torch.equal(x, self._rows):
            z, log_det = self._unedited()
        else:
            z, log_det = self._centres(self._viewer.scaler(x), self._stored, rev=False)
        return Encoding(z, log_det + model.gain.log().sum(), model.classify(z, model.log_prior(z)))

    def decode(self, z: Tensor) -> Tensor:
        return self._viewer.scaler.inverse(self._centres(z, self._latent_state(), rev=True)[0])

    def _unedited(self) -> tuple[Tensor, Tensor]:
        """`_centres` of the stored rows. The cache holds their sums, so no neighbour is needed."""
        viewer = self._viewer
        halves, log_det = _split(viewer.scaler(self._rows)), []
        for k in _LAYERS:
            halves[k % 2], s = viewer.couple(
                k, halves[k % 2], viewer.cache[f"sums.{k}"][self._nodes].unsqueeze(1)
            )
            log_det.append(s.sum(-1))
        return torch.cat(halves, -1), torch.stack(log_det).sum(0)

    def _centres(self, rows: Tensor, state: _State, rev: bool) -> tuple[Tensor, Tensor]:
        """The centres' rows on the flow's other side, and the sums of their log-scales."""
        results = []
        hidden = state.sums[0].shape[-1]
        elements = max(self._area.sizes[2] * len(self._viewer.model.gain), self._area.num_edges * hidden)
        for part in chunks(rows, elements):
            checkpoint(self.candidate_seconds * part.shape[1] / 2)
            after, log_det = self._sweep(part, state, _HOPS_BY_LAYER, rev)
            results.append((torch.cat([half[: len(rows)] for half in after.halves], -1), log_det))
        outputs, log_dets = zip(*results, strict=True)
        return torch.cat(outputs, 1), torch.cat(log_dets, 1)

    def _latent_state(self) -> _State:
        """Where the inverse starts: the neighbourhood's codes, given the centres' own or overridden rows."""
        stored = self._stored
        if self._overridden is None:
            halves = list(stored.halves)
            for k in _LAYERS:
                halves[k % 2], _ = self._viewer.couple(k, halves[k % 2], stored.sums[k])
            return stored._replace(halves=halves)
        after, _ = self._sweep(self._viewer.scaler(self._overridden), stored, _HOPS_FOR_AN_INVERSE, rev=False)
        messages = [_extend(after.messages[k], stored.messages[k], self._area.sizes[2]) for k in _LAYERS]
        return after._replace(messages=messages)

    def _sweep(self, rows: Tensor, before: _State, reach: Sequence[int], rev: bool) -> tuple[_State, Tensor]:
        """Run all layers with the centres set to `rows`, the n-th one run within `reach[n]` hops."""
        halves, hops = _split(rows), [0, 0]
        messages, sums = list(before.messages), list(before.sums)
        log_det = rows.new_zeros(rows.shape[:2])
        for k, target in zip(reversed(_LAYERS) if rev else _LAYERS, reach, strict=True):
            changed, read, size = k % 2, 1 - k % 2, self._area.sizes[target]
            messages[k] = checked(self._viewer.subnets[k].conv.lin(checked(halves[read])))
            difference = messages[k] - before.messages[k][: len(messages[k])]
            checkpoint(size * rows.shape[1] * self._viewer.node_seconds / 4)
            sums[k] = before.sums[k][:size] + self._area.propagate(difference, hops[read], target)
            half = _extend(halves[changed], before.halves[changed], size)
            halves[changed], s = self._viewer.couple(k, half, sums[k], rev)
            hops[changed] = target
            log_det = log_det + s[: len(rows)].sum(-1)
        return _State(halves, messages, sums), log_det


def _split(rows: Tensor) -> list[Tensor]:
    return list(rows.tensor_split([rows.shape[-1] // 2], dim=-1))


def _extend(edited: Tensor, unedited: Tensor, size: int) -> Tensor:
    """The first `size` nodes' values: the edited ones as far as they go, then the unedited."""
    if len(edited) >= size:
        return edited[:size]
    return torch.cat([edited, unedited[len(edited) : size].expand(-1, edited.shape[1], -1)])
