"""Where work runs, and that the pretend device would notice a mistake."""

import gc
from contextlib import nullcontext

import pytest
import torch

from counterflow.engine import dispatch
from counterflow.errors import DeviceError
from counterflow.fast import cuda_graphs, layout, reference
from counterflow.methods import ecinn
from counterflow.methods.search import objective
from counterflow.node_model import NodeModel
from counterflow.queries import CounterfactualQuery
from counterflow.store import Store
from counterflow.support.devices import resolve_device
from tests.gpu.test_answers import CONSTRAINTS, NODES, assert_agree, both


def counted(gpu, work):
    gpu.counts.clear()
    work()
    return gpu.counts


def asking(model, nodes, **fields):
    return lambda: model.answer([CounterfactualQuery.model_validate({"node_id": n} | fields) for n in nodes])


def test_batches_run_on_the_gpu_and_lone_work_does_not(pretend, node_store):
    model, _ = both(node_store, "table", "cuda")
    for fields in ({}, {"constraints": CONSTRAINTS}):
        assert counted(pretend, asking(model, NODES, **fields))["replays"] == 1
    few, many = (
        counted(pretend, asking(model, NODES * times, method="sparse"))["launches"] for times in (1, 2)
    )
    assert 0 < few == many
    for fields in (
        {},
        {"method": "sparse"},
        {"classifier": "gcn"},
        {"node_id": None, "draft": {"features": {}}},
    ):
        assert not counted(pretend, asking(model, NODES[:1], **fields))
    assert (model.card().device, model.card().gpu_batch) == ("cuda:0", 8)
    assert "fewer than 8" in str(model.card())


def test_only_the_sizes_that_are_used_are_captured_and_in_one_pool(pretend, node_store, monkeypatch):
    monkeypatch.setattr(dispatch, "LEAST_GPU_COLUMNS", 13 * 10)
    monkeypatch.setattr(dispatch, "CAPTURED_SIZES", (8, 16))
    model, _ = both(node_store, "words", "cuda")
    assert (model.card().gpu_batch, len(pretend.live_graphs)) == (10, 2)
    assert len({(graph.pool, graph.stream) for graph in pretend.live_graphs}) == 1


def test_a_bulk_call_copies_only_the_changes_and_gives_its_memory_back(pretend, node_store, monkeypatch):
    monkeypatch.setattr(reference, "_LARGEST_BATCH", 20)
    model = NodeModel(Store(node_store).open("words"), "cuda")
    model.explain_many(NODES, progress=False)
    pretend.counts.clear()
    held, table = pretend.bytes, model.explain_many(progress=False, constraints={"immutable": ["alpha"]})
    assert pretend.counts["replays"] == 5
    changes, numbers_a_row = sum(table["changed"].to_pylist()), layout.LOGITS + 2 * 3
    assert pretend.counts["bytes down"] == 8 * (4 * changes + numbers_a_row * len(table))
    assert (len(pretend.live_graphs), pretend.bytes) == (0, held)


def test_a_model_that_is_dropped_gives_back_its_memory_and_its_stream(pretend, node_store):
    both(node_store, "words", "cuda")  # Constants that all models share stay.
    gc.collect()
    held, leased = pretend.bytes, set(cuda_graphs._leased)
    model, _ = both(node_store, "words", "cuda")
    assert pretend.bytes > held
    del model
    assert (pretend.bytes, cuda_graphs._leased) == (held, leased)


def test_a_host_read_under_capture_is_noticed_and_the_model_runs_uncaptured(pretend, node_store, monkeypatch):
    focus_weights = ecinn.focus_weights
    monkeypatch.setattr(
        ecinn, "focus_weights", lambda problem: problem.focus.all().item() * focus_weights(problem)
    )
    with pytest.warns(RuntimeWarning, match="runs uncaptured.*not permitted when stream is capturing"):
        on_gpu, on_cpu = both(node_store, "table", "cuda")
    counts = counted(pretend, lambda: assert_agree(on_gpu, on_cpu))
    assert counts["launches"] > counts["replays"] == 0


def test_a_forgotten_device_is_noticed(pretend, node_store, monkeypatch):
    monkeypatch.setattr(
        objective, "_hiding", lambda classes, device: torch.full((classes,), -torch.inf).diag()
    )
    with pytest.raises(RuntimeError, match="same device"):
        asking(NodeModel(Store(node_store).open("table"), "cuda"), NODES)()


def test_tf32_left_on_is_noticed(pretend, node_store, monkeypatch, tf32):
    monkeypatch.setattr(reference, "full_precision", lambda device: nullcontext())
    with pytest.raises(AssertionError):
        assert_agree(*(NodeModel(Store(node_store).open("table"), each) for each in ("cuda", "cpu")))


def test_a_shared_stream_is_noticed(pretend, node_store, monkeypatch):
    monkeypatch.setattr(cuda_graphs, "_lease_stream", lambda device: (stream, (0, 0)))
    stream = torch.cuda.Stream()
    on_gpu, _ = both(node_store, "words", "cuda")
    both(node_store, "words", "cuda")
    with pytest.raises(RuntimeError, match="illegal memory access"):
        asking(on_gpu, NODES)()


@pytest.mark.parametrize(
    "fault",
    [
        "CUDA error: no kernel image is available for execution on the device\nCompile with ...",
        "The NVIDIA driver on your system is too old (found version 12020).",
    ],
)
def test_a_gpu_that_cannot_compute_is_passed_over_or_refused(pretend, monkeypatch, fault):
    assert resolve_device("auto") == torch.device("cuda", 0)

    def fail(*_, **__):
        raise RuntimeError(fault)

    monkeypatch.setattr(torch, "ones", fail)
    with pytest.warns(RuntimeWarning, match=f"Using the CPU.*{fault[:40]}"):
        assert resolve_device("auto") == torch.device("cpu")
    with pytest.raises(DeviceError, match=f"{fault[:40]}.*Update the NVIDIA driver"):
        resolve_device("cuda")
