import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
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


def test_writers_that_choose_the_same_number_get_different_versions(store, monkeypatch):
    together, versions, seen = Barrier(4), store.versions, []

    def stale_at_first(name):
        found = versions(name)
        seen.append(name)
        if len(seen) <= 4:
            together.wait(10)
        return found

    monkeypatch.setattr(store, "versions", stale_at_first)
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
@pytest.mark.parametrize("damage", ["cut", "altered", "removed"])
def test_a_damaged_bundle_is_refused_by_name(store, file, damage):
    path = store.root / "m" / "1" / file
    if damage == "removed":
        path.unlink()
    else:
        rewrite(path, lambda data: data[:-9] if damage == "cut" else data.replace(b"0", b"1", 1))
    with pytest.raises(DamagedBundleError, match=f"m@1 is damaged: {file}"):
        store.open("m")
    with pytest.raises(DamagedBundleError):
        store.promote("m@1")


def test_a_newer_format_is_refused_by_name(store):
    rewrite(store.root / "m/1/manifest.json", lambda _: json.dumps({"format_version": 3}).encode())
    with pytest.raises(NewerBundleError, match=r"m@1 has the newer format version 3"):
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
