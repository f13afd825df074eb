"""A removal holds in every version, `forget` erases, and nobody is overwritten."""

import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from counterflow import NodeModel, Store
from counterflow.changes.erasure import forget
from counterflow.errors import InvalidDataError, StoreError, UnknownNodeError
from counterflow.models.parts import stored_graph
from counterflow.queries import NodeChange
from counterflow.store.journal import Journal
from counterflow_cli import app
from tests.fixtures.write import TRUSTED
from tests.graphs import publish, random_graph
from tests.papers import files_with
from training.extension import extend
from training.sources import SourceOptions, load_source
from training.versions import retrain

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture
def grow(tmp_path):
    def grow(store, reference, update=False, **files):
        for name, text in files.items():
            (tmp_path / f"{name}.csv").write_text(text)
        paths = {name: tmp_path / f"{name}.csv" for name in files}
        return extend(store, reference, device="cpu", progress=False, update=update, **paths)

    return grow


def ids(store, reference):
    return [node.node_id for node in NodeModel(store.open(reference), "cpu").nodes(limit=999).nodes]


def scores(store, reference, node_id):
    model = NodeModel(store.open(reference), "cpu")
    return [model.classify(node_id=node_id, classifier=name).probabilities for name in ("flow", "gcn")]


def run(store, *arguments, **options):
    return CliRunner().invoke(app, [*map(str, arguments), "--store", str(store.root)], **options)


def test_a_removed_node_is_in_no_version_until_it_is_added_again(papers, grow):
    grow(papers, "papers", remove_nodes="paper-00\n")
    later = scores(papers, "papers@2", "paper-02")
    papers.retire("papers@2")
    assert scores(papers, "papers@1", "paper-02") == [pytest.approx(each) for each in later]
    with pytest.raises(UnknownNodeError):
        NodeModel(papers.open("papers@1"), "cpu").classify(node_id="paper-00")
    assert "paper-00" not in stored_graph(papers.open(retrain(papers, "papers", device="cpu"))).ids
    back = grow(papers, "papers", nodes="id,text,pages\npaper-00,alpha,40\n")
    assert (
        back.added_nodes,
        "paper-00" in ids(papers, back.model),
        "paper-00" in ids(papers, "papers@1"),
    ) == (1, True, False)


def test_a_damaged_ledger_opens_nothing(papers, grow):
    grow(papers, "papers", remove_nodes="paper-00\n")
    (papers.root / "papers/ledger.json").write_text("{")
    with pytest.raises(StoreError, match=r"ledger\.json"):
        papers.open("papers@1")


def test_forget_leaves_no_trace_in_any_file_and_keeps_every_version(papers, grow, tmp_path):
    grow(papers, "papers", remove_nodes="paper-07\n")
    papers.promote("papers@1")
    with Journal.open(papers.root) as journal:
        journal.add("papers", "paper-05", NodeChange(node_id="paper-05", text="Secret05 revised"))
        journal.add(
            "papers", "other", NodeChange(node_id="other", text="alpha", links=["paper-05", "paper-06"])
        )
    shutil.copytree(papers.root / "papers/1", papers.root / ".staging-killed")
    (listed := tmp_path / "ids.txt").write_text("\ufeffpaper-05\r\n")
    printed = run(papers, "forget", "papers", "--nodes", listed).output
    assert all(place in printed for place in ("reports", ".parts", "Dask"))
    assert "Rewritten: papers@1, papers@2" in printed
    assert "the weights" in printed
    for trace in ("paper-05", "Title-05", "Secret05", "paper-07", "Secret07"):
        assert files_with(papers.root, trace) == []
    assert len(files_with(papers.root, "Secret06")) == 2
    for reference in ("papers@1", "papers@2"):
        assert stored_graph(papers.open(papers.verify(reference))).x.shape[0] == 58
    assert str(papers.resolve("papers")) == "papers@1"
    with Journal.open(papers.root) as journal:
        assert [entry.change.links for entry in journal.waiting("papers")] == [["paper-06"]]
    assert forget(papers, "papers", ["paper-05"]).rewritten == []
    with pytest.raises(InvalidDataError, match=r"'paper-5'.*Nothing was erased"):
        forget(papers, "papers", ["paper-5", "paper-06"])
    assert "paper-06" in ids(papers, "papers")


@pytest.mark.parametrize("fixture", ["store-1", "store-2"])
def test_forget_rewrites_the_earlier_formats(fixture, tmp_path):
    store = Store(shutil.copytree(FIXTURES / fixture, tmp_path / "store"))
    for name in (name for name in store.names() if store.manifest(name).recipe.get("flow") == "conditional"):
        before, held = ids(store, name), store.manifest(name).format_version
        assert forget(store, name, before[:1]).rewritten
        assert (list(stored_graph(store.open(name)).ids), store.manifest(name).format_version) == (
            before[1:],
            held,
        )
    assert before


