"""Reports, and rechecks of them."""

import csv
import json
from dataclasses import replace

import pyarrow.parquet as pq
import pytest

from counterflow.answers import Explanation
from counterflow.errors import InvalidDataError, InvalidRequestError
from counterflow.node_model import NodeModel
from counterflow.queries import ClassifyQuery, CounterfactualQuery
from counterflow.store import Store
from tests.graphs import TABLE, applied, assert_same, random_graph, served

HOSTILE = ["=1+1", "+1", "-2+3", "@SUM(A1)", "\t=1", " =1", '<img src=x>,"日本"\nnext\u2028line', "-1"]
TIGHT = {"method": "sparse", "constraints": {"max_changes": 1, "max_shift": 0.5}}


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    """Other weights than `table` has, on its graph with hostile text, and without its first eight ids."""
    graph = random_graph()
    ids = [*HOSTILE, *graph.ids[len(HOSTILE) :]]
    return served(tmp_path_factory.mktemp("other"), replace(graph, ids=ids, titles=ids), seed=1)


def write(model, path, to_class="c0", **options):
    return model.report(path, to_class, progress=False, **options)


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def replies_of(path):
    return [Explanation.model_validate_json(line) for line in path.read_text().splitlines()]


def test_every_format_gives_each_node_the_answer_of_a_single_request(load, tmp_path):
    model = load("table")
    counts = [
        write(model, tmp_path / f"r.{kind}", request=TIGHT) for kind in ("csv", "parquet", "jsonl", "html")
    ]
    assert counts == [counts[0]] * 4
    assert counts[0].keys() == {"found", "already_target", "not_found"}
    letters = (tmp_path / "r.html").read_text().split("<article>")[1:]
    table = pq.read_table(tmp_path / "r.parquet").to_pylist()
    written = zip(rows_of(tmp_path / "r.csv"), table, replies_of(tmp_path / "r.jsonl"), letters, strict=True)
    for node, (row, record, reply, letter) in zip(model.nodes(limit=90).nodes, written, strict=True):
        answer = model.explain(CounterfactualQuery(node_id=node.node_id, target_class="c0", **TIGHT))
        assert_same(reply, answer)
        for each in (row, record):
            assert [each[name] for name in ("node_id", "label", "status", "model")] == [
                *(node.node_id, node.label, answer.status, "table@1")
            ]
        assert len(record["changes"]) == len(answer.changes)
        advised = answer.status == "found"
        assert row["changes"].partition(":")[0] == (answer.changes[0].feature if advised else "")
        assert ("<table>" in letter, "describes a model" in letter) == (advised, True)


def test_nodes_are_chosen_by_prediction_and_label(loans, tmp_path):
    write(loans, tmp_path / "r.csv", "approved", predicted="refused", label="approved")
    expected = [
        n.node_id for n in loans.nodes(predicted_class="refused", limit=2_000).nodes if n.label == "approved"
    ]
    assert [row["node_id"] for row in rows_of(tmp_path / "r.csv")] == expected != []


def test_letters_are_in_the_profile_s_words(loans, tmp_path):
    write(loans, tmp_path / "r.html", "approved", predicted="refused", label="approved")
    page = (tmp_path / "r.html").read_text()
    assert all(part in page for part in ("<strong>Refused", "Yearly income", ",000 EUR", "synthetic data"))


def test_rows_carry_the_warnings_and_the_survival(two_twins, tmp_path):
    graph = random_graph(nodes=150)
    model = served(tmp_path, replace(graph, labels=graph.x[:, 0].astype(int) % 3), twins=True)
    write(model, tmp_path / "r.csv")
    row = next(row for row in rows_of(tmp_path / "r.csv") if row["status"] == "found")
    answer = model.explain(CounterfactualQuery(node_id=row["node_id"], target_class="c0"))
    assert row["warnings"] == answer.warnings[0].detail
    assert float(row["survival"]) == pytest.approx(answer.summary.survival, abs=1e-3)


