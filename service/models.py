"""The interface between the service and its models, and loading a model from a bundle."""

import gc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from importlib import import_module
from typing import TYPE_CHECKING, Protocol, TypeAlias, cast

import torch

from counterflow.answers import Classification, Explanation
from counterflow.descriptions import ModelCard
from counterflow.dynamic.answers import DynamicClassification, DynamicExplanation
from counterflow.dynamic.queries import DynamicClassifyQuery
from counterflow.errors import CounterflowError, InvalidRequestError
from counterflow.queries import ClassifyQuery
from counterflow.store import Bundle
from counterflow.support.cost import Cost

if TYPE_CHECKING:
    from counterflow.engine.engine import Unfinished
    from counterflow.model import Model as SubjectModel

Query = ClassifyQuery | DynamicClassifyQuery
Answer = Explanation | Classification | DynamicExplanation | DynamicClassification
Pending: TypeAlias = "Query | Unfinished"
"""A query that has no answer yet, alone or with the work done on it so far."""
Examples = dict[str, Mapping[str, object]]


class Model(Protocol):
    """What the scheduler calls on the library's models. Each gets only its own kind of query."""

    def warm(self, *, wait: bool) -> None:
        """Do the set-up that would slow the first request. Without `wait`, compile in the background."""

    def card(self) -> ModelCard:
        """Describe the model."""

    def cost(self, query: Query) -> Cost:
        """Estimate how long a query may take, which decides its lane."""

    def start(self, queries: Sequence[Pending]) -> Sequence["Answer | CounterflowError | Pending"]:
        """Do only each query's quick work. What is still pending goes on to `answer`."""

    def answer(
        self, queries: Sequence[Pending], deadlines: Sequence[float]
    ) -> Sequence[Answer | CounterflowError]:
        """Answer each query, ending its search by its deadline, a `time.monotonic` value."""


Load = Callable[[Bundle, torch.device], Model]


@dataclass(frozen=True, eq=False)
class Served:
    """A loaded, warm model. It stays in memory for as long as the registry or a request refers to it."""

    key: int  # Tells it from a bundle that is later published under the same name and version.
    bundle: Bundle
    model: Model
    card: bytes  # As JSON, since a card with thousands of features is slow to write.
    examples: Examples  # Route → name → a request that this model can answer.

    @cached_property
    def brief_card(self) -> bytes:
        return self.model.card().model_dump_json(include=set(ModelCard.model_fields)).encode()


def require_subject(served: Served, subject: str) -> None:
    """Refuse a route that is only for models of that subject."""
    if served.bundle.manifest.subject != subject:
        takes = cast("SubjectModel", served.model).takes()
        raise InvalidRequestError(f"This route is for a model of {subject}s. {takes}")


def load_model(
    bundle: Bundle, device: torch.device, *, whole_graph: bool = False, extensions: Sequence[str] = ()
) -> Model:
    """Build a bundle's model, after importing the `extensions` that register methods or classifiers."""
    for module in extensions:
        import_module(module)
    return _constructor(bundle.manifest.kind, whole_graph)(bundle, device)


@cache
def _constructor(kind: str, whole_graph: bool) -> Load:
    """Import a kind of model when its first bundle comes, so that a server pays only for those it has."""
    constructor: Callable[[Bundle, torch.device], object]
    if kind == "node":
        from counterflow.opening import open_model

        constructor = partial(open_model, whole_graph=whole_graph)
    else:
        from counterflow.dynamic.model import DynamicModel

        constructor = DynamicModel
    # The libraries' objects live for ever, and walking them would stall each full collection for 100 ms.
    gc.freeze()
    # Each takes only its own kind of query, which the registry checks for every request.
    return cast(Load, constructor)
