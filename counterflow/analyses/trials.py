"""The same edits tried on many nodes: within each node's limits, and judged by the model itself."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from counterflow.analyses.subject import Subject
from counterflow.engine.parse import ParsedQuery
from counterflow.fast.reference import RAGGED_BATCH
from counterflow.methods.search.feasible import FeasibleSet, Limits
from counterflow.methods.tuning import TOLERANCE

_MOST_VALUES = 1 << 19


class Outcomes(NamedTuple):
    """Of K plans on N nodes, (N, K) each.

    Attributes:
        slack: By how many logits the edited node is a valid answer. It is negative if it falls short.
        allowed: The edited node obeys the constraints.
    """

    slack: np.ndarray
    effort: np.ndarray
    allowed: np.ndarray

    @property
    def served(self) -> np.ndarray:
        return self.allowed & (self.slack > 0)


class Trials:
    """Attributes:
    cheap: A trial costs the same at any node, and many run as one.
    """

    def __init__(self, subject: Subject, query: ParsedQuery) -> None:
        self._query = query
        self._bound = subject.dispatcher.host.bound
        self._viewer = self._bound.viewer(query.classifier)
        self.columns = subject.dispatcher.host.columns
        self.cheap = self._viewer.constant_cost
        self._limits = None
        if (bounds := query.bounds) is not None:
            numbers = torch.tensor([bounds.max_changes, bounds.max_shift], dtype=torch.float64)
            self._limits = Limits(*torch.from_numpy(bounds.limits), *numbers)

    def feasible(self, nodes: np.ndarray) -> FeasibleSet:
        return FeasibleSet.around(self.columns, self._bound.graph.rows(torch.from_numpy(nodes)), self._limits)

    def run(
        self, nodes: np.ndarray, plans: Sequence[np.ndarray], done: Callable[[int, int], None]
    ) -> Outcomes:
        """A plan is the least and the most that each column is to hold, (2, D)."""
        floors, ceilings = torch.from_numpy(np.stack(plans, 1))
        parts = []
        with torch.inference_mode():
            for chunk in self._chunks(nodes, floors.numel(), done):
                feasible = self.feasible(chunk)
                rows = feasible.project(feasible.start.clamp(floors, ceilings))
                allowed = torch.ones(rows.shape[:2], dtype=torch.bool)
                if feasible.empty is not None and feasible.max_changes is not None:
                    changed = self.columns.differ(rows, feasible.original).sum(2)
                    allowed = (changed <= feasible.max_changes) & ~feasible.empty[:, 0]
                logits = self._viewer.view(torch.from_numpy(chunk)).logits(rows)
                parts.append((self._slack(logits.double()), feasible.efforts(rows).sum(2), allowed))
        return Outcomes(*(torch.cat(each).numpy() for each in zip(*parts, strict=True)))

    def flips(
        self, nodes: np.ndarray, columns: slice, values: np.ndarray, done: Callable[[int, int], None]
    ) -> np.ndarray:
        """Whether each node gets the target with each of K `values`, (K, width), in `columns`: (N, K)."""
        parts = []
        with torch.inference_mode():
            for chunk in self._chunks(nodes, len(values) * len(self.columns.owner), done):
                rows = self._bound.graph.rows(torch.from_numpy(chunk)).repeat(1, len(values), 1)
                rows[..., columns] = torch.from_numpy(values)
                logits = self._viewer.view(torch.from_numpy(chunk)).logits(rows)
                parts.append(logits.argmax(2) == self._query.target)
        return torch.cat(parts).numpy()

    def _chunks(self, nodes: np.ndarray, each: int, done: Callable[[int, int], None]) -> Iterator[np.ndarray]:
        size = max(1, min(_MOST_VALUES // each, len(nodes) if self.cheap else 4 * RAGGED_BATCH))
        for first in range(0, len(nodes), size):
            yield nodes[first : first + size]
            done(min(first + size, len(nodes)), len(nodes))

    def _slack(self, logits: Tensor) -> Tensor:
        query = self._query
        own, others = logits[..., query.target], logits.index_fill(-1, torch.tensor(query.target), -torch.inf)
        least_odds = torch.tensor(query.min_probability, dtype=torch.float64).logit()
        by_margin = own - others.amax(-1) - query.least_margin
        return by_margin.minimum(own - others.logsumexp(-1) - least_odds) - TOLERANCE
