"""A flow over one node's features, conditioned on a summary of the other nodes around it, and its view."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from counterflow.graphs.edit import NO_LINKS, LinkEdits, Subject
from counterflow.graphs.matrices import Matrix, dense, to_torch
from counterflow.models.base import Cache, Encoding, FlowView, LinkView, RowEdits
from counterflow.models.conditional_context import OwnLinkSums
from counterflow.models.flow import Flow, zero_linear
from counterflow.models.focus import Focus, blocks, joined
from counterflow.models.inputs import GraphTensors
from counterflow.models.link_view import BatchedLinkView
from counterflow.models.registry import register_classifier
from counterflow.models.twins import TwinViewer
from counterflow.models.viewer import Viewer

CONTEXT_WIDTH = 64
CONTEXT_LEVELS = 127
"""A twin's context is kept in bytes, as multiples of one over this. Twins differ by far more than that."""
_ELEMENTS_AT_A_TIME = 1 << 22


class _Subnet(nn.Sequential):
    """A network of one hidden layer, which reads a half of each row and then its node's context."""

    def __init__(self, inputs: int, outputs: int, hidden: int, dropout: float) -> None:
        first = nn.Linear(inputs + CONTEXT_WIDTH, hidden)
        super().__init__(first, nn.ReLU(), nn.Dropout(dropout), zero_linear(hidden, outputs))

    def forward(self, half: Tensor, context: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(torch.cat([half, context], 1))


@register_classifier(rank=10)
class ConditionalFlow(Flow):
    """A flow of one coupling block, conditioned on an embedding of c = [(Â - diag Â) X, (Â² - diag Â²) X].

    A node's context leaves the node out. Editing its features therefore leaves the context
    alone, and an explanation costs one row whatever the graph.
    """

    kind = "conditional_flow"
    variant = "conditional"
    conditional = True
    hops = 2
    clamp = 1.0

    def __init__(self, width: int, classes: int, hidden: int = 64, dropout: float = 0.5) -> None:
        super().__init__(width, classes, 1, lambda i, o: _Subnet(i, o, hidden, dropout))
        self.embedding = nn.Linear(2 * width, CONTEXT_WIDTH)
        self.prior = nn.Linear(CONTEXT_WIDTH, classes)

    def embed(self, c: Tensor) -> Tensor:
        """Compute the context of nodes from their c, (B, 2W). tanh bounds the prior, even of a hub."""
        return self.embedding(c).tanh()

    def context(self, x: Tensor, adjacency: Tensor) -> Tensor:
        """Compute every node's context. The linear map comes first, so neither c nor Â² is ever formed."""
        near, far = (x @ weight.T for weight in self.embedding.weight.chunk(2, dim=1))
        return self.mixed(near, far, adjacency, len(near))

    def mixed(self, near: Tensor, far: Tensor, adjacency: Tensor, count: int) -> Tensor:
        """Compute the first `count` nodes' contexts from what each node sends one and two hops away."""
        rows = torch.repeat_interleave(adjacency.crow_indices()[: count + 1].diff())
        weights, zeros = adjacency.values()[: len(rows)], near.new_zeros(count)
        own_near = zeros.index_add(0, rows, weights * (rows == adjacency.col_indices()[: len(rows)]))
        own_far = zeros.index_add(0, rows, weights.square())
        # In place, since at a million nodes each of these is a quarter of a gigabyte.
        spread = (adjacency @ (adjacency @ far).add_(near))[:count]
        spread.addcmul_(own_near[:, None], near[:count], value=-1)
        return spread.addcmul_(own_far[:, None], far[:count], value=-1).add_(self.embedding.bias).tanh_()

    def log_prior(self, context: Tensor) -> Tensor:
        return self.prior(context)

    def shift(self, offsets: Tensor) -> None:
        self.prior.bias.add_(offsets * self.temperature)

    def bind(self, graph: GraphTensors, cache: Cache | None = None) -> "ConditionalViewer":
        return ConditionalViewer(self, graph, cache)

    def bind_twins(
        self, twins: Sequence["ConditionalFlow"], graph: GraphTensors, cache: Cache
    ) -> "ConditionalTwins":
        return ConditionalTwins(twins, graph, cache)

    def twin_cache(self, cache: Cache) -> Cache:
        return {"context": _to_bytes(cache["context"]).cpu()}

    def twins_cache(self, twins: Sequence["ConditionalFlow"], focus: Focus) -> Cache:
        def contexts(flows: Sequence[ConditionalFlow]) -> Tensor:
            return joined(map(_to_bytes, _contexts(flows, focus)), focus.count)

        together = contexts(twins) if focus.narrow else torch.cat([contexts([twin]) for twin in twins], 1)
        return {"context": together.view(focus.count, len(twins), CONTEXT_WIDTH)}

    def encoded(self, focus: Focus) -> tuple[Cache, Iterator[Encoding]]:
        context = joined(_contexts([self], focus), focus.count)
        parts = blocks(focus.count, 2 * (len(self.gain) + CONTEXT_WIDTH), focus.device)
        return {"context": context}, (self.encode(focus.rows(p), context[p].to(focus.device)) for p in parts)

    def encodings(self, x: Matrix, adjacency: csr_array, cache: Cache) -> Iterator[Encoding]:
        step = max(1, _ELEMENTS_AT_A_TIME // x.shape[1])
        for first in range(0, x.shape[0], step):
            rows = to_torch(dense(x[first : first + step]), self.gain.device)
            yield self.encode(rows, cache["context"][first : first + step])


class _Layer(NamedTuple):
    """A subnet's weights, transposed, less the part that reads the context."""

    first: Tensor
    last: Tensor
    bias: Tensor

    def __call__(self, half: Tensor, conditioning: Tensor) -> tuple[Tensor, Tensor]:
        """Compute the log-scale and the shift, (B·K, ·), that `half`, (B·K, ·), gives the other half."""
        hidden = conditioning.addmm(half, self.first).relu_()
        s, t = self.bias.addmm(hidden, self.last).chunk(2, 1)
        return s.tanh(), t


@dataclass
class _OwnLinkView(LinkView):
    run: Callable[[np.ndarray], Tensor]
    at_a_time: int

    def logits(self, sets: np.ndarray, rows: RowEdits | None = None) -> Tensor:
        return self.run(sets)


class ConditionalViewer(Viewer[ConditionalFlow]):
    """The conditional flow's viewer. It caches each node's context, so a view costs one row.

    At this size the time goes into launching operations, not into arithmetic. So the weights are folded
    into as few as possible. Nothing here waits for the device, so it can be captured as a CUDA graph.

    Attributes:
        head: μ / temperature, (W, C).
        context_weight, context_bias: One product gives all that depends on the context alone: its share
            of each subnet's hidden layer, and the logits' offsets.
    """

    constant_cost = True

    def __init__(self, model: ConditionalFlow, graph: GraphTensors, cache: Cache | None = None) -> None:
        super().__init__(model, graph, cache)
        self.scaler = graph.scaler.then(model.gain)
        self.log_gain = model.gain.log().sum()
        self.halves = [len(model.gain) // 2, len(model.gain) - len(model.gain) // 2]
        firsts, lasts = zip(*((subnet[0], subnet[-1]) for subnet in model.subnets()), strict=True)
        self.layers = [
            _Layer(first.weight[:, :-CONTEXT_WIDTH].T.contiguous(), last.weight.T.contiguous(), last.bias)
            for first, last in zip(firsts, lasts, strict=True)
        ]
        self.head = (model.means / model.temperature).T.contiguous()
        offsets = (model.prior.bias - model.means.square().sum(1) / 2) / model.temperature
        weights = [
            *(first.weight[:, -CONTEXT_WIDTH:] for first in firsts),
            model.prior.weight / model.temperature,
        ]
        self.context_weight = torch.cat(weights).T.contiguous()
        self.context_bias = torch.cat([*(first.bias for first in firsts), offsets])
        self._sizes = [len(weight) for weight in weights]

    def view(self, nodes: Tensor, overridden: Tensor | None = None) -> "ConditionalView":
        return self.view_in(self.cache["context"].index_select(0, nodes))

    def around(self, subject: Subject) -> Self:
        """Share the folded weights, and compute the subject's context alone."""
        if not len(self.graph.source.edited(subject.given).neighbours(subject.node)):
            return self._without_links
        return self._hearing(
            OwnLinkSums(self.graph, subject, NO_LINKS, self._sent)(np.empty((1, 0), np.int64))
        )

    def link_view(self, subject: Subject, candidates: LinkEdits, *, rows: bool = False) -> LinkView:
        """Make a link view. Links change only the context, so each set costs one row of the flow."""

        def logits(context: Tensor, own: Tensor) -> Tensor:
            return self.view_in(context).logits(own.expand(len(context), -1).unsqueeze(1)).squeeze(1)

        def finish(projected: Tensor, adjacency: Tensor, own: Tensor) -> Tensor:
            near, far = projected.chunk(2, 1)
            return logits(self.model.mixed(near, far.contiguous(), adjacency, len(own)), own)

        if not rows and (candidates.ends[:, 0] == subject.node).all():
            row = to_torch(self.graph.source.edited(subject.given).row(subject.node), self.graph.device)
            sums = OwnLinkSums(self.graph, subject, candidates, self._sent)
            return _OwnLinkView(lambda sets: logits(self._context(sums(sets)), row), sums.at_a_time)
        return BatchedLinkView(
            self.graph, subject, candidates, self.model.hops, lambda x: x @ self._sent, finish
        )

    def _hearing(self, sums: Tensor) -> Self:
        viewer = copy(self)
        viewer.cache = {"context": self._context(sums)}
        return viewer

    @cached_property
    def _without_links(self) -> Self:
        return self._hearing(torch.zeros_like(self.cache["context"][:1]))

    def _activations(self) -> Cache:
        return {"context": self.model.context(*self.graph.inputs())}

    def _context(self, sums: Tensor) -> Tensor:
        return (sums + self.model.embedding.bias).tanh()

    @cached_property
    def _sent(self) -> Tensor:
        """The embedding's weights for one hop and for two, side by side, (W, 2 · `CONTEXT_WIDTH`)."""
        return torch.cat(self.model.embedding.weight.chunk(2, dim=1)).T.contiguous()

    def view_in(self, context: Tensor) -> "ConditionalView":
        return ConditionalView(self, self.context_bias.addmm(context, self.context_weight), self._sizes)


class ConditionalView(FlowView):
    """The conditional flow's view: one coupling block, with the nodes' contexts folded in."""

    def __init__(self, viewer: ConditionalViewer, conditioning: Tensor, sizes: list[int]) -> None:
        self._viewer = viewer
        self._conditioning = conditioning
        self._sizes = sizes
        self._parts = conditioning.split_with_sizes(sizes, 1)

    def logits(self, x: Tensor) -> Tensor:
        return self._forward(x)[0]

    def encode(self, x: Tensor) -> Encoding:
        logits, z, s_a, s_b = self._forward(x)
        log_det = torch.cat([s_a, s_b], 1).sum(1) + self._viewer.log_gain
        return Encoding(z.view(*x.shape[:2], -1), log_det.view(x.shape[:2]), logits)

    def decode(self, z: Tensor) -> Tensor:
        first, second = self._viewer.layers
        for_first, for_second, _ = self._for_each_candidate(z)
        a, b = z.flatten(0, 1).split_with_sizes(self._viewer.halves, 1)
        s, t = second(a, for_second)
        b = (b - t) / s.exp()
        s, t = first(b, for_first)
        a = (a - t) / s.exp()
        return self._viewer.scaler.inverse(torch.cat([a, b], 1).view_as(z))

    def _forward(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        first, second = self._viewer.layers
        for_first, for_second, prior = self._for_each_candidate(x)
        a, b = self._viewer.scaler(x).flatten(0, 1).split_with_sizes(self._viewer.halves, 1)
        s_a, t = first(b, for_first)
        a = t.addcmul(a, s_a.exp())
        s_b, t = second(a, for_second)
        z = torch.cat([a, t.addcmul(b, s_b.exp())], 1)
        return prior.addmm(z, self._viewer.head).view(*x.shape[:2], -1), z, s_a, s_b

    def _for_each_candidate(self, rows: Tensor) -> tuple[Tensor, ...]:
        nodes, candidates, _ = rows.shape
        if nodes == 1 or candidates == 1:  # It broadcasts, or fits, as it is.
            return self._parts
        return self._conditioning.repeat_interleave(candidates, 0).split_with_sizes(self._sizes, 1)


class ConditionalTwins(TwinViewer[ConditionalFlow]):
    """The conditional flow's twins. All nodes' contexts are cached, (N, K, ·), so a twin costs one row."""

    def viewers(self) -> list[ConditionalViewer]:
        """Fold each twin's weights. These viewers have no cache, and are given their contexts."""
        return [ConditionalViewer(twin, self.graph, {}) for twin in self.twins]

    def _contexts(self, subject: Subject) -> Tensor:
        """Compute the contexts of a subject that changes the graph, as the cache holds them, (1, K, ·)."""
        biases = torch.stack([twin.embedding.bias for twin in self.twins])
        sums = OwnLinkSums(self.graph, subject, NO_LINKS, self._sent)(np.empty((1, 0), np.int64))
        return _to_bytes((sums.view(1, *biases.shape) + biases).tanh())

    def of_subject(self, subject: Subject) -> Tensor:
        row = self.graph.source.edited(subject.given).row(subject.node)
        return self._logits(self._contexts(subject), row[None])[0]

    def of_rows(self, nodes: np.ndarray, rows: np.ndarray) -> Tensor:
        return self._logits(self.cache["context"][torch.from_numpy(nodes)], rows)

    def _logits(self, contexts: Tensor, rows: np.ndarray) -> Tensor:
        x, pairs = torch.from_numpy(rows).unsqueeze(1), zip(self._viewers, contexts.unbind(1), strict=True)
        return torch.cat([viewer.view_in(context / CONTEXT_LEVELS).logits(x) for viewer, context in pairs], 1)

    @cached_property
    def _viewers(self) -> list[ConditionalViewer]:
        return self.viewers()

    @cached_property
    def _sent(self) -> Tensor:
        """All twins' weights for one hop, and then all for two, (W, 2 · K · `CONTEXT_WIDTH`)."""
        near, far = torch.cat([twin.embedding.weight for twin in self.twins]).chunk(2, dim=1)
        return torch.cat([near, far]).T.contiguous()


def _contexts(flows: Sequence[ConditionalFlow], focus: Focus) -> Iterator[Tensor]:
    """Yield K flows' contexts side by side, (B, K · `CONTEXT_WIDTH`), for blocks of a focus's nodes.

    With narrow features c is formed once for all flows. Otherwise the linear map comes first.
    """
    weight = torch.cat([flow.embedding.weight for flow in flows])
    bias = torch.cat([flow.embedding.bias for flow in flows])
    if focus.narrow:
        sums = (bias.addmm(c, weight.T) for c in focus.from_others(None, len(bias) + weight.shape[1]))
    else:
        heard = focus.from_others(focus.x @ torch.cat(weight.chunk(2, dim=1)).T, 4 * len(bias))
        sums = (each[:, : len(bias)] + each[:, -len(bias) :] + bias for each in heard)
    # This is tanh, in a third of the time.
    return (each.mul_(2).sigmoid_().mul_(2).sub_(1) for each in sums)


def _to_bytes(contexts: Tensor) -> Tensor:
    return (contexts * CONTEXT_LEVELS).round_().to(torch.int8)
