"""Letters, reports, rechecks, audits and importance for users' models, against plain PyG."""

import csv
import json
import re
from functools import cache

import pyarrow.parquet as pq
import pytest
import torch

from counterflow import NodeModel
from counterflow.errors import InvalidRequestError
from tests import pyg_judge
from tests.letters import words
from tests.pyg_setups import explained, judged, setup

STAY = {"constraints": {"max_changes": 0}}


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def output(name, data=None):
    return setup(name).output(data or setup(name).data).detach()


@cache
def small(name, **options):
    """Return a model of a set-up's first few nodes, for what runs over all, with their data."""
    made = setup(name)
    data = made.data.subgraph(torch.arange(10))
    return NodeModel.from_pyg(made.module, data, **made.options | options), data


def is_on(data, node=0, **values):
    """Return where the label 1 is on, with one node's features changed."""
    data = pyg_judge.edited(data, {"node_id": node, "features": values})
    return output("labels", data)[:, 1].sigmoid() >= 0.7


def granted(data=None):
    """The nodes that `counted` gives class 1, of which some have a likelier class."""
    return output("counted", data).softmax(1)[:, 1] >= 0.2


def stored_link():
    data = setup("counted").data
    source, target = map(str, data.edge_index[:, 0].tolist())
    return {"source": source, "target": target}, data.edge_attr[0, 0].item()


def test_a_value_s_letter_gives_the_values_and_the_range():
    low = round(output("value")[3, 0].item() + 0.5, 1)
    request = {"node_id": 3, "min_value": low}
    after = judged("value", request, explained("value").explain(**request).model_dump())[1]["value"]
    letter = words(explained("value").letter(**request))
    assert f"value is {output('value')[3, 0]:.4g}. The value asked about is {low:g} or more." in letter
    said = float(re.search(rf"the model would give (\S+), which is {low:g} or more\.", letter)[1])
    assert low <= said == pytest.approx(after, abs=1e-3)
    assert f"give a value of {low:g} or more." in words(explained("value").letter(**request, **STAY))


def test_a_label_s_letter_names_it_and_never_rounds_onto_the_threshold():
    node = int((output("labels")[:, 2].sigmoid() < 0.5).nonzero()[0])
    letter = words(explained("labels").letter(node_id=node, label="2", target_class="on"))
    assert "decision for “2” is off." in letter
    assert "decides “on” at a probability of 70% or more" in letter
    assert float(re.search(r"decide “on”, with a probability of (\S+)%", letter)[1]) > 70
    with pytest.raises(InvalidRequestError, match="--desired"):
        explained("labels").letter(node_id=node, label="2")


def test_a_letter_counts_one_way_links_and_what_their_edits_come_to():
    (link, _), new = stored_link(), {"source": "1", "target": "2"}
    back = {"source": "2", "target": "1"}
    given = [
        new | {"action": "add", "attributes": {"edge_attr0": 1}},
        new | {"action": "set", "attributes": {"edge_attr0": -7}},
        back | {"action": "add", "attributes": {"edge_attr0": 4}},
    ]
    proposal = {"link_changes": [link | {"action": "set", "attributes": {"edge_attr0": 2.5}}]}
    letter = words(explained("counted").letter(node_id=2, link_changes=given, proposal=proposal))
    assert re.findall(r"supposes (.*?) to be added\.", letter) == [
        "1 connection to you",
        "1 connection from you",
    ]
    assert "2" not in link.values()
    assert "1 connection between others would be altered." in letter
    assert "edge_attr0" not in letter


def test_a_letter_names_types_and_takes_bare_ids():
    given = [{"source": "user/0", "target": "5", "action": "add", "attributes": {"edge_weight": 2}}]
    letter = words(
        explained("hetero ratings").letter(node_id=5, target_class="0", link_changes=given, **STAY)
    )
    assert "supposes 1 connection of yours (of the kind “rates”) to be added." in letter
    assert "user/0" not in letter


def test_a_report_chooses_by_the_threshold_and_aims_at_the_desired_class(tmp_path):
    model, data = small("labels", task="classes", threshold=0.2, desired="1")
    chances = output("labels", data).softmax(1)
    chosen = (chances[:, 1] >= 0.2).nonzero()[:, 0]
    assert (chances[chosen].argmax(1) != 1).any()
    statuses = model.report(tmp_path / "r.csv", predicted="1", request=STAY, progress=False)
    assert statuses == {"already_target": len(chosen)}
    assert [int(row["node_id"]) for row in rows(tmp_path / "r.csv")] == chosen.tolist()
    with pytest.raises(InvalidRequestError, match="no desired class"):
        explained("hetero ratings").report(tmp_path / "r.csv")


def test_a_sheet_words_links_with_their_type_and_attributes(tmp_path):
    model, sheet = explained("hetero ratings"), tmp_path / "r.csv"
    only_set = {"remove": False, "add": False, "set": True}
    request = {"method": "links", "constraints": {"max_changes": 1, "links": only_set}}
    model.report(sheet, "0", predicted="1", request=request, progress=False)
    row = next(row for row in rows(sheet) if row["status"] == "found")
    *ends, _, now = re.fullmatch(r"(\S+) – (\S+) \(rates\): edge_weight (\d) → (\d)", row["changes"]).groups()
    edit = {"source": ends[0], "target": ends[1], "type": "rates", "action": "set"}
    what_if = {"node_id": row["node_id"], "link_changes": [edit | {"attributes": {"edge_weight": int(now)}}]}
    chance = judged("hetero ratings", what_if)[1]["probabilities"]["0"]
    assert float(row["probability_after"]) == pytest.approx(chance, abs=1e-4)


