"""Asking the oracle about the first snapshot, which is the only time that training asks it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from counterflow.dynamic.features import Inputs
from counterflow.dynamic.graphs import Indices, Snapshot
from counterflow.dynamic.oracles import CALLABLE, GCN, RULES, GraphFunction, ask_function
from counterflow.dynamic.state import Teacher
from counterflow.errors import InvalidDataError, nearest, quote
from training.dynamic.fitting import Examples, fit_gcn
from training.dynamic.options import Recipe


def check_oracle(oracle: str | GraphFunction) -> None:
    if isinstance(oracle, str) and oracle not in (known := [*RULES, GCN]):
        raise InvalidDataError(f"{quote(oracle)} is not an oracle. {nearest(oracle, known)}")


def consult(oracle: str | GraphFunction, first: Snapshot, recipe: Recipe, device: torch.device) -> Teacher:
    """Have the oracle label the first snapshot. A GCN oracle is trained here, on the data's labels."""
    if not isinstance(oracle, str):
        names = [ask_function(oracle, graph) for graph in first.graphs]
        return Teacher(CALLABLE, *_two_classes(names, "The oracle", first))
    if oracle == GCN:
        classes, labels = data_labels(first)
        examples = Examples([Inputs.of(graph) for graph in first.graphs], labels)
        gcn = fit_gcn(examples.take(np.flatnonzero(~held_out(labels))), recipe, device)
        teacher = Teacher(GCN, classes, np.array([gcn.decide(graph) for graph in first.graphs]), gcn)
    else:
        rule = RULES[oracle]
        teacher = Teacher(oracle, rule.classes, np.array([rule.decide(graph) for graph in first.graphs]))
    _two_classes([teacher.classes[y] for y in teacher.first_labels], f"The oracle {quote(oracle)}", first)
    return teacher


def data_labels(first: Snapshot) -> tuple[tuple[str, str], Indices]:
    """Return the two classes that the data itself names, and each graph's."""
    labels = [record.label for record in first.records if record.label is not None]
    if missing := len(first.records) - len(labels):
        raise InvalidDataError(
            f"The GCN oracle learns from the first snapshot's labels, but {missing:,} graphs of snapshot "
            f"{quote(first.name)} have none. Label them, or choose a rule with --oracle: {', '.join(RULES)}."
        )
    return _two_classes(labels, "The data", first)


def held_out(labels: Indices) -> np.ndarray:
    """Mark every tenth graph of each class. No seed is involved, so updates hold out the same ones."""
    mask = np.zeros(len(labels), dtype=bool)
    for y in (0, 1):
        mask[np.flatnonzero(labels == y)[4::10]] = True
    return mask


def held_out_quality(predicted: Indices, labels: Indices) -> dict[str, Any]:
    """Measure accuracy on the held-out graphs, beside that of always naming the larger class."""
    mask = held_out(labels)
    majority = np.bincount(labels[~mask]).argmax()
    return {
        "held_out": int(mask.sum()),
        "accuracy": float((predicted == labels)[mask].mean()) if mask.any() else None,
        "majority_baseline": float((labels[mask] == majority).mean()) if mask.any() else None,
    }


def _two_classes(names: Sequence[str], who: str, first: Snapshot) -> tuple[tuple[str, str], Indices]:
    classes = sorted(set(names))
    if len(classes) != 2:
        found = f"only the class {quote(classes[0])}" if len(classes) == 1 else f"{len(classes):,} classes"
        raise InvalidDataError(
            f"{who} gives {found} in the first snapshot, {quote(first.name)}, and GRACIE needs exactly two. "
            "Choose another --oracle, or begin later with --since."
        )
    return (classes[0], classes[1]), np.array([classes.index(name) for name in names])
