"""`Panel`, which puts an answer to the models that were not searched: twins, and any second classifier."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.special import logit

from counterflow.engine.dispatch import Dispatcher
from counterflow.engine.request import Request
from counterflow.engine.result import Result
from counterflow.engine.verdict import logits_of, margin_of, meets, probability_of, votes_of
from counterflow.fast.layout import FORCED, IMPOSSIBLE
from counterflow.graphs.matrices import dense
from counterflow.methods.tuning import TOLERANCE
from counterflow.models.survival import Spread, between
from counterflow.models.task import Readout
from counterflow.support.precision import full_precision

_CPU = torch.device("cpu")


class Panel:
    """Reviews results: it gives each its survival, and says whether it has the support that was asked for."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher, parts = dispatcher, dispatcher.parts
        self._graph = parts.graph
        self._twins = {
            name: parts.classifiers[name].bind_twins(twins.models, dispatcher.host.graph, twins.cache)
            for name, twins in parts.twins.items()
        }
        self._compiled = dispatcher.compiled and dispatcher.compiled.for_twins(self._twins)
        self._widths = np.array([len(feature.categories) for feature in parts.graph.features], np.int64)
        self._first = np.cumsum([0, *(feature.width for feature in parts.graph.features)])

    def asks_twins(self, request: Request) -> bool:
        name = request.classifier
        quick = self._dispatcher.parts.classifiers[name].quick_twins
        return name in self._twins and (quick or request.goal.min_survival > 0)

    def review(self, requests: Sequence[Request], results: Sequence[Result]) -> list[Result]:
        """Fill in the `survival`, `support` and `dissent` of the results of requests that are alike."""
        first = requests[0]
        if not (asks_twins := self.asks_twins(first)) and not first.also:
            return list(results)
        verdicts = [result.verdict(request.goal) for request, result in zip(requests, results, strict=True)]
        # A subject within ε of the boundary was nudged, which it does not need.
        results = [r.unchanged() if v.already else r for r, v in zip(results, verdicts, strict=True)]
        margins: list[list[float]] = [[]] * len(results)
        if asks_twins:
            table = self._margins(first.classifier, requests, results)
            for name in first.also:  # Twins of one place had one seed, and both must be convinced.
                table = np.minimum(table, self._margins(name, requests, results))
            margins = table.tolist()
        return list(map(self._reviewed, requests, results, (v.already for v in verdicts), margins))

    def of_stored(
        self,
        name: str,
        readout: Readout | None,
        aims: np.ndarray,
        changes: np.ndarray,
        rows: np.ndarray | None,
    ) -> np.ndarray:
        """Compute the margins that a classifier's twins give stored nodes with changed features, (B, K).

        Args:
            aims: Each one's node, target and number of changes, (B, 3).
            changes: Each one's features with their new values, in turn, (T, 2).
            rows: The features before those changes, (B, D), unless they are the stored ones.
        """
        if self._compiled and self._compiled.accepts(name):
            return self._compiled.margins(aims, changes, rows)
        nodes, targets, counts = aims.astype(np.int64).T
        rows = (dense(self._graph.x[nodes]) if rows is None else rows).astype(np.float64)
        owners = np.arange(len(nodes)).repeat(counts).tolist()
        for owner, (feature, value) in zip(owners, changes.tolist(), strict=True):
            first, width = self._first[int(feature)], self._widths[int(feature)]
            rows[owner, first : first + max(width, 1)] = np.arange(width) == value if width else value
        with full_precision(_CPU), torch.no_grad():
            return _margins_of(self._twins[name].of_rows(nodes.copy(), rows), readout, targets)

    def _margins(self, name: str, requests: Sequence[Request], results: Sequence[Result]) -> np.ndarray:
        first, readout = requests[0], requests[0].goal.readout
        if first.subject.changes_graph or len(results[0].links) or first.movable:  # Such a request is alone.
            graph, twins = first.graph or self._graph, self._twins[name]
            subject = first.subject.edited(results[0].edit(graph, first.subject))
            with full_precision(_CPU), torch.no_grad():
                scores = (
                    twins.of_scene(subject, graph, readout) if first.heading else twins.of_subject(subject)
                )
            return _margins_of(scores[None], readout, np.array([results[0].target]))
        aims, changes, rows = [], list[tuple[int, float]](), None
        for request, result in zip(requests, results, strict=True):
            aims.append((request.subject.node, result.target, len(result.features)))
            changes += zip(result.features, result.after, strict=True)
        if first.subject.given.rows:
            rows = np.array([self._graph.row_of(request.subject) for request in requests])
        return self.of_stored(
            name, readout, np.array(aims, float), np.array(changes, float).reshape(-1, 2), rows
        )

    def _reviewed(self, request: Request, result: Result, already: object, margins: list[float]) -> Result:
        goal, survival, support, dissent = request.goal, None, math.inf, False
        if result.start == IMPOSSIBLE:
            return result
        if margins:
            spread = Spread.of(margins)
            if margin_of(votes_of(goal.readout, result.logits), result.target) >= 0:
                survival = float(spread.survival())
            if goal.min_survival and not (already and goal.only_changes):
                support = float(spread.spare(goal.min_survival))
        for name in request.also:
            spare = self._spare_of(name, request, result, searched=goal.searched and not already)
            support, dissent = min(support, spare), dissent or spare < 0
        # Without support, having the target is not enough: some change is needed.
        start = FORCED if already and support < 0 else result.start
        minimal = result.minimal and support >= 0
        return result._replace(
            start=start, minimal=minimal, survival=survival, support=support, dissent=dissent
        )

    def scores(self, name: str, request: Request, result: Result) -> list[float]:
        """Score a result with another classifier."""
        subject = request.subject.edited(result.edit(self._graph, request.subject))
        batch = self._dispatcher.batch([replace(request, classifier=name, subject=subject, explainer=None)])
        return self._dispatcher.classify(batch)[0]

    def _spare_of(self, name: str, request: Request, result: Result, *, searched: bool) -> float:
        """Return how many logits past the goal another classifier puts a result."""
        goal, scores = request.goal._replace(reachable=True), self.scores(name, request, result)
        spare = float(margin_of(votes_of(goal.readout, scores), result.target))
        if goal.min_probability:
            reached = probability_of(logits_of(goal.readout, scores), result.target)
            spare = min(spare, float(logit(reached) - logit(goal.min_probability)))
        return (
            max(spare, 0.0) if meets(goal, scores, result.target, searched) else min(spare, 0.0) - TOLERANCE
        )


def _margins_of(scores: torch.Tensor, readout: Readout | None, targets: np.ndarray) -> np.ndarray:
    votes = np.asarray(votes_of(readout, scores.double().numpy()))
    if readout and readout.span and math.isfinite(readout.span[1] - readout.span[0]):
        return between(-votes[..., 0], -votes[..., 2])
    return np.asarray(margin_of(votes, targets[:, None]))
