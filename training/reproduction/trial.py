"""One synthetic graph, on which every row of the table is measured in the same way."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.model_selection import train_test_split

from counterflow.graphs.graph import Graph, Split
from training.evaluation.truth import Pairs, other_classes, relevant_features, sign_metrics
from training.reproduction.runs import Result
from training.sources.synthetic import synthetic_graph


@dataclass(frozen=True)
class Trial:
    """A synthetic graph, split. The thesis's validation nodes are `TEST`, so we tune nothing on them."""

    graph: Graph
    sigma: float
    seed: int

    @classmethod
    def of(cls, sigma: float, seed: int) -> Self:
        graph = synthetic_graph(seed, sigma)
        nodes = np.arange(graph.num_nodes)
        _, held_out = train_test_split(nodes, test_size=0.2, stratify=graph.labels, random_state=seed)
        split = np.where(np.isin(nodes, held_out), Split.TEST, Split.TRAIN)
        return cls(replace(graph, split=split), sigma, seed)

    def pairs(self, predicted: np.ndarray, most: int | None) -> Pairs:
        return other_classes(self.graph, predicted, seed=self.seed, most=most)

    def row(
        self, pairs: Pairs, after: np.ndarray, *, found: np.ndarray, valid: np.ndarray, seconds: float
    ) -> Result:
        """Measure a table's row over all attempts, `after`, (P, D), and keep the first as an example."""
        before, relevant = np.asarray(self.graph.x[pairs.nodes]), relevant_features(self.graph, pairs)
        example = {"before": before, "after": after, "relevant": relevant, **pairs._asdict()}
        return {
            "sigma": self.sigma,
            "seed": self.seed,
            "pairs": len(after),
            **sign_metrics(before, after, relevant),
            "found": float(found.mean()),
            "valid": float(valid.mean()),
            "ms": 1000 * seconds / len(after),
            "example": {name: values[0].tolist() for name, values in example.items()},
        }
