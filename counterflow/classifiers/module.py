"""The base of classifiers that are PyTorch modules."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from counterflow.classifiers.base import Cache, Viewer
from counterflow.classifiers.general_view import PieceViewer
from counterflow.data.topology import ResidentGraph


class GraphModule(nn.Module):
    """A `Classifier` that is built as `cls(width, classes)` and stored as its `state_dict`.

    A subclass gives its names, its `hops` and `forward`. A view of its own is only an optimisation.

    Attributes:
        temperature: What `forward` divides its logits by. Training sets it on the validation nodes.
    """

    kind: ClassVar[str]
    name: ClassVar[str]
    label: ClassVar[str]
    description: ClassVar[str]
    hops: ClassVar[int]
    invertible: ClassVar[bool] = False
    temperature: Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("temperature", torch.ones(()))

    @property
    def reach(self) -> int:
        """One hop more than it reads, so that it may count the degrees of the furthest nodes itself."""
        return self.hops + 1

    def bind(self, graph: ResidentGraph, cache: Cache | None = None) -> Viewer:
        return PieceViewer(self, graph)

    def all_logits(self, graph: ResidentGraph, cache: Cache) -> Tensor:
        """Every node's logits, (N, C)."""
        return self(*graph.inputs())
