"""Each class's mean and variance of every column."""

import numpy as np

from counterflow.matrices import Matrix, dense

_ELEMENTS = 1 << 22


def class_moments(
    x: Matrix, classes: np.ndarray, num_classes: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Counts, (C,), means and variances, (C, D). A node of class -1 is left out, and an empty class gets zeros."""
    counts = np.bincount(classes[classes >= 0], minlength=num_classes)
    # Sums are taken around one real row, so that a large mean does not swamp a small variance.
    origin = dense(x[:1]).astype(np.float64) if isinstance(x, np.ndarray) else np.zeros((1, x.shape[1]))
    sums, squares = np.zeros((2, num_classes, x.shape[1]))
    step = max(1, _ELEMENTS // x.shape[1])
    for first in range(0, len(classes), step):
        member = (classes[first : first + step] == np.arange(num_classes)[:, None]).astype(np.float64)
        rows = x[first : first + step].astype(np.float64)
        rows = rows - origin if isinstance(rows, np.ndarray) else rows
        sums += member @ rows
        squares += member @ (rows * rows)
    sizes = counts.clip(min=1)[:, None]
    means = sums / sizes
    return counts, (means + origin) * (counts[:, None] > 0), (squares / sizes - means**2).clip(min=0)
