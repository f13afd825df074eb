"""The synthetic graph of Ohly's thesis, section 4.2, in which the features that matter are known."""

import numpy as np

from counterflow.features import Feature
from counterflow.graphs.graph import Graph

CLASSES = 5
NODES_PER_CLASS = 100
FEATURES = 50
P_FEATURE = 0.6
P_ACTIVE = 0.5
P_LINK_WITHIN = 0.1
P_LINK_ACROSS = 0.01


def synthetic_graph(seed: int = 0, sigma: float = 0.5) -> Graph:
    """Generate a graph whose classes each own some features, of which a node activates about half.

    A value is drawn around +1 where active and around -1 elsewhere, with standard deviation `sigma`.
    `truth` holds the `feature_sets`, (C, D), and which values are `active`, (N, D).
    """
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(CLASSES), NODES_PER_CLASS)
    feature_sets = rng.random((CLASSES, FEATURES)) < P_FEATURE
    active = feature_sets[labels] & (rng.random((len(labels), FEATURES)) < P_ACTIVE)
    x = rng.normal(np.where(active, 1.0, -1.0), sigma)
    p_link = np.where(labels[:, None] == labels, P_LINK_WITHIN, P_LINK_ACROSS)
    linked = np.triu(rng.random(p_link.shape) < p_link, k=1)
    return Graph(
        ids=[str(node) for node in range(len(labels))],
        edges=np.stack(np.nonzero(linked)),
        features=tuple(Feature(f"f{column}", "continuous") for column in range(FEATURES)),
        x=x.astype(np.float32),
        classes=tuple(f"class_{label}" for label in range(CLASSES)),
        labels=labels,
        source="synthetic",
        synthetic=True,
        truth={"feature_sets": feature_sets, "active": active},
    )
