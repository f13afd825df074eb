"""The questions that can be put to a model of nodes, pairs or graphs. The service and client share them."""

import operator
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from counterflow.errors import InvalidRequestError, field_and_reason, nearest, quote
from counterflow.profile import MAX_COST

__all__ = [
    "ClassifyQuery",
    "Constraints",
    "CounterfactualQuery",
    "Draft",
    "LinkChange",
    "LinkConstraints",
    "NodeChange",
    "Proposal",
]

BOTH = "both"
"""The `classifier` of an answer that must convince the flow and the GCN."""
MAX_NAME_LENGTH = 1_000
MAX_TEXT_LENGTH = 100_000
MAX_LINKS = 1_000
MAX_ALTERNATIVES = 10
MAX_EXAMPLES = 50
MAX_DEADLINE_MS = 60_000
MAX_BATCH_LENGTH = 256
MAX_GRAPH_NODES, MAX_GRAPH_LINKS = 1_000, 20_000
"""The most nodes of an inline graph, and the most columns of its `edge_index`."""

Name = Annotated[str, Field(max_length=MAX_NAME_LENGTH)]


def plain_integer(value: Any) -> Any:
    """Convert NumPy's and PyTorch's integers to Python's. Anything else stays as it is."""
    if not isinstance(value, str | int):
        with suppress(TypeError):
            return operator.index(value)
    return value


def as_id(value: Any) -> Any:
    if type(value) is str:
        return value
    return str(number) if type(number := plain_integer(value)) is int else value


Id = Annotated[Name, BeforeValidator(as_id, json_schema_input_type=Name | int)]
DeadlineMs = Annotated[float, Field(gt=0, le=MAX_DEADLINE_MS)]
Values = dict[Name, float | bool | Name]


def _as_range(ends: Any) -> Any:
    if isinstance(ends, list | tuple) and any(isinstance(end, str) for end in ends):
        raise ValueError("a range is two numbers. List a categorical feature's values under 'allowed'")
    return list(ends) if isinstance(ends, tuple) else ends


Range = Annotated[list[float | None], Field(min_length=2, max_length=2), BeforeValidator(_as_range)]


def _as_list(given: Any) -> Any:
    """Convert a tuple, an array or a tensor to a list."""
    with suppress(AttributeError):
        return given.tolist()
    return list(given) if isinstance(given, tuple) else given


def as_inline(graph: Any) -> Any:
    """Convert a PyG `Data` or `HeteroData` to an inline graph: lists by attribute, within any type's name."""
    try:
        stores = graph.stores
    except AttributeError:
        return graph
    inline: dict[str, Any] = {}
    for store in stores:
        own = {key: _as_list(value) for key, value in store.items()}
        name = "__".join(store._key) if isinstance(store._key, tuple) else store._key
        inline |= own if name is None else {name: own}
    return inline


Pair = Annotated[list[Id], Field(min_length=2, max_length=2), BeforeValidator(_as_list)]
InlineData = Annotated[dict[Name, Any], BeforeValidator(as_inline)]
OtherValues = Annotated[dict[Id, Values], Field(max_length=MAX_LINKS)]
Rank = Annotated[int, Field(ge=1, le=10**9), BeforeValidator(plain_integer)]


class Strict(BaseModel):
    """Input that is refused, not guessed at, when a field is misspelt or of the wrong type."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, frozen=True)

    @classmethod
    def _of(cls, query: Self | None, fields: Mapping[str, Any]) -> Self:
        """Return the query that a model's method was given, either whole or as its `fields`."""
        if query is None:
            for name in fields.keys() - cls.model_fields.keys():
                raise InvalidRequestError(f"{quote(name)}: No such field. {nearest(name, cls.model_fields)}")
            try:
                return cls(**fields)
            except ValidationError as error:
                raise InvalidRequestError(
                    f"In the request, {field_and_reason(error.errors()[0])}."
                ) from error
        if fields or not isinstance(query, cls):
            raise InvalidRequestError(f"Give either a {cls.__name__}, or its fields by name.")
        return query


class Draft(Strict):
    """A node that is not in the graph."""

    text: str | None = Field(
        default=None, max_length=MAX_TEXT_LENGTH, description="Becomes its word features."
    )
    features: Values | None = Field(
        default=None, description="Values by feature name, applied after the text."
    )
    links: list[Id] = Field(default=[], max_length=MAX_LINKS, description="The nodes it would be linked to.")
    typical: bool = Field(
        default=False,
        description="Features that are left out are typical, not unknown, so advice may change them.",
    )

    @model_validator(mode="after")
    def _has_content(self) -> Self:
        if self.text is None and self.features is None:
            raise ValueError("a draft needs 'text' or 'features'")
        return self


