"""Views of a user's module. The module only ever sees a graph that is really edited, never a mask."""

import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, cast

import numpy as np
import torch
from torch import Tensor

from counterflow.errors import OwnModelError
from counterflow.graphs.edit import NO_EDIT, NO_LINKS, Edit, LinkEdits, Subject
from counterflow.graphs.graph import Graph
from counterflow.graphs.normalised import rescaled
from counterflow.graphs.variants import Variants
from counterflow.models.base import (
    MOST_ELEMENTS,
    Abilities,
    Classifier,
    LinkView,
    RowEdits,
    Unconfirmed,
    View,
)
from counterflow.models.inputs import GraphTensors
from counterflow.models.own.outputs import Output
from counterflow.models.own.pieces import Cutter, JoinedPieces, Piece, side_by_side
from counterflow.models.task import Readout
from counterflow.models.twins import TwinViewer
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
_ELEMENT_SECONDS = 2e-9
_ORDINARY_HOPS, _ORDINARY_DEGREE = 3, 100
_ORDINARY_SECONDS, _LONG_SECONDS = 0.01, 1.0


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


class OwnViewer(Viewer[Wrapper]):
    """The viewer of a user's module.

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

    def view(self, nodes: Tensor, overridden: Tensor | None = None) -> "OwnView":
        return OwnView(self, [Subject((node,)) for node in nodes.tolist()])

    def around(self, subject: Subject) -> Viewer[Wrapper]:
        return _SubjectViewer(self, subject)

    def link_view(self, subject: Subject, candidates: LinkEdits, *, rows: bool = False) -> LinkView:
        return SubjectRunner(self, subject, candidates)

    def pass_seconds(self, node: int) -> float:
        """Guess the time. Nothing is known of a user's code, so it never counts as quick."""
        ordinary = self.traits.cut != "whole" and self.traits.hops <= _ORDINARY_HOPS
        ordinary &= self.graph.source.index.degrees[node] <= _ORDINARY_DEGREE
        return _ORDINARY_SECONDS if ordinary else _LONG_SECONDS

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
        checkpoint(piece.x.numel() * _ELEMENT_SECONDS)
        x = piece.x.clone()
        if rows is not None:
            x[piece.centres] = rescaled(rows, self.cutter.norm).to(x)
        output = self.model.run(self.cutter.data.build(piece.nodes, x, piece.links), len(x))
        # The call may reach trainable tensors beyond our copy, whose gradients are not wanted.
        output = output if x.requires_grad else output.detach()
        return self.model.as_scores(output[piece.centres].to(self.graph.device))

    def whole_scores(self, subject: Subject) -> Tensor:
        return self.scores(self.cutter.whole(subject.given, subject.node))

    def distrust_subgraphs(self) -> None:
        self.traits = self.traits._replace(cut="whole")
        warnings.warn(
            "The model answered differently on a piece of the graph than on the whole. "
            "It is run on the whole graph from now on, which is slower.",
            stacklevel=1,
        )


class _SubjectViewer(Viewer[Wrapper]):
    """A viewer whose only node is one subject."""

    def __init__(self, viewer: OwnViewer, subject: Subject) -> None:
        super().__init__(viewer.model, viewer.graph)
        self._viewer, self._subject = viewer, subject

    def view(self, nodes: Tensor, overridden: Tensor | None = None) -> "OwnView":
        return OwnView(self._viewer, [self._subject])


