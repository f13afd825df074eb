"""A profile's `formula` columns and `holds` rules, as arrays that the searches evaluate."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from graphlib import TopologicalSorter
from itertools import combinations, islice, product
from operator import or_
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from counterflow.expressions import Op, parse
from counterflow.features import Feature, first_columns
from counterflow.graphs.matrices import Matrix, dense
from counterflow.graphs.steps import Grid
from counterflow.profile import Profile, Rule

_LEVELS = (0.0, 0.25, 0.5, 0.75, 1.0)
_MOST_PAIRS = 15
_OPERATIONS: Mapping[Op, np.ufunc] = {
    Op.ADD: np.add,
    Op.SUBTRACT: np.subtract,
    Op.MULTIPLY: np.multiply,
    Op.DIVIDE: np.divide,
    Op.POWER: np.power,
    Op.MIN: np.minimum,
    Op.MAX: np.maximum,
    Op.LESS: np.less,
    Op.AT_MOST: np.less_equal,
    Op.EQUAL: np.equal,
    Op.UNEQUAL: np.not_equal,
}


class Program(NamedTuple):
    """One expression, over the M columns that any of a profile's expressions involve.

    Attributes:
        steps: Its instructions in postfix order, each with its number or its column.
        output: The column that a formula gives, or -1 for a rule.
        grid: What a formula's value is rounded to, if anything.
        codes: The `missing` codes of a formula's inputs, each with its column.
    """

    text: str
    steps: tuple[tuple[Op, float], ...]
    reads: list[int]
    output: int = -1
    grid: Grid | None = None
    codes: tuple[tuple[int, float], ...] = ()

    def value(self, values: np.ndarray) -> np.ndarray:
        """Evaluate it, without rounding: (…, M) → (…). It may be NaN or infinite."""
        stack: list[np.ndarray] = []
        with np.errstate(all="ignore"):
            for op, operand in self.steps:
                if op is Op.NUMBER:
                    stack.append(np.array(operand))
                elif op is Op.COLUMN:
                    stack.append(values[..., int(operand)])
                else:
                    stack[-2:] = [np.asarray(_OPERATIONS[op](*stack[-2:]), np.float64)]
        return stack[0]

    def rounded(self, values: np.ndarray) -> np.ndarray:
        if self.grid is None:
            return self.value(values)
        stride, resolution = self.grid
        return np.floor(self.value(values) * resolution / stride + 0.5) * stride / resolution

    def reads_a_code(self, values: np.ndarray) -> np.ndarray:
        """Test whether an input holds a code, as only a user's own model's rows do: (…, M) → (…)."""
        found = (np.isclose(values[..., column], code, 1e-7, 0) for column, code in self.codes)
        return reduce(or_, found, np.False_)  # type: ignore[arg-type]

    def touched(self, original: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Test whether any column that it reads has changed: (…, M) → (…)."""
        return reduce(or_, (values[..., column] != original[..., column] for column in self.reads))


