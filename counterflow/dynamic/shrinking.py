"""Cutting a difference down to a few edits that still change the oracle's mind."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from counterflow.dynamic.graphs import Indices, WeightedGraph
from counterflow.dynamic.oracles import Decide

MAX_ORACLE_CALLS = 500

Flips = Callable[[Indices], bool]


@dataclass
class Judge:
    """One query's use of the oracle. `deadline` is a `time.monotonic()` value."""

    decide: Decide
    deadline: float | None = None
    calls: int = 0
    late: bool = False

    def ask(self, graph: WeightedGraph) -> int:
        self.calls += 1
        return self.decide(graph)

    def available(self) -> bool:
        self.late = self.deadline is not None and time.monotonic() >= self.deadline
        return not self.late and self.calls < MAX_ORACLE_CALLS


def shrink(groups: list[Indices], flips: Flips, limit: int) -> Indices | None:
    """At most `limit` of the edits in `groups` for which `flips` is true, or None if none are found.

    Each group gets a turn in the lead. The search assumes that more edits keep a flip. Where they do not,
    the result may be longer, but it has still been checked.
    """
    best = None
    for lead, group in enumerate(groups):
        order = np.concatenate([group, *groups[:lead], *groups[lead + 1 :]])
        # Once there is an answer to beat, one call rules out most orders.
        if limit < 1 or (limit < len(order) and not flips(order[:limit])):
            continue
        if (prefix := shortest_prefix(order[:limit], flips)) is not None:
            best, limit = prefix, len(prefix) - 1
    return None if best is None else without_needless(best, flips, len(best))


def shortest_prefix(order: Indices, flips: Flips) -> Indices | None:
    """The first edits of `order` that flip, by doubling and then halving their number."""
    too_few, enough = 0, 1
    while not flips(order[:enough]):
        if enough == len(order):
            return None
        too_few, enough = enough, min(2 * enough, len(order))
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if flips(order[:middle]) else (middle, enough)
    return order[:enough]


def without_needless(edits: Indices, flips: Flips, limit: int) -> Indices:
    """Undo edits while the flip holds, in runs that double, until more than `limit` have had to stay."""
    # The prefix's last edit is the one that brought the flip about.
    end, run = len(edits) - 1, 1
    while end > 0 and len(edits) - end <= limit:
        start = max(end - run, 0)
        rest = np.concatenate([edits[:start], edits[end:]])
        if flips(rest):
            edits, end, run = rest, start, 2 * run
        else:
            end, run = (end, 1) if end - start > 1 else (start, 1)
    return edits
