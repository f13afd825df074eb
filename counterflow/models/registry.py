"""The registry of the classifier kinds that a bundle may hold."""

from collections.abc import Callable
from typing import TypeVar

from counterflow.models.module import GraphModule
from counterflow.support.registry import Registry

Kind = TypeVar("Kind", bound=type[GraphModule])

CLASSIFIERS: Registry[type[GraphModule]] = Registry("counterflow.models")
"""The registered classifier classes, keyed by `kind`."""


def register_classifier(*, rank: int = 100) -> Callable[[Kind], Kind]:
    """Return a class decorator that registers a classifier. Classifiers are listed by ascending `rank`."""

    def register(cls: Kind) -> Kind:
        CLASSIFIERS.add(cls.kind, cls, rank)
        return cls

    return register


def classifiers_by_name() -> dict[str, type[GraphModule]]:
    """Map each classifier name that a query may give to one class. Kinds of one name differ only inside."""
    return {cls.name: cls for cls in CLASSIFIERS.values() if cls.subject == "node"}
