"""The discriminative baseline: Kipf and Welling's graph convolutional network."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import GCNConv


class Gcn(nn.Module):
    """Two graph convolutions. The features may be a sparse tensor."""

    hops = 2
    temperature: Tensor

    def __init__(self, width: int, classes: int, hidden: int = 256, dropout: float = 0.5) -> None:
        super().__init__()
        self.first = GCNConv(width, hidden, normalize=False)
        self.dropout = nn.Dropout(dropout)
        self.second = GCNConv(hidden, classes, normalize=False)
        self.register_buffer("temperature", torch.ones(()))

    def forward(self, x: Tensor, adjacency: Tensor) -> Tensor:
        hidden = self.dropout(self.first(x, adjacency).relu())
        return self.second(hidden, adjacency) / self.temperature
