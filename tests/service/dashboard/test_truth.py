"""No two parts of the page, or of what leaves it, disagree."""

import csv
import io
import json
import re
import shlex

import pytest
from playwright.sync_api import expect

from tests.service.dashboard.visitor import STURDY, also_in_firefox, percent, words


def values(changes):
    return {change["feature"]: change["after"] for change in changes}


def exports(visitor):
    """What the JSON says, the CSV's features, and what the curl command gets."""
    rows = csv.DictReader(io.StringIO(visitor.download("CSV").decode("utf-8-sig")))
    visitor.button("Copy as curl").click()
    _, url, *_, body = shlex.split(visitor.answer.locator("pre").inner_text())
    return (
        json.loads(visitor.download("JSON")),
        [row["feature"] for row in rows],
        visitor.ask(url, **json.loads(body)),
    )


@also_in_firefox
def test_unticking_changes_the_verdict_the_text_and_the_letter(visitor, answer):
    word, rest = answer["changes"][0]["feature"], answer["changes"][1:]
    without = visitor.ask("/classify", node_id=answer["node_id"], features=values(rest))
    assert without["predicted_class"] != answer["target_class"]
    visitor.open(node=answer["node_id"])
    box = visitor.answer.get_by_role("checkbox", name=word)
    box.click()
    visitor.sees_probability(without["probabilities"][answer["target_class"]])
    expect(visitor.answer.locator(".badge")).to_have_text("Not enough")
    expect(visitor.answer.locator(".sentence")).to_contain_text(f"does not say {answer['target_class']}")
    expect(visitor.answer).not_to_contain_text("The result looks")
    struck = visitor.region("Abstract").locator("del").all_inner_texts()
    assert sorted(map(str.lower, struck)) == sorted(words({"changes": rest}, 0))
    letter = visitor.letter()
    expect(letter).to_contain_text(f"not decide “{answer['target_class']}”")
    listed = letter.locator("tbody th").all_inner_texts()
    assert sorted(listed) == sorted(f"The word “{each}”" for each in values(rest))
    visitor.button("Close").click()
    box.click()
    visitor.sees(answer)
    expect(visitor.answer.locator(".badge")).to_have_text("Checked on the model")


def test_changes_that_are_not_enough_are_exported_as_such(visitor, answer):
    visitor.open(node=answer["node_id"], off=[answer["changes"][0]["feature"]])
    expect(visitor.answer.locator(".badge")).to_have_text("Not enough")
    saved = csv.DictReader(io.StringIO(visitor.download("CSV").decode("utf-8-sig")))
    assert {row["valid"] for row in saved} == {"false"}


def test_exports_follow_the_alternative_and_its_ticks(visitor, answer):
    other = visitor.ask(node_id=answer["node_id"], alternatives=4)["alternatives"][0]
    for off in (0, 1):
        kept = other["changes"][off:]
        visitor.open(node=answer["node_id"], answer=1, off=[*values(other["changes"][:off])])
        expect(visitor.answer.locator("input:checked")).to_have_count(len(kept))
        saved, listed, asked = exports(visitor)
        assert (values(saved["changes"]), listed) == (values(kept), [*values(saved["changes"])])
        assert saved | {"timing": None} == asked | {"timing": None}
        checked = visitor.ask("/classify", node_id=answer["node_id"], features=values(kept))
        assert saved["counterfactual"]["probabilities"] == pytest.approx(checked["probabilities"], abs=1e-4)
        assert saved["valid"] == (checked["predicted_class"] == answer["target_class"])


def selections(visitor):
    """Each sturdy answer of `credit`, with one of its features and the server's reply to the rest."""
    for node in visitor.look_up("/nodes", model="credit", predicted_class="-1", limit=300)["nodes"]:
        whole = visitor.ask(node_id=node["node_id"], **STURDY)
        for feature in values(whole["changes"]) if whole["valid"] else ():
            rest = {name: value for name, value in values(whole["changes"]).items() if name != feature}
            yield whole, feature, visitor.ask(node_id=node["node_id"], proposal={"features": rest}, **STURDY)


def box_of(visitor, feature):
    return visitor.answer.locator(f'input[data-key="off:{feature}"]')


def test_a_selection_that_gets_the_class_but_is_too_fragile_has_one_verdict(visitor):
    whole, feature, part = next(
        (whole, feature, part)
        for whole, feature, part in selections(visitor)
        if part["counterfactual"]["predicted_class"] == "1" and part["summary"]["survival"] < 0.89
    )
    visitor.open(model="credit", node=whole["node_id"])
    box_of(visitor, feature).click()
    expect(visitor.answer.locator(".badge")).to_have_text("Not enough")
    expect(visitor.answer.locator(".sentence")).to_contain_text("does not say approved surely enough")
    chance = f"surviving a retraining is {int(100 * part['summary']['survival'])}%, and 90% was asked for."
    expect(visitor.answer.locator(".survival")).to_have_text(f"Its chance of {chance}")
    saved, _, asked = exports(visitor)
    assert (saved["valid"], saved["status"]) == (False, "not_found")
    assert saved | {"timing": None} == asked | {"timing": None} == part | {"timing": None}
    expect(visitor.letter()).to_contain_text("That is less sure than was asked for")


