"""Links as the source lists them, what training says that it drops, and reading without classes."""

import json

import numpy as np
import pytest
from scipy import io, sparse

from counterflow.errors import InvalidDataError
from counterflow.support.tables.table import Table, as_text
from training.sources import SourceOptions, load_source
from training.sources.links import links_among
from training.sources.schema import Schema

NODES = "id,x,label\n" + "".join(f"{node},{node * node}.5,{'pq'[node % 2]}\n" for node in range(6))
# Out of order, with a pair both ways, a repeat and a self-loop.
LINKS = [(2, 0, 0.5), (0, 1, 2.0), (3, 3, 4.0), (1, 0, -1.0), (2, 0, 3.0)]
ONCE = [(2, 0, 0.5), (0, 1, 2.0), (3, 3, 4.0)]


def lines(template, links):
    return "".join(template % link for link in links)


def graph_file(name, links, directed):
    kind = "directed" if directed else "undirected"
    if name == "g.graphml":
        return (
            '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">'
            f'<key id="w" for="edge" attr.name="weight" attr.type="double"/><graph edgedefault="{kind}">'
            + lines('<node id="%d"/>', range(6))
            + lines('<edge source="%d" target="%d"><data key="w">%s</data></edge>', links)
            + "</graph></graphml>"
        )
    if name == "g.gexf":
        nodes = lines('<node id="%d"/>', range(6))
        edges = lines('<edge source="%d" target="%d" weight="%s"/>', links)
        return (
            f'<gexf xmlns="http://gexf.net/1.3"><graph defaultedgetype="{kind}"><nodes>{nodes}</nodes>'
            f"<edges>{edges}</edges></graph></gexf>"
        )
    if name == "g.gml":
        nodes, edges = (
            lines("node [ id %d ]\n", range(6)),
            lines("edge [ source %d target %d weight %s ]\n", links),
        )
        return f"graph [ directed {directed:d}\n{nodes}{edges}]"
    if name == "g.net":
        rows = lines("%d %d %s\n", [(u + 1, v + 1, weight) for u, v, weight in links])
        return "*Vertices 6\n*Arcs\n" + "*Edges\n" * (not directed) + rows
    records = [dict(zip(("source", "target", "weight"), link, strict=True)) for link in links]
    return json.dumps({"directed": directed, "nodes": [{"id": n} for n in range(6)], "links": records})


def triples(listed):
    return list(zip(*listed.pairs.tolist(), listed.weights.tolist(), strict=True))


def about_links(loaded):
    return [warning for warning in loaded.warnings if "link" in warning.lower() or "loop" in warning]


def test_a_table_is_listed_in_its_order_with_its_values(load):
    rows = "2;0;0,5;7;a\n0;9;;;b\n0;1;2;8;c\n3;3;4;9;d\n1;0;-1;1.000,5;e\n2;0;3;0;f\n"
    options = {"keep_columns": True, "edge_weight": "amount", "edge_attributes": ("age", "Amount")}
    loaded = load(NODES, f"payer;payee;Amount;age;note\n{rows}", **options)
    listed = loaded.graph.listed
    assert triples(listed) == LINKS
    assert listed.attributes.T.tolist() == [[7, 8, 9, 1000.5, 0], listed.weights.tolist()]
    assert (listed.weight_name, listed.attribute_names, listed.exact) == ("Amount", ("age", "Amount"), False)
    assert loaded.graph.edges.T.tolist() == [[0, 1], [0, 2]]
    unused, unknown = loaded.warnings
    assert unused.startswith("edges.csv has unused columns: 'note' (")
    assert unknown.startswith("1 link to an unknown node left out")
    assert load().graph.listed is None


@pytest.mark.parametrize(
    ("edges", "options"),
    [("2 0 5\n2 1 5\n0 2 1\n", {"edge_weight": "3"}), ("from,to,w\n2,0|1,5\n0,2,1\n", {"edge_weight": "w"})],
)
def test_each_link_gets_the_weight_of_its_row(load, edges, options):
    listed = load(NODES, edges, keep_columns=True, **options).graph.listed
    assert triples(listed) == [(2, 0, 5), (2, 1, 5), (0, 2, 1)]


