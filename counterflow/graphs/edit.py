"""`Edit`, a set of changes to a graph, and `Subject`, what a model is asked about. Both name nodes by row."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

ADD, REMOVE = 1, -1
NO_LINKS = np.empty((0, 3), np.int64)
"""An empty table of link edits. Such a table has a row for each edit: source, target, `ADD` or `REMOVE`."""


class Edit(NamedTuple):
    """Changes to a graph: new features for any nodes, and links added or removed.

    Attributes:
        rows: Each changed node's whole feature row, (D,). A node beyond the stored ones is a new node.
        links: A table of link edits, (M, 3), with at most one for each link.
    """

    rows: Mapping[int, np.ndarray] = {}
    links: np.ndarray = NO_LINKS

    def then(self, later: "Edit") -> "Edit":
        """Combine this edit with a later one. A link that both edit ends as it began."""
        if self is NO_EDIT:
            return later
        links = np.vstack([self.links, later.links])
        if len(self.links) and len(later.links):
            _, first, counts = np.unique(pair_keys(links), return_index=True, return_counts=True)
            links = links[first[counts == 1]]
        return Edit({**self.rows, **later.rows}, links)


NO_EDIT = Edit()


class Subject(NamedTuple):
    """What a model decides on: some nodes, in the graph as one request describes it.

    Attributes:
        nodes: The nodes that the decision is about. A node model's subject has one.
        given: The request's own what-ifs. A draft is a new node here, with its features and links.
    """

    nodes: tuple[int, ...]
    given: Edit = NO_EDIT
    draft: bool = False

    @property
    def node(self) -> int:
        (node,) = self.nodes
        return node

    @property
    def changes_graph(self) -> bool:
        """Whether anything but its own features is changed, so that cached activations do not apply."""
        return (given := self.given) is not NO_EDIT and bool(
            self.draft or len(given.links) or given.rows.keys() - self.nodes
        )

    def edited(self, edit: Edit) -> "Subject":
        return self._replace(given=self.given.then(edit))


def edits_at(node: int, others: np.ndarray, action: int) -> np.ndarray:
    """Make the table that adds or removes the link between `node` and each of `others`."""
    count = len(others)
    return np.column_stack([np.full(count, node), others, np.full(count, action)]).astype(np.int64)


def pair_keys(links: np.ndarray) -> np.ndarray:
    """Number each row's link by its two ends, whichever comes first."""
    return np.minimum(links[:, 0], links[:, 1]) << 32 | np.maximum(links[:, 0], links[:, 1])
