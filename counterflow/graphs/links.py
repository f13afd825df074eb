"""A graph's links with a request's edits laid over them. Nothing here copies or changes the graph."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from counterflow.support.interruption import checkpoint

_LINK_SECONDS = 1e-7
"""To list a link, and to sort it afterwards."""

ADD, REMOVE = 1, -1
NO_EDITS = np.empty((0, 3), np.int64)
"""A table of edits has a row for each: its two ends, and `ADD` or `REMOVE`."""


class Situation(NamedTuple):
    """One node as a request sees it: with the features `row`, (D,), in the graph with `edits`.

    A draft's `node` is the number of nodes, and its links are among the edits.
    """

    node: int
    row: np.ndarray
    edits: np.ndarray = NO_EDITS

    def edited(self, edits: np.ndarray) -> Self:
        return self._replace(edits=net_edits(self.edits, edits))


def edits_at(node: int, others: np.ndarray, action: int) -> np.ndarray:
    """The same edit of the link between `node` and each of `others`."""
    return np.column_stack([np.full(len(others), node), others, np.full(len(others), action)]).astype(
        np.int64
    )


def pair_keys(edits: np.ndarray) -> np.ndarray:
    """A number for each edit's link, whichever end comes first."""
    return np.minimum(edits[:, 0], edits[:, 1]) << 32 | np.maximum(edits[:, 0], edits[:, 1])


def net_edits(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    """One table after the other. A link that both edit ends as it began."""
    if not len(earlier) or not len(later):
        return later if len(later) else earlier
    both = np.vstack([earlier, later])
    _, first, counts = np.unique(pair_keys(both), return_index=True, return_counts=True)
    return both[first[counts == 1]]


def among(values: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """`np.isin` for a sorted second argument, in a fraction of its time."""
    if not len(ordered):
        return np.zeros(len(values), bool)
    return ordered.take(ordered.searchsorted(values), mode="clip") == values


def spans(first: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """All positions in the ranges that begin at `first`, each after its range's number."""
    place = np.arange(len(first)).repeat(counts)
    return place, np.arange(len(place)) + (first - counts.cumsum() + counts)[place]


class Piece(NamedTuple):
    """Links among some `nodes` of a larger graph, by their places in `nodes`."""

    nodes: np.ndarray
    senders: np.ndarray
    receivers: np.ndarray


@dataclass(frozen=True)
class Links:
    """The nodes that each node hears from, as the rows of a sparse matrix. An edit holds both ways.

    Attributes:
        looped: Every stored row also holds its own node, as Â's do. That is no link.
    """

    starts: np.ndarray
    senders: np.ndarray
    looped: bool
    edits: np.ndarray = field(default_factory=NO_EDITS.copy)

    @classmethod
    def of(cls, adjacency: csr_array) -> Self:
        return cls(adjacency.indptr, adjacency.indices, looped=True)

    @classmethod
    def directed(cls, pairs: np.ndarray, size: int) -> Self:
        """From senders and receivers, (2, E), with repeated ones kept. Self-loops are left out."""
        senders, receivers = pairs[:, pairs[0] != pairs[1]]
        starts = np.append(0, np.bincount(receivers, minlength=size).cumsum())
        return cls(starts, senders[receivers.argsort(kind="stable")], looped=False)

    @property
    def size(self) -> int:
        """How many nodes are stored, which is also a draft's number."""
        return len(self.starts) - 1

    def edited(self, edits: np.ndarray) -> Self:
        return replace(self, edits=net_edits(self.edits, edits)) if len(edits) else self

    def incoming(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each link into the sorted `nodes`: its receiver's place among them, and its sender."""
        first = self.starts[nodes].astype(np.int64)
        counts = self.starts.take(nodes + 1, mode="clip") - first
        checkpoint(_LINK_SECONDS * counts.sum())
        place, entries = spans(first, counts)
        senders, receivers = self.senders[entries].astype(np.int64), nodes[place].astype(np.int64)
        kept = senders != receivers
        if not len(self.edits):
            return place[kept], senders[kept]
        removed, added = self._overlay
        kept &= ~among(receivers << 32 | senders, removed)
        added = added[among(added[:, 0], nodes)]
        return np.append(place[kept], nodes.searchsorted(added[:, 0])), np.append(senders[kept], added[:, 1])

    def neighbours(self, node: int) -> np.ndarray:
        return self.incoming(np.array([node]))[1]

    def degrees(self, nodes: np.ndarray) -> np.ndarray:
        """How many links lead into each of the distinct `nodes`, in any order."""
        stored = self.starts.take(nodes + 1, mode="clip") - self.starts[nodes]
        degrees = np.maximum(stored.astype(np.int64) - self.looped, 0)
        if len(self.edits):
            (touched,) = among(nodes, np.unique(self.edits[:, :2])).nonzero()
            touched = touched[nodes[touched].argsort()]
            degrees[touched] = np.bincount(self.incoming(nodes[touched])[0], minlength=len(touched))
        return degrees

    def count(self, receivers: np.ndarray, senders: np.ndarray) -> np.ndarray:
        """How many links lead from each of `senders` to its receiver."""
        nodes = np.unique(receivers)
        place, heard = self.incoming(nodes)
        present, wanted = np.sort(nodes[place] << 32 | heard), receivers << 32 | senders
        return present.searchsorted(wanted, "right") - present.searchsorted(wanted)

    def rings(self, node: int, hops: int) -> list[np.ndarray]:
        """The sorted nodes at each distance from 0 to `hops`."""
        rings = [seen := np.array([node])]
        for _ in range(hops):
            reached = np.unique(self.incoming(rings[-1])[1])
            rings.append(reached[~among(reached, seen)])
            seen = np.sort(np.append(seen, rings[-1]))
        return rings

    def piece(self, node: int, hops: int) -> Piece:
        """All that lies within `hops` of a node, which comes first."""
        nodes = np.sort(np.concatenate(self.rings(node, hops)))
        receivers, senders = self.incoming(nodes)
        inside = among(senders, nodes)
        swap, centre = np.arange(len(nodes)), nodes.searchsorted(node)
        swap[0], swap[centre] = centre, 0
        return Piece(nodes[swap], swap[nodes.searchsorted(senders[inside])], swap[receivers[inside]])

    @cached_property
    def _overlay(self) -> tuple[np.ndarray, np.ndarray]:
        """The removed links' sorted keys, and the added ones' receivers and senders, each way."""
        both = np.vstack([self.edits, self.edits[:, [1, 0, 2]]])
        removed = both[both[:, 2] == REMOVE]
        return np.sort(removed[:, 0] << 32 | removed[:, 1]), both[both[:, 2] == ADD, :2]
