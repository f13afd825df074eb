"""One training: a split, a flow and every other registered classifier, and their calibration."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from counterflow.graphs.columns import Scales
from counterflow.graphs.graph import Graph, Split
from counterflow.models.conditional_flow import ConditionalFlow
from counterflow.models.flow import Flow
from counterflow.models.graph_flow import GraphFlow
from counterflow.models.module import GraphModule
from counterflow.models.registry import classifiers_by_name
from counterflow.render.terminal import Progress
from counterflow.support.precision import full_precision
from training.fit.bottleneck import Corruption
from training.fit.calibration import Calibration, fit_calibration
from training.fit.conditional_flow import fit_conditional_flow
from training.fit.dataset import Dataset
from training.fit.graph_flow import fit_graph_flow
from training.fit.loop import Fitted
from training.fit.recipe import Recipe
from training.fit.splits import complete_split, parts_to_draw
from training.fit.supervised import fit_supervised
from training.fit.teacher import with_pseudo_labels

_FLOWS = {ConditionalFlow.variant: fit_conditional_flow, GraphFlow.variant: fit_graph_flow}


def other_kinds() -> list[type[GraphModule]]:
    """List the registered classifiers that are trained beside the flow."""
    return [kind for kind in classifiers_by_name().values() if kind.trainable and not issubclass(kind, Flow)]


class Training:
    """A graph with the split that a recipe draws, and the fitting of classifiers on it."""

    def __init__(self, graph: Graph, scales: Scales, recipe: Recipe, device: torch.device) -> None:
        self.drawn, self._scales, self._recipe = parts_to_draw(graph), scales, recipe
        split = complete_split(graph, recipe.seed_of_split)
        self.graph = replace(graph, split=split, labels=graph.labels.astype(np.int64))
        self.data = Dataset.of(self.graph, scales, device, self.drawn)
        self.held_out = np.flatnonzero(split == Split.VALIDATION)

    def fit(self, others: Sequence[type[GraphModule]], progress: Progress) -> Mapping[str, Fitted]:
        """Fit a flow, which is listed first, and the `others`. They weigh their classes equally."""
        data, recipe = self.data, self._recipe
        corruption = Corruption.of(self.graph.features, self._scales, data)
        with seeded(recipe.seed, data.device) as rng, full_precision(data.device):
            fitted = {
                kind.name: fit_supervised(
                    kind(data.x.shape[1], data.num_classes), data, recipe.epochs, rng, progress
                )
                for kind in others
            }
            flow = _FLOWS[recipe.flow](with_pseudo_labels(data), corruption, recipe.epochs, rng, progress)
        return {Flow.name: flow, **fitted}

    def calibrate(self, fitted: Fitted, logits: Tensor) -> Calibration:
        """Calibrate a model that gives the `held_out` nodes those `logits`. A refit takes its pilot's."""
        scores, labels = logits.cpu().numpy(), self.graph.labels[self.held_out]
        if fitted.refitted:
            scores, labels = fitted.validation_logits, self.data.validation_labels
        calibration = fit_calibration(scores, labels, balanced=self._recipe.balanced)
        calibration.apply(fitted.model)
        return calibration


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[np.random.Generator]:
    """Seed PyTorch for a while, and leave the caller's random numbers as they were."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield np.random.default_rng(seed)
