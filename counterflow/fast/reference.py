"""Any explainer on any classifier, through PyTorch, on any device. The other kernels are held to this one."""

from copy import deepcopy
from typing import Any, NamedTuple, Self, cast

import numpy as np
import torch
from torch import Tensor

from counterflow.fast import layout
from counterflow.fast.base import Batch, Results
from counterflow.fast.compaction import Outputs, compact
from counterflow.graphs.columns import Columns
from counterflow.methods.base import Explainer, HeadStart, QuickExplainer
from counterflow.methods.search.budget import Budget
from counterflow.methods.search.feasible import FeasibleSet, Limits
from counterflow.methods.search.objective import NARROW_MARGIN, Objective
from counterflow.methods.search.problem import Attempt, Latent, SearchProblem
from counterflow.methods.tuning import LEAST_MARGIN
from counterflow.models.base import Unconfirmed
from counterflow.models.bound import BoundClassifiers
from counterflow.models.flow import Flow, log_density
from counterflow.models.inputs import GraphTensors
from counterflow.models.parts import BundleParts
from counterflow.models.statistics import pick
from counterflow.support.precision import full_precision

RAGGED_BATCH = 8
"""The batch size where a node's cost depends on its neighbourhood."""

_LARGEST_BATCH = 4096
_BATCH_COLUMNS = {"cpu": 1 << 14, "cuda": 1 << 23}
"""Nodes times columns in one batch otherwise: what fits a CPU's cache, or fills a GPU."""


class Inputs(NamedTuple):
    """A batch's arrays, on the device. `limits`, (5D + 2,), holds all of `Bounds`."""

    aims: Tensor
    rows: Tensor | None
    limits: Tensor | None
    head_starts: Tensor | None

    @classmethod
    def of(cls, batch: Batch, device: torch.device) -> Self:
        limits = batch.bounds and np.append(batch.bounds.limits, batch.bounds[1:])
        arrays: tuple[Any, ...] = batch.aims, batch.rows, limits, batch.head_starts
        return cls._make(array if array is None else torch.from_numpy(array).to(device) for array in arrays)


