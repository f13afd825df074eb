"""Accounting zeros, empty cells and units mean in `extend` and in drafts what they meant in training."""

import json
import shutil

import pytest

from counterflow.errors import InvalidDataError
from counterflow.graphs.matrices import dense
from counterflow.models.parts import BundleParts
from counterflow.node_model import NodeModel
from counterflow.store import Store
from tests.graphs import publish
from training.extension import extend
from training.sources import SourceOptions, load_source
from training.sources.load import read_nodes
from training.sources.reader import NodeReader
from training.sources.schema import Schema

HEADER = "id,debt,rate,visits,badge,member,label\n"
ROWS = "".join(
    f",£{row * 3}.50,{row % 7 + 1}%,{row % 5 + 4},{'gold' * (row % 5 > 0)},"
    f"{'yes' * (row % 6 > 0)},{'pq'[row % 2]}\n"
    for row in range(30)
)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    (path := tmp_path_factory.mktemp("exports") / "t.csv").write_text(HEADER + ROWS, "utf-8")
    publish(path.parent / "s", load_source(path, SourceOptions(zero_if_empty="visits")).graph, epochs=1)
    return path.parent


@pytest.fixture
def added(trained, tmp_path):
    def add(text, name="new.csv"):
        store = Store(shutil.copytree(trained / "s", tmp_path / "s"))
        (tmp_path / name).write_text(text, "utf-8")
        extend(store, "m", nodes=tmp_path / name, device="cpu", progress=False)
        graph = BundleParts.load(store.open("m")).graph
        return graph.ids[30:], dense(graph.x)[-1].tolist(), graph.blanks(30)

    return add


RECORD = {"debt": 0, "rate": 2, "visits": None, "badge": None, "member": None, "by": [{"n": 1}], "label": "p"}


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (HEADER + ",GBP,per cent,a year,,,\n, £-   ,2%,,,,p\n", "new.csv"),
        (json.dumps({"count": 1, "rows": [RECORD]}), "new.json"),
        (json.dumps(RECORD), "new.jsonl"),
    ],
)
def test_a_new_row_is_read_as_in_training(added, text, name):
    assert added(text, name) == (["30"], [0, 2, 0, 1, 0, 0], [])


@pytest.mark.parametrize(
    ("row", "message"),
    [("€5,2%,4", "'€5'.*had £"), ("5,0.02,4", r"'0\.02'.*per cent sign"), ("5,2%,4%", "'4%'.*no such sign")],
)
def test_numbers_on_another_scale_are_refused(added, row, message):
    with pytest.raises(InvalidDataError, match=message):
        added(f"{HEADER},{row},,,p\n")


def test_what_a_draft_leaves_out_is_read_as_an_empty_cell(trained):
    model = NodeModel(Store(trained / "s").open("m"), "cpu")
    drafts = [
        {},
        {"badge": ""},
        {"visits": 0, "badge": "(empty)", "member": 0},
        {"badge": "gold", "visits": 6},
    ]
    *same, other = (model.classify(draft={"features": {"debt": 5, "rate": 2} | each}) for each in drafts)
    assert same[0].probabilities == same[1].probabilities == same[2].probabilities != other.probabilities


def test_an_adopted_model_reads_a_filled_cell_as_one(trained, tmp_path):
    schema = Schema(load_source(trained / "t.csv", SourceOptions(keep_columns=True)).graph, {})
    (tmp_path / "new.csv").write_text("badge,label\nGold,p\n,q\n")
    reader = NodeReader(read_nodes(tmp_path / "new.csv", schema.options), schema.options, [], schema)
    assert reader.read("badge", reader.roles["badge"]).x.tolist() == [[1], [0]]
