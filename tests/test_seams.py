"""A method and a classifier are each added by one file, with no other change."""

import ast
import json
import sys
from importlib import import_module
from pathlib import Path

import pytest
from typer.testing import CliRunner

from counterflow import NodeModel, Store
from counterflow.methods.registry import EXPLAINERS
from counterflow.models.registry import CLASSIFIERS
from counterflow.queries import CounterfactualQuery
from counterflow.support import registry
from service.app import create_app
from service.settings import Settings
from tests.graphs import publish, random_graph
from tests.service.fakes import wait_until
from tests.service.harness import Server, problem
from training.commands import app

TOYS = ("tests.toys.towards_the_mean", "tests.toys.linear")
ROOT = Path(__file__).parents[1]


VALUES = {"income": 52_000, "age": 40, "insured": 1, "housing": "own", "debt": 1, "score": 0}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """A model trained while the toys are registered, which they are until this module ends."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry, "_outside_modules", [])
        for each in (CLASSIFIERS, EXPLAINERS):
            patch.setattr(each, "_entries", dict(each))
        for toy in TOYS:
            import_module(toy)
        publish(root := tmp_path_factory.mktemp("toys"), random_graph(), epochs=40)
        yield root
        for toy in TOYS:
            del sys.modules[toy]


@pytest.fixture(scope="module")
def server(store):
    server = Server(create_app(Settings(store=store, device="cpu", search_process=True)))
    wait_until(lambda: server.get("/readyz").is_success)
    yield server
    server.stop()


def test_the_toys_are_on_the_card_and_in_the_description(server):
    card = server.get("/models/m").json()
    assert {each["name"]: each["methods"] for each in card["classifiers"]} == {
        "flow": ["ecinn", "sparse", "nearest", "wachter", "mean", "links", "mixed"],
        "gcn": ["sparse", "nearest", "wachter", "mean", "ecinn", "links", "mixed"],
        "linear": ["sparse", "nearest", "wachter", "mean", "ecinn", "links", "mixed"],
    }
    assert card["metrics"]["linear"]["accuracy"] > 0.6
    schemas = server.get("/openapi.json").json()["components"]["schemas"]
    fields = schemas["CounterfactualQuery"]["properties"]
    assert (
        schemas["CounterfactualBatch"]["properties"]["requests"]["items"]["properties"]["method"]
        == fields["method"]
    )
    assert fields["classifier"]["anyOf"][0]["enum"] == ["flow", "gcn", "own", "linear", "both"]
    assert fields["method"]["anyOf"][0]["enum"] == [
        "ecinn",
        "sparse",
        "nearest",
        "wachter",
        "links",
        "mixed",
        "mean",
    ]


def test_the_toys_names_are_validated(server):
    assert "Did you mean 'mean'" in problem(server.ask("n4", method="meen"), 422, "invalid_request")
    assert "Did you mean 'linear'" in problem(server.ask("n4", classifier="liner"), 422, "invalid_request")


@pytest.mark.parametrize("subject", [{"node_id": "n4"}, {"draft": {"features": VALUES, "links": ["n3"]}}])
@pytest.mark.parametrize(
    ("classifier", "method", "lane"),
    [("flow", "mean", "long"), ("linear", "mean", "long"), ("linear", None, "short")],
)
def test_the_toys_are_scheduled_by_their_cost_and_answer_truly(server, subject, classifier, method, lane):
    asked, before = subject | {"classifier": classifier}, server.metric("batch_size_count", lane=lane) or 0
    answer = server.post("/counterfactual", json=asked | {"method": method}).json()
    assert (answer["status"], answer["classifier"], answer["method"]) == (
        "found",
        classifier,
        method or "sparse",
    )
    wait_until(lambda: server.metric("batch_size_count", lane=lane) == before + 1)
    after = {change["feature"]: change["after"] for change in answer["changes"]}
    again = server.post("/classify", json=asked | {"features": after}).json()
    assert again["predicted_class"] == answer["target_class"] != answer["original"]["predicted_class"]


def test_evaluate_reports_the_toys(store):
    command = ["evaluate", "m", "--store", str(store), "--device", "cpu", "--pairs", "1", "--json"]
    report = json.loads(CliRunner().invoke(app, command, catch_exceptions=False).stdout)
    assert list(report["classifiers"]) == ["flow", "gcn", "linear"]
    assert {"mean", "mean, GCN", "sparse, Linear", "mean, Linear"} <= set(report["methods"])


@pytest.mark.parametrize("method", ["ecinn", "sparse", "nearest", "wachter", "links", "mixed"])
def test_a_method_is_treated_by_what_its_class_declares_and_not_by_its_name(store, monkeypatch, method):
    renamed = type("Renamed", (type(EXPLAINERS[method]),), {"name": "renamed"})()
    monkeypatch.setattr(EXPLAINERS, "_entries", {**EXPLAINERS, "renamed": renamed})
    model = NodeModel(Store(store).open("m"), "cpu", compiled=False)
    for classifier in ("flow", "gcn"):
        asked = [
            CounterfactualQuery(node_id="n4", classifier=classifier, method=name)
            for name in (method, "renamed")
        ]
        one, other = (
            (
                model.cost(query),
                model.explain(query).model_dump(include={"status", "w", "changes", "link_changes"}),
            )
            for query in asked
        )
        assert one == other


def test_a_classifier_that_declares_no_gradient_is_not_offered_a_method_that_needs_one(store, monkeypatch):
    monkeypatch.setattr(CLASSIFIERS["linear"], "differentiable", False)
    cards = NodeModel(Store(store).open("m"), "cpu").card().classifiers
    assert {card.name: "wachter" in card.methods for card in cards} == {
        "flow": True,
        "gcn": True,
        "linear": False,
    }


def test_serving_code_neither_probes_for_attributes_nor_compares_names():
    names = {"flow", "gcn", "ecinn", "sparse", "nearest", "wachter", "links", "mixed"}
    for path in (*(ROOT / "counterflow").rglob("*.py"), *(ROOT / "service").rglob("*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        assert not {node.id for node in nodes if isinstance(node, ast.Name)} & {"getattr", "hasattr"}, path
        compared = (part for node in nodes if isinstance(node, ast.Compare) for part in ast.walk(node))
        assert not {part.value for part in compared if isinstance(part, ast.Constant)} & names, path
