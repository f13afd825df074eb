"""What a node model replies to a query, in the user's ids, class names and units."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr

from counterflow.profile import NO_PROFILE, Profile
from counterflow.queries import BOTH, ClassifyQuery, LinkChange
from counterflow.render.terminal import as_text
from counterflow.support.display import number, span

if TYPE_CHECKING:
    from collections.abc import Sequence

    import pandas as pd
    from matplotlib.axes import Axes
    from torch_geometric.data import Data

    from counterflow.graphs.from_pyg import AttributeNames, Ids
    from counterflow.graphs.to_pyg import Placement

__all__ = [
    "Alternative",
    "Change",
    "Classification",
    "Explanation",
    "LinkEdit",
    "Notice",
    "Prediction",
    "Reason",
    "Summary",
    "Timing",
]

# `method`, `status` and `code` are plain text, so that a client outlives a server that gains values for them.


class Timing(BaseModel):
    queue_ms: float = Field(default=0.0, description="From arrival to the start of its batch.")
    compute_ms: float = Field(
        default=0.0, description="The work on its batch, until the results were on the host."
    )
    total_ms: float = Field(default=0.0, description="From arrival until the reply was ready.")
    model_passes: int = Field(
        default=1, description="Evaluations of the model, each over one or more candidates."
    )


class Prediction(BaseModel):
    predicted_class: str | None = Field(default=None, description="Null for a model of values.")
    probabilities: dict[str, float] | None = None
    value: float | None = Field(default=None, description="What a model of values gives, in place of those.")

    def _likeliest(self, profile: Profile = NO_PROFILE) -> str:
        if (name := self.predicted_class) is None or self.probabilities is None:
            return f"{self.value:.6g}"
        about = (profile.threshold and profile.desired) or name
        other = f"{profile.classes.get(about, about)} " * (about != name)
        return f"{profile.classes.get(name, name)} ({other}{self.probabilities[about]:.1%})"


@dataclass(frozen=True, slots=True)
class Notice:
    """A reason to doubt an answer."""

    code: Annotated[
        str,
        Field(
            description="'weak_model', 'out_of_range', 'broken_rule', 'assumed', 'no_links', "
            "'no_known_words' or 'rescaled'."
        ),
    ]
    feature: str | None
    detail: str


class Reason(BaseModel):
    """A feature that counts against the desired class."""

    feature: str
    value: float | str
    typical: float | str = Field(
        description="The median or commonest value of the nodes that get that class."
    )
    effect: float = Field(
        description="What that class's probability would gain, with the typical value alone."
    )


class Reply(BaseModel):
    """What every answer about a node says."""

    model: str = Field(description="NAME@VERSION of the bundle that answered.")
    node_id: str | None = Field(description="Null for a draft.")
    classifier: str
    label: str | None = Field(default=None, description="Which of several labels or values is meant.")
    checked_on: str | None = Field(
        default=None, description="'graph' or 'piece': what the model ran on for the final scores."
    )
    unknown_words: list[str] | None = Field(default=None, description="A draft's words that the model lacks.")
    assumed_features: dict[str, float | str] | None = Field(
        default=None,
        description="Features, other than words, whose values are missing, with what the model read instead.",
    )
    reasons: list[Reason] | None = Field(
        default=None, description="If asked for: up to four, the chief first."
    )
    warnings: list[Notice] = Field(default_factory=list)
    timing: Timing

    def _subject(self) -> str:
        subject = "The draft" if self.node_id is None else f"Node {self.node_id}"
        return f"{subject} ({self.model}, {self.classifier}{f', {self.label}' if self.label else ''})"

    def _notes(self) -> list[str]:
        unknown = [f"Unknown words: {', '.join(self.unknown_words)}"] if self.unknown_words else []
        reasons = [
            f"Reason: {each.feature} is {number(each.value)}. "
            f"The typical {number(each.typical)} would add {each.effect:.3g} to the probability."
            for each in self.reasons or ()
        ]
        return [*reasons, *unknown, *(f"Warning: {notice.detail}" for notice in self.warnings)]


class Classification(Prediction, Reply):
    def __str__(self) -> str:
        return self.worded()

    def worded(self, profile: Profile | None = None) -> str:
        """Write it as text, with a profile's names for the classes."""
        profile = profile or NO_PROFILE
        ranked = sorted((self.probabilities or {}).items(), key=lambda item: -item[1])
        rows = [
            ("Class", "Probability"),
            *((profile.classes.get(name, name), f"{p:.3f}") for name, p in ranked),
        ]
        return as_text(
            f"{self._subject()} is {self._likeliest(profile)}.", rows if ranked else "", *self._notes()
        )


# An answer holds dozens of these, and a dataclass is made in a quarter of a model's time.
@dataclass(slots=True)
class Change:
    feature: str
    before: Annotated[float | str | None, Field(description="Null if the value was missing.")]
    after: float | str
    delta: Annotated[float | None, Field(description="Null for a categorical feature, or a missing value.")]


