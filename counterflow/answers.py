"""What a node model replies to a query, in the user's ids, class names and units."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, Field

from counterflow.support.display import as_text, number

__all__ = ["Alternative", "Change", "Classification", "Explanation", "Prediction", "Summary", "Timing"]

# `method` and `status` are plain text, so that a client outlives a server that gains values for them.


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

    def _likeliest(self) -> str:
        return f"{self.predicted_class} ({self.probabilities[self.predicted_class]:.1%})"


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
    timing: Timing

    def _subject(self) -> str:
        subject = "The draft" if self.node_id is None else f"Node {self.node_id}"
        return f"{subject} ({self.model}, {self.classifier})"

    def _notes(self) -> list[str]:
        return [f"Unknown words: {', '.join(self.unknown_words)}"] if self.unknown_words else []


class Classification(Prediction, Reply):
    def __str__(self) -> str:
        ranked = sorted(self.probabilities.items(), key=lambda item: -item[1])
        rows = [("Class", "Probability"), *((name, f"{probability:.3f}") for name, probability in ranked)]
        return as_text(f"{self._subject()} is {self._likeliest()}.", rows, *self._notes())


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


class Alternative(BaseModel):
    """One set of changes, and what the model makes of the node after them."""

    changes: list[Change] = Field(description="All of them, most influential first.")
    counterfactual: Prediction
    summary: Summary

    def __str__(self) -> str:
        count = self.summary.changed
        heading = (
            f"With {count} change{'' if count == 1 else 's'} it is {self.counterfactual._likeliest()}, "
            f"at plausibility {self.summary.plausibility:.2f}."
        )
        rows = [
            (c.feature, number(c.before), number(c.after), number(c.delta, sign=True)) for c in self.changes
        ]
        return as_text(heading, [("Feature", "Before", "After", "Change"), *rows] if rows else [])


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

    def __str__(self) -> str:
        heading = as_text(
            f"{self._subject()} is {self.original._likeliest()}.",
            f"Target {self.target_class}, by {self.method}: {self.status.replace('_', ' ')} "
            f"in {self.timing.total_ms:.1f} ms.",
            *([self.detail] if self.detail else []),
            *self._notes(),
        )
        answer = [] if self.status == "already_target" else [super().__str__()]
        others = [f"Alternative {place}. {other}" for place, other in enumerate(self.alternatives, 1)]
        return "\n\n".join([heading, *answer, *others])
