"""Verified counterfactual explanations for graph classifiers.

`NodeModel`, `LinkModel` and `GraphModel` answer from a bundle in a `Store`, or from a PyG module of your own,
and `Client` talks to a server. Each is imported on first use, so that the client starts without PyTorch. A
name is public if a module lists it in `__all__`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from counterflow.client import Client
    from counterflow.graph_model import GraphModel
    from counterflow.link_model import LinkModel
    from counterflow.node_model import NodeModel
    from counterflow.store import Store

__all__ = ["Client", "GraphModel", "LinkModel", "NodeModel", "Store"]

_HOMES = {
    "Client": "client",
    "GraphModel": "graph_model",
    "LinkModel": "link_model",
    "NodeModel": "node_model",
    "Store": "store",
}


def __getattr__(name: str) -> type:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return vars(import_module(f"{__name__}.{_HOMES[name]}"))[name]
