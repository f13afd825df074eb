"""One small graph, saved in every form and with every habit, reads the same."""

import csv
import gzip
import io
import json

import networkx as nx
import openpyxl
import pandas as pd
import pytest

from counterflow.errors import InvalidDataError

NODES = """id,score,visits,member,region,label
007,1.5,3,true,NA,accept
7,-2.25,0,false,Zürich,reject
NA,1234.5,12,true,NA,accept
a/b,0.1,7,false,Zürich,reject
"""
EDGES = "source,target\n007,7\nNA,7\na/b,007\n"
GRAPH = {
    "ids": ["007", "7", "NA", "a/b"],
    "edges": [[0, 1], [0, 3], [1, 2]],
    "labels": ["accept", "reject", "accept", "reject"],
    "features": {
        "score": ("continuous", [1.5, -2.25, 1234.5, 0.1]),
        "visits": ("count", [3, 0, 12, 7]),
        "member": ("binary", [1, 0, 1, 0]),
        "region": ("categorical", ["NA", "Zürich", "NA", "Zürich"]),
    },
}


def frame(text):
    return pd.read_csv(io.StringIO(text), dtype={"id": str, "source": str, "target": str}, na_filter=False)


def from_r(text, quoting=csv.QUOTE_NONNUMERIC, **options):
    return frame(text).rename(index=lambda row: str(row + 1)).to_csv(quoting=quoting, **options)


def by_line(change):
    return lambda text: "".join(f"{change(line)}\n" for line in text.splitlines())


HABITS = {
    "clean": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n \n,,\n"),
    "title": lambda text: "Class list, spring\nExported by: the registry\n\n" + text,
    "details": lambda text: (
        ("QueriedGraph,Sales\nDate,2024\n\n" if "label" in text else "Source,CRM\n") + text
    ),
    "trailing nul": lambda text: text.replace("\n", "\0\n").replace("\0", "", 1),
    "padded title": lambda text: "Labels,,,\n" + text,
    "comments": lambda text: '# From "the" source, to test\n' + text + "# end\n",
    "commented header": lambda text: "# " + text,
    "semicolons and decimal commas": lambda text: "sep=;\n" + text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "spaces": by_line(lambda line: "  " + line.replace(",", "   ") + " "),
    "spaces below a comment": lambda text: "# source, target, label\n" + text.replace(",", " "),
    "quoted": by_line(lambda line: ", ".join(f'"{cell}"' for cell in line.split(","))),
    "stray spaces": lambda text: text.replace(",", " , "),
    "last column empty": by_line(lambda line: line + ","),
    "decomposed accents": lambda text: text.replace("ü", "u\u0308"),
    "capitals": lambda text: text.replace("id,", "Id,").replace("label", "CLASS").replace("source", "Source"),
    "tabs and spaces": lambda text: text.replace(",", "\t", 6).replace(",", " "),
    "title over spaces": lambda text: "Links from one paper to a class of others\n" + text.replace(",", " "),
    "space after quotes": lambda text: text.replace("\nNA,", '\n"NA" ,'),
    "files joined": lambda text: text.replace("\nNA,", f"\n{text.splitlines()[0]}\nNA,"),
    "pandas index": lambda text: frame(text).to_csv(),
    "R write.csv2": lambda text: from_r(text, sep=";", decimal=","),
    "R write.table": lambda text: from_r(text, sep=" ", index_label=False),
    "R write.table, unquoted": lambda text: from_r(text, sep="\t", index_label=False, quoting=csv.QUOTE_NONE),
    "German flags": lambda text: text.replace("true", "WAHR").replace("false", "FALSCH"),
    "totals": lambda text: text + ("Total,1233.85,22,,,\n" if "label" in text else ""),
}


@pytest.mark.parametrize("habit", HABITS)
def test_text_as_people_save_it(load, plain, habit):
    assert plain(load(HABITS[habit](NODES), HABITS[habit](EDGES)).graph) == GRAPH


def as_bytes(write):
    def save(text):
        write(frame(text), buffer := io.BytesIO())
        return buffer.getvalue()

    return save


FORMATS = {
    "TSV": lambda text: text.replace(",", "\t").encode(),
    "parquet": as_bytes(lambda table, buffer: table.to_parquet(buffer)),
    "jsonl": as_bytes(lambda table, buffer: table.to_json(buffer, orient="records", lines=True)),
    "json": as_bytes(lambda table, buffer: table.to_json(buffer, orient="records")),
    "xlsx": as_bytes(lambda table, buffer: table.to_excel(buffer, index=False, startrow=2, startcol=1)),
}


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("extension", FORMATS)
def test_table_formats(load, plain, extension, zipped):
    files = {
        f"Papers.{extension}": FORMATS[extension](NODES),
        f"links.{extension}": FORMATS[extension](EDGES),
    }
    if zipped:
        files = {f"{name}.gz": gzip.compress(content) for name, content in files.items()}
    assert plain(load(files=files).graph) == GRAPH


@pytest.mark.parametrize("extension", ["parquet", "xlsx", "jsonl", "graphml", "gexf", "npz", "csv.gz"])
def test_a_damaged_file_is_named(load, extension):
    with pytest.raises(InvalidDataError, match=rf"nodes\.{extension}"):
        load(files={f"nodes.{extension}": "PK broken {"})


