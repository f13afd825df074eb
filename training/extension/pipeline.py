"""From a bundle and files of changes to the next version."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array

from counterflow.descriptions import LineageStep
from counterflow.engine.verdict import decision, votes_of
from counterflow.errors import InvalidDataError, quote
from counterflow.graphs.graph import UNLABELLED, Graph, undirected
from counterflow.graphs.matrices import dense
from counterflow.graphs.normalised import NORMS, rescaled
from counterflow.models.flow import Flow
from counterflow.models.inputs import GraphTensors
from counterflow.models.parts import BundleParts, Twins
from counterflow.render.terminal import Progress, progress_bars
from counterflow.store import Ref, Store
from counterflow.store.revision import Revision
from counterflow.support.devices import resolve_device
from counterflow.support.precision import full_precision
from training.extension.changes import with_rows, without
from training.extension.files import links_in_file, links_in_rows, removed_links, removed_nodes
from training.extension.rows import read_rows
from training.extension.summary import LISTED, UNFAMILIAR, Extension, Notes
from training.fit.statistics import encode_nodes
from training.sources import limits
from training.sources.schema import Schema

File = str | Path | None
_AGAIN = "Change the data, and then `publish` or `adopt` the model again under the same name."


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
    device: str | torch.device | None = None,
    progress: bool | Progress = True,
    **reading: Any,
) -> Extension:
    """Publish the next version of a node model: its weights, on its graph with these changes.

    Args:
        nodes: A node table. A row with a known id updates that node.
        remove_nodes: A table or a list of ids.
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
        _check_model(parts, parent.ref)
        told("Reading", 1, 2)
        graph, kept, counts = _changed(parts, files, Schema(parts.graph, reading), notes)
        told("Reading", 2, 2)
        _check_links(parts, counts)
        classifier, before = parts.default_classifier, _predicted(parts)[kept]
        # The old graph's memory is free from here on.
        parts = replace(parts, graph=graph)
        parts, unfamiliar = _classified(parts, len(kept), resolved, told)
        predicted = _predicted(parts)
        moved = np.flatnonzero(predicted[: len(kept)] != before)
        step = LineageStep(
            parent=str(parent.ref), created=datetime.now(UTC), reclassified=len(moved), **counts
        )
        told("Publishing", 0, 1)
        tensors, cached = parts.tensors(), [*parts.caches, *(f"{name}_twins" for name in parts.twins)]
        changing = ["graph", "logits", *(f"{name}_cache" for name in cached)]
        documents = {"nodes": parts.documents()["nodes"]}
        ref = publish(Revision({name: tensors[name] for name in changing}, documents, step))
        told("Publishing", 1, 1)
    labels = graph.labels[len(kept) :]
    return Extension(
        **dict(step),
        **dict(notes),
        model=str(ref),
        in_use=store.promoted(ref.name) in (None, ref.version),
        synthetic=graph.synthetic,
        classifier=classifier,
        nodes=graph.num_nodes,
        edges=graph.edges.shape[1],
        reclassified_ids=[graph.ids[node] for node in moved[:LISTED]],
        unfamiliar=unfamiliar,
        isolated=int(np.sum(np.diff(parts.graph.adjacency.indptr)[len(kept) :] == 1)),
        labelled=int(np.sum(labels != UNLABELLED)),
        correct=int(np.sum(labels == predicted[len(kept) :])),
    )


def _check_model(parts: BundleParts, ref: Ref) -> None:
    if parts.task.kind != "classes":
        cause = f"its task is {quote(parts.task.kind)}, and an extension counts classes"
    elif parts.graph.data is not None:
        cause = (
            "it holds its graph as its own module reads it, with the links' order, directions and attributes"
        )
    else:
        return
    raise InvalidDataError(f"{ref} cannot be extended, since {cause}. {_AGAIN}")