def test_a_change_that_a_rule_needs_comes_back_ticked(visitor):
    whole, feature, part = next(each for each in selections(visitor) if each[1] in values(each[2]["changes"]))
    visitor.open(model="credit", node=whole["node_id"])
    box, why = box_of(visitor, feature), visitor.answer.get_by_text("Needed by a rule")
    box.click()
    expect(visitor.answer.locator("li", has=visitor.page.locator(":focus"))).to_contain_text(
        "Needed by a rule"
    )
    expect(why).to_have_count(1)
    expect(box).to_be_checked()
    box.press("Space")
    expect(box).to_be_checked()
    saved, listed, _ = exports(visitor)
    assert (saved["changes"], listed) == (part["changes"], [*values(part["changes"])])

    visitor.open(model="credit", node=whole["node_id"], off=[*values(whole["changes"])])
    expect(visitor.answer.locator("input:checked")).to_have_count(0)
    expect(why).to_have_count(0)


def test_a_change_that_a_rule_adds_to_a_selection_is_listed(visitor):
    whole, feature, part = next(
        (whole, feature, part)
        for whole, feature, part in selections(visitor)
        if values(part["changes"]).keys() - values(whole["changes"])
    )
    visitor.open(model="credit", node=whole["node_id"], off=feature)
    expect(visitor.answer.locator("input:checked")).to_have_count(len(part["changes"]))
    for name in values(part["changes"]):
        expect(box_of(visitor, name)).to_be_checked()


def test_a_weaker_selection_says_how_far_it_falls_short_of_the_margin(visitor, answer):
    asked = {"node_id": answer["node_id"], "w": 2}
    changes = visitor.ask(**asked)["changes"]
    kept, off = changes[:-2], [*values(changes[-2:])]
    part = visitor.ask(**asked, proposal={"features": values(kept)})
    assert (part["valid"], part["w_achieved"] < 1.95) == (True, True)
    visitor.open(node=answer["node_id"], w=2)
    visitor.answer.locator(".sentence").wait_for()
    expect(visitor.answer).not_to_contain_text("falls short")
    visitor.open(node=answer["node_id"], w=2, off=off)
    reached = int(10 * part["w_achieved"]) / 10
    expect(visitor.answer).to_contain_text(f"falls short of the safety margin: {reached}, of the 2 asked for")


def test_the_list_its_filter_and_the_neighbours_follow_the_classifier(visitor):
    def classes(nodes):
        return sorted(node["predicted_class"] for node in nodes)

    asked = {"model": "weak", "classifier": "gcn"}
    around = visitor.look_up("/node", node_id="7", **asked)["neighbours"]
    assert classes(around) != classes(visitor.look_up("/node", node_id="7", model="weak")["neighbours"])
    visitor.open(model="weak", node="7")
    visitor.page.get_by_role("radio", name="GCN").check()
    rank = visitor.look_up("/models/weak")["classes"].index
    expect(visitor.region("Neighbours").locator("li .muted")).to_have_text(sorted(classes(around), key=rank))
    name = around[0]["predicted_class"]
    visitor.page.get_by_label("Predicted class").select_option(name)
    listed = visitor.look_up("/nodes", predicted_class=name, limit=20, **asked)["nodes"]
    expect(visitor.items).to_have_text([f"Node {node['node_id']}" for node in listed])


def test_a_draft_has_arrived_only_at_a_target_that_someone_chose(visitor, answer):
    held = set(visitor.look_up("/node", node_id=answer["node_id"])["features"])
    reply = visitor.ask(draft={"text": " ".join(held)})
    visitor.open(view="draft", draft=json.dumps({"abstract": " ".join(held)}))
    visitor.sees(reply)
    followed = " ".join(held - {*words(reply, 0)} | {*words(reply, 1)})
    visitor.page.get_by_label("Abstract").first.fill(followed)
    expect(visitor.page.get_by_text("The form has changed since this answer")).to_be_visible()
    visitor.button("Explain this draft").click()
    # Nobody chose the first draft's target, so the second does not inherit it, and no verdict is green.
    visitor.sees(back := visitor.ask(draft={"text": followed}))
    assert back["target_class"] != reply["target_class"]
    expect(visitor.answer.locator(".badge.plain")).to_have_text("Checked on the model")
    visitor.page.get_by_label("Target class").select_option(reply["target_class"])
    expect(visitor.answer.locator(".badge.good")).to_have_text("Target reached")
    expect(visitor.answer.locator(".sentence")).to_have_text(
        f"The model already says {reply['target_class']}"
    )


