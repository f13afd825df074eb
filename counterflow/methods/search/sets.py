"""The search for the smallest set of edits: try each alone, then grow the best sets one by one.

Every set is judged on the really edited graph. What an edit does alone only decides which sets are tried.
"""

from itertools import combinations
from math import comb
from typing import NamedTuple

import numpy as np
from torch import Tensor

from counterflow.methods.search.link_problem import SetProblem
from counterflow.methods.search.objective import NARROW_MARGIN
from counterflow.support.interruption import OutOfTime

_FIRST_PART = 96
_EVERY_SET = 600
"""A size with no more sets than this is searched exhaustively, if that can prove an answer minimal."""
_BEAM = 8
_FEWEST_TRIES, _MOST_TRIES = 32, 64
"""In any other round, about as many sets are tried as there are edits."""
_SPARE = 8
"""How many times as many are looked at, where rules bar some."""
_PATIENCE = 3
"""Rounds without any gain after which the search gives up."""
_LEAST_GAIN = 1e-3
_SPEED_UP = 10
"""How many times the best gain so far the remaining rounds may be hoped to make."""
_DIGITS = 4
_NEAR_MISS = -1.1 * NARROW_MARGIN
"""A set with this much slack may meet the goal itself, if only by a tie, so no larger one is minimal."""


class Step(NamedTuple):
    """The best set that was found of one size. `minimal` says that every smaller set was tried."""

    chosen: np.ndarray
    slack: float
    minimal: bool


def best_step(steps: list[Step], ran_out: bool) -> Step:
    """Pick the set that went furthest. Where time `ran_out`, there is none to check a mere attempt."""
    best = max(steps, key=lambda step: step.slack)
    return best if best.slack >= 0 else (steps[0] if ran_out else best)._replace(minimal=False)


def grow_sets(problem: SetProblem, most: int) -> list[Step]:
    """Find the best set of edits of each size from 0. Only the last set may meet the goal."""
    steps = [Step(np.empty(0, np.int64), float(problem.slack(problem.start[None])[0]), True)]
    if steps[0].slack < 0 < most:
        try:
            _grow(problem, steps, min(most, len(problem.choices.keys)))
            if steps[-1].slack < 0 and not problem.retrained and (greedy := _greedy(problem, steps, most)):
                steps = greedy
            if steps[-1].slack >= 0:
                _prune(problem, steps)
        except OutOfTime:
            problem.budget.ran_out = True
    return steps


def _grow(problem: SetProblem, steps: list[Step], most: int) -> None:
    count, exhaustive = len(problem.choices.keys), True
    keys = problem.choices.keys
    sets, logits = np.empty((1, 0), np.int64), problem.start[None]
    effects, tries = logits[:0], min(max(count, _FEWEST_TRIES), _MOST_TRIES)
    every = _EVERY_SET if problem.choices.complete else tries
    for size in range(1, most + 1):
        all_missed = all(step.slack < _NEAR_MISS for step in steps[1:])
        minimal = size == 1 or (exhaustive and problem.choices.complete and all_missed)
        if exhaustive := exhaustive and (size == 1 or comb(count, size) <= every):
            sets = np.array(list(combinations(range(count), size)))
            sets = sets[np.diff(np.sort(keys[sets])).all(1)]  # No set edits one thing twice.
        else:
            sets, added, without = _extended(problem, keys, sets, logits, effects, tries)
        logits = problem.score(sets, first=_FIRST_PART if size == 1 else len(sets))
        if not len(logits):
            return
        slack = problem.slack(logits)
        steps.append(Step(sets[slack.argmax()], float(slack.max()), minimal))
        if (
            slack.max() >= 0
            or len(logits) < len(sets)
            or (not exhaustive and _hopeless(problem, steps, most))
        ):
            return
        if size == 1:
            effects = logits - problem.start
        elif not exhaustive:
            # An edit does something else once others are made. What it did in its best set now stands for it.
            order = np.argsort(-slack, kind="stable")
            order = order[np.isfinite(slack[order])]
            latest = order[np.unique(added[order], return_index=True)[1]]
            effects[added[latest]] = (logits - without)[latest]


