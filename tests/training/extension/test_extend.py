import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch

from counterflow.errors import InvalidDataError, StoreError, UnknownNodeError
from counterflow.graph import Split
from counterflow.graphs.matrices import dense, normalised_adjacency, to_torch
from counterflow.models.parts import BundleParts
from counterflow.node_model import NodeModel
from counterflow.queries import ClassifyQuery, CounterfactualQuery, Draft
from counterflow.store import Store
from tests.graphs import WORDS, publish, random_graph
from training.extension import extend
from training.pipeline import Recipe, train
from training.sources import SourceOptions, load_source

COLUMNS = "id,income,age,insured,housing,debt,score"
PERSON = {"income": 51_000.5, "age": 44, "insured": 1, "housing": "own", "debt": 0.5, "score": -0.25}
CELLS = ",".join(map(str, PERSON.values()))
READING = {"id": "ref", "label": "verdict", "text": ("about",), "ignore": ("clerk",), "encoding": "cp1252"}


@pytest.fixture(scope="module")
def people(once):
    """A model of a German export with text, and all of that export, of which it saw the first 80 rows."""

    def fill(root):
        rng, graph = np.random.default_rng(0), random_graph(nodes=100)
        words = np.array([*(word.name for word in WORDS), "clerk", "income"])
        table = pd.DataFrame(
            {
                "ref": [f"{node:03}é" for node in range(100)],
                "name": [f"Name {node}" for node in range(100)],
                "income": graph.x[:, 0],
                "member": np.where(graph.x[:, 2] > 0, "yes", "no"),
                "rich": 1 * (graph.x[:, 0] > 56_000),
                "poor": 1 * (graph.x[:, 0] <= 56_000),
                "home": np.array(["Miete", "Eigentum", "frei"])[graph.x[:, 3:6].argmax(1)],
                "about": [" ".join(rng.choice(words, 5)) for _ in range(100)],
                "clerk": rng.integers(5, size=100),
                "verdict": np.array(graph.classes)[graph.labels],
            }
        )
        links = pd.DataFrame(table.ref.to_numpy()[graph.edges.T], columns=["source", "target"])
        early = graph.edges.max(0) < 80
        for folder, nodes, edges in (
            ("old", table[:80], links[early]),
            ("new", table[80:], links[~early]),
            ("all", table, links),
        ):
            (root / folder).mkdir()
            for name, frame in (("nodes", nodes), ("edges", edges)):
                frame.to_csv(
                    root / folder / f"{name}.csv", sep=";", decimal=",", encoding="cp1252", index=False
                )
        publish(root / "store", load_source(root / "old", SourceOptions(**READING)).graph, "people")

    return once("people", fill)


@pytest.fixture
def store(node_store, people, tmp_path):
    for source in (node_store, people / "store", Path(__file__).parents[2] / "fixtures/store-1"):
        shutil.copytree(source, tmp_path / "store", dirs_exist_ok=True)
    return Store(tmp_path / "store")


@pytest.fixture
def grow(store, tmp_path):
    """`extend`, with each file given as its text."""

    def grow(reference, encoding_of_files="utf-8", **arguments):
        for name in arguments.keys() & {"nodes", "edges", "remove_nodes", "remove_edges"}:
            (tmp_path / f"{name}.csv").write_text(arguments[name], encoding_of_files)
            arguments[name] = tmp_path / f"{name}.csv"
        return extend(store, reference, device="cpu", progress=False, **arguments)

    return grow


def graph_of(store, reference):
    return BundleParts.load(store.open(reference)).graph


def links_of(graph):
    return {frozenset(graph.ids[end] for end in pair) for pair in graph.edges.T}


def assert_whole_graph(store, name):
    """The new version stores and serves what the old weights give on the whole new graph."""
    old, new = (BundleParts.stored(store.open(f"{name}@{version}")) for version in (1, 2))
    model, graph = NodeModel(store.open(name), "cpu"), new.graph
    matrices = old.scales.scaler.matrix(dense(graph.x)), normalised_adjacency(graph.edges, graph.num_nodes)
    for classifier, weights in old.classifiers.items():
        logits = weights(*(to_torch(matrix, torch.device("cpu")) for matrix in matrices))
        answers = model.answer([ClassifyQuery(node_id=node, classifier=classifier) for node in graph.ids])
        served = torch.tensor([list(answer.probabilities.values()) for answer in answers])
        torch.testing.assert_close(served, logits.softmax(1), atol=1e-4, rtol=0)
        torch.testing.assert_close(new.logits[classifier], logits, atol=1e-3, rtol=1e-3)
    return old, new


