"""The feasible set: the feature values that an answer may hold, given kinds, bounds and rules."""

import numpy as np

from counterflow.fast import layout
from counterflow.fast.cpu import settling
from counterflow.fast.cpu.arrays import Schema
from counterflow.fast.cpu.flips import Flips, along, applied, choose, flips_from, towards
from counterflow.fast.cpu.jit import compiled, struct
from counterflow.fast.cpu.ranking import best_first
from counterflow.fast.cpu.settling import Settler
from counterflow.fast.cpu.shifts import within
from counterflow.fast.cpu.vectors import copy, doubles, integers, zeros


@struct
class FeasibleSet:
    """One node's allowed rows. Methods move from `start`, which is `original` pushed into the bounds."""

    columns: np.ndarray
    first: np.ndarray
    original: np.ndarray
    start: np.ndarray
    low: np.ndarray
    high: np.ndarray
    max_changes: int
    flips: Flips
    settler: Settler
    origin: int  # `layout.OWN`, `FORCED` or `IMPOSSIBLE`.


@compiled
def around(
    schema: Schema, x: np.ndarray, held: np.ndarray, limits: np.ndarray, max_changes: int, max_shift: float
) -> FeasibleSet:
    """Build the feasible set around the row `x`. `held`, (D,), and `limits`, (5, D), may be empty."""
    columns, details, start = schema.columns, schema.details, copy(x)
    low, high = _bounds(schema, x, x, held, limits, max_shift)
    settler = settling.settler_of(schema, x)
    feasible = FeasibleSet(
        columns,
        schema.first,
        x,
        start,
        low,
        high,
        max_changes,
        flips_from(schema, x, low, high, len(x)),
        settler,
        layout.OWN,
    )
    if len(limits):
        _push_inside(feasible)
        if len(schema.involved):
            settling.scatter(settler, settling.follow(settler, settling.gathered(settler, start)), start)
            feasible.low, feasible.high = low, high = _bounds(schema, x, start, held, limits, max_shift)
        _check_start(feasible)
    for j in range(len(x)):
        column = columns[j]
        if column["word"]:
            # A present word cannot be added again, and an absent one is added at its typical value.
            high[j] = start[j] if start[j] > 0 else min(high[j], column["typical"])
        if column["bound"] and not details[j]["floor"] <= start[j] <= details[j]["ceiling"]:
            low[j] = high[j] = start[j]
    if len(schema.involved):
        settling.place(settler, start, low, high)
        settling.narrow(settler, schema.tied, low, high)
    if (len(limits) or len(schema.involved)) and len(schema.flags):
        feasible.flips = flips_from(schema, start, low, high, max_changes)
    return feasible


@compiled
def settled(feasible: FeasibleSet, x: np.ndarray) -> np.ndarray:
    """Return what the row `x` comes to under the formulas and `holds` rules."""
    settler = feasible.settler
    if not len(settler.involved):
        return x
    row, room = copy(x), len(x)
    if feasible.max_changes < len(x):
        settling.scatter(settler, settler.original, row)
        room = feasible.max_changes - len(differing(feasible, row, feasible.original))
    settling.scatter(settler, settling.settled(settler, settling.gathered(settler, x), room), row)
    return row


