"""`Engine`, which answers queries: in batches where that is possible, and then one by one."""

from collections.abc import Callable, Sequence
from time import monotonic, perf_counter, thread_time
from typing import NamedTuple, TypeVar

import numpy as np
import torch

from counterflow.answers import Classification, Explanation, Reply
from counterflow.engine.alternatives import find_alternatives
from counterflow.engine.diagnosis import explain_miss
from counterflow.engine.dispatch import Dispatcher
from counterflow.engine.examples import Examples
from counterflow.engine.ladder import climb
from counterflow.engine.levels import sturdiest
from counterflow.engine.panel import Panel
from counterflow.engine.parse import Parser
from counterflow.engine.reasons import Reasons
from counterflow.engine.replies import Replies
from counterflow.engine.request import Request, alike, as_batch
from counterflow.engine.result import Result, each_result
from counterflow.engine.search import Search
from counterflow.engine.sentences import rows_without, sentence_spans
from counterflow.engine.terms import Terms
from counterflow.engine.verdict import decision, votes_of
from counterflow.engine.wording import ReplyWording
from counterflow.errors import (
    ContradictoryConstraintsError,
    CounterflowError,
    InvalidRequestError,
    OwnModelError,
)
from counterflow.fast.layout import IMPOSSIBLE, RUNNER_UP
from counterflow.graphs.text import stop_words_of
from counterflow.methods.search.budget import Budget
from counterflow.models.parts import BundleParts
from counterflow.models.task import Readout
from counterflow.queries import ClassifyQuery
from counterflow.support.cost import Cost
from counterflow.support.precision import full_precision

T = TypeVar("T")
ReplyT = TypeVar("ReplyT", bound=Reply)

_QUICK_BATCH_SECONDS, _QUICK_FINISH_SECONDS = 0.01, 0.05
"""In `quickly`: the processor time after which no more work is begun, and each piece's time limit."""


class Unfinished(NamedTuple):
    """A request with the work done on it so far. Another process with the same bundle can finish it.

    Attributes:
        solved: The result is final, and only the reason for its miss is still to find.
    """

    request: Request
    result: Result | None = None
    milliseconds: float = 0.0
    solved: bool = False


Answer = Classification | Explanation | CounterflowError


