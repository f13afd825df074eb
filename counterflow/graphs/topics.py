"""A topic model. A word suits a text if the text's low-rank reconstruction scores it highly."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

RANK = 64


class Topics(NamedTuple):
    """A truncated SVD of the binary text-by-word matrix. Columns that are not words have zeros.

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
        """Return each class's mean topic mixture, (C, RANK), given each word's `typical` value."""
        return ((feature_means / typical).nan_to_num(0, 0, 0).float() * self.weights) @ self.vectors

    def suitability(self, x: Tensor, shift: Tensor) -> Tensor:
        """Score how well each word suits each text after adding `shift` to its topics: (…, D) → (…, D)."""
        return (((x > 0) * self.weights) @ self.vectors + shift) @ self.vectors.T
