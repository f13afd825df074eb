"""A bundle's classifiers on one graph."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import torch

from counterflow.graphs.links import Situation
from counterflow.models.base import Cache, Classifier, LinkView, Viewer
from counterflow.models.flow import Flow
from counterflow.models.inputs import GraphTensors
from counterflow.models.link_view import PieceLinkView
from counterflow.support.precision import full_precision


@contextmanager
def _binding(graph: GraphTensors) -> Iterator[None]:
    """A viewer outlives the call that makes it, and a later one may take gradients through it."""
    with full_precision(graph.device), torch.inference_mode(False), torch.no_grad():
        yield


class BoundClassifiers:
    """Each is bound when it is first asked for."""

    def __init__(
        self,
        classifiers: Mapping[str, Classifier],
        graph: GraphTensors,
        caches: Mapping[str, Cache],
        *,
        whole_graph: bool,
    ) -> None:
        self.classifiers = classifiers
        self.graph = graph
        self.whole_graph = whole_graph
        self._caches = caches
        self._viewers: dict[str, Viewer] = {}

    def viewer(self, name: str) -> Viewer:
        if name not in self._viewers:
            with _binding(self.graph):
                self._viewers[name] = self._bind(name)
        return self._viewers[name]

    def link_view(self, name: str, situation: Situation, edits: np.ndarray) -> LinkView:
        if special := getattr(self.viewer(name), "link_view", None):
            return special(situation, edits)
        return PieceLinkView(self.classifiers[name], self.graph, situation, edits)

    def _bind(self, name: str) -> Viewer:
        if self.whole_graph:
            return self.classifiers[name].bind_whole(self.graph)
        cache = self._caches.get(name)
        on_device = cache and {key: part.to(self.graph.device) for key, part in cache.items()}
        return self.classifiers[name].bind(self.graph, on_device)


class SituatedClassifiers:
    """The classifier `name` and the flow, for a draft or a node with other links. It is numbered 0."""

    def __init__(self, resident: BoundClassifiers, situation: Situation, name: str) -> None:
        self._resident, self._situation, self._name = resident, situation, name
        self._viewers: dict[str, Viewer] = {}

    def viewer(self, name: str) -> Viewer:
        if name not in self._viewers:
            around = getattr(self._resident.viewer(name), "around", None)
            with _binding(self._resident.graph):
                self._viewers[name] = around(self._situation) if around else self._on_piece.viewer(name)
        return self._viewers[name]

    @cached_property
    def isolated(self) -> bool:
        node, _, edits = self._situation
        return not len(self._resident.graph.structure.edited(edits).neighbours(node))

    @cached_property
    def _on_piece(self) -> BoundClassifiers:
        resident = self._resident
        names = resident.classifiers.keys() & {self._name, Flow.name}
        reach = max(
            resident.classifiers[name].reach for name in names if not hasattr(resident.viewer(name), "around")
        )
        piece = resident.graph.around(self._situation, reach)
        return BoundClassifiers(resident.classifiers, piece, {}, whole_graph=resident.whole_graph)
