"""What an audit's groups are made from, and the decision, formulas and missing values that it follows."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

from counterflow.analyses.actions import Move, Plans
from counterflow.analyses.group_tables import read_groups
from counterflow.analyses.groups import Groups
from counterflow.analyses.trials import Trials
from counterflow.errors import InvalidRequestError
from counterflow.features import Feature
from counterflow.node_model import NodeModel
from counterflow.profile import Profile
from tests.counterflow.engine.test_formulas import PROFILE, applicants, obeys
from tests.graphs import served

GRAPH = applicants()
GRAPH = replace(GRAPH, features=(*GRAPH.features[:-1], Feature("debts, net", "continuous")))
NAMES = [feature.name for feature in GRAPH.features]
QUICK = {"request": {"constraints": {"mutable": ["debts, net"]}}, "progress": False}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return served(tmp_path_factory.mktemp("store"), GRAPH, profile=Profile.checked(PROFILE), epochs=20)


@pytest.fixture(scope="module")
def chances(model):
    return np.array([model.classify(node_id=node).probabilities["yes"] for node in GRAPH.ids])


def sizes(audit):
    return {group.value: group.nodes for group in audit.groups}


def test_bands_and_missing_values_make_groups_that_the_threshold_decides_on(model, chances, tmp_path):
    age, known = GRAPH.x[:, 4], GRAPH.missing.toarray()[:, 4] == 0
    members = {
        "under 20": known & (age < 20),
        "20 to under 24": known & (age >= 20) & (age < 24),
        "24 to under 60": known & (age >= 24),
        "not known": ~known,
    }
    before = datetime.now(UTC).date()
    found = model.audit("age", bands=[20, 24, 60], out=tmp_path / "a.html", **QUICK)
    assert sizes(found) == {name: each.sum() for name, each in members.items()}
    approved = {name: np.mean(chances[each] >= 0.9) for name, each in members.items()}
    assert (chances < 0.5).sum() < found.refused == (chances < 0.9).sum()
    for group in found.groups:
        ratio = group.estimates["approval_ratio"]
        assert group.approval_ratio == pytest.approx(approved[group.value] / approved[found.reference])
        assert ratio.low <= group.approval_ratio <= ratio.high
    assert (found.to_class, found.threshold, found.date >= before) == ("yes", 0.9, True)
    for text in (str(found), (tmp_path / "a.html").read_text(), found.model_dump_json()):
        assert all(part in text for part in ("m@1", str(found.date), "0.9", "exact test", "Holm"))


@pytest.mark.parametrize("least", [0.6, 0.97])
def test_a_request_s_least_probability_is_counted_at_and_named(model, chances, least):
    request = {"min_probability": least, **QUICK["request"]}
    found = model.audit("months", request=request, progress=False)
    assert found.refused == (chances < max(least, 0.9)).sum()
    assert f"least probability, {least}" in str(found)


def test_without_a_desired_class_it_asks(load):
    with pytest.raises(InvalidRequestError, match=r"no desired class.*--to-class.*'c0'"):
        load("table").audit("housing", progress=False)


def test_intersections_take_a_name_with_a_comma(model):
    table = {"sex": {node: "FM"[int(node) % 2] for node in GRAPH.ids}}
    found = model.audit("debts, net, sex", bands=[0], groups=table, **QUICK)
    assert (found.columns, found.swapped) == (["debts, net", "sex"], ["debts, net"])
    assert sizes(found)["under 0 & M"] == (GRAPH.x[1::2, -1] < 0).sum()
    assert len(found.groups) == 4
    again = model.audit(["debts, net", "sex"], bands=[0], groups=table, **QUICK)
    assert again == found


def test_groups_come_from_a_file_which_is_read_afresh(model, tmp_path):
    (path := tmp_path / "groups.csv").write_text("kin,id\n<b>,1\n<b>,2\n,3\nx,007\n")
    found = model.audit("kin", groups=path, out=tmp_path / "a.html", **QUICK)
    assert (sizes(found), found.unknown_ids, found.swapped) == ({"<b>": 2, "not known": 298}, 1, [])
    assert "are ignored: 1." in str(found)
    assert "<b>" not in (tmp_path / "a.html").read_text()
    path.write_text("kin,id\nx,7\n")
    assert sizes(model.audit("kin", groups=path, **QUICK)) == {"x": 1, "not known": 299}


@pytest.mark.parametrize(
    "content",
    [
        b'id,"pay, net"\n007,1.5\n7,\n',
        b"\xef\xbb\xbfid;pay, net\r\n007; 1,5\r\n\r\n7;\r\n",
        b"pay, net\tNode_ID\n1.5\t007\n\t7\n",
        b'Survey of 2024\nid,"pay, net"\n,(dollars)\n007, $1.50 \n7,n/a\nTotal, $1.50 \n',
        b"customer|pay, net\n007|1.5\n7|",
    ],
)
def test_files_of_any_dialect_read_alike(content, tmp_path):
    (tmp_path / "g.csv").write_bytes(content)
    clean = {"pay, net": {"007": "1.5", "7": ""}}
    assert read_groups(tmp_path / "g.csv") == read_groups({"pay, net": {"007": 1.5, 7: np.nan}}) == clean


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"id,sex\n1,F\n1,M\n", "line 3 has the duplicate id '1'"),
        (b"id,sex\n,F\n", "line 2 has no id"),
        (b"id,sex\n1,F,x\n", "line 2 has 3 fields"),
        (b'id,sex\n1,"F\n2,M\n', "line 2: a quotation mark"),
        (b"id,sex,sex\n1,F,M\n", "2 columns called 'sex'"),
        (b"id,sex\n1,\xe9\n", "not utf-8.*save it as 'CSV UTF-8'"),
        (b"", "is empty"),
        (b"id,sex\n", "needs a header"),
        (b"id,sex\nA1,F\n", "No id.*'A1'"),
        (b"id,sexe\n1,F\n", "Did you mean 'sexe'"),
    ],
)
def test_a_bad_file_is_named(model, content, cause, tmp_path):
    (tmp_path / "g.csv").write_bytes(content)
    with pytest.raises(InvalidRequestError, match=cause):
        model.audit("sex", groups=tmp_path / "g.csv", **QUICK)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"by": "age,colour"}, "no feature 'colour'.*protected features: 'age'"),
        ({"by": []}, "no feature ''"),
        ({"by": "age", "bands": [30, 20]}, "rising numbers"),
        ({"by": "age", "bands": [np.nan]}, "rising numbers"),
        ({"by": "age,months", "bands": [20]}, "cuts one number, and 'by' names 2"),
        ({"by": "sex", "bands": [20], "groups": {"sex": {"1": "F"}}}, "names none"),
        ({"by": "age", "groups": {"sex": {"1": "F"}}}, "no column of 'groups'"),
        ({"by": "sex", "groups": {"sex": ["F"]}}, "by node id"),
        ({"by": "sex", "groups": "no/such.csv"}, "no file .no/such.csv"),
    ],
)
def test_bad_groups_are_named(model, options, cause):
    with pytest.raises(InvalidRequestError, match=cause):
        model.audit(**options, **QUICK)


@pytest.mark.parametrize(
    ("values", "bands", "names"),
    [
        ([0.1, 0.7, 123456.7], [], ["0.1", "0.7", "123457"]),
        ([0.123451, 0.123459], [], ["0.12345", "0.12346"]),
        ([0.7, 0.8], [0.7], ["0.7 or more"]),
    ],
)
def test_names_and_cuts_ignore_float32_s_rounding(values, bands, names):
    column = np.array(values, np.float32)[:, None]
    assert Groups.of(Feature("n", "continuous"), column, bands=bands).names == names


def test_a_table_s_numbers_are_codes_unless_they_are_many():
    assert len(Groups.of_cells(list(map(str, range(12)))).names) == 12
    assert Groups.of_cells([*map(str, range(50)), ""]).names[-2:] == ["40 to 49", "not known"]
    assert len(Groups.of_cells([f"{code:03}" for code in range(50)]).names) == 50


def test_trials_keep_formulas_rules_and_missing_and_protected_values(model, monkeypatch):
    engine, scored = model._engine, []
    trials = Trials(engine, engine.parser.parse_shared({}))
    view = type(trials._viewer.view(torch.arange(1)))
    logits = view.logits
    monkeypatch.setattr(view, "logits", lambda self, rows: scored.append(rows) or logits(self, rows))
    moves = [Move("amount", 2000, "down"), *(Move(name, 30, "up") for name in ("years", "net pay", "age"))]
    tried = trials.run(np.arange(GRAPH.num_nodes), [Plans(trials.columns).of(moves)], lambda *_: None)
    rows = scored[0][:, 0].numpy()
    assert obeys(dict(zip(NAMES, rows.T, strict=True))).all()
    assert (rows == GRAPH.x)[GRAPH.missing.toarray() | (np.array(NAMES) == "age")].all()
    assert (rows != GRAPH.x)[:, [0, 2, 3, 5]].any(0).all()
    # Nobody is old enough for 30 years in work. Those with a missing age keep their own.
    assert not tried.served[20:].any()


def test_actions_and_flips_never_set_a_worked_out_column(model, chances):
    found = model.audit("amount", bands=[5000], progress=False)
    steps = {change.feature for action in found.actions for change in action.changes}
    assert steps
    assert not steps & {"instalment", "age", "amount"}
    amount, known = GRAPH.x[:, 0], np.arange(GRAPH.num_nodes) >= 10
    flipped = set()
    for members in (known & (amount < 5000), known & (amount >= 5000)):
        typical = np.sort(amount[members])[members.sum() // 2]
        for node in np.flatnonzero(~members):
            after = model.classify(node_id=str(node), features={"amount": typical}).predicted_class
            flipped |= {node} if (after == "yes") != (chances[node] >= 0.9) else set()
    assert found.flipped == len(flipped) > 0
    assert model.audit("instalment", **QUICK).swapped == []


@pytest.mark.parametrize("dummies", [2, 3])
def test_dummy_columns_are_swapped_together(dummies):
    rng, names = np.random.default_rng(0), ["sex_a", "sex_b", "sex_c"][:dummies]
    x = np.column_stack([np.eye(dummies)[np.arange(120) % dummies], rng.uniform(0.1, 3, 120)])
    model = NodeModel.from_pyg(
        lambda x, edge_index: torch.stack([4 * x[:, 1], x[:, -1]], 1),
        Data(torch.tensor(x), torch.tensor([[0, 1], [1, 0]])),
        feature_names=[*names, "pay"],
        desired=1,
    )
    # Only `sex_b` is refused. Those of the third sex become the first, which changes nothing.
    assert model.audit("sex_a", progress=False).flipped == {2: 120, 3: 80}[dummies]


def test_a_groups_file_is_never_joined_or_read_by_guess(tmp_path):
    (path := tmp_path / "groups.csv").write_text(",applicant,sex\n0,7,F\n1,3,M\n")
    with pytest.raises(InvalidRequestError, match="has no name"):
        read_groups(path)
    path.write_text("id;pay\n1;17.500\n2;900\n")
    assert not Groups.of_cells(list(read_groups(path)["pay"].values()), [5000]).numeric
    path.write_text(
        "id;pay;share;area;sex\n1;17.500 €;0,125;01;Male\n2; -   € ;1,5;10;male\n3;9 €;1;1;Male\n", "utf-8"
    )
    assert {name: list(cells.values()) for name, cells in read_groups(path).items()} == {
        "pay": ["17500", "0", "9"],
        "share": ["0.125", "1.5", "1"],
        "area": ["01", "10", "1"],
        "sex": ["Male"] * 3,
    }
    assert Groups.of_cells(["31", "NA", "52"], [40]).names == ["under 40", "40 or more", "not known"]


def test_rows_that_are_left_out_of_a_groups_file_are_reported(tmp_path):
    (path := tmp_path / "groups.csv").write_text("id,sex\n1,F\n2\n3,M\nTotal,3\n")
    with pytest.warns(UserWarning, match="left out") as caught:
        assert read_groups(path) == {"sex": {"1": "F", "3": "M"}}
    assert [str(each.message) for each in caught] == [
        "groups.csv: 1 line with a single field, left out, such as line 3.",
        "groups.csv, line 5 is left out as a row of totals.",
    ]