def _check_links(parts: BundleParts, counts: dict[str, int]) -> None:
    cause = parts.classifiers[parts.default_classifier].abilities.no_links
    if cause and any(count for name, count in counts.items() if name != "updated_nodes"):
        raise InvalidDataError(
            f"The model cannot follow nodes or links that are added or removed, since {cause}. An extension "
            f"may only update its nodes' features. {_AGAIN}"
        )


def _predicted(parts: BundleParts) -> np.ndarray:
    scores = parts.logits[parts.default_classifier].numpy()
    return np.asarray(decision(votes_of(parts.task.readout(), scores)))


def _changed(
    parts: BundleParts, files: _Files, schema: Schema, notes: Notes
) -> tuple[Graph, np.ndarray, dict[str, int]]:
    """Apply the files. Return the new graph, the old positions of the nodes kept, and the changes' counts."""
    old, warnings = parts.graph, notes.warnings
    rows = read_rows(files.nodes, parts, schema, notes) if files.nodes else None
    if rows and (norm := parts.classifiers[parts.default_classifier].abilities.norm):
        x = rescaled(torch.from_numpy(dense(rows.x)), norm).numpy()
        rows = rows._replace(x=x if isinstance(rows.x, np.ndarray) else csr_array(x))
        warnings.append(f"Each of the model's rows {NORMS[norm]}, so the new and updated ones are rescaled.")
    gone = removed_nodes(files.remove_nodes, old, rows, schema, warnings)
    kept, links = without(old, gone, removed_links(files.remove_edges, old, schema, warnings))
    graph = with_rows(old, kept, rows)
    if not graph.num_nodes:
        raise InvalidDataError("No node would be left. To delete a version, use 'counterflow models retire'.")
    limits.check_matrix(graph.num_nodes, graph.x.shape[1], graph.x.size, "The extended graph")
    added = [links_in_file(files.edges, graph.ids, schema, warnings)]
    added += links_in_rows(rows, graph.ids, warnings) if rows else ()
    graph = replace(graph, edges=undirected(np.hstack([links, *added]), graph.num_nodes))
    counts = {
        "added_nodes": graph.num_nodes - len(kept),
        "updated_nodes": int(np.sum(rows.positions >= 0)) if rows else 0,
        "removed_nodes": len(gone),
        "added_edges": graph.edges.shape[1] - links.shape[1],
        "removed_edges": old.edges.shape[1] - links.shape[1],
    }
    return graph, kept, counts


def _classified(
    parts: BundleParts, first_new: int, device: torch.device, progress: Progress
) -> tuple[BundleParts, int | None]:
    """Compute each classifier's cache and logits on the new graph, and count unfamiliar new nodes."""
    resident = GraphTensors(parts.graph, parts.scales.to(device).scaler)
    scaler = parts.scales.scaler
    caches, logits, unfamiliar = {}, {}, None
    with full_precision(device), torch.no_grad():
        for done, (name, model) in enumerate(parts.classifiers.items()):
            progress("Classifying", done, len(parts.classifiers))
            caches[name] = model.to(device).bind(resident).cache
            if isinstance(model, Flow):
                least = parts.statistics.densities.quantile(UNFAMILIAR, dim=1).to(device)
                batches = encode_nodes(model, caches[name], parts.graph, scaler.matrix(parts.graph.x))
                scored = [(encoding.logits, density < least[c]) for encoding, c, density in batches]
                logits[name], rare = (torch.cat(part).cpu() for part in zip(*scored, strict=True))
                unfamiliar = int(rare[first_new:].sum())
            else:
                logits[name] = model.all_logits(resident, caches[name]).cpu()
        twins = {name: _rebound(each, resident) for name, each in parts.twins.items()}
    progress("Classifying", len(logits), len(logits))
    return replace(parts, caches=caches, logits=logits, twins=twins), unfamiliar


def _rebound(twins: Twins, graph: GraphTensors) -> Twins:
    return Twins.of([(model, model.to(graph.device).twin_cache(graph)) for model in twins.models])