class SubjectRunner(LinkView):
    """Runs the module for one subject, with other features or any set of its `candidates`, as `cut` says.

    Args:
        strict: Keep to that cut. Otherwise the whole graph stands in for a piece that is nearly as large, and
            for one that the module cannot take, such as a piece without any node of some type.
    """

    def __init__(
        self, viewer: OwnViewer, subject: Subject, candidates: LinkEdits = NO_LINKS, *, strict: bool = False
    ) -> None:
        self._viewer, self._subject, self._candidates, self._strict = viewer, subject, candidates, strict
        self.cut, self._hops, cutter = viewer.traits.cut, viewer.traits.hops, viewer.cutter
        self._joined, self.at_a_time, width = None, 1, cutter.graph.x.shape[1]
        self._whole = self.cut == "whole"
        if self.cut in ("joined", "joined_with_degrees"):
            graph, padded = cutter.edited(subject.given), self.cut != "joined"
            variants = Variants(
                graph, subject.node, self._hops, candidates, counts_degrees=padded, padded=padded
            )
            checkpoint(len(variants.nodes) * width * _ELEMENT_SECONDS)
            self._joined = JoinedPieces(cutter, graph, variants)
            self.at_a_time = variants.at_a_time(max(width, 1), MESSAGE_WIDTH, MOST_ELEMENTS)
        elif not self._whole:
            subgraph = cutter.around(subject.given, subject.node, self._hops + 1)
            elements = len(subgraph.nodes) * max(width, 1) + int(subgraph.degrees.sum()) * MESSAGE_WIDTH
            self.at_a_time = max(1 + strict, MOST_ELEMENTS // elements)
            self._whole = self.at_a_time == 1 and 2 * len(subgraph.nodes) > cutter.graph.size

    def logits(self, sets: np.ndarray, rows: RowEdits | None = None) -> Tensor:
        return self._scores(sets, None, rows)

    def agrees(self, chosen: np.ndarray, final: Tensor, rows: RowEdits | None = None) -> bool:
        viewer = self._viewer
        if self.cut == viewer.traits.cut != "whole" and not viewer.model.agree(
            self.logits(chosen[None], rows)[0], final
        ):
            viewer.distrust_subgraphs()
        return self.cut == viewer.traits.cut

    def with_rows(self, rows: Tensor) -> Tensor:
        """Score the subject with each of `rows` as its features: (K, D) → (K, C)."""
        return torch.cat(
            [self._scores(np.empty((len(part), 0), np.int64), part) for part in rows.split(self.at_a_time)]
        )

    def _scores(self, sets: np.ndarray, rows: Tensor | None, edits: RowEdits | None = None) -> Tensor:
        viewer = self._viewer
        if self._whole and len(sets) > 1:
            return torch.cat(
                [
                    self._scores(
                        sets[[k]], None if rows is None else rows[[k]], edits and edits.of(np.array([k]))
                    )
                    for k in range(len(sets))
                ]
            )
        try:
            if self._joined is not None:
                piece = (
                    self._joined.piece(sets, edits) if rows is None else self._joined.with_own_rows(len(rows))
                )
                return viewer.scores(piece, rows)
            if rows is None:
                pieces = [self._alone(Edit(links=self._candidates[each[each >= 0]])) for each in sets]
                pieces = [viewer.cutter.with_rows(piece, edits, k) for k, piece in enumerate(pieces)]
            else:
                pieces = [self._unedited] * len(rows)
            return viewer.scores(side_by_side(pieces), rows)
        except OwnModelError:
            if self._whole or self._strict:
                raise
        self._joined, self._whole, self.at_a_time = None, True, 1
        vars(self).pop("_unedited", None)
        return self._scores(sets, rows, edits)

    @cached_property
    def _unedited(self) -> Piece:
        return self._alone(NO_EDIT)

    def _alone(self, edit: Edit) -> Piece:
        cutter, node, edit = self._viewer.cutter, self._subject.node, self._subject.given.then(edit)
        return cutter.whole(edit, node) if self._whole else cutter.plain(edit, node, self._hops + 1)


class OwnView(View):
    """The view of a user's module. A search's candidate on which it returns NaN counts as no change."""

    def __init__(self, viewer: OwnViewer, subjects: list[Subject]) -> None:
        self._viewer, self._subjects = viewer, subjects
        self._first: Tensor | None = None
        self.differentiable = viewer.traits.differentiable
        self.stepwise = dict(viewer.traits.stepwise)

    @property
    def candidate_seconds(self) -> float:
        return sum(MOST_ELEMENTS * _ELEMENT_SECONDS / each.at_a_time for each in self._runners)

    def logits(self, x: Tensor) -> Tensor:
        # A search may look between whole numbers, where a tensor of integers has no value.
        logits = self._scores(x if self._viewer.cutter.data.x_dtype.is_floating_point else x.round())
        if self._first is None:
            self._first = finite(logits)[:, :1].detach()
        return logits.where(logits.isfinite().all(2, keepdim=True), self._first)

    def final(self, x: Tensor) -> Tensor:
        """Score on the whole graph if the model confirms. If the search used subgraphs, they must agree."""
        viewer, searched = self._viewer, self._first is not None
        if not viewer.confirms or (searched and self._runners[0].cut == "whole"):
            return finite(self._scores(x))
        pairs = zip(self._subjects, x[:, 0].cpu().numpy(), strict=True)
        whole = [viewer.whole_scores(subject.edited(Edit({subject.node: row}))) for subject, row in pairs]
        confirmed = finite(torch.stack(whole))
        if searched and not viewer.model.agree(self.logits(x), confirmed):
            viewer.distrust_subgraphs()
            raise Unconfirmed
        return confirmed

    @cached_property
    def _runners(self) -> list[SubjectRunner]:
        return [SubjectRunner(self._viewer, subject) for subject in self._subjects]

    def _scores(self, x: Tensor) -> Tensor:
        return torch.stack([runner.with_rows(rows) for runner, rows in zip(self._runners, x, strict=True)])


def finite(logits: Tensor) -> Tensor:
    if not logits.isfinite().all():
        raise OwnModelError(
            "The model returns NaN or infinity for the subject as the request gives or changes it. Check "
            "those values."
        )
    return logits


class OwnTwins(TwinViewer[Wrapper]):
    """A user's twins. Each runs on the pieces that were found to suit it, through its own viewer."""

    def __init__(self, viewers: Sequence[OwnViewer], graph: GraphTensors) -> None:
        super().__init__([viewer.model for viewer in viewers], graph, {})
        self._viewers = viewers

    def of_scene(self, subject: Subject, graph: Graph, readout: Readout | None) -> Tensor:
        return torch.stack([viewer.scene(graph, readout).score(subject) for viewer in self._viewers])

    def of_subject(self, subject: Subject) -> Tensor:
        row = torch.from_numpy(self.graph.source.edited(subject.given).row(subject.node)[None])
        scores = torch.cat([SubjectRunner(viewer, subject).with_rows(row) for viewer in self._viewers])
        if not scores.isfinite().all():
            raise OwnModelError("A twin returns NaN or infinity for the node as the answer changes it.")
        return scores
