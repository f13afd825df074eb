"""Wording a reply for people: in the profile's terms, and without the names of a request's fields."""

import math
from collections import Counter
from collections.abc import Iterator

from counterflow.answers import Change, Classification, Explanation, Notice, Reply, Wording
from counterflow.engine.levels import LEVELS
from counterflow.engine.notices import place_of
from counterflow.engine.request import Request
from counterflow.engine.terms import Terms
from counterflow.features import first_columns
from counterflow.models.parts import BundleParts
from counterflow.support.display import number

_VERDICTS = {
    "found": "Checked on the model",
    "already_target": "Target reached",
    "not_found": "No answer found",
    "deadline": "Out of time",
}
_KINDS = ("add {} word", "drop {} word", "change {} value", "add {} link", "remove {} link", "alter {} link")
_ADD_WORD, _DROP_WORD, _CHANGE_VALUE = _KINDS[:3]
_LINK_KINDS = dict(zip(("add", "remove", "set"), _KINDS[3:], strict=True))
_STURDINESS = ((0.9, "Sturdy"), (0.7, "Fairly sturdy"), (0.0, "Fragile"))
_NEAR_W = 0.05


class ReplyWording:
    """Words one model's replies. It reads the verdict from the reply, and decides nothing itself."""

    def __init__(self, parts: BundleParts, terms: Terms) -> None:
        self._parts, self._terms, self._guidance = parts, terms, parts.guidance
        self._first = first_columns(parts.graph.features)
        self._words = {feature.name for feature in parts.graph.features if feature.word}

    def of_classification(self, reply: Classification) -> Wording:
        said = (
            number(reply.value)
            if reply.predicted_class is None
            else self._class(reply.predicted_class, reply)
        )
        return Wording(headline=f"The model says {said}", warnings=list(self._warnings(reply)))

    def of_explanation(self, reply: Explanation, request: Request, cause: str | None) -> Wording:
        """Word an answer. `cause` says in plain words why it is not valid, or not finished."""
        unsearched = not (reply.valid or request.goal.searched)
        return Wording(
            verdict="Not enough" if unsearched else _VERDICTS[reply.status],
            headline=self._headline(reply, request.goal.searched),
            outlook=_outlook(reply) if reply.valid else _shortfall(reply, cause),
            plausibility=self._plausibility(reply),
            notes=[*([cause] if cause and reply.valid else []), *_notes(reply, request)],
            warnings=list(self._warnings(reply)),
        )

    def _headline(self, reply: Explanation, searched: bool) -> str:
        (verb, goal), edits = self._goal(reply), self._edits(reply)
        had, reached = (_has_goal(reply, before) for before in (True, False))
        already = f"The model already {verb}s {goal}"
        if reply.status == "already_target":
            return already
        if reply.valid:
            return (
                f"{already}. {edits} to make that surer" if had else f"{edits}, and the model {verb}s {goal}"
            )
        surely = " surely enough" * reached
        if not searched:
            return f"{edits}, and the model does not {verb} {goal}{surely}"
        if had:
            return f"{already}, but nothing was found that makes that as sure as was asked"
        return f"Nothing was found that makes the model {verb} {goal}{surely}"

    def _goal(self, reply: Explanation) -> tuple[str, str]:
        """Return what the model is to do, such as ("say", "accept") or ("rank", "it in the top 5")."""
        if reply.target_class is not None:
            return "say", self._class(reply.target_class, reply)
        if reply.min_rank and reply.max_rank:
            return "rank", f"it from {reply.min_rank:,} to {reply.max_rank:,}"
        if reply.min_rank or reply.max_rank:
            top = reply.max_rank or (reply.min_rank or 0) - 1
            return "rank", f"it {'in' if reply.max_rank else 'outside'} the top {top:,}"
        low, high = number(reply.min_value), number(reply.max_value)
        if low and high:
            return "say", f"between {low} and {high}"
        return "say", f"at least {low}" if low else f"at most {high}"

    def _class(self, name: str, reply: Reply) -> str:
        if reply.label is None or self._parts.task.kind != "labels":
            return self._terms.classes[name]
        return f"{'label ' * reply.label.isdigit()}{reply.label}: {self._terms.classes[name]}"

    def _edits(self, reply: Explanation) -> str:
        """Count an answer's steps, as in "Add 2 words and drop 1 word". What a formula works out is none."""
        steps = [change for change in reply.changes if not self._guidance.of(change.feature).formula]
        counts = Counter(map(self._kind, steps or reply.changes))
        counts.update(_LINK_KINDS[edit.action] for edit in reply.link_changes)
        parts = [kind.format(f"{n:,}") + "s" * (n > 1) for kind in _KINDS if (n := counts[kind])]
        return _listed(parts).capitalize() or "Change nothing"

    def _kind(self, change: Change) -> str:
        if change.feature not in self._words or 0 not in (change.before, change.after):
            return _CHANGE_VALUE
        return _DROP_WORD if change.after == 0 else _ADD_WORD

    def _plausibility(self, reply: Explanation) -> str:
        if reply.status != "found" or reply.summary.plausibility is None or reply.target_class is None:
            return ""
        share = math.floor(100 * reply.summary.plausibility + 0.5)
        extremes = {0: "less typical than nearly all", 100: "more typical than nearly all"}
        rank = extremes.get(share, f"more typical than {share}% of")
        return f"The result looks {rank} “{self._class(reply.target_class, reply)}” {self._terms.plural}."

    def _warnings(self, reply: Reply) -> Iterator[Notice]:
        """Yield each warning in plain words, once for each feature that it is about."""
        terms = self._terms
        for notice in reply.warnings:
            code, name, place = notice.code, notice.feature, place_of(notice)
            if code == "weak_model":
                yield Notice(code, None, terms.caveat)
            elif name is None:
                unlinked = f"The draft has no links, while nearly all {terms.plural} do. They may matter."
                yield Notice(code, None, unlinked) if code == "no_links" else notice
            elif code == "assumed":
                assumed = terms.value(name, (reply.assumed_features or {})[name])
                yield Notice(code, name, f"Not given, so the model assumed: {assumed}")
            elif code == "out_of_range":
                known = f"the range that the model was made for, {self._range(name)}"
                text = f"{place}“{terms.feature(name)}” is outside {known}. It is guessing here."
                yield Notice(code, name, text)
            else:
                rules = (rule.flags for rule in self._guidance.rules if f": {rule}." in notice.detail)
                names = next(rules, [name])
                listed = _listed([f"“{terms.feature(each)}”" for each in names])
                text = f"{place}The values break a rule that involves {listed}. Check them."
                yield from (Notice(code, each, text) for each in names)

    def _range(self, name: str) -> str:
        """Write the values of a number that were seen in training, and that the profile allows."""
        scales, own, column = self._parts.scales, self._guidance.of(name), self._first[name]
        ends = max(float(scales.low[column]), own.floor), min(float(scales.high[column]), own.ceiling)
        return " to ".join(self._terms.value(name, end) for end in ends)


