"""Published models of pairs and of whole graphs: served, and put to the commands."""

import json

import pytest
from typer.testing import CliRunner

from counterflow import Client, Store
from counterflow.client import ServiceError
from counterflow.errors import InvalidRequestError, UnknownModelError
from counterflow.models.own.factories import TRUSTED_VARIABLE
from counterflow.opening import open_model
from counterflow_cli import app
from service.app import create_app
from service.examples import examples_for
from service.settings import Settings
from tests.service.harness import Server
from tests.subject_setups import Pooled, Recommender, graph_model, link_model, molecules, ranking

TRUSTED = ",".join(f"tests.subject_setups:{name}" for name in ("Pooled", "Recommender", "recommend"))
UNTIMED = {"exclude": {"model", "timing"}}
PAIR = 3, list(ranking("hetero", 3))[1]


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("published"))
    graph_model("plain").publish(store, "molecules", factory=Pooled, synthetic=True)
    link_model("hetero").publish(store, "films", factory=Recommender, synthetic=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(TRUSTED_VARIABLE, TRUSTED)
        yield store


@pytest.fixture(scope="module")
def served(published):
    server = Server(create_app(Settings(store=published.root, device="cpu", search_process=False)))
    server.on_loop(server.runtime.registry.scanned.wait())
    yield server
    server.stop()


@pytest.fixture
def client(served):
    with Client(str(served.base_url)) as client:
        yield client


@pytest.fixture
def run(published):
    def run(line):
        return (
            CliRunner()
            .invoke(app, [*line.split(), "--store", str(published.root)], catch_exceptions=False)
            .stdout
        )

    return run


def test_the_client_gets_the_librarys_answers(client):
    for name, model, subject, goal in (
        ("films", link_model("hetero"), {"pair": PAIR}, {"min_rank": 6}),
        ("molecules", graph_model("plain"), {"graph_id": 4}, {"keep_shape": False}),
        (
            "molecules",
            graph_model("plain"),
            {"graph": molecules()[4], "other_features": {0: {"x": "f4"}}},
            {},
        ),
    ):
        assert client.classify(model=name, **subject).model_dump(**UNTIMED) == model.classify(
            **subject
        ).model_dump(**UNTIMED)
        expected = model.explain(**subject, **goal).model_dump(**UNTIMED)
        assert client.counterfactual(model=name, **subject, **goal).model_dump(**UNTIMED) == expected
        assert (
            client.counterfactual_batch([{"model": name} | subject | goal] * 5)[4].model_dump(**UNTIMED)
            == expected
        )
    assert client.graphs(model="molecules", predicted_class="1").total == 30
    assert client.node("film/3", model="films").title == "Film 3"
    assert {card.name: card.subject for card in client.models(brief=True).models} == {
        "films": "pair",
        "molecules": "graph",
    }


@pytest.mark.parametrize(("name", "takes"), [("films", "Give 'pair'"), ("molecules", "Give 'graph_id'")])
def test_a_route_or_a_subject_that_does_not_suit_gets_a_422(client, name, takes):
    calls = [
        lambda: client.classify(0, model=name),
        lambda: client.counterfactual(draft={"features": {}}, model=name),
        lambda: client.classify(pair=(0, 900), model=name),
        lambda: client.letter(0, "1", model=name),
        lambda: client.importance(model=name),
        lambda: client.audit("x", model=name),
        lambda: (client.graphs if name == "films" else client.nodes)(model=name),
    ]
    for call in calls:
        with pytest.raises(ServiceError, match=takes) as refusal:
            call()
        assert refusal.value.status == 422


@pytest.mark.parametrize("name", ["films", "molecules"])
def test_the_examples_are_answered(published, served, name):
    examples = examples_for(open_model(published.open(name), "cpu"), "node", private=False)
    for path in ("/classify", "/counterfactual"):
        assert {
            served.post(path, json=body | {"model": name}).status_code for body in examples[path].values()
        } == {200}


def test_the_commands_explain_report_and_recheck(run, tmp_path):
    assert f"“Film {PAIR[1]}”" in run(f"explain films --pair 3 {PAIR[1]} --min-rank 6")
    graph = {key: molecules()[4][key].tolist() for key in ("x", "edge_index", "edge_attr", "heat")}
    (tmp_path / "g.json").write_text(json.dumps(graph), "utf-8-sig")
    stored, inline = (
        json.loads(run(f"explain molecules {flag} --no-keep-shape --json"))
        for flag in ("--graph-id 4", f"--graph {tmp_path}/g.json")
    )
    assert (inline["valid"], inline["counterfactual"]) == (True, stored["counterfactual"])

    (tmp_path / "pairs.csv").write_text(f"Source;Target\r\n3;{PAIR[1]}\r\n", "utf-8-sig")
    assert "1 found" in run(
        f"""report films --pairs {tmp_path}/pairs.csv --request {{"min_rank":6}} --out {tmp_path}/a.jsonl"""
    )
    assert "1 of 1 answers still hold" in run(f"recheck {tmp_path}/a.jsonl films")
    assert "found" in run(f"report molecules --to-class 1 --predicted 0 --label 1 --out {tmp_path}/b.csv")
    assert "graph" in run("models list")
    assert "pair" in run("models show films")
    for line, message in (
        ("explain films --node 3", "Give 'pair'"),
        ("explain molecules", "exactly one of"),
        (f"report films --out {tmp_path}/c.csv", "needs --pairs"),
        (f"report molecules --to-class 1 --out {tmp_path}/c.html", "A letter advises one node"),
        (f"recheck {tmp_path}/a.jsonl molecules", "an answer about a pair"),
        ("audit molecules --by x", "groups of nodes"),
    ):
        with pytest.raises(InvalidRequestError, match=message):
            run(line)
    for line in (
        "evaluate films",
        "retrain molecules",
        "models revise films",
        f"extend molecules --remove-nodes {tmp_path}/pairs.csv",
    ):
        with pytest.raises(UnknownModelError, match="Name a node model"):
            run(line)


def test_a_source_s_ranking_is_the_module_s_own_and_each_pair_s_rank(client):
    found = client.ranking(3, model="films", limit=1000)
    assert [each.node_id.partition("/")[2] for each in found.targets] == list(map(str, ranking("hetero", 3)))
    last = found.targets[-1]
    assert client.classify(pair=(3, last.node_id), model="films").rank == last.rank == found.total
    assert client.ranking(3, q=last.node_id, model="films").targets.count(last) == 1
    sources = client.nodes(model="films", sources=True, limit=1000).nodes
    assert {each.node_id.partition("/")[0] for each in sources} == {found.source.partition("/")[0]}
    with pytest.raises(ServiceError, match="for a model of pairs"):
        client.ranking(3, model="molecules")
