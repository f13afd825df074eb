"""The search over *moves*, by which methods explain pairs and graphs, and change other nodes' features.

It grows the smallest set of moves, tries again on fewer nodes, and then pulls numbers back from their bounds.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from counterflow.graphs.edit import Edit, LinkEdits
from counterflow.methods.search.budget import Budget
from counterflow.methods.search.link_problem import Choices, SetProblem
from counterflow.methods.search.moves import FeatureMoves, Moves, OpenNodes, feature_keys
from counterflow.methods.search.objective import Objective
from counterflow.methods.search.sets import best_step, grow_sets
from counterflow.models.base import LinkView, RowEdits
from counterflow.support.interruption import OutOfTime

_ALL_MOVES, _BEST_MOVES = 1_024, 128
"""Up to the first number of feature moves are all tried. Of more, the gradient picks the second number."""
_LONE_NODES = 3
"""How many nodes are each tried alone, when an answer has touched several."""
_PROMISING = 0.8
"""Fewer nodes are tried if their moves are estimated to gain this share of what the answer's did."""
_RUNGS, _ROUNDS = 16, 3


class Plan(NamedTuple):
    """A search's edits: a set of its link edits, and any rows, as variant 0."""

    links: np.ndarray
    rows: RowEdits | None
    slack: float
    minimal: bool = False


