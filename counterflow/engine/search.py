"""Running one request's method within its deadline. Every result comes from a kernel's final pass."""

from dataclasses import replace
from functools import cache
from math import inf
from typing import cast

import numpy as np
import torch

from counterflow.engine.constraints import excluded
from counterflow.engine.dispatch import Dispatcher
from counterflow.engine.ladder import better, climb
from counterflow.engine.moves import MoveSearch
from counterflow.engine.panel import Panel
from counterflow.engine.request import Request
from counterflow.engine.result import Result, each_result
from counterflow.engine.verdict import objective_of
from counterflow.fast.layout import FORCED, IMPOSSIBLE, OWN
from counterflow.graphs.edit import NO_EDIT, NO_LINKS, Edit, LinkEdits
from counterflow.methods.base import STAY, Explainer, LinkExplainer
from counterflow.methods.search.budget import Budget
from counterflow.methods.search.link_limits import LinkLimits
from counterflow.methods.search.link_problem import Choices, LinkProblem
from counterflow.methods.search.objective import Objective
from counterflow.models.base import Unconfirmed
from counterflow.support.interruption import OutOfTime, interrupting_at
from counterflow.support.precision import full_precision


class Search:
    """The searches for one request, and for its variants with other bounds, methods or links.

    They share one budget, and the viewers of the request's subject.
    """

    def __init__(self, dispatcher: Dispatcher, panel: Panel, request: Request, budget: Budget) -> None:
        self._panel = panel
        self.dispatcher, self.budget, self._graph = dispatcher, budget, dispatcher.parts.graph
        self._subject, self._viewers = request.subject, dispatcher.host.around(request.subject)
        self._moves = request.movable and MoveSearch(dispatcher, request, budget, self._stay)

    def solve(self, request: Request, earlier: Result | None = None) -> Result:
        """Search unless an `earlier` result is complete, and go on until the panel supports the answer."""
        result = earlier if earlier and earlier.head_start is None else self.run(request, earlier)
        (result,) = self._panel.review([request], [result])
        if result.support >= 0:
            return result
        best = self._climb(request, result)
        for name in request.also if result.dissent and request.goal.searched else ():
            if not self.budget.out_of_time() and (other := self._led_by(name, request, result)):
                best = better(request, best, other)
        return best._replace(passes=self.budget.passes)

    def succeeds(self, request: Request) -> bool:
        """Test whether a request has a valid answer. The panel is asked only if the verdict depends on it."""
        result = self.solve(request) if request.goal.min_survival or request.also else self.run(request)
        return bool(result.verdict(request.goal).valid)

    def _climb(self, request: Request, result: Result) -> Result:
        return climb([request], [result], lambda rungs: [self.run(rungs[0])], self._panel, self.budget)[0]

    def _led_by(self, name: str, request: Request, first: Result) -> Result | None:
        """Search the second classifier, and let the first review that. Return the result if it is valid."""
        goal = request.goal._replace(target=first.target)
        led = replace(request, classifier=name, also=(request.classifier,), goal=goal)
        result = self._climb(led, *self._panel.review([led], [self.run(led)]))
        if not result.verdict(goal).valid:
            return None
        logits = self._panel.scores(request.classifier, request, result)
        # Its slack was the other classifier's. Without one, `w_achieved` is worked out from the scores.
        return result._replace(
            start=first.start, original_logits=first.original_logits, logits=logits, slack=-inf, minimal=False
        )

    def run(self, request: Request, earlier: Result | None = None) -> Result:
        """Search, going on from a quick pass's `earlier` result if there is one.

        If a pass is broken off at the deadline, that earlier result stands, or else the unchanged subject.
        """
        try:
            with interrupting_at(self.budget.limit()):
                if self._moves and request.movable:
                    return self._moves.run(request)
                if not request.goal.searched:
                    return self._judge_proposal(request, request.proposed.links)
                if request.link_limits is not None:
                    return self._search_links(request, request.link_limits)
                return self._run_kernel(request, earlier and earlier.head_start)
        except OutOfTime:
            self.budget.ran_out = True
        except Unconfirmed:
            return self.run(request)
        return earlier or (
            self._moves.unchanged(request) if self._moves and request.movable else self._stay(request)
        )

    def _run_kernel(self, request: Request, head_start: np.ndarray | None = None) -> Result:
        batch = self.dispatcher.batch([request], self._viewers if request.subject is self._subject else None)
        (result,) = each_result(self.dispatcher.explain(batch._replace(head_starts=head_start), self.budget))
        self.budget.passes = result.passes
        return result

    def _is_forced(self, request: Request) -> bool:
        bounds = request.bounds
        return bounds is not None and bool(excluded(bounds, self._graph.row_of(request.subject)).any())

    def _stay(self, request: Request) -> Result:
        """Score the subject with only the changes that its constraints force, however late it is."""
        bounds = request.bounds if self._is_forced(request) else None
        with interrupting_at(inf):
            return self._run_kernel(replace(request, explainer=STAY, bounds=bounds))

    def _objective(self, request: Request) -> tuple[Objective, list[float]]:
        """Make the objective of an answer that edits links, with the subject's logits before any edit."""
        subject = request.subject
        if subject.given is NO_EDIT:
            logits = self.dispatcher.parts.logits[request.classifier][subject.node].tolist()
        else:
            (logits,) = self.dispatcher.classify(self.dispatcher.batch([request], self._viewers))
        return objective_of(request.goal, logits), logits

    def _judge_proposal(self, request: Request, links: LinkEdits) -> Result:
        """Score a proposal. Its links count as a forced change, so that it is never `already_target`."""
        with interrupting_at(inf):
            if not len(links):
                return self._stay(request)
            result = self._after_links(request, *self._objective(request), links, None)
        return result._replace(start=FORCED) if result.start == OWN else result

    def _search_links(self, request: Request, limits: LinkLimits) -> Result:
        explainer, name = cast(LinkExplainer, request.explainer), request.classifier
        objective, original = self._objective(request)
        subject, start, spent = request.subject, original, 0
        if self._is_forced(request):
            if (forced := self._stay(request)).start == IMPOSSIBLE:
                return forced
            subject = subject.edited(forced.edit(self._graph, subject))
            start, spent = forced.logits, len(forced.features)

        @cache
        def candidates() -> tuple[LinkEdits, bool]:
            return self.dispatcher.link_edits(request, subject, limits, objective)

        def choices() -> Choices:
            links, complete = candidates()
            return Choices(links.keys, complete, self.dispatcher.host.viewers[name].link_view(subject, links))

        def finish(chosen: np.ndarray, *, with_features: bool = False, minimal: bool = False) -> Result:
            links = candidates()[0][chosen] if len(chosen) else NO_LINKS
            method = explainer.feature_method if with_features else None
            result = self._after_links(request, objective, original, links, method)
            if len(links) and not method and not self.budget.out_of_time():
                with interrupting_at(inf):
                    if not problem.choices.view.agrees(chosen, torch.tensor(result.logits)):
                        raise Unconfirmed
            single = len(links) + len(result.features) <= 1
            return result._replace(minimal=result.met and (minimal or single))

        problem: LinkProblem[Result] = LinkProblem(
            objective,
            torch.tensor(start),
            limits.most(spent),
            self.budget,
            choices,
            self.dispatcher.parts.classifiers[name].trainable,
            finish,
        )
        with full_precision(problem.start.device), torch.no_grad():
            return explainer.search_links(problem)

    def _after_links(
        self,
        request: Request,
        objective: Objective,
        original: list[float],
        links: LinkEdits,
        method: Explainer | None,
    ) -> Result:
        """Edit `links`, let any `method` change features too, and set the result beside the `original`."""
        goal = request.goal._replace(target=int(objective.target))
        subject = request.subject
        bounds = request.bounds
        if len(links):
            # The margin to reach comes from the node as it was, and not from where the links have taken it.
            goal = goal._replace(w=1.0, min_margin=float(objective.margin))
            subject, bounds = subject.edited(Edit(links=links)), bounds and bounds.spending(len(links))
        variant = replace(
            request, subject=subject, explainer=method, goal=goal, bounds=bounds, link_limits=None
        )
        result = self.run(variant) if method else self._stay(variant)
        if method and not len(links):
            return result
        slack = float(objective.slack(torch.tensor([[result.logits]])))
        return result._replace(
            slack=slack, original_logits=original, links=links, effort=result.effort + len(links)
        )
