"""Published models of users' set-ups: served, under load, and put to the commands."""

import json
import pickle

import pytest
import torch
from typer.testing import CliRunner

from counterflow import Client, NodeModel, Store
from counterflow.errors import InvalidDataError, InvalidRequestError
from counterflow.models.own.factories import TRUSTED_VARIABLE
from counterflow.queries import CounterfactualQuery
from counterflow_cli import app
from service.app import create_app
from service.examples import examples_for
from service.loadtest.workload import draw_workload
from service.models import load_model
from service.scheduling.work import Batch
from service.scheduling.worker import Worker
from service.settings import Settings
from tests.pyg_setups import explained, judged
from tests.service.harness import Server

SAGE = "torch_geometric.nn.models:GraphSAGE"
TRUSTED = ",".join(f"tests.pyg_setups:{name}" for name in ("counting", "ByRatings"))


def sage(inputs, layers, outputs):
    shape = {"in_channels": inputs, "hidden_channels": 8, "num_layers": layers, "out_channels": outputs}
    return {"factory": SAGE, "arguments": shape}


RECIPES = {
    "labels": sage(4, 2, 3),
    "value": sage(4, 2, 1),
    "featureless": sage(2, 1, 3),
    "hetero ratings": {"factory": "tests.pyg_setups:ByRatings"},
}
NAMES = [name.split()[0] for name in RECIPES]


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("published"))
    for short, (name, recipe) in zip(NAMES, RECIPES.items(), strict=True):
        explained(name).publish(store, short, **recipe)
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
def run(published):
    def run(line, *more):
        arguments = [*line.split(), *more, "--store", str(published.root), "--json"]
        return json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)

    return run


@pytest.mark.parametrize("name", NAMES)
def test_examples_and_a_load_test_s_requests_are_answered(published, served, name):
    model, brief = NodeModel(published.open(name), "cpu"), {"model": name, "deadline_ms": 50}
    for private in (False, True):
        examples = examples_for(model, "node", private=private)
        assert bool(examples) == (not private or name != "labels")
        for path, more in (("/classify", {"model": name}), ("/letter", brief)):
            for body in examples.get(path, {}).values():
                assert served.post(path, json=body | more).status_code == 200
    with Client(str(served.base_url)) as client:
        query = draw_workload(client, name, fields={"constraints": {"max_changes": 0}}).queries[0]
        assert client.counterfactual(**query).status == "not_found"
        assert client.classify(**draw_workload(client, name, "classify").queries[0]).model == f"{name}@1"


def test_the_search_process_takes_link_edits_and_sends_no_graph_back(published):
    worker, given = (
        Worker(load_model, torch.device("cpu")),
        [{"source": "user/0", "target": "5", "action": "add"}],
    )
    worker.load(0, published.open("hetero"))
    (work,) = explained("hetero ratings").start([CounterfactualQuery(node_id=5, link_changes=given)])
    sent = pickle.dumps(worker.run(0, pickle.loads(pickle.dumps(Batch([work], [1e18], ["a"], False)))))
    assert b"Placement" not in sent
    assert (
        pickle.loads(sent)[0].counterfactual == explained("hetero ratings").answer([work])[0].counterfactual
    )


def test_explain_takes_labels_values_and_any_link(run):
    assert run("explain labels --node 3 --label 2")["label"] == "2"
    answer = run("explain value --node 3 --min-value 5.9 --max-value 6.1")
    assert 5.9 <= judged("value", {"node_id": 3}, answer)[1]["value"] <= 6.1
    line = "explain featureless --node 2 --max-changes 1 --no-remove-links --no-set-links --direction in"
    (edit,) = run(f"{line} --link-attribute edge_attr0=-9 --target 0")["link_changes"]
    assert (edit["action"], edit["target"], edit["attributes"]) == ("add", "2", {"edge_attr0": -9})
    link = {"source": "user/0", "target": "film/5", "type": "rates"}
    given, proposed = (
        [link | {"action": a, "attributes": {"edge_weight": w}}] for a, w in (("add", 1), ("set", 5))
    )
    flags = "--link-changes", json.dumps(given), "--propose-link-changes", json.dumps(proposed)
    answer = run("explain hetero --node 5", *flags)
    true = judged("hetero ratings", {"node_id": 5, "link_changes": given}, answer)[1]["probabilities"]
    assert answer["link_changes"][0]["attributes_before"] == {"edge_weight": 1}
    assert answer["counterfactual"]["probabilities"] == pytest.approx(true, abs=1e-4)
    for flags, cause in (
        ("--link-types rate", "no type of link 'rate'"),
        ("--link-changes {}", "Give a list"),
    ):
        with pytest.raises(InvalidRequestError, match=cause):
            run(f"explain hetero --node 5 {flags}")


def test_evaluate_judges_only_the_answers_of_a_bundle_without_a_split(run):
    report = run("evaluate hetero --pairs 1")
    assert (report["classifiers"], report["metrics"], report["pairs"]) == ({}, {}, 1)
    assert (report["methods"]["sparse"]["found"], report["methods"]["sparse"]["plausibility"]) == (1, None)
    with pytest.raises(InvalidRequestError, match="task is 'value'"):
        run("evaluate value")


@pytest.mark.parametrize(("name", "cause"), [("labels", "task is 'labels'"), ("hetero", "its own module")])
def test_extend_refuses_with_the_way_on(run, name, cause):
    with pytest.raises(InvalidDataError, match=f"{cause}.*`publish` or `adopt`"):
        run(f"extend {name} --remove-nodes gone.txt")
