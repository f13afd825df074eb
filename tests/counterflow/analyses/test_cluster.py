"""Bulk work on Dask. The tests share one cluster on loopback."""

import os
import shutil
import signal
import socket
import time
from contextlib import closing, nullcontext

import dask
import httpx
import psutil
import pytest

from counterflow.analyses import cluster, report
from counterflow.engine import bulk
from counterflow.errors import ClusterError, InvalidRequestError, StoreError
from counterflow.models.own.factories import TRUSTED_VARIABLE
from counterflow.node_model import NodeModel
from counterflow.opening import open_model
from counterflow.store import Store
from tests.counterflow.analyses.test_resuming import KINDS, content, run
from tests.graphs import random_graph
from tests.subject_setups import Pooled, Recommender, graph_model, link_model

TRUSTED = ",".join(f"tests.subject_setups:{name}" for name in ("Pooled", "Recommender", "recommend"))


@pytest.fixture(scope="module")
def client():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(TRUSTED_VARIABLE, TRUSTED)
        patch.delenv("MKL_NUM_THREADS", raising=False)
        with cluster.local_cluster(2) as client:
            yield client
        assert "MKL_NUM_THREADS" not in os.environ


@pytest.fixture
def sent(client, monkeypatch):
    """`workers=2` means the shared cluster. This lists the parts that it is sent."""
    parts, submit = [], client.submit
    monkeypatch.setattr(cluster, "local_cluster", lambda workers: nullcontext(client))
    monkeypatch.setattr(client, "submit", lambda *task, **how: parts.append(task[1]) or submit(*task, **how))
    monkeypatch.setattr(bulk, "_CPU_CHUNK", 10)
    monkeypatch.setattr(bulk, "_LONE_CHUNK", 2)
    monkeypatch.setattr(report, "_IN_A_PART", 10)
    return parts


@pytest.fixture
def store(node_store, tmp_path):
    shutil.copytree(node_store / "table", tmp_path / "store/table")
    return Store(tmp_path / "store")


def test_a_local_cluster_listens_on_loopback_alone_and_shows_nothing(client):
    pids = [os.getpid(), *client.run(os.getpid).values()]
    sockets = (each for pid in pids for each in psutil.Process(pid).net_connections())
    assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    port = client.cluster.scheduler.http_server.port
    for route in ("status", "json/identity.json"):
        assert httpx.get(f"http://127.0.0.1:{port}/{route}", trust_env=False).status_code == 404
    assert client.cluster.security.require_encryption


@pytest.mark.parametrize("options", [{}, {"method": "links"}, {"classifier": "gcn", "method": "sparse"}])
def test_workers_give_one_process_s_table(load, sent, options):
    ids = random_graph().ids[::-1][: 6 if options.get("method") == "links" else 40]
    table = load("table").explain_many(ids, workers=2, progress=False, **options)
    assert table.to_pylist() == load("table").explain_many(ids, progress=False, **options).to_pylist()
    assert (len(sent) > 1, sum(map(len, sent))) == (True, len(ids))


@pytest.mark.parametrize("kind", KINDS)
def test_workers_go_on_with_one_process_s_report(load, sent, tmp_path, kind):
    run(load("table"), whole := tmp_path / f"whole.{kind}")
    run(load("table"), path := tmp_path / f"r.{kind}", 30)
    run(load("table"), path, workers=2)
    assert (content(path), sum(map(len, sent))) == (content(whole), 60)


def test_workers_give_one_process_s_audit(store, sent):
    options = {"request": {"classifier": "gcn"}, "max_nodes": 40, "progress": False}
    audits = [
        NodeModel(store.open("table"), "cpu").audit("housing", "c0", workers=n, **options) for n in (2, None)
    ]
    assert audits[0] == audits[1]
    assert audits[0].actions
    assert {type(part).__name__ for part in sent} == {"ndarray", "tuple"}  # Both recourse and trials.


def test_workers_explain_pairs_and_graphs(store, sent):
    pairs = [(source, "film/3") for source in range(3)]
    for made, factory, subjects, goal in (
        (link_model("hetero"), Recommender, pairs, {"max_rank": 5}),
        (graph_model("plain"), Pooled, range(3), {"target_class": 1}),
    ):
        model = open_model(store.open(made.publish(store, made.subject, factory=factory)), "cpu")
        tables = [model.explain_many(subjects, workers=n, progress=False, **goal) for n in (2, None)]
        assert tables[0].to_pylist() == tables[1].to_pylist()
    assert len(sent) == 4


def test_a_scheduler_s_workers_open_the_same_version_without_its_removed_nodes(client, node_store, store):
    stale, keys = NodeModel(store.open("table"), "cpu"), client.cluster.security
    with store.rewriting("table") as (remove, _):
        remove(["n3"])
    model = NodeModel(store.open("table"), "cpu")
    shutil.copytree(node_store / "words/1", store.root / "table/2")
    options = {"scheduler": client.scheduler.address, "progress": False}
    tls = {
        "ca-file": keys.tls_ca_file,
        "client.cert": keys.tls_client_cert,
        "client.key": keys.tls_client_key,
    }
    with dask.config.set({f"distributed.comm.tls.{name}": value for name, value in tls.items()}):
        rows = model.explain_many(**options).to_pylist()
        with pytest.raises(StoreError, match="nodes were removed meanwhile"):
            stale.explain_many(**options)
        shutil.rmtree(store.root)
        with pytest.raises(StoreError, match="needs the store at that path"):
            stale.explain_many(**options)
    assert rows == model.explain_many(progress=False).to_pylist()
    assert {*random_graph().ids} - {row["node_id"] for row in rows} == {"n3"}


def test_a_killed_worker_costs_only_its_part(load, sent, tmp_path):
    def work(engine, part):
        with (tmp_path / "runs").open("a") as runs:
            print(part, file=runs)
        if part == 6 and not (tmp_path / "killed").exists():
            while not (tmp_path / "5").exists():
                time.sleep(0.01)
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return engine.name, part

    results = []
    with closing(load("table")._runner(2, None)) as runner:
        for name, part in runner.map(work, range(12)):
            results.append((name, part))
            (tmp_path / str(part)).touch()
    assert results == [("table@1", part) for part in range(12)]
    assert sorted(map(int, (tmp_path / "runs").read_text().split())) == sorted([*range(12), 6])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 0}, "whole number from 1"),
        ({"workers": "2"}, "whole number from 1"),
        ({"scheduler": ""}, "must be an address"),
        ({"workers": 2, "scheduler": "tcp://127.0.0.1:1"}, "Give one"),
    ],
)
def test_a_bad_choice_of_workers_is_refused_before_any_work(load, options, message):
    with pytest.raises(InvalidRequestError, match=message):
        load("table").explain_stream(**options)


def test_what_workers_need_is_named(load, monkeypatch, tmp_path):
    with pytest.raises(ClusterError, match="Publish it"):
        graph_model("plain").explain_many(workers=2)
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ClusterError, match="Cannot reach a Dask scheduler"):
            run(load("table"), tmp_path / "r.csv", scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    assert not list(tmp_path.iterdir())
    monkeypatch.setattr(cluster, "find_spec", lambda name: None)
    with pytest.raises(ClusterError, match=r"counterflow\[cluster\]"):
        load("table").audit("housing", "c0", workers=2)
