import numpy as np
import pytest
import torch

from counterflow.graphs.matrices import normalised_adjacency, to_torch
from counterflow.models.conditional_flow import ConditionalFlow
from counterflow.models.graph_flow import GraphFlow
from tests.graphs import scrambled
from training.fit.sampling import context_rows

ADJACENCY = normalised_adjacency(np.array([[0, 0, 1, 2], [1, 2, 2, 3]]), 5).astype(np.float64)
A = to_torch(ADJACENCY, torch.device("cpu"))


@pytest.fixture(params=[(kind, width) for kind in (ConditionalFlow, GraphFlow) for width in (2, 5)])
def flow(request):
    kind, width = request.param
    return scrambled(kind(width, 3)).double()


def features(flow):
    return torch.randn(5, len(flow.gain), dtype=torch.float64, generator=torch.Generator().manual_seed(1))


def test_the_inverse_restores_the_input(flow):
    x = features(flow)
    context = flow.context(x, A)
    z = flow.encode(x, context).z
    assert not torch.allclose(z, x * flow.gain)
    torch.testing.assert_close(flow.decode(z, context), x)


def test_the_log_determinant_is_that_of_the_jacobian(flow):
    x = features(flow)
    context = flow.context(x, A)
    jacobian = torch.autograd.functional.jacobian(lambda x: flow.encode(x, context).z, x)
    expected = jacobian.reshape(x.numel(), x.numel()).slogdet().logabsdet
    torch.testing.assert_close(flow.encode(x, context).log_det.sum(), expected)


def test_probabilities_are_those_of_the_gaussian_mixture(flow):
    x = features(flow)
    context = flow.context(x, A)
    z, _, logits = flow.encode(x, context)
    expected = (flow.log_prior(context) - torch.cdist(z, flow.means) ** 2 / 2) / flow.temperature
    torch.testing.assert_close(logits.softmax(1), expected.softmax(1))


def test_every_parameter_gets_a_gradient(flow):
    flow.requires_grad_(True)(features(flow), A).square().sum().backward()
    assert [name for name, parameter in flow.named_parameters() if not parameter.grad.any()] == []


def test_the_context_is_the_same_in_training_and_serving_and_leaves_the_node_out():
    flow = scrambled(ConditionalFlow(3, 2)).double()
    x, a = features(flow), A.to_dense()
    c = torch.cat([(power - power.diag().diag()) @ x for power in (a, a @ a)], 1)
    np.testing.assert_allclose(context_rows(ADJACENCY, x.numpy(), np.arange(5)), c, atol=1e-12)
    torch.testing.assert_close(flow.context(x, A), flow.embed(c))
    x[2] += 10
    torch.testing.assert_close(flow.context(x, A)[2], flow.embed(c)[2])
