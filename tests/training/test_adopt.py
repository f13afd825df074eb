import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file
from typer.testing import CliRunner

from counterflow.client import Client, ServiceError
from counterflow.errors import InvalidDataError, OwnModelError
from counterflow.models.own.factories import without_users_code
from counterflow.node_model import NodeModel
from counterflow.queries import ClassifyQuery, CounterfactualQuery
from counterflow.store import Store
from counterflow_cli import app
from service.app import create_app
from service.settings import Settings
from tests.own_models import LOCAL, fitted, numbers, probabilities
from tests.service.fakes import wait_until
from tests.service.harness import Server
from training.extension import extend

SAGE = "torch_geometric.nn.models:GraphSAGE"
SHAPE = {"in_channels": 5, "hidden_channels": 8, "num_layers": 2, "out_channels": 3}
NAMES = ["pear", "apple", "quince"]
DATA = numbers()
DATA.x[:, 2] = 1  # Training would drop this column.
FACTORIES = f"""
from torch_geometric.nn.models import GraphSAGE

def plain():
    return GraphSAGE(**{SHAPE})

def spoilt(how):
    module = plain()
    module.register_forward_hook(lambda _, __, out: {{"nan": out.log, "raises": lambda: out[99999]}}[how]())
    return module
"""


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def module():
    return fitted(LOCAL["sage"][0], DATA)


@pytest.fixture(scope="module")
def source(module, tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    columns = {f"f{j}": DATA.x[:, j].double().numpy() for j in range(5)}
    pd.DataFrame({"id": range(90), **columns, "label": np.array(NAMES)[DATA.y]}).to_csv(
        folder / "nodes.csv", index=False
    )
    pd.DataFrame(DATA.edge_index.T.numpy(), columns=["source", "target"]).to_csv(
        folder / "edges.csv", index=False
    )
    save_file(module.state_dict(), folder.parent / "weights.safetensors")
    torch.save(module.state_dict(), folder.parent / "weights.pt")
    return folder


def adopt(source, store, factory=SAGE, arguments=SHAPE, weights="weights.safetensors", classes=NAMES):
    return run(
        *("adopt", source, "--name", "mine", "--store", store, "--factory", factory, "--epochs", 10),
        *(
            "--weights",
            source.parent / weights,
            "--arguments",
            json.dumps(arguments),
            "--classes",
            ",".join(classes),
        ),
    )


@pytest.fixture(scope="module")
def store(source, tmp_path_factory):
    printed = adopt(source, root := tmp_path_factory.mktemp("store"))
    assert all(part in printed for part in ("Published mine@1", "2 hops", "Own model", "Majority baseline"))
    return root


@pytest.fixture
def here(tmp_path, monkeypatch):
    (tmp_path / "my_factories.py").write_text(FACTORIES)
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    sys.modules.pop("my_factories", None)


@pytest.mark.parametrize("method", [None, "ecinn", "wachter", "links"])
def test_an_adopted_model_judges_every_answer(module, store, method):
    model = NodeModel(Store(store).open("mine"), "cpu")
    answers = model.answer([CounterfactualQuery(node_id=node, method=method) for node in range(5)])
    for node, answer in enumerate(answers):
        expected = dict(zip(NAMES, probabilities(module, answer.apply(DATA), node), strict=True))
        assert answer.counterfactual.probabilities == pytest.approx(expected, abs=2e-4)
        assert (answer.classifier, answer.method, answer.summary.survival) == (
            "own",
            method or "sparse",
            None,
        )
        assert 0 <= answer.summary.plausibility <= 1
        assert answer.valid == (max(expected, key=expected.get) == answer.target_class)
    # The search of links alone falls short for the last two.
    assert [answer.valid for answer in answers] == [True] * 3 + [method != "links"] * 2


def test_it_is_served_beside_a_model_that_is_not_trusted(module, store, source, here):
    shutil.copytree(store, "s")
    run(
        "adopt",
        source,
        "--name",
        "other",
        "--store",
        "s",
        "--factory",
        "my_factories:plain",
        "--epochs",
        1,
        "--weights",
        source.parent / "weights.safetensors",
    )
    server = Server(create_app(Settings(store=here / "s", device="cpu", search_process=False)))
    try:
        client = Client(str(server.base_url), model="mine")
        wait_until(client.ready)
        (problem,) = client.models().problems
        assert "COUNTERFLOW_TRUSTED_FACTORIES" in problem.detail
        (answer,) = client.counterfactual_batch([CounterfactualQuery(node_id=4, method="mixed")])
        features = {change.feature: change.after for change in answer.changes}
        replayed = client.classify(4, features=features, link_changes=answer.link_changes)
        assert replayed.probabilities == pytest.approx(answer.counterfactual.probabilities, abs=1e-4)
        assert client.counterfactual(draft={"features": {"f0": 1}, "links": [0]}).classifier == "own"
        with pytest.raises(ServiceError, match="Ask for 'own'") as refusal:
            client.classify(4, classifier="flow")
        assert refusal.value.status == 422
    finally:
        server.stop()


def test_the_commands_take_it(store):
    answer = json.loads(
        run(
            "explain", "mine", "--node", 4, "--with-link", 89, "--method", "mixed", "--store", store, "--json"
        )
    )
    assert (answer["classifier"], answer["valid"]) == ("own", True)
    report = json.loads(run("evaluate", "mine", "--pairs", 1, "--store", store, "--json"))
    assert list(report["classifiers"]) == ["own"]
    assert {"sparse", "ecinn", "links", "mixed"} <= report["methods"].keys()


def test_a_factory_is_imported_only_if_the_operator_lists_it(source, here, monkeypatch):
    assert "COUNTERFLOW_TRUSTED_FACTORIES=my_factories:plain" in adopt(source, "s", "my_factories:plain", {})
    del sys.modules["my_factories"]
    for listed in ("", "my_factories", "my_factories:spoilt"):
        monkeypatch.setenv("COUNTERFLOW_TRUSTED_FACTORIES", listed)
        with pytest.raises(OwnModelError, match=r"'my_factories:plain'.*COUNTERFLOW_TRUSTED_FACTORIES"):
            NodeModel(Store("s").open("mine"))
        assert "my_factories" not in sys.modules
    monkeypatch.setenv("COUNTERFLOW_TRUSTED_FACTORIES", "other:one, my_factories:plain")
    assert NodeModel(Store("s").open("mine")).classify(ClassifyQuery(node_id=1)).classifier == "own"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"factory": "nowhere:make"}, "cannot be imported: ModuleNotFoundError"),
        ({"factory": "my_factories"}, "Write MODULE:CALLABLE"),
        ({"arguments": {"in_channels": 5}}, "failed with the arguments.*hidden_channels"),
        ({"arguments": [5]}, "must be a JSON object"),
        ({"arguments": SHAPE | {"hidden_channels": 9}}, "do not fit.*size mismatch"),
        ({"arguments": SHAPE | {"num_layers": 3}}, "do not fit"),
        ({"weights": "absent.safetensors"}, "no file of weights"),
        ({"classes": [*NAMES, "fig"]}, "scores 3 classes, but there are 4"),
        ({"classes": ["pear", "aple", "quince"]}, "lacks 'apple'"),
        ({"factory": "my_factories:spoilt", "arguments": {"how": "nan"}}, "NaN"),
        ({"factory": "my_factories:spoilt", "arguments": {"how": "raises"}}, "raised IndexError"),
    ],
)
def test_a_mistake_is_named_and_publishes_nothing(source, here, options, words):
    with pytest.raises((OwnModelError, InvalidDataError), match=words):
        adopt(source, "s", **options)
    assert not Store("s").versions("mine")


