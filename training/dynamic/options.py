"""What a user may choose about reading and training."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from counterflow.errors import InvalidDataError

Period = Literal["year", "month", "week"]
Merge = Literal["last", "sum"]

TREE_CYCLES = "tree-cycles"


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How a source becomes snapshots. A bundle keeps this, and its updates are read the same way.

    Attributes:
        columns: An edge list's source, target, weight if it has one, and time, by name or position.
        period: The length of an edge list's snapshots.
        egos: The share of each snapshot's nodes that get an ego graph, earliest first.
        merge: The weight of a pair that an edge list has more than once in a period, in either direction.
        snapshots: How many to generate, for tree-cycles; so too `graphs` in each, and `drift`.
    """

    encoding: str = "utf-8"
    decimal: str | None = None
    columns: Sequence[str] = ()
    period: Period = "year"
    egos: float = 1.0
    merge: Merge = "last"
    snapshots: int = 4
    graphs: int = 500
    drift: float = 0.0

    def __post_init__(self) -> None:
        if len(self.columns) not in (0, 3, 4):
            raise InvalidDataError("--columns takes SOURCE,TARGET,TIME or SOURCE,TARGET,WEIGHT,TIME.")
        if self.decimal not in (None, ".", ","):
            raise InvalidDataError("--decimal takes a point or a comma.")
        if not 0 < self.egos <= 1:
            raise InvalidDataError(f"--egos is {self.egos}, but must be a share above 0 and at most 1.")
        if not 0 <= self.drift <= 1:
            raise InvalidDataError(f"--drift is {self.drift}, but must be from 0 to 1.")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How a model is trained. Work is counted in steps, so that it does not grow with the number of graphs.

    Attributes:
        mode: `faithful` is the method as published. `improved` adds a loss that sets the classes' scores
            apart, updates on confident labels with replay, and retrieves only graphs of the target class.
        contrast: That loss's weight beside the ELBO.
    """

    mode: Literal["improved", "faithful"] = "improved"
    steps: int = 300
    update_steps: int = 40
    learning_rate: float = 0.01
    contrast: float = 30.0
    seed: int = 0
