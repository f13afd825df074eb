"""`OwnPairs`, a user's module that scores pairs of nodes, with its views and the ranking of targets."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor

from counterflow.errors import OwnModelError
from counterflow.graphs.edit import NO_LINKS, Edit, LinkEdits, Subject
from counterflow.graphs.graph import Graph
from counterflow.graphs.pairs import ranked_among, sample_pairs
from counterflow.graphs.variants import Variants
from counterflow.models.base import MOST_ELEMENTS, LinkView, RowEdits
from counterflow.models.own.bound import MESSAGE_WIDTH
from counterflow.models.own.model import Own
from counterflow.models.own.pieces import JoinedPieces, Piece
from counterflow.models.own.view import OwnViewer, finite
from counterflow.models.registry import register_classifier
from counterflow.models.task import RANK, Readout
from counterflow.support.interruption import checkpoint

_SPARE_RIVALS = 48
"""A search on pieces ranks the pair among the targets that decide its goal, and this many more."""
_FAR = 1e6
"""The logits by which a rank clears an end that is open."""
_SPREADS = 4
_SAME_LOGITS = 5e-4


class PairViewer(OwnViewer):
    """The viewer of a model of pairs. On the whole graph it scores a fixed sample of pairs, for probes."""

    @cached_property
    def sample(self) -> np.ndarray:
        return sample_pairs(self.cutter.graph)

    def question(self) -> tuple[int, tuple[Tensor, ...]]:
        return len(self.sample), (self._pairs(np.arange(self.cutter.graph.size), self.sample),)

    def whole(self, edit: Edit) -> Piece:
        return self.cutter.whole(edit)._replace(centres=self.sample)

    def outputs(self, piece: Piece) -> Tensor:
        """Run the module on a piece's pairs: (K, R, outputs)."""
        checkpoint()
        centres = cast(np.ndarray, piece.centres)
        pairs = self._pairs(piece.nodes, centres)
        output = self.model.run(self.built(piece), pairs.shape[1], pairs).cpu()
        return (output if piece.x.requires_grad else output.detach()).unflatten(0, (len(centres), -1))

    def scores(self, piece: Piece, rows: Tensor | None = None) -> Tensor:
        return self.model.as_scores(self.outputs(piece).flatten(0, 1))

    def whole_scores(self, subject: Subject) -> Tensor:
        return self.scores(self.cutter.whole(subject.given)._replace(centres=np.array([subject.nodes])))

    def scene(self, graph: Graph, readout: Readout | None) -> "PairScene":
        return PairScene(self, readout)

    def _pairs(self, nodes: np.ndarray, centres: np.ndarray) -> Tensor:
        numbers = self.cutter.data.numbers(nodes)[centres]
        return torch.from_numpy(
            np.stack([numbers[:, 0].repeat(centres.shape[1] - 1), numbers[:, 1:].ravel()])
        )


@register_classifier(rank=31)
class OwnPairs(Own):
    """A user's module as a classifier of pairs.

    Attributes:
        spreads: The standard deviation of each score by which pairs can be ranked.
    """

    kind = "own_pairs"
    subject = "pair"
    viewer = PairViewer
    spreads: Sequence[float] = ()

    @classmethod
    def restored(cls, width: int, classes: int, settings: Mapping[str, Any], *, trusted: bool) -> Self:
        own = super().restored(width, classes, settings, trusted=trusted)
        own.spreads = settings["spreads"]
        return own

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"spreads": list(self.spreads)}

    def ranking_scores(self, output: Tensor) -> tuple[Tensor, Tensor]:
        """Return what ranks pairs, (P, scores): as the module gives it, and on the scale of logits."""
        scores = self.as_scores(output)
        if self.task.kind != "classes":
            return output, scores
        return output if output.shape[1] == 1 else output[:, 1:2] - output[:, :1], scores[:, 1:2] - scores[
            :, :1
        ]


