"""The routes over real models, held to their own description."""

import shutil

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode, checks

from service.app import create_app
from service.examples import examples_for
from service.settings import Settings
from tests.service.harness import BODIES, Server, problem

MODELS = ["table", "words"]
DYNAMIC = "tests/fixtures/store-1/tiny-dynamic"
LOOKUPS = ["/nodes", "/node", "/importance", "/audit", "/dynamic/graphs", "/models/{ref}"]
PLAIN = ["/models", "/healthz", "/readyz", "/metrics"]


@pytest.fixture(scope="module")
def real(node_store, tmp_path_factory, pytestconfig):
    root = tmp_path_factory.mktemp("served")
    for bundles in (*(node_store / name for name in MODELS), pytestconfig.rootpath / DYNAMIC):
        shutil.copytree(bundles, root / bundles.name)
    server = Server(create_app(Settings(store=root, device="cpu", search_process=False)))
    server.on_loop(server.runtime.registry.scanned.wait())
    yield server
    server.stop()


@pytest.fixture(scope="module")
def description(real):
    return real.get("/openapi.json").json()


@pytest.fixture(scope="module")
def schema(real):
    return schemathesis.openapi.from_url(str(real.base_url.join("/openapi.json")))


@pytest.fixture(scope="module")
def names(real):
    """For each model, and each field that names something, names that exist."""
    found = {}
    for card in real.get("/models").json()["models"]:
        path, key = ("/nodes", "node") if card["kind"] == "node" else ("/dynamic/graphs", "graph")
        page = real.get(path, params={"model": card["name"]}).json()[f"{key}s"]
        found[card["name"]] = {
            "model": card["name"],
            f"{key}_id": [each[f"{key}_id"] for each in page],
            "feature": [feature["name"] for feature in card.get("features", ())],
            "class": card["classes"],
        }
    return found


def grounded(value, names, random, field=None):
    """A generated request with real names for its random ones, so that it gets as far as a model."""
    if isinstance(value, list):
        return [grounded(item, names, random, field) for item in value]
    if isinstance(value, dict) and field in ("features", "ranges"):
        return {random.choice(names["feature"]): item for item in value.values()}
    if isinstance(value, dict):
        is_query = field in (None, "requests") and "requests" not in value
        model = {"model": names["model"]} if is_query else {}
        return {key: grounded(item, names, random, key) for key, item in value.items()} | model
    if field in ("immutable", "mutable", "increase_only", "decrease_only"):
        return random.choice(names["feature"])
    pool = names.get(
        {"links": "node_id", "by": "feature"}.get(field, "class" if str(field).endswith("_class") else field)
    )
    return random.choice(pool) if pool and value is not None else value


def mended(body, path, names):
    """Few bodies get all their fields right at once. This keeps one, and asks about something that exists."""
    if not isinstance(body, dict) or path.endswith("/batch"):
        return body
    subject = "graph_id" if "dynamic" in path else "node_id"
    target = {"target_class": names["class"][0]} if path == "/letter" else {}
    return dict(list(body.items())[:1]) | target | {"model": names["model"], subject: names[subject][0]}


def test_every_route_is_listed_here(description):
    assert sorted(description["paths"]) == sorted(
        [*BODIES, *LOOKUPS, *PLAIN, "/graphs", "/ranking"]
    )  # See test_subjects.py.


@pytest.mark.parametrize("path", BODIES + LOOKUPS + PLAIN)
def test_no_request_gets_a_5xx_or_a_reply_outside_the_schema(real, schema, names, path):
    operation = schema[path]["POST" if path in BODIES else "GET"]
    modes = [GenerationMode.POSITIVE] if path in PLAIN else list(GenerationMode)
    statuses = set()

    @settings(
        max_examples=1 if path in PLAIN else 25,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )
    @given(st.one_of([operation.as_strategy(generation_mode=mode) for mode in modes]), st.randoms())
    def check(case, random):
        known = names["tiny-dynamic" if "dynamic" in path else random.choice(MODELS)]
        named = [grounded(part, known, random) for part in (case.body, case.query)]
        query = named[1]
        if path == "/audit":  # These models have no desired class, and few bands are in order.
            query = {"model": known["model"], "by": random.choice(known["feature"]), "to_class": "c0"}
        for parts in [(case.body, case.query), named, (mended(named[0], path, known), query)]:
            case.body, case.query = parts
            if parts is named and "{ref}" in path:
                case.path_parameters = {"ref": random.choice(MODELS)}
            response = case.call_and_validate(
                checks=[
                    checks.not_a_server_error,
                    checks.status_code_conformance,
                    checks.content_type_conformance,
                    checks.response_schema_conformance,
                ]
            )
            assert b'"internal_error"' not in response.content  # As one item of a batch.
            statuses.add(response.status_code)

    check()
    assert 200 in statuses


def test_the_examples_in_the_description_work_as_they_stand(real, description):
    for path in [*BODIES, "/audit"]:
        for example in description["paths"][path]["post"]["requestBody"]["content"]["application/json"][
            "examples"
        ].values():
            response = real.post(path, json=example["value"])
            assert response.status_code == 200, response.text
            if path == "/letter":
                assert "<article>" in response.text
            else:
                assert not any("error" in entry for entry in response.json().get("results", ()))
    for path in LOOKUPS:
        parameters = description["paths"][path]["get"]["parameters"]
        values = {each["name"]: each["example"] for each in parameters if "example" in each}
        assert real.get(path.format(ref=values.pop("ref", "")), params=values).status_code == 200


def test_a_private_server_s_examples_work_too(real):
    for kind in ("node", "dynamic"):
        for path, examples in examples_for(
            real.runtime.registry.default(kind).model, kind, private=True
        ).items():
            assert all(real.post(path, json=body).status_code == 200 for body in examples.values())
    table = real.runtime.registry.current["table"].model
    for body in examples_for(table, "node", private=True)["/counterfactual"].values():
        answer = table.explain(**body)
        assert answer.valid or answer.method == "links", body
        assert not any(name in str(body) for name in ("income", "housing", "c0"))


def test_posting_an_answer_back_gives_its_probabilities(real, names):
    requests = [{"node_id": node, "model": "table"} for node in names["table"]["node_id"][:10]]
    results = real.post("/counterfactual/batch", json={"requests": requests}).json()["results"]
    answers = [entry["result"] for entry in results]
    assert any(answer["valid"] for answer in answers)
    for request, answer in zip(requests, answers, strict=True):
        after = {change["feature"]: change["after"] for change in answer["changes"]}
        again = real.post("/classify", json=request | {"features": after}).json()
        assert again["probabilities"] == pytest.approx(answer["counterfactual"]["probabilities"], abs=1e-4)


def test_a_model_s_errors_have_their_statuses(real):
    node = real.get("/nodes").json()["nodes"][0]["node_id"]
    problem(real.ask("no such node"), 404, "unknown_node")
    problem(real.get("/node", params={"node_id": "no/such/node"}), 404, "unknown_node")
    problem(real.post("/dynamic/classify", json={"graph_id": "no such graph"}), 404, "unknown_graph")
    problem(real.ask(node, target_class="no such class"), 422, "unknown_class")
    problem(real.ask(node, features={"no such feature": 1}), 422, "unknown_feature")
