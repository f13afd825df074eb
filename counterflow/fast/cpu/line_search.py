"""A line search for the shortest step that meets the objective: on a ladder, and then between two rungs.

PyTorch tries all of a ladder as one batch. Here its rungs are tried in order, up to the first that is enough.
"""

import numpy as np

from counterflow.fast.cpu.feasible import affordable, project, taking, with_consequences
from counterflow.fast.cpu.jit import compiled, struct, variable
from counterflow.fast.cpu.problem import Attempt, SearchProblem, out_of_time, tried
from counterflow.fast.cpu.ranking import Ranking, ranking_of, top
from counterflow.fast.cpu.vectors import doubles
from counterflow.methods.tuning import OF_CROSSING, OF_UPPER_RUNG

_OF_CROSSING, _OF_UPPER_RUNG = np.array(OF_CROSSING), np.array(OF_UPPER_RUNG)


@struct
class Path:
    """A path from `origin`: `straight` along `towards`, or else copying its features in `ranking` order."""

    origin: np.ndarray
    towards: np.ndarray
    ranking: Ranking
    straight: bool


@compiled
def along(problem: SearchProblem, origin: np.ndarray, direction: np.ndarray, ladder: np.ndarray) -> Attempt:
    """Find the first allowed row along origin + step · direction that meets the objective, or the closest."""
    return _line_search(problem, Path(origin, direction, ranking_of(ladder[:0], 0.0), True), ladder)


@compiled
def by_prefixes(
    problem: SearchProblem, x: np.ndarray, edited: np.ndarray, worth: np.ndarray, most: int
) -> Attempt:
    """Line-search on how many features of `edited`, up to `most`, to copy into `x`, highest `worth` first."""
    most = min(most, len(worth))
    ladder, rungs = doubles(variable(64)), 1
    ladder[0] = 0
    while 1 << rungs < most:
        ladder[rungs] = 1 << rungs
        rungs += 1
    ladder[rungs] = most
    ranking = ranking_of(with_consequences(problem.feasible, worth, edited), 0.0)
    path = Path(x, affordable(problem.feasible, x, edited, worth), ranking, False)
    return _line_search(problem, path, ladder[: rungs + 1])


@compiled
def _line_search(problem: SearchProblem, path: Path, ladder: np.ndarray) -> Attempt:
    attempt, upper, short = _first_to_meet(problem, path, ladder)
    if out_of_time(problem):
        return attempt
    low, high = ladder[max(upper - 1, 0)], ladder[upper]
    crossing = min(max(short / min(short - attempt.slack, -1e-30), 0.0), 1.0)
    steps = doubles(len(_OF_CROSSING))
    for k in range(len(steps)):
        steps[k] = low + (high - low) * (_OF_UPPER_RUNG[k] + crossing * _OF_CROSSING[k])
    return _first_to_meet(problem, path, steps)[0]


@compiled
def _first_to_meet(problem: SearchProblem, path: Path, steps: np.ndarray) -> tuple[Attempt, int, float]:
    """Return the first attempt to meet the objective (or the closest), its index and the previous slack."""
    problem.passes += 1
    best = attempt = Attempt(path.origin, -np.inf)
    place, before, last_step = 0, -np.inf, -1.0
    for k in range(len(steps)):
        step = steps[k] if path.straight else min(np.ceil(steps[k]), len(path.ranking.order))
        if step == last_step:
            continue
        if path.straight:
            row = project(problem.feasible, path.origin, path.towards, step)
        else:
            row = taking(problem.feasible, path.origin, path.towards, top(path.ranking, int(step)))
        previous, attempt, last_step = attempt, tried(problem, row), step
        if k == 0 or attempt.slack > best.slack:
            best, place, before = attempt, k, previous.slack if k else attempt.slack
        if attempt.slack >= 0:
            break
    return best, place, before
