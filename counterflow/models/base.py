"""The seam between classifiers and explainers."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Protocol

import numpy as np
from torch import Tensor

from counterflow.models.inputs import GraphTensors

MOST_ELEMENTS = 1 << 22

Cache = Mapping[str, Tensor]


class Encoding(NamedTuple):
    """Latent codes, (…, W), with log|det J|, (…), and the calibrated class logits, (…, C)."""

    z: Tensor
    log_det: Tensor
    logits: Tensor


class View(Protocol):
    """B nodes, each edited alone. Rows are in the user's units, as float64.

    One that can be slow passes checkpoints of `support.interruption`, and may have `candidate_seconds`: about
    how long each of the K rows takes. A search with a deadline then gives it a few at a time.
    One whose `differentiable` is false gets no gradient asked of it. One with a method `final(x)`
    has the last word on a finished row, and may raise `Unconfirmed`.
    """

    def logits(self, x: Tensor) -> Tensor:
        """The logits of K candidate rows for each node: (B, K, D) → (B, K, C). Differentiable."""


class Unconfirmed(Exception):
    """A view has found that it was wrong. Its viewer's next views are right, so the search starts again."""


class LinkView(Protocol):
    """One node, under any set of some M link edits.

    Attributes:
        at_a_time: How many sets a call may be given, for its memory and time to stay bounded.
        fallible: It rests on a guess about the model, which the check of an answer may prove wrong.
    """

    at_a_time: int
    fallible: bool = False

    @property
    def outdated(self) -> bool:
        """That has happened. Its viewer's next views are right, so the search starts again."""
        return False

    def logits(self, sets: np.ndarray) -> Tensor:
        """(K, E) → (K, C). A set holds places in the edits, and is filled up with -1."""


class FlowView(View, Protocol):
    """The view of an invertible classifier."""

    def encode(self, x: Tensor) -> Encoding:
        """As `logits`, with the latent codes, (B, K, W), and each row's log-determinant."""

    def decode(self, z: Tensor) -> Tensor:
        """The rows that K codes map back to while other nodes keep theirs: (B, K, W) → (B, K, D)."""


class Viewer(Protocol):
    """One classifier bound to one graph.

    Attributes:
        cache: Activations that its views reuse. A bundle stores them.
        constant_cost: A view's shapes and time are the same for every node. If not, a method
            `pass_seconds(node)` may say about how long one row takes there, which helps to choose a lane.

    It may have `link_view(situation, edits)`, a faster `LinkView` than the general one, and
    `around(situation)`, a viewer of that one node, in place of being bound to a piece of the graph.
    """

    cache: Cache
    constant_cost: bool

    def view(self, nodes: Tensor, overridden: Tensor | None = None) -> View:
        """The view of `nodes`, (B,). `overridden`, (B, 1, D), replaces their stored rows."""


class Classifier(Protocol):
    """Weights, and how they meet a graph. `module.GraphModule` supplies all that is not particular to one.

    Attributes:
        kind: What a bundle calls this architecture.
        name: What a query calls it. A bundle has at most one classifier of each name.
        label, description: What people are shown.
        hops: How far away a node's features are felt.
        invertible: Its views are `FlowView`s.
        differentiable: They have gradients.
        local: A piece of the graph is enough for it.
        trainable: `train` fits one for every bundle. Otherwise it is the user's.
    """

    kind: ClassVar[str]
    name: ClassVar[str]
    label: ClassVar[str]
    description: ClassVar[str]
    hops: ClassVar[int]
    invertible: ClassVar[bool]
    differentiable: ClassVar[bool]
    local: ClassVar[bool]
    trainable: ClassVar[bool]

    @property
    def reach(self) -> int:
        """How many hops a piece of the graph must hold to give the logits of its centre."""

    def __call__(self, x: Tensor, adjacency: Tensor) -> Tensor:
        """Every node's calibrated logits, (N, C), from the scaled features, (N, W), and Â."""

    def bind(self, graph: GraphTensors, cache: Cache | None = None) -> Viewer:
        """Its viewer on `graph`. Without a stored `cache`, this may take a pass over the graph."""

    def bind_whole(self, graph: GraphTensors) -> Viewer:
        """The slow reference, which puts every candidate through the whole graph."""


def chunks(candidates: Tensor, elements_each: int) -> tuple[Tensor, ...]:
    """Split along K, so that a hub's neighbourhood is never held for all candidates at once."""
    return candidates.split(max(1, MOST_ELEMENTS // elements_each), dim=1)
