"""The commands and loopback servers that benchmarks run, and what those cost."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import httpx
import psutil

_COUNTERFLOW = [sys.executable, "-c", "import counterflow_cli; counterflow_cli.main()"]
# The defaults are what is measured.
_ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("COUNTERFLOW_")}
_START_SECONDS = 180


class Cost(NamedTuple):
    seconds: float
    peak: float  # Resident MiB.


def run_counterflow(*arguments: object, **variables: str) -> Cost:
    return run(*_COUNTERFLOW, *arguments, **variables)


def run(*command: object, **variables: str) -> Cost:
    """Run a command, and time it from the interpreter's start to its exit."""
    started = time.monotonic()
    process = subprocess.Popen(list(map(str, command)), stdout=sys.stderr, env=_ENVIRONMENT | variables)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{process.args} failed, so there is no figure.")
    return Cost(time.monotonic() - started, usage.ru_maxrss / 1024)


def print_table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, a row at a time."""
    for row in chain([heading, ["---"] * len(heading)], rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()


@contextmanager
def counterflow_server(store: Path, names: Sequence[str], *options: str, **variables: str) -> Iterator[str]:
    """The URL of a ready `counterflow serve` on the CPU, with only `names` in its store."""
    with TemporaryDirectory() as folder:
        for name in names:
            Path(folder, name).symlink_to((store / name).resolve())
        command = [*_COUNTERFLOW, "serve", "--store", folder, "--device", "cpu", *options]
        with _server(command, "/readyz", **variables) as url:
            yield url


@contextmanager
def empty_server() -> Iterator[str]:
    """The URL of http_empty.py, under uvicorn as `counterflow serve` sets it up, but with no log."""
    command = [sys.executable, "-m", "uvicorn", "http_empty:app", "--app-dir", str(Path(__file__).parent)]
    options = ["--no-access-log", "--no-proxy-headers", "--no-server-header", "--ws", "none"]
    with _server([*command, *options], "/openapi.json") as url:
        yield url


@contextmanager
def demo_server(store: Path) -> Iterator[str]:
    """With no compiled kernels in its cache."""
    command = [*_COUNTERFLOW, "demo", "--store", str(store), "--device", "cpu"]
    with TemporaryDirectory() as cache, _server(command, "/readyz", NUMBA_CACHE_DIR=cache) as url:
        yield url


def processes_of(url: str) -> list[psutil.Process]:
    """The server that this process started at `url`, and then all that the server started."""
    port = str(httpx.URL(url).port)
    (server,) = (child for child in psutil.Process().children() if child.cmdline()[-2:] == ["--port", port])
    return [server, *server.children(recursive=True)]


class Footprint(NamedTuple):
    """Summed over a server's processes. `resident` counts a file that two of them map twice."""

    resident: float  # MiB
    private: float  # MiB that no file backs, which is where a leak would show.
    threads: int

    @classmethod
    def of(cls, url: str) -> "Footprint":
        processes = processes_of(url)
        memory = [process.memory_info() for process in processes]
        return cls(
            sum(each.rss for each in memory) / 2**20,
            sum(each.rss - each.shared for each in memory) / 2**20,
            sum(process.num_threads() for process in processes),
        )


@contextmanager
def _server(command: list[str], probe: str, **variables: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with TemporaryDirectory() as folder, (log := Path(folder, "log")).open("w") as stream:
        process = subprocess.Popen(
            [*command, "--port", str(port)], stdout=stream, stderr=stream, env=_ENVIRONMENT | variables
        )
        try:
            give_up = time.monotonic() + _START_SECONDS
            while not _answers(url + probe):
                failed = process.poll() is not None or '"level":"error"' in log.read_text()
                if failed or time.monotonic() > give_up:
                    sys.exit(f"The server did not become ready. Its log:\n{log.read_text()}")
                time.sleep(0.2)
            yield url
        finally:
            process.kill()
            process.wait()


def _answers(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False, verify=False).is_success
    return False
