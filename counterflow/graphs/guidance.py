"""The guidance stored with a model, and the check that a profile fits a graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from counterflow.errors import nearest, quote
from counterflow.features import Feature
from counterflow.graphs.graph import Graph
from counterflow.graphs.protected import find_protected
from counterflow.graphs.ranks import Ranks
from counterflow.graphs.rule_mining import find_rules
from counterflow.graphs.rules import MOST_FLAGS
from counterflow.graphs.steps import Grid
from counterflow.graphs.topics import Topics
from counterflow.profile import NO_PROFILE, FeatureProfile, Profile, Rule, mistake


@dataclass(frozen=True)
class Guidance:
    """What keeps advice possible and moderate, beyond the features' kinds and ranges.

    Attributes:
        rules: The profile's rules between flags, or else those mined from the data.
        protected: The features that advice leaves alone and reasons never name, each with the cause.
        normalised: The rows are counts of words that were rescaled, so a word's value depends on its row.
    """

    ranks: Ranks
    profile: Profile | None = None
    rules: tuple[Rule, ...] = ()
    topics: Topics | None = None
    normalised: bool = False
    protected: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def fit(cls, graph: Graph, profile: Profile | None) -> Self:
        """Check the profile, and fit the ranks and rules, but not the topics. No label is read."""
        if profile is not None:
            check_profile(profile, graph.features, graph.classes)
        declared = profile or NO_PROFILE
        if (rules := declared.flag_rules) is None:
            mined = find_rules(graph)
            rules = [rule for rule in mined if not any(declared.of(name).formula for name in rule.flags)]
        ranks, protected = Ranks.fit(graph.features, graph.x), find_protected(graph, declared)
        return cls(ranks, profile, tuple(rules), protected=protected)

    def of(self, feature: str) -> FeatureProfile:
        return (self.profile or NO_PROFILE).of(feature)

    def immutable(self, features: Sequence[Feature], given: Sequence[str] = ()) -> tuple[str, ...]:
        """Return the immutable features' names: those `given`, then the others that the profile fixes."""
        fixed = (f.name for f in features if (own := self.of(f.name)).direction == "none" or own.protected)
        return tuple(dict.fromkeys((*given, *fixed)))


def check_profile(profile: Profile, features: Sequence[Feature], classes: Sequence[str]) -> None:
    """Raise `InvalidDataError` if a profile does not fit a graph's features and classes."""
    named = {("classes", name): name for name in profile.classes} | {("desired",): profile.desired}
    for key, name in named.items():
        if name is not None and name not in classes:
            raise mistake(key, f"There is no class {quote(name)}. {nearest(name, classes)}")
    by_name = {feature.name: feature for feature in features}

    def feature_at(key: tuple[str | int, ...], name: str) -> Feature:
        if name not in by_name:
            raise mistake(key, f"There is no feature {quote(name)}. {nearest(name, by_name)}")
        return by_name[name]

    for name, own in profile.features.items():
        _check_feature(feature_at(("features", name), name), own)
    for place, rule in enumerate(profile.rules or ()):
        for name in rule.flags:
            feature = feature_at(("rules", place, rule.kind), name)
            if feature.kind != "binary" or feature.word:
                what = "a word" if feature.word else feature.kind
                reason = f"Rules join columns of 0 and 1, and {quote(name)} is {what}."
                raise mistake(("rules", place, rule.kind), reason)
    if len({name for rule in profile.rules or () for name in rule.flags}) > MOST_FLAGS:
        raise mistake(("rules",), f"They may name at most {MOST_FLAGS:,} features.")


def _check_feature(feature: Feature, own: FeatureProfile) -> None:
    def refuse(key: str, reason: str) -> None:
        raise mistake(("features", feature.name, key), reason)

    for key, given in (("step", own.step), ("bounds", own.bounds)):
        if given is not None and not feature.gradual:
            refuse(key, f"Only numbers have that, and this is {'a word' if feature.word else feature.kind}.")
    if feature.categories and own.direction in ("up", "down"):
        refuse("direction", "Categories have no order. 'none' makes the feature immutable.")
    if own.step is None:
        return
    if feature.whole and not own.step.is_integer():
        refuse("step", f"The feature holds whole numbers, so its step must be one, and not {own.step:g}.")
    low, high = Grid.of(own.step).inward(own.floor, own.ceiling)
    if low > high:
        refuse("step", f"No multiple of {own.step:g} lies within its 'bounds'.")
