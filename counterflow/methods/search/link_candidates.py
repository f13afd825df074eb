"""The link edits that a search may use. A new link must be plausible: to a near node, or a similar one."""

from functools import cache, cached_property

import numpy as np

from counterflow.graphs.edit import ADD, REMOVE, SET, LinkEdits, Subject
from counterflow.graphs.edited import EditedGraph
from counterflow.graphs.graph import Graph
from counterflow.graphs.links import NEW, LinkList, LinkType, link_keys
from counterflow.graphs.matrices import Matrix, among
from counterflow.graphs.scaling import Scaler
from counterflow.methods.search.favour import Favour
from counterflow.methods.search.link_limits import LinkLimits, Side
from counterflow.models.module import GraphModule

MOST_SETS, MOST_ADDITIONS = 256, 1_000
"""The most edits of the node's own links, of each action."""
MOST_SUGGESTED = 32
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


class LinkChooser:
    """Lists the candidate link edits for a subject. Every list is bounded, whatever the graph's size."""

    def __init__(self, graph: Graph, scaler: Scaler) -> None:
        self._graph, self._scaler = graph, scaler
        self._counts = np.diff(graph.data.starts) if graph.data else [graph.num_nodes]

    def edits(
        self, subject: Subject, limits: LinkLimits, model: GraphModule, favour: Favour
    ) -> tuple[LinkEdits, bool]:
        """List the candidates, the node's own first, and say whether they are all that `limits` allow."""
        node, sides = subject.node, limits.sides()
        graph, around = self._graph.edited(subject.given), self._graph.both_ways(subject.given)
        neighbours = np.unique(around.neighbours(node))
        one_end = all(side.kind.undirected or not side.outgoing for side in sides)
        links = graph.links_into(np.array([node]) if one_end else np.union1d(neighbours, [node]))
        removals, sets, additions, complete = [], [], [], True
        usual = cache(lambda kind: self._default_candidates(around, node, neighbours, kind, favour, limits))
        for side in sides:
            linked, own = side.linked(node, links)
            (free,) = (~among(linked, np.sort(limits.keep))).nonzero()
            free = free[favour(linked[free], around).argsort(kind="stable")]
            if limits.remove:
                removals.append(side.edits(node, linked[free], REMOVE))
            if limits.set and model.abilities.settable:
                free = free[own.stored[free] != NEW][:MOST_SETS]
                sets += self._sets(side, node, linked[free], own[free], model)
            if not limits.add:
                continue
            node_type, known = side.far_type, np.sort(np.append(linked, node))
            if limits.candidates is None:
                # A neighbour by a link of another type or direction is the nearest stranger of all.
                others = self._of_type(neighbours[~among(neighbours, known)], node_type)
                strangers = np.append(_most_favoured(others, favour, around), usual(node_type))
                possible = self._counts[node_type] - len(linked) - (node_type == 0 and not subject.draft)
                complete &= len(strangers) >= possible
            else:
                strangers = np.setdiff1d(self._of_type(limits.candidates, node_type), known)
            additions.append(side.edits(node, strangers[~among(strangers, np.sort(limits.keep))], ADD))
        tables = []
        for parts, most in ((removals, favour.most_removals), (sets, MOST_SETS), (additions, MOST_ADDITIONS)):
            tables.append(in_turns(parts)[:most])
            complete &= sum(map(len, parts)) <= most
        if limits.nearby:
            nearby, whole = self._among_others(graph, around, node, limits, model.hops)
            tables, complete = tables + nearby, complete and whole
        complete &= not (limits.set and model.abilities.settable)  # Only a few values are tried.
        edits = LinkEdits.joined(tables)
        # What the request itself has edited stays so. A draft's own links are not of that kind.
        given = subject.given.links
        barred = np.sort(np.append(limits.barred, given.keys[(given.ends < self._graph.size).all(1)]))
        likely = (edits.actions != ADD) | favour.may_link(*edits.ends.T) | (limits.candidates is not None)
        return edits[likely & ~among(edits.keys, barred)], complete and bool(likely.all())

    def _of_type(self, nodes: np.ndarray, node_type: int) -> np.ndarray:
        return nodes[self._graph.types_of(nodes) == node_type] if self._graph.other_ids else nodes

    def _sets(
        self, side: Side, node: int, others: np.ndarray, links: LinkList, model: GraphModule
    ) -> list[LinkEdits]:
        """List the edits that give one attribute of one of `links` another of its tried values."""
        settable = [each for each in model.abilities.settable if each[0] == side.kind.number]
        now, tables = self._graph.as_pyg.attributes_of(links), []
        for _, attribute, values in settable:
            for value in values:
                written = np.where(np.arange(now.shape[1]) == attribute, value, np.nan)
                tables.append(side.edits(node, others[now[:, attribute] != value], SET, written))
        return tables

    def _default_candidates(
        self,
        links: EditedGraph,
        node: int,
        neighbours: np.ndarray,
        node_type: int,
        favour: Favour,
        limits: LinkLimits,
    ) -> np.ndarray:
        """Pick similar nodes, and near ones: the nearest, the most favourable, and some of each degree."""
        known = np.sort(np.append(neighbours, node))
        near, suggested = (
            self._of_type(each, node_type) for each in (_near(links, node, known), favour.suggested())
        )
        near, suggested = (each[favour.may_link(np.array([node]), each)] for each in (near, suggested))
        # Each way of ranking takes its turn.
        ranks = [
            np.arange(len(near)),
            (-favour(near, links)).argsort(kind="stable").argsort(),
            _turns(links.degrees(near)),
        ]
        most = MOST_NEAR_IF_NEARBY if limits.nearby else MOST_NEAR
        chosen = near[np.min(ranks, axis=0).argsort(kind="stable")[:most]]
        chosen = np.append(
            chosen, suggested[~among(suggested, np.sort(np.append(known, chosen)))][:MOST_SUGGESTED]
        )
        if not self._graph.features:
            return chosen
        taken = np.sort(np.append(known, chosen))
        similar = self._similar(links.row(node), taken, favour)
        if data := self._graph.data:
            similar = similar[data.graphs_of(similar) == data.graphs_of(np.array([node]))]
        if node_type != 0:  # Such nodes cannot be compared with it, but those of similar nodes suit it.
            theirs = self._of_type(np.setdiff1d(links.incoming(np.sort(similar))[1], taken), node_type)
            similar = _most_favoured(theirs, favour, links)
        return np.append(chosen, similar)

    def _similar(self, row: np.ndarray, taken: np.ndarray, favour: Favour) -> np.ndarray:
        """Pick the most favourable of the nodes that are similar, by the cosine of the scaled features."""
        nodes, rows, lengths = self._sample
        cosines = rows @ self._scaler.matrix(row[None])[0] / lengths
        ordered = np.sort(cosines)
        least = ordered[-min(len(nodes), max(MOST_SIMILAR, round(SIMILAR_SHARE * len(nodes))))]
        # Where all are alike, none is similar.
        similar = nodes[(cosines >= least) & (cosines > ordered[len(nodes) // 2] + 1e-4)]
        return _most_favoured(similar[~among(similar, taken)], favour, self._graph.both_ways())

    @cached_property
    def _sample(self) -> tuple[np.ndarray, Matrix, np.ndarray]:
        links, size = self._graph.both_ways(), self._graph.num_nodes
        nodes = np.sort(np.random.default_rng(0).choice(size, min(size, SAMPLE), replace=False))
        nodes = nodes[links.degrees(nodes) <= max(_HUB, np.median(links.degrees(nodes)))]
        rows = self._scaler.matrix(self._graph.x[nodes])
        return nodes, rows, np.sqrt((rows * rows).sum(1)).clip(min=1e-12)

    def _among_others(
        self, graph: EditedGraph, around: EditedGraph, node: int, limits: LinkLimits, hops: int
    ) -> tuple[list[LinkEdits], bool]:
        """List edits between two other nodes within `hops`, nearest first, and say whether those are all."""
        subgraph = around.subgraph((node,), hops)
        order = subgraph.nodes[1:].argsort()
        felt, depth = subgraph.nodes[1:][order], subgraph.distances[1:][order]
        links = graph.links_into(felt)
        links = links[among(links.senders, felt) & (links.senders != links.receivers)]
        present, node_types = np.sort(links.keys), self._graph.types_of(felt)
        nearest = depth.argsort(kind="stable")
        ends = nearest if limits.candidates is None else nearest[np.isin(felt[nearest], limits.candidates)]
        grid = np.stack(np.meshgrid(nearest[:_NEARBY_ENDS], ends[:_NEARBY_ENDS], indexing="ij"), 2).reshape(
            -1, 2
        )
        grid = np.vstack([grid, grid[:, ::-1]])

        def table(pairs: np.ndarray, action: int, kind: LinkType) -> LinkEdits:
            pairs = np.unique(np.sort(pairs) if kind.undirected else pairs, axis=0)
            if kind.undirected:
                pairs = np.where(depth[pairs[:, :1]] <= depth[pairs[:, 1:]], pairs, pairs[:, ::-1])
            sources, targets = felt[pairs[np.lexsort(np.sort(depth[pairs]).T[::-1])]].T
            return LinkEdits.of(sources, targets, action, kind)

        removals, additions = [], []
        for kind in limits.types:
            if limits.remove:
                removals.append(
                    table(felt.searchsorted(links.table[:2, links.types == kind.number].T), REMOVE, kind)
                )
            if limits.add:
                pairs = grid[
                    (node_types[grid] == (kind.source, kind.target)).all(1) & (grid[:, 0] != grid[:, 1])
                ]
                absent = ~among(link_keys(felt[pairs[:, 0]], felt[pairs[:, 1]], kind.number), present)
                additions.append(table(pairs[absent], ADD, kind))
        tables = [in_turns(removals), in_turns(additions)]
        whole = all(len(each) <= MOST_NEARBY for each in tables) and not (
            limits.add and len(felt) > _NEARBY_ENDS
        )
        return [each[:MOST_NEARBY] for each in tables], whole


def _most_favoured(nodes: np.ndarray, favour: Favour, links: EditedGraph) -> np.ndarray:
    return nodes[(-favour(nodes, links)).argsort(kind="stable")[:MOST_SIMILAR]] if len(nodes) else nodes


def in_turns(parts: list[LinkEdits]) -> LinkEdits:
    """Join tables so that their first edits come first, and then their second."""
    if len(parts) < 2:
        return LinkEdits.joined(parts)
    return LinkEdits.joined(parts)[
        np.concatenate([np.arange(len(part)) for part in parts]).argsort(kind="stable")
    ]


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
