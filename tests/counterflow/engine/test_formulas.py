"""No answer breaks a formula or a `holds` rule, and keeping them costs few answers."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

from counterflow.errors import ContradictoryConstraintsError, InvalidDataError, InvalidRequestError
from counterflow.features import Feature
from counterflow.graphs.formulas import worked_out
from counterflow.node_model import NodeModel
from counterflow.profile import Profile
from counterflow.queries import CounterfactualQuery
from tests.applicants import PROFILE, applicants, obeys, on_the_grid, row_of
from tests.counterflow.fast.test_compiled import without_pytorch
from tests.graphs import applied, assert_same, flagged_graph, publish, random_graph
from tests.judge import Judge

METHODS = [("flow", name) for name in ("ecinn", "sparse", "nearest", "wachter", "mixed")] + [
    ("gcn", "sparse")
]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    return publish(store, applicants(), profile=Profile.checked(PROFILE), immutable=("debts",), epochs=20)


@pytest.fixture(scope="module")
def model(bundle):
    return NodeModel(bundle, "cpu")


@pytest.fixture(scope="module")
def judge(bundle):
    return Judge.of_bundle(bundle.path)


@pytest.mark.parametrize("most", [None, 2])
@pytest.mark.parametrize(("classifier", "method"), METHODS)
def test_no_attempt_breaks_a_formula_or_rule(model, judge, classifier, method, most):
    asked = {"classifier": classifier, "method": method, "constraints": {"max_changes": most}}
    few = method in ("wachter", "mixed")
    rows = model.explain_many(judge.ids[20 : 24 if few else 44], progress=False, **asked).to_pylist()
    for row in rows:
        changes = {each["feature"]: each["after"] for each in row["changes"]}
        assert obeys(row_of(judge, row["node_id"]) | changes)
        assert len(changes) <= (most or 5)
    for row in [row for row in rows if row["status"] == "found"][:3]:
        printed = {"changes": row["changes"], "link_changes": row.get("link_changes", [])}
        assert judge.probabilities(row, {"classifier": classifier}, printed)["yes"] >= 0.9
    assert any(row["changes"] for row in rows)


@pytest.mark.parametrize("most", [None, 2])
def test_nearly_all_that_an_exhaustive_grid_finds_is_found(model, judge, most):
    nodes = judge.ids[20:140]
    possible = {node for node in nodes if on_the_grid(judge, node, most)}
    assert 50 < len(possible) < len(nodes) - 5
    for method in ("ecinn", "sparse"):
        table = model.explain_many(
            nodes, method=method, w=1, constraints={"max_changes": most}, progress=False
        )
        statuses = {row["node_id"]: row["status"] for row in table.to_pylist() if row["node_id"] in possible}
        needed = [status for status in statuses.values() if status != "already_target"]
        assert needed.count("found") >= 0.95 * len(needed) > 25


@pytest.mark.parametrize("constraints", [None, {"max_changes": 3}, {"ranges": {"months": [30, 36]}}])
@pytest.mark.parametrize("method", ["ecinn", "sparse"])
def test_the_compiled_kernel_settles_as_pytorch_does(bundle, model, judge, method, constraints):
    plain = NodeModel(bundle, "cpu", compiled=False)
    for node in judge.ids[20:27]:
        query = CounterfactualQuery(node_id=node, method=method, constraints=constraints)
        if (answer := plain.explain(query)).valid:  # Saying why one is not takes PyTorch.
            assert_same(without_pytorch(model.explain, query), answer)
        assert obeys(row_of(judge, node) | applied(answer.changes))


def test_an_expression_with_a_missing_value_holds_its_other_columns(model, judge):
    rows = model.explain_many(judge.ids[:20], min_probability=0.999, progress=False).to_pylist()
    changed = [
        {each["feature"] for row in part for each in row["changes"]} for part in (rows[:10], rows[10:])
    ]
    assert changed[0] == {"years"}
    with pytest.raises(
        ContradictoryConstraintsError, match="while 'amount', to which an expression ties it, is missing"
    ):
        model.explain(node_id="3", constraints={"mutable": ["months"], "ranges": {"months": [60, 66]}})
    assert changed[1] == {"amount", "months", "instalment", "net pay"}


def test_a_formula_follows_what_ifs_drafts_and_proposals(model, judge):
    own = row_of(judge, "30")
    months = 6 if own["months"] != 6 else 12
    both = {"months": months, "instalment": round(own["amount"] / months, 2)}
    expected = judge.probabilities({"node_id": "30", "features": both}, {"classifier": "flow"})
    given = {name: value for name, value in own.items() if name != "instalment"} | {"months": months}
    proposal = model.explain(node_id="30", proposal={"features": {"months": months}})
    assert applied(proposal.changes) == both
    for reply in (
        model.classify(node_id="30", features={"months": months}),
        model.classify(draft={"features": given}),
        proposal.counterfactual,
    ):
        assert reply.probabilities == pytest.approx(expected, abs=1e-4)
    (warning,) = model.classify(node_id="30", features={"instalment": own["instalment"] * 1.1}).warnings
    assert (warning.code, warning.feature) == ("broken_rule", "instalment")
    with pytest.raises(InvalidRequestError, match="'instalment' = amount / months comes to inf"):
        model.classify(node_id="30", features={"months": 0})
    with pytest.raises(ContradictoryConstraintsError, match="breaks a rule"):
        model.explain(node_id="30", proposal={"features": {"years": own["age"] - 13}})


def test_a_drafts_blanks_keep_the_conditions(model):
    assert model.classify(draft={"features": {"age": 27}}).assumed_features["years"] > 2
    assert model.classify(draft={"features": {"age": 16}}).assumed_features["years"] == 2
    assert model.classify(draft={"features": {"net pay": 8}}).assumed_features["amount"] == 6000


def test_constraints_on_a_formulas_column_bind_its_inputs(model, judge):
    asked = {"min_probability": 0.999, "method": "sparse", "progress": False}
    for constraints, check in (
        ({"immutable": ["instalment"]}, lambda values: not values),
        ({"ranges": {"instalment": [100, None]}}, lambda values: min(values) >= 100),
        ({"mutable": ["months"]}, len),
    ):
        rows = model.explain_many(judge.ids[20:60], constraints=constraints, **asked).to_pylist()
        assert check([c["after"] for row in rows for c in row["changes"] if c["feature"] == "instalment"])
    with pytest.raises(ContradictoryConstraintsError, match="Give ranges for the features"):
        model.explain(node_id="30", constraints={"ranges": {"instalment": [0, 1]}})


def test_a_users_model_keeps_them_too(judge):
    x, weights = torch.tensor(judge.x), torch.tensor([-3e-4, 0, 0.5, 0.9, 0, -5e-3, 0], dtype=torch.float64)
    model = NodeModel.from_pyg(
        lambda x, edge_index: torch.stack([x[:, 6] + 6, x @ weights], 1),
        Data(x, torch.tensor([[0, 1], [1, 0]])),
        feature_names=list(judge.columns),
        classes=["no", "yes"],
        profile=PROFILE,
    )
    rows = model.explain_many(judge.ids[:16], progress=False).to_pylist()
    assert sum(row["status"] == "found" for row in rows) > 8
    for row in rows:
        assert obeys(
            row_of(judge, row["node_id"]) | {each["feature"]: each["after"] for each in row["changes"]}
        )


def test_a_users_model_reads_codes_but_no_arithmetic_or_search_does(judge):
    x = torch.tensor(judge.x)
    x[:30, [1, 5]] = -1
    coded = {"months": {"missing": [-1]}, "instalment": {"missing": [-1], "formula": "amount / months"}}
    model = NodeModel.from_pyg(
        lambda x, edge_index: torch.stack([x[:, 5].abs() / 100 + 9, x[:, 1] + x[:, 2] / 9], 1),
        Data(x, torch.tensor([[0, 1], [1, 0]])),
        feature_names=list(judge.columns),
        profile={"desired": "1", "features": coded},
    )
    assumed = model.classify(node_id=50, features={"months": -1}).assumed_features
    assert assumed == {"months": -1, "instalment": -1}
    assert {
        each.feature for each in model.classify(node_id=int(x[:30, 0].argmax()), reasons=True).reasons
    } <= {"years"}
    proposal = model.explain(node_id=1, proposal={"features": {"amount": 500}})
    assert applied(proposal.changes) == {"amount": 500}
    assert (
        proposal.counterfactual.probabilities
        == model.classify(node_id=1, features={"amount": 500}).probabilities
    )
    answer = model.explain(node_id=1, constraints={"mutable": ["months"]})
    assert (answer.changes, "Give what is missing in 'features'." in answer.detail) == ([], True)


@pytest.mark.parametrize(
    "text",
    [
        "a - b - 2 * -a / (b + 0.5) ** 2",
        "min(a, b, 1) + max(a, 0)",
        "0 < a <= b",
        "a > 1 or not b and a != 0",
        "(a == b) + (a >= 2)",
    ],
)
def test_expressions_mean_what_they_do_in_python(text):
    x = np.array([(a, b, 0.0) for a in range(-1, 4) for b in range(3)])
    profile = Profile(features={"c": {"formula": text}})
    values = worked_out(profile, [Feature(name, "continuous") for name in "abc"], x)["c"]
    assert values.tolist() == pytest.approx([float(eval(text, {"a": a, "b": b})) for a, b, _ in x.tolist()])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("incme / 2", "There is no feature 'incme'. Did you mean 'income'"),
        ("income /", "cannot be read"),
        ("income ^ 2", "cannot be read"),
        ("income # + age", "cannot be read"),
        ("print(income)", "cannot be read"),
        ("income.real", "cannot be read"),
        ("income + 'a'", "cannot be read"),
        ("income * 1e999", "cannot be read"),
        ("-" * 490 + "age", "cannot be read"),
        ("age + " * 200 + "1", "at most 500 characters"),
        ("3", "at least one other column"),
        ("housing + 1", "'housing' is categorical"),
        ("score + 1", "depends on itself"),
        ("income / age", "90 of 90 nodes, such as '7', break score = income / age"),
    ],
)
def test_a_bad_formula_names_its_key(tmp_path, formula, message):
    with pytest.raises(InvalidDataError, match=f"'features.score.formula': .*{message}"):
        publish(
            tmp_path, random_graph(), profile=Profile.checked({"features": {"score": {"formula": formula}}})
        )


def test_a_flags_formula_is_checked_exactly(tmp_path):
    graph = random_graph()
    graph.x[:, 2] = graph.x[:, 1] < 40
    with pytest.raises(InvalidDataError, match="90 of 90 nodes"):
        publish(tmp_path, graph, profile=Profile(features={"insured": {"formula": "age >= 40"}}))


@pytest.mark.parametrize(
    ("holds", "message"),
    [("age - 14", "(?i:give) a comparison"), ("age = 3", "cannot be read"), ("age < 0", "break age < 0")],
)
def test_a_bad_rule_names_its_key(tmp_path, holds, message):
    with pytest.raises(InvalidDataError, match=rf"'rules\[1\].holds': .*{message}"):
        publish(tmp_path, random_graph(), profile=Profile.checked({"rules": [{"holds": holds}]}))


def test_a_condition_on_a_flag_keeps_the_rules_between_flags(tmp_path):
    graph = flagged_graph()
    x = graph.x.copy()
    x[:, 1] = np.where(x[:, -3] > 0, np.maximum(x[:, 1], 40), x[:, 1])
    profile = Profile(rules=[{"holds": "not over_3 or age >= 40"}])
    model = NodeModel(publish(tmp_path, replace(graph, x=x), profile=profile), "cpu")
    assert {"exactly_one": ["red", "green", "blue"]} in model.card().rules
    flags, reached = [feature.name for feature in graph.features[6:]], 0
    asked = {"constraints": {"mutable": flags}, "min_probability": 0.99, "progress": False}
    for method in ("ecinn", "sparse", "nearest"):
        for row in model.explain_many(graph.ids[:40], method=method, **asked).to_pylist():
            changes = {each["feature"]: each["after"] for each in row["changes"]}
            now = dict.fromkeys(flags, 0) | model.node(row["node_id"]).features | changes
            assert now["red"] + now["green"] + now["blue"] == 1
            assert now["over_1"] >= now["over_2"] >= now["over_3"] <= (now["age"] >= 40)
            reached += changes.get("over_3") == 1
    assert reached
