"""A server on a GPU. Its models are fakes, so only the service's own decisions are under test."""

import pytest
import torch

from service import app, device_watch
from tests.service.fakes import load_in_any_process, publish, wait_until
from tests.service.harness import problem


@pytest.fixture
def faults(monkeypatch):
    """What the next tries of the device give. Once it is empty, they succeed."""
    faults = []
    monkeypatch.setattr(app, "resolve_device", lambda name: torch.device("cuda", 0))
    monkeypatch.setattr(device_watch, "_SECONDS", 0.005)
    monkeypatch.setattr(device_watch, "device_fault", lambda device: faults.pop(0) if faults else None)
    return faults


def test_a_lasting_fault_fails_both_probes_and_a_passing_one_does_not(faults, server):
    faults += ["CUDA error: launch timed out", None, None]
    wait_until(lambda: not faults)
    assert [server.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]
    faults += ["CUDA error: an illegal memory access was encountered"] * 2
    wait_until(lambda: not server.get("/healthz").is_success)
    for path in ("/healthz", "/readyz"):
        assert "restart" in problem(server.get(path), 503, "device_failed")


@pytest.mark.parametrize(("search_process", "device"), [(True, "cpu"), (False, "cuda:0")])
def test_a_dynamic_model_s_card_says_where_its_answers_are_computed(
    faults, store, start, search_process, device
):
    publish(store, "m")
    publish(store, "d", kind="dynamic")
    cards = start(load_in_any_process, search_process=search_process).get("/models").json()["models"]
    assert {card["name"]: card["device"] for card in cards} == {"m": "cuda:0", "d": device}
