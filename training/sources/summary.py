"""The facts that `inspect` shows."""

from collections import Counter
from typing import Any

import numpy as np

from counterflow.graphs.graph import PARTS, UNLABELLED, Graph
from training.sources.assemble import Loaded


def summarise(loaded: Loaded) -> dict[str, Any]:
    """Describe a loaded graph in JSON values. A categorical feature counts once."""
    graph = loaded.graph
    sizes = np.bincount(graph.labels[graph.labels != UNLABELLED], minlength=len(graph.classes))
    return {
        "source": graph.source,
        "synthetic": graph.synthetic,
        "files": list(loaded.files),
        "nodes": graph.num_nodes,
        "edges": graph.edges.shape[1],
        "features": len(graph.features),
        "feature_kinds": dict(Counter(feature.kind for feature in graph.features)),
        "words": sum(feature.word for feature in graph.features),
        "classes": dict(zip(graph.classes, sizes.tolist(), strict=True)),
        "unlabelled": graph.num_nodes - int(sizes.sum()),
        "isolated": int((np.bincount(graph.edges.ravel(), minlength=graph.num_nodes) == 0).sum()),
        "homophily": _homophily(graph),
        "homophily_by_chance": float(((sizes / sizes.sum()) ** 2).sum()),
        "split": _split(graph),
        "columns": dict(loaded.columns),
        "warnings": loaded.warnings,
    }


def _homophily(graph: Graph) -> float | None:
    """Return the share of the links between labelled nodes that stay within a class."""
    ends = graph.labels[graph.edges]
    source, target = ends[:, (ends != UNLABELLED).all(axis=0)]
    return float((source == target).mean()) if len(source) else None


def _split(graph: Graph) -> dict[str, int] | None:
    if graph.split is None:
        return None
    return {part.name.lower(): int((graph.split == part).sum()) for part in PARTS}
