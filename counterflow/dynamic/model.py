"""`DynamicModel`, which classifies and explains whole graphs from a dynamic bundle."""

import time
from collections.abc import Sequence

import torch

from counterflow.answers import Timing
from counterflow.dynamic.answers import (
    Candidate,
    DynamicClassification,
    DynamicExplanation,
    DynamicModelCard,
    DynamicReply,
    GraphPage,
    GraphPrediction,
    GraphSummary,
    JudgedGraph,
    SnapshotCard,
)
from counterflow.dynamic.edits import Difference
from counterflow.dynamic.features import Inputs
from counterflow.dynamic.graphs import WeightedGraph
from counterflow.dynamic.oracles import CALLABLE, GraphFunction, function_oracle
from counterflow.dynamic.queries import DynamicClassifyQuery, DynamicCounterfactualQuery, InlineGraph
from counterflow.dynamic.search import Finding, QueriedGraph, search, verified_search
from counterflow.dynamic.shrinking import MAX_ORACLE_CALLS, Judge
from counterflow.dynamic.state import State
from counterflow.dynamic.vgae import Assessment
from counterflow.errors import (
    CounterflowError,
    InvalidRequestError,
    UnknownClassError,
    UnknownGraphError,
    nearest,
    quote,
)
from counterflow.store import Bundle
from counterflow.support.cost import Cost
from counterflow.support.devices import resolve_device

__all__ = ["DynamicModel"]

_MANY_EDGES = 2_000


