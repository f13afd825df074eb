"""The graphs that benchmarks measure on, and their bundles, one for each seed."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from counterflow.features import Feature
from counterflow.graphs.graph import Graph, undirected
from counterflow.profile import Profile
from counterflow.store import Bundle, Store
from training.pipeline import Recipe, train
from training.sources import SourceOptions, load_source

SEEDS = range(5)
LOANS_PROFILE = Profile.read(Path(__file__).parents[1] / "examples/loans.toml")
_REVIEWED = SourceOptions(text=("title", "abstract", "keywords"), label="decision", ignore=("year",))
_FOLDERS = {
    "cora": ("planetoid_plain/Cora", SourceOptions()),
    "citeseer": ("planetoid_plain/CiteSeer", SourceOptions()),
    "cora-linqs": ("linqs/cora", SourceOptions()),
    "cora-ml": ("cora_ml", SourceOptions()),
    "physics": ("coauthor_physics", SourceOptions()),
    "iclr": ("iclr_2018_2020", replace(_REVIEWED, ignore=("year", "decision_detail"))),
    "neurips": ("neurips_2025", _REVIEWED),
}


def correlated_table() -> Graph:
    """Synthetic: 12 columns that correlate at 0.9, a logistic label on their differences, random links."""
    rng = np.random.default_rng(0)
    x = 3 * rng.normal(size=(1_500, 1)) + rng.normal(size=(1_500, 12))
    weights = rng.normal(size=12)
    labels = x @ (weights - 0.9 * weights.mean()) + rng.logistic(size=1_500) > 1.5
    features = [Feature(f"f{j}", "continuous") for j in range(12)]
    return _graph(x, labels.astype(int), rng.integers(1_500, size=(2, 4_500)), features)


def unlike_neighbours() -> Graph:
    """Synthetic: 250 texts of five uneven classes over 1,500 words. 85% of the links join two classes."""
    rng = np.random.default_rng(0)
    labels = rng.choice(5, 250, p=[0.45, 0.25, 0.15, 0.1, 0.05])
    rates = rng.beta(0.5, 9, 1_500) * np.where(rng.random((5, 1_500)) < 0.05, 2.0, 1.0)
    x = rng.random((250, 1_500)) < rates[labels] * rng.lognormal(0, 0.4, (250, 1))
    pairs = rng.integers(250, size=(2, 600))
    kept = (labels[pairs[0]] != labels[pairs[1]]) | (rng.random(600) < 0.4)
    features = [Feature(f"w{j}", "binary", word=True) for j in range(1_500)]
    return _graph(x.astype(np.float32), labels, pairs[:, kept], features)


def noisy_table() -> Graph:
    """Synthetic: 1,000 rows of 8 numbers and 8 flags with a weak logistic label, and random links."""
    rng = np.random.default_rng(0)
    x = np.hstack([rng.normal(size=(1_000, 8)), rng.random((1_000, 8)) < 0.3])
    signal = (x - x.mean(0)) @ rng.normal(size=16)
    labels = signal / signal.std() + rng.logistic(size=1_000) > -0.8
    features = [Feature(f"f{j}", "continuous" if j < 8 else "binary") for j in range(16)]
    return _graph(x, labels.astype(int), rng.integers(1_000, size=(2, 3_000)), features)


def _graph(x: np.ndarray, labels: np.ndarray, pairs: np.ndarray, features: list[Feature]) -> Graph:
    return Graph(
        ids=[str(node) for node in range(len(x))],
        edges=undirected(pairs, len(x)),
        features=tuple(features),
        x=x,
        classes=tuple(f"c{label}" for label in np.unique(labels)),
        labels=labels,
        synthetic=True,
    )


_GENERATED = {"correlated": correlated_table, "unlike": unlike_neighbours, "noisy": noisy_table}
LABELS = {
    "cora": "Cora",
    "citeseer": "CiteSeer",
    "cora-linqs": "Cora, from LINQS",
    "cora-ml": "Cora-ML",
    "physics": "Coauthor Physics",
    "iclr": "ICLR 2018 to 2020",
    "neurips": "NeurIPS 2025",
    "synthetic": "`synthetic`",
    "papers": "`papers` (synthetic)",
    "loans": "`loans` (synthetic)",
    "correlated": "Correlated columns (synthetic)",
    "unlike": "Unlike neighbours (synthetic)",
    "noisy": "Noisy table (synthetic)",
}


def parser_for(description: str | None, graphs: Sequence[str] = ()) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--store", type=Path, required=True, help="where bundles are kept, and found again")
    parser.add_argument("--data", type=Path, default=Path(), help="the folder of real graphs")
    if graphs:
        parser.add_argument("--graphs", nargs="+", choices=graphs, default=graphs)
    return parser


def source_of(name: str, data: Path) -> Path | str:
    return data / _FOLDERS[name][0] if name in _FOLDERS else name


@cache
def graph_of(name: str, data: Path) -> Graph:
    if name in _GENERATED:
        return _GENERATED[name]()
    return load_source(
        source_of(name, data), _FOLDERS[name][1] if name in _FOLDERS else SourceOptions()
    ).graph


def bundle_of(options: argparse.Namespace, name: str, seed: int = 0, **recipe: Any) -> Bundle:
    """Trained with the defaults, unless the store has it. `seed` draws the split too, where none is given.

    Its name tells which of the recipe's fields are set, as in `loans-profile`.
    """
    store, model = Store(options.store), "-".join([name, *recipe, *[str(seed)] * bool(seed)])
    if not store.versions(model):
        graph = graph_of(name, options.data)
        twins = seed in served_seeds(name)
        store.publish(model, train(graph, Recipe(seed=seed, twins=twins, **recipe), device="cpu"))
    return store.open(model)


def served_seeds(name: str) -> range:
    """The seeds whose bundles answer requests. Others go without twins, which change no classifier."""
    return range(1 if name == "physics" else 3)
