"""The reference kernel: any method on any classifier, through PyTorch, on any device."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cache
from typing import NamedTuple, Self, cast

import numpy as np
import torch
from torch import Tensor

from counterflow.fast import layout
from counterflow.fast.base import Batch, Results, Viewers
from counterflow.graphs.columns import Columns
from counterflow.graphs.edit import Subject
from counterflow.graphs.normalised import rescaled
from counterflow.methods.base import Explainer, HeadStart, QuickExplainer
from counterflow.methods.ranges import search_into_range
from counterflow.methods.search.budget import Budget
from counterflow.methods.search.feasible import FeasibleSet, Limits
from counterflow.methods.search.objective import NARROW_MARGIN, Objective
from counterflow.methods.search.problem import Attempt, Latent, SearchProblem
from counterflow.methods.tuning import LEAST_MARGIN, TOLERANCE
from counterflow.models.base import FlowView, Unconfirmed
from counterflow.models.flow import Flow, log_density
from counterflow.models.inputs import GraphTensors
from counterflow.models.parts import BundleParts
from counterflow.models.statistics import pick
from counterflow.models.viewer import Viewer
from counterflow.support.precision import full_precision

_LARGEST_BATCH = 4096
_BATCH_COLUMNS = {"cpu": 1 << 14, "cuda": 1 << 23}
"""The nodes times columns of a batch of constant cost: what fits a CPU's cache, or fills a GPU."""


class Inputs(NamedTuple):
    """A batch's arrays, on the device. `limits`, (5D + 2,), holds all of `Bounds`."""

    aims: Tensor
    rows: Tensor | None
    limits: Tensor | None
    head_starts: Tensor | None
    held: Tensor | None

    @classmethod
    def of(cls, batch: Batch, device: torch.device) -> Self:
        limits = None if batch.bounds is None else np.append(batch.bounds.limits, batch.bounds[1:])
        arrays: tuple[np.ndarray | None, ...] = batch.aims, batch.rows, limits, batch.head_starts, batch.held
        return cls._make(array if array is None else torch.from_numpy(array).to(device) for array in arrays)


class Outputs(NamedTuple):
    """`Results` in fixed shapes. `by_feature`, (B, 3, F), holds values before, values after and influence."""

    table: Tensor
    by_feature: Tensor
    head_starts: Tensor | None


def compact(outputs: Outputs) -> Results:
    """Convert `outputs` to `Results`. Changes are selected and sorted on the device, to copy only those."""
    before, after, influence = outputs.by_feature.unbind(1)
    queries, features = (before != after).nonzero(as_tuple=True)
    order = influence[queries, features].argsort(descending=True, stable=True)
    order = order[queries[order].argsort(stable=True)]
    queries, features = queries[order], features[order]
    values = outputs.by_feature[queries, :2, features] + 0.0  # Turns -0.0 into 0.0.
    table, owners, changed, pairs = _to_host(outputs.table, queries, features, values)
    table[:, layout.CHANGED] = np.bincount(owners, minlength=len(table))
    (short,) = (table[:, layout.SLACK] < -TOLERANCE).nonzero()
    if outputs.head_starts is None or not len(short):
        return Results(table, changed, pairs)
    head_starts = np.empty(outputs.head_starts.shape)
    (head_starts[short],) = _to_host(outputs.head_starts[torch.from_numpy(short).to(queries.device)])
    return Results(table, changed, pairs, head_starts)


def _to_host(*tensors: Tensor) -> list[np.ndarray]:
    """Copy tensors to NumPy arrays. From a GPU, the copies use pinned memory and share one wait."""
    copies = [tensor.to("cpu", non_blocking=True) for tensor in tensors]
    if tensors[0].is_cuda:
        torch.cuda.current_stream(tensors[0].device).synchronize()
    return [copy.numpy() for copy in copies]


