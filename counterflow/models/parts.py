"""`BundleParts`: a model's graph, classifiers and statistics, and how a bundle stores them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from counterflow.errors import NewerBundleError, StoreError, UnknownModelError, quote
from counterflow.features import Feature
from counterflow.graphs.changes import Difference, without_nodes
from counterflow.graphs.columns import Scales
from counterflow.graphs.formulas import Formulas
from counterflow.graphs.graph import Graph, Split
from counterflow.graphs.graph_set import GraphSet
from counterflow.graphs.guidance import CAUTIONS, Guidance, find_cautions
from counterflow.graphs.matrices import Matrix, from_tensors, to_tensors
from counterflow.graphs.pyg_data import PygData
from counterflow.graphs.ranks import Ranks
from counterflow.graphs.scaling import model_width
from counterflow.graphs.topics import Topics
from counterflow.models.base import Cache, SubjectKind
from counterflow.models.flow import Flow
from counterflow.models.focus import Focus, few_within
from counterflow.models.inputs import GraphTensors
from counterflow.models.module import GraphModule
from counterflow.models.registry import CLASSIFIERS
from counterflow.models.statistics import ClassStatistics
from counterflow.models.task import Task
from counterflow.profile import NO_PROFILE, Profile, Rule
from counterflow.store import Bundle
from counterflow.store.ledger import removed_among
from counterflow.store.unpublished import Unpublished
from counterflow.support.precision import full_precision

UNFAMILIAR = 0.05
"""A node is unfamiliar if less than this share of its class had a lower density at training."""


class Twins(NamedTuple):
    """A classifier's retrainings, and what is cached of them: tensors by node and then by twin."""

    models: Sequence[GraphModule]
    cache: Cache

    @classmethod
    def of(cls, twins: Sequence[tuple[GraphModule, Cache]]) -> Self:
        """Gather twins, each with its own `twin_cache`."""
        stacked = {key: torch.stack([cache[key] for _, cache in twins], 1) for key in twins[0][1]}
        return cls([model for model, _ in twins], stacked)

    def weights(self) -> dict[str, Tensor]:
        places = enumerate(self.models)
        return {f"{k}.{name}": tensor for k, model in places for name, tensor in model.weights().items()}


