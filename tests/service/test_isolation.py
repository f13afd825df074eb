"""A user's module that is slow, hangs or exits must not stop the other models."""

import os

import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv

from counterflow import NodeModel
from counterflow.models.own.factories import TRUSTED_VARIABLE
from service.models import load_model
from service.scheduling import process
from tests.service.fakes import load_in_any_process, publish, wait_until
from tests.service.harness import problem

ORDERS = {}


class Moody(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = GCNConv(3, 2)

    def forward(self, x, edge_index):
        ORDERS.get("on_call", lambda: None)()
        return self.conv(x, edge_index)


@pytest.fixture
def moody(store, monkeypatch):
    torch.manual_seed(0)
    ring = torch.stack([torch.arange(12), torch.arange(12).roll(1)])
    data = Data(x=torch.randn(12, 3), edge_index=torch.cat([ring, ring.flip(0)], 1))
    monkeypatch.setenv(TRUSTED_VARIABLE, f"{__name__}:Moody")
    NodeModel.from_pyg(Moody(), data).publish(store, "moody", factory=Moody)
    yield lambda order: ORDERS.update(on_call=order)
    ORDERS.clear()


def pid_of(server, model):
    return int(server.ask(model=model, method="sparse").json()["detail"].split()[0])


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def test_a_module_that_exits_is_a_422_like_any_other_error(moody, start):
    server = start(load_model)
    moody(lambda: exit(3))
    assert "SystemExit" in problem(server.ask("0"), 422, "own_model_error")


def test_a_slow_module_is_answered_for_at_the_deadline_and_is_not_called_again(moody, start, fakes):
    server, calls = start(load_model), []
    moody(lambda: (calls.append(1), fakes.gates["g"].hold()))
    assert "still at work" in problem(server.ask("0", deadline_ms=200), 503, "deadline_expired")
    server.release("g")
    wait_until(lambda: server.metric("compute_seconds_count", lane="short"))
    assert calls == [1]
    assert server.ask("0").status_code == 200


def test_the_server_s_own_process_never_calls_a_module(moody, start):
    calls = []
    moody(lambda: calls.append(1))
    server = start(load_model, search_process=True)
    asked = {
        "node_id": "0",
        "target_class": "1",
        "link_changes": [{"source": "0", "target": "5", "action": "add"}],
    }
    replies = [server.post(route, json=asked) for route in ("/counterfactual", "/letter")]
    replies += [server.post("/classify/batch", json={"requests": [{"node_id": "1"}] * 9})]
    replies += [server.get(route) for route in ("/node?node_id=0", "/nodes", "/importance", "/openapi.json")]
    assert [reply.status_code for reply in replies] == [200] * 7
    assert not calls


def test_a_hung_module_is_killed_and_then_set_aside_while_the_others_answer(store, start, monkeypatch):
    monkeypatch.setattr(process, "_LEAST_PATIENCE_SECONDS", 0.2)
    publish(store, "m")
    for name in ("bad", "good"):
        publish(store, name, factory="theirs")
    server = start(load_in_any_process, search_process=True)
    shared, bad, good = pids = [pid_of(server, name) for name in ("m", "bad", "good")]
    assert len({*pids, os.getpid()}) == 4

    # Work that is merely slow ends by itself.
    problem(server.ask("steps", model="bad", deadline_ms=1), 503, "deadline_expired")
    assert pid_of(server, "bad") == bad

    problem(server.ask("hang", model="bad", deadline_ms=1), 503, "deadline_expired")
    assert [pid_of(server, name) for name in ("m", "good")] == [shared, good]
    wait_until(lambda: server.metric("worker_restarts_total") == 1)
    assert not is_running(bad)
    assert pid_of(server, "bad") != bad
    assert server.get("/models").json()["problems"] == []

    problem(server.ask("die", model="bad"), 503, "worker_lost")
    problem(server.ask(model="bad"), 503, "model_set_aside")
    (named,) = server.get("/models").json()["problems"]
    assert (named["model"], named["code"]) == ("bad", "model_set_aside")
    assert 'model_refused{model="bad"} 1' in server.get("/metrics").text
    assert server.get("/readyz").status_code == 200
    assert [pid_of(server, name) for name in ("m", "good")] == [shared, good]

    monkeypatch.setattr(process, "_ASIDE_SECONDS", 0)
    assert server.ask(model="bad").status_code == 200
    assert server.get("/models").json()["problems"] == []

    # A version that hangs as it loads is refused, and one that is replaced takes its process with it.
    monkeypatch.setattr(process, "_WARM_SECONDS", 0.5)
    monkeypatch.setattr(process, "_FIRST_PATIENCE_SECONDS", 0.5)
    publish(store, "good", factory="theirs", hangs=True)
    server.refresh()
    assert "good@2 hung" in server.get("/models").json()["problems"][0]["detail"]
    assert pid_of(server, "good") == good
    publish(store, "good", factory="theirs")
    wait_until(lambda: (server.refresh(), not is_running(good))[1])
    assert server.answering(model="good") == "good@3"
