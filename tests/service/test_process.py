import os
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

    flag = tmp_path / "searching"
    lost = server.pool.submit(search, server, f"hold-until-removed:{flag}")
    wait_until(flag.exists)
    os.kill(first, signal.SIGKILL)
    flag.unlink()
    assert server.answering() == "m@2"
    wait_until(flag.exists)  # The next process has taken the search up again.
    flag.unlink()
    assert lost.result().json()["model"] == "m@2"
    assert searcher(server) != first
    assert server.metric("worker_restarts_total") == 1
