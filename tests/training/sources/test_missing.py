"""Readers keep which cells they filled, and fill whole numbers with whole numbers."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from torch_geometric.data import Data

from training.sources import from_pyg

PEOPLE = pd.DataFrame(
    {
        "id": list("abcde"),
        "home": ["own", None, "rent", "own", "own"],
        "balance": [-7, None, 2, 11, -4],
        "member": [True, False, None, True, False],
        "place": [[0.5, 1.5], [2.5, 1.0], None, [None, 4.5], [1.0, 2.0]],
        "about": ["red fox", "", "blue fox", "red", "blue"],
        "label": list("pqpqp"),
    }
)
BLANKS = [[], ["home", "balance"], ["member", "place_0", "place_1"], ["place_0"], []]


def blanks(graph):
    assert graph.missing.dtype == bool
    assert graph.missing.has_canonical_format
    assert graph.missing.data.all()
    return [graph.blanks(node) for node in range(graph.num_nodes)]


def as_cells(table):
    return table.assign(place=[place and json.dumps(place) for place in table.place])


def write_graphml(table, path):
    network = nx.Graph()
    for row in as_cells(table).to_dict("records"):
        network.add_node(row.pop("id"), **{name: cell for name, cell in row.items() if pd.notna(cell)})
    nx.write_graphml(network, path)


WRITERS = {
    "t.csv": lambda table, path: as_cells(table).to_csv(path, index=False),
    "t.xlsx": lambda table, path: as_cells(table).to_excel(path, index=False),
    "t.parquet": lambda table, path: table.to_parquet(path),
    "t.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "t.graphml": write_graphml,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_keeps_its_blanks_and_an_empty_text_is_not_one(load, plain, tmp_path, name):
    WRITERS[name](PEOPLE, tmp_path / name)
    loaded = load(source=name, text=("about",))
    assert blanks(loaded.graph) == BLANKS
    assert plain(loaded.graph)["features"]["balance"] == ("integer", [-7, -4, 2, 11, -4])
    assert loaded.graph.reading["columns"]["balance"] == "integer"


def test_a_table_without_blanks_has_no_mask(load):
    assert load("id,n,tags,label\na,1,7|9,p\nb,5,,q\nc,2,7,p\n").graph.missing is None


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.csv", "x.json"])
def test_a_file_of_features_keeps_its_blanks_after_the_table_s(load, tmp_path, name):
    x = np.array([[0.5, np.nan, 0], [0, 0, 0], [np.nan, 0, 2.5]])
    np.save(tmp_path / "x.npy", x)
    sparse.save_npz(tmp_path / "x.npz", sparse.coo_array(x))
    np.savetxt(tmp_path / "x.csv", x, delimiter=",")
    (tmp_path / "x.json").write_text(json.dumps(dict(zip("abc", x.tolist(), strict=True))))
    nodes = "id,home,label\na,own,p\nb,,q\nc,rent,p\n"
    graph = load(nodes, source="nodes.csv", features=tmp_path / name, categorical=("home",)).graph
    assert blanks(graph) == [["f1"], ["home"], ["f0"]]


def test_blanks_follow_columns_that_are_gathered_as_words(load):
    words = pd.DataFrame(np.eye(120), columns=[f"w{j}" for j in range(120)])
    table = words.assign(size=np.arange(120) / 7, label=list("pq") * 60)
    table.loc[3, "w40"] = table.loc[5, "size"] = np.nan
    graph = load(table.to_csv(index=False)).graph
    assert (graph.features[0].name, graph.features[1].word) == ("size", True)
    assert {node: names for node, names in enumerate(blanks(graph)) if names} == {3: ["w40"], 5: ["size"]}


def test_nan_in_a_data_is_missing():
    x = torch.tensor([[-3.0, 1.5], [torch.nan, 2], [4, torch.nan]])
    with pytest.warns(UserWarning, match="2 missing|too few"):
        graph = from_pyg(Data(x, torch.tensor([[0, 1], [1, 0]]), y=torch.tensor([0, 1, 0])))
    assert (blanks(graph), graph.features[0].kind, graph.x[1, 0]) == ([[], ["f0"], ["f1"]], "integer", -3)