class NodeChange(Strict):
    """A node to add to a model's graph, or what is to change in a stored one. What is left out stays."""

    model: Name | None = Field(default=None, description="A NAME, with no version. Default: the server's.")
    node_id: Id
    text: str | None = Field(default=None, max_length=MAX_TEXT_LENGTH, description="Replaces its whole text.")
    title: Name | None = Field(default=None, description="Only shown. The model does not read it.")
    features: Values | None = Field(default=None, description="Values by name, applied after the text.")
    links: list[Id] | None = Field(default=None, max_length=MAX_LINKS, description="Replace all its links.")
    label: Id | None = Field(default=None, description="The name of its real class, for a retraining.")

    @model_validator(mode="after")
    def _changes_a_node(self) -> Self:
        if not self.node_id or self.node_id != self.node_id.strip():
            raise ValueError("'node_id' must not be empty, or begin or end with a space")
        if (self.text, self.title, self.features, self.links, self.label).count(None) == 5:
            raise ValueError("give any of 'text', 'title', 'features', 'links' and 'label'")
        return self


class LinkChange(Strict):
    """One link to add, remove or give other attributes. On a directed graph it leads from source to target.

    An answer's can be sent back as it is: the fields after `attributes` are ignored.
    """

    source: Id | None = Field(default=None, description="Null, or left out, for a draft's own end.")
    target: Id | None = None
    action: Literal["add", "remove", "set"]
    type: Id | None = Field(default=None, description="Needed where links of several types would fit.")
    attributes: dict[Name, float] | None = Field(
        default=None, description="Those to set, or a new link's. A new link gets the median of any other."
    )
    attributes_before: dict[Name, float] | None = Field(default=None, description="What 'set' replaces.")
    directed: bool = Field(default=False, description="The other order of its ends is another link.")
    mirror: str | None = Field(default=None, description="Another type, whose reverse link follows the edit.")
    source_title: str | None = None
    source_class: str | None = Field(default=None, description="As the classifier predicts it.")
    target_title: str | None = None
    target_class: str | None = None


class Proposal(Strict):
    """Changes to judge in place of a search, such as a part of an earlier answer."""

    features: Values = Field(default={}, description="Each changed feature's new value.")
    other_features: OtherValues = Field(default={}, description="Those of other nodes, by their ids.")
    link_changes: list[LinkChange] = Field(default=[], max_length=MAX_LINKS)


class LinkConstraints(Strict):
    """Which links the methods 'links' and 'mixed' may change."""

    scope: Literal["own", "nearby"] = Field(
        default="own", description="'own' is the node's links. 'nearby' adds those among the nodes around it."
    )
    add: bool = Field(default=True, description="Whether links may be added.")
    remove: bool = Field(default=True, description="Whether links may be removed.")
    set: bool | None = Field(
        default=None, description="Whether attributes may change. Default: if links may be added and removed."
    )
    types: list[Id] | None = Field(
        default=None, max_length=MAX_LINKS, description="The only types that may change."
    )
    direction: Literal["in", "out", "both"] = Field(
        default="both", description="Which of the node's directed links may change."
    )
    attributes: dict[Name, float] = Field(
        default={}, description="The attributes of new links. Default: the medians."
    )
    keep: list[Id] = Field(default=[], max_length=MAX_LINKS, description="Neighbours that must stay.")
    candidates: list[Id] | None = Field(
        default=None,
        max_length=MAX_LINKS,
        description="The only nodes that may be linked to. Default: some near ones and some similar ones.",
    )


class Constraints(Strict):
    """Limits that every answer obeys exactly."""

    immutable: list[Name] = Field(default=[], description="Features that must not change.")
    mutable: list[Name] | None = Field(
        default=None,
        description="If given, the only features that may change, and any that formulas work out. "
        "It frees any that are left alone by default.",
    )
    ranges: dict[Name, Range] = Field(
        default={},
        description="The [low, high] that a feature must end in. Null keeps that end of its training range.",
    )
    increase_only: list[Name] = Field(default=[], description="Features that may only rise.")
    decrease_only: list[Name] = Field(default=[], description="Features that may only fall.")
    max_changes: int | None = Field(
        default=None, ge=0, le=10**9, description="The most features and links that may change."
    )
    max_shift: float | None = Field(
        default=None,
        ge=0,
        le=1,
        description="The furthest that any one number may move through the training distribution.",
    )
    allowed: dict[Name, Annotated[list[Name | float], Field(min_length=1)]] | None = Field(
        default=None, description="For a categorical feature, the values that it may end at."
    )
    links: LinkConstraints | None = None
    nodes: (
        Literal["own", "neighbours"]
        | Annotated[list[Id], Field(min_length=1, max_length=MAX_LINKS), BeforeValidator(_as_list)]
        | None
    ) = Field(
        default=None,
        description="Whose features may change: the subject's 'own', which is the default, those of its "
        "'neighbours' alone, or those of the listed nodes.",
    )


