"""`Edit`, a set of changes to a graph, and `Subject`, what a model is asked about. Both name nodes by row."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from counterflow.graphs.links import ONE_WAY, UNDIRECTED, LinkType, link_keys, stacked_values

ADD, SET, REMOVE = 1, 0, -1
ACTIONS = {"add": ADD, "set": SET, "remove": REMOVE}


@dataclass(frozen=True, slots=True)
class LinkEdits:
    """A table of M link edits. `REMOVE` and `SET` reach every stored link of that type between those ends.

    Attributes:
        table: Each edit's source, target, action, link type and that type's mirror, (M, 5).
        values: The attributes that each edit writes, (M, A). NaN leaves one as it is.
    """

    table: np.ndarray
    values: np.ndarray

    @classmethod
    def of(
        cls,
        sources: np.ndarray | int,
        targets: np.ndarray | int,
        action: int,
        kind: LinkType = UNDIRECTED,
        values: np.ndarray | None = None,
    ) -> Self:
        """Make edits of one action and type. New links get the type's typical `values` by default."""
        table = np.empty((np.broadcast(sources, targets).size, 5), np.int64)
        table[:, 0], table[:, 1], table[:, 2:] = sources, targets, (action, kind.number, kind.mirror)
        written = np.empty((len(table), len(kind.typical)))
        written[:] = (kind.typical if action == ADD else np.nan) if values is None else values
        return cls(table, written)

    @classmethod
    def joined(cls, parts: Iterable["LinkEdits"]) -> "LinkEdits":
        if len(filled := [part for part in parts if len(part)]) < 2:
            return filled[0] if filled else NO_LINKS
        return cls(np.vstack([part.table for part in filled]), stacked_values([p.values for p in filled]))

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.table[rows], self.values[rows])

    @property
    def ends(self) -> np.ndarray:
        return self.table[:, :2]

    @property
    def actions(self) -> np.ndarray:
        return self.table[:, 2]

    @property
    def keys(self) -> np.ndarray:
        """A number for each edit's link. A link and its mirror have the same one."""
        sources, targets, _, types, mirrors = self.table.T
        forward = link_keys(sources, targets, types)
        return np.where(
            mirrors == ONE_WAY, forward, np.minimum(forward, link_keys(targets, sources, mirrors))
        )

    def one_way(self) -> tuple[np.ndarray, np.ndarray]:
        """Spell out the mirrors. Return each one-way link's sender, receiver and type, (3, L), and edit."""
        both = self.table[:, [0, 1, 3, 1, 0, 4]].reshape(-1, 3)
        (kept,) = (both[:, 2] != ONE_WAY).nonzero()
        return both[kept].T, kept // 2

    def net(self) -> "LinkEdits":
        """Merge the edits of each link, as if they were made in order. A `REMOVE` and later `ADD` stay."""
        keys = self.keys.tolist()
        if len(set(keys)) == len(keys):
            return self
        values, by_link = self.values.copy(), dict[int, dict[int, int]]()
        for row, (key, action) in enumerate(zip(keys, self.actions.tolist(), strict=True)):
            rows = by_link.setdefault(key, {})
            if action == SET and (earlier := rows.get(ADD, rows.get(SET))) is not None:
                values[earlier] = np.where(np.isnan(values[row]), values[earlier], values[row])
            elif action != REMOVE or rows.pop(ADD, None) is None:
                rows.pop(SET, None)
                rows[action] = row
        kept = sorted(row for rows in by_link.values() for row in rows.values())
        return LinkEdits(self.table[kept], values[kept])


NO_LINKS = LinkEdits(np.empty((0, 5), np.int64), np.empty((0, 0)))


class Edit(NamedTuple):
    """Changes to a graph: new features for any nodes, and links added, removed or altered.

    Attributes:
        rows: Each changed node's whole feature row, (D,). A node beyond the stored ones is a new node.
    """

    rows: Mapping[int, np.ndarray] = {}
    links: LinkEdits = NO_LINKS

    def then(self, later: "Edit") -> "Edit":
        """Combine this edit with a later one."""
        if self is NO_EDIT:
            return later
        links = LinkEdits.joined([self.links, later.links])
        return Edit({**self.rows, **later.rows}, links.net() if self.links and later.links else links)


NO_EDIT = Edit()


class Subject(NamedTuple):
    """What a model decides on: some nodes, in the graph as one request describes it.

    Attributes:
        nodes: The nodes that the decision is about: one, a pair's source and target, or all of a graph's.
        given: The request's own what-ifs. A draft is a new node here, with its features and links.
    """

    nodes: tuple[int, ...]
    given: Edit = NO_EDIT
    draft: bool = False

    @property
    def node(self) -> int:
        """The one node, or a pair's source."""
        return self.nodes[0]

    @property
    def changes_graph(self) -> bool:
        """Whether anything but its own features is changed, so that cached activations do not apply."""
        return (given := self.given) is not NO_EDIT and bool(
            self.draft or len(given.links) or given.rows.keys() - self.nodes
        )

    def edited(self, edit: Edit) -> "Subject":
        return self._replace(given=self.given.then(edit))
