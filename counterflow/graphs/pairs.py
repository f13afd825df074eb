"""Pairs of nodes: which may be asked about, and which targets a source's pairs are ranked among."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np
from torch import Tensor

from counterflow.errors import InvalidDataError, nearest, quote
from counterflow.graphs.graph import Graph
from counterflow.graphs.matrices import among
from counterflow.queries import as_id

if TYPE_CHECKING:
    from torch_geometric.data import Data

Targets = str | Iterable[object]
_SAMPLE = 127


def listed_targets(targets: Targets | None) -> Targets | None:
    """Turn the user's `targets` into a list of ids or a mask, unless they name a type."""
    if isinstance(targets, str | None):
        return targets
    try:
        return [each.item() if isinstance(each, Tensor | np.generic) else each for each in targets]
    except (TypeError, ValueError, RuntimeError) as error:
        raise InvalidDataError("'targets' must be a list of ids, a mask, or a type's name.") from error


def pair_types(data: "Data", node_type: str | None, targets: Targets | None) -> tuple[str | None, str | None]:
    """Find the types of the sources and targets in heterogeneous data, or ask for them."""
    from torch_geometric.data import HeteroData

    if not isinstance(data, HeteroData):
        return node_type, None
    named = targets if isinstance(targets, str | None) else str(next(iter(targets), "")).partition("/")[0]
    for argument, name in (("node_type", node_type), ("targets", targets)):
        if isinstance(name, str) and name not in data.node_types:
            raise InvalidDataError(
                f"{argument!r}: The data has no type {quote(name)}. {nearest(name, data.node_types)}"
            )
    target_type = named if named in data.node_types else None
    if node_type and target_type:
        return node_type, target_type
    labelled = [key for key in data.edge_types if "edge_label_index" in data[key]]
    forward = [key for key in data.edge_types if not key[1].startswith("rev_")]
    for keys in (labelled, forward, data.edge_types):
        fitting = {key[::2] for key in keys if node_type in (None, key[0]) and target_type in (None, key[2])}
        if len(fitting) == 1:
            return fitting.pop()
        if fitting:
            break
    lines = " or ".join(
        f"node_type={a!r}, targets={b!r}" for a, b in sorted({key[::2] for key in data.edge_types})[:8]
    )
    raise InvalidDataError(f"Cannot tell the types of the pairs' sources and targets. Write {lines}.")


def with_targets(graph: Graph, target_type: str | None, targets: Targets | None) -> Graph:
    """Give the graph its `targets`: by default all nodes of their type."""
    data = graph.as_pyg
    first, end = data.starts[data.node_types.index(target_type) :][:2].tolist()
    if isinstance(targets, str) and target_type is None:
        raise InvalidDataError("'targets' names a type, and the data has only one. Give a list of ids.")
    if isinstance(targets, str | None):
        found = np.arange(first, end)
    elif (listed := list(targets)) and all(isinstance(each, bool) for each in listed):
        if len(listed) != end - first:
            raise InvalidDataError(f"'targets' is a mask of {len(listed):,}, for {end - first:,} nodes.")
        found = first + np.flatnonzero(np.array(listed))
    else:
        names = [str(as_id(each)) for each in listed]
        found = np.array([_find(graph, name, target_type) for name in names], np.int64)
        for place in np.flatnonzero((found < first) | (found >= end))[:1].tolist():
            raise InvalidDataError(
                f"'targets': The data has no {target_type or 'node'} {quote(names[place])}."
            )
    if not len(found):
        raise InvalidDataError("'targets' is empty. Give the nodes that pairs may lead to, or leave it out.")
    return replace(graph, targets=np.unique(found))


def find_target(graph: Graph, node_id: str) -> int | None:
    """Look up a node that may be a pair's second. A bare id is of the targets' type."""
    targets = cast(np.ndarray, graph.targets)
    node = _find(graph, node_id, graph.as_pyg.node_types[graph.types_of(targets[:1])[0]])
    return node if among(np.array([node]), targets)[0] else None


def ranked_among(graph: Graph, source: int) -> np.ndarray:
    """List the targets but for the source, and those that it links to in the stored graph."""
    targets, stored = cast(np.ndarray, graph.targets), graph.edited()
    linked = np.unique(graph.both_ways().neighbours(source))
    ends = 0, graph.types_of(targets[:1])[0]
    # A link from a target is not one to it, unless links between the two types only ever go that way.
    if graph.directed and any((kind.source, kind.target) == ends for kind in graph.link_types):
        place, senders = stored.incoming(linked)
        linked = linked[np.unique(place[senders == source])]
    return targets[~among(targets, linked) & (targets != source)]


def sample_pairs(graph: Graph) -> np.ndarray:
    """Draw pairs for probes, (P, 2): random ones, linked ones, and that of the last source and target."""
    rng, targets = np.random.default_rng(0), cast(np.ndarray, graph.targets)
    ends = np.hstack([graph.edges, graph.edges[::-1]])
    linked = ends[:, (ends[0] < graph.num_nodes) & among(ends[1], targets)].T
    sources = np.unique(linked[:, 0]) if len(linked) else np.arange(graph.num_nodes)
    drawn = np.column_stack([rng.choice(sources, _SAMPLE), rng.choice(targets, _SAMPLE)])
    pairs = np.vstack(
        [drawn, linked[rng.permutation(len(linked))[:_SAMPLE]], [[graph.num_nodes - 1, targets[-1]]]]
    )
    # With as many pairs as nodes or links, a module that ignores them would seem to score them.
    while len(pairs) in (graph.num_nodes, graph.size, len(graph.as_pyg.links)):
        pairs = np.vstack([pairs, pairs[:1]])
    return pairs


def _find(graph: Graph, node_id: str, node_type: str | None) -> int:
    return graph.rows.get(node_id, graph.rows.get(f"{node_type}/{node_id}", -1) if node_type else -1)