class PairScene:
    """One request's pair. For a goal of rank, its scores are those that `Readout.ranked` describes.

    Attributes:
        rivals: The targets that a search on pieces ranks it among. They gain any that `score` finds ahead.
    """

    def __init__(self, viewer: PairViewer, readout: Readout | None) -> None:
        self.viewer, self._model, self._readout = viewer, cast(OwnPairs, viewer.model), readout
        self.ranked, self.rivals = bool(readout and readout.ranked), np.empty(0, np.int64)

    @property
    def on_whole_graph(self) -> bool:
        return self.ranked or self.viewer.on_whole_graph

    def score(self, subject: Subject) -> Tensor:
        if not self.on_whole_graph:
            return finite(PairRunner(self, subject, NO_LINKS).logits(np.empty((1, 0), np.int64))[0])
        others = self.others(subject)
        outputs = self.viewer.outputs(self.whole(subject, subject.given, others))
        if self._readout and self._readout.span and self.ranked:
            deciding = max(end for end in self._readout.span[:2] if math.isfinite(end))
            order = self._ranking(outputs)[0][0, 1:].argsort(descending=True).numpy()
            if not np.isin(others[order[: int(deciding)]], self.rivals).all():
                self.rivals = np.union1d(self.rivals, others[order[: int(deciding) + _SPARE_RIVALS]])
        return finite(self.read(outputs)[0])

    def standing(self, subject: Subject) -> tuple[float, int] | None:
        graph, (source, target) = self.viewer.cutter.graph, subject.nodes
        among = ranked_among(graph, source)
        if target not in among or not self._model.spreads or self._model.confirm is False:
            return None
        given = self.ranking_scores(subject, among[among != target])
        return float(given[0]), 1 + int((given[1:] > given[0]).sum())

    def ranking_scores(self, subject: Subject, others: np.ndarray) -> Tensor:
        """Score the pair's target, and then the `others`, for its source and on the whole graph."""
        given = self._ranking(self.viewer.outputs(self.whole(subject, subject.given, others)))[0][0]
        finite(given.nan_to_num(torch.nan, 0, 0))
        return given

    def link_view(self, subject: Subject, candidates: LinkEdits, *, rows: bool = False) -> "PairRunner":
        return PairRunner(self, subject, candidates)

    def others(self, subject: Subject) -> np.ndarray:
        """List all the targets that the goal sets the pair against."""
        among = ranked_among(self.viewer.cutter.graph, subject.node) if self.ranked else self.rivals
        return among[among != subject.nodes[1]]

    def whole(self, subject: Subject, edit: Edit, others: np.ndarray) -> Piece:
        return self.viewer.cutter.whole(edit)._replace(centres=np.append(subject.nodes, others)[None])

    def read(self, outputs: Tensor) -> Tensor:
        """Turn the outputs for a target and then its rivals, (K, R, outputs), into scores, (K, C)."""
        if not (self._readout and self._readout.span and self.ranked):
            return self._model.as_scores(outputs[:, 0])
        (given, logits), (least, most, _) = self._ranking(outputs), self._readout.span
        rank = 1 + (given[:, 1:] > given[:, :1]).sum(1)
        unit = (self._model.spreads[self._readout.output or 0] or 1.0) / _SPREADS
        leads = ((logits[:, :1] - logits[:, 1:]) / unit).clamp(-_FAR, _FAR).sort().values
        far = torch.full_like(given[:, 0], -_FAR)
        above = leads[:, int(least) - 2] if least > 1 else far
        below = -leads[:, int(most) - 1] if most <= leads.shape[1] else far
        # Where scores tie, the rank itself says on which side of an end the pair is.
        above, below = (
            gap.clamp(min=1e-20).where(outside, gap.clamp(max=0))
            for gap, outside in ((above, rank < least), (below, rank > most))
        )
        scores = torch.stack([given[:, 0], rank.float(), above, torch.full_like(far, 1e-30), below], 1)
        return scores.masked_fill(given.isnan().any(1, keepdim=True), torch.nan)

    def _ranking(self, outputs: Tensor) -> list[Tensor]:
        column = (self._readout and self._readout.output) or 0
        both = self._model.ranking_scores(outputs.flatten(0, 1))
        return [each[:, column].view(outputs.shape[:2]) for each in both]


class PairRunner(LinkView):
    """Runs the module for one pair: on the joined variants of its piece, or else on the whole graph.

    Args:
        strict: Never fall back on the whole graph.
    """

    def __init__(
        self, scene: PairScene, subject: Subject, candidates: LinkEdits, *, strict: bool = False
    ) -> None:
        self._scene, self._subject, self._candidates, self._strict = scene, subject, candidates, strict
        viewer, self._others = scene.viewer, scene.others(subject)
        self._rivals, self._joined, self.at_a_time = scene.rivals, None, 1
        if viewer.traits.cut != "whole":
            graph, padded = viewer.cutter.edited(subject.given), viewer.traits.cut != "joined"
            others = np.append(subject.nodes[1], self._rivals)
            variants = Variants(
                graph,
                subject.node,
                viewer.traits.hops,
                candidates,
                counts_degrees=padded,
                padded=padded,
                others=others,
            )
            self._joined = JoinedPieces(viewer.cutter, graph, variants)
            width = viewer.cutter.graph.x.shape[1] + len(others) * MESSAGE_WIDTH // variants.copies
            self.at_a_time = variants.at_a_time(width, MESSAGE_WIDTH, 4 * MOST_ELEMENTS)
        self.exact = self._joined is None or len(self._rivals) == len(self._others)

    def logits(self, sets: np.ndarray, rows: RowEdits | None = None) -> Tensor:
        scene, viewer, subject = self._scene, self._scene.viewer, self._subject
        if self._joined is not None:
            try:
                return scene.read(viewer.outputs(self._joined.piece(sets, rows)))
            except OwnModelError:
                if self._strict:
                    raise
            self._joined, self.at_a_time = None, 1
        edits = (subject.given.then(Edit(links=self._candidates[each[each >= 0]])) for each in sets)
        pieces = (scene.whole(subject, edit, self._others) for edit in edits)
        return torch.cat(
            [
                scene.read(viewer.outputs(viewer.cutter.with_rows(piece, rows, k)))
                for k, piece in enumerate(pieces)
            ]
        )

    def agrees(self, chosen: np.ndarray, final: Tensor, rows: RowEdits | None = None) -> bool:
        if self._joined is None:
            return True
        scene, searched = self._scene, self.logits(chosen[None], rows)[0]
        if scene.ranked:
            same = torch.allclose(searched[RANK + 1 :], final[RANK + 1 :], 1e-4, _SAME_LOGITS)
        else:
            same = scene.viewer.model.agree(searched, final)
        if not same and scene.rivals is self._rivals:
            scene.viewer.distrust_subgraphs()
        return same
