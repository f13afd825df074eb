from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch_geometric.nn import GCNConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from counterflow.features import Feature
from counterflow.graphs.columns import Scales
from counterflow.graphs.edit import ADD, Edit, LinkEdits, Subject
from counterflow.graphs.graph import undirected
from counterflow.graphs.matrices import dense, normalised_adjacency
from counterflow.graphs.scaling import model_width
from counterflow.models import base
from counterflow.models.conditional_flow import ConditionalFlow
from counterflow.models.convolution import GraphConvolution
from counterflow.models.gcn import Gcn
from counterflow.models.graph_flow import GraphFlow
from counterflow.models.inputs import GraphTensors
from counterflow.models.module import GraphModule
from counterflow.models.viewer import SubgraphViewer, WholeGraphViewer
from tests.graphs import random_graph, scrambled


class CountsDegrees(GraphModule):
    """It takes only the links from Â, and works out their weights itself, as a user's PyG model does."""

    hops = 2

    def __init__(self, width, classes):
        super().__init__(width, classes)
        self.first, self.second = GCNConv(width, 8), GCNConv(8, classes)

    def forward(self, x, adjacency):
        links = adjacency.to_sparse_coo().indices()
        return self.second(self.first(x, links).tanh(), links)


NODES = 40
HUB_TWICE_A_LEAF_AND_A_LONER = torch.tensor([0, 5, 0, NODES - 1])
every_model = pytest.mark.parametrize("kind", [Gcn, ConditionalFlow, GraphFlow, CountsDegrees])
shapes = given(
    seed=st.integers(0, 99), width=st.sampled_from([1, 2, 7]), links=st.integers(0, 90), sparse=st.booleans()
)


def build(kind, seed, width, links, sparse):
    features = [Feature(f"f{i}", "continuous") for i in range(width)]
    graph = random_graph(features, nodes=NODES, links=links, seed=seed, sparse=sparse)
    scaler = Scales.fit(features, graph.x).scaler
    resident = GraphTensors(graph, scaler)
    torch.manual_seed(seed)
    return graph, resident, scrambled(kind(model_width(width), 3), seed)


def rebuilt(graph, x, edges):
    return replace(graph, ids=range(len(x)), x=x, edges=edges)


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


def special(model, graph):
    return model.bind(graph)


either_view = pytest.mark.parametrize("bind", [special, SubgraphViewer])


@every_model
@either_view
@settings(max_examples=8)
@example(seed=0, width=7, links=0, sparse=False)
@example(seed=1, width=300, links=90, sparse=True)
@example(seed=2, width=1, links=60, sparse=True)
@shapes
def test_a_local_view_agrees_with_the_whole_graph(kind, bind, seed, width, links, sparse):
    _, graph, model = build(kind, seed, width, links, sparse)
    nodes = HUB_TWICE_A_LEAF_AND_A_LONER
    x = (graph.rows(nodes) + torch.randn(4, 2, width)).requires_grad_()
    local, whole = bind(model, graph).view(nodes), WholeGraphViewer(model, graph).view(nodes)
    logits = [view.logits(x) for view in (local, whole)]
    assert_close(*logits)
    assert_close(*(torch.autograd.grad(each[..., 0].sum(), x) for each in logits))


@pytest.mark.parametrize("kind", [ConditionalFlow, GraphFlow])
@either_view
@pytest.mark.parametrize("override", [False, True])
@settings(max_examples=6)
@example(seed=0, width=7, links=90, sparse=False)
@shapes
def test_local_codes_and_inverses_agree_with_the_whole_graph(
    kind, bind, override, seed, width, links, sparse
):
    _, graph, flow = build(kind, seed, width, links, sparse)
    nodes = HUB_TWICE_A_LEAF_AND_A_LONER
    x = graph.rows(nodes) + override * torch.randn(4, 1, width)
    local, whole = (
        viewer.view(nodes, x if override else None)
        for viewer in (bind(flow, graph), WholeGraphViewer(flow, graph))
    )
    encoding = whole.encode(x)
    assert_close(local.encode(x), encoding)
    assert_close(local.decode(encoding.z), x)
    moved = encoding.z + torch.randn(4, 2, model_width(width))
    assert_close(local.decode(moved), whole.decode(moved))


@every_model
@pytest.mark.parametrize("links", [[], [0], [3, 3, 8, NODES - 1]])
@pytest.mark.parametrize("sparse", [False, True])
def test_a_draft_equals_the_graph_with_the_node_added(kind, links, sparse):
    graph, resident, model = build(kind, 3, 5, 45, sparse)
    row = np.linspace(-1, 2, 5)
    edges = undirected(np.hstack([graph.edges, [links, [NODES] * len(links)]]), NODES + 1)
    grown = GraphTensors(rebuilt(graph, np.vstack([dense(graph.x), row]), edges), resident.scaler)
    x = torch.from_numpy(row) + torch.randn(1, 2, 5)
    subject = Subject((NODES,), Edit({NODES: row}, LinkEdits.of(NODES, np.unique(links), ADD)), draft=True)
    draft = model.bind(resident).around(subject).view(torch.tensor([0]))
    whole = WholeGraphViewer(model, grown).view(torch.tensor([NODES]))
    assert_close(draft.logits(x), whole.logits(x))
    if model.invertible:
        assert_close(draft.decode(x.float()), whole.decode(x.float()))


@pytest.mark.parametrize("kind", [Gcn, GraphFlow])
def test_candidates_taken_a_few_at_a_time_give_the_same_logits(kind, monkeypatch):
    _, graph, model = build(kind, 0, 4, 80, False)
    view = model.bind(graph).view(HUB_TWICE_A_LEAF_AND_A_LONER)
    x = torch.randn(4, 5, 4, dtype=torch.float64)
    together = view.logits(x)
    monkeypatch.setattr(base, "MOST_ELEMENTS", 1)
    assert_close(view.logits(x), together)


def test_the_adjacency_is_normalised_as_pyg_does_it():
    edges = random_graph(nodes=NODES).edges
    index, weight = gcn_norm(torch.from_numpy(np.hstack([edges, edges[::-1]])), num_nodes=NODES)
    expected = torch.zeros(NODES, NODES).index_put_(tuple(index), weight)
    assert_close(torch.from_numpy(normalised_adjacency(edges, NODES).toarray()), expected)


def test_a_piece_needs_one_hop_more_than_a_model_that_counts_degrees_reads(monkeypatch):
    _, graph, model = build(CountsDegrees, 0, 4, 50, False)
    nodes = torch.arange(10)
    monkeypatch.setattr(CountsDegrees, "reach", CountsDegrees.hops)
    shallow, whole = (viewer(model, graph).view(nodes) for viewer in (SubgraphViewer, WholeGraphViewer))
    assert (shallow.logits(graph.rows(nodes)) - whole.logits(graph.rows(nodes))).abs().max() > 1e-3


def test_the_convolution_is_pyg_s_from_the_same_seed():
    _, graph, _ = build(Gcn, 0, 4, 50, False)
    outputs = []
    for make in (GraphConvolution, lambda *shape: GCNConv(*shape, normalize=False)):
        torch.manual_seed(0)
        layer = make(4, 6)
        outputs.append((layer.state_dict(), layer(*graph.inputs())))
    assert_close(*outputs)
