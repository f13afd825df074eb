"""An extension: a model's weights on a changed graph, as a revision of its bundle."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array

from counterflow.descriptions import LineageStep
from counterflow.engine.verdict import decision, votes_of
from counterflow.errors import InvalidDataError
from counterflow.graphs.changes import NO_PAIRS, Difference, Rows, with_rows, without
from counterflow.graphs.graph import Graph, undirected
from counterflow.graphs.matrices import dense
from counterflow.graphs.normalised import rescaled
from counterflow.models.parts import BundleParts
from counterflow.store import Bundle, Ref
from counterflow.store.revision import Revision


class Changed(NamedTuple):
    """A model with a changed graph, before it is scored on it.

    Attributes:
        before: The classes that the kept nodes had. Those nodes come first.
        counts: The fields of its `LineageStep` that count nodes and links.
        removed: The ids of the nodes that have gone.
    """

    parts: BundleParts
    difference: Difference
    before: np.ndarray
    counts: dict[str, int]
    removed: list[str]


class Extended(NamedTuple):
    """A model that has been scored on its changed graph.

    Attributes:
        predicted: Every node's class.
        moved: The kept nodes whose class has changed.
        unfamiliar: How many new nodes the flow finds implausible, if there is a flow.
    """

    revision: Revision
    predicted: np.ndarray
    moved: np.ndarray
    unfamiliar: int | None


def check_extendable(parts: BundleParts, ref: Ref | str, *, links: bool) -> None:
    """Refuse a model whose graph cannot change. With `links`, nodes or links are to come or go."""
    if cause := parts.why_fixed(links=links):
        raise InvalidDataError(
            f"{ref} cannot be extended: {cause}. "
            "Change the data, and then `publish` or `adopt` the model again under the same name."
        )


def changed(
    parts: BundleParts,
    rows: Rows | None,
    gone: np.ndarray,
    cut: np.ndarray = NO_PAIRS,
    new_links: Callable[[Graph], Iterable[np.ndarray]] = lambda _: (),
) -> Changed:
    """Remove the nodes `gone` and the links `cut`, write the `rows`, and add the `new_links`."""
    old = parts.graph
    if rows and (norm := parts.classifiers[parts.default_classifier].abilities.norm):
        x = rescaled(torch.from_numpy(dense(rows.x)), norm).numpy()
        rows = rows._replace(x=x if isinstance(rows.x, np.ndarray) else csr_array(x))
    links, (kept, unlinked) = without(old, gone, cut)
    graph = with_rows(old, kept, rows) if len(kept) or rows else None
    if graph is None:
        raise InvalidDataError("No node would be left. To delete a version, use 'counterflow models retire'.")
    added = np.hstack([NO_PAIRS, *new_links(graph)])
    graph = replace(graph, edges=undirected(np.hstack([links, added]), graph.num_nodes))
    updated = kept.searchsorted(rows.positions[rows.positions >= 0] if rows else [])
    touched = np.concatenate([unlinked, added.ravel(), updated, np.arange(len(kept), graph.num_nodes)])
    counts = {
        "added_nodes": graph.num_nodes - len(kept),
        "updated_nodes": len(updated),
        "removed_nodes": len(gone),
        "added_edges": graph.edges.shape[1] - links.shape[1],
        "removed_edges": old.edges.shape[1] - links.shape[1],
    }
    removed = [old.ids[node] for node in gone.tolist()]
    return Changed(
        replace(parts, graph=graph), Difference(kept, touched), _predicted(parts)[kept], counts, removed
    )


def extended(change: Changed, parent: Bundle, device: torch.device) -> Extended:
    """Score a changed graph, and make the revision that holds it."""
    counts, kept = change.counts, len(change.before)
    check_extendable(change.parts, parent.ref, links=sum(counts.values()) > counts["updated_nodes"])
    parts, rare = change.parts.rescored(change.difference, parent, device)
    predicted = _predicted(parts)
    moved = np.flatnonzero(predicted[:kept] != change.before)
    step = LineageStep(
        parent=str(parent.ref), created=datetime.now(UTC), reclassified=len(moved), erased=False, **counts
    )
    tensors, cached = parts.tensors(), [*parts.caches, *(f"{name}_twins" for name in parts.twins)]
    files = {name: tensors[name] for name in ("graph", "logits", *(f"{name}_cache" for name in cached))}
    revision = Revision(
        files, {"nodes": parts.documents()["nodes"]}, step, change.removed, parts.graph.ids[kept:]
    )
    return Extended(revision, predicted, moved, None if rare is None else int(rare.sum()))


def _predicted(parts: BundleParts) -> np.ndarray:
    scores = parts.logits[parts.default_classifier].numpy()
    return np.asarray(decision(votes_of(parts.task.readout(), scores)))
