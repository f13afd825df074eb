"""Browsing a model: its card, its nodes, and one node's text and neighbours."""

from collections import defaultdict

import numpy as np

from counterflow.descriptions import FeatureCard, NodeDetail, NodePage, NodeSummary
from counterflow.engine.vocabulary import Vocabulary
from counterflow.graphs.finder import Finder
from counterflow.graphs.graph import UNLABELLED
from counterflow.graphs.matrices import dense
from counterflow.graphs.text import stop_words_of, word_spans
from counterflow.models.inputs import GraphTensors
from counterflow.models.parts import BundleParts


class Catalogue:
    def __init__(
        self, model: str, parts: BundleParts, vocabulary: Vocabulary, resident: GraphTensors
    ) -> None:
        self._model = model
        self._parts = parts
        self._graph = parts.graph
        self._vocabulary = vocabulary
        self._resident = resident
        self._finder = Finder(parts.graph.ids, parts.graph.titles)
        self._predictions: dict[str, np.ndarray] = {}

    @property
    def predicted(self) -> np.ndarray:
        """The default classifier's class for every node."""
        return self._predicted_by(self._parts.default_classifier)

    def features(self) -> list[FeatureCard]:
        low, high = self._parts.scales.low.tolist(), self._parts.scales.high.tolist()
        return [
            FeatureCard(
                name=feature.name,
                kind=feature.kind,
                word=feature.word,
                low=None if feature.categories else low[first],
                high=None if feature.categories else high[first],
                categories=list(feature.categories) or None,
            )
            for feature, first in zip(self._graph.features, self._vocabulary.first, strict=True)
        ]

    def nodes(
        self,
        q: str | None,
        predicted_class: str | None,
        label: str | None,
        classifier: str,
        limit: int,
        offset: int,
    ) -> NodePage:
        matches = self._finder.find(q.strip()) if q and q.strip() else np.arange(self._graph.num_nodes)
        for name, classes in ((predicted_class, self._predicted_by(classifier)), (label, self._graph.labels)):
            if name is not None:
                matches = matches[classes[matches] == self._vocabulary.class_index(name)]
        page = self._page(matches, classifier, limit, offset)
        return NodePage(model=self._model, total=len(matches), nodes=page)

    def node(self, node_id: str, classifier: str, limit: int, offset: int) -> NodeDetail:
        vocabulary = self._vocabulary
        node = vocabulary.node(node_id)
        row = dense(self._graph.x[node : node + 1])[0]
        text = None if self._graph.texts is None else self._graph.texts[node]
        names = dict(
            zip(vocabulary.first.tolist(), (feature.name for feature in vocabulary.features), strict=True)
        )
        spans = defaultdict(list)
        for word, start, end in word_spans(text or "", stop_words_of(self._graph.reading)):
            if word in vocabulary.words:
                spans[names[vocabulary.words[word]]].append((start, end))
        present = np.flatnonzero(np.add.reduceat(row != 0, vocabulary.first)).tolist()
        return NodeDetail(
            **dict(self._summary(node, classifier)),
            model=self._model,
            text=text,
            spans=spans,
            features={vocabulary.features[index].name: vocabulary.value(row, index) for index in present},
            neighbours=self._page(self._resident.structure.neighbours(node), classifier, limit, offset),
        )

    def _predicted_by(self, classifier: str) -> np.ndarray:
        if classifier not in self._predictions:
            self._predictions[classifier] = self._parts.logits[classifier].numpy().argmax(1)
        return self._predictions[classifier]

    def _page(self, nodes: np.ndarray, classifier: str, limit: int, offset: int) -> list[NodeSummary]:
        return [self._summary(node, classifier) for node in nodes[offset : offset + limit].tolist()]

    def _summary(self, node: int, classifier: str) -> NodeSummary:
        graph, starts = self._graph, self._parts.graph.adjacency.indptr
        return NodeSummary(
            node_id=graph.ids[node],
            title=None if graph.titles is None else graph.titles[node],
            label=None if graph.labels[node] == UNLABELLED else graph.classes[graph.labels[node]],
            predicted_class=graph.classes[self._predicted_by(classifier)[node]],
            degree=int(starts[node + 1] - starts[node]) - 1,
        )
