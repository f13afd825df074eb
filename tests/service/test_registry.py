import errno
import shutil
import weakref
from pathlib import Path

import pytest

from counterflow.store import Store, arrival
from tests.service.fakes import BAD_PROMOTIONS, PATIENCE, publish, wait_until
from tests.service.harness import problem


@pytest.fixture(autouse=True)
def _faults_are_old(monkeypatch):
    """No fault here passes for a copy under way. Those are in test_arrival.py."""
    monkeypatch.setattr(arrival, "BETWEEN_FILES_SECONDS", 0)
    monkeypatch.setattr(arrival, "WITHIN_FILE_SECONDS", 0)


def damage(store, ref):
    """Spoil a bundle's weights, and return a function that mends them."""
    path = store.root / ref.name / str(ref.version) / "weights.safetensors"
    whole = path.read_bytes()
    path.chmod(0o644)
    path.write_bytes(whole[:-1])
    return lambda: path.write_bytes(whole)


def test_an_empty_store_says_what_to_do_and_serves_the_first_bundle(store, start, fakes):
    server = start(poll_seconds=0.01)
    assert server.get("/healthz").status_code == 200
    assert "counterflow train" in problem(server.get("/readyz"), 503, "not_ready")
    assert "counterflow train" in problem(server.ask(), 404, "unknown_model")
    listed = server.get("/models").json()
    assert (listed["models"], listed["loading"], listed["store"]) == ([], [], str(store.root))
    publish(store, "m", hold="warming")
    assert fakes.gates["warming"].reached.wait(PATIENCE)
    listed = server.get("/models").json()
    assert (listed["models"], listed["loading"], listed["store"]) == ([], ["m"], None)
    assert "loading" in problem(server.get("/readyz"), 503, "not_ready")
    fakes.gates["warming"].opened.set()
    wait_until(lambda: server.get("/readyz").status_code == 200)
    assert server.answering() == "m@1"


def test_a_server_is_not_ready_until_its_models_are_warm(store, start, fakes):
    publish(store, "m", hold="warming")
    gate = fakes.gates["warming"]
    server = start(wait=False)
    assert gate.reached.wait(PATIENCE)
    assert server.get("/healthz").status_code == 200
    assert "loading" in problem(server.get("/readyz"), 503, "not_ready")
    assert "loading" in problem(server.ask(deadline_ms=20), 503, "deadline_expired")
    patient = server.pool.submit(server.answering)
    gate.opened.set()
    assert patient.result() == "m@1"
    assert fakes.loads == ["m@1"]


def test_a_new_version_is_swapped_in_only_when_warm(store, server, fakes):
    publish(store, "m", hold="warming")
    gate = fakes.gates["warming"]
    refreshing = server.pool.submit(server.refresh)
    assert gate.reached.wait(PATIENCE)
    assert server.answering() == "m@1"
    assert server.get("/readyz").status_code == 200
    problem(server.ask(model="nope"), 404, "unknown_model")
    gate.opened.set()
    refreshing.result()
    assert server.answering() == "m@2"


def test_requests_under_way_finish_on_the_old_version_which_is_then_freed(store, server):
    old = weakref.ref(server.runtime.registry.current["m"].model)
    problem(server.ask("missing"), 404, "unknown_node")
    running, queued = server.hold("g"), server.queue("quick", server.answering)
    publish(store, "m")
    server.refresh()
    later = server.queue("quick", server.answering)
    server.release("g")
    assert (running.result().json()["model"], queued.result(), later.result()) == ("m@1", "m@1", "m@2")
    wait_until(lambda: old() is None)


def test_a_promotion_is_followed(store, server):
    publish(store, "m")
    for reference in ("m@2", "m@1", "m@2"):
        store.promote(reference)
        server.refresh()
        assert server.answering() == reference


def test_a_damaged_version_leaves_the_old_one_serving_until_it_is_mended(store, server, caplog):
    mend = damage(store, publish(store, "m"))
    server.refresh()
    server.refresh()
    assert server.answering() == "m@1"
    assert server.get("/readyz").status_code == 200
    assert "m@2 is damaged" in problem(server.ask(model="m@2"), 503, "damaged_bundle")
    (reported,) = server.get("/models").json()["problems"]
    assert (reported["model"], reported["code"]) == ("m", "damaged_bundle")
    assert 'counterflow_model_refused{model="m"} 1' in server.get("/metrics").text
    assert caplog.text.count("m@2 is damaged") == server.metric("model_loads_total", outcome="refused") == 1
    mend()
    server.refresh()
    assert server.answering() == "m@2"
    assert server.get("/models").json()["problems"] == []


