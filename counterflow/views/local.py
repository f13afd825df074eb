"""Which local view belongs to which model."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from counterflow.models.conditional_flow import ConditionalFlow
from counterflow.models.flow import Flow
from counterflow.models.gcn import Gcn
from counterflow.models.graph_flow import GraphFlow
from counterflow.views.conditional import ConditionalViewer
from counterflow.views.gcn import GcnViewer
from counterflow.views.graph_flow import GraphFlowViewer
from counterflow.views.resident import ResidentGraph

_VIEWERS = {Gcn: GcnViewer, ConditionalFlow: ConditionalViewer, GraphFlow: GraphFlowViewer}


def local_viewer(model: Gcn | Flow, graph: ResidentGraph, cache: Mapping[str, Tensor] | None = None) -> Any:
    """The viewer of a frozen model. Without a stored `cache` it makes one pass over the graph."""
    return _VIEWERS[type(model)](model, graph, cache)
