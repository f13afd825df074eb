"""The features that most often separate two classes, gathered from counterfactuals."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from counterflow.answers import Alternative, Change, Explanation
from counterflow.descriptions import FeatureImportance, Importance
from counterflow.engine.engine import Engine
from counterflow.engine.request import Request
from counterflow.engine.verdict import Goal
from counterflow.graphs.edit import Subject
from counterflow.methods.registry import EXPLAINERS
from counterflow.methods.sparse import Sparse
from counterflow.support.cost import Cost

_SAMPLE = 128


def gather_importance(engine: Engine, source: int, target: int) -> Importance:
    """Tally `sparse`'s valid answers for a fixed sample of the nodes that are predicted as `source`."""
    graph, classifier, sparse = engine.parts.graph, engine.parts.default_classifier, EXPLAINERS[Sparse.name]
    nodes = np.random.default_rng(0).permutation(np.flatnonzero(engine.predicted(classifier) == source))
    queries = [
        Request(classifier, Subject((node,)), sparse, Goal(target, 1.0)) for node in nodes[:_SAMPLE].tolist()
    ]
    answers = engine.start(queries, Cost.LONG) if queries else []
    valid = [answer for answer in answers if isinstance(answer, Explanation)]
    return Importance(
        model=engine.name,
        from_class=graph.classes[source],
        to_class=graph.classes[target],
        sampled=len(queries),
        found=len(valid),
        features=_tally(valid),
    )


def _tally(answers: Sequence[Alternative]) -> list[FeatureImportance]:
    """List every feature that some answer changes, the most often changed first."""
    by_feature: dict[str, list[Change]] = defaultdict(list)
    for answer in answers:
        for change in answer.changes:
            by_feature[change.feature].append(change)
    features = [_importance(name, changes, len(answers)) for name, changes in by_feature.items()]
    return sorted(features, key=lambda feature: (-feature.share, feature.feature))


def _importance(name: str, changes: list[Change], answers: int) -> FeatureImportance:
    deltas = [change.delta for change in changes if change.delta is not None]
    return FeatureImportance(
        feature=name,
        share=len(changes) / answers,
        mean_delta=fmean(deltas) if deltas else None,
        after=None if deltas else str(Counter(change.after for change in changes).most_common(1)[0][0]),
    )
