"""Servers on loopback for the client and the load generator to talk to: a real one, and a scripted one."""

import shutil
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from service.app import create_app
from service.settings import Settings
from tests.service.harness import Server

KEY = "open sesame"


@contextmanager
def real_server(node_store, folder):
    """The address of a server of `table`, `words` and `tiny-dynamic`, which wants `KEY`."""
    for source in (
        node_store / "table",
        node_store / "words",
        Path(__file__).parent / "fixtures/store-1/tiny-dynamic",
    ):
        shutil.copytree(source, folder / source.name)
    settings = Settings(
        store=folder,
        device="cpu",
        search_process=False,
        poll_seconds=3600,
        api_key=KEY,
        default_model="table",
        max_body_bytes=50_000,
    )
    server = Server(create_app(settings))
    try:
        server.on_loop(server.runtime.registry.scanned.wait())
        yield "http://{}:{}".format(*server.address)
    finally:
        server.stop()


def reply(body=b"{}", status=200, *headers):
    lines = [f"HTTP/1.1 {status} Status", f"Content-Length: {len(body)}", *headers]
    return "\r\n".join(lines).encode() + b"\r\n\r\n" + body


@contextmanager
def scripted_server(respond):
    """The address of a server that sends the bytes `respond(request)`, or hangs up if there are none."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            raw = respond(self)
            self.wfile.write(raw)
            self.close_connection = not raw or b"Connection: close" in raw

        do_GET = do_POST

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None  # Some tests hang up on purpose.
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def no_server():
    """An address that refuses connections, and that nothing else can take meanwhile."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
