"""A bundle's classifiers on one graph."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from counterflow.classifiers.base import Cache, Classifier, Viewer
from counterflow.classifiers.flow import Flow
from counterflow.classifiers.general_view import WholeGraphViewer
from counterflow.data.topology import ResidentGraph
from counterflow.support.precision import full_precision


class BoundClassifiers:
    """Each is bound when it is first asked for, since a draft's query needs only one or two."""

    def __init__(
        self,
        classifiers: Mapping[str, Classifier],
        graph: ResidentGraph,
        caches: Mapping[str, Cache],
        *,
        whole_graph: bool,
    ) -> None:
        self.classifiers = classifiers
        self.graph = graph
        self._caches = caches
        self._whole_graph = whole_graph
        self._viewers: dict[str, Viewer] = {}

    def viewer(self, name: str) -> Viewer:
        if name not in self._viewers:
            with full_precision(self.graph.device):
                self._viewers[name] = self._bind(name)
        return self._viewers[name]

    def around_draft(self, row: np.ndarray, links: np.ndarray, name: str) -> Self:
        """On the piece of the graph that a new node, numbered 0, feels through `name` and the flow."""
        reach = max(self.classifiers[each].reach for each in (name, Flow.name))
        piece = self.graph.around_draft(row, links, reach)
        return type(self)(self.classifiers, piece, {}, whole_graph=self._whole_graph)

    def _bind(self, name: str) -> Viewer:
        if self._whole_graph:
            return WholeGraphViewer(self.classifiers[name], self.graph)
        cache = self._caches.get(name)
        on_device = cache and {key: part.to(self.graph.device) for key, part in cache.items()}
        return self.classifiers[name].bind(self.graph, on_device)
