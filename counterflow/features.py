"""What a node's features are called, and which values each can take."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

__all__ = ["Feature", "FeatureKind"]

FeatureKind = Literal["continuous", "binary", "count", "weight", "categorical"]

WORD_PREFIX = "word:"
"""Put before a word that is also a column's name, so that feature names stay unique."""


@dataclass(frozen=True)
class Feature:
    """One feature of every node.

    Attributes:
        kind: `binary` is 0 or 1, `count` a whole number from 0, `weight` any number from 0.
        word: It is one entry of a bag of words, named or not. Zero then means absent,
            and answers add or drop it whole.
        categories: The values of a categorical feature, in the order of its one-hot columns.
    """

    name: str
    kind: FeatureKind
    word: bool = False
    categories: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        """How many columns of the feature matrix it takes."""
        return len(self.categories) or 1


def mostly_words(features: Sequence[Feature]) -> bool:
    """Whether a model of these features is trained and explained as one of words."""
    return 2 * sum(feature.word for feature in features) > len(features)
