from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from counterflow.features import Feature
from counterflow.node_model import NodeModel
from counterflow.profile import Profile
from counterflow.store import Store
from tests.graphs import publish
from training.sources.loans import loans_graph


@pytest.fixture(scope="session")
def loans_store(once):
    """`loans`, with two features that mean nothing: `coin`, and `<rare>`, which has a group of 5."""

    def train(root):
        graph, rng = loans_graph(), np.random.default_rng(0)
        rare = np.eye(2)[1 * (np.arange(graph.num_nodes) < 5)]
        added = (
            Feature("coin", "binary"),
            Feature("<rare>", "categorical", categories=("$a$", "<script>日本")),
        )
        x = np.column_stack([graph.x, rng.integers(2, size=graph.num_nodes), rare])
        profile = Profile.read(Path(__file__).parents[3] / "examples/loans.toml")
        publish(
            root, replace(graph, features=(*graph.features, *added), x=x), "loans", epochs=20, profile=profile
        )

    return Store(once("loans_store", train))


@pytest.fixture(scope="session")
def loans(loans_store):
    return NodeModel(loans_store.open("loans"), "cpu")
