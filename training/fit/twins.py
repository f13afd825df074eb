"""Models trained again on other nodes, which stand for a retraining while survival is measured."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from counterflow.classifiers.module import GraphModule
from counterflow.graph import Graph, Split
from training.fit.bottleneck import Corruption
from training.fit.calibration import fit_calibration
from training.fit.classifiers import fit_classifiers
from training.fit.dataset import Dataset
from training.fit.loop import Progress

TWINS = 3
_SHARE_OF_EPOCHS = 0.15


def fit_twins(
    graph: Graph,
    data: Dataset,
    corruption: Corruption,
    flow: str,
    epochs: int,
    rng: np.random.Generator,
    progress: Progress,
    *,
    balanced: bool,
) -> list[dict[str, GraphModule]]:
    """Each twin's calibrated classifiers, on the host. They get a share of the model's `epochs`."""
    twins, brief = [], math.ceil(epochs * _SHARE_OF_EPOCHS)
    for again in twin_splits(graph, rng):
        other = data.with_split(again)
        fitted = fit_classifiers(other, corruption, flow, brief, rng, lambda *_: None)
        for model, logits in fitted.values():
            fit_calibration(logits, other.validation_labels, balanced=balanced).apply(model)
        twins.append({name: model.cpu() for name, (model, _) in fitted.items()})
        progress("Twins", len(twins), TWINS)
    return twins


def twin_splits(graph: Graph, rng: np.random.Generator) -> Iterator[Graph]:
    """`graph` with a different third of each class's training nodes swapped for validation nodes each time.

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