def test_a_report_of_values_has_values(tmp_path):
    (model, data), sheet = small("value"), tmp_path / "r.csv"
    values = output("value", data)[:, 0]
    request = {"max_value": values.median().item() + 0.01, **STAY}
    model.report(sheet, request=request, progress=False)
    assert [float(row["value_before"]) for row in rows(sheet)] == pytest.approx(values.tolist(), abs=1e-4)
    assert [bool(row["value_after"]) for row in rows(sheet)] == (values <= request["max_value"]).tolist()
    assert "target_class" not in rows(sheet)[0]
    with pytest.raises(InvalidRequestError, match="gives values"):
        model.report(sheet, predicted="within", request=request)


def test_a_report_of_a_label_aims_at_its_other_state(tmp_path):
    model, data = small("labels")
    on = is_on(data).nonzero()[:, 0].tolist()
    barred = {"constraints": {"max_changes": 0, "ranges": {"f0": [data.x[on, 0].mean().item(), None]}}}
    for name, target in (("r.parquet", None), ("r.html", "off")):
        statuses = model.report(
            tmp_path / name, target, predicted="on", label="1", request=barred, progress=False
        )
    assert statuses.keys() == {"not_found", "contradictory_constraints"}
    table = pq.read_table(tmp_path / "r.parquet").to_pydict()
    assert (table["node_id"], set(table["label"])) == (list(map(str, on)), {"1"})
    assert words((tmp_path / "r.html").read_text()).count("for “1” is on. It gives “off”") == len(on)


def saved(path, *answers):
    path.write_text("\n".join(json.dumps(answer) for answer in answers))
    return path


@pytest.mark.parametrize(("name", "goal"), [("labels", {"label": "2"}), ("value", {"min_value": 5.9})])
def test_a_recheck_holds_an_answer_to_its_own_goal(tmp_path, name, goal):
    answer = explained(name).explain(node_id=3, **goal).model_dump()
    file = saved(tmp_path / "a.jsonl", answer, answer | {"changes": []})
    result = explained(name).recheck(file, progress=False)
    assert (answer["status"], result.checked, result.holding) == ("found", 2, 1)
    now = judged(name, {"node_id": 3, **goal})[1]
    said = f"{now['value']:.8g}"[:4] if name == "value" else repr(now["predicted_class"])
    assert f"now {said}" in result.reasons["3"]
    assert explained("counted").recheck(file, progress=False).holding == 0


def test_a_recheck_follows_the_threshold_directions_and_attributes(tmp_path):
    """Each link below is judged for the node that it leads to, whatever the answer once said."""
    model, data = explained("counted"), setup("counted").data
    answer = model.explain(node_id=0, proposal={}).model_dump() | {"valid": True}
    answers, expected = [], []
    for source, target in (map(str, pair) for pair in data.edge_index.T[:6].tolist()):
        link = {"source": source, "target": target, "directed": True, "attributes": {"edge_attr0": -10}}
        back = link | {"source": target, "target": source, "action": "add"}
        # A link that is there already gets the answer's attributes. Its reverse is another link.
        for said, made in ((link | {"action": "add"}, link | {"action": "set"}), (back, back)):
            answers.append(answer | {"node_id": target, "link_changes": [said]})
            edited = pyg_judge.edited(data, {"node_id": target, "link_changes": [made]}, mirrors={})
            expected += [] if granted(edited)[int(target)] else [target]
    assert model.recheck(saved(tmp_path / "a.jsonl", *answers), progress=False).lapsed == expected
    assert 0 < len(expected) < len(answers)
    other = explained("hetero ratings").recheck(tmp_path / "a.jsonl", progress=False)
    assert all("no link of the type and direction" in reason for reason in other.reasons.values())


def test_an_audit_and_importance_follow_a_label_s_threshold():
    model, data = small("labels")
    on, column = is_on(data), data.x[:, 2]
    audit = model.audit("f2", "off", request={"label": "1"}, progress=False)
    assert (audit.label, audit.refused) == ("1", on.sum())
    assert "does not predict off for “1”" in str(audit)
    flipped = set()
    for members in ((column >= group.low) & (column <= group.high) for group in audit.groups):
        typical = column[members].sort().values[members.sum() // 2]
        others = (~members).nonzero()[:, 0].tolist()
        flipped |= {node for node in others if is_on(data, node, f2=typical)[node] != on[node]}
    assert audit.flipped == len(flipped) > 0
    action, served = audit.actions[0], 0
    for node in on.nonzero()[:, 0].tolist():
        values = {
            c.feature: (max if c.direction == "up" else min)(c.after, data.x[node, int(c.feature[1:])])
            for c in action.changes
        }
        served += not is_on(data, node, **values)[node]
    assert action.served == served > 0
    assert model.importance("on", "off", label="1").sampled == on.sum()


@pytest.mark.parametrize(("name", "cause"), [("value", "gives values"), ("featureless", "has none")])
def test_audits_and_importance_refuse_by_name(name, cause):
    for ask in (explained(name).importance, lambda: explained(name).audit("f0", "1")):
        with pytest.raises(InvalidRequestError, match=f"{cause}.*Use `report`"):
            ask()