class ClassifyQuery(Strict):
    """Which class does the model give this node, pair or graph?"""

    node_id: Id | None = Field(default=None, description="For a model of nodes. Give this or 'draft'.")
    draft: Draft | None = None
    pair: Pair | None = Field(default=None, description="For a model of pairs: the source and the target.")
    graph_id: Id | None = Field(default=None, description="For a model of graphs. Give this or 'graph'.")
    graph: InlineData | None = Field(
        default=None,
        description="A graph's attributes as PyG names them, such as 'x' and 'edge_index', in nested lists. "
        f"At most {MAX_GRAPH_NODES:,} nodes, and {MAX_GRAPH_LINKS:,} columns of 'edge_index'.",
    )
    model: Name | None = Field(
        default=None, description="NAME or NAME@VERSION. Default: the server's default model."
    )
    classifier: Name | None = Field(
        default=None,
        description="Default: the model's own, which is the first on its card. A counterfactual may ask for "
        "'both': the answer must convince the flow, whose scores the reply gives, and the GCN.",
    )
    text: str | None = Field(
        default=None,
        max_length=MAX_TEXT_LENGTH,
        description="Replaces a stored node's text, for this request.",
    )
    features: Values | None = Field(
        default=None, description="Values that replace the node's, for this request."
    )
    other_features: OtherValues | None = Field(
        default=None, description="The same for other nodes, or for a whole graph's, by their ids."
    )
    label: Id | None = Field(
        default=None, description="Which output, for a model of several labels or values."
    )
    link_changes: list[LinkChange] | None = Field(
        default=None, max_length=MAX_LINKS, description="Edits to the graph, in order, for this request."
    )

    reasons: bool = Field(default=False, description="Also say what counts most against the desired class.")
    sentences: bool = Field(default=False, description="Also score the text without each of its sentences.")
    wording: bool = Field(
        default=False, description="Also word the reply for people, in the profile's terms."
    )

    @model_validator(mode="after")
    def _has_one_subject(self) -> Self:
        if (self.node_id, self.draft, self.pair, self.graph_id, self.graph).count(None) != 4:
            raise ValueError(
                "give exactly one of 'node_id' and 'draft', or of 'pair', 'graph_id' and 'graph'"
            )
        if self.text is not None and self.node_id is None:
            raise ValueError("'text' revises the stored node 'node_id'. A draft has its own, 'draft.text'")
        return self


class CounterfactualQuery(ClassifyQuery):
    """What would have to change for the model to give this node, pair or graph that class, value or rank?"""

    target_class: Annotated[Name | int, BeforeValidator(plain_integer)] | None = Field(
        default=None,
        description="A class's name, or its index if no name is an integer. "
        "Default: the model's desired class if it declares one, and else the runner-up.",
    )
    min_value: float | None = Field(default=None, description="For regression: the least value to reach.")
    max_value: float | None = Field(default=None, description="For regression: the greatest value to reach.")
    min_rank: Rank | None = Field(default=None, description="For a pair: 6 takes it out of the top five.")
    max_rank: Rank | None = Field(default=None, description="For a pair: 5 brings it into the top five.")
    method: Name | None = Field(
        default=None,
        description="Default: 'ecinn' for the flow, 'links' for a pair, 'mixed' for a graph, else 'sparse'.",
    )
    w: float | None = Field(
        default=None,
        ge=1,
        le=10,
        description="1 stops just past the decision boundary, 2 goes as far again. "
        "Default: 1, but 2 for 'ecinn' on a model not mostly of words, without 'min_survival' or 'both'.",
    )
    focus: bool = Field(default=True, description="ECINN prefers the features that separate the two classes.")
    min_probability: float | None = Field(
        default=None, ge=0, lt=1, description="Go on until the target is at least this likely."
    )
    min_survival: float | None = Field(
        default=None,
        ge=0,
        le=1,
        description="The least chance of holding after a retraining. Default: the profile's, else 0.",
    )
    sturdy_within: int | None = Field(
        default=None,
        ge=1,
        le=10**9,
        description="Raise `min_survival` through 0.6, 0.8, 0.9 and 0.95, for as long as the answer has at "
        "most this many changes.",
    )
    constraints: Constraints | None = None
    keep_shape: bool | None = Field(
        default=None,
        description="For a graph: split nothing off, and give each category only its usual numbers of links. "
        "Default: true, unless the model says otherwise.",
    )
    costs: dict[Name, Annotated[float, Field(gt=0, le=MAX_COST)]] | None = Field(
        default=None, description="Features' weights in `summary.effort`. Default: the profile's, else 1."
    )
    on_topic: bool | None = Field(
        default=None,
        description="Prefer adding words that suit this text. Default: true where the model holds topics.",
    )
    alternatives: int = Field(
        default=0, ge=0, le=MAX_ALTERNATIVES, description="How many other answers to look for."
    )
    examples: int = Field(
        default=0,
        ge=0,
        le=MAX_EXAMPLES,
        description="How many similar stored nodes to list that get the target.",
    )
    proposal: Proposal | None = Field(default=None, description="Changes to judge, in place of a search.")
    deadline_ms: DeadlineMs | None = Field(default=None, description="Time limit, counted from arrival.")

    @model_validator(mode="after")
    def _proposal_stands_alone(self) -> Self:
        if self.proposal and (
            self.alternatives or self.sturdy_within or (self.constraints and self.constraints.links)
        ):
            raise ValueError(
                "with a 'proposal' nothing is searched. Leave out 'alternatives', 'sturdy_within' and "
                "'constraints.links'"
            )
        return self


class ConfinedQuery(CounterfactualQuery):
    """A query whose `detail` must tell nothing of the node's neighbours."""
