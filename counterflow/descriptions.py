"""What a model of nodes, pairs or graphs says about itself and its graph."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from counterflow.render.terminal import as_text
from counterflow.support.display import number

__all__ = [
    "ClassifierCard",
    "FeatureCard",
    "FeatureImportance",
    "Importance",
    "LineageStep",
    "Link",
    "MethodCard",
    "ModelCard",
    "NodeDetail",
    "NodeModelCard",
    "NodePage",
    "NodeSummary",
    "RankedTarget",
    "Ranking",
    "WholeGraphPage",
    "WholeGraphSummary",
]


class ModelCard(BaseModel):
    """What every kind of model says about itself."""

    model: str = Field(description="NAME@VERSION.")
    name: str
    version: int
    kind: str = Field(description="'dynamic', or 'node' for all that /classify and /counterfactual serve.")
    subject: str = Field(
        default="node", description="What such a model decides on: 'node', 'pair' or 'graph'."
    )
    created: datetime
    source: str
    synthetic: bool = Field(description="The data was generated.")
    device: str
    classes: list[str]
    metrics: dict[str, Any] = Field(description="Held-out quality, beside the majority-class baseline.")
    caveat: str | None = Field(default=None, description="A reason to doubt the model, such as weak scores.")

    def __str__(self) -> str:
        data = f"{self.source} (synthetic)" if self.synthetic else self.source
        return as_text(
            f"{self.model} is a {self.subject if self.kind == 'node' else self.kind} model of {data}, on "
            f"{self.device}.",
            f"Classes: {', '.join(self.classes)}" if self.classes else "",
            *([self.caveat] if self.caveat else []),
        )


class FeatureCard(BaseModel):
    name: str
    kind: str
    word: bool = Field(description="Answers add or drop it whole.")
    low: float | None = Field(description="The least value seen in training. Null if categorical.")
    high: float | None
    categories: list[str] | None


class ClassifierCard(BaseModel):
    name: str = Field(description="A request's `classifier`.")
    methods: list[str] = Field(description="Those that work on it, its default first.")
    caveat: str | None = Field(description="A reason to doubt it, such as weak scores.")
    label: str
    description: str
    hops: int | None = Field(
        default=None, description="How far away a node is felt. Null if it needs the whole graph."
    )
    link_edits: bool = Field(default=True, description="It can follow `link_changes`.")
    drafts: bool = Field(default=True, description="It can score a `draft`.")
    best_survival: dict[str, float] = Field(
        default={}, description="For each method, the most that `min_survival` can be. Empty without twins."
    )


class MethodCard(BaseModel):
    name: str = Field(description="A request's `method`.")
    label: str
    description: str
    default_w: float | None = Field(description="Null if it takes no `w`.")
    edits_links: bool = False


class LineageStep(BaseModel):
    """One extension, or the sums of a run of submissions. It holds counts, and nothing of any node."""

    parent: str = Field(description="NAME@VERSION of the bundle that was extended.")
    created: datetime
    added_nodes: int
    updated_nodes: int
    removed_nodes: int
    added_edges: int
    removed_edges: int = Field(description="With those of the removed nodes.")
    reclassified: int = Field(description="Nodes of both versions whose predicted class differs.")
    erased: bool = Field(default=False, description="It is `forget`'s rewriting of `parent` itself.")

    def _then(self, later: "LineageStep") -> "LineageStep":
        sums = {name: vars(self)[name] + value for name, value in later if type(value) is int}
        return self.model_copy(update=sums | {"created": later.created})

    def __str__(self) -> str:
        return (
            f"{'Erased' if self.erased else 'Extended'} from {self.parent}. Nodes: {self.added_nodes:,} "
            f"added, {self.updated_nodes:,} updated, {self.removed_nodes:,} removed. "
            f"Links: {self.added_edges:,} added, {self.removed_edges:,} removed."
        )


class NodeModelCard(ModelCard):
    task: str = Field(
        default="classes", description="'classes', 'labels' or 'value', which has no `classes`."
    )
    noun: str = Field(default="node", description="What people call one of its nodes or graphs.")
    plural: str = "nodes"
    class_names: dict[str, str] = Field(default={}, description="What people call each class.")
    graphs: int | None = Field(
        default=None, description="How many whole graphs. `nodes` and `edges` are of all."
    )
    targets: int | None = Field(default=None, description="How many nodes may be a pair's target.")
    labels: list[str] = Field(
        default=[], description="For labels and values: each output's name, a request's `label`."
    )
    threshold: float | None = Field(
        default=None,
        description="The probability from which the desired class, or else the second, is given.",
    )
    node_type: str | None = Field(
        default=None, description="Among several types, that of the scored `nodes`."
    )
    directed: bool = Field(default=False, description="The order of some links' ends matters.")
    link_types: list[str] = Field(default=[], description="Without those that only mirror another.")
    link_attributes: list[str] = []
    flow: str | None = Field(description="'conditional' or 'graph'. Null if it has none.")
    nodes: int
    edges: int
    features: list[FeatureCard]
    immutable: list[str] = Field(description="Features that no answer changes.")
    protected: list[str] = Field(
        default=[], description="Features that are never a reason. Answers leave them alone by default."
    )
    default_w: float = Field(description="ECINN's `w` where a request gives none.")
    reads_text: bool = Field(description="A draft may be given as text.")
    gpu_batch: int | None = Field(
        default=None,
        description="On a GPU, the fewest queries to the flow that run there together. "
        "Smaller batches, drafts and lone searches run on the CPU.",
    )
    classifiers: list[ClassifierCard] = Field(default=[], description="The default first.")
    methods: list[MethodCard] = []
    profile: dict[str, Any] | None = Field(default=None, description="As it was given to `train`.")
    rules: list[dict[str, list[str]]] | None = Field(
        default=None, description="The rules between features that answers keep, as a profile writes them."
    )
    on_topic: bool = Field(default=False, description="It holds topics, so that `on_topic` is the default.")
    label_column: str | None = Field(default=None, description="The source's column that held the classes.")
    lineage: list[LineageStep] = Field(
        default=[], description="The extensions since `metrics` were measured at training, the oldest first."
    )

    def __str__(self) -> str:
        placed = f"Batches of fewer than {self.gpu_batch}, drafts and lone searches run on the CPU."
        return as_text(*super().__str__().split("\n"), placed if self.gpu_batch else "")


class NodeSummary(BaseModel):
    node_id: str
    title: str | None
    label: str | None
    predicted_class: str | None = Field(
        description="By the classifier that was asked for. Null for labels, values and nodes of another type."
    )
    labels_on: list[str] | None = Field(default=None, description="For a model of labels.")
    values: dict[str, float] | None = Field(default=None, description="For a model of values, by output.")
    degree: int

    def _predicted(self) -> str:
        return self.predicted_class or ", ".join(
            self.labels_on or (f"{v:.6g}" for v in (self.values or {}).values())
        )


class NodePage(BaseModel):
    model: str
    total: int
    nodes: list[NodeSummary]

    def __str__(self) -> str:
        rows = [(n.node_id, n._predicted(), n.label or "", str(n.degree), n.title or "") for n in self.nodes]
        heading = f"{len(rows):,} of {self.total:,} nodes ({self.model})."
        return as_text(heading, [("Id", "Predicted", "Label", "Degree", "Title"), *rows])


class Link(BaseModel):
    """A stored link, named as `link_changes` name it."""

    source: str
    target: str
    type: str | None = None
    directed: bool = False


class NodeDetail(NodeSummary):
    model: str
    text: str | None
    spans: dict[str, list[tuple[int, int]]] = Field(
        description="Each word feature's [start, end) places in `text`, counted in code points."
    )
    features: dict[str, float | str] = Field(description="Those that are known, and not zero.")
    missing: list[str] = Field(default=[], description="The features whose values are not known.")
    neighbours: list[NodeSummary] = Field(description="One page of the `degree` neighbours.")
    links: list[Link] = Field(default=[], description="Its links with those neighbours.")


class RankedTarget(BaseModel):
    node_id: str
    title: str | None
    rank: int | None = Field(description="Null if the model gives each pair one of several classes.")
    value: float | None = Field(description="The score by which it is ranked.")


class Ranking(BaseModel):
    """The targets that one source is not linked to, the best first."""

    model: str
    source: str
    total: int
    targets: list[RankedTarget]

    def __str__(self) -> str:
        rows = [(number(t.rank), t.node_id, number(t.value), t.title or "") for t in self.targets]
        heading = f"{len(rows):,} of {self.total:,} targets for {self.source} ({self.model})."
        return as_text(heading, [("Rank", "Id", "Score", "Title"), *rows])


class WholeGraphSummary(BaseModel):
    graph_id: str
    label: str | None
    predicted_class: str | None = Field(description="Null for labels and values.")
    labels_on: list[str] | None = Field(default=None, description="For a model of labels.")
    values: dict[str, float] | None = Field(default=None, description="For a model of values, by output.")
    nodes: int


class WholeGraphPage(BaseModel):
    model: str
    total: int
    graphs: list[WholeGraphSummary]


class FeatureImportance(BaseModel):
    feature: str
    share: float = Field(description="The share of valid answers that change it.")
    mean_delta: float | None = Field(description="Its mean change in those answers. Null if categorical.")
    after: str | None = Field(
        default=None, description="The value that a categorical feature most often takes."
    )


class Importance(BaseModel):
    model: str
    label: str | None = Field(default=None, description="Which of a model's labels the classes are of.")
    from_class: str
    to_class: str
    sampled: int = Field(description="How many nodes predicted as `from_class` were explained.")
    found: int = Field(description="How many of them got a valid answer.")
    features: list[FeatureImportance]

    def __str__(self) -> str:
        rows = [
            (f.feature, f"{f.share:.0%}", f.after or number(f.mean_delta, sign=True)) for f in self.features
        ]
        heading = f"From {self.from_class} to {self.to_class} ({self.model}), in {self.found} answers."
        return as_text(heading, [("Feature", "Share", "Mean change"), *rows])
