"""Running a user's module on a piece of its graph. It only ever sees a graph that is really edited."""

import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, cast

from torch import Tensor

from counterflow.graphs.edit import Edit, Subject
from counterflow.graphs.graph import Graph
from counterflow.graphs.normalised import rescaled
from counterflow.models.base import (
    Abilities,
    Classifier,
)
from counterflow.models.inputs import GraphTensors
from counterflow.models.own.first_layer import FirstLayer
from counterflow.models.own.outputs import Output
from counterflow.models.own.pieces import Cutter, Piece
from counterflow.models.viewer import Viewer
from counterflow.support.interruption import checkpoint

if TYPE_CHECKING:
    from torch_geometric.data import Data

Cut = Literal["joined", "joined_with_degrees", "plain", "whole"]
"""What a module runs on. `joined` is one batch of `Variants`, and `plain` a subgraph for each candidate."""

SMALL_GRAPH = 10_000
"""Up to this many nodes, answers are confirmed on the whole graph unless the user says otherwise."""
MESSAGE_WIDTH = 64
"""A guess at the width of a module's messages, for bounding the memory of a pass."""
ELEMENT_SECONDS = 2e-9


class Traits(NamedTuple):
    """What is known of a module, mostly by trying it.

    Attributes:
        hops: How far it looks. This is only a guess where `cut` is the whole graph.
        stepwise: The columns that matter but have no gradient, each with its known values.
    """

    output: Output = "logits"
    hops: int = 2
    cut: Cut = "whole"
    differentiable: bool = True
    stepwise: Sequence[tuple[int, Sequence[float]]] = ()


class Wrapper(Classifier, Protocol):
    """What these views need of `model.Own`."""

    confirm: bool | None
    abilities: Abilities

    def run(self, data: "Data", count: int, *more: Tensor) -> Tensor: ...
    def as_scores(self, output: Tensor) -> Tensor: ...
    def agree(self, scores: Tensor, others: Tensor, looseness: float = 1.0) -> bool: ...


class BoundModule(Viewer[Wrapper]):
    """A user's module with its graph. It runs on any piece of that.

    Attributes:
        traits: The model's, until an answer shows that its subgraphs cannot be trusted.
    """

    def __init__(self, model: Wrapper, graph: GraphTensors, traits: Traits) -> None:
        super().__init__(model, graph)
        self.traits, self.cutter = traits, Cutter(cast(Graph, graph.origin), model.abilities.norm)
        self.confirms = graph.source.size <= SMALL_GRAPH if model.confirm is None else model.confirm

    @property
    def on_whole_graph(self) -> bool:
        return self.confirms or self.traits.cut == "whole"

    def whole(self, edit: Edit) -> Piece:
        return self.cutter.whole(edit)

    def question(self) -> tuple[int, tuple[Tensor, ...]]:
        """Return how many rows of output the whole graph has, and what else the user's call gets."""
        return self.cutter.graph.num_nodes, ()

    def output(self, data: "Data") -> Tensor:
        """Run the module on the whole of `data`, and return what it gives, on the host."""
        count, more = self.question()
        return self.model.run(data, count, *more).cpu()

    def built(self, piece: Piece) -> "Data":
        """Build a piece as the user's data, anew each time: a module may change its input."""
        return self.cutter.data.build(piece.nodes, piece.x.clone(), piece.links)

    def scores(self, piece: Piece, rows: Tensor | None = None) -> Tensor:
        """Run the module, and return the centres' scores. Any `rows` replace their features."""
        return self.spend(piece._replace(x=piece.x.clone()), rows)

    def spend(self, piece: Piece, rows: Tensor | None = None, layer: FirstLayer | None = None) -> Tensor:
        """As `scores`, for a piece that nobody needs afterwards, so that its features are not copied."""
        x, centres = piece.x, piece.centres
        checkpoint(x.numel() * ELEMENT_SECONDS)
        if rows is not None:
            x[centres] = rows = rescaled(rows, self.cutter.norm).to(x)
        data = self.cutter.data.build(piece.nodes, x, piece.links)
        watched: AbstractContextManager[object] = nullcontext()
        if layer and rows is not None and rows.numel() and isinstance(centres, slice):
            watched = layer.on(self.cutter.data.scored(data)["x"], centres.start, rows)
        with watched:
            output = self.model.run(data, len(x))
        # The call may reach trainable tensors beyond our copy, whose gradients are not wanted.
        output = output if x.requires_grad else output.detach()
        return self.model.as_scores(output[centres].to(self.graph.device))

    def whole_scores(self, subject: Subject) -> Tensor:
        return self.spend(self.cutter.whole(subject.given, subject.node))

    def distrust_subgraphs(self) -> None:
        self.traits = self.traits._replace(cut="whole")
        warnings.warn(
            "The model answered differently on a piece of the graph than on the whole. "
            "It is run on the whole graph from now on, which is slower.",
            stacklevel=1,
        )
