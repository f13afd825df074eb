"""One small graph, as the tools of graphs write it."""

import gzip
import json

import networkx as nx
import numpy as np
import pytest
from scipy import io, sparse

from counterflow.errors import InvalidDataError
from training.sources import SourceOptions, load_source

IDS = ["oak", "elm", "ivy", "fir", "yew"]
AGES = [31, 8, 52, 8, 19]
CLASSES = [*"pqpqp"]
LINKS = [[0, 1], [0, 2], [0, 3], [1, 2], [2, 3]]


def node_table(ids=IDS):
    return "id,age,class\n" + "".join(map("{},{},{}\n".format, ids, AGES, CLASSES))


def expected(ids=IDS):
    return {"ids": [*map(str, ids)], "edges": LINKS, "labels": CLASSES, "features": {"age": ("count", AGES)}}


def network(ids=IDS):
    graph = nx.Graph()
    graph.add_nodes_from((i, {"age": str(a), "class": c}) for i, a, c in zip(ids, AGES, CLASSES, strict=True))
    graph.add_edges_from((ids[u], ids[v]) for u, v in LINKS)
    return graph


def as_json(convert):
    return lambda graph, path: path.write_text(json.dumps(convert(graph), indent=1))


WRITERS = {
    "g.gml": nx.write_gml,
    "g.net": nx.write_pajek,
    "g.graphml": nx.write_graphml,
    "g.gexf": nx.write_gexf,
    "g.cyjs": as_json(nx.cytoscape_data),
    "cytoscape.json": as_json(nx.cytoscape_data),
    "g.json": as_json(lambda graph: nx.node_link_data(graph, edges="edges")),
    "d3.json": as_json(lambda graph: nx.node_link_data(graph, edges="links")),
}


@pytest.fixture
def linked(tmp_path, plain):
    def run(name, ids=IDS, **options):
        (tmp_path / "people.csv").write_text(node_table(ids))
        return plain(
            load_source(tmp_path / "people.csv", SourceOptions(edges=tmp_path / name, **options)).graph
        )

    return run


@pytest.mark.parametrize("name", WRITERS)
def test_a_graph_file_is_a_source(load, plain, tmp_path, name):
    WRITERS[name](network(), tmp_path / name)
    assert plain(load(source=name).graph) == plain(load().graph) == expected()


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("ids", [IDS, [3, 1, 2, 5, 4], [4, 0, 1, 3, 2], [70, 20, 10, 90, 50]])
def test_as_edges_its_nodes_match_by_label(linked, tmp_path, name, ids):
    graph = nx.Graph()
    graph.add_nodes_from(sorted(ids))
    graph.add_edges_from(network(ids).edges)
    WRITERS[name](graph, tmp_path / name)
    assert linked(name, ids) == expected(ids)


@pytest.mark.parametrize("ids", [IDS, range(5), range(1, 6), [70, 2, 1, 90, 3]])
@pytest.mark.parametrize(
    "name", ["a.mtx", "a.npz", "a.npy", "i.npy", "t.npy", "i.csv", "i.json", "a.net", "a.gml"]
)
def test_else_they_match_by_number(linked, tmp_path, name, ids):
    path, pairs = tmp_path / name, np.array(LINKS).T
    matrix = nx.to_scipy_sparse_array(network())
    {
        "a.mtx": lambda: io.mmwrite(path, matrix, symmetry="symmetric"),
        "a.npz": lambda: sparse.save_npz(path, matrix),
        "a.npy": lambda: np.save(path, matrix.toarray()),
        "i.npy": lambda: np.save(path, pairs),
        "t.npy": lambda: np.save(path, pairs.T),
        "i.csv": lambda: np.savetxt(path, pairs, delimiter=","),
        "i.json": lambda: path.write_text(json.dumps(pairs.tolist())),
        "a.net": lambda: path.write_text(
            "*Vertices 5\n*Arcs\n" + "".join(f"{u + 1} {v + 1}\n" for u, v in LINKS)
        ),
        "a.gml": lambda: path.write_text(
            "graph [\n"
            + "".join(f"node [ id {n} ]\n" for n in range(5))
            + "".join(f"edge [ source {u} target {v} ]\n" for u, v in LINKS * 2)
            + "]"
        ),
    }[name]()
    assert linked(name, ids) == expected(ids)


def test_a_long_edge_index_may_have_pandas_numbers(load):
    pairs = [range(150), range(1, 151)]
    index = "".join(
        f"{name},{','.join(map(str, row))}\n"
        for name, row in zip(["", 0, 1], [pairs[0], *pairs], strict=True)
    )
    graph = load("x,label\n" + "1,p\n5,q\n" * 76, files={"edge_index.csv": index}).graph
    assert graph.edges.tolist() == [*map(list, pairs)]


