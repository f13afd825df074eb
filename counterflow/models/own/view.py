"""The viewer and views of a user's module."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from counterflow.errors import OwnModelError
from counterflow.graphs.edit import Edit, LinkEdits, Subject
from counterflow.graphs.graph import Graph
from counterflow.models.base import MOST_ELEMENTS, LinkView, Unconfirmed, View
from counterflow.models.inputs import GraphTensors
from counterflow.models.own.bound import ELEMENT_SECONDS, BoundModule, Wrapper
from counterflow.models.own.pieces import side_by_side
from counterflow.models.own.runner import SubjectRunner
from counterflow.models.task import Readout
from counterflow.models.twins import TwinViewer
from counterflow.models.viewer import Viewer

_ORDINARY_HOPS, _ORDINARY_DEGREE = 3, 100
_ORDINARY_SECONDS, _LONG_SECONDS = 0.01, 1.0
_TOGETHER = 32
"""How many subjects are searched at once, so that they share the module's calls."""
_GROUP_SHARE, _SHARED_VARIANTS = 0.25, 8
"""Such a call has this share of a pass's memory. A piece's shared nodes count as so many variants."""


class OwnViewer(BoundModule):
    """The viewer of a user's module."""

    @property
    def at_a_time(self) -> int:
        return _TOGETHER if self.traits.cut != "whole" and self.traits.hops <= _ORDINARY_HOPS else 1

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


class _SubjectViewer(Viewer[Wrapper]):
    """A viewer whose only node is one subject."""

    def __init__(self, viewer: OwnViewer, subject: Subject) -> None:
        super().__init__(viewer.model, viewer.graph)
        self._viewer, self._subject = viewer, subject

    def view(self, nodes: Tensor, overridden: Tensor | None = None) -> "OwnView":
        return OwnView(self._viewer, [self._subject])


class OwnView(View):
    """The view of a user's module. A search's candidate on which it returns NaN counts as no change."""

    def __init__(self, viewer: OwnViewer, subjects: list[Subject]) -> None:
        self._viewer, self._subjects = viewer, subjects
        self._first: Tensor | None = None
        self.differentiable = viewer.traits.differentiable
        self.stepwise = dict(viewer.traits.stepwise)

    @property
    def dear(self) -> bool:
        # A subject that could share a batch never counts, so that it gets the same answer there as alone.
        return self._viewer.at_a_time == 1 and self._runners[0].dear

    @property
    def candidate_seconds(self) -> float:
        return max(MOST_ELEMENTS * ELEMENT_SECONDS / each.at_a_time for each in self._runners)

    def logits(self, x: Tensor) -> Tensor:
        return self.leading(x, None)

    def leading(self, x: Tensor, counts: Tensor | None) -> Tensor:
        # A search may look between whole numbers, where a tensor of integers has no value.
        x = x if self._viewer.cutter.data.x_dtype.is_floating_point else x.round()
        most = x.shape[1]
        sizes = [most] * len(x)
        if counts is not None and self._first is not None:
            sizes = counts.flatten().clamp(0, most).tolist()
        if self._first is not None and not any(sizes):
            return self._first.expand(-1, most, -1)
        scores = torch.cat(list(self._in_groups(x, sizes)))
        if min(sizes) == most:
            logits = scores.unflatten(0, x.shape[:2])
        else:
            wanted = torch.arange(most, device=x.device) < torch.tensor(sizes, device=x.device)[:, None]
            logits = scores.new_full((*wanted.shape, scores.shape[1]), torch.nan).index_put((wanted,), scores)
        if self._first is None:
            self._first = finite(logits[:, :1]).detach()
        return logits.where(logits.isfinite().all(2, keepdim=True), self._first)

    def final(self, x: Tensor) -> Tensor:
        """Score on the whole graph if the model confirms. If the search used subgraphs, they must agree."""
        viewer = self._viewer
        on_pieces = self._first is not None and not all(each.on_whole_graph for each in self._runners)
        if not viewer.confirms:
            return finite(self._each_alone(x))
        confirmed, rows = dict[int, Tensor](), x[:, 0].cpu().numpy()
        for group in self._far_apart() if on_pieces else [[place] for place in range(len(x))]:
            nodes = [self._subjects[place].node for place in group]
            edit = self._subjects[group[0]].given.then(Edit(dict(zip(nodes, rows[group], strict=True))))
            piece = viewer.whole(edit)._replace(centres=np.minimum(nodes, viewer.cutter.graph.num_nodes))
            confirmed.update(zip(group, viewer.spend(piece), strict=True))
        logits = finite(torch.stack([confirmed[place] for place in range(len(x))]).unsqueeze(1))
        if on_pieces and not viewer.model.agree(self._each_alone(x), logits):
            viewer.distrust_subgraphs()
            raise Unconfirmed
        return logits

    @cached_property
    def _runners(self) -> list[SubjectRunner]:
        return [SubjectRunner(self._viewer, subject) for subject in self._subjects]

    def _each_alone(self, x: Tensor) -> Tensor:
        """Give each subject a call of its own, which no other's edit can reach, whatever the module does."""
        return torch.stack([runner.with_rows(rows) for runner, rows in zip(self._runners, x, strict=True)])

    def _in_groups(self, x: Tensor, sizes: list[int]) -> Iterator[Tensor]:
        """Yield the scores of each subject's first `sizes` rows. Small pieces share a call of the module."""
        group, filled = list[tuple[SubjectRunner, Tensor]](), 0.0
        for runner, rows, size in zip(self._runners, x, sizes, strict=True):
            share = 1.0 if runner.on_whole_graph else (size + _SHARED_VARIANTS) / runner.at_a_time
            if size and group and filled + share > _GROUP_SHARE:
                yield self._together(group)
                group, filled = [], 0.0
            if size:
                group.append((runner, rows[:size]))
                filled += share
        yield self._together(group)

    def _together(self, group: list[tuple[SubjectRunner, Tensor]]) -> Tensor:
        if len(group) > 1:
            with suppress(OwnModelError):  # Alone, a subject falls back on the whole graph.
                pieces = [runner.piece(len(rows)) for runner, rows in group]
                return self._viewer.spend(side_by_side(pieces), torch.cat([rows for _, rows in group]))
        return torch.cat([runner.with_rows(rows, searching=True) for runner, rows in group])

    def _far_apart(self) -> list[list[int]]:
        """Group the subjects so that none feels another of its group. One pass then checks them all."""
        nodes = np.array([subject.node for subject in self._subjects])
        feels = np.array([each.on_whole_graph | np.isin(nodes, each.nodes) for each in self._runners])
        groups: list[list[int]] = []
        for place, near in enumerate(feels | feels.T):
            if (group := next((each for each in groups if not near[each].any()), None)) is None:
                groups.append(group := [])
            group.append(place)
        return groups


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
