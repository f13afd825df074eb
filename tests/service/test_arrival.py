"""A server whose store is filled by a copying tool, a file at a time and in any order."""

import logging
import os
import shutil
import time
from types import SimpleNamespace

import pytest

from counterflow.store import Store, arrival
from counterflow.store.ledger import Ledger, digest
from tests.service.fakes import publish
from tests.service.harness import problem

# The bytes of each file that have arrived, and the seconds after which that is damage.
HALVES = {
    "an empty folder": ({}, 60),
    "no manifest": ({"weights.safetensors": None}, 60),
    "only the manifest": ({"manifest.json": None}, 60),
    "a partial file": ({"manifest.json": None, "weights.safetensors.1a2b3c4d.partial": 9}, 60),
    "a short file": ({"manifest.json": None, "weights.safetensors": 9}, 5),
    "a short manifest": ({"manifest.json": 9, "weights.safetensors": None}, 5),
}


@pytest.fixture
def source(tmp_path):
    publish(source := Store(tmp_path / "source"), "m")
    publish(source, "m")
    return source


@pytest.fixture
def skip_seconds(monkeypatch):
    """Stops the clock that judges files, that many seconds from now."""

    def skip(seconds):
        then = time.time() + seconds
        monkeypatch.setattr(arrival, "time", SimpleNamespace(time=lambda: then))

    return skip


def copy_half(source, store, version, sizes):
    (store.root / version).mkdir(parents=True)
    for file, size in sizes.items():
        whole = (source.root / version / file.removesuffix(".1a2b3c4d.partial")).read_bytes()
        (store.root / version / file).write_bytes(whole[:size])
        os.utime(store.root / version / file, (0, 0))  # Tools keep the source's times.


def copy_rest(source, store, version):
    shutil.copytree(source.root / version, store.root / version, dirs_exist_ok=True)


def assert_quiet(server, caplog):
    server.refresh()
    assert server.get("/models").json()["problems"] == []
    assert not server.metric("model_loads_total", outcome="refused")
    assert [record.message for record in caplog.records if record.levelno >= logging.ERROR] == []


@pytest.mark.parametrize(("sizes", "seconds"), HALVES.values(), ids=HALVES)
def test_a_half_copied_version_is_awaited_and_is_damage_once_the_copy_has_stopped(
    source, store, server, caplog, skip_seconds, sizes, seconds
):
    copy_half(source, store, "m/2", sizes)
    skip_seconds(seconds - 2)
    assert_quiet(server, caplog)
    assert server.answering() == "m@1"
    assert "m@2 is still being copied" in problem(server.ask(model="m@2"), 503, "store_error")
    skip_seconds(seconds + 1)
    server.refresh()
    assert [each["code"] for each in server.get("/models").json()["problems"]] == ["damaged_bundle"]
    copy_rest(source, store, "m/2")
    server.refresh()
    assert (server.answering(), server.get("/models").json()["problems"]) == ("m@2", [])


def test_writing_to_a_file_puts_off_the_report_of_damage_and_linking_it_does_not(
    source, store, server, monkeypatch, tmp_path
):
    copy_half(source, store, "m/2", {"manifest.json": None, "weights.safetensors": 9})
    weights, created = store.root / "m/2/weights.safetensors", (store.root / "m/2").stat().st_ctime
    time.sleep(0.05)  # Past the tick of the file system's clock.

    def look_as_the_copy_runs_out():
        then = (created + weights.stat().st_ctime) / 2 + arrival.WITHIN_FILE_SECONDS
        monkeypatch.setattr(arrival, "time", SimpleNamespace(time=lambda: then))
        server.refresh()
        return [each["code"] for each in server.get("/models").json()["problems"]]

    weights.write_bytes(b"a little more")
    assert look_as_the_copy_runs_out() == []
    os.utime(weights, (0, 0))
    os.link(weights, tmp_path / "link")  # As every try of a push, or of an extension, does.
    assert look_as_the_copy_runs_out() == ["damaged_bundle"]


def test_a_promotion_may_come_before_its_version(source, store, server, caplog, skip_seconds):
    (store.root / "m/PROMOTED").write_text("2\n")
    assert_quiet(server, caplog)
    assert server.answering() == "m@1"
    skip_seconds(61)
    server.refresh()
    assert "m/PROMOTED names m@2" in server.get("/models").json()["problems"][0]["detail"]


def test_the_old_version_loses_removed_nodes_and_goes_on_serving(source, store, server, caplog):
    copy_half(source, store, "m/2", {"manifest.json": None})
    (store.root / "m/PROMOTED").write_text("2\n")
    Ledger().after(2, ["withdrawn"], []).write(store.root / "m")
    assert_quiet(server, caplog)
    assert server.answering() == "m@1"
    assert server.runtime.registry.current["m"].bundle.removed == {digest("withdrawn")}


def test_a_new_name_takes_the_default_only_once_it_is_whole(source, store, server, start, caplog):
    publish(source, "real", synthetic=False)
    copy_half(source, store, "real/1", {"manifest.json": None})
    assert_quiet(server, caplog)
    assert (server.answering(), server.get("/models").json()["loading"]) == ("m@1", ["real"])
    assert server.get("/readyz").status_code == 200
    started_meanwhile = start()
    assert "loading" in problem(started_meanwhile.get("/readyz"), 503, "not_ready")
    copy_rest(source, store, "real/1")
    for each in (server, started_meanwhile):
        each.refresh()
        assert (each.answering(), each.get("/readyz").status_code) == ("real@1", 200)


def test_a_whole_version_that_fails_to_load_is_reported_at_once(store, server):
    publish(store, "m", broken=True)
    server.refresh()
    assert "m@2 could not be loaded" in server.get("/models").json()["problems"][0]["detail"]
    assert server.metric("model_loads_total", outcome="refused") == 1


def test_a_version_that_is_retired_as_it_is_opened_is_no_fault(store, server, caplog, monkeypatch):
    def retire_and_open(self, ref, open_bundle=Store.open):
        store.retire(ref)
        return open_bundle(self, ref)

    publish(store, "m")
    monkeypatch.setattr(Store, "open", retire_and_open)
    assert_quiet(server, caplog)
    assert (server.answering(), store.versions("m")) == ("m@1", [1])
