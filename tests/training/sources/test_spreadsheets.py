"""What spreadsheets and other exports write: accounting formats, empty cells, units and stray marks."""

import json

import pandas as pd
import pytest

from counterflow.errors import InvalidDataError
from training.sources import SourceOptions, load_source

PEOPLE = "id,height,mass,home,label\na,171,60.5,own,p\nb,158,72,rent,q\nc,190,81,own,p\nd,165,55,rent,q\n"


@pytest.fixture
def column(load, plain):
    def read(cells, sep=",", **options):
        table = pd.DataFrame({"id": [f"n{row}" for row in range(len(cells))], "x": cells})
        table["label"] = ["pq"[row % 2] for row in table.index]
        return plain(load(table.to_csv(index=False, sep=sep), **options).graph)["features"]["x"]

    return read


@pytest.mark.parametrize(
    ("cells", "sep"),
    [
        ([" $2,150.00 ", " $-   ", " $(31.00)"], ","),
        ([" $2,150 ", " $- ", "($31)"], ","),
        ([" £   2,150.00 ", " £   -   ", "-£   31.00 "], ","),
        ([" 2,150.00 ", " -   ", " (31.00)"], ","),
        ([" 2.150,00 € ", " -   € ", "-  31,00 € "], ";"),
        (["2.150,-", "0,-", "-31,-"], ";"),
        (["CHF 2’150.–", "CHF -", "CHF -31.00"], ";"),
        (["R$ 2.150,00", "R$ -", "-R$ 31,00"], ";"),
        (["2 150,00 zł", "– zł", "–31,00 zł"], ";"),
        (["₹2,150.00", "₹ -", "₹31.00-"], ","),
    ],
)
def test_accounting_formats(column, cells, sep):
    assert column(cells, sep) == ("integer", [2150, 0, -31])


def test_a_dash_stands_for_no_francs_only_where_it_stands_for_no_cents(column):
    assert column(["12.–", "–.50", "-3.50"], ";") == ("continuous", [12, 0.5, -3.5])
    assert column(["12.00", "-.50", "-3.50"], ";") == ("continuous", [12, -0.5, -3.5])


def test_a_bare_dash_is_missing_unless_empty_means_zero(column, load):
    assert column(["1,20,000.00", "-", "9", "4"]) == ("count", [120_000, 9, 9, 4])
    assert column(["7", "-", "", "NA", "9"], zero_if_empty="X") == ("count", [7, 0, 0, 0, 9])
    assert load().graph.missing.nonzero()[0].tolist() == [1, 2, 3]
    assert load(zero_if_empty="x").graph.missing.nonzero()[0].tolist() == [3]
    assert load("id | x | label\na | 7 | p\nb | - | q\nc | 3 | q\n").graph.blanks(1) == ["x"]


def test_a_fraction_among_percentages_is_refused(column):
    assert column(["5%", "12", "0"]) == ("count", [5, 12, 0])
    with pytest.raises(InvalidDataError, match=r"line 3: '0\.12'.*per cent sign"):
        column(["5%", "0.12"])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["x", "", "X", "x"], ("categorical", ["x", "(empty)", "x", "x"])),
        (["no", "", "", "no"], ("categorical", ["no", "(empty)", "(empty)", "no"])),
        (["Yes", "", "Y", ""], ("binary", [1, 0, 1, 0])),
        (["1", "", "", "1"], ("binary", [1, 0, 0, 1])),
    ],
)
def test_a_column_that_is_filled_or_empty_has_two_values(column, load, cells, expected):
    assert column(cells) == expected
    assert load().graph.missing is None
    assert column(cells, keep_columns=True) == ("binary", [cell not in ("", "no") for cell in cells])


def test_other_empty_cells_are_values_only_if_declared(column, load):
    cells = ["gold", "", "green", "gold"]
    assert column(cells) == ("categorical", ["gold", "gold", "green", "gold"])
    assert "--zero-if-empty" in " ".join(load().warnings)
    assert column(cells, zero_if_empty="x") == ("categorical", ["gold", "(empty)", "green", "gold"])
    assert column(["yes", "no", "", "yes"], zero_if_empty="x") == ("binary", [1, 0, 0, 1])
    with pytest.raises(InvalidDataError, match="no column 'y' for --zero-if-empty"):
        load(zero_if_empty="y")
    with pytest.raises(InvalidDataError, match="'x' is unused: one value only"):
        column(["Norway"] * 30 + [""])


