"""Small synthetic graphs and models for tests."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from counterflow.features import Feature
from counterflow.graphs.graph import Graph, undirected
from counterflow.node_model import NodeModel
from counterflow.store import Store
from training.pipeline import Recipe, train

TABLE = (
    Feature("income", "continuous"),
    Feature("age", "count"),
    Feature("insured", "binary"),
    Feature("housing", "categorical", categories=("rent", "own", "free")),
    Feature("debt", "weight"),
    Feature("score", "continuous"),
)
WORDS = tuple(
    Feature(name, "binary", word=True)
    for name in "alpha bravo charlie delta echo foxtrot golf hotel india juliet kilo lima mike".split()  # noqa: SIM905
)


def random_graph(features=TABLE, *, nodes=90, classes=3, links=150, seed=0, sparse=False):
    """Features and links both follow the class. Node 0 is a hub and the last node has no link."""
    rng = np.random.default_rng(seed)
    labels = np.arange(nodes) % classes
    x = np.hstack([_column(feature, labels, classes, rng) for feature in features])
    first = rng.integers(nodes - 1, size=links)
    alike = (first + classes * rng.integers(1, 9, size=links)) % (nodes - nodes % classes - classes)
    second = np.where(rng.random(links) < 0.8, alike, rng.integers(nodes - 1, size=links))
    first[: links // 6] = 0
    return Graph(
        ids=["7", "007", "a/b", *(f"n{i}" for i in range(3, nodes))],
        edges=undirected(np.stack([first, second]), nodes),
        features=tuple(features),
        x=csr_array(x) if sparse else x,
        classes=tuple(f"c{i}" for i in range(classes)),
        labels=labels,
        source="test",
        synthetic=True,
    )


def flagged_graph(nodes=150, seed=0):
    """`TABLE`'s features, and flags: a one-hot colour, a chain of savings, and two exclusive ones."""
    graph, rng = random_graph(nodes=nodes, seed=seed), np.random.default_rng(seed)
    colour, savings, home = (
        _column(TABLE[-1], graph.labels, len(graph.classes), rng)[:, 0] for _ in range(3)
    )
    flags = {
        **{name: np.digitize(colour, [-0.7, 0.7]) == i for i, name in enumerate(["red", "green", "blue"])},
        **{f"over_{amount}": savings > amount - 2 for amount in (1, 2, 3)},
        "owns": home > 0.5,
        "rents": home < -0.5,
    }
    features = (*TABLE, *(Feature(name, "binary") for name in flags))
    return replace(graph, features=features, x=np.column_stack([graph.x, *flags.values()]))


def _column(feature, labels, classes, rng):
    signal = (rng.permutation(np.linspace(-1.5, 1.5, classes))[labels] + rng.normal(size=len(labels)))[
        :, None
    ]
    if feature.categories:
        return np.eye(feature.width)[np.digitize(signal[:, 0], np.linspace(-1, 1, feature.width - 1))]
    if feature.kind == "continuous":
        return (52_000 + 9_000 * signal).round(2) if feature.name == "income" else signal
    if feature.kind == "integer":
        return (2 * signal).round()
    if feature.word:
        size = {"binary": 1, "count": np.ceil(signal), "weight": signal / 10}[feature.kind]
        return np.where(signal > 0.7, size, 0.0)
    return {"binary": 1.0 * (signal > 0), "count": (40 + 6 * signal).round(), "weight": np.exp(signal / 2)}[
        feature.kind
    ]


def publish(root, graph, name="m", **recipe):
    store = Store(root)
    return store.open(
        store.publish(name, train(graph, Recipe(**{"epochs": 10, "twins": False} | recipe), device="cpu"))
    )


def served(root, graph, **recipe):
    return NodeModel(publish(root, graph, **recipe), "cpu")


def scrambled(model, seed=0):
    """`model`, frozen, with random weights throughout: a new flow's couplings do nothing."""
    generator = torch.Generator().manual_seed(seed)
    model.eval().requires_grad_(False)
    for parameter in model.parameters():
        parameter.copy_(torch.randn(parameter.shape, generator=generator) / parameter.shape[-1] ** 0.5 / 2)
    for buffer in model.buffers():
        buffer.copy_(0.5 + torch.rand(buffer.shape, generator=generator))
    return model


def applied(changes, overrides=None):
    return (overrides or {}) | {change.feature: change.after for change in changes}


def assert_same(one, other):
    """Two answers that differ by rounding alone."""
    assert (one.status, one.target_class) == (other.status, other.target_class)
    assert applied(one.changes) == {
        name: value if isinstance(value, str) else pytest.approx(value, rel=1e-3, abs=1e-3)
        for name, value in applied(other.changes).items()
    }