def test_a_version_that_cannot_be_warmed_is_refused(store, server):
    publish(store, "m", broken=True)
    server.refresh()
    assert server.answering() == "m@1"
    assert "m@2 could not be loaded" in server.get("/models").json()["problems"][0]["detail"]


def test_a_restart_beside_a_damaged_newest_version_serves_the_one_before(store, start):
    publish(store, "m")
    damage(store, publish(store, "m"))
    assert start().answering() == "m@1"


def test_no_other_version_stands_in_for_a_damaged_promoted_one(store, start):
    publish(store, "m")
    damage(store, store.promote(publish(store, "m")))
    server = start()
    problem(server.ask(), 503, "damaged_bundle")
    problem(server.get("/readyz"), 503, "not_ready")


def test_pinned_versions_work_and_the_least_recently_used_leaves(store, start, fakes):
    for _ in range(4):
        publish(store, "m")
    server = start(max_pinned_versions=2)
    for reference in ("m@1", "m@2", "m@1", "m@3", "m@1"):
        assert server.answering(model=reference) == reference
    assert server.get("/models").json()["resident"] == ["m@1", "m@3", "m@4"]
    assert fakes.loads == ["m@4", "m@1", "m@2", "m@3"]
    assert 'model_loaded{model="m",role="pinned",version="3"} 1' in server.get("/metrics").text


def test_a_pinned_version_stays_warm_when_its_name_moves_on(store, server, fakes):
    server.answering(model="m@1")
    publish(store, "m")
    server.refresh()
    assert server.answering(model="m@1") == "m@1"
    assert fakes.loads == ["m@1", "m@2"]


def test_the_default_is_the_first_published_name_of_the_kind(store, start):
    publish(store, "trades", kind="dynamic")
    publish(store, "zebra")
    publish(store, "apple")
    publish(store, "zebra")
    server = start()
    assert server.answering() == "zebra@2"
    assert server.post("/dynamic/classify", json={"graph_id": "g"}).json()["model"] == "trades@1"
    listed = server.get("/models").json()
    assert listed["defaults"] == {"node": "zebra@2", "dynamic": "trades@1"}
    assert [card["name"] for card in listed["models"]] == ["zebra", "trades", "apple"]
    assert "/dynamic/classify" in problem(server.ask(model="trades"), 422, "wrong_model_kind")


def test_a_real_model_outranks_a_synthetic_one_and_any_outranks_the_demo(store, start):
    publish(store, "papers")
    server = start()
    for name, synthetic, expected in (
        ("made", True, "made"),
        ("mine", False, "mine"),
        ("later", False, "mine"),
    ):
        publish(store, name, synthetic=synthetic)
        server.refresh()
        assert server.answering() == f"{expected}@1"


@pytest.mark.parametrize(("default", "expected"), [("b", "b@3"), ("b@1", "b@1"), ("trades", "a@1")])
def test_a_configured_default_holds_for_its_kind(store, start, default, expected):
    for name in "abbb":
        publish(store, name)
    publish(store, "trades", kind="dynamic")
    server = start(default_model=default, max_pinned_versions=1)
    server.answering(model="b@2")
    assert server.get("/readyz").status_code == 200
    assert server.answering() == expected


def test_a_name_is_served_as_soon_as_it_is_published(store, server):
    publish(store, "new")
    assert server.answering(model="new") == "new@1"


def test_a_name_that_is_removed_or_trained_afresh_is_followed(store, server):
    publish(store, "other")
    server.answering(model="other@1")
    created = server.get("/models/m").json()["created"]
    for name in ("m", "other"):
        shutil.rmtree(store.root / name)
    publish(store, "m", again=True)
    server.refresh()
    assert server.get("/models/m").json()["created"] > created
    for reference in ("other", "other@1", "m@1"):
        problem(server.ask(model=reference), 404, "unknown_model")


def test_a_store_that_vanishes_leaves_the_models_serving(store, server):
    shutil.rmtree(store.root)
    server.refresh()
    assert server.answering() == "m@1"