@dataclass(frozen=True)
class MoveProblem:
    """One subject to take to its goal by moves.

    Attributes:
        start, most, retrained: As in a `SetProblem`.
        complete: `links` and `open` hold all that the constraints allow.
        barred: The sorted keys of the features that must stay as they are.
        stepwise: As a `View` has it.
        fewest_nodes: An answer that touches fewer nodes is better than one with fewer edits.
        keeps_shape: Masks the sets of link edits that, with their rows, keep a whole graph's shape.
        possible: The user's own test of an edit.
    """

    objective: Objective
    start: Tensor
    most: int
    budget: Budget
    view: LinkView
    links: LinkEdits
    open: OpenNodes
    complete: bool
    barred: np.ndarray
    retrained: bool
    differentiable: bool
    stepwise: Mapping[int, Sequence[float]]
    fewest_nodes: bool
    keeps_shape: Callable[[np.ndarray, RowEdits | None], np.ndarray] | None
    possible: Callable[[Edit], bool] | None

    def edit(self, links: np.ndarray, rows: RowEdits | None) -> Edit:
        changed = {} if rows is None else dict(zip(rows.node.tolist(), rows.x.numpy(), strict=True))
        return Edit(changed, self.links[links[links >= 0]])

    def allowed(self, links: np.ndarray, rows: RowEdits | None) -> np.ndarray:
        """Mask the variants that are within the limits, and keep any shape."""
        fitting = np.ones(len(links), bool) if self.keeps_shape is None else self.keeps_shape(links, rows)
        if rows is not None:
            fitting &= self.open.counts(rows, len(links)) + (links >= 0).sum(1) <= self.most
        return fitting

    def slack(self, links: np.ndarray, rows: RowEdits) -> np.ndarray:
        """Score variants a part at a time, and return their slacks, with -inf for NaN."""
        parts = np.array_split(np.arange(len(links)), -(-len(links) // self.view.at_a_time))
        self.budget.passes += len(parts)
        logits = torch.cat([self.view.logits(links[part], rows.of(part)) for part in parts])
        return self.objective.slack(logits[None])[0].nan_to_num(-torch.inf, neginf=-torch.inf).numpy()


def search_moves(problem: MoveProblem) -> Plan:
    """Find few moves that meet the goal, or else the best attempt."""
    plan = _search(problem)
    if plan.slack >= 0 or problem.open.columns.gradual is None or not (near := problem.objective.near_end()):
        return plan
    # A number at its bound may overshoot a range, and so be of use only once it is pulled back.
    if (other := _search(replace(problem, objective=near))).rows is not None:
        with suppress(OutOfTime):
            slack = float(problem.slack(other.links[None], other.rows)[0])
            plan = max(plan, other._replace(slack=slack, minimal=False), key=lambda each: each.slack)
    return plan


def _search(problem: MoveProblem) -> Plan:
    moves = problem.open.moves(problem.stepwise)
    moves = moves.some(~np.isin(problem.open.keys(moves), problem.barred))
    spares_nodes = problem.fewest_nodes and len(problem.open.nodes) > 1
    ranked = len(moves.places) > _ALL_MOVES or (spares_nodes and len(moves.places))
    if ranked:
        moves, worth = _ranked(problem, moves)
    plan = _grow(problem, moves, every=not ranked)
    if plan.slack >= 0 and plan.rows is not None:
        try:
            for places in _fewer_nodes(problem, plan.rows, moves, worth) if spares_nodes else ():
                if (
                    other := _grow(problem, moves.some(np.isin(moves.places, places)), every=False)
                ).slack >= 0:
                    plan = other
                    break
            plan = _shrunk(problem, plan)
        except OutOfTime:
            problem.budget.ran_out = True
    return plan


class _MovesView(LinkView):
    def __init__(self, view: LinkView, moves: Moves) -> None:
        self._view, self._moves, self.at_a_time = view, moves, view.at_a_time

    def logits(self, sets: np.ndarray, rows: RowEdits | None = None) -> Tensor:
        return self._view.logits(*self._moves.split(sets))


def _grow(problem: MoveProblem, features: FeatureMoves, *, every: bool) -> Plan:
    """Grow a set of the link edits and `features`: of all of those if `every`, and else of the first."""
    most = _BEST_MOVES if problem.differentiable else _ALL_MOVES
    moves = Moves(
        problem.links,
        problem.open,
        features if every else features.some(np.arange(len(features.places))[:most]),
    )
    columns, test = problem.open.columns, problem.possible
    # Of a number only a few values are tried, and a word with a weight is only added or dropped.
    discrete = (
        all(f.kind in ("binary", "categorical") for f in columns.features) and not problem.open.has_rules
    )
    ruled = problem.keeps_shape is not None or (problem.open.has_rules and len(features.places) > 0)

    def possible(chosen: np.ndarray) -> bool:
        links, rows = moves.split(chosen[None])
        return test is None or test(problem.edit(links[0], rows))

    choices = Choices(
        moves.keys,
        problem.complete and problem.view.exact and every and (discrete or not len(problem.open.nodes)),
        _MovesView(problem.view, moves),
        (lambda sets: problem.allowed(*moves.split(sets))) if ruled else None,
        test and possible,
    )
    growing = SetProblem(
        problem.objective, problem.start, problem.most, problem.budget, lambda: choices, problem.retrained
    )
    step = best_step(grow_sets(growing, problem.most), problem.budget.ran_out)
    links, rows = moves.split(step.chosen[None])
    return Plan(links[0], rows, step.slack, step.minimal and choices.complete)


def _ranked(problem: MoveProblem, moves: FeatureMoves) -> tuple[FeatureMoves, np.ndarray]:
    """Sort the moves by what each is estimated to gain, and return them with those gains."""
    nodes, x = problem.open.nodes, problem.open.x[:, 0]
    if problem.differentiable:
        problem.budget.passes += 1
        with torch.enable_grad():
            rows = RowEdits(np.zeros(len(nodes), np.int64), nodes, x.clone().requires_grad_())
            odds = problem.objective.odds(problem.view.logits(np.empty((1, 0), np.int64), rows)[None]).sum()
            (gradient,) = (
                torch.autograd.grad(odds, rows.x, materialize_grads=True) if odds.requires_grad else (0 * x,)
            )
        slopes, left = gradient.nan_to_num().numpy(), problem.open.left(moves)
        worth = slopes[moves.places, moves.columns] * moves.values - (slopes * x.numpy())[moves.places, left]
        # The gradient says nothing of a code, so its moves go first.
        worth[np.isin(moves.columns, list(problem.stepwise))] = np.abs(worth).max()
    else:
        moves = moves.some(np.random.default_rng(0).permutation(len(moves.places))[:_ALL_MOVES])
        singles = Moves(problem.links[:0], problem.open, moves).split(np.arange(len(moves.places))[:, None])
        worth = problem.slack(singles[0], cast(RowEdits, singles[1])) - float(
            problem.objective.slack(problem.start[None, None])
        )
    order = np.argsort(-worth, kind="stable")
    return moves.some(order), worth[order]


def _fewer_nodes(
    problem: MoveProblem, rows: RowEdits, moves: FeatureMoves, worth: np.ndarray
) -> Iterator[list[int]]:
    """Yield promising sets of fewer nodes than `rows` has, the smallest first."""
    opened = problem.open
    best = np.sort(np.unique(keys := opened.keys(moves), return_index=True)[1])
    places, gains = moves.places[best], worth[best].clip(0)
    row, feature = opened.columns.differ(rows.x, opened.before(rows)).numpy().nonzero()
    enough = (
        _PROMISING * gains[np.isin(keys[best], feature_keys(rows.node[row], feature, opened.columns))].sum()
    )
    order = places.argsort(kind="stable")
    own = [
        each[: problem.most]
        for each in np.split(gains[order], places[order].searchsorted(np.arange(1, len(opened.nodes))))
    ]

    chosen, taken = list[int](), gains[:0]
    for size in range(1, len(rows.node)):
        totals = np.array([np.sort(np.append(taken, each))[::-1][: problem.most].sum() for each in own])
        totals[chosen] = -np.inf
        ranking = np.argsort(-totals, kind="stable").tolist()
        for place in ranking[: _LONE_NODES if size == 1 else 1]:
            if totals[place] >= enough and not problem.budget.out_of_time():
                yield [*chosen, place]
        chosen, taken = [*chosen, ranking[0]], np.append(taken, own[ranking[0]])


def _shrunk(problem: MoveProblem, plan: Plan) -> Plan:
    """Pull the numbers back from their bounds together, to where the goal is just met."""
    opened, rows, gradual = problem.open, plan.rows, problem.open.columns.gradual
    if rows is None or gradual is None:
        return plan
    gradual, end = (
        gradual.index_fill(0, torch.tensor(list(problem.stepwise), dtype=torch.int64), False),
        rows.x.unsqueeze(1),
    )
    feasible, (low, high) = opened.feasible(opened.nodes.searchsorted(rows.node)), (0.0, 1.0)
    for _ in range(_ROUNDS if ((end != feasible.start) & gradual).any() else 0):
        if problem.budget.out_of_time():
            break
        shares = torch.linspace(low, high, _RUNGS + 1, dtype=torch.float64)
        x = feasible.project(feasible.start.lerp(end, shares[1:-1, None])).where(gradual, end).transpose(0, 1)
        variants, links = np.arange(len(x)), np.tile(plan.links, (len(x), 1))
        tried = opened.settled(
            RowEdits(variants.repeat(len(end)), np.tile(rows.node, len(x)), x.flatten(0, 1))
        )
        slack, first = problem.slack(links, tried), len(x)
        for rung in np.flatnonzero((slack >= 0) & problem.allowed(links, tried)).tolist():
            nearer = tried.of(variants[[rung]])
            if problem.possible is None or problem.possible(problem.edit(plan.links, nearer)):
                plan, first = plan._replace(rows=nearer, slack=float(slack[rung])), rung
                break
        low, high = shares[first : first + 2].tolist()
    return plan


def by_influence(problem: MoveProblem, plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    """List the rows and features that a plan changes, those first without which it would lose most."""
    if (rows := plan.rows) is None:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    columns, before = problem.open.columns, problem.open.before(rows)
    row, feature = columns.differ(rows.x, before).numpy().nonzero()
    if len(row) > 1 and not problem.budget.out_of_time():
        x = rows.x.repeat(len(row), 1, 1)
        undone = columns.owner == torch.from_numpy(feature)[:, None]
        x[np.arange(len(row)), row] = before[row].where(undone, rows.x[row])
        tried = RowEdits(
            np.arange(len(row)).repeat(len(before)), np.tile(rows.node, len(row)), x.flatten(0, 1)
        )
        with suppress(OutOfTime):
            order = problem.slack(np.tile(plan.links, (len(row), 1)), tried).argsort(kind="stable")
            return row[order], feature[order]
    return row, feature
