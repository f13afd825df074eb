import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from counterflow.errors import InvalidDataError
from counterflow.graph import Split
from counterflow.graphs.text import words
from counterflow.support.tables.numbers import Numbers
from counterflow.support.tables.table import Table


def table(delimiter=",", **columns):
    rows = len(next(iter(columns.values())))
    columns = {
        "id": [f"n{row}" for row in range(rows)],
        "label": ["pq"[row % 2] for row in range(rows)],
    } | columns
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return text.getvalue()


def said(loaded, *phrases):
    return any(all(phrase in warning for phrase in phrases) for warning in loaded.warnings)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "2", "-3e2"], ("continuous", [1234.5, 2, -300])),
        (["1.234,5", "2", "1.000"], ("continuous", [1234.5, 2, 1000])),
        (["1\xa0234,5", "−2", "３"], ("continuous", [1234.5, -2, 3])),
        (["(1.5)", "2-", "+3"], ("continuous", [-1.5, -2, 3])),
        (["$1,200.50", "$3", "-$4"], ("continuous", [1200.5, 3, -4])),
        (["1.234", "2.500", "3.125"], ("continuous", [1.234, 2.5, 3.125])),
        (["12.0", "n/a", "#DIV/0!", "3", "40"], ("count", [12, 12, 12, 3, 40])),
        (["0,5", "#NV", "#WERT!", "1,5"], ("continuous", [0.5, 0.5, 0.5, 1.5])),
        (["Yes", "no", "", "YES"], ("binary", [1, 0, 1, 1])),
        (["0", "1", "1"], ("binary", [0, 1, 1])),
        (["5", "5", "5"], ("count", [5, 5, 5])),
        (["02134", "2134", "02134"], ("categorical", ["02134", "2134", "02134"])),
        (["none", "yes", "none"], ("categorical", ["none", "yes", "none"])),
        (["Red", "red ", "", "blue", "red"], ("categorical", ["red", "red", "red", "blue", "red"])),
        (["1", "2", "3+"] * 3, ("categorical", ["1", "2", "3+"] * 3)),
    ],
)
def test_kinds_and_values(load, plain, cells, expected):
    assert plain(load(table(x=cells)).graph)["features"] == {"x": expected}


@settings(max_examples=40)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from(".,"))
def test_numbers_are_read_exactly(values, mark):
    cells = [repr(value).replace(".", mark) for value in values]
    read, other = Numbers(Table.of("t", {"x": cells}), mark).read("x")
    assert read.tolist() == values
    assert not other.any()


@pytest.mark.parametrize(("cell", "delimiter", "grouping"), [("1,234", ",", "."), ("1.234", ";", ",")])
def test_an_ambiguous_number_is_not_guessed(load, cell, delimiter, grouping):
    with pytest.raises(InvalidDataError, match=f"line 2: '{cell}'.*--decimal"):
        load(table(delimiter, x=[cell, "5"]))
    assert load(decimal=grouping).graph.x[0, 0] == 1234
    assert load(decimal=cell[1]).graph.x[0, 0] == 1.234
    assert load(table(delimiter, x=[cell, "5"], y=[f"0{grouping}5", "1"])).graph.x[0].tolist() == [1234, 0.5]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x": ["1.5", "about 2", "3.5"]}, "line 3: 'about 2' in column 'x' is not a number"),
        ({"x": ["1.5", "-Infinity", "3.5"]}, "line 3: 'x' is infinite"),
        ({"x": ["1.5", "1e999", "n/a"]}, "line 3: 'x' is infinite"),
        ({"x": [1, 2, 4], "id": ["a", "b", "a"]}, "line 4 has the duplicate id 'a', as line 2"),
        ({"x": [1, 2, 4], "id": ["a", "", "c"]}, "line 3 has no id"),
        ({"x": [1, 2], "id": ["1.23457E+14"] * 2}, "line 2 has the id .* rounded"),
        ({"x": [1, 2, 4], "label": ["p", "P", ""]}, "single class, 'p' from line 2"),
        ({"x": [1] * 30, "label": np.linspace(0, 1, 30)}, "does not hold classes"),
        ({"x": [1, 2, 4], "class": ["a", "b", "a"]}, "'label', 'class'. Choose with --label"),
        ({"user_id": [1, 2, 4]}, "no column that can be a feature"),
    ],
)
def test_faults_name_the_row(load, columns, message):
    with pytest.raises(InvalidDataError, match=message):
        load(table(**columns))


