"""Training twins: the whole recipe again with other seeds, side by side."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from joblib import Parallel, cpu_count, delayed, parallel_config
from torch import Tensor

from counterflow.graphs.columns import Scales
from counterflow.graphs.graph import Graph
from counterflow.models.base import MOST_ELEMENTS, Cache
from counterflow.models.conditional_flow import CONTEXT_WIDTH
from counterflow.models.inputs import GraphTensors
from counterflow.models.module import GraphModule
from counterflow.models.parts import BundleParts, Twins
from counterflow.models.viewer import Viewer
from counterflow.render.terminal import Progress, no_progress
from counterflow.support.precision import full_precision
from training.fit.classifiers import Training
from training.fit.recipe import Recipe
from training.fit.splits import without_drawn

TWINS, _FEWEST_TWINS = 8, 4
_LARGE_GRAPH = 200_000
"""From this many nodes on, what twins store for each node counts, and so does each process's memory."""
_WORTH_PROCESSES = 25
"""With fewer epochs, training a small graph's twins takes less time than starting processes."""
_SMALL_MATRIX = 1_000_000

Twin = dict[str, tuple[GraphModule, Cache]]


def fit_twins(
    parts: BundleParts, recipe: Recipe, device: torch.device, progress: Progress
) -> dict[str, Twins]:
    """Train each classifier again as another `--seed` would, with another split unless the data gave it."""
    graph = replace(without_drawn(parts.graph, parts.drawn), texts=None, titles=None, listed=None)
    others = [type(model) for model in parts.classifiers.values() if not model.invertible]
    recipes = [replace(recipe, seed=seed, profile=None) for seed in twin_seeds(recipe.seed, _count(parts))]
    jobs = [delayed(_fit_twin)(graph, parts.scales, each, others, device) for each in recipes]
    twins: list[Twin] = []
    progress("Twins", 0, len(jobs))
    # Workers leave as soon as they are idle, and so give back their memory. joblib remarks on that.
    with parallel_config("loky", inner_max_num_threads=1, idle_worker_timeout=2), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        pool = Parallel(
            _processes(graph, recipe, device), return_as="generator", batch_size=1, max_nbytes=None
        )
        for twin in pool(jobs):
            twins.append(twin)
            progress("Twins", len(twins), len(jobs))
    return {name: Twins.of([twin[name] for twin in twins]) for name in parts.classifiers}


def twin_seeds(seed: int, count: int = TWINS) -> list[int]:
    """Derive the twins' seeds. They are unlike any that a user would type next."""
    return np.random.SeedSequence(seed).generate_state(count).tolist()


def _count(parts: BundleParts) -> int:
    """Count the twins. A large graph has fewer, so that their contexts add at most half to its bundle."""
    if (nodes := parts.graph.num_nodes) < _LARGE_GRAPH:
        return TWINS
    size = sum(
        tensor.nbytes for file in replace(parts, twins={}).tensors().values() for tensor in file.values()
    )
    return min(max(int(0.48 * size / (nodes * CONTEXT_WIDTH)), _FEWEST_TWINS), TWINS)


def _processes(graph: Graph, recipe: Recipe, device: torch.device) -> int:
    if device.type != "cpu" or (recipe.epochs < _WORTH_PROCESSES and graph.x.size < _SMALL_MATRIX):
        return 1
    return min(cpu_count(), TWINS if graph.num_nodes < _LARGE_GRAPH else 2)


def _fit_twin(
    graph: Graph, scales: Scales, recipe: Recipe, others: Sequence[type[GraphModule]], device: torch.device
) -> Twin:
    training, twin = Training(graph, scales, recipe, device), {}
    tensors = GraphTensors(training.graph, scales.to(device).scaler)
    for name, fitted in training.fit(others, no_progress).items():
        with full_precision(device), torch.no_grad():
            viewer = fitted.model.bind(tensors)
            training.calibrate(fitted, _logits(fitted.model, viewer, training.data.tensor(training.held_out)))
            twin[name] = fitted.model.cpu(), fitted.model.twin_cache(viewer.cache)
    return twin


def _logits(model: GraphModule, viewer: Viewer, nodes: Tensor) -> Tensor:
    if not viewer.constant_cost:
        return model.all_logits(viewer.graph, viewer.cache)[nodes]
    parts = nodes.split(max(1, MOST_ELEMENTS // viewer.graph.source.x.shape[1]))
    return torch.cat([viewer.view(part).logits(viewer.graph.rows(part)).squeeze(1) for part in parts])
