"""`Own`, the classifier that wraps a user's PyG module."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from counterflow.errors import OwnModelError, summarise
from counterflow.models.base import Cache
from counterflow.models.inputs import GraphTensors
from counterflow.models.module import GraphModule
from counterflow.models.own.factories import build_module, check_trusted
from counterflow.models.own.view import OwnViewer, Traits
from counterflow.models.registry import register_classifier

_LEAST_PROBABILITY = 1e-30
_NEVER = float(np.log(_LEAST_PROBABILITY))


@register_classifier(rank=30)
class Own(GraphModule):
    """A user's module as a classifier. It runs on the device of `temperature`, in the user's units.

    Attributes:
        confirm: Check each answer on the whole graph. By default, that is done on small graphs.
        recipe: The factory and arguments that build `module`, if it is to be stored.
    """

    kind = name = "own"
    label = "Own model"
    description = "The user's own model"
    trainable = False

    def __init__(
        self,
        module: Callable[[Tensor, Tensor], Tensor],
        *,
        dtype: torch.dtype = torch.float32,
        confirm: bool | None = None,
        recipe: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(0, 0)
        self.module = module
        self.dtype, self.confirm, self.recipe = dtype, confirm, recipe
        self.traits = Traits()

    @classmethod
    def restored(cls, width: int, classes: int, settings: Mapping[str, Any], *, trusted: bool) -> Self:
        recipe = settings["recipe"]
        if not trusted:
            check_trusted(recipe["factory"])
        own = cls(build_module(**recipe), confirm=settings["confirm"], recipe=recipe)
        own.traits = Traits(**settings["traits"])
        return own

    def settings(self) -> dict[str, Any]:
        return {"recipe": self.recipe, "confirm": self.confirm, "traits": self.traits._asdict()}

    def weights(self) -> dict[str, Tensor]:
        """Return copies of the weights, since a file cannot hold weights that layers share."""
        return {name: tensor.clone() for name, tensor in self.state_dict().items()}

    def restore_weights(self, weights: Mapping[str, Tensor]) -> None:
        try:
            self.load_state_dict(weights)
        except RuntimeError as error:
            raise OwnModelError(
                f"The weights no longer fit what the factory builds: {summarise(error)}. Adopt it again."
            ) from error

    @property
    def hops(self) -> int:  # type: ignore[override]
        return self.traits.hops

    @property
    def differentiable(self) -> bool:  # type: ignore[override]
        return self.traits.differentiable

    @property
    def local(self) -> bool:  # type: ignore[override]
        return self.traits.cut != "whole"

    def bind(self, graph: GraphTensors, cache: Cache | None = None) -> OwnViewer:
        return OwnViewer(self, graph, self.traits)

    def bind_whole(self, graph: GraphTensors) -> OwnViewer:
        return OwnViewer(self, graph, self.traits._replace(cut="whole"))

    def all_logits(self, graph: GraphTensors, cache: Cache) -> Tensor:
        with torch.no_grad():
            logits = self.as_logits(self.run(*self.bind(graph).whole_inputs()))
        if not logits.isfinite().all():
            count = int(logits.isfinite().all(1).logical_not().sum())
            raise OwnModelError(
                f"The model returns NaN or infinity for {count:,} of the {len(logits):,} nodes. "
                "Check its weights, and whether it divides by a node's degree or by the sum of its features."
            )
        return logits

    def run(self, x: Tensor, edge_index: Tensor) -> Tensor:
        """Call the module, and return its output, (N, outputs), on the device of `x`."""
        device = self.temperature.device
        try:
            output = self.module(x.to(device, self.dtype), edge_index.to(device))
        except Exception as error:
            raise OwnModelError(
                f"The model raised {summarise(error)}. It was called as module(x, edge_index), with x of "
                f"shape {tuple(x.shape)}."
            ) from error
        if not isinstance(output, Tensor) or output.dim() not in (1, 2) or len(output) != len(x):
            given = (
                f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else f"a {type(output).__name__}"
            )
            raise OwnModelError(
                f"The model returned {given} for {len(x):,} nodes. It must return one tensor, with a row of "
                "class scores for each node."
            )
        return output.reshape(len(x), -1).to(x.device, torch.float32)

    def as_logits(self, output: Tensor) -> Tensor:
        """Convert the module's output to logits. A single output is that of the second of two classes."""
        if self.traits.output == "probabilities":
            both = output if output.shape[1] > 1 else torch.cat([1 - output, output], 1)
            return both.clamp(min=_LEAST_PROBABILITY).log()
        output = output.masked_fill(output.isneginf(), _NEVER)
        return output if output.shape[1] > 1 else torch.cat([torch.zeros_like(output), output], 1)
