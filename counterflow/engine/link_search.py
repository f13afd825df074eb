"""Putting a query to a method that edits links."""

from dataclasses import replace
from math import inf
from typing import TYPE_CHECKING, cast

import numpy as np
import torch

from counterflow.engine.batch import as_batch
from counterflow.engine.parse import ParsedQuery
from counterflow.engine.result import Result
from counterflow.engine.unmoved import is_forced, unmoved
from counterflow.fast.layout import IMPOSSIBLE
from counterflow.graphs.links import Situation
from counterflow.methods.base import Explainer, LinkExplainer
from counterflow.methods.search.link_candidates import Favour, LinkLimits
from counterflow.methods.search.link_problem import Choices, LinkProblem
from counterflow.methods.search.objective import NARROW_MARGIN, Objective
from counterflow.methods.stay import STAY
from counterflow.models.base import LinkView
from counterflow.support.interruption import interrupting_at
from counterflow.support.precision import full_precision

if TYPE_CHECKING:
    from counterflow.engine.search import Searches

USUAL_LINKS, MOST_LINKS = 16, 64
"""The most links that an answer changes: without `max_changes`, and whatever that says."""


class LinkSearch:
    def __init__(self, query: ParsedQuery, searches: "Searches") -> None:
        self._query, self._searches, self._dispatcher = query, searches, searches.dispatcher
        self._limits = query.link_limits or LinkLimits()
        self._logits = self._dispatcher.parts.logits[query.classifier].numpy()
        self._situation = query.situation or Situation(query.node, query.row_in(self._dispatcher.parts.graph))
        if query.row is None:
            self._original = torch.tensor(self._logits[query.node])
        else:
            self._original = torch.from_numpy(
                self._dispatcher.classify(as_batch([query], searches.situated))[0][0]
            )
        self._goal = Objective.of(
            self._original[None],
            torch.tensor([query.target]),
            torch.tensor([query.w or 1.0]),
            torch.zeros(1),
            torch.tensor([query.min_probability], dtype=torch.float64) if query.min_probability else None,
            NARROW_MARGIN,
        )
        self._target = int(self._goal.target)
        self._forced: Result | None = None
        self._view: LinkView | None = None

    def run(self) -> Result:
        query, start, moved, self._view = self._query, self._original, self._situation, None
        if is_forced(query, self._dispatcher):
            self._forced = forced = self._searches.run(self._variant(STAY))
            if forced.start == IMPOSSIBLE:
                return forced
            start = torch.tensor(forced.logits)
            moved = moved._replace(row=forced.applied(moved.row, self._dispatcher.parts.graph.features))
        allowed = self._limits.max_changes
        most = (
            USUAL_LINKS
            if allowed is None
            else min(allowed - len(self._forced.features if self._forced else ()), MOST_LINKS)
        )
        problem = LinkProblem(
            self._goal, start, most, self._searches.budget, lambda: self._choices(moved), self._finish
        )
        with full_precision(start.device), torch.no_grad():
            result = cast(LinkExplainer, query.explainer).search_links(problem)
        return self.run() if self._view and self._view.outdated else result

    def _choices(self, situation: Situation) -> Choices:
        name, bound = self._query.classifier, self._dispatcher.host.bound
        edits, complete = self._dispatcher.link_chooser.edits(
            situation,
            self._limits,
            bound.classifiers[name].hops,
            Favour(self._logits, self._target, int(self._goal.rival)),
        )
        self._view = bound.link_view(name, situation, edits)
        return Choices(edits, complete, self._view)

    def _variant(self, explainer: Explainer) -> ParsedQuery:
        return replace(self._query, explainer=explainer, target=self._target, link_limits=None)

    def _finish(self, edits: np.ndarray, explainer: Explainer | None, minimal: bool) -> Result:
        variant = self._variant(explainer or STAY)
        if not len(edits):
            if explainer:
                result = self._searches.run(variant)
            else:
                result = self._forced or self._scored(self._as_it_is(variant, self._searches))
        else:
            bounds, allowed = variant.bounds, self._limits.max_changes
            if bounds is not None and allowed is not None:
                bounds = bounds._replace(max_changes=allowed - len(edits))
            # The margin to reach comes from the node as it was, and not from where the links have taken it.
            margin, situation = float(self._goal.margin), self._situation.edited(edits)
            variant = replace(variant.placed(situation), bounds=bounds, w=1.0, least_margin=margin)
            searches = self._searches.elsewhere(variant)
            result = self._scored(
                searches.run(variant) if explainer or self._forced else self._as_it_is(variant, searches)
            )
            # The miss may be the view's fault, which the kernel finds out.
            missed = not (result.met or explainer or searches.budget.ran_out)
            if missed and self._view and self._view.fallible:
                result = self._scored(searches.run(variant))
        single = len(edits) + len(result.features) <= 1
        return result._replace(
            links=edits, effort=result.effort + len(edits), minimal=result.met and (minimal or single)
        )

    def _scored(self, result: Result) -> Result:
        slack = float(self._goal.slack(torch.tensor([[result.logits]])))
        return result._replace(slack=slack, original_logits=self._original.tolist())

    def _as_it_is(self, variant: ParsedQuery, searches: "Searches") -> Result:
        """Edited links are judged by the very pass that `/classify` would make."""
        logits, situated = self._original.tolist(), searches.situated
        searches.budget.passes += 1
        with interrupting_at(inf):
            if searches is not self._searches:
                logits = self._dispatcher.classify(as_batch([variant], situated))[0][0].tolist()
            return unmoved(variant, logits, self._dispatcher, situated, searches.budget.passes)
