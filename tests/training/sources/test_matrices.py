import json

import numpy as np
import pytest
from scipy import io, sparse

from counterflow.errors import InvalidDataError

NODES = "id,label\na,p\nb,q\nc,p\n"
BAG = np.array([[1, 0, 0, 2], [0, 0, 3, 0], [0, 1, 0, 0]])


@pytest.mark.parametrize(
    ("name", "write"), [("features.mtx", io.mmwrite), ("node_features.npz", sparse.save_npz)]
)
@pytest.mark.parametrize(("x", "kind"), [(BAG, "count"), (BAG.clip(0, 1), "binary"), (BAG / 4, "weight")])
def test_a_sparse_matrix_is_a_bag_of_words(load, tmp_path, name, write, x, kind):
    write(tmp_path / name, sparse.coo_array(x))
    graph = load(NODES, files={"vocabulary.txt": "\ufeff000\r\nNA\r\ndark matter\r\nnull\r\n\r\n"}).graph
    assert isinstance(graph.x, sparse.csr_array)
    assert np.array_equal(graph.x.toarray(), x)
    assert [feature.name for feature in graph.features] == ["000", "NA", "dark matter", "null"]
    assert {(feature.kind, feature.word) for feature in graph.features} == {(kind, True)}


def test_a_dense_matrix_joins_the_columns(load, plain, tmp_path):
    np.save(tmp_path / "x.npy", [[-0.1, 1], [np.nan, 0], [0.3, 1]])
    loaded = load("age,label\n30,p\n41,q\n7,p\n")
    assert plain(loaded.graph)["features"] == {
        "age": ("count", [30, 41, 7]),
        "f0": ("continuous", [-0.1, -0.1, 0.3]),
        "f1": ("binary", [1, 0, 1]),
    }
    assert any("'f0' in x.npy, node '1'" in warning for warning in loaded.warnings)


def test_labels_alone_may_be_the_node_table(load, tmp_path):
    np.save(tmp_path / "features.npy", BAG)
    assert load("label\nphys rev a\nphys rev b\nphys rev a\n").graph.classes == ("phys rev a", "phys rev b")


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({"c": [2, 2], "a": [0], "gone": [1]}, {"f0": [1, 0, 0], "f1": [0, 0, 0], "f2": [0, 0, 1]}),
        ({"b": ["x", "NA"], "a": ["x"], "c": []}, {"NA": [0, 1, 0], "x": [1, 1, 0]}),
        (
            {"a": [0, 1, 1], "b": [1, 0, 0], "c": [0, 0, 0]},
            {"f0": [0, 1, 0], "f1": [1, 0, 0], "f2": [1, 0, 0]},
        ),
        ({"a": [0.5], "b": [2], "c": [-1]}, {"f0": [0.5, 2, -1]}),
    ],
)
def test_json_maps(load, plain, lists, expected):
    features = plain(load(NODES, files={"features.json": json.dumps(lists)}).graph)["features"]
    assert {name: values for name, (_, values) in features.items()} == expected


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (BAG.T, "4 rows of features, but there are 3 nodes. Transpose"),
        (np.ones(3), "shape"),
        (BAG.astype(str), "real numbers"),
        (np.where(BAG == 3, np.inf, 0), "node 'b': 'f2' is infinite"),
        (BAG.astype(object), "pickled"),
    ],
)
def test_a_wrong_matrix_is_refused(load, tmp_path, x, message):
    np.save(tmp_path / "features.npy", x)
    with pytest.raises(InvalidDataError, match=message):
        load(NODES)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"features.mtx": "not a matrix\n"}, "features.mtx cannot be read"),
        ({"features.mtx": "%%MatrixMarket matrix coordinate real general\n3 2 2\n1 1 1\n"}, "cannot be read"),
        ({"features.json": '{"a": ["x"]}', "features.npy": "x"}, "Choose with --features"),
        ({"features.json": '{"a": [0.5]}', "vocab.txt": "x\ny\n"}, "1 columns, but the vocabulary"),
        ({"features.json": '{"a": [1]}', "vocab.txt": "x\nx\n"}, "vocab.txt has 2 columns called 'x'"),
        ({"features.csv": "id,u\na,1\nb,2\n"}, "no row for 1 node, such as 'c'"),
        ({"features.csv": "id,u\na,1\nb,red\nc,2\n"}, "line 3: 'red' in column 'u' is not a number"),
        ({"features.json": '{"z": [1]}'}, "none of the node ids"),
        ({"features.json": '{"a": [1, "x"]}'}, "feature names, or feature numbers"),
    ],
)
def test_a_wrong_file_of_features_is_refused(load, files, message):
    with pytest.raises(InvalidDataError, match=message):
        load(NODES, files=files)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("u,Id,v\n5,c,6\n1,a,2\n9,gone,9\n3,b,4.5\n", ["u", "v"]),
        ("c 5 6\na 1 2\nb 3 4.5\n", ["f0", "f1"]),
        ("1,2\n3,4.5\n5,6\n", ["f0", "f1"]),
        ("u;v\n1;2\n3;4,5\n5;6\n", ["u", "v"]),
        (",0,1\n0,1,2\n1,3,4.5\n2,5,6\n", ["0", "1"]),
    ],
)
def test_a_table_of_features_is_joined_by_id_or_by_order(load, text, names):
    graph = load(NODES, files={"features.csv": text}).graph
    assert [feature.name for feature in graph.features] == names
    assert graph.x.tolist() == [[1, 2], [3, 4.5], [5, 6]]


def save_graph(path, **changes):
    matrices = {"adj": sparse.csr_array([[0, 1, 0], [1, 0, 1], [0, 0, 0]]), "attr": sparse.csr_array(BAG)}
    arrays = {
        f"{name}_{part}": getattr(matrix, part)
        for name, matrix in matrices.items()
        for part in ("data", "indices", "indptr", "shape")
    }
    np.savez(path, **arrays | {"labels": [1, 0, -1], "class_names": ["t/b", "t/a"]} | changes)


def test_gnn_benchmark_npz(load, plain, tmp_path):
    save_graph(tmp_path / "g.npz", node_names=["x\n", "y\n", "z\n"], attr_names=np.array([*"klmn"], object))
    loaded = load()
    assert plain(loaded.graph) == {
        "ids": ["x", "y", "z"],
        "edges": [[0, 1], [1, 2]],
        "labels": ["a", "b", None],
        "features": {f"f{j}": ("count", column) for j, column in enumerate(BAG.T.tolist())},
    }
    assert "attr_names is pickled" in loaded.warnings[0]


@pytest.mark.parametrize(
    "changes", [{"attr_indices": [0, 3, 2, 99]}, {"labels": [0, 1]}, {"labels": [0, 1, 2]}]
)
def test_an_inconsistent_npz_is_refused(load, tmp_path, changes):
    save_graph(tmp_path / "g.npz", **changes)
    with pytest.raises(InvalidDataError, match=r"g\.npz"):
        load()
