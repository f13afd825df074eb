"""A GCN that turns slow or hangs when a file says so, for resilience_isolation.py."""

import time
from pathlib import Path

import torch
from torch_geometric.nn.models import GCN

FACTORY = "moody:Moody"


class Moody(torch.nn.Module):
    """Each pass first sleeps for as many seconds as the file `switch` holds."""

    def __init__(self, switch: str, features: int) -> None:
        super().__init__()
        self.switch, self.gcn = switch, GCN(features, 16, 2, 2)

    def forward(self, x: torch.Tensor, edge_index: torch.Tensor) -> torch.Tensor:
        time.sleep(float(Path(self.switch).read_text() or 0))
        return self.gcn(x, edge_index)
