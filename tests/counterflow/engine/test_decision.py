"""A declared decision rules every answer: its threshold, desired class, protected and missing values."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

from counterflow.errors import ContradictoryConstraintsError, InvalidDataError, InvalidRequestError
from counterflow.features import Feature
from counterflow.graphs.protected import meaning_of
from counterflow.node_model import NodeModel
from counterflow.profile import Profile
from counterflow.queries import CounterfactualQuery
from tests.counterflow.fast.test_compiled import without_pytorch
from tests.graphs import TABLE, applied, assert_same, flagged_graph, publish, random_graph
from tests.judge import Judge

THRESHOLD = 0.7
CODE = 9_999_999
METHODS = [("flow", "ecinn"), ("flow", "sparse"), ("flow", "nearest"), ("gcn", "sparse")]


def with_gaps(graph):
    """Every fourth `score` is blank, and every fifth `income` is a code."""
    blank, x = np.zeros((graph.num_nodes, len(graph.features)), bool), graph.x.copy()
    blank[::4, 5], x[::4, -1], x[1::5, 0] = True, 0.0, CODE
    labels = np.where(np.arange(graph.num_nodes) % 7, graph.labels, 0)  # So that some decisions are close.
    return replace(graph, x=x, missing=csr_array(blank), labels=labels)


@pytest.fixture(scope="module", params=[2, 3], ids=["two classes", "three classes"])
def bundle(request, tmp_path_factory):
    profile = Profile(desired="c1", threshold=THRESHOLD, features={"income": {"missing": [CODE]}})
    graph = with_gaps(random_graph(classes=request.param))
    return publish(tmp_path_factory.mktemp("store"), graph, profile=profile, epochs=30, seed=1)


@pytest.fixture(scope="module")
def model(bundle):
    return NodeModel(bundle, "cpu")


@pytest.fixture(scope="module")
def judge(bundle):
    return Judge.of_bundle(bundle.path)


def decided(chances):
    others = {name: chance for name, chance in chances.items() if name != "c1"}
    return "c1" if chances["c1"] >= THRESHOLD else max(others, key=others.get)


def truth(judge, node, answer=None, classifier="flow"):
    return judge.probabilities({"node_id": node}, {"classifier": classifier}, answer and answer.model_dump())


def test_the_threshold_decides_every_class(model, judge):
    chances = {node: truth(judge, node) for node in judge.ids}
    expected = {node: decided(each) for node, each in chances.items()}
    assert any(expected[node] != max(each, key=each.get) for node, each in chances.items())
    assert {node: model.classify(node_id=node).predicted_class for node in judge.ids} == expected
    assert {each.node_id: each.predicted_class for each in model.nodes(limit=200).nodes} == expected
    table = model.explain_many(progress=False).to_pylist()
    assert {row["node_id"]: row["predicted_class"] for row in table} == expected
    assert {row["target_class"] for row in table} == {"c1"}
    assert all((row["status"] == "already_target") == (row["predicted_class"] == "c1") for row in table)


@pytest.mark.parametrize("target", [None, "c0"])
@pytest.mark.parametrize(("classifier", "method"), METHODS)
def test_answers_cross_the_threshold_and_spare_what_is_held(model, judge, classifier, method, target):
    found = 0
    now = {node: truth(judge, node, None, classifier) for node in judge.ids}
    short = [node for node in now if decided(now[node]) != (target or "c1")]
    for node in sorted(short, key=lambda node: -now[node][target or "c1"])[:6]:
        answer = model.explain(node_id=node, classifier=classifier, method=method, target_class=target, w=1)
        chances = truth(judge, node, answer, classifier)
        assert answer.target_class == (target or "c1")
        assert answer.counterfactual.predicted_class == decided(chances)
        assert answer.valid <= (decided(chances) == answer.target_class)
        assert not {"age", *model.node(node).missing} & set(applied(answer.changes))
        found += answer.status == "found"
    assert found >= 3


@pytest.mark.parametrize("method", ["ecinn", "sparse"])
def test_the_compiled_kernel_decides_as_pytorch_does(bundle, model, judge, method):
    plain = NodeModel(bundle, "cpu", compiled=False)
    for node in judge.ids[:16]:
        query = CounterfactualQuery(node_id=node, method=method)
        assert_same(without_pytorch(model.explain, query), plain.explain(query))


def test_a_missing_value_is_never_shown_as_the_nodes_own(model):
    detail, answer = model.node("n16"), model.explain(node_id="n16")
    assert detail.missing == ["income", "score"] == list(answer.assumed_features)
    assert not {"income", "score"} & set(detail.features)
    assert [each.feature for each in answer.warnings if each.code == "assumed"] == detail.missing
    assert max(answer.assumed_features["income"], model.card().features[0].high) < 100_000
    assert model.classify(node_id="n16", features={"score": 1}).assumed_features.keys() == {"income"}
    assert model.classify(node_id="n3", features={"income": CODE}).assumed_features.keys() == {"income"}


def test_a_freed_missing_value_changes_from_null(model):
    asked = {"constraints": {"mutable": ["score"]}, "method": "sparse", "min_probability": 0.99}
    (change,) = model.explain(node_id="n12", **asked).changes
    assert (change.feature, change.before, change.delta) == ("score", None, None)
    blank, known = model.explain_many(["n12", "n3"], progress=False, **asked).to_pylist()
    assert (blank["changes"][0]["before"], blank["changes"][0]["after"]) == (None, change.after)
    assert known["changes"][0]["before"] == model.node("n3").features["score"]


@pytest.mark.parametrize("options", [{}, {"method": "nearest"}, {"method": "mixed"}])
def test_the_bulk_call_spares_each_nodes_own_blanks(model, judge, options):
    rows = model.explain_many(judge.ids[:9], progress=False, **options).to_pylist()
    changed = set()
    for row in rows:
        own, missing = {each["feature"] for each in row["changes"]}, model.node(row["node_id"]).missing
        assert not own & {"age", *missing}
        assert [each["feature"] for each in row["warnings"] if each["code"] == "assumed"] == missing
        changed |= own
    assert changed & {"income", "score"}


def test_a_request_lifts_a_guessed_protection_but_not_a_declared_one(model, tmp_path):
    asked = {"node_id": "n3", "constraints": {"mutable": ["age"]}, "min_probability": 0.99}
    assert model.card().protected == ["age"]
    assert list(applied(model.explain(**asked).changes)) == ["age"]
    with pytest.raises(ContradictoryConstraintsError, match="move 'age', which is left alone by default"):
        model.explain(node_id="n3", constraints={"ranges": {"age": [90, 95]}})
    profile = Profile(features={"age": {"protected": False}, "debt": {"protected": True}})
    declared = NodeModel(publish(tmp_path, random_graph(), profile=profile, epochs=2), "cpu")
    assert declared.card().protected == ["debt"]
    answer = declared.explain(**asked | {"constraints": {"mutable": ["age", "debt"]}})
    assert list(applied(answer.changes)) == ["age"]


@pytest.mark.parametrize(
    ("meaning", "names"),
    [
        ("age", "Age age_in_years applicantAge DAYS_BIRTH dob birth_year AGE_GROUP"),
        ("sex", "Gender CODE_GENDER sex_female is_male personal_status_and_sex woman"),
        ("marital status", "Single is_married MaritalStatus maritalstatus NAME_FAMILY_STATUS"),
        ("ethnicity", "race_white Ethnicity is_black"),
        ("nationality", "ForeignWorker native-country citizenship"),
        ("religion", "religion"),
        ("disability", "has_disability disabled"),
        ("a date", "issue_date date_opened"),
        ("a year", "application_year"),
        ("an id", "branch_id zip_code"),
        ("", "mortgage average_usage wage essex single_family_home alerts_disabled income_per_year"),
        ("", "foreign_transactions years_employed paid valid white_blood_cells trace f12"),
    ],
)
def test_names_that_plainly_mean_a_protected_trait(meaning, names):
    assert {name: meaning_of(Feature(name, "count")) for name in names.split()} == dict.fromkeys(
        names.split(), meaning
    )


def test_reasons_are_the_largest_gains_of_one_typical_value(model, judge):
    granted = [model.node(node) for node in judge.ids if decided(truth(judge, node)) == "c1"]
    typical = {}
    for name in ("income", "insured", "housing", "debt", "score"):
        values = sorted(each.features.get(name, 0) for each in granted if name not in each.missing)
        typical[name] = max(values, key=values.count) if name == "housing" else values[(len(values) - 1) // 2]
    given = 0
    for node in [node for node in judge.ids if decided(truth(judge, node)) != "c1"][:8]:
        now, own = truth(judge, node)["c1"], model.node(node)
        then = {
            name: judge.probabilities({"node_id": node, "features": {name: value}}, {"classifier": "flow"})[
                "c1"
            ]
            for name, value in typical.items()
            if name not in own.missing
        }
        helps = [name for name in then if then[name] / (1 - then[name]) > 1.0101 * now / (1 - now)]
        reasons = model.classify(node_id=node, reasons=True).reasons
        assert [each.feature for each in reasons] == sorted(helps, key=then.get, reverse=True)[:4]
        for each in reasons:
            assert (each.value, each.typical) == (own.features.get(each.feature, 0), typical[each.feature])
            assert each.effect == pytest.approx(then[each.feature] - now, abs=1e-4)
        assert model.explain(node_id=node, target_class="c0", reasons=True).reasons == reasons
        given += len(reasons)
    assert given >= 8


def test_reasons_need_a_class_to_count_against(load):
    with pytest.raises(InvalidRequestError, match="declares none"):
        load("table").classify(node_id="7", reasons=True)
    assert load("table").explain(node_id="7", reasons=True).reasons


def test_a_drafts_answer_replays_as_it_was_scored(tmp_path):
    model, replayed = NodeModel(publish(tmp_path, flagged_graph()), "cpu"), 0
    for flag in ("red", "green", "blue", "over_1", "over_2", "over_3", "owns", "rents"):
        for value in (0, 1):
            draft = {"features": {flag: value}}
            first = model.classify(draft=draft)
            flipped = model.classify(draft=draft, features={flag: 1 - value})
            assert flipped.assumed_features == first.assumed_features
            answer = model.explain(draft=draft, method="sparse", constraints={"mutable": [flag, "score"]})
            again = model.classify(draft=draft, features=applied(answer.changes))
            assert again.probabilities == pytest.approx(answer.counterfactual.probabilities, abs=1e-5)
            replayed += flag in applied(answer.changes)
    assert replayed


def test_the_profiles_min_survival_is_the_default(tmp_path):
    profile = Profile(desired="c1", min_survival=0.8)
    model = NodeModel(publish(tmp_path, random_graph(classes=2), profile=profile, twins=True), "cpu")
    rows = model.explain_many(method="sparse", progress=False).to_pylist()
    assert all((row["status"] == "already_target") == (row["predicted_class"] == "c1") for row in rows)
    found = [row for row in rows if row["status"] == "found"]
    assert min(row["survival"] for row in found) >= 0.8
    assert model.explain(node_id=found[0]["node_id"], method="sparse", min_survival=0).summary.survival < 0.8
    rows = model.explain_many(
        ["7", "007", "n3", "n4", "n5", "n6"], method="links", classifier="gcn", progress=False
    ).to_pylist()
    assert min(row["survival"] for row in rows if row["status"] == "found") >= 0.8


@pytest.mark.parametrize(
    ("profile", "message"),
    [
        ({"threshold": 0.7}, "Say which class the threshold is for"),
        ({"desired": "c1", "threshold": 70}, "'threshold'"),
        ({"min_survival": 0.9}, "'min_survival': Survival is measured on twins"),
        ({"features": {"age": {"protected": "yes"}}}, "'features.age.protected'"),
        ({"features": {"age": {"missing": 99}}}, "'features.age.missing'"),
        ({"features": {"age": {"missing": ["n/a"]}}}, "'features.age.missing'"),
        (
            {"features": {"housing": {"missing": ["rented"]}}},
            "'features.housing.missing': There is no category",
        ),
    ],
)
def test_a_bad_decision_names_its_key(tmp_path, profile, message):
    with pytest.raises(InvalidDataError, match=message):
        publish(tmp_path, random_graph(), profile=Profile.checked(profile))


def test_importance_spares_what_answers_do(model):
    assert "age" not in {each.feature for each in model.importance("c0", "c1").features}


@pytest.mark.parametrize("compiled", [True, False])
def test_no_answer_lands_on_a_code_among_the_real_values(tmp_path, compiled):
    graph = random_graph([Feature("balance", "integer"), TABLE[3]], nodes=200, classes=2, links=0)
    codes = {"balance": {"missing": [-1, 0, 1]}, "housing": {"missing": ["free"]}}
    bundle = publish(tmp_path, graph, profile=Profile(features=codes))
    model = NodeModel(bundle, "cpu", compiled=compiled)
    for method in ("ecinn", "sparse", "nearest"):
        rows = model.explain_many(method=method, w=1, progress=False).to_pylist()
        ends = {each["category_after"] or each["after"] for row in rows for each in row["changes"]}
        assert ends & {-2, 2}
        assert not ends & {-1, 0, 1, "free"}
    node = graph.ids[int(graph.x[:, 0].argmin())]
    asked = {"node_id": node, "target_class": model.node(node).predicted_class}
    assert (
        applied(model.explain(**asked, constraints={"ranges": {"balance": [-1, 2]}}).changes)["balance"] == 2
    )
    with pytest.raises(InvalidRequestError, match="'free' is a code"):
        model.explain(node_id=node, constraints={"allowed": {"housing": ["free"]}})


def test_a_rule_adds_nothing_protected_to_a_proposal(tmp_path):
    graph = random_graph([TABLE[0], Feature("female", "binary"), Feature("leave", "binary")])
    graph.x[:, 2] *= graph.x[:, 1]
    model = NodeModel(
        publish(tmp_path, graph, profile=Profile(rules=[{"implies": ["leave", "female"]}]), epochs=2), "cpu"
    )
    asked = {"node_id": graph.ids[int(graph.x[:, 1].argmin())]}
    with pytest.raises(ContradictoryConstraintsError, match="breaks a rule"):
        model.explain(**asked, proposal={"features": {"leave": 1}})
    both = {"leave": 1, "female": 1}
    assert applied(model.explain(**asked, proposal={"features": both}).changes) == both


def test_an_audit_says_what_recourse_obeyed_and_takes_freed_blanks(model):
    audit = model.audit("housing", request={"constraints": {"mutable": ["score"]}}, progress=False)
    assert (audit.constraints, audit.threshold) == ({"mutable": ["score"]}, THRESHOLD)
    assert "within the request's constraints" in str(audit)
