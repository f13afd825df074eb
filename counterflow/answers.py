"""What a model replies to a query, in the user's ids, class names and units."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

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
    "Example",
    "Explanation",
    "LinkEdit",
    "Notice",
    "Outline",
    "OutlineNode",
    "Prediction",
    "Reason",
    "Sentence",
    "Summary",
    "Timing",
    "Wording",
]

# `method`, `status` and `code` are plain text, so that a client outlives a server that gains values for them.


class Timing(BaseModel):
    """Where a request's time went, in milliseconds."""

    queue_ms: float = Field(default=0.0, description="From arrival to the start of its batch.")
    compute_ms: float = Field(
        default=0.0, description="The work on its batch, until the results were on the host."
    )
    total_ms: float = Field(default=0.0, description="From arrival until the reply was ready.")
    model_passes: int = Field(
        default=1, description="Evaluations of the model, each over one or more candidates."
    )


class Prediction(BaseModel):
    """What the model makes of a node, a pair or a graph."""

    predicted_class: str | None = Field(
        default=None, description="Null for a model of values, or a goal of rank."
    )
    probabilities: dict[str, float] | None = None
    value: float | None = Field(
        default=None, description="What a model of values gives, or the score by which a pair is ranked."
    )
    rank: int | None = Field(default=None, description="A pair's: 1, plus the targets that score higher.")

    def _likeliest(self, profile: Profile = NO_PROFILE) -> str:
        if (name := self.predicted_class) is None or self.probabilities is None:
            return (
                f"{self.value:.6g}"
                if self.rank is None
                else f"at rank {self.rank:,} (score {self.value:.6g})"
            )
        about = (profile.threshold and profile.desired) or name
        other = f"{profile.classes.get(about, about)} " * (about != name)
        rank = "" if self.rank is None else f", at rank {self.rank:,}"
        return f"{profile.classes.get(name, name)} ({other}{self.probabilities[about]:.1%}){rank}"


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


class Example(BaseModel):
    """A stored node to which the model gives the target."""

    node_id: str
    title: str | None
    label: str | None = Field(description="The class that the data gives it.")
    distance: float = Field(description="From the subject: between TF-IDF vectors, or else scaled features.")


class Sentence(BaseModel):
    """One sentence of the subject's text, and what the model says of the text without it."""

    start: int = Field(description="Its place in the text, counted in code points.")
    text: str
    without: Prediction


class Wording(BaseModel):
    """A reply in words for people, to be shown as they are. What does not apply is empty."""

    verdict: str = Field(default="", description="Such as 'Checked on the model' or 'Not enough'.")
    headline: str = Field(description="Such as 'Add 2 words, and the model says accept'.")
    outlook: str = Field(
        default="", description="How likely a valid answer is to last, or why there is none."
    )
    plausibility: str = ""
    notes: list[str] = []
    warnings: list[Notice] = Field(description="The reply's, once for each feature that one is about.")

    def __str__(self) -> str:
        doubts = dict.fromkeys(each.detail for each in self.warnings if each.code != "assumed")
        lead = f"{self.verdict}. " * bool(self.verdict)
        return as_text(f"{lead}{self.headline}.", self.outlook, self.plausibility, *self.notes, *doubts)


