"""Which words suit a text: those that a low-rank reconstruction of it would hold."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

RANK = 64


class Topics(NamedTuple):
    """A truncated SVD of which texts hold which words. Other columns have zeros.

    Attributes:
        vectors: The right singular vectors, (D, RANK), float32. The first is left out: it only says which
            words are common, and those would suit every text.
        weights: Each word's frequency^-½, by which its column was scaled, (D,), float32.
    """

    vectors: Tensor
    weights: Tensor

    def to(self, device: torch.device) -> Self:
        return type(self)(*(part.to(device) for part in self))

    def of_classes(self, feature_means: Tensor, typical: Tensor) -> Tensor:
        """Each class's mean mixture of topics, (C, RANK), given each word's usual value."""
        return ((feature_means / typical).nan_to_num(0, 0, 0).float() * self.weights) @ self.vectors

    def suitability(self, x: Tensor, shift: Tensor) -> Tensor:
        """Of every column to each text, once its mixture has moved by `shift`: (…, D) → (…, D)."""
        return (((x > 0) * self.weights) @ self.vectors + shift) @ self.vectors.T
