"""Each explanation method on a sample of held-out nodes."""

from itertools import compress
from statistics import fmean, median
from time import perf_counter
from typing import Any

import numpy as np

from counterflow.answers import Explanation
from counterflow.graphs.rules import broken
from counterflow.methods.registry import EXPLAINERS
from counterflow.render.terminal import Progress, no_progress
from training.evaluation.truth import Pairs, truth_metrics
from training.evaluation.under_test import ModelUnderTest


def methods_of(tested: ModelUnderTest) -> dict[str, dict[str, Any]]:
    """Name a report's rows, one for each method and classifier, with the request fields behind each."""
    rows: dict[str, dict[str, Any]] = {}
    for place, card in enumerate(tested.model.card().classifiers):
        for method in card.methods:
            name = f"{method}, {card.label}" if place else method
            rows[name] = fields = {"classifier": card.name, "method": method}
            rows |= {
                f"{name}, {variant}": fields | dict(more)
                for variant, more in EXPLAINERS[method].variants.items()
            }
    return rows


def judge_method(
    tested: ModelUnderTest, name: str, pairs: Pairs, w: float | None = None, progress: Progress = no_progress
) -> dict[str, Any]:
    """Measure one method, an answer at a time. Only `found` and the times count answers not found."""
    answers, times, fields = [], [], methods_of(tested)[name]
    for query in tested.queries(pairs, w=w, **fields):
        started = perf_counter()
        answers.append(tested.model.explain(query))
        times.append(1000 * (perf_counter() - started))
        progress(name, len(answers), len(pairs.nodes))
    classifier = fields["classifier"]
    other = next((each for each in tested.logits if each != classifier), None)
    found = tested.reach_target(answers, classifier) & [answer.valid for answer in answers]
    kept = Pairs(pairs.nodes[found], pairs.targets[found]), list(compress(answers, found))
    return {
        "w": answers[0].w,
        "found": float(found.mean()),
        **(_quality(tested, *kept, other) if found.any() else {}),
        "median_ms": median(times),
        "p95_ms": float(np.quantile(times, 0.95)),
    }


def _quality(
    tested: ModelUnderTest, pairs: Pairs, answers: list[Explanation], other: str | None
) -> dict[str, Any]:
    rows = tested.rows(pairs, answers)
    before, now = (broken(tested.parts.guidance.rules, tested.graph.features, each) for each in rows)
    survival = [answer.summary.survival for answer in answers if answer.summary.survival is not None]
    plausible = [answer.summary.plausibility for answer in answers if answer.summary.plausibility is not None]
    return {
        "edits": median(answer.summary.changed + answer.summary.links_changed for answer in answers),
        "l1": median(answer.summary.l1 for answer in answers),
        "plausibility": fmean(plausible) if plausible else None,
        "effort": median(answer.summary.effort or 0.0 for answer in answers),
        "survival": fmean(survival) if survival else None,
        "broken_rules": int(np.sum((now & ~before).any(1))),
        "transfer": None if other is None else float(tested.reach_target(answers, other).mean()),
        # The ground truth says how features should move, and nothing of links.
        **({} if EXPLAINERS[answers[0].method].edits_links else truth_metrics(tested.graph, pairs, *rows)),
    }
