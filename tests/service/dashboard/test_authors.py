"""The page for an author's token."""

import time

import jwt
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.service.dashboard.visitor import percent

SECRET = "s" * 32


def test_an_author_edits_their_own_paper_and_every_panel_follows(guest, start, papers):
    server = start(None, store=papers.root, api_key="key", token_secret=SECRET)
    server.headers["Authorization"] = "Bearer key"
    visitor = guest(server)
    page, rejected = visitor.page, visitor.look_up("/nodes", predicted_class="reject", limit=2)["nodes"]
    own = [node["node_id"] for node in rejected]
    claims = {"sub": "ann", "exp": time.time() + 600, "model": "papers", "nodes": own}
    replies = []
    page.on("response", lambda response: "/static/" not in response.url and replies.append(response))
    visitor.open(token=jwt.encode(claims, SECRET, "HS256"))
    expect(visitor.items).to_have_text([node["title"] for node in rejected])
    expect(page.get_by_role("navigation", name="Pages").get_by_role("link")).to_have_text(
        ["Explain", "Draft"]
    )
    expect(page.get_by_text("Version 1")).to_be_visible()

    # A text opens at the level that the server chooses, and a part of its answer is held to that level.
    asked = {"node_id": own[0], "wording": True, "w": 1}
    reply = visitor.ask(**asked, sturdy_within=20)
    assert reply["min_survival"] >= 0.6
    expect(visitor.answer.locator(".survival")).to_have_text(reply["wording"]["outlook"])
    # Each of these is a line in the answer log, so the reasons take none of their own.
    expect(visitor.region("Main reasons")).to_be_visible()
    assert sum(each.url.endswith("/counterfactual") for each in replies) == 1
    expect(page.locator(".own li")).to_contain_text(["as the model predicts"] * 2)
    with page.expect_request(
        lambda sent: "wording" in (sent.post_data or "") and "proposal" in sent.post_data
    ) as sent:
        visitor.answer.get_by_role("checkbox").first.click()
    assert sent.value.post_data_json["min_survival"] == reply["min_survival"]
    page.go_back()

    sentences = ["Alpha and bravo.", "Kilo, lima and alpha!", "Nothing known."]
    text, editor = " ".join(sentences), page.get_by_role("textbox", name="Text")

    def chance(text):
        return visitor.ask("/classify", node_id=own[0], text=text)["probabilities"]["accept"]

    editor.fill(text)
    stored = percent(reply["original"]["probabilities"]["accept"])
    expect(visitor.region("Abstract").locator(".number")).to_have_text(f"{stored} → {percent(chance(text))}")
    expect(editor).to_be_focused()
    gains = [100 * (chance(text) - chance(text.replace(each, ""))) for each in sentences]
    expect(page.locator(".sentences li")).to_contain_text(sentences)
    shown = [float(each.replace("−", "-")) for each in page.locator(".worth b").all_inner_texts()]
    assert shown == pytest.approx(gains, abs=0.051)
    expect(visitor.answer.locator(".supposed")).to_have_text("With the revised text")
    revised = visitor.ask(**asked, sturdy_within=20, text=text)
    expect(visitor.answer.locator(".sentence")).to_have_text(revised["wording"]["headline"])
    expect(visitor.letter()).to_contain_text("supposes a revised text")
    visitor.button("Close").click()
    found = Axe().run(page, options={"resultTypes": ["violations"], "preload": False})
    assert found.violations_count == 0, found.generate_report()

    visitor.items.last.click()
    expect(editor).to_have_value(visitor.look_up("/node", node_id=own[1])["text"])
    visitor.items.first.click()
    expect(editor).to_have_value(text)
    visitor.button("Undo my changes").click()
    expect(visitor.region("Abstract").locator(".number")).to_have_text(stored)
    for name in ("Neighbours", "Similar papers", "Methods side by side"):
        expect(visitor.region(name)).to_have_count(0)
    assert ({reply.status for reply in replies}, visitor.errors) == ({200}, [])
