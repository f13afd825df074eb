"""All that serving a node model needs, and its files in a bundle."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from counterflow.columns import Scales
from counterflow.errors import UnknownModelError
from counterflow.explain.statistics import ClassStatistics
from counterflow.features import Feature
from counterflow.graph import Graph
from counterflow.matrices import Matrix, from_tensors, to_tensors
from counterflow.models.conditional_flow import ConditionalFlow
from counterflow.models.flow import Flow
from counterflow.models.gcn import Gcn
from counterflow.models.graph_flow import GraphFlow
from counterflow.scaling import model_width
from counterflow.store import Bundle

FLOWS: dict[str, type[ConditionalFlow | GraphFlow]] = {
    flow.kind: flow for flow in (ConditionalFlow, GraphFlow)
}


@dataclass(frozen=True, kw_only=True)
class Trained:
    """A graph with its two classifiers, on the host.

    Attributes:
        caches: Each classifier's activations, as its local view keeps them.
        logits: Each classifier's logits for every node, (N, C).
    """

    graph: Graph
    adjacency: csr_array
    scales: Scales
    immutable: tuple[str, ...]
    flow: Flow
    gcn: Gcn
    caches: Mapping[str, Mapping[str, Tensor]]
    logits: Mapping[str, Tensor]
    statistics: ClassStatistics

    def tensors(self) -> dict[str, Mapping[str, Tensor]]:
        graph = self.graph
        matrices: dict[str, Matrix | None] = {
            "x": graph.x,
            "adjacency": self.adjacency,
            "edges": graph.edges,
            "labels": graph.labels,
            "split": graph.split,
            **{f"truth.{name}": values for name, values in graph.truth.items()},
        }
        stored = (to_tensors(name, matrix) for name, matrix in matrices.items() if matrix is not None)
        return {
            "graph": {name: tensor for tensors in stored for name, tensor in tensors.items()},
            "scales": vars(self.scales),
            "flow": self.flow.state_dict(),
            "gcn": self.gcn.state_dict(),
            "flow_cache": self.caches["flow"],
            "gcn_cache": self.caches["gcn"],
            "logits": self.logits,
            "statistics": vars(self.statistics),
        }

    def documents(self) -> dict[str, Any]:
        graph = self.graph
        lists = {"ids": graph.ids, "titles": graph.titles, "texts": graph.texts}
        return {
            "nodes": {name: None if values is None else list(values) for name, values in lists.items()},
            "schema": {
                "flow": self.flow.kind,
                "classes": graph.classes,
                "features": [asdict(feature) for feature in graph.features],
                "immutable": self.immutable,
            },
        }

    @classmethod
    def load(cls, bundle: Bundle) -> Self:
        if bundle.manifest.kind != "node":
            raise UnknownModelError(f"{bundle.ref} is a {bundle.manifest.kind} model. Name a node model.")
        schema, stored = bundle.document("schema"), bundle.tensors("graph")
        arrays: dict[str, np.ndarray] = {name: tensor.numpy() for name, tensor in stored.items()}
        graph = Graph(
            **bundle.document("nodes"),
            edges=arrays["edges"],
            features=tuple(Feature(**f | {"categories": tuple(f["categories"])}) for f in schema["features"]),
            x=from_tensors("x", stored),
            classes=tuple(schema["classes"]),
            labels=arrays["labels"],
            split=arrays["split"],
            source=bundle.manifest.source,
            synthetic=bundle.manifest.synthetic,
            truth={name.removeprefix("truth."): arrays[name] for name in arrays if name.startswith("truth.")},
        )
        shape = model_width(graph.x.shape[1]), len(graph.classes)
        # Building a model draws weights, which must not disturb the caller's random numbers.
        with torch.random.fork_rng(devices=[]):
            flow, gcn = FLOWS[schema["flow"]](*shape), Gcn(*shape)
        for name, model in (("flow", flow), ("gcn", gcn)):
            model.load_state_dict(bundle.tensors(name))
            model.eval().requires_grad_(False)
        return cls(
            graph=graph,
            adjacency=csr_array(from_tensors("adjacency", stored)),
            scales=Scales(**bundle.tensors("scales")),
            immutable=tuple(schema["immutable"]),
            flow=flow,
            gcn=gcn,
            caches={name: bundle.tensors(f"{name}_cache") for name in ("flow", "gcn")},
            logits=bundle.tensors("logits"),
            statistics=ClassStatistics(**bundle.tensors("statistics")),
        )
