"""What the service needs of a model, and how it makes one from a bundle."""

import gc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from importlib import import_module
from typing import Any, Protocol

import torch

from counterflow.descriptions import ModelCard
from counterflow.store import Bundle
from counterflow.support.cost import Cost


class Model(Protocol):
    """A node model or a dynamic one. Each also has its own look-ups, which are called by name.

    One that has `cost` and `start`, as `NodeModel` does, is scheduled by those instead of `is_quick`.
    """

    def warm(self) -> None: ...
    def card(self) -> ModelCard: ...
    def is_quick(self, query: Any) -> bool: ...
    def answer(self, queries: Any, deadlines: Any = None, *, defer: bool = False) -> list[Any]: ...


Load = Callable[[Bundle, torch.device], Model]


@dataclass(frozen=True, eq=False)
class Served:
    """A warm model. It stays in memory for as long as the registry or a request refers to it."""

    key: int  # Tells it from a bundle that is later published under the same name and version.
    bundle: Bundle
    model: Model
    card: bytes  # As JSON, since a card with thousands of features is slow to write.
    examples: dict[str, dict[str, Any]]  # Route → name → a request that this model can answer.

    @cached_property
    def brief_card(self) -> bytes:
        return self.model.card().model_dump_json(include=set(ModelCard.model_fields)).encode()

    @cached_property
    def cost(self) -> Callable[[Any], Cost]:
        """Of a query."""
        model = self.model
        return getattr(model, "cost", lambda query: Cost.QUICK if model.is_quick(query) else Cost.SHORT)


def load_model(
    bundle: Bundle, device: torch.device, *, whole_graph: bool = False, extensions: Sequence[str] = ()
) -> Model:
    """`extensions` are modules that register methods or classifiers, for a new process to import."""
    for module in extensions:
        import_module(module)
    return _constructor(bundle.manifest.kind, whole_graph)(bundle, device)


@cache
def _constructor(kind: str, whole_graph: bool) -> Load:
    """Import a kind of model when its first bundle comes, so that a server pays only for those it has."""
    constructor: Load
    if kind == "node":
        from counterflow.node_model import NodeModel

        class NeverWaiting(NodeModel):
            def warm(self, *, wait: bool = False) -> None:
                super().warm(wait=wait)

        constructor = partial(NeverWaiting, whole_graph=whole_graph)
    else:
        from counterflow.dynamic.model import DynamicModel

        constructor = DynamicModel
    # The libraries' objects live for ever, and walking them would stall each full collection for 100 ms.
    gc.freeze()
    return constructor
