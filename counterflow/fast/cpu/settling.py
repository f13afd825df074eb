"""Settling: turning any row within the bounds into one that keeps every formula and `holds` rule."""

import numpy as np

from counterflow.expressions import Op
from counterflow.fast.cpu.arrays import Schema
from counterflow.fast.cpu.jit import compiled, struct
from counterflow.fast.cpu.vectors import copy, doubles
from counterflow.methods.tuning import NUDGE, SETTLING_ROUNDS, SETTLING_RUNGS, SETTLING_SWEEPS

_NUMBER, _COLUMN, _ADD, _SUBTRACT, _MULTIPLY, _DIVIDE, _POWER, _MIN, _MAX, _LESS, _AT_MOST, _EQUAL, _ = map(
    int, Op
)


@struct
class Settler:
    """Settles one node's rows. Its own rows and bounds hold only the M involved columns."""

    columns: np.ndarray
    involved: np.ndarray
    programs: np.ndarray
    steps: np.ndarray
    trials: np.ndarray
    stack: np.ndarray
    original: np.ndarray
    start: np.ndarray
    low: np.ndarray
    high: np.ndarray


@compiled
def settler_of(schema: Schema, x: np.ndarray) -> Settler:
    """Make the settler of the row `x`. Its start and bounds are set by `place`."""
    stack = doubles(len(schema.steps))
    settler = Settler(
        schema.columns, schema.involved, schema.programs, schema.steps, schema.trials, stack, x, x, x, x
    )
    settler.original = gathered(settler, x)
    return settler


@compiled
def place(settler: Settler, start: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    settler.start = gathered(settler, start)
    settler.low, settler.high = gathered(settler, low), gathered(settler, high)


@compiled
def gathered(settler: Settler, row: np.ndarray) -> np.ndarray:
    values = doubles(len(settler.involved))
    for m in range(len(values)):
        values[m] = row[settler.involved[m]["column"]]
    return values


@compiled
def scatter(settler: Settler, values: np.ndarray, row: np.ndarray) -> None:
    for m in range(len(values)):
        row[settler.involved[m]["column"]] = values[m]


@compiled
def settled(settler: Settler, wanted: np.ndarray, room: int) -> np.ndarray:
    """Work out the formulas of `wanted`, (M,). If a rule breaks, each column goes as far as it can."""
    if keeps(settler, follow(settler, wanted), room):
        return wanted
    values, involved, movers = settler.start, settler.involved, 0
    for m in range(len(values)):
        movers = max(movers, involved[m]["mover"] + 1)
    for turn in range(SETTLING_SWEEPS * movers):
        goal = copy(values)
        for m in range(len(values)):
            goal[m] = wanted[m] if involved[m]["mover"] == turn % movers else values[m]
        values = _towards(settler, values, goal, room)
    return values


@compiled
def narrow(settler: Settler, tied: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    """Fix the formulas' columns in the bounds, (D,), and cut short any that no other can make room for."""
    involved, start = settler.involved, settler.start
    for m in range(len(start)):
        j, free = involved[m]["column"], 0.0
        for other in range(len(start)):
            free += tied[m, other] * (
                involved[other]["mover"] >= 0 and settler.low[other] < settler.high[other]
            )
        if involved[m]["mover"] < 0:
            low[j] = high[j] = start[m]
        elif free == 1:
            for end in (low, high):
                goal = copy(start)
                goal[m] = end[j]
                end[j] = _towards(settler, start, goal, len(start))[m]


@compiled
def _towards(settler: Settler, origin: np.ndarray, goal: np.ndarray, room: int) -> np.ndarray:
    """Move from `origin` as far towards `goal` as the rules allow, on ever finer ladders."""
    values, moved, reached, width = origin, copy(origin), 0.0, 1.0
    for _ in range(SETTLING_ROUNDS):
        width /= SETTLING_RUNGS
        for rung in range(SETTLING_RUNGS, 0, -1):
            share = reached + rung * width
            for m in range(len(origin)):
                column = settler.columns[settler.involved[m]["column"]]
                steps = (origin[m] + share * (goal[m] - origin[m])) * column["per_step"]
                steps = np.floor(steps) if goal[m] > origin[m] else np.ceil(steps)
                value = goal[m] if share >= 1 else steps * column["stride"] / column["resolution"]
                moved[m] = min(max(value, min(origin[m], goal[m])), max(origin[m], goal[m]))
            if keeps(settler, follow(settler, moved), room):
                values, reached = copy(moved), share
                break
        if reached >= 1:
            break
    return values


@compiled
def follow(settler: Settler, values: np.ndarray) -> np.ndarray:
    """Work out in place the formulas that read a changed column, and return `values`."""
    for p in range(len(settler.programs)):
        program = settler.programs[p]
        if program["output"] >= 0:
            value, touched = _value(settler, p, values)
            if program["stride"]:
                steps = np.floor(value * program["resolution"] / program["stride"] + 0.5)
                value = steps * program["stride"] / program["resolution"]
            values[program["output"]] = value if touched else settler.original[program["output"]]
    return values


@compiled
def keeps(settler: Settler, values: np.ndarray, room: int) -> bool:
    """Test the bounds, the rules, and the count of changes. A rule that no change touches may stay broken."""
    for m in range(len(values)):
        room -= values[m] != settler.original[m]
        if not settler.low[m] <= values[m] <= settler.high[m]:
            return False
    for p in range(len(settler.programs)):
        if settler.programs[p]["output"] < 0:
            value, touched = _value(settler, p, values)
            if touched and value == 0:
                return False
    return room >= 0


@compiled
def chain(settler: Settler, row: np.ndarray, gradient: np.ndarray) -> None:
    """Pass the `gradient` of each formula's column on to those that it reads, by finite differences."""
    values, involved = gathered(settler, row), settler.involved
    for p in range(len(settler.programs) - 1, -1, -1):
        output = settler.programs[p]["output"]
        if output >= 0:
            own = involved[output]["column"]
            slope, gradient[own] = gradient[own], 0.0
            here, _ = _value(settler, p, values)
            for m in range(len(values)):
                j = involved[m]["column"]
                nudged = copy(values)
                nudged[m] += NUDGE * settler.columns[j]["scale"]
                there, _ = _value(settler, p, nudged)
                rate = (there - here) / (nudged[m] - values[m])
                if np.isfinite(rate):
                    gradient[j] += slope * rate


@compiled
def _value(settler: Settler, p: int, values: np.ndarray) -> tuple[float, bool]:
    """Evaluate a program, and say whether any column that it reads has changed."""
    stack, size, touched = settler.stack, 0, False
    for step in range(settler.programs[p]["first"], settler.programs[p]["end"]):
        op, operand = settler.steps[step, 0], settler.steps[step, 1]
        if op == _NUMBER:
            stack[size] = operand
        elif op == _COLUMN:
            stack[size] = values[int(operand)]
            touched |= stack[size] != settler.original[int(operand)]
        else:
            size -= 2
            stack[size] = _applied(op, stack[size], stack[size + 1])
        size += 1
    return stack[0], touched


@compiled
def _applied(op: float, a: float, b: float) -> float:
    if op <= _DIVIDE:
        return a + b if op == _ADD else a - b if op == _SUBTRACT else a * b if op == _MULTIPLY else a / b
    if op <= _MAX:
        return np.power(a, b) if op == _POWER else np.minimum(a, b) if op == _MIN else np.maximum(a, b)
    true = a < b if op == _LESS else a <= b if op == _AT_MOST else a == b if op == _EQUAL else a != b
    return 1.0 if true else 0.0