def test_flags_name_columns_in_any_case(load):
    nodes = "Ref,Year,Grade,Noise\na,2019,x,1\nb,2020,y,5\n"
    with pytest.raises(InvalidDataError, match="--label: its header has 'Ref', 'Year', 'Grade', 'Noise'"):
        load(nodes)
    with pytest.raises(InvalidDataError, match=r"no column 'nois' for --ignore. Did you mean 'Noise'"):
        load(label="grade", ignore=("nois",))
    with pytest.raises(InvalidDataError, match="both --text and --label"):
        load(label="grade", text=("grade",))
    loaded = load(id="ref", label="grade", categorical=("year",), ignore=("noise",))
    assert loaded.columns == {"Ref": "id", "Year": "categorical", "Grade": "label", "Noise": "ignored"}


def test_gephi_captions_are_titles(load):
    graph = load("Id,Label,size,class\n1,Oak,3,tree\n2,Elm,5,tree\n3,Ivy,1,vine\n").graph
    assert (graph.classes, graph.titles) == (("tree", "vine"), ["Oak", "Elm", "Ivy"])


def test_captions_give_way_to_a_category(load):
    nodes = table(label=[f"Tree {row}" for row in range(12)], x=[5] * 12, Category=[*"ab"] * 6)
    assert load(nodes).graph.classes == ("a", "b")


def test_a_label_may_be_declared_to_mean_none(load):
    assert said(
        load(table(x=[5] * 4, label=["p", "NA", "q", "-1.0"])), "'NA' is read as a class", "--unlabelled"
    )
    assert load(unlabelled=("na", "-1")).graph.labels.tolist() == [0, -1, 1, -1]


def test_classes_have_a_stable_order(load):
    labels = ["b", "10", "2.0", "A", "2", " B ", "b", ""]
    loaded = load(table(x=[5] * 8, label=labels))
    assert (
        loaded.graph.classes
        == load(table(x=[5] * 8, label=labels[::-1])).graph.classes
        == ("2", "10", "A", "b")
    )
    assert loaded.graph.labels.tolist() == [3, 1, 0, 2, 0, 3, 3, -1]
    assert said(loaded, "'B' as 'b'", "line 7")
    assert said(loaded, "Class 'A' has only 1 node", "line 5")
    assert not said(loaded, "Class 'b'")


def test_columns_that_only_tell_rows_apart_are_not_features(load):
    rows = range(12)
    nodes = table(
        x=[row * 7 % 5 for row in rows],
        authorID=[row % 3 for row in rows],
        position=list(rows)[::-1],
        email=[f"{row}@example.org" for row in rows],
        joined=["2024-01-31", "2024-02-01"] * 6,
        **{"": [row * 3 for row in rows]},
    )
    loaded = load(nodes)
    assert [feature.name for feature in loaded.graph.features] == ["x"]
    assert all(said(loaded, f"'{name}' is not used") for name in ("authorID", "position", "email", "joined"))


@pytest.mark.parametrize(
    ("name", "step", "used"),
    [
        *((name, 7, False) for name in ("id_customer", "ID2", "level_0", "userid", "Account No.")),
        *((name, 7, True) for name in ("amount_paid", "bid", "width")),
        ("ticket", 1, False),
    ],
)
def test_ids_are_told_from_measurements(load, name, step, used):
    loaded = load(table(x=[5] * 200, **{name: 1000 + step * np.arange(200)}))
    assert (loaded.columns[name] == "count") == used


def test_a_split_is_known_by_its_values_under_another_name(load):
    columns = load(table(Subset=["train", "train", "test"], stock_split=[0, 1, 1])).columns
    assert (columns["Subset"], columns["stock_split"]) == ("split", "binary")


def test_missing_values_are_reported(load):
    loaded = load(table(x=["1", "", "NaN", "9"], colour=["red", "red", "blue", ""]))
    assert said(loaded, "2 missing values", "'x' in nodes.csv, line 3")
    assert said(loaded, "1 missing value replaced by 'red'", "line 5")


