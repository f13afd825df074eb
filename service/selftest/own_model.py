"""The check of a user's own model: a PyG module and its twins, which live on the device."""

from typing import TYPE_CHECKING

import torch
from torch import nn

from counterflow.graphs.matrices import dense
from counterflow.models.survival import Spread
from counterflow.node_model import NodeModel
from service.selftest import graphs
from service.selftest.report import require

if TYPE_CHECKING:
    from torch_geometric.data import Data

_WIDTH, _STEPS, _NODES, _TWINS = 12, 20, 4, 2
_CLOSE = 1e-3


def check_own_model(device: torch.device) -> int:
    """Check answers and their survival against plain PyG, singly and in bulk. Count the valid ones."""
    from torch_geometric.data import Data
    from torch_geometric.utils import to_undirected

    graph = graphs.numbers(_WIDTH)
    links = to_undirected(torch.from_numpy(graph.edges))
    data = Data(torch.from_numpy(dense(graph.x)), links, y=torch.from_numpy(graph.labels)).to(device)
    module, *twins = (_trained(data, seed) for seed in range(1 + _TWINS))
    model, valid = NodeModel.from_pyg(module, data, twins=twins, confirm=False), 0
    for method in ("sparse", "links"):
        bulk = model.explain_many(range(_NODES), method=method, progress=False).to_pylist()
        for node, row in enumerate(bulk):
            answer, where = model.explain(node_id=node, method=method), f"{method}, for node {node},"
            edited, target = answer.apply(data), int(str(answer.target_class))
            logits, *theirs = (each(edited.x, edited.edge_index)[node].detach() for each in (module, *twins))
            chance = logits.softmax(0)[target].item()
            said = (answer.counterfactual.probabilities or {})[str(target)]
            require(abs(chance - said) < _CLOSE, f"{where} says {said:.3f}, and PyG {chance:.3f}.")
            same = (row["valid"], len(row["changes"])) == (answer.valid, len(answer.changes))
            require(same, f"{where} gives another answer in bulk.")
            if answer.valid:
                survival = float(Spread.of([_margin(each.tolist(), target) for each in theirs]).survival())
                require(
                    abs(survival - (answer.summary.survival or 0)) < 10 * _CLOSE,
                    f"{where} states a survival of {answer.summary.survival}, and PyG {survival:.3f}.",
                )
                valid += 1
    require(valid, "No answer was found for a PyG module.")
    return valid


def _trained(data: "Data", seed: int) -> nn.Module:
    from torch_geometric.nn.models import GraphSAGE

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        module = GraphSAGE(_WIDTH, 16, 2, graphs.CLASSES).to(data.x.device)
    optimiser = torch.optim.Adam(module.parameters(), 0.02)
    for _ in range(_STEPS):
        optimiser.zero_grad()
        nn.functional.cross_entropy(module(data.x, data.edge_index), data.y).backward()
        optimiser.step()
    return module


def _margin(logits: list[float], target: int) -> float:
    return logits.pop(target) - max(logits)
