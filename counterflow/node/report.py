"""Results in the user's terms, and the verdict on them."""

import math
from bisect import bisect_right
from typing import Any, NamedTuple

import numpy as np

from counterflow.answers import Change
from counterflow.explain.goal import TOLERANCE
from counterflow.explain.solver import Result
from counterflow.node.cases import Case
from counterflow.node.trained import Trained
from counterflow.node.vocabulary import Vocabulary


class Verdict(NamedTuple):
    """`already` means valid as it stands. `w_achieved` is at most the `w` that was asked for."""

    valid: bool
    already: bool
    w_achieved: float


def probabilities(logits: list[float]) -> list[float]:
    top = max(logits)
    weights = [math.exp(logit - top) for logit in logits]
    total = sum(weights)
    return [weight / total for weight in weights]


def judge(case: Case, result: Result) -> Verdict:
    """Decide on the logits of the finished row alone, whatever the search believed."""
    before, after, target = result.original_logits.tolist(), result.logits.tolist(), result.target

    def likely_enough(logits: list[float]) -> bool:
        return not case.min_probability or probabilities(logits)[target] >= case.min_probability

    must_move = case.bounds is not None and case.bounds.exclude(result.original).any()
    if before.index(max(before)) == target and likely_enough(before) and not must_move:
        return Verdict(valid=True, already=True, w_achieved=case.w)
    deficit, margin = -_margin(before, target), _margin(after, target)
    valid = margin > TOLERANCE and likely_enough(after)
    if valid and (result.slack >= -TOLERANCE or deficit <= 0):
        return Verdict(valid, already=False, w_achieved=case.w)
    return Verdict(
        valid, already=False, w_achieved=min(max(1 + margin / deficit, 0), case.w) if deficit > 0 else 0
    )


def _margin(logits: list[float], target: int) -> float:
    return logits[target] - max(logits[:target] + logits[target + 1 :])


def _delta(before: float | str, after: float | str) -> float | None:
    return None if isinstance(before, str) or isinstance(after, str) else after - before


class Reporter:
    def __init__(self, trained: Trained, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._names = np.array([feature.name for feature in vocabulary.features], dtype=object)
        self._categorical = any(feature.categories for feature in vocabulary.features)
        self._densities = trained.statistics.densities.tolist()

    def prediction(self, logits: list[float]) -> dict[str, Any]:
        classes = self._vocabulary.classes
        return {
            "predicted_class": classes[logits.index(max(logits))],
            "probabilities": dict(zip(classes, probabilities(logits), strict=True)),
        }

    def changed(self, result: Result) -> np.ndarray:
        """The features that a result changes, most influential first."""
        differ, influence = result.x != result.original, result.influence
        if self._categorical:
            differ, influence = (
                np.add.reduceat(part, self._vocabulary.first) for part in (differ, influence)
            )
        (changed,) = differ.nonzero()
        return changed[(-influence[changed]).argsort(kind="stable")]

    def alternative(self, result: Result) -> dict[str, Any]:
        """The fields of an `Alternative`."""
        changes = self._changes(result)
        sizes = [1.0 if change.delta is None else abs(change.delta) for change in changes]
        densities = self._densities[result.target]
        return {
            "changes": changes,
            "counterfactual": self.prediction(result.logits.tolist()),
            "summary": {
                "changed": len(changes),
                "l1": sum(sizes),
                "l2": math.hypot(*sizes),
                "plausibility": bisect_right(densities, result.log_density) / len(densities),
            },
        }

    def _changes(self, result: Result) -> list[Change]:
        changed, rows = self.changed(result), (result.original, result.x)
        if self._categorical:
            before, after = ([self._vocabulary.value(row, index) for index in changed] for row in rows)
            deltas = list(map(_delta, before, after))
        else:
            before, after, deltas = (row.take(changed).tolist() for row in (*rows, rows[1] - rows[0]))
        return list(map(Change, self._names.take(changed).tolist(), before, after, deltas))
