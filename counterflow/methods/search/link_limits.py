"""`LinkLimits`: which of a node's links a request lets a search change."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from counterflow.graphs.edit import LinkEdits
from counterflow.graphs.links import LinkList, LinkType

USUAL_LINKS, MOST_LINKS = 16, 64
"""The most links that an answer changes: without `max_changes`, and whatever that says."""
_NONE = np.empty(0, np.int64)


class LinkLimits(NamedTuple):
    """A request's `constraints.links`, by the numbers of nodes and types.

    Attributes:
        types: The link types that may change, each with the attributes that its new links get.
        barred: The `keys` of links that must stay as they are.
    """

    types: Sequence[LinkType]
    nearby: bool = False
    add: bool = True
    remove: bool = True
    set: bool = True
    direction: Literal["in", "out", "both"] = "both"
    keep: np.ndarray = _NONE
    candidates: np.ndarray | None = None
    max_changes: int | None = None
    barred: np.ndarray = _NONE

    def most(self, spent: int = 0) -> int:
        """Count the links that an answer may change, once it has `spent` changes on features."""
        return USUAL_LINKS if self.max_changes is None else min(self.max_changes - spent, MOST_LINKS)

    def sides(self) -> list["Side"]:
        """List the ways in which a scored node may be linked."""
        return [
            Side(kind, outgoing)
            for kind in self.types
            for outgoing in ((True,) if kind.undirected else (True, False))
            if (kind.source if outgoing else kind.target) == 0
            and (kind.undirected or self.direction in ("both", "out" if outgoing else "in"))
        ]


class Side(NamedTuple):
    """A link type, and whether the subject is its links' source."""

    kind: LinkType
    outgoing: bool

    @property
    def far_type(self) -> int:
        return self.kind.target if self.outgoing else self.kind.source

    def edits(
        self, node: int, others: np.ndarray, action: int, values: np.ndarray | None = None
    ) -> LinkEdits:
        source, target = (node, others) if self.outgoing else (others, node)
        return LinkEdits.of(source, target, action, self.kind, values)

    def linked(self, node: int, links: LinkList) -> tuple[np.ndarray, LinkList]:
        """Find the node's links of this kind among `links`: their sorted other ends, and one link to each."""
        near, far = links.table[:2] if self.outgoing and not self.kind.undirected else links.table[1::-1]
        (own,) = ((near == node) & (far != node) & (links.types == self.kind.number)).nonzero()
        others, first = np.unique(far[own], return_index=True)
        return others, links[own[first]]
