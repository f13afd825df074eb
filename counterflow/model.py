"""`Model`, all that models of nodes, of pairs and of whole graphs have in common."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast
from uuid import uuid4

import torch

from counterflow.answers import Classification, Explanation
from counterflow.audits import Recheck
from counterflow.changes.submissions import NodeWriter
from counterflow.descriptions import NodeDetail, NodeModelCard, NodePage
from counterflow.engine.catalogue import Catalogue
from counterflow.engine.costs import Costs
from counterflow.engine.engine import Answer, Engine, Unfinished, batchable
from counterflow.engine.request import Request
from counterflow.errors import InvalidRequestError, UnknownModelError
from counterflow.graphs.edit import Edit, Subject
from counterflow.graphs.graph import Graph
from counterflow.graphs.graph_set import GraphSet
from counterflow.methods.search.budget import Budget
from counterflow.models.base import SubjectKind
from counterflow.models.own.calls import ByName
from counterflow.models.own.factories import as_arguments, importable_name
from counterflow.models.own.graphs import OwnGraphs
from counterflow.models.own.model import Own
from counterflow.models.own.parts import own_parts
from counterflow.models.own.publishing import proven_contents
from counterflow.models.own.setup import Setup
from counterflow.models.parts import BundleParts
from counterflow.queries import ClassifyQuery, CounterfactualQuery, NodeChange, as_id
from counterflow.render.terminal import Progress, progress_bars
from counterflow.store import Bundle, Contents, Ref, Store
from counterflow.store.unpublished import Unpublished
from counterflow.support.cost import Cost
from counterflow.support.devices import resolve_device

if TYPE_CHECKING:
    import pyarrow as pa
    from torch_geometric.data import Data

    from counterflow.analyses.report import Report
    from counterflow.analyses.runner import Runner

ShowProgress = bool | Callable[[int, int], None]
_CLASSES = {"node": "NodeModel", "pair": "LinkModel", "graph": "GraphModel"}


class Model:
    """A model with its graph, ready to answer. It is read-only, so threads may share it.

    Methods that need Arrow, Jinja or Matplotlib import those when they are called.
    """

    subject: ClassVar[SubjectKind]

    def __init__(
        self,
        bundle: Bundle | Contents,
        device: str | torch.device | None = None,
        *,
        whole_graph: bool = False,
        compiled: bool = True,
    ) -> None:
        """Load the model onto a device.

        Args:
            bundle: What `Store.open` returns, or what `train` or `adopt` has just returned.
            device: Where large batches run. Whatever is too small for a GPU to pay runs on the CPU.
            whole_graph: Run the model on the whole graph for every candidate. This is slow, and for checks.
            compiled: Use the compiled CPU code. Without it, PyTorch gives the same answers more slowly.
        """
        source = Unpublished(bundle) if isinstance(bundle, Contents) else bundle
        self._device = resolve_device(device)
        if (held := source.manifest.subject) != self.subject and held in _CLASSES:
            raise UnknownModelError(f"{source.ref} is a {held} model. Open it with {_CLASSES[held]}.")
        self._open(
            source, BundleParts.load(source, subject=self.subject), self._device, whole_graph, compiled
        )

    @classmethod
    def _of(cls, module: object, graph: Graph, setup: Setup, given: "Data | GraphSet") -> Self:
        """Make the model of a user's module, once their data has been read."""
        parts = own_parts(module, graph, setup, given)
        about = Contents(
            kind="node",
            source=graph.source,
            synthetic=False,
            seed=0,
            recipe={},
            metrics={},
            tensors={},
            documents={},
        )
        model = cls.__new__(cls)
        model._device = parts.classifiers[parts.default_classifier].temperature.device
        # The search itself runs on the CPU, and hands each pass to the module's device.
        model._open(Unpublished(about), parts, torch.device("cpu"), False, False)
        return model

    def publish(
        self,
        store: Store | str | Path,
        name: str,
        *,
        factory: str | Callable[..., object],
        arguments: Mapping[str, object] | None = None,
        call: str | None = None,
        transform: str | None = None,
        possible: str | None = None,
        source: str | None = None,
        synthetic: bool = False,
    ) -> Ref:
        """Publish a model of `from_pyg` as the next version of `name`, if the bundle gives the same outputs.

        The bundle holds the data and the weights, and only the names of code, which a server must trust.

        Args:
            factory: MODULE:CALLABLE, or that callable. `factory(**arguments)` builds the module.
            call, transform, possible: Names to import in place of those that `from_pyg` got.
            source, synthetic: What the card calls the data, and whether that was generated.
        """
        store, parts = store if isinstance(store, Store) else Store(store), self._engine.parts
        if self._manifest.files or not isinstance(own := parts.classifiers[parts.default_classifier], Own):
            raise InvalidRequestError(
                "Only a model of `from_pyg` is published so. Use `Store.publish` for others."
            )
        store.prepare(name)
        functions = {
            "factory": factory,
            "call": call or (None if isinstance(own.pipeline.call, ByName) else own.pipeline.call),
            "transform": transform or own.pipeline.transform,
            "possible": (possible or next(iter(own.tests), None)) if isinstance(own, OwnGraphs) else None,
        }
        recipe = {role: importable_name(role, each) for role, each in functions.items() if each is not None}
        with torch.inference_mode(False):
            contents = proven_contents(
                parts, recipe | {"arguments": as_arguments(arguments or {})}, metrics={}
            )
        return store.publish(name, replace(contents, source=source or contents.source, synthetic=synthetic))

    def _open(
        self,
        source: Bundle | Unpublished,
        parts: BundleParts,
        device: torch.device,
        whole_graph: bool,
        compiled: bool,
    ) -> None:
        self.ref, self.profile, self._manifest = source.ref, parts.guidance.profile, source.manifest
        self._bundle = replace(source, path=source.path.absolute()) if isinstance(source, Bundle) else None
        self._engine = engine = Engine(
            str(self.ref), parts, device, whole_graph=whole_graph, compiled=compiled
        )
        self._parser, self._costs, self._catalogue = engine.parser, Costs(engine), Catalogue(engine)

    def warm(self, *, wait: bool = True) -> None:
        """Pay now for what the first requests would, and compile the CPU's kernels if they are not cached.

        Args:
            wait: Wait for the compiler. Otherwise it works in the background, and PyTorch answers meanwhile.
        """
        dispatcher, parts = self._engine.dispatcher, self._engine.parts
        dispatcher.compile(wait=wait)
        dispatcher.capture()
        if not dispatcher.whole_graph:
            fields = self.example() | ({} if self.subject == "node" else {"constraints": {"max_changes": 0}})
            self.answer(
                [CounterfactualQuery._of(None, fields | {"classifier": name}) for name in parts.served]
            )

    def classify(self, query: ClassifyQuery | None = None, **fields: object) -> Classification:
        """Predict the class or value of a node, pair or graph. Pass a `ClassifyQuery`, or its fields."""
        return self._engine.classify([self._parser.parse(ClassifyQuery._of(query, fields))])[0]

    def explain(self, query: CounterfactualQuery | None = None, **fields: object) -> Explanation:
        """Find changes that make the model decide otherwise. Pass a `CounterfactualQuery`, or its fields."""
        query = CounterfactualQuery._of(query, fields)
        return self._explain(query, deadline_of(query))

    def _explain(self, query: CounterfactualQuery, deadline: float | None) -> Explanation:
        (answer,) = self._engine.start([self._parser.parse(query)], batchable(deadline))
        return (
            self._engine.finish(answer, Budget(deadline))
            if isinstance(answer, Unfinished)
            else cast(Explanation, answer)
        )

    def answer(
        self, queries: Sequence[ClassifyQuery | Unfinished], deadlines: Sequence[float | None] | None = None
    ) -> list[Answer]:
        """Answer any mix of queries, in order. A query's error takes the place of its answer.

        Args:
            deadlines: When each search must end, by `time.monotonic`.
        """
        return self._engine.answer(queries, deadlines)

    def cost(self, query: ClassifyQuery) -> Cost:
        """Estimate how long a query may take, without parsing it. This is for a scheduler."""
        return self._costs.of(query)

    def check_change(
        self, node_id: str, change: NodeChange | None, will_exist: Callable[[str], bool | None]
    ) -> tuple[bool, Request | None]:
        """Refuse a writable server's change or removal that cannot be made.

        Tell whether its node is there. A user's module may fail on the new row, so for one, also return
        what to give `try_out`.

        Args:
            will_exist: Whether the changes that wait leave a node there, or None if none is about it.
        """
        parts = self._engine.parts
        known, node = self._node_writer.check(self.ref, node_id, change, will_exist)
        if not node or parts.classifiers[parts.default_classifier].trainable:
            return known, None
        place = parts.graph.size if node.position < 0 else node.position
        subject = Subject((place,), Edit({place: node.row.toarray()[0]}), draft=node.position < 0)
        return known, Request(parts.default_classifier, subject)

    def try_out(self, trial: Request) -> None:
        """Run the module on a changed node, and raise if it fails."""
        self._engine.logits([trial])

    def start(self, queries: Sequence[ClassifyQuery | Unfinished]) -> list[Answer | Unfinished]:
        """Do only quick work, for a scheduler. `answer` finishes what comes back `Unfinished`.

        Work that is `Unfinished` already gets a moment more, which is enough for most of it.
        """
        return self._engine.quickly(queries)

    def _stream(
        self,
        subjects: Iterable[Any] | None,
        progress: ShowProgress,
        workers: int | None,
        scheduler: str | None,
        options: Mapping[str, object],
    ) -> "pa.RecordBatchReader":
        import pyarrow as pa

        from counterflow.analyses.runner import unconverted
        from counterflow.engine.tables import Tabulator

        request, entries = self._parser.parse_shared(options), self._parser.subjects.entries(subjects)
        runner = self._runner(workers, scheduler)
        answers = runner.answers(request, entries, unconverted)

        def batches() -> Iterator[pa.RecordBatch]:
            with closing(runner), progress_bars(progress is True) as bars:
                told, done = progress if callable(progress) else partial(bars, "Explaining"), 0
                for batch in answers:
                    told(done := done + len(batch), len(entries))
                    yield batch

        return pa.RecordBatchReader.from_batches(Tabulator(self._engine, request).schema, batches())

    def _runner(self, workers: int | None, scheduler: str | None) -> "Runner":
        """Make what runs a bulk job: a cluster if one is asked for, or else this process."""
        from counterflow.analyses.cluster import Cluster
        from counterflow.analyses.runner import Runner

        if workers is None and scheduler is None:
            return Runner(self._engine)
        return Cluster(self._engine, self._bundle, workers, scheduler)

    def example(self) -> dict[str, object]:
        """Return the fields of a counterfactual query that this model can answer quickly."""
        subjects, task = self._parser.subjects, self._engine.parts.task
        fields = {subjects.field: subjects.example()} | (
            {"label": task.outputs[0]} if len(task.outputs) > 1 else {}
        )
        if task.kind == "value":  # A goal that is near, so that the search runs and is short.
            fields["min_value"] = cast(float, self.classify(None, **fields).value) + task.spreads[0] / 10
        return fields

    def takes(self) -> str:
        """Say what the model scores, and how a request names that."""
        return self._parser.subjects.takes()

    def card(self) -> NodeModelCard:
        """Describe the model: its classes, features, classifiers, methods and held-out scores."""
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
        among: Collection[str] | None = None,
        sources: bool = False,
    ) -> NodePage:
        """List the nodes whose id or title holds the words of `q`, of any `among` these or of `sources`."""
        return self._catalogue.nodes(
            q, predicted_class, label, self._parser.menu.classifier(classifier), limit, offset, among, sources
        )

    def node(
        self,
        node_id: str | int,
        *,
        classifier: str | None = None,
        limit: int = 50,
        offset: int = 0,
        among: Collection[str] | None = None,
    ) -> NodeDetail:
        """Describe one node, with a page of its neighbours, or of those `among` these ids."""
        return self._catalogue.node(
            as_id(node_id), self._parser.menu.classifier(classifier), limit, offset, among
        )

    def recheck(self, file: str | Path, *, progress: bool | Progress = True) -> Recheck:
        """Find which of the answers in a JSON Lines file hold on this model."""
        from counterflow.analyses.recheck import recheck

        with progress_bars(progress) as told:
            return recheck(self._engine, Path(file), told)

    def _report(
        self,
        out: str | Path,
        report: "Report",
        template: str | Path | None,
        runner: "Runner",
        progress: bool | Progress,
    ) -> dict[str, int]:
        with closing(runner), progress_bars(progress) as told:
            report.write(Path(out), template, runner, self._identity, told)
        return dict(report.statuses.most_common())

    @cached_property
    def _identity(self) -> str:
        """What a resumed report knows this model by. One that is in no store is like no other."""
        if self._bundle is None:
            return uuid4().hex
        return f"{self._bundle.fingerprint()} {self._device.type} {self._engine.dispatcher.whole_graph}"

    @cached_property
    def _node_writer(self) -> NodeWriter:
        return NodeWriter(self._engine.parts, self._parser.vocabulary)

    @cached_property
    def _card(self) -> NodeModelCard:
        return self._catalogue.card(self.ref, self._manifest, self._device)


def deadline_of(query: CounterfactualQuery) -> float | None:
    return None if query.deadline_ms is None else monotonic() + query.deadline_ms / 1000
