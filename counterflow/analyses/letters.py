"""Finding the answer that a letter gives, and writing that letter."""

import math

from counterflow.analyses.letter_wording import LetterWording
from counterflow.answers import Explanation
from counterflow.engine.engine import Engine, Unfinished
from counterflow.errors import InvalidRequestError
from counterflow.graphs.edit import NO_LINKS
from counterflow.graphs.link_changes import link_edits
from counterflow.methods.search.budget import Budget
from counterflow.profile import NO_PROFILE
from counterflow.queries import BOTH, ClassifyQuery, CounterfactualQuery, Proposal
from counterflow.render.letters import LetterTemplate

_USUAL_SURVIVAL = 0.9
_LEVELS = 20
"""A lower chance that is asked for is a multiple of one in this many."""
_MOST_SEARCHES = 3
_NO_EXTRAS = {"alternatives": 0, "examples": 0, "reasons": False, "sentences": False, "wording": False}


class LetterSearch:
    """The queries that lead to one letter's answer. Its user runs them, so a server can schedule each.

    Where no `min_survival` is declared, the plain answer comes first, so that there is one whatever the
    deadline. Then comes one at 0.9, and if that fails, one at the chance that the failed attempt reached.

    Attributes:
        pending: The query to answer next, or None once the search is over.
        answer: The best answer so far, with its reasons. It is set by the first `take`.
    """

    answer: Explanation

    def __init__(self, engine: Engine, query: CounterfactualQuery) -> None:
        check_for_letter(engine, query)
        self._query = query = query.model_copy(update=_NO_EXTRAS)
        self._searches, self._level = 0, _sturdiest_level(engine, query)
        # The chance is reached by its own margin, so the plain answer goes no further than it must.
        first = {"reasons": _has_reasons(engine), "w": query.w or (1.0 if self._level else None)}
        self.pending: CounterfactualQuery | None = query.model_copy(update=first)
        self._desired = (engine.parts.guidance.profile or NO_PROFILE).desired

    def take(self, answer: Explanation) -> None:
        """Take the answer to `pending`, and decide what to ask next."""
        self._searches, self.pending = self._searches + 1, None
        if self._searches == 1:
            self.answer = answer
            if answer.status != "found" or answer.original.predicted_class in (
                answer.target_class,
                self._desired,
            ):
                return
        elif answer.valid:
            self.answer = answer.model_copy(update={"reasons": self.answer.reasons})
            return
        else:
            self._level = _level_below(answer.summary.survival or 0.0)
        sturdier = self._level > (self.answer.summary.survival or 0.0)
        if sturdier and answer.status != "deadline" and self._searches < _MOST_SEARCHES:
            self.pending = self._query.model_copy(update={"min_survival": self._level})


def check_for_letter(engine: Engine, query: CounterfactualQuery) -> None:
    """Refuse a letter that would have to guess whose decision it tells, or which one the person wants."""
    others = (query.constraints and query.constraints.nodes) or (
        query.proposal and query.proposal.other_features
    )
    if engine.parts.subject != "node" or (others and others != "own"):
        raise InvalidRequestError(
            "A letter advises one node on its own features and links, and on nothing else."
        )
    if query.classifier == BOTH:
        raise InvalidRequestError("A letter tells one classifier's decision. Name 'flow' or 'gcn'.")
    if query.target_class is None and engine.parts.task.desired is None and engine.parts.task.kind != "value":
        raise InvalidRequestError(
            "A letter needs the decision that the person wants, and the model has no desired class. Give "
            "'target_class' (--to-class for `report`, --target for `explain`), or declare one with --desired."
        )


def standing(engine: Engine, query: CounterfactualQuery) -> CounterfactualQuery:
    """Make the query for the decision and its reasons alone, with no search and no constraints."""
    unsearched = {"proposal": Proposal(), "constraints": None, "sturdy_within": None, "min_survival": 0.0}
    return query.model_copy(update=_NO_EXTRAS | unsearched | {"reasons": _has_reasons(engine)})


def letter(engine: Engine, query: CounterfactualQuery, answer: Explanation, template: LetterTemplate) -> str:
    """Write the letter for an answer to `query`. It finds the reasons if the answer has none."""
    check_for_letter(engine, query)
    if answer.reasons is None and _has_reasons(engine):
        now = engine.finish(
            Unfinished(engine.parser.parse(standing(engine, query))), Budget(), diagnose=False
        )
        answer = answer.model_copy(update={"reasons": now.reasons})
    given = NO_LINKS
    if query.link_changes:
        before = ClassifyQuery(**query.model_dump(include={"node_id", "draft", "features", "label"}))
        given = link_edits(
            "link_changes", query.link_changes, engine.parser.parse(before).subject, engine.parts.graph
        )
    return "".join(template.page(engine.name, [LetterWording(engine.parts).letter(query, answer, given)]))


def _has_reasons(engine: Engine) -> bool:
    return engine.parts.task.kind != "value"


def _sturdiest_level(engine: Engine, query: CounterfactualQuery) -> float:
    """Return the survival to ask for after the first answer, or 0 if that one is final."""
    declared = query.min_survival, (engine.parts.guidance.profile or NO_PROFILE).min_survival
    has_twins = engine.parser.classifier_of(query) in engine.parts.twins
    settled = query.proposal or query.sturdy_within or declared != (None, None)
    return _USUAL_SURVIVAL if has_twins and not settled else 0.0


def _level_below(survival: float) -> float:
    return math.floor(survival * _LEVELS) / _LEVELS
