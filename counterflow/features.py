"""The names and kinds of node features, and their columns in the feature matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

__all__ = ["Feature", "FeatureKind"]

FeatureKind = Literal["continuous", "binary", "count", "integer", "weight", "categorical"]

WORD_PREFIX = "word:"
"""The prefix for a word that is also a column's name, so that feature names stay unique."""
EMPTY = "(empty)"
"""The category of an empty cell, in a column where that is a value and is not missing."""


@dataclass(frozen=True)
class Feature:
    """The description of one node feature.

    Attributes:
        kind: `binary` is 0 or 1, `count` a whole number from 0, `integer` any whole number, and `weight`
            any number from 0.
        word: Whether it is one entry of a bag of words, named or not. Zero then means absent,
            and answers add or drop it whole.
        categories: The values of a categorical feature, in the order of its one-hot columns.
    """

    name: str
    kind: FeatureKind
    word: bool = False
    categories: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        """The number of columns that the feature takes in the feature matrix."""
        return len(self.categories) or 1

    @property
    def whole(self) -> bool:
        """Whether the feature takes only whole numbers."""
        return self.kind in ("binary", "count", "integer")

    @property
    def signed(self) -> bool:
        """Whether the feature can be negative."""
        return self.kind in ("continuous", "integer")

    @property
    def gradual(self) -> bool:
        """Whether the feature can change by small amounts: a number, not a word, binary or categorical."""
        return not self.word and self.kind not in ("binary", "categorical")


def first_columns(features: Sequence[Feature]) -> dict[str, int]:
    """Map each feature's name to its first column in the feature matrix."""
    starts = accumulate((feature.width for feature in features), initial=0)
    return dict(zip((feature.name for feature in features), starts, strict=False))


def has_vocabulary(features: Sequence[Feature]) -> bool:
    """Return whether any word feature has a real name, and not a default such as f0 or f1."""
    first = first_columns(features)
    return any(feature.word and feature.name != f"f{first[feature.name]}" for feature in features)


def mostly_words(features: Sequence[Feature]) -> bool:
    """Return whether over half the features are words, so the model is trained and explained as text."""
    return 2 * sum(feature.word for feature in features) > len(features)
