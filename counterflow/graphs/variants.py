"""Batching many edited variants of a subject's subgraph into one graph, on which a model runs once.

In a model of h layers, a node at distance d matters only through its first h - d layers, and an edit moves
one hop with each layer. So a variant needs its own copy only of the nodes that an edit reaches in time.
All variants share the rest, and only links that lead towards the centre are kept. That is exact for any
model in which a node's state depends on nothing but the messages that it receives.
"""

from typing import NamedTuple

import numpy as np

from counterflow.graphs.edit import ADD, NO_LINKS, Edit, LinkEdits
from counterflow.graphs.edit_index import EditIndex
from counterflow.graphs.edited import EditedGraph
from counterflow.graphs.matrices import among, spans
from counterflow.support.interruption import checkpoint

_MOST_SLOTS = 1 << 22
_NONE = np.empty(0, np.int64)


class VariantBatch(NamedTuple):
    """A graph whose first K nodes are the K variants' centres.

    Attributes:
        origin: The place in `Variants.nodes` of the node that each node is a copy of.
        links: Senders and receivers, (2, E), without self-loops.
        entries: Each link's place in `Variants.links`.
        degrees: Each node's number of links in its variant of the whole graph.
        padding: If it was asked for, the receivers and entries of the links into the outermost nodes, (2, P).
            Only those nodes' features and degrees matter, so `links` leaves these out.
        centres: Each variant's centre, and then its node for each of the `others`, (K, 1 + others).
        changed: The node that stands for each of those with other features, or -1 if no centre feels it.
        copies: How many nodes belong to a single variant. They come first.
    """

    origin: np.ndarray
    links: np.ndarray
    entries: np.ndarray
    degrees: np.ndarray
    padding: np.ndarray
    centres: np.ndarray
    changed: np.ndarray
    copies: int