def test_the_default_is_sturdy_advice_for_the_desired_class_in_the_profiles_words(visitor, refused):
    page = visitor.page
    visitor.open(model="credit", node=refused["node_id"])
    visitor.sees_probability(refused["counterfactual"]["probabilities"]["1"])
    chance = int(100 * refused["summary"]["survival"] + 1e-9)
    expect(visitor.answer).to_contain_text(re.compile(f"says approved.*hold about {chance} times in 100"))
    expect(visitor.region("Prediction").locator(".tag")).to_have_text(["Good = -1", "approved"])
    features = visitor.region("Features")
    expect(features).to_contain_text(re.compile(r"Yearly income[\d,]+\sEURage fixed\d+insured(Yes|No)"))

    expect(visitor.title).to_have_text(f"Applicant {refused['node_id']}")
    context = visitor.ask(node_id=refused["node_id"], reasons=True, examples=5, **STURDY)
    expect(visitor.region("Main reasons").locator(".number")).to_have_text(
        [f"+{100 * reason['effect']:.1f}" for reason in context["reasons"]]
    )
    expect(visitor.region("Similar applicants").get_by_role("link")).to_have_text(
        [f"Applicant {each['node_id']}" for each in context["examples"]]
    )

    assert (
        "over all applicants and" in visitor.look_up("/audit", model="credit", by="age", max_nodes=30)["test"]
    )

    # Every feature has its padlock, whether or not an answer changes it.
    free = features.get_by_role("button")
    expect(free).to_have_count(len(visitor.look_up("/models/credit")["features"]) - 1)
    untouched = min({"insured", "housing", "red", "blue", "owns"} - values(refused["changes"]).keys())
    with page.expect_request("**/counterfactual") as sent:
        features.get_by_role("button", name=f"Lock {untouched}").click()
    assert sent.value.post_data_json["constraints"] == {"immutable": [untouched]}
    features.get_by_role("button", name=f"Unlock {untouched}").click()

    page.get_by_label("Should still hold").select_option("0")
    page.get_by_role("radio", name="Nearest").check()
    page.get_by_text("Costs", exact=True).click()
    asked = {"model": "credit", "node_id": refused["node_id"], "method": "nearest"}
    first = visitor.ask(**asked)["changes"][0]["feature"]
    dear = visitor.ask(**asked, costs={first: 1000})
    assert first not in values(dear["changes"])
    cost = page.get_by_label(f"Cost of {'Yearly income' if first == 'income' else first}")
    cost.fill("1000")
    cost.press("Enter")
    expect(visitor.answer.locator("dd").nth(1)).to_have_text(f"{dear['summary']['effort']:.2f}")


def test_methods_are_compared_at_one_sturdiness_and_with_amounts(visitor, refused):
    bodies = []
    visitor.page.on("request", lambda request: request.post_data and bodies.append(request.post_data_json))
    visitor.open(model="credit", node=refused["node_id"])
    visitor.button("Compare methods").click()
    for method in ("ECINN", "Sparse", "Nearest"):
        reply = visitor.ask(node_id=refused["node_id"], method=method.lower(), **STURDY)
        column = visitor.page.get_by_role("article", name=method)
        expect(column.locator("p > b")).to_have_text(percent(reply["counterfactual"]["probabilities"]["1"]))
        expect(column.locator(".chip")).to_have_text([re.compile(": .+ → .+")] * len(reply["changes"]))
    compared = [body for body in bodies if "method" in body and "target_class" in body]
    assert len({body["method"] for body in compared}) == 6
    # The search on show is among them, and alone brings the context along.
    assert [compared[0].pop(field) for field in ("reasons", "examples")] == [True, 5]
    assert len({json.dumps(body | {"method": None}, sort_keys=True) for body in compared}) == 1


def test_the_audit_plots_each_groups_figures(visitor):
    audit = visitor.look_up("/audit", model="credit", by="housing", to_class="1")
    visitor.open(model="credit", view="audit", size=2000)
    visitor.page.get_by_label("Compare groups by").select_option("housing")
    plot = visitor.region("Refused by the model")
    estimates = [group["estimates"]["refused"] for group in audit["groups"]]
    expect(plot.locator(".number")).to_have_text(
        [f"{e['value']:.1%} {e['low']:.1%}–{e['high']:.1%}" for e in estimates]
    )
    track, interval = (plot.locator(part).first.bounding_box() for part in (".bar", ".bar > span"))
    assert (interval["x"] - track["x"]) / track["width"] == pytest.approx(estimates[0]["low"], abs=0.01)
    expect(visitor.region("Shared actions").locator(".score")).to_have_text(
        [f"{action['served']} of {audit['refused']}" for action in audit["actions"]]
    )
