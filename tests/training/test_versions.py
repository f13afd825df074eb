"""`models revise` and `retrain`, and what an extension does to twins."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from counterflow import NodeModel, Store
from counterflow.errors import InvalidDataError
from counterflow.graphs.graph import UNLABELLED, Split
from counterflow.models.parts import BundleParts
from counterflow.profile import Profile
from counterflow_cli import app
from tests.graphs import publish, random_graph
from tests.judge import Judge, survival
from training.extension import extend
from training.fit import twins
from training.fit.splits import complete_split
from training.successors import check_replaceable
from training.versions import retrain, revise

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(autouse=True)
def _few_twins(monkeypatch):
    monkeypatch.setattr(twins, "TWINS", 3)
    monkeypatch.setattr(twins, "_processes", lambda *_: 1)


def copied(version, tmp_path):
    return Store(shutil.copytree(FIXTURES / f"store-{version}", tmp_path / "store"))


def run(store, *arguments):
    return CliRunner().invoke(app, [*arguments, "--store", str(store.root)], catch_exceptions=False).output


def parts_of(store, reference):
    return BundleParts.load(store.open(reference))


@pytest.fixture
def extended(tmp_path):
    """Format 1's table with a labelled node more, which is linked to 007."""
    store = copied(1, tmp_path)
    (nodes := tmp_path / "nodes.csv").write_text(
        "id,income,age,insured,housing,debt,score,label\nnew,51000,44,1,own,0.5,-0.25,c2\n"
    )
    (edges := tmp_path / "edges.csv").write_text("source,target\nnew,007\n")

    def extended(name="tiny-conditional"):
        extend(store, name, nodes=nodes, edges=edges, device="cpu", progress=False)
        return store

    extended.store = store
    return extended


@pytest.mark.parametrize("version", [1, 2])
def test_revise_keeps_all_that_an_old_bundle_had_and_adds_survival(version, tmp_path):
    store, name = copied(version, tmp_path), "tiny-conditional"
    assert f"Published {name}@2, with the weights of {name}@1" in run(store, "models", "revise", name)
    old, new = (store.open(f"{name}@{number}") for number in (1, 2))
    for file in ("flow", "gcn", "logits", "flow_cache"):
        torch.testing.assert_close(old.tensors(file), new.tensors(file), atol=0, rtol=0)
    before, after = (NodeModel(each, "cpu") for each in (old, new))
    assert (after.profile, new.manifest.metrics) == (before.profile, old.manifest.metrics)
    assert after.node("007").model_dump(exclude={"model"}) == before.node("007").model_dump(exclude={"model"})
    assert BundleParts.load(new).drawn == (Split.TRAIN, Split.VALIDATION, Split.TEST)
    answer = after.explain(node_id="007", method="sparse", min_survival=0.6)
    assert (answer.status, answer.summary.survival >= 0.6) == ("found", True)


def test_an_extension_keeps_the_twins_and_they_see_it(extended):
    revise(extended.store, "tiny-conditional", device="cpu")
    bundle = extended().open("tiny-conditional")
    judges = [Judge.of_bundle(bundle.path, twin) for twin in range(3)]
    for node in ("new", "007"):
        reply = NodeModel(bundle, "cpu").explain(node_id=node, method="sparse").model_dump()
        expected = survival(judges, {"node_id": node}, reply, reply)
        assert reply["summary"]["survival"] == pytest.approx(expected, abs=0.01)


