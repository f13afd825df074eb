"""`NodeModel`, which classifies and explains the nodes of one graph."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, ValuesView
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Self, cast

import torch

from counterflow.analyses.group_tables import GroupSource
from counterflow.analyses.importance import gather_importance, importance_readout
from counterflow.answers import Classification, Explanation
from counterflow.audits import MAX_AUDITED, Audit, Recheck
from counterflow.descriptions import Importance, NodeDetail, NodeModelCard, NodePage
from counterflow.engine.catalogue import Catalogue
from counterflow.engine.costs import Costs
from counterflow.engine.engine import Answer, Engine, Unfinished, batchable
from counterflow.engine.parse import Options, read_options
from counterflow.errors import InvalidRequestError, OwnModelError
from counterflow.graphs.from_pyg import AttributeNames, Ids, Kinds, check_directed, read_data, with_kinds
from counterflow.models.own.calls import ByName, Call, Transform
from counterflow.models.own.factories import as_arguments, importable_name
from counterflow.models.own.model import Own
from counterflow.models.own.outputs import Output
from counterflow.models.own.parts import own_parts
from counterflow.models.own.publishing import proven_contents
from counterflow.models.own.setup import Setup
from counterflow.models.parts import BundleParts
from counterflow.models.task import TaskKind
from counterflow.profile import Profile
from counterflow.queries import ClassifyQuery, CounterfactualQuery, as_id, plain_integer
from counterflow.render.terminal import Progress, progress_bars
from counterflow.store import Bundle, Contents, Ref, Store
from counterflow.store.unpublished import Unpublished
from counterflow.support.cost import Cost
from counterflow.support.devices import resolve_device

if TYPE_CHECKING:
    import pyarrow as pa
    from torch_geometric.data import Data

    from counterflow.analyses.audit import Auditor
    from counterflow.analyses.letters import LetterSearch
    from counterflow.render.letters import LetterTemplate

__all__ = ["NodeModel"]

ShowProgress = bool | Callable[[int, int], None]


class NodeModel:
    """A model of nodes with its graph, ready to answer. It is read-only, so threads may share it.

    Methods that need Arrow, Jinja or Matplotlib import those when they are called.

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
        self._device = resolve_device(device)
        self._open(source, BundleParts.load(source), self._device, whole_graph, compiled)

    @classmethod
    def from_pyg(
        cls,
        module: object,
        data: "Data",
        *,
        call: Call | None = None,
        transform: Transform | None = None,
        task: TaskKind | None = None,
        threshold: float | None = None,
        desired: str | int | None = None,
        node_type: str | None = None,
        directed: bool | None = None,
        ids: Ids | None = None,
        classes: Iterable[str] | None = None,
        feature_names: Iterable[str] | None = None,
        attribute_names: AttributeNames | None = None,
        kinds: Kinds | None = None,
        profile: Profile | Mapping[str, object] | str | Path | None = None,
        hops: int | None = None,
        output: Output | None = None,
        confirm: bool | None = None,
        twins: Iterable[object] | None = None,
    ) -> Self:
        """Explain a copy of a PyG module on its `Data` or `HeteroData`, as you run it, on its own device.

        Where the set-up could mean several things, the error gives the argument to write.

        Args:
            call: `call(module, data)` gives the output. Default: `forward`'s parameters, filled by name.
            transform: From `data` to what the module reads. It runs again after every edit.
            task: 'classes', 'labels' that are each on or off, or 'value'. Default: 'classes'.
            threshold, desired: The `desired` class is the default target. With a `threshold`, it is decided
                on at that probability or more, and never below.
            node_type: Whose nodes a heterogeneous model scores. Default: the only type with a `y`.
            directed: For links of one type. Default: unless the data holds the reverse of each, alike.
            ids, classes, feature_names: One for each row of `x`, output and column. Default: their numbers,
                and f0, f1 and so on. For `HeteroData`, `ids` may map each type to its own.
            attribute_names: One for each column of `edge_attr`, or a mapping from the default names.
            kinds: 'continuous', 'weight', 'integer', 'count', 'binary' or 'word': for all columns, for each
                in turn, or by name. Default: told from the values.
            profile: A profile, its fields, or its file.
            hops: How far the module looks. Default: the least at which subgraphs agree with the whole graph.
            output: 'logits', 'log_probabilities' or 'probabilities'. Default: told from the values.
            confirm: Check each answer on the whole graph. Default: up to 10,000 nodes.
            twins: Two or more retrainings of the module, from which each answer gets its `survival`.
        """
        if profile is not None:
            profile = Profile.read(profile) if isinstance(profile, str | Path) else Profile.checked(profile)
        setup = Setup(
            call=call,
            transform=transform,
            task=task,
            threshold=threshold,
            desired=desired,
            classes=classes,
            profile=profile,
            hops=hops,
            output=output,
            confirm=confirm,
            twins=_listed(twins),
        )
        with torch.inference_mode(False):
            graph = read_data(
                data,
                node_type=node_type,
                ids=ids,
                feature_names=feature_names,
                attribute_names=attribute_names,
                directed=directed,
            )
            check_directed(graph, directed)
            parts = own_parts(module, with_kinds(graph, kinds), setup, data)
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
        source: str | None = None,
        synthetic: bool = False,
    ) -> Ref:
        """Publish a model of `from_pyg` as the next version of `name`, if the bundle gives the same outputs.

        The bundle holds the data and the weights, and only the names of code, which a server must trust.

        Args:
            factory: MODULE:CALLABLE, or that callable. `factory(**arguments)` builds the module.
            call, transform: Names to import in place of those that `from_pyg` got. Default: their own.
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
        self._engine = engine = Engine(
            str(self.ref), parts, device, whole_graph=whole_graph, compiled=compiled
        )
        self._parser, self._costs, self._catalogue = engine.parser, Costs(engine), Catalogue(engine)
        self._importances: dict[tuple[object, ...], Importance] = {}

    def warm(self, *, wait: bool = True) -> None:
        """Pay now for what the first requests would, and compile the CPU's kernels if they are not cached.

        Args:
            wait: Wait for the compiler. Otherwise it works in the background, and PyTorch answers meanwhile.
        """
        dispatcher, parts = self._engine.dispatcher, self._engine.parts
        dispatcher.compile(wait=wait)
        dispatcher.capture()
        if not dispatcher.whole_graph:
            graph, task = parts.graph, parts.task
            node = int(graph.edited().index.degrees[: graph.num_nodes].argmin())
            node_id, label, least = graph.ids[node], next(iter(task.outputs), None), None
            if task.kind == "value":  # A goal that is near, so that the search runs and is short.
                least = float(parts.logits[parts.default_classifier][node, 0]) + task.spreads[0] / 10
            self.answer(
                [
                    CounterfactualQuery(node_id=node_id, classifier=name, label=label, min_value=least)
                    for name in parts.served
                ]
            )

    def classify(self, query: ClassifyQuery | None = None, **fields: object) -> Classification:
        """Give a node or a draft its class. Pass a `ClassifyQuery`, or its fields."""
        return self._engine.classify([self._parser.parse(ClassifyQuery._of(query, fields))])[0]

    def explain(self, query: CounterfactualQuery | None = None, **fields: object) -> Explanation:
        """Find the changes that take a node to a goal. Pass a `CounterfactualQuery`, or its fields."""
        query = CounterfactualQuery._of(query, fields)
        return self._explain(query, _deadline_of(query))

    def _explain(self, query: CounterfactualQuery, deadline: float | None) -> Explanation:
        (answer,) = self._engine.start([self._parser.parse(query)], batchable(deadline))
        return (
            self._engine.finish(answer, deadline)
            if isinstance(answer, Unfinished)
            else cast(Explanation, answer)
        )

    def letter(
        self,
        query: CounterfactualQuery | None = None,
        *,
        template: str | Path | None = None,
        **fields: object,
    ) -> str:
        """Write a person's decision, its reasons and advice as printable HTML. It takes what `explain` does.

        Args:
            template: A Jinja file that replaces the built-in one.
        """
        from counterflow.render.letters import template_of

        query, layout = CounterfactualQuery._of(query, fields), template_of(template)
        search, deadline = self.letter_search(query), _deadline_of(query)
        while search.pending:
            search.take(self._explain(search.pending, deadline))
        return self.letter_of(query, search.answer, layout)

    def letter_search(self, query: CounterfactualQuery) -> "LetterSearch":
        """Begin the search for a letter's answer, for a scheduler that runs its queries."""
        from counterflow.analyses.letters import LetterSearch

        return LetterSearch(self._engine, query)

    def letter_of(
        self, query: CounterfactualQuery, answer: Explanation, template: "LetterTemplate | None" = None
    ) -> str:
        """Write the letter for an answer that this model has given to `query`."""
        from counterflow.analyses.letters import letter
        from counterflow.render.letters import template_of

        return letter(self._engine, query, answer, template_of(template))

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

    def start(self, queries: Sequence[ClassifyQuery]) -> list[Answer | Unfinished]:
        """Do only the quick work, for a scheduler. `answer` finishes what comes back `Unfinished`."""
        return self._engine.in_batches(queries, lambda requests: self._engine.start(requests, Cost.HEAVY))

    def explain_many(
        self, node_ids: Iterable[str | int] | None = None, *, progress: ShowProgress = True, **options: object
    ) -> "pa.Table":
        """Explain many nodes, as a table with one row for each, and no Python object for any answer.

        Args:
            node_ids: Default: every node.
            progress: Whether to show a bar, or a function that is told the nodes done and their total.
            options: Those fields of `CounterfactualQuery` that can hold for every node: `target_class`,
                `classifier`, `method`, `w`, `focus`, `min_probability`, `min_survival`, `constraints`,
                `costs`, `on_topic`, `label`, `min_value` and `max_value`.
        """
        return self.explain_stream(node_ids, progress=progress, **options).read_all()

    def explain_stream(
        self, node_ids: Iterable[str | int] | None = None, *, progress: ShowProgress = True, **options: object
    ) -> "pa.RecordBatchReader":
        """Give the rows of `explain_many` a part at a time, in memory that does not grow with the answers."""
        import pyarrow as pa

        from counterflow.engine.bulk import BulkExplainer

        request, nodes = self._parser.parse_shared(options), self._parser.vocabulary.nodes(node_ids)
        bulk = BulkExplainer(self._engine, request, nodes)

        def batches() -> Iterator[pa.RecordBatch]:
            with progress_bars(progress is True) as bars:
                yield from bulk.batches(progress if callable(progress) else partial(bars, "Explaining"))

        return pa.RecordBatchReader.from_batches(bulk.schema, batches())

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
    ) -> NodePage:
        """List the nodes whose id or title holds the words of `q`, with their class by `classifier`."""
        return self._catalogue.nodes(
            q, predicted_class, label, self._parser.menu.classifier(classifier), limit, offset
        )

    def node(
        self, node_id: str | int, *, classifier: str | None = None, limit: int = 50, offset: int = 0
    ) -> NodeDetail:
        """Describe one node, with a page of its neighbours."""
        return self._catalogue.node(as_id(node_id), self._parser.menu.classifier(classifier), limit, offset)

    def importance(
        self,
        from_class: str | None = None,
        to_class: str | None = None,
        *,
        label: str | int | None = None,
        limit: int = 50,
    ) -> Importance:
        """Tally what `sparse` changes in a sample of `from_class`. A missing class is the first other one.

        Args:
            label: Which one, for a model of several labels.
        """
        readout = importance_readout(self._engine, as_id(label))
        source, target = (
            None if name is None else self._parser.vocabulary.class_index(plain_integer(name))
            for name in (from_class, to_class)
        )
        source = int(target == 0) if source is None else source
        target = int(source == 0) if target is None else target
        if source == target:
            raise InvalidRequestError("'from_class' and 'to_class' are the same. Name two classes.")
        if (key := (source, target, readout)) not in self._importances:
            self._importances[key] = gather_importance(self._engine, *key)
        importance = self._importances[key]
        return importance.model_copy(update={"features": importance.features[:limit]})

    def report(
        self,
        out: str | Path,
        to_class: str | int | None = None,
        *,
        predicted: str | int | None = None,
        label: str | int | None = None,
        request: Options = None,
        template: str | Path | None = None,
        progress: bool | Progress = True,
    ) -> dict[str, int]:
        """Write an answer for each node that is `predicted` and labelled so, and count their statuses.

        Args:
            out: A `.csv`, `.parquet`, `.jsonl` or `.html` file. It is replaced only by a whole report.
            to_class: Default: the desired class, or in a table a label's other state. Values take none.
            label: For a model of labels or values, this names the output, as it does in a query.
            request: The options of `explain_many` but for the target, or their JSON.
            template: For letters: a Jinja file that replaces the built-in one.
            progress: Whether to show bars, or a function that is told a stage, its steps done and in all.
        """
        from counterflow.analyses.report import Report

        report = Report(self._engine, read_options(request, to_class), predicted, label)
        with progress_bars(progress) as told:
            report.write(Path(out), told, template)
        return dict(report.statuses.most_common())

    def recheck(self, file: str | Path, *, progress: bool | Progress = True) -> Recheck:
        """Find which of the answers in a JSON Lines file hold on this model."""
        from counterflow.analyses.recheck import recheck

        with progress_bars(progress) as told:
            return recheck(self._engine, Path(file), told)

    def audit(
        self,
        by: str | Sequence[str],
        to_class: str | int | None = None,
        *,
        bands: Sequence[float] | None = None,
        groups: GroupSource | None = None,
        request: Options = None,
        max_nodes: int = MAX_AUDITED,
        out: str | Path | None = None,
        progress: bool | Progress = True,
    ) -> Audit:
        """Compare the groups that the features `by` make. The latest audits are kept, and not done again.

        Args:
            by: A feature, or several for their intersections.
            to_class: Default: the desired class.
            bands: The values at which a number is cut into groups.
            groups: A file with a column of node ids, or each column's values by id. `by` may name them.
            request, progress: As `report` takes them.
            max_nodes: A graph with more is audited on a fixed random sample of this many.
            out: An `.html` file for the audit as a page.
        """
        with progress_bars(progress) as told:
            return self._auditor.run(by, read_options(request, to_class), bands, groups, max_nodes, out, told)

    @cached_property
    def _auditor(self) -> "Auditor":
        from counterflow.analyses.audit import Auditor

        return Auditor(self._engine)

    @cached_property
    def _card(self) -> NodeModelCard:
        return self._catalogue.card(self.ref, self._manifest, self._device)


def _listed(twins: Iterable[object] | None) -> list[object]:
    if twins is None or isinstance(twins, list | tuple | Iterator | ValuesView | torch.nn.ModuleList):
        return list(twins or ())
    raise OwnModelError(f"'twins' is a {type(twins).__name__}. Give a list of modules.")


def _deadline_of(query: CounterfactualQuery) -> float | None:
    return None if query.deadline_ms is None else monotonic() + query.deadline_ms / 1000
