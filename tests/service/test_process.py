import os
import shutil
import signal

from tests.service.fakes import load_in_any_process, publish, wait_until
from tests.service.harness import problem


def search(server, node_id="n"):
    return server.ask(node_id, method="wachter")


def searcher(server):
    return int(search(server).json()["detail"].split()[0])


def test_searches_run_in_a_second_process_that_is_replaced_when_it_dies(store, start, tmp_path):
    publish(store, "m")
    server = start(load_in_any_process, search_process=True)
    first = searcher(server)
    assert first != os.getpid()
    problem(search(server, "missing"), 404, "unknown_node")
    problem(search(server, "crash"), 500, "internal_error")
    publish(store, "m")
    server.refresh()
    assert search(server).json()["model"] == "m@2"

    # Neither process, nor the one that replaces the second, reads the store again.
    weights = store.root / "m/2/weights.safetensors"
    weights.chmod(0o644)
    for content in (bytes(weights.stat().st_size), b""):
        weights.write_bytes(content)
        assert [reply.json()["summary"]["l1"] for reply in (server.ask(), search(server))] == [4, 4]
    shutil.rmtree(store.root)

    flag = tmp_path / "searching"
    lost = server.pool.submit(search, server, f"hold-until-removed:{flag}")
    wait_until(flag.exists)
    os.kill(first, signal.SIGKILL)
    flag.unlink()
    assert server.answering() == "m@2"
    wait_until(flag.exists)  # The next process has taken the search up again.
    flag.unlink()
    assert (lost.result().json()["model"], lost.result().json()["summary"]["l1"]) == ("m@2", 4)
    second = searcher(server)
    assert second != first
    assert server.metric("worker_restarts_total") == 1

    (tmp_path / "broken").touch()
    os.kill(second, signal.SIGKILL)
    server.refresh()
    assert "cannot load a model" in problem(server.get("/readyz"), 503, "not_ready")
    (tmp_path / "broken").unlink()
    server.refresh()
    assert server.get("/readyz").status_code == search(server).status_code == 200
