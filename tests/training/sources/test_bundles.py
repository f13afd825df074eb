"""What reading leaves in a bundle: a column that gives the label away, and the stop words."""

import pytest
from typer.testing import CliRunner

from counterflow.node_model import NodeModel
from counterflow.queries import ClassifyQuery
from counterflow.store import Store
from counterflow_cli import app


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaky")
    rows = (f"{i},{['oral', 'desk'][i % 2]},{'ab'[i % 2]},github und w{i % 7} w{i % 5}\n" for i in range(60))
    (folder / "nodes.csv").write_text("id,detail,label,note\n" + "".join(rows))
    (folder / "stop").write_text("UND\noder\n")
    flags = ["--text", "note", "--stop-words", folder / "stop", "--store", folder / "store"]
    result = CliRunner().invoke(
        app, ["train", *map(str, [folder, *flags]), "--name", "m", "--epochs", "1", "--no-twins"]
    )
    assert result.exit_code == 0, result.output
    return result.stdout, NodeModel(Store(folder / "store").open("m"))


def test_a_leak_is_repeated_under_the_scores_and_on_the_card(trained):
    printed, model = trained
    assert "'detail' nearly gives the label away" in printed.partition("held-out")[2]
    assert "'detail' nearly gives the label away: alone it gets 100%" in model.card().caveat


def test_the_stop_words_of_training_hold_for_drafts_and_highlights(trained):
    _, model = trained
    assert model.node("0").spans == {"github": [(0, 6)], "w0": [(11, 13), (14, 16)]}
    assert model.classify(ClassifyQuery(draft={"text": "GitHub oder the w1"})).unknown_words == ["the"]
