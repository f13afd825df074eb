"""A query checked against one model, and turned into numbers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from counterflow.data.matrices import dense
from counterflow.data.text import words
from counterflow.errors import InvalidRequestError, nearest, quote
from counterflow.explainers.base import Explainer
from counterflow.kernels.base import Bounds
from counterflow.kernels.layout import RUNNER_UP
from counterflow.node.constraints import check_against, resolve
from counterflow.node.menu import Menu
from counterflow.node.parts import BundleParts
from counterflow.node.vocabulary import Vocabulary
from counterflow.queries import ClassifyQuery, CounterfactualQuery, Draft

_SHARED_OPTIONS = ("target_class", "classifier", "method", "w", "focus", "min_probability", "constraints")


@dataclass(slots=True)
class ParsedQuery:
    """The one form that a query has from here on. Without an `explainer` it only classifies.

    Attributes:
        node: The node's position. A draft is node 0 of a graph of its own.
        row: Its features, (D,), unless they are the stored ones.
        links: A draft's neighbours.
        notes: Fields that the reply gains.
        w: `None` for a method that takes none.
    """

    node_id: str | None
    classifier: str
    node: int = 0
    row: np.ndarray | None = None
    links: np.ndarray | None = None
    notes: dict[str, Any] = field(default_factory=dict)
    explainer: Explainer | None = None
    target: int = RUNNER_UP
    w: float | None = None
    focus: bool = True
    min_probability: float = 0.0
    bounds: Bounds | None = None
    alternatives: int = 0


class Parser:
    def __init__(self, parts: BundleParts, vocabulary: Vocabulary, menu: Menu) -> None:
        self._parts = parts
        self._vocabulary = vocabulary
        self._menu = menu
        self.reads_text = any(word != f"f{column}" for word, column in vocabulary.words.items())

    def parse(self, query: ClassifyQuery) -> ParsedQuery:
        parsed = ParsedQuery(query.node_id, self._menu.classifier(query.classifier))
        if query.draft is not None:
            self._read_draft(parsed, query.draft, query)
        elif query.node_id is not None:
            parsed.node = self._vocabulary.node(query.node_id)
        if query.features:
            parsed.row = self.row(parsed)
            self._vocabulary.assign(parsed.row, query.features)
        if isinstance(query, CounterfactualQuery):
            self._read_aim(parsed, query)
            if query.constraints is not None and query.constraints.ranges and parsed.bounds is not None:
                check_against(
                    self.row(parsed),
                    query.constraints,
                    parsed.bounds,
                    self._vocabulary,
                    self._parts.immutable,
                )
        return parsed

    def parse_shared(self, options: Mapping[str, Any]) -> ParsedQuery:
        """Options that are to hold for many nodes."""
        for name in options.keys() - _SHARED_OPTIONS:
            raise InvalidRequestError(
                f"{quote(name)} is not an option for many nodes at once. {nearest(name, _SHARED_OPTIONS)}"
            )
        query = CounterfactualQuery(node_id="", **options)
        parsed = ParsedQuery(None, self._menu.classifier(query.classifier))
        self._read_aim(parsed, query)
        return parsed

    def _read_aim(self, parsed: ParsedQuery, query: CounterfactualQuery) -> None:
        """What the query asks, whichever node it is about."""
        parsed.explainer, default_w = self._menu.method(query.classifier, query.method)
        parsed.w = default_w and (query.w or default_w)
        parsed.focus, parsed.alternatives = query.focus, query.alternatives
        parsed.min_probability = query.min_probability or 0.0
        if query.target_class is not None:
            parsed.target = self._vocabulary.class_index(query.target_class)
        if query.constraints is not None:
            parsed.bounds = resolve(query.constraints, self._vocabulary, self._parts.immutable)

    def row(self, parsed: ParsedQuery) -> np.ndarray:
        if parsed.row is not None:
            return parsed.row
        return dense(self._parts.graph.x[parsed.node : parsed.node + 1])[0].astype(np.float64)

    def _read_draft(self, parsed: ParsedQuery, draft: Draft, query: ClassifyQuery) -> None:
        vocabulary = self._vocabulary
        parsed.links = np.array([vocabulary.node(link) for link in draft.links], dtype=np.int64)
        parsed.row = row = np.zeros(len(vocabulary.typical))
        given = {*(draft.features or ()), *(query.features or ())}
        assumed = {
            feature.name: vocabulary.value(vocabulary.typical, index)
            for index, feature in enumerate(vocabulary.features)
            if not feature.word and feature.name not in given
        }
        vocabulary.assign(row, assumed)
        parsed.notes = {"unknown_words": self._read_text(row, draft.text or ""), "assumed_features": assumed}
        vocabulary.assign(row, draft.features or {})

    def _read_text(self, row: np.ndarray, text: str) -> list[str]:
        """Add the text's words to `row` as an answer would add them, and return those that are unknown."""
        if text and not self.reads_text:
            raise InvalidRequestError(
                "This model has no vocabulary to read text with. Give the draft's 'features'."
            )
        known, found = self._vocabulary.words, dict.fromkeys(words(text))
        columns = [known[word] for word in found if word in known]
        row[columns] = self._vocabulary.typical[columns]
        return [word for word in found if word not in known]
