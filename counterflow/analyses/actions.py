"""A search for a few actions that get the most refused nodes to the target class, at the least effort.

The aim is that of Kavouras et al., "GLANCE: Global Actions in a Nutshell for Counterfactual Explainability".
An action is a set of moves. Single moves are tried on a sample, and their effects are added up to propose
ever larger actions. Each is tried on the sample, and the best three are then tried on every refused node.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, product
from typing import NamedTuple

import numpy as np
import torch

from counterflow.analyses.trials import Outcomes, Trials
from counterflow.audits import ActionChange
from counterflow.features import Feature, first_columns
from counterflow.graphs.columns import Columns
from counterflow.methods.search.feasible import FeasibleSet
from counterflow.render.terminal import Progress

MOST_ACTIONS = 3
_SAMPLE, _SLOW_SAMPLE = 500, 120
_MOST_WAYS = 40
_RANKS = np.array([0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95])
_MOST_RUNGS = 40
_PER_CHANGE = 0.25
"""The effort charged for each change that an action lists, so that actions stay short."""
_PER_EXTREME = 10.0
"""The extra effort charged for a number beyond `_RANKS`. By rank a tail is cheap, but not to people."""

Way = tuple[str, str | int]
"""A feature, with the category that an answer gave it, or 1 or -1 for up or down."""


class Move(NamedTuple):
    """One feature's new value or category. `extreme` marks a number beyond the quantiles in `_RANKS`."""

    feature: str
    after: float | str
    direction: str | None
    extreme: bool = False


class Found(NamedTuple):
    """A chosen action, with the indices of the refused nodes that it serves and their efforts."""

    changes: list[ActionChange]
    served: np.ndarray
    efforts: np.ndarray


def find_actions(
    trials: Trials, refused: np.ndarray, ways: Counter[Way], max_changes: int, progress: Progress
) -> list[Found]:
    """Find up to `MOST_ACTIONS` actions for the `refused` nodes. `ways` counts their own answers' changes."""
    size = _SAMPLE if trials.cheap else _SLOW_SAMPLE
    sample = np.sort(np.random.default_rng(0).permutation(refused)[:size])
    if not ways:
        return []
    feasible = trials.feasible(sample)
    tried_ways = dict.fromkeys(chain((way for way, _ in ways.most_common()), _open_ways(feasible)))
    moves = list(
        _moves(feasible, [way for way in tried_ways if way[0] not in trials.worked_out][:_MOST_WAYS])
    )
    plans = Plans(trials.columns)
    single = trials.run(
        sample, [plans.of([]), *(plans.of([m]) for m in moves)], partial(progress, "Trying moves")
    )
    pool: list[tuple[Move, ...]] = []
    costs, left = np.empty((len(sample), 0)), np.ones(len(sample), bool)
    for turn in range(1, MOST_ACTIONS + 1):
        ladders = (
            _ladder(moves, single, left, max_changes, *style) for style in product((1, 0), (False, True))
        )
        if fresh := [rung for rung in dict.fromkeys(chain(*ladders)) if rung not in pool]:
            told = partial(progress, f"Trying actions, round {turn}")
            tried = trials.run(sample, list(map(plans.of, fresh)), told)
            listed = list(map(_burden, fresh))
            costs = np.hstack([costs, np.where(tried.served, tried.effort + listed, np.inf)])
            pool += fresh
        left[:] = np.isinf(costs[:, _best(costs, turn)]).all(1)
        if not fresh or not left.any():
            break
    chosen = [pool[place] for place in _best(costs, MOST_ACTIONS)]
    if not chosen:
        return []
    checked = trials.run(refused, list(map(plans.of, chosen)), partial(progress, "Checking actions"))
    order = np.argsort(checked.effort.mean(0) + list(map(_burden, chosen)), kind="stable")
    found, waiting = [], np.ones(len(refused), bool)
    for place in order:
        if (served := np.flatnonzero(waiting & checked.served[:, place])).size:
            found.append(Found(plans.changes(chosen[place]), served, checked.effort[served, place]))
            waiting[served] = False
    return found


def _burden(moves: Sequence[Move]) -> float:
    return sum(_PER_CHANGE + _PER_EXTREME * move.extreme for move in moves)


def _open_ways(feasible: FeasibleSet) -> Iterator[Way]:
    """Yield every way that some node may move, words aside. Sparse answers show only the strongest ways."""
    features = feasible.columns.features
    up, down = (
        (a > b).any(0)[0].tolist()
        for a, b in ((feasible.high, feasible.start), (feasible.start, feasible.low))
    )
    for feature, first in zip(features, first_columns(features).values(), strict=True):
        if feature.categories:
            yield from ((feature.name, name) for at, name in enumerate(feature.categories, first) if up[at])
        elif not feature.word:
            yield from ((feature.name, way) for way, room in ((1, up), (-1, down)) if room[first])


