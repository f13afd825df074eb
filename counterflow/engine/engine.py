"""Answering parsed queries: together where that is possible, and then one by one for what is left."""

from collections.abc import Sequence
from time import perf_counter
from typing import Any, NamedTuple

from counterflow.answers import Classification, Explanation
from counterflow.engine.alternatives import find_alternatives
from counterflow.engine.batch import alike, as_batch
from counterflow.engine.diagnosis import describe_attempt, find_cause
from counterflow.engine.dispatch import Dispatcher
from counterflow.engine.parse import ParsedQuery, Parser
from counterflow.engine.replies import Reporter
from counterflow.engine.result import Result, each_result, judge
from counterflow.engine.search import Searches, situated
from counterflow.errors import ContradictoryConstraintsError, CounterflowError, OwnModelError
from counterflow.fast.layout import IMPOSSIBLE
from counterflow.methods.search.budget import Budget
from counterflow.queries import ClassifyQuery
from counterflow.support.cost import Cost


class Unfinished(NamedTuple):
    """A query with the work that has been done on it. Another process with the same bundle can finish it."""

    query: ParsedQuery
    result: Result | None = None
    milliseconds: float = 0.0


class Runner:
    def __init__(self, parser: Parser, dispatcher: Dispatcher, reporter: Reporter) -> None:
        self._parts = dispatcher.parts
        self._parser = parser
        self._dispatcher = dispatcher
        self._reporter = reporter

    def start_all(
        self,
        queries: Sequence[ClassifyQuery | Unfinished],
        *,
        timed: bool,
        strictly_quick: bool = False,
        punctual: bool = False,
    ) -> list[Any]:
        """Each query's answer, its error, or `Unfinished`. One that is `Unfinished` already stays so."""
        answers: list[Any] = list(queries)
        parsed: dict[int, ParsedQuery] = {}
        for place, query in enumerate(queries):
            try:
                if not isinstance(query, Unfinished):
                    parsed[place] = self._parser.parse(query)
            except CounterflowError as error:
                answers[place] = error
        for places in alike(parsed):
            started = self._start_or_fail(
                [parsed[place] for place in places], timed, strictly_quick, punctual
            )
            for place, answer in zip(places, started, strict=True):
                answers[place] = answer
        return answers

    def _start_or_fail(
        self, queries: Sequence[ParsedQuery], timed: bool, strictly_quick: bool, punctual: bool
    ) -> list[Any]:
        """A user's model may fail on one node, which must not cost the others their answers."""
        try:
            return self.start(queries, timed=timed, strictly_quick=strictly_quick, punctual=punctual)
        except OwnModelError as error:
            if len(queries) == 1:
                return [error]
        return [self._start_or_fail([query], timed, strictly_quick, punctual)[0] for query in queries]

    def start(
        self,
        queries: Sequence[ParsedQuery],
        *,
        timed: bool,
        strictly_quick: bool = False,
        punctual: bool = False,
    ) -> list[Any]:
        """What queries that are `alike` can do together.

        Args:
            timed: They have deadlines, so each search must run alone.
            strictly_quick: A quick pass never goes on into a search, however short.
            punctual: A quick pass runs alone too if its time depends on the node, so that it can be stopped.
        """
        first = queries[0]
        if first.explainer is None:
            return self.classify(queries)
        quick = first.explainer.cost == Cost.QUICK
        uneven = punctual and not self._dispatcher.host.has_constant_cost(first.classifier)
        if first.situation or first.link_limits or first.alternatives or (timed and (uneven or not quick)):
            return [Unfinished(query) for query in queries]
        if quick and not strictly_quick:
            quick = not self._dispatcher.searches_instantly(first.classifier, first.explainer, len(queries))
        return self.together(queries, quick_only=quick)

    def classify(self, queries: Sequence[ParsedQuery]) -> list[Classification]:
        """Of queries that are `alike`."""
        started = perf_counter()
        parts = self._dispatcher.classify(as_batch(queries, situated(queries[0], self._dispatcher)))
        logits, elapsed = [row for part in parts for row in part.tolist()], _since(started)
        return [self._reporter.classification(*pair, elapsed) for pair in zip(queries, logits, strict=True)]

    def together(self, queries: Sequence[ParsedQuery], *, quick_only: bool) -> list[Explanation | Unfinished]:
        """Of queries that are `alike`, and involve neither links nor alternatives."""
        started = perf_counter()
        results = each_result(self._dispatcher.explain(as_batch(queries, quick_only=quick_only)))
        elapsed = _since(started)
        answers: list[Explanation | Unfinished] = []
        for query, result in zip(queries, results, strict=True):
            verdict = judge(query, result)
            if verdict.already or (verdict.valid and result.head_start is None):
                answers.append(self._reporter.explanation(query, result, verdict, elapsed))
            else:
                answers.append(Unfinished(query, result, elapsed))
        return answers

    def finish(self, work: Unfinished, deadline: float | None) -> Explanation:
        """Search if that is still to do, and then find the alternatives, or else the cause of the miss."""
        (query, result, earlier), started, budget = work, perf_counter(), Budget(deadline)
        searches = Searches(query, self._dispatcher, budget)
        budget.passes = result.passes if result else 0
        if result is None or result.head_start is not None:
            result = searches.run(query, result)
        verdict = judge(query, result)
        if result.start == IMPOSSIBLE:
            raise ContradictoryConstraintsError(
                "The constraints exclude the node's own values, and no others obey them together with "
                "the rules between features, 'max_shift' and 'max_changes'. Loosen them."
            )
        fields: dict[str, Any] = {}
        if not verdict.valid:
            status, cause = "deadline", "Time ran out. Allow more with 'deadline_ms'."
            if not budget.ran_out:
                row = query.row_in(self._parts.graph)
                status, cause = "not_found", find_cause(query, row, result, self._parts, searches)
            fields = {"status": status, "detail": f"{cause} {describe_attempt(query, result, self._parts)}"}
        elif not verdict.already:
            others = []
            if query.alternatives:
                others = find_alternatives(query, query.row_in(self._parts.graph), result, searches)
            fields = {"alternatives": others}
            if budget.ran_out:
                fields["detail"] = "The answer is valid, but time ran out before the search had finished."
            elif len(others) < query.alternatives:
                fields["detail"] = f"Only {len(others)} of {query.alternatives} alternatives were found."
        result = result._replace(passes=budget.passes)
        return self._reporter.explanation(query, result, verdict, earlier + _since(started), **fields)


def _since(started: float) -> float:
    return (perf_counter() - started) * 1000
