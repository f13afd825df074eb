"""One query's search: retrieval on the model's word, or checked by the oracle and shrunk."""

from dataclasses import dataclass, field
from itertools import islice
from typing import Self

import numpy as np

from counterflow.dynamic.edits import Difference, align
from counterflow.dynamic.features import Inputs
from counterflow.dynamic.graphs import Floats, Indices, WeightedGraph
from counterflow.dynamic.moves import plain_moves, single_edits
from counterflow.dynamic.shrinking import Flips, Judge, shortest_prefix, shrink, without_needless
from counterflow.dynamic.state import State
from counterflow.dynamic.vgae import Assessment

_CANDIDATES_TO_SHRINK = 3
_FIRST_TRIALS = 8
_FEW_EDITS, _SINGLE_TRIALS = 3, 100
"""If an answer has at most `_FEW_EDITS`, this many single edits are tried in its place."""
_NO_LIMIT = np.iinfo(np.int64).max


@dataclass(frozen=True)
class QueriedGraph:
    """The graph in question. One that is not stored has no `row`, and counts as of the latest snapshot."""

    graph: WeightedGraph
    assessment: Assessment
    time: int
    row: int | None

    @classmethod
    def stored(cls, state: State, row: int) -> Self:
        assessment = state.assessment.take(np.array([row]))
        return cls(state.records[row].graph, assessment, int(state.pool.times[row]), row)

    @classmethod
    def given(cls, state: State, graph: WeightedGraph) -> Self:
        return cls(graph, state.classifier.assess([Inputs.of(graph)]), len(state.snapshots) - 1, None)

    @property
    def predicted(self) -> int:
        return int(self.assessment.classes[0])


@dataclass(frozen=True)
class Finding:
    """A search's result, in rows and class indices.

    Attributes:
        candidates: The k nearest rows, and `distances` to all rows.
        graph: The counterfactual, on the subject's nodes. The subject's own graph if there is none.
        based_on: The row that it was made from, if any.
        verdicts: The oracle's class for each row that it was asked about.
    """

    target: int
    candidates: Indices
    distances: Floats
    graph: WeightedGraph
    based_on: int | None
    verdicts: dict[int, int] = field(default_factory=dict)

    def is_found(self, subject: QueriedGraph) -> bool:
        return self.graph is not subject.graph


def retrieve(
    state: State, subject: QueriedGraph, target: int, k: int, pulling_factor: float
) -> tuple[Indices, Floats]:
    """The k rows that best stand for class `target`, and the distance to every row."""
    distances = state.pool.distances(subject.assessment.latents[0], target, pulling_factor)
    if state.mode == "faithful":
        ranking = state.pool.nearest(distances, subject.time)
    else:
        ranking = state.pool.nearest_of_class(distances, subject.time, target)
    return ranking[ranking != subject.row][:k], distances


def search(state: State, subject: QueriedGraph, k: int, pulling_factor: float) -> Finding:
    """The nearest candidate, laid over the subject. No oracle is asked."""
    target = 1 - subject.predicted
    candidates, distances = retrieve(state, subject, target, k, pulling_factor)
    if not len(candidates):
        return Finding(target, candidates, distances, subject.graph, None)
    row = int(candidates[0])
    return Finding(target, candidates, distances, align(state.records[row].graph, subject.graph), row)


def verified_search(
    state: State, subject: QueriedGraph, k: int, pulling_factor: float, judge: Judge
) -> Finding:
    """The fewest edits found that give the subject the oracle's other class.

    Plain moves come first, as they cost least. Edits towards stored graphs then have to be fewer.
    """
    target = 1 - judge.ask(subject.graph)
    candidates, distances = retrieve(state, subject, target, k, pulling_factor)
    # The oracle has vouched for these before, so there is an answer even where the model has gone stale.
    known = np.flatnonzero(state.teacher.first_labels == target)
    reserve = known[distances[known].argsort(kind="stable")[:_CANDIDATES_TO_SHRINK]]
    graph, limit = plain_search(subject.graph, state.usual_weights[subject.time], target, judge)
    based_on, shrunk = None, 0
    verdicts: dict[int, int] = {}
    for row in dict.fromkeys(np.concatenate([candidates, reserve]).tolist()):
        if limit == 0 or shrunk == _CANDIDATES_TO_SHRINK or not judge.available():
            break
        verdicts[row] = judge.ask(state.records[row].graph)
        if verdicts[row] != target:
            continue
        shrunk += 1
        difference = Difference.between(subject.graph, align(state.records[row].graph, subject.graph))
        if (edits := shrink(difference.kinds(), _flips(difference, target, judge), limit)) is not None:
            graph, based_on, limit = difference.apply(edits), row, len(edits) - 1
    return Finding(target, candidates, distances, graph, based_on, verdicts)


def plain_search(
    start: WeightedGraph, weights: tuple[float, float], target: int, judge: Judge
) -> tuple[WeightedGraph, int]:
    """The best that `plain_moves` give, or else `start`, and the most edits that a better answer has."""
    moves, graph, limit = plain_moves(start, weights), start, _NO_LIMIT
    singles = single_edits(moves)

    def single(trials: int) -> WeightedGraph | None:
        tried = islice(singles, trials)
        return next((each.apply(edit) for each, edit in tried if _flips(each, target, judge)(edit)), None)

    if found := single(_FIRST_TRIALS):
        return found, 0
    # Pruning costs a call for each edit that stays, so it waits until every move has had its turn.
    prefixes = [(each, shortest_prefix(order, _flips(each, target, judge))) for each, order in moves]
    flipping = [(difference, prefix) for difference, prefix in prefixes if prefix is not None]
    for difference, prefix in sorted(flipping, key=lambda move: len(move[1])):
        if (
            limit
            and len(edits := without_needless(prefix, _flips(difference, target, judge), limit)) <= limit
        ):
            graph, limit = difference.apply(edits), len(edits) - 1
    if 0 < limit < _FEW_EDITS and (found := single(_SINGLE_TRIALS)):
        return found, 0
    return graph, limit


def _flips(difference: Difference, target: int, judge: Judge) -> Flips:
    return lambda edits: judge.available() and judge.ask(difference.apply(edits)) == target
