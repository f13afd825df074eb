import json
import os
import pickle
import resource
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Barrier

import pytest
import torch

from counterflow.errors import DamagedBundleError, NewerBundleError, StoreError, UnknownModelError
from counterflow.store import Contents, Ref, Store
from counterflow.store import store as store_module


def contents(value=1.0):
    return Contents(
        kind="node",
        source="test",
        synthetic=True,
        seed=0,
        recipe={},
        metrics={"score": 0.5},
        tensors={"weights": {"w": torch.full((3,), value)}},
        documents={"names": ["é", "007"]},
    )


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "store")
    store.publish("m", contents())
    return store


def rewrite(path, change):
    path.chmod(0o644)
    path.write_bytes(change(path.read_bytes()))


def test_a_bundle_reads_back_as_it_was_written(store):
    bundle = store.open("m")
    assert bundle.ref == Ref("m", 1)
    assert bundle.tensors("weights")["w"].tolist() == [1, 1, 1]
    assert bundle.document("names") == ["é", "007"]


def test_a_bare_name_means_the_promoted_version_else_the_newest(store):
    for _ in range(10):
        store.publish("m", contents())
    assert store.resolve("m").version == 11
    store.promote("m@2")
    store.publish("m", contents())
    assert (store.resolve("m").version, store.resolve("m@12").version) == (2, 12)


def test_writers_that_finish_at_once_get_different_versions(store, monkeypatch):
    together, claim = Barrier(4), store._claim_version

    def claim_together(*arguments):
        together.wait(10)
        return claim(*arguments)

    monkeypatch.setattr(store, "_claim_version", claim_together)
    with ThreadPoolExecutor(4) as pool:
        refs = list(pool.map(lambda value: store.publish("m", contents(value)), [2.0, 3.0, 4.0, 5.0]))
    assert sorted(ref.version for ref in refs) == [2, 3, 4, 5]
    assert [store.open(ref).tensors("weights")["w"][0] for ref in refs] == [2, 3, 4, 5]


def test_a_killed_writer_leaves_nothing_to_load(store, monkeypatch):
    def killed(*args):
        raise KeyboardInterrupt

    # A killed process cleans nothing up.
    monkeypatch.setattr(store_module.shutil, "rmtree", lambda *args, **kwargs: None)
    monkeypatch.setattr(store, "_claim_version", killed)
    with pytest.raises(KeyboardInterrupt):
        store.publish("other", contents())
    assert len(list(store.root.glob(".staging-*/manifest.json"))) == 1
    assert store.names() == ["m"]


@pytest.mark.parametrize("file", ["weights.safetensors", "names.json", "manifest.json"])
@pytest.mark.parametrize("damage", ["cut", "altered", "removed", "a pipe"])
def test_a_damaged_bundle_is_refused_by_name(store, file, damage):
    path = store.root / "m" / "1" / file
    if damage in ("removed", "a pipe"):
        path.unlink()
        if damage == "a pipe":
            os.mkfifo(path)
    else:
        rewrite(path, lambda data: data[:-9] if damage == "cut" else data.replace(b"0", b"1", 1))
    with pytest.raises(DamagedBundleError, match=f"m@1 is damaged: {file}"):
        store.open("m")
    with pytest.raises(DamagedBundleError):
        store.promote("m@1")


def test_a_newer_format_is_refused_by_name(store):
    rewrite(store.root / "m/1/manifest.json", lambda _: json.dumps({"format_version": 4}).encode())
    with pytest.raises(NewerBundleError, match=r"m@1 has the newer format version 4"):
        store.open("m")


@pytest.mark.parametrize(
    "reference", ["../outside", "m/../../outside", "m@../../outside/1", "m@0", "m@", "", "m\n"]
)
def test_a_reference_never_leaves_the_store(store, reference):
    shutil.copytree(store.root / "m", store.root.parent / "outside")
    with pytest.raises(UnknownModelError, match="not a model reference"):
        store.open(reference)


def test_an_unknown_name_or_version_says_what_there_is(store):
    store.publish("papers", contents())
    with pytest.raises(UnknownModelError, match="Did you mean 'papers'"):
        store.resolve("paper")
    with pytest.raises(UnknownModelError, match="latest versions: 1"):
        store.resolve("papers@2")


def test_a_bad_name_or_place_is_refused_before_training(store):
    with pytest.raises(StoreError, match="cannot name a model"):
        store.prepare("a/b")
    with pytest.raises(StoreError, match="Cannot write to the store"):
        Store(os.devnull).prepare("m")


