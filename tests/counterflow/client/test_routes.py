"""The client against a real server of real models."""

import inspect
import re

import httpx
import numpy as np
import pytest
import torch

from counterflow.client import ClassifyQuery, Client, Constraints, CounterfactualQuery, Draft, ServiceError
from counterflow.descriptions import ModelCard
from counterflow.dynamic.queries import DynamicClassifyQuery, DynamicCounterfactualQuery
from counterflow.queries import MAX_BATCH_LENGTH
from service.routes.lookups import AuditQuery
from tests.graphs import applied
from tests.peers import KEY, real_server

METHODS = {"/healthz": "healthy", "/readyz": "ready", "/models/{ref}": "model"}


@pytest.fixture(scope="module")
def url(node_store, tmp_path_factory):
    with real_server(node_store, tmp_path_factory.mktemp("store")) as url:
        yield url


@pytest.fixture(scope="module")
def client(url):
    with Client(url, api_key=KEY) as client:
        yield client


def arguments(method):
    return set(inspect.signature(method).parameters) - {"self"}


def test_every_route_has_a_method_that_takes_its_parameters(url):
    paths = httpx.get(f"{url}/openapi.json", trust_env=False).json()["paths"]
    assert "/dynamic/graphs" in paths
    for path, operations in paths.items():
        method = getattr(Client, METHODS.get(path, path[1:].replace("/", "_")))
        if path == "/audit":
            assert arguments(method) == set(AuditQuery.model_fields)
        elif "get" in operations:
            assert arguments(method) == {each["name"] for each in operations["get"].get("parameters", [])}


@pytest.mark.parametrize(
    ("method", "query"),
    [
        (Client.classify, ClassifyQuery),
        (Client.counterfactual, CounterfactualQuery),
        (Client.letter, CounterfactualQuery),
        (Client.dynamic_classify, DynamicClassifyQuery),
        (Client.dynamic_counterfactual, DynamicCounterfactualQuery),
    ],
)
def test_every_field_of_a_query_is_an_argument_that_is_sent(client, method, query):
    assert arguments(method) == set(query.model_fields)
    for name in query.model_fields:
        with pytest.raises(ServiceError, match=f"'{name}['.]") as refused:
            method(client, **{name: [[]]})
        assert refused.value.status == 422


def test_an_answers_changes_give_its_probabilities(client):
    constraints = Constraints(immutable=["age"], ranges={"score": (None, 1.0)})
    answer = client.counterfactual("a/b", "c0", method="sparse", constraints=constraints)
    assert (answer.valid, answer.node_id, answer.target_class) == (True, "a/b", "c0")
    again = client.classify("a/b", features=applied(answer.changes))
    assert again.probabilities == pytest.approx(answer.counterfactual.probabilities, abs=1e-4)
    assert re.search(rf"Feature +Before +After +Change\n {answer.changes[0].feature} ", str(answer))


def test_finding_nothing_is_an_answer(client):
    answer = client.counterfactual("7", constraints={"max_changes": 0})
    assert (answer.valid, answer.status) == (False, "not_found")


def test_a_letter_is_the_library_s_for_the_same_arguments(url, load):
    proposal = {"features": {"age": 31, "housing": "free"}}
    expected = load("table").letter(node_id="a/b", target_class="c0", proposal=proposal)
    with Client(url, api_key=KEY, model="table") as client:
        assert client.letter("a/b", "c0", proposal=proposal) == expected
        assert "model words@1" in client.letter(7, "c0", model="words")
        with pytest.raises(TypeError, match="propsal"):
            client.letter(7, propsal=proposal)


def test_false_and_zero_are_sent(client):
    assert client.counterfactual("n4", 0, focus=False).target_class == "c0"
    assert client.nodes(limit=0).nodes == []


def test_the_clients_model_answers_unless_a_call_names_another(url):
    with Client(url, api_key=KEY, model="words") as client:
        draft = Draft(text="alpha zulu", links=[7])
        assert client.classify(draft=draft).unknown_words == ["zulu"]
        assert client.nodes(model="table").model == "table@1"
        answers = client.classify_batch([ClassifyQuery(node_id=7), {"node_id": 7, "model": "table"}])
    assert [answer.model for answer in answers] == ["words@1", "table@1"]


def test_numpy_and_torch_values_are_sent_as_plain_ones(client):
    plain = client.classify("7", features={"age": 30, "score": 0.5, "insured": True})
    features = {"age": np.int32(30), np.str_("score"): torch.tensor(0.5), "insured": np.True_}
    assert client.classify(np.int64(7), features=features).probabilities == plain.probabilities


def test_a_bad_item_of_a_batch_fails_alone(client):
    queries = [CounterfactualQuery(node_id="007"), {"node_id": "nobody"}, {"node_id": 7, "ww": 2}]
    answer, unknown, misspelt = client.counterfactual_batch(queries)
    assert answer.node_id == "007"
    assert [(error.status, error.code) for error in (unknown, misspelt)] == [
        (404, "unknown_node"),
        (422, "invalid_request"),
    ]


