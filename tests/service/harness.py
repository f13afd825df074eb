"""A server under test, and ways to drive it."""

import asyncio
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx

from service.server import server_for
from tests.service.fakes import PATIENCE, wait_until

BODIES = ["/classify", "/counterfactual", "/classify/batch", "/counterfactual/batch"]
BODIES += ["/dynamic/classify", "/dynamic/counterfactual", "/letter"]


class Server(httpx.Client):
    """An app behind uvicorn in this process, on a free loopback port, and a client for it."""

    def __init__(self, app, fakes=None):
        listener = socket.create_server(("127.0.0.1", 0))
        self.address = listener.getsockname()
        super().__init__(
            base_url="http://{}:{}".format(*self.address), timeout=PATIENCE, verify=False, trust_env=False
        )
        self.fakes = fakes
        self.pool = ThreadPoolExecutor(16)
        self.uvicorn = server_for(app)
        self.thread = threading.Thread(target=self.uvicorn.run, args=[[listener]], daemon=True)
        self.thread.start()
        wait_until(lambda: self.uvicorn.started)
        self.runtime = app.state.runtime

    def stop(self):
        """Uvicorn takes 0.2 s to notice, which the next test need not wait for."""
        self.pool.shutdown()
        self.close()
        self.uvicorn.should_exit = True

    def on_loop(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.uvicorn.loop).result(PATIENCE)

    def send_raw(self, request):
        connection = socket.create_connection(self.address, timeout=PATIENCE)
        connection.sendall(request)
        return connection

    def ask(self, node_id="n", **fields):
        return self.post("/counterfactual", json={"node_id": node_id, **fields})

    def answering(self, **fields):
        """The version that answers a request."""
        return self.ask(**fields).raise_for_status().json()["model"]

    def hold(self, gate, **fields):
        """Start a request, and return its future once it is stuck inside the model."""
        reached = self.fakes.gates[gate].reached
        future = self.pool.submit(self.ask, f"hold:{gate}", **fields)
        assert reached.wait(PATIENCE)
        return future

    def release(self, gate):
        self.fakes.gates[gate].opened.set()

    def queue(self, lane, send, *arguments, **fields):
        """Start a request, and return its future once it is waiting in `lane`."""
        before = self.metric("queue_depth", lane=lane)
        future = self.pool.submit(send, *arguments, **fields)
        wait_until(lambda: self.metric("queue_depth", lane=lane) > before)
        return future

    def refresh(self):
        self.on_loop(self.runtime.registry.refresh())

    def metric(self, name, **labels):
        async def read():
            return self.runtime.metrics.registry.get_sample_value(f"counterflow_{name}", labels)

        return self.on_loop(read())


def problem(response, status, code):
    """The detail of a response, which must be that problem."""
    body = response.json()
    assert (response.status_code, body["status"], body["code"]) == (status, status, code), body
    assert response.headers["content-type"] == "application/problem+json"
    assert body["request_id"] == response.headers["x-request-id"]
    assert ("retry-after" in response.headers) == (status == 503)
    return body["detail"]
