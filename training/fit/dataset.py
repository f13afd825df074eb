"""A graph made ready for the fitting loops, and its classes' means and variances."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from counterflow.graphs.columns import Scales
from counterflow.graphs.graph import UNLABELLED, Graph, Split
from counterflow.graphs.matrices import Matrix, dense, to_torch

_MOST_VALIDATION_NODES = 1_000
_MOST_REFITTED = 2_000
"""With more validation nodes, there are so many training nodes that a second fit gains little."""
_LEAST_TRUST = 1e-3
_ELEMENTS = 1 << 22


@dataclass(frozen=True)
class Dataset:
    """A graph's training inputs. Matrices stay on the host, and batches go to `device`.

    Attributes:
        x: Scaled features, (N, W), float32.
        labels: The training nodes' classes, and `UNLABELLED` for all others. No loop sees a test label.
        validation: The nodes on which checkpoints are chosen, with their `validation_labels`.
        votes: Where most labels are model-made, each node's nearness to real labels of each class, (N, C).
        refits: A model may learn from the validation nodes, once they have made their choices.
    """

    x: Matrix
    adjacency: csr_array
    labels: np.ndarray
    validation: np.ndarray
    validation_labels: np.ndarray
    num_classes: int
    device: torch.device
    votes: np.ndarray | None = None
    refits: bool = False

    @classmethod
    def of(cls, graph: Graph, scales: Scales, device: torch.device, drawn: Collection[Split] = ()) -> Self:
        """Prepare a graph that has its complete split, of which we have `drawn` some parts.

        Validation nodes that the user has chosen are never learnt from.
        """
        held_out = np.flatnonzero(graph.split == Split.VALIDATION)
        validation = np.sort(np.random.default_rng(0).permutation(held_out)[:_MOST_VALIDATION_NODES])
        return cls(
            scales.scaler.matrix(graph.x),
            graph.adjacency,
            np.where(graph.split == Split.TRAIN, graph.labels, UNLABELLED),
            validation,
            graph.labels[validation],
            len(graph.classes),
            device,
            refits=Split.VALIDATION in drawn and len(held_out) <= _MOST_REFITTED,
        )

    def with_validation(self) -> Self:
        """Give the validation nodes their labels to learn from."""
        labels = self.labels.copy()
        labels[self.validation] = self.validation_labels
        return replace(self, labels=labels)

    @property
    def labelled(self) -> np.ndarray:
        return np.flatnonzero(self.labels != UNLABELLED)

    def sampler(self, size: int, rng: np.random.Generator) -> Callable[[], np.ndarray]:
        """Return a sampler of labelled nodes. A pseudo-label is drawn more often near real labels."""
        nodes, chances = self.labelled, None
        if self.votes is not None:
            trust = self.votes[nodes].sum(1, dtype=np.float64) + _LEAST_TRUST
            chances = trust / trust.sum()
        return lambda: rng.choice(nodes, size, p=chances)

    def tensor(self, matrix: Matrix) -> Tensor:
        return to_torch(matrix, self.device)

    def class_weights(self) -> Tensor:
        """Weigh classes by inverse frequency, so that a rare one counts as much as it does in macro F1."""
        counts = np.bincount(self.labels[self.labelled], minlength=self.num_classes)
        return self.tensor((counts.mean() / counts.clip(min=1) * (counts > 0)).astype(np.float32))


def membership(classes: np.ndarray, num_classes: int) -> np.ndarray:
    """One-hot encode classes, (N,) → (N, C). A node of class -1 belongs nowhere."""
    return classes[:, None] == np.arange(num_classes)


def class_moments(x: Matrix, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Compute class sizes, (C,), means and variances, (C, D), from the nodes' `weights`, (N, C).

    An empty class gets zeros.
    """
    counts = weights.sum(0)
    # Sums are taken around one real row, so that a large mean does not swamp a small variance.
    origin = dense(x[:1]).astype(np.float64) if isinstance(x, np.ndarray) else np.zeros((1, x.shape[1]))
    sums, squares = np.zeros((2, len(counts), x.shape[1]))
    step = max(1, _ELEMENTS // x.shape[1])
    for first in range(0, len(weights), step):
        member = weights[first : first + step].T.astype(np.float64)
        rows = x[first : first + step].astype(np.float64)
        rows = rows - origin if isinstance(rows, np.ndarray) else rows
        sums += member @ rows
        squares += member @ (rows * rows)
    sizes = np.where(counts > 0, counts, 1)[:, None]
    means = sums / sizes
    return counts, (means + origin) * (counts[:, None] > 0), (squares / sizes - means**2).clip(min=0)
