"""The values that an answer may hold: each feature's kind, within its bounds."""

import numpy as np

from counterflow.kernels.cpu.arrays import Schema
from counterflow.kernels.cpu.jit import compiled, struct
from counterflow.kernels.cpu.ranking import best_first
from counterflow.kernels.cpu.vectors import copy, doubles, integers, zeros


@struct
class FeasibleSet:
    """Explainers move from `start`, which is `original` pushed into the bounds."""

    columns: np.ndarray
    first: np.ndarray
    original: np.ndarray
    start: np.ndarray
    low: np.ndarray
    high: np.ndarray
    max_changes: int


@compiled
def around(schema: Schema, x: np.ndarray, limits: np.ndarray, max_changes: int) -> FeasibleSet:
    """An end that `limits`, (4, D) or empty, leaves open is that seen in training, widened to hold `x`."""
    columns, start, lows, highs = schema.columns, copy(x), doubles(len(x)), doubles(len(x))
    for j in range(len(x)):
        column = columns[j]
        low, high = min(x[j], column["low"]), max(x[j], column["high"])
        if len(limits):
            least, most, no_fall, no_rise = limits[0, j], limits[1, j], limits[2, j], limits[3, j]
            least = x[j] if no_fall and not least > x[j] else least
            most = x[j] if no_rise and not most < x[j] else most
            low = (most if most < low else low) if np.isnan(least) else least
            high = max(high, low) if np.isnan(most) else most
            start[j] = min(max(x[j], low), high)
        if column["word"]:
            # A word that is there cannot be added again, and one that is not comes at its usual value.
            high = start[j] if start[j] > 0 else min(high, column["typical"])
        lows[j], highs[j] = (x[j], x[j]) if column["frozen"] else (low, high)
    return FeasibleSet(columns, schema.first, x, start, lows, highs, max_changes)


@compiled
def project(feasible: FeasibleSet, origin: np.ndarray, direction: np.ndarray, step: float) -> np.ndarray:
    """The allowed row nearest to origin + step · direction."""
    columns, start, low, high = feasible.columns, feasible.start, feasible.low, feasible.high
    row = doubles(len(start))
    for j in range(len(row)):
        x, resolution = origin[j] + step * direction[j], columns[j]["resolution"]
        move = x - start[j]
        if columns[j]["categorical"]:
            row[j] = x
        elif columns[j]["word"]:
            end = high[j] if move > 0 else low[j]
            row[j] = end if 2 * abs(move) > abs(end - start[j]) else start[j]
        else:
            rounded = min(max(np.rint(x * resolution) / resolution, low[j]), high[j])
            row[j] = rounded if abs(move * resolution) > 0.5 else start[j]
    _choose_categories(feasible, row)
    return row


@compiled
def furthest(feasible: FeasibleSet, direction: np.ndarray) -> np.ndarray:
    """The allowed row that lies furthest along `direction`."""
    columns, start, low, high = feasible.columns, feasible.start, feasible.low, feasible.high
    row = doubles(len(start))
    for j in range(len(row)):
        row[j] = high[j] if direction[j] > 0 else low[j] if direction[j] < 0 else start[j]
    if len(feasible.first) <= len(row):
        for j in range(len(row)):
            if columns[j]["categorical"]:  # Of categories that do equally well, the node keeps its own.
                row[j] = direction[j] + 1e-12 * start[j]
    _choose_categories(feasible, row)
    return row


@compiled
def _choose_categories(feasible: FeasibleSet, row: np.ndarray) -> None:
    """Turn each categorical feature's preferences in `row` into its allowed category of the highest."""
    columns, first, high = feasible.columns, feasible.first, feasible.high
    if len(first) > len(row):
        return
    for feature in range(len(first) - 1):
        if columns[first[feature]]["categorical"]:
            choice, best = first[feature], -np.inf
            for j in range(first[feature], first[feature + 1]):
                if high[j] != 0 and row[j] > best:
                    choice, best = j, row[j]
                row[j] = 0
            row[choice] = 1


@compiled
def has_room(feasible: FeasibleSet, x: np.ndarray, direction: np.ndarray, j: int) -> bool:
    """Whether column `j` is short of the bound that `direction` points to."""
    return x[j] < feasible.high[j] if direction[j] > 0 else x[j] > feasible.low[j]


@compiled
def gains(feasible: FeasibleSet, slopes: np.ndarray, x: np.ndarray, edited: np.ndarray) -> np.ndarray:
    """Σ slopes · (edited - x) over each feature's columns, (F,)."""
    columns, total = feasible.columns, zeros(len(feasible.first) - 1)
    for j in range(len(x)):
        total[columns[j]["feature"]] += slopes[j] * (edited[j] - x[j])
    return total


@compiled
def differing(feasible: FeasibleSet, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The features in which two rows differ, in order."""
    columns, features, count = feasible.columns, integers(len(one)), 0
    for j in range(len(one)):
        if one[j] != other[j] and (count == 0 or features[count - 1] != columns[j]["feature"]):
            features[count] = columns[j]["feature"]
            count += 1
    return features[:count]


@compiled
def taking(feasible: FeasibleSet, x: np.ndarray, source: np.ndarray, features: np.ndarray) -> np.ndarray:
    """`x`, with those `features` as `source` has them."""
    first, row = feasible.first, copy(x)
    for feature in features:
        for j in range(first[feature], first[feature + 1]):
            row[j] = source[j]
    return row


@compiled
def affordable(feasible: FeasibleSet, x: np.ndarray, proposed: np.ndarray, worth: np.ndarray) -> np.ndarray:
    """`proposed`, less the changes of least `worth` that `max_changes` has no room for.

    Features that `x` has changed already cost nothing more.
    """
    if feasible.max_changes >= len(worth):
        return proposed
    priority = copy(worth)
    for feature in differing(feasible, x, feasible.original):
        priority[feature] = np.inf
    return taking(feasible, x, proposed, best_first(priority, -np.inf, feasible.max_changes))
