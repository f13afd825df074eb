"""A node bundle, loaded and ready to answer."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from time import monotonic
from typing import cast

import numpy as np
import torch

from counterflow.answers import Classification, Explanation
from counterflow.descriptions import Importance, NodeDetail, NodeModelCard, NodePage
from counterflow.devices import resolve_device
from counterflow.errors import CounterflowError, InvalidRequestError
from counterflow.node.answerer import Answerer
from counterflow.node.cases import Case, CaseReader
from counterflow.node.catalogue import Catalogue
from counterflow.node.engine import RAGGED_BATCH, Engine
from counterflow.node.importance import tally
from counterflow.node.report import Reporter
from counterflow.node.trained import Trained
from counterflow.node.vocabulary import Vocabulary
from counterflow.queries import ClassifyQuery, CounterfactualQuery
from counterflow.store import Bundle

__all__ = ["NodeModel"]

Answer = Classification | Explanation | CounterflowError | None

_IMPORTANCE_SAMPLE = 128


class NodeModel:
    """Classifies and explains the nodes of one bundle. It is read-only, so threads may share it.

    With `whole_graph`, every candidate goes through the whole graph: the slow reference.
    """

    def __init__(
        self, bundle: Bundle, device: str | torch.device | None = None, *, whole_graph: bool = False
    ) -> None:
        self.ref = bundle.ref
        self._manifest = bundle.manifest
        self._trained = trained = Trained.load(bundle)
        self._vocabulary = vocabulary = Vocabulary(trained)
        self._reader = CaseReader(trained, vocabulary)
        self._engine = engine = Engine(trained, self._reader, resolve_device(device), whole_graph)
        self._answerer = Answerer(str(self.ref), trained, engine, Reporter(trained, vocabulary))
        self._catalogue = Catalogue(str(self.ref), trained, vocabulary, engine.solver.graph)
        self._whole_graph = whole_graph
        self._importances: dict[tuple[int, int], Importance] = {}

    def warm(self) -> None:
        """Pay now for what the first requests would: the recordings, and the libraries' first calls."""
        self._engine.capture()
        if not self._whole_graph:
            node_id = self._trained.graph.ids[np.diff(self._trained.adjacency.indptr).argmin()]
            self.answer(
                [CounterfactualQuery(node_id=node_id), CounterfactualQuery(node_id=node_id, classifier="gcn")]
            )

    def classify(self, query: ClassifyQuery) -> Classification:
        return self._answerer.classify([self._reader.read(query)])[0]

    def explain(self, query: CounterfactualQuery) -> Explanation:
        """The answer to one query. Its `deadline_ms` counts from now."""
        deadline = None if query.deadline_ms is None else monotonic() + query.deadline_ms / 1000
        (answer,) = self.answer([query], [deadline])
        if isinstance(answer, CounterflowError):
            raise answer
        return cast(Explanation, answer)

    def is_quick(self, query: ClassifyQuery) -> bool:
        """Whether a query normally takes a fixed number of passes, and not a search."""
        if not isinstance(query, CounterfactualQuery):
            return query.draft is None
        return query.draft is None and query.chosen_method == "ecinn" and not query.alternatives

    def answer(
        self,
        queries: Sequence[ClassifyQuery],
        deadlines: Sequence[float | None] | None = None,
        *,
        defer: bool = False,
    ) -> list[Answer]:
        """Answer any mix of queries, in order. A query's error takes the place of its answer.

        Args:
            deadlines: When each search must end, by `time.monotonic`.
            defer: Give `None` for a quick query that turns out to need a search.
        """
        answers: list[Answer] = [None] * len(queries)
        cases: dict[int, Case] = {}
        for place, query in enumerate(queries):
            try:
                cases[place] = self._reader.read(query)
            except CounterflowError as error:
                answers[place] = error
        for places in self._batches(cases):
            run = self._answerer.classify if cases[places[0]].method is None else self._answerer.quick_ecinn
            for place, answer in zip(places, run([cases[place] for place in places]), strict=True):
                answers[place] = answer
        for place, case in cases.items():
            if answers[place] is None and not (defer and self.is_quick(case.query)):
                answers[place] = self._answerer.search(case, deadlines[place] if deadlines else None)
        return answers

    def card(self) -> NodeModelCard:
        return self._card

    def nodes(
        self, *, q: str | None = None, predicted_class: str | None = None, limit: int = 50, offset: int = 0
    ) -> NodePage:
        """A page of the nodes whose id or title holds `q`."""
        return self._catalogue.nodes(q, predicted_class, limit, offset)

    def node(self, node_id: str, *, limit: int = 50, offset: int = 0) -> NodeDetail:
        """One node, with a page of its neighbours."""
        return self._catalogue.node(node_id, limit, offset)

    def importance(
        self, from_class: str | None = None, to_class: str | None = None, *, limit: int = 50
    ) -> Importance:
        """What `sparse` changes in a fixed sample of `from_class`. A missing class is the first other one."""
        source, target = (
            None if name is None else self._vocabulary.class_index(name) for name in (from_class, to_class)
        )
        source = int(target == 0) if source is None else source
        target = int(source == 0) if target is None else target
        if source == target:
            raise InvalidRequestError("'from_class' and 'to_class' are the same. Name two classes.")
        if (source, target) not in self._importances:
            self._importances[source, target] = self._gather_importance(source, target)
        importance = self._importances[source, target]
        return importance.model_copy(update={"features": importance.features[:limit]})

    def _batches(self, cases: dict[int, Case]) -> list[list[int]]:
        """The places of the cases that need no search, in groups that can run as one."""
        groups: dict[tuple[object, ...], list[int]] = defaultdict(list)
        for place, case in cases.items():
            if case.method is None or self.is_quick(case.query):
                groups[case.method, case.query.classifier, case.plain, case.links is None or (place,)].append(
                    place
                )
        batches = []
        for (_, classifier, *_), places in groups.items():
            size = self._engine.batch_size if classifier == "flow" else RAGGED_BATCH
            batches += [places[first : first + size] for first in range(0, len(places), size)]
        return batches

    def _gather_importance(self, source: int, target: int) -> Importance:
        graph = self._trained.graph
        (nodes,) = (self._catalogue.predicted == source).nonzero()
        cases = [
            self._reader.read(
                CounterfactualQuery(
                    node_id=graph.ids[node], target_class=graph.classes[target], method="sparse"
                )
            )
            for node in np.random.default_rng(0).permutation(nodes)[:_IMPORTANCE_SAMPLE]
        ]
        batches = (cases[first : first + RAGGED_BATCH] for first in range(0, len(cases), RAGGED_BATCH))
        answers = [answer for batch in batches for answer in self._answerer.valid_answers(batch)]
        return Importance(
            model=str(self.ref),
            from_class=graph.classes[source],
            to_class=graph.classes[target],
            sampled=len(cases),
            found=len(answers),
            features=tally(answers),
        )

    @cached_property
    def _card(self) -> NodeModelCard:
        manifest, graph = self._manifest, self._trained.graph
        return NodeModelCard(
            **manifest.model_dump(include={"kind", "created", "source", "synthetic", "metrics"}),
            model=str(self.ref),
            name=self.ref.name,
            version=self.ref.version,
            device=str(self._engine.device),
            classes=list(graph.classes),
            caveat=manifest.metrics.get("caveat"),
            flow=self._trained.flow.kind,
            nodes=graph.num_nodes,
            edges=graph.edges.shape[1],
            features=self._catalogue.features(),
            immutable=list(self._trained.immutable),
            default_w=self._reader.default_w,
            reads_text=self._reader.reads_text,
        )
