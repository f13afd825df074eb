"""Scoring one snapshot's held-out queries. Validity is always the oracle's word, whatever the method."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from statistics import fmean
from typing import Self

import numpy as np

from counterflow.dynamic.edits import Difference, align
from counterflow.dynamic.graphs import Indices, WeightedGraph
from counterflow.dynamic.oracles import RULES, Decide
from counterflow.dynamic.queries import DEFAULT_K, DEFAULT_PULLING_FACTOR
from counterflow.dynamic.search import QueriedGraph, plain_search, retrieve, search, verified_search
from counterflow.dynamic.shrinking import Judge
from counterflow.dynamic.state import State
from training.dynamic.reproduction.baselines import TreeRetrieval, fewest_edits, local_search, one_edit_does

PULLING_FACTORS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)
_NODES_TRIED_IN_FULL = 30


@dataclass(frozen=True)
class Score:
    """One method's result for one query, or for many.

    Attributes:
        by_k: Validity at k = 1, 2, …: whether one of the first k answers has the other class.
        edits: From the query to the first answer, valid or not.
        by_pulling_factor: Validity at 1 for each of `PULLING_FACTORS`.
        mean_edits: Of the valid answers.
        single: Of the queries for which one edit is known to do, the share that got such an answer.
    """

    by_k: list[float]
    edits: float
    oracle_calls: float = 0.0
    ms: float | None = None
    by_pulling_factor: list[float] = field(default_factory=list)
    mean_edits: float | None = None
    single: float | None = None

    @property
    def is_single(self) -> bool:
        return self.by_k[0] == 1 and self.edits == 1

    @classmethod
    def over(cls, snapshots: Sequence[Sequence[Self]], one_will_do: Sequence[bool]) -> Self:
        """Aggregate scores: validity as a mean of the snapshots' means, and the rest over all queries."""

        def mean(curve: Callable[[Self], list[float]]) -> list[float]:
            return np.mean([np.mean(list(map(curve, scores)), 0) for scores in snapshots], 0).tolist()

        queries = [score for scores in snapshots for score in scores]
        times = [score.ms for score in queries if score.ms is not None]
        edits = [score.edits for score in queries if score.by_k[0] > 0]
        singles = [score.is_single for score in compress(queries, one_will_do)]
        return cls(
            by_k=mean(lambda score: score.by_k),
            edits=float(np.median([score.edits for score in queries])),
            oracle_calls=fmean(score.oracle_calls for score in queries),
            ms=float(np.median(times)) if times else None,
            by_pulling_factor=mean(lambda score: score.by_pulling_factor),
            mean_edits=fmean(edits) if edits else None,
            single=fmean(singles) if singles else None,
        )


@dataclass(frozen=True)
class Scorer:
    """Scores queries on `state`'s latest snapshot. `truth` is the oracle's class for each stored row."""

    state: State
    decide: Decide
    truth: Sequence[int]

    def random(self, query: WeightedGraph, random: np.random.Generator) -> Score:
        """Score random graphs as answers. Validity is the exact expectation, and edits are of one draw."""
        graphs = self.state.snapshots[-1].graphs
        total, alike = len(graphs), self.truth[-len(graphs) :].count(self.decide(query))
        draws = [min(k, total) for k in range(1, DEFAULT_K + 1)]
        by_k = [1 - math.comb(alike, k) / math.comb(total, k) for k in draws]
        return Score(by_k, _edits(query, align(graphs[random.integers(total)], query)))

    def tree(self, query: WeightedGraph) -> Score:
        rows = self._tree.nearest(query)
        answer = align(self.state.records[rows[0]].graph, query) if len(rows) else query
        return Score(self._by_k(query, rows), _edits(query, answer))

    def unverified(self, query: WeightedGraph, pulling_factor: float = DEFAULT_PULLING_FACTOR) -> Score:
        start = time.perf_counter()
        subject = QueriedGraph.given(self.state, query)
        finding = search(self.state, subject, DEFAULT_K, pulling_factor)
        ms = 1000 * (time.perf_counter() - start)
        pulled = [retrieve(self.state, subject, finding.target, 1, factor)[0] for factor in PULLING_FACTORS]
        by_pull = [self._by_k(query, rows)[0] for rows in pulled]
        return Score(self._by_k(query, finding.candidates), _edits(query, finding.graph), 0, ms, by_pull)

    def verified(self, query: WeightedGraph) -> Score:
        def answer(judge: Judge) -> WeightedGraph:
            subject = QueriedGraph.given(self.state, query)
            return verified_search(self.state, subject, DEFAULT_K, DEFAULT_PULLING_FACTOR, judge).graph

        return self._asking(query, answer)

    def moves_only(self, query: WeightedGraph) -> Score:
        """Score the verified search without its autoencoders."""
        return self._asking(
            query, lambda judge: plain_search(query, self._weights, 1 - judge.ask(query), judge)[0]
        )

    def local(self, query: WeightedGraph, random: np.random.Generator) -> Score:
        return self._asking(query, lambda judge: local_search(query, self._weights, judge, random))

    def minimum(self, query: WeightedGraph) -> Score:
        """Score the best possible answer, where the oracle is a built-in rule."""
        return Score([1.0], fewest_edits(self.state.teacher.name, query, self._weights))

    def one_will_do(self, query: WeightedGraph, answers: Iterable[Score]) -> bool:
        """Whether one of `answers` is a single edit. Without a rule, a small graph has each one tried."""
        if any(answer.is_single for answer in answers):
            return True
        worth_trying = self.state.teacher.name not in RULES and query.n <= _NODES_TRIED_IN_FULL
        return worth_trying and one_edit_does(self.decide, query, self._weights)

    @property
    def _weights(self) -> tuple[float, float]:
        return self.state.usual_weights[-1]

    @cached_property
    def _tree(self) -> TreeRetrieval:
        return TreeRetrieval(self.state)

    def _asking(self, query: WeightedGraph, answer: Callable[[Judge], WeightedGraph]) -> Score:
        start, judge = time.perf_counter(), Judge(self.decide)
        graph = answer(judge)
        ms = 1000 * (time.perf_counter() - start)
        return Score([float(self.decide(graph) != self.decide(query))], _edits(query, graph), judge.calls, ms)

    def _by_k(self, query: WeightedGraph, rows: Indices) -> list[float]:
        own = self.decide(query)
        return [float(any(self.truth[row] != own for row in rows[:k])) for k in range(1, DEFAULT_K + 1)]


def _edits(query: WeightedGraph, answer: WeightedGraph) -> int:
    return len(Difference.between(query, answer).rows)
