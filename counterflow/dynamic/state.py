"""All that a dynamic model knows, and its layout in a bundle."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor

from counterflow.dynamic.graphs import Indices, Record, Snapshot, WeightedGraph
from counterflow.dynamic.oracles import GCN, RULES, Decide, GcnClassifier
from counterflow.dynamic.retrieval import Pool
from counterflow.dynamic.vgae import Assessment, GenerativeClassifier
from counterflow.errors import InvalidRequestError
from counterflow.store import Bundle

Mode = Literal["improved", "faithful"]


@dataclass(frozen=True)
class Teacher:
    """The oracle as far as it can be stored, and the classes that it gave the first snapshot's graphs."""

    name: str
    classes: tuple[str, str]
    first_labels: Indices
    gcn: GcnClassifier | None = None

    @property
    def decide(self) -> Decide | None:
        """The oracle as a function, or None if it was a user's callable, which is not stored."""
        if self.gcn is not None:
            return self.gcn.decide
        return RULES[self.name].decide if self.name in RULES else None


@dataclass(frozen=True)
class State:
    """A trained GRACIE. Stored graphs are numbered in rows, through all snapshots in order.

    Attributes:
        assessment: What `classifier` makes of each row.
    """

    mode: Mode
    teacher: Teacher
    classifier: GenerativeClassifier
    snapshots: list[Snapshot]
    assessment: Assessment

    @cached_property
    def records(self) -> list[Record]:
        return [record for snapshot in self.snapshots for record in snapshot.records]

    @cached_property
    def graph_ids(self) -> list[str]:
        return [f"{snapshot.name}/{record.id}" for snapshot in self.snapshots for record in snapshot.records]

    @cached_property
    def pool(self) -> Pool:
        sizes = [len(snapshot.records) for snapshot in self.snapshots]
        return Pool(self.assessment, np.arange(len(sizes)).repeat(sizes))

    @cached_property
    def usual_weights(self) -> list[tuple[float, float]]:
        """Each snapshot's 1st and 99th percentile. One outlandish weight would sway most oracles."""
        weights = (np.concatenate([graph.weights for graph in each.graphs]) for each in self.snapshots)
        ends = (np.quantile(each if len(each) else [1.0], [0.01, 0.99], method="nearest") for each in weights)
        return [(float(low), float(high)) for low, high in ends]

    def tensors(self) -> dict[str, dict[str, Tensor]]:
        graphs = [record.graph for record in self.records]
        arrays = {
            "nodes": np.array([graph.n for graph in graphs]),
            "edges": np.array([len(graph.weights) for graph in graphs]),
            "pairs": np.concatenate([graph.pairs for graph in graphs]),
            "weights": np.concatenate([graph.weights for graph in graphs]),
            "first_labels": self.teacher.first_labels,
            "scores": self.assessment.scores,
            "latents": self.assessment.latents,
        }
        files = {
            "graphs": {name: torch.tensor(array) for name, array in arrays.items()},
            "autoencoders": self.classifier.state_dict(),
        }
        return files | ({"oracle": self.teacher.gcn.state_dict()} if self.teacher.gcn else {})

    def documents(self) -> dict[str, Any]:
        snapshots = [
            {
                "name": snapshot.name,
                "graphs": [[record.id, record.label, record.node_names] for record in snapshot.records],
            }
            for snapshot in self.snapshots
        ]
        model = {"mode": self.mode, "oracle": self.teacher.name, "classes": self.teacher.classes}
        return {"model": model, "snapshots": snapshots}

    @classmethod
    def load(cls, bundle: Bundle, device: torch.device) -> Self:
        if bundle.manifest.kind != "dynamic":
            raise InvalidRequestError(
                f"{bundle.ref} classifies nodes, not whole graphs. Name a dynamic model."
            )
        model = bundle.document("model")
        arrays = {name: tensor.numpy() for name, tensor in bundle.tensors("graphs").items()}
        classifier, gcn = GenerativeClassifier().to(device), None
        classifier.load_state_dict(bundle.tensors("autoencoders"))
        if model["oracle"] == GCN:
            gcn = GcnClassifier().to(device)
            gcn.load_state_dict(bundle.tensors("oracle"))
        teacher = Teacher(model["oracle"], tuple(model["classes"]), arrays["first_labels"], gcn)
        snapshots = _snapshots(bundle.document("snapshots"), arrays)
        return cls(
            model["mode"], teacher, classifier, snapshots, Assessment(arrays["scores"], arrays["latents"])
        )


def _snapshots(document: list[dict[str, Any]], arrays: dict[str, np.ndarray]) -> list[Snapshot]:
    cuts = arrays["edges"].cumsum()[:-1]
    pairs, weights = np.split(arrays["pairs"], cuts), np.split(arrays["weights"], cuts)
    graphs = map(WeightedGraph, arrays["nodes"].tolist(), pairs, weights)
    return [
        Snapshot(entry["name"], [Record(id_, next(graphs), *rest) for id_, *rest in entry["graphs"]])
        for entry in document
    ]
