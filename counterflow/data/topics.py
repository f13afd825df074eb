"""Which words suit a text: those that a low-rank reconstruction of it would hold."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

RANK = 64


class Topics(NamedTuple):
    """A truncated SVD of which texts hold which words. Other columns have zeros.

    Attributes:
        vectors: The right singular vectors, (D, RANK), float32.
        weights: Each word's frequency^-½, by which its column was scaled, (D,), float32.
    """

    vectors: Tensor
    weights: Tensor

    def to(self, device: torch.device) -> Self:
        return type(self)(*(part.to(device) for part in self))

    def suitability(self, x: Tensor) -> Tensor:
        """Of every column to each text: (…, D) → (…, D)."""
        return ((x > 0) * self.weights) @ self.vectors @ self.vectors.T