@dataclass(frozen=True, kw_only=True)
class BundleParts:
    """A graph with its classifiers, on the host. Every mapping is by the classifiers' names.

    Attributes:
        caches: The activations that each classifier's views reuse.
        logits: Each classifier's logits for every node, (N, C), or every whole graph. Pairs have none.
        graphs: For a model of whole graphs, those. `graph` is then all of them as one.
        caveats: For the classifiers that are to be doubted, a sentence that says why.
        twins: Each classifier's retrainings, if it has any. Formats 1 and 2 have none.
        drawn: The parts of the split that the data did not give. Formats 1 and 2 do not say.
    """

    graph: Graph
    scales: Scales
    immutable: tuple[str, ...]
    guidance: Guidance
    classifiers: Mapping[str, GraphModule]
    caches: Mapping[str, Mapping[str, Tensor]]
    logits: Mapping[str, Tensor]
    statistics: ClassStatistics
    caveats: Mapping[str, str | None] = field(default_factory=dict)
    twins: Mapping[str, Twins] = field(default_factory=dict)
    drawn: tuple[Split, ...] = ()
    graphs: GraphSet | None = None

    @property
    def flow(self) -> Flow:
        """The flow, which gives each answer's plausibility. A user's model may have none."""
        return cast(Flow, self.classifiers[Flow.name])

    @property
    def has_flow(self) -> bool:
        return any(model.invertible for model in self.classifiers.values())

    @property
    def served(self) -> Mapping[str, GraphModule]:
        """The classifiers that a query may name, the default first. A user's model is served alone."""
        given = {name: model for name, model in self.classifiers.items() if not model.trainable}
        return given or self.classifiers

    @property
    def default_classifier(self) -> str:
        return next(iter(self.served))

    @property
    def subject(self) -> SubjectKind:
        return self.classifiers[self.default_classifier].subject

    @cached_property
    def task(self) -> Task:
        """What the scores mean, with the decision that the profile declares."""
        task = self.classifiers[self.default_classifier].task
        return task.deciding(self.guidance.profile or NO_PROFILE, self.graph.classes)

    @cached_property
    def formulas(self) -> Formulas | None:
        """The profile's formulas and conditions, if it has any."""
        return self.guidance.formulas(self.graph.features)

    @property
    def reads_codes(self) -> bool:
        """Whether the model reads a code for "not known" as it is. Only a user's own does."""
        return not self.classifiers[self.default_classifier].trainable

    def why_fixed(self, *, links: bool = True) -> str | None:
        """Say why the graph cannot change, if so. With `links`, nodes or links are to come or go."""
        if self.subject != "node":
            return f"it scores {self.subject}s"
        if self.task.kind != "classes":
            return f"its task is {quote(self.task.kind)}, and an extension counts classes"
        if self.graph.data is not None:
            return "it holds its graph as its own module reads it, with the links' order and attributes"
        cause = self.classifiers[self.default_classifier].abilities.no_links
        return f"its nodes and links cannot be added or removed, since {cause}" if cause and links else None

    def rescored(
        self, difference: Difference, bundle: Bundle | Unpublished, device: torch.device
    ) -> tuple[Self, Tensor | None]:
        """Bring the caches and logits up to date with a changed `graph`, by scoring the nodes that feel it.

        With a flow, also mask which of the new nodes are unfamiliar.

        Args:
            bundle: Where any earlier cache lies that has not been read.
        """
        graph, kept = self.graph, difference.kept
        resident = GraphTensors(graph, self.scales.to(device).scaler)
        # Where no node feels a change, any one will do.
        touched = difference.touched if len(difference.touched) else np.zeros(1, np.int64)

        @cache
        def focus_within(hops: int | None) -> Focus:
            return Focus(
                resident, graph.labels, None if hops is None else few_within(graph.adjacency, touched, hops)
            )

        def patched(fresh: Cache, earlier: Cache | None, file: str, focus: Focus) -> Cache:
            if focus.nodes is None or not fresh:
                return fresh
            earlier = earlier or bundle.tensors(file)
            return {key: _patched(earlier[key], kept, rows, focus.nodes) for key, rows in fresh.items()}

        caches, logits, twins, rare = {}, dict[str, Tensor](), {}, None
        with full_precision(device), torch.no_grad():
            for name, model in self.classifiers.items():
                # How far a user's module looks was only measured, on the earlier graph.
                focus = focus_within(model.reach if model.local and model.trainable else None)
                scored = model.to(device).scored(focus)
                caches[name] = patched(scored.cache, self.caches.get(name), f"{name}_cache", focus)
                logits |= patched({name: scored.logits}, self.logits, "logits", focus)
                if scored.densities is not None:
                    classes, densities = (
                        each[len(each) + len(kept) - graph.num_nodes :] for each in scored.densities
                    )
                    rare = densities < self.statistics.densities.quantile(UNFAMILIAR, dim=1)[classes]
                if name in self.twins:
                    models, earlier = self.twins[name]
                    fresh = model.twins_cache([twin.to(device) for twin in models], focus)
                    twins[name] = Twins(models, patched(fresh, earlier, f"{name}_twins_cache", focus))
        return replace(self, caches=caches, logits=logits, twins=twins), rare

    def tensors(self) -> dict[str, Mapping[str, Tensor]]:
        graph = self.graph
        matrices: dict[str, Matrix | None] = {
            "x": graph.x,
            "adjacency": graph.adjacency,
            "edges": graph.edges,
            "labels": graph.labels,
            "missing": graph.missing,
            "split": graph.split,
            "targets": graph.targets,
            **{f"truth.{name}": values for name, values in graph.truth.items()},
        }
        stored = (to_tensors(name, matrix) for name, matrix in matrices.items() if matrix is not None)
        return {
            **({"data": graph.data.stored()[0]} if graph.data else {}),
            **({"graphs": self._stored_graphs[0]} if self.graphs else {}),
            "graph": {name: tensor for tensors in stored for name, tensor in tensors.items()},
            "scales": vars(self.scales),
            "ranks": self.guidance.ranks._asdict(),
            **({"topics": topics._asdict()} if (topics := self.guidance.topics) else {}),
            **{name: model.weights() for name, model in self.classifiers.items()},
            **{f"{name}_cache": cache for name, cache in self.caches.items()},
            **{f"{name}_twins": twins.weights() for name, twins in self.twins.items()},
            **{f"{name}_twins_cache": twins.cache for name, twins in self.twins.items()},
            "logits": self.logits,
            "statistics": vars(self.statistics),
        }

    def documents(self) -> dict[str, Any]:
        graph = self.graph
        lists = {"ids": graph.ids, "titles": graph.titles, "texts": graph.texts}
        lists |= {"other_ids": graph.other_ids} if graph.other_ids else {}
        return {
            "nodes": {name: None if values is None else list(values) for name, values in lists.items()},
            **({"graphs": self._stored_graphs[1]} if self.graphs else {}),
            "schema": {
                "classifiers": {
                    name: {"kind": model.kind} | model.settings() for name, model in self.classifiers.items()
                },
                "classes": graph.classes,
                "features": [asdict(feature) for feature in graph.features],
                "immutable": self.immutable,
                "reading": graph.reading,
                "data": graph.data and graph.data.stored()[1],
                "normalised": self.guidance.normalised,
                "profile": self.guidance.profile and self.guidance.profile.as_json(),
                "cautions": {name: vars(self.guidance)[name] for name in CAUTIONS},
                "rules": [rule.model_dump(exclude_none=True) for rule in self.guidance.rules],
                "twins": {
                    name: [{"kind": model.kind} | model.settings() for model in twins.models]
                    for name, twins in self.twins.items()
                },
                "drawn": [part.name.lower() for part in self.drawn],
            },
        }

    @cached_property
    def _stored_graphs(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        return cast(GraphSet, self.graphs).stored()

    @classmethod
    def load(
        cls, bundle: Bundle | Unpublished, *, caches: bool = True, subject: SubjectKind = "node"
    ) -> Self:
        """Read a bundle of a model of that `subject`, without the nodes that its name has had removed."""
        parts = cls.stored(bundle, caches=caches, subject=subject)
        graph = parts.graph
        if not (
            gone := removed_among([*graph.ids, *graph.other_ids], bundle.removed) if bundle.removed else ()
        ):
            return parts
        if cause := parts.why_fixed() or ("no other would be left" if len(gone) == graph.num_nodes else None):
            raise StoreError(
                f"{bundle.ref} holds nodes that were removed from {quote(bundle.ref.name)}, and cannot do "
                f"without them: {cause}. Retire it, and publish the model again without those nodes."
            )
        smaller, difference = without_nodes(graph, gone)
        return replace(parts, graph=smaller).rescored(difference, bundle, torch.device("cpu"))[0]

    @classmethod
    def stored(
        cls, bundle: Bundle | Unpublished, *, caches: bool = True, subject: SubjectKind = "node"
    ) -> Self:
        """Read just what a bundle's files hold."""
        if (held := bundle.manifest.subject) != subject:
            raise UnknownModelError(f"{bundle.ref} is a {held} model. Name a {subject} model.")
        schema, graph = _schema(bundle), stored_graph(bundle)
        shape = model_width(graph.x.shape[1]), len(graph.classes)
        classifiers = {
            name: _classifier(bundle, entry, bundle.tensors(name), shape)
            for name, entry in schema["classifiers"].items()
        }
        return cls(
            graph=graph,
            scales=Scales(**bundle.tensors("scales")),
            immutable=tuple(schema["immutable"]),
            guidance=_guidance(bundle, schema, graph),
            classifiers=classifiers,
            caches={name: bundle.tensors(f"{name}_cache") for name in classifiers if caches},
            logits=bundle.tensors("logits"),
            statistics=_statistics(bundle.tensors("statistics")),
            caveats=_caveats(bundle.manifest.metrics, classifiers),
            twins={
                name: _twins(bundle, name, entries, shape, caches)
                for name, entries in schema.get("twins", {}).items()
            },
            drawn=tuple(Split[part.upper()] for part in schema.get("drawn", ())),
            graphs=GraphSet.restored(bundle.tensors("graphs"), bundle.document("graphs"))
            if subject == "graph"
            else None,
        )


def stored_graph(bundle: Bundle | Unpublished) -> Graph:
    """Read the graph as a bundle's files hold it, and none of the weights."""
    schema, stored = _schema(bundle), bundle.tensors("graph")
    arrays: dict[str, np.ndarray] = {name: tensor.numpy() for name, tensor in stored.items()}
    graph = Graph(
        **bundle.document("nodes"),
        edges=arrays["edges"],
        features=tuple(Feature(**f | {"categories": tuple(f["categories"])}) for f in schema["features"]),
        x=from_tensors("x", stored),
        classes=tuple(schema["classes"]),
        labels=arrays["labels"],
        missing=cast(csr_array, from_tensors("missing", stored)) if "missing.data" in stored else None,
        split=arrays.get("split"),
        targets=arrays.get("targets"),
        data=PygData.restored(bundle.tensors("data"), schema["data"]) if schema.get("data") else None,
        reading=schema["reading"],
        source=bundle.manifest.source,
        synthetic=bundle.manifest.synthetic,
        truth={name.removeprefix("truth."): arrays[name] for name in arrays if name.startswith("truth.")},
    )
    vars(graph)["adjacency"] = from_tensors("adjacency", stored)  # Fills the property's cache.
    return graph


def _patched(earlier: Tensor, kept: np.ndarray, fresh: Tensor, nodes: np.ndarray) -> Tensor:
    """Take the rows `kept`, and write `fresh` ones at the sorted `nodes`, which include all new ones."""
    rows = np.empty((max(len(kept), nodes[-1] + 1), *fresh.shape[1:]), fresh.numpy().dtype)
    earlier.numpy().take(kept, 0, rows[: len(kept)], mode="clip")
    rows[nodes] = fresh.numpy()
    return torch.from_numpy(rows)


def _schema(bundle: Bundle | Unpublished) -> dict[str, Any]:
    """Read the schema, upgraded to the current format. Format 1 always had the same two classifiers."""
    schema = bundle.document("schema")
    if "classifiers" in schema:
        return schema
    listed = {"flow": {"kind": f"{schema['flow']}_flow"}, "gcn": {"kind": "gcn"}}
    return schema | {"classifiers": listed, "reading": None}


def _guidance(bundle: Bundle | Unpublished, schema: Mapping[str, Any], graph: Graph) -> Guidance:
    profile = None if schema.get("profile") is None else Profile.model_validate(schema["profile"])
    cautions = schema.get("cautions") or find_cautions(
        graph, profile or NO_PROFILE
    )  # Formats 1 and 2 lack them.
    if "ranks.safetensors" not in bundle.manifest.files:  # Format 1.
        return Guidance(Ranks.fit(graph.features, graph.x), **cautions)
    return Guidance(
        Ranks(**bundle.tensors("ranks")),
        profile,
        tuple(Rule(**rule) for rule in schema["rules"]),
        Topics(**bundle.tensors("topics")) if "topics.safetensors" in bundle.manifest.files else None,
        schema.get("normalised", False),
        **cautions,
    )


def _statistics(stored: Mapping[str, Tensor]) -> ClassStatistics:
    """Read the classes' statistics. Format 1 has no variances."""
    return ClassStatistics(**{"variances": torch.zeros_like(stored["feature_means"]), **stored})


def _caveats(metrics: Mapping[str, Any], names: Iterable[str]) -> dict[str, str | None]:
    """Read each classifier's caveat. Format 1 has only the bundle's own, which is about its flow."""
    own = {name: metrics.get(name, {}).get("caveat") for name in names}
    return own | {Flow.name: metrics.get("caveat")}


def _twins(
    bundle: Bundle | Unpublished,
    name: str,
    entries: Sequence[Mapping[str, Any]],
    shape: tuple[int, int],
    cached: bool,
) -> Twins:
    weights: list[dict[str, Tensor]] = [{} for _ in entries]
    for key, tensor in bundle.tensors(f"{name}_twins").items():
        place, own = key.split(".", 1)
        weights[int(place)][own] = tensor
    models = [_classifier(bundle, entry, each, shape) for entry, each in zip(entries, weights, strict=True)]
    return Twins(models, bundle.tensors(f"{name}_twins_cache") if cached else {})


def _classifier(
    bundle: Bundle | Unpublished,
    entry: Mapping[str, Any],
    weights: Mapping[str, Tensor],
    shape: tuple[int, int],
) -> GraphModule:
    if (kind := entry["kind"]) not in CLASSIFIERS:
        raise NewerBundleError(
            f"Bundle {bundle.ref} holds a classifier of the kind {quote(kind)}, which is not known here. "
            "Upgrade Counterflow, or import the module that registers that kind."
        )
    # Building a model draws weights, which must not disturb the caller's random numbers.
    with torch.random.fork_rng(devices=[]):
        model = CLASSIFIERS[kind].restored(*shape, entry, trusted=isinstance(bundle, Unpublished))
    model.restore_weights(weights)
    return model.eval().requires_grad_(False)
