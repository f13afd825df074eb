"""One variational graph autoencoder for each class, and generative classification with the pair.

Prenkaj, Villaizán-Vallelado, Leemann and Kasneci, "Unifying Evolution, Explanation, and Discernment:
A Generative Approach for Dynamic Graph Counterfactuals", KDD 2024.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor, nn
from torch_geometric.nn import SAGEConv

from counterflow.dynamic.features import NUM_FEATURES, GraphBatch, Inputs, Standardiser
from counterflow.dynamic.graphs import Floats, Indices
from counterflow.support.precision import full_precision

HIDDEN = 32
LATENT = 4
# The paper's γ, the posterior's fixed deviation, and σ, the decoder's. It gives no values.
GAMMA = 0.3
SIGMA = 0.5
_GRAPHS_PER_PASS = 128


class Autoencoder(nn.Module):
    """One class's encoder f and decoder g, with p(G | z) = p(A | z) p(X | A, z)."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.ModuleList([SAGEConv(NUM_FEATURES, HIDDEN), SAGEConv(HIDDEN, LATENT)])
        self.decoder = SAGEConv(LATENT, HIDDEN)
        self.to_features = nn.Linear(HIDDEN, NUM_FEATURES)
        self.to_factors = nn.Linear(LATENT, LATENT)

    def forward(self, graphs: GraphBatch, *, sample: bool) -> tuple[Tensor, Tensor]:
        """L(G) = ½ (‖g(z) − G‖² / σ² + ‖f(G)‖²), (B,), and the mean of f(G) over each graph's nodes, (B, D).

        Norms are means over nodes or pairs, so that graphs of all sizes share one scale. z is drawn from
        N(f(G), γ²I) with `sample`, and is f(G) without.
        """
        mu = self.encoder[1](self.encoder[0](graphs.x, graphs.edge_index).relu(), graphs.edge_index)
        z = mu + GAMMA * torch.randn_like(mu) if sample else mu
        x = self.to_features(self.decoder(z, graphs.edge_index).relu())
        error = graphs.mean((x - graphs.x).square()).sum(dim=1) + adjacency_error(self.to_factors(z), graphs)
        return (error / SIGMA**2 + graphs.mean(mu.square()).sum(dim=1)) / 2, graphs.mean(mu)


def adjacency_error(factors: Tensor, graphs: GraphBatch) -> Tensor:
    """Each graph's mean of (Â − A)² over all N² pairs, for Â = H S Hᵀ, (N, D) -> (B,).

    S = diag(1, −1, 1, …) lets Â hold any pattern of signs. The square is expanded into
    ‖Â‖² − 2 ⟨Â, A⟩ + ‖A‖², which costs O(edges) and needs no sampled non-edges.
    """
    h = factors.tanh()
    signs = 1 - 2 * (torch.arange(h.size(1), device=h.device) % 2)
    gram = graphs.sum(h[:, :, None] * h[:, None, :])
    everywhere = (gram.square() * signs.outer(signs)).sum(dim=(1, 2))
    u, v = graphs.edge_index
    decoded = ((h * signs).index_select(0, u) * h.index_select(0, v)).sum(dim=1)
    on_edges = graphs.edge_weight * (graphs.edge_weight - 2 * decoded)
    return everywhere.index_add(0, graphs.batch[u], on_edges) / graphs.sizes.square()


@dataclass(frozen=True)
class Assessment:
    """What the classifier makes of B graphs.

    Attributes:
        scores: log p(y) − L_y(G), which stands for log p(G, y), (B, 2).
        latents: Each graph's place in each class's latent space, (B, 2, D).
    """

    scores: Floats
    latents: Floats

    @property
    def classes(self) -> Indices:
        return self.scores.argmax(axis=1)

    @property
    def probabilities(self) -> Floats:
        return softmax(self.scores.astype(np.float64), axis=1)

    def margins(self, y: int) -> Floats:
        """The log odds of class `y`, (B,)."""
        return self.scores[:, y] - self.scores[:, 1 - y]

    def take(self, rows: Indices) -> "Assessment":
        return Assessment(self.scores[rows], self.latents[rows])


class GenerativeClassifier(nn.Module):
    """Proposition 1: the class of a graph is argmin over y of L_y(G) − log p(y)."""

    log_prior: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.standardiser = Standardiser()
        self.autoencoders = nn.ModuleList([Autoencoder(), Autoencoder()])
        self.register_buffer("log_prior", torch.full((2,), 0.5).log())

    @property
    def device(self) -> torch.device:
        return self.log_prior.device

    def forward(self, graphs: GraphBatch, *, sample: bool = False) -> tuple[Tensor, Tensor]:
        """Both classes' losses L_y(G), (B, 2), and latents, (B, 2, D)."""
        scaled = self.standardiser(graphs)
        losses, latents = zip(*(vgae(scaled, sample=sample) for vgae in self.autoencoders), strict=True)
        return torch.stack(losses, dim=1), torch.stack(latents, dim=1)

    @torch.inference_mode()
    def assess(self, graphs: Sequence[Inputs]) -> Assessment:
        """Score graphs deterministically, with each latent at its posterior mean."""
        with full_precision(self.device):
            passes = [
                self(GraphBatch.of(graphs[start : start + _GRAPHS_PER_PASS], self.device))
                for start in range(0, len(graphs), _GRAPHS_PER_PASS)
            ]
        losses, latents = (torch.cat(parts) for parts in zip(*passes, strict=True))
        return Assessment((self.log_prior - losses).cpu().numpy(), latents.cpu().numpy())
