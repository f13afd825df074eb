"""Link edits in the drawing, and what a node's links are worth."""

import json

from playwright.sync_api import expect

from tests.service.dashboard.visitor import percent


def without(visitor, node_id, neighbours):
    cuts = [{"source": node_id, "target": each["node_id"], "action": "remove"} for each in neighbours]
    return visitor.ask("/classify", node_id=node_id, link_changes=cuts)["probabilities"]


def test_a_cut_link_is_gone_from_the_prediction_the_answer_and_the_exports(visitor):
    node = visitor.look_up("/node", node_id="n41")
    name, neighbours = node["predicted_class"], node["neighbours"]
    visitor.open(node="n41")
    panel = visitor.region("Neighbours")
    expect(panel.locator(".share b").last).to_have_text(percent(without(visitor, "n41", neighbours)[name]))
    first = min(neighbours, key=lambda each: each["predicted_class"])
    drawing = panel.locator("svg.star")
    size = drawing.bounding_box()["width"]
    drawing.click(position={"x": size / 2, "y": size / 4})  # The first link points upwards.
    expect(panel.locator(".cut-off b")).to_have_text(percent(without(visitor, "n41", [first])[name]))
    cut = [{"source": "n41", "target": first["node_id"], "action": "remove"}]
    reply = visitor.ask(node_id="n41", link_changes=cut)
    assert reply["original"] != visitor.ask(node_id="n41")["original"]
    expect(visitor.answer.locator(".supposed")).to_have_text("With 1 link cut")
    visitor.sees(reply)
    shares = sorted(reply["original"]["probabilities"].values(), reverse=True)
    expect(visitor.region("Prediction").locator(".number")).to_have_text([*map(percent, shares)])
    saved = json.loads(visitor.download("JSON"))
    assert (saved["original"], saved["changes"]) == (reply["original"], reply["changes"])
    expect(visitor.letter()).to_contain_text("supposes 1 connection of yours to be removed")
    visitor.button("Close").click()
    scissors = visitor.button(f"Without the link to {first['title']}")
    expect(scissors).to_have_attribute("aria-pressed", "true")
    scissors.press("Enter")
    expect(panel.locator(".cut-off")).to_contain_text("Click a link")
    expect(scissors).to_be_focused()
    expect(visitor.page.locator(".supposed")).to_have_count(0)


def test_link_edits_are_drawn_ticked_and_locked(visitor):
    def sees(edits):
        for action in ("add", "remove"):
            titles = visitor.page.locator(f".spoke[data-action={action}] > title")
            expected = [f"The link to {each['target_title']}" for each in edits if each["action"] == action]
            expect(titles).to_have_count(len(expected))
            assert sorted(titles.all_text_contents()) == sorted(expected)

    asked = {"method": "links", "classifier": "gcn"}
    replies = (visitor.ask(node_id=f"n{number}", **asked) for number in range(3, 40))
    reply = next(each for each in replies if len({edit["action"] for edit in each["link_changes"]}) == 2)
    node_id, edits = reply["node_id"], reply["link_changes"]
    removal = next(edit for edit in edits if edit["action"] == "remove")
    rest = [edit for edit in edits if edit != removal]
    visitor.open(node=node_id, **asked)
    sees(edits)
    visitor.answer.get_by_role("checkbox", name=removal["target_title"]).click()
    partly = visitor.ask("/classify", node_id=node_id, classifier="gcn", link_changes=rest)
    visitor.sees_probability(partly["probabilities"][reply["target_class"]])
    sees(rest)
    visitor.button(f"Lock {removal['target_title']}").click()
    kept = visitor.ask(node_id=node_id, constraints={"links": {"keep": [removal["target"]]}}, **asked)
    visitor.sees_probability(kept["counterfactual"]["probabilities"][reply["target_class"]])
    sees(kept["link_changes"])
