"""The conditional flow at one node: one row and its cached context, whatever the graph.

At this size the time goes into launching operations, not into arithmetic. So the weights are folded
into as few as possible. Nothing here waits for the device, so it can be captured as a CUDA graph.
"""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from counterflow.models.conditional_flow import CONTEXT_WIDTH, ConditionalFlow
from counterflow.models.flow import Encoding
from counterflow.views.resident import ResidentGraph


class _Layer(NamedTuple):
    """A subnet's weights, transposed, less the part that reads the context."""

    first: Tensor
    last: Tensor
    bias: Tensor

    def __call__(self, half: Tensor, conditioning: Tensor) -> tuple[Tensor, Tensor]:
        """The log-scale and the shift, (B·K, ·), that `half`, (B·K, ·), gives the other half."""
        hidden = conditioning.addmm(half, self.first).relu_()
        s, t = self.bias.addmm(hidden, self.last).chunk(2, 1)
        return s.tanh(), t


class ConditionalViewer:
    """Caches each node's context embedding."""

    def __init__(
        self, model: ConditionalFlow, graph: ResidentGraph, cache: Mapping[str, Tensor] | None = None
    ) -> None:
        self.cache = {"context": model.context(*graph.inputs())} if cache is None else cache
        self.scaler = graph.scaler.then(model.gain)
        self.log_gain = model.gain.log().sum()
        self.halves = [len(model.gain) // 2, len(model.gain) - len(model.gain) // 2]
        firsts, lasts = zip(*((subnet[0], subnet[-1]) for subnet in model.subnets()), strict=True)
        self.layers = [
            _Layer(first.weight[:, :-CONTEXT_WIDTH].T.contiguous(), last.weight.T.contiguous(), last.bias)
            for first, last in zip(firsts, lasts, strict=True)
        ]
        self.head = (model.means / model.temperature).T.contiguous()
        # One product gives all that depends on the context alone: both subnets' share, and the prior.
        offsets = (model.prior.bias - model.means.square().sum(1) / 2) / model.temperature
        weights = [
            *(first.weight[:, -CONTEXT_WIDTH:] for first in firsts),
            model.prior.weight / model.temperature,
        ]
        self._weight = torch.cat(weights).T.contiguous()
        self._bias = torch.cat([*(first.bias for first in firsts), offsets])
        self._sizes = [len(weight) for weight in weights]

    def view(self, nodes: Tensor, overridden: Tensor | None = None) -> "ConditionalView":
        context = self.cache["context"].index_select(0, nodes)
        return ConditionalView(self, self._bias.addmm(context, self._weight), self._sizes)


class ConditionalView:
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
