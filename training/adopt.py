"""Adopting a user's model: a bundle of their module and graph, with a flow fitted to its predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from pydantic import JsonValue, TypeAdapter, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_model
from torch import Tensor, nn

from counterflow.errors import InvalidDataError, OwnModelError, nearest, quote, summarise
from counterflow.graphs.graph import UNLABELLED, Graph
from counterflow.models.flow import Flow
from counterflow.models.inputs import GraphTensors
from counterflow.models.own.factories import build_module
from counterflow.models.own.model import Own
from counterflow.models.own.parts import own_parts
from counterflow.models.own.view import Output
from counterflow.profile import Profile
from counterflow.render.terminal import Progress, no_progress
from counterflow.store import Contents
from counterflow.support.devices import resolve_device
from counterflow.support.precision import full_precision
from training.fit.bottleneck import Corruption
from training.fit.conditional_flow import fit_conditional_flow
from training.fit.dataset import Dataset
from training.fit.splits import complete_split
from training.fit.statistics import class_statistics
from training.guidance.topics import fit_topics
from training.pipeline import quality_of, seeded

__all__ = ["adopt"]

_PICKLES = (".pt", ".pth", ".ckpt", ".pkl", ".pickle", ".bin")


def adopt(
    graph: Graph,
    factory: str,
    weights: str | Path,
    *,
    arguments: Mapping[str, Any] | None = None,
    classes: Sequence[str] | None = None,
    hops: int | None = None,
    output: Output | None = None,
    confirm: bool | None = None,
    profile: Profile | None = None,
    epochs: int = 100,
    seed: int = 0,
    device: str | torch.device | None = None,
    progress: Progress = no_progress,
) -> Contents:
    """Build `factory(**arguments)` with those weights, and return what `Store.publish` takes.

    The module gets `graph.x` as it is, so read the source with `SourceOptions(keep_columns=True)`.

    Args:
        factory: MODULE:CALLABLE. It is imported and run.
        weights: A safetensors file.
        classes: The name of each output. Default: the graph's classes, sorted.
        hops, output, confirm: As `NodeModel.from_pyg` takes them.
        epochs, seed, device: For the flow, which is fitted to the module's predictions.
    """
    recipe = {"factory": factory, "arguments": _as_json(arguments or {})}
    graph = _in_order(graph, sorted(graph.classes) if classes is None else classes)
    graph = replace(graph, split=complete_split(graph, seed), edge_index=None)
    own = Own(_with_weights(build_module(**recipe), Path(weights)), confirm=confirm, recipe=recipe).eval()
    resolved = resolve_device(device)
    parts = own_parts(own, graph, partial(_with_classes, graph), profile, hops, output)
    scales, logits, data = parts.scales, parts.logits[own.name], Dataset.of(graph, parts.scales, resolved)
    with seeded(seed, resolved) as rng, full_precision(resolved):
        corruption = Corruption.of(graph.features, scales, data)
        flow = cast(
            Flow, fit_conditional_flow(_imitating(data, logits), corruption, epochs, rng, progress)[0]
        )
        cache = flow.bind(GraphTensors(graph, scales.to(resolved).scaler)).cache
        flow_logits, statistics = class_statistics(flow, cache, graph, data)
    parts = replace(
        parts,
        guidance=replace(parts.guidance, topics=fit_topics(graph)),
        classifiers={**parts.classifiers, flow.name: flow.cpu()},
        caches={**parts.caches, flow.name: cache},
        logits={**parts.logits, flow.name: flow_logits},
        statistics=statistics,
    )
    agreement = (flow_logits.argmax(1) == logits.argmax(1))[data.validation].double().mean()
    return Contents(
        kind="node",
        source=graph.source,
        synthetic=graph.synthetic,
        seed=seed,
        recipe=recipe | own.traits._asdict() | {"epochs": epochs},
        metrics=quality_of(parts, balanced=False)
        | {"calibration": "own", "flow_agreement": float(agreement)},
        tensors=parts.tensors(),
        documents=parts.documents(),
    )


def _with_classes(graph: Graph, count: int) -> Graph:
    if count != len(graph.classes):
        raise OwnModelError(
            f"The model scores {count} classes, but there are {len(graph.classes)}. "
            "Check its arguments, or name each output's class with --classes."
        )
    return graph


def _as_json(arguments: Any) -> Any:
    try:
        return TypeAdapter(dict[str, JsonValue]).validate_python(arguments)
    except ValidationError as error:
        raise OwnModelError(
            f'The arguments must be a JSON object, such as {{"num_layers": 2}}, and not {quote(arguments)}.'
        ) from error


def _in_order(graph: Graph, classes: Sequence[str]) -> Graph:
    """Put the graph's classes in the order of the model's outputs, which may name further ones."""
    if len(set(classes)) < len(classes):
        raise InvalidDataError("--classes names a class twice. Give each output's class once, in order.")
    for name in (name for name in graph.classes if name not in classes):
        raise InvalidDataError(f"--classes lacks {quote(name)}, which nodes have. {nearest(name, classes)}")
    places = np.array([*map(classes.index, graph.classes), UNLABELLED])
    return replace(graph, classes=tuple(classes), labels=places[graph.labels])


def _with_weights(module: nn.Module, path: Path) -> nn.Module:
    convert = (
        "Where you trust it, convert it with:\n"
        "import torch, safetensors.torch as st\n"
        f"st.save_file({{k: v.contiguous().clone() for k, v in torch.load({str(path)!r}, 'cpu', "
        f"weights_only=True).items()}}, {str(path.parent / (path.stem + '.safetensors'))!r})"
    )
    if path.suffix.lower() in _PICKLES:
        raise OwnModelError(f"{quote(path.name)} is a pickle, which is never loaded. {convert}")
    if not path.is_file():
        raise OwnModelError(f"There is no file of weights {quote(str(path), 300)}.")
    try:
        load_model(module, path)
    except (SafetensorError, OSError) as error:
        raise OwnModelError(
            f"{quote(path.name)} cannot be read as safetensors ({summarise(error)}). "
            f"A file from torch.save is a pickle. {convert}"
        ) from error
    except RuntimeError as error:
        raise OwnModelError(
            f"The weights do not fit what the factory builds. {summarise(error, 600)}. Check the arguments."
        ) from error
    return module


def _imitating(data: Dataset, logits: Tensor) -> Dataset:
    """Label `data` with the model's predictions, and hold some out to choose the flow on."""
    predicted = logits.argmax(1).numpy()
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