class ReferenceKernel:
    """With `whole_graph`, every candidate goes through the whole graph."""

    def __init__(self, parts: BundleParts, device: torch.device, *, whole_graph: bool) -> None:
        self.device = device
        self.columns = Columns(parts.graph.features, parts.scales.to(device), parts.immutable, parts.guidance)
        graph = GraphTensors(parts.graph, self.columns.scaler)
        models = {
            name: model if device.type == "cpu" else deepcopy(model).to(device)
            for name, model in parts.classifiers.items()
        }
        self._flow = cast(Flow | None, models.get(Flow.name))
        self._statistics = parts.statistics.to(device)
        self.bound = BoundClassifiers(models, graph, parts.caches, whole_graph=whole_graph)
        self._constant = {name: self.bound.viewer(name).constant_cost for name in models}
        self._largest = min(max(1, _BATCH_COLUMNS[device.type] // len(self.columns.owner)), _LARGEST_BATCH)

    def has_constant_cost(self, classifier: str) -> bool:
        """Every answer also asks the flow, for its plausibility."""
        return self._constant[classifier] and self._constant.get(Flow.name, True)

    def capacity(self, batch: Batch) -> int:
        return self._largest if self.has_constant_cost(batch.classifier) else RAGGED_BATCH

    def classify(self, batch: Batch) -> np.ndarray:
        bound = batch.situated or self.bound
        with full_precision(self.device), torch.inference_mode():
            nodes, x = _nodes_and_rows(Inputs.of(batch, self.device), self.bound)
            return _final(bound.viewer(batch.classifier).view(nodes), x).squeeze(1).cpu().numpy()

    def explain(self, batch: Batch, budget: Budget) -> Results:
        # A search takes gradients, whatever mode the caller is in.
        with full_precision(self.device), torch.inference_mode(batch.quick_only):
            try:
                outputs = self.compute(batch, Inputs.of(batch, self.device), budget, _asks_probability(batch))
            except Unconfirmed:
                return self.explain(batch._replace(head_starts=None), budget)
            return compact(outputs)

    def compute(self, batch: Batch, inputs: Inputs, budget: Budget, probability: bool) -> Outputs:
        """The work on the device. Of `batch` it reads no array, so a capture can give it others."""
        explainer, bound, flow = cast(Explainer, batch.explainer), batch.situated or self.bound, self._flow
        nodes, x = _nodes_and_rows(inputs, self.bound)
        overridden = None if inputs.rows is None else x
        flow_view: Any = None if flow is None else bound.viewer(Flow.name).view(nodes, overridden)
        on_flow = self.bound.classifiers[batch.classifier] is flow
        view: Any = flow_view if on_flow else bound.viewer(batch.classifier).view(nodes, overridden)
        start = flow_view.encode(x) if explainer.needs_inverse else None
        before = start.logits if start and on_flow else view.logits(x)
        budget.passes += 1

        _, target, w, focus, least, margin, on_topic = inputs.aims.unbind(1)
        retrained = self.bound.classifiers[batch.classifier].trainable
        goal = Objective.of(
            before.squeeze(1),
            target.long(),
            w.float(),
            margin.float(),
            least if probability else None,
            NARROW_MARGIN if self.columns.mostly_words and not retrained else LEAST_MARGIN,
        )
        limits = None
        if inputs.limits is not None:
            limits = Limits(*inputs.limits[:-2].view(5, -1), *inputs.limits[-2:])
        feasible = FeasibleSet.around(self.columns, x, limits)
        problem = SearchProblem(
            view,
            feasible,
            goal,
            self._statistics,
            budget,
            focus.bool().view(-1, 1, 1),
            start and Latent(cast(Flow, flow), flow_view, start.z),
            on_topic.bool().view(-1, 1, 1),
            retrained,
        )
        answer, head_starts = _run(explainer, problem, inputs.head_starts, batch.quick_only)

        end = flow_view and flow_view.encode(answer)
        after = end.logits if on_flow else _final(view, answer)
        influence = explainer.influence(problem, answer, end)
        budget.passes += 1
        slack = goal.slack(after).double()
        by_column = {
            layout.TARGET: goal.target.unsqueeze(1),
            layout.SLACK: slack,
            layout.LOG_DENSITY: torch.zeros_like(slack)
            if flow is None
            else log_density(end, pick(flow.means, goal.target)),
            layout.EFFORT: feasible.efforts(answer).sum(2),
            layout.START: _start(feasible, slack),
            layout.PASSES: torch.full_like(slack, budget.passes),
            layout.CHANGED: torch.zeros_like(slack),
            layout.LOGITS: torch.cat([before, after], 2).squeeze(1),
        }
        by_feature = [self.columns.values(x), self.columns.values(answer), self.columns.total(influence)]
        table = torch.cat([by_column[column] for column in sorted(by_column)], 1)
        return Outputs(table, torch.cat(by_feature, 1), head_starts)


def _run(
    explainer: Explainer, problem: SearchProblem, head_starts: Tensor | None, quick_only: bool
) -> tuple[Tensor, Tensor | None]:
    """The answers' rows, and what a quick pass hands on."""
    if quick_only:
        (x, slack), direction = cast(QuickExplainer, explainer).quick(problem)
        return x, torch.cat([x.squeeze(1), direction.squeeze(1), slack], 1)
    if head_starts is None:
        return explainer.search(problem).x, None
    x, direction = head_starts[:, None, :-1].chunk(2, dim=2)
    start = HeadStart(Attempt(x, head_starts[:, -1:].float()), direction)
    return cast(QuickExplainer, explainer).resume(problem, start).x, None


def _final(view: Any, x: Tensor) -> Tensor:
    return getattr(view, "final", view.logits)(x)


def _start(feasible: FeasibleSet, like: Tensor) -> Tensor:
    start = torch.full_like(like, layout.OWN)
    if feasible.empty is None:
        return start
    forced = (feasible.start != feasible.original).any(2)
    return start.masked_fill_(forced, layout.FORCED).masked_fill_(
        feasible.empty.squeeze(2), layout.IMPOSSIBLE
    )


def _nodes_and_rows(inputs: Inputs, bound: BoundClassifiers) -> tuple[Tensor, Tensor]:
    nodes = inputs.aims[:, layout.NODE].long()
    return nodes, bound.graph.rows(nodes) if inputs.rows is None else inputs.rows.unsqueeze(1)


def _asks_probability(batch: Batch) -> bool:
    return bool(batch.aims[:, layout.MIN_PROBABILITY].any())
