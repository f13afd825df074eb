"""Adopting a user's model: a bundle of their module and graph, from files."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from counterflow.engine.verdict import decision, votes_of
from counterflow.errors import InvalidDataError, OwnModelError, nearest, quote
from counterflow.graphs.graph import UNLABELLED, Graph
from counterflow.models.flow import Flow
from counterflow.models.inputs import GraphTensors
from counterflow.models.own.factories import as_arguments, build_module, imported_function
from counterflow.models.own.model import Own
from counterflow.models.own.outputs import Output
from counterflow.models.own.parts import own_parts
from counterflow.models.own.publishing import proven_contents
from counterflow.models.own.setup import Setup
from counterflow.models.parts import BundleParts
from counterflow.models.task import TaskKind
from counterflow.profile import Profile
from counterflow.render.terminal import Progress, no_progress
from counterflow.store import Contents
from counterflow.support.devices import resolve_device
from counterflow.support.precision import full_precision
from training.fit.bottleneck import Corruption
from training.fit.classifiers import seeded
from training.fit.conditional_flow import fit_conditional_flow
from training.fit.dataset import Dataset
from training.fit.splits import complete_split
from training.fit.statistics import class_statistics
from training.guidance.topics import fit_topics
from training.listed_links import is_plain, with_links
from training.pipeline import quality_of
from training.weights import with_weights

__all__ = ["adopt"]


def adopt(
    graph: Graph,
    factory: str,
    weights: str | Path,
    *,
    arguments: Mapping[str, Any] | None = None,
    directed: bool | None = None,
    call: str | None = None,
    transform: str | None = None,
    task: TaskKind | None = None,
    threshold: float | None = None,
    desired: str | None = None,
    classes: Sequence[str] | None = None,
    hops: int | None = None,
    output: Output | None = None,
    confirm: bool | None = None,
    twins: Sequence[str | Path] = (),
    profile: Profile | None = None,
    epochs: int = 100,
    seed: int = 0,
    device: str | torch.device | None = None,
    progress: Progress = no_progress,
) -> Contents:
    """Build `factory(**arguments)` with those weights, and return what `Store.publish` takes.

    The module gets `graph.x` as it is, so read the source with `SourceOptions(keep_columns=True)`.

    Args:
        factory, call, transform: MODULE:CALLABLE. They are imported and run.
        weights: A safetensors file.
        twins: Two or more such files, of retrainings. From them each answer gets its `survival`.
        directed: Whether the module gets each link only as it is listed, or both ways.
        classes: The name of each output. Default: the graph's classes, sorted.
        task, threshold, desired, hops, output, confirm: As `NodeModel.from_pyg` takes them.
        epochs, seed, device: For the flow, which is fitted to the predictions of a classifier of an
            undirected graph.
    """
    recipe = {
        "factory": factory,
        "arguments": as_arguments(arguments or {}),
        "call": call,
        "transform": transform,
    }
    if task in ("labels", "value"):
        graph = replace(graph, classes=(), labels=np.full(graph.num_nodes, UNLABELLED))
    elif graph.classes:
        graph = _in_order(graph, sorted(graph.classes) if classes is None else classes)
        graph = replace(graph, split=complete_split(graph, seed))
    module, *retrained = (
        with_weights(build_module(factory, as_arguments(arguments or {})), Path(file))
        for file in (weights, *twins)
    )
    dtype = next((each.dtype for each in module.parameters() if each.is_floating_point()), torch.float32)
    setup = Setup(
        call=imported_function("call", call),
        transform=imported_function("transform", transform),
        task=task,
        threshold=threshold,
        desired=desired,
        classes=classes,
        profile=profile,
        hops=hops,
        output=output,
        confirm=confirm,
        twins=retrained,
        from_files=True,
    )
    parts = own_parts(module, with_links(graph, directed, dtype), setup)
    own = parts.classifiers[Own.name]
    # Without `data` it can be extended, but loses the links' order, which a module's own weights may need.
    if is_plain(parts.graph) and (own.local or not own.abilities.no_links):
        parts = replace(parts, graph=replace(parts.graph, data=None))
    if not graph.classes:
        return proven_contents(parts, recipe, metrics={}, seed=seed)
    metrics: dict[str, Any] = {"calibration": "own"}
    if graph.features and not parts.graph.directed:
        parts, metrics["flow_agreement"] = _with_flow(parts, epochs, seed, resolve_device(device), progress)
    return proven_contents(
        parts, recipe, metrics=quality_of(parts, balanced=False) | metrics, seed=seed, epochs=epochs
    )


def _with_flow(
    parts: BundleParts, epochs: int, seed: int, device: torch.device, progress: Progress
) -> tuple[BundleParts, float]:
    """Add a flow that imitates the model. Also return the share of validation nodes on which they agree."""
    graph, scales, data = parts.graph, parts.scales, Dataset.of(parts.graph, parts.scales, device)
    predicted = np.asarray(decision(votes_of(parts.task.readout(), parts.logits[Own.name].numpy())))
    with seeded(seed, device) as rng, full_precision(device):
        corruption = Corruption.of(graph.features, scales, data)
        flow = cast(
            Flow, fit_conditional_flow(_imitating(data, predicted), corruption, epochs, rng, progress)[0]
        )
        cache = flow.bind(GraphTensors(graph, scales.to(device).scaler)).cache
        flow_logits, statistics = class_statistics(flow, cache, graph, data)
    parts = replace(
        parts,
        guidance=replace(parts.guidance, topics=fit_topics(graph)),
        classifiers={**parts.classifiers, flow.name: flow.cpu()},
        caches={**parts.caches, flow.name: cache},
        logits={**parts.logits, flow.name: flow_logits},
        statistics=statistics,
    )
    return parts, float(np.mean((flow_logits.argmax(1).numpy() == predicted)[data.validation]))


def _in_order(graph: Graph, classes: Sequence[str]) -> Graph:
    """Put the graph's classes in the order of the model's outputs, which may name further ones."""
    if len(set(classes)) < len(classes):
        raise InvalidDataError("--classes names a class twice. Give each output's class once, in order.")
    for name in (name for name in graph.classes if name not in classes):
        raise InvalidDataError(f"--classes lacks {quote(name)}, which nodes have. {nearest(name, classes)}")
    places = np.array([*map(classes.index, graph.classes), UNLABELLED])
    return replace(graph, classes=tuple(classes), labels=places[graph.labels])


def _imitating(data: Dataset, predicted: np.ndarray) -> Dataset:
    """Label `data` with the model's predictions, and hold some out to choose the flow on."""
    if len(np.unique(predicted)) < 2:
        raise OwnModelError(
            "The model gives every node the same class. Check its weights, and the order of the columns."
        )
    held_out = np.random.default_rng(0).permutation(data.validation)[: len(predicted) // 4]
    labels = predicted.copy()
    labels[held_out] = UNLABELLED
    # A class that is predicted only there stays among the labels.
    lost = ~np.isin(predicted, labels)
    labels[lost] = predicted[lost]
    return replace(
        data, labels=labels, validation=np.sort(held_out), validation_labels=predicted[np.sort(held_out)]
    )
