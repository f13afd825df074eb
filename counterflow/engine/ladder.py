"""The ladder: searching again at rising margins, until an answer has the panel's support and little more.

The method sees only the served classifier, and the panel only says when to stop. A search that steered by
the twins would pick what they happen to overrate, and its survival would be too high.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

from counterflow.engine.panel import Panel
from counterflow.engine.request import Request
from counterflow.engine.result import Result
from counterflow.engine.verdict import margin_of, meets, votes_of
from counterflow.fast.layout import IMPOSSIBLE
from counterflow.methods.base import Explainer
from counterflow.methods.search.budget import Budget

_MOST_RUNGS = 9
_FIRST_SLOPE, _LEAST_SLOPE, _MOST_SLOPE = 0.7, 0.1, 2.0
"""The support that one logit of margin brings: a first guess, and the limits of what is measured."""
_NEAR_ENOUGH, _LEAST_STEP = 0.03, 0.01
"""The ladder ends within this share of the way that it has climbed, plus this many logits."""
_LEAST_SHARE = 0.15
"""A rung between two others keeps this share of their distance from each."""

Run = Callable[[Sequence[Request]], Sequence[Result]]


class _Rung(NamedTuple):
    margin: float
    support: float


def climb(
    requests: Sequence[Request], results: Sequence[Result], run: Run, panel: Panel, budget: Budget
) -> list[Result]:
    """Improve the reviewed `results` that lack support. Each round is one `run`, as a batch."""
    best = list(results)
    ladders = {
        place: _ladder(request, result)
        for place, (request, result) in enumerate(zip(requests, results, strict=True))
        if result.support < 0 and request.goal.searched and _convinces(request, result)
    }
    asked = {place: next(ladder)[0] for place, ladder in ladders.items()}
    while (going := {p: each for p, each in asked.items() if each}) and not budget.out_of_time():
        # Each keeps its first `start`, or a subject that has the target would seem to need no change.
        found = [
            result._replace(start=results[place].start, minimal=False)
            for place, result in zip(going, run(list(going.values())), strict=True)
        ]
        for place, result in zip(going, panel.review([requests[p] for p in going], found), strict=True):
            asked[place], chosen = ladders[place].send(result)
            best[place] = chosen._replace(passes=best[place].passes + result.passes)
    return best


def _convinces(request: Request, result: Result) -> bool:
    """Test whether a result would be valid but for its support."""
    return result.start != IMPOSSIBLE and bool(meets(request.goal, result.logits, result.target))


def _ladder(request: Request, first: Result) -> Generator[tuple[Request | None, Result], Result, None]:
    """Yield the next request to run, or None at the end, with the best result so far. It is sent results."""

    def margin(result: Result) -> float:
        return float(margin_of(votes_of(request.goal.readout, result.logits), first.target))

    best, low, slope = first, _Rung(margin(first), first.support), _FIRST_SLOPE
    high: _Rung | None = None
    for _ in range(_MOST_RUNGS):
        near = _LEAST_STEP + _NEAR_ENOUGH * ((high or low).margin - margin(first))
        if high is None:
            wanted = low.margin + (near / 2 - low.support) / slope
        elif min(high.support, high.margin - low.margin) <= near:
            break
        else:
            share = (near / 2 - low.support) / (high.support - low.support)
            wanted = low.margin + (high.margin - low.margin) * min(max(share, _LEAST_SHARE), 1 - _LEAST_SHARE)
        goal = request.goal._replace(target=first.target, min_margin=wanted)
        result = yield replace(request, goal=goal), best
        best, reached = better(request, best, result), margin(result)
        if result.verdict(request.goal).valid:
            high = _Rung(min(wanted, reached), result.support)
        elif high is None and not result.met:
            break  # The method can go no further.
        else:
            gain = (result.support - low.support) / max(reached - low.margin, _LEAST_STEP)
            slope = min(max(gain, _LEAST_SLOPE), _MOST_SLOPE)
            low = _Rung(max(wanted, reached), min(result.support, -_LEAST_STEP))
    yield None, best


def better(request: Request, one: Result, other: Result) -> Result:
    """Choose the valid result that is smaller by the method's measure, or else the one nearer to valid."""

    def rank(result: Result) -> tuple[object, ...]:
        if result.verdict(request.goal).valid:
            size = len(result.features) + len(result.links)
            return 0, cast(Explainer, request.explainer).burden(size, result.effort)
        return 1, not _convinces(request, result), result.dissent, -(result.survival or 0), -result.support

    return min(one, other, key=rank)
