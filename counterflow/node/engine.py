"""Running cases on the device: the resident graph's solver, and one for each draft."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from counterflow.columns import Columns
from counterflow.explain.capture import Captured, Recorder, record_cuda_graph
from counterflow.explain.problem import Effort
from counterflow.explain.solver import Result, Solver
from counterflow.explain.tape import record_tape
from counterflow.models.flow import Flow
from counterflow.models.gcn import Gcn
from counterflow.node.cases import RUNNER_UP, Case, CaseReader, plain_tasks, scalars
from counterflow.node.trained import Trained
from counterflow.node.usual_search import UsualSearch
from counterflow.views.local import local_viewer
from counterflow.views.resident import ResidentGraph
from counterflow.views.whole_graph import WholeGraphViewer

RAGGED_BATCH = 8
"""The batch size where a node's cost depends on its neighbourhood."""

_LARGEST_BATCH = 4096
_BATCH_COLUMNS = {"cpu": 1 << 14, "cuda": 1 << 23}
"""Nodes times columns in one batch otherwise: what fits a CPU's cache, or fills a GPU."""

_RECORDINGS: dict[str, tuple[Recorder, tuple[int, ...], int]] = {
    "cpu": (record_tape, (1, 2, 4, 8, 12, 16, 24, 32), 1 << 11),
    "cuda": (record_cuda_graph, (1, 8, 64, 512, _LARGEST_BATCH), _BATCH_COLUMNS["cuda"]),
}
"""How the constant-cost path is recorded, at which batch sizes, and up to how many nodes times columns.
Beyond that, arithmetic outweighs launching. NumPy's BLAS would also start threads, which stall for
milliseconds on a busy machine."""


class Engine:
    """The cases of one call share a classifier and a method. A draft comes alone."""

    def __init__(self, trained: Trained, reader: CaseReader, device: torch.device, whole_graph: bool) -> None:
        self.device = device
        self._reader = reader
        self._whole_graph = whole_graph
        self._gcn, flow = deepcopy(trained.gcn).to(device), deepcopy(trained.flow).to(device)
        columns = Columns(trained.graph.features, trained.scales.to(device), trained.immutable)
        graph = ResidentGraph(trained.graph.x, trained.adjacency, columns.scaler)
        self.solver = Solver(
            graph,
            columns,
            trained.statistics.to(device),
            flow,
            self._viewer(flow, graph, trained.caches["flow"]),
            self._viewer(self._gcn, graph, trained.caches["gcn"]),
        )
        self.constant_cost = flow.kind == "conditional" and not whole_graph
        widest = min(max(1, _BATCH_COLUMNS[device.type] // len(columns.owner)), _LARGEST_BATCH)
        self.batch_size = widest if self.constant_cost else RAGGED_BATCH
        self.captured: Captured | None = None
        self._captured_passes = 0
        self._usual_search: UsualSearch | None = None

    def capture(self) -> None:
        """Record the constant-cost path and, on the CPU, the usual course of a search over numbers."""
        record, sizes, most = _RECORDINGS[self.device.type]
        fitting = [size for size in sizes if size * len(self.solver.columns.owner) <= most]
        if not (self.constant_cost and fitting) or self.captured is not None:
            return
        example = torch.tensor([[0, RUNNER_UP, 1, 1]], dtype=torch.float64, device=self.device)
        self.plain_ecinn(example, effort := Effort())
        self._captured_passes = effort.passes
        self.captured = Captured(lambda table: self.plain_ecinn(table, Effort()), example, fitting, record)
        if self.device.type == "cpu" and not self.solver.columns.mostly_words:
            self._usual_search = UsualSearch.of(self.solver)

    def plain_ecinn(self, table: Tensor, effort: Effort) -> Tensor:
        """Packed results for the `scalars` of plain cases."""
        return self.solver.quick_ecinn(plain_tasks(table), effort)

    @torch.inference_mode()
    def classify(self, cases: Sequence[Case]) -> list[list[float]]:
        nodes = torch.tensor([case.node for case in cases], device=self.device)
        overridden = self._reader.overridden(cases, self.device)
        return self.solver_for(cases[0]).classify(cases[0].query.classifier, nodes, overridden).tolist()

    def quick_ecinn(self, cases: Sequence[Case], effort: Effort) -> list[Result]:
        if (
            self.captured is not None
            and len(cases) <= self.captured.largest
            and all(case.plain for case in cases)
        ):
            effort.passes += self._captured_passes
            return self.solver.unpack(self.captured(scalars(cases)))
        with torch.inference_mode():
            return self.solver.unpack(self.solver.quick_ecinn(self._reader.tasks(cases, self.device), effort))

    def search(self, solver: Solver, cases: Sequence[Case], effort: Effort) -> list[Result]:
        usual = self._usual_search if len(cases) == 1 else None
        if usual is not None and (packed := usual.attempt(cases[0], effort)) is not None:
            return solver.unpack(packed)
        classifier, method = cases[0].query.classifier, cases[0].method or "ecinn"
        return solver.unpack(
            solver.search(classifier, method, self._reader.tasks(cases, self.device), effort)
        )

    def solver_for(self, case: Case) -> Solver:
        if case.links is None:
            return self.solver
        flow, uses_gcn = self.solver.flow, case.query.classifier == "gcn"
        graph = self.solver.graph.around_draft(
            self._reader.row(case), case.links, max(flow.hops, self._gcn.hops)
        )
        flow_viewer = self._viewer(flow, graph)
        # Every answer needs the flow, for its plausibility, but only some need the GCN.
        gcn_viewer = self._viewer(self._gcn, graph) if uses_gcn else flow_viewer
        return replace(self.solver, graph=graph, flow_viewer=flow_viewer, gcn_viewer=gcn_viewer)

    def _viewer(
        self, model: Gcn | Flow, graph: ResidentGraph, cache: Mapping[str, Tensor] | None = None
    ) -> Any:
        if self._whole_graph:
            return WholeGraphViewer(model, graph)
        return local_viewer(
            model, graph, cache and {name: part.to(self.device) for name, part in cache.items()}
        )