@pytest.mark.parametrize(
    "reference", ["../outside/x", "m@../../../outside/x/1", "m/1", "", "m@0", "m@2", "m\0"]
)
def test_a_reference_reaches_nothing_outside_the_store(store, server, fakes, reference):
    publish(type(store)(store.root.parent / "outside"), "x")
    problem(server.ask(model=reference), 404, "unknown_model")
    assert fakes.loads == ["m@1"]


@pytest.mark.parametrize("remove", [Store.retire, lambda store, _: shutil.rmtree(store.root / "a/1")])
def test_the_default_outlives_its_first_version(store, start, remove):
    for name in "aea":
        publish(store, name)
    running = start()
    remove(store, "a@1")
    running.refresh()
    assert running.answering() == start().answering() == "a@2"


def test_the_default_stays_when_its_only_and_promoted_version_is_deleted(store, start):
    for name in "ae":
        publish(store, name)
    store.promote("a@1")
    running = start()
    shutil.rmtree(store.root / "a/1")
    running.refresh()
    assert running.answering() == "a@1"
    assert "a/PROMOTED names a@1" in problem(start().ask(), 503, "store_error")


def test_the_default_stays_while_its_manifest_cannot_be_read(store, start):
    for name in "ae":
        publish(store, name)
    running = start()
    (store.root / "a/1/manifest.json").unlink()
    problem(start().ask(), 503, "damaged_bundle")
    (store.root / "a/origin.json").unlink()
    running.refresh()
    assert running.answering() == "a@1"


def test_a_server_follows_retirements_to_the_last(store, server):
    publish(store, "m")
    server.refresh()
    assert server.answering(model="m@2") == "m@2"
    store.retire("m@2")
    assert server.answering() == "m@2"
    server.refresh()
    assert server.answering() == "m@1"
    assert "m@2 was retired" in problem(server.ask(model="m@2"), 404, "unknown_model")
    store.retire("m@1")
    server.refresh()
    problem(server.ask(), 404, "unknown_model")


def test_loaded_versions_outlive_damage_and_are_not_loaded_again_when_restored(store, start, fakes, caplog):
    refs = [publish(store, "m"), publish(store, "m")]
    server = start()
    server.answering(model="m@1")
    mends = [damage(store, ref) for ref in refs]
    server.refresh()
    server.refresh()
    assert [server.answering(model=model) for model in ("m@1", "m")] == ["m@1", "m@2"]
    assert {each["model"] for each in server.get("/models").json()["problems"]} == {"m", "m@1"}
    assert caplog.text.count("m@1 is damaged") == 1
    for mend in mends:
        mend()
    server.refresh()
    assert (server.get("/models").json()["problems"], fakes.loads) == ([], ["m@2", "m@1"])


def test_a_configured_default_version_outlives_its_retirement(store, start):
    publish(store, "m")
    publish(store, "m")
    server = start(default_model="m@1")
    store.retire("m@1")
    server.refresh()
    assert server.answering() == "m@1"
    assert "m@1 was retired" in server.get("/models").json()["problems"][0]["detail"]


@pytest.mark.parametrize("spoil", BAD_PROMOTIONS.values(), ids=BAD_PROMOTIONS)
def test_a_bad_promotion_is_named_and_affects_only_its_own_name(store, start, spoil):
    for name in "az":
        publish(store, name)
    running = start()
    spoil(store.root / "a/PROMOTED")
    for name in "az":
        publish(store, name)
    running.refresh()
    restarted = start()
    assert running.answering() == "a@1"
    assert "a/PROMOTED" in problem(restarted.ask(), 503, "store_error")
    for server in (running, restarted):
        assert server.answering(model="z") == "z@2"
        (reported,) = server.get("/models").json()["problems"]
        assert (reported["model"], reported["detail"].split()[0]) == ("a", "a/PROMOTED")


def test_a_folder_that_cannot_be_listed_is_named_and_unloads_nothing(store, start, monkeypatch):
    for name in "az":
        publish(store, name)
    server, listing = start(), Path.iterdir

    def stale(folder):
        if folder == unreadable:
            raise OSError(errno.ESTALE, "Stale file handle")
        return listing(folder)

    publish(store, "z")
    monkeypatch.setattr(Path, "iterdir", stale)
    for unreadable, named, newest in ((store.root, "*", "z@1"), (store.root / "a", "a", "z@2")):  # noqa: B007
        server.refresh()
        assert (server.answering(), server.answering(model="z")) == ("a@1", newest)
        assert [each["model"] for each in server.get("/models").json()["problems"]] == [named]
