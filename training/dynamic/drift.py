"""What a new snapshot changes: how far the data has moved, and which earlier answers no longer hold."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from counterflow.dynamic.queries import DEFAULT_PULLING_FACTOR
from counterflow.dynamic.search import QueriedGraph, retrieve
from counterflow.dynamic.state import State
from counterflow.dynamic.vgae import Assessment


@dataclass(frozen=True)
class Drift:
    """How far one snapshot has drifted. Classes are the model's own, and shares run from 0 to 1.

    Attributes:
        used: How many of the snapshot's graphs the update trained on.
        unfamiliar: The share that the model, before the update, found less likely than 95% of the previous
            snapshot. It is about 0.05 where nothing drifts.
        reclassified: The share whose class the update changed.
        second_class: The share in the second class after the update; `second_class_before`, the previous
            snapshot's.
    """

    snapshot: str
    graphs: int
    used: int
    unfamiliar: float
    reclassified: float
    second_class_before: float
    second_class: float

    @classmethod
    def of(cls, name: str, used: int, previous: Assessment, stale: Assessment, fresh: Assessment) -> Self:
        """Compare the old model on the `previous` and the new snapshot (`stale`) with the updated model."""
        usual = np.quantile(previous.scores.max(axis=1), 0.05)
        return cls(
            snapshot=name,
            graphs=len(fresh.scores),
            used=used,
            unfamiliar=float((stale.scores.max(axis=1) < usual).mean()),
            reclassified=float((stale.classes != fresh.classes).mean()),
            second_class_before=float(previous.classes.mean()),
            second_class=float(fresh.classes.mean()),
        )


@dataclass(frozen=True)
class LapsedAnswer:
    """An answer that no longer holds. `cause` is 'data' if a graph changed, and else 'model'."""

    graph_id: str
    based_on: str
    cause: str


def lapsed_answers(old: State, new: State) -> tuple[int, list[LapsedAnswer]]:
    """Count `old`'s valid answers for its latest snapshot, and list those that `new` overturns.

    Answers are deterministic, so they are worked out again, with the default settings. Each graph is judged
    in its latest state: that in the new snapshot, if its id is there.
    """
    before, after = old.assessment.classes, new.assessment.classes
    first_new_row = len(old.records)
    arrivals = {record.id: row for row, record in enumerate(new.snapshots[-1].records, start=first_new_row)}
    checked, lapsed = 0, []
    for row in range(first_new_row - len(old.snapshots[-1].records), first_new_row):
        candidates, _ = retrieve(
            old, QueriedGraph.stored(old, row), 1 - before[row], 1, DEFAULT_PULLING_FACTOR
        )
        if not len(candidates) or before[candidates[0]] == before[row]:
            continue
        checked += 1
        pair = [row, int(candidates[0])]
        now = [arrivals.get(old.records[each].id, each) for each in pair]
        if (after[now] != before[pair]).any():
            cause = "model" if (after[pair] != before[pair]).any() else "data"
            lapsed.append(LapsedAnswer(old.graph_ids[row], old.graph_ids[pair[1]], cause))
    return checked, lapsed
