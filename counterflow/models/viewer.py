"""`Viewer`, a classifier bound to a graph, and the viewers that suit any classifier."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, Self, TypeVar, cast

import torch
from torch import Tensor

from counterflow.graphs.edit import LinkEdits, Subject
from counterflow.graphs.graph import Graph
from counterflow.models.base import Cache, Classifier, Encoding, FlowView, LinkView, Scene, View
from counterflow.models.inputs import GraphTensors
from counterflow.models.link_view import SubgraphLinkView
from counterflow.models.task import Readout
from counterflow.support.interruption import checked

RAGGED_BATCH = 8
"""The usual batch size where a node's cost depends on its neighbourhood."""

Model = TypeVar("Model", bound=Classifier, covariant=True)


class Viewer(ABC, Generic[Model]):
    """A classifier bound to one graph. It makes the views of that graph's nodes.

    A subclass gives `view`, and may override the other methods with faster ones.

    Attributes:
        constant_cost: A view's shapes and time are the same for every node.
    """

    constant_cost = False

    def __init__(self, model: Model, graph: GraphTensors, cache: Cache | None = None) -> None:
        self.model, self.graph = model, graph
        self.cache = self._activations() if cache is None else cache

    @abstractmethod
    def view(self, nodes: Tensor, overridden: Tensor | None = None) -> View:
        """Make the view of `nodes`, (B,). `overridden`, (B, 1, D), replaces their stored rows."""

    def around(self, subject: Subject) -> "Viewer[Model]":
        """Make a viewer whose node 0 is a subject that changes the graph, such as a draft."""
        return type(self)(self.model, self.graph.around(subject, self.model.reach))

    def link_view(self, subject: Subject, candidates: LinkEdits, *, rows: bool = False) -> LinkView:
        """Make the view of a subject under any set of its `candidates`. With `rows` it takes `RowEdits`."""
        return SubgraphLinkView(self.model, self.graph, subject, candidates)

    def scene(self, graph: Graph, readout: Readout | None) -> Scene:
        """Bind a model of pairs or of whole graphs to one request."""
        raise NotImplementedError

    @property
    def at_a_time(self) -> int:
        """How many nodes one view should hold, unless its cost is constant."""
        return RAGGED_BATCH

    @property
    def on_whole_graph(self) -> bool:
        """Whether an answer's final scores come from a pass over the whole graph."""
        return False

    def pass_seconds(self, node: int) -> float | None:
        """Estimate what a node's neighbourhood adds to the time of one candidate. None if it is unknown."""
        return 0.0 if self.constant_cost else None

    def _activations(self) -> Cache:
        return {}


class WholeGraphViewer(Viewer[Classifier]):
    """The slow reference, which runs the model on the whole graph for every candidate."""

    def __init__(self, model: Classifier, graph: GraphTensors) -> None:
        super().__init__(model, graph)
        self._whole = _Inputs.of(graph)

    @property
    def on_whole_graph(self) -> bool:
        return True

    def view(self, nodes: Tensor, overridden: Tensor | None = None) -> "GeneralView":
        inputs = [_Inputs(self._whole.x, self._whole.adjacency, node) for node in nodes.split(1)]
        return GeneralView(self, inputs, overridden)


class SubgraphViewer(Viewer[Classifier]):
    """The viewer that runs the model on each node's subgraph. Its cost grows with that subgraph."""

    def view(self, nodes: Tensor, overridden: Tensor | None = None) -> "GeneralView":
        subgraphs = (self.graph.around(Subject((node,)), self.model.reach) for node in nodes.tolist())
        return GeneralView(self, list(map(_Inputs.of, subgraphs)), overridden)


class _Invertible(Protocol):
    def context(self, x: Tensor, adjacency: Tensor) -> Tensor: ...
    def encode(self, x: Tensor, context: Tensor) -> Encoding: ...
    def decode(self, z: Tensor, context: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class _Inputs:
    """A model's inputs, and the place in them of the node that is edited, (1,)."""

    x: Tensor
    adjacency: Tensor
    centre: Tensor

    @classmethod
    def of(cls, graph: GraphTensors) -> Self:
        x, adjacency = graph.inputs()
        return cls(x.to_dense(), adjacency, torch.arange(1, device=graph.device))

    def with_row(self, matrix: Tensor, row: Tensor) -> Tensor:
        return matrix.index_copy(0, self.centre, row[None])


class GeneralView(FlowView):
    """A view that runs the model once for each candidate. `encode` and `decode` need it to be a flow."""

    def __init__(
        self, viewer: Viewer[Classifier], inputs: Sequence[_Inputs], overridden: Tensor | None
    ) -> None:
        self._model, self._flow = viewer.model, cast(_Invertible, viewer.model)
        self._scaler = viewer.graph.scaler
        if overridden is not None:
            inputs = [
                _Inputs(each.with_row(each.x, row), each.adjacency, each.centre)
                for each, (row,) in zip(inputs, self._scaler(overridden), strict=True)
            ]
        self._inputs = inputs

    def logits(self, x: Tensor) -> Tensor:
        def run(graph: _Inputs, row: Tensor) -> Sequence[Tensor]:
            return [self._model(graph.with_row(graph.x, row), graph.adjacency)]

        return self._each(run, self._scaler(x))[0]

    def encode(self, x: Tensor) -> Encoding:
        def run(graph: _Inputs, row: Tensor) -> Sequence[Tensor]:
            edited = graph.with_row(graph.x, row)
            return self._flow.encode(edited, self._flow.context(edited, graph.adjacency))

        return Encoding(*self._each(run, self._scaler(x)))

    def decode(self, z: Tensor) -> Tensor:
        def run(graph: _Inputs, code: Tensor) -> Sequence[Tensor]:
            context = self._flow.context(graph.x, graph.adjacency)
            return [self._flow.decode(graph.with_row(self._flow.encode(graph.x, context).z, code), context)]

        return self._scaler.inverse(self._each(run, z)[0])

    def _each(self, run: Callable[[_Inputs, Tensor], Sequence[Tensor]], rows: Tensor) -> list[Tensor]:
        """Run each of the (B, K) rows on its node's inputs, and keep that node's part of each output."""
        outputs = [
            [output[graph.centre] for output in run(graph, checked(row))]
            for graph, candidates in zip(self._inputs, rows, strict=True)
            for row in candidates
        ]
        return [torch.cat(parts).unflatten(0, rows.shape[:2]) for parts in zip(*outputs, strict=True)]
