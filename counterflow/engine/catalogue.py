"""Browsing a model: its card, its nodes or graphs, and one node's text and neighbours."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any, cast

import numpy as np
import torch

from counterflow.descriptions import (
    FeatureCard,
    Link,
    NodeDetail,
    NodeModelCard,
    NodePage,
    NodeSummary,
    RankedTarget,
    Ranking,
    WholeGraphPage,
    WholeGraphSummary,
)
from counterflow.engine.engine import Engine
from counterflow.engine.readouts import output_of
from counterflow.engine.request import Request
from counterflow.engine.verdict import Goal
from counterflow.errors import InvalidRequestError
from counterflow.graphs.edit import Subject
from counterflow.graphs.finder import Finder
from counterflow.graphs.graph import UNLABELLED
from counterflow.graphs.graph_set import GraphSet
from counterflow.graphs.pairs import ranked_among
from counterflow.graphs.text import stop_words_of, word_spans
from counterflow.methods.ecinn import Ecinn
from counterflow.models.own.pairs import OwnPairs, PairScene
from counterflow.store import Manifest, Ref
from counterflow.support.precision import full_precision


class Catalogue:
    """Describes one model and its nodes."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._graph, self._vocabulary = engine, engine.parts.graph, engine.parser.vocabulary
        graph, self._subject = self._graph, engine.parts.subject
        # A pair's target may be of any type.
        self._ids = [*graph.ids, *graph.other_ids] if self._subject == "pair" else graph.ids
        self._finder = Finder(self._ids, graph.titles)

    def card(self, ref: Ref, manifest: Manifest, device: torch.device) -> NodeModelCard:
        graph, parts, parser = self._graph, self._engine.parts, self._engine.parser
        guidance, terms = parts.guidance, self._engine.terms
        rules = [rule.model_dump(exclude_none=True) for rule in guidance.rules]
        return NodeModelCard(
            **manifest.model_dump(include={"kind", "created", "source", "synthetic", "metrics", "lineage"}),
            model=str(ref),
            name=ref.name,
            version=ref.version,
            device=str(device),
            classes=list(self._vocabulary.classes),
            task=parts.task.kind,
            subject=parts.subject,
            graphs=len(parts.graphs) if parts.graphs else None,
            targets=None if graph.targets is None else len(graph.targets),
            labels=list(parts.task.outputs),
            threshold=parts.task.threshold,
            node_type=graph.data.form.node_type if graph.data else None,
            directed=graph.directed,
            link_types=[kind.name for kind in graph.link_types if kind.name and not kind.follows],
            link_attributes=list(graph.attribute_names),
            caveat=manifest.metrics.get("caveat"),
            flow=parts.flow.variant if parts.has_flow else None,
            nodes=graph.num_nodes,
            edges=graph.num_links,
            features=self._features(),
            immutable=list(parts.immutable),
            protected=list(guidance.protected),
            default_w=parser.menu.default_w[Ecinn.name] or 1.0,
            gpu_batch=self._engine.dispatcher.least_gpu_batch(),
            reads_text=parser.drafts.reads_text,
            classifiers=parser.menu.classifier_cards(),
            methods=parser.menu.method_cards(),
            profile=None if guidance.profile is None else guidance.profile.as_json(),
            rules=rules if manifest.format_version > 1 else None,
            on_topic=guidance.topics is not None,
            label_column=terms.label_column,
            noun=terms.noun,
            plural=terms.plural,
            class_names=terms.classes,
        )

    def _features(self) -> list[FeatureCard]:
        low, high = self._engine.parts.scales.low.tolist(), self._engine.parts.scales.high.tolist()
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
        among: Collection[str] | None,
        sources: bool,
    ) -> NodePage:
        self._refuse_graphs()
        if self._subject == "pair" and (predicted_class, label) != (None, None):
            raise InvalidRequestError(f"Nodes have no class here. {self._engine.parser.subjects.takes()}")
        matches = self._only(self._matching(q), among)
        if sources:
            matches = matches[np.isin(matches, self._sources())]
        if predicted_class is not None:
            matches = matches[
                self._engine.predicted(classifier)[matches] == self._vocabulary.class_index(predicted_class)
            ]
        if label is not None:
            matches = matches[self._graph.labels[matches] == self._vocabulary.class_index(label)]
        page = self._page(matches, classifier, limit, offset)
        return NodePage(model=self._engine.name, total=len(matches), nodes=page)

    def node(
        self, node_id: str, classifier: str, limit: int, offset: int, among: Collection[str] | None
    ) -> NodeDetail:
        vocabulary = self._vocabulary
        self._refuse_graphs()
        if self._subject == "node" or (node := self._graph.find(node_id)) is None:
            node = vocabulary.node(node_id)
        scored = node < self._graph.num_nodes
        row = self._graph.edited().row(node) if scored else np.zeros(self._graph.x.shape[1])
        text = None if self._graph.texts is None else self._graph.texts[node]
        names = dict(
            zip(vocabulary.first.tolist(), (feature.name for feature in vocabulary.features), strict=True)
        )
        spans = defaultdict(list)
        for word, start, end in word_spans(text or "", stop_words_of(self._graph.reading)):
            if word in vocabulary.words:
                spans[names[vocabulary.words[word]]].append((start, end))
        present = np.flatnonzero(np.add.reduceat(row != 0, vocabulary.first)).tolist()
        values = {vocabulary.features[index].name: vocabulary.value(row, index) for index in present}
        missing = self._graph.blanks(node) if scored else []
        around = self._only(self._graph.both_ways().neighbours(node), among)[offset : offset + limit]
        return NodeDetail(
            **dict(self._summary(node, classifier)),
            model=self._engine.name,
            text=text,
            spans=spans,
            features={name: value for name, value in values.items() if name not in missing},
            missing=missing,
            neighbours=self._page(around, classifier, limit, 0),
            links=self._links(node, around),
        )

    def ranking(self, source: str, q: str | None, label: str | None, limit: int, offset: int) -> Ranking:
        graph, parts, node = self._graph, self._engine.parts, self._vocabulary.node(source)
        targets, readout = ranked_among(graph, node), parts.task.readout(output_of(label, parts.task))
        ranks = values = [None] * len(targets)
        if len(targets) and cast(OwnPairs, parts.classifiers[parts.default_classifier]).spreads:
            pair = Request(
                parts.default_classifier, Subject((node, int(targets[0]))), goal=Goal(readout=readout)
            )
            with full_precision(torch.device("cpu")), torch.no_grad():
                scene = cast(PairScene, self._engine.dispatcher.scene(pair))
                losses = -scene.ranking_scores(pair.subject, targets[1:]).double().numpy()
            order = losses.argsort(kind="stable")
            targets, losses = targets[order], losses[order]
            ranks, values = (1 + losses.searchsorted(losses)).tolist(), (-losses).tolist()
        (places,) = np.isin(targets, self._matching(q)).nonzero()
        page = [
            RankedTarget(
                node_id=graph.id_of(targets[place]),
                title=graph.title_of(targets[place]),
                rank=ranks[place],
                value=values[place],
            )
            for place in places[offset : offset + limit].tolist()
        ]
        return Ranking(model=self._engine.name, source=graph.id_of(node), total=len(places), targets=page)

    def graphs(self, q: str | None, predicted_class: str | None, limit: int, offset: int) -> WholeGraphPage:
        parts, graphs = self._engine.parts, cast(GraphSet, self._engine.parts.graphs)
        matches = np.flatnonzero([(q or "").strip().casefold() in name.casefold() for name in graphs.ids])
        if predicted_class is not None:
            wanted = self._vocabulary.class_index(predicted_class)
            matches = matches[self._engine.predicted(parts.default_classifier)[matches] == wanted]
        page = [
            WholeGraphSummary(
                graph_id=graphs.ids[place],
                label=None
                if graphs.labels[place] == UNLABELLED
                else parts.graph.classes[graphs.labels[place]],
                nodes=graphs.items[place].num_nodes,
                **{"predicted_class": None} | self._predicted(place, parts.default_classifier),
            )
            for place in matches[offset : offset + limit].tolist()
        ]
        return WholeGraphPage(model=self._engine.name, total=len(matches), graphs=page)

    def _matching(self, q: str | None) -> np.ndarray:
        return self._finder.find(q.strip()) if q and q.strip() else np.arange(len(self._ids))

    def _sources(self) -> np.ndarray:
        """List the nodes that pairs lead from: those that are no target, or all if there are no such."""
        if self._graph.targets is None:
            raise InvalidRequestError(
                f"'sources' is for a model of pairs. {self._engine.parser.subjects.takes()}"
            )
        scored = np.arange(self._graph.num_nodes)
        return others if len(others := np.setdiff1d(scored, self._graph.targets)) else scored

    def _links(self, node: int, neighbours: np.ndarray) -> list[Link]:
        """List the links between a node and some of its neighbours. It is the source of an undirected one."""
        graph, types = self._graph, self._graph.link_types
        if len(types) == 1 and types[0].undirected:  # Which spares listing all the neighbours' own links.
            found = [[node, other, 0] for other in neighbours.tolist()]
        else:
            table = graph.edited().links_into(np.union1d(neighbours, node)).table[:3]
            joining = (table[:2] == node).any(0) & np.isin(table[:2], neighbours).any(0)
            found = np.unique(table[:, joining], axis=1).T.tolist()
        return [
            Link(source=graph.id_of(source), target=graph.id_of(target), type=own.name, directed=own.directed)
            for source, target, kind in found
            if not (own := types[kind]).follows and (source == node or not own.undirected)
        ]

    def _only(self, nodes: np.ndarray, among: Collection[str] | None) -> np.ndarray:
        rows = self._graph.rows
        return (
            nodes if among is None else nodes[np.isin(nodes, [rows[each] for each in among if each in rows])]
        )

    def _refuse_graphs(self) -> None:
        if self._subject == "graph":
            raise InvalidRequestError(f"{self._engine.parser.subjects.takes()} /graphs lists them.")

    def _page(self, nodes: np.ndarray, classifier: str, limit: int, offset: int) -> list[NodeSummary]:
        return [self._summary(node, classifier) for node in nodes[offset : offset + limit].tolist()]

    def _summary(self, node: int, classifier: str) -> NodeSummary:
        graph, starts = self._graph, self._graph.adjacency.indptr
        fields: dict[str, Any] = {"title": graph.title_of(node), "label": None, "predicted_class": None}
        if node < graph.num_nodes and self._subject == "node":
            fields["label"] = None if graph.labels[node] == UNLABELLED else graph.classes[graph.labels[node]]
            fields |= self._predicted(node, classifier)
        return NodeSummary(
            node_id=graph.id_of(node), degree=int(starts[node + 1] - starts[node]) - 1, **fields
        )

    def _predicted(self, node: int, classifier: str) -> dict[str, Any]:
        task, predicted = self._engine.parts.task, self._engine.predicted
        if task.kind == "classes":
            return {"predicted_class": self._graph.classes[predicted(classifier)[node]]}
        if task.kind == "labels":
            return {
                "labels_on": [
                    name
                    for n, name in enumerate(task.outputs)
                    if predicted(classifier, task.readout(n))[node]
                ]
            }
        return {
            "values": dict(
                zip(task.outputs, self._engine.parts.logits[classifier][node].tolist(), strict=True)
            )
        }