class Variants:
    """The variants of a node's subgraph of `hops`: one for each set of the link `edits`.

    Args:
        counts_degrees: A node's very first message depends on its incoming links, as in a GCN.
        padded: Give each batch its `padding`.
        others: Further distinct nodes whose final states are wanted, such as those paired with `node`.

    Attributes:
        nodes: The sorted nodes that any variant may hold.
        links: The links that any variant may hold, in the whole graph's numbers.
        centre: The node's place among `nodes`.
        copies, copied_links: About how many nodes and links each variant adds.
    """

    def __init__(
        self,
        graph: EditedGraph,
        node: int,
        hops: int,
        edits: LinkEdits = NO_LINKS,
        *,
        counts_degrees: bool,
        padded: bool = False,
        others: np.ndarray = _NONE,
    ) -> None:
        self._hops, self._counts_degrees, self._padded = hops, counts_degrees, padded
        adds = edits.actions == ADD
        widest = graph.edited(Edit(links=edits[adds])).subgraph(np.append(node, others), hops)
        self.nodes = nodes = np.union1d(widest.nodes, edits.ends)
        self.centre, size = int(nodes.searchsorted(node)), len(nodes)
        self._others, self._degrees = nodes.searchsorted(others), graph.degrees(nodes)
        inner = widest.nodes[widest.distances < hops]
        links = graph.links_into(nodes if padded else np.union1d(inner, edits.ends[~adds]))
        # Links are listed by receiver, in three runs: into the inner nodes, into the others, and self-loops.
        keys = np.arange(size) + size
        keys[nodes.searchsorted(inner)] -= size
        receivers = nodes.searchsorted(links.receivers)
        ranks = np.where(links.senders == links.receivers, 2 * size + receivers, keys[receivers])
        counts = np.bincount(ranks, minlength=3 * size)
        starts = counts.cumsum() - counts
        self._starts, self._counts, self._hearing = starts[keys], counts[keys], counts[:size].nonzero()[0]
        self._inner_links, self._loops = starts[size], (starts[2 * size :], counts[2 * size :])
        self._index = EditIndex(links[ranks.argsort(kind="stable")], edits)
        self.links = self._index.links
        # A sender outside `nodes` gets a wrong place, but its link is only ever padding.
        self._senders, self._receivers = nodes.searchsorted(self.links.table[:2]).clip(max=size - 1)
        near = np.array([self.centre])
        for _ in range(hops // 2):
            near = np.union1d(near, self._senders[self._links_into(near)[1]])
        self.copies, self.copied_links = len(near), int(self._degrees[near].sum())

    def at_a_time(self, node_width: int, link_width: int, elements: int) -> int:
        """Count the variants that fit into about `elements` numbers, at those widths."""
        each = self.copies * node_width + self.copied_links * link_width
        return max(1, min(elements // each, _MOST_SLOTS // len(self.nodes)))

    def batch(
        self,
        sets: np.ndarray,
        rows: tuple[np.ndarray, np.ndarray] = (_NONE, _NONE),
        *,
        own_rows: bool = False,
    ) -> VariantBatch:
        """Batch a variant for each row of `sets`, (K, E), which holds places in the edits, or -1 for none.

        Args:
            rows: The variants and nodes that are to get other features.
            own_rows: So is each centre.
        """
        size, count, listed = len(self.nodes), len(sets), len(self.links)
        variant, edited, gains = self._index.changes(sets)
        felt, places = among(rows[1], self.nodes), self.nodes.searchsorted(rows[1]).clip(max=size - 1)
        # A key is a variant's number with a node's.
        end_keys = variant * size + self._receivers[edited]
        removed = np.sort((variant * listed + edited)[gains < 0])
        changed = self._changed(
            count, (variant, self._receivers[edited]), (rows[0][felt], places[felt]), own_rows
        )
        slots, layers = np.full(count * size, -1, np.int32), np.full(size, -1)
        every = np.arange(count)[:, None]
        own_copy = changed[-1][self._others, every >> 6] >> (every & 63) & 1 > 0
        centre_keys = every * size + np.append(self.centre, self._others)
        copies = [np.append(centre_keys[:, 0], centre_keys[:, 1:][own_copy])]
        slots[copies[0]] = np.arange(count := len(copies[0]))
        layers[self._others[~own_copy.all(0)]] = self._hops
        centres = slots[centre_keys].astype(np.int64)

        def into_latest_copies() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            """List those links' variants, receivers and entries."""
            keys, first = copies[-1], count - len(copies[-1])
            place, heard = self._links_into(keys % size)
            if len(removed):
                kept = ~among(keys[place] // size * listed + heard, removed)
                place, heard = place[kept], heard[kept]
            new = (gains > 0) & (slots[end_keys] >= first)
            place = np.append(place, slots[end_keys[new]] - first)
            return keys[place] // size, place + first, np.append(heard, edited[new])

        # A node that the variants share is listed as the complement of its place.
        parts = [(_NONE, _NONE, _NONE)]
        for layer in reversed(range(self._hops)):
            owner, receivers, entries = into_latest_copies()
            wanted = owner * size + (heard := self._senders[entries])
            differs = changed[layer][heard, owner >> 6] >> (owner & 63) & 1
            copies.append(np.unique(wanted[(differs > 0) & (slots[wanted] < 0)]))
            slots[copies[-1]] = np.arange(count, count := count + len(copies[-1]))
            own = slots[wanted]
            layers[heard[(own < 0) & (layers[heard] < 0)]] = layer
            parts.append((np.where(own < 0, ~heard, own), receivers, entries))
        for layer in range(self._hops - (not len(self._others)), 0, -1):
            (nodes,) = (layers == layer).nonzero()
            place, entries = self._links_into(nodes)
            heard = self._senders[entries]
            layers[heard] = np.maximum(layers[heard], layer - 1)
            parts.append((~heard, ~nodes[place], entries))

        (shared,) = (layers >= 0).nonzero()
        numbers = count - 1 + (layers >= 0).cumsum()
        senders, receivers, entries = map(np.concatenate, zip(*parts, strict=True))
        pairs = np.stack([senders, receivers])
        pairs[pairs < 0] = numbers[~pairs[pairs < 0]]
        origin = np.append(np.concatenate(copies) % size, shared)
        degrees, ends = self._degrees[origin], slots[end_keys]
        np.add.at(degrees, ends[ends >= 0], gains[ends >= 0])
        padding = pairs[:, :0]
        if self._padded:
            (nodes,) = (layers == 0).nonzero()
            place, outer = self._links_into(nodes)
            padding = np.hstack([into_latest_copies()[1:], [numbers[nodes[place]], outer]])
        centres = np.where(centres < 0, numbers[centre_keys % size], centres)
        rewritten = np.where(felt, slots[rows[0] * size + places], -1).astype(np.int64)
        return VariantBatch(origin, pairs, entries, degrees, padding, centres, rewritten, count)

    def self_loops(self, origin: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """List the self-loops of a batch's nodes: each one's node and entry."""
        return spans(*(each[origin] for each in self._loops))

    def _links_into(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        checkpoint()
        return spans(self._starts[nodes], self._counts[nodes])

    def _changed(
        self, count: int, ends: tuple[np.ndarray, ...], rows: tuple[np.ndarray, ...], own_rows: bool
    ) -> list[np.ndarray]:
        """For each layer, mark the variants in which each node's state may differ, a bit for each.

        `ends` and `rows` are the variants and places of the edited links' receivers, and of other features.
        """
        touched = np.zeros((len(self.nodes), -(-count // 64)), np.int64)
        np.bitwise_or.at(touched, (ends[1], ends[0] >> 6), 1 << (ends[0] & 63))
        changed = [touched * self._counts_degrees]
        np.bitwise_or.at(changed[0], (rows[1], rows[0] >> 6), 1 << (rows[0] & 63))
        changed[0][self.centre] |= -own_rows
        hearing, senders = self._hearing, self._senders[: self._inner_links]
        for _ in range(self._hops - (not len(self._others))):
            spread = changed[-1] | touched
            if len(hearing):
                spread[hearing] |= np.bitwise_or.reduceat(changed[-1][senders], self._starts[hearing])
            changed.append(spread)
        return changed
