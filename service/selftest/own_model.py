"""The check of a user's own model: a PyG module on the device, whose answers plain PyG must confirm."""

import torch

from counterflow.graphs.matrices import dense
from counterflow.node_model import NodeModel
from counterflow.queries import CounterfactualQuery
from service.selftest import graphs
from service.selftest.report import require

_WIDTH, _STEPS, _NODES = 12, 20, 4


def check_own_model(device: torch.device) -> int:
    """How many valid answers were confirmed."""
    from torch_geometric.data import Data
    from torch_geometric.nn.models import GraphSAGE
    from torch_geometric.utils import to_undirected

    graph = graphs.numbers(_WIDTH)
    links = to_undirected(torch.from_numpy(graph.edges))
    data = Data(torch.from_numpy(dense(graph.x)), links, y=torch.from_numpy(graph.labels)).to(device)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        module = GraphSAGE(_WIDTH, 16, 2, graphs.CLASSES).to(device)
    optimiser = torch.optim.Adam(module.parameters(), 0.02)
    for _ in range(_STEPS):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(module(data.x, data.edge_index), data.y).backward()
        optimiser.step()
    model, valid = NodeModel.from_pyg(module, data, confirm=False), 0
    for method in ("sparse", "links"):
        for node in range(_NODES):
            answer = model.explain(CounterfactualQuery(node_id=str(node), method=method))
            edited = answer.apply(data)
            chance = module(edited.x, edited.edge_index)[node].softmax(0)[int(answer.target_class)].item()
            said = answer.counterfactual.probabilities[answer.target_class]
            require(
                abs(chance - said) < 1e-3, f"{method} says {said:.3f} of node {node}, and PyG {chance:.3f}."
            )
            valid += answer.valid
    require(valid, "No answer was found for a PyG module.")
    return valid
