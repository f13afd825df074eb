"""`counterflow serve`, as a process."""

import json
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.service.fakes import PATIENCE, publish, wait_until

# The real command, on fake models.
COMMAND = """
import counterflow_cli, service.app, tests.service.fakes as fakes
service.app.load_model = fakes.load_in_any_process
counterflow_cli.main()
"""


def test_sigterm_lets_a_search_finish_and_leaves_no_process_behind(store, tmp_path, pytestconfig):
    publish(store, "m")
    flag = tmp_path / "searching"
    command = [
        sys.executable,
        "-c",
        COMMAND,
        "serve",
        "--store",
        store.root,
        "--port",
        "0",
        "--device",
        "cpu",
    ]
    options = {
        "stderr": subprocess.PIPE,
        "cwd": pytestconfig.rootpath,
        "start_new_session": True,
        "bufsize": 0,
    }
    with subprocess.Popen(command, **options) as server, ThreadPoolExecutor() as pool:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", json.loads(server.stderr.readline())["message"])[0]
            client = httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False)
            body = {"node_id": f"hold-until-removed:{flag}", "method": "wachter"}
            search = pool.submit(client.post, "/counterfactual", json=body)
            wait_until(flag.exists)
            os.killpg(server.pid, signal.SIGTERM)  # To both processes, as systemd sends it.
            wait_until(lambda: refuses(client))
            flag.unlink()
            assert search.result().status_code == 200
            # The pipe ends only when every process that holds it has.
            lines = [json.loads(line) for line in server.communicate(timeout=PATIENCE)[1].splitlines()]
        finally:
            server.kill()
    assert server.returncode == 0
    assert lines[-1]["message"] == "Stopped"
    assert {line["level"] for line in lines} == {"info"}


def refuses(client):
    try:
        client.get("/healthz")
    except httpx.TransportError:
        return True
    return False
