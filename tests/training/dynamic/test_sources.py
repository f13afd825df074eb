import gzip
import json

import networkx as nx
import pytest

from counterflow.dynamic.oracles import RULES
from counterflow.errors import InvalidDataError
from training.dynamic import Reading, egos
from training.dynamic.sources import read_snapshots
from training.dynamic.tree_cycles import tree_cycles

ROWS = [
    ("bo", "al", "-3", "2020-12-31"),
    ("al", "bo", "5", "2020-03-01"),
    ("bo", "cy", "1.5", "2020-03-02"),
    ("al", "cy", "2", "2021-01-01"),
]
HEADER = ("source", "target", "weight", "time")


def read(path, warnings=None, rule="negative-log", **options):
    warn = ([] if warnings is None else warnings).append
    return list(
        read_snapshots(str(path), Reading(**options), lambda _: True, rule=RULES[rule], seed=0, warn=warn)
    )


def write(path, rows, separator=","):
    path.write_text("".join(separator.join(row) + "\n" for row in rows))
    return path


def plain(snapshots):
    return {
        f"{snapshot.name}/{record.id}": (record.node_names, record.graph.edge_list().edges)
        for snapshot in snapshots
        for record in snapshot.records
    }


def test_an_edge_list_becomes_ego_graphs_with_the_ego_first_and_the_later_rating_kept(tmp_path):
    assert plain(read(write(tmp_path / "e.csv", [HEADER, *ROWS]))) == {
        "2020/al": (["al", "bo"], [(0, 1, -3)]),
        "2020/bo": (["bo", "al", "cy"], [(0, 1, -3), (0, 2, 1.5)]),
        "2020/cy": (["cy", "bo"], [(0, 1, 1.5)]),
        "2021/al": (["al", "cy"], [(0, 1, 2)]),
        "2021/cy": (["cy", "al"], [(0, 1, 2)]),
    }


@pytest.mark.parametrize(
    ("rows", "separator", "options"),
    [
        (ROWS, "\t", {}),
        ([("Date", "Rating", "To", "From"), *(row[::-1] for row in ROWS)], ",", {}),
        ([("Wer", "Wen", "Note", "Tag"), *ROWS], ";", {"columns": ["wer", "wen", "note", "tag"]}),
        ([row[::-1] for row in ROWS], ",", {"columns": ["4", "3", "2", "1"]}),
        ([HEADER, *([cell.replace(".", ",") for cell in row] for row in ROWS)], ";", {}),
    ],
)
def test_other_layouts_read_as_the_clean_one(tmp_path, rows, separator, options):
    clean = read(write(tmp_path / "clean.csv", [HEADER, *ROWS]))
    assert plain(read(write(tmp_path / "e.csv", rows, separator), **options)) == plain(clean)


@pytest.mark.parametrize(
    ("time", "period", "name"),
    [
        ("1609459200.5", "month", "2021-01"),
        ("2021-01-01", "week", "2020-W53"),
        ("2021-01-01T00:30:00+01:00", "year", "2020"),
        ("2011", "year", "2011"),
        ("20110304", "month", "2011-03"),
    ],
)
def test_times(tmp_path, time, period, name):
    assert [each.name for each in read(write(tmp_path / "e.csv", [("a", "b", time)]), period=period)] == [
        name
    ]


def test_repeats_can_be_summed_and_a_mutual_pair_is_no_cycle(tmp_path):
    path = write(tmp_path / "e.csv", [("a", "b", "2020"), ("b", "a", "2020"), ("a", "b", "2020")])
    record = read(path, rule="cycle", merge="sum")[0].records[0]
    assert (record.graph.edge_list().edges, record.label) == ([(0, 1, 3)], "acyclic")


def test_what_is_left_out_is_told(tmp_path):
    star = [("hub", str(leaf), "2020", "x") for leaf in range(1000)]
    warnings = []
    snapshots = read(write(tmp_path / "e.csv", [("from", "to", "year", "note"), *star]), warnings, egos=0.003)
    assert [record.id for record in snapshots[0].records] == ["0", "1"]
    assert "unused columns: 'note'" in warnings[0]
    assert "such as that of 'hub'" in warnings[1]


