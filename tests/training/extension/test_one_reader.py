"""Rows that `extend` adds get the values that `train` would have read for them."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from counterflow.errors import InvalidDataError
from counterflow.graphs.matrices import dense
from counterflow.models.parts import BundleParts
from counterflow.store import Store
from tests.graphs import publish
from training.extension import extend
from training.sources import load_source

ROWS, TRAINED = 70, 60
WORDS = ["amber", "birch", "cedar", "dune", "ember", "fjord", "Zürich", "the"]
GAPS = ["", "NA", "null", "?", "#DIV/0!"]


def people(seed):
    """Where a column has gaps, most of its cells agree, so any of its rows have the same median."""
    rng = np.random.default_rng(seed)

    def drawn(*cells):
        return [cells[place] for place in rng.integers(len(cells), size=ROWS)]

    def mostly(usual, *others):
        return np.where(np.arange(ROWS) % 3, usual, drawn(*others))

    table = pd.DataFrame(
        {
            "id": [f"{row:03}é" for row in range(ROWS)],
            "title": [" ".join(rng.choice(WORDS, 4)) for _ in range(ROWS)],
            "income": rng.integers(1_000, 2_000_000, ROWS),
            "ratio": rng.integers(1, 20_000, ROWS) / 1000,
            "age": mostly("40", "23", "61", *GAPS),
            "member": mostly("yes", "No", "FALSE", "wahr", "n", *GAPS),
            "home": mostly("rent", "Rent ", "own", "own", "NA", ""),
            "postcode": drawn("01067", "10115", "04109"),
            "joined": drawn("2021-03-04", "2022-11-30"),
            "place": mostly("[0.5; 2]", "[1.5; -3]", "[2.25; 4]", "NA", ""),
            "tags": drawn("7", "7|40", "3|40|300", ""),
            "label": drawn("stays", "stays", "Stays", "leaves", "leaves", "LEAVES"),
        }
    )
    # The first row to be added is read alone. It has gaps, and numbers that leave the decimal mark open.
    cells = {"income": 51_234, "ratio": 1.234, "age": "NA", "member": "wahr", "place": "NA", "tags": "7"}
    table.loc[TRAINED, list(cells)] = list(cells.values())
    table.loc[:2, "home"] = ["own", "NA", "own"]
    return table


def grouped(table, mark, unit=""):
    return table.assign(income=[unit + f"{value:,}".replace(",", mark) for value in table.income])


def with_title_and_totals(table, path):
    path.write_text(f"Members\n\n{table.to_csv(index=False)}Total,,{table.income.sum()}{',' * 9}\n", "utf-8")


WRITERS = {
    "plain.csv": lambda table, path: table.to_csv(path, index=False),
    "indexed.csv.gz": lambda table, path: table.to_csv(path),
    "windows.tsv": lambda table, path: table.to_csv(
        path, sep="\t", index=False, encoding="utf-8-sig", lineterminator="\r\n"
    ),
    "semicolons.csv": lambda table, path: table.to_csv(path, sep=";", index=False),
    "german.csv": lambda table, path: grouped(table, ".").to_csv(path, sep=";", decimal=",", index=False),
    "german.tsv": lambda table, path: grouped(table, ".").to_csv(path, sep="\t", decimal=",", index=False),
    "dollars.csv": lambda table, path: grouped(table, ",", "$").to_csv(path, index=False),
    "report.csv": with_title_and_totals,
    "sheet.xlsx": lambda table, path: table.to_excel(path, index=False),
    "table.parquet": lambda table, path: table.to_parquet(path, index=False),
    "records.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
}


@pytest.fixture
def saved(tmp_path):
    def save(table, name="plain.csv"):
        WRITERS[name](table, tmp_path / name)
        return tmp_path / name

    return save


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


def extended(store, path):
    extend(store, "m", nodes=path, device="cpu", progress=False)
    return BundleParts.load(store.open("m")).graph


@pytest.mark.parametrize(("seed", "name"), list(enumerate(WRITERS)))
def test_rows_that_were_held_back_get_the_values_that_training_reads(store, saved, seed, name):
    table = people(seed)
    whole = load_source(saved(table, name))
    kinds = "id text count continuous count binary categorical categorical unused: dates vector indices label"
    assert " ".join(whole.columns[column] for column in table) == kinds
    publish(store.root, load_source(saved(table[:TRAINED], name)).graph, epochs=1)
    extended(store, saved(table[TRAINED : TRAINED + 1], name))
    graph = extended(store, saved(table[TRAINED + 1 :], name))
    assert (graph.ids, graph.titles, graph.texts) == (whole.graph.ids, whole.graph.titles, whole.graph.texts)
    assert [feature.name for feature in graph.features] == [feature.name for feature in whole.graph.features]
    assert np.array_equal(dense(graph.x), dense(whole.graph.x))
    assert np.array_equal(graph.missing.toarray(), whole.graph.missing.toarray())
    assert np.array_equal(graph.labels, whole.graph.labels)


def test_a_file_with_another_delimiter_does_not_inherit_the_decimal_mark(store, saved):
    table = people(0)
    publish(store.root, load_source(saved(table, "german.csv")).graph, epochs=1)
    graph = extended(store, saved(table.loc[[TRAINED], ["id"]].assign(ratio=2.345)))
    assert graph.x[TRAINED, 1] == 2.345


def test_a_column_of_indices_is_not_taken_for_words_of_the_text(store, saved):
    table = people(0)
    publish(store.root, before := load_source(saved(table)).graph, epochs=1)
    assert np.array_equal(dense(extended(store, saved(table[["id", "title"]])).x), dense(before.x))
    with pytest.raises(InvalidDataError, match="lacks 'tags_3'"):
        extended(store, saved(table.drop(columns="tags").assign(id=range(ROWS))))


def test_a_row_that_stands_alone_is_no_row_of_totals(store, saved):
    table = people(0)
    publish(store.root, load_source(saved(table)).graph, epochs=1)
    assert extended(store, saved(table[:1].drop(columns="label").assign(id="Sum"))).ids[-1] == "Sum"


def test_a_gap_in_a_file_of_features_gets_the_model_s_typical_value(store, tmp_path):
    (tmp_path / "nodes.csv").write_text("id,label\n" + "".join(f"n{i},{'pq'[i % 2]}\n" for i in range(21)))
    np.save(tmp_path / "x.npy", np.arange(21.0)[:, None] / 2)
    publish(store.root, load_source(tmp_path).graph, epochs=1)
    (tmp_path / "nodes.csv").write_text("id\nn3\nx\ny\n")
    np.save(tmp_path / "x.npy", [[np.nan], [np.nan], [9.0]])
    extend(store, "m", nodes=tmp_path / "nodes.csv", features=tmp_path / "x.npy", progress=False)
    graph = BundleParts.load(store.open("m")).graph
    assert graph.x[[3, -2, -1], 0].tolist() == [1.5, 5, 9]
    assert graph.missing.nonzero()[0].tolist() == [21]
    sparse.save_npz(tmp_path / "x.npz", sparse.csr_array([[np.nan], [2.0], [0]]))
    extend(store, "m", nodes=tmp_path / "nodes.csv", features=tmp_path / "x.npz", progress=False)
    assert BundleParts.load(store.open("m")).graph.missing.nonzero()[0].tolist() == [3]


@pytest.mark.parametrize("header", ["cover,id", "id,cover"])
def test_a_category_called_total_is_no_row_of_totals_and_keeps_the_model_s_spelling(store, tmp_path, header):
    covers = ["Basic", "Partial", "Total"]
    table = pd.DataFrame({"id": [f"n{i}" for i in range(30)], "cover": covers * 10, "label": [*"pq"] * 15})
    table.to_csv(path := tmp_path / "nodes.csv", index=False)
    publish(store.root, load_source(path).graph, epochs=1)
    rows = pd.DataFrame({"id": ["n1", "n2", "n3"], "cover": ["basic", "Basic", "Total"], "split": "test"})
    rows[[*header.split(","), "split"]].to_csv(path, index=False)
    warnings = " ".join(extend(store, "m", nodes=path, progress=False).warnings)
    assert dense(BundleParts.load(store.open("m")).graph.x)[1:4].argmax(1).tolist() == [0, 0, 2]
    assert "'basic' as 'Basic' (nodes.csv, line 2)" in warnings
    assert "no use for 'split'" in warnings
