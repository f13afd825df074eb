"""Views of a user's module. The module only ever sees a graph that is really edited, never a mask."""

import warnings
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from counterflow.errors import OwnModelError
from counterflow.graphs.edit import NO_EDIT, NO_LINKS, Edit, Subject
from counterflow.graphs.edited import EditedGraph
from counterflow.graphs.matrices import dense, to_torch
from counterflow.graphs.variants import Variants
from counterflow.models.base import MOST_ELEMENTS, Classifier, LinkView, Unconfirmed, View
from counterflow.models.inputs import GraphTensors
from counterflow.models.viewer import Viewer
from counterflow.support.interruption import checkpoint

Output = Literal["logits", "log_probabilities", "probabilities"]
Cut = Literal["joined", "joined_with_degrees", "plain", "whole"]
"""What a module runs on. `joined` is one batch of `Variants`, and `plain` a subgraph for each candidate."""

SMALL_GRAPH = 10_000
"""Up to this many nodes, answers are confirmed on the whole graph unless the user says otherwise."""
_MESSAGE_WIDTH = 64
"""A guess at the width of a module's messages, for bounding the memory of a pass."""
_ELEMENT_SECONDS = 2e-9
_ORDINARY_HOPS, _ORDINARY_DEGREE = 3, 100
_ORDINARY_SECONDS, _LONG_SECONDS = 0.01, 1.0


class Traits(NamedTuple):
    """What `probe` has found out about a module. `hops` is only a guess where `cut` is the whole graph."""

    output: Output = "logits"
    hops: int = 2
    cut: Cut = "whole"
    differentiable: bool = True


class Wrapper(Classifier, Protocol):
    """What these views need of `model.Own`."""

    dtype: torch.dtype
    confirm: bool | None

    def run(self, x: Tensor, edge_index: Tensor) -> Tensor: ...
    def as_logits(self, output: Tensor) -> Tensor: ...


def agree(logits: Tensor, others: Tensor) -> bool:
    """Test whether two sets of logits differ only by rounding, which grows with the largest of them."""
    gap = (logits.log_softmax(-1) - others.log_softmax(-1)).abs().amax(-1)
    return bool((gap <= 2e-4 + 2e-5 * others.abs().amax(-1)).all())


