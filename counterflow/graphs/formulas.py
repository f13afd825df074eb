"""A profile's `formula` columns and `holds` rules, as arrays that the searches evaluate."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from itertools import combinations, islice, product
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.sparse.csgraph import shortest_path
from torch import Tensor

from counterflow.expressions import Op, parse
from counterflow.features import Feature, first_columns
from counterflow.graphs.matrices import Matrix, dense
from counterflow.graphs.steps import Grid
from counterflow.profile import Profile, Rule

_LEVELS = (0.0, 0.25, 0.5, 0.75, 1.0)
_MOST_PAIRS = 15
_OPERATIONS: Mapping[Op, Callable[[Tensor, Tensor], Tensor]] = {
    Op.ADD: torch.add,
    Op.SUBTRACT: torch.sub,
    Op.MULTIPLY: torch.mul,
    Op.DIVIDE: torch.div,
    Op.POWER: torch.pow,
    Op.MIN: torch.minimum,
    Op.MAX: torch.maximum,
    Op.LESS: torch.lt,
    Op.AT_MOST: torch.le,
    Op.EQUAL: torch.eq,
    Op.UNEQUAL: torch.ne,
}


class Program(NamedTuple):
    """One expression, over the M columns that any of a profile's expressions involve.

    Attributes:
        steps: Its instructions in postfix order, each with its number or its column.
        output: The column that a formula gives, or -1 for a rule.
        grid: What a formula's value is rounded to, if anything.
    """

    text: str
    steps: tuple[tuple[Op, float], ...]
    reads: list[int]
    output: int = -1
    grid: Grid | None = None

    def value(self, values: Tensor) -> Tensor:
        """Evaluate it, without rounding: (…, M) → (…)."""
        stack: list[Tensor] = []
        for op, operand in self.steps:
            if op is Op.NUMBER:
                stack.append(values.new_full((), operand))
            elif op is Op.COLUMN:
                stack.append(values[..., int(operand)])
            else:
                stack[-2:] = [_OPERATIONS[op](*stack[-2:]).to(values.dtype)]
        return stack[0]

    def rounded(self, values: Tensor) -> Tensor:
        value = self.value(values)
        if self.grid is None:
            return value
        stride, resolution = self.grid
        return (value * resolution / stride + 0.5).floor() * stride / resolution

    def touched(self, original: Tensor, values: Tensor) -> Tensor:
        """Test whether any column that it reads has changed: (…, M) → (…)."""
        return (values[..., self.reads] != original[..., self.reads]).any(-1)


@dataclass(frozen=True)
class Formulas:
    """A model's formulas and `holds` rules. They involve M of its columns.

    Attributes:
        names, columns: Those features, and their places in a row, (M,).
        formulas: Each comes after those whose results it reads.
        conditions: The `holds` rules.
        movers: The columns that a search may move, numbered in the order in which it does, (M,). A formula's
            own is -1. Flags that other rules join share a number, and move all at once or not at all.
        tied: Which columns are joined by expressions, however many lie between, (M, M).
        followers: How many formula columns a change to each column brings along, (M,).
        trials: Pairs of tied columns at fractions of their ranges, with NaN for the others, (T, M).
    """

    names: tuple[str, ...]
    columns: Tensor
    formulas: tuple[Program, ...]
    conditions: tuple[Program, ...]
    movers: Tensor
    tied: Tensor
    followers: Tensor
    trials: Tensor

    @classmethod
    def of(cls, profile: Profile, features: Sequence[Feature], rules: Sequence[Rule] = ()) -> Self | None:
        """Build them from a checked profile, if it has any. `rules` are the model's rules between flags."""
        texts = {name: profile.features[name].formula or "" for name in formula_order(profile)}
        holds = [rule.holds or "" for rule in profile.conditions]
        named = {name for text in (*texts.values(), *holds) for name in parse(text).columns} | texts.keys()
        if not named:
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
            return Program(text, steps, reads, place[name], Grid.of(step) if step else None)

        formulas, conditions = tuple(program(texts[name], name) for name in texts), tuple(map(program, holds))
        feeds, joined = np.zeros((2, len(own), len(own)), bool)
        for each in formulas:
            feeds[each.reads, each.output] = True
        for each in (*formulas, *conditions):
            joined[each.reads[0], each.reads] = True
        follows, tied = (
            np.isfinite(shortest_path(feeds)),
            np.isfinite(shortest_path(joined | feeds, directed=False)),
        )
        keys = [None if name in texts else name not in flags and name for name in place]
        order = list(dict.fromkeys(key for key in keys if key is not None))
        first = first_columns(features)
        return cls(
            tuple(place),
            torch.tensor([first[name] for name in place]),
            formulas,
            conditions,
            torch.tensor([-1 if key is None else order.index(key) for key in keys]),
            torch.from_numpy(tied),
            torch.from_numpy(follows.sum(1) - 1.0),
            torch.from_numpy(_trials([j for j, key in enumerate(keys) if key], tied)),
        )

    def to(self, device: torch.device) -> Self:
        moved = {name: part.to(device) for name, part in vars(self).items() if isinstance(part, Tensor)}
        return replace(self, **moved)  # type: ignore[arg-type]

    def completed(self, original: Tensor, rows: Tensor) -> Tensor:
        """Work out the formulas of whole `rows`, (…, D), that read a column changed from `original`."""
        values = self.following(original[..., self.columns], rows[..., self.columns])
        return rows.index_copy(-1, self.columns, values)

    def following(self, original: Tensor, values: Tensor) -> Tensor:
        """Do as `completed` does, on the involved columns alone, (…, M)."""
        values = values.clone()
        for each in self.formulas:
            kept = original[..., each.output]
            values[..., each.output] = each.rounded(values).where(each.touched(original, values), kept)
        return values

    def smooth(self, rows: Tensor) -> Tensor:
        """Work out every formula of `rows`, (…, D), without rounding, so that a gradient passes through."""
        for each in self.formulas:
            value = each.value(rows[..., self.columns]).unsqueeze(-1)
            rows = rows.index_copy(-1, self.columns[each.output, None], value)
        return rows

    def breaches(self, x: Matrix) -> Iterator[tuple[str, str, np.ndarray]]:
        """Yield for each formula and rule a feature, its wording, and which rows of `x` break it, (N,).

        A stored value may have been rounded, so it may miss its formula by a step, by 1% or by 0.005.
        """
        values = torch.from_numpy(dense(x[:, self.columns.numpy()]).astype(np.float64))
        for each in self.formulas:
            name, stored = self.names[each.output], values[:, each.output]
            step = each.grid.stride / each.grid.resolution if each.grid else 0.00501
            near = (each.value(values) - stored).abs() <= (stored.abs() / 100).clamp(min=step)
            yield name, f"{name} = {each.text}", ~near.numpy()
        for each in self.conditions:
            yield self.names[each.reads[0]], each.text, (each.value(values) == 0).numpy()


