"""The link edits that a search may use. A new link must be one that could exist: near, or between likes."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from counterflow.graphs.links import ADD, NO_EDITS, REMOVE, Links, Situation, among, edits_at, pair_keys
from counterflow.graphs.matrices import Matrix
from counterflow.models.inputs import GraphTensors

MOST_REMOVALS = 128
MOST_NEAR, MOST_NEAR_IF_NEARBY, MOST_SIMILAR = 24, 96, 8
MOST_NEARBY = 128
"""Of each kind, removals and additions, among other nodes."""
_NEARBY_ENDS = 48
"""Additions among other nodes are between this many, the nearest."""
NEAR_HOPS = 3
SAMPLE = 4_096
"""How many nodes are looked through for similar ones."""
SIMILAR_SHARE = 0.1
"""Of those, how many count as similar."""
_POOL = 512
"""How many nodes of one ring are walked through, or looked at."""
_HUB = 256
"""A node with more links than this is no default candidate, and no way to others."""


class LinkLimits(NamedTuple):
    """A request's `constraints.links`, by the nodes' numbers.

    Attributes:
        barred: The `pair_keys` of links that must stay as they are.
    """

    nearby: bool = False
    add: bool = True
    remove: bool = True
    keep: np.ndarray = NO_EDITS[:, 0]
    candidates: np.ndarray | None = None
    max_changes: int | None = None
    barred: np.ndarray = NO_EDITS[:, 0]


class Favour(NamedTuple):
    """How far stored nodes lean from the `rival` to the `target`, by all `logits`. It only orders edits."""

    logits: np.ndarray
    target: int
    rival: int

    def __call__(self, nodes: np.ndarray, links: Links) -> np.ndarray:
        """A node with many links says less along each."""
        logits = self.logits.take(nodes, axis=0, mode="clip")
        return (logits[:, self.target] - logits[:, self.rival]) / np.sqrt(links.degrees(nodes) + 1)


class LinkChooser:
    def __init__(self, graph: GraphTensors) -> None:
        self._graph = graph

    def edits(
        self, situation: Situation, limits: LinkLimits, hops: int, favour: Favour
    ) -> tuple[np.ndarray, bool]:
        """The node's own edits first, and whether these are all that `limits` allow."""
        node, links = situation.node, self._graph.structure.edited(situation.edits)
        neighbours = np.sort(links.neighbours(node))
        tables, complete = [NO_EDITS], True
        if limits.remove:
            free = np.setdiff1d(neighbours, limits.keep)
            tables.append(
                edits_at(node, free[favour(free, links).argsort(kind="stable")[:MOST_REMOVALS]], REMOVE)
            )
            complete &= len(free) <= MOST_REMOVALS
        if limits.add:
            known = np.sort(np.append(neighbours, node))
            if limits.candidates is None:
                strangers = self._default_candidates(
                    links, situation, known, favour, MOST_NEAR_IF_NEARBY if limits.nearby else MOST_NEAR
                )
                complete &= len(strangers) + len(known) >= max(links.size, node + 1)
            else:
                strangers = np.setdiff1d(limits.candidates, known)
            tables.append(edits_at(node, strangers, ADD))
        if limits.nearby:
            others, whole = _among_others(links, node, limits, hops)
            tables, complete = tables + others, complete and whole
        edits = np.vstack(tables)
        # What the request itself has edited stays so. A draft's own links are not of that kind.
        given = situation.edits[
            (situation.edits[:, :2] != links.size).all(1) | (situation.edits[:, 2] == REMOVE)
        ]
        barred = np.sort(np.append(limits.barred, pair_keys(given)))
        return edits[~among(pair_keys(edits), barred)], complete

    def _default_candidates(
        self, links: Links, situation: Situation, known: np.ndarray, favour: Favour, most: int
    ) -> np.ndarray:
        """Of the near nodes: the nearest, those that lean most to the target, and those of each degree."""
        near = _near(links, situation.node, known)
        # Each way of ranking takes its turn.
        ranks = [
            np.arange(len(near)),
            (-favour(near, links)).argsort(kind="stable").argsort(),
            _turns(links.degrees(near)),
        ]
        chosen = near[np.min(ranks, axis=0).argsort(kind="stable")[:most]]
        return np.append(chosen, self._similar(situation.row, np.sort(np.append(known, chosen)), favour))

    def _similar(self, row: np.ndarray, taken: np.ndarray, favour: Favour) -> np.ndarray:
        """Of the most similar, by the cosine of the scaled features, those that lean most to the target."""
        nodes, rows, lengths = self._sample
        cosines = rows @ self._graph.scaler.matrix(row[None])[0] / lengths
        ordered = np.sort(cosines)
        least = ordered[-min(len(nodes), max(MOST_SIMILAR, round(SIMILAR_SHARE * len(nodes))))]
        # Where all are alike, none is similar.
        similar = nodes[(cosines >= least) & (cosines > ordered[len(nodes) // 2] + 1e-4)]
        similar = similar[~among(similar, taken)]
        return similar[(-favour(similar, self._graph.structure)).argsort(kind="stable")[:MOST_SIMILAR]]

    @cached_property
    def _sample(self) -> tuple[np.ndarray, Matrix, np.ndarray]:
        links = self._graph.structure
        nodes = np.sort(np.random.default_rng(0).choice(links.size, min(links.size, SAMPLE), replace=False))
        nodes = nodes[links.degrees(nodes) <= max(_HUB, np.median(links.degrees(nodes)))]
        rows = self._graph.scaler.matrix(self._graph.x[nodes])
        return nodes, rows, np.sqrt((rows * rows).sum(1)).clip(min=1e-12)


def _turns(degrees: np.ndarray) -> np.ndarray:
    """Ranks that go to low degrees first, but soon to one node of each. A low one's message counts most."""
    order = degrees.argsort(kind="stable")
    _, first, level = np.unique(degrees[order], return_index=True, return_inverse=True)
    place = np.arange(len(order)) - first[level]
    return ((place + 1) * (level + 1)).argsort(kind="stable").argsort()[order.argsort()]


def _near(links: Links, node: int, known: np.ndarray) -> np.ndarray:
    """Nodes two hops away and then three, those that more paths lead to first."""
    ring, found = known[known != node], []
    for _ in range(NEAR_HOPS - 1):
        ring = np.sort(ring[:_POOL])
        reached, paths = np.unique(links.incoming(ring[links.degrees(ring) <= _HUB])[1], return_counts=True)
        new = ~among(reached, known) & (links.degrees(reached) <= _HUB)
        ring = reached[new][(-paths[new]).argsort(kind="stable")]
        known = np.sort(np.append(known, ring))
        found.append(ring[:_POOL])
    return np.concatenate(found)


def _among_others(links: Links, node: int, limits: LinkLimits, hops: int) -> tuple[list[np.ndarray], bool]:
    """Edits between two other nodes within `hops`, nearest first, and whether those are all."""
    rings = links.rings(node, hops)[1:]
    felt = np.concatenate([NO_EDITS[:, 0], *rings])
    depth = np.arange(len(rings)).repeat(list(map(len, rings)))
    order = felt.argsort()
    felt, depth = felt[order], depth[order]
    place, senders = links.incoming(felt)
    once = among(senders, felt) & (felt[place] < senders)
    present = np.column_stack([place[once], felt.searchsorted(senders[once])])

    def table(pairs: np.ndarray, action: int) -> np.ndarray:
        pairs = np.where(depth[pairs[:, :1]] <= depth[pairs[:, 1:]], pairs, pairs[:, ::-1])
        pairs = pairs[np.lexsort(depth[pairs].T[::-1])]
        return np.column_stack([felt[pairs], np.full(len(pairs), action)])

    tables = [table(present, REMOVE)] if limits.remove else []
    if limits.add:
        nearest = depth.argsort(kind="stable")
        ends = nearest if limits.candidates is None else nearest[np.isin(felt[nearest], limits.candidates)]
        pairs = np.stack(np.meshgrid(nearest[:_NEARBY_ENDS], ends[:_NEARBY_ENDS], indexing="ij"), 2).reshape(
            -1, 2
        )
        keys, first = np.unique(pair_keys(pairs), return_index=True)
        absent = ~among(keys, np.sort(pair_keys(present))) & (pairs[first, 0] != pairs[first, 1])
        tables.append(table(pairs[first[absent]], ADD))
    whole = all(len(each) <= MOST_NEARBY for each in tables) and not (limits.add and len(felt) > _NEARBY_ENDS)
    return [each[:MOST_NEARBY] for each in tables], whole