def test_lists_of_neighbours_are_listed(load):
    nodes = "id,x,label,cites\na,1,p,c|b\nb,2,q,\nc,4,p,a\n"
    listed = load(nodes, files={"e.adjlist": "b c a\n"}, links=("cites",), keep_columns=True).graph.listed
    assert listed.pairs.T.tolist() == [[1, 2], [1, 0], [0, 2], [0, 1], [2, 0]]
    assert (listed.weights, listed.attributes, listed.exact) == (None, None, False)


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ("source,target,wait\n0,1,1\n", "edges.csv has no column 'weight' for --edge-weight"),
        ("source,target,weight\n0,1,1\n1,2,\n", "edges.csv, line 3: '' in column 'weight' is not a finite"),
        ("source,target,weight\n0,1,high\n", "edges.csv, line 2: 'high' in column 'weight' is not a finite"),
        (None, "no links for --edge-weight"),
    ],
)
def test_a_weight_that_is_not_there_is_an_error(load, edges, message):
    with pytest.raises(InvalidDataError, match=message):
        load(NODES, edges, keep_columns=True, edge_weight="weight")


@pytest.mark.parametrize("name", ["g.graphml", "g.gexf", "g.gml", "g.net", "g.json"])
def test_a_graph_file_says_its_direction(load, tmp_path, name):
    def read(links, directed, **options):
        (tmp_path / "nodes.csv").write_text(NODES)
        (tmp_path / name).write_text(graph_file(name, links, directed))
        return load_source(tmp_path / "nodes.csv", SourceOptions(edges=tmp_path / name, **options))

    options = {"keep_columns": True, "edge_weight": "weight"}
    directed, undirected = (read(*case, **options).graph.listed for case in ((LINKS, True), (ONCE, False)))
    assert triples(directed) == LINKS
    assert sorted(triples(undirected)) == [(0, 1, 2), (0, 2, 0.5), (1, 0, 2), (2, 0, 0.5), (3, 3, 4)]
    assert (directed.exact, undirected.exact) == (True, True)
    weights, one_way = about_links(read(sorted(ONCE[:2]), True))
    assert "unused columns: 'weight'" in weights
    assert one_way.startswith(f"{name} has 2 one-way links, of 2.")
    assert about_links(read(sorted(ONCE[:2]), False)) == [weights]


def test_pajek_may_mix_arcs_and_edges(load):
    files = {"g.net": "*Vertices 6\n*Arcs\n3 1 2\n*Edges\n1 2\n"}
    listed = load(files=files, keep_columns=True, edge_weight="weight", read_classes=False).graph.listed
    assert triples(listed) == [(2, 0, 2), (0, 1, 1), (1, 0, 1)]


def test_a_matrix_gives_its_entries(load, tmp_path):
    matrix = sparse.coo_array(([2.0, 0.5, 4.0], ([0, 2, 3], [1, 0, 3])), shape=(6, 6))
    io.mmwrite(tmp_path / "adjacency.mtx", matrix)
    listed = load(NODES, keep_columns=True, edge_weight="any").graph.listed
    assert (triples(listed), listed.exact) == (sorted(ONCE), True)
    weights, _, one_way = about_links(load())
    assert weights == "Links have no weight here, so those in adjacency.mtx are not used."
    assert one_way.startswith("adjacency.mtx has 2 one-way links, of 2.")

    io.mmwrite(tmp_path / "adjacency.mtx", (matrix + matrix.T).sign(), symmetry="symmetric")
    pairs = load(keep_columns=True).graph.listed.pairs.T.tolist()
    assert sorted(pairs) == [[0, 1], [0, 2], [1, 0], [2, 0], [3, 3]]
    assert [warning[:11] for warning in about_links(load())] == ["1 self-loop"]


