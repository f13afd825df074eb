"""The features that most often separate two classes, gathered from counterfactuals."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from counterflow.answers import Alternative, Change, Explanation
from counterflow.descriptions import FeatureImportance, Importance
from counterflow.engine.engine import Engine
from counterflow.engine.readouts import output_of
from counterflow.engine.request import Request
from counterflow.engine.verdict import Goal
from counterflow.errors import InvalidRequestError
from counterflow.graphs.edit import Subject
from counterflow.methods.registry import EXPLAINERS
from counterflow.methods.sparse import Sparse
from counterflow.models.task import Readout
from counterflow.support.cost import Cost

_SAMPLE = 128


def importance_readout(engine: Engine, label: str | None) -> Readout | None:
    """Return the readout whose classes importance compares. Refuse a model without classes or features."""
    parts = engine.parts
    if parts.task.kind == "value":
        raise InvalidRequestError(
            "Importance compares two classes, and this model gives values. Use `report` with 'min_value' or "
            "'max_value' in its request, and count the changes."
        )
    if not parts.classifiers[parts.default_classifier].abilities.features:
        raise InvalidRequestError(
            "Importance counts changes to features, and this model has none that may change. Use `report` "
            "for its answers, which change links."
        )
    return parts.task.readout(output_of(label, parts.task))


def gather_importance(engine: Engine, source: int, target: int, readout: Readout | None) -> Importance:
    """Tally `sparse`'s valid answers for a fixed sample of the nodes that are predicted as `source`."""
    graph, classifier, sparse = engine.parts.graph, engine.parts.default_classifier, EXPLAINERS[Sparse.name]
    predicted, goal = engine.predicted(classifier, readout), Goal(target, 1.0, readout=readout)
    nodes = np.random.default_rng(0).permutation(np.flatnonzero(predicted == source))
    queries = [
        Request(classifier, Subject((node,)), sparse, goal, held=engine.parser.held.of(graph.blanks(node)))
        for node in nodes[:_SAMPLE].tolist()
    ]
    answers = engine.start(queries, Cost.LONG) if queries else []
    valid = [answer for answer in answers if isinstance(answer, Explanation)]
    return Importance(
        model=engine.name,
        label=engine.parts.task.label(readout),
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
