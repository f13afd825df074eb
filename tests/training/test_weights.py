import pytest
import torch
from safetensors.torch import save_file, save_model
from torch import nn
from torch_geometric.nn import HeteroLinear, Linear, SAGEConv

from counterflow.errors import OwnModelError
from training.weights import with_weights

X, EDGES = torch.linspace(-1, 1, 12).reshape(4, 3), torch.tensor([[0, 1, 2], [1, 2, 3]])


class Net(nn.Module):
    def __init__(self, lazy=False, width=4, tied=False):
        super().__init__()
        self.conv = SAGEConv(-1 if lazy else 3, width)
        self.typed = HeteroLinear(-1 if lazy else width, 4, 1)
        self.first = Linear(-1 if lazy else 4, 4)
        self.second = nn.LazyLinear(4) if lazy else nn.Linear(4, 4)
        self.register_buffer("mix", torch.eye(4), persistent=False)
        if tied:
            self.second.weight = self.first.weight

    def forward(self, x):
        return self.second(self.first(self.typed(self.conv(x, EDGES), torch.zeros(4).long()))) @ self.mix


@pytest.fixture
def load(tmp_path):
    def run(module, state):
        save_file({key: tensor.clone() for key, tensor in state.items()}, tmp_path / "w.safetensors")
        return with_weights(module, tmp_path / "w.safetensors")

    return run


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_the_module_computes_the_same_in_the_files_dtype(load, lazy, dtype):
    trained = Net().to(dtype)
    nn.init.normal_(trained.first.weight)
    assert torch.equal(load(Net(lazy), trained.state_dict())(X.to(dtype)), trained(X.to(dtype)))


@pytest.mark.parametrize("prefix", ["module.", "_orig_mod.", "model.", "gnn._orig_mod.module.", "first."])
def test_a_wrappers_prefix_is_dropped(load, prefix):
    trained = Net()
    state = {prefix + k.replace("conv.", "conv._orig_mod."): v for k, v in trained.state_dict().items()}
    assert torch.equal(load(Net(), state)(X), trained(X))


def test_a_losss_weights_are_left_out_with_a_warning(load):
    trained = Net()
    state = trained.state_dict(prefix="model.") | {"criterion.weight": torch.ones(4)}
    with pytest.warns(UserWarning, match="also holds 'criterion.weight'"):
        assert torch.equal(load(Net(), state)(X), trained(X))


@pytest.mark.parametrize("lazy", [False, True])
def test_shared_tensors_may_be_saved_once_or_twice(load, tmp_path, lazy):
    trained = Net(tied=True)
    save_model(nn.ModuleDict({"model": trained}), tmp_path / "once.safetensors")
    assert torch.equal(with_weights(Net(lazy, tied=True), tmp_path / "once.safetensors")(X), trained(X))
    assert torch.equal(load(Net(lazy, tied=True), trained.state_dict())(X), trained(X))


@pytest.mark.parametrize(
    ("arguments", "changes", "message"),
    [
        ({"width": 5}, {}, "do not fit.*size mismatch"),
        ({"width": 5, "lazy": True}, {}, "do not fit.*size mismatch"),
        ({"tied": True}, {}, "do not fit.*shares 'first.weight'"),
        ({}, {"model.first.bias": None}, "do not fit.*lacks 'first.bias'"),
        ({"lazy": True}, {"model.first.weight": None}, "do not fit.*lacks 'first.weight'"),
        ({"lazy": True}, {"model.second.weight": None}, "do not fit.*lacks 'second.weight'"),
        ({}, {"model.third.bias": torch.ones(4)}, "do not fit.*has no 'third.bias'"),
        ({}, {"head.weight": torch.ones(2, 4)}, "further layers: 'head.weight'"),
        ({}, Net().state_dict(prefix="ema."), "several prefixes: 'ema.', 'model.'"),
    ],
)
def test_weights_that_may_be_another_models_are_refused(load, arguments, changes, message):
    state = Net().state_dict(prefix="model.") | changes
    with pytest.raises(OwnModelError, match=message):
        load(Net(**arguments), {key: tensor for key, tensor in state.items() if tensor is not None})


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(OwnModelError, match=r"no file of weights.*absent"):
        with_weights(Net(), tmp_path / "absent.safetensors")


@pytest.mark.parametrize(
    ("name", "converted", "wrap"),
    [
        ("w.pt", "w", lambda net: net.state_dict()),
        ("w.safetensors", "w-converted", lambda net: net.state_dict()),
        ("w.pth", "w", lambda net: {"epoch": 3, "model_state_dict": net.state_dict()}),
        (
            "it's.ckpt",
            "it's",
            lambda net: {
                "epoch": 3,
                "state_dict": net.state_dict(prefix="model."),
                "hyper_parameters": {"width": 4},
                "optimizer_states": [torch.optim.SGD(net.parameters()).state_dict()],
            },
        ),
    ],
)
def test_a_pickle_is_refused_with_two_lines_that_convert_it(tmp_path, name, converted, wrap):
    trained = Net(tied=True)
    with (tmp_path / name).open("wb") as stream:
        torch.save(wrap(trained), stream)
    with pytest.raises(OwnModelError, match="pickle") as refusal:
        with_weights(Net(), tmp_path / name)
    _, first, second = str(refusal.value).splitlines()
    exec(f"{first}\n{second}")
    assert torch.equal(with_weights(Net(), tmp_path / f"{converted}.safetensors")(X), trained(X))