def formula_order(profile: Profile) -> list[str]:
    """List the features that have a formula, each after those that it reads. A circle raises `CycleError`."""
    reads = {name: parse(own.formula).columns for name, own in profile.features.items() if own.formula}
    return [name for name in TopologicalSorter(reads).static_order() if name in reads]


def worked_out(profile: Profile, features: Sequence[Feature], x: Matrix) -> dict[str, np.ndarray]:
    """Compute each formula's column for the rows `x`, from the others. It may be NaN or infinite."""
    if (formulas := Formulas.of(profile, features)) is None:
        return {}
    values = torch.from_numpy(dense(x[:, formulas.columns.numpy()]).astype(np.float64))
    values = formulas.following(torch.full_like(values, torch.nan), values)
    return {formulas.names[each.output]: values[:, each.output].numpy() for each in formulas.formulas}


def _trials(free: Sequence[int], tied: np.ndarray) -> np.ndarray:
    pairs = list(islice((pair for pair in combinations(free, 2) if tied[pair]), _MOST_PAIRS))
    table = np.full((len(pairs), len(_LEVELS) ** 2, len(tied)), np.nan)
    for rows, pair in zip(table, pairs, strict=True):
        rows[:, pair] = list(product(_LEVELS, repeat=2))
    return table.reshape(-1, len(tied))
