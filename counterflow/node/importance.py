"""The features that most often separate two classes, gathered from counterfactuals."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

from counterflow.answers import Alternative, Change
from counterflow.descriptions import FeatureImportance


def tally(answers: Sequence[Alternative]) -> list[FeatureImportance]:
    """Every feature that some answer changes, the most often changed first."""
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
