import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from counterflow.dynamic.model import DynamicModel
from counterflow.dynamic.queries import DynamicCounterfactualQuery
from counterflow.errors import InvalidDataError, InvalidRequestError
from counterflow.store import Store
from training.commands import app
from training.dynamic import Reading, Recipe, train, update

QUICK = Recipe(steps=30, update_steps=3)
SMALL = Reading(snapshots=2, graphs=20)


def write_stars(path, sours):
    """Synthetic stars that are 'sour' if their edges are negative. `sours` has a set of ids a snapshot."""
    random, lines = np.random.default_rng(0), []
    for snapshot, sour in enumerate(sours):
        for id_ in range(20):
            weights = random.integers(1, 4, 3 + id_ % 3) * (-1 if id_ in sour else 1)
            edges = [[0, leaf, int(weight)] for leaf, weight in enumerate(weights, 1)]
            label = "sour" if id_ in sour else "sweet"
            lines.append({"snapshot": snapshot, "id": id_, "n": 6, "edges": edges, "label": label})
    path.write_text("\n".join(map(json.dumps, lines)))
    return path


@pytest.fixture
def stars(tmp_path):
    """Graph 0 turns from sour to sweet in the second snapshot."""
    return write_stars(tmp_path / "stars.jsonl", [range(10), range(1, 10), range(1, 10)])


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


def invoke(*arguments):
    return CliRunner().invoke(app, ["dynamic", *map(str, arguments)], catch_exceptions=False)


def test_a_callable_is_asked_about_the_first_snapshot_alone_and_is_not_stored(stars, store):
    asked = []

    def oracle(network):
        asked.append(network)
        return network.size(weight="weight") < 0

    train(stars, "m", store, oracle=oracle, until="1", recipe=QUICK)
    bundle = store.open(update(stars, "m", store).model)
    assert len(asked) == 20
    query = DynamicCounterfactualQuery(graph_id="3")
    (without := DynamicModel(bundle)).warm()
    with pytest.raises(InvalidRequestError, match=r"cannot verify.*set 'verify' to false"):
        without.explain(query)
    served = without.explain(graph_id="3", verify=False)
    assert (served.graph_id, served.vouched_by, served.oracle_calls) == ("2/3", "model", 0)
    assert not DynamicModel(bundle).card().can_verify
    verified = DynamicModel(bundle, oracle=oracle).explain(query)
    assert (verified.valid, verified.vouched_by, verified.target_class) == (True, "oracle", "False")
    assert verified.oracle_calls == len(asked) - 20
    assert sum(weight for *_, weight in verified.counterfactual.graph.edges) >= 0
    stubborn = DynamicModel(bundle, oracle=lambda network: True).explain(query)
    assert (stubborn.valid, stubborn.status, stubborn.edits) == (False, "not_found", [])


def test_the_gcn_oracle_learns_the_labels_and_is_stored(stars, store):
    model = DynamicModel(store.open(train(stars, "m", store, until="0", recipe=QUICK)))
    card = model.card()
    assert (card.oracle, card.classes, card.metrics["oracle"]["accuracy"]) == ("gcn", ["sour", "sweet"], 1)
    assert "too few" in card.caveat
    answer = model.explain(DynamicCounterfactualQuery(graph_id="0/0", verify=True))
    assert (answer.valid, answer.vouched_by, answer.target_class) == (True, "oracle", "sweet")
    again = model.explain(
        DynamicCounterfactualQuery(graph=answer.counterfactual.graph.model_dump(), verify=True)
    )
    assert again.original.oracle_class == "sweet"


def test_updates_follow_on_each_other_and_name_the_answers_that_lapse(stars, store):
    first = train(stars, "m", store, oracle="negative-majority", until="0", recipe=QUICK)
    store.promote(first)
    model = DynamicModel(store.open(first))
    answers = [model.explain(DynamicCounterfactualQuery(graph_id=id_, verify=False)) for id_ in range(20)]
    said = []
    second = update(stars, "m", store, say=said.append)
    assert "not read up to snapshot 0" in said[0]
    assert "has 1 more after snapshot 1" in said[1]
    assert (second.model, second.drift.snapshot, second.answers_checked) == ("m@2", "1", 20)
    assert (second.drift.second_class_before, second.drift.second_class) == (0.5, 0.45)
    assert [(each.graph_id, each.cause) for each in second.lapsed] == [
        (answer.graph_id, "data") for answer in answers if "0/0" in (answer.graph_id, answer.based_on)
    ]
    assert store.open("m@2").document("lapsed")[0]["graph_id"] == "0/0"
    third = update(stars, "m", store)
    assert (third.parent, third.drift.snapshot, third.lapsed) == ("m@2", "2", [])
    with pytest.raises(InvalidDataError, match="no snapshot after '2'"):
        update(stars, "m", store)
    with pytest.raises(InvalidDataError, match="not from the built-in tree-cycles"):
        update("tree-cycles", "m", store)
    assert store.versions("m") == [1, 2, 3]


