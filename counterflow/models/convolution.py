"""The graph convolution that the GCN and the graph flow are made of."""

import torch
from torch import Tensor, nn


class GraphConvolution(nn.Module):
    """The layer Â X W + b: PyG's `GCNConv(normalize=False)`, with its parameter names and initialisation.

    Importing PyG for these two products would cost each of a server's processes 130 MB and two seconds.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.bias = nn.Parameter(torch.zeros(outputs))
        with torch.random.fork_rng(devices=[]):  # `skip_init` would import SymPy, which takes a second.
            self.lin = nn.Linear(inputs, outputs, bias=False)
        for _ in range(2):  # `GCNConv` draws twice, so a seed gives the weights that it gives there.
            nn.init.xavier_uniform_(self.lin.weight)

    def forward(self, x: Tensor, adjacency: Tensor) -> Tensor:
        return torch.sparse.mm(adjacency, self.lin(x)) + self.bias