def test_retrain_learns_from_the_extensions(extended):
    store = extended()
    assert "trained on the graph of tiny-conditional@2" in run(
        store, "retrain", "tiny-conditional", "--seed", "5"
    )
    old, new = (parts_of(store, f"tiny-conditional@{number}") for number in (2, 3))
    assert (new.graph.ids, new.graph.features, new.immutable) == (
        old.graph.ids,
        old.graph.features,
        old.immutable,
    )
    assert np.array_equal(new.graph.edges, old.graph.edges)
    assert new.graph.split[-1] in (Split.TRAIN, Split.VALIDATION, Split.TEST)
    assert not torch.equal(new.logits["flow"], old.logits["flow"])
    assert (store.manifest("tiny-conditional@3").seed, store.manifest("tiny-conditional@3").synthetic) == (
        5,
        True,
    )
    for _ in range(2):  # Neither a retraining nor a revision makes the added node safe to leave out.
        with pytest.raises(InvalidDataError, match="lack 1 of its nodes"):
            check_replaceable(store, "tiny-conditional", old.graph.ids[:-1], None)
        revise(store, "tiny-conditional", device="cpu")


def test_under_a_given_split_only_new_labels_join_the_training_nodes(tmp_path):
    graph, store = random_graph(), Store(tmp_path / "store")
    split = np.append(complete_split(graph, 0)[:80], [Split.UNUSED] * 10)
    labels = np.where(np.arange(90) == 80, UNLABELLED, graph.labels)
    publish(store.root, replace(graph, split=split, labels=labels), epochs=1)
    rows = "".join(f"{node},51000,44,1,own,0.5,-0.25,c2\n" for node in ("n80", "gone", "new"))
    (nodes := tmp_path / "nodes.csv").write_text(f"id,income,age,insured,housing,debt,score,label\n{rows}")
    (gone := tmp_path / "gone.txt").write_text("gone\n")
    for files in ({"nodes": nodes}, {"remove_nodes": gone}):
        extend(store, "m", **files, device="cpu", progress=False)
    expected = [*split[:80], Split.TRAIN, *split[81:], Split.TRAIN]
    assert parts_of(store, retrain(store, "m", device="cpu")).graph.split.tolist() == expected


def test_retrain_of_an_unchanged_version_gives_it_again(twin_store, tmp_path):
    store = Store(shutil.copytree(twin_store, tmp_path / "store"))
    old, new = parts_of(store, "flags@1"), parts_of(store, retrain(store, "flags", device="cpu"))
    torch.testing.assert_close(dict(old.logits), dict(new.logits), atol=1e-4, rtol=1e-4)


def test_a_new_profile_drops_a_declaration_only_on_purpose(tmp_path):
    store = copied(2, tmp_path)
    (profile := tmp_path / "profile.toml").write_text('[features.pages]\nlabel = "Size"\n')
    for command in (["models", "revise"], ["retrain"]):
        with pytest.raises(InvalidDataError, match=r"lack: desired = 'yes'.*'field'.*--discard"):
            run(store, *command, "tiny-conditional", "--profile", str(profile))
    assert store.versions("tiny-conditional") == [1]
    run(store, "models", "revise", "tiny-conditional", "--profile", str(profile), "--discard")
    model = NodeModel(store.open("tiny-conditional"), "cpu")
    assert (model.profile.of("pages").label, model.card().immutable) == ("Size", [])


def test_a_user_s_model_takes_a_profile_and_is_never_trained(tmp_path):
    store = copied(2, tmp_path)
    for change, said in ((revise, "twins only you can train"), (retrain, "only you can train")):
        with pytest.raises(InvalidDataError, match=said):
            change(store, "tiny-adopted", device="cpu")
    profile = Profile(desired="c1", features={"f0": {"direction": "none"}})
    ref = revise(store, "tiny-adopted", profile=profile, device="cpu")
    before, after = (NodeModel(store.open(each), "cpu") for each in ("tiny-adopted@2", ref))
    assert after.classify(node_id="new").probabilities == before.classify(node_id="new").probabilities
    assert (after.card().immutable, after.explain(node_id="new").target_class) == (["f0"], "c1")
    assert after.card().lineage == before.card().lineage


def test_codes_for_missing_values_cannot_change_under_the_weights(tmp_path):
    store = copied(3, tmp_path)
    with pytest.raises(InvalidDataError, match="'authors' other 'missing' codes"):
        revise(store, "tiny-conditional", profile=Profile(desired="yes"), device="cpu")
    assert store.versions("tiny-conditional") == [1]
