"""`Flow`, the base of both flow classifiers: affine coupling blocks over one unit Gaussian per class.

See Ardizzone et al., "Training Normalizing Flows with the Information Bottleneck for Competitive
Generative Classification".
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from counterflow.graphs.graph import UNLABELLED, Graph
from counterflow.graphs.matrices import Matrix
from counterflow.models.base import Cache, Encoding
from counterflow.models.coupling import CouplingBlock
from counterflow.models.focus import Focus, Scored
from counterflow.models.module import GraphModule


class Flow(GraphModule, ABC):
    """A normalizing-flow classifier: an invertible map of each node's features, given its context.

    Attributes:
        variant: What `train --flow` and the model card call it.
        conditional: A node's context does not depend on its own features.
        clamp: One coupling layer scales by at most exp(±clamp), so nothing overflows.
        gain: A fixed factor before the first block, (W,). It stands in for ActNorm, which fails
            on a constant column.
        means: The mixture's means μ, (C, W).
    """

    name = "flow"
    label = "Flow"
    description = "An invertible network, which also knows what is typical"
    invertible = True
    variant: ClassVar[str]
    conditional: ClassVar[bool] = False
    clamp: ClassVar[float]
    gain: Tensor

    def __init__(
        self, width: int, classes: int, blocks: int, subnet: Callable[[int, int], nn.Module]
    ) -> None:
        super().__init__(width, classes)
        self.blocks: Any = nn.ModuleList(CouplingBlock(width, subnet, self.clamp) for _ in range(blocks))
        self.means = nn.Parameter(torch.zeros(classes, width))
        self.register_buffer("gain", torch.ones(width))

    @property
    def reach(self) -> int:
        return self.hops  # Degrees come with Â's weights.

    @abstractmethod
    def encodings(self, x: Matrix, adjacency: csr_array, cache: Cache) -> Iterator[Encoding]:
        """Encode every node in order, from the scaled features, in as little memory as it can."""

    @abstractmethod
    def encoded(self, focus: Focus) -> tuple[Cache, Iterable[Encoding]]:
        """Compute its viewer's cache at the nodes of a focus, on the host, and encode those in order."""

    @abstractmethod
    def context(self, x: Tensor, adjacency: Tensor) -> Tensor:
        """Compute what `encode` and `decode` need to know of the graph."""

    @abstractmethod
    def log_prior(self, context: Tensor) -> Tensor:
        """Compute the class logits before a node's own features are seen. They broadcast to (N, C)."""

    def __call__(self, x: Tensor, adjacency: Tensor) -> Tensor:
        return self.forward(x, adjacency)  # `classify` has added the offsets.

    def forward(self, x: Tensor, adjacency: Tensor) -> Tensor:
        return self.encode(x.to_dense(), self.context(x, adjacency)).logits

    def scored(self, focus: Focus) -> Scored:
        cache, encodings = self.encoded(focus)
        batches = [(each.logits, *rest) for each, *rest in _with_densities(self, encodings, focus.labels)]
        logits, classes, densities = (torch.cat(part).cpu() for part in zip(*batches, strict=True))
        return Scored(cache, logits, (classes, densities))

    def encode(self, x: Tensor, context: Tensor) -> Encoding:
        z, log_det = x * self.gain, self.gain.log().sum()
        for block in self.blocks:
            z, block_log_det = block(z, context)
            log_det = log_det + block_log_det
        return Encoding(z, log_det, self.classify(z, self.log_prior(context)))

    def classify(self, z: Tensor, log_prior: Tensor) -> Tensor:
        # -|z - μ|²/2 without the |z|² that all classes share, which would swamp float32.
        exponents = z @ self.means.T - self.means.square().sum(1) / 2 + log_prior
        return self.with_offsets(exponents / self.temperature)

    def decode(self, z: Tensor, context: Tensor) -> Tensor:
        for block in reversed(self.blocks):
            z = block.inverse(z, context)
        return z / self.gain

    def subnets(self) -> list[Any]:
        """List the coupling layers' subnets in order. Layer k changes half k % 2, and reads the other."""
        return [subnet for block in self.blocks for subnet in (block.subnet2, block.subnet1)]


def zero_linear(inputs: int, outputs: int) -> nn.Linear:
    """Make a subnet's last layer. Starting at zero makes its coupling the identity."""
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def log_density(encoding: Encoding, mean: Tensor) -> Tensor:
    """Compute log p(x | class), up to a constant, for the class whose latent mean is `mean`."""
    return encoding.log_det - (encoding.z - mean).square().sum(-1) / 2


def encode_nodes(
    flow: Flow, cache: Mapping[str, Tensor], graph: Graph, x: Matrix
) -> Iterator[tuple[Encoding, Tensor, Tensor]]:
    """Yield batches of all nodes: their encoding, their classes, and their log density under those.

    A node's class is its label, or else its prediction. `x` holds the scaled features.
    """
    return _with_densities(flow, flow.encodings(x, graph.adjacency, cache), graph.labels)


def _with_densities(
    flow: Flow, encodings: Iterable[Encoding], known: np.ndarray
) -> Iterator[tuple[Encoding, Tensor, Tensor]]:
    done = 0
    for encoding in encodings:
        predicted = encoding.logits.argmax(1)
        labels = torch.tensor(known[done : done + len(predicted)], device=predicted.device).long()
        classes = labels.where(labels != UNLABELLED, predicted)
        yield encoding, classes, log_density(encoding, flow.means[classes])
        done += len(predicted)