@pytest.mark.parametrize("name", ["table", "table-graph"])
def test_the_result_is_the_same_weights_on_the_whole_changed_graph(store, grow, name):
    before = graph_of(store, name)
    cut = sorted(next(link for link in sorted(links_of(before), key=sorted) if not link & {"7", "n5"}))
    result = grow(
        name,
        nodes=f"{COLUMNS},label\nx,{CELLS},c1\nn4,{CELLS},\ny,{CELLS},",
        edges="x,y\ny,n4\nn89,007\n7,x",
        remove_nodes="7\nn5",
        remove_edges=f"{cut[1]},{cut[0]}",
    )
    old, new = assert_whole_graph(store, name)
    after, kept = new.graph, [node for node, own in enumerate(before.ids) if own not in ("7", "n5")]
    assert after.ids == [*(before.ids[node] for node in kept), "x", "y"]
    staying = {link for link in links_of(before) if not link & {"7", "n5"}} - {frozenset(cut)}
    assert links_of(after) == staying | set(map(frozenset, [("x", "y"), ("y", "n4"), ("n89", "007")]))
    expected = np.vstack([before.x[kept], np.zeros((2, 8))])
    expected[[3, -2, -1]] = [51_000.5, 44, 1, 0, 1, 0, 0.5, -0.25]
    assert np.array_equal(after.x, expected)
    assert after.labels.tolist() == [*before.labels[kept], 1, -1]
    assert after.split.tolist() == [*before.split[kept], Split.ADDED, Split.UNUSED]
    assert (result.added_nodes, result.updated_nodes, result.removed_nodes, result.added_edges) == (
        2,
        1,
        2,
        3,
    )
    assert result.removed_edges == len(links_of(before)) - len(staying)
    assert (
        result.reclassified == (old.logits["flow"][kept].argmax(1) != new.logits["flow"][:-2].argmax(1)).sum()
    )
    assert "1 link to an unknown node" in result.warnings[0]
    assert NodeModel(store.open(name), "cpu").explain(CounterfactualQuery(node_id="x")).valid


def test_files_are_read_as_training_read_them(store, people):
    new = people / "new"
    result = extend(store, "people", nodes=new / "nodes.csv", edges=new / "edges.csv", progress=False)
    graph, whole = (
        assert_whole_graph(store, "people")[1].graph,
        load_source(people / "all", SourceOptions(**READING)).graph,
    )
    for part in ("ids", "titles", "texts", "features"):
        assert getattr(graph, part) == getattr(whole, part)
    for part in ("x", "edges", "labels"):
        assert np.array_equal(dense(getattr(graph, part)), dense(getattr(whole, part)))
    assert (result.warnings, result.labelled, result.unknown_word_share) == ([], 20, 0)


@pytest.mark.parametrize(
    ("name", "table", "draft"),
    [
        ("table", f"{COLUMNS}\nx,{CELLS}", {"features": PERSON}),
        ("table-graph", f"{COLUMNS}\nx,1e5,,,,NA,", {"features": {"income": 1e5}}),
        ("words", f"id,{','.join(w.name for w in WORDS)}\nx,1,0,1{',' * 10}", {"text": "alpha charlie"}),
        (
            "people",
            "REF;Income;member;rich;poor;home;about\nx;1.234,5;YES;1;;miete;Alpha, the income of Zürich",
            {"text": "alpha income", "features": {"income": 1234.5, "member": 1, "rich": 1, "home": "Miete"}},
        ),
    ],
)
def test_a_node_that_is_added_alone_gets_its_draft_s_probabilities(store, grow, name, table, draft):
    links = graph_of(store, name).ids[:3]
    grow(name, "cp1252", nodes=table, edges="source,target\n" + "\n".join(f"x,{link}" for link in links))
    before, after = (NodeModel(store.open(f"{name}@{version}"), "cpu") for version in (1, 2))
    for classifier in ("flow", "gcn"):
        expected = before.classify(ClassifyQuery(draft=Draft(**draft, links=links), classifier=classifier))
        added = after.classify(ClassifyQuery(node_id="x", classifier=classifier))
        assert added.probabilities == pytest.approx(expected.probabilities, abs=1e-5)


def test_an_update_needs_only_the_columns_that_change(store, grow):
    before = graph_of(store, "people")
    grow("people", nodes="ref,verdict,income\n000é,c2,\n001é,,7", encoding="utf-8")
    after, expected = graph_of(store, "people"), dense(before.x).copy()
    expected[1, 0] = 7
    assert np.array_equal(dense(after.x), expected)
    assert (after.texts, after.titles, after.labels[:2].tolist()) == (before.texts, before.titles, [2, 1])


