"""Tables without a header, and labels and embeddings in files of their own."""

import numpy as np
import pytest

from counterflow.errors import InvalidDataError

NODES = "id,x\na,1\nb,5\nc,2\n"


@pytest.mark.parametrize("text", ["0,4,p\n1,7,q\n2,4,p\n", "a,4,p\nb,7,q\nc,4,p\n", "0,1,2\n1,7,5\n2,4,2\n"])
def test_a_table_without_a_header_keeps_its_first_row(load, text):
    with pytest.raises(InvalidDataError, match=r"no header: it starts with .*--label 3"):
        load(text)
    graph = load(id="1", label="3").graph
    assert (graph.ids[0], graph.labels.tolist(), graph.x.shape) == (text[0], [0, 1, 0], (3, 1))


@pytest.mark.parametrize(("text", "label"), [("a,4,p\nb,7,q\nc,4,p\n", "p"), ("4,0\n7,1\n4,0\n", "0")])
def test_a_first_row_is_not_made_a_header_by_naming_its_class(load, text, label):
    with pytest.raises(InvalidDataError, match="no header"):
        load(text, label=label)


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("0,1,2\n0.5,4,p\n1.5,7,q\n", "2"),
        ("land,2019,2020\na,4,p\nb,7,q\n", "2020"),
        ("x,p\n4,p\n7,q\n", "p"),
    ],
)
def test_a_header_may_look_like_values(load, text, label):
    assert load(text, label=label).graph.labels.tolist() == [0, 1]


def test_a_table_of_features_with_a_row_too_many_is_not_cut_at_the_top(load):
    with pytest.raises(InvalidDataError, match="3 rows of features, but there are 2 nodes"):
        load("label\np\nq\n", files={"features.csv": "0.5,1\n1.5,2\n2.5,3\n"})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.csv", "id,label\nc,p\na,p\nb,q\n"),
        ("labels.csv", "who,faction\nc,p\na,p\nb,q\n"),
        ("node_labels.txt", "c p\na p\nb q\n"),
        ("labels.tsv", "b\tq\ngone\tq\nc\tp\na\tp\n"),
        ("labels.txt", "p\nq\np\n"),
        ("classes.csv", "class\np\nq\np\n"),
        ("y.csv", "faction\np\nq\np\n"),
        ("labels.jsonl", '{"id": "b", "label": "q"}\n{"id": "a", "label": "p"}\n{"id": "c", "label": "p"}\n'),
    ],
)
def test_labels_in_a_file_of_their_own(load, plain, name, text):
    loaded = load(NODES, "a,b\n", {name: text})
    assert plain(loaded.graph)["labels"] == [*"pqp"]
    assert loaded.files == ["nodes.csv", "edges.csv", name]


@pytest.mark.parametrize("text", ["red oak\nwhite pine\nred oak\n", "oak\nwhite pine\noak\n", "0\n1\n0\n"])
def test_labels_alone_go_by_order(load, plain, text):
    assert plain(load(NODES, files={"labels.txt": text}).graph)["labels"] == text.splitlines()


def test_named_labels_replace_the_tables_and_may_bring_a_split(load, plain, tmp_path):
    files = {"truth.csv": "id,split,kind\nb,train,v\na,test,u\n"}
    graph = load("id,x,label\na,1,p\nb,5,p\nc,2,q\n", files=files, labels=tmp_path / "truth.csv").graph
    assert (plain(graph)["labels"], graph.split.tolist()) == (["u", "v", None], [3, 1, 0])
    assert [feature.name for feature in graph.features] == ["x"]
    assert graph.reading["options"]["labels"] == "truth.csv"


def test_the_tables_own_labels_win_over_a_file_that_is_not_named(load):
    loaded = load("id,x,label\na,1,p\nb,5,q\n", files={"labels.txt": "u\nv\n"})
    assert loaded.graph.classes == ("p", "q")
    assert loaded.warnings[0].startswith("Not read: 'labels.txt'")


def test_pyg_s_three_arrays_are_a_source(load, tmp_path):
    arrays = {"x": [[0.5, -1], [2, 3], [1, 0]], "y": [1, -1, 0], "edge_index": [[0, 1, 1, 2], [1, 0, 2, 1]]}
    for name, values in arrays.items():
        np.save(tmp_path / f"{name}.npy", values)
    graph = load().graph
    assert (list(graph.ids), graph.edges.tolist()) == (["0", "1", "2"], [[0, 1], [1, 2]])
    assert (graph.x.tolist(), graph.labels.tolist()) == (arrays["x"], arrays["y"])


def test_labels_may_be_an_array(load, tmp_path):
    np.save(tmp_path / "y.npy", [1, -1, 0])
    assert load(NODES).graph.labels.tolist() == [1, -1, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0\n1\n", "2 labels, but there are 3 nodes"),
        ("id,label\nx,p\ny,q\n", "none of the node ids"),
        ("a p q\nb q\nc p\n", "one class"),
        ("a,p\na,q\nb,q\n", "duplicate id 'a'"),
    ],
)
def test_labels_that_do_not_fit_are_refused(load, text, message):
    with pytest.raises(InvalidDataError, match=message):
        load(NODES, files={"labels.txt": text})


@pytest.mark.parametrize("both", ["p;q", "p|r", '"p, q"', "\"['p', 'q']\"", "p q", "q/p"])
def test_several_classes_in_a_cell_are_pointed_out(load, both):
    assert any(
        "several classes" in said and "line 3" in said
        for said in load(f"x,label\n1,p\n5,{both}\n2,q\n").warnings
    )


def test_a_comma_in_a_class_is_not(load):
    loaded = load('x,label\n1,"Theory, applied"\n5,Neural Networks\n2,Social Networks\n')
    assert not any("several classes" in warning for warning in loaded.warnings)


@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("3 2\n2 5 6 \n0 1 2 \n1 3 4.5 \n", [[1, 2], [3, 4.5], [5, 6]]),
        ("4 3\n</s> 0 0 0\n1 3 4 5\n2 6 7 8\n0 0.5 1 2\n", [[0.5, 1, 2], [3, 4, 5], [6, 7, 8]]),
        ("3 1\n2 0.5\n0 1.5\n1 2.5\n", [[1.5], [2.5], [0.5]]),
    ],
)
def test_an_embeddings_count_line_is_no_header(load, text, x):
    assert load("id,label\n0,p\n1,q\n2,p\n", files={"embeddings.emb": text}).graph.x.tolist() == x
