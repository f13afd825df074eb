"""What a node model finds over many nodes: an audit of groups, and a recheck of saved answers."""

import datetime
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from pydantic import BaseModel, Field

from counterflow.answers import Notice
from counterflow.errors import InvalidRequestError, quote
from counterflow.profile import NO_PROFILE, Profile
from counterflow.render.terminal import as_text
from counterflow.support.display import number

__all__ = ["Action", "ActionChange", "Audit", "Estimate", "Gap", "Group", "Proxy", "Recheck"]

MAX_AUDITED = 100_000
"""The nodes that an audit takes by default, and the most that a server takes."""
SMALL_GROUP = 30
NOT_KNOWN = "not known"
"""The group of the nodes that have no value."""

_LISTED = 20
_SWITCHES = {"flag": ("no", "yes"), "word": ("drop the word", "use the word")}


def read_bands(bands: str | Sequence[float] | None) -> list[float]:
    """Check the values at which a number is cut into groups. As text, commas separate them."""
    given = bands.split(",") if isinstance(bands, str) else () if bands is None else bands
    try:
        cuts = list(map(float, given))
        if all(map(math.isfinite, cuts)) and all(low < high for low, high in pairwise(cuts)):
            return cuts
    except (TypeError, ValueError):
        pass
    raise InvalidRequestError(f"'bands' must be rising numbers, such as 25,40,60, and not {quote(bands)}.")


class Estimate(BaseModel):
    """A figure with its 95% interval. An end is null where too few nodes bound it."""

    value: float
    low: float | None
    high: float | None


class Group(BaseModel):
    value: str = Field(
        description=f"A category, a number, a range, or '{NOT_KNOWN}'. In an intersection, ' & ' joins them."
    )
    name: str = Field(default="", description="The same for people: Yes or No, or with the profile's unit.")
    low: float | None = Field(description="The least value in the group. Null unless it is of one number.")
    high: float | None
    small: bool = Field(description=f"It has fewer than {SMALL_GROUP} nodes. It is tested like any other.")
    nodes: int
    refused: int = Field(description="Nodes that do not get the target.")
    approval_ratio: float | None = Field(
        description="Its share of nodes that get the target, over the `reference` group's. Null if none does."
    )
    labelled: int
    label_refused: int = Field(description="Labelled nodes whose label is not the target.")
    with_recourse: int = Field(description="Refused nodes that have a valid answer.")
    median_effort: float | None = Field(description="Of those answers.")
    flipped: int = Field(description="Nodes whose decision changes if only their group's feature does.")
    flipped_to_target: int = Field(description="Those of them that are refused now.")
    estimates: dict[str, Estimate] = Field(
        description="The shares `refused`, `label_refused` and `with_recourse`, `median_effort` and "
        "`approval_ratio`. One that rests on no node is left out."
    )


class Gap(BaseModel):
    measure: str = Field(description="A key of a group's `estimates`.")
    highest: str = Field(description="That group's `value`.")
    lowest: str
    difference: float
    p_value: float = Field(description="Of no difference between any groups, adjusted for all the gaps.")
    p_if_independent: float = Field(description="What that would be, if links made no nodes alike.")
    could_be_chance: bool
    standing_out: list[str] = Field(description="The groups that differ from the rest, the clearest first.")
    design_effect: float = Field(
        description="How many nodes tell as much as one independent node, in the group that differs most."
    )
    detail: str


class Proxy(BaseModel):
    feature: str
    strength: float = Field(description="Cramér's V with the group, from 0 to 1.")
    accuracy: float = Field(description="The share of nodes whose group it gives by itself.")
    baseline: float = Field(description="The share of the largest group.")


class ActionChange(BaseModel):
    feature: str
    kind: str = Field(description="'number', 'flag', 'word' or 'category'.")
    after: float | str
    direction: str | None = Field(
        description="'up' is to at least `after`, and 'down' to at most. Null for a category."
    )


class Action(BaseModel):
    """The same advice for many nodes. Each follows it as far as the rules and constraints allow."""

    changes: list[ActionChange]
    served: int = Field(description="Refused nodes to whom it gives recourse, and no earlier one does.")
    served_by_group: dict[str, int]
    median_effort: float


