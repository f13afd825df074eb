"""Splitting the labelled nodes into training, validation and test nodes."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from counterflow.errors import InvalidDataError
from counterflow.graphs.graph import PARTS, UNLABELLED, Graph, Split

_HELD_OUT_SHARE = 0.2


def parts_to_draw(graph: Graph) -> tuple[Split, ...]:
    """List the parts of the split that the graph does not give."""
    if graph.split is None:
        return PARTS
    return tuple(part for part in PARTS if part not in graph.split[graph.labels != UNLABELLED])


def without_drawn(graph: Graph, drawn: Collection[Split]) -> Graph:
    """Undo `complete_split`: give the graph the split that its source gave, if any."""
    if Split.TRAIN in drawn or graph.split is None:
        return replace(graph, split=None)
    return replace(graph, split=np.where(np.isin(graph.split, list(drawn)), Split.TRAIN, graph.split))


def complete_split(graph: Graph, seed: int) -> np.ndarray:
    """Return the graph's split, with any missing part drawn from its training or labelled nodes.

    A drawn part takes a fifth of each class, but never a class's last training node.
    """
    labelled = graph.labels != UNLABELLED
    split = np.where(labelled, Split.TRAIN if graph.split is None else graph.split, Split.UNUSED).astype(
        np.int8
    )
    if len(np.unique(graph.labels[split == Split.TRAIN])) < 2:
        raise InvalidDataError(
            "The training nodes hold fewer than two classes. Label more nodes, or mend 'split'."
        )
    missing = [part for part in (Split.TEST, Split.VALIDATION) if not (split == part).any()]
    rng = np.random.default_rng(seed)
    for label in range(len(graph.classes)):
        members = rng.permutation(np.flatnonzero((graph.labels == label) & (split == Split.TRAIN)))
        size = max(1, round(_HELD_OUT_SHARE * len(members)))
        if len(members) > size * len(missing):
            for place, part in enumerate(missing):
                split[members[place * size : (place + 1) * size]] = part
    if not ((split == Split.TEST).any() and (split == Split.VALIDATION).any()):
        raise InvalidDataError(
            f"{labelled.sum()} labelled nodes are too few to hold any out. Some class needs at least three."
        )
    return split
