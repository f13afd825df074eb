"""The guidance stored with a model, and the check that a profile fits a graph."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError
from typing import Any, Self

import numpy as np

from counterflow.errors import nearest, quote
from counterflow.expressions import parse
from counterflow.features import Feature
from counterflow.graphs.codes import suspicions
from counterflow.graphs.common_words import find_common_words
from counterflow.graphs.formulas import Formulas, formula_order
from counterflow.graphs.graph import Graph
from counterflow.graphs.protected import find_protected
from counterflow.graphs.ranks import Ranks
from counterflow.graphs.rule_mining import find_rules
from counterflow.graphs.rules import MOST_FLAGS
from counterflow.graphs.steps import Grid
from counterflow.graphs.topics import Topics
from counterflow.profile import NO_PROFILE, FeatureProfile, Profile, Rule, mistake
from counterflow.support.display import number

CAUTIONS = ("protected", "common_words", "usual")


@dataclass(frozen=True)
class Guidance:
    """What keeps advice possible and moderate, beyond the features' kinds and ranges.

    Attributes:
        rules: The profile's rules between flags, or else those mined from the data.
        protected: The features that advice leaves alone and reasons never name, each with the cause.
        common_words: The words that it leaves alone too: bare numbers, and those that any text needs.
        usual: For a number that seems to hold undeclared codes, such as 8888, the range of its other values.
        normalised: The rows are counts of words that were rescaled, so a word's value depends on its row.
    """

    ranks: Ranks
    profile: Profile | None = None
    rules: tuple[Rule, ...] = ()
    topics: Topics | None = None
    normalised: bool = False
    protected: Mapping[str, str] = field(default_factory=dict)
    common_words: Sequence[str] = ()
    usual: Mapping[str, Sequence[float]] = field(default_factory=dict)

    @classmethod
    def fit(cls, graph: Graph, profile: Profile | None) -> Self:
        """Check the profile, and fit the ranks, rules and cautions, but not the topics."""
        if profile is not None:
            check_profile(profile, graph.features, graph.classes)
            _check_formulas(graph, profile)
        declared = profile or NO_PROFILE
        if (rules := declared.flag_rules) is None:
            mined = find_rules(graph)
            rules = [rule for rule in mined if not any(declared.of(name).formula for name in rule.flags)]
        return cls(
            Ranks.fit(graph.features, graph.x), profile, tuple(rules), **find_cautions(graph, declared)
        )

    def of(self, feature: str) -> FeatureProfile:
        return (self.profile or NO_PROFILE).of(feature)

    def for_advice(self, feature: str) -> FeatureProfile:
        """Return a feature's profile, with bounds that keep advice away from what seem to be codes."""
        own = self.of(feature)
        if (usual := self.usual.get(feature)) is None:
            return own
        return own.model_copy(update={"bounds": [max(usual[0], own.floor), min(usual[1], own.ceiling)]})

    def formulas(self, features: Sequence[Feature]) -> Formulas | None:
        return Formulas.of(self.profile, features, self.rules) if self.profile else None

    def immutable(self, features: Sequence[Feature], given: Sequence[str] = ()) -> tuple[str, ...]:
        """Return the immutable features' names: those `given`, then the others that the profile fixes."""
        fixed = (f.name for f in features if (own := self.of(f.name)).direction == "none" or own.protected)
        return tuple(dict.fromkeys((*given, *fixed)))


