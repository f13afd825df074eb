"""Fitting a flow and every other registered classifier on one split."""

from dataclasses import dataclass

import numpy as np

from counterflow.models.conditional_flow import ConditionalFlow
from counterflow.models.flow import Flow
from counterflow.models.graph_flow import GraphFlow
from counterflow.models.registry import classifiers_by_name
from counterflow.render.terminal import Progress
from training.fit.bottleneck import Corruption
from training.fit.conditional_flow import fit_conditional_flow
from training.fit.dataset import Dataset
from training.fit.graph_flow import fit_graph_flow
from training.fit.loop import Fitted
from training.fit.supervised import fit_supervised
from training.fit.teacher import with_pseudo_labels

_FLOWS = {ConditionalFlow.variant: fit_conditional_flow, GraphFlow.variant: fit_graph_flow}


@dataclass(frozen=True)
class Trainer:
    """Fits classifiers that weigh their classes equally, and are not yet calibrated."""

    corruption: Corruption
    variant: str
    epochs: int
    rng: np.random.Generator
    progress: Progress

    def fit_all(self, data: Dataset) -> dict[str, Fitted]:
        """Fit every trainable classifier. The flow is listed first."""
        shape = data.x.shape[1], data.num_classes
        others = {
            name: fit_supervised(kind(*shape), data, self.epochs, self.rng, self.progress)
            for name, kind in classifiers_by_name().items()
            if kind.trainable and not issubclass(kind, Flow)
        }
        return {Flow.name: self.fit_flow(data), **others}

    def fit_flow(self, data: Dataset) -> Fitted:
        fit = _FLOWS[self.variant]
        return fit(with_pseudo_labels(data), self.corruption, self.epochs, self.rng, self.progress)
