"""`GraphModel`, which classifies and explains whole graphs, such as molecules."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Self

import torch

from counterflow.descriptions import WholeGraphPage
from counterflow.engine.parse import Options, read_options
from counterflow.graphs.from_pyg import (
    AttributeNames,
    Kinds,
    check_directed,
    read_data,
    with_categories,
    with_kinds,
)
from counterflow.graphs.graph_set import GraphSet
from counterflow.model import Model, ShowProgress
from counterflow.models.own.calls import Call, Transform
from counterflow.models.own.graphs import Possible
from counterflow.models.own.outputs import Output
from counterflow.models.own.setup import Setup, listed_twins, profile_of
from counterflow.models.task import TaskKind
from counterflow.profile import Profile
from counterflow.render.terminal import Progress

if TYPE_CHECKING:
    import pyarrow as pa
    from torch_geometric.data import Data

__all__ = ["GraphModel"]


class GraphModel(Model):
    """A model that scores whole graphs, with its graphs. Open a stored one, or use `from_pyg`."""

    subject = "graph"

    @classmethod
    def from_pyg(
        cls,
        module: object,
        graphs: Iterable["Data"],
        *,
        call: Call | None = None,
        possible: Possible | None = None,
        keep_shape: bool = True,
        transform: Transform | None = None,
        task: TaskKind | None = None,
        threshold: float | None = None,
        desired: str | int | None = None,
        node_type: str | None = None,
        directed: bool | None = None,
        ids: Iterable[object] | None = None,
        classes: Iterable[str] | None = None,
        feature_names: Iterable[str] | None = None,
        attribute_names: AttributeNames | None = None,
        kinds: Kinds | None = None,
        profile: Profile | Mapping[str, object] | str | Path | None = None,
        output: Output | None = None,
        twins: Iterable[object] | None = None,
    ) -> Self:
        """Explain a copy of a PyG module that scores graphs. `NodeModel.from_pyg` describes most arguments.

        Args:
            graphs: A list or a data set. They also show which values and degrees are usual.
            call: `call(module, batch)` gives a row of output for each graph of a `Batch`.
            possible: `possible(graph)` must be true of every answer's edited graph, before any transform.
            keep_shape: The default of a request's `keep_shape`.
            transform: It gets each graph by itself, before they are batched.
            ids: One for each graph. A graph's nodes go by their numbers.
            node_type: Among several types of node, the one whose features may change.
            feature_names: One for each column. Those of one-hot columns name a feature's categories.
        """
        setup = Setup(
            call=call,
            transform=transform,
            task=task,
            threshold=threshold,
            desired=desired,
            classes=classes,
            profile=profile_of(profile),
            output=output,
            twins=listed_twins(twins),
            possible=possible,
            keep_shape=keep_shape,
        )
        with torch.inference_mode(False):
            given = GraphSet.read(graphs, ids)
            joined = read_data(
                given.joined(),
                node_type=given.editable_type(node_type),
                feature_names=feature_names,
                attribute_names=attribute_names,
                directed=directed,
            )
            check_directed(joined, directed)
            return cls._of(module, with_categories(with_kinds(joined, kinds)), setup, given)

    def graphs(
        self, *, q: str | None = None, predicted_class: str | None = None, limit: int = 50, offset: int = 0
    ) -> WholeGraphPage:
        """List the stored graphs whose id holds `q`."""
        return self._catalogue.graphs(q, predicted_class, limit, offset)

    def explain_many(
        self,
        graph_ids: Iterable[str | int] | None = None,
        *,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: ShowProgress = True,
        **options: object,
    ) -> "pa.Table":
        """Explain many stored graphs, or all, as a table. `options` are as for nodes, with `keep_shape`."""
        return self._stream(graph_ids, progress, workers, scheduler, options).read_all()

    def explain_stream(
        self,
        graph_ids: Iterable[str | int] | None = None,
        *,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: ShowProgress = True,
        **options: object,
    ) -> "pa.RecordBatchReader":
        """Give the rows of `explain_many` a part at a time."""
        return self._stream(graph_ids, progress, workers, scheduler, options)

    def report(
        self,
        out: str | Path,
        to_class: str | int | None = None,
        *,
        predicted: str | int | None = None,
        label: str | int | None = None,
        request: Options = None,
        deadline_ms: float | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: bool | Progress = True,
    ) -> dict[str, int]:
        """Write an answer for each chosen graph to a `.csv`, `.parquet` or `.jsonl` file, as for nodes."""
        from counterflow.analyses.report import Report

        report = Report(self._engine, read_options(request, to_class, deadline_ms), predicted, label)
        return self._report(out, report, None, self._runner(workers, scheduler), progress)
