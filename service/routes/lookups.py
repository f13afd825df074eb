"""Each look-up's parameters, and its call on the model. The search process imports this, not FastAPI."""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

from counterflow.audits import MAX_AUDITED, Audit, read_bands
from counterflow.descriptions import Importance, NodeDetail, NodePage, NodeSummary, Ranking, WholeGraphPage
from counterflow.dynamic.answers import GraphPage
from counterflow.queries import MAX_NAME_LENGTH, Name, Strict

if TYPE_CHECKING:
    from counterflow.dynamic.model import DynamicModel
    from counterflow.graph_model import GraphModel
    from counterflow.link_model import LinkModel
    from counterflow.node_model import NodeModel

MAX_PAGE = 1_000
_MOST_COLUMNS, _MOST_BANDS = 10, 100
_BY = "The feature that the groups differ in. Several, with commas between, give their intersections."
_TO_CLASS = "Nodes that do not get it are refused. Default: the desired class."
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


def _unlabelled(nodes: list[NodeSummary]) -> list[NodeSummary]:
    """Hide the labels from a token's holder, since a label may be a decision that is not yet announced."""
    return [node.model_copy(update={"label": None}) for node in nodes]


class NodeSearch(Search):
    q: Text = Field(None, description="Words of an id or a title, whatever their order, case and accents.")
    label: Text = Field(None, description="The class that the data gives.")
    classifier: Text = Field(None, description=_CLASSIFIER)
    sources: bool = Field(False, description="For a model of pairs: only the nodes that pairs lead from.")

    def run(self, model: "NodeModel", among: frozenset[str] | None) -> NodePage:
        page = model.nodes(**self.model_dump(exclude={"model"}), among=among)
        return page if among is None else page.model_copy(update={"nodes": _unlabelled(page.nodes)})


class TargetSearch(Page):
    source: str = Field(max_length=MAX_NAME_LENGTH)
    q: Text = Field(None, description="Words of a target's id or title.")
    label: Text = Field(None, description="Which output, for a model of several.")

    def run(self, model: "LinkModel") -> Ranking:
        return model.ranking(**self.model_dump(exclude={"model"}))


class WholeGraphSearch(Search):
    def run(self, model: "GraphModel") -> WholeGraphPage:
        return model.graphs(**self.model_dump(exclude={"model"}))


class GraphSearch(Search):
    snapshot: Text = None

    def run(self, model: "DynamicModel") -> GraphPage:
        return model.graphs(self.q, self.snapshot, self.predicted_class, self.limit, self.offset)


class NodeLookup(Page):
    node_id: str = Field(max_length=MAX_NAME_LENGTH)
    classifier: Text = Field(None, description=_CLASSIFIER)

    def run(self, model: "NodeModel", among: frozenset[str] | None) -> NodeDetail:
        node = model.node(
            self.node_id, classifier=self.classifier, limit=self.limit, offset=self.offset, among=among
        )
        if among is None:
            return node
        return node.model_copy(update={"label": None, "neighbours": _unlabelled(node.neighbours)})


class ClassPair(Listing):
    from_class: Text = None
    to_class: Text = None
    label: Text = Field(None, description="Which one, for a model of several labels.")

    def run(self, model: "NodeModel") -> Importance:
        return model.importance(self.from_class, self.to_class, label=self.label, limit=self.limit)


def _step(stage: str, done: int, total: int) -> None:
    from counterflow.support.interruption import between_steps

    between_steps()


class AuditLookup(Lookup):
    by: str = Field(max_length=MAX_NAME_LENGTH, description=_BY)
    to_class: Text = Field(None, description=_TO_CLASS)
    bands: Text = Field(None, description="Where to cut a number, such as 25,40,60.")
    request: str | None = Field(None, description="A query's options for every node, as JSON.")
    max_nodes: int = Field(MAX_AUDITED, ge=1, le=MAX_AUDITED, description="A larger graph is sampled.")

    def run(self, model: "NodeModel") -> Audit:
        fields = self.model_dump(exclude={"model", "bands"})
        return model.audit(**fields, bands=read_bands(self.bands), progress=_step)


class AuditQuery(Strict):
    """An audit as a body, which can hold groups that the model never saw."""

    model: Name | None = Field(None, description="NAME or NAME@VERSION. Default: the server's default model.")
    by: Name | Annotated[list[Name], Field(min_length=1, max_length=_MOST_COLUMNS)] = Field(description=_BY)
    to_class: Name | int | None = Field(None, description=_TO_CLASS)
    bands: list[float] | None = Field(None, max_length=_MOST_BANDS, description="Where to cut a number.")
    # Never a text, which the library would read as a file's name.
    groups: dict[Name, dict[Name, Name | bool | int | float | None]] | None = Field(
        None, description="For each column that `by` may name, each node id's value."
    )
    request: dict[Name, Any] | None = Field(None, description="A query's options for every node.")
    max_nodes: int = Field(MAX_AUDITED, ge=1, le=MAX_AUDITED, description="A larger graph is sampled.")

    def run(self, model: "NodeModel") -> Audit:
        return model.audit(**self.model_dump(exclude={"model"}), progress=_step)
