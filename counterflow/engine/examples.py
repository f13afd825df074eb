"""Finding the stored nodes that are most like a request's own, among those that get its target."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from counterflow.answers import Example
from counterflow.engine.request import Request
from counterflow.features import mostly_words
from counterflow.graphs.graph import UNLABELLED
from counterflow.graphs.matrices import Matrix, dense
from counterflow.graphs.similar import SimilarRows
from counterflow.models.parts import BundleParts
from counterflow.models.task import Readout

if TYPE_CHECKING:
    from sklearn.feature_extraction.text import TfidfTransformer


class Examples:
    """Finds examples. Each class's index is built when it is first asked for, and then kept."""

    def __init__(self, parts: BundleParts) -> None:
        self._graph, self._scaler = parts.graph, parts.scales.scaler
        self._indexes: dict[tuple[object, ...], tuple[np.ndarray, SimilarRows | None]] = {}

    def of(
        self, request: Request, target: int, predicted: Callable[[str, Readout | None], np.ndarray]
    ) -> list[Example]:
        """List a request's examples. `predicted` gives every node's class, by a classifier and a readout."""
        graph, names, readout = self._graph, (request.classifier, *request.also), request.goal.readout
        if (key := (names, readout, target)) not in self._indexes:
            nodes = np.flatnonzero(np.all([predicted(name, readout) == target for name in names], 0))
            if self._weights is not None:  # A text without a word is equally far from all others.
                nodes = nodes[np.diff(self._words(graph.x[nodes]).indptr) > 0]
            usable = len(nodes) and graph.features
            self._indexes[key] = nodes, SimilarRows(self._placed(graph.x[nodes])) if usable else None
        nodes, index = self._indexes[key]
        row = dense(self._placed(graph.row_of(request.subject)[None]))[0]
        if index is None or (self._weights is not None and not row.any()):
            return []
        places, distances = index.nearest(row, request.examples + 1)
        found = zip(nodes[places].tolist(), distances.tolist(), strict=True)
        return [
            Example(
                node_id=graph.ids[node],
                title=graph.title_of(node),
                label=None if graph.labels[node] == UNLABELLED else graph.classes[graph.labels[node]],
                distance=distance,
            )
            for node, distance in found
            if node != request.subject.node
        ][: request.examples]

    def _placed(self, x: Matrix) -> Matrix:
        """Put rows where distances count: as TF-IDF vectors of length 1 for words, and else scaled."""
        if self._weights is None:
            return self._scaler.matrix(x)
        return csr_array(self._weights.transform(self._words(x)))

    @cached_property
    def _weights(self) -> "TfidfTransformer | None":
        if not mostly_words(self._graph.features):
            return None
        from sklearn.feature_extraction.text import TfidfTransformer

        return TfidfTransformer().fit(self._words(self._graph.x))

    def _words(self, x: Matrix) -> csr_array:
        return csr_array(csr_array(x)[:, self._word_columns] != 0, dtype=np.float32)

    @cached_property
    def _word_columns(self) -> np.ndarray:
        features = self._graph.features
        return np.flatnonzero(np.repeat([each.word for each in features], [each.width for each in features]))
