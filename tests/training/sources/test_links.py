import pytest

from counterflow.errors import InvalidDataError

NODES = "id,x,label\n838,1,p\n7,5,q\n007,2,p\n#tag,9,q\n"
NO_IDS = "x,label\n1,p\n5,q\n2,p\n"


@pytest.mark.parametrize(
    "edges",
    [
        "838,7\n007,#tag\n",
        "7,838\n#tag,007\n",
        "# Directed graph, from a to b\n# FromNodeId\tToNodeId\n838\t7\n007\t#tag\n",
        "% sym unweighted\n838 7 1 1400000000\n007 #tag 1 1400000001\n",
        "838 7 {'weight': 3, 'kind': 'a'}\n007 #tag {}\n",
        "838 7  # the first\n007 #tag\n",
        "8.38e+02 7.000000000000000000e+00\n007 #tag\n",
        "838;7;0,5\n007;#tag;1,5\n",
        "838,0;7,0\n007;#tag\n",
        "838\tcites\t7\n007\tcites\t#tag\n",
        '"V1" "V2"\n"1" 838 7\n"2" "007" "#tag"\n',
        "left,right\n838,7\n007,#tag\n",
        "when,left,right\n2020,838,7\n2021,007,#tag\n",
        "node_id\tnode_id\n838\t7\n007\t#tag\n",
        "Export, spring\n838,7,1\n007,#tag,3\n",
        ",0,1\n0,838,7\n1,007,#tag\n",
        "Weight,Target,Type,Source\n7,838,Undirected,7\n7,007,Undirected,#tag\n",
    ],
)
def test_edge_lists(load, edges):
    assert load(NODES, edges).graph.edges.T.tolist() == [[0, 1], [2, 3]]


def test_what_is_left_out_is_counted_with_an_example(load):
    loaded = load(NODES, "source,target,weight\n838,7,0.5\n7,838,1\n7,7,1\n07,838,1\n838,,1\n7,838,1\n")
    assert loaded.graph.edges.T.tolist() == [[0, 1]]
    assert loaded.warnings[:4] == [
        "Links have no weight or direction here, so edges.csv has unused columns: 'weight' "
        "(6 values in 'weight', such as '0.5' in line 2).",
        "2 links to an unknown node left out, such as '07' – '838' (edges.csv, line 5).",
        "1 self-loop left out, such as '7' – '7' (edges.csv, line 4).",
        "1 duplicate link left out, such as '7' – '838' (edges.csv, line 7).",
    ]


def test_ends_that_cannot_be_told_must_be_named(load):
    with pytest.raises(InvalidDataError, match=r"'a', 'b', 'c'.*--edge-source"):
        load(NODES, "a,b,c\n838,7,007\n")
    assert load(edge_source="a", edge_target="C").graph.edges.T.tolist() == [[0, 2]]
    assert load(NODES, "838,7,007\n", edge_source="2", edge_target="3").graph.edges.T.tolist() == [[1, 2]]


def test_links_may_be_json_pairs(load):
    assert load(NODES, files={"edges.json": '[[838, "007"]]'}).graph.edges.T.tolist() == [[0, 2]]


def test_a_matrix_is_not_taken_for_a_list_of_links(load):
    with pytest.raises(InvalidDataError, match="one link a row"):
        load(NO_IDS, ("0,1," * 10 + "\n") * 4)


@pytest.mark.parametrize("ids", [("100000.0", "7.0"), ("1e+05", "7")])
def test_ids_written_as_floats_are_found(load, ids):
    graph = load("id,x,label\n{},1,p\n{},5,q\n".format(*ids), "100000 7\n").graph
    assert (tuple(graph.ids), graph.edges.T.tolist()) == (ids, [[0, 1]])


@pytest.mark.parametrize(
    ("nodes", "edges"),
    [
        (4, "0,1,1,0\n1,0,0,1\n" * 2),
        (12, "".join(f"{row},{11 - row},{row // 2 * 2}\n" for row in range(12))),
        (12, "".join(f"{11 - row},{row},{(row + 3) % 12}\n" for row in range(12))),
    ],
    ids=["a small matrix", "row numbers in front", "nearest neighbours"],
)
def test_numbers_that_may_not_be_ends_are_not_guessed(load, nodes, edges):
    with pytest.raises(InvalidDataError, match="--edge-source"):
        load("x,label\n" + "1,p\n5,q\n" * (nodes // 2), edges)


def test_pandas_numbered_header_is_pointed_out(load):
    assert "--edge-source 0 --edge-target 1" in load(NO_IDS, "0,1\n0,2\n").warnings[0]
    assert load(edge_source="0", edge_target="1").graph.edges.T.tolist() == [[0, 2]]


@pytest.mark.parametrize("edges", ["0 1\n7 8\n8 9\n", "1 2\n2 3\n3 9\n"])
def test_links_that_fit_the_ids_badly_get_a_hint(load, edges):
    assert "name it with --id" in load("id,x,label\n0,1,p\n1,5,q\n2,2,p\n", edges).warnings[1]


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        ("id,x,label\n0,1,p\n1,5,q\n2,2,p\n", "1 2\n2 3\n", "seems to count from 1"),
        ("x,label\n0.5,p\n5,q\n2,p\n", "1 2\n", "from 0 or from 1. Add a column of ids"),
    ],
)
def test_links_that_may_be_off_by_one_are_refused(load, nodes, edges, message):
    with pytest.raises(InvalidDataError, match=message):
        load(nodes, edges)


def test_links_that_all_miss_are_an_error(load):
    with pytest.raises(InvalidDataError, match=r"No link joins two known nodes.*--id"):
        load(NODES, "source,target\na,b\n")


@pytest.mark.parametrize(("edges", "ids"), [("0 1\n1 2\n", ["0", "1", "2"]), ("1 2\n2 3\n", ["1", "2", "3"])])
def test_row_numbers_are_the_ids(load, edges, ids):
    loaded = load(NO_IDS, edges)
    assert (loaded.graph.ids, loaded.graph.edges.T.tolist()) == (ids, [[0, 1], [1, 2]])
    assert any("numbered from 1" in warning for warning in loaded.warnings) == (ids[0] == "1")


@pytest.mark.parametrize("column", ["handle", "user_id", ""])
def test_the_column_that_links_refer_to_is_the_id(load, column):
    nodes = f"{column},x,label\n2,1,p\n0,5,q\n1,8,p\n"
    graph = load(nodes, "from,to\n2,0\n").graph
    assert (graph.ids, graph.edges.T.tolist()) == (["2", "0", "1"], [[0, 1]])


@pytest.mark.parametrize("edges", [None, "source,target\n", "left,right\n", "source,target\n7,7\n"])
def test_a_graph_may_have_no_links(load, edges):
    loaded = load(NODES, edges)
    assert loaded.graph.edges.shape == (2, 0)
    assert any("no links" in warning for warning in loaded.warnings)
