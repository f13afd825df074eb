"""Translating between a model's ids, classes and feature values, and its row and column numbers."""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from counterflow.errors import (
    InvalidRequestError,
    UnknownClassError,
    UnknownFeatureError,
    UnknownNodeError,
    nearest,
    quote,
)
from counterflow.features import EMPTY, WORD_PREFIX, Feature
from counterflow.graphs.link_changes import no_node
from counterflow.models.parts import BundleParts
from counterflow.queries import as_id
from counterflow.support.display import number, span

_FURTHEST_SCALES = 1e4
_KIND_RULES = {
    "binary": "0 or 1",
    "count": "a whole number from 0",
    "integer": "a whole number",
    "weight": "a number from 0",
}


class Vocabulary:
    """Looks up ids, classes and features, with an error that says what would have been right.

    Attributes:
        first: Each feature's first column, (F,).
        floor, ceiling: The furthest values that a request may name, (D,). Beyond, float32 means nothing.
        words: The column of each word feature, by its word.
    """

    def __init__(self, parts: BundleParts) -> None:
        graph, scales = parts.graph, parts.scales
        self.features, self.classes = graph.features, () if parts.task.kind == "value" else graph.classes
        self.first = np.cumsum([0, *(feature.width for feature in self.features)])[:-1]
        self.typical = scales.typical.numpy()
        self.floor = (scales.low - _FURTHEST_SCALES * scales.scale).numpy()
        self.ceiling = (scales.high + _FURTHEST_SCALES * scales.scale).numpy()
        self._scales, self._guidance = scales, parts.guidance
        self._reads_codes = parts.reads_codes
        self._graph, self._scored = graph, graph.num_nodes
        self._features = {
            f.name: (f, first) for f, first in zip(self.features, self.first.tolist(), strict=True)
        }
        self.words = {
            f.name.removeprefix(WORD_PREFIX): first for f, first in self._features.values() if f.word
        }
        self._numeric_classes = any(re.fullmatch(r"-?\d+", name) for name in self.classes)

    def node(self, node_id: str) -> int:
        """Look up a node that the model scores."""
        if (node := self._graph.find(node_id)) is None:
            raise UnknownNodeError(no_node(node_id, self._graph))
        if node >= self._scored:
            raise InvalidRequestError(
                f"The model does not score {quote(node_id)}. It scores nodes of the type "
                f"{quote(self._graph.as_pyg.node_types[0])}."
            )
        return node

    def nodes(self, node_ids: Iterable[str | int] | None) -> np.ndarray:
        """Look up the rows of `node_ids`. None means every node."""
        if node_ids is None:
            return np.arange(self._scored)
        if isinstance(node_ids, str):
            raise InvalidRequestError(
                f"Give a list of node ids, such as [{quote(node_ids)}], and not one text."
            )
        return np.fromiter(map(self.node, map(str, map(as_id, node_ids))), np.int64)

    def is_plain_class(self, name: str | int | None) -> bool:
        """Test whether a target is left out or is exactly a class's name."""
        return name is None or name in self.classes

    def class_index(self, name: str | int) -> int:
        if not self.classes:
            raise UnknownClassError(
                "The model gives values, and has no classes. Give 'min_value' or 'max_value'."
            )
        if isinstance(name, int) and not self._numeric_classes:
            if not 0 <= name < len(self.classes):
                raise UnknownClassError(
                    f"Class index {quote(name)} is not from 0 to {len(self.classes) - 1}."
                )
            return name
        if str(name) not in self.classes:
            raise UnknownClassError(
                f"The model has no class {quote(name)}. {nearest(str(name), self.classes)}"
            )
        return self.classes.index(str(name))

    def feature(self, name: str) -> tuple[Feature, slice]:
        """Look up a feature and its columns."""
        if name not in self._features:
            raise UnknownFeatureError(
                f"The model has no feature {quote(name)}. {nearest(name, self._features)}"
            )
        feature, first = self._features[name]
        return feature, slice(first, first + feature.width)

    def assign(self, row: np.ndarray, values: Mapping[str, float | str]) -> list[str]:
        """Write named values into a row, refusing any that its feature cannot take.

        Return the names whose values are the profile's codes for "not known".
        """
        unknown = []
        for name, value in values.items():
            feature, columns = self.feature(name)
            if coded := (codes := self._guidance.of(name).missing) and number(value) in map(number, codes):
                unknown.append(name)
            if feature.categories:
                row[columns] = np.arange(feature.width) == self.category(feature, value)
            elif coded:
                row[columns] = float(value) if self._reads_codes else self.typical[columns]
            else:
                row[columns] = self._number(name, value)
        return unknown

    def copy(self, source: np.ndarray, row: np.ndarray, index: int) -> None:
        """Give `row` the value that `source` holds, or comes nearest to, for the feature at `index`."""
        feature, first = self.features[index], self.first[index]
        if feature.categories:
            row[first + source[first : first + feature.width].argmax()] = 1
        else:
            row[first] = source[first]

    def values(self, row: np.ndarray, names: Iterable[str]) -> dict[str, float | str]:
        """Read a row's values of the named features, in the model's order."""
        places = np.sort(self.first.searchsorted([self._features[name][1] for name in names])).tolist()
        return {self.features[place].name: self.value(row, place) for place in places}

    def value(self, row: np.ndarray, index: int) -> float | str:
        """Read a row's value of the feature at `index`."""
        feature, first = self.features[index], self.first[index]
        if feature.categories:
            return feature.categories[row[first : first + feature.width].argmax()]
        return float(row[first]) + 0.0  # Never -0.0.

    def category(self, feature: Feature, value: float | str) -> int:
        text = value or EMPTY if isinstance(value, str) else f"{value:.15g}"
        if text not in feature.categories:
            raise InvalidRequestError(
                f"{quote(value)} is not a value of {quote(feature.name)}. {nearest(text, feature.categories)}"
            )
        return feature.categories.index(text)

    def _number(self, name: str, value: float | str) -> float:
        feature, column = self._features[name]
        if isinstance(value, str) or not _fits(feature, value):
            expected = _KIND_RULES.get(feature.kind, "a number")
            raise InvalidRequestError(
                f"{quote(name)} is {feature.kind}: give {expected}, not {quote(value)}."
            ).plainly(f"{self.label(name)} must be {expected}.")
        own = self._guidance.of(name)
        if not own.floor <= value <= own.ceiling:
            unit = f" ({own.unit})" if own.unit else ""
            raise InvalidRequestError(
                f"{quote(name)} cannot be {number(value)}. It must be {span(own.floor, own.ceiling)}{unit}."
            ).plainly(f"{self.label(name)} must be {span(own.floor, own.ceiling)}{unit}.")
        if not self.floor[column] <= value <= self.ceiling[column]:
            raise self.too_far(name, value)
        return value

    def too_far(self, name: str, value: float) -> InvalidRequestError:
        column = self._features[name][1]
        seen = span(float(self._scales.low[column]), float(self._scales.high[column]))
        return InvalidRequestError(
            f"{number(value)} is too far from the values of {quote(name)} seen in training, {seen}. "
            "Check the value and its unit."
        ).plainly(
            f"{self.label(name)} is too far from the values that the model knows, {seen}. "
            "Check the value and its unit."
        )

    def label(self, name: str) -> str:
        """Name a feature for people, in quotes."""
        return f"“{self._guidance.of(name).label or name}”"


def _fits(feature: Feature, value: float) -> bool:
    if feature.kind == "binary":
        return value in (0, 1)
    return (value >= 0 or feature.signed) and (value == int(value) or not feature.whole)
