"""Fitting a flow and every other registered classifier on one split."""

import numpy as np

from counterflow.models.conditional_flow import ConditionalFlow
from counterflow.models.flow import Flow
from counterflow.models.graph_flow import GraphFlow
from counterflow.models.registry import classifiers_by_name
from training.fit.bottleneck import Corruption
from training.fit.conditional_flow import fit_conditional_flow
from training.fit.dataset import Dataset
from training.fit.graph_flow import fit_graph_flow
from training.fit.loop import Fitted, Progress
from training.fit.supervised import fit_supervised
from training.fit.teacher import with_pseudo_labels

_FLOWS = {ConditionalFlow.variant: fit_conditional_flow, GraphFlow.variant: fit_graph_flow}


def fit_classifiers(
    data: Dataset,
    corruption: Corruption,
    flow: str,
    epochs: int,
    rng: np.random.Generator,
    progress: Progress,
) -> dict[str, Fitted]:
    """By name, the flow first. They weigh their classes equally, and are not yet calibrated."""
    others = {
        name: fit_supervised(kind, data, epochs, rng, progress)
        for name, kind in classifiers_by_name().items()
        if kind.trainable and not issubclass(kind, Flow)
    }
    return {Flow.name: fit_flow(data, corruption, flow, epochs, rng, progress), **others}


def fit_flow(
    data: Dataset,
    corruption: Corruption,
    flow: str,
    epochs: int,
    rng: np.random.Generator,
    progress: Progress,
) -> Fitted:
    return _FLOWS[flow](with_pseudo_labels(data), corruption, epochs, rng, progress)
