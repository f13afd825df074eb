"""Opening a bundle as the class that suits its subject."""

import torch

from counterflow.graph_model import GraphModel
from counterflow.link_model import LinkModel
from counterflow.model import Model
from counterflow.node_model import NodeModel
from counterflow.store import Bundle


def open_model(
    bundle: Bundle,
    device: str | torch.device | None = None,
    *,
    whole_graph: bool = False,
    compiled: bool = True,
) -> Model:
    kind = {"pair": LinkModel, "graph": GraphModel}.get(bundle.manifest.subject, NodeModel)
    return kind(bundle, device, whole_graph=whole_graph, compiled=compiled)