class Audit(BaseModel):
    model: str
    date: datetime.date = Field(description="When the audit was made, in UTC.")
    synthetic: bool = Field(description="The data was generated.")
    classifier: str
    method: str
    by: str = Field(description="The `columns`, joined by commas.")
    columns: list[str] = Field(description="The features, or columns of `groups`, that make the groups.")
    swapped: list[str] = Field(description="Those that were changed, one at a time, to count `flipped`.")
    unknown_ids: int = Field(description="Ids in `groups` that are no node of the model, and were ignored.")
    label: str | None = Field(default=None, description="Which of several labels is meant.")
    to_class: str
    threshold: float | None = Field(
        description="The model gives `threshold_class` from this probability. Null: the likeliest class."
    )
    threshold_class: str | None
    min_probability: float | None = Field(description="The request's. A node below it counts as refused too.")
    min_survival: float | None = Field(
        description="What recourse must reach: the request's or the profile's."
    )
    constraints: dict[str, Any] = Field(description="The request's, which recourse obeys.")
    test: str
    adjustment: str = Field(description="For making several tests.")
    significance: float = Field(description="A gap could be chance unless its `p_value` is below this.")
    total: int = Field(description="The graph's nodes.")
    nodes: int = Field(description="Those audited: all, or else a fixed random sample. Counts are of these.")
    refused: int
    flipped: int = Field(description="Decisions that change when one of `swapped` alone does.")
    reference: str | None = Field(description="The group that approval ratios compare with.")
    groups: list[Group]
    gaps: list[Gap]
    proxies: list[Proxy] = Field(description="Features that stand in for the group, the strongest first.")
    actions: list[Action] = Field(description="At most three, the easiest first.")
    warnings: list[Notice] = []

    def __str__(self) -> str:
        return self.worded()

    def worded(self, profile: Profile | None = None) -> str:
        """Write it as text, in a profile's labels, units and names for the classes."""
        wording = AuditWording(self, profile or NO_PROFILE)
        return "\n\n".join(
            [
                as_text(*wording.heading(), *wording.warnings()),
                as_text(wording.groups(), wording.intervals()),
                as_text(*wording.gaps(), wording.method()),
                as_text(wording.flips(), *wording.proxies()),
                as_text(wording.coverage(), *(f"{n}. {a}" for n, a in enumerate(wording.actions(), 1))),
            ]
        )


class Recheck(BaseModel):
    model: str = Field(description="The version that the answers were put to.")
    checked: int = Field(description="Saved answers that were valid, and about a stored subject.")
    holding: int
    lapsed: list[str] = Field(
        description="The id of each that no longer holds, with `gone`. A pair is 'A → B'."
    )
    gone: list[str] = Field(description="Subjects that this version lacks.")
    reasons: dict[str, str] = Field(description="For each of `lapsed`, why.")
    skipped: int = Field(
        description="Saved answers that were not valid, or about a draft or an inline graph."
    )

    def __str__(self) -> str:
        rest = len(self.lapsed) - _LISTED
        return as_text(
            f"{self.holding:,} of {self.checked:,} answers still hold on {self.model}.",
            f"Skipped, as not valid or not about a stored subject: {self.skipped:,}." if self.skipped else "",
            f"Lapsed: {len(self.lapsed):,}, of which the subject has gone: {len(self.gone):,}."
            if self.lapsed
            else "",
            *(f"  {node}: {self.reasons[node]}" for node in self.lapsed[:_LISTED]),
            f"  And {rest:,} more, which the JSON lists." if rest > 0 else "",
        )


MEASURES = {
    "refused": "Refused by the model",
    "approval_ratio": "Approval ratio",
    "label_refused": "Refused by the labels",
    "with_recourse": "Refused who have recourse",
    "median_effort": "Median effort",
}


def figure(measure: str, value: float | None) -> str:
    if value is None:
        return "?"
    return f"{value:.2f}" if measure in ("median_effort", "approval_ratio") else f"{value:.1%}"


