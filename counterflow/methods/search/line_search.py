"""A line search for the shortest step along a path that meets the objective, in two batched passes.

A path maps steps, (B, K), to allowed rows, (B, K, D). A ladder is a fixed ascending list of steps, its rungs.
The first pass tries the ladder, and the second looks between the first rung to succeed and the one before.
"""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from counterflow.methods.search.problem import Attempt, SearchProblem
from counterflow.methods.tuning import OF_CROSSING, OF_UPPER_RUNG

Path = Callable[[Tensor], Tensor]


@cache
def _constant(values: tuple[float, ...], device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        return torch.tensor([values], dtype=torch.float64, device=device)


def line_search(problem: SearchProblem, path: Path, ladder: tuple[float, ...]) -> Attempt:
    """Find the first row on the path that meets the objective or, failing that, the one of most slack."""
    device = problem.feasible.start.device
    rungs = _constant(ladder, device)
    candidates = path(rungs)
    slack = problem.slack(candidates)
    upper = _first_to_meet(slack)
    if problem.budget.out_of_time():
        return Attempt.among(candidates, slack, upper)
    pair = torch.cat([(upper - 1).clamp_(min=0), upper], 1)
    (low, high), (short, past) = rungs.take(pair).chunk(2, 1), slack.gather(1, pair).chunk(2, 1)
    crossing = (short / (short - past).clamp_(max=-1e-30)).clamp_(0, 1)
    blend = _constant(OF_UPPER_RUNG, device).addcmul(crossing, _constant(OF_CROSSING, device))
    candidates = path(low.addcmul(high - low, blend))
    slack = problem.slack(candidates)
    return Attempt.among(candidates, slack, _first_to_meet(slack))


def _first_to_meet(slack: Tensor) -> Tensor:
    # Candidates that meet the objective tie at 0, and argmax returns the first of a tie.
    return slack.clamp(max=0).argmax(1, keepdim=True)


def doubling(most: int) -> tuple[float, ...]:
    """Return the ladder 0, 2, 4, 8, … up to `most`, for counts of edits."""
    return (0, *(2**power for power in range(1, (most - 1).bit_length())), most)


def prefixes(
    problem: SearchProblem,
    x: Tensor,
    edited: Tensor,
    worth: Tensor,
    most: int,
    priority: Tensor | None = None,
) -> Path:
    """Return the path whose step k copies the top k features of `edited` into `x`, by `priority`, (B, 1, F).

    The default priority is each edit's `worth` with its implied flips. `max_changes` keeps those worth most.
    """
    feasible = problem.feasible
    best, order = (feasible.with_consequences(worth, edited) if priority is None else priority).topk(most)
    places = torch.arange(most, dtype=worth.dtype, device=worth.device).expand_as(order)
    rank = torch.full_like(worth, torch.inf).scatter_(2, order, places.where(best > 0, torch.inf))
    rank = feasible.columns.repeat(rank)
    edited = feasible.affordable(x, edited, worth)
    return lambda counts: feasible.obeying(edited.where(rank < counts.unsqueeze(2), x))