class LinkEdit(LinkChange):
    """A link that an answer adds, removes or alters. Of a node's own undirected link, it is the source."""

    model_config = ConfigDict(extra="ignore")

    def _row(self) -> tuple[str, ...]:
        ends = (
            (self.source, self.source_title, self.source_class),
            (self.target, self.target_title, self.target_class),
        )
        named = (
            "the draft"
            if node is None
            else f"{node}{f' “{title}”' if title else ''}{f' ({name})' if name else ''}"
            for node, title, name in ends
        )
        mirror = f", mirrored in {self.mirror}" if self.mirror and self.directed else ""
        return self.action, *named, f"{self.type or ''}{mirror}", self._details()

    def _name(self) -> str:
        """Write the link as "A – B", or with an arrow if it is one-way, and with any type."""
        ends = f" {'→' if self.directed else '–'} ".join(end or "draft" for end in (self.source, self.target))
        return ends if self.type is None else f"{ends} ({self.type})"

    def _details(self) -> str:
        """Write its attributes, each with the value that it replaces, if any."""
        before = {name: f"{number(value)} → " for name, value in (self.attributes_before or {}).items()}
        return ", ".join(
            f"{name} {before.get(name, '')}{number(value)}" for name, value in (self.attributes or {}).items()
        )


class Summary(BaseModel):
    changed: int = Field(description="How many features.")
    l1: float = Field(description="In the user's units. A categorical change counts 1.")
    l2: float
    plausibility: float | None = Field(
        description="The share of the target class's nodes with a lower density. Null without a flow."
    )
    effort: float | None = Field(
        default=None,
        description="The sum of cost × shift. A number's shift is how far it moves through the training "
        "distribution, from 0 to 1. Any other change counts 1.",
    )
    survival: float | None = Field(
        default=None,
        description="The estimated chance that the answer holds once the model is trained again. "
        "Null if the model has no twins, or the target is not reached.",
    )
    links_changed: int = 0
    minimal: bool = Field(
        default=False,
        description="For 'links' and 'mixed': every smaller set of the allowed edits was tried.",
    )


class Alternative(BaseModel):
    """One set of changes, and what the model makes of the node after them."""

    changes: list[Change] = Field(description="All of them, most influential first.")
    link_changes: list[LinkEdit] = Field(default_factory=list, description="Beyond the request's own.")
    counterfactual: Prediction
    summary: Summary

    def __str__(self) -> str:
        return self.worded()

    def worded(self, profile: Profile | None = None) -> str:
        """Write it as text, in a profile's labels, units and names for the classes."""
        profile, summary = profile or NO_PROFILE, self.summary
        count = summary.changed + summary.links_changed
        figures = {"plausibility": summary.plausibility, "effort": summary.effort}
        given = " and ".join(f"{name} {value:.2f}" for name, value in figures.items() if value is not None)
        heading = (
            f"With {count} change{'' if count == 1 else 's'} it is {self.counterfactual._likeliest(profile)}"
            f"{f', at {given}' if given else ''}.{' No fewer would do.' * (summary.minimal and count > 1)}"
        )
        survival = (
            ""
            if summary.survival is None
            else f"Its chance of holding after a retraining is {math.floor(100 * summary.survival + 1e-9)}%."
        )
        rows = []
        for change in self.changes:
            own = profile.of(change.feature)
            values = number(change.before), number(change.after), number(change.delta, sign=True)
            cells = [f"{v} {own.unit}" if v and own.unit else v for v in values]
            label = (own.label or change.feature) + " (follows)" * bool(own.formula)
            rows.append([label, "not given" if change.before is None else cells[0], *cells[1:]])
        links = [("Link", "From", "To", "Type", "Attributes"), *(edit._row() for edit in self.link_changes)]
        used = [column for column in zip(*links, strict=True) if any(column[1:])]
        return as_text(
            heading,
            survival,
            [("Feature", "Before", "After", "Change"), *rows] if rows else [],
            list(zip(*used, strict=True)),
        )

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each change. A link is a feature called "link A – B", that is 0 or 1.

        An attribute that is set has a row of its own, such as "rating of link A → B".
        """
        import pandas as pd

        rows = [(change.feature, change.before, change.after, change.delta) for change in self.changes]
        for edit in self.link_changes:
            name, now = f"link {edit._name()}", float(edit.action == "add")
            if edit.action != "set":
                rows.append((f"{name}, {edit._details()}".removesuffix(", "), 1 - now, now, 2 * now - 1))
            for attribute, before in (edit.attributes_before or {}).items():
                after = (edit.attributes or {})[attribute]
                rows.append((f"{attribute} of {name}", before, after, after - before))
        return pd.DataFrame(rows, columns=["feature", "before", "after", "delta"])

    def plot(self, ax: "Axes | None" = None, *, most: int = 20) -> "Axes":
        """Draw the `most` influential changes as bars, and link edits as a graph. Return the first axes.

        Given one `ax`, an answer of both features and links has bars for all.
        """
        from counterflow.render.figures import Link, plot

        links = [
            Link(
                edit.source or "draft",
                edit.target or "draft",
                edit.action,
                edit.directed,
                ": ".join(filter(None, (edit.type, edit._details()))),
            )
            for edit in self.link_changes
        ]
        return plot(self.to_frame(), len(self.changes), links, self._caption()[0], ax, most)

    def _repr_html_(self) -> str:
        from counterflow.render.figures import html

        title, *notes = self._caption()
        return html(self.to_frame(), title, notes)

    def _caption(self) -> list[str]:
        """Write a figure's title, and then its notes."""
        return [f"With these changes: {self.counterfactual._likeliest()}"]


