"""bucket.sh, which must lose nothing and bring nothing back, however it is run."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from counterflow.store import Store
from counterflow.store.journal import Journal
from counterflow.store.ledger import Ledger
from tests.deploy.pods import PATIENCE, ROOT
from tests.service.fakes import publish

pytestmark = pytest.mark.deploy


@pytest.fixture
def run(bucket):
    """`run(verb, store)` returns the script's error, or None if it succeeds."""

    def run(verb, store, **settings):
        env = bucket.env | {"COUNTERFLOW_STORE": str(store.root)} | settings
        command = ["sh", ROOT / "deploy/kubernetes/bucket/bucket.sh", verb]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE)
        return done.stderr if done.returncode else None

    return run


@pytest.fixture
def origin(tmp_path, run):
    """A store whose `m@1` has been pushed."""
    origin = Store(tmp_path / "origin")
    assert run("prepare", origin) is None
    publish(origin, "m")
    assert run("push", origin) is None
    return origin


@pytest.fixture
def copy(tmp_path):
    return Store(tmp_path / "copy")


def files(store):
    paths = [*store.root.glob("[!.]*/**/*"), *store.root.glob(".numbers/*/[0-9]*")]
    return {str(path.relative_to(store.root)): path.read_bytes() for path in paths if path.is_file()}


def test_a_copy_follows_every_kind_of_change_and_only_the_store_reaches_the_bucket(origin, copy, bucket, run):
    with Journal.open(origin.root) as journal:
        journal.add("m", "waiting", None)
    for change in (
        lambda: (origin.promote(publish(origin, "m")), publish(origin, "an.other-name_2")),
        lambda: (Ledger().after(2, ["withdrawn"], []).write(origin.root / "m"), origin.retire("m@1")),
        lambda: ((origin.root / "m/PROMOTED").unlink(), shutil.rmtree(origin.root / "an.other-name_2")),
    ):
        change()
        assert (run("push", origin), run("pull", copy, **bucket.keys["read"])) == (None, None)
        assert files(copy) == files(origin)
        held = sorted(key.partition("@")[0].removeprefix("files/") for key in bucket.objects())
        assert held == sorted([*files(origin), "index"])
    assert (copy.names(), copy.versions("m")) == (["m"], [2])


def test_a_new_volume_takes_over_the_numbers_and_the_ledger_and_the_old_one_may_not_push(origin, copy, run):
    origin.retire(publish(origin, "m"))
    Ledger().after(1, ["withdrawn"], []).write(origin.root / "m")
    assert (run("push", origin), run("prepare", copy)) == (None, None)
    assert str(publish(copy, "m")) == "m@3"
    assert copy.ledger("m") == origin.ledger("m")
    assert (run("prepare", copy), run("push", copy), copy.versions("m")) == (None, None, [1, 3])
    for verb in ("prepare", "push"):
        assert "has not seen" in run(verb, origin)


def test_no_other_folder_overwrites_the_bucket_or_is_overwritten_by_it(origin, copy, bucket, run):
    before = bucket.objects()
    assert "has not seen" in run("push", copy)
    publish(copy, "m")
    own = files(copy)
    assert "has not seen" in run("push", copy)
    assert "never pushed" in run("pull", copy)
    shutil.rmtree(origin.root / "m")
    assert "would empty the bucket" in run("push", origin)
    assert (bucket.objects(), files(copy)) == (before, own)
    assert run("pull", origin) is None
    origin.verify("m@1")


def test_a_damaged_version_is_not_pushed(origin, bucket, run):
    before = bucket.objects()
    publish(origin, "m")
    (weights := origin.root / "m/2/weights.safetensors").chmod(0o644)
    weights.write_bytes(weights.read_bytes()[:-1])
    assert "m/2/weights.safetensors does not match" in run("push", origin)
    assert bucket.objects() == before


@pytest.mark.parametrize("file", ["m/1/weights.safetensors", "m/1/manifest.json", "m/2/weights.safetensors"])
def test_a_version_that_lacks_a_file_is_neither_pushed_nor_deleted_from_the_bucket(origin, bucket, run, file):
    before = bucket.objects()
    publish(origin, "m")
    (origin.root / file).unlink()
    assert f"{file} is missing" in run("push", origin)
    assert bucket.objects() == before
    origin.retire(file[:3].replace("/", "@"))
    assert run("push", origin) is None


def test_a_damaged_bucket_changes_no_copy_and_the_next_push_mends_it(origin, copy, bucket, run):
    assert run("pull", copy) is None
    before = files(copy)
    publish(origin, "m")
    assert run("push", origin) is None
    bucket.rclone("delete", bucket.path, "--include", "/files/m/2/weights*")
    assert "lacks files/m/2/weights" in run("pull", copy)
    index = bucket.rclone("cat", f"{bucket.path}/index").stdout
    bucket.rclone("rcat", f"{bucket.path}/index", input=index.partition(b"\n")[0] + b"\n")
    assert "index is damaged" in run("pull", copy)
    bucket.rclone("deletefile", f"{bucket.path}/index")
    assert (run("pull", copy), files(copy)) == (None, before)
    assert "lost its index" in run("push", copy)
    assert (run("push", origin), run("pull", copy), files(copy)) == (None, None, files(origin))


def test_a_push_that_fails_midway_shows_nothing_and_is_finished_by_the_next(origin, copy, bucket, run):
    before = files(origin)
    origin.promote(publish(origin, "m"))
    assert "max transfer limit" in run(
        "push", origin, RCLONE_MAX_TRANSFER="100B", RCLONE_CUTOFF_MODE="cautious"
    )
    assert (run("pull", copy), files(copy)) == (None, before)
    assert (run("push", origin), run("pull", copy), files(copy)) == (None, None, files(origin))


def test_a_store_that_changes_while_it_is_pushed_is_always_pulled_whole(origin, copy, run):
    def push():
        return [run("push", origin) for _ in range(6)]

    def change():
        for _ in range(PATIENCE):
            origin.promote(publish(origin, "m"))
            origin.prune("m", 1)
            if wait([pushing], 1).done:
                return

    assert run("pull", copy) is None
    with ThreadPoolExecutor() as pool:
        pushing = pool.submit(push)
        changing, seen = pool.submit(change), {copy.verify("m")}
        while not pushing.done():
            if (error := run("pull", copy)) is not None:
                assert "lacks files/" in error  # Pushes have overtaken it five times.
            seen.add(copy.verify("m"))
    changing.result()
    assert pushing.result() == [None] * 6
    assert (run("push", origin), run("pull", copy), files(copy)) == (None, None, files(origin))
    assert len(seen | {copy.verify("m")}) > 1
