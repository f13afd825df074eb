"""Finding a source, and what is refused before it is read."""

import gzip
import pickle
from pathlib import Path

import pandas as pd
import pytest

from counterflow.errors import InvalidDataError
from counterflow.support.tables import limits
from training.sources import SourceOptions, load_source

NODES = "id,x,label\na,1,p\nb,5,q\nc,2,p\n"
EDGES = "a,b\n"


def test_files_are_found_by_their_words(load):
    files = {"git_target.csv": NODES, "git_EDGES.txt": EDGES, "README.txt": "x", "~$nodes.xlsx": "x"}
    assert load(files=files).files == ["git_target.csv", "git_EDGES.txt"]


def test_several_candidates_are_listed(load, tmp_path):
    with pytest.raises(InvalidDataError, match=r"'edges.csv', 'links.csv'. Choose with --edges"):
        load(NODES, EDGES, {"links.csv": "b,c\n"})
    loaded = load_source(tmp_path, SourceOptions(edges=tmp_path / "links.csv"))
    assert loaded.graph.edges.T.tolist() == [[1, 2]]
    assert loaded.warnings[0].startswith("Not read: 'edges.csv'")


@pytest.mark.parametrize("name", ["tfidf.mtx", "edges.pkl"])
def test_a_file_that_is_passed_over_is_named(load, name):
    assert name in load(NODES, files={name: "x"}).warnings[0]


def test_a_node_table_finds_the_edge_table_beside_it(load):
    loaded = load(edges=EDGES, files={"people.csv": NODES}, source="people.csv")
    assert (loaded.graph.source, loaded.graph.edges.T.tolist()) == ("people.csv", [[0, 1]])
    assert "'edges.csv'" in loaded.warnings[0]


def test_what_is_not_there_is_named(load, tmp_path):
    with pytest.raises(InvalidDataError, match="no node table"):
        load()
    with pytest.raises(InvalidDataError, match="built-in graphs are papers"):
        load_source("no-such-graph")
    (tmp_path / "nodes.csv").write_text(NODES)
    with pytest.raises(InvalidDataError, match=r"no file 'gone\.csv'"):
        load_source(tmp_path, SourceOptions(edges=Path("gone.csv")))


def test_a_built_in_name_wins_over_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("synthetic").mkdir()
    Path("synthetic/nodes.csv").write_text(NODES)
    assert "./synthetic" in load_source("synthetic").warnings[0]
    assert load_source("./synthetic").graph.num_nodes == 3
    with pytest.raises(InvalidDataError, match="takes no flags"):
        load_source("synthetic", SourceOptions(label="x"))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("name", ["graph.pkl", "data.pt", "nodes.csv", "graph.npz", "ind.cora.graph"])
def test_a_pickle_is_never_loaded(load, tmp_path, name):
    with pytest.raises(InvalidDataError, match=r"is pickled.*to_csv"):
        load(files={name: pickle.dumps(Trap(tmp_path / "loaded"))})
    assert not (tmp_path / "loaded").exists()


@pytest.mark.parametrize(
    ("limit", "value", "unit"),
    [
        ("MAX_NODES", 3, "rows"),
        ("MAX_BYTES", len(NODES), "bytes once decompressed"),
        ("MAX_LINE", len("id,x,label\n"), "characters on one line"),
        ("MAX_FEATURES", 3, "columns"),
    ],
)
@pytest.mark.parametrize("zipped", [False, True])
def test_limits_are_exact(load, monkeypatch, limit, value, unit, zipped):
    files = {"nodes.csv.gz": gzip.compress(NODES.encode())} if zipped else {"nodes.csv": NODES}
    monkeypatch.setattr(limits, limit, value)
    assert load(files=files).graph.num_nodes == 3
    monkeypatch.setattr(limits, limit, value - 1)
    with pytest.raises(InvalidDataError, match=f"more than {value - 1} {unit}"):
        load()


@pytest.mark.parametrize(
    "files",
    [
        {"features.mtx": "%%MatrixMarket matrix coordinate real general\n3 4 90000000000\n"},
        {"features.mtx": "%%MatrixMarket matrix array real general\n3 90000000000\n"},
        {"features.json": '{"a": [90000000000], "b": [1, 2]}'},
    ],
)
def test_a_huge_matrix_is_refused_by_its_stated_size(load, files):
    with pytest.raises(InvalidDataError, match="which is the limit"):
        load(NODES, files=files)


@pytest.mark.parametrize("name", ["nodes.csv", "nodes.jsonl"])
def test_too_many_rows_are_refused_before_any_is_parsed(load, monkeypatch, name):
    monkeypatch.setattr(limits, "MAX_NODES", 3)
    with pytest.raises(InvalidDataError, match="more than 3 rows"):
        load(files={name: "id,label\n" + "{,too,many,fields\n" * 300})


def test_a_workbook_is_measured_unzipped(load, tmp_path, monkeypatch):
    pd.DataFrame({"label": ["p"] * 500}).to_excel(tmp_path / "nodes.xlsx")
    monkeypatch.setattr(limits, "MAX_DOCUMENT_BYTES", (tmp_path / "nodes.xlsx").stat().st_size)
    with pytest.raises(InvalidDataError, match="bytes once decompressed"):
        load()