def test_the_kept_bundle_can_be_updated(store):
    shutil.copytree(Path(__file__).parents[2] / "fixtures" / "store-1", store.root)
    result = update("tree-cycles", "tiny-dynamic", store)
    assert (result.model, result.drift.snapshot, result.answers_checked) == ("tiny-dynamic@2", "2", 40)
    graphs = DynamicModel(store.open(result.model)).graphs(limit=120).graphs
    assert [each.predicted_class for each in graphs] == [each.label for each in graphs]


def test_the_next_file_may_be_saved_another_way(tmp_path, store):
    (first := tmp_path / "a.csv").write_text("a,b,1,2020\nc,d,-1,2020\n")
    (second := tmp_path / "b.csv").write_text("Jahr;Note;Wer;Wen\n2021;1,250;Zoë;b\n", encoding="cp1252")
    train(first, "m", store, oracle="negative-log", recipe=Recipe(steps=1, update_steps=1))
    options = ["--encoding", "cp1252", "--columns", "Wer,Wen,Note,Jahr", "--decimal", ","]
    invoke("update", second, "--name", "m", "--store", store.root, *options)
    answer = DynamicModel(store.open("m@2")).explain(DynamicCounterfactualQuery(graph_id="2021/Zoë"))
    assert answer.original.graph.edges == [(0, 1, 1.25)]


@pytest.mark.parametrize("mode", ["improved", "faithful"])
def test_training_through_a_snapshot_equals_updating_with_it(store, mode):
    recipe = Recipe(mode=mode, steps=3, update_steps=2)
    whole = train("tree-cycles", "whole", store, reading=SMALL, recipe=recipe)
    start = train("tree-cycles", "parts", store, reading=SMALL, recipe=recipe, until="0")
    parts = update("tree-cycles", "parts", store).model
    whole, start, parts = (
        store.manifest(ref).files["autoencoders.safetensors"] for ref in (whole, start, parts)
    )
    assert whole == parts != start


def test_until_a_year_takes_its_months(tmp_path, store):
    path = tmp_path / "e.csv"
    path.write_text("a,b,1,2020-01-01\nc,d,-1,2020-01-02\na,b,1,2020-12-01\na,b,1,2021-01-01\n")
    options = {"reading": Reading(period="month"), "recipe": Recipe(steps=1, update_steps=1)}
    model = DynamicModel(store.open(train(path, "m", store, oracle="negative-log", until="2020", **options)))
    assert [snapshot.name for snapshot in model.card().snapshots] == ["2020-01", "2020-12"]
    assert model.explain(DynamicCounterfactualQuery(graph_id="d")).node_names == ["d", "c"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"oracle": "cycles"}, "Did you mean 'cycle'"),
        ({"oracle": "cycle"}, "only the class 'acyclic'"),
        ({"oracle": lambda network: network.number_of_edges()}, "3 classes"),
        ({"reading": Reading(period="week")}, "--period does not apply to JSON Lines"),
        ({"reading": Reading(drift=0.1)}, "--drift does not apply"),
        ({"since": "7"}, "no graphs from --since"),
    ],
)
def test_what_cannot_be_trained_publishes_nothing(stars, store, options, message):
    with pytest.raises(InvalidDataError, match=message):
        train(stars, "m", store, **options)
    assert store.names() == []


def test_an_edge_list_has_no_labels_for_the_gcn(tmp_path, store):
    (path := tmp_path / "e.csv").write_text("a,b,2020\n")
    with pytest.raises(InvalidDataError, match="choose a rule with --oracle"):
        train(path, "m", store)


def test_the_commands_train_and_report_drift(store):
    common = ["--name", "m", "--store", store.root]
    trained = invoke("train", *common, "--snapshots", 1, "--graphs", 20, "--steps", 30, "--drift", 1)
    assert "Published m@1 (synthetic data)" in trained.stdout
    lines = invoke("update", *common).stdout.splitlines()
    assert lines[1].startswith("Drift: 100% of them were unfamiliar to m@1")


def test_quick_reproduction(tmp_path):
    command = "reproduce", "--quick", "--out", tmp_path
    output = invoke(*command).stdout
    assert output.strip() == (tmp_path / "dynamic-results.md").read_text(encoding="utf-8").strip()
    again = invoke(*command, "--json")
    assert again.stderr.count("done before") == 2
    methods = json.loads(again.stdout)["comparisons"][0]["methods"]
    validity = {name: score["by_k"][0] for name, score in methods.items()}
    assert validity["random"] < validity["improved"] <= validity["verified"] == 1
    assert validity["faithful"] < validity["random"] < validity["tree"]
    assert validity["faithful"] < validity["faithful, λ = 0"]
    assert methods["verified"]["mean_edits"] == methods["minimum"]["mean_edits"]
    assert f"| verified | {methods['verified']['mean_edits']:.2f} |" in output
    tables = output.split("## ")[1:]
    assert [("| tree |" in table, "| local search |" in table) for table in tables] == [(True, True)] * 3
    assert [path.read_bytes()[1:4] for path in tmp_path.glob("*.png")] == [b"PNG"] * 2


def test_a_reproduction_that_could_not_be_kept_does_not_start(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InvalidDataError, match="Choose another --out"):
        invoke("reproduce", "--out", tmp_path / "file")
