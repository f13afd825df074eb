"""A typed client for a Counterflow server. It needs no PyTorch."""

from counterflow.client.client import Client
from counterflow.client.transport import ServiceError, UnreachableError
from counterflow.dynamic.queries import InlineGraph
from counterflow.queries import (
    ClassifyQuery,
    Constraints,
    CounterfactualQuery,
    Draft,
    LinkChange,
    LinkConstraints,
    Proposal,
)

__all__ = [
    "ClassifyQuery",
    "Client",
    "Constraints",
    "CounterfactualQuery",
    "Draft",
    "InlineGraph",
    "LinkChange",
    "LinkConstraints",
    "Proposal",
    "ServiceError",
    "UnreachableError",
]