def test_a_pickle_is_refused_with_two_lines_that_convert_it(source, here):
    (source.parent / "old.pt").write_bytes((source.parent / "weights.pt").read_bytes())
    with pytest.raises(OwnModelError, match="pickle") as refusal:
        adopt(source, "s", weights="old.pt")
    _, *lines = str(refusal.value).splitlines()
    assert len(lines) == 2
    exec("\n".join(lines))
    assert "Published" in adopt(source, "s", weights="old.safetensors")


def test_an_adopted_model_is_reported_on_audited_extended_and_rechecked(module, store, tmp_path):
    own = Store(shutil.copytree(store, tmp_path / "store"))
    model, saved = NodeModel(own.open("mine"), "cpu"), tmp_path / "answers.jsonl"
    found = model.report(saved, "pear", label="apple", request={"method": "links"}, progress=False)["found"]
    audit = model.audit("f0", "pear", max_nodes=20, progress=False)
    assert (audit.classifier, audit.refused >= sum(a.served for a in audit.actions) > 0) == ("own", True)

    (tmp_path / "nodes.csv").write_text("id,f0,f1,f2,f3,f4\n90,1,2,1,0,-1")
    (tmp_path / "edges.csv").write_text("source,target\n90,3")
    extend(own, "mine", nodes=tmp_path / "nodes.csv", edges=tmp_path / "edges.csv", progress=False)
    grown, data = NodeModel(own.open("mine"), "cpu"), DATA.clone()
    data.x = torch.cat([DATA.x, torch.tensor([[1.0, 2, 1, 0, -1]])])
    data.edge_index = torch.cat([DATA.edge_index, torch.tensor([[90, 3], [3, 90]])], 1)
    for node in (3, 90):
        served = list(grown.classify(ClassifyQuery(node_id=node)).probabilities.values())
        assert served == pytest.approx(probabilities(module, data, node), abs=1e-5)
    assert model.recheck(saved, progress=False).holding >= found > 0
    assert grown.recheck(saved, progress=False).checked >= found


def test_a_server_follows_an_extension_with_no_failed_request(store, tmp_path):
    own = Store(shutil.copytree(store, tmp_path / "store"))
    (tmp_path / "gone.txt").write_text("7")
    server = Server(
        create_app(Settings(store=own.root, device="cpu", search_process=False, poll_seconds=0.02))
    )
    try:
        server.on_loop(server.runtime.registry.scanned.wait())
        extending = server.pool.submit(
            extend, own, "mine", remove_nodes=tmp_path / "gone.txt", progress=False
        )
        wait_until(lambda: server.post("/classify", json={"node_id": 3}).json()["model"] == "mine@2")
        assert (
            server.get("/models/mine").json()["lineage"][0]["parent"] == extending.result().parent == "mine@1"
        )
        assert server.ask("7").status_code == 404
    finally:
        server.stop()
    with without_users_code():  # As a server opens the version that still holds the node.
        assert NodeModel(own.open("mine@1"), "cpu").card().nodes == DATA.num_nodes - 1
