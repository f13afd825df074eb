"""Running the app in uvicorn."""

import errno
import ipaddress
import logging
import signal
import socket
import warnings
from contextlib import suppress

import torch
import uvicorn
from starlette.types import ASGIApp

from counterflow.store import Store
from counterflow.store.refs import parse_reference
from service.app import create_app
from service.connections import Server
from service.files import allow_many_files
from service.logs import configure_logging, log
from service.runtime import writers_lock
from service.scheduling.turns import tune_interpreter
from service.settings import Settings, SettingsError

__all__ = ["serve"]

# Longer than a proxy keeps an idle connection, so that it never sends on one that is being closed.
_KEEP_ALIVE_SECONDS = 75
_BACKLOG = 4096


def serve(settings: Settings) -> None:
    """Serve until SIGTERM or Ctrl-C, then finish the requests under way. Call it from the main thread."""
    _check_access(settings)
    _check_store(settings)
    with warnings.catch_warnings(record=True) as early:  # Such as why `auto` passed over a GPU.
        server = server_for(create_app(settings), settings.drain_seconds)
    with _listen(settings.host, settings.port) as listener:
        host, port, *_ = listener.getsockname()
        configure_logging()
        _announce(host, port, settings)
        for warning in early:
            log(logging.WARNING, str(warning.message))
        torch.set_num_threads(settings.threads)
        allow_many_files()
        tune_interpreter()
        # After draining, uvicorn raises the signal again for the handler it found. This one exits with 0.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        server.run([listener])
    log(logging.INFO, "Stopped")


def server_for(app: ASGIApp, drain_seconds: int | None = None) -> Server:
    """Configure a uvicorn server for `app`. Its `run` takes the listening sockets."""
    config = uvicorn.Config(
        app,
        lifespan="on",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=drain_seconds,
    )
    return Server(config)


def _check_access(settings: Settings) -> None:
    """Refuse to listen beyond loopback with no key, unless that is allowed."""
    if settings.keyed or settings.allow_anonymous:
        return
    with suppress(OSError):  # A host that has no address is refused when the server listens.
        found = socket.getaddrinfo(settings.host or None, 0, flags=socket.AI_PASSIVE)
        if not all(ipaddress.ip_address(address[0]).is_loopback for *_, address in found):
            raise SettingsError(
                f"With no key, anyone who can reach {settings.host} could read the graphs. Set "
                "COUNTERFLOW_API_KEY or COUNTERFLOW_KEYS, or allow that with "
                "COUNTERFLOW_ALLOW_ANONYMOUS=true."
            )


def _check_store(settings: Settings) -> None:
    """Refuse a store or default model that can never work. An empty or absent store may still be filled."""
    if settings.store.exists() and not settings.store.is_dir():
        raise SettingsError(
            f"The store {settings.store} is not a folder. Give --store the folder of bundles."
        )
    if settings.writable:
        with writers_lock(settings):  # Here a refusal is one message. Later it would be uvicorn's traceback.
            pass
    if settings.default_model:
        parse_reference(settings.default_model)
        if (store := Store(settings.store)).names():
            store.resolve(settings.default_model)


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        remedy = "--port" if error.errno in (errno.EADDRINUSE, errno.EACCES) else "--host"
        cause = str(error.strerror).partition(" (")[0]
        raise SettingsError(f"Cannot listen on {host}:{port}: {cause}. Choose another {remedy}.") from error


def _announce(host: str, port: int, settings: Settings) -> None:
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    log(logging.INFO, f"Serving the store {settings.store} at {url} (API: {url}/docs)")
    if not settings.keyed and not ipaddress.ip_address(host).is_loopback:
        log(
            logging.WARNING,
            "Listening beyond loopback with no API key: anyone who can reach this port can read the graphs"
            f"{', and change them' * settings.writable}. Set COUNTERFLOW_API_KEY.",
        )
