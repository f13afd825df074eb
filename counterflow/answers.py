"""What a node model replies to a query, in the user's ids, class names and units."""

from pydantic import BaseModel, Field

__all__ = ["Alternative", "Change", "Classification", "Explanation", "Prediction", "Summary", "Timing"]

# `method` and `status` are plain text, so that a client outlives a server that gains values for them.


class Timing(BaseModel):
    queue_ms: float = Field(0.0, description="From arrival to the start of its batch.")
    compute_ms: float = Field(0.0, description="The work on its batch, until the results were on the host.")
    total_ms: float = Field(0.0, description="From arrival until the reply was ready.")
    model_passes: int = Field(1, description="Evaluations of the model, each over one or more candidates.")


class Prediction(BaseModel):
    predicted_class: str
    probabilities: dict[str, float]


class Reply(BaseModel):
    """What every answer about a node says."""

    model: str = Field(description="NAME@VERSION of the bundle that answered.")
    node_id: str | None = Field(description="Null for a draft.")
    classifier: str
    unknown_words: list[str] | None = Field(None, description="A draft's words that the model lacks.")
    assumed_features: dict[str, float | str] | None = Field(
        None, description="Features, other than words, that a draft left out, with the typical value used."
    )
    timing: Timing


class Classification(Prediction, Reply):
    pass


class Change(BaseModel):
    feature: str
    before: float | str
    after: float | str
    delta: float | None = Field(description="Null for a categorical feature.")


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
