"""What `train` and `inspect` point out about a graph's columns, since it would spoil the advice."""

from collections.abc import Iterator

import numpy as np

from counterflow.errors import quote
from counterflow.graphs.formulas import Formulas
from counterflow.graphs.graph import Graph
from counterflow.graphs.guidance import known_breaches
from counterflow.graphs.missing import with_codes
from counterflow.graphs.protected import DECLARED, find_protected, values_of
from counterflow.graphs.rules import broken
from counterflow.profile import NO_PROFILE, Profile
from counterflow.support.display import span
from training.guidance.codes import code_warnings


def protection(graph: Graph, profile: Profile | None = None) -> str:
    """List the protected features in a sentence, or return an empty string if there are none."""
    protected = find_protected(graph, profile or NO_PROFILE)
    listed = ", ".join(f"{quote(name)} ({meaning})" for name, meaning in protected.items())
    lift = " A profile's `protected = false` lifts that." * any(
        each != DECLARED for each in protected.values()
    )
    return listed and f"Protected, so that advice leaves them alone: {listed}.{lift}"


def remarks(graph: Graph, profile: Profile | None = None) -> list[str]:
    """Warn of what would spoil the advice, such as nodes that break the profile, which has been checked."""
    profile = profile or NO_PROFILE
    graph = with_codes(graph, profile, fill=False)
    return [*code_warnings(graph, profile), *_against(graph, profile)]


def _against(graph: Graph, profile: Profile) -> Iterator[str]:
    for feature, values in values_of(graph) if profile.features else ():
        own = profile.of(feature.name)
        if outside := np.count_nonzero((values < own.floor) | (values > own.ceiling)):
            yield (
                f"{outside:,} of the nodes lie outside the profile's bounds for {quote(feature.name)}, "
                f"{span(own.floor, own.ceiling)}. Advice leaves that value of theirs alone."
            )
    formulas = Formulas.of(profile, graph.features)
    for _, text, breaking in known_breaches(graph, formulas) if formulas else ():
        if count := breaking.sum():
            yield f"{count:,} of the nodes break the profile's rule: {text}."
    rules = profile.flag_rules or []
    for rule, count in zip(rules, broken(rules, graph.features, graph.x).sum(0), strict=True):
        if count:
            yield f"{count:,} of the nodes break the profile's rule: {rule}."
