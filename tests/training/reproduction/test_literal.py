from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from counterflow.features import Feature
from counterflow.graphs.scaling import Scaler
from counterflow.models.gcn import Gcn
from counterflow.models.graph_flow import GraphFlow
from counterflow.models.inputs import GraphTensors
from tests.graphs import random_graph, scrambled
from training.reproduction.literal import Descent, literal_ecinn, literal_wachter, negative_distances

WIDTH, CLASSES = 6, 3
NODES = torch.arange(0, 30, 3)


@pytest.fixture(scope="module")
def resident():
    graph = random_graph([Feature(f"f{i}", "continuous") for i in range(WIDTH)], nodes=30, links=40)
    unscaled = Scaler(torch.ones(WIDTH).double(), torch.zeros(WIDTH).double())
    return GraphTensors(replace(graph, x=graph.x.astype(np.float32)), unscaled)


def test_ecinn_follows_the_four_steps_of_the_thesis_on_the_whole_graph(resident):
    flow, (x, adjacency) = scrambled(GraphFlow(WIDTH, CLASSES)), resident.inputs()
    # The mean codes differ from the mixture's means, so that mixing the two up fails.
    means, mu = flow.means + 0.1 * flow.means.flip(1), flow.means
    z, _, logits = flow.encode(x, adjacency)
    predicted = logits.argmax(1)[NODES]
    targets, w = (predicted + 1) % CLASSES, torch.tensor([1.0, 2.0])

    view = flow.bind(resident).view(NODES)
    answers = literal_ecinn(view, flow, means, resident.rows(NODES), targets, w)

    for node, p, q, rows, found in zip(NODES, predicted, targets, *answers, strict=True):
        delta = means[q] - means[p]
        alpha = ((mu[p] + mu[q]) / 2 - z[node]) @ (mu[q] - mu[p]) / (delta @ (mu[q] - mu[p]))
        for multiple, row, claimed in zip(w, rows, found, strict=True):
            shifted = z.clone()
            shifted[node] += multiple * alpha * delta
            distances = (shifted[node] - mu).square().sum(1)
            torch.testing.assert_close(
                row.float(), flow.decode(shifted, adjacency)[node], atol=1e-3, rtol=1e-3
            )
            assert claimed == (distances[q] <= distances.min() + 1e-3)
    assert answers.found.any()
    assert not answers.found.all()


@pytest.mark.parametrize("optimiser", [torch.optim.SGD, torch.optim.Adam])
def test_batched_wachter_equals_one_descent_at_a_time_on_the_whole_graph(resident, optimiser):
    gcn, (x, adjacency) = scrambled(Gcn(WIDTH, CLASSES)), resident.inputs()
    targets, mad = (gcn(x, adjacency).argmax(1)[NODES] + 1) % CLASSES, torch.linspace(0.5, 2, WIDTH)
    descent = Descent(optimiser=optimiser, first_weight=200, growth=1.1, distance_weight=0.1, steps=15)

    def alone(node, target):
        row = x[node].clone().requires_grad_()
        stepper = optimiser([row], lr=descent.rate)
        for step in range(descent.steps + 1):
            scores = gcn(x.index_copy(0, node[None], row[None]), adjacency)[node]
            if scores.argmax() == target or step == descent.steps:
                return row.detach(), scores.argmax() == target
            stepper.zero_grad()
            distance = ((row - x[node]).abs() / mad).sum()
            (200 * 1.1**step * cross_entropy(scores, target) + 0.1 * distance).backward()
            stepper.step()
        return None

    viewer = gcn.bind(resident)
    answers = literal_wachter(
        lambda nodes: viewer.view(nodes).logits, NODES, resident.rows(NODES), targets, mad, descent
    )

    rows, found = map(torch.stack, zip(*map(alone, NODES, targets), strict=True))
    torch.testing.assert_close(answers.x[:, 0].float(), rows, atol=1e-3, rtol=1e-3)
    assert torch.equal(answers.found[:, 0], found)
    assert found.any()


def test_negative_distances_rank_the_classes_as_the_flow_does(resident):
    flow = scrambled(GraphFlow(WIDTH, CLASSES))
    view, x = flow.bind(resident).view(NODES), resident.rows(NODES)
    scores = negative_distances(view, flow, x)
    assert torch.equal(scores.argsort(2), view.logits(x).argsort(2))
    assert scores[0, 0, 1] == pytest.approx(-torch.dist(view.encode(x).z[0, 0], flow.means[1]).item())
