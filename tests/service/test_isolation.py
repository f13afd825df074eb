"""A user's module that is slow, hangs or exits must not stop the other models."""

import os
import signal
from functools import partial
from time import monotonic
from types import SimpleNamespace

import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.nn import GCNConv, global_add_pool

from counterflow import GraphModel, NodeModel
from counterflow.changes import submissions
from counterflow.models.own.factories import TRUSTED_VARIABLE
from counterflow.store import Ref
from service.metrics import Metrics
from service.models import load_model
from service.problems import OverranError, WorkerLostError
from service.scheduling import process
from service.scheduling.child import Child
from service.scheduling.work import Batch
from service.scheduling.worker import CONTROL, Worker
from tests.service.fakes import PATIENCE, hang, load_in_any_process, publish, wait_until
from tests.service.harness import problem

ORDERS = {}


class Moody(torch.nn.Module):
    def __init__(self):
        super().__init__()
        ORDERS.get("on_call", lambda: None)()
        self.conv = GCNConv(3, 2)

    def forward(self, x, edge_index):
        ORDERS.get("on_call", lambda: None)()
        return self.conv(x, edge_index)


class Pooled(Moody):
    def forward(self, x, edge_index, batch):
        return global_add_pool(super().forward(x, edge_index), batch)[:, :1]


@pytest.fixture
def moody(store, monkeypatch):
    torch.manual_seed(0)
    ring = torch.stack([torch.arange(12), torch.arange(12).roll(1)])
    data = Data(x=torch.randn(12, 3), edge_index=torch.cat([ring, ring.flip(0)], 1))
    monkeypatch.setenv(TRUSTED_VARIABLE, f"{__name__}:Moody,{__name__}:Pooled")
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


def test_the_server_s_own_process_never_builds_or_calls_a_module(moody, store, start):
    calls, graphs = [], [Data(torch.randn(2, 3), torch.tensor([[0, 1], [1, 0]])) for _ in range(4)]
    GraphModel.from_pyg(Pooled(), graphs, task="value").publish(store, "values", factory=Pooled)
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
    replies += [server.post("/classify", json={"model": "values", "graph_id": "0"})]
    assert [reply.status_code for reply in replies] == [200] * 8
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
    monkeypatch.undo()
    publish(store, "good", factory="theirs", dies=True)
    server.refresh()
    assert "good@4 crashed" in server.get("/models").json()["problems"][0]["detail"]


def test_a_module_that_was_taken_for_hung_gets_longer_the_next_time():
    class Silent:
        def ask(self, channel, work, until):
            limits.append(until - batch.cutoff)
            raise TimeoutError

        def stop(self):
            self.process = SimpleNamespace(exitcode=-9)

    limits, batch = [], Batch([], [], [], cutoff=monotonic() + PATIENCE)
    own = process._OwnProcess(process._Process(Silent, Metrics(), "m@1"), 0, None)
    for _ in range(3):
        with pytest.raises(OverranError):
            own.run(CONTROL, batch)
    assert [limit / limits[0] for limit in limits] == pytest.approx([1, 2, 4])


def test_a_process_whose_module_holds_the_gil_ends_when_the_server_s_pipes_close():
    child = Child([], load_in_any_process, 1, forked=True)
    try:
        child.ask(CONTROL, partial(Worker.call, work=os.getpid))
        with pytest.raises(TimeoutError):
            child.ask(CONTROL, partial(Worker.call, work=hang), until=monotonic() + 0.1)
        child.process._popen.finalizer()  # It closes what the server's death would.
        wait_until(lambda: not is_running(child.process.pid))
    except BaseException:
        os.kill(child.process.pid, signal.SIGKILL)
        raise
    finally:
        child.process._popen.returncode = 0  # Nobody may wait on the closed pipe.


def test_no_process_that_starts_as_the_server_stops_is_left_running():
    searches = process.SearchProcesses([], [], load_in_any_process, 1, Metrics())
    searches.close()
    with pytest.raises(WorkerLostError):
        searches.call_apart(os.getpid, "late", PATIENCE)


def test_a_server_that_starts_does_not_wait_for_every_version_of_code_that_hangs(store, start):
    def hanging(bundle, device):
        tried.append(bundle.ref.version)
        raise OverranError

    tried = []
    for _ in range(4):
        publish(store, "m", factory="theirs")
    start(hanging)
    assert tried == [4, 3]


def test_a_module_that_hangs_on_a_change_holds_up_no_other_model_s_changes(store, start, fakes, monkeypatch):
    def fold(store, name):
        if name == "bad":
            fakes.gates["fold"].hold()
        return submissions.Folded(Ref(name, 1), 10**6, {})

    def put(model, node_id, wait):
        return server.put(f"/node?wait={wait}", json={"model": model, "node_id": node_id, "features": {}})

    monkeypatch.setattr(submissions, "fold", fold)
    publish(store, "good")
    publish(store, "bad", factory="theirs")
    server = start(writable=True, deadline_ms=5000)
    problem(put("bad", "missing", False), 404, "unknown_node")
    assert put("bad", "n", False).status_code == 202
    trying = server.pool.submit(put, "bad", "hold:trial", False)
    assert all(fakes.gates[gate].reached.wait(PATIENCE) for gate in ("fold", "trial"))
    assert put("good", "n", True).json()["served"]
    assert not trying.done()
    server.release("trial")
    server.release("fold")
    assert trying.result().status_code == 202
