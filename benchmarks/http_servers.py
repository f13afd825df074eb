"""Bundles and loopback servers for the benchmarks that go over HTTP."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

_COUNTERFLOW = [sys.executable, "-c", "import counterflow_cli; counterflow_cli.main()"]
# The defaults are what is measured.
_ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("COUNTERFLOW_")}
_START_SECONDS = 180


def train_if_missing(store: Path, name: str, source: str | Path, *options: str) -> None:
    if not any((store / name).glob("*/manifest.json")):
        command = [*_COUNTERFLOW, "train", str(source), "--name", name, "--store", str(store), *options]
        subprocess.run(command, stdout=sys.stderr, env=_ENVIRONMENT, check=True)


@contextmanager
def counterflow_server(store: Path, names: Sequence[str], *options: str) -> Iterator[str]:
    """The URL of a ready `counterflow serve` on the CPU, with only `names` in its store."""
    with TemporaryDirectory() as folder:
        for name in names:
            Path(folder, name).symlink_to((store / name).resolve())
        command = [*_COUNTERFLOW, "serve", "--store", folder, "--device", "cpu", *options]
        with _server(command, "/readyz") as url:
            yield url


@contextmanager
def empty_server() -> Iterator[str]:
    """The URL of http_empty.py, under uvicorn as `counterflow serve` sets it up, but with no log."""
    command = [sys.executable, "-m", "uvicorn", "http_empty:app", "--app-dir", str(Path(__file__).parent)]
    options = ["--no-access-log", "--no-proxy-headers", "--no-server-header", "--ws", "none"]
    with _server([*command, *options], "/openapi.json") as url:
        yield url


@contextmanager
def _server(command: list[str], probe: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with TemporaryDirectory() as folder, (log := Path(folder, "log")).open("w") as stream:
        process = subprocess.Popen([*command, "--port", str(port)], stderr=stream, env=_ENVIRONMENT)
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