def test_one_workbook_holds_both_tables(load, plain, tmp_path):
    with pd.ExcelWriter(tmp_path / "network.xlsx") as book:
        frame(EDGES).to_excel(book, sheet_name="Edges", index=False)
        frame(NODES).to_excel(book, sheet_name="Nodes", index=False)
    assert plain(load(source="network.xlsx").graph) == GRAPH


def test_a_cover_sheet_is_passed_over_and_named(load, plain, tmp_path):
    with pd.ExcelWriter(tmp_path / "nodes.xlsx") as book:
        pd.DataFrame({"About": ["Spring"]}).to_excel(book, sheet_name="Cover")
        frame(NODES).to_excel(book, sheet_name="Data")
    loaded = load(edges=EDGES)
    assert plain(loaded.graph) == GRAPH
    assert "other sheets: 'Cover'" in loaded.warnings[0]


def test_a_sheet_of_numbers_typed_as_text_is_not_guessed(load, tmp_path):
    table = pd.DataFrame({"n": ["1.060", "5"], "x": ["0,5", "1"], "label": ["p", "q"]})
    table.to_excel(tmp_path / "nodes.xlsx")
    with pytest.raises(InvalidDataError, match=r"row 2: '1\.060'.*--decimal"):
        load()
    assert load(decimal=",").graph.x[0].tolist() == [1060, 0.5]


@pytest.mark.parametrize("name", ["id", None])
def test_parquet_keeps_an_index_that_is_a_range(load, tmp_path, name):
    table = frame(NODES).drop(columns="id").set_axis(pd.RangeIndex(2, 6, name=name))
    table.to_parquet(tmp_path / "nodes.parquet")
    graph = load(edges="2 5\n").graph
    assert (graph.ids, graph.edges.T.tolist()) == ([*"2345"], [[0, 3]])


def test_a_workbook_without_rows_is_refused(load, tmp_path):
    openpyxl.Workbook().save(tmp_path / "nodes.xlsx")
    with pytest.raises(InvalidDataError, match="no rows"):
        load()


@pytest.mark.parametrize(("extension", "write"), [("graphml", nx.write_graphml), ("gexf", nx.write_gexf)])
def test_graph_files(load, plain, tmp_path, extension, write):
    graph = nx.DiGraph()
    graph.add_nodes_from(frame(NODES.replace("label", "class")).set_index("id").to_dict("index").items())
    graph.add_edges_from(frame(EDGES).to_numpy())
    write(graph, tmp_path / f"network.{extension}")
    assert plain(load().graph) == GRAPH


@pytest.mark.parametrize("namespace", ["gexf.net/1.2", "www.gexf.net/1.3", "gexf.net/1.3"])
def test_gexf_of_any_gephi(load, plain, namespace):
    graph = nx.Graph([("a", "b")])
    nx.set_node_attributes(graph, {"a": {"class": "p", "x": 2}, "b": {"class": "q", "x": 5}})
    text = "\n".join(nx.generate_gexf(graph)).replace("www.gexf.net/1.2draft", namespace)
    assert plain(load(files={"g.gexf": text}).graph)["features"] == {"x": ("count", [2, 5])}


def test_gephis_layout_is_no_feature(load, tmp_path):
    graph = nx.Graph()
    for node in (1, 2):
        graph.add_node(node, label="pq"[node - 1], age=node, x=0.5, y=1.5, size=10.0, r=node, g=0, b=9)
    nx.write_graphml(graph, tmp_path / "g.graphml")
    assert [feature.name for feature in load().graph.features] == ["age"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("graph.json", '{"a": ["b"], "b": []}', "node_link_data"),
        ("nodes.json", frame(NODES).to_json(), "orient='records'"),
        ("graph.zip", "PK", "Unpack it"),
        ("nodes.rds", "X", "Export it as CSV"),
    ],
)
def test_another_format_is_told_how_to_export(load, name, content, message):
    with pytest.raises(InvalidDataError, match=message):
        load(files={name: content}, source=name)


def test_a_mark_within_a_name_separates_nothing(load):
    assert load(NODES.replace("score", "p(a)|b;c")).graph.features[0].name == "p(a)|b;c"


def test_a_tsv_need_not_quote_its_quotation_marks(load):
    nodes = 'title\tlabel\n"Good" flows\tp\nA 5" disk\tq\n'
    assert load(files={"nodes.tsv": nodes}, text=("title",)).graph.titles == ["Good flows", 'A 5" disk']


