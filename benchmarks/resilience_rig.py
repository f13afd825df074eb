"""What resilience.py works with: traffic, a record of its replies, and nginx."""

import re
import shutil
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import httpx

from counterflow.client import Client
from counterflow.client.transport import encode
from service.loadtest.connection import Target
from service.loadtest.loops import Load, Samples
from service.loadtest.workload import draw_workload

REPOSITORY = Path(__file__).parents[1]
TINY_DYNAMIC = REPOSITORY / "tests/fixtures/store-1/tiny-dynamic"
FLOOD_CONNECTIONS = 2_000  # Well past the queues' limits.

Row = tuple[str, ...]


class Ask(NamedTuple):
    """A request, which is a GET if it has no body, and the status that it should get."""

    path: str
    body: dict[str, Any] | None = None
    status: int = 200


def about_nodes(client: Client, model: str, method: str | None = None, **fields: Any) -> list[Ask]:
    workload = draw_workload(client, model, method, fields)
    return [Ask(workload.path, query) for query in workload.queries]


def load_of(url: str, asks: Sequence[Ask], seconds: float) -> Load:
    target = Target(httpx.URL(url))
    requests = [target.request(ask.path, b"" if ask.body is None else encode(ask.body)) for ask in asks]
    return Load(target, requests, seconds, patience=40)


class Reply(NamedTuple):
    request: int
    due: float
    latency: float
    status: int
    body: bytes


class Record(Samples):
    """Every reply, whatever its status. `errors` counts the requests that got none."""

    def __init__(self, *, bodies: bool = False) -> None:
        super().__init__()
        self.replies: list[Reply] = []
        self._bodies = bodies

    def add(self, request: int, due: float, latency: float, status: int, body: bytes) -> None:
        self.replies.append(Reply(request, due, latency, status, body if self._bodies else b""))

    def statuses(self) -> Counter[int]:
        return Counter(reply.status for reply in self.replies)

    def lost(self) -> int:
        return self.errors["connection"] + self.errors["timeout"]

    def failed(self, asks: Sequence[Ask]) -> int:
        return self.lost() + sum(reply.status != asks[reply.request].status for reply in self.replies)


def wait_until(condition: Callable[[], object], seconds: float) -> bool:
    give_up = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > give_up:
            return False
        time.sleep(0.05)
    return True


@contextmanager
def nginx_before(urls: Sequence[str], *, own_errors: bool = True) -> Iterator[str]:
    """The URL of nginx on deploy/nginx.conf, with loopback addresses in place of Docker's."""
    if not (program := shutil.which("nginx") or shutil.which("/usr/sbin/nginx")):
        sys.exit("The part 'replicas' needs nginx. Install it, or leave that part out.")
    with socket.create_server(("127.0.0.1", 0)) as unused:
        address = f"127.0.0.1:{unused.getsockname()[1]}"
    configuration = (REPOSITORY / "deploy/nginx.conf").read_text(encoding="utf-8")
    servers = " ".join(rf"server {url.removeprefix('http://')} \1" for url in urls)
    for old, new in (
        (r"^ +resolver .*\n +server api:8000 resolve (.*)", servers),
        (r"listen 8080;", f"listen {address};"),
        *([] if own_errors else [(r"^ +error_page .*\n", "")]),
    ):
        configuration, count = re.subn(old, new, configuration, flags=re.MULTILINE)
        if not count:
            sys.exit(f"deploy/nginx.conf no longer has a match of {old!r}.")
    with TemporaryDirectory() as folder, (log := Path(folder, "log")).open("w") as stream:
        Path(folder).chmod(0o755)  # Under root, the workers run as nobody.
        Path(folder, "nginx.conf").write_text(configuration, encoding="utf-8")
        nginx = subprocess.Popen([program, "-p", folder, "-e", "stderr", "-c", "nginx.conf"], stderr=stream)
        try:
            with Client(address) as client:
                if not wait_until(client.ready, 10):
                    sys.exit(f"nginx did not become ready. Its log:\n{log.read_text()}")
            yield f"http://{address}"
        finally:
            nginx.terminate()
            nginx.wait()