def _moves(feasible: FeasibleSet, ways: Sequence[Way]) -> Iterator[Move]:
    """Yield the moves for each way: several quantiles and the bound for a number, and one move otherwise."""
    columns = feasible.columns
    first, by_name = first_columns(columns.features), {feature.name: feature for feature in columns.features}
    ranked = columns.ranks.columns.tolist()
    for name, way in ways:
        if isinstance(way, str):
            yield Move(name, way, None)
            continue
        column = first[name]
        low, high = feasible.low[:, 0, column].min(), feasible.high[:, 0, column].max()
        end, direction = (high, "up") if way > 0 else (low, "down")
        levels = []
        if by_name[name].gradual:
            knots, ranks = (table[ranked.index(column)] for table in columns.ranks[1:])
            steps = (torch.from_numpy(np.interp(_RANKS, ranks, knots)) * columns.per_step[column]).round()
            on_grid = steps * columns.stride[column] / columns.resolution[column]
            levels = on_grid.clamp(low, high).unique().tolist()
        elif by_name[name].word and way > 0:
            end = end.minimum(columns.scales.typical[column])
        yield from (Move(name, level + 0.0, direction) for level in levels)
        if end.item() not in levels:
            yield Move(name, end.item() + 0.0, direction, extreme=bool(levels))


def _ladder(
    moves: Sequence[Move], single: Outcomes, nodes: np.ndarray, max_changes: int, thrift: int, extremes: bool
) -> Iterator[tuple[Move, ...]]:
    """Yield ever larger actions for the masked `nodes`, assuming that the moves' effects add up.

    Each adds the move that brings the nodes nearest to the target: per unit of effort if `thrift` is 1, and
    at any effort if it is 0. A move replaces the action's earlier one of the same feature.
    """
    slack, effort = single.slack[nodes], single.effort[nodes].mean(0)
    # Column 0 is the outcome of no move, and stands for a feature that the action leaves alone.
    gains, efforts = slack - slack[:, :1], effort - effort[0] + _PER_CHANGE * (np.arange(len(effort)) > 0)
    standing, taken = slack[:, 0], dict[str, int]()
    barred = np.array([move.extreme and not extremes for move in moves])
    # The sum is only an estimate, so once it serves all nodes the ladder goes on, to as far again.
    for goal in (0.0, -standing.min()):
        for _ in range(_MOST_RUNGS):
            replaced = np.array([taken.get(move.feature, 0) for move in moves])
            after = standing[:, None] + gains[:, 1:] - gains[:, replaced]
            nearer = after.clip(max=goal).sum(0) - standing.clip(max=goal).sum()
            worth = nearer / (efforts[1:] - efforts[replaced]).clip(1e-3) ** thrift
            worth[barred | ((replaced == 0) & (len(taken) >= max_changes))] = 0
            if worth[best := int(worth.argmax())] <= 1e-6:
                break
            standing, taken[moves[best].feature] = after[:, best], best + 1
            yield tuple(moves[place - 1] for place in sorted(taken.values()))


def _best(costs: np.ndarray, count: int) -> list[int]:
    """Choose up to `count` columns that leave few rows at infinity, then give a low sum of row minima.

    This is a local search: each column is swapped in turn for the best one, until the sum stops falling.
    """
    if not (finite := np.isfinite(costs)).any():
        return []
    unserved = costs[finite].max() * len(costs) + 1
    costs, chosen, lowest = costs.clip(max=unserved), list[int](), np.inf
    while True:
        for _ in range(count):
            others = chosen[1:] if len(chosen) == count else chosen
            totals = np.minimum(costs, costs[:, others].min(1, keepdims=True, initial=unserved)).sum(0)
            chosen = [*others, int(totals.argmin())]
        if totals.min() >= lowest:
            return sorted(set(chosen))
        lowest = totals.min()


class Plans:
    """A converter from moves to plans, the (2, D) column bounds that `Trials` takes, and to reply changes."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._first = first_columns(columns.features)
        self._features = {feature.name: feature for feature in columns.features}

    def of(self, moves: Sequence[Move]) -> np.ndarray:
        plan = np.repeat([[-np.inf], [np.inf]], len(self._columns.owner), axis=1)
        for name, after, direction, _ in moves:
            first, categories = self._first[name], self._features[name].categories
            if isinstance(after, str):
                plan[:, first : first + len(categories)] = np.arange(len(categories)) == categories.index(
                    after
                )
            else:
                plan[int(direction == "down"), first] = after
        return plan

    def changes(self, moves: Sequence[Move]) -> list[ActionChange]:
        """Return the moves as a reply's changes, including the flips that the rules imply."""
        listed = {move.feature: move for move in moves}
        if (rules := self._columns.rules) is not None:
            names = [self._columns.features[owner].name for owner in self._columns.owner[rules.columns]]
            for move in (move for move in moves if move.feature in names):
                statement = int(move.after) * len(names) + names.index(move.feature)
                for value, flag in rules.follows[statement].view(2, -1).nonzero().tolist():
                    listed.setdefault(names[flag], Move(names[flag], float(value), "up" if value else "down"))
        return [
            ActionChange(
                feature=m.feature, kind=_kind(self._features[m.feature]), after=m.after, direction=m.direction
            )
            for m in listed.values()
        ]


def _kind(feature: Feature) -> str:
    if feature.categories:
        return "category"
    return "number" if feature.gradual else "word" if feature.word else "flag"
