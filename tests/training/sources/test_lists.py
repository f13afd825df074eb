"""A list in a cell: a vector, the numbers of features, or the ids of other nodes."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from counterflow.errors import InvalidDataError
from training.sources import SourceOptions, load_source

SPELLINGS = {
    "commas": lambda items: ",".join(map(str, items)),
    "commas and spaces": lambda items: ", ".join(map(str, items)),
    "spaces": lambda items: " ".join(map(str, items)),
    "semicolons": lambda items: ";".join(map(str, items)),
    "bars": lambda items: "|".join(map(str, items)),
    "json": json.dumps,
    "python": repr,
    "numpy": lambda items: str(np.array(items)),
}
FORMS = [*SPELLINGS, "tsv", "jsonl", "parquet"]


@pytest.fixture
def save(tmp_path):
    def run(form, name="nodes", ids="abcd", **lists):
        table = pd.DataFrame({"id": list(ids), "label": [*"pqpq"], "age": [3, 9, 4, 4]} | lists)
        if form == "parquet":
            table.to_parquet(tmp_path / f"{name}.parquet")
        elif form == "jsonl":
            table.to_json(tmp_path / f"{name}.jsonl", orient="records", lines=True)
        else:
            table = table.assign(**{c: table[c].map(SPELLINGS.get(form, SPELLINGS["commas"])) for c in lists})
            table.to_csv(tmp_path / f"{name}.csv", index=False, sep="\t" if form == "tsv" else ",")

    return run


def dense(graph):
    return (graph.x.toarray() if sparse.issparse(graph.x) else graph.x).tolist()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "vectors",
    [
        [[0.25, -1.5, 3.0], [1.125, 2.0, 0.5], [7.0, 0.001, 2.5], [0.0, 0.0, 1.0]],
        [[0, 1, 0, 0], [1, 1, 0, 0], [0, 0, 0, 1], [1, 0, 0, 0]],
    ],
    ids=["floats", "flags"],
)
def test_vectors(load, save, form, vectors):
    save(form, v=vectors)
    loaded = load()
    assert [row[1:] for row in dense(loaded.graph)] == vectors
    assert (loaded.columns["v"], loaded.graph.features[1].name) == ("vector", "v_0")


@pytest.mark.parametrize("form", FORMS)
def test_index_lists(load, plain, save, form):
    save(form, tags=[[40, 7, 300], [7], [], [300, 40]])
    assert list(plain(load().graph)["features"].items())[1:] == [
        ("tags_7", ("binary", [1, 1, 0, 0])),
        ("tags_40", ("binary", [1, 0, 0, 1])),
        ("tags_300", ("binary", [1, 0, 0, 1])),
    ]
    assert load(keep_columns=True).graph.x[:, 1:].nonzero()[1].tolist() == [7, 40, 300, 7, 40, 300]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("ids", [["W1", "W2", "x/y", "W4"], [11, 5, 80, 2]], ids=["text", "numbers"])
def test_a_column_of_references_needs_no_edge_table(load, save, form, ids):
    a, b, c, d = ids
    save(form, ids=ids, references=[[b, c, d * 2], [d], [], [c, a]])
    loaded = load()
    assert loaded.graph.edges.T.tolist() == [[0, 1], [0, 2], [0, 3], [1, 3], [2, 3]]
    assert [feature.name for feature in loaded.graph.features] == ["age"]
    assert any("1 link to an unknown node" in warning for warning in loaded.warnings)


@pytest.mark.parametrize("form", FORMS)
def test_an_edge_table_may_list_its_targets(save, tmp_path, form):
    save(form, knows=[["b", "c"], ["d"], [], []])
    path = next(tmp_path.glob("nodes.*"))
    loaded = load_source(path, SourceOptions(edges=path, edge_source="id", edge_target="knows"))
    assert loaded.graph.edges.T.tolist() == [[0, 1], [0, 2], [1, 3]]
    assert [feature.name for feature in loaded.graph.features] == ["age"]


@pytest.mark.parametrize("form", ["semicolons", "python", "parquet"])
def test_a_mark_within_an_id_separates_nothing(load, save, form):
    save(form, ids=["Oak, A", "Elm, B", "A", "Ivy"], coauthors=[["Elm, B", "Ivy"], ["Oak, A"], [], []])
    assert load().graph.edges.T.tolist() == [[0, 1], [0, 3]]


def test_references_show_which_column_holds_the_ids(load):
    graph = load("doi,age,label,cites\n10.1/a,3,p,10.1/b;10.1/c\n10.1/b,5,q,\n10.1/c,9,p,\n").graph
    assert (graph.ids[0], graph.edges.T.tolist()) == ("10.1/a", [[0, 1], [0, 2]])


def test_beside_an_edge_table_lists_of_ids_are_links_only_if_named(load, save):
    save("spaces", peers=[["b", "c", "d", "b"], ["d"], [], []])
    loaded = load(edges="c,d\n")
    assert (loaded.columns["peers"], loaded.graph.edges.T.tolist()) == ("unused: lists of ids", [[2, 3]])
    assert load(links=("peers",)).graph.edges.shape[1] == 5


def test_a_count_of_citations_is_no_link(load):
    assert load("id,citations,label\n0,1,p\n1,0,q\n2,2,p\n").columns["citations"] == "count"


def test_numbers_that_may_be_ids_or_features_must_be_named(load, save):
    save("spaces", ids=range(4), near=[[1, 2], [3], [], [0, 1, 2]])
    with pytest.raises(InvalidDataError, match=r"'near'.*--links or --indices"):
        load()
    assert load(links=("near",)).graph.edges.shape[1] == 5
    assert len(load(indices=("near",)).graph.features) == 5


def test_groups_of_three_digits_may_be_a_number_or_a_list(load, save):
    save("tsv", x=[[250, 117, 304], [117], [304, 250], [999]])
    with pytest.raises(InvalidDataError, match=r"'250,117,304'.*--decimal.*--indices"):
        load()
    assert dense(load(decimal=".").graph)[0] == [3, 250_117_304]
    assert dense(load(indices=("x",)).graph)[0] == [3, 1, 1, 1, 0]
    assert load('x,label\n"1,250,000",p\n"304,117",q\n').graph.x.tolist() == [[1_250_000], [304_117]]


def test_whole_numbers_of_one_length_are_a_vector_unless_named(load, save):
    save("json", x=[[1, 5], [2, 5], [9, 1], [2, 9]])
    loaded = load()
    assert dense(loaded.graph)[2] == [4, 9, 1]
    assert any("--indices" in warning for warning in loaded.warnings)
    assert dense(load(indices=("x",)).graph)[2] == [4, 1, 0, 0, 1]


def test_a_vector_of_another_length_is_named(load, save):
    save("spaces", x=[[0.5, 1.5, 2, 1], [0.1, 2, 3, 4], [0.5, 3, 1], [1, 2, 3, 4]])
    loaded = load()
    assert loaded.columns["x"] == "unused: lists of numbers"
    assert "line 4: column 'x' lists 3 numbers, where most rows list 4" in "".join(loaded.warnings)
    with pytest.raises(InvalidDataError, match="line 4"):
        load(vector=("x",))


@pytest.mark.parametrize("cells", [["555 201 3344", "555 871 2000"], ["030 123456", "089 77 12 00"]])
def test_a_telephone_number_is_no_list(load, cells):
    assert load("x,phone,label\n1,{},p\n5,{},q\n".format(*cells)).columns["phone"].startswith("unused")


def test_a_table_of_features_may_hold_vectors(load):
    files = {"embeddings.csv": 'id,e\nb,"[3, 4.5]"\na,"[1, -2]"\n'}
    assert load("id,label\na,p\nb,q\n", files=files).graph.x.tolist() == [[1, -2], [3, 4.5]]


@pytest.mark.parametrize("end", ['"1,234"', "1 234", "about 234"])
def test_an_end_that_is_no_id_is_not_cut_into_ids(load, end):
    nodes = "id,x,label\n1,1,p\n234,5,q\n1234,2,p\n"
    assert load(nodes, f"source,target\n1,234\n1234,{end}\n").graph.edges.T.tolist() == [[0, 1]]


@pytest.mark.parametrize(("name", "cells"), [("size", ["1 - 2", "3 - 4"]), ("links", ["1 star", "2 stars"])])
def test_a_category_with_numbers_in_it_lists_no_ids(load, name, cells):
    rows = "".join(f"{row},{cells[row % 2]},{'pq'[row // 3]}\n" for row in range(6))
    assert load(f"id,{name},label\n{rows}").columns[name] == "categorical"
