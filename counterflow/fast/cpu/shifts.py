"""Shifts, which are changes in a number's quantile rank, and the effort that they add up to."""

import numpy as np

from counterflow.fast import layout
from counterflow.fast.cpu.arrays import Schema
from counterflow.fast.cpu.jit import compiled, variable


@compiled
def effort(schema: Schema, limits: np.ndarray, features: np.ndarray, values: np.ndarray) -> float:
    """Sum cost · shift over the changed `features`, given their `values` before and after."""
    columns, details, knots, total = schema.columns, schema.details, schema.knots, 0.0
    for place in range(len(features)):
        j, shift = schema.first[features[place]], 1.0
        if columns[j]["gradual"]:
            row = variable(details[j]["knots"])
            shift = abs(
                _through(knots, row, variable(0), values[place, 1])
                - _through(knots, row, variable(0), values[place, 0])
            )
        asked = limits[layout.COST, j] if len(limits) else np.nan
        total += shift * (details[j]["cost"] if np.isnan(asked) else asked)
    return total


@compiled
def within(knots: np.ndarray, row: int, x: float, shift: float) -> tuple[float, float]:
    """Return the lowest and highest values whose rank is within `shift` of that of `x`."""
    row = variable(row)
    rank = _through(knots, row, variable(0), x)
    low = -np.inf if rank - shift < knots[1, row, 0] else _through(knots, row, variable(1), rank - shift)
    high = np.inf if rank + shift > knots[1, row, -1] else _through(knots, row, variable(1), rank + shift)
    return min(low, x), max(high, x)


@compiled
def _through(knots: np.ndarray, row: int, side: int, x: float) -> float:
    """Interpolate from a value to its rank if `side` is 0, or from a rank to its value if it is 1."""
    lower, upper = 0, knots.shape[2] - 1
    while upper - lower > 1:
        middle = (lower + upper) // 2
        lower, upper = (middle, upper) if knots[side, row, middle] < x else (lower, middle)
    left, right = knots[side, row, lower], knots[side, row, upper]
    share = min(max((x - left) / max(right - left, 1e-300), 0.0), 1.0)
    return knots[1 - side, row, lower] + share * (knots[1 - side, row, upper] - knots[1 - side, row, lower])