def test_it_says_what_the_model_has_never_seen(store, grow):
    rows = "\n".join(f"x{n};9000000;no;1;1;Boot;alpha quark gluon;1" for n in range(4))
    result = grow("people", nodes=f"ref;income;member;rich;poor;home;about;shoe\n{rows}")
    assert (result.unknown_words, result.unknown_categories) == (
        {"quark": 4, "gluon": 4},
        {"home": {"Boot": 4}},
    )
    assert (result.unknown_word_share, result.trained_unknown_word_share) == (pytest.approx(2 / 3), 0)
    assert (result.out_of_range, result.unfamiliar, result.isolated) == (4, 4, 4)
    assert all(part in " ".join(result.warnings) for part in ("'shoe'", "is broken by 4 rows", "typical"))
    assert all(part in str(result) for part in ("Published people@2", "'Boot' (4)", "Unfamiliar: 4 of 4"))
    warnings = NodeModel(store.open("people"), "cpu").classify(ClassifyQuery(node_id="x0")).warnings
    assert "broken_rule" in [warning.code for warning in warnings]


def test_a_removed_node_is_gone_from_every_file(store, grow):
    row = "secretid;Secret Name;43210,875;no;0;1;frei;alpha secretword"
    grow(
        "people", "cp1252", nodes=f"ref;name;income;member;rich;poor;home;about\n{row}", edges="secretid;000é"
    )
    grow("people", remove_nodes="ref,why\nsecretid,asked")
    traces = [b"secretid", b"Secret Name", b"secretword", np.float64(43210.875).tobytes()]
    for version, there in ((2, True), (3, False)):
        content = b"".join(path.read_bytes() for path in (store.root / f"people/{version}").iterdir())
        assert [trace in content for trace in traces] == [there] * 4
    model = NodeModel(store.open("people"), "cpu")
    with pytest.raises(UnknownNodeError):
        model.node("secretid")
    assert [(step.parent, step.removed_nodes) for step in model.card().lineage] == [
        ("people@1", 0),
        ("people@2", 1),
    ]


def test_unchanged_files_take_no_more_disk_and_outlive_their_first_version(store, grow):
    grow("table", edges="n89,n3")
    old, new = store.root / "table/1", store.root / "table/2"
    own = {path.stem for path in new.iterdir() if not path.samefile(old / path.name)}
    assert own == {"manifest", "graph", "logits", "flow_cache", "gcn_cache"}
    store.retire("table@1")
    assert store.verify("table").version == 2


def test_a_file_system_without_hard_links_gets_copies(store, grow, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    grow("table", edges="n89,n3")
    assert store.verify("table").version == 2


@pytest.mark.parametrize("name", ["tiny-conditional", "tiny-graph"])
def test_a_bundle_of_format_1_is_extended_in_its_own_format(store, grow, name):
    before = graph_of(store, name)
    table = pd.DataFrame([{"id": "new"} | dict.fromkeys((f.name for f in before.features), "")])
    grow(name, nodes=table.to_csv(index=False), edges=f"source,target\nnew,{before.ids[0]}")
    assert assert_whole_graph(store, name)[1].graph.ids[-1] == "new"
    assert store.manifest(name).format_version == 1


def test_a_bundle_that_does_not_say_how_it_was_read_takes_the_flags(store, people):
    graph = replace(load_source(people / "old", SourceOptions(**READING)).graph, reading=None)
    publish(store.root, graph, "bare", epochs=1)
    extend(store, "bare", nodes=people / "new/nodes.csv", progress=False, **READING)
    extend(store, "people", nodes=people / "new/nodes.csv", progress=False)
    assert np.array_equal(*(dense(graph_of(store, name).x) for name in ("bare", "people")))


@pytest.mark.parametrize("file", ["x.npy", "x.json"])
def test_features_may_come_in_a_file_of_their_own(store, grow, tmp_path, file):
    x = np.eye(13)[[2, 5]]
    np.save(tmp_path / "x.npy", x)
    (tmp_path / "x.json").write_text(json.dumps({"y": ["foxtrot", "zulu"], "x": ["charlie"]}))
    result = grow("words", nodes="id\nx\ny", features=tmp_path / file)
    assert np.array_equal(dense(graph_of(store, "words").x[-2:]), x)
    assert result.unknown_words == ({"zulu": 1} if file == "x.json" else {})


def test_a_column_that_is_named_like_a_word_is_not_that_word(store, grow, tmp_path):
    named = (replace(WORDS[0], name="label"), replace(WORDS[1], name="id"), *WORDS[2:])
    publish(store.root, random_graph(named, sparse=True), "named", epochs=1)
    np.save(tmp_path / "x.npy", np.eye(13)[:1])
    grow("named", nodes="id,label\nx,c2", features=tmp_path / "x.npy")
    graph = graph_of(store, "named")
    assert (dense(graph.x)[-1].tolist(), graph.labels[-1]) == ([1] + [0] * 12, 2)


def test_nodes_may_come_in_a_graph_s_own_file(store, tmp_path):
    network = nx.Graph([("x", "n3")])
    network.add_node("x", **PERSON)
    nx.write_graphml(network, tmp_path / "new.graphml")
    (tmp_path / "new.content").write_text(f"x 1{' 0' * 12} c2\n")
    before = graph_of(store, "table")
    extend(store, "table", nodes=tmp_path / "new.graphml", progress=False)
    extend(store, "words", nodes=tmp_path / "new.content", progress=False)
    table, words = graph_of(store, "table"), graph_of(store, "words")
    assert table.x.tolist() == [*before.x.tolist(), [51_000.5, 44, 1, 0, 1, 0, 0.5, -0.25]]
    assert links_of(table) - links_of(before) == {frozenset(["x", "n3"])}
    assert (dense(words.x)[-1].tolist(), words.labels[-1]) == ([1] + [0] * 12, 2)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "Nothing would change"),
        ({"nodes": COLUMNS}, "no rows"),
        ({"nodes": "id,income\nx,1"}, "lacks 'age', .* new node such as 'x'"),
        ({"nodes": f"{COLUMNS[3:]}\n{CELLS}"}, "no column of ids"),
        ({"nodes": f"{COLUMNS}\nx,{CELLS}\nx,{CELLS}"}, "duplicate id 'x'"),
        ({"nodes": "id,age\nn3,1\nn4,old"}, "line 3: 'old' in column 'age' is not a number"),
        ({"nodes": "id,insured\nn3,2"}, "'insured' is 0 or 1"),
        ({"nodes": "id,income\nn3,inf"}, "cannot be inf"),
        ({"nodes": "id,label\nn3,c3"}, "no class 'c3'"),
        ({"nodes": f"{COLUMNS}\nx,{CELLS}", "edges": "source,target\nx,nobody"}, "No link joins"),
        ({"remove_nodes": "n3\n07"}, "line 2: The graph has no node '07'"),
        ({"remove_nodes": "a,b\nn3,n4"}, "no column of ids"),
        ({"remove_nodes": "n3", "nodes": "id,age\nn3,1"}, "both to be updated and to be removed"),
        ({"remove_nodes": "\n".join(random_graph().ids)}, "No node would be left"),
    ],
)
def test_a_bad_file_publishes_nothing(store, grow, files, cause):
    with pytest.raises(InvalidDataError, match=cause):
        grow("table", **files)
    assert (store.versions("table"), list(store.root.glob(".staging*"))) == ([1], [])


