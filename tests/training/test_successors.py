"""A version from files replaces neither extensions nor declarations by accident."""

import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from counterflow import Store
from counterflow.errors import InvalidDataError
from counterflow.profile import Profile
from counterflow_cli import app
from tests.graphs import publish, random_graph
from training import pipeline
from training.extension import extend
from training.successors import check_declarations_kept, check_replaceable

FIXTURES = Path(__file__).parents[1] / "fixtures"
DECLARED = {
    "desired": "c1",
    "threshold": 0.7,
    "features": {"age": {"protected": True}, "income": {"direction": "up"}, "debt": {"bounds": [-99, 999]}},
    "rules": [{"holds": "age > 0"}],
}


def run(store, *arguments):
    return CliRunner().invoke(app, [*arguments, "--store", str(store.root)], catch_exceptions=False)


def add_a_node(store, name):
    (nodes := store.root.parent / "new.csv").write_text(
        "id,income,age,insured,housing,debt,score\nnew,,44,,,,\n"
    )
    extend(store, name, nodes=nodes, device="cpu", progress=False)


@pytest.fixture
def store(tmp_path):
    return Store(shutil.copytree(FIXTURES / "store-2", tmp_path / "store"))


@pytest.fixture(scope="module")
def declared(tmp_path_factory):
    publish(root := tmp_path_factory.mktemp("store"), random_graph(), epochs=1, profile=Profile(**DECLARED))
    return Store(root)


def test_train_and_adopt_refuse_an_extended_name_before_any_work(store, monkeypatch):
    monkeypatch.setattr(pipeline, "train", None)
    add_a_node(store, "tiny-graph")
    with pytest.raises(InvalidDataError, match=r"of its nodes.*retrain tiny-graph@2.*--discard"):
        run(store, "train", "synthetic", "--name", "tiny-graph")
    with pytest.raises(InvalidDataError, match=r"tiny-adopted@2 has changes.*up to date.*--discard"):
        run(
            store, "adopt", "synthetic", "--name", "tiny-adopted", "--factory", "no:such", "--weights", "none"
        )


def test_the_same_ids_do_not_show_that_the_files_have_every_change(store):
    with pytest.raises(InvalidDataError, match="may lack other changes"):
        check_replaceable(store, "tiny-adopted", store.peek("tiny-adopted").node_ids(), None)


def test_train_refuses_an_extension_that_came_in_meanwhile(tmp_path, monkeypatch):
    store = Store(tmp_path / "store")
    publish(store.root, random_graph(), epochs=1)
    monkeypatch.setattr(pipeline, "train", lambda *_, **__: add_a_node(store, "m"))
    with pytest.raises(InvalidDataError, match="m@2 has changes"):
        run(store, "train", "synthetic", "--name", "m")


def test_train_refuses_to_drop_a_threshold(declared):
    with pytest.raises(InvalidDataError, match=r"would lack: desired = 'c1', threshold = 0\.7"):
        run(declared, "train", "synthetic", "--name", "m")


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"threshold": None}, "threshold = 0.7"),
        ({"rules": None}, "the rule age > 0"),
        ({"features": DECLARED["features"] | {"age": {}}}, "protected = True for 'age'"),
        ({"features": DECLARED["features"] | {"income": {}}}, "direction = 'up' for 'income'"),
        ({"features": DECLARED["features"] | {"debt": {}}}, "bounds = [-99.0, 999.0] for 'debt'"),
    ],
)
def test_each_omission_is_named(declared, changes, said):
    with pytest.raises(InvalidDataError) as refused:
        check_declarations_kept(declared.peek("m"), Profile(**DECLARED | changes), ())
    assert f"would lack: {said}. " in str(refused.value)


def test_a_value_that_is_stated_may_change(declared):
    changes = {"threshold": 0.5, "features": DECLARED["features"] | {"age": {"protected": False}}}
    assert check_replaceable(declared, "m", [], Profile(**DECLARED | changes)) is None