def test_a_batch_may_be_of_any_length(client):
    ids = [f"n{3 + place % 80}" for place in range(MAX_BATCH_LENGTH + 2)]
    assert [answer.node_id for answer in client.classify_batch({"node_id": id_} for id_ in ids)] == ids
    assert client.classify_batch([]) == []


def test_a_batch_is_split_to_fit_the_servers_body_limit(client):
    texts = [f"{word} " * repeats for word, repeats in (("xray", 6000), ("yankee", 9000), ("zulu", 6000))]
    first, too_large, last = client.classify_batch({"model": "words", "draft": {"text": t}} for t in texts)
    assert (first.unknown_words, too_large.code, last.unknown_words) == (["xray"], "body_too_large", ["zulu"])


def test_the_catalogue(client):
    page = client.nodes("n1", limit=2, offset=1)
    assert (page.total, [node.node_id for node in page.nodes]) == (10, ["n11", "n12"])
    assert {node.predicted_class for node in client.nodes(predicted_class="c1").nodes} == {"c1"}
    assert client.node("a/b").node_id == "a/b"
    assert len(client.node(7, limit=3).neighbours) == 3
    assert {node.label for node in client.nodes(label="c2", classifier="gcn").nodes} == {"c2"}
    for ask in (client.nodes, client.node):
        with pytest.raises(ServiceError, match="no classifier 'gnc'"):
            ask("7", classifier="gnc")
    full, brief = client.models().models, client.models(brief=True).models
    assert [card.model_dump() for card in brief] == [
        card.model_dump(include=set(ModelCard.model_fields)) for card in full
    ]
    importance = client.importance("c2", "c1", limit=2)
    assert (importance.from_class, importance.to_class, len(importance.features)) == ("c2", "c1", 2)


def test_each_card_has_the_type_of_its_kind(client):
    cards = {card.name: card for card in client.models().models}
    assert (cards["table"].nodes, cards["tiny-dynamic"].oracle) == (90, "cycle")
    assert client.model("table@1") == cards["table"]
    assert client.model("tiny-dynamic") == cards["tiny-dynamic"]


def test_a_dynamic_answers_graph_can_be_asked_about(client):
    (stored,) = client.dynamic_graphs(limit=1).graphs
    assert client.dynamic_classify(stored.graph_id).predicted_class == stored.predicted_class
    answer = client.dynamic_counterfactual(stored.graph_id, k=5)
    assert (answer.valid, answer.vouched_by, answer.k) == (True, "oracle", 5)
    again = client.dynamic_classify(graph=answer.counterfactual.graph)
    assert again.probabilities == pytest.approx(answer.counterfactual.probabilities)
    triangle = client.dynamic_classify(graph={"n": 3, "edges": np.array([[0, 1], [1, 2], [0, 2]])})
    assert len(triangle.graph.edges) == 3


def test_probes_and_metrics(client):
    assert (client.healthy(), client.ready()) == (True, True)
    assert 'counterflow_model_loaded{model="table"' in client.metrics()


def test_the_key_comes_from_the_environment_unless_given(url, monkeypatch):
    monkeypatch.setenv("COUNTERFLOW_API_KEY", f"{KEY}\n")
    with Client(url) as client:
        assert client.nodes().total == 90
    with Client(url, api_key="") as client, pytest.raises(ServiceError, match="401 unauthorized"):
        client.classify_batch([{"node_id": 7}])


def test_groups_travel_as_data_and_never_as_a_path(client, load, url, tmp_path):
    (path := tmp_path / "groups.csv").write_text(f"id;sex;note\n7;F;{'x' * 60_000}\n007;M;\nnobody;F;\n")
    asked = {"bands": [40], "groups": path, "max_nodes": 90}
    served = client.audit(["sex", "age"], "c1", model="table", **asked)
    assert served == load("table").audit("sex,age", "c1", progress=False, **asked)
    assert {group.value.split(" & ")[0] for group in served.groups} == {"F", "M", "not known"}
    with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {KEY}"}, trust_env=False) as http:
        body = {"by": "sex", "to_class": "c1", "groups": str(path)}
        for reply in (http.post("/audit", json=body), http.get("/audit", params=body)):
            assert (reply.status_code, "groups" in reply.json()["detail"]) == (422, True)
        banded = http.get("/audit", params={"by": "age", "bands": "40", "to_class": "c1", "max_nodes": 20})
        assert {group["value"] for group in banded.json()["groups"]} <= {"under 40", "40 or more"}
    for by, status, cause in (("note", 413, "body is over"), ("sexe", 422, "Did you mean 'sex'")):
        with pytest.raises(ServiceError, match=cause) as refused:
            client.audit(by, "c1", groups=path)
        assert refused.value.status == status


def test_a_served_audit_has_the_library_s_figures(client, load):
    request = {"method": "sparse", "constraints": Constraints(max_changes=2)}
    served = client.audit("housing", "c1", request=request, model="table")
    assert served == load("table").audit("housing", "c1", request=request, progress=False)
    with pytest.raises(ServiceError, match="'w'") as refused:
        client.audit("housing", "c1", request={"w": 0}, model="table")
    assert refused.value.status == 422
