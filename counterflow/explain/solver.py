"""From a batch of tasks to checked results, all as tensors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from counterflow.columns import Columns
from counterflow.explain.box import Box, Limits
from counterflow.explain.ecinn import decoded_shift, ecinn, latent_direction, topped_up, widened
from counterflow.explain.goal import Goal
from counterflow.explain.problem import Attempt, Effort, Problem
from counterflow.explain.sparse import sparse
from counterflow.explain.statistics import ClassStatistics, pick
from counterflow.explain.wachter import wachter
from counterflow.models.flow import Encoding, Flow, log_density
from counterflow.queries import Classifier, Method
from counterflow.views.base import FlowView, FlowViewer, Viewer
from counterflow.views.resident import ResidentGraph


class Tasks(NamedTuple):
    """B requests. The last three are `None` where no request of the batch needs them."""

    nodes: Tensor
    target: Tensor
    w: Tensor
    focus: Tensor
    min_probability: Tensor | None = None
    overridden: Tensor | None = None
    limits: Limits | None = None


class Result(NamedTuple):
    """One node's result on the host. `logits` come from a pass of their own over the finished row."""

    original: np.ndarray
    x: np.ndarray
    influence: np.ndarray
    original_logits: np.ndarray
    logits: np.ndarray
    target: int
    slack: float
    log_density: float


@dataclass(frozen=True)
class Solver:
    """Both classifiers on one graph. Results come as one tensor, to be copied to the host once."""

    graph: ResidentGraph
    columns: Columns
    statistics: ClassStatistics
    flow: Flow
    flow_viewer: FlowViewer
    gcn_viewer: Viewer

    def classify(self, classifier: Classifier, nodes: Tensor, overridden: Tensor | None = None) -> Tensor:
        """Logits, (B, C)."""
        viewer = self.flow_viewer if classifier == "flow" else self.gcn_viewer
        return (
            viewer.view(nodes).logits(self.graph.rows(nodes) if overridden is None else overridden).squeeze(1)
        )

    def quick_ecinn(self, tasks: Tasks, effort: Effort) -> Tensor:
        """ECINN's fixed-cost pass alone."""
        problem, start, shift = self._start_ecinn(tasks, effort)
        return self._finish_ecinn(problem, start, ecinn(problem, shift, tasks.focus.view(-1, 1, 1)))

    def search(self, classifier: Classifier, method: Method, tasks: Tasks, effort: Effort) -> Tensor:
        """Any method, for as long as it takes or `effort` allows."""
        if method == "ecinn":
            return self._thorough_ecinn(tasks, effort)
        x, flow_view = self._rows(tasks), self.flow_viewer.view(tasks.nodes)
        view = flow_view if classifier == "flow" else self.gcn_viewer.view(tasks.nodes)
        original_logits = view.logits(x)
        problem = Problem(view, *self._pose(tasks, x, original_logits, effort))
        answer = (sparse if method == "sparse" else wachter)(problem).x
        # The gradient half way is a second-order estimate of what each change contributes.
        gradient, _ = problem.gradient((x + answer) / 2)
        encoding = flow_view.encode(answer)
        logits = encoding.logits if classifier == "flow" else view.logits(answer)
        return self._pack(problem, answer, gradient * (answer - x), original_logits, logits, encoding)

    def unpack(self, packed: Tensor) -> list[Result]:
        table = packed.cpu().numpy()
        d, c = len(self.columns.owner), len(self.flow.means)
        return [
            Result(
                row[:d],
                row[d : 2 * d],
                row[2 * d : 3 * d],
                row[-2 * c - 3 : -c - 3],
                row[-c - 3 : -3],
                int(q),
                s,
                p,
            )
            for row, (q, s, p) in zip(table, table[:, -3:].tolist(), strict=True)
        ]

    def _thorough_ecinn(self, tasks: Tasks, effort: Effort) -> Tensor:
        """Where focus falls short, all features; where the latent direction does too, the gradient."""
        problem, start, shift = self._start_ecinn(tasks, effort)
        attempt = ecinn(problem, shift, tasks.focus.view(-1, 1, 1))
        if not effort.out_of_time():
            attempt = topped_up(problem, attempt)
        for further in (lambda: widened(problem, shift), lambda: sparse(problem)):
            if not attempt.met.all() and not effort.out_of_time():
                attempt = attempt.improved(further())
        return self._finish_ecinn(problem, start, attempt)

    def _start_ecinn(self, tasks: Tasks, effort: Effort) -> tuple[Problem[FlowView], Encoding, Tensor]:
        x, view = self._rows(tasks), self.flow_viewer.view(tasks.nodes, tasks.overridden)
        start = view.encode(x)
        problem = Problem(view, *self._pose(tasks, x, start.logits, effort))
        direction = latent_direction(problem, self.flow, tasks.focus)
        return problem, start, decoded_shift(problem, self.flow, start.z, direction)

    def _finish_ecinn(self, problem: Problem[FlowView], start: Encoding, attempt: Attempt) -> Tensor:
        end, goal = problem.view.encode(attempt.x), problem.goal
        # The margin is linear in the code, so it splits into one term for each coordinate.
        influence = (end.z - start.z) * (
            pick(self.flow.means, goal.target) - pick(self.flow.means, goal.rival)
        )
        return self._pack(problem, attempt.x, influence, start.logits, end.logits, end)

    def _rows(self, tasks: Tasks) -> Tensor:
        return self.graph.rows(tasks.nodes) if tasks.overridden is None else tasks.overridden

    def _pose(
        self, tasks: Tasks, x: Tensor, logits: Tensor, effort: Effort
    ) -> tuple[Box, Goal, ClassStatistics, Effort]:
        effort.passes += 1
        goal = Goal.of(logits.squeeze(1), tasks.target, tasks.w, tasks.min_probability)
        return Box.around(self.columns, x, tasks.limits), goal, self.statistics, effort

    def _pack(
        self,
        problem: Problem,
        x: Tensor,
        influence: Tensor,
        before: Tensor,
        after: Tensor,
        encoding: Encoding,
    ) -> Tensor:
        problem.effort.passes += 1
        goal = problem.goal
        density = log_density(encoding, pick(self.flow.means, goal.target))
        numbers = torch.cat([goal.target.unsqueeze(1), goal.slack(after), density], 1).unsqueeze(1)
        return torch.cat([problem.box.original, x, influence, before, after, numbers], 2).squeeze(1)