class AuditWording:
    """An audit's sentences, for the terminal and the page alike."""

    def __init__(self, audit: Audit, profile: Profile) -> None:
        self._audit, self._profile = audit, profile
        self.by = " & ".join(map(self._label, audit.columns))
        self.target = profile.classes.get(audit.to_class, audit.to_class)
        self.target += "" if audit.label is None else f" for “{audit.label}”"

    def heading(self) -> list[str]:
        audit = self._audit
        sample = f", a random sample of {audit.total:,}," if audit.nodes < audit.total else ""
        least = audit.min_probability
        sure = f" with the request's least probability, {number(least)}" if least else ""
        sturdy = f", at a survival of {number(audit.min_survival)} or more" * bool(audit.min_survival)
        within = ", within the request's constraints" * bool(audit.constraints)
        return [
            f"Audit of {audit.model} by {self.by}{', on synthetic data' if audit.synthetic else ''}.",
            f"Made on {audit.date}. {self._threshold()}",
            f"Of {audit.nodes:,} nodes{sample} the classifier '{audit.classifier}' refuses "
            f"{audit.refused:,}: it does not predict {self.target}{sure}. Recourse is by '{audit.method}'"
            f"{sturdy}{within}.",
        ]

    def warnings(self) -> list[str]:
        details = [notice.detail for notice in self._audit.warnings]
        if unknown := self._audit.unknown_ids:
            details.append(
                f"Ids among the groups that are no node of the model, and are ignored: {unknown:,}."
            )
        return [f"Warning: {detail}" for detail in details]

    def groups(self) -> list[list[str]]:
        def cell(group: Group, measure: str) -> str:
            if (found := group.estimates.get(measure)) is None:
                return ""
            if measure == "approval_ratio" and group.value == self._audit.reference:
                return "1 (reference)"
            value, low, high = (figure(measure, each) for each in (found.value, found.low, found.high))
            return f"{value} ({low}–{high})"

        swapped = bool(self._audit.swapped)
        return [
            [self.by, "Nodes", "Refused", *MEASURES.values(), *["Flipped"] * swapped],
            *(
                [
                    f"{group.name or group.value}{' *' if group.small else ''}",
                    f"{group.nodes:,}",
                    f"{group.refused:,}",
                    *(cell(group, measure) for measure in MEASURES),
                    *[f"{group.flipped:,}"] * swapped,
                ]
                for group in self._audit.groups
            ),
        ]

    def intervals(self) -> str:
        text = "Intervals are at 95%, and allow for links."
        for reference in (g.name or g.value for g in self._audit.groups if g.value == self._audit.reference):
            text += f" An approval ratio is a group's share of approvals over that of group {reference}."
        if any(group.small for group in self._audit.groups):
            text += f" * Under {SMALL_GROUP} nodes: only a large gap would show."
        return text

    def gaps(self) -> list[str]:
        return [gap.detail for gap in self._audit.gaps] or ["There is only one group, so nothing to compare."]

    def method(self) -> str:
        audit = self._audit
        return (
            f"Test: {audit.test}. Adjustment: {audit.adjustment}. "
            f"A gap could be chance unless p < {audit.significance:g}."
        )

    def flips(self) -> str:
        audit = self._audit
        if not audit.swapped:
            return f"No node was tried in another group, since {self.by} comes from a table or a formula."
        gained = sum(group.flipped_to_target for group in audit.groups)
        return (
            f"Changing {' or '.join(map(self._label, audit.swapped))} alone changes {audit.flipped:,} of "
            f"{audit.nodes:,} decisions, {gained:,} of them to {self.target}."
        )

    def proxies(self) -> list[str]:
        return [
            f"{self._label(proxy.feature)} stands in for {self.by} (strength {proxy.strength:.2f}): alone it "
            f"gives the group of {proxy.accuracy:.0%} of nodes, and the largest group holds "
            f"{proxy.baseline:.0%}."
            for proxy in self._audit.proxies
        ] or [f"No feature was found to stand in for {self.by}. One for a small group may be missed."]

    def coverage(self) -> str:
        if not (actions := self._audit.actions):
            return "No shared action was found."
        served, refused = sum(action.served for action in actions), self._audit.refused
        return f"Shared actions serve {served:,} of the {refused:,} refused ({served / refused:.1%})."

    def actions(self) -> list[str]:
        return [
            f"For {action.served:,}, at a median effort of {action.median_effort:.2f}. "
            f"{'; '.join(map(self._change, action.changes))}."
            for action in self._audit.actions
        ]

    def _threshold(self) -> str:
        if (gated := self._audit.threshold_class) is None:
            return "The model has no threshold, and gives the likeliest class."
        return (
            f"The model's threshold is {number(self._audit.threshold)}: it gives "
            f"{self._profile.classes.get(gated, gated)} at that probability or more."
        )

    def _change(self, change: ActionChange) -> str:
        if change.kind in _SWITCHES:
            return f"{self._label(change.feature)}: {_SWITCHES[change.kind][bool(change.after)]}"
        way = {"up": "at least ", "down": "at most "}.get(change.direction or "", "")
        unit = self._profile.of(change.feature).unit
        return f"{self._label(change.feature)}: {way}{number(change.after)}{f' {unit}' if unit else ''}"

    def _label(self, feature: str) -> str:
        return self._profile.of(feature).label or feature