class DynamicModel:
    """Classifies and explains whole graphs. It is read-only, so threads may share it.

    Args:
        oracle: For a bundle trained with a callable, that callable. Without it, `explain` needs
            `verify=False`.
    """

    def __init__(
        self, bundle: Bundle, device: str | torch.device | None = None, *, oracle: GraphFunction | None = None
    ) -> None:
        self.ref = bundle.ref
        self.device = resolve_device(device)
        self._manifest = bundle.manifest
        self._state = state = State.load(bundle, self.device)
        self._classes = state.teacher.classes
        if oracle is not None and state.teacher.name != CALLABLE:
            raise InvalidRequestError(
                f"{self.ref} has its own oracle, {state.teacher.name!r}. Pass no other."
            )
        self._decide = state.teacher.decide if oracle is None else function_oracle(oracle, self._classes)
        self._probabilities = state.assessment.probabilities
        self._predicted = state.assessment.classes
        # A later row replaces an earlier one, so a bare id means its latest state.
        self._rows = {record.id: row for row, record in enumerate(state.records)}
        self._rows |= {graph_id: row for row, graph_id in enumerate(state.graph_ids)}

    def warm(self, *, wait: bool = True) -> None:
        """Answer one small query, so that a user's first is not slow. There is no compiler to `wait` for."""
        self.explain(graph=InlineGraph(n=2, edges=[(0, 1, 1)]), verify=self._decide is not None)

    def card(self) -> DynamicModelCard:
        manifest, state = self._manifest, self._state
        return DynamicModelCard(
            **manifest.model_dump(include={"kind", "created", "source", "synthetic", "metrics"}),
            model=str(self.ref),
            name=self.ref.name,
            version=self.ref.version,
            device=str(self.device),
            classes=list(self._classes),
            caveat=manifest.metrics["caveat"],
            mode=state.mode,
            oracle=state.teacher.name,
            can_verify=self._decide is not None,
            snapshots=[self._snapshot_card(time) for time in range(len(state.snapshots))],
        )

    def _snapshot_card(self, time: int) -> SnapshotCard:
        predicted = self._predicted[self._state.pool.times == time]
        classes = {name: int((predicted == index).sum()) for index, name in enumerate(self._classes)}
        return SnapshotCard(name=self._state.snapshots[time].name, graphs=len(predicted), classes=classes)

    def graphs(
        self,
        q: str | None = None,
        snapshot: str | None = None,
        predicted_class: str | None = None,
        limit: int = 50,
        offset: int = 0,
    ) -> GraphPage:
        """Return a page of the stored graphs whose `graph_id` contains `q`, in any case."""
        state, times = self._state, self._state.pool.times
        names = [each.name for each in state.snapshots]
        rows = (-times).argsort(kind="stable")
        if snapshot is not None:
            if snapshot not in names:
                raise InvalidRequestError(
                    f"{self.ref} has no snapshot {quote(snapshot)}. {nearest(snapshot, names)}"
                )
            rows = rows[times[rows] == names.index(snapshot)]
        if predicted_class is not None:
            if predicted_class not in self._classes:
                raise UnknownClassError(
                    f"{self.ref} has no class {quote(predicted_class)}. "
                    f"{nearest(predicted_class, self._classes)}"
                )
            rows = rows[self._predicted[rows] == self._classes.index(predicted_class)]
        wanted = (q or "").casefold()
        found = [row for row in rows.tolist() if wanted in state.graph_ids[row].casefold()]
        page = [self._summary(row) for row in found[offset : offset + limit]]
        return GraphPage(model=str(self.ref), total=len(found), graphs=page)

    def cost(self, query: DynamicClassifyQuery) -> Cost:
        """Estimate how long a query may take. Verifying asks the oracle up to hundreds of times."""
        if not (isinstance(query, DynamicCounterfactualQuery) and query.verify):
            return Cost.SHORT
        if query.graph is not None:
            edges = len(query.graph.edges)
        else:
            row = self._rows.get(query.graph_id or "")
            edges = 0 if row is None else len(self._state.records[row].graph.weights)
        return Cost.LONG if edges > _MANY_EDGES else Cost.SHORT

    def start(self, queries: Sequence[DynamicClassifyQuery]) -> list[DynamicClassifyQuery]:
        """Leave every query for `answer`. A scheduler asks for the quick work first, and there is none."""
        return list(queries)

    def answer(
        self, queries: Sequence[DynamicClassifyQuery], deadlines: Sequence[float | None] | None = None
    ) -> list[DynamicClassification | DynamicExplanation | CounterflowError]:
        """Return each query's answer or error, in order. Deadlines are `time.monotonic()` values."""
        results: list[DynamicClassification | DynamicExplanation | CounterflowError] = []
        for query, deadline in zip(queries, deadlines or [None] * len(queries), strict=True):
            try:
                if isinstance(query, DynamicCounterfactualQuery):
                    results.append(self._explain(query, deadline))
                else:
                    results.append(self.classify(query))
            except CounterflowError as error:
                results.append(error)
        return results

    def classify(self, query: DynamicClassifyQuery | None = None, **fields: object) -> DynamicClassification:
        """Classify one graph. Give a query, or its fields by name."""
        start = time.monotonic()
        subject = self._subject(DynamicClassifyQuery._of(query, fields))
        return DynamicClassification(
            graph=subject.graph.edge_list(),
            **vars(self._prediction(subject.assessment)),
            **vars(self._reply(subject, start, passes=0)),
        )

    def explain(
        self, query: DynamicCounterfactualQuery | None = None, **fields: object
    ) -> DynamicExplanation:
        """Find edits that give one graph the other class. Give a query, or its fields by name."""
        return self._explain(DynamicCounterfactualQuery._of(query, fields), None)

    def _explain(self, query: DynamicCounterfactualQuery, deadline: float | None) -> DynamicExplanation:
        start, state = time.monotonic(), self._state
        if deadline is None and query.deadline_ms is not None:
            deadline = start + query.deadline_ms / 1000
        subject = self._subject(query)
        if query.verify and self._decide is None:
            raise InvalidRequestError(
                f"{self.ref} cannot verify an answer: its oracle was a Python callable, which no bundle "
                "holds. Pass that to DynamicModel as 'oracle', or set 'verify' to false to get the model's "
                "opinion, which the oracle may not share."
            )
        judge = Judge(self._decide, deadline) if query.verify and self._decide else None
        if judge:
            finding = verified_search(state, subject, query.k, query.pulling_factor, judge)
        else:
            finding = search(state, subject, query.k, query.pulling_factor)
        outcome, passes = self._outcome(subject, finding, is_copy=judge is None)
        valid = finding.is_found(subject) and bool(judge or outcome.classes[0] == finding.target)
        before, after = (1 - finding.target, finding.target if valid else 1 - finding.target)
        return DynamicExplanation(
            target_class=self._classes[finding.target],
            valid=valid,
            vouched_by="oracle" if judge else "model",
            status="found" if valid else "deadline" if judge and judge.late else "not_found",
            detail=_shortfall(valid, judge),
            original=self._judged(subject.graph, subject.assessment, before if judge else None),
            counterfactual=self._judged(finding.graph, outcome, after if judge else None),
            edits=Difference.between(subject.graph, finding.graph).edits(),
            based_on=None if finding.based_on is None else state.graph_ids[finding.based_on],
            candidates=self._candidates(finding),
            k=query.k,
            pulling_factor=query.pulling_factor,
            oracle_calls=judge.calls if judge else 0,
            **vars(self._reply(subject, start, passes)),
        )

    def _outcome(self, subject: QueriedGraph, finding: Finding, is_copy: bool) -> tuple[Assessment, int]:
        """Score the counterfactual, and count the passes that took. A renumbered copy keeps its scores."""
        if not finding.is_found(subject):
            return subject.assessment, 0
        if is_copy:
            return self._state.assessment.take(finding.candidates[:1]), 0
        return self._state.classifier.assess([Inputs.of(finding.graph)]), 1

    def _subject(self, query: DynamicClassifyQuery) -> QueriedGraph:
        if query.graph is not None:
            return QueriedGraph.given(self._state, WeightedGraph.of(query.graph.n, query.graph.edges))
        if query.graph_id not in self._rows:
            raise UnknownGraphError(
                f"{self.ref} has no graph {quote(query.graph_id)}. Write SNAPSHOT/ID, such as "
                f"{quote(self._state.graph_ids[-1])}, or send the edges as 'graph'."
            )
        return QueriedGraph.stored(self._state, self._rows[query.graph_id])

    def _reply(self, subject: QueriedGraph, start: float, passes: int) -> DynamicReply:
        row, elapsed = subject.row, (time.monotonic() - start) * 1000
        return DynamicReply(
            model=str(self.ref),
            graph_id=None if row is None else self._state.graph_ids[row],
            node_names=None if row is None else self._state.records[row].node_names,
            timing=Timing(compute_ms=elapsed, total_ms=elapsed, model_passes=passes + (row is None)),
        )

    def _prediction(self, assessment: Assessment) -> GraphPrediction:
        return GraphPrediction(
            predicted_class=self._classes[assessment.classes[0]],
            probabilities=dict(zip(self._classes, assessment.probabilities[0].tolist(), strict=True)),
        )

    def _judged(self, graph: WeightedGraph, assessment: Assessment, verdict: int | None) -> JudgedGraph:
        return JudgedGraph(
            graph=graph.edge_list(),
            oracle_class=self._class_name(verdict),
            **vars(self._prediction(assessment)),
        )

    def _candidates(self, finding: Finding) -> list[Candidate]:
        return [
            Candidate(
                distance=float(finding.distances[row]),
                oracle_class=self._class_name(finding.verdicts.get(row)),
                **vars(self._summary(row)),
            )
            for row in finding.candidates.tolist()
        ]

    def _summary(self, row: int) -> GraphSummary:
        state, predicted = self._state, self._predicted[row]
        record = state.records[row]
        return GraphSummary(
            graph_id=state.graph_ids[row],
            snapshot=state.snapshots[state.pool.times[row]].name,
            nodes=record.graph.n,
            edges=len(record.graph.weights),
            label=record.label,
            predicted_class=self._classes[predicted],
            probability=float(self._probabilities[row, predicted]),
        )

    def _class_name(self, index: int | None) -> str | None:
        return None if index is None else self._classes[index]


def _shortfall(valid: bool, judge: Judge | None) -> str | None:
    """Say why an answer falls short, if it does."""
    if judge is None:
        return None if valid else "The model gives no nearest candidate the other class."
    if judge.late:
        outcome = "fewer edits may do" if valid else "nothing was found yet"
        return f"The deadline ended the search, and {outcome}. Raise 'deadline_ms'."
    if not valid:
        return "None of the edits that were tried changed the oracle's class. Try a larger 'k'."
    if judge.calls >= MAX_ORACLE_CALLS:
        return f"The search ended at its limit of {MAX_ORACLE_CALLS} oracle calls, and fewer edits may do."
    return None
