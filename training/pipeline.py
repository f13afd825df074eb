"""From a graph to a bundle's contents."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from counterflow.columns import Scales
from counterflow.devices import resolve_device
from counterflow.errors import UnknownFeatureError, nearest, quote
from counterflow.graph import Graph, Split
from counterflow.models.flow import Flow
from counterflow.models.gcn import Gcn
from counterflow.node.trained import Trained
from counterflow.store import Contents
from counterflow.views.gcn import GcnViewer
from counterflow.views.local import local_viewer
from counterflow.views.resident import ResidentGraph
from training.fit.bottleneck import Corruption
from training.fit.calibration import fit_temperature
from training.fit.conditional_flow import fit_conditional_flow
from training.fit.dataset import Dataset
from training.fit.gcn import fit_gcn
from training.fit.graph_flow import fit_graph_flow
from training.fit.loop import Progress
from training.fit.splits import complete_split
from training.fit.survey import survey
from training.fit.teacher import with_pseudo_labels
from training.metrics import held_out_metrics

__all__ = ["Recipe", "train"]

_FITTERS = {"conditional": fit_conditional_flow, "graph": fit_graph_flow}


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to train.

    Attributes:
        epochs: An epoch is a fixed amount of work whatever the graph's size: a step or a few.
        immutable: Features that no answer of this bundle may change.
    """

    flow: Literal["conditional", "graph"] = "conditional"
    epochs: int = 100
    seed: int = 0
    immutable: tuple[str, ...] = ()


def train(
    graph: Graph,
    recipe: Recipe | None = None,
    *,
    device: str | torch.device | None = None,
    progress: Progress = lambda stage, done, total: None,
) -> Contents:
    """Fit the GCN and a flow, and return what `Store.publish` takes."""
    recipe = recipe or Recipe()
    trained = fit(graph, recipe, resolve_device(device), progress)
    return Contents(
        kind="node",
        source=graph.source,
        synthetic=graph.synthetic,
        seed=recipe.seed,
        recipe=asdict(recipe),
        metrics=held_out_metrics(
            trained.graph, {name: logits.numpy() for name, logits in trained.logits.items()}
        ),
        tensors=trained.tensors(),
        documents=trained.documents(),
    )


def fit(graph: Graph, recipe: Recipe, device: torch.device, progress: Progress) -> Trained:
    names = [feature.name for feature in graph.features]
    for name in set(recipe.immutable).difference(names):
        raise UnknownFeatureError(
            f"--immutable names {quote(name)}, which is no feature. {nearest(name, names)}"
        )
    graph = replace(graph, split=complete_split(graph, recipe.seed), labels=graph.labels.astype(np.int64))
    scales = Scales.fit(graph.features, graph.x)
    data = Dataset.of(graph, scales, device)
    with _seeded(recipe.seed, device) as rng:
        gcn = fit_gcn(data, recipe.epochs, rng, progress)
        corruption = Corruption.of(graph.features, scales, data)
        flow = _FITTERS[recipe.flow](with_pseudo_labels(data), corruption, recipe.epochs, rng, progress)
    resident = ResidentGraph(graph.x, data.adjacency, scales.to(device).scaler)
    flow_cache, gcn_viewer = local_viewer(flow, resident).cache, GcnViewer(gcn, resident)
    flow_logits, statistics = survey(flow, flow_cache, graph, data)
    logits = {
        "flow": _calibrate(flow, flow_logits, graph),
        "gcn": _calibrate(gcn, gcn_viewer.all_logits().cpu(), graph),
    }
    return Trained(
        graph=graph,
        adjacency=data.adjacency,
        scales=scales,
        immutable=recipe.immutable,
        flow=flow.cpu(),
        gcn=gcn.cpu(),
        caches={"flow": flow_cache, "gcn": gcn_viewer.cache},
        logits=logits,
        statistics=statistics,
    )


def _calibrate(model: Flow | Gcn, logits: Tensor, graph: Graph) -> Tensor:
    """Set the model's temperature on the validation nodes, and return the logits that it now gives."""
    held_out = graph.split == Split.VALIDATION
    temperature = fit_temperature(logits.numpy()[held_out].astype(float), graph.labels[held_out])
    model.temperature.fill_(temperature)
    return logits / temperature


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[np.random.Generator]:
    """Seed PyTorch for a while, and leave the caller's random numbers as they were."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield np.random.default_rng(seed)
