"""The flow of Ohly, "Flow-based counterfactuals for interpretable graph node classification", with its view.

After an edit, layer k of 4 matters only within min(k, 4 - k) hops: further nodes are unchanged, or can
no longer reach the edited one. So the view caches each layer's messages and their sums, and propagates
only differences. Its inverse runs the same way, from the last layer to the first.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from counterflow.graphs.edit import LinkEdits, Subject
from counterflow.graphs.matrices import Matrix, dense, to_torch
from counterflow.models.base import Cache, Encoding, FlowView, chunks
from counterflow.models.convolution import GraphConvolution
from counterflow.models.flow import Flow, zero_linear
from counterflow.models.focus import Focus
from counterflow.models.inputs import GraphTensors
from counterflow.models.link_view import BatchedLinkView
from counterflow.models.registry import register_classifier
from counterflow.models.viewer import Viewer
from counterflow.support.interruption import checked, checkpoint

_LAYERS = range(4)
_HOPS_BY_LAYER = (1, 2, 1, 0)
_HOPS_FOR_AN_INVERSE = (2, 2, 2, 1)
"""How far each layer must be brought up to date after an override, for the inverse to start from."""
# On one core: to find a link of a neighbourhood, and to work on one column of one of its nodes.
_LINK_SECONDS, _COLUMN_SECONDS = 8e-7, 2e-8


class GraphSubnet(nn.Module):
    def __init__(self, inputs: int, outputs: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.conv = GraphConvolution(inputs, hidden)
        self.dropout = nn.Dropout(dropout)
        self.out = zero_linear(hidden, outputs)

    def forward(self, h: Tensor, adjacency: Tensor) -> Tensor:
        return self.out(self.dropout(self.conv(h, adjacency).relu()))


@register_classifier(rank=11)
class GraphFlow(Flow):
    """A flow of two coupling blocks whose subnets are graph convolutions. Its context is Â itself."""

    kind = "graph_flow"
    variant = "graph"
    hops = 4
    quick_twins = False  # Without caches of their own, each reads all that lies within its hops.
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

    def encoded(self, focus: Focus) -> tuple[Cache, list[Encoding]]:
        graph, rows = focus.subgraph(self.reach)
        cache, (x, adjacency) = self.bind(graph).cache, graph.inputs()
        encoding = Encoding(*(part[rows] for part in self.encode(x.to_dense(), adjacency)))
        return {key: tensor[rows].cpu() for key, tensor in cache.items()}, [encoding]


class _State(NamedTuple):
    """The neighbourhood before an edit: a sweep's two input halves, and each layer's messages and sums."""

    halves: Sequence[Tensor]
    messages: Sequence[Tensor]
    sums: Sequence[Tensor]


class _Subgraphs:
    """The two-hop subgraphs of a batch of nodes, side by side and unconnected, on the graph's device.

    Nodes are numbered by ring: all centres, then their neighbours, then those two hops away.

    Attributes:
        nodes: Each one's number in the graph. A node near two centres appears twice.
        sizes: How many nodes lie within 0, 1 and 2 hops.
    """

    def __init__(self, graph: GraphTensors, centres: list[int]) -> None:
        self._parts = [graph.source.subgraph((centre,), 2) for centre in centres]
        distances = np.concatenate([part.distances for part in self._parts])
        order = distances.argsort(kind="stable")
        self._places = np.split(
            order.argsort(), np.cumsum([len(part.nodes) for part in self._parts[:-1]], dtype=int)
        )
        self.nodes = to_torch(np.concatenate([part.nodes for part in self._parts])[order], graph.device)
        self.sizes = np.bincount(distances, minlength=3).cumsum().tolist()
        self._links: dict[int, tuple[Tensor, ...]] = {}

    def links(self, hops: int) -> tuple[Tensor, ...]:
        """Return the entries of Â in the rows of the nodes within `hops`: columns, rows and weights."""
        if hops not in self._links:  # Those of the outer ring read a third hop, so they wait until needed.
            pairs, weights = [], []
            for part, places in zip(self._parts, self._places, strict=True):
                links = np.hstack([part.links(hops), np.tile(np.flatnonzero(part.distances <= hops), (2, 1))])
                pairs.append(places[links])
                weights.append(((part.degrees + 1).astype(np.float32) ** -0.5)[links].prod(0))
            arrays = *np.hstack(pairs), np.concatenate(weights)
            self._links[hops] = tuple(to_torch(array, self.nodes.device) for array in arrays)
        return self._links[hops]

    def propagate(self, values: Tensor, source_hops: int, target_hops: int) -> Tensor:
        """Compute Â · values at the nodes within `target_hops`. The values are zero beyond `source_hops`."""
        outer, inner, weight = self.links(min(source_hops, target_hops))
        source, target = (inner, outer) if source_hops <= target_hops else (outer, inner)
        sums = values.new_zeros(self.sizes[target_hops], *values.shape[1:])
        return sums.index_add_(0, target, values.index_select(0, source) * weight[:, None, None])


class GraphFlowViewer(Viewer[GraphFlow]):
    """The graph flow's viewer. It caches each layer's messages and their sums."""

    def __init__(self, model: GraphFlow, graph: GraphTensors, cache: Cache | None = None) -> None:
        self.scaler = graph.scaler.then(model.gain)
        self.subnets = model.subnets()
        self.node_seconds = _COLUMN_SECONDS * (len(model.gain) + 2 * self.subnets[0].out.in_features)
        super().__init__(model, graph, cache)

    def view(self, nodes: Tensor, overridden: Tensor | None = None) -> "GraphFlowView":
        return GraphFlowView(self, nodes, overridden)

    def link_view(self, subject: Subject, candidates: LinkEdits, *, rows: bool = False) -> BatchedLinkView:
        def finish(x: Tensor, adjacency: Tensor, own: Tensor) -> Tensor:
            return self.model(x, adjacency)[: len(own)]

        return BatchedLinkView(self.graph, subject, candidates, self.model.hops, Tensor.to_dense, finish)

    def pass_seconds(self, node: int) -> float:
        """Estimate the time from above, since neighbours may share their own neighbours."""
        return min(self.links_near(node), self.graph.links.width) * self.node_seconds

    def links_near(self, node: int) -> int:
        """Count the links of the node and its neighbours."""
        starts = self.graph.adjacency.indptr
        near = self.graph.adjacency.indices[starts[node] : starts[node + 1]]
        return int((starts[near + 1] - starts[near]).sum())

    def couple(self, k: int, half: Tensor, sums: Tensor, rev: bool = False) -> tuple[Tensor, Tensor]:
        """Run coupling layer k, backwards if `rev`, and return the changed half and the log-scales."""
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


class GraphFlowView(FlowView):
    """The graph flow's view. Its cost grows with the nodes' two-hop neighbourhoods."""

    def __init__(self, viewer: GraphFlowViewer, nodes: Tensor, overridden: Tensor | None) -> None:
        self._viewer = viewer
        self._overridden = overridden
        self._nodes = nodes
        self._rows = viewer.graph.rows(nodes)

    @property
    def candidate_seconds(self) -> float:
        return self._near.sizes[2] * self._viewer.node_seconds

    @cached_property
    def _near(self) -> _Subgraphs:
        checkpoint(_LINK_SECONDS * sum(map(self._viewer.links_near, self._nodes.tolist())))
        return _Subgraphs(self._viewer.graph, self._nodes.tolist())

    @cached_property
    def _stored(self) -> _State:
        checkpoint(2 * self.candidate_seconds)  # No search does with fewer passes.
        viewer, nodes = self._viewer, self._near.nodes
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
        """Encode the stored rows. The cache holds their sums, so no neighbour is needed."""
        viewer = self._viewer
        halves, log_det = _split(viewer.scaler(self._rows)), []
        for k in _LAYERS:
            halves[k % 2], s = viewer.couple(
                k, halves[k % 2], viewer.cache[f"sums.{k}"][self._nodes].unsqueeze(1)
            )
            log_det.append(s.sum(-1))
        return torch.cat(halves, -1), torch.stack(log_det).sum(0)

    def _centres(self, rows: Tensor, state: _State, rev: bool) -> tuple[Tensor, Tensor]:
        """Map the centres' rows through the flow, and sum their log-scales."""
        results = []
        hidden = state.sums[0].shape[-1]
        elements = max(
            self._near.sizes[2] * len(self._viewer.model.gain), len(self._near.links(1)[0]) * hidden
        )
        for part in chunks(rows, elements):
            checkpoint(self.candidate_seconds * part.shape[1] / 2)
            after, log_det = self._sweep(part, state, _HOPS_BY_LAYER, rev)
            results.append((torch.cat([half[: len(rows)] for half in after.halves], -1), log_det))
        outputs, log_dets = zip(*results, strict=True)
        return torch.cat(outputs, 1), torch.cat(log_dets, 1)

    def _latent_state(self) -> _State:
        """Encode the neighbourhood, with any overridden rows, for the inverse to start from."""
        stored = self._stored
        if self._overridden is None:
            halves = list(stored.halves)
            for k in _LAYERS:
                halves[k % 2], _ = self._viewer.couple(k, halves[k % 2], stored.sums[k])
            return stored._replace(halves=halves)
        after, _ = self._sweep(self._viewer.scaler(self._overridden), stored, _HOPS_FOR_AN_INVERSE, rev=False)
        messages = [_extend(after.messages[k], stored.messages[k], self._near.sizes[2]) for k in _LAYERS]
        return after._replace(messages=messages)

    def _sweep(self, rows: Tensor, before: _State, reach: Sequence[int], rev: bool) -> tuple[_State, Tensor]:
        """Run all layers with the centres set to `rows`, the n-th one run within `reach[n]` hops."""
        halves, hops = _split(rows), [0, 0]
        messages, sums = list(before.messages), list(before.sums)
        log_det = rows.new_zeros(rows.shape[:2])
        for k, target in zip(reversed(_LAYERS) if rev else _LAYERS, reach, strict=True):
            changed, read, size = k % 2, 1 - k % 2, self._near.sizes[target]
            messages[k] = checked(self._viewer.subnets[k].conv.lin(checked(halves[read])))
            difference = messages[k] - before.messages[k][: len(messages[k])]
            checkpoint(size * rows.shape[1] * self._viewer.node_seconds / 4)
            sums[k] = before.sums[k][:size] + self._near.propagate(difference, hops[read], target)
            half = _extend(halves[changed], before.halves[changed], size)
            halves[changed], s = self._viewer.couple(k, half, sums[k], rev)
            hops[changed] = target
            log_det = log_det + s[: len(rows)].sum(-1)
        return _State(halves, messages, sums), log_det


def _split(rows: Tensor) -> list[Tensor]:
    return list(rows.tensor_split([rows.shape[-1] // 2], dim=-1))


def _extend(edited: Tensor, unedited: Tensor, size: int) -> Tensor:
    """Return the first `size` nodes' values: the edited ones as far as they go, then the unedited."""
    if len(edited) >= size:
        return edited[:size]
    return torch.cat([edited, unedited[len(edited) : size].expand(-1, edited.shape[1], -1)])
