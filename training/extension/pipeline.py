"""From a bundle and files of changes to the next version."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from counterflow.changes.extension import Changed, changed, check_extendable, extended
from counterflow.errors import InvalidDataError
from counterflow.graphs.graph import UNLABELLED, Graph
from counterflow.graphs.normalised import NORMS
from counterflow.models.parts import BundleParts
from counterflow.render.terminal import Progress, progress_bars
from counterflow.store import Ref, Store
from counterflow.support.devices import resolve_device
from counterflow.support.tables import limits
from training.extension.files import links_in_file, links_in_rows, removed_links, removed_nodes
from training.extension.rows import KnownIds, read_rows
from training.extension.summary import LISTED, Extension, Notes
from training.sources.schema import Schema

File = str | Path | None


class _Files(NamedTuple):
    nodes: Path | None
    edges: Path | None
    remove_nodes: Path | None
    remove_edges: Path | None


def extend(
    store: Store,
    reference: str | Ref,
    *,
    nodes: File = None,
    edges: File = None,
    remove_nodes: File = None,
    remove_edges: File = None,
    update: bool = False,
    device: str | torch.device | None = None,
    progress: bool | Progress = True,
    **reading: Any,
) -> Extension:
    """Publish the next version of a node model: its weights, on its graph with these changes.

    Args:
        nodes: A node table. A row with a known id updates that node.
        remove_nodes: A table or a list of ids.
        update: Ids that count up from 0 or 1 do mean the stored nodes, and are no export's row numbers.
        progress: Whether to show bars, or a function that is told a stage, its steps done, and their total.
        reading: Fields of `SourceOptions`, in place of those that the model was trained with.
    """
    files = _Files(*(Path(file) if file else None for file in (nodes, edges, remove_nodes, remove_edges)))
    if not any(files):
        raise InvalidDataError(
            "Nothing would change. Give --nodes, --edges, --remove-nodes or --remove-edges."
        )
    resolved, notes = resolve_device(device), Notes()
    with store.revising(reference) as (parent, publish), progress_bars(progress) as told:
        told("Reading", 0, 2)
        parts = BundleParts.load(parent, caches=False)
        check_extendable(parts, parent.ref, links=False)
        told("Reading", 1, 2)
        schema, classifier = Schema(parts.graph, reading), parts.default_classifier
        # Version 0.2 kept no ledger, so the ids that it removed are known only by their count.
        ever = parts.graph.num_nodes + sum(step.removed_nodes for step in parent.manifest.lineage)
        last = max(_last_number(parts.graph.ids, schema), store.ledger(parent.ref.name).last_number, ever - 1)
        change = _changed(parts, files, schema, KnownIds(last, parent.removed, update), notes)
        del parts  # This frees the old graph's memory.
        told("Reading", 2, 2)
        told("Classifying", 0, 1)
        revision, predicted, moved, unfamiliar = extended(change, parent, resolved)
        told("Classifying", 1, 1)
        told("Publishing", 0, 1)
        graph, kept = change.parts.graph, len(change.before)
        last = max(last, _last_number(graph.ids, schema)) if schema.numbers_rows else -1
        ref = publish(revision._replace(last_number=last))
        told("Publishing", 1, 1)
    labels = graph.labels[kept:]
    return Extension(
        **dict(revision.step),
        **dict(notes),
        model=str(ref),
        in_use=store.promoted(ref.name) in (None, ref.version),
        synthetic=graph.synthetic,
        classifier=classifier,
        nodes=graph.num_nodes,
        edges=graph.edges.shape[1],
        reclassified_ids=[graph.ids[node] for node in moved[:LISTED]],
        unfamiliar=unfamiliar,
        isolated=int(np.sum(np.diff(graph.adjacency.indptr)[kept:] == 1)),
        labelled=int(np.sum(labels != UNLABELLED)),
        correct=int(np.sum(labels == predicted[kept:])),
    )


def _changed(parts: BundleParts, files: _Files, schema: Schema, ids: KnownIds, notes: Notes) -> Changed:
    """Read the files, and apply them."""
    old, warnings = parts.graph, notes.warnings
    read = read_rows(files.nodes, parts, schema, ids, notes) if files.nodes else None
    rows = read.rows if read else None
    if rows and (norm := parts.classifiers[parts.default_classifier].abilities.norm):
        warnings.append(f"Each of the model's rows {NORMS[norm]}, so the new and updated ones are rescaled.")

    def new_links(graph: Graph) -> Iterator[np.ndarray]:
        limits.check_matrix(graph.num_nodes, graph.x.shape[1], graph.x.size, "The extended graph")
        yield links_in_file(files.edges, graph.ids, schema, warnings)
        yield from links_in_rows(read, graph.ids, warnings) if read else ()

    gone = removed_nodes(files.remove_nodes, old, rows, schema, warnings)
    return changed(parts, rows, gone, removed_links(files.remove_edges, old, schema, warnings), new_links)


def _last_number(ids: Sequence[str], schema: Schema) -> int:
    """Return the highest id of a graph whose table had none, or -1 for any other graph."""
    return max(map(int, filter(str.isdecimal, ids)), default=-1) if schema.numbers_rows else -1
