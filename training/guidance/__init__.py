"""What advice needs beyond the classifiers: rules, ranks and topics from the data, and the user's profile."""

from counterflow.data.guidance import Guidance, check_profile
from counterflow.data.ranks import Ranks
from counterflow.data.rule_mining import find_rules
from counterflow.graph import Graph
from counterflow.profile import Profile
from training.guidance.topics import fit_topics


def fit_guidance(graph: Graph, profile: Profile | None) -> Guidance:
    """None of it reads a label."""
    if profile is not None:
        check_profile(profile, graph.features, graph.classes)
    rules = find_rules(graph) if profile is None or profile.rules is None else profile.rules
    return Guidance(Ranks.fit(graph.features, graph.x), profile, tuple(rules), fit_topics(graph))