@dataclass(frozen=True)
class Formulas:
    """A model's formulas and `holds` rules. They involve M of its columns.

    Attributes:
        names, columns: Those features, and their places in a row, (M,).
        formulas: Each comes after those whose results it reads.
        conditions: The `holds` rules, and then, without a `text`, that no number becomes a `missing` code.
        movers: The columns that a search may move, numbered in the order in which it does, (M,). A formula's
            own is -1. Flags that other rules join share a number, and move all at once or not at all.
        tied: Which columns are joined by expressions, however many lie between, (M, M).
        followers: How many formula columns a change to each column brings along, (M,).
        trials: Pairs of tied columns at fractions of their ranges, with NaN for the others, (T, M).
    """

    names: tuple[str, ...]
    columns: np.ndarray
    formulas: tuple[Program, ...]
    conditions: tuple[Program, ...]
    movers: np.ndarray
    tied: np.ndarray
    followers: np.ndarray
    trials: np.ndarray

    @classmethod
    def of(cls, profile: Profile, features: Sequence[Feature], rules: Sequence[Rule] = ()) -> Self | None:
        """Build them from a checked profile, if it has any. `rules` are the model's rules between flags."""
        texts = {name: profile.features[name].formula or "" for name in formula_order(profile)}
        holds = [rule.holds or "" for rule in profile.conditions]
        named = {name for text in (*texts.values(), *holds) for name in parse(text).columns} | texts.keys()
        codes = [(f.name, code) for f in features if f.gradual for code in profile.of(f.name).missing]
        if not (named := named | {name for name, _ in codes}):
            return None
        flags = {name for rule in rules for name in rule.flags}
        flags = flags if flags & named else set()
        own = [feature for feature in features if feature.name in named | flags]
        place = {feature.name: j for j, feature in enumerate(own)}

        def program(text: str, name: str | None = None) -> Program:
            expression = parse(text)
            steps = tuple(
                (op, place[each] if isinstance(each, str) else each) for op, each in expression.steps
            )
            reads = [place[each] for each in expression.columns]
            if name is None:
                return Program(text, steps, reads)
            step = profile.of(name).step or float(own[place[name]].whole)
            coded = tuple((place[each], float(code)) for each, code in codes if each in expression.columns)
            return Program(text, steps, reads, place[name], Grid.of(step) if step else None, coded)

        formulas, conditions = tuple(program(texts[name], name) for name in texts), tuple(map(program, holds))
        conditions += tuple(
            Program(
                "", ((Op.COLUMN, place[name]), (Op.NUMBER, float(code)), (Op.UNEQUAL, 0.0)), [place[name]]
            )
            for name, code in codes
        )
        feeds, joined = np.zeros((2, len(own), len(own)), bool)
        for each in formulas:
            feeds[each.reads, each.output] = True
        for each in (*formulas, *conditions):
            joined[each.reads[0], each.reads] = True
        follows, tied = (
            np.isfinite(sparse.csgraph.shortest_path(feeds)),
            np.isfinite(sparse.csgraph.shortest_path(joined | feeds, directed=False)),
        )
        keys = [None if name in texts else name not in flags and name for name in place]
        order = list(dict.fromkeys(key for key in keys if key is not None))
        first = first_columns(features)
        return cls(
            tuple(place),
            np.array([first[name] for name in place]),
            formulas,
            conditions,
            np.array([-1 if key is None else order.index(key) for key in keys]),
            tied,
            follows.sum(1) - 1.0,
            _trials([j for j, key in enumerate(keys) if key], tied),
        )

    def gathered(self, rows: Tensor) -> np.ndarray:
        """Take the involved columns to the host, where so few values are handled quicker: (…, D) → (…, M)."""
        return rows.detach().index_select(-1, torch.as_tensor(self.columns, device=rows.device)).cpu().numpy()

    def scattered(self, rows: Tensor, values: np.ndarray) -> Tensor:
        """Return a copy of `rows`, (…, D), with these `values` of the involved columns."""
        columns, own = (torch.as_tensor(each, device=rows.device) for each in (self.columns, values))
        return rows.index_copy(-1, columns, own)

    def completed(self, original: Tensor, rows: Tensor) -> Tensor:
        """Work out the formulas of whole `rows`, (…, D), that read a changed column and no code."""
        return self.scattered(rows, self.following(self.gathered(original), self.gathered(rows)))

    def following(self, original: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Do as `completed` does, in place, on the involved columns alone, (…, M)."""
        for each in self.formulas:
            kept, due = (
                original[..., each.output],
                each.touched(original, values) & ~each.reads_a_code(values),
            )
            values[..., each.output] = np.where(due, each.rounded(values), kept)
        return values

    def blind(self, unknown: Collection[str]) -> set[str]:
        """Name the features whose change would lead to a formula with an `unknown` input or result."""
        found: set[str] = set()
        for each in reversed(self.formulas):
            reads, result = {self.names[place] for place in each.reads}, self.names[each.output]
            if result in found or not {result, *reads}.isdisjoint(unknown):
                found |= reads
        return found

    def breaches(self, x: Matrix) -> Iterator[tuple[str, str, np.ndarray]]:
        """Yield for each formula and rule a feature, its wording, and which rows of `x` break it, (N,).

        A stored value may have been rounded, so it may be off by under a step, or without one by 1% or 0.005.
        """
        values = dense(x[:, self.columns]).astype(np.float64)
        for each in self.formulas:
            name, stored = self.names[each.output], values[:, each.output]
            step = (
                each.grid.stride / each.grid.resolution
                if each.grid
                else (abs(stored) / 100).clip(min=0.00501)
            )
            yield name, f"{name} = {each.text}", ~(abs(each.value(values) - stored) < step)
        for each in self.conditions:
            if each.text:
                yield self.names[each.reads[0]], each.text, each.value(values) == 0


def formula_order(profile: Profile) -> list[str]:
    """List the features that have a formula, each after those that it reads. A circle raises `CycleError`."""
    reads = {name: parse(own.formula).columns for name, own in profile.features.items() if own.formula}
    return [name for name in TopologicalSorter(reads).static_order() if name in reads]


def worked_out(profile: Profile, features: Sequence[Feature], x: Matrix) -> dict[str, np.ndarray]:
    """Compute each formula's column for the rows `x`, from the others. It may be NaN or infinite."""
    if (formulas := Formulas.of(profile, features)) is None:
        return {}
    values = dense(x[:, formulas.columns]).astype(np.float64)
    formulas.following(np.full_like(values, np.nan), values)
    return {formulas.names[each.output]: values[:, each.output] for each in formulas.formulas}


def _trials(free: Sequence[int], tied: np.ndarray) -> np.ndarray:
    pairs = list(islice((pair for pair in combinations(free, 2) if tied[pair]), _MOST_PAIRS))
    table = np.full((len(pairs), len(_LEVELS) ** 2, len(tied)), np.nan)
    for rows, pair in zip(table, pairs, strict=True):
        rows[:, pair] = list(product(_LEVELS, repeat=2))
    return table.reshape(-1, len(tied))