def test_users_text_stays_text(other, tmp_path):
    for kind in ("csv", "html", "jsonl"):
        write(other, tmp_path / f"r.{kind}")
    assert (tmp_path / "r.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    for column in ("node_id", "title"):
        cells = [row[column] for row in rows_of(tmp_path / "r.csv")[: len(HOSTILE)]]
        assert cells == [*(f"'{text}" for text in HOSTILE[:-2]), *HOSTILE[-2:]]
    assert "<img" not in (tmp_path / "r.html").read_text()
    assert [reply.node_id for reply in replies_of(tmp_path / "r.jsonl")[: len(HOSTILE)]] == HOSTILE


@pytest.mark.parametrize("kind", ["csv", "parquet", "jsonl", "html"])
def test_a_node_that_the_constraints_exclude_is_marked(load, tmp_path, kind):
    request = {"constraints": {"immutable": ["age"], "ranges": {"age": [0, 40]}}}
    counts = write(load("table"), tmp_path / f"r.{kind}", request=request)
    assert (sum(counts.values()), counts["contradictory_constraints"]) == (
        90,
        (random_graph().x[:, 1] > 40).sum(),
    )


@pytest.mark.parametrize("kind", ["csv", "parquet", "jsonl", "html"])
def test_a_report_of_no_node_is_written_too(tmp_path, kind, pytestconfig):
    model = NodeModel(Store(pytestconfig.rootpath / "tests/fixtures/store-1").open("tiny-conditional"), "cpu")
    classes = model.card().classes
    wrong = {(n.predicted_class, n.label) for n in model.nodes(limit=1_000).nodes}
    predicted, label = next((a, b) for a in classes for b in classes if (a, b) not in wrong)
    assert write(model, tmp_path / f"r.{kind}", classes[0], predicted=predicted, label=label) == {}
    assert (tmp_path / f"r.{kind}").exists()


def test_a_failed_report_leaves_the_earlier_file(load, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    (path := tmp_path / "r.csv").write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        load("table").report(path, "c0", progress=interrupt)
    with pytest.raises(InvalidRequestError, match=r"must end in \.csv or"):
        write(load("table"), tmp_path / "r.xlsx")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("r.csv", "earlier")]


def test_answers_hold_on_their_own_version(load, name, tmp_path):
    counts = write(load(name), tmp_path / "r.jsonl", request={"method": "sparse"}, label="c1")
    result = load(name).recheck(tmp_path / "r.jsonl", progress=False)
    assert (result.holding, result.lapsed) == (result.checked, [])
    assert (result.checked, result.skipped) == (30 - counts.get("not_found", 0), counts.get("not_found", 0))


def test_a_recheck_lists_what_has_lapsed_or_gone(load, other, tmp_path):
    write(load("table"), path := tmp_path / "r.jsonl", request={"method": "sparse"})
    saved = [reply for reply in replies_of(path) if reply.valid]
    gone = [reply.node_id for reply in saved if reply.node_id in random_graph().ids[: len(HOSTILE)]]
    lapsed = [
        reply.node_id
        for reply in saved[len(gone) :]
        if other.classify(
            ClassifyQuery(node_id=reply.node_id, features=applied(reply.changes))
        ).predicted_class
        != "c0"
    ]
    path.write_text("\ufeff" + path.read_text().replace("\n", "\r\n\r\n"))
    result = other.recheck(path, progress=False)
    assert gone
    assert lapsed
    assert (result.gone, result.lapsed) == (gone, gone + lapsed)
    assert result.holding + len(result.lapsed) == result.checked == len(saved)
    assert "The node has gone" in str(result)


def test_what_a_version_lacks_is_judged_as_it_would_be_lived(load, tmp_path):
    write(load("table"), path := tmp_path / "r.jsonl", label="c1")
    reply = json.loads(path.read_text().splitlines()[0])
    change = {"before": 0, "delta": None}
    lines = [
        reply | {"changes": [*reply["changes"], change | {"feature": "no longer read", "after": 1}]},
        reply | {"node_id": "7", "changes": [change | {"feature": TABLE[3].name, "after": "boat"}]},
        reply | {"node_id": "a/b", "target_class": "c9"},
        reply | {"node_id": None},
    ]
    path.write_text("\n".join(map(json.dumps, lines)))
    result = load("table").recheck(path, progress=False)
    assert (result.holding, result.skipped) == (1, 1)
    assert "'boat' is not a value" in result.reasons["7"]
    assert "no class 'c9'" in result.reasons["a/b"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\nnode_id,status\n", "line 2, is not an answer"),
        (b'{"node_id": "7", "valid": true}', "line 1, is not an answer"),
        (b"PAR1\xff\xfe", "not UTF-8"),
        (None, "cannot be read"),
    ],
)
def test_a_file_that_holds_no_answers_is_named(load, tmp_path, content, cause):
    if content:
        (tmp_path / "r.jsonl").write_bytes(content)
    with pytest.raises(InvalidDataError, match=cause):
        load("table").recheck(tmp_path / "r.jsonl", progress=False)