def test_numeric_makes_a_feature_of_what_looks_like_an_id(column):
    assert column([f"0{row}" for row in range(12)], numeric="x") == ("count", list(range(12)))
    with pytest.raises(InvalidDataError, match="line 3: 'b' in column 'x' is not a number, as --numeric"):
        column(["1", "b"], numeric="x")


def test_an_id_column_that_is_wholly_empty_gives_way(load):
    nodes = "ID,handle,x,label\n,ann,3,p\n,bo,8,q\n,cy,4,p\n"
    assert load(nodes).graph.ids == ["0", "1", "2"]
    assert load().warnings[0] == "Column 'ID' of nodes.csv is wholly empty, so the rows are numbered from 0."
    assert load(edges="ann,cy\n").graph.ids == ["ann", "bo", "cy"]
    with pytest.raises(InvalidDataError, match=r"wholly empty.*--ignore ID"):
        load(edges="0,2\n")
    assert load(ignore="ID").graph.edges.T.tolist() == [[0, 2]]


@pytest.mark.parametrize(
    "units", [",cm,kg,,", "-,m2,,-,-", ",-,-,,", "[-],[cm],[kg],[-],[-]", "Name,Tall,$,Tenure,Group"]
)
@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_a_row_of_units_is_left_out(load, plain, tmp_path, units, name):
    clean = plain(load(PEOPLE).graph)
    (tmp_path / "t.csv").write_text(PEOPLE.replace("\n", f"\n{units}\n", 1))
    pd.read_csv(tmp_path / "t.csv").to_excel(tmp_path / "t.xlsx", index=False)
    loaded = load(source=name)
    assert plain(loaded.graph) == clean
    assert " 2 is left out as a row of units" in loaded.warnings[0]


@pytest.mark.parametrize("row", ["e,tall,heavy,,p", "e,tall,heavy,,", "e,tall,60,,r", ",tall,heavy,own,"])
def test_a_node_with_words_for_numbers_is_no_row_of_units(load, row):
    with pytest.raises(InvalidDataError, match="line 2"):
        load(PEOPLE.replace("\n", f"\n{row}\n", 1))


def test_last_rows_of_totals_and_averages_are_left_out(load):
    assert load(PEOPLE + "Total,684,268.5,,\nAverage,171,67.1,,\n").graph.ids == [*"abcd"]
    assert load("state,x,label\nAverage,3,p\nGood,8,q\nAverage,5,\n").graph.num_nodes == 3


def test_a_node_that_links_name_is_no_row_of_averages(load):
    nodes = PEOPLE + "Mean,171,67.1,,\n"
    assert load(nodes, edges="source,target,n\na,b,3\nMean,c,5\n").graph.ids == [*"abcd", "Mean"]
    assert load(nodes, edges="source,target,n\na,b,3\nb,c,5\nMean,,4\n").graph.ids == [*"abcd"]


def test_a_short_row_is_refused_if_its_cells_may_have_shifted(load):
    trimmed = "e,180,77\nf,181,70,own\ng,160\n"
    assert load(PEOPLE + trimmed + "Total,1205\n").graph.x[4:, 0].tolist() == [180, 181, 160]
    for rest in ("", trimmed):
        with pytest.raises(InvalidDataError, match="line 6 has 4 fields, but the header has 5"):
            load(PEOPLE + "h,77,own,p\n" + rest)
    numbers = "id,label,height,mass\na,p,171,60\nb,q,158,72\nc,p,77\n"
    with pytest.raises(InvalidDataError, match="line 4 has 3 fields"):
        load(numbers)
    assert load(numbers + "d,q,160\ne,p,165\n").graph.x[2:, 0].tolist() == [77, 160, 165]


@pytest.mark.parametrize("row", ['"e,180,77,own,p"', "e;180;77;own;p"])
def test_a_row_in_one_field_is_not_dropped_as_a_note(load, row):
    with pytest.raises(InvalidDataError, match="line 6 has a whole row in one field"):
        load(f"{PEOPLE}{row}\n")


