"""`train`, `models`, `explain` and `demo`, as typed."""

import io
import json
import shutil
import sys
from functools import partial

import pytest

import counterflow_cli
from counterflow.features import Feature
from counterflow.node_model import NodeModel
from counterflow.store import Store
from tests.graphs import TABLE, publish, random_graph
from tests.service.fakes import BAD_PROMOTIONS
from training.pipeline import Recipe


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs a command line in an empty folder, and gives its output or its error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")

    def run(line):
        monkeypatch.setattr(sys, "argv", ["counterflow", *line.split()])
        with pytest.raises(SystemExit) as stop:
            counterflow_cli.main()
        return stop.value.code or capsys.readouterr().out

    return run


@pytest.fixture
def two_versions(node_store, tmp_path):
    for version in "12":
        shutil.copytree(node_store / "table" / "1", tmp_path / "model_store" / "table" / version)
    return tmp_path / "model_store" / "table"


def test_train_publishes_and_reports_beside_the_baseline(run):
    out = run("train synthetic --name s --epochs 3 --seed 4 --immutable f0,f1 --device cpu")
    assert all(part in out for part in ("synthetic data", "Published s@1", "Macro F1", "Majority baseline"))
    assert any(line.split()[:1] == ["GCN"] for line in out.splitlines())
    recipe = json.loads(run("models show s --json"))["recipe"]
    assert recipe == {"flow": "conditional", "epochs": 3, "seed": 4, "immutable": ["f0", "f1"]} | {
        "split_seed": None,
        "balanced": False,
        "twins": True,
    }


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train synthetic --name ../up", "cannot name a model"),
        ("train synthetic --name s --immutable g0", "'g0', which is no feature"),
        ("train nowhere --name s", "nowhere"),
        ("models show absent", "no model 'absent'"),
        ("models verify", "holds no models"),
    ],
)
def test_a_mistake_is_one_message_and_publishes_nothing(run, line, cause):
    message = run(line)
    assert message.startswith("Error: ")
    assert cause in message
    assert Store().names() == []


def test_promoting_changes_what_the_name_means(run, two_versions):
    assert run("models list").splitlines()[2].split()[:2] == ["table@2", "newest"]
    assert "table now means table@1" in run("models promote table@1")
    assert run("models list table").splitlines()[1].split()[:2] == ["table@1", "promoted"]
    assert "table@1 (node, format 3)" in run("models show table")


def test_a_damaged_bundle_fails_verification_and_cannot_be_promoted(run, two_versions):
    assert run("models verify").count("is intact") == 2
    (two_versions / "2" / "gcn.safetensors").unlink()
    assert run("models verify") == "Error: 1 of 2 bundles failed."
    assert "table@2 is damaged: gcn.safetensors" in run("models promote table@2")


def test_explain_prints_the_answer_as_a_table_or_as_json(run, two_versions):
    line = "explain table --node 007 --target c2 --method sparse --immutable income --device cpu"
    answer, table = json.loads(run(f"{line} --json")), run(line)
    changed = [change["feature"] for change in answer["changes"]]
    assert (answer["status"], answer["counterfactual"]["predicted_class"]) == ("found", "c2")
    assert "income" not in changed
    assert all(name in table for name in changed)
    assert run("explain table --node 007 --w 0.5").startswith("Error: --w: ")


def test_explain_judges_a_proposal_and_writes_its_letter(run, two_versions, tmp_path):
    line = "explain table --node 007 --target c2 --device cpu --json"
    found = json.loads(run(f"{line} --method sparse"))
    flags = " ".join(f"--propose {change['feature']}={change['after']}" for change in found["changes"])
    judged = json.loads(run(f"{line} {flags} --letter out.html"))
    assert (judged["method"], judged["valid"]) == ("proposal", True)
    features = {change["feature"]: change["after"] for change in found["changes"]}
    assert {change["feature"]: change["after"] for change in judged["changes"]} == features
    model = NodeModel(Store().open("table"), "cpu")
    letter = model.letter(node_id="007", target_class="c2", proposal={"features": features})
    assert (tmp_path / "out.html").read_text(encoding="utf-8") == letter


def test_explain_judges_proposed_links(run, two_versions):
    linked = NodeModel(Store().open("table"), "cpu").node("007").neighbours[0].node_id
    answer = json.loads(run(f"explain table --node 007 --propose-link n89 --propose-unlink {linked} --json"))
    edits = {(edit["source"], edit["target"], edit["action"]) for edit in answer["link_changes"]}
    assert (edits, answer["changes"]) == ({("007", "n89", "add"), ("007", linked, "remove")}, [])


