"""The thesis's two classifiers on the synthetic graph, trained as its sections 5.1 and 5.2.1 say."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from counterflow.graphs.graph import Graph, Split
from counterflow.models.base import Encoding
from counterflow.models.gcn import Gcn
from counterflow.models.graph_flow import GraphFlow
from training.metrics import macro_f1

_GCN_EPOCHS = 50
_GCN_RATE = 1e-3
_FLOW_RATES = (0.01, 0.0033, 0.001)
_BETA = 1.0
_GRADIENT_NORM = 5.0
_CURVE_EVERY = 10


def fit_gcn(graph: Graph, x: Tensor, adjacency: Tensor) -> Gcn:
    model = Gcn(x.shape[1], len(graph.classes))
    labels, train = torch.from_numpy(graph.labels), torch.as_tensor(graph.split == Split.TRAIN)
    optimiser = torch.optim.Adam(model.parameters(), _GCN_RATE, fused=True)
    for _ in range(_GCN_EPOCHS):
        optimiser.zero_grad()
        cross_entropy(model(x, adjacency)[train], labels[train]).backward()
        optimiser.step()
    return model.eval().requires_grad_(False)


def fit_flow(
    graph: Graph, x: Tensor, adjacency: Tensor, epochs_each_rate: int
) -> tuple[GraphFlow, list[dict[str, float]]]:
    """Fit the thesis's flow. Return it as of its last epoch, with points of its training curve."""
    flow, curve = GraphFlow(x.shape[1], len(graph.classes)), []
    labels, train = torch.from_numpy(graph.labels), torch.as_tensor(graph.split == Split.TRAIN)
    optimiser = torch.optim.Adam(flow.parameters(), fused=True)
    for epoch in range(len(_FLOW_RATES) * epochs_each_rate):
        if epoch % _CURVE_EVERY == 0:
            with torch.no_grad():
                curve.append({"epoch": epoch, **_measure(flow.eval().encode(x, adjacency), labels, train)})
        optimiser.param_groups[0]["lr"] = _FLOW_RATES[epoch // epochs_each_rate]
        optimiser.zero_grad()
        encoding = flow.train().encode(x, adjacency)
        classification = cross_entropy(encoding.logits[train], labels[train])
        (_generative_loss(encoding)[train].mean() + _BETA * classification).backward()
        torch.nn.utils.clip_grad_norm_(flow.parameters(), _GRADIENT_NORM)
        optimiser.step()
    return flow.eval().requires_grad_(False), curve


def _generative_loss(encoding: Encoding) -> Tensor:
    """Return each node's -log p(x), up to a constant: equation 3.18, with its signs mended."""
    return encoding.z.square().sum(1) / 2 - encoding.logits.logsumexp(1) - encoding.log_det


def _measure(encoding: Encoding, labels: Tensor, train: Tensor) -> dict[str, float]:
    loss, predicted, point = _generative_loss(encoding), encoding.logits.argmax(1), {}
    for name, nodes in (("training", train), ("validation", ~train)):
        point[f"{name}_loss"] = loss[nodes].mean().item()
        point[f"{name}_f1"] = macro_f1(labels[nodes].numpy(), predicted[nodes].numpy())
    return point
