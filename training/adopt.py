"""From a user's own weights and their graph to a bundle's contents."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from pydantic import JsonValue, TypeAdapter, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_model
from torch import Tensor, nn

from counterflow.errors import InvalidDataError, OwnModelError, nearest, quote, summarise
from counterflow.graphs.columns import Scales
from counterflow.graphs.graph import UNLABELLED, Graph
from counterflow.models.flow import Flow
from counterflow.models.inputs import GraphTensors
from counterflow.models.own.factories import build_module
from counterflow.models.own.model import Output, Own
from counterflow.models.own.probe import probe
from counterflow.models.parts import BundleParts
from counterflow.profile import Profile
from counterflow.store import Contents
from counterflow.support.devices import resolve_device
from counterflow.support.precision import full_precision
from training.fit.bottleneck import Corruption
from training.fit.conditional_flow import fit_conditional_flow
from training.fit.dataset import Dataset
from training.fit.loop import Progress
from training.fit.splits import complete_split
from training.fit.statistics import class_statistics
from training.guidance import fit_guidance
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
    progress: Progress = lambda stage, done, total: None,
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
    graph = replace(graph, split=complete_split(graph, seed))
    own = Own(_with_weights(build_module(**recipe), Path(weights)), confirm=confirm, recipe=recipe).eval()
    scales, resolved = Scales.fit(graph.features, graph.x), resolve_device(device)
    data = Dataset.of(graph, scales, resolved)
    logits = probe(own, GraphTensors(graph, scales.scaler), hops, output)
    if logits.shape[1] != len(graph.classes):
        raise OwnModelError(
            f"The model scores {logits.shape[1]} classes, but there are {len(graph.classes)}. "
            "Check its arguments, or name each output's class with --classes."
        )
    guidance = fit_guidance(graph, profile)
    with seeded(seed, resolved) as rng, full_precision(resolved):
        corruption = Corruption.of(graph.features, scales, data)
        flow = cast(
            Flow, fit_conditional_flow(_imitating(data, logits), corruption, epochs, rng, progress)[0]
        )
        cache = flow.bind(GraphTensors(graph, scales.to(resolved).scaler)).cache
        flow_logits, statistics = class_statistics(flow, cache, graph, data)
    parts = BundleParts(
        graph=graph,
        scales=scales,
        immutable=guidance.immutable(graph.features),
        guidance=guidance,
        classifiers={own.name: own, Flow.name: flow.cpu()},
        caches={own.name: {}, Flow.name: cache},
        logits={own.name: logits, Flow.name: flow_logits},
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


def _as_json(arguments: Any) -> Any:
    try:
        return TypeAdapter(dict[str, JsonValue]).validate_python(arguments)
    except ValidationError as error:
        raise OwnModelError(
            f'The arguments must be a JSON object, such as {{"num_layers": 2}}, and not {quote(arguments)}.'
        ) from error


def _in_order(graph: Graph, classes: Sequence[str]) -> Graph:
    """The graph with its classes in the order of the model's outputs, which may name further ones."""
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
    """`data` with the model's predictions as its labels. The flow is chosen on nodes that it does not see."""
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
