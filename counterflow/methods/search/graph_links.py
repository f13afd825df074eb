"""The link edits that a search of a whole graph may use: those of any of its links, and between any nodes."""

from collections.abc import Sequence

import numpy as np

from counterflow.graphs.edit import ADD, REMOVE, SET, Edit, LinkEdits
from counterflow.graphs.graph import Graph
from counterflow.graphs.links import link_keys
from counterflow.graphs.matrices import among
from counterflow.graphs.shape import Shape
from counterflow.methods.search.link_candidates import in_turns
from counterflow.methods.search.link_limits import LinkLimits

MOST_OF_STORED = 1_024
"""The most removals, and the most changes of attributes."""
MOST_ENDS = 64
"""New links are between this many nodes of each type, first those whose degrees leave room."""


def graph_link_edits(
    graph: Graph,
    given: Edit,
    limits: LinkLimits,
    settable: Sequence[tuple[int, str, Sequence[float]]],
    shape: Shape | None,
) -> tuple[LinkEdits, bool]:
    """List the candidates, and say whether they are all that `limits` allow.

    Args:
        settable: As `Abilities` has it, but with the attributes' names.
    """
    links = graph.edited(given).whole(graph.as_pyg.links)
    links, nodes = links[np.unique(links.keys, return_index=True)[1]], np.arange(graph.size)
    free, types, present = ~np.isin(nodes, limits.keep), graph.types_of(nodes), links.keys
    shuffled = np.random.default_rng(0).permutation(graph.size) if graph.size > MOST_ENDS else nodes
    removals, sets, additions = [], [], []
    complete = not (limits.set and settable)  # Only a few values are tried.
    for kind in limits.types:
        once = links.senders < links.receivers if kind.undirected else links.senders != links.receivers
        own = links[(links.types == kind.number) & once & free[links.table[:2]].all(0)]
        if limits.remove:
            removals.append(LinkEdits.of(own.senders, own.receivers, REMOVE, kind))
        for number, name, values in settable if limits.set else ():
            attribute = graph.attribute_names.index(name)
            for value in values if number == kind.number else ():
                other = own[graph.as_pyg.attributes_of(own)[:, attribute] != value]
                written = np.where(np.arange(len(kind.typical)) == attribute, value, np.nan)
                sets.append(LinkEdits.of(other.senders, other.receivers, SET, kind, written))
        if limits.add:
            room = np.ones(graph.size, bool) if shape is None else shape.may_gain(1 + (kind.mirror >= 0))
            ends = shuffled[(~room[shuffled]).argsort(kind="stable")]
            sources, targets = (
                ends[free[ends] & (types[ends] == each)] for each in (kind.source, kind.target)
            )
            complete &= max(len(sources), len(targets)) <= MOST_ENDS
            sources, targets = (
                each.ravel() for each in np.meshgrid(sources[:MOST_ENDS], targets[:MOST_ENDS], indexing="ij")
            )
            new = (sources < targets if kind.undirected else sources != targets) & ~among(
                link_keys(sources, targets, kind.number), present
            )
            if limits.candidates is not None:
                new &= np.isin(sources, limits.candidates) | np.isin(targets, limits.candidates)
            additions.append(LinkEdits.of(sources[new], targets[new], ADD, kind))
    stored = [in_turns(removals), in_turns(sets)]
    edits = LinkEdits.joined([*(each[:MOST_OF_STORED] for each in stored), in_turns(additions)])
    barred = np.sort(np.append(limits.barred, given.links.keys))
    return edits[~among(edits.keys, barred)], complete and all(len(each) <= MOST_OF_STORED for each in stored)
