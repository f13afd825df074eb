"""A user's own model, for `.ci/image`. Run as a program, it writes a synthetic graph and trained weights."""

from pathlib import Path

import pandas as pd
import torch
from safetensors.torch import save_file
from torch_geometric.nn.models import GraphSAGE
from torch_geometric.utils import to_undirected

NODES = 200


def build():
    return GraphSAGE(in_channels=4, hidden_channels=8, num_layers=2, out_channels=2)


if __name__ == "__main__":
    torch.manual_seed(0)
    x, ring = torch.randn(NODES, 4), torch.stack([torch.arange(NODES), torch.arange(NODES).roll(1)])
    y, module = (x[:, 0] + x[:, 1] > 0).long(), build()
    optimiser = torch.optim.Adam(module.parameters(), 0.05)
    for _ in range(50):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(module(x, to_undirected(ring)), y).backward()
        optimiser.step()
    save_file(module.state_dict(), "weights.safetensors")
    Path("graph").mkdir()
    nodes = pd.DataFrame(x.numpy(), columns=list("abcd")).assign(id=range(NODES), label=y.numpy())
    nodes.to_parquet("graph/nodes.parquet")
    pd.DataFrame(ring.T.numpy(), columns=["source", "target"]).to_csv("graph/edges.csv", index=False)
