"""Synthetic graphs of any size, with power-law degrees."""

from pathlib import Path

import numpy as np
import pandas as pd

CLASSES = 5
LINKS_A_NODE = 4
DEGREE_EXPONENT = 2.5
HOMOPHILY = 0.8


def write_graph(folder: Path, nodes: int, features: int = 64) -> None:
    """A Chung-Lu graph whose links and continuous features follow the class, as files for `train`."""
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 0.25, (CLASSES, features)).astype(np.float32)
    labels = np.arange(nodes) % CLASSES
    weights = (np.arange(nodes) + 10.0) ** (-1 / (DEGREE_EXPONENT - 1))
    source, target = rng.choice(nodes, (2, LINKS_A_NODE * nodes), p=weights / weights.sum())
    # Consecutive nodes have all the classes and much the same weight, so this keeps the degrees' law.
    alike = np.minimum(target - labels[target] + labels[source], nodes - 1)
    target = np.where(rng.random(len(target)) < HOMOPHILY, alike, target)
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / "features.npy", centres[labels] + rng.standard_normal((nodes, features), np.float32))
    pd.DataFrame({"id": np.arange(nodes), "label": labels}).to_csv(folder / "nodes.csv", index=False)
    pd.DataFrame({"source": source, "target": target}).to_csv(folder / "edges.csv", index=False)
