import pytest

from counterflow.store import Store
from service.app import create_app
from service.settings import Settings
from tests.service.fakes import Fakes, publish
from tests.service.harness import Server


@pytest.fixture(autouse=True)
def _no_settings_from_the_environment(monkeypatch):
    for name in Settings.model_fields:
        monkeypatch.delenv(f"COUNTERFLOW_{name.upper()}", raising=False)


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def fakes():
    return Fakes()


@pytest.fixture
def start(store, fakes):
    """Starts a server on fake models. It looks at the store again only when `refresh` is called."""
    servers = []

    def start(load=fakes, wait=True, **settings):
        defaults = {"store": store.root, "device": "cpu", "search_process": False, "poll_seconds": 3600}
        servers.append(server := Server(create_app(Settings(**defaults | settings), load), fakes))
        if wait:
            server.on_loop(server.runtime.registry.scanned.wait())
        return server

    yield start
    for gate in fakes.gates.values():
        gate.opened.set()
    for server in servers:
        server.stop()


@pytest.fixture
def server(store, start):
    publish(store, "m")
    return start()
