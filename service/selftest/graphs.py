"""The synthetic graphs that the self-test trains on. They are easy, so that a poor score means a fault."""

import numpy as np
from scipy.sparse import csr_array

from counterflow.features import Feature
from counterflow.graphs.graph import Graph, undirected

NODES, CLASSES, WIDTH = 600, 3, 1_433

_WORDS_A_NODE = 30


def numbers(width: int = WIDTH) -> Graph:
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 4 / width**0.5, (CLASSES, width))
    x = (centres[np.arange(NODES) % CLASSES] + rng.normal(size=(NODES, width))).astype(np.float32)
    return _graph(tuple(Feature(f"f{j}", "continuous") for j in range(width)), x, rng)


def words(width: int = WIDTH) -> Graph:
    rng = np.random.default_rng(1)
    taste = np.exp(1.5 * rng.normal(size=(CLASSES, width)))
    chances = _WORDS_A_NODE * taste / taste.sum(1, keepdims=True)
    x = csr_array((rng.random((NODES, width)) < chances[np.arange(NODES) % CLASSES]).astype(np.float32))
    return _graph(tuple(Feature(f"word{j}", "binary", word=True) for j in range(width)), x, rng)


def table(numbers: int = 120) -> Graph:
    """Numbers, a category, and flags with rules between them: a one-hot group, and a chain."""
    rng = np.random.default_rng(2)
    signals = rng.normal(size=(CLASSES, numbers + 3))[np.arange(NODES) % CLASSES] / 3
    signals += rng.normal(size=signals.shape)
    thirds = [np.digitize(each, np.quantile(each, [1 / 3, 2 / 3])) for each in signals.T[numbers:]]
    features = (
        *(Feature(f"number{j}", "continuous") for j in range(numbers)),
        Feature("category", "categorical", categories=("a", "b", "c")),
        *(Feature(f"flag{j}", "binary") for j in range(5)),
    )
    columns = signals[:, :numbers], np.eye(3)[thirds[0]], np.eye(3)[thirds[1]], thirds[2] > 0, thirds[2] > 1
    return _graph(features, np.column_stack(columns), rng)


def _graph(features: tuple[Feature, ...], x: np.ndarray | csr_array, rng: np.random.Generator) -> Graph:
    """Each node has about two links, to others of its class."""
    first = np.arange(NODES)
    second = (first + CLASSES * rng.integers(1, NODES // CLASSES, NODES)) % NODES
    return Graph(
        ids=[str(node) for node in range(NODES)],
        edges=undirected(np.stack([first, second]), NODES),
        features=features,
        x=x,
        classes=tuple(f"class_{label}" for label in range(CLASSES)),
        labels=first % CLASSES,
        source="selftest",
        synthetic=True,
    )
