"""The flow of Ohly, "Flow-based counterfactuals for interpretable graph node classification"."""

from contextvars import ContextVar

from torch import Tensor, nn
from torch_geometric.nn import GCNConv

from counterflow.models.flow import Flow, zero_linear

# FrEIA concatenates a condition to the features, so the graph cannot travel as one.
# A context variable reaches the subnets without any state that two threads would share.
_ADJACENCY: ContextVar[Tensor] = ContextVar("adjacency")


class GraphSubnet(nn.Module):
    def __init__(self, inputs: int, outputs: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.conv = GCNConv(inputs, hidden, normalize=False)
        self.dropout = nn.Dropout(dropout)
        self.out = zero_linear(hidden, outputs)

    def forward(self, h: Tensor) -> Tensor:
        return self.out(self.dropout(self.conv(h, _ADJACENCY.get()).relu()))


class GraphFlow(Flow):
    """Two coupling blocks whose subnets are graph convolutions. Its context is Â itself."""

    kind = "graph"
    hops = 4
    clamp = 2.0

    def __init__(self, width: int, classes: int, hidden: int = 128, dropout: float = 0.5) -> None:
        super().__init__(width, classes, 2, lambda i, o: GraphSubnet(i, o, hidden, dropout))

    def context(self, x: Tensor, adjacency: Tensor) -> Tensor:
        return adjacency

    def log_prior(self, context: Tensor) -> Tensor:
        return self.means.new_zeros(len(self.means))

    def _run_block(self, block: nn.Module, h: Tensor, context: Tensor, rev: bool) -> tuple[Tensor, Tensor]:
        token = _ADJACENCY.set(context)
        try:
            (h,), log_det = block((h,), rev=rev)
        finally:
            _ADJACENCY.reset(token)
        return h, log_det
