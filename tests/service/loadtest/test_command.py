"""`counterflow loadtest` against a real server of real models."""

import json

import pytest
from typer.testing import CliRunner

from counterflow.client import Client, ServiceError, UnreachableError
from counterflow.errors import InvalidRequestError
from service.commands import app
from service.loadtest import run
from service.loadtest.loops import Samples
from service.loadtest.workload import draw_workload
from tests.peers import KEY, no_server, real_server


@pytest.fixture(scope="module")
def url(node_store, tmp_path_factory):
    with real_server(node_store, tmp_path_factory.mktemp("store")) as url:
        yield url


@pytest.fixture
def loadtest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COUNTERFLOW_API_KEY", KEY)
    return lambda *arguments: CliRunner().invoke(
        app, ["loadtest", "--duration", "0.1", *arguments], catch_exceptions=False, env={"COLUMNS": "300"}
    )


def written(tmp_path):
    return json.loads((tmp_path / "loadtest/report.json").read_bytes())


def test_both_loops_are_printed_saved_and_plotted(url, loadtest, tmp_path):
    result = loadtest(url, "--concurrency", "1,3", "--rate", "50")
    report = written(tmp_path)
    assert result.exit_code == 0
    assert "ecinn on table@1 (synthetic data), cpu" in result.stdout
    loads = [(stage["concurrency"], stage["rate"], stage["errors"]) for stage in report["stages"]]
    assert loads == [(1, None, {}), (3, None, {}), (None, 50, {})]
    assert (report["subjects"], report["stages"][2]["answers"]) == (90, 5)
    assert KEY not in json.dumps(report)
    assert (tmp_path / "loadtest/latency.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("plan", "method", "valid_share"),
    [
        ({"method": "classify"}, "classify", None),
        ({"fields": {"classifier": "gcn", "constraints": {"max_changes": 0}}}, "sparse", 0),
        ({"model": "tiny-dynamic", "fields": {"verify": False}}, "gracie", 1),
        ({"model": "tiny-dynamic", "method": "classify"}, "classify", None),
    ],
)
def test_each_kind_of_request(url, monkeypatch, plan, method, valid_share):
    monkeypatch.setenv("COUNTERFLOW_API_KEY", KEY)
    report = run.run(run.Plan(url, rates=[20], seconds=0.05, **plan))
    (stage,) = report.stages
    assert (report.method, stage.answers, stage.valid_share) == (method, 1, valid_share)


def test_the_workload_is_the_graphs_own_nodes_with_other_classes_as_targets(url):
    with Client(url, api_key=KEY) as client:
        nodes = {node.node_id: node for node in client.nodes(limit=100).nodes}
        workload, again, other = (draw_workload(client, seed=seed) for seed in (1, 1, 2))
    assert workload.queries == again.queries != other.queries
    assert sorted(query["node_id"] for query in workload.queries) == sorted(nodes)
    for query, size in zip(workload.queries, workload.sizes, strict=True):
        assert size == nodes[query["node_id"]].degree
        assert query["target_class"] != nodes[query["node_id"]].predicted_class


def test_ctrl_c_keeps_the_stages_that_have_ended(url, loadtest, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(run, "open_loop", interrupt)
    result = loadtest(url, "--concurrency", "2", "--rate", "50", "--json")
    assert [stage["concurrency"] for stage in json.loads(result.stdout)["stages"]] == [2]
    assert json.loads(result.stdout) == written(tmp_path)


def test_no_answer_at_all_is_a_failure_that_is_still_reported(url, loadtest, tmp_path, monkeypatch):
    samples = Samples()
    samples.seconds, samples.errors["connection"] = 1, 3
    monkeypatch.setattr(run, "open_loop", lambda *_: samples)
    result = loadtest(url, "--rate", "3")
    assert result.exit_code == 1
    assert "connection (3)" in result.stdout
    assert written(tmp_path)["stages"][0]["latency_ms"] is None


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        (["--fields", '{"ww": 1}'], ServiceError, "'ww': No such field"),
        (["--model", "tabel"], ServiceError, "Did you mean 'table'"),
        (["--method", "sparce"], InvalidRequestError, "Did you mean 'sparse'"),
        (["--fields", '{"classifier": "gnc"}'], InvalidRequestError, "no classifier 'gnc'"),
        (["--model", "tiny-dynamic", "--method", "sparse"], InvalidRequestError, "dynamic model"),
    ],
)
def test_a_request_at_fault_ends_the_test_before_any_load(url, loadtest, options, error, words):
    with pytest.raises(error, match=words):
        loadtest(url, *options)


def test_a_server_that_is_down_leaves_nothing_behind(loadtest, tmp_path):
    with no_server() as url, pytest.raises(UnreachableError):
        loadtest(url)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "option",
    [
        ("--concurrency", "0"),
        ("--concurrency", "1.5"),
        ("--concurrency", "10001"),
        ("--rate", "nan"),
        ("--rate", "1,,2"),
        ("--duration", "inf"),
        ("--timeout", "-1"),
        ("--fields", "[1]"),
        ("--out", "file/within"),
    ],
)
def test_a_bad_option_is_named(url, loadtest, tmp_path, option):
    (tmp_path / "file").touch()
    result = loadtest(url, *option)
    assert result.exit_code == 2
    assert f"Invalid value for {option[0]}" in result.output