def test_a_file_of_features_may_have_units_too(load):
    graph = load(PEOPLE, files={"features.csv": "id,span\n,mm\nb,2\na,7\nc,1\nd,9\n"}).graph
    assert graph.x[:, -1].tolist() == [7, 2, 1, 9]


RECORDS = [{"id": f"r{n}", "size": n * n, "by": [{"name": "A"}], "label": "pq"[n % 2]} for n in range(4)]


@pytest.mark.parametrize(
    "document",
    [
        {"total": 4, "results": RECORDS, "errors": []},
        {"status": "ok", "data": {"repository": {"nodes": RECORDS}}},
        {"elements": RECORDS},
        json.loads(pd.DataFrame(RECORDS).to_json(orient="table", index=False)),
    ],
)
@pytest.mark.parametrize("indent", [None, 0, 2])
def test_records_under_a_key(load, document, indent):
    files = {
        "reply.json": json.dumps(document, indent=indent),
        "links.json": '{"n": [{"from": "r0", "to": "r3"}]}',
    }
    graph = load(files=files).graph
    assert (graph.ids, graph.x[:, 0].tolist()) == (["r0", "r1", "r2", "r3"], [0, 1, 4, 9])
    assert graph.edges.T.tolist() == [[0, 3]]


def test_several_lists_of_records_are_not_chosen_between(load):
    with pytest.raises(InvalidDataError, match="several sets of records: 'old', 'new'"):
        load(files={"t.json": json.dumps({"old": RECORDS, "new": RECORDS})})
    loaded = load(files={"t.json": json.dumps({"old": RECORDS, "new": [{"id": "r9", "size": 2}]})})
    assert "t.json has other records, which are not read: 'new'." in loaded.warnings


@pytest.mark.parametrize("end", ["\n", "\t\n"])
def test_a_stray_quote_between_tabs_is_text(load, end):
    titles = ['"Oaks of Kent', "Elms", 'A 12" pot', '"Ivy']
    rows = "".join(f"#{row}\t{title}\t{'pq'[row % 2]}{end}" for row, title in enumerate(titles))
    assert load("id\ttitle\tlabel\n" + rows, text="title").graph.titles == titles


@pytest.mark.parametrize("mark", ",;\t")
@pytest.mark.parametrize("closing", ['c,190,81,own",p', 'c,190,81,own,p"'])
def test_a_quote_that_swallows_rows_is_refused(load, mark, closing):
    nodes = PEOPLE.replace("60.5,own", '60.5,"own').replace("c,190,81,own,p", closing) + "End\n"
    with pytest.raises(InvalidDataError, match="line 2: a quotation mark is not closed in its row"):
        load(nodes.replace(",", mark))


def test_a_text_of_several_lines_may_hold_commas(load):
    nodes = 'id,title,label\na,"Oaks, elms\nand ivy, too",p\nb,Firs,q\n'
    assert load(nodes, text="title").graph.titles == ["Oaks, elms\nand ivy, too", "Firs"]


@pytest.mark.parametrize(
    "name", ["export log.txt", "papers to read.txt", "nodes_readme.txt", "useful links.txt", "empty.txt"]
)
def test_a_stray_text_file_is_passed_over(load, name):
    prose = "" if "empty" in name else "Saved on Monday, by hand.\nThe label is in the last column\nAsk Bo.\n"
    files = {"people.txt": PEOPLE.replace(",", "\t"), name: prose}
    assert load(edges="a,b\n", files=files).files == ["people.txt", "edges.csv"]


def test_options_take_strings_for_paths_and_for_single_columns(tmp_path):
    files = {"edges": "a,c\n", "features": "1\n2\n3\n5\n", "labels": "u\nu\nv\nv\n", "people": PEOPLE}
    for name, text in files.items():
        (tmp_path / f"{name[:3]}.csv").write_text(text)
    paths = {name: str(tmp_path / f"{name[:3]}.csv") for name in files}
    source = paths.pop("people")
    graph = load_source(source, SourceOptions(**paths, ignore="mass", categorical=["height"])).graph
    assert (graph.edges.T.tolist(), graph.classes) == ([[0, 2]], ("u", "v"))
    assert [feature.name for feature in graph.features] == ["height", "home", "f0"]
    assert graph.reading["options"]["edges"] == "edg.csv"
    with pytest.raises(InvalidDataError, match="list of words"):
        SourceOptions(stop_words="stop.txt")
