"""Batching many edited variants of one node's subgraph into one graph, on which a model runs once.

In a model of h layers, a node at distance d matters only through its first h - d layers, and an edit moves
one hop with each layer. So a variant needs its own copy only of the nodes that an edit reaches in time.
All variants share the rest, and only links that lead towards the centre are kept. That is exact for any
model in which a node's state depends on nothing but the messages that it receives.
"""

from typing import NamedTuple

import numpy as np

from counterflow.graphs.edit import ADD, NO_LINKS, Edit
from counterflow.graphs.edited import EditedGraph
from counterflow.graphs.matrices import among, spans
from counterflow.support.interruption import checkpoint

_MOST_SLOTS = 1 << 22


class VariantBatch(NamedTuple):
    """A graph whose first K nodes are the K variants' centres.

    Attributes:
        origin: The place in `Variants.nodes` of the node that each node is a copy of.
        links: Senders and receivers, (2, E).
        degrees: Each node's number of links in its variant of the whole graph.
        outermost: The nodes whose own links are left out, since only their features and degrees matter.
    """

    origin: np.ndarray
    links: np.ndarray
    degrees: np.ndarray
    outermost: np.ndarray


class Variants:
    """The variants of a node's subgraph of `hops`: one for each set of the link `edits`, (M, 3).

    Args:
        counts_degrees: A node's very first message depends on its degree, as in a GCN.

    Attributes:
        nodes: The sorted nodes that any variant may hold.
        centre: The node's place among them.
        copies, copied_links: About how many nodes and links each variant adds.
    """

    def __init__(
        self, graph: EditedGraph, node: int, hops: int, edits: np.ndarray = NO_LINKS, *, counts_degrees: bool
    ) -> None:
        self._hops, self._counts_degrees = hops, counts_degrees
        self._adds = edits[:, 2] == ADD
        widest = graph.edited(Edit(links=edits[self._adds])).subgraph((node,), hops)
        self.nodes = nodes = np.union1d(widest.nodes, edits[:, :2])
        self.centre = int(nodes.searchsorted(node))
        self._degrees = graph.degrees(nodes)
        inner = np.sort(widest.nodes[widest.distances < hops])
        place, senders = graph.incoming(inner)
        receivers = nodes.searchsorted(inner)[place]
        self._senders = nodes.searchsorted(senders[receivers.argsort(kind="stable")])
        self._counts = np.bincount(receivers, minlength=len(nodes))
        self._starts = self._counts.cumsum() - self._counts
        self._ends = nodes.searchsorted(edits[:, :2])
        self._gains = np.ones_like(self._ends)
        if len(removed := edits[~self._adds]):
            ends = removed[:, [[0, 1], [1, 0]]].reshape(-1, 2).T
            self._gains[~self._adds] = -graph.count(*ends).reshape(-1, 2)
        near = np.array([self.centre])
        for _ in range(hops // 2):
            near = np.union1d(near, self._links_into(near)[1])
        self.copies, self.copied_links = len(near), int(self._degrees[near].sum())

    def at_a_time(self, node_width: int, link_width: int, elements: int) -> int:
        """Count the variants that fit into about `elements` numbers, at those widths."""
        each = self.copies * node_width + self.copied_links * link_width
        return max(1, min(elements // each, _MOST_SLOTS // len(self.nodes)))

    def batch(self, sets: np.ndarray, *, own_rows: bool = False) -> VariantBatch:
        """Batch a variant for each row of `sets`, (K, E), which holds places in the edits, or -1 for none.

        With `own_rows`, each centre is also to get features of its own.
        """
        size, count = len(self.nodes), len(sets)
        variant, column = (sets >= 0).nonzero()
        chosen = sets[variant, column]
        # Each edit twice, once for each of its ends. A key is a variant's number with a node's.
        variant, adds = variant.repeat(2), self._adds[chosen].repeat(2)
        ends, far_ends = self._ends[chosen].ravel(), self._ends[chosen, ::-1].ravel()
        end_keys = variant * size + ends
        removed = np.sort((end_keys * size + far_ends)[~adds])
        changed = self._changed(count, variant, ends, own_rows)

        copies = [np.arange(count) * size + self.centre]
        slots, layers = np.full(count * size, -1, np.int32), np.full(size, -1)
        slots[copies[0]] = np.arange(count)
        # A node that the variants share is listed as the complement of its place.
        senders, receivers = [NO_LINKS[:, 0]], [NO_LINKS[:, 0]]
        for layer in reversed(range(self._hops)):
            keys, first = copies[-1], count - len(copies[-1])
            place, heard = self._links_into(keys % size)
            if len(removed):
                kept = ~among(keys[place] * size + heard, removed)
                place, heard = place[kept], heard[kept]
            new = adds & (slots[end_keys] >= first)
            place, heard = np.append(place, slots[end_keys[new]] - first), np.append(heard, far_ends[new])
            owner = keys[place] // size
            wanted = owner * size + heard
            differs = changed[layer][heard, owner >> 6] >> (owner & 63) & 1
            copies.append(np.unique(wanted[(differs > 0) & (slots[wanted] < 0)]))
            slots[copies[-1]] = np.arange(count, count := count + len(copies[-1]))
            own = slots[wanted]
            layers[heard[(own < 0) & (layers[heard] < 0)]] = layer
            senders.append(np.where(own < 0, ~heard, own))
            receivers.append(place + first)
        for layer in range(self._hops - 1, 0, -1):
            (nodes,) = (layers == layer).nonzero()
            place, heard = self._links_into(nodes)
            layers[heard] = np.maximum(layers[heard], layer - 1)
            senders.append(~heard)
            receivers.append(~nodes[place])

        (shared,) = (layers >= 0).nonzero()
        numbers = count - 1 + (layers >= 0).cumsum()
        pairs = np.stack([np.concatenate(senders), np.concatenate(receivers)])
        pairs[pairs < 0] = numbers[~pairs[pairs < 0]]
        origin = np.append(np.concatenate(copies) % size, shared)
        degrees, edited = self._degrees[origin], slots[end_keys]
        np.add.at(degrees, edited[edited >= 0], self._gains[chosen].ravel()[edited >= 0])
        outermost = np.append(np.arange(count - len(copies[-1]), count), numbers[layers == 0])
        return VariantBatch(origin, pairs, degrees, outermost)

    def _links_into(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        checkpoint()
        place, entries = spans(self._starts[nodes], self._counts[nodes])
        return place, self._senders[entries]

    def _changed(self, count: int, variant: np.ndarray, ends: np.ndarray, own_rows: bool) -> list[np.ndarray]:
        """For each layer, mark the variants in which each node's state may differ, a bit for each."""
        touched = np.zeros((len(self.nodes), -(-count // 64)), np.int64)
        np.bitwise_or.at(touched, (ends, variant >> 6), 1 << (variant & 63))
        changed = [touched * self._counts_degrees]
        changed[0][self.centre] |= -own_rows
        (hearing,) = self._counts.nonzero()
        for _ in range(self._hops - 1):
            spread = changed[-1] | touched
            if len(hearing):
                spread[hearing] |= np.bitwise_or.reduceat(changed[-1][self._senders], self._starts[hearing])
            changed.append(spread)
        return changed
