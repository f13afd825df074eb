"""A bundle under test, which is asked as a client would ask it."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from counterflow.answers import Explanation, what_if_of
from counterflow.engine.vocabulary import Vocabulary
from counterflow.errors import CounterflowError, InvalidRequestError, quote
from counterflow.graphs.graph import Graph
from counterflow.graphs.matrices import dense
from counterflow.models.parts import BundleParts
from counterflow.node_model import NodeModel
from counterflow.queries import ClassifyQuery, CounterfactualQuery
from counterflow.store import Bundle, Contents
from counterflow.store.unpublished import Unpublished
from training.evaluation.truth import Pairs
from training.pipeline import Recipe, train


class ModelUnderTest:
    """The served model, beside the graph that it was trained on.

    Attributes:
        logits: Each classifier's, for every node, (N, C).
    """

    def __init__(self, bundle: Bundle | Contents, device: str | None = None) -> None:
        self.parts = parts = BundleParts.load(Unpublished(bundle) if isinstance(bundle, Contents) else bundle)
        if (kind := parts.task.kind) != "classes":
            raise InvalidRequestError(
                f"`evaluate` judges classes, and this model's task is {quote(kind)}. Use `report` for "
                "its answers and the share that is found."
            )
        self.graph = parts.graph
        self.logits = {name: parts.logits[name].numpy() for name in parts.served}
        self.model = NodeModel(bundle, device)
        self._vocabulary = Vocabulary(parts)
        self.model.warm()

    @classmethod
    def trained_on(cls, graph: Graph, recipe: Recipe) -> Self:
        """Train a new model on the CPU, and keep it in no store."""
        return cls(train(graph, recipe, device="cpu"), "cpu")

    def queries(self, pairs: Pairs, **settings: Any) -> list[CounterfactualQuery]:
        ids, classes = self.graph.ids, self.graph.classes
        return [
            CounterfactualQuery(node_id=ids[node], target_class=classes[target], **settings)
            for node, target in zip(*pairs, strict=True)
        ]

    def answer(self, queries: Sequence[ClassifyQuery]) -> list[Any]:
        answers = self.model.answer(queries)
        for answer in answers:
            if isinstance(answer, CounterflowError):
                raise answer
        return answers

    def reach_target(self, answers: Sequence[Explanation], classifier: str) -> np.ndarray:
        """Whether `classifier` gives each node its target once the answer's changes are in the graph."""
        queries = [what_if_of(answer, classifier=classifier) for answer in answers]
        checked = zip(self.answer(queries), answers, strict=True)
        return np.array([check.predicted_class == answer.target_class for check, answer in checked], bool)

    def rows(self, pairs: Pairs, answers: Sequence[Explanation]) -> tuple[np.ndarray, np.ndarray]:
        """Return the nodes' features before and after the answers' changes, (P, D) each."""
        before = dense(self.graph.x[pairs.nodes]).astype(np.float64)
        after = before.copy()
        for row, answer in zip(after, answers, strict=True):
            self._vocabulary.assign(row, {change.feature: change.after for change in answer.changes})
        return before, after
