"""`LinkModel`, which scores, ranks and explains pairs of nodes, such as a recommender's users and items."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

import torch

from counterflow.descriptions import Ranking
from counterflow.engine.parse import Options, read_options
from counterflow.graphs.from_pyg import (
    AttributeNames,
    Ids,
    Kinds,
    check_directed,
    read_data,
    with_kinds,
)
from counterflow.graphs.pairs import Targets, listed_targets, pair_types, with_targets
from counterflow.model import Model, ShowProgress
from counterflow.models.own.calls import Call, Transform
from counterflow.models.own.outputs import Output
from counterflow.models.own.setup import Setup, listed_twins, profile_of
from counterflow.models.task import TaskKind
from counterflow.profile import Profile
from counterflow.queries import as_id
from counterflow.render.terminal import Progress

if TYPE_CHECKING:
    import pyarrow as pa
    from torch_geometric.data import Data

__all__ = ["LinkModel"]

Pairs = Iterable[Sequence[str | int]]


class LinkModel(Model):
    """A model that scores pairs of nodes, with its graph. Open a stored one, or use `from_pyg`."""

    subject = "pair"

    @classmethod
    def from_pyg(
        cls,
        module: object,
        data: "Data",
        *,
        call: Call | None = None,
        targets: Targets | None = None,
        titles: Ids | None = None,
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
        output: Output | None = None,
        twins: Iterable[object] | None = None,
        hops: int | None = None,
        confirm: bool | None = None,
    ) -> Self:
        """Explain a copy of a PyG module that scores pairs. `NodeModel.from_pyg` describes most arguments.

        Args:
            call: `call(module, data, pairs)` gives a row of output for each column of `pairs`, (2, P).
                Default: `forward`'s parameters by name, with the pairs as `edge_label_index`.
            targets: The nodes that pairs lead to, as ids, a mask or their type. Default: all.
            node_type: The sources' type. Default: that of the only type of link, reverses apart.
            classes: Default: 'unlinked' and 'linked', for one output or two.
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
            hops=hops,
            confirm=confirm,
        )
        targets = listed_targets(targets)
        node_type, target_type = pair_types(data, node_type, targets)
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
            return cls._of(module, with_targets(with_kinds(graph, kinds), target_type, targets), setup, data)

    def ranking(
        self,
        source: str | int,
        *,
        q: str | None = None,
        label: str | int | None = None,
        limit: int = 50,
        offset: int = 0,
    ) -> Ranking:
        """List the targets that `source` is not linked to, the best first. `q` searches them."""
        return self._catalogue.ranking(as_id(source), q, as_id(label), limit, offset)

    def explain_many(
        self,
        pairs: Pairs,
        *,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: ShowProgress = True,
        **options: object,
    ) -> "pa.Table":
        """Explain each source and target of `pairs`, as a table. `options` are as for nodes, with ranks."""
        return self._stream(pairs, progress, workers, scheduler, options).read_all()

    def explain_stream(
        self,
        pairs: Pairs,
        *,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: ShowProgress = True,
        **options: object,
    ) -> "pa.RecordBatchReader":
        """Give the rows of `explain_many` a part at a time."""
        return self._stream(pairs, progress, workers, scheduler, options)

    def report(
        self,
        out: str | Path,
        to_class: str | int | None = None,
        *,
        pairs: Pairs,
        label: str | int | None = None,
        request: Options = None,
        deadline_ms: float | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
        progress: bool | Progress = True,
    ) -> dict[str, int]:
        """Write an answer for each of `pairs` to a `.csv`, `.parquet` or `.jsonl` file, as for nodes.

        Args:
            request: The options of `explain_many`, such as {"min_rank": 6}, or their JSON.
        """
        from counterflow.analyses.report import Report

        report = Report(self._engine, read_options(request, to_class, deadline_ms), None, label, pairs)
        return self._report(out, report, None, self._runner(workers, scheduler), progress)
