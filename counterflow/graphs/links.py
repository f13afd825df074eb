"""Links: their types, lists of them, and the index that finds those into a node."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

MOST_NODES, MOST_TYPES = 1 << 26, 1 << 11
"""What fits into one of `link_keys`."""
ONE_WAY = -1
"""The mirror of a type whose links have no reverse."""
NEW = -1
"""The stored position of a link that an edit has added."""


class LinkType(NamedTuple):
    """One type of link. A graph without types has one, whose `name` is None.

    Attributes:
        number: Its place among the graph's types.
        mirror: The type that holds each link's reverse: itself if it is undirected, or `ONE_WAY`.
        typical: The attributes that a new link gets, (A,), with NaN for those that the type lacks.
        source, target: The node types of its ends. The nodes that a model scores are of type 0.
        follows: It only mirrors another type, in whose terms edits are given.
        aliases: The names that a request may give it.
    """

    number: int = 0
    mirror: int = 0
    typical: np.ndarray = np.empty(0)
    source: int = 0
    target: int = 0
    follows: bool = False
    name: str | None = None
    aliases: tuple[str, ...] = ()

    @property
    def undirected(self) -> bool:
        return self.mirror == self.number

    @property
    def directed(self) -> bool:
        """Whether the other order of a link's ends would be another link."""
        return self.mirror == ONE_WAY or (self.source == self.target and not self.undirected)


UNDIRECTED = LinkType()


def link_keys(senders: np.ndarray, receivers: np.ndarray, types: np.ndarray | int) -> np.ndarray:
    """Give each one-way link a number of its own."""
    return (types * MOST_NODES + senders) * MOST_NODES + receivers


def stacked_values(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Stack tables of attributes. One without columns writes none, and so is filled with NaN."""
    width = max(part.shape[1] for part in parts)
    return np.vstack([p if p.shape[1] == width else np.full((len(p), width), np.nan) for p in parts])


@dataclass(frozen=True, slots=True)
class LinkList:
    """E one-way links of an edited graph, with what it takes to look up their attributes.

    Attributes:
        table: The rows `senders`, `receivers`, `types`, `stored` and `written`, (5, E).
        values: The attributes that edits have written, (W, A), with NaN for those left as they were.
    """

    table: np.ndarray
    values: np.ndarray

    def __len__(self) -> int:
        return self.table.shape[1]

    def __getitem__(self, links: np.ndarray) -> Self:
        return type(self)(self.table[:, links], self.values)

    @property
    def senders(self) -> np.ndarray:
        return self.table[0]

    @property
    def receivers(self) -> np.ndarray:
        return self.table[1]

    @property
    def types(self) -> np.ndarray:
        return self.table[2]

    @property
    def stored(self) -> np.ndarray:
        """Each link's position among the stored ones, or `NEW`."""
        return self.table[3]

    @property
    def written(self) -> np.ndarray:
        """Each link's row in `values`, or -1."""
        return self.table[4]

    @property
    def keys(self) -> np.ndarray:
        return link_keys(*self.table[:3])

    def between(self, ends: np.ndarray) -> Self:
        """Return the same links with other senders and receivers, (2, E), as a renumbered graph needs."""
        return type(self)(np.vstack([ends, self.table[2:]]), self.values)


class LinkIndex(NamedTuple):
    """Each node's incoming links, in compressed sparse rows.

    Attributes:
        degrees: How many links lead into each node, self-loops apart, (N,).
        positions: Each entry's place in the user's list of links, if there is one.
        types: Each entry's type, if there are several.
        loop: The entry of a self-loop, if every scored node has one. A new node then gets a copy of it.
    """

    starts: np.ndarray
    senders: np.ndarray
    degrees: np.ndarray
    positions: np.ndarray | None = None
    types: np.ndarray | None = None
    loop: int | None = None

    @classmethod
    def of(cls, pairs: np.ndarray, types: np.ndarray, size: int, scored: int) -> Self:
        """Index senders and receivers, (2, E), among `size` nodes, of which a model scores the first."""
        order, counts = pairs[1].argsort(kind="stable"), np.bincount(pairs[1], minlength=size)
        senders, receivers = pairs[:, order]
        (entries,) = (senders == receivers).nonzero()
        loops = np.bincount(receivers[entries], minlength=size)
        loop = int(entries[0]) if loops[:scored].all() else None
        kinds = types[order] if types.any() else None
        return cls(np.append(0, counts.cumsum()), senders, counts - loops, order, kinds, loop)
