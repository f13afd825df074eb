"""Wording an answer for the person whom it concerns: in a profile's terms, and naming nobody else."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal

import numpy as np

from counterflow.answers import Change, Explanation, Notice, Prediction
from counterflow.engine.terms import Terms
from counterflow.features import WORD_PREFIX
from counterflow.graphs.edit import ACTIONS, ADD, NO_LINKS, REMOVE, LinkEdits
from counterflow.models.parts import BundleParts
from counterflow.profile import NO_PROFILE
from counterflow.queries import CounterfactualQuery, LinkChange
from counterflow.render.letters import ChangeRow, Letter, ReasonRow
from counterflow.support.display import number, span

_NOT_GIVEN = "not given"
_ACTION_NAMES = {action: name for name, action in ACTIONS.items()}
_DONE_TO_LINKS = {"add": "added", "remove": "removed", "set": "altered"}
_FURTHER_DIGITS = 4
_UNNAMED = (
    "These are particular connections, and others may not have the same effect. "
    "This letter does not say which they are, because they involve others."
)
_WARNINGS = {
    "out_of_range": "A value used for {} is outside the range that the model was made for, so the result "
    "may be wrong.",
    "broken_rule": "Your details break a rule that involves {}. Please check them.",
    "no_links": "No connections were given for you, though most whom the model knows have some. "
    "The result may differ once they are given.",
    "no_known_words": "The model knows none of the words in your text, so the result does not depend on it.",
    "rescaled": "The model reads your details in proportion to each other, so a change to one of them "
    "rescales them all.",
}
_OTHER_WARNING = "There is a further reason to doubt this result. Please ask the sender about it."


class LetterWording:
    """Words one model's answers as letters."""

    def __init__(self, parts: BundleParts) -> None:
        self._graph, self._task, self._profile = parts.graph, parts.task, parts.guidance.profile or NO_PROFILE
        self._features = {feature.name: feature for feature in parts.graph.features}
        terms = Terms(parts)
        self._warnings = _WARNINGS | {"weak_model": terms.caveat}
        # Without a column to name, a bare number says as much as "class 1" would.
        self._classes = terms.classes if terms.label_column else self._profile.classes

    def is_favourable(self, answer: Explanation) -> bool:
        """Test whether the person has the desired decision or the one asked about, however narrowly."""
        now = answer.original
        if now.value is not None:
            low, high = _ends(answer)
            return low <= now.value <= high
        return now.predicted_class in (answer.target_class, self._profile.desired)

    def letter(self, query: CounterfactualQuery, answer: Explanation, given: LinkEdits = NO_LINKS) -> Letter:
        """Word the answer to `query`, whose `link_changes` come to the edits `given`."""
        now, favourable = answer.original, self.is_favourable(answer)
        if query.proposal is None:
            shown = answer.valid and not favourable
        else:
            shown = bool(answer.changes or answer.link_changes) or not favourable
        changes, links = (answer.changes, answer.link_changes) if shown else ([], [])
        steps = [change for change in changes if not self._profile.of(change.feature).formula]
        chance, outlook = self._outlook(answer) if shown else ("", "")
        advice = self._advice(answer, len(steps) + len(links)) if shown else ""
        reasons_intro, reasons = self._reasons(answer)
        connections = [f"{each} would be {done}." for each, done in _counted(links, answer.node_id)]
        about = "" if answer.label is None else f" for “{answer.label}”"
        return Letter(
            name=self._title(answer.node_id),
            reference=answer.node_id or "",
            model=answer.model,
            synthetic=self._graph.synthetic,
            supposed=list(self._supposed(query, answer, given)),
            subject=("decision" if now.value is None else "value") + about,
            decision=self._decision(now.predicted_class) if now.value is None else _amount(now.value, answer),
            wanted=self._wanted(answer),
            favourable=favourable,
            probability=self._probability(now, answer.target_class),
            basis=" ".join(self._basis(query, answer, favourable and not shown)),
            reasons_intro=reasons_intro,
            reasons=reasons,
            advice=advice if shown or favourable else self._failure(query, answer),
            changes=[self._row(change) for change in steps],
            connections=[*connections, _UNNAMED] if links else [],
            consequences=[
                self._consequence(each) for each in changes if self._profile.of(each.feature).formula
            ],
            chance=chance,
            outlook=outlook,
            notes=list(self._notes(query, answer, shown or not favourable)),
            warnings=list(dict.fromkeys(self._warning(w) for w in answer.warnings if w.code != "assumed")),
        )

    def _supposed(self, query: CounterfactualQuery, answer: Explanation, given: LinkEdits) -> Iterator[str]:
        if query.text is not None:
            yield "This letter supposes a revised text."
        if query.draft and query.draft.typical:
            yield "This letter supposes a typical value for whatever was not given."
        if query.features:
            blank = answer.assumed_features or {}
            values = (
                f"{self._feature(name)}: {self._value(name, None if name in blank else value)}"
                for name, value in query.features.items()
            )
            yield f"This letter supposes these values. {'; '.join(values)}."
        for each, done in _counted(list(self._net(given)), answer.node_id):
            yield f"This letter supposes {each} to be {done}."

    def _net(self, edits: LinkEdits) -> Iterator[LinkChange]:
        """Name net link edits. A link that is removed and then added again counts as altered."""
        graph = self._graph
        again = np.intersect1d(edits.keys[edits.actions == ADD], edits.keys[edits.actions == REMOVE])
        for (*ends, action, kind, _), twice in zip(
            edits.table.tolist(), np.isin(edits.keys, again), strict=True
        ):
            if not (twice and action == REMOVE):
                source, target = (graph.id_of(node) if node < graph.size else None for node in ends)
                yield LinkChange.model_construct(
                    source=source,
                    target=target,
                    action="set" if twice else _ACTION_NAMES[action],
                    type=graph.link_types[kind].name,
                    directed=graph.link_types[kind].directed,
                )

    def _basis(self, query: CounterfactualQuery, answer: Explanation, settled: bool) -> Iterator[str]:
        """Say how the decision was reached, and if it is `settled`, that there is nothing to do."""
        now, target, threshold = answer.original, answer.target_class, self._task.threshold
        if target is None:
            yield f"The value asked about is {self._wanted(answer)}."
        else:
            yield f"It gives “{self._wanted(answer)}” a probability of {self._probability(now, target)}."
        if threshold is not None:
            gated = self._decision(self._graph.classes[self._task.gated])
            yield f"It decides “{gated}” at a probability of {_exact(threshold)} or more, and never below."
        if settled:
            yield "Nothing needs to change for this result."
            least = query.min_probability or 0
            if (
                target is not None
                and now.predicted_class == target
                and (now.probabilities or {})[target] < least
            ):
                yield f"The probability is below the {_exact(least)} asked about, which does not alter it."

    def _reasons(self, answer: Explanation) -> tuple[str, list[ReasonRow]]:
        goal = self._profile.desired or answer.target_class
        if answer.reasons is None or answer.original.predicted_class == goal:
            return "", []
        if not answer.reasons:
            return "None of your details can be singled out as a main reason.", []
        rows = [
            ReasonRow(
                self._feature(each.feature),
                self._value(each.feature, each.value),
                self._value(each.feature, each.typical, each.value),
            )
            for each in answer.reasons
        ]
        which, wanted = "this" if len(rows) == 1 else "these", self._decision(goal)
        intro = (
            f"Of the details that can be given as reasons, {which} counted most against “{wanted}”. "
            "“Typical” means usual among those who get that result."
        )
        return intro, rows

    def _advice(self, answer: Explanation, steps: int) -> str:
        """Say what the model makes of an answer's changes, whether or not they are enough."""
        lead = "With all of these changes, and no others" if steps > 1 else "With this change, and no other"
        if not steps:
            lead = "With what follows worked out afresh" if answer.changes else "With no change"
        after, wanted = answer.counterfactual, self._wanted(answer)
        if after.value is not None:
            low, high = _ends(answer)
            verdict = "" if low <= after.value <= high else "not "
            return f"{lead}, the model would give {_amount(after.value, answer)}, which is {verdict}{wanted}."
        probability = self._probability(after, answer.target_class)
        if after.predicted_class != answer.target_class:
            return f"{lead}, the model would not decide “{wanted}”. Its probability would be {probability}."
        doubt = "" if answer.valid else " That is less sure than was asked for."
        return f"{lead}, the model would decide “{wanted}”, with a probability of {probability}.{doubt}"

    def _failure(self, query: CounterfactualQuery, answer: Explanation) -> str:
        wanted = self._wanted(answer)
        aim = f"give a value of {wanted}" if answer.target_class is None else f"decide “{wanted}”"
        least = self._profile.min_survival if query.min_survival is None else query.min_survival
        return (
            f"No allowed change was found{' in time' * (answer.status == 'deadline')} that would make the "
            f"model {aim}{' surely enough' if query.min_probability or least else ''}."
        )

    def _outlook(self, answer: Explanation) -> tuple[str, str]:
        """Return the chance that the changes outlast a retraining, alone and in a sentence."""
        if (survival := answer.summary.survival) is None:
            unknown = "Whether this would still hold once the model is trained again was not measured."
            return "", unknown if answer.valid else ""
        chance = _rounded_down(survival)
        return (
            chance,
            f"If the model is trained again, the estimated chance that this still holds is {chance}.",
        )

    def _notes(self, query: CounterfactualQuery, answer: Explanation, advised: bool) -> Iterator[str]:
        changed = {change.feature for change in answer.changes}
        locked = query.constraints.immutable if query.constraints and advised else ()
        if left := [self._feature(name) for name in locked if name not in changed]:
            yield f"Left as they are, on request: {'; '.join(left)}."
        if blank := answer.assumed_features:
            yield f"Not given: {'; '.join(map(self._feature, blank))}."

    def _warning(self, notice: Notice) -> str:
        detail = f"“{self._feature(notice.feature)}”" if notice.feature else "one of your details"
        return self._warnings.get(notice.code, _OTHER_WARNING).format(detail)

    def _row(self, change: Change) -> ChangeRow:
        name, before = change.feature, change.before
        return ChangeRow(
            self._feature(name), self._value(name, before), self._value(name, change.after, before)
        )

    def _consequence(self, change: Change) -> str:
        name = change.feature
        said = f"“{self._feature(name)}” follows from your other details, so it is not a step to take."
        if change.before is None:  # Its new value may rest on a stand-in too.
            return f"{said} It would change as well."
        before, after = (self._roughly(name, float(value)) for value in (change.before, change.after))
        return f"{said} It would go from {before} to {after}."

    def _roughly(self, name: str, value: float) -> str:
        short = round(value, 2) if abs(value) >= 1 else float(f"{value:.3g}")
        return "about " * (not math.isclose(short, value)) + self._value(name, short)

    def _title(self, node_id: str | None) -> str:
        titles = self._graph.titles
        return "" if node_id is None or not titles else titles[self._graph.rows[node_id]] or ""

    def _decision(self, name: str | None) -> str:
        return self._classes.get(str(name), str(name))

    def _wanted(self, answer: Explanation) -> str:
        return span(*_ends(answer)) if answer.target_class is None else self._decision(answer.target_class)

    def _probability(self, prediction: Prediction, name: str | None) -> str:
        """Write a class's probability, on the same side of any threshold as the decision is."""
        if name is None or prediction.probabilities is None:
            return ""
        share, threshold = prediction.probabilities[name], self._task.threshold
        if threshold is None or name != self._graph.classes[self._task.gated]:
            return _rounded_down(share)
        if prediction.predicted_class == name:  # The model allows for the rounding of float32.
            share = max(share, threshold)
        decimals = len(_exact(threshold).rstrip("%").partition(".")[2])
        # A probability just above the threshold gets the digits that tell the two apart.
        digits = range(decimals, decimals + _FURTHER_DIGITS + 1) if share > threshold else ()
        apart = (n for n in digits if _rounded_down(share, n) != _rounded_down(threshold, n))
        return _rounded_down(share, next(apart, decimals))

    def _feature(self, name: str) -> str:
        plain = f"The word “{name.removeprefix(WORD_PREFIX)}”" if self._features[name].word else name
        return self._profile.of(name).label or plain

    def _value(self, name: str, value: float | str | None, beside: float | str | None = None) -> str:
        """Write a feature's value. A word's weight means something only `beside` another."""
        feature, unit = self._features[name], self._profile.of(name).unit
        if value is None:
            return _NOT_GIVEN
        if isinstance(value, str) or feature.categories:
            return number(value)
        if feature.word and feature.kind == "count" and value:
            return "used once" if value == 1 else f"used {number(value)} times"
        if feature.word and value and beside:
            return "used more" if value > float(beside) else "used less"
        if feature.word:
            return "used" if value else "not used"
        if feature.kind == "binary":
            return "yes" if value else "no"
        return f"{_grouped(value)} {unit}" if unit else _grouped(value)


