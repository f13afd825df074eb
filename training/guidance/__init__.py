"""What advice needs beyond the classifiers: rules, ranks and topics from the data, and the user's profile."""

from dataclasses import replace

from counterflow.graph import Graph
from counterflow.graphs.guidance import Guidance
from counterflow.profile import Profile
from training.guidance.topics import fit_topics


def fit_guidance(graph: Graph, profile: Profile | None) -> Guidance:
    return replace(Guidance.fit(graph, profile), topics=fit_topics(graph))