def test_only_columns_that_give_the_label_away_are_warned_of(load):
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    detail = np.where(y, rng.choice(["oral", "poster"], 200), "reject")
    loaded = load(table(detail=detail, fee=y + rng.normal(0, 0.1, 200), useful=y + rng.normal(0, 0.7, 200)))
    assert [warning.split("'")[1] for warning in loaded.warnings if "gives the label away" in warning] == [
        "detail",
        "fee",
    ]


def test_a_split_column_is_used_and_is_no_feature(load):
    nodes = table(
        x=[1, 5, 2, 7, 3, 9], split=["Train", "train", "valid", "test", "", "train"], label=[*"pqpqp", ""]
    )
    graph = load(nodes).graph
    assert graph.split.tolist() == [
        Split.TRAIN,
        Split.TRAIN,
        Split.VALIDATION,
        Split.TEST,
        Split.UNUSED,
        Split.UNUSED,
    ]
    assert [feature.name for feature in graph.features] == ["x"]
    assert load(ignore=("split",)).graph.split is None
    assert load(table(x=[1, 5], split=["a", "b"])).graph.split is None


def test_texts_give_exactly_the_word_features(load, plain):
    nodes = table(
        abstract=["A year of NA graphs, graphs. https://github.com/a/b", "See example.com for हिन्दी"],
        title=["Flows", ""],
        year=[2019, 2020],
    )
    graph = load(nodes, text=("abstract", "title")).graph
    features = plain(graph)["features"]
    assert list(features) == ["year", "flows", "graphs", "na", "word:year", "हिन्दी"]
    assert graph.titles == ["Flows", ""]
    assert graph.texts[0].startswith("Flows\nA year")
    for row, text in enumerate(graph.texts):
        present = {name.removeprefix("word:") for name, (_, values) in features.items() if values[row] == 1}
        assert present == set(words(text))


def test_free_text_is_used_unless_other_text_is_named(load):
    nodes = table(story=["red fox runs far", "blue bird flies high"], tag=["wild", "tame"])
    assert load(nodes).graph.texts == ["red fox runs far", "blue bird flies high"]
    loaded = load(text=("tag",))
    assert loaded.graph.texts == ["wild", "tame"]
    assert said(loaded, "'story' is not used")


def test_a_bag_of_words_written_out_as_columns_is_sparse(load):
    bag = (np.random.default_rng(0).random((110, 30)) < 0.05).astype(int)
    graph = load(table(age=np.arange(30) * 2, **{f"w{j}": column for j, column in enumerate(bag)})).graph
    assert [feature.word for feature in graph.features] == [False] + [True] * 110
    assert np.array_equal(graph.x.toarray()[:, 1:], bag.T)


@pytest.mark.parametrize("gaps", ["", "a,,0\nb,NA,1\n"])
def test_the_limit_of_classes_is_exact(load, gaps):
    def nodes(classes):
        return "id,label,x\n" + gaps + "".join(f"{i},c{i % classes},{i / 7}\n" for i in range(3003))

    assert len(load(nodes(1000), unlabelled=("NA",)).graph.classes) == 1000
    with pytest.raises(InvalidDataError, match="more than 1,000 classes"):
        load(nodes(1001), unlabelled=("NA",))


def test_kept_columns_are_the_sources_own_in_its_order(load):
    bag = (np.random.default_rng(0).random((110, 30)) < 0.05).astype(int)
    columns = {f"w{j}": column for j, column in enumerate(bag)}
    columns |= {"rank": np.arange(30), "same": [7] * 30, "again": bag[0], "serial": 5 + 3 * np.arange(30)}
    nodes = table(**columns, padded=["01", "02"] * 15, blank=[""] * 30, always=["yes"] * 30)
    graph = load(nodes, keep_columns=True).graph
    assert [feature.name for feature in graph.features] == [*columns, "padded", "blank", "always"]
    assert np.array_equal(graph.x.T, [*columns.values(), [1, 2] * 15, [0] * 30, [1] * 30])
    assert graph.reading["options"]["keep_columns"]
