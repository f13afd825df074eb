"""`GraphModule`, the base class of every classifier."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from counterflow.models.base import Abilities, Cache, SubjectKind
from counterflow.models.focus import Focus, Scored
from counterflow.models.inputs import GraphTensors
from counterflow.models.task import Task
from counterflow.models.twins import TwinViewer
from counterflow.models.viewer import SubgraphViewer, Viewer, WholeGraphViewer


class GraphModule(nn.Module):
    """A classifier, which is built as `cls(width, classes)` and stored as its `state_dict`.

    A subclass gives its names, its `hops` and `forward`. A view of its own is only an optimisation.

    Attributes:
        kind: What a bundle calls this architecture.
        name: What a query calls it. A bundle has at most one classifier of each name.
        label, description: What people are shown.
        subject: What it decides on.
        hops: How far away a node's features still affect its logits.
        invertible: It is a `Flow`, and its views are `FlowView`s.
        differentiable: Its views have gradients.
        stepwise: As a `View` has it.
        local: A subgraph is enough for it.
        quick_twins: Its twins cost about what its own view does. Otherwise only `min_survival` asks them.
        trainable: `train` fits one for every bundle. Otherwise it is the user's.
        task: What its scores mean.
        abilities: Which edits it can follow.
        temperature: What `forward` divides its logits by. Training sets it on the validation nodes.
        offsets: What a call adds to the logits of `forward`, (C,), if `shift` found no bias to hold that.
    """

    kind: ClassVar[str]
    name: ClassVar[str]
    label: ClassVar[str]
    description: ClassVar[str]
    hops: ClassVar[int]
    subject: ClassVar[SubjectKind] = "node"
    stepwise: Mapping[int, Sequence[float]] = {}
    invertible: ClassVar[bool] = False
    differentiable: ClassVar[bool] = True
    local: ClassVar[bool] = True
    quick_twins: ClassVar[bool] = True
    trainable: ClassVar[bool] = True
    task: Task = Task()
    abilities: Abilities = Abilities()
    temperature: Tensor
    offsets: Tensor | None

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("temperature", torch.ones(()))
        self.register_buffer("offsets", None)
        self.register_load_state_dict_pre_hook(_expect_offsets)

    @classmethod
    def restored(cls, width: int, classes: int, settings: Mapping[str, Any], *, trusted: bool) -> Self:
        """Build it from a bundle's `settings`, without weights. `trusted` ones never left this process."""
        return cls(width, classes)

    def settings(self) -> dict[str, Any]:
        """Return what a bundle stores of it beside its weights, as JSON's types."""
        return {}

    def weights(self) -> dict[str, Tensor]:
        return self.state_dict()

    def restore_weights(self, weights: Mapping[str, Tensor]) -> None:
        self.load_state_dict(weights, assign=True)  # They stay in the bundle's memory, which is shared.

    def __call__(self, x: Tensor, adjacency: Tensor) -> Tensor:
        return self.with_offsets(super().__call__(x, adjacency))

    def with_offsets(self, logits: Tensor) -> Tensor:
        """Add the `offsets` to logits that a view has computed without calling the model."""
        return logits if self.offsets is None else logits + self.offsets

    def shift(self, offsets: Tensor) -> None:
        """Add `offsets`, (C,), to every node's logits. A model that ends in a bias may add them there."""
        self.offsets = self.with_offsets(offsets)

    @property
    def reach(self) -> int:
        """How many hops a subgraph must hold: one more than `hops`, so that the model may count degrees."""
        return self.hops + 1

    def bind(self, graph: GraphTensors, cache: Cache | None = None) -> Viewer:
        """Make its viewer of `graph`. Without a stored `cache`, that may take a pass over the graph."""
        return SubgraphViewer(self, graph)

    def bind_whole(self, graph: GraphTensors) -> Viewer:
        return WholeGraphViewer(self, graph)

    def bind_twins(self, twins: Sequence[Self], graph: GraphTensors, cache: Cache) -> TwinViewer:
        """Make the viewer of its `twins`. `cache` holds each one's `twin_cache`, stacked along axis 1."""
        return TwinViewer(twins, graph, cache)

    def twin_cache(self, cache: Cache) -> Cache:
        """Make what a bundle keeps of it as a twin, on the host, from its viewer's `cache`."""
        return {}

    def twins_cache(self, twins: Sequence[Self], focus: Focus) -> Cache:
        """Compute that for all its `twins` at the nodes of a focus, stacked along axis 1."""
        return {}

    def scored(self, focus: Focus) -> Scored:
        """Compute its viewer's cache and its logits, at the nodes of a focus."""
        graph, rows = focus.subgraph(self.reach)
        cache = self.bind(graph).cache
        logits = self.all_logits(graph, cache)[rows].cpu()
        return Scored({key: tensor[rows].cpu() for key, tensor in cache.items()}, logits)

    def all_logits(self, graph: GraphTensors, cache: Cache) -> Tensor:
        """Compute every node's logits, (N, C)."""
        return self(*graph.inputs())


def _expect_offsets(module: GraphModule, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Make room for `offsets` before loading, since only some models are stored with them."""
    stored = state.get(f"{prefix}offsets")
    module.offsets = None if stored is None else torch.empty_like(stored, device=module.temperature.device)
