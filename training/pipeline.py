"""From a graph to a bundle's contents."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import torch
from torch import Tensor

from counterflow.errors import InvalidDataError, UnknownFeatureError, nearest, quote
from counterflow.graphs.columns import Scales
from counterflow.graphs.graph import Graph
from counterflow.graphs.guidance import Guidance, check_profile
from counterflow.graphs.missing import with_codes
from counterflow.models.base import Cache
from counterflow.models.flow import Flow
from counterflow.models.inputs import GraphTensors
from counterflow.models.module import GraphModule
from counterflow.models.parts import BundleParts
from counterflow.models.statistics import ClassStatistics
from counterflow.profile import mistake
from counterflow.render.terminal import Progress, no_progress
from counterflow.store import Contents
from counterflow.support.devices import resolve_device
from counterflow.support.precision import full_precision
from training.fit.classifiers import Training, other_kinds
from training.fit.dataset import Dataset
from training.fit.linear import baseline_logits
from training.fit.recipe import Recipe
from training.fit.statistics import class_statistics
from training.fit.twins import fit_twins
from training.guidance.topics import fit_topics
from training.metrics import held_out_metrics

__all__ = ["Recipe", "train"]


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
        recipe=recipe.as_json(),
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
    check_recipe(graph, recipe)
    if recipe.profile is not None:
        graph = with_codes(graph, recipe.profile)
    guidance = replace(Guidance.fit(graph, recipe.profile), topics=fit_topics(graph))
    scales = Scales.fit(graph.features, graph.x)
    parts = _fit_classifiers(Training(graph, scales, recipe, device), scales, guidance, recipe, progress)
    return replace(parts, twins=fit_twins(parts, recipe, device, progress)) if recipe.twins else parts


def check_recipe(graph: Graph, recipe: Recipe) -> None:
    """Raise `InvalidDataError` if the recipe's profile does not fit the graph, or the recipe."""
    if (profile := recipe.profile) is None:
        return
    if profile.threshold and profile.desired is None:
        choices = " or ".join(map(quote, graph.classes[:8]))
        raise InvalidDataError(
            f"Say which class the threshold is for, with 'desired' or --desired: {choices}."
        )
    check_profile(profile, graph.features, graph.classes)
    if profile.min_survival and not recipe.twins:
        raise mistake(
            ("min_survival",),
            "Survival is measured on twins. Train with them, add them with `models revise`, or leave it out.",
        )


def _fit_classifiers(
    training: Training, scales: Scales, guidance: Guidance, recipe: Recipe, progress: Progress
) -> BundleParts:
    graph, fitted = training.graph, training.fit(other_kinds(), progress)
    classifiers = {name: each.model for name, each in fitted.items()}
    with full_precision(training.data.device):
        caches, logits, statistics = _over_all_nodes(classifiers, graph, scales, training.data)
        for name, each in fitted.items():
            calibration = training.calibrate(each, logits[name][training.held_out])
            logits[name] = torch.from_numpy(calibration.logits(logits[name].numpy()))
    return BundleParts(
        graph=graph,
        scales=scales,
        immutable=guidance.immutable(graph.features, recipe.immutable),
        guidance=guidance,
        logits=logits,
        classifiers={name: model.cpu() for name, model in classifiers.items()},
        caches=caches,
        statistics=statistics,
        drawn=training.drawn,
    )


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
