"""Timing single answers in process."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean, median
from time import perf_counter
from typing import Any

import numpy as np

from counterflow.answers import Explanation
from counterflow.models.parts import BundleParts
from counterflow.node_model import NodeModel
from counterflow.queries import CounterfactualQuery


def random_queries(
    trained: BundleParts, count: int, nodes: np.ndarray | None = None, **fields: Any
) -> list[CounterfactualQuery]:
    """Seeded. Each node gets a random target other than the class that the flow gives it."""
    graph, rng = trained.graph, np.random.default_rng(0)
    chosen = rng.choice(graph.num_nodes if nodes is None else nodes, count)
    predicted = trained.logits["flow"].numpy()[chosen].argmax(1)
    targets = (predicted + rng.integers(1, len(graph.classes), count)) % len(graph.classes)
    return [
        CounterfactualQuery(node_id=graph.ids[node], target_class=graph.classes[target], **fields)
        for node, target in zip(chosen, targets, strict=True)
    ]


@dataclass
class Trial:
    model: NodeModel
    queries: Sequence[CounterfactualQuery]
    answers: list[Explanation] = field(default_factory=list)
    milliseconds: list[float] = field(default_factory=list)

    def run(self, part: slice = slice(None)) -> "Trial":
        for query in self.queries[part]:
            started = perf_counter()
            answer = self.model.explain(query)
            self.milliseconds.append(1000 * (perf_counter() - started))
            self.answers.append(answer)
        return self

    @property
    def median(self) -> float:
        return median(self.milliseconds)

    @property
    def found(self) -> float:
        return fmean(answer.valid for answer in self.answers)

    def __str__(self) -> str:
        return f"{self.median:,.3f} ms" + ("" if self.found == 1 else f" ({self.found:.1%} found)")


def in_turns(trials: Sequence[Trial], at_a_time: int = 1) -> Sequence[Trial]:
    """Run the trials by turns, so that a slow spell of the machine falls on all of them."""
    for first in range(0, max(len(trial.queries) for trial in trials), at_a_time):
        for trial in trials:
            trial.run(slice(first, first + at_a_time))
    return trials
