"""A model in training, which takes snapshots one after another."""

import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from counterflow.dynamic.features import Inputs
from counterflow.dynamic.graphs import Snapshot
from counterflow.dynamic.queries import DEFAULT_PULLING_FACTOR
from counterflow.dynamic.state import State, Teacher
from counterflow.dynamic.vgae import GenerativeClassifier
from training.dynamic.drift import Drift
from training.dynamic.fitting import Examples, fit_classifier, update_classifier
from training.dynamic.options import Recipe
from training.dynamic.teachers import held_out


@dataclass
class Learner:
    """A model in training. `inputs` caches each snapshot's features, which are slow to compute."""

    recipe: Recipe
    teacher: Teacher
    classifier: GenerativeClassifier
    snapshots: list[Snapshot]
    inputs: list[list[Inputs]]

    @classmethod
    def start(cls, first: Snapshot, teacher: Teacher, recipe: Recipe, device: torch.device) -> Self:
        inputs = _inputs(first)
        return cls(
            recipe, teacher, fit_classifier(_taught(inputs, teacher), recipe, device), [first], [inputs]
        )

    @classmethod
    def resume(cls, state: State, recipe: Recipe) -> Self:
        inputs = [_inputs(snapshot) for snapshot in state.snapshots]
        return cls(recipe, state.teacher, copy.deepcopy(state.classifier), list(state.snapshots), inputs)

    def add(self, snapshot: Snapshot) -> None:
        """Store a snapshot's graphs without learning from them."""
        self.snapshots.append(snapshot)
        self.inputs.append(_inputs(snapshot))

    def update(self, snapshot: Snapshot, pulling_factor: float = DEFAULT_PULLING_FACTOR) -> Drift:
        """Store a snapshot's graphs and learn from them, with no oracle. Only the faithful mode pulls."""
        self.add(snapshot)
        previous, stale = (self.classifier.assess(inputs) for inputs in self.inputs[-2:])
        graphs, replay = self.inputs[-1], _taught(self.inputs[0], self.teacher)
        used = update_classifier(self.classifier, graphs, stale, replay, self.recipe, pulling_factor)
        return Drift.of(snapshot.name, used, previous, stale, self.classifier.assess(graphs))

    def state(self) -> State:
        assessment = self.classifier.assess([graph for inputs in self.inputs for graph in inputs])
        classifier = copy.deepcopy(self.classifier)
        return State(self.recipe.mode, self.teacher, classifier, list(self.snapshots), assessment)


def _inputs(snapshot: Snapshot) -> list[Inputs]:
    return [Inputs.of(graph) for graph in snapshot.graphs]


def _taught(first: list[Inputs], teacher: Teacher) -> Examples:
    return Examples(first, teacher.first_labels).take(np.flatnonzero(~held_out(teacher.first_labels)))
