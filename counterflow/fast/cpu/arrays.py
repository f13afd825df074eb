"""The arrays that pass a model from Python to compiled code. Their types are the same for every model.

N nodes have F features in D columns, and C classes. The flow's input has W ≥ D columns, and its context
and hidden layers have H units. The comments give each array's shape.
"""

from typing import NamedTuple

import numpy as np

UNITS = 64
"""The hidden width H, which is the same in every stored conditional flow."""

ECINN_QUICK, ECINN, SPARSE = range(3)
"""The methods that `entries.explain` can run: ECINN's quick pass alone, all of ECINN, and `sparse`."""

COLUMN = np.dtype(
    [
        ("low", "f8"),
        ("high", "f8"),
        ("typical", "f8"),
        ("scale", "f8"),
        ("per_step", "f8"),
        ("stride", "f8"),
        ("resolution", "f8"),
        ("feature", "i4"),
        ("word", "?"),
        ("categorical", "?"),
        ("gradual", "?"),
        ("bound", "?"),
    ],
    align=True,
)
"""The record of one column of `graphs.columns.Columns`. `bound` is set if its `DETAIL` limits it."""

DETAIL = np.dtype(
    [("cost", "f8"), ("floor", "f8"), ("ceiling", "f8"), ("knots", "i4"), ("no_fall", "?"), ("no_rise", "?")],
    align=True,
)
"""The record of a column's seldom-read fields. `knots` is its row of `Schema.knots`."""

INVOLVED = np.dtype([("column", "i8"), ("mover", "i8"), ("followers", "f8")])
"""The record of a column that an expression involves."""

PROGRAM = np.dtype([("first", "i8"), ("end", "i8"), ("output", "i8"), ("stride", "f8"), ("resolution", "f8")])
"""The record of an expression: its steps, and a formula's column and grid. A stride of 0 means none."""


class Weights(NamedTuple):
    """The conditional flow's weights. The first coupling changes W // 2 columns, and the second the rest.

    A column's row of `reads` feeds the subnet that reads it. Its rows of `scales` and `shifts` give its own
    log-scale and shift from the other subnet's hidden layer.
    """

    scaling: np.ndarray  # (2, W), float64: the factor and offset from the user's units.
    reads: np.ndarray  # (W, H)
    scales: np.ndarray  # (W, H)
    shifts: np.ndarray  # (W, H)
    # The same outputs for when all are needed: a subnet's log-scales and then its shifts, in P blocks of H.
    blocks: np.ndarray  # (2 · P · (H + 1), H): a row for each hidden unit, and the bias.
    head: np.ndarray  # (C, W): μ / temperature.
    context: np.ndarray  # (2H + 2, H): for each subnet, a row for each unit of the context, and its bias.
    # What the first half's shifts add to the second hidden layer: for each unit of the first, and always.
    onto_second: np.ndarray  # (H + 1, H)
    # For each class, what the context adds to its logit, and what each hidden layer adds through the shifts.
    onto_logits: np.ndarray  # (3C, H)
    class_biases: np.ndarray  # (2, C): the prior's own, and what the shifts' biases add.
    scale_biases: np.ndarray  # (W,)
    log_gain: float
    temperature: float


class Schema(NamedTuple):
    """A model's column descriptions, class statistics, ranks, rules, topics and threshold."""

    columns: np.ndarray  # (D,) of COLUMN.
    first: np.ndarray  # (F + 1,): each feature's first column, and then D.
    latent_means: np.ndarray  # (C, W)
    feature_means: np.ndarray  # (C, D)
    variances: np.ndarray  # (C, D)
    squared_errors: np.ndarray  # (C, D)
    details: np.ndarray  # (D,) of DETAIL.
    knots: np.ndarray  # (2, G, Q): the values and ranks of `graphs.ranks.Ranks`.
    # `graphs.rules.FlagRules`, with `follows` in CSR form as `starts` and `statements`.
    flags: np.ndarray  # (R,)
    starts: np.ndarray  # (2R + 1,)
    statements: np.ndarray
    groups: np.ndarray  # (groups, R)
    # `graphs.topics.Topics`, or empty.
    topics: np.ndarray  # (D, H)
    class_topics: np.ndarray  # (C, H)
    word_weights: np.ndarray  # (D,)
    # `graphs.formulas.Formulas`, or empty: P programs, the formulas first, of S steps over M columns.
    involved: np.ndarray  # (M,) of INVOLVED.
    programs: np.ndarray  # (P,) of PROGRAM.
    steps: np.ndarray  # (S, 2): each step's `Op` and its operand.
    tied: np.ndarray  # (M, M)
    trials: np.ndarray  # (T, M)
    mostly_words: bool
    any_gradual: bool
    # `models.task.Readout.threshold`. `gated` is -1 without one.
    gated: int
    least_odds: float


class Nodes(NamedTuple):
    """The stored nodes' contexts and features, in the bundle's own precision and layout to avoid a copy."""

    contexts: np.ndarray  # (N, H)
    singles: np.ndarray  # The values, if they are float32.
    doubles: np.ndarray  # The values, if they are float64.
    starts: np.ndarray  # (N + 1,) where the rows are sparse, and empty where they are dense.
    places: np.ndarray  # Each sparse value's column.


def _empty(dtype: object, dimensions: int) -> np.ndarray:
    return np.empty((0,) * dimensions, dtype)  # type: ignore[call-overload]


NO_ROWS = _empty(np.float64, 2)
"""The empty array that stands for an optional table that is not given."""
NO_MASKS = _empty(np.bool_, 2)

WEIGHTS_LIKE = Weights(NO_ROWS, *(_empty(np.float32, 2),) * 9, _empty(np.float32, 1), 0.0, 1.0)
TWINS_LIKE = Weights(_empty(np.float64, 3), *(_empty(np.float32, 3),) * 9, _empty(np.float32, 2), 0.0, 1.0)
"""Twins' weights, stacked along a first axis. Only what `logits` reads is filled."""
TWIN_CONTEXTS_LIKE = _empty(np.int8, 3)
SCHEMA_LIKE = Schema(
    _empty(COLUMN, 1),
    _empty(np.int64, 1),
    _empty(np.float32, 2),
    NO_ROWS,
    NO_ROWS,
    NO_ROWS,
    _empty(DETAIL, 1),
    _empty(np.float64, 3),
    _empty(np.int64, 1),
    _empty(np.int64, 1),
    _empty(np.int64, 1),
    NO_ROWS,
    _empty(np.float32, 2),
    _empty(np.float32, 2),
    _empty(np.float32, 1),
    _empty(INVOLVED, 1),
    _empty(PROGRAM, 1),
    NO_ROWS,
    NO_ROWS,
    NO_ROWS,
    False,
    False,
    -1,
    0.0,
)
NODES_LIKE = Nodes(
    _empty(np.float32, 2),
    _empty(np.float32, 1),
    _empty(np.float64, 1),
    _empty(np.int64, 1),
    _empty(np.int32, 1),
)