class Reply(BaseModel):
    """What every answer says."""

    model: str = Field(description="NAME@VERSION of the bundle that answered.")
    node_id: str | None = Field(description="Null for a draft, a pair or a graph.")
    subject: str = Field(default="node", description="'node', 'pair' or 'graph'.")
    pair: list[str] | None = None
    pair_titles: list[str | None] | None = Field(default=None, description="If the nodes have titles.")
    graph_id: str | None = Field(default=None, description="Null for an inline graph too.")
    classifier: str
    label: str | None = Field(default=None, description="Which of several labels or values is meant.")
    checked_on: str | None = Field(
        default=None,
        description="What the final scores came from: the whole 'graph', or a subgraph ('piece').",
    )
    unknown_words: list[str] | None = Field(
        default=None, description="A given text's words that the model lacks."
    )
    assumed_features: dict[str, float | str] | None = Field(
        default=None,
        description="Features, other than words, whose values are missing, with what the model read instead.",
    )
    reasons: list[Reason] | None = Field(
        default=None, description="If asked for: up to four features that count against it, the chief first."
    )
    sentences: list[Sentence] | None = Field(default=None, description="If asked for, in the text's order.")
    wording: Wording | None = Field(default=None, description="If asked for.")
    warnings: list[Notice] = Field(default_factory=list)
    timing: Timing

    def _about(self) -> str:
        if self.pair is not None:
            return "The pair " + " → ".join(map(_titled, self.pair, self.pair_titles or (None, None)))
        if self.subject == "graph":
            return "The graph" if self.graph_id is None else f"Graph {self.graph_id}"
        return "The draft" if self.node_id is None else f"Node {self.node_id}"

    def _heading(self) -> str:
        return f"{self._about()} ({self.model}, {self.classifier}{f', {self.label}' if self.label else ''})"

    def _notes(self) -> list[str]:
        unknown = [f"Unknown words: {', '.join(self.unknown_words)}"] if self.unknown_words else []
        reasons = [
            f"Reason: {each.feature} is {number(each.value)}. "
            f"The typical {number(each.typical)} would add {each.effect:.3g} to the probability."
            for each in self.reasons or ()
        ]
        sentences = [f"Without “{each.text}”: {each.without._likeliest()}" for each in self.sentences or ()]
        warnings = [f"Warning: {notice.detail}" for notice in self.warnings]
        return [
            *reasons,
            *sentences,
            *unknown,
            *(str(self.wording).split("\n") if self.wording else warnings),
        ]


class Classification(Prediction, Reply):
    """The reply to `classify`: a prediction, with any warnings."""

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
            f"{self._heading()} is {self._likeliest(profile)}.", rows if ranked else "", *self._notes()
        )


# An answer holds dozens of these, and a dataclass is made in a quarter of a model's time.
@dataclass(slots=True)
class Change:
    """One feature's value before and after an answer."""

    feature: str
    before: Annotated[float | str | None, Field(description="Null if the value was missing.")]
    after: float | str
    delta: Annotated[float | None, Field(description="Null for a categorical feature, or a missing value.")]
    node_id: Annotated[str | None, Field(description="Whose feature it is. Null for the subject's own.")] = (
        None
    )

    def _name(self) -> str:
        return self.feature if self.node_id is None else f"{self.feature} of node {self.node_id}"


class LinkEdit(LinkChange):
    """A link that an answer adds, removes or alters. Of a node's own undirected link, it is the source."""

    model_config = ConfigDict(extra="ignore")

    def _row(self) -> tuple[str, ...]:
        ends = (
            (self.source, self.source_title, self.source_class),
            (self.target, self.target_title, self.target_class),
        )
        named = (
            "the draft" if node is None else f"{_titled(node, title)}{f' ({name})' if name else ''}"
            for node, title, name in ends
        )
        mirror = f", mirrored in {self.mirror}" if self.mirror and self.directed else ""
        return self.action, *named, f"{self.type or ''}{mirror}", self._details()

    def _name(self, titled: bool = False) -> str:
        """Write the link as "A – B", or with an arrow if it is one-way, and with any type."""
        named = (self.source, self.source_title), (self.target, self.target_title)
        ends = f" {'→' if self.directed else '–'} ".join(
            _titled(end or "draft", title if titled else None) for end, title in named
        )
        return ends if self.type is None else f"{ends} ({self.type})"

    def _details(self) -> str:
        """Write its attributes, each with the value that it replaces, if any."""
        before = {name: f"{number(value)} → " for name, value in (self.attributes_before or {}).items()}
        return ", ".join(
            f"{name} {before.get(name, '')}{number(value)}" for name, value in (self.attributes or {}).items()
        )


