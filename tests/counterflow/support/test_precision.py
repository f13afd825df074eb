import pytest
import torch

from counterflow.queries import CounterfactualQuery
from counterflow.support.precision import full_precision
from tests.graphs import assert_same

CPU = torch.device("cpu")
MATMULS = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul


@pytest.fixture(autouse=True)
def _as_pytorch_starts():
    yield
    torch.set_float32_matmul_precision("highest")
    for settings in (torch.backends, *MATMULS):
        settings.fp32_precision = "none"


def state():
    try:
        older = torch.get_float32_matmul_precision()
    except RuntimeError:
        older = "unreadable"
    return older, *(each.fp32_precision for each in MATMULS)


@pytest.mark.parametrize(
    "allow",
    [
        lambda: torch.set_float32_matmul_precision("high"),
        lambda: torch.set_float32_matmul_precision("medium"),
        lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", True),
        lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32"),
        lambda: setattr(torch.backends, "fp32_precision", "tf32"),
    ],
)
def test_every_way_to_allow_tf32_is_set_aside_until_the_last_user_leaves(allow):
    allow()
    before, first, second = state(), full_precision(CPU), full_precision(CPU)
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert state() == ("highest", "ieee", "ieee")
        assert not torch.backends.cuda.matmul.allow_tf32
    assert state() == before != ("highest", "ieee", "ieee")


def test_a_setting_that_was_inherited_stays_inherited():
    torch.backends.fp32_precision = "tf32"
    with full_precision(CPU):
        pass
    torch.backends.fp32_precision = "ieee"
    assert torch.backends.cuda.matmul.fp32_precision == "ieee"


@pytest.mark.parametrize("mode", [lambda: torch.autocast("cpu"), torch.inference_mode, torch.no_grad])
def test_the_caller_s_modes_do_not_change_an_answer(load, mode):
    model, query = load("table-graph"), CounterfactualQuery(node_id="n4", method="sparse")
    with mode():
        inside = model.explain(query)
    assert_same(inside, outside := model.explain(query))
    assert inside.original == outside.original