@pytest.mark.parametrize("ids", [IDS, range(5)])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("e.txt", "{0} {1} {2} {3}\n{1} {2}\n{2} {3}\n{4}\n"),
        ("e.txt", "{4}\n{1} {2}\n{0} {1} {2} {3}\n{2} {3}\n"),
        ("e.csv", "node,neighbours\n{1},{2}\n{0},{1},{2},{3}\n{2},{3}\n"),
        ("e.csv", "{0},{1},{2},{3}\n{1},{2},,\n{2},{3},,\n{4},,,\n"),
        ("e.tsv", "{0}\t{1},{2},{3}\n{1}\t{2}\n{2}\t{3}\n"),
        ("e.txt", "{0}: {1} {2} {3}\n{1}: {2}\n{2}: {3}\n{4}:\n"),
        ("e.adjlist", "#python\n# GMT\n{0} {1} {2}\n{2} {1} {3}\n{3} {0} {2}\n"),
        ("e.sif", "{4}\n{0} pp {1} {2}\n{0} pd {3}\n{2} pp {1} {3}\n"),
        ("e.txt", "{0}\tbinds to\t{1}\t{2}\t{3}\n{2}\tpp\t{1}\t{3}\n"),
    ],
)
def test_a_line_may_hold_more_ends_than_two(linked, tmp_path, ids, name, text):
    (tmp_path / name).write_text(text.format(*ids))
    assert linked(name, ids) == expected(ids)


def test_a_third_number_is_a_weight_unless_the_rest_are_named_as_ends(linked, tmp_path):
    (tmp_path / "e.txt").write_text("0 1 2\n2 1 3\n3 0 2\n")
    assert linked("e.txt", range(5))["edges"] == [[0, 1], [0, 3], [1, 2]]
    assert linked("e.txt", range(5), edge_target="rest") == expected(range(5))


def test_a_hub_keeps_all_its_neighbours(load):
    edges = " ".join(map(str, range(150))) + "\n1 2\n"
    assert load("x,label\n" + "1,p\n5,q\n" * 75, edges).graph.edges.shape[1] == 150


def test_graphml_ids_may_come_from_an_attribute(load, plain, tmp_path):
    graph = network(range(5))
    nx.set_node_attributes(graph, dict(enumerate(IDS)), "handle")
    nx.set_node_attributes(graph, {node: str(4 - node) for node in graph}, "id")
    nx.write_graphml(graph, tmp_path / "g.graphml")
    assert plain(load(id="handle").graph) == expected()
    assert plain(load(id="id").graph) == expected([4, 3, 2, 1, 0])
    assert plain(load().graph) == expected(range(5))
    assert "'id' is dropped. --id id" in load().warnings[0]


def test_cytoscapes_own_json_and_d3s_positions(load, plain):
    data = [{"name": i, "age": a, "class": c} for i, a, c in zip(IDS, AGES, CLASSES, strict=True)]
    nodes = [{"data": d | {"id": f"6{n}", "SUID": 60 + n, "selected": False}} for n, d in enumerate(data)]
    edges = [{"data": {"source": f"6{u}", "target": f"6{v}"}} for u, v in LINKS]
    files = {
        "a.cyjs": json.dumps({"elements": {"nodes": nodes, "edges": edges}}),
        "b.json": json.dumps({"nodes": data, "links": [{"source": u, "target": v} for u, v in LINKS]}),
    }
    assert plain(load(files=files, source="a.cyjs", id="name").graph) == expected()
    assert plain(load(source="b.json").graph) == expected()


def rows(template, *columns):
    return "".join(template.format(*row) + "\n" for row in zip(*columns, strict=True))


NAMED_LINKS = [[IDS[end] for end in ends] for ends in zip(*LINKS, strict=True)]


def test_neo4j_typed_headers(load, plain):
    files = {
        "nodes.csv": "treeId:ID(Tree-ID),age:int,note:IGNORE,:LABEL\n"
        + rows("{},{},7,{}", IDS, AGES, CLASSES),
        "relationships.csv": ":START_ID(Tree-ID),since:int,:END_ID(Tree-ID),:TYPE\n"
        + rows("{},1,{},NEAR", *NAMED_LINKS),
    }
    assert plain(load(files=files).graph) == plain(load(id="treeId").graph) == expected()
    with pytest.raises(InvalidDataError, match="id spaces"):
        load(files={"relationships.csv": ":START_ID(Tree-ID),:END_ID(Park)\noak,elm\n"})


