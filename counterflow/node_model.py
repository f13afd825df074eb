"""A node bundle, loaded and ready to answer."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import torch

from counterflow.analyses.importance import gather_importance
from counterflow.analyses.model import OverManyNodes
from counterflow.analyses.subject import Subject
from counterflow.answers import Classification, Explanation
from counterflow.descriptions import Importance, NodeDetail, NodeModelCard, NodePage
from counterflow.engine.catalogue import Catalogue
from counterflow.engine.costs import Costs
from counterflow.engine.dispatch import Dispatcher
from counterflow.engine.engine import Runner, Unfinished
from counterflow.engine.menu import Menu
from counterflow.engine.parse import Parser
from counterflow.engine.replies import Reporter
from counterflow.engine.vocabulary import Vocabulary
from counterflow.errors import CounterflowError, InvalidRequestError
from counterflow.methods.ecinn import Ecinn
from counterflow.models.flow import Flow
from counterflow.models.own.model import Output
from counterflow.models.parts import BundleParts
from counterflow.profile import Profile
from counterflow.queries import ClassifyQuery, CounterfactualQuery, as_id, plain_integer
from counterflow.store import Bundle, Contents
from counterflow.store.unpublished import UNPUBLISHED, Unpublished, manifest_of
from counterflow.support.cost import Cost
from counterflow.support.devices import resolve_device

if TYPE_CHECKING:
    import pyarrow as pa
    from torch_geometric.data import Data

__all__ = ["NodeModel"]

Answer = Classification | Explanation | CounterflowError | None
Progress = bool | Callable[[int, int], None]

_WORTH_COMPILING = 20_000
"""PyTorch would take about as long over this many nodes as the compiler does, once for the machine."""


class NodeModel(OverManyNodes):
    """Classifies and explains the nodes of one bundle. It is read-only, so threads may share it.

    Args:
        bundle: From a store, or what `train` or `adopt` has just returned.
        device: Where large batches run. Whatever is too small for a GPU to pay runs on the CPU.
        whole_graph: Put every candidate through the whole graph: the slow reference.
        compiled: Use the CPU's compiled kernels. Without them, PyTorch gives the same answers more slowly.
    """

    def __init__(
        self,
        bundle: Bundle | Contents,
        device: str | torch.device | None = None,
        *,
        whole_graph: bool = False,
        compiled: bool = True,
    ) -> None:
        source = Unpublished(bundle) if isinstance(bundle, Contents) else bundle
        self.ref, self._manifest, self._device = source.ref, source.manifest, resolve_device(device)
        parts = BundleParts.load(source)
        self._assemble(parts, Reporter(str(self.ref), parts), self._device, whole_graph, compiled)

    @classmethod
    def from_pyg(
        cls,
        module: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
        data: "Data",
        *,
        ids: Iterable[str | int] | None = None,
        classes: Iterable[str] | None = None,
        feature_names: Iterable[str] | None = None,
        kinds: str | Sequence[str] | Mapping[str, str] | None = None,
        profile: Profile | Mapping[str, Any] | str | Path | None = None,
        hops: int | None = None,
        output: Output | None = None,
        confirm: bool | None = None,
    ) -> Self:
        """Explain a copy of any module that is called as `module(x, edge_index)`, on its own device.

        Args:
            ids, classes, feature_names: One for each row of `data.x`, output and column. Default: their
                numbers, and f0, f1 and so on.
            kinds: 'continuous', 'weight', 'count', 'binary' or 'word': for all columns, for each in turn, or
                by name. Default: told from the values.
            profile: Or its file.
            hops: How far the module looks. Default: the least at which pieces agree with the whole graph.
            output: 'logits', 'log_probabilities' or 'probabilities'. Default: told from the values.
            confirm: Check each answer on the whole graph. Default: up to 10,000 nodes.
        """
        from counterflow.graphs.from_pyg import read_data
        from counterflow.graphs.to_pyg import PlacingReporter
        from counterflow.models.own.parts import own_parts, private_copy

        with torch.inference_mode(False):
            graph, edge_index = read_data(data, ids, feature_names, kinds)
            own = private_copy(module, data.x, edge_index, confirm)
            parts = own_parts(own, graph, getattr(data, "y", None), classes, profile, hops, output)
            model = cls.__new__(cls)
            described = Contents(
                kind="node",
                source=graph.source,
                synthetic=False,
                seed=0,
                recipe={},
                metrics={},
                tensors={},
                documents={},
            )
            model.ref, model._manifest, model._device = (
                UNPUBLISHED,
                manifest_of(described),
                own.temperature.device,
            )
            # The search itself runs on the CPU, and hands each pass to the module's device.
            model._assemble(parts, PlacingReporter(str(model.ref), parts), torch.device("cpu"), False, False)
        return model

    def _assemble(
        self, parts: BundleParts, reporter: Reporter, device: torch.device, whole_graph: bool, compiled: bool
    ) -> None:
        self._parts = parts
        self._vocabulary = vocabulary = Vocabulary(parts)
        self._menu = Menu(parts)
        self._parser = Parser(parts, vocabulary, self._menu)
        self._dispatcher = dispatcher = Dispatcher(parts, device, whole_graph=whole_graph, compiled=compiled)
        self._costs = Costs(self._menu, vocabulary, dispatcher, whole_graph=whole_graph)
        self._runner = Runner(self._parser, dispatcher, reporter)
        self._catalogue = Catalogue(str(self.ref), parts, vocabulary, dispatcher.host.bound.graph)
        self.profile = parts.guidance.profile
        self._whole_graph = whole_graph
        self._importances: dict[tuple[int, int], Importance] = {}

    def warm(self, *, wait: bool = True) -> None:
        """Pay now for what the first requests would, and compile the CPU's kernels if they are not cached.

        Args:
            wait: For the compiler. Otherwise it works in the background, and PyTorch answers meanwhile.
        """
        self._dispatcher.compile(wait=wait)
        self._dispatcher.capture()
        if not self._whole_graph:
            node_id = self._parts.graph.ids[np.diff(self._parts.graph.adjacency.indptr).argmin()]
            self.answer(
                [CounterfactualQuery(node_id=node_id, classifier=name) for name in self._parts.served]
            )

    def classify(self, query: ClassifyQuery) -> Classification:
        parsed = self._parser.parse(query)
        parsed.explainer = None
        return self._runner.classify([parsed])[0]

    def explain(self, query: CounterfactualQuery) -> Explanation:
        """The answer to one query. Its `deadline_ms` counts from now."""
        deadline = None if query.deadline_ms is None else monotonic() + query.deadline_ms / 1000
        parsed = self._parser.parse(query)
        (answer,) = self._runner.start([parsed], timed=deadline is not None, punctual=True)
        return self._runner.finish(answer, deadline) if isinstance(answer, Unfinished) else answer

    def is_quick(self, query: ClassifyQuery) -> bool:
        """Whether a query normally takes a fixed number of passes, and not a search."""
        return self.cost(query) <= Cost.HEAVY

    def answer(
        self,
        queries: Sequence[ClassifyQuery | Unfinished],
        deadlines: Sequence[float | None] | None = None,
        *,
        defer: bool = False,
    ) -> list[Answer]:
        """Answer any mix of queries, in order. A query's error takes the place of its answer.

        Args:
            deadlines: When each search must end, by `time.monotonic`.
            defer: Give `None` for a quick query that turns out to need a search.
        """
        answers = self._runner.start_all(
            queries, timed=deadlines is not None, strictly_quick=defer, punctual=not defer
        )
        for place, (query, answer) in enumerate(zip(queries, answers, strict=True)):
            if isinstance(answer, Unfinished):
                put_off = defer and not isinstance(query, Unfinished) and self.is_quick(query)
                try:
                    answers[place] = (
                        None
                        if put_off
                        else self._runner.finish(answer, deadlines[place] if deadlines else None)
                    )
                except CounterflowError as error:
                    answers[place] = error
        return answers

    def explain_many(
        self, node_ids: Iterable[str | int] | None = None, *, progress: Progress = True, **options: Any
    ) -> "pa.Table":
        """One row for each node, in order, with no Python object for any answer.

        Args:
            node_ids: Default: every node.
            progress: Whether to show a bar, or a function that is told the nodes done and their total.
            options: Those fields of `CounterfactualQuery` that can hold for every node: `target_class`,
                `classifier`, `method`, `w`, `focus`, `min_probability`, `min_survival`, `constraints`,
                `costs` and `on_topic`.
        """
        return self.explain_stream(node_ids, progress=progress, **options).read_all()

    def explain_stream(
        self, node_ids: Iterable[str | int] | None = None, *, progress: Progress = True, **options: Any
    ) -> "pa.RecordBatchReader":
        """`explain_many` a part at a time, in memory that does not grow with the answers."""
        from counterflow.engine.bulk import Bulk
        from counterflow.engine.tables import Tabulator

        query, nodes = self._parser.parse_shared(options), self._vocabulary.nodes(node_ids)
        if len(nodes) >= _WORTH_COMPILING:
            self._dispatcher.compile(wait=True)
        tabulator = Tabulator(str(self.ref), self._parts, self._parser.notices, query)
        return Bulk(tabulator, self._dispatcher, query, nodes).reader(progress)

    def cost(self, query: ClassifyQuery) -> Cost:
        """For a scheduler: how long a query may take, found without parsing it."""
        return self._costs.of(query)

    def start(self, queries: Sequence[ClassifyQuery]) -> list[Answer | Unfinished]:
        """For a scheduler: only the quick work. `answer` takes what is `Unfinished` in place of its query."""
        return self._runner.start_all(queries, timed=True)

    def card(self) -> NodeModelCard:
        return self._card

    def nodes(
        self,
        *,
        q: str | None = None,
        predicted_class: str | None = None,
        label: str | None = None,
        classifier: str | None = None,
        limit: int = 50,
        offset: int = 0,
    ) -> NodePage:
        """A page of the nodes whose id or title holds the words of `q`, with their class by `classifier`."""
        return self._catalogue.nodes(
            q, predicted_class, label, self._menu.or_default(classifier), limit, offset
        )

    def node(
        self, node_id: str | int, *, classifier: str | None = None, limit: int = 50, offset: int = 0
    ) -> NodeDetail:
        """One node, with a page of its neighbours."""
        return self._catalogue.node(as_id(node_id), self._menu.or_default(classifier), limit, offset)

    def importance(
        self, from_class: str | None = None, to_class: str | None = None, *, limit: int = 50
    ) -> Importance:
        """What `sparse` changes in a fixed sample of `from_class`. A missing class is the first other one."""
        source, target = (
            None if name is None else self._vocabulary.class_index(plain_integer(name))
            for name in (from_class, to_class)
        )
        source = int(target == 0) if source is None else source
        target = int(source == 0) if target is None else target
        if source == target:
            raise InvalidRequestError("'from_class' and 'to_class' are the same. Name two classes.")
        if (source, target) not in self._importances:
            self._importances[source, target] = gather_importance(
                str(self.ref), self._parts, self._catalogue.predicted, source, target, self._runner
            )
        importance = self._importances[source, target]
        return importance.model_copy(update={"features": importance.features[:limit]})

    def _subject(self) -> Subject:
        return Subject(self, self._parts, self._vocabulary, self._parser, self._dispatcher)

    @cached_property
    def _card(self) -> NodeModelCard:
        manifest, graph, guidance = self._manifest, self._parts.graph, self._parts.guidance
        roles = (graph.reading or {}).get("columns", {})
        return NodeModelCard(
            **manifest.model_dump(include={"kind", "created", "source", "synthetic", "metrics", "lineage"}),
            model=str(self.ref),
            name=self.ref.name,
            version=self.ref.version,
            device=str(self._device),
            classes=list(graph.classes),
            caveat=manifest.metrics.get("caveat"),
            flow=self._parts.flow.variant if Flow.name in self._parts.classifiers else None,
            nodes=graph.num_nodes,
            edges=graph.edges.shape[1],
            features=self._catalogue.features(),
            immutable=list(self._parts.immutable),
            default_w=cast(float, self._menu.default_w[Ecinn.name]),
            gpu_batch=self._dispatcher.least_gpu_batch(),
            reads_text=self._parser.reads_text,
            classifiers=self._menu.classifier_cards(),
            methods=self._menu.method_cards(),
            profile=None if guidance.profile is None else guidance.profile.as_json(),
            rules=[rule.model_dump(exclude_none=True) for rule in guidance.rules]
            if manifest.format_version > 1
            else None,
            on_topic=guidance.topics is not None,
            label_column=next((name for name, role in roles.items() if role == "label"), None),
        )