class OutlineNode(BaseModel):
    node_id: str
    title: str | None = None
    category: str | None = Field(default=None, description="Its value of the first categorical feature.")


class Outline(BaseModel):
    """The nodes and links to draw an answer on, before its changes. Of a large graph, those near them."""

    nodes: list[OutlineNode]
    links: list[tuple[str, str]] = Field(description="A link that goes both ways is listed once.")
    directed: bool
    feature: str | None = Field(default=None, description="The one whose values the categories are.")
    whole: bool = Field(description="Nothing of a graph, or of a source's links, is left out.")


class Summary(BaseModel):
    """How large an answer is, and how likely it is to last."""

    changed: int = Field(description="How many features change.")
    l1: float = Field(description="The changes' sum, in your units. A categorical change counts 1.")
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
        "Null if the model has no retrained copies, or the target is not reached. The graph flow needs "
        "`min_survival`.",
    )
    links_changed: int = 0
    minimal: bool = Field(
        default=False,
        description="Every smaller set of the allowed edits was tried. Searches of a node's own features "
        "alone never say so.",
    )


class Alternative(BaseModel):
    """One set of changes, and what the model makes of the subject after them."""

    changes: list[Change] = Field(description="The changes to features, most influential first.")
    link_changes: list[LinkEdit] = Field(
        default_factory=list, description="The edits to links, on top of any that the request made."
    )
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
            before = "not given" if change.before is None else cells[0]
            rows.append([change.node_id or "its own", label, before, *cells[1:]])
        first = int(all(change.node_id is None for change in self.changes))
        links = [("Link", "From", "To", "Type", "Attributes"), *(edit._row() for edit in self.link_changes)]
        used = [column for column in zip(*links, strict=True) if any(column[1:])]
        return as_text(
            heading,
            survival,
            [row[first:] for row in (("Node", "Feature", "Before", "After", "Change"), *rows)]
            if rows
            else [],
            list(zip(*used, strict=True)),
        )

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each change. A link is a feature called "link A – B", that is 0 or 1.

        An attribute that is set has a row of its own, such as "rating of link A → B", and another
        node's feature is called such as "age of node A".
        """
        import pandas as pd

        rows = [(change._name(), change.before, change.after, change.delta) for change in self.changes]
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
    """The reply to `explain`: the changes, the predictions before and after them, and whether they work."""

    method: str
    w: float | None
    target_class: str | None = Field(description="Null where the goal is a range of values or ranks.")
    min_value: float | None = None
    max_value: float | None = None
    min_rank: int | None = None
    max_rank: int | None = None
    min_survival: float | None = Field(default=None, description="What the answer was held to, if anything.")
    valid: bool = Field(description="The changes make the model reach the goal, as checked on it.")
    status: str = Field(description="'found', 'already_target', 'not_found' or 'deadline'.")
    detail: str | None = Field(description="Why the answer falls short, if it does.")
    w_achieved: float | None = Field(description="How much of `w` the answer reaches.")
    original: Prediction
    alternatives: list[Alternative]
    examples: list[Example] | None = Field(default=None, description="If asked for: the most similar first.")
    outline: Outline | None = Field(default=None, description="For a pair or a graph.")

    def plot(self, ax: "Axes | None" = None, *, most: int = 20) -> "Axes":
        """Draw a pair's links or a graph before and after, or a node's changes. Return the first axes.

        Given one `ax`, before and after are drawn as one.
        """
        from counterflow.render.outlines import Edits, draw

        if (outline := self.outline) is None:
            return super().plot(ax, most=most)
        own = self.pair[0] if self.pair else ""
        edits = Edits(
            [(edit.source or "", edit.target or "", edit.action) for edit in self.link_changes],
            [
                (c.node_id or own, "" if c.feature == outline.feature else c.feature, c.after)
                for c in self.changes
            ],
        )
        labels = {node.node_id: node.title or node.category or node.node_id for node in outline.nodes}
        title = self._caption()[0] + ". Only a part is shown" * (not outline.whole)
        return draw(labels, outline.links, edits, title, ax, pair=self.pair, directed=outline.directed)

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

        Whatever `data` holds for each node or link is kept in step. An answer of `from_pyg` knows
        its rows and columns. One from a server needs the names that `from_pyg` or `adopt` was given.
        """
        from counterflow.graphs.normalised import RESCALED
        from counterflow.graphs.to_pyg import NewValue, applied

        chosen = self if alternative is None else self.alternatives[alternative]
        about: Sequence[str | None] = [] if self.subject == "graph" else self.pair or [self.node_id]
        return applied(
            data,
            about,
            [
                NewValue(about[0] if c.node_id is None else c.node_id, c.feature, c.before, c.after)
                for c in chosen.changes
            ],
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
        ranked = (self.min_rank, self.max_rank) != (None, None)
        low, high = (self.min_rank, self.max_rank) if ranked else (self.min_value, self.max_value)
        return "rank " * ranked + span(-math.inf if low is None else low, math.inf if high is None else high)

    def _placement(self) -> "Placement | None":
        return None

    def _caption(self) -> list[str]:
        subject, after = self._about(), self.counterfactual._likeliest()
        noun = "" if self.original.rank else "value " if self.target_class is None else "class "
        goal = f"{noun}{self._goal()}"
        missed = "" if self.valid else f". {goal[0].upper()}{goal[1:]} was not reached"
        noun = f"{self.label} " if self.label else noun
        title = f"{subject}: {noun}{self.original._likeliest()} → {after}{missed}"
        if self.status == "already_target":
            title = f"{subject} is {after} already"
        return [title, self.detail or "", *self._notes()]

    def worded(self, profile: Profile | None = None) -> str:
        profile = profile or NO_PROFILE
        heading = as_text(
            f"{self._heading()} is {self.original._likeliest(profile)}.",
            f"Target {self._goal(profile)}, by {self.method}: "
            f"{self.status.replace('_', ' ')} in {self.timing.total_ms:.1f} ms.",
            *([self.detail] if self.detail and not self.wording else []),
            *self._notes(),
        )
        answer = [] if self.status == "already_target" else [super().worded(profile)]
        others = [f"Alternative {n}. {other.worded(profile)}" for n, other in enumerate(self.alternatives, 1)]
        rows = [
            (each.node_id, f"{each.distance:.2f}", each.label or "", each.title or "")
            for each in self.examples or ()
        ]
        similar = as_text(
            f"Similar nodes that get {self._goal(profile)}:", [("Id", "Distance", "Label", "Title"), *rows]
        )
        return "\n\n".join([heading, *answer, *others, *[similar] * bool(rows)])


class PlacedExplanation(Explanation):
    """An answer of a model that holds a user's `Data`, and so knows its rows and columns."""

    _place: "Placement" = PrivateAttr()

    def _placement(self) -> "Placement":
        return self._place


def what_if_of(answer: Explanation, **fields: object) -> ClassifyQuery:
    """Make the query that classifies an answer's subject with its changes made. `fields` replace its own."""
    by_node: dict[str | None, dict[str, float | str]] = {}
    for change in answer.changes:
        by_node.setdefault(change.node_id, {})[change.feature] = change.after
    own: dict[str, Any] = {
        "node_id": answer.node_id,
        "pair": answer.pair,
        "graph_id": answer.graph_id,
        "classifier": None if answer.classifier == BOTH else answer.classifier,
        "label": answer.label,
        "link_changes": answer.link_changes,
        "features": by_node.pop(None, {}),
        "other_features": by_node or None,
    }
    return ClassifyQuery.model_construct(None, **own | fields)


def _titled(node_id: str, title: str | None) -> str:
    return f"{node_id} “{title}”" if title else node_id
