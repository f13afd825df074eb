"""Guesses at which nodes a subject would gain from being linked to. They only choose and order candidates."""

from dataclasses import dataclass

import numpy as np
import torch

from counterflow.graphs.edited import EditedGraph
from counterflow.graphs.matrices import among
from counterflow.models.task import Readout

_POOL = 512


class Favour:
    """A score for each stored node: the higher, the more a link to it should help.

    Attributes:
        most_removals: The most of the subject's own links that a search tries to remove.
    """

    most_removals = 128

    def __call__(self, nodes: np.ndarray, links: EditedGraph) -> np.ndarray:
        raise NotImplementedError

    def suggested(self) -> np.ndarray:
        """List further nodes to link to, beside those that are near or similar."""
        return np.empty(0, np.int64)

    def may_link(self, ends: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Mask the new links that would be of a kind that the graph has."""
        return np.ones(len(others), bool)


@dataclass
class Leaning(Favour):
    """How far stored nodes lean from the `rival` to the `target`."""

    scores: np.ndarray
    target: int
    rival: int
    readout: Readout | None = None

    def __call__(self, nodes: np.ndarray, links: EditedGraph) -> np.ndarray:
        """Score `nodes`. One with many links counts for less along each."""
        lean = self._lean(nodes)
        if (unscored := nodes >= len(self.scores)).any():  # They lean as their scored neighbours do.
            others = np.unique(nodes[unscored])
            place, heard = links.incoming(others)
            place, heard = place[heard < len(self.scores)], heard[heard < len(self.scores)]
            sums, counts = (np.bincount(place, each, len(others)) for each in (self._lean(heard), None))
            lean[unscored] = (sums / counts.clip(1))[others.searchsorted(nodes[unscored])]
        return lean / np.sqrt(links.degrees(nodes) + 1)

    def _lean(self, nodes: np.ndarray) -> np.ndarray:
        logits = self.scores.take(nodes, axis=0, mode="clip")
        if self.readout:
            logits = self.readout.votes(torch.from_numpy(logits)).numpy()
        return logits[:, self.target] - logits[:, self.rival]


class Likeness(Favour):
    """How like a pair's `target` each node is, by the neighbours that they share.

    Args:
        rising: The pair's score is to rise. Otherwise the least alike are favoured.
        sides: Given if all links join one of these sorted nodes to another, as items to users.
    """

    most_removals = 1_024

    def __init__(self, links: EditedGraph, target: int, *, rising: bool, sides: np.ndarray | None) -> None:
        near = np.sort(links.neighbours(target))
        near = np.sort(near[links.degrees(near).argsort(kind="stable")[:_POOL]])
        self._nodes, shared = np.unique(np.append(links.incoming(near)[1], near), return_counts=True)
        self._scores = (2 * rising - 1) * shared / np.sqrt(links.degrees(self._nodes) + 1)
        self._rising, self._sides = rising, sides

    def __call__(self, nodes: np.ndarray, links: EditedGraph) -> np.ndarray:
        scores, known = np.zeros(len(nodes)), among(nodes, self._nodes)
        scores[known] = self._scores[self._nodes.searchsorted(nodes[known])]
        return scores

    def suggested(self) -> np.ndarray:
        return self._nodes[(-self._scores).argsort(kind="stable")][: _POOL * self._rising]

    def may_link(self, ends: np.ndarray, others: np.ndarray) -> np.ndarray:
        if self._sides is None:
            return super().may_link(ends, others)
        return among(ends, self._sides) != among(others, self._sides)