@pytest.mark.parametrize("extension", ["parquet", "jsonl"])
def test_nested_values_and_ids_stored_as_floats(load, plain, tmp_path, extension):
    records = [
        {"id": 1e15, "vector": [0.5, -1.0], "about": {"age": 30}, "tags": ["red", "big"], "label": 1.0},
        {"id": 2.0, "vector": [1.5, 2.0], "about": {"age": 41}, "tags": ["red"], "label": 0.0},
        {"id": 3.0, "vector": [2.5, 3.0], "about": {"age": None}, "tags": [], "label": None},
    ]
    if extension == "parquet":
        pd.DataFrame(records).to_parquet(tmp_path / "nodes.parquet")
    else:
        (tmp_path / "nodes.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert plain(load(text=("tags",)).graph) == {
        "ids": ["1000000000000000", "2", "3"],
        "edges": [],
        "labels": ["1", "0", None],
        "features": {
            "vector_0": ("continuous", [0.5, 1.5, 2.5]),
            "vector_1": ("integer", [-1, 2, 3]),
            "about.age": ("count", [30, 41, 30]),
            "big": ("binary", [1, 0, 0]),
            "red": ("binary", [1, 1, 0]),
        },
    }


def test_graphml_is_checked_as_tables_are(load):
    def graphml(*ids):
        nodes = (f'<node id="{id}"><data key="l">{id}</data><data key="x">2</data></node>' for id in ids)
        return {
            "g.graphml": '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
            '<key id="l" for="node" attr.name="label" attr.type="string"/>'
            '<key id="x" for="node" attr.name="x" attr.type="int"/>'
            f'<graph edgedefault="undirected">{"".join(nodes)}'
            '<edge source="a" target="b"/><edge source="a" target="gone"/></graph></graphml>'
        }

    loaded = load(files=graphml("a", "b"))
    assert loaded.graph.ids == ["a", "b"]
    assert "1 link to an unknown node" in loaded.warnings[0]
    with pytest.raises(InvalidDataError, match="node 3 has the duplicate id 'a'"):
        load(files=graphml("a", "b", "a"))


def test_linqs(load, plain):
    files = {
        "web.content": "31\t0\t1\t0\tB\n007\t1\t0\t0\tA\n5\t0\t0\t1\tA\n",
        "web.cites": "31\t007\n5\t99\n",
    }
    graph = load(files=files).graph
    assert plain(graph) == {
        "ids": ["31", "007", "5"],
        "edges": [[0, 1]],
        "labels": ["B", "A", "A"],
        "features": {"f0": ("binary", [0, 1, 0]), "f1": ("binary", [1, 0, 0]), "f2": ("binary", [0, 0, 1])},
    }
    assert all(feature.word for feature in graph.features)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(load, plain, encoding):
    with pytest.raises(InvalidDataError, match=r"nodes\.csv is not utf-8 text.*--encoding"):
        load(NODES.encode(encoding), EDGES.encode(encoding))
    assert plain(load(encoding=encoding).graph) == GRAPH


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("", "is empty"),
        ("id,label\n", "no rows"),
        (NODES + "x,1,2,true,NA,accept,more\n", "line 6 has 7 fields"),
        (NODES.replace("-2.25", '"-2.25'), "line 3: a quotation mark"),
        ('id,x,label\na,"1,p\nb,"2" ,q\n', "line 2: a quotation mark"),
        ("id,x,label\n1,0,5,p\n2,1,5,q\n", "line 2 has 4 fields"),
        (NODES.replace("visits", "score"), "2 columns called 'score'"),
    ],
)
def test_a_malformed_table_names_the_fault(load, nodes, message):
    with pytest.raises(InvalidDataError, match=message):
        load(nodes)


def test_lines_are_counted_as_an_editor_counts_them(load):
    nodes = 'Report\n\nid,note,x,label\na,"two\n# lines",1,p\n\nb,,inf,q\n'
    with pytest.raises(InvalidDataError, match="line 7: 'x' is infinite"):
        load(nodes)


def test_rows_that_are_left_out_or_filled_are_reported(load):
    loaded = load("Report\n" + NODES + "# b,1,1,true,NA,accept\nshort,1.5\nPage 1\n")
    assert loaded.graph.ids == [*GRAPH["ids"], "short"]
    assert loaded.warnings[:4] == [
        "nodes.csv: 1 line above the table, left out, such as 'Report'.",
        "nodes.csv: 1 line with a comment sign in front, left out, such as line 7.",
        "nodes.csv: 1 line with too few fields, filled up with missing values, such as line 8.",
        "nodes.csv: 1 line with a single field, left out, such as line 9.",
    ]


@pytest.mark.parametrize("name", ["score\n(points)", "score; raw", "score|raw", "score,\nraw"])
def test_a_quoted_name_or_a_mark_in_a_cell_does_not_change_the_delimiter(load, name):
    quoted = f'"{name}"' if "\n" in name else name
    nodes = "Report\n" + NODES.replace("score", quoted).replace("Zürich", "Zürich; a|b")
    graph = load(nodes, EDGES).graph
    assert (graph.features[0].name, graph.features[3].categories) == (name, ("NA", "Zürich; a|b"))
    assert graph.ids == GRAPH["ids"]


@pytest.mark.parametrize(("mark", "flag"), [(":", ":"), ("~", "~"), ("\t", "tab"), ("\t", "\\t")])
def test_the_delimiter_may_be_named(load, plain, mark, flag):
    assert plain(load(NODES.replace(",", mark), EDGES, delimiter=flag).graph) == GRAPH
    with pytest.raises(InvalidDataError, match="--delimiter takes one"):
        load(delimiter="::")
