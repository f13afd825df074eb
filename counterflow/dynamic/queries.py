"""The questions that can be put to a dynamic model. The service and the client share these definitions."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from counterflow.queries import DeadlineMs, Id, Name, Strict

__all__ = ["DynamicClassifyQuery", "DynamicCounterfactualQuery", "InlineGraph"]

MAX_NODES = 1_000
MAX_EDGES = 20_000
MAX_WEIGHT = 1e15
MAX_CANDIDATES = 100
DEFAULT_K = 10
DEFAULT_PULLING_FACTOR = 0.5

Node = Annotated[int, Field(ge=0, lt=MAX_NODES)]
Weight = Annotated[float, Field(ge=-MAX_WEIGHT, le=MAX_WEIGHT)]


def _with_weight(edge: object) -> object:
    if not isinstance(edge, list | tuple) or len(edge) not in (2, 3):
        raise ValueError("an edge is [u, v] or [u, v, weight]")
    # An array of weighted edges is all floats, so its nodes arrive as 0.0 and 1.0.
    ends = [int(end) if isinstance(end, float) and end.is_integer() else end for end in edge[:2]]
    return (*ends, *(edge[2:] or [1.0]))


Edge = Annotated[
    tuple[Node, Node, Weight],
    BeforeValidator(_with_weight, json_schema_input_type=tuple[Node, Node, Weight] | tuple[Node, Node]),
]


class InlineGraph(Strict):
    """An undirected graph whose edges have signed weights."""

    n: int = Field(ge=1, le=MAX_NODES, description="The nodes are 0 to n - 1.")
    edges: list[Edge] = Field(
        max_length=MAX_EDGES, fail_fast=True, description="[u, v, weight], or [u, v] for a weight of 1."
    )

    @model_validator(mode="after")
    def _edges_fit(self) -> Self:
        weights: dict[tuple[int, int], float] = {}
        for u, v, weight in self.edges:
            if max(u, v) >= self.n:
                raise ValueError(f"edge [{u}, {v}] leaves the graph, whose nodes are 0 to {self.n - 1}")
            if weights.setdefault((u, v) if u < v else (v, u), weight) != weight:
                raise ValueError(f"edge [{u}, {v}] has two weights; edges are undirected, so keep one")
        return self


class DynamicClassifyQuery(Strict):
    """Which class does the model give this graph?"""

    graph_id: Id | None = Field(
        default=None,
        description="A stored graph: SNAPSHOT/ID, or ID for its latest state. Give this or 'graph'.",
    )
    graph: InlineGraph | None = None
    model: Name | None = Field(
        default=None, description="NAME or NAME@VERSION. Default: the first dynamic model."
    )
    deadline_ms: DeadlineMs | None = Field(default=None, description="Time limit, counted from arrival.")

    @model_validator(mode="after")
    def _has_one_subject(self) -> Self:
        if (self.graph_id is None) == (self.graph is None):
            raise ValueError("give exactly one of 'graph_id' and 'graph'")
        return self


class DynamicCounterfactualQuery(DynamicClassifyQuery):
    """What would this graph have to look like to get the other class?"""

    k: int = Field(
        default=DEFAULT_K, ge=1, le=MAX_CANDIDATES, description="How many stored graphs to retrieve."
    )
    pulling_factor: float = Field(
        default=DEFAULT_PULLING_FACTOR,
        ge=0,
        le=1,
        description="0 searches from the target class's centre, 1 from the graph itself.",
    )
    verify: bool = Field(
        default=True,
        description="Check with the oracle, and shrink the answer to a few edits. If false, `valid` is only "
        "the model's opinion.",
    )
