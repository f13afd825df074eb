"""The link edits that a search may use. A new link must be plausible: to a near node, or a similar one."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from counterflow.graphs.edit import ADD, NO_LINKS, REMOVE, Subject, edits_at, pair_keys
from counterflow.graphs.edited import EditedGraph
from counterflow.graphs.graph import Graph
from counterflow.graphs.matrices import Matrix, among
from counterflow.graphs.scaling import Scaler

USUAL_LINKS, MOST_LINKS = 16, 64
"""The most links that an answer changes: without `max_changes`, and whatever that says."""
MOST_REMOVALS = 128
MOST_NEAR, MOST_NEAR_IF_NEARBY, MOST_SIMILAR = 24, 96, 8
MOST_NEARBY = 128
"""The most removals, and the most additions, among other nodes than the subject."""
_NEARBY_ENDS = 48
"""Additions among other nodes are between this many, the nearest."""
NEAR_HOPS = 3
SAMPLE = 4_096
"""How many nodes are looked through for similar ones."""
SIMILAR_SHARE = 0.1
"""The share of that sample that counts as similar."""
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
    keep: np.ndarray = NO_LINKS[:, 0]
    candidates: np.ndarray | None = None
    max_changes: int | None = None
    barred: np.ndarray = NO_LINKS[:, 0]

    def most(self, spent: int = 0) -> int:
        """Count the links that an answer may change, once it has `spent` changes on features."""
        return USUAL_LINKS if self.max_changes is None else min(self.max_changes - spent, MOST_LINKS)


class Favour(NamedTuple):
    """A score of how far stored nodes lean from the `rival` to the `target`. It only orders candidates."""

    logits: np.ndarray
    target: int
    rival: int

    def __call__(self, nodes: np.ndarray, links: EditedGraph) -> np.ndarray:
        """Score `nodes`. One with many links counts for less along each."""
        logits = self.logits.take(nodes, axis=0, mode="clip")
        return (logits[:, self.target] - logits[:, self.rival]) / np.sqrt(links.degrees(nodes) + 1)


class LinkChooser:
    """Lists the candidate link edits for a subject. Every list is bounded, whatever the graph's size."""

    def __init__(self, graph: Graph, scaler: Scaler) -> None:
        self._graph, self._scaler = graph.edited(), scaler

    def edits(
        self, subject: Subject, limits: LinkLimits, hops: int, favour: Favour
    ) -> tuple[np.ndarray, bool]:
        """List the candidates, the node's own first, and say whether they are all that `limits` allow."""
        node, links = subject.node, self._graph.edited(subject.given)
        neighbours = np.sort(links.neighbours(node))
        tables, complete = [NO_LINKS], True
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
                    links, subject, known, favour, MOST_NEAR_IF_NEARBY if limits.nearby else MOST_NEAR
                )
                complete &= len(strangers) + len(known) >= links.size
            else:
                strangers = np.setdiff1d(limits.candidates, known)
            tables.append(edits_at(node, strangers, ADD))
        if limits.nearby:
            others, whole = _among_others(links, node, limits, hops)
            tables, complete = tables + others, complete and whole
        edits = np.vstack(tables)
        # What the request itself has edited stays so. A draft's own links are not of that kind.
        given = subject.given.links
        given = given[(given[:, :2] < self._graph.size).all(1)]
        barred = np.sort(np.append(limits.barred, pair_keys(given)))
        return edits[~among(pair_keys(edits), barred)], complete

    def _default_candidates(
        self, links: EditedGraph, subject: Subject, known: np.ndarray, favour: Favour, most: int
    ) -> np.ndarray:
        """Pick similar nodes, and near ones: the nearest, the most favourable, and some of each degree."""
        near = _near(links, subject.node, known)
        # Each way of ranking takes its turn.
        ranks = [
            np.arange(len(near)),
            (-favour(near, links)).argsort(kind="stable").argsort(),
            _turns(links.degrees(near)),
        ]
        chosen = near[np.min(ranks, axis=0).argsort(kind="stable")[:most]]
        return np.append(
            chosen, self._similar(links.row(subject.node), np.sort(np.append(known, chosen)), favour)
        )

    def _similar(self, row: np.ndarray, taken: np.ndarray, favour: Favour) -> np.ndarray:
        """Pick the most favourable of the nodes that are similar, by the cosine of the scaled features."""
        nodes, rows, lengths = self._sample
        cosines = rows @ self._scaler.matrix(row[None])[0] / lengths
        ordered = np.sort(cosines)
        least = ordered[-min(len(nodes), max(MOST_SIMILAR, round(SIMILAR_SHARE * len(nodes))))]
        # Where all are alike, none is similar.
        similar = nodes[(cosines >= least) & (cosines > ordered[len(nodes) // 2] + 1e-4)]
        similar = similar[~among(similar, taken)]
        return similar[(-favour(similar, self._graph)).argsort(kind="stable")[:MOST_SIMILAR]]

    @cached_property
    def _sample(self) -> tuple[np.ndarray, Matrix, np.ndarray]:
        links = self._graph
        nodes = np.sort(np.random.default_rng(0).choice(links.size, min(links.size, SAMPLE), replace=False))
        nodes = nodes[links.degrees(nodes) <= max(_HUB, np.median(links.degrees(nodes)))]
        rows = self._scaler.matrix(self._graph.x[nodes])
        return nodes, rows, np.sqrt((rows * rows).sum(1)).clip(min=1e-12)


def _turns(degrees: np.ndarray) -> np.ndarray:
    """Rank low degrees first, whose messages count most, but soon reach one node of each degree."""
    order = degrees.argsort(kind="stable")
    _, first, level = np.unique(degrees[order], return_index=True, return_inverse=True)
    place = np.arange(len(order)) - first[level]
    return ((place + 1) * (level + 1)).argsort(kind="stable").argsort()[order.argsort()]


def _near(links: EditedGraph, node: int, known: np.ndarray) -> np.ndarray:
    """List nodes two hops away and then three, those that more paths lead to first."""
    ring, found = known[known != node], []
    for _ in range(NEAR_HOPS - 1):
        ring = np.sort(ring[:_POOL])
        reached, paths = np.unique(links.incoming(ring[links.degrees(ring) <= _HUB])[1], return_counts=True)
        new = ~among(reached, known) & (links.degrees(reached) <= _HUB)
        ring = reached[new][(-paths[new]).argsort(kind="stable")]
        known = np.sort(np.append(known, ring))
        found.append(ring[:_POOL])
    return np.concatenate(found)


def _among_others(
    links: EditedGraph, node: int, limits: LinkLimits, hops: int
) -> tuple[list[np.ndarray], bool]:
    """List edits between two other nodes within `hops`, nearest first, and say whether those are all."""
    subgraph = links.subgraph((node,), hops)
    felt, depth = subgraph.nodes[1:], subgraph.distances[1:]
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
