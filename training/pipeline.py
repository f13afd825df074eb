"""From a graph to a bundle's contents."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal, cast

import numpy as np
import torch
from torch import Tensor

from counterflow.errors import InvalidDataError, UnknownFeatureError, nearest, quote
from counterflow.graphs.columns import Scales
from counterflow.graphs.graph import Graph, Split
from counterflow.graphs.guidance import Guidance, check_profile
from counterflow.graphs.missing import with_codes
from counterflow.models.base import Cache
from counterflow.models.flow import Flow
from counterflow.models.inputs import GraphTensors
from counterflow.models.module import GraphModule
from counterflow.models.parts import BundleParts
from counterflow.models.statistics import ClassStatistics
from counterflow.profile import Profile, mistake
from counterflow.render.terminal import Progress, no_progress
from counterflow.store import Contents
from counterflow.support.devices import resolve_device
from counterflow.support.precision import full_precision
from training.fit.bottleneck import Corruption
from training.fit.calibration import fit_calibration
from training.fit.classifiers import Trainer
from training.fit.dataset import Dataset
from training.fit.linear import baseline_logits
from training.fit.splits import complete_split
from training.fit.statistics import class_statistics
from training.fit.survival import measure_survival
from training.fit.twins import fit_twins
from training.guidance.topics import fit_topics
from training.metrics import held_out_metrics

__all__ = ["Recipe", "train"]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to train.

    Attributes:
        epochs: An epoch is a fixed amount of work whatever the graph's size: a step or a few.
        seed: Of the weights, and of the split unless that has a `split_seed`.
        balanced: Decide as if all classes were equally common. The probabilities then ignore their rates.
        twins: Train briefly again on other nodes, to measure how often answers survive that.
        immutable: Features that no answer of this bundle may change.
        profile: The decision, wording, limits, costs and rules, which the bundle stores.
    """

    flow: Literal["conditional", "graph"] = "conditional"
    epochs: int = 100
    seed: int = 0
    split_seed: int | None = None
    balanced: bool = False
    twins: bool = True
    immutable: tuple[str, ...] = ()
    profile: Profile | None = None


def train(
    graph: Graph,
    recipe: Recipe | None = None,
    *,
    device: str | torch.device | None = None,
    progress: Progress = no_progress,
) -> Contents:
    """Fit a flow and every other registered classifier, and return what `Store.publish` takes."""
    recipe = recipe or Recipe()
    parts = fit(graph, recipe, resolve_device(device), progress)
    return Contents(
        kind="node",
        source=graph.source,
        synthetic=graph.synthetic,
        seed=recipe.seed,
        recipe={name: value for name, value in vars(recipe).items() if name != "profile"},
        metrics=quality_of(parts, balanced=recipe.balanced),
        tensors=parts.tensors(),
        documents=parts.documents(),
    )


def quality_of(parts: BundleParts, *, balanced: bool) -> dict[str, Any]:
    """Compute the held-out `metrics` of a bundle's manifest."""
    logits = {name: parts.logits[name].numpy() for name in parts.served}
    graph, task = parts.graph, parts.task
    metrics = held_out_metrics(graph, logits, baseline_logits(parts, balanced=balanced), task.readout())
    if task.threshold is not None:
        metrics["threshold"] = {"class": graph.classes[task.gated], "probability": task.threshold}
    return metrics | {"calibration": "balanced" if balanced else "base_rates"}


def fit(graph: Graph, recipe: Recipe, device: torch.device, progress: Progress) -> BundleParts:
    names = [feature.name for feature in graph.features]
    for name in set(recipe.immutable).difference(names):
        raise UnknownFeatureError(
            f"--immutable names {quote(name)}, which is no feature. {nearest(name, names)}"
        )
    if recipe.profile and recipe.profile.threshold and recipe.profile.desired is None:
        choices = " or ".join(map(quote, graph.classes[:8]))
        raise InvalidDataError(
            f"Say which class the threshold is for, with 'desired' or --desired: {choices}."
        )
    if recipe.profile is not None:
        check_profile(recipe.profile, graph.features, graph.classes)
        if recipe.profile.min_survival and not recipe.twins:
            raise mistake(
                ("min_survival",), "Survival is measured on twins. Train with them, or leave it out."
            )
        graph = with_codes(graph, recipe.profile)
    guidance = replace(Guidance.fit(graph, recipe.profile), topics=fit_topics(graph))
    split = complete_split(graph, recipe.seed if recipe.split_seed is None else recipe.split_seed)
    graph = replace(graph, split=split, labels=graph.labels.astype(np.int64))
    scales = Scales.fit(graph.features, graph.x)
    data = Dataset.of(graph, scales, device)
    corruption = Corruption.of(graph.features, scales, data)
    with seeded(recipe.seed, device) as rng, full_precision(device):
        trainer = Trainer(corruption, recipe.flow, recipe.epochs, rng, progress)
        fitted = trainer.fit_all(data)
        classifiers = {name: model for name, (model, _) in fitted.items()}
        caches, logits, statistics = _over_all_nodes(classifiers, graph, scales, data)
        twins = fit_twins(fitted, graph, data, trainer, balanced=recipe.balanced) if recipe.twins else []
        parts = BundleParts(
            graph=graph,
            scales=scales,
            immutable=guidance.immutable(graph.features, recipe.immutable),
            guidance=guidance,
            logits={
                name: _calibrate(model, logits[name], graph, recipe.balanced)
                for name, model in classifiers.items()
            },
            classifiers={name: model.cpu() for name, model in classifiers.items()},
            caches=caches,
            statistics=statistics,
        )
        return replace(parts, survival=measure_survival(parts, twins, rng, progress)) if twins else parts


def _over_all_nodes(
    classifiers: Mapping[str, GraphModule], graph: Graph, scales: Scales, data: Dataset
) -> tuple[dict[str, Cache], dict[str, Tensor], ClassStatistics]:
    """Compute each classifier's cache and logits, and the classes' statistics.

    This comes before calibration, after which a weak model hardly ever predicts a rare class.
    """
    resident = GraphTensors(graph, scales.to(data.device).scaler)
    caches = {name: model.bind(resident).cache for name, model in classifiers.items()}
    flow = cast(Flow, classifiers[Flow.name])
    flow_logits, statistics = class_statistics(flow, caches[Flow.name], graph, data)
    logits = {
        name: flow_logits if model is flow else model.all_logits(resident, caches[name]).cpu()
        for name, model in classifiers.items()
    }
    return caches, logits, statistics


def _calibrate(model: GraphModule, logits: Tensor, graph: Graph, balanced: bool) -> Tensor:
    """Calibrate the model on the validation nodes, and return the logits that it now gives."""
    held_out = graph.split == Split.VALIDATION
    calibration = fit_calibration(logits.numpy()[held_out], graph.labels[held_out], balanced=balanced)
    calibration.apply(model)
    return torch.from_numpy(calibration.logits(logits.numpy()))


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[np.random.Generator]:
    """Seed PyTorch for a while, and leave the caller's random numbers as they were."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield np.random.default_rng(seed)