class ReferenceKernel:
    """The PyTorch kernel. With `whole_graph`, every candidate goes through the whole graph.

    Attributes:
        viewers: Each classifier bound to the stored graph, by its name.
    """

    def __init__(self, parts: BundleParts, device: torch.device, *, whole_graph: bool) -> None:
        self.device, self.parts = device, parts
        self.columns = Columns(parts.graph.features, parts.scales.to(device), parts.immutable, parts.guidance)
        self.graph = GraphTensors(parts.graph, self.columns.scaler)
        self.viewers: dict[str, Viewer] = {}
        for name, model in parts.classifiers.items():
            model = model if device.type == "cpu" else deepcopy(model).to(device)
            stored = {key: part.to(device) for key, part in parts.caches.get(name, {}).items()} or None
            with _binding(device):
                self.viewers[name] = (
                    model.bind_whole(self.graph) if whole_graph else model.bind(self.graph, stored)
                )
        self._flow = cast(Flow, self.viewers[Flow.name].model) if parts.has_flow else None
        self._statistics = parts.statistics.to(device)
        self._largest = min(
            max(1, _BATCH_COLUMNS[device.type] // (len(self.columns.owner) or 1)), _LARGEST_BATCH
        )

    def around(self, subject: Subject) -> Viewers:
        """Make the viewers of a subject that changes the graph. Each is bound when it is first asked for."""

        @cache
        def viewer(name: str) -> Viewer:
            with _binding(self.device):
                return self.viewers[name].around(subject)

        return viewer

    def has_constant_cost(self, classifier: str) -> bool:
        """Whether an answer costs the same at every node. Each also asks the flow, for its plausibility."""
        flow_is_constant = self._flow is None or self.viewers[Flow.name].constant_cost
        return flow_is_constant and self.viewers[classifier].constant_cost

    def capacity(self, batch: Batch) -> int:
        if self.has_constant_cost(name := batch.classifier):
            return self._largest
        return self.viewers[name].at_a_time

    def classify(self, batch: Batch) -> np.ndarray:
        viewer = (batch.viewers or self.viewers.__getitem__)(batch.classifier)
        with full_precision(self.device), torch.inference_mode():
            nodes, x = self._nodes_and_rows(Inputs.of(batch, self.device))
            return viewer.view(nodes).final(x).squeeze(1).cpu().numpy()

    def explain(self, batch: Batch, budget: Budget) -> Results:
        # A search takes gradients, whatever mode the caller is in.
        with full_precision(self.device), torch.inference_mode(batch.quick_only):
            probability = bool(batch.aims[:, layout.MIN_PROBABILITY].any())
            try:
                outputs = self.compute(batch, Inputs.of(batch, self.device), budget, probability)
            except Unconfirmed:
                return self.explain(batch._replace(head_starts=None), budget)
            return compact(outputs)

    def compute(self, batch: Batch, inputs: Inputs, budget: Budget, probability: bool) -> Outputs:
        """Do the work on the device. It reads no array of `batch`, so a capture can give it other inputs."""
        explainer, flow = cast(Explainer, batch.explainer), self._flow
        viewer_of = batch.viewers or self.viewers.__getitem__
        model = self.parts.classifiers[batch.classifier]
        nodes, x = self._nodes_and_rows(inputs)
        overridden = None if inputs.rows is None else x
        view = viewer_of(batch.classifier).view(nodes, overridden)
        flow_view = latent = start = None
        if flow is not None:
            flow_view = cast(
                FlowView, view if model.invertible else viewer_of(Flow.name).view(nodes, overridden)
            )
            if explainer.needs_inverse:
                latent = Latent(flow, flow_view, (start := flow_view.encode(x)).z)
        # Where nothing can change, one pass scores the row, and a stored node needs none. Nor does
        # it for a user's model, whose passes are dear. Its search's calls are shared, so none is reported.
        still = not explainer.searches and inputs.limits is None
        if overridden is None and (still or not model.trainable):
            before = self.parts.logits[batch.classifier].to(self.device)[nodes, None]
        elif still or not model.trainable:
            before = view.final(x)
        else:
            before = start.logits if start and model.invertible else view.logits(x)
        budget.passes += 1

        _, target, w, focus, least, margin, on_topic = inputs.aims.unbind(1)
        objective = Objective.of(
            before.squeeze(1),
            target.long(),
            w.float(),
            margin.float(),
            least if probability else None,
            NARROW_MARGIN if self.columns.mostly_words and not model.trainable else LEAST_MARGIN,
            batch.readout,
        )
        limits = None
        if inputs.limits is not None:
            limits = Limits(*inputs.limits[:-2].view(5, len(self.columns.owner)), *inputs.limits[-2:])
        feasible = FeasibleSet.around(
            self.columns, x, limits, None if inputs.held is None else inputs.held.unsqueeze(1)
        )
        problem = SearchProblem(
            view,
            feasible,
            objective,
            self._statistics,
            budget,
            focus.bool().view(-1, 1, 1),
            latent,
            on_topic.bool().view(-1, 1, 1),
            model.trainable,
        )
        answer, head_starts = _run(explainer, problem, inputs.head_starts, batch.quick_only)
        answer = feasible.settled(answer)

        end = flow_view.encode(rescaled(answer, model.abilities.norm)) if flow_view else None
        after, influence = before, torch.zeros_like(x)
        if not still:
            after = end.logits if end and model.invertible else view.final(answer)
            influence = explainer.influence(problem, answer, end)
            budget.passes += 1
        slack = objective.slack(after).double()
        by_column = {
            layout.TARGET: objective.target.unsqueeze(1),
            layout.SLACK: slack,
            layout.LOG_DENSITY: log_density(end, pick(flow.means, objective.target))
            if flow and end
            else torch.zeros_like(slack),
            layout.EFFORT: feasible.efforts(answer).sum(2),
            layout.START: _start(feasible, slack),
            layout.PASSES: torch.full_like(slack, budget.passes),
            layout.CHANGED: torch.zeros_like(slack),
            layout.LOGITS: torch.cat([before, after], 2).squeeze(1),
        }
        by_feature = [self.columns.values(x), self.columns.values(answer), self.columns.total(influence)]
        table = torch.cat([by_column[column] for column in sorted(by_column)], 1)
        return Outputs(table, torch.cat(by_feature, 1), head_starts)

    def _nodes_and_rows(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        nodes = inputs.aims[:, layout.NODE].long()
        return nodes, self.graph.rows(nodes) if inputs.rows is None else inputs.rows.unsqueeze(1)


@contextmanager
def _binding(device: torch.device) -> Iterator[None]:
    """Leave inference mode while a viewer is made, since a later call may take gradients through it."""
    with full_precision(device), torch.inference_mode(False), torch.no_grad():
        yield


def _run(
    explainer: Explainer, problem: SearchProblem, head_starts: Tensor | None, quick_only: bool
) -> tuple[Tensor, Tensor | None]:
    """Run the method, and return its rows and, after a quick pass, its head starts."""
    if quick_only:
        (x, slack), direction = cast(QuickExplainer, explainer).quick(problem)
        return x, torch.cat([x.squeeze(1), direction.squeeze(1), slack], 1)
    if head_starts is None:
        return search_into_range(explainer, problem).x, None
    x, direction = head_starts[:, None, :-1].chunk(2, dim=2)
    start = HeadStart(Attempt(x, head_starts[:, -1:].float()), direction)
    return cast(QuickExplainer, explainer).resume(problem, start).x, None


def _start(feasible: FeasibleSet, like: Tensor) -> Tensor:
    start = torch.full_like(like, layout.OWN)
    if feasible.empty is None:
        return start
    forced = (feasible.start != feasible.original).any(2)
    return start.masked_fill_(forced, layout.FORCED).masked_fill_(
        feasible.empty.squeeze(2), layout.IMPOSSIBLE
    )