def _counted(links: Sequence[LinkChange], own: str | None) -> Iterator[tuple[str, str]]:
    """Count link edits by their sort. Yield such as "2 connections from you", with what is done to them."""

    def sort(link: LinkChange) -> tuple[str, str]:
        if own not in (link.source, link.target):
            whose = "between others"
        else:
            whose = ("from you" if link.source == own else "to you") if link.directed else "of yours"
        return whose + ("" if link.type is None else f" (of the kind “{link.type}”)"), link.action

    for (words, action), count in Counter(map(sort, links)).items():
        yield f"{count} connection{'s' * (count > 1)} {words}", _DONE_TO_LINKS[action]


def _ends(answer: Explanation) -> tuple[float, float]:
    low, high = answer.min_value, answer.max_value
    return -math.inf if low is None else low, math.inf if high is None else high


def _amount(value: float, answer: Explanation) -> str:
    """Write a model's value in few digits, but never rounded into or out of the range asked for."""
    low, high = _ends(answer)
    roundings = (float(f"{value:.{digits}g}") for digits in range(4, 18))
    shown = next(each for each in roundings if (low <= each <= high) == (low <= value <= high))
    return f"{shown:z{',' * (abs(shown) >= 10_000)}.15g}"


def _exact(share: float) -> str:
    return f"{Decimal(str(share)):%}"


def _rounded_down(share: float, decimals: int = 0) -> str:
    """Write a chance as a percentage: rounded down, and never as impossible or certain."""
    whole = 100 * 10**decimals
    parts = math.floor(Decimal(str(share)) * whole)
    side = "under " if parts < 1 else "over " if parts >= whole else ""
    return f"{side}{100 * min(max(parts, 1), whole - 1) / whole:.{decimals}f}%"


def _grouped(value: float) -> str:
    # A number of four digits may be a year, which takes no comma.
    return number(value) if abs(value) < 10_000 else f"{round(value, 4):,.15g}"