def test_a_proposed_category_stays_text(run, tmp_path):
    categories = ("01", "1.0", ">=2")
    graph = random_graph((Feature("a=b", "categorical", categories=categories), *TABLE))
    publish(tmp_path / "model_store", graph, epochs=1)
    lines = (f"explain m --node 7 --propose a=b={each} --json" for each in categories)
    changes = [change for line in lines for change in json.loads(run(line))["changes"]]
    assert {changes[0]["before"], *(change["after"] for change in changes)} == set(categories)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--propose age", "FEATURE=VALUE"),
        ("--propose age=old", "'age' needs a number"),
        ("--propose age=inf", "'age' needs a number"),
        ("--propose aeg=3", "no feature 'aeg'"),
        ("--propose age=3 --immutable age", "bar that value"),
        ("--propose age=3 --alternatives 1", "nothing is searched"),
        ("--letter out.txt", "must end in .html"),
    ],
)
def test_a_bad_proposal_or_letter_is_one_message_and_writes_nothing(
    run, two_versions, tmp_path, flags, cause
):
    assert cause in run(f"explain table --node 007 --letter out.html {flags}")
    assert [path.name for path in tmp_path.iterdir()] == ["model_store"]


def test_demo_trains_once_and_then_serves(run, monkeypatch):
    served = []
    monkeypatch.setattr("service.server.serve", served.append)
    monkeypatch.setattr("training.pipeline.Recipe", partial(Recipe, epochs=3, twins=False))
    assert "Published papers@1" in run("demo --no-serve --device cpu")
    assert "Published" not in run("demo --port 8123 --device cpu")
    assert [(settings.host, settings.port) for settings in served] == [("127.0.0.1", 8123)]
    assert Store().versions("papers") == [1]
    assert Store().manifest("papers").synthetic


def test_retire_refuses_the_promoted_version(run, two_versions):
    run("models promote table@1")
    assert "table@1 is the promoted version" in run("models retire table@1")
    assert "Retired table@2" in run("models retire table@2")
    assert Store().versions("table") == [1]


@pytest.mark.parametrize("spoil", BAD_PROMOTIONS.values(), ids=BAD_PROMOTIONS)
def test_a_bad_promotion_is_named_and_hides_nothing(run, two_versions, spoil):
    shutil.copytree(two_versions, two_versions.with_name("zebra"))
    spoil(two_versions / "PROMOTED")
    *rows, fault = run("models list").splitlines()
    assert [row.split()[:2] for row in rows[2:]] == [
        ["table@2", "node"],
        ["zebra@1", "node"],
        ["zebra@2", "newest"],
    ]
    assert fault.startswith("table/PROMOTED")
    assert "table@2" in run("models list table")
    assert run("models verify").startswith("Error: table/PROMOTED")
    run("models promote table@1")
    assert "is intact" in run("models verify")


def test_any_name_prints_on_one_line_in_any_terminal(run, tmp_path, monkeypatch):
    classes = ("é😀", "可\n否")
    rows = "".join(f'東京{i},"{classes[i % 2]}",{i % 2 + i / 99}\n' for i in range(40))
    (tmp_path / "nodes.csv").write_text(f'id,label,"年\n収"\n{rows}', encoding="utf-8")
    run("train nodes.csv --name m --epochs 3 --device cpu")

    def printed(line):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", terminal := io.TextIOWrapper(io.BytesIO(), "cp1252"))
            assert not run(line)
        terminal.flush()
        return terminal.buffer.getvalue()

    assert json.loads(printed("explain m --node 東京1 --json"))["original"]["probabilities"].keys() >= {"é😀"}
    assert rb"\u6771\u4eac1" in printed("explain m --node 東京1")
    assert "é".encode("cp1252") in printed("inspect nodes.csv")
    assert any(line.split()[:1] == ["可\\n否"] for line in run("inspect nodes.csv").splitlines())


def test_a_model_is_reported_on_extended_rechecked_and_audited(run, two_versions, tmp_path):
    assert "Wrote r.jsonl from table@2" in run("report table --to-class c0 --label c1 --out r.jsonl")
    (tmp_path / "gone.txt").write_text("007\n", "utf-16")
    assert "1 removed" in run("extend table --remove-nodes gone.txt --encoding utf-16")
    assert "Extended from table@2" in run("models show table")
    rechecked = json.loads(run("recheck r.jsonl table --json"))
    assert ("007" in rechecked["lapsed"], rechecked["checked"]) == (True, 30)
    audit = json.loads(run('audit table --by insured --to-class c0 --request {"method":"sparse"} --json'))
    assert (audit["method"], sum(group["nodes"] for group in audit["groups"])) == ("sparse", 89)
