"""Scoring one snapshot's held-out queries. Validity is always the oracle's word, whatever the method."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from counterflow.dynamic.edits import Difference, align
from counterflow.dynamic.graphs import WeightedGraph
from counterflow.dynamic.oracles import Decide
from counterflow.dynamic.queries import DEFAULT_K, DEFAULT_PULLING_FACTOR
from counterflow.dynamic.search import QueriedGraph, retrieve, search, verified_search
from counterflow.dynamic.shrinking import Judge
from counterflow.dynamic.state import State

PULLING_FACTORS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)


@dataclass(frozen=True)
class Score:
    """One method's result for one query, or for many.

    Attributes:
        by_k: Validity at k = 1, 2, …: whether one of the first k answers has the other class.
        edits: From the query to the first answer, valid or not.
        by_pulling_factor: Validity at 1 for each of `PULLING_FACTORS`.
    """

    by_k: list[float]
    edits: float
    oracle_calls: float = 0.0
    ms: float | None = None
    by_pulling_factor: list[float] = field(default_factory=list)

    @classmethod
    def over(cls, snapshots: Sequence[Sequence[Self]]) -> Self:
        """Validity and calls as means of the snapshots' means; edits and time as medians of all queries."""

        def mean(name: str) -> np.ndarray:
            return np.mean([np.mean([getattr(one, name) for one in scores], 0) for scores in snapshots], 0)

        queries = [score for scores in snapshots for score in scores]
        times = [score.ms for score in queries if score.ms is not None]
        return cls(
            by_k=mean("by_k").tolist(),
            edits=float(np.median([score.edits for score in queries])),
            oracle_calls=float(mean("oracle_calls")),
            ms=float(np.median(times)) if times else None,
            by_pulling_factor=mean("by_pulling_factor").tolist(),
        )


@dataclass(frozen=True)
class Scorer:
    """Scores queries on `state`'s latest snapshot. `truth` is the oracle's class for each stored row."""

    state: State
    decide: Decide
    truth: Sequence[int]

    def random(self, query: WeightedGraph, random: np.random.Generator) -> Score:
        """Graphs drawn from the snapshot. Validity is the exact expectation, and edits are of one draw."""
        graphs = self.state.snapshots[-1].graphs
        total, alike = len(graphs), self.truth[-len(graphs) :].count(self.decide(query))
        draws = [min(k, total) for k in range(1, DEFAULT_K + 1)]
        by_k = [1 - math.comb(alike, k) / math.comb(total, k) for k in draws]
        return Score(by_k, _edits(query, align(graphs[random.integers(total)], query)))

    def unverified(self, query: WeightedGraph) -> Score:
        start = time.perf_counter()
        subject = QueriedGraph.given(self.state, query)
        finding = search(self.state, subject, DEFAULT_K, DEFAULT_PULLING_FACTOR)
        ms = 1000 * (time.perf_counter() - start)
        is_valid = self._judge_rows(query)
        by_k = [is_valid(finding.candidates[:k]) for k in range(1, DEFAULT_K + 1)]
        pulled = [retrieve(self.state, subject, finding.target, 1, factor)[0] for factor in PULLING_FACTORS]
        return Score(by_k, _edits(query, finding.graph), 0, ms, [is_valid(rows) for rows in pulled])

    def verified(self, query: WeightedGraph) -> Score:
        start, judge = time.perf_counter(), Judge(self.decide)
        subject = QueriedGraph.given(self.state, query)
        finding = verified_search(self.state, subject, DEFAULT_K, DEFAULT_PULLING_FACTOR, judge)
        ms = 1000 * (time.perf_counter() - start)
        valid = float(self.decide(finding.graph) != self.decide(query))
        return Score([valid], _edits(query, finding.graph), judge.calls, ms)

    def _judge_rows(self, query: WeightedGraph) -> Callable[[np.ndarray], float]:
        own = self.decide(query)
        return lambda rows: float(any(self.truth[row] != own for row in rows))


def _edits(query: WeightedGraph, answer: WeightedGraph) -> int:
    return len(Difference.between(query, answer).rows)
