"""The seam between models and explainers."""

from typing import Protocol

from torch import Tensor

from counterflow.models.flow import Encoding

_MOST_ELEMENTS = 1 << 22


class View(Protocol):
    """B nodes, each edited alone. Rows are in the user's units, as float64."""

    def logits(self, x: Tensor) -> Tensor:
        """The logits of K candidate rows for each node: (B, K, D) → (B, K, C). Differentiable."""


class FlowView(View, Protocol):
    def encode(self, x: Tensor) -> Encoding:
        """As `logits`, with the latent codes, (B, K, W), and each row's log-determinant."""

    def decode(self, z: Tensor) -> Tensor:
        """The rows that K codes map back to while other nodes keep theirs: (B, K, W) → (B, K, D)."""


class Viewer(Protocol):
    """One model on one graph."""

    def view(self, nodes: Tensor, overridden: Tensor | None = None) -> View:
        """The view of `nodes`, (B,). `overridden`, (B, 1, D), replaces their stored rows."""


class FlowViewer(Viewer, Protocol):
    def view(self, nodes: Tensor, overridden: Tensor | None = None) -> FlowView: ...


def chunks(candidates: Tensor, elements_each: int) -> tuple[Tensor, ...]:
    """Split along K, so that a hub's neighbourhood is never held for all candidates at once."""
    return candidates.split(max(1, _MOST_ELEMENTS // elements_each), dim=1)
