"""Twins: brief retrainings on other nodes, on which the survival of answers is measured."""

import math
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import replace

import numpy as np

from counterflow.graphs.graph import Graph, Split
from counterflow.models.flow import Flow
from counterflow.models.module import GraphModule
from counterflow.render.terminal import no_progress
from training.fit.calibration import fit_calibration
from training.fit.classifiers import Trainer
from training.fit.dataset import Dataset
from training.fit.loop import Fitted
from training.fit.supervised import fit_supervised

TWINS = 3
_SHARE_OF_EPOCHS = 0.15
_BRIEF_STEPS, _FURTHER_STEPS = 25, 10


def fit_twins(
    fitted: Mapping[str, Fitted], graph: Graph, data: Dataset, trainer: Trainer, *, balanced: bool
) -> list[dict[str, GraphModule]]:
    """Fit each twin's classifiers, calibrated and on the host. Those in `fitted` are not yet calibrated.

    A flow starts near its end, as naive Bayes, so a brief one is fitted anew. Any other classifier is then
    still partly its random start, and agrees with the model less than a retraining does. One that goes on
    from the model's weights may agree more. So the first twin is of the one kind, and the rest of the other.
    """
    twins: list[dict[str, GraphModule]] = []
    epochs, rng = trainer.epochs, trainer.rng
    brief = replace(trainer, epochs=math.ceil(epochs * _SHARE_OF_EPOCHS), progress=no_progress)
    for again in twin_splits(graph, rng):
        other, twin = data.with_split(again), {}
        for name, (model, logits) in fitted.items():
            labels = other.validation_labels
            if isinstance(model, Flow):
                model, logits = brief.fit_flow(other)
            elif not twins:
                fresh = type(model)(data.x.shape[1], data.num_classes)
                model, logits = fit_supervised(fresh, other, min(epochs, _BRIEF_STEPS), rng, pace=2)
            else:
                # With the usual momentum, Adam is still swinging after ten steps.
                copy = deepcopy(model).requires_grad_()
                model, _ = fit_supervised(copy, other, min(epochs, _FURTHER_STEPS), rng, momentum=0.5)
                labels = data.validation_labels  # It has seen its own, so it keeps the model's calibration.
            fit_calibration(logits, labels, balanced=balanced).apply(model)
            twin[name] = model.cpu()
        twins.append(twin)
        trainer.progress("Twins", len(twins), TWINS)
    return twins


def twin_splits(graph: Graph, rng: np.random.Generator) -> Iterator[Graph]:
    """Yield each twin's graph, with another third of the training nodes swapped for validation nodes.

    A new split keeps 60% of the training nodes, and these keep 67%. Test nodes stay as they are.
    """

    def shuffled(part: Split) -> list[np.ndarray]:
        inside = graph.split == part
        return [
            rng.permutation(np.flatnonzero(inside & (graph.labels == c))) for c in range(len(graph.classes))
        ]

    training = shuffled(Split.TRAIN)
    for twin in range(TWINS):
        split = np.array(graph.split)
        for members, held_out in zip(training, shuffled(Split.VALIDATION), strict=True):
            leaving = members[twin::TWINS][: len(held_out)]
            split[leaving], split[held_out[: len(leaving)]] = Split.VALIDATION, Split.TRAIN
        yield replace(graph, split=split)