class Explanation(Alternative, Reply):
    method: str
    w: float | None
    target_class: str | None = Field(description="Null for a model of values, whose goal is the range below.")
    min_value: float | None = None
    max_value: float | None = None
    valid: bool = Field(description="The changes make the model reach the goal, as checked on it.")
    status: str = Field(description="'found', 'already_target', 'not_found' or 'deadline'.")
    detail: str | None = Field(description="Why the answer falls short, if it does.")
    w_achieved: float | None = Field(description="How much of `w` the answer reaches.")
    original: Prediction
    alternatives: list[Alternative]

    def apply(
        self,
        data: "Data",
        *,
        alternative: int | None = None,
        ids: "Ids | None" = None,
        feature_names: "Sequence[str] | None" = None,
        attribute_names: "AttributeNames | None" = None,
    ) -> "Data":
        """Return a copy of `data` with the changes made, or with those of one of the `alternatives`.

        Whatever `data` holds for each node or link is kept in step. An answer of `NodeModel.from_pyg` knows
        its rows and columns. One from a server needs the names that `from_pyg` or `adopt` was given.
        """
        from counterflow.graphs.normalised import RESCALED
        from counterflow.graphs.to_pyg import applied

        chosen = self if alternative is None else self.alternatives[alternative]
        values = {change.feature: change.after for change in chosen.changes}
        return applied(
            data,
            self.node_id,
            values,
            chosen.link_changes,
            self._placement(),
            rescale=any(notice.code == RESCALED for notice in self.warnings),
            ids=ids,
            feature_names=feature_names,
            attribute_names=attribute_names,
        )

    def _goal(self, profile: Profile = NO_PROFILE) -> str:
        if (target := self.target_class) is not None:
            return profile.classes.get(target, target)
        low, high = self.min_value, self.max_value
        return span(-math.inf if low is None else low, math.inf if high is None else high)

    def _placement(self) -> "Placement | None":
        return None

    def _caption(self) -> list[str]:
        subject = "The draft" if self.node_id is None else f"Node {self.node_id}"
        after = self.counterfactual._likeliest()
        noun = "value" if self.target_class is None else "class"
        missed = "" if self.valid else f". {noun.capitalize()} {self._goal()} was not reached"
        title = f"{subject}: {self.label or noun} {self.original._likeliest()} → {after}{missed}"
        if self.status == "already_target":
            title = f"{subject} is {after} already"
        return [title, self.detail or "", *self._notes()]

    def worded(self, profile: Profile | None = None) -> str:
        profile = profile or NO_PROFILE
        heading = as_text(
            f"{self._subject()} is {self.original._likeliest(profile)}.",
            f"Target {self._goal(profile)}, by {self.method}: "
            f"{self.status.replace('_', ' ')} in {self.timing.total_ms:.1f} ms.",
            *([self.detail] if self.detail else []),
            *self._notes(),
        )
        answer = [] if self.status == "already_target" else [super().worded(profile)]
        others = [f"Alternative {n}. {other.worded(profile)}" for n, other in enumerate(self.alternatives, 1)]
        return "\n\n".join([heading, *answer, *others])


class PlacedExplanation(Explanation):
    """An answer of a model that holds a user's `Data`, and so knows its rows and columns."""

    _place: "Placement" = PrivateAttr()

    def _placement(self) -> "Placement":
        return self._place


def what_if_of(answer: Explanation, **fields: object) -> ClassifyQuery:
    """Make the query that classifies an answer's node with its changes made. `fields` replace its own."""
    features = {change.feature: change.after for change in answer.changes}
    own = {
        "node_id": answer.node_id,
        "classifier": None if answer.classifier == BOTH else answer.classifier,
        "label": answer.label,
        "link_changes": answer.link_changes,
    }
    return ClassifyQuery.model_construct(None, **{**own, "features": features, **fields})
