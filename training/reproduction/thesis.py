"""The rows of Table 5.2: the thesis's models, trained as its sections 5.1 and 5.2.1 say, and its methods."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from time import process_time
from typing import cast

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from counterflow.graphs.graph import Graph, Split
from counterflow.graphs.scaling import Scaler
from counterflow.models.base import Encoding, FlowView
from counterflow.models.gcn import Gcn
from counterflow.models.graph_flow import GraphFlow
from counterflow.models.inputs import GraphTensors
from training.metrics import macro_f1
from training.reproduction.literal import (
    Descent,
    RawAnswers,
    literal_ecinn,
    literal_wachter,
    negative_distances,
)
from training.reproduction.plan import CURVE_W, Plan
from training.reproduction.runs import Result
from training.reproduction.trial import Trial

WITH_ADAM = ", Adam"
"""Marks the second reading of Wachter's method."""

_LINKS_IN_BATCH = 400
"""About how many links the nodes of one batch have. Larger neighbourhoods fall out of the CPU's cache."""
_GCN_EPOCHS = 50
_GCN_RATE = 1e-3
_FLOW_RATES = (0.01, 0.0033, 0.001)
_BETA = 1.0
_GRADIENT_NORM = 5.0
_CURVE_EVERY = 10


def run_thesis(plan: Plan, sigma: float, seed: int, *, edges: bool) -> Result:
    """Train both models, on the graph or on its bare nodes, and measure their rows."""
    trial = Trial.of(sigma, seed)
    graph = trial.graph
    unscaled = Scaler(*(torch.full(graph.x.shape[1:], value, dtype=torch.float64) for value in (1, 0)))
    resident = GraphTensors(graph if edges else replace(graph, edges=graph.edges[:, :0]), unscaled)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        gcn = fit_gcn(graph, *resident.inputs())
        flow, curve = fit_flow(graph, *resident.inputs(), plan.epochs_each_rate)
    as_written = Descent(steps=plan.wachter_steps)
    # The published magnitudes need steps of η whatever the slope, and a distance term that barely pulls.
    # A mean over the whole feature matrix, which is what the thesis optimises, gives such a term.
    reread = replace(as_written, optimiser=torch.optim.Adam, distance_weight=1 / graph.x.size)
    on_gcn, on_flow = _Bench(trial, resident, gcn), _Bench(trial, resident, flow)
    rows = [on_flow.ecinn(w, plan.pairs) | {"method": "ECINN", "w": w} for w in CURVE_W if edges]
    for name, bench in (("DC", on_gcn), ("GC", on_flow)):
        method = f"Wachter ({name}{'' if edges else ', no edges'})"
        most = plan.costly_pairs if edges and bench is on_flow else plan.pairs
        rows.append(bench.wachter(as_written, most) | {"method": method})
        rows.append(bench.wachter(reread, plan.pairs) | {"method": method + WITH_ADAM})
    return {"sigma": sigma, "seed": seed, "edges": edges, "rows": rows, "curve": curve}


class _Bench:
    """Measures the thesis's methods for one model on one graph."""

    def __init__(self, trial: Trial, graph: GraphTensors, model: Gcn | GraphFlow) -> None:
        self._trial, self._graph, self._model = trial, graph, model
        self._viewer = model.bind(graph)
        self._predicted = model(*graph.inputs()).argmax(1).numpy()

    def ecinn(self, w: float, most: int | None) -> Result:
        graph, flow = self._trial.graph, cast(GraphFlow, self._model)
        z = flow.encode(*self._graph.inputs()).z
        members = ((graph.labels == c) & (graph.split == Split.TRAIN) for c in range(len(graph.classes)))
        means = torch.stack([z[nodes].mean(0) for nodes in members])

        def explain(nodes: Tensor, x: Tensor, target: Tensor) -> RawAnswers:
            return literal_ecinn(self._flow_view(nodes), flow, means, x, target, torch.tensor([w]))

        return self._measure(explain, most)

    def wachter(self, descent: Descent, most: int | None) -> Result:
        x, _ = self._graph.inputs()
        mad = (x - x.quantile(0.5, dim=0)).abs().quantile(0.5, dim=0)
        return self._measure(partial(literal_wachter, self._scores, mad=mad, descent=descent), most)

    def _scores(self, nodes: Tensor) -> Callable[[Tensor], Tensor]:
        if isinstance(self._model, Gcn):
            return self._viewer.view(nodes).logits
        return partial(negative_distances, self._flow_view(nodes), self._model)

    def _flow_view(self, nodes: Tensor) -> FlowView:
        return cast(FlowView, self._viewer.view(nodes))

    def _measure(self, explain: Callable[[Tensor, Tensor, Tensor], RawAnswers], most: int | None) -> Result:
        pairs = self._trial.pairs(self._predicted, most)
        size = _LINKS_IN_BATCH * self._trial.graph.num_nodes // self._graph.adjacency.nnz
        batches = list(zip(*(torch.from_numpy(part).split(size) for part in pairs), strict=True))
        started = process_time()
        answers = [explain(nodes, self._graph.rows(nodes), targets) for nodes, targets in batches]
        seconds = process_time() - started
        valid = [
            self._viewer.view(nodes).logits(answer.x).argmax(2) == targets.unsqueeze(1)
            for (nodes, targets), answer in zip(batches, answers, strict=True)
        ]
        x, found = (torch.cat(part).squeeze(1).numpy() for part in zip(*answers, strict=True))
        return self._trial.row(pairs, x, found=found, valid=torch.cat(valid).numpy(), seconds=seconds)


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
