"""Every kind of classifier that a bundle may hold."""

from collections.abc import Callable
from typing import TypeVar

from counterflow.models.module import GraphModule
from counterflow.support.registry import Registry

Kind = TypeVar("Kind", bound=type[GraphModule])

CLASSIFIERS: Registry[type[GraphModule]] = Registry("counterflow.models")
"""By `kind`."""


def register_classifier(*, rank: int = 100) -> Callable[[Kind], Kind]:
    """A class decorator. Classifiers are listed by rising `rank`."""

    def register(cls: Kind) -> Kind:
        CLASSIFIERS.add(cls.kind, cls, rank)
        return cls

    return register


def classifiers_by_name() -> dict[str, type[GraphModule]]:
    """One kind for each name that a query may give. Kinds that share a name differ only inside."""
    return {cls.name: cls for cls in CLASSIFIERS.values()}
