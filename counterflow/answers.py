"""What a node model replies to a query, in the user's ids, class names and units."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, Field

from counterflow.profile import Profile
from counterflow.support.display import as_text, number

__all__ = [
    "Alternative",
    "Change",
    "Classification",
    "Explanation",
    "Notice",
    "Prediction",
    "Summary",
    "Timing",
]

# `method`, `status` and `code` are plain text, so that a client outlives a server that gains values for them.

_NO_PROFILE = Profile()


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
    predicted_class: str
    probabilities: dict[str, float]

    def _likeliest(self, profile: Profile = _NO_PROFILE) -> str:
        name = self.predicted_class
        return f"{profile.classes.get(name, name)} ({self.probabilities[name]:.1%})"


@dataclass(frozen=True, slots=True)
class Notice:
    """A reason to doubt an answer."""

    code: Annotated[
        str,
        Field(
            description="'weak_model', 'out_of_range', 'broken_rule', 'assumed', 'no_links' "
            "or 'no_known_words'."
        ),
    ]
    feature: str | None
    detail: str


class Reply(BaseModel):
    """What every answer about a node says."""

    model: str = Field(description="NAME@VERSION of the bundle that answered.")
    node_id: str | None = Field(description="Null for a draft.")
    classifier: str
    unknown_words: list[str] | None = Field(default=None, description="A draft's words that the model lacks.")
    assumed_features: dict[str, float | str] | None = Field(
        default=None,
        description="Features, other than words, that a draft left out, with the typical value used.",
    )
    warnings: list[Notice] = Field(default_factory=list)
    timing: Timing

    def _subject(self) -> str:
        subject = "The draft" if self.node_id is None else f"Node {self.node_id}"
        return f"{subject} ({self.model}, {self.classifier})"

    def _notes(self) -> list[str]:
        unknown = [f"Unknown words: {', '.join(self.unknown_words)}"] if self.unknown_words else []
        return [*unknown, *(f"Warning: {notice.detail}" for notice in self.warnings)]


class Classification(Prediction, Reply):
    def __str__(self) -> str:
        return self.worded()

    def worded(self, profile: Profile | None = None) -> str:
        """As text, with a profile's names for the classes."""
        profile = profile or _NO_PROFILE
        ranked = sorted(self.probabilities.items(), key=lambda item: -item[1])
        rows = [
            ("Class", "Probability"),
            *((profile.classes.get(name, name), f"{p:.3f}") for name, p in ranked),
        ]
        return as_text(f"{self._subject()} is {self._likeliest(profile)}.", rows, *self._notes())


# An answer holds dozens of these, and a dataclass is made in a quarter of a model's time.
@dataclass(slots=True)
class Change:
    feature: str
    before: float | str
    after: float | str
    delta: Annotated[float | None, Field(description="Null for a categorical feature.")]


class Summary(BaseModel):
    changed: int
    l1: float = Field(description="In the user's units. A categorical change counts 1.")
    l2: float
    plausibility: float = Field(description="The share of the target class's nodes with a lower density.")
    effort: float | None = Field(
        default=None,
        description="The sum of cost × shift. A number's shift is how far it moves through the training "
        "distribution, from 0 to 1. Any other change counts 1.",
    )
    survival: float | None = Field(
        default=None,
        description="The estimated chance that the answer holds once the model is trained again. "
        "Null if that was not measured, or the target is not reached.",
    )


class Alternative(BaseModel):
    """One set of changes, and what the model makes of the node after them."""

    changes: list[Change] = Field(description="All of them, most influential first.")
    counterfactual: Prediction
    summary: Summary

    def __str__(self) -> str:
        return self.worded()

    def worded(self, profile: Profile | None = None) -> str:
        """As text, in a profile's labels, units and names for the classes."""
        profile, summary = profile or _NO_PROFILE, self.summary
        heading = (
            f"With {summary.changed} change{'' if summary.changed == 1 else 's'} it is "
            f"{self.counterfactual._likeliest(profile)}, at plausibility {summary.plausibility:.2f}"
            + ("." if summary.effort is None else f" and effort {summary.effort:.2f}.")
        )
        survival = (
            ""
            if summary.survival is None
            else f"Its chance of holding after a retraining is {summary.survival:.0%}."
        )
        rows = []
        for change in self.changes:
            own = profile.of(change.feature)
            values = number(change.before), number(change.after), number(change.delta, sign=True)
            rows.append(
                [own.label or change.feature, *(f"{v} {own.unit}" if v and own.unit else v for v in values)]
            )
        return as_text(heading, survival, [("Feature", "Before", "After", "Change"), *rows] if rows else [])


class Explanation(Alternative, Reply):
    method: str
    w: float | None
    target_class: str
    valid: bool = Field(description="The changes make the model predict the target, as checked on it.")
    status: str = Field(description="'found', 'already_target', 'not_found' or 'deadline'.")
    detail: str | None = Field(description="Why the answer falls short, if it does.")
    w_achieved: float | None = Field(description="How much of `w` the answer reaches.")
    original: Prediction
    alternatives: list[Alternative]

    def worded(self, profile: Profile | None = None) -> str:
        profile = profile or _NO_PROFILE
        heading = as_text(
            f"{self._subject()} is {self.original._likeliest(profile)}.",
            f"Target {profile.classes.get(self.target_class, self.target_class)}, by {self.method}: "
            f"{self.status.replace('_', ' ')} in {self.timing.total_ms:.1f} ms.",
            *([self.detail] if self.detail else []),
            *self._notes(),
        )
        answer = [] if self.status == "already_target" else [super().worded(profile)]
        others = [f"Alternative {n}. {other.worded(profile)}" for n, other in enumerate(self.alternatives, 1)]
        return "\n\n".join([heading, *answer, *others])