class Engine:
    """Everything that answers for one model, whose `name` is NAME@VERSION. It is read-only."""

    def __init__(
        self, name: str, parts: BundleParts, device: torch.device, *, whole_graph: bool, compiled: bool
    ) -> None:
        self.name, self.parts, self.parser = name, parts, Parser(parts)
        self.dispatcher = Dispatcher(parts, device, whole_graph=whole_graph, compiled=compiled)
        self.panel = Panel(self.dispatcher)
        self._replies = Replies(name, parts, self.dispatcher.host.viewers)
        self._reasons = Reasons(self.dispatcher, self.parser.vocabulary)
        self._examples, self.terms = Examples(parts), Terms(parts)
        self._wording = ReplyWording(parts, self.terms)
        self._predictions: dict[tuple[str, Readout | None], np.ndarray] = {}

    def predicted(self, classifier: str, readout: Readout | None = None) -> np.ndarray:
        """Return each stored node's or graph's class, (N,), by a goal's `readout` or else the model's."""
        if readout is None and self.parts.task.kind != "classes":
            raise InvalidRequestError(
                f"That needs a model of classes, and this one's task is {self.parts.task.kind!r}. Ask for "
                "its answers with `explain`, `explain_many` or `report`."
            )
        readout = readout or self.parts.task.readout()
        if (predicted := self._predictions.get((classifier, readout))) is None:
            predicted = np.asarray(decision(votes_of(readout, self.parts.logits[classifier].numpy())))
            if readout is None or readout.span is None:  # Ranges are without number.
                self._predictions[classifier, readout] = predicted
        return predicted

    def answer(
        self,
        queries: Sequence[ClassifyQuery | Unfinished],
        deadlines: Sequence[float | None] | None = None,
        *,
        diagnose: bool = True,
    ) -> list[Answer]:
        """Answer any mix of queries, in order. A query's error takes the place of its answer."""
        fresh, up_to = [each for each in queries if not isinstance(each, Unfinished)], batchable(deadlines)
        started = iter(self.in_batches(fresh, lambda requests: self.start(requests, up_to)))
        answers: list[Answer] = []
        for place, query in enumerate(queries):
            work = query if isinstance(query, Unfinished) else next(started)
            deadline = deadlines[place] if deadlines else None
            try:
                answers.append(
                    self.finish(work, Budget(deadline), diagnose) if isinstance(work, Unfinished) else work
                )
            except CounterflowError as error:
                answers.append(error)
        return answers

    def quickly(self, queries: Sequence[ClassifyQuery | Unfinished]) -> list[Answer | Unfinished]:
        """Do the quick work of fresh queries, and finish as many unfinished ones as a moment allows."""
        fresh = [each for each in queries if not isinstance(each, Unfinished)]
        started = self.in_batches(fresh, lambda requests: self.start(requests, Cost.HEAVY))
        if len(fresh) == len(queries):
            return started
        rest, until = iter(started), thread_time() + _QUICK_BATCH_SECONDS
        answers: list[Answer | Unfinished] = []
        for query in queries:
            if not isinstance(query, Unfinished):
                answers.append(next(rest))
            else:
                answers.append(self._finished_quickly(query) if thread_time() < until else query)
        return answers

    def _finished_quickly(self, work: Unfinished) -> Answer | Unfinished:
        """Finish `work`, or return it as it was if the time limit might have changed its answer."""
        budget = Budget(monotonic() + _QUICK_FINISH_SECONDS)
        try:
            answer = self.finish(work, budget)
        except CounterflowError as error:
            return error
        return work if budget.ran_out else answer

    def in_batches(
        self, queries: Sequence[ClassifyQuery], work: Callable[[Sequence[Request]], Sequence[T]]
    ) -> list[T | CounterflowError]:
        """Parse queries, and run `work` on each group that is alike. An error replaces an outcome."""
        outcomes: dict[int, T | CounterflowError] = {}
        requests: dict[int, Request] = {}
        for place, query in enumerate(queries):
            try:
                requests[place] = self.parser.parse(query)
            except CounterflowError as error:
                outcomes[place] = error
        groups = alike(requests)
        for places in groups:
            try:
                outcomes.update(zip(places, work([requests[place] for place in places]), strict=True))
            except OwnModelError as error:
                # A user's model may fail on one node, which must not cost the others their answers.
                outcomes[places[0]] = error
                groups += [[place] for place in places if len(places) > 1]
        return [outcomes[place] for place in range(len(queries))]

    def logits(self, requests: Sequence[Request]) -> list[list[float]]:
        """Score the subjects of requests that are alike."""
        if requests[0].heading is None:
            return self.dispatcher.classify(self.dispatcher.batch(requests))
        with full_precision(torch.device("cpu")), torch.no_grad():
            return [self.dispatcher.scene(request).score(request.subject).tolist() for request in requests]

    def classify(self, requests: Sequence[Request]) -> list[Classification]:
        started = perf_counter()
        logits, elapsed = self.logits(requests), _since(started)
        replies = [
            self._replies.classification(*pair, elapsed) for pair in zip(requests, logits, strict=True)
        ]
        if (first := requests[0]).heading:
            with full_precision(torch.device("cpu")), torch.no_grad():
                standing = self.dispatcher.scene(first).standing(first.subject)
            replies[0].value, replies[0].rank = standing or (replies[0].value, None)
            replies[0].timing.total_ms = replies[0].timing.compute_ms = _since(started)
        if first.worded:
            replies[0].wording = self._wording.of_classification(replies[0])
        if first.text is not None:
            self._add_sentences(replies[0], first, first.text)
        return [self._with_reasons(replies[0], first, RUNNER_UP)] if first.reasons else replies

    def start(
        self, requests: Sequence[Request], up_to: Cost
    ) -> Sequence[Classification | Explanation | Unfinished]:
        """Do what requests that are alike can do as one batch, unless that would cost more than `up_to`."""
        first, dispatcher = requests[0], self.dispatcher
        if first.explainer is None:
            return self.classify(requests)
        cost = first.explainer.cost
        quick = cost is Cost.QUICK
        if quick and up_to is cost and not dispatcher.host.has_constant_cost(first.classifier):
            cost = Cost.HEAVY
        if cost > up_to or first.runs_alone:
            return [Unfinished(request) for request in requests]
        quick = quick and not dispatcher.searches_instantly(first.classifier, first.explainer, len(requests))
        started = perf_counter()
        results, elapsed = self.solve(requests, quick), _since(started)
        answers: list[Explanation | Unfinished] = []
        for request, result in zip(requests, results, strict=True):
            verdict = result.verdict(request.goal)
            if verdict.already or (verdict.valid and result.head_start is None):
                answers.append(self._replies.explanation(request, result, verdict, elapsed))
            else:
                answers.append(Unfinished(request, result, elapsed, solved=not quick))
        return answers

    def solve(self, requests: Sequence[Request], quick: bool = False) -> list[Result]:
        """Search for requests that are alike, as one batch, and review the results."""

        def run(asked: Sequence[Request]) -> list[Result]:
            return each_result(self.dispatcher.explain(as_batch(asked, quick)))

        results = self.panel.review(requests, run(requests))
        if quick or min([result.support for result in results]) >= 0:
            return results
        return climb(requests, results, run, self.panel, Budget())

    def finish(self, work: Unfinished, budget: Budget, diagnose: bool = True) -> Explanation:
        """Search if that is still to do, and then find the alternatives or, to `diagnose`, why it missed."""
        (request, result, earlier, solved), started = work, perf_counter()
        budget.passes = result.passes if result else 0
        search = Search(self.dispatcher, self.panel, request, budget)
        if result is None or not solved:
            result = search.solve(request, result)
        if result.start == IMPOSSIBLE:
            raise ContradictoryConstraintsError(
                "The constraints exclude the node's own values. The nearest that they allow break a rule "
                "between features, 'max_shift' or 'max_changes', or change what is left alone. Loosen them."
                if request.goal.searched
                else "The proposal exceeds 'max_shift' or 'max_changes', makes a formula come to a code, or "
                "breaks a rule between features. If that rule needs a protected feature changed, name it too."
            )
        if request.sturdy_within:
            request, result = sturdiest(request, result, search, request.sturdy_within)
        verdict, status, others = result.verdict(request.goal), "found", []
        detail = plain = None
        if not verdict.valid:
            status = "deadline" if budget.ran_out else "not_found"
            if diagnose:
                detail, plain = explain_miss(request, result, search, self.parser.held)
        elif not verdict.already:
            others = find_alternatives(request, result, search) if request.alternatives else []
            if budget.ran_out:
                detail = plain = "The answer is valid, but time ran out before the search had finished."
            elif len(others) < request.alternatives:
                detail = f"Only {len(others)} of {request.alternatives} alternatives were found."
        result, elapsed = result._replace(passes=budget.passes), earlier + _since(started)
        reply = self._replies.explanation(request, result, verdict, elapsed, status, detail, others)
        if request.examples:
            started = perf_counter()
            reply.examples = self._examples.of(request, result.target, self.predicted)
            reply.timing.total_ms = reply.timing.compute_ms = elapsed + _since(started)
        if request.worded:
            reply.wording = self._wording.of_explanation(reply, request, plain)
        if request.text is not None:
            self._add_sentences(reply, request, request.text)
        return self._with_reasons(reply, request, result.target) if request.reasons else reply

    def _add_sentences(self, reply: Reply, request: Request, text: str) -> None:
        """Add what the model says of the subject without each sentence of its `text`."""
        started, graph, spans = perf_counter(), self.parts.graph, sentence_spans(text)
        row, sentences = graph.row_of(request.subject), [text[start:end] for start, end in spans]
        rows = rows_without(row, sentences, self.parser.vocabulary.words, stop_words_of(graph.reading))
        for name in request.apart_from_text:
            columns = self.parser.vocabulary.feature(name)[1]
            rows[:, columns] = row[columns]
        scores = self._reasons.scores(request, torch.from_numpy(np.vstack([row, rows]))[None])[1:].tolist()
        reply.sentences = [
            self._replies.sentence(request, start, sentence, own)
            for (start, _), sentence, own in zip(spans, sentences, scores, strict=True)
        ]
        reply.timing.total_ms = reply.timing.compute_ms = reply.timing.compute_ms + _since(started)

    def _with_reasons(self, reply: ReplyT, request: Request, target: int) -> ReplyT:
        """Add what counts against the desired class or, if none is declared, the `target`."""
        started, desired = perf_counter(), self.parts.task.desired
        reply.reasons = self._reasons.of(request, target if desired is None else desired)
        reply.timing.total_ms = reply.timing.compute_ms = reply.timing.compute_ms + _since(started)
        return reply


def batchable(deadline: object) -> Cost:
    """Return the most that may run as a batch. Nothing stops one, so under a deadline it must be quick."""
    return Cost.LONG if deadline is None else Cost.QUICK


def _since(started: float) -> float:
    return (perf_counter() - started) * 1000