def _greedy(problem: SetProblem, steps: list[Step], most: int) -> list[Step] | None:
    """Go on from the best single edit by trying every further one, and return the steps if that succeeds.

    In a user's model, as with attention, an edit may do nothing until others are made.
    """
    keys, steps = problem.choices.keys, steps[:2]
    if len(keys) > _MOST_TRIES and problem.choices.view.at_a_time < _FEWEST_TRIES:
        return None
    while 1 < len(steps) <= most and steps[-2].slack < steps[-1].slack < 0:
        chosen = steps[-1].chosen
        (free,) = np.isin(keys, keys[chosen], invert=True).nonzero()
        sets = np.column_stack([np.tile(chosen, (len(free), 1)), free])
        if not len(slack := problem.slack(problem.score(sets, first=len(sets)))):
            break
        steps.append(Step(sets[slack.argmax()], float(slack.max()), False))
    return steps if steps[-1].slack >= 0 else None


def _hopeless(problem: SetProblem, steps: list[Step], most: int) -> bool:
    """Test whether recent rounds gained nothing or, where rounds are slow, as at a hub, far too little."""
    slacks = [step.slack for step in steps if step.slack > -np.inf]
    if steps[-1].slack == -np.inf:
        return True
    if problem.choices.view.at_a_time < _FEWEST_TRIES:
        return max(slacks) + _SPEED_UP * np.diff(slacks).max() * (most + 1 - len(steps)) < 0
    return max(slacks[-_PATIENCE:]) < max(slacks[:-_PATIENCE], default=-np.inf) + _LEAST_GAIN


def _extended(
    problem: SetProblem, keys: np.ndarray, sets: np.ndarray, logits: Tensor, effects: Tensor, tries: int
) -> tuple[np.ndarray, np.ndarray, Tensor]:
    """Extend the best sets by those edits that would help most if effects simply added up.

    Returns the new sets, the edit that each has gained, and its logits without that edit.
    """
    beam = _best_distinct(problem.slack(logits), _BEAM)
    expected = problem.slack((logits[beam, None] + effects).flatten(0, 1)).reshape(len(beam), len(effects))
    expected[(keys[sets[beam], None] == keys).any(1)] = -np.inf
    if allowed := problem.choices.allowed:
        parent, edit = np.divmod(best := np.argsort(-expected.ravel())[: _SPARE * tries], len(effects))
        fitting = np.zeros(expected.size, bool)
        fitting[best] = allowed(np.column_stack([sets[beam[parent]], edit]))
        expected[~fitting.reshape(expected.shape)] = -np.inf
    parent, edit = np.divmod(_best_distinct(expected.ravel(), tries), len(effects))
    grown, first = np.unique(np.sort(np.column_stack([sets[beam[parent]], edit])), axis=0, return_index=True)
    return grown, edit[first], logits[beam[parent[first]]]


def _best_distinct(slack: np.ndarray, count: int) -> np.ndarray:
    """Pick the `count` highest distinct slacks. Equal ones mostly come from symmetric edits."""
    values, first = np.unique(-slack.round(_DIGITS), return_index=True)
    return first[np.isfinite(values)][:count]


def _prune(problem: SetProblem, steps: list[Step]) -> None:
    """Drop edits from the last step for as long as the goal holds without them."""
    while len(chosen := steps[-1].chosen) > 2 and not steps[-1].minimal:
        sets = np.array(list(combinations(chosen, len(chosen) - 1)))
        slack = problem.slack(problem.score(sets, first=len(sets)))
        if not (slack >= 0).any():
            return
        steps[-2:] = [Step(sets[slack.argmax()], float(slack.max()), steps[-2].minimal)]
