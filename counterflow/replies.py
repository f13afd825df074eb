"""What a server says on its own behalf, rather than a model's. The service and the client share these."""

from pydantic import BaseModel, Field

from counterflow.descriptions import ModelCard, NodeModelCard
from counterflow.dynamic.answers import DynamicModelCard
from counterflow.render.terminal import as_text

__all__ = ["Card", "Models", "Problem", "Receipt", "Refusal"]

Card = NodeModelCard | DynamicModelCard


class Problem(BaseModel):
    """An error, in the form of RFC 9457."""

    type: str = "about:blank"
    title: str
    status: int
    code: str = Field(description="Stable, and meant for programs, such as 'unknown_node'.")
    detail: str = Field(description="The cause and the remedy.")
    request_id: str = Field(description="Finds the request in the server's log.")
    plain: str | None = Field(
        default=None, description="What to show people in place of a `detail` that may name the API's fields."
    )


class Receipt(BaseModel):
    """The reply to a change, which is on the server's disk by then."""

    model: str = Field(description="NAME@VERSION of the version that serves it, or else the NAME.")
    node_id: str
    served: bool = Field(description="Requests to this server see it already.")


class Refusal(BaseModel):
    model: str
    code: str
    detail: str


class Models(BaseModel):
    # The shared part is kept of a brief card, and of a later server's other kinds of model.
    models: list[Card | ModelCard] = Field(description="Each name's current version, the defaults first.")
    defaults: dict[str, str] = Field(description="For each kind, what answers a request without `model`.")
    resident: list[str] = Field(description="Every version in memory.")
    problems: list[Refusal] = Field(description="Names whose newest or promoted version cannot be served.")
    loading: list[str] = Field(default=[], description="Names in the store that are not served yet.")
    store: str | None = Field(default=None, description="The folder to train into, while it holds no model.")
    deadline_ms: float | None = Field(
        default=None, description="The time limit of a request that gives none."
    )

    def __str__(self) -> str:
        rows = [
            (
                card.model,
                card.subject if card.kind == "node" else card.kind,
                "synthetic" if card.synthetic else "",
                str(len(card.classes)),
                card.device,
            )
            for card in self.models
        ]
        table = (
            [("Model", "Kind", "Data", "Classes", "Device"), *rows] if rows else "No model is being served."
        )
        return as_text(table, *(problem.detail for problem in self.problems))
