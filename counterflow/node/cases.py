"""Queries checked against one model, and stacked into tensors."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from counterflow.errors import InvalidRequestError
from counterflow.explain.box import Limits
from counterflow.explain.solver import Tasks
from counterflow.features import mostly_words
from counterflow.matrices import dense
from counterflow.node.constraints import Bounds, resolve
from counterflow.node.trained import Trained
from counterflow.node.vocabulary import Vocabulary
from counterflow.queries import ClassifyQuery, CounterfactualQuery, Draft, Method
from counterflow.text import words

RUNNER_UP = -1


@dataclass(slots=True)
class Case:
    """One query in numbers.

    Attributes:
        node: The node's position. A draft is node 0 of a graph of its own.
        row: Its features, (D,), unless they are the stored ones.
        links: A draft's neighbours.
        notes: Fields that the reply gains.
    """

    query: ClassifyQuery
    node: int = 0
    row: np.ndarray | None = None
    links: np.ndarray | None = None
    notes: dict[str, Any] = field(default_factory=dict)
    method: Method | None = None
    target: int = RUNNER_UP
    w: float = 1.0
    focus: bool = True
    min_probability: float = 0.0
    bounds: Bounds | None = None
    alternatives: int = 0

    @property
    def plain(self) -> bool:
        """Whether `scalars` say all there is to it."""
        return self.row is None and self.bounds is None and not self.min_probability


class CaseReader:
    def __init__(self, trained: Trained, vocabulary: Vocabulary) -> None:
        self._trained = trained
        self._vocabulary = vocabulary
        self.default_w = 1.0 if mostly_words(trained.graph.features) else 2.0
        self.reads_text = any(word != f"f{column}" for word, column in vocabulary.words.items())

    def read(self, query: ClassifyQuery) -> Case:
        case = Case(query)
        if query.draft is not None:
            self._read_draft(case, query.draft)
        elif query.node_id is not None:
            case.node = self._vocabulary.node(query.node_id)
        if query.features:
            case.row = self.row(case)
            self._vocabulary.assign(case.row, query.features)
        if isinstance(query, CounterfactualQuery):
            self._read_aim(case, query)
        return case

    def row(self, case: Case) -> np.ndarray:
        return self._stored_row(case.node) if case.row is None else case.row

    def _stored_row(self, node: int) -> np.ndarray:
        return dense(self._trained.graph.x[node : node + 1])[0].astype(np.float64)

    def _read_aim(self, case: Case, query: CounterfactualQuery) -> None:
        case.method, case.focus, case.alternatives = query.chosen_method, query.focus, query.alternatives
        case.min_probability = query.min_probability or 0.0
        if case.method != "wachter":
            case.w = query.w or (self.default_w if case.method == "ecinn" else 1.0)
        if query.target_class is not None:
            case.target = self._vocabulary.class_index(query.target_class)
        if query.constraints is not None:
            case.bounds = resolve(
                query.constraints, self.row(case), self._vocabulary, self._trained.immutable
            )

    def _read_draft(self, case: Case, draft: Draft) -> None:
        vocabulary = self._vocabulary
        case.links = np.array([vocabulary.node(link) for link in draft.links], dtype=np.int64)
        case.row = row = np.zeros(len(vocabulary.typical))
        given = {*(draft.features or ()), *(case.query.features or ())}
        assumed = {
            feature.name: vocabulary.value(vocabulary.typical, index)
            for index, feature in enumerate(vocabulary.features)
            if not feature.word and feature.name not in given
        }
        vocabulary.assign(row, assumed)
        case.notes = {"unknown_words": self._read_text(row, draft.text or ""), "assumed_features": assumed}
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

    def overridden(self, cases: Sequence[Case], device: torch.device) -> Tensor | None:
        if all(case.row is None for case in cases):
            return None
        return _stack([self.row(case) for case in cases], device)

    def tasks(self, cases: Sequence[Case], device: torch.device) -> Tasks:
        tasks = plain_tasks(scalars(cases).to(device))
        if all(case.plain for case in cases):
            return tasks
        probability = limits = None
        if any(case.min_probability for case in cases):
            probability = torch.tensor(
                [case.min_probability for case in cases], dtype=torch.float64, device=device
            )
        if any(case.bounds for case in cases):
            free = Bounds.free(len(self._vocabulary.typical))
            low, high, most = zip(*(case.bounds or free for case in cases), strict=True)
            limits = Limits(_stack(low, device), _stack(high, device), _stack(most, device).unsqueeze(2))
        return tasks._replace(
            min_probability=probability, overridden=self.overridden(cases, device), limits=limits
        )


def scalars(cases: Sequence[Case]) -> Tensor:
    """Node, target, w and focus, (B, 4), as one tensor for one copy to the device."""
    return torch.from_numpy(np.array([(case.node, case.target, case.w, case.focus) for case in cases]))


def plain_tasks(table: Tensor) -> Tasks:
    """The inverse of `scalars`."""
    nodes, target, w, focus = table.unbind(1)
    return Tasks(nodes.long(), target.long(), w.float(), focus.bool())


def _stack(rows: Sequence[Any], device: torch.device) -> Tensor:
    return torch.from_numpy(np.array(rows)).to(device).unsqueeze(1)
