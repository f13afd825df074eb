"""Each look-up's query string, and its call on the model. The search process imports this, not FastAPI."""

from dataclasses import dataclass
from time import monotonic
from typing import TYPE_CHECKING, Annotated

from pydantic import BaseModel, ConfigDict, Field, model_validator

from counterflow.audits import MAX_AUDITED, Audit
from counterflow.descriptions import Importance, NodeDetail, NodePage
from counterflow.dynamic.answers import GraphPage
from counterflow.errors import InvalidRequestError
from counterflow.queries import MAX_NAME_LENGTH

if TYPE_CHECKING:
    from counterflow.dynamic.model import DynamicModel
    from counterflow.node_model import NodeModel

MAX_PAGE = 1_000
_CLASSIFIER = "Whose `predicted_class` is meant. Default: the card's first."

Text = Annotated[str | None, Field(max_length=MAX_NAME_LENGTH)]


class Lookup(BaseModel):
    """A query string. An empty parameter counts as absent, and a misspelt one is refused."""

    model_config = ConfigDict(extra="forbid")

    model: Text = Field(None, description="NAME or NAME@VERSION. Default: the server's default model.")

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, parameters: dict[str, object]) -> dict[str, object]:
        return {name: value for name, value in parameters.items() if value != ""}


class Listing(Lookup):
    limit: int = Field(50, ge=0, le=MAX_PAGE)


class Page(Listing):
    offset: int = Field(0, ge=0, le=10**12)


class Search(Page):
    q: Text = Field(None, description="Part of an id.")
    predicted_class: Text = None


class NodeSearch(Search):
    q: Text = Field(None, description="Words of an id or a title, whatever their order, case and accents.")
    label: Text = Field(None, description="The class that the data gives.")
    classifier: Text = Field(None, description=_CLASSIFIER)

    def run(self, model: "NodeModel") -> NodePage:
        return model.nodes(**self.model_dump(exclude={"model"}))


class GraphSearch(Search):
    snapshot: Text = None

    def run(self, model: "DynamicModel") -> GraphPage:
        return model.graphs(self.q, self.snapshot, self.predicted_class, self.limit, self.offset)


class NodeLookup(Page):
    node_id: str = Field(max_length=MAX_NAME_LENGTH)
    classifier: Text = Field(None, description=_CLASSIFIER)

    def run(self, model: "NodeModel") -> NodeDetail:
        return model.node(self.node_id, classifier=self.classifier, limit=self.limit, offset=self.offset)


class ClassPair(Listing):
    from_class: Text = None
    to_class: Text = None
    label: Text = Field(None, description="Which one, for a model of several labels.")

    def run(self, model: "NodeModel") -> Importance:
        return model.importance(self.from_class, self.to_class, label=self.label, limit=self.limit)


@dataclass
class TimeLimit:
    """A progress callback that raises after `seconds`, counted from its first call and not from queueing."""

    seconds: float
    _end: float | None = None

    def __call__(self, stage: str, done: int, total: int) -> None:
        self._end = self._end or monotonic() + self.seconds
        if monotonic() > self._end:
            raise InvalidRequestError(
                f"The audit takes longer than the {self.seconds:g} s that this server allows. "
                "Give a lower 'max_nodes', or run 'counterflow audit'."
            )


class AuditLookup(Lookup):
    by: str = Field(max_length=MAX_NAME_LENGTH, description="The feature that the groups differ in.")
    to_class: str = Field(max_length=MAX_NAME_LENGTH, description="Nodes that do not get it are refused.")
    request: str | None = Field(None, description="A query's options for every node, as JSON.")
    max_nodes: int = Field(MAX_AUDITED, ge=1, le=MAX_AUDITED, description="A larger graph is sampled.")

    def run(self, model: "NodeModel", seconds: float) -> Audit:
        limit = TimeLimit(seconds)
        return model.audit(
            self.by, self.to_class, request=self.request, max_nodes=self.max_nodes, progress=limit
        )
