"""Changes to flags that break no rule that the node satisfies. `graphs.rules` defines statements."""

import numpy as np

from counterflow.fast.cpu.arrays import Schema
from counterflow.fast.cpu.jit import compiled, struct
from counterflow.fast.cpu.vectors import doubles, zeros


@struct
class Flips:
    """The flips open to one node. All but `starts` and `statements` have one entry for each flag."""

    columns: np.ndarray
    starts: np.ndarray
    statements: np.ndarray
    values: np.ndarray
    memberships: np.ndarray  # How many of the `exactly_one` rules that the node satisfies hold the flag.
    sizes: np.ndarray  # How many flags its flip changes.
    allowed: np.ndarray


@compiled
def flips_from(schema: Schema, base: np.ndarray, low: np.ndarray, high: np.ndarray, most: int) -> Flips:
    """Build the flips. Allowed ones fit the limits, do not imply their opposite, and empty no one-hot."""
    columns, groups, count = schema.flags, schema.groups, len(schema.flags)
    table = zeros(4 * count)
    values = table[:count]
    memberships = table[count : 2 * count]
    sizes = table[2 * count : 3 * count]
    allowed = table[3 * count :]
    flips = Flips(columns, schema.starts, schema.statements, values, memberships, sizes, allowed)
    for i in range(count):
        values[i] = base[columns[i]]
    for group in range(len(groups)):
        on = 0.0
        for i in range(count):
            on += groups[group, i] * values[i]
        for i in range(count):
            memberships[i] += groups[group, i] * (on == 1)
    for i in range(count):
        barred, balance = False, 0.0
        for statement in _following(flips, i):
            value, k = divmod(statement, count)
            barred |= not low[columns[k]] <= value <= high[columns[k]] or (k == i and value == values[i])
            sizes[i] += value != values[k]
            balance += memberships[k] * (value - values[k])
        allowed[i] = not barred and balance == 0 and sizes[i] <= most
    return flips


@compiled
def _following(flips: Flips, i: int) -> np.ndarray:
    """Return the statements that flipping flag `i` implies, including the flip itself."""
    flip = i if flips.values[i] else i + len(flips.columns)
    return flips.statements[flips.starts[flip] : flips.starts[flip + 1]]


@compiled
def towards(flips: Flips, to: np.ndarray, away: np.ndarray) -> np.ndarray:
    """Return how far the move `to` - `away` goes towards each flag's opposite value."""
    columns, values, result = flips.columns, flips.values, doubles(len(flips.columns))
    for i in range(len(columns)):
        result[i] = (to[columns[i]] - away[columns[i]]) * (1 - 2 * values[i])
    return result


@compiled
def along(flips: Flips, amounts: np.ndarray) -> np.ndarray:
    """Sum `amounts` over each flip and the flips that it implies."""
    values, total = flips.values, zeros(len(amounts))
    for i in range(len(amounts)):
        for statement in _following(flips, i):
            value, k = divmod(statement, len(amounts))
            total[i] += amounts[k] if value != values[k] else 0.0
    return total


@compiled
def choose(flips: Flips, row: np.ndarray, gains: np.ndarray) -> None:
    """Apply the flips of positive total gain. Only in a one-hot group may implied flips give it all."""
    total, wanted = along(flips, gains), doubles(len(gains))
    for i in range(len(gains)):
        wanted[i] = total[i] > 0 and (gains[i] > 0 or flips.memberships[i] > 0)
    applied(flips, row, wanted, total)


@compiled
def applied(flips: Flips, row: np.ndarray, wanted: np.ndarray, priority: np.ndarray) -> None:
    """Apply the allowed `wanted` flips and all that they imply. In a clash, the higher `priority` wins."""
    columns, values, allowed, count = flips.columns, flips.values, flips.allowed, len(wanted)
    for i in range(count):
        row[columns[i]] = values[i]
    for i in range(count):
        if not (wanted[i] > 0 and allowed[i]):
            continue
        following, beaten = _following(flips, i), False
        for statement in following:
            value, k = divmod(statement, count)
            higher = priority[k] > priority[i] or (priority[k] == priority[i] and k < i)
            beaten |= value == values[k] and wanted[k] > 0 and allowed[k] > 0 and higher
        for statement in following[: 0 if beaten else len(following)]:
            value, k = divmod(statement, count)
            row[columns[k]] = value