class OwnViewer(Viewer[Wrapper]):
    """The viewer of a user's module.

    Attributes:
        traits: The model's, until an answer shows that its subgraphs cannot be trusted.
    """

    def __init__(self, model: Wrapper, graph: GraphTensors, traits: Traits) -> None:
        super().__init__(model, graph)
        self.traits = traits
        self.confirms = graph.source.size <= SMALL_GRAPH if model.confirm is None else model.confirm

    def view(self, nodes: Tensor, overridden: Tensor | None = None) -> "OwnView":
        return OwnView(self, [Subject((node,)) for node in nodes.tolist()])

    def around(self, subject: Subject) -> Viewer[Wrapper]:
        return _SubjectViewer(self, subject)

    def link_view(self, subject: Subject, candidates: np.ndarray) -> "SubjectRunner":
        return SubjectRunner(self, subject, candidates)

    def pass_seconds(self, node: int) -> float:
        """Guess the time. Nothing is known of a user's code, so it never counts as quick."""
        ordinary = self.traits.cut != "whole" and self.traits.hops <= _ORDINARY_HOPS
        ordinary &= self.graph.source.index.degrees[node] <= _ORDINARY_DEGREE
        return _ORDINARY_SECONDS if ordinary else _LONG_SECONDS

    def whole_inputs(self, edit: Edit = NO_EDIT) -> tuple[Tensor, Tensor]:
        """Build `x` and `edge_index` of the edited graph, anew each time: a module may change its input."""
        graph = self.graph.source.edited(edit)
        return self.rows(graph, np.arange(graph.size)), to_torch(graph.edge_index()[0], self.graph.device)

    def rows(self, graph: EditedGraph, nodes: np.ndarray) -> Tensor:
        dtype = np.float64 if self.model.dtype == torch.float64 else np.float32
        return to_torch(dense(graph.rows(nodes, dtype)), self.graph.device)

    def logits(self, x: Tensor, edge_index: Tensor, centres: slice | list[int]) -> Tensor:
        """Run the module, and return the logits of the nodes at `centres`."""
        checkpoint(x.numel() * _ELEMENT_SECONDS)
        return self.model.as_logits(self.model.run(x, edge_index)[centres])

    def whole_logits(self, subject: Subject) -> Tensor:
        return self.logits(*self.whole_inputs(subject.given), list(subject.nodes))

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
    """Runs the module for one subject, with other features or any set of its `candidates`, as `cut` says."""

    def __init__(self, viewer: OwnViewer, subject: Subject, candidates: np.ndarray = NO_LINKS) -> None:
        self._viewer, self._subject, self._candidates = viewer, subject, candidates
        self.cut, self._hops = viewer.traits.cut, viewer.traits.hops
        self._graph = graph = viewer.graph.source.edited(subject.given)
        self._variants, self.at_a_time, width = None, 1, graph.x.shape[1]
        if self.cut in ("joined", "joined_with_degrees"):
            self._variants = variants = Variants(
                graph, subject.node, self._hops, candidates, counts_degrees=self.cut != "joined"
            )
            checkpoint(len(variants.nodes) * width * _ELEMENT_SECONDS)
            self._rows = viewer.rows(graph, variants.nodes)
            self.at_a_time = variants.at_a_time(width, _MESSAGE_WIDTH, MOST_ELEMENTS)

    def logits(self, sets: np.ndarray) -> Tensor:
        if self._variants is not None:
            return self._viewer.logits(*self._batched(self._variants, sets, own_rows=False))
        edits = (Edit(links=self._candidates[chosen[chosen >= 0]]) for chosen in sets)
        return torch.cat([self._viewer.logits(*self._alone(edit)) for edit in edits])

    def agrees(self, chosen: np.ndarray, final: Tensor) -> bool:
        viewer = self._viewer
        if self.cut == viewer.traits.cut != "whole" and not agree(self.logits(chosen[None])[0], final):
            viewer.distrust_subgraphs()
        return self.cut == viewer.traits.cut

    def with_rows(self, rows: Tensor) -> Tensor:
        """Score the subject with each of `rows` as its features: (K, D) → (K, C)."""
        return torch.cat([self._with_rows(part) for part in rows.split(self.at_a_time)])

    def _with_rows(self, rows: Tensor) -> Tensor:
        if self._variants is None:
            x, edge_index, centres = self._unedited
            x = x.clone()
        else:
            unedited = np.empty((len(rows), 0), np.int64)
            x, edge_index, centres = self._batched(self._variants, unedited, own_rows=True)
        x[centres] = rows.to(x.dtype)
        return self._viewer.logits(x, edge_index, centres)

    @cached_property
    def _unedited(self) -> tuple[Tensor, Tensor, slice]:
        return self._alone(NO_EDIT)

    def _alone(self, edit: Edit) -> tuple[Tensor, Tensor, slice]:
        """Build the module's inputs for one edit, and find the subject in them."""
        viewer, node = self._viewer, self._subject.node
        if self.cut == "whole":
            return *viewer.whole_inputs(self._subject.given.then(edit)), slice(node, node + 1)
        graph = self._graph.edited(edit)
        subgraph = graph.subgraph((node,), self._hops + 1)
        return (
            viewer.rows(graph, subgraph.nodes),
            self._edge_index(subgraph.nodes, subgraph.links()),
            slice(1),
        )

    def _batched(self, variants: Variants, sets: np.ndarray, own_rows: bool) -> tuple[Tensor, Tensor, slice]:
        """Build the module's inputs for a variant of each set, and find the subject's copies in them."""
        origin, links, degrees, outermost = variants.batch(sets, own_rows=own_rows)
        device = self._rows.device
        if self.cut == "joined":
            x = self._rows.index_select(0, to_torch(origin, device))
        else:
            # The outermost nodes keep their degrees through one more node, whose features reach no centre.
            padded = outermost.repeat(degrees[outermost])
            links = np.hstack([links, [np.full(len(padded), len(origin)), padded]])
            x = self._rows.index_select(0, to_torch(np.append(origin, 0), device))
            x[-1] = x[-1] == 0
        return x, self._edge_index(variants.nodes[origin], links), slice(len(sets))

    def _edge_index(self, nodes: np.ndarray, links: np.ndarray) -> Tensor:
        return to_torch(np.hstack([links, self._graph.self_loops(nodes)]), self._viewer.graph.device)


class OwnView(View):
    """The view of a user's module. A search's candidate on which it returns NaN counts as no change."""

    def __init__(self, viewer: OwnViewer, subjects: list[Subject]) -> None:
        self._viewer, self._subjects = viewer, subjects
        self._first: Tensor | None = None
        self.differentiable = viewer.traits.differentiable

    @property
    def candidate_seconds(self) -> float:
        return sum(MOST_ELEMENTS * _ELEMENT_SECONDS / each.at_a_time for each in self._runners)

    def logits(self, x: Tensor) -> Tensor:
        logits = self._scores(x)
        if self._first is None:
            self._first = _finite(logits)[:, :1].detach()
        return logits.where(logits.isfinite().all(2, keepdim=True), self._first)

    def final(self, x: Tensor) -> Tensor:
        """Score on the whole graph if the model confirms. If the search used subgraphs, they must agree."""
        viewer, searched = self._viewer, self._first is not None
        if not viewer.confirms or (searched and self._runners[0].cut == "whole"):
            return _finite(self._scores(x))
        pairs = zip(self._subjects, x[:, 0].cpu().numpy(), strict=True)
        whole = [viewer.whole_logits(subject.edited(Edit({subject.node: row}))) for subject, row in pairs]
        confirmed = _finite(torch.stack(whole))
        if searched and not agree(self.logits(x), confirmed):
            viewer.distrust_subgraphs()
            raise Unconfirmed
        return confirmed

    @cached_property
    def _runners(self) -> list[SubjectRunner]:
        return [SubjectRunner(self._viewer, subject) for subject in self._subjects]

    def _scores(self, x: Tensor) -> Tensor:
        return torch.stack([runner.with_rows(rows) for runner, rows in zip(self._runners, x, strict=True)])


def _finite(logits: Tensor) -> Tensor:
    if not logits.isfinite().all():
        raise OwnModelError(
            "The model returns NaN or infinity for the node as the request gives or changes it."
        )
    return logits
