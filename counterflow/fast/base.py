"""The interface of kernels. A *kernel* runs a method on a batch, and takes and gives arrays on the host."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, Self

import numpy as np

from counterflow.methods.base import Explainer
from counterflow.methods.search.budget import Budget
from counterflow.models.task import Readout
from counterflow.models.viewer import Viewer

UNLIMITED = 1 << 30
Viewers = Callable[[str], Viewer]
"""Gives each classifier's viewer, by its name."""


class Bounds(NamedTuple):
    """Constraints and costs that hold for any node.

    Attributes:
        limits: The first fields of `search.feasible.Limits`, (5, D).
    """

    limits: np.ndarray
    max_changes: int = UNLIMITED
    max_shift: float = 1.0

    @classmethod
    def free(cls, columns: int) -> Self:
        return cls(np.repeat([[np.nan], [np.nan], [0], [0], [np.nan]], columns, axis=1))

    @property
    def has_costs(self) -> bool:
        return not np.isnan(self.limits[-1]).all()

    def spending(self, changes: int) -> Self:
        """Return the bounds that are left once that many links have changed."""
        return self._replace(max_changes=self.max_changes - changes)


class Batch(NamedTuple):
    """B queries that share a classifier, a method and constraints. Without a method, they only classify.

    Attributes:
        aims: Each query's node and goal, (B, 7), with the columns of `layout`.
        rows: The nodes' features, (B, D), unless they are the stored ones.
        viewers: For a subject that changes the graph: the viewers in which it is node 0.
        quick_only: Stop after the method's quick pass.
        head_starts: From the `Results` of an earlier quick pass, to go on from.
        readout: What the scores decide, unless the largest does. For our own classifiers it is the model's
            threshold, which the faster kernels have built in.
        held: Masks of the columns that stay as they are, (B, D), beyond those that `bounds` fix.
    """

    classifier: str
    explainer: Explainer | None
    aims: np.ndarray
    rows: np.ndarray | None = None
    bounds: Bounds | None = None
    viewers: Viewers | None = None
    quick_only: bool = False
    head_starts: np.ndarray | None = None
    readout: Readout | None = None
    held: np.ndarray | None = None

    def split(self, size: int) -> list[Self]:
        if len(self.aims) <= size:
            return [self]
        by_node = {"aims": self.aims, "rows": self.rows, "head_starts": self.head_starts, "held": self.held}
        given = {name: table for name, table in by_node.items() if table is not None}
        return [
            self._replace(**{name: table[first : first + size] for name, table in given.items()})  # type: ignore[arg-type]
            for first in range(0, len(self.aims), size)
        ]


class Results(NamedTuple):
    """A batch's answers, which hold T changes in all.

    Attributes:
        table: A row for each query, with the columns of `layout`. The logits after the changes come from a
            pass of their own over the finished row.
        features: Each query's changed features in turn, most influential first, (T,).
        values: Theirs before and after, (T, 2). None is -0.0, and a category's is its number.
        head_starts: After a quick pass that left a goal unmet: the attempt's row, the direction and the
            slack side by side, (B, 2D + 1). Only the rows of such queries mean anything.
    """

    table: np.ndarray
    features: np.ndarray
    values: np.ndarray
    head_starts: np.ndarray | None = None


class Kernel(Protocol):
    """One way to run batches. Every kernel gives the results of `ReferenceKernel`, up to rounding."""

    def capacity(self, batch: Batch) -> int:
        """Count how many of the batch's queries it takes at a time: 0 if it cannot run them."""

    def classify(self, batch: Batch) -> np.ndarray:
        """Compute the logits, (B, C)."""

    def explain(self, batch: Batch, budget: Budget) -> Results:
        """Run the method, and score its proposals once more."""
