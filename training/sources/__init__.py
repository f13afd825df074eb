"""Where graphs come from."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import mmread
from scipy.sparse import csr_array

from counterflow.features import Feature, FeatureKind
from counterflow.graph import Graph, Split, undirected
from training.sources.options import SourceOptions
from training.sources.papers import papers_graph
from training.sources.synthetic import synthetic_graph

__all__ = ["Loaded", "SourceOptions", "load_source"]


@dataclass(frozen=True)
class Loaded:
    graph: Graph
    warnings: list[str]


def load_source(source: str | Path, options: SourceOptions = SourceOptions()) -> Loaded:  # noqa: B008
    """Read a built-in graph, or a folder in the plain layout."""
    if source in ("synthetic", "papers"):
        return Loaded(synthetic_graph() if source == "synthetic" else papers_graph(), [])
    folder = Path(source)
    nodes = pd.read_csv(folder / "nodes.csv", dtype=str, na_filter=False)
    links = pd.read_csv(next(folder.glob("edges.csv*")), dtype=str, na_filter=False)
    pairs = np.stack([pd.Index(nodes["id"]).get_indexer(links[end]) for end in ("source", "target")])
    x = csr_array(mmread(folder / "features.mtx.gz"), dtype=np.float32)
    vocabulary = folder / "vocabulary.txt"
    names = (
        vocabulary.read_text().splitlines() if vocabulary.exists() else [f"f{j}" for j in range(x.shape[1])]
    )
    kind: FeatureKind = "binary" if (x.data == 1).all() else "count" if (x.data % 1 == 0).all() else "weight"
    classes = sorted(set(nodes["label"]) - {""})
    parts = {"train": Split.TRAIN, "val": Split.VALIDATION, "test": Split.TEST}
    graph = Graph(
        ids=nodes["id"].tolist(),
        edges=undirected(pairs, len(nodes)),
        features=tuple(Feature(name, kind, word=True) for name in names),
        x=x,
        classes=tuple(classes),
        labels=pd.Index(classes).get_indexer(nodes["label"]),
        split=np.array([parts.get(part, 0) for part in nodes["split"]], np.int8)
        if "split" in nodes
        else None,
        source=folder.resolve().name,
    )
    return Loaded(graph, [])
