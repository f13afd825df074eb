"""`Own`, the classifier that wraps a user's PyG module."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import torch
from torch import Tensor, nn

from counterflow.errors import OwnModelError, summarise
from counterflow.graphs.edit import NO_EDIT
from counterflow.graphs.graph import Graph
from counterflow.models.base import Abilities, Cache
from counterflow.models.inputs import GraphTensors
from counterflow.models.module import GraphModule
from counterflow.models.own.bound import Traits
from counterflow.models.own.calls import ByName, Pipeline
from counterflow.models.own.copying import for_explaining
from counterflow.models.own.factories import Absent, build_module, check_trusted, imported_function
from counterflow.models.own.outputs import as_scores
from counterflow.models.own.view import OwnTwins, OwnViewer
from counterflow.models.registry import register_classifier
from counterflow.models.task import Task
from counterflow.support.interruption import between_steps

if TYPE_CHECKING:
    from torch_geometric.data import Data


@register_classifier(rank=30)
class Own(GraphModule):
    """A user's module as a classifier. It runs on the device of `temperature`, in the user's units.

    Attributes:
        confirm: Check each answer on the whole graph. By default, that is done on small graphs.
        recipe: To store it: its `factory` and `arguments`, and the names of any `call` and `transform`.
    """

    kind = name = "own"
    label = "Own model"
    description = "The user's own model"
    trainable = False
    viewer: ClassVar[type[OwnViewer]] = OwnViewer

    def __init__(
        self,
        module: Any,
        pipeline: Pipeline | None = None,
        *,
        confirm: bool | None = None,
        recipe: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(0, 0)
        self.module, self.pipeline = module, pipeline or Pipeline()
        self.confirm, self.recipe = confirm, recipe
        self.traits = Traits()

    @classmethod
    def restored(cls, width: int, classes: int, settings: Mapping[str, Any], *, trusted: bool) -> Self:
        recipe = settings["recipe"]
        if not trusted:
            check_trusted(recipe)
        module = for_explaining(build_module(recipe["factory"], recipe["arguments"]))
        call, transform = (imported_function(role, recipe.get(role)) for role in ("call", "transform"))
        call = call or ByName(**settings.get("by_name") or {})
        pipeline = Pipeline(
            call,
            transform,
            settings.get("part"),
            settings.get("node_type"),
            target_type=settings.get("target_type"),
        )
        own = cls(module, pipeline, confirm=settings["confirm"], recipe=recipe)
        own.traits, own.task = Traits(**settings["traits"]), Task(**settings.get("task", {}))
        own.abilities = Abilities(**settings.get("abilities", {}))
        return own

    def settings(self) -> dict[str, Any]:
        call, _, part, node_type, _, target_type = self.pipeline
        return {
            "recipe": self.recipe,
            "by_name": asdict(call) if isinstance(call, ByName) else None,
            "part": part,
            "node_type": node_type,
            "target_type": target_type,
            "confirm": self.confirm,
            "traits": self.traits._asdict(),
            "task": {"kind": self.task.kind, "outputs": self.task.outputs, "spreads": self.task.spreads},
            "abilities": self.abilities._asdict(),
        }

    def weights(self) -> dict[str, Tensor]:
        """Return copies of the weights, since a file cannot hold weights that layers share."""
        # A factory builds the module without the wrapper of DataParallel or torch.compile.
        wrapped = "module.module." if isinstance(self.module, nn.DataParallel) else "module."
        return {
            name.replace(wrapped, "module.", 1).replace("._orig_mod.", "."): tensor.to_dense().clone()
            for name, tensor in self.state_dict().items()
            if isinstance(tensor, Tensor)
        }

    def restore_weights(self, weights: Mapping[str, Tensor]) -> None:
        """Load the weights in their own dtype, whichever the factory gives."""
        if isinstance(self.module, Absent):
            weights = {name: weights[name] for name in self.state_dict()}
        try:
            self.load_state_dict({name: tensor.clone() for name, tensor in weights.items()}, assign=True)
        except RuntimeError as error:
            raise OwnModelError(
                f"The weights do not fit what the factory builds: {summarise(error)}. Check the factory and "
                "its arguments, and publish the model again."
            ) from error

    @property
    def hops(self) -> int:  # type: ignore[override]
        return self.traits.hops

    @property
    def differentiable(self) -> bool:  # type: ignore[override]
        return self.traits.differentiable

    @property
    def stepwise(self) -> dict[int, Sequence[float]]:  # type: ignore[override]
        return dict(self.traits.stepwise)

    @property
    def local(self) -> bool:  # type: ignore[override]
        return self.traits.cut != "whole"

    def bind(self, graph: GraphTensors, cache: Cache | None = None) -> OwnViewer:
        return self.viewer(self, graph, self.traits)

    def bind_whole(self, graph: GraphTensors) -> OwnViewer:
        return self.viewer(self, graph, self.traits._replace(cut="whole"))

    def bind_twins(self, twins: Sequence["Own"], graph: GraphTensors, cache: Cache) -> OwnTwins:
        return OwnTwins([twin.bind(graph) for twin in twins], graph)

    def all_logits(self, graph: GraphTensors, cache: Cache) -> Tensor:
        if isinstance(self.module, Absent):  # Opening a version that has lost nodes scores the rest anew.
            origin = cast(Graph, graph.origin)
            return torch.full((origin.num_nodes, len(origin.classes)), torch.nan)
        viewer = self.bind(graph)
        with torch.no_grad():
            return all_finite(viewer.scores(viewer.whole(NO_EDIT)))

    def prepared(self, data: "Data") -> "Data":
        between_steps()
        return self.pipeline.prepared(data, self.temperature.device)

    def called(self, prepared: "Data", *pairs: Tensor) -> object:
        return self.pipeline.output(
            self.module, prepared, *(each.to(self.temperature.device) for each in pairs)
        )

    def run(self, data: "Data", count: int, *more: Tensor) -> Tensor:
        """Transform `data` and call the module. Return its output for `count` subjects, (count, outputs)."""
        pipeline, data = self.pipeline, self.prepared(data)
        output = pipeline.scores(self.called(data, *more))
        if isinstance(output, Tensor) and count == 1 and output.dim() < 2 and self.subject != "node":
            output = output.reshape(1, -1)  # As after `squeeze`.
        if isinstance(output, Tensor) and output.dim() in (1, 2):
            # A transform may append nodes of its own, such as a virtual one.
            grown = (
                pipeline.transform and pipeline.node_type is None and count < len(output) == data.num_nodes
            )
            if (grown and self.subject == "node") or len(output) == count:
                return output.reshape(len(output), -1)[:count].float()
        given = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else f"a {type(output).__name__}"
        raise OwnModelError(
            f"The model returned {given} for {count:,} {self.subject}s. Give a 'call' that returns one "
            f"tensor, with a row of scores for each {self.subject}. NodeModel explains models of nodes, "
            "LinkModel of pairs, and GraphModel of whole graphs."
        )

    def as_scores(self, output: Tensor) -> Tensor:
        return as_scores(output, self.traits.output, self.task.kind)

    def agree(self, scores: Tensor, others: Tensor, looseness: float = 1.0) -> bool:
        """Test whether two sets of scores differ only by rounding, which grows with the largest of them."""
        if self.task.kind == "classes":
            gap, size = scores.log_softmax(-1) - others.log_softmax(-1), others.abs().amax(-1, keepdim=True)
        else:
            gap, size = scores - others, others.abs()
        unit = scores.new_tensor(self.task.spreads) / 2 if self.task.spreads else 1.0
        return bool((gap.abs() <= looseness * (2e-4 * unit + 2e-5 * size)).all())


def all_finite(scores: Tensor, subject: str = "node") -> Tensor:
    if count := int(scores.isfinite().all(1).logical_not().sum()):
        raise OwnModelError(
            f"The model returns NaN or infinity for {count:,} of the {len(scores):,} {subject}s. "
            "Check its weights, and whether it divides by a node's degree or by the sum of its features."
        )
    return scores
