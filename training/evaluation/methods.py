"""Each explanation method on a sample of held-out nodes."""

from itertools import compress
from statistics import fmean, median
from time import perf_counter
from typing import Any

import numpy as np

from counterflow.answers import Explanation
from counterflow.queries import Classifier
from training.evaluation.subject import Subject
from training.evaluation.truth import Pairs, truth_metrics
from training.fit.loop import Progress

METHODS: dict[str, dict[str, Any]] = {
    "ecinn": {"classifier": "flow", "method": "ecinn"},
    "ecinn, no focus": {"classifier": "flow", "method": "ecinn", "focus": False},
    "sparse": {"classifier": "flow", "method": "sparse"},
    "wachter": {"classifier": "flow", "method": "wachter"},
    "sparse, GCN": {"classifier": "gcn", "method": "sparse"},
    "wachter, GCN": {"classifier": "gcn", "method": "wachter"},
}
"""The request fields behind each row of a report."""

_OTHER: dict[Classifier, Classifier] = {"flow": "gcn", "gcn": "flow"}


def judge_method(
    subject: Subject, name: str, pairs: Pairs, w: float | None = None, progress: Progress = lambda *_: None
) -> dict[str, Any]:
    """Ask for one answer at a time. `found` and the times cover all; the rest cover those that were found."""
    answers, times = [], []
    for query in subject.queries(pairs, w=w, **METHODS[name]):
        started = perf_counter()
        answers.append(subject.model.explain(query))
        times.append(1000 * (perf_counter() - started))
        progress(name, len(answers), len(pairs.nodes))
    classifier = METHODS[name]["classifier"]
    found = subject.reach_target(answers, classifier) & [answer.valid for answer in answers]
    kept = Pairs(pairs.nodes[found], pairs.targets[found]), list(compress(answers, found))
    return {
        "w": answers[0].w,
        "found": float(found.mean()),
        **(_quality(subject, *kept, _OTHER[classifier]) if found.any() else {}),
        "median_ms": median(times),
        "p95_ms": float(np.quantile(times, 0.95)),
    }


def _quality(subject: Subject, pairs: Pairs, answers: list[Explanation], other: Classifier) -> dict[str, Any]:
    return {
        "edits": median(answer.summary.changed for answer in answers),
        "l1": median(answer.summary.l1 for answer in answers),
        "plausibility": fmean(answer.summary.plausibility for answer in answers),
        "transfer": float(subject.reach_target(answers, other).mean()),
        **truth_metrics(subject.graph, pairs, *subject.rows(pairs, answers)),
    }