def test_a_rewriting_that_was_killed_between_two_renames_is_finished_by_the_next_writer(papers):
    shutil.copytree(papers.root / "papers/1", papers.root / "papers/.next-1")
    (papers.root / "papers/1").rename(papers.root / "papers/.retired-x")
    forget(papers, "papers", ["paper-05"])
    assert len(ids(papers, "papers@1")) == 59
    assert files_with(papers.root, "Secret05") == []


@pytest.mark.parametrize("given", [["0"], ["1", "2"], ["0", "2", "3"]])
def test_ids_that_restart_need_update(given, grow, tmp_path):
    publish(tmp_path, replace(random_graph(), ids=[str(node) for node in range(90)]), epochs=2)
    store, table = Store(tmp_path), "id,age\n" + "".join(f"{each},33\n" for each in given)
    with pytest.raises(InvalidDataError, match="--update"):
        grow(store, "m", nodes=table)
    assert grow(store, "m", nodes=table, update=True).updated_nodes == len(given)
    assert grow(store, "m", nodes="id,age\n7,33\n").updated_nodes == 1


def test_a_generated_id_is_never_used_twice_and_training_brings_nobody_back(grow, tmp_path):
    graph, source = random_graph(), tmp_path / "table.csv"
    pd.DataFrame({"income": graph.x[:, 0], "score": graph.x[:, -1], "label": graph.labels}).to_csv(
        source, index=False
    )
    publish(root := tmp_path / "store", load_source(source, SourceOptions()).graph, epochs=2)
    store, row = Store(root), "income,score\n50000.5,0.5\n"
    grow(store, "m", remove_nodes="89\n")
    assert ids(store, grow(store, "m", nodes=row).model)[-1] == "90"
    store.retire("m@3")
    assert ids(store, grow(store, "m", nodes=row).model)[-2:] == ["88", "91"]
    flags = "--epochs", 2, "--no-twins", "--device", "cpu", "--discard"
    result = run(store, "train", source, "--name", "m", *flags)
    assert "Left out 1 of the nodes" in result.output
    assert stored_graph(store.open("m")).ids[-1] == "88"
    with pytest.raises(StoreError, match="such as '89', have been removed"):
        publish(root, load_source(source, SourceOptions()).graph, epochs=1)


def test_the_id_of_a_forgotten_row_is_not_generated_again(grow, tmp_path):
    graph, source = random_graph(), tmp_path / "table.csv"
    pd.DataFrame({"income": graph.x[:, 0], "label": graph.labels}).to_csv(source, index=False)
    publish(root := tmp_path / "store", load_source(source, SourceOptions()).graph, epochs=2)
    forget(store := Store(root), "m", [89])
    retrain(store, "m", device="cpu")
    assert ids(store, grow(store, "m", nodes="income\n50000.5\n").model)[-2:] == ["88", "90"]


@pytest.mark.parametrize("name", ["tiny-published", "tiny-pairs"])
def test_forget_changes_nothing_if_it_cannot_rewrite(name, tmp_path, monkeypatch):
    monkeypatch.setenv("COUNTERFLOW_TRUSTED_FACTORIES", TRUSTED)
    shutil.copytree(FIXTURES / "store-3" / name, tmp_path / name)
    with pytest.raises(InvalidDataError, match=r"cannot be rewritten.*Nothing was erased"):
        forget(Store(tmp_path), name, ["3"])
    assert Store(tmp_path).ledger(name).removed == {}


def test_prune_spares_the_promoted_and_retire_asks_for_the_last(papers, grow):
    for pages in (41, 42, 43):
        grow(papers, "papers", nodes=f"id,pages\npaper-09,{pages}\n")
    papers.promote("papers@2")
    assert "Retired papers@1, papers@3." in run(papers, "models", "prune", "papers", "--keep", 1).output
    (papers.root / "papers/PROMOTED").unlink()
    assert run(papers, "models", "retire", "papers@2").exit_code == 0
    assert run(papers, "models", "retire", "papers@4", input="n\n").exit_code == 1
    assert papers.versions("papers") == [4]
    assert run(papers, "models", "retire", "papers@4", "--yes").exit_code == 0
    assert papers.versions("papers") == []


def test_a_report_keeps_the_permissions_of_the_file_that_it_replaces(papers, tmp_path):
    (out := tmp_path / "report.csv").touch(0o640)
    NodeModel(papers.open("papers"), "cpu").report(out, progress=False)
    assert (out.stat().st_mode & 0o777, out.stat().st_size > 0) == (0o640, True)