@compiled
def _bounds(
    schema: Schema, x: np.ndarray, start: np.ndarray, held: np.ndarray, limits: np.ndarray, max_shift: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the bounds, which may cross. An open end is that seen in training, or `x`'s or `start`'s."""
    columns = schema.columns
    details = schema.details
    knots = schema.knots
    lows = doubles(len(x))
    highs = doubles(len(x))
    for j in range(len(x)):
        column = columns[j]
        low, high = min(x[j], column["low"]), max(x[j], column["high"])
        if len(limits):
            if start[j] != x[j] and np.isfinite(start[j]):
                possible = min(max(start[j], details[j]["floor"]), details[j]["ceiling"])
                low, high = min(low, possible), max(high, possible)
            least, most = limits[layout.LOW, j], limits[layout.HIGH, j]
            least = x[j] if limits[layout.NO_FALL, j] and not least > x[j] else least
            most = x[j] if limits[layout.NO_RISE, j] and not most < x[j] else most
            low = (most if most < low else low) if np.isnan(least) else least
            high = max(high, low) if np.isnan(most) else most
            if max_shift < 1 and column["gradual"]:
                lowest, highest = within(knots, details[j]["knots"], x[j], max_shift)
                per_step, stride, resolution = column["per_step"], column["stride"], column["resolution"]
                low = max(low, min(np.ceil(lowest * per_step) * stride / resolution, x[j]))
                high = min(high, max(np.floor(highest * per_step) * stride / resolution, x[j]))
        if column["bound"]:
            low = max(low, x[j]) if details[j]["no_fall"] else low
            high = min(high, x[j]) if details[j]["no_rise"] else high
        if len(held) and held[j]:
            low, high = max(low, x[j]), min(high, x[j])
        lows[j], highs[j] = low, high
    return lows, highs


@compiled
def _push_inside(feasible: FeasibleSet) -> None:
    """Give `start` the changes that the bounds force, and the flips that the rules then imply."""
    x, start, low, high = feasible.original, feasible.start, feasible.low, feasible.high
    for j in range(len(x)):
        start[j] = min(max(x[j], low[j]), high[j])
    _choose_categories(feasible, start)
    # A forced flip outweighs any number of others, of which the fewest are taken.
    flips, wanted = feasible.flips, towards(feasible.flips, start, x)
    gains, stuck = copy(wanted), copy(wanted)
    for i in range(len(wanted)):
        gains[i] = wanted[i] * (len(wanted) + 1) - 1
        stuck[i] = -1.0 if flips.allowed[i] else gains[i]
    # One that would empty a one-hot group is brought about by another member of that group.
    helps = along(flips, stuck)
    for i in range(len(wanted)):
        wanted[i] = wanted[i] > 0 or (helps[i] > 0 and flips.memberships[i] > 0)
    applied(flips, start, wanted, along(flips, gains))


@compiled
def _check_start(feasible: FeasibleSet) -> None:
    """Set `origin`. If `start` breaks a limit or a rule, the node stays unchanged."""
    x, start, low, high = feasible.original, feasible.start, feasible.low, feasible.high
    changes = len(differing(feasible, start, x))
    empty = changes > feasible.max_changes
    if len(feasible.settler.involved):
        settling.place(feasible.settler, start, low, high)
        empty |= not settling.keeps(feasible.settler, feasible.settler.start, len(x))
    for j in range(len(x)):
        empty |= not low[j] <= start[j] <= high[j]
    feasible.origin = layout.IMPOSSIBLE if empty else layout.FORCED if changes else layout.OWN
    for j in range(len(x) if empty else 0):
        start[j] = low[j] = high[j] = x[j]


@compiled
def project(feasible: FeasibleSet, origin: np.ndarray, direction: np.ndarray, step: float) -> np.ndarray:
    """Return the allowed row nearest to origin + step · direction."""
    columns, start, low, high = feasible.columns, feasible.start, feasible.low, feasible.high
    row = doubles(len(start))
    for j in range(len(row)):
        x, column = origin[j] + step * direction[j], columns[j]
        move = x - start[j]
        if column["categorical"]:
            row[j] = x
        elif column["word"]:
            end = high[j] if move > 0 else low[j]
            row[j] = end if 2 * abs(move) > abs(end - start[j]) else start[j]
        else:
            rounded = np.rint(x * column["per_step"]) * column["stride"] / column["resolution"]
            row[j] = min(max(rounded, low[j]), high[j]) if abs(move * column["per_step"]) > 0.5 else start[j]
    _choose_categories(feasible, row)
    if len(feasible.flips.columns):
        flags, nearer = feasible.flips.columns, doubles(len(feasible.flips.columns))
        for i in range(len(flags)):
            j = flags[i]
            nearer[i] = (origin[j] + step * direction[j] - start[j]) * (1 - 2 * start[j]) - 0.5
        choose(feasible.flips, row, nearer)
        _keep_count(feasible, row)
    return row


@compiled
def furthest(feasible: FeasibleSet, direction: np.ndarray) -> np.ndarray:
    """Return the allowed row furthest along `direction`, ignoring `max_changes`."""
    columns, start, low, high = feasible.columns, feasible.start, feasible.low, feasible.high
    row = doubles(len(start))
    for j in range(len(row)):
        row[j] = high[j] if direction[j] > 0 else low[j] if direction[j] < 0 else start[j]
    if len(feasible.first) <= len(row):
        for j in range(len(row)):
            if columns[j]["categorical"]:  # In a tie between categories, the node keeps its own.
                row[j] = direction[j] + 1e-12 * start[j]
    _choose_categories(feasible, row)
    if len(feasible.flips.columns):
        choose(feasible.flips, row, towards(feasible.flips, direction, zeros(len(row))))
    return row


@compiled
def _keep_count(feasible: FeasibleSet, row: np.ndarray) -> None:
    """Undo the flips in `row` if it has more than `max_changes` changes."""
    if (
        feasible.max_changes < len(row)
        and len(differing(feasible, row, feasible.original)) > feasible.max_changes
    ):
        for j in feasible.flips.columns:
            row[j] = feasible.start[j]


@compiled
def _choose_categories(feasible: FeasibleSet, row: np.ndarray) -> None:
    """Replace each categorical feature's scores in `row` with the one-hot of its best allowed category."""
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
    """Return whether column `j` of `x` can still move along `direction`."""
    return x[j] < feasible.high[j] if direction[j] > 0 else x[j] > feasible.low[j]


@compiled
def gains(feasible: FeasibleSet, slopes: np.ndarray, x: np.ndarray, edited: np.ndarray) -> np.ndarray:
    """Sum slopes · (edited - x) over each feature's columns, (F,)."""
    columns, total = feasible.columns, zeros(len(feasible.first) - 1)
    for j in range(len(x)):
        total[columns[j]["feature"]] += slopes[j] * (edited[j] - x[j])
    return total


@compiled
def differing(feasible: FeasibleSet, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the indices of the features in which two rows differ, ascending."""
    columns, features, count = feasible.columns, integers(len(one)), 0
    for j in range(len(one)):
        if one[j] != other[j] and (count == 0 or features[count - 1] != columns[j]["feature"]):
            features[count] = columns[j]["feature"]
            count += 1
    return features[:count]


@compiled
def taking(feasible: FeasibleSet, x: np.ndarray, source: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Return a copy of `x` that takes `features` from `source`, with the rules restored."""
    row = _mixed(feasible, x, source, features)
    if len(feasible.flips.columns):
        flipped = towards(feasible.flips, row, feasible.start)
        applied(feasible.flips, row, flipped, flipped)
        _keep_count(feasible, row)
    return row


@compiled
def _mixed(feasible: FeasibleSet, x: np.ndarray, source: np.ndarray, features: np.ndarray) -> np.ndarray:
    first, row = feasible.first, copy(x)
    for feature in features:
        for j in range(first[feature], first[feature + 1]):
            row[j] = source[j]
    return row


@compiled
def with_consequences(feasible: FeasibleSet, worth: np.ndarray, proposed: np.ndarray) -> np.ndarray:
    """Add to the `worth` of each flip in `proposed` that of its implied flips. A barred flip gets -inf."""
    flips, columns = feasible.flips, feasible.columns
    if not len(flips.columns):
        return worth
    flipping, own, result = towards(flips, proposed, feasible.start), doubles(len(flips.columns)), copy(worth)
    for i in range(len(own)):
        own[i] = worth[columns[flips.columns[i]]["feature"]] * (flipping[i] > 0)
    total = along(flips, own)
    for i in range(len(own)):
        if flipping[i] > 0:
            result[columns[flips.columns[i]]["feature"]] = total[i] if flips.allowed[i] else -np.inf
    return result


@compiled
def affordable(feasible: FeasibleSet, x: np.ndarray, proposed: np.ndarray, worth: np.ndarray) -> np.ndarray:
    """Cut `proposed` to `max_changes`, dropping changes of least `worth`. Those already in `x` are free."""
    if feasible.max_changes >= len(worth):
        return proposed
    flips = feasible.flips
    priority = copy(with_consequences(feasible, worth, proposed))
    more = zeros(len(worth))
    for i in range(len(flips.columns)):
        more[feasible.columns[flips.columns[i]]["feature"]] = flips.sizes[i] - 1
    for feature in differing(feasible, x, feasible.original):
        priority[feature], more[feature] = np.inf, 0
    involved = feasible.settler.involved
    for m in range(len(involved)):
        more[feasible.columns[involved[m]["column"]]["feature"]] += involved[m]["followers"]
    order, needed, count = best_first(priority, -np.inf, feasible.max_changes), 0.0, 0
    for feature in order:
        needed += 1 + more[feature]
        count += needed <= feasible.max_changes
    return _mixed(feasible, x, proposed, order[:count])
