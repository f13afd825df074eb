"""The commands and settings of the manifests and of Compose, run as local processes on real models."""

import json
import re
import shutil
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
import yaml

from counterflow.store import Store
from tests.deploy.pods import PATIENCE, ROOT, Cluster, client_when_ready, counterflow_image, eventually
from tests.papers import files_with
from training.extension import forget

pytestmark = pytest.mark.deploy


def publish_without(cluster, node_id):
    """Have the job publish the next version, by a quicker command than a training."""
    (cluster.folder / "removed.txt").write_text(f"{node_id}\n")
    cluster.run_job("extend papers --remove-nodes ../removed.txt --store /store")


def answering(client):
    return client.post("/classify", json={"node_id": "paper-01"}).raise_for_status().json()["model"]


def has(client, node_id):
    status = client.get("/node", params={"node_id": node_id}).status_code
    assert status in (200, 404)
    return status == 200


def submit(writer, node_id):
    body = {"node_id": node_id, "text": "A new paper.", "links": ["paper-02"]}
    return writer.put("/node", params={"wait": True}, json=body).raise_for_status().json()["model"]


@contextmanager
def under_load(client):
    """Ask from four threads, a bounded number of times. Yield the count of replies by status and model."""
    stop, lock, replies = threading.Event(), threading.Lock(), Counter()

    def ask(path):
        for turn in range(15_000):
            reply = client.post(path, json={"node_id": f"paper-{turn % 40:02}"})
            with lock:
                replies[reply.status_code, reply.json().get("model") or reply.text] += 1
            if stop.wait(0.05):
                return

    with ThreadPoolExecutor() as pool:
        askers = [pool.submit(ask, path) for path in ("/classify", "/counterfactual") * 2]
        try:
            yield replies
        finally:
            stop.set()
    for asker in askers:
        asker.result()


def assert_nothing_failed(replies, client, pod):
    print(sum(replies.values()), "requests:", dict(replies))
    assert {status for status, _ in replies} == {200}
    assert client.get("/models").json()["problems"] == []
    assert not re.search(r'model_loads_total{outcome="refused"} [1-9]', client.get("/metrics").text)
    lines = [json.loads(line) for line in pod.log.read_text().splitlines() if line.startswith("{")]
    assert [line for line in lines if line["level"] == "error"] == []


def test_no_request_fails_while_versions_come_and_go_through_a_bucket(papers, bucket, tmp_path):
    secrets = {f"counterflow-bucket-{role}": keys for role, keys in bucket.keys.items()}
    with closing(Cluster("bucket", tmp_path, bucket.tools, secrets, bucket.settings)) as cluster:
        store = Store(shutil.copytree(papers.root, cluster.claim("counterflow-store"), dirs_exist_ok=True))
        replica = cluster.start("counterflow")  # Before the bucket has anything.
        writer = cluster.start("counterflow-writer")
        reading, writing = replica.client(), writer.client()
        copy = Store(replica.volumes["store"])
        with under_load(reading) as replies:
            publish_without(cluster, "paper-58")
            eventually(lambda: answering(reading) == "papers@2")
            store.promote("papers@1")
            eventually(lambda: answering(reading) == "papers@1")
            store.promote("papers@2")
            store.retire("papers@1")
            eventually(lambda: answering(reading) == "papers@2" and copy.versions("papers") == [2])

            newest = [submit(writing, f"new-{each}") for each in range(8)][-1]
            eventually(lambda: answering(reading) == newest)
            assert has(reading, "new-7")
            writing.delete("/node", params={"node_id": "paper-50", "wait": True}).raise_for_status()
            eventually(lambda: not has(reading, "paper-50"))

            assert files_with(copy.root, "Secret51")
            (listed := tmp_path / "withdrawn.txt").write_text("paper-51\n")
            forget(store, "papers", nodes=listed)
            store.promote("papers@2")
            eventually(lambda: answering(reading) == "papers@2")
            assert not has(reading, "paper-50")
            assert not has(reading, "paper-51")

            # The writer's last change is pushed as it stops. Then its volume is lost.
            store.promote(f"papers@{(last := store.versions('papers')[-1])}")
            assert submit(writing, "last") == f"papers@{last + 1}"
            assert writer.stop() == [0, 0, 0]
            shutil.rmtree(store.root)
            publish_without(cluster, "paper-59")
            assert store.versions("papers")[-1] == last + 2
            cluster.run_job(f"models promote papers@{last + 2} --store /store")
            eventually(lambda: answering(reading) == f"papers@{last + 2}")
            assert (has(reading, "last"), has(reading, "paper-50")) == (True, False)
        assert_nothing_failed(replies, reading, replica)
        assert replica.stop() == [0, 0, 0]
        assert files_with(copy.root, "Secret51") == []
        everything = bucket.rclone("cat", bucket.path).stdout
        assert (b"Secret52" in everything, b"Secret51" in everything) == (True, False)


def test_the_base_follows_its_writer_and_a_plain_slow_rclone_sync(papers, bucket, tmp_path):
    with closing(Cluster("base", tmp_path)) as cluster:
        store = Store(shutil.copytree(papers.root, cluster.claim("counterflow-store"), dirs_exist_ok=True))
        cluster.run_job("demo --no-serve --store /store")
        replica, writer = cluster.start("counterflow"), cluster.start("counterflow-writer")
        reading = replica.client()
        assert reading.get("/models", headers={"Authorization": ""}).status_code == 401
        assert reading.delete("/node", params={"node_id": "paper-50"}).status_code == 405
        with under_load(reading) as replies:
            assert submit(writer.client(), "new") == "papers@2"
            eventually(lambda: has(reading, "new"))
            assert writer.stop() == [0]

            # The small files come first, so the ledger and the promotion are long ahead of their version.
            elsewhere = Store(shutil.copytree(store.root, tmp_path / "elsewhere"))
            shutil.copytree(elsewhere.root / "papers/2", elsewhere.root / "papers/3")
            elsewhere.promote("papers@3")
            elsewhere.ledger("papers").after(3, ["paper-50"], []).write(elsewhere.root / "papers")
            elsewhere.retire("papers@2")
            bucket.rclone("sync", elsewhere.root / "papers", bucket.path)
            size = sum(path.stat().st_size for path in (elsewhere.root / "papers/3").iterdir())
            slowly = f"--bwlimit={size // 8}B", "--transfers=1", "--check-first", "--order-by=size"
            bucket.rclone("sync", "--checksum", *slowly, bucket.path, store.root / "papers")
            eventually(lambda: answering(reading) == "papers@3")
            assert not has(reading, "paper-50")
        assert_nothing_failed(replies, reading, replica)


def test_compose_s_replica_needs_no_key_and_answers_only_to_its_own_names(papers, tmp_path):
    api = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]["api"]
    entrypoint, env = counterflow_image()
    env |= {name: re.sub(r"\$\{\w+:-(.*)\}", r"\1", value) for name, value in api["environment"].items()}
    command = [*entrypoint, *(papers.root if word == "/store" else word for word in api["command"])]
    with (
        (log := tmp_path / "log").open("w") as file,
        subprocess.Popen(command, env=env, stderr=file) as server,
    ):
        try:
            client = client_when_ready(server, env, log)
            for host, status in {"localhost:8000": 200, "127.0.0.1:8000": 200, "other.example": 403}.items():
                assert client.get("/models", headers={"Host": host}).status_code == status
            assert answering(client) == "papers@1"
        finally:
            server.terminate()
        assert server.wait(PATIENCE) == 0
