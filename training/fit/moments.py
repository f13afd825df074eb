"""Each class's mean and variance of every column."""

import numpy as np

from counterflow.graphs.matrices import Matrix, dense

_ELEMENTS = 1 << 22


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
