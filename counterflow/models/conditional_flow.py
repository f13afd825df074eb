"""A flow over one node's features, conditioned on a summary of the other nodes around it."""

import torch
from torch import Tensor, nn

from counterflow.models.flow import Flow, zero_linear

CONTEXT_WIDTH = 64


class ConditionalFlow(Flow):
    """One coupling block, conditioned on an embedding of c = [(Â - diag Â) X, (Â² - diag Â²) X].

    A node's context leaves the node out. Editing its features therefore leaves the context
    alone, and an explanation costs one row whatever the graph.
    """

    kind = "conditional"
    hops = 2
    clamp = 1.0

    def __init__(self, width: int, classes: int, hidden: int = 64, dropout: float = 0.5) -> None:
        def subnet(inputs: int, outputs: int) -> nn.Module:
            layers = nn.Linear(inputs, hidden), nn.ReLU(), nn.Dropout(dropout), zero_linear(hidden, outputs)
            return nn.Sequential(*layers)

        super().__init__(width, classes, 1, subnet, CONTEXT_WIDTH)
        self.embedding = nn.Linear(2 * width, CONTEXT_WIDTH)
        self.prior = nn.Linear(CONTEXT_WIDTH, classes)

    def embed(self, c: Tensor) -> Tensor:
        """The context of nodes whose c, (B, 2W), is at hand. tanh bounds the prior, even of a hub."""
        return self.embedding(c).tanh()

    def context(self, x: Tensor, adjacency: Tensor) -> Tensor:
        """`embed` for every node. The linear map comes first, so that neither c nor Â² is ever formed."""
        near, far = (x @ weight.T for weight in self.embedding.weight.chunk(2, dim=1))
        rows = torch.repeat_interleave(adjacency.crow_indices().diff())
        weights, zeros = adjacency.values(), near.new_zeros(len(near))
        own_near = zeros.index_add(0, rows, weights * (rows == adjacency.col_indices()))
        own_far = zeros.index_add(0, rows, weights.square())
        spread = adjacency @ (near + adjacency @ far)
        return (spread - own_near[:, None] * near - own_far[:, None] * far + self.embedding.bias).tanh()

    def log_prior(self, context: Tensor) -> Tensor:
        return self.prior(context)

    def _run_block(self, block: nn.Module, h: Tensor, context: Tensor, rev: bool) -> tuple[Tensor, Tensor]:
        (h,), log_det = block((h,), [context], rev=rev)
        return h, log_det
