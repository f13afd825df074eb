import socket

import pytest

from counterflow.errors import DeviceError, UnknownModelError
from service.server import _announce, serve
from service.settings import Settings, SettingsError
from tests.service.fakes import publish


def test_an_option_outranks_its_variable(monkeypatch):
    monkeypatch.setenv("COUNTERFLOW_PORT", "1234")
    monkeypatch.setenv("COUNTERFLOW_API_KEY", "")
    assert (Settings.read(port=None).port, Settings.read(port=0).port) == (1234, 0)
    assert (Settings.read().host, Settings.read().api_key) == ("127.0.0.1", None)


@pytest.mark.parametrize(
    ("name", "value"),
    [("PORT", "http"), ("POLL_SECONDS", "nan"), ("CORS_ORIGINS", "example.org"), ("API_KEY", "sécret")],
)
def test_a_bad_variable_is_named(monkeypatch, name, value):
    monkeypatch.setenv(f"COUNTERFLOW_{name}", value)
    with pytest.raises(SettingsError, match=f"COUNTERFLOW_{name}") as caught:
        Settings.read()
    assert "sécret" not in str(caught.value)


def test_a_server_that_cannot_work_does_not_start(store, tmp_path):
    publish(store, "cora")
    with pytest.raises(UnknownModelError, match="Did you mean 'cora'"):
        serve(Settings(store=store.root, default_model="corra"))
    with pytest.raises(DeviceError, match="--device cpu"):
        serve(Settings(store=store.root, device="cuda:99"))
    (tmp_path / "file").touch()
    with pytest.raises(SettingsError, match="not a folder"):
        serve(Settings(store=tmp_path / "file"))
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(SettingsError, match="another --port"),
    ):
        serve(Settings(store=store.root, port=taken.getsockname()[1]))


@pytest.mark.parametrize(
    ("host", "key", "warned"),
    [("0.0.0.0", None, True), ("0.0.0.0", "k", False), ("127.0.0.1", None, False), ("::1", None, False)],
)
def test_listening_beyond_loopback_without_a_key_is_warned_of(caplog, host, key, warned):
    _announce(host, 8000, Settings(api_key=key))
    assert ("COUNTERFLOW_API_KEY" in caplog.text) == warned