@pytest.mark.parametrize("source", [".", "nodes_header.csv", "nodes_1.csv"])
def test_neo4j_headers_in_files_of_their_own(load, plain, source):
    files = {
        "nodes_header.csv": ":ID,age:long,class:string",
        "nodes_0.csv": rows("{},{},{}", IDS[:2], AGES[:2], CLASSES[:2]),
        "nodes_1.csv": rows("{},{},{}", IDS[2:], AGES[2:], CLASSES[2:]),
        "relationships_NEAR_header.csv": ":START_ID,:END_ID\n",
        "relationships_NEAR_0.csv": rows("{},{}", *NAMED_LINKS),
    }
    assert plain(load(files=files, source=source).graph) == expected()


def test_apocs_single_file(load, plain):
    text = '"_id","_labels","age","class","name","_start","_end","_type","since"\n'
    text += rows('"{}",":Tree","{}","{}","{}",,,,', range(5), AGES, CLASSES, IDS)
    text += rows(',,,,,"{}","{}","NEAR","2020"', *zip(*LINKS, strict=True))
    assert plain(load(files={"all.csv": text}).graph) == expected(range(5))
    assert plain(load(id="name").graph) == expected()


@pytest.mark.parametrize("source", [".", "raw"])
def test_ogbs_raw_folder(load, tmp_path, source):
    (tmp_path / "raw").mkdir()
    texts = {
        "node-label": "0\n1\n0\n1\n0\n",
        "node-feat": rows("{},{}", [0, 1, 1, 0, 0], AGES),
        "node_year": "2019\n" * 5,
        "edge": rows("{},{}", *zip(*LINKS, strict=True)),
        "edge-feat": "0.5\n" * 5,
        "num-node-list": "5\n",
        "num-edge-list": "5\n",
    }
    files = {f"raw/{name}.csv.gz": gzip.compress(text.encode()) for name, text in texts.items()}
    graph = load(files=files, source=source).graph
    assert (graph.edges.T.tolist(), graph.labels.tolist()) == (LINKS, [0, 1, 0, 1, 0])
    assert graph.x.T.tolist() == [[0, 1, 1, 0, 0], AGES]
    assert "split folder" not in " ".join(load(source=source).warnings)
    (tmp_path / "split").mkdir()
    assert "split folder is not read" in " ".join(load(source=source).warnings)


def test_a_tu_folder_counts_from_one(load):
    files = {
        "D_A.txt": "".join(f"{u + 1}, {v + 1}\n" for u, v in LINKS),
        "D_graph_indicator.txt": "1\n" * 5,
        "D_graph_labels.txt": "1\n",
        "D_node_labels.txt": rows("{}", [0, 1, 0, 1, 0]),
        "D_node_attributes.txt": rows("{}, 0.5", AGES),
    }
    graph = load(files=files).graph
    assert (graph.edges.T.tolist(), graph.x[:, 0].tolist()) == (LINKS, AGES)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {
                "net node.csv": "SUID,age,class,name,shared name\n1,3,p,a,a\n2,5,q,b,b\n",
                "net edge.csv": "SUID,interaction,name,shared name\n3,pp,a (pp) b,a (pp) b\n",
            },
            r"Cytoscape's edge table.*\.cyjs",
        ),
        (
            {
                "g.graphml": '<graphml xmlns="http://graphml.graphdrawing.org/xmlns"><graph><node id="a"/>'
                '<edge source="a" target="a"><data key="kind">x</data></edge></graph></graphml>'
            },
            "uses the key 'kind' without declaring it. Add a <key>",
        ),
        ({"g.net": '*Vertices 2\n1 "a"\n2 "b"\n*Edgeslist\n1 2\n'}, r"\*Edges or \*Arcs"),
        ({"g.net": '*Vertices 2\n1 "a"\n2 "a"\n*Edges\n1 2\n'}, "several vertices one label"),
        ({"g.json": '{"nodes": [{"id": 1}, {"id": 1}], "links": []}'}, "duplicate id '1'"),
        ({"D_A.txt": "1, 2\n", "D_graph_indicator.txt": "1\n1\n"}, "TU data set without classes of nodes"),
        ({"g.json": '{"nodes": [], "links": []}'}, "no nodes"),
        ({"g.gml": "graph [ node ["}, "g.gml cannot be read"),
        (
            {"nodes.csv": node_table(), "edges.mtx": "%%MatrixMarket matrix array real general\n1 2\n1\n1\n"},
            "square",
        ),
    ],
)
def test_a_refusal_names_the_layout_and_the_way_out(load, files, message):
    with pytest.raises(InvalidDataError, match=message):
        load(files=files)


@pytest.mark.parametrize("arrays", [{"arr_0": {"A": 1}}, {"adj": sparse.eye(2), "labels": [0, 1]}])
def test_an_npz_of_pickled_objects_says_so(load, tmp_path, arrays):
    np.savez(tmp_path / "g.npz", **arrays)
    with pytest.raises(InvalidDataError, match=r"g\.npz is pickled"):
        load()
