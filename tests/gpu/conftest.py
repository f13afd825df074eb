import gc
import warnings

import pytest
import torch

from counterflow.engine import dispatch
from counterflow.fast import cuda_graphs
from tests.gpu.pretend import pretend_cuda


@pytest.fixture(autouse=True)
def _small_batches_use_the_gpu(monkeypatch):
    """The test graphs are too narrow for a GPU to pay. A capture that fails must fail its test."""
    monkeypatch.setattr(dispatch, "LEAST_GPU_COLUMNS", 0)
    monkeypatch.setattr(dispatch, "CAPTURED_SIZES", (16,))
    monkeypatch.setattr(cuda_graphs, "_WARM_UPS", 1)
    warnings.filterwarnings("error", ".*could not be captured")


@pytest.fixture
def pretend():
    gc.freeze()  # Spares each collection the million objects that PyTorch has imported.
    with pretend_cuda() as gpu:
        yield gpu
    gc.unfreeze()


@pytest.fixture
def tf32():
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    yield
    torch.backends.cuda.matmul.fp32_precision = "none"


@pytest.fixture(params=["pretend", "real"])
def cuda(request):
    """The name of a CUDA device: a pretend one always, and a real one where there is one."""
    if request.param == "pretend":
        request.getfixturevalue("pretend")
    elif not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    return "cuda"
