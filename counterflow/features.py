"""What a node's features are called, and which values each can take."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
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

    @property
    def gradual(self) -> bool:
        """It is a number that can change by a little."""
        return not self.word and self.kind not in ("binary", "categorical")


def first_columns(features: Sequence[Feature]) -> dict[str, int]:
    """Where each feature begins in the feature matrix, by its name."""
    starts = accumulate((feature.width for feature in features), initial=0)
    return dict(zip((feature.name for feature in features), starts, strict=False))


def has_vocabulary(features: Sequence[Feature]) -> bool:
    """Whether any word has a name. A matrix's columns are otherwise called f0, f1, and so on."""
    first = first_columns(features)
    return any(feature.word and feature.name != f"f{first[feature.name]}" for feature in features)


def mostly_words(features: Sequence[Feature]) -> bool:
    """Whether a model of these features is trained and explained as one of words."""
    return 2 * sum(feature.word for feature in features) > len(features)
