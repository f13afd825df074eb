"""`sparse` replayed from a tape, for the many nodes whose search takes the same branches."""

from statistics import mode
from typing import Self

import numpy as np
import torch
from torch import Tensor

from counterflow.explain.capture import Captured
from counterflow.explain.problem import Effort
from counterflow.explain.solver import Solver
from counterflow.explain.tape import DivergedError, record_tape
from counterflow.node.cases import RUNNER_UP, Case, plain_tasks

_SAMPLE = 7


class UsualSearch:
    """On the CPU, and for a flow whose view has fixed shapes."""

    def __init__(self, solver: Solver, example: Tensor, passes: int) -> None:
        self._passes = passes
        self._replay = Captured(lambda row: _search(solver, row, Effort()), example, (1,), record_tape)

    @classmethod
    def of(cls, solver: Solver) -> Self | None:
        """`None` if most of a sample of the nodes go different ways, so that a tape would seldom serve."""
        nodes = np.linspace(0, solver.graph.x.shape[0] - 1, _SAMPLE, dtype=int)
        examples = [_row(node, RUNNER_UP, 1.0, 0.0) for node in nodes]
        passes = []
        for example in examples:
            _search(solver, example, effort := Effort())
            passes.append(effort.passes)
        usual = mode(passes)
        if 2 * passes.count(usual) < _SAMPLE:
            return None
        return cls(solver, examples[passes.index(usual)], usual)

    def attempt(self, case: Case, effort: Effort) -> Tensor | None:
        """The packed result, unless the case is of another sort or its search leaves the tape."""
        fits = case.method == "sparse" and case.query.classifier == "flow"
        if not fits or case.row is not None or case.bounds is not None or effort.out_of_time():
            return None
        try:
            packed = self._replay(_row(case.node, case.target, case.w, case.min_probability))
        except DivergedError:
            return None
        effort.passes += self._passes
        return packed


def _row(node: int, target: int, w: float, min_probability: float) -> Tensor:
    return torch.from_numpy(np.array([[node, target, w, True, min_probability]]))


def _search(solver: Solver, row: Tensor, effort: Effort) -> Tensor:
    tasks = plain_tasks(row[:, :-1])._replace(min_probability=row[:, -1])
    return solver.search("flow", "sparse", tasks, effort)
