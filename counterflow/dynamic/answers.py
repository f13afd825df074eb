"""What a dynamic model replies to a query, and what it says about itself and its graphs."""

from pydantic import BaseModel, Field

from counterflow.answers import Timing
from counterflow.descriptions import ModelCard
from counterflow.render.terminal import as_text
from counterflow.support.display import number

__all__ = [
    "Candidate",
    "DynamicClassification",
    "DynamicExplanation",
    "DynamicModelCard",
    "EdgeList",
    "Edit",
    "GraphPage",
    "GraphSummary",
    "JudgedGraph",
    "SnapshotCard",
]

_EDITS_SHOWN = 20


class EdgeList(BaseModel):
    """A graph in the form that a query's `graph` takes."""

    n: int = Field(description="The nodes are 0 to n - 1.")
    edges: list[tuple[int, int, float]] = Field(description="[u, v, weight] with u <= v, each pair once.")


class GraphPrediction(BaseModel):
    predicted_class: str
    probabilities: dict[str, float]

    def _likeliest(self) -> str:
        return f"{self.predicted_class} ({self.probabilities[self.predicted_class]:.1%})"


class JudgedGraph(GraphPrediction):
    """A graph, with what the model makes of it and, if it was asked, the oracle."""

    graph: EdgeList
    oracle_class: str | None = Field(description="Null if the oracle was not asked.")

    def _verdict(self) -> str:
        if self.oracle_class is None:
            return f"{self._likeliest()} to the model"
        return f"{self.oracle_class} to the oracle, and {self._likeliest()} to the model"


class DynamicReply(BaseModel):
    """What every answer about a graph says."""

    model: str = Field(description="NAME@VERSION of the bundle that answered.")
    graph_id: str | None = Field(description="SNAPSHOT/ID. Null for an inline graph.")
    node_names: list[str] | None = Field(description="The data's own ids of nodes 0 to n - 1, if it has any.")
    timing: Timing

    def _subject(self) -> str:
        return f"{'The graph' if self.graph_id is None else f'Graph {self.graph_id}'} ({self.model})"


class DynamicClassification(GraphPrediction, DynamicReply):
    graph: EdgeList

    def __str__(self) -> str:
        rows = [(name, f"{probability:.3f}") for name, probability in self.probabilities.items()]
        return as_text(f"{self._subject()} is {self._likeliest()}.", [("Class", "Probability"), *rows])


class Edit(BaseModel):
    """One edge's change. A node numbered past the original's last is a new one."""

    action: str = Field(description="'add', 'remove' or 'reweight'.")
    u: int
    v: int
    before: float | None = Field(description="The weight. Null where there is no edge.")
    after: float | None


class GraphSummary(BaseModel):
    graph_id: str = Field(description="SNAPSHOT/ID.")
    snapshot: str
    nodes: int
    edges: int
    label: str | None = Field(description="As the data gave it, if it did.")
    predicted_class: str
    probability: float = Field(description="Of the predicted class.")


class Candidate(GraphSummary):
    distance: float = Field(description="From the pulled query, in the target class's latent space.")
    oracle_class: str | None = Field(description="Null if the oracle was not asked.")


class DynamicExplanation(DynamicReply):
    target_class: str
    valid: bool = Field(description="`vouched_by` gives the two graphs different classes.")
    vouched_by: str = Field(description="'oracle', or 'model' where the oracle was not asked.")
    status: str = Field(description="'found', 'not_found' or 'deadline'.")
    detail: str | None = Field(description="Why the answer falls short, if it does.")
    original: JudgedGraph = Field(description="The query's graph.")
    counterfactual: JudgedGraph = Field(description="The query's graph after `edits`, on the same nodes.")
    edits: list[Edit] = Field(description="All of them.")
    based_on: str | None = Field(description="The stored graph that the edits lead towards, if any.")
    candidates: list[Candidate] = Field(description="The stored graphs retrieved, nearest first.")
    k: int
    pulling_factor: float
    oracle_calls: int

    def __str__(self) -> str:
        count = len(self.edits)
        rows = [
            (edit.action, self._node(edit.u), self._node(edit.v), number(edit.before), number(edit.after))
            for edit in self.edits[:_EDITS_SHOWN]
        ]
        outcome = f"With {count:,} edit{'' if count == 1 else 's'} it is {self.counterfactual._verdict()}."
        return as_text(
            f"{self._subject()} is {self.original._verdict()}.",
            f"Target {self.target_class}: {self.status.replace('_', ' ')} in {self.timing.total_ms:.1f} ms.",
            self.detail or "",
            *([outcome, [("Edit", "Node", "Node", "Before", "After"), *rows]] if rows else []),
            f"… and {count - len(rows):,} more in `edits`." if count > len(rows) else "",
        )

    def _node(self, node: int) -> str:
        if node >= self.original.graph.n:
            return f"{node} (new)"
        return self.node_names[node] if self.node_names else str(node)


class GraphPage(BaseModel):
    model: str
    total: int
    graphs: list[GraphSummary] = Field(description="The latest snapshot's come first.")

    def __str__(self) -> str:
        rows = [
            (each.graph_id, str(each.nodes), str(each.edges), each.label or "", each.predicted_class)
            for each in self.graphs
        ]
        heading = f"{len(rows):,} of {self.total:,} graphs of {self.model}"
        return as_text(heading, [("Graph", "Nodes", "Edges", "Label", "Predicted"), *rows] if rows else [])


class SnapshotCard(BaseModel):
    name: str
    graphs: int
    classes: dict[str, int] = Field(default={}, description="How many of them this version gives each class.")


class DynamicModelCard(ModelCard):
    mode: str = Field(description="'improved', or 'faithful' for the method as published.")
    oracle: str = Field(description="A rule's name, 'gcn' or 'callable'.")
    can_verify: bool = Field(description="False for a callable, which no bundle holds.")
    snapshots: list[SnapshotCard] = Field(description="Oldest first.")