@pytest.mark.parametrize("rows", [True, False])
def test_an_edge_index_is_exact_and_a_list_of_pairs_is_not(load, tmp_path, rows):
    pairs = np.array([[2, 0, 4], [0, 1, 5]])
    np.save(tmp_path / "edge_index.npy", pairs if rows else pairs.T)
    listed = load(NODES, keep_columns=True).graph.listed
    assert (listed.pairs.tolist(), listed.exact) == (pairs.tolist(), rows)
    assert len(about_links(load())) == rows


def test_a_benchmark_file_is_listed(load, tmp_path):
    adjacency = {"adj_data": [2, 3], "adj_indices": [2, 0], "adj_indptr": [0, 1, 2, 2], "adj_shape": [3, 3]}
    np.savez(tmp_path / "g.npz", **adjacency, attr_matrix=np.eye(3), labels=[0, 1, 0])
    listed = load(keep_columns=True, edge_weight="w").graph.listed
    assert (triples(listed), listed.exact) == ([(0, 2, 2), (1, 0, 3)], False)
    assert about_links(load())[1].startswith("g.npz has 2 one-way links, of 2.")


def test_a_table_is_warned_of_only_if_it_mixes_directions(load):
    assert about_links(load(NODES, "0,2\n1,2\n")) == about_links(load(NODES, "0,2\n2,0\n")) == []
    assert about_links(load(NODES, "0,2\n2,0\n1,2\n")) == [
        "edges.csv has 1 one-way link, of 2. The trained models treat each as going both ways. Bring a "
        "model that needs direction with `adopt --directed` or `NodeModel.from_pyg`."
    ]


def test_stored_options_are_read_again_with_or_without_the_fields_for_adopt(load):
    options = {"keep_columns": True, "edge_attributes": ("w",), "read_classes": False}
    graph = load(NODES, "source,target,w\n0,1,2\n", **options).graph
    graph.reading["options"] = json.loads(json.dumps(graph.reading["options"]))
    stored = Schema(graph, {}).options
    assert stored == SourceOptions(**options)
    # A file of links to remove has no values.
    removed = Table.of("gone.csv", {"source": ["1"], "target": ["0"]})
    assert links_among(as_text(graph.ids), removed, None, stored, []).tolist() == [[0], [1]]
    graph.reading["options"] = {"keep_columns": True}
    assert Schema(graph, {}).options == SourceOptions(keep_columns=True)


@pytest.mark.parametrize(
    ("header", "label", "features"),
    [("a,b,target", None, "ab"), ("a,label,b", None, "ab"), ("a,b,c", "c, A", "b"), ("a,b,c", None, "abc")],
)
def test_labels_may_be_kept_out_and_left_unread(load, header, label, features):
    rows = "".join(f"{n},{n}.5,{n * n}.25,-{n}.75,{'test' if n % 3 else 'train'}\n" for n in range(12))
    graph = load(f"id,{header},split\n{rows}", label=label, read_classes=False, keep_columns=True).graph
    assert [feature.name for feature in graph.features] == [*features]
    assert (graph.classes, graph.labels.tolist(), graph.split.tolist()) == ((), [-1] * 12, [1, 3, 3] * 4)


def test_an_array_of_several_labels_is_left_unread(load, tmp_path):
    np.save(tmp_path / "x.npy", np.eye(4))
    np.save(tmp_path / "y.npy", np.ones((4, 3)))
    graph = load(read_classes=False, keep_columns=True).graph
    assert (graph.x.shape, graph.classes) == ((4, 4), ())


def test_real_graphs_without_classes_or_features(data_dir):
    options = SourceOptions(keep_columns=True, read_classes=False)
    counties = load_source(data_dir / "tasks/us_counties", options).graph
    assert (counties.x.shape, counties.classes, counties.listed.pairs.shape) == ((3111, 6), (), (2, 9228))
    options = SourceOptions(keep_columns=True, edge_attributes=("rating",))
    traders = load_source(data_dir / "tasks/bitcoin_otc", options).graph
    assert (traders.features, traders.x.shape) == ((), (5881, 0))
    assert (traders.listed.attributes.shape, (traders.listed.attributes < 0).sum()) == ((35592, 1), 3563)
