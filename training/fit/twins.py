"""Models trained again on other nodes, which stand for a retraining while survival is measured."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from counterflow.classifiers.flow import Flow
from counterflow.classifiers.module import GraphModule
from counterflow.graph import Graph, Split
from training.fit.bottleneck import Corruption
from training.fit.calibration import fit_calibration
from training.fit.classifiers import fit_flow
from training.fit.dataset import Dataset
from training.fit.loop import Fitted, Progress
from training.fit.supervised import refit_supervised

TWINS = 3
_FLOW_SHARE, _OTHERS_SHARE = 0.15, 0.1
"""Of the model's epochs."""


def fit_twins(
    fitted: Mapping[str, Fitted],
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
    """Each twin's calibrated classifiers, on the host. Those in `fitted` are not yet calibrated.

    A flow starts near its end, as naive Bayes, so a brief one is fitted anew. Any other classifier would
    still be mostly its random start, and agree with the model far less than a retraining does. So it goes on
    from the model's weights. Those have seen its validation nodes, so it keeps the model's calibration too.
    """
    twins: list[dict[str, GraphModule]] = []
    for again in twin_splits(graph, rng):
        other, twin = data.with_split(again), {}
        for name, (model, logits) in fitted.items():
            if isinstance(model, Flow):
                brief = math.ceil(epochs * _FLOW_SHARE)
                model, logits = fit_flow(other, corruption, flow, brief, rng, lambda *_: None)
                labels = other.validation_labels
            else:
                model, _ = refit_supervised(model, other, math.ceil(epochs * _OTHERS_SHARE), rng)
                labels = data.validation_labels
            fit_calibration(logits, labels, balanced=balanced).apply(model)
            twin[name] = model.cpu()
        twins.append(twin)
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