def _has_goal(reply: Explanation, before: bool) -> bool:
    """Test whether the subject has the class, value or rank that was asked for, however narrowly."""
    said = reply.original if before else reply.counterfactual
    if reply.target_class is not None:
        return said.predicted_class == reply.target_class
    if said.rank is not None and (reply.min_rank or reply.max_rank):
        return (reply.min_rank or 1) <= said.rank <= (reply.max_rank or math.inf)
    value, low, high = said.value or 0.0, reply.min_value, reply.max_value
    return (low is None or low <= value) and (high is None or value <= high)


def _outlook(reply: Explanation) -> str:
    if (chance := reply.summary.survival) is None:
        return "How well this survives a retraining was not measured."
    word = next(word for least, word in _STURDINESS if _in_100(chance) >= 100 * least)
    times = f"about {_in_100(chance)} times in 100"
    return f"{word}: if the model were trained again, this would still hold {times}."


def _shortfall(reply: Explanation, cause: str | None) -> str:
    chance, asked = reply.summary.survival, reply.min_survival
    if chance is None or asked is None or _in_100(chance) >= 100 * asked:
        return cause or ""
    return f"Its chance of surviving a retraining is {_in_100(chance)}%, and {100 * asked:g}% was asked for."


def _notes(reply: Explanation, request: Request) -> Iterator[str]:
    if reply.valid and reply.w and reply.w_achieved is not None and reply.w_achieved < reply.w - _NEAR_W:
        reached = math.floor(10 * reply.w_achieved + 1e-9) / 10
        yield f"It falls short of the safety margin: {reached:.1f}, of the {reply.w:g} asked for."
    if not reply.valid and request.goal.searched and (reply.changes or reply.link_changes):
        yield "The changes that are listed are the best attempt, and are not enough."
    if (most := request.sturdy_within) and reply.status == "found":
        limit = f"{most:,} change{'s' * (most > 1)}"
        if len(reply.changes) + len(reply.link_changes) > most:
            yield f"Even this answer, which goes no further than was asked, takes more than {limit}."
        elif missed := [level for level in LEVELS[:-1] if level > (reply.summary.survival or 0)]:
            # Only whole levels are tried, so an answer that is a little sturdier may well exist.
            yield f"No answer that would hold {_in_100(missed[0])} times in 100 was found within {limit}."
    if count := len(reply.assumed_features or ()):
        blanks = "1 value was" if count == 1 else f"{count:,} values were"
        yield f"{blanks} not given, so the answer rests on what the model assumed."


def _in_100(chance: float) -> int:
    """Round a chance down to a whole percentage."""
    return math.floor(100 * chance + 1e-9)


def _listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
