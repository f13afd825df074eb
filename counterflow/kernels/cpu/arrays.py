"""A model as the arrays that Python hands to compiled code. Every model's have the same types.

N nodes have F features in D columns, and C classes. The flow's input has W ≥ D columns, and its hidden
layers H units. The comments give each array's shape.
"""

from typing import NamedTuple

import numpy as np

ECINN_QUICK, ECINN, SPARSE = range(3)
"""What `entries.explain` can run: ECINN's quick pass alone, all of ECINN, and `sparse`."""

COLUMN = np.dtype(
    [
        ("low", "f8"),
        ("high", "f8"),
        ("typical", "f8"),
        ("scale", "f8"),
        ("resolution", "f8"),
        ("feature", "i4"),
        ("word", "?"),
        ("categorical", "?"),
        ("gradual", "?"),
        ("frozen", "?"),
    ],
    align=True,
)
"""One column, as `data.columns.Columns` describes it."""


class Weights(NamedTuple):
    """The conditional flow. The first coupling changes the first W // 2 columns, and the second the rest.

    A column's row of `reads` feeds the subnet that reads it. Its rows of `scales` and `shifts` give its own
    log-scale and shift from the other subnet's hidden layer.
    """

    scaling: np.ndarray  # (2, W), float64: the factor and offset from the user's units.
    reads: np.ndarray  # (W, H)
    scales: np.ndarray  # (W, H)
    shifts: np.ndarray  # (W, H)
    biases: np.ndarray  # (2, W): of the log-scales and of the shifts.
    head: np.ndarray  # (C, W): μ / temperature.
    context: np.ndarray  # (context width + 1, 2H + C): to both hidden layers and the logits. Last, the bias.
    # What the shifts add to the second hidden layer and to the logits, for each unit of the first hidden
    # layer, for each of the second, and, in the last row, whatever the input.
    shortcuts: np.ndarray  # (2H + 1, H + C)
    log_gain: float
    temperature: float


class Schema(NamedTuple):
    columns: np.ndarray  # (D,) of COLUMN.
    first: np.ndarray  # (F + 1,): each feature's first column, and then D.
    latent_means: np.ndarray  # (C, W)
    feature_means: np.ndarray  # (C, D)
    squared_errors: np.ndarray  # (C, D)
    mostly_words: bool
    any_gradual: bool


class Nodes(NamedTuple):
    """Stored rows, which stay in the bundle's own precision and layout so that they need no copy."""

    contexts: np.ndarray  # (N, context width)
    singles: np.ndarray  # The values, if they are float32.
    doubles: np.ndarray  # The values, if they are float64.
    starts: np.ndarray  # (N + 1,) where the rows are sparse, and empty where they are dense.
    places: np.ndarray  # Each sparse value's column.


def _empty(dtype: object, dimensions: int) -> np.ndarray:
    return np.empty((0,) * dimensions, dtype)  # type: ignore[call-overload]


NO_ROWS = _empty(np.float64, 2)
"""Stands for an optional table that is not given."""

WEIGHTS_LIKE = Weights(NO_ROWS, *(_empty(np.float32, 2),) * 7, 0.0, 1.0)  # type: ignore[call-arg, arg-type]
SCHEMA_LIKE = Schema(
    _empty(COLUMN, 1), _empty(np.int64, 1), _empty(np.float32, 2), NO_ROWS, NO_ROWS, False, False
)
NODES_LIKE = Nodes(
    _empty(np.float32, 2),
    _empty(np.float32, 1),
    _empty(np.float64, 1),
    _empty(np.int64, 1),
    _empty(np.int32, 1),
)