def test_a_stray_file_does_not_block_a_version(store):
    (store.root / "m" / "2").touch()
    assert store.publish("m", contents()).version == 3


def forget_history(store):
    """Leave a store as the first release wrote it."""
    shutil.rmtree(store.root / ".numbers")
    for origin in store.root.glob("*/origin.json"):
        origin.unlink()


@pytest.mark.parametrize("deleted", ["m/2", "m"])
def test_a_number_is_never_used_twice(store, deleted):
    store.retire(store.publish("other", contents()))
    store.publish("m", contents())
    shutil.rmtree(store.root / deleted)
    assert [store.publish(name, contents()).version for name in ("m", "other")] == [3, 2]


def test_an_older_store_never_reuses_a_promoted_or_retired_number(store):
    store.promote(store.publish("m", contents()))
    store.publish("other", contents())
    forget_history(store)
    shutil.rmtree(store.root / "m/2")
    store.retire("other@1")
    assert [store.publish(name, contents()).version for name in ("m", "other")] == [3, 2]
    with pytest.raises(StoreError, match="m/PROMOTED names m@2, which is not in the store"):
        store.resolve("m")


@pytest.mark.parametrize("fixture", ["store-1", "store-2"])
def test_a_released_store_takes_every_change_and_reuses_no_number(tmp_path, fixture):
    store = Store(shutil.copytree(Path(__file__).parents[2] / "fixtures" / fixture, tmp_path / "store"))
    assert {"tiny-conditional", "tiny-dynamic", "tiny-graph"} <= set(store.names())
    for name in store.names():
        released = store.promote(store.open(name).ref)
        (store.root / name / "PROMOTED").unlink()
        store.retire(released)
        new = store.promote(store.publish(name, contents()))
        assert (new.version, store.resolve(name)) == (released.version + 1, new)


def test_retiring_keeps_a_name_s_origin_even_in_an_older_store(store):
    store.publish("m", contents())
    forget_history(store)
    created = store.manifest("m@1").created
    store.retire("m@1")
    assert (store.versions("m"), store.origin("m").created) == ([2], created)
    assert sorted(path.name for path in (store.root / "m").iterdir()) == ["2", "origin.json"]
    with pytest.raises(UnknownModelError, match="m@1 was retired"):
        store.open("m@1")


def test_only_a_numbered_version_that_is_not_promoted_is_retired(store):
    with pytest.raises(StoreError, match="such as m@1"):
        store.retire("m")
    with pytest.raises(StoreError, match="m@1 is the promoted version"):
        store.retire(store.promote("m@1"))
    assert store.versions("m") == [1]


def test_a_version_retired_while_it_is_verified_is_not_promoted(store, monkeypatch):
    store.publish("m", contents())
    monkeypatch.setattr(store, "verify", store.retire)
    with pytest.raises(UnknownModelError, match="m@2 was retired"):
        store.promote("m@2")
    assert store.promoted("m") is None


def test_an_open_bundle_outlives_whatever_is_done_to_its_files(store):
    bundle = store.open("m")
    mapped = bundle.tensors("weights")["w"]
    (bundle.path / "weights.safetensors").chmod(0o644)
    with (bundle.path / "weights.safetensors").open("r+b") as file:
        file.seek(-12, os.SEEK_END)
        file.write(bytes(12))
    assert mapped.tolist() == [1, 1, 1]
    with pytest.raises(DamagedBundleError):
        pickle.loads(pickle.dumps(bundle)).tensors("weights")
    shutil.rmtree(store.root)
    assert (bundle.tensors("weights")["w"].tolist(), bundle.document("names")) == ([1, 1, 1], ["é", "007"])


def test_a_bundle_s_copies_have_no_name_and_go_with_it(store, tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    bundle = store.open("m")
    descriptor = bundle.copy("names.json").descriptor
    assert (list(temporary.iterdir()), os.fstat(descriptor).st_nlink) == ([], 0)
    del bundle
    with pytest.raises(OSError, match="Bad file descriptor"):
        os.fstat(descriptor)


@contextmanager
def room_for(size):
    """Writing past it fails as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_write_that_fails_is_a_clear_error_and_leaves_nothing(store):
    before = sorted(store.root.rglob("*"))
    with pytest.raises(StoreError, match=r"Cannot write to the store .*: File too large"), room_for(50):
        store.publish("m", contents())
    with pytest.raises(StoreError, match="Cannot write to the store"), room_for(1):
        store.promote("m@1")
    with pytest.raises(StoreError, match=r"Cannot copy m@1 to the temporary folder.*TMPDIR"), room_for(50):
        store.open("m")
    assert sorted(store.root.rglob("*")) == before