@pytest.mark.parametrize(("limit", "size"), [("MAX_EGOS", 3), ("MAX_EGO_EDGES", 4)])
def test_a_snapshot_past_a_limit_is_refused(tmp_path, monkeypatch, limit, size):
    path = write(tmp_path / "e.csv", ROWS)
    monkeypatch.setattr(egos, limit, size)
    assert len(read(path)[0].records) == 3
    monkeypatch.setattr(egos, limit, size - 1)
    with pytest.raises(InvalidDataError, match="smaller share of --egos"):
        read(path)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([HEADER, ("a", "b", "1", "03/04/2020")], "line 2.*'03/04/2020', not Unix seconds"),
        ([HEADER, ("a", "b", "1", "1609459200000")], "not Unix seconds"),
        ([HEADER, ("a", "b", "1", "7")], "not Unix seconds"),
        ([HEADER, ("a", "b", "1", "now")], "not Unix seconds"),
        ([HEADER, ("a", "b", "", "2020")], "not a number"),
        ([HEADER, ("a", "b", "inf", "2020")], "not a number"),
        ([HEADER, ("a", "", "1", "2020")], "not a node's id"),
        ([("source", "target"), ("a", "b")], "which column of e.csv is the time"),
    ],
)
def test_bad_edge_lists(tmp_path, rows, message):
    with pytest.raises(InvalidDataError, match=message):
        read(write(tmp_path / "e.csv", rows))


def test_json_lines_from_windows_and_out_of_order(tmp_path):
    lines = [{"snapshot": time, "n": 2, "edges": [[1, 0, -2]], "label": 1, "note": ""} for time in (10, 9)]
    path = tmp_path / "g.jsonl.gz"
    path.write_bytes(gzip.compress("\r\n\r\n".join(map(json.dumps, lines)).encode("utf-8-sig")))
    warnings = []
    snapshots = read(path, warnings)
    assert "unused keys: 'note'" in warnings[0]
    assert "order of their names, not the file's: '9', '10'" in warnings[1]
    assert list(plain(snapshots).items()) == [(id_, (None, [(0, 1, -2)])) for id_ in ("9/9-0", "10/10-0")]
    assert snapshots[0].records[0].label == "1"


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("{", "Line 2 of g.jsonl is not a graph"),
        ('{"n": 1, "edges": []}', "'snapshot': Field required"),
        ('{"snapshot": 0, "n": 1, "edges": [[0, 5]]}', "leaves the graph"),
        ('{"snapshot": 0, "id": "7", "n": 1, "edges": []}', "repeats the id '7'"),
    ],
)
def test_bad_json_lines(tmp_path, second, message):
    path = write(tmp_path / "g.jsonl", [['{"snapshot": 0, "id": 7, "n": 1, "edges": []}'], [second]])
    with pytest.raises(InvalidDataError, match=message):
        read(path)


@pytest.mark.parametrize(("drift", "nodes"), [(0, 28), (0.5, 63)])
def test_tree_cycles_are_connected_and_labelled_truly(drift, nodes):
    records = tree_cycles(2, graphs=30, drift=drift).records
    for record in records:
        network = nx.Graph(record.graph.pairs.tolist())
        assert (len(network), nx.is_connected(network)) == (nodes, True)
        assert record.label == ("acyclic" if nx.is_tree(network) else "cyclic")
        assert (record.graph.weights.max() > 1) == bool(drift)
    assert len({record.label for record in records}) == 2


def test_raw_bitcoin_otc_gives_the_authors_graphs(data_dir):
    def facts(snapshots, positive):
        return [
            (snapshot.name, record.graph.n, len(record.graph.weights), record.label == positive)
            for snapshot in snapshots
            for record in snapshot.records
            if "2011" <= snapshot.name <= "2015"
        ]

    built = facts(read(data_dir / "temporal" / "soc-sign-bitcoinotc.csv.gz", egos=0.2), "distrusted")
    assert len(built) == 1549
    assert built == facts(read(data_dir / "temporal" / "btc-otc-ego.jsonl.gz"), "1")
