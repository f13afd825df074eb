"""The interfaces between classifiers and methods.

A *view* is a classifier's exact logits for a few nodes as a function of their candidate edits, with the rest
of the graph fixed. Methods see a model only through views.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

import numpy as np
from torch import Tensor

from counterflow.graphs.edit import LinkEdits, Subject

MOST_ELEMENTS = 1 << 22
"""About how many numbers one pass over a neighbourhood may hold at a time."""

SubjectKind = Literal["node", "pair", "graph"]
Cache = Mapping[str, Tensor]
"""A classifier's activations on the stored graph, which its views reuse. A bundle stores them."""


class Classifier(Protocol):
    """What a viewer needs of a model. `module.GraphModule` is the base class of them all."""

    @property
    def reach(self) -> int:
        """How many hops a subgraph must hold to give its centre's logits."""

    def __call__(self, x: Tensor, adjacency: Tensor) -> Tensor:
        """Compute every node's calibrated logits, (N, C), from the scaled features, (N, W), and Â."""


class Abilities(NamedTuple):
    """Which edits a classifier can follow. Counterflow's own can follow all.

    Attributes:
        features: It reads some feature that may change.
        settable: Each link type and attribute that it reads, with the values that a search tries there.
        norm: The p-norm to which it rescales an edited row, if any.
        no_links, no_drafts: If it cannot follow link edits, or score a new node: why, and what to do.
    """

    features: bool = True
    settable: tuple[tuple[int, int, tuple[float, ...]], ...] = ()
    norm: int | None = None
    no_links: str | None = None
    no_drafts: str | None = None


class Encoding(NamedTuple):
    """A flow's output: latent codes, (…, W), log|det J|, (…), and calibrated class logits, (…, C)."""

    z: Tensor
    log_det: Tensor
    logits: Tensor


class Unconfirmed(Exception):
    """A subgraph gave other logits than the whole graph. Later views are right, so the search restarts."""


class View(ABC):
    """The logits of B nodes under candidate feature rows, each node edited alone.

    Rows are in the user's units, as float64. A slow view calls `support.interruption.checkpoint`.
    """

    differentiable = True
    stepwise: Mapping[int, Sequence[float]] = {}
    """The columns that matter but have no gradient, such as an embedding's codes, with their known values."""

    @property
    def dear(self) -> bool:
        """Whether each candidate costs about a pass over a large graph, so that a search should try few."""
        return False

    @property
    def candidate_seconds(self) -> float:
        """About how long one candidate takes. A search with a deadline gives a slow view a few at a time."""
        return 0.0

    @abstractmethod
    def logits(self, x: Tensor) -> Tensor:
        """Score K candidate rows for each node: (B, K, D) → (B, K, C)."""

    def leading(self, x: Tensor, counts: Tensor | None) -> Tensor:
        """Score each node's first `counts`, (B, 1), of those rows, or all. The rest may get any logits."""
        return self.logits(x)

    def final(self, x: Tensor) -> Tensor:
        """Score the finished rows, on which the verdict rests. It may raise `Unconfirmed`."""
        return self.logits(x)


class FlowView(View):
    """The view of an invertible classifier."""

    @abstractmethod
    def encode(self, x: Tensor) -> Encoding:
        """Map candidate rows, (B, K, D), to their latent codes and logits."""

    @abstractmethod
    def decode(self, z: Tensor) -> Tensor:
        """Map codes back to rows, while other nodes keep their codes: (B, K, W) → (B, K, D)."""


class RowEdits(NamedTuple):
    """Other features for R nodes, each in one of a call's variants. No variant has a node twice.

    Attributes:
        variant, node: (R,) each.
        x: The rows in the user's units, (R, D), float64. Gradients reach them.
    """

    variant: np.ndarray
    node: np.ndarray
    x: Tensor

    def of(self, variants: np.ndarray) -> "RowEdits":
        """Keep those of the sorted `variants`, which are numbered anew."""
        (kept,) = np.isin(self.variant, variants).nonzero()
        return RowEdits(variants.searchsorted(self.variant[kept]), self.node[kept], self.x[kept])


class LinkView(ABC):
    """The logits of one subject under any set of its M candidate link edits, and any nodes' other features.

    Attributes:
        at_a_time: How many sets one call may be given, for its memory and time to stay bounded.
        exact: False if it ranks a pair among only some of the targets, and so proves nothing minimal.
    """

    at_a_time: int
    exact = True

    @abstractmethod
    def logits(self, sets: np.ndarray, rows: RowEdits | None = None) -> Tensor:
        """Score K sets: (K, E) → (K, C). A set holds places among the candidates, and is padded with -1."""

    def agrees(self, chosen: np.ndarray, final: Tensor, rows: RowEdits | None = None) -> bool:
        """Compare its logits for a set with the `final` ones. If they differ, later views are right."""
        return True


class Scene(Protocol):
    """A model of pairs or of whole graphs, bound to the graph and the goal of one request."""

    @property
    def on_whole_graph(self) -> bool:
        """Whether `score` runs the model on the whole graph."""

    def score(self, subject: Subject) -> Tensor:
        """Score a subject with all of its edits made, (C,). The verdict rests on this."""

    def standing(self, subject: Subject) -> tuple[float, int] | None:
        """Return a pair's score and rank, if it has one."""

    def link_view(self, subject: Subject, candidates: LinkEdits, *, rows: bool = False) -> LinkView:
        """Make the view of a subject, as a `Viewer` does."""


def chunks(candidates: Tensor, elements_each: int) -> tuple[Tensor, ...]:
    """Split candidates along K, so that a hub's neighbourhood is never held for all of them at once."""
    return candidates.split(max(1, MOST_ELEMENTS // elements_each), dim=1)