def test_extensions_at_once_build_on_each_other(store, tmp_path):
    def add(node):
        (path := tmp_path / f"{node}.csv").write_text(f"{COLUMNS}\n{node},{CELLS}")
        extend(store, "table", nodes=path, progress=False)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(add, "xyz"))
    assert sorted(graph_of(store, "table@4").ids[90:]) == ["x", "y", "z"]


def test_a_version_is_not_extended_twice(store, grow):
    store.promote("table@1")
    assert "promote table@2" in str(grow("table", edges="n89,n3"))
    with pytest.raises(StoreError, match="Extend table@2, or retire it"):
        grow("table", edges="n89,n4")
    store.retire("table@2")
    assert grow("table", edges="n89,n4").model == "table@3"


def test_an_extension_never_displaces_a_training_that_ended_meanwhile(store, tmp_path):
    def train_meanwhile(stage, done, _):
        if (stage, done) == ("Publishing", 0):
            store.publish("table", train(random_graph(), Recipe(epochs=1, twins=False), device="cpu"))

    (tmp_path / "e.csv").write_text("n89,n3")
    with pytest.raises(StoreError, match="table@2 was published meanwhile"):
        extend(store, "table", edges=tmp_path / "e.csv", progress=train_meanwhile)
    assert store.versions("table") == [1, 2]


def test_lists_in_cells_and_a_file_of_labels_are_read_as_at_training(tmp_path):
    def write(folder, rows):
        (tmp_path / folder).mkdir()
        cells = (f"w{i}~{i / 8} {i % 3}.5~[{i % 4}{', 9' * (i % 2)}]~w{i // 2}|w{i // 3}\n" for i in rows)
        (tmp_path / folder / "nodes.csv").write_text("id~place~tags~references\n" + "".join(cells))
        (tmp_path / folder / "labels.txt").write_text("".join(f"w{i} {'pq'[i % 2]}\n" for i in rows[::-1]))
        return tmp_path / folder

    old, new, options = write("old", range(30)), write("new", range(30, 34)), SourceOptions(delimiter="~")
    publish(tmp_path / "store", load_source(old, options).graph, "m", epochs=1)
    store = Store(tmp_path / "store")
    extend(store, "m", nodes=new / "nodes.csv", labels=new / "labels.txt")
    graph, whole = (
        BundleParts.load(store.open("m")).graph,
        load_source(write("all", range(34)), options).graph,
    )
    assert np.array_equal(dense(graph.x), dense(whole.x))
    assert (graph.edges.tolist(), graph.labels.tolist()) == (whole.edges.tolist(), whole.labels.tolist())
