"""`NodeModel`, which classifies and explains the nodes of one graph."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import torch

from counterflow.analyses.group_tables import GroupSource
from counterflow.analyses.importance import gather_importance, importance_readout
from counterflow.answers import Explanation
from counterflow.audits import MAX_AUDITED, Audit
from counterflow.descriptions import Importance
from counterflow.engine.parse import Options, read_options
from counterflow.errors import InvalidRequestError
from counterflow.graphs.from_pyg import AttributeNames, Ids, Kinds, check_directed, read_data, with_kinds
from counterflow.model import Model, ShowProgress, deadline_of
from counterflow.models.own.calls import Call, Transform
from counterflow.models.own.outputs import Output
from counterflow.models.own.setup import Setup, listed_twins, profile_of
from counterflow.models.task import TaskKind
from counterflow.profile import Profile
from counterflow.queries import CounterfactualQuery, as_id, plain_integer
from counterflow.render.terminal import Progress, progress_bars

if TYPE_CHECKING:
    import pyarrow as pa
    from torch_geometric.data import Data

    from counterflow.analyses.audit import Auditor
    from counterflow.analyses.letters import LetterSearch
    from counterflow.render.letters import LetterTemplate

__all__ = ["NodeModel"]


class NodeModel(Model):
    """A node classifier or regressor with its graph. Open a stored one, or wrap your own with `from_pyg`."""

    subject = "node"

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
        titles: Ids | None = None,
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
            titles: What people call the nodes, given as `ids` are. They need not be distinct.
            attribute_names: One for each column of `edge_attr`, or a mapping from the default names.
            kinds: 'continuous', 'weight', 'integer', 'count', 'binary' or 'word': for all columns, for each
                in turn, or by name. Default: told from the values.
            profile: A profile, its fields, or its file.
            hops: How far the module looks, up to 16. Default: found by comparing subgraphs with the graph.
            output: 'logits', 'log_probabilities' or 'probabilities'. Default: told from the values.
            confirm: Check each answer on the whole graph. Default: up to 10,000 nodes.
            twins: Two or more retrained copies of the module, from which each answer gets its `survival`.
        """
        setup = Setup(
            call=call,
            transform=transform,
            task=task,
            threshold=threshold,
            desired=desired,
            classes=classes,
            profile=profile_of(profile),
            hops=hops,
            output=output,
            confirm=confirm,
            twins=listed_twins(twins),
        )
        with torch.inference_mode(False):
            graph = read_data(
                data,
                node_type=node_type,
                ids=ids,
                titles=titles,
                feature_names=feature_names,
                attribute_names=attribute_names,
                directed=directed,
            )
            check_directed(graph, directed)
            return cls._of(module, with_kinds(graph, kinds), setup, data)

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
        search, deadline = self.letter_search(query), deadline_of(query)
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

    def explain_many(
        self,
        node_ids: Iterable[str | int] | None = None,
        *,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: ShowProgress = True,
        **options: object,
    ) -> "pa.Table":
        """Explain many nodes, as a table with one row for each, and no Python object for any answer.

        Args:
            node_ids: Default: every node.
            workers, scheduler: Run on Dask: on that many new processes here, or on the cluster at that
                address. The model must be from a store.
            progress: Whether to show a bar, or a function that is told the nodes done and their total.
            options: Those fields of `CounterfactualQuery` that can hold for every node: `target_class`,
                `classifier`, `method`, `w`, `focus`, `min_probability`, `min_survival`, `constraints`,
                `costs`, `on_topic`, `label`, `min_value`, `max_value`, and `deadline_ms` for each answer.
        """
        return self._stream(node_ids, progress, workers, scheduler, options).read_all()

    def explain_stream(
        self,
        node_ids: Iterable[str | int] | None = None,
        *,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: ShowProgress = True,
        **options: object,
    ) -> "pa.RecordBatchReader":
        """Give the rows of `explain_many` a part at a time, in memory that does not grow with the answers."""
        return self._stream(node_ids, progress, workers, scheduler, options)

    def importance(
        self,
        from_class: str | None = None,
        to_class: str | None = None,
        *,
        label: str | int | None = None,
        limit: int = 50,
    ) -> Importance:
        """Count which features change most often when nodes of `from_class` are taken to `to_class`.

        It runs `sparse` on a sample. A class that is left out defaults to the first other one.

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
        deadline_ms: float | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: bool | Progress = True,
    ) -> dict[str, int]:
        """Write an answer for each node that is `predicted` and labelled so, and count their statuses.

        Args:
            out: A `.csv`, `.parquet`, `.jsonl` or `.html` file. It is replaced only by a whole report.
                One that was interrupted goes on where it stopped.
            to_class: Default: the desired class, or in a table a label's other state. Values take none.
            label: For a model of labels or values, this names the output, as it does in a query.
            request: The options of `explain_many` but for the target, or their JSON.
            template: For letters: a Jinja file that replaces the built-in one.
            deadline_ms: The time limit of each answer, or of each letter.
            workers, scheduler: As `explain_many` takes them.
            progress: Whether to show bars, or a function that is told a stage, its steps done and in all.
        """
        from counterflow.analyses.report import Report

        report = Report(self._engine, read_options(request, to_class, deadline_ms), predicted, label)
        return self._report(out, report, template, self._runner(workers, scheduler), progress)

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
        workers: int | None = None,
        scheduler: str | None = None,
        progress: bool | Progress = True,
    ) -> Audit:
        """Compare the groups that the features `by` make. The latest audits are kept, and not done again.

        Args:
            by: A feature, or several for their intersections.
            to_class: Default: the desired class.
            bands: The values at which a number is cut into groups.
            groups: A file with a column of node ids, or each column's values by id. `by` may name them.
            request, workers, scheduler, progress: As `report` takes them.
            max_nodes: A graph with more is audited on a fixed random sample of this many.
            out: An `.html` file for the audit as a page.
        """
        options = read_options(request, to_class)
        with closing(self._runner(workers, scheduler)) as runner, progress_bars(progress) as told:
            return self._auditor.run(runner, by, options, bands, groups, max_nodes, out, told)

    @cached_property
    def _importances(self) -> dict[tuple[object, ...], Importance]:
        return {}

    @cached_property
    def _auditor(self) -> "Auditor":
        from counterflow.analyses.audit import Auditor

        return Auditor(self._engine)