def find_cautions(graph: Graph, profile: Profile) -> dict[str, Any]:
    """Find what advice stays away from by default: the `CAUTIONS` fields of `Guidance`."""
    usual = {each.feature: (each.low, each.high) for each in suspicions(graph, profile)}
    return dict(zip(CAUTIONS, (find_protected(graph, profile), find_common_words(graph), usual), strict=True))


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

    def check_expression(key: tuple[str | int, ...], text: str | None) -> None:
        for name in parse(text).columns if text else ():
            if (feature := feature_at(key, name)).word or feature.categories:
                what = "a word" if feature.word else feature.kind
                raise mistake(key, f"An expression reads numbers and flags, and {quote(name)} is {what}.")

    for name, own in profile.features.items():
        _check_feature(feature_at(("features", name), name), own)
        check_expression(("features", name, "formula"), own.formula)
    try:
        formula_order(profile)
    except CycleError as error:
        circle = error.args[1]
        reason = f"It depends on itself: {' → '.join(map(quote, circle))}."
        raise mistake(("features", circle[0], "formula"), reason) from error
    for place, rule in enumerate(profile.rules or ()):
        check_expression(("rules", place, "holds"), rule.holds)
        for name in rule.flags:
            feature = feature_at(("rules", place, rule.kind), name)
            if feature.kind != "binary" or feature.word:
                what = "a word" if feature.word else feature.kind
                reason = f"Rules join columns of 0 and 1, and {quote(name)} is {what}."
                raise mistake(("rules", place, rule.kind), reason)
            if profile.of(name).formula:
                reason = f"{quote(name)} has a formula. Write the rule as a condition, with 'holds'."
                raise mistake(("rules", place, rule.kind), reason)
    if len({name for rule in profile.rules or () for name in rule.flags}) > MOST_FLAGS:
        raise mistake(("rules",), f"They may name at most {MOST_FLAGS:,} features.")


def _check_formulas(graph: Graph, profile: Profile) -> None:
    """Refuse a formula or a `holds` rule that most nodes break, since it does not describe this data."""
    if (formulas := Formulas.of(profile, graph.features)) is None:
        return
    keys: list[tuple[str | int, ...]] = [("features", name, "formula") for name in formula_order(profile)]
    keys += [("rules", place, "holds") for place, rule in enumerate(profile.rules or ()) if rule.holds]
    for key, (_, text, broken) in zip(keys, known_breaches(graph, formulas), strict=True):
        if 2 * broken.sum() > len(broken):
            rounding = " If its values were rounded, give its 'step'." * (key[0] == "features")
            example = quote(graph.ids[int(broken.argmax())])
            raise mistake(
                key, f"{broken.sum():,} of {len(broken):,} nodes, such as {example}, break {text}.{rounding}"
            )


def known_breaches(graph: Graph, formulas: Formulas) -> Iterator[tuple[str, str, np.ndarray]]:
    """Yield `Formulas.breaches` of the stored nodes, less those with a missing value in a tied column."""
    places = [place for place, feature in enumerate(graph.features) if feature.name in formulas.names]
    for name, text, broken in formulas.breaches(graph.x):
        if graph.missing is not None:
            tied = formulas.tied[formulas.names.index(name)]
            broken &= graph.missing[:, np.compress(tied, places)].sum(1) == 0
        yield name, text, broken


def _check_feature(feature: Feature, own: FeatureProfile) -> None:
    def refuse(key: str, reason: str) -> None:
        raise mistake(("features", feature.name, key), reason)

    for key, given in (("step", own.step), ("bounds", own.bounds)):
        if given is not None and not feature.gradual:
            refuse(key, f"Only numbers have that, and this is {'a word' if feature.word else feature.kind}.")
    if feature.categories and own.direction in ("up", "down"):
        refuse("direction", "Categories have no order. 'none' makes the feature immutable.")
    if own.formula and (feature.word or feature.categories):
        refuse(
            "formula",
            f"Only numbers and flags have one, and this is {'a word' if feature.word else feature.kind}.",
        )
    for code in own.missing:
        if feature.categories and number(code) not in feature.categories:
            refuse(
                "missing", f"There is no category {quote(code)}. {nearest(number(code), feature.categories)}"
            )
        if not feature.categories and (isinstance(code, str) or not feature.gradual):
            refuse(
                "missing", f"Codes are numbers among numbers, or categories. {quote(code)} is neither here."
            )
    if own.step is None:
        return
    if feature.whole and not own.step.is_integer():
        refuse("step", f"The feature holds whole numbers, so its step must be one, and not {own.step:g}.")
    low, high = Grid.of(own.step).inward(own.floor, own.ceiling)
    if low > high:
        refuse("step", f"No multiple of {own.step:g} lies within its 'bounds'.")
