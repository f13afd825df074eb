"""Each answer on the page is the one that the API gives."""

import math

from playwright.sync_api import expect

from tests.service.dashboard.bundles import VOCABULARY
from tests.service.dashboard.visitor import also_in_firefox, words

# Holds back the answer for w = 1.5 until `release()`. It ignores the abort, as a reply that has arrived does.
LATE_REPLY = """
const send = fetch;
window.fetch = async (url, request) => {
  if (!request.body?.includes('"w":1.5')) return send(url, request);
  const reply = await (await send(url, { ...request, signal: null })).json();
  await new Promise((resolve) => (window.release = resolve));
  return { ok: true, json: async () => reply };
};
"""


def marked(visitor):
    return sorted(word.lower() for word in visitor.region("Abstract").locator("del").all_inner_texts())


def test_dropped_words_are_marked_and_added_words_stand_beside_them(visitor, answer):
    visitor.open(node=answer["node_id"])
    visitor.sees(answer)
    assert marked(visitor) == sorted(words(answer, 0))
    visitor.page.get_by_role("radio", name="GCN").check()
    visitor.sees(gcn := visitor.ask(node_id=answer["node_id"], classifier="gcn"))
    expect(visitor.page.get_by_role("radio", name="Sparse")).to_be_checked()
    visitor.page.get_by_label("Target class").select_option(gcn["original"]["predicted_class"])
    expect(visitor.answer).to_contain_text("The model already says")
    assert marked(visitor) == []


def test_the_slider_updates_the_answer_and_a_late_reply_is_dropped(visitor, answer):
    late, newest = (visitor.ask(node_id=answer["node_id"], w=w) for w in (1.5, 4))
    assert answer["changes"] != late["changes"] != newest["changes"]
    page = visitor.page
    page.add_init_script(LATE_REPLY)
    visitor.open(node=answer["node_id"])
    visitor.sees(answer)
    page.get_by_role("slider").fill("1.5")
    page.evaluate("async () => { while (!window.release) await new Promise(requestAnimationFrame); }")
    expect(visitor.answer.locator("[aria-busy=true]")).to_be_visible()
    page.get_by_role("slider").fill("4")
    visitor.sees(newest)
    page.evaluate("async () => { release(); await new Promise(requestAnimationFrame); }")
    visitor.sees(newest)
    assert (marked(visitor), visitor.state["w"]) == (sorted(words(newest, 0)), ["4"])


def test_a_locked_word_is_left_alone_until_it_is_unlocked(visitor, answer):
    word = words(answer, 0)[0]
    visitor.open(node=answer["node_id"])
    visitor.button(f"Lock {word}").press("Enter")
    visitor.sees(visitor.ask(node_id=answer["node_id"], constraints={"immutable": [word]}))
    expect(visitor.page.locator(".prose .locked")).to_have_text(word.title())
    visitor.button(f"Unlock {word}").press("Enter")
    visitor.sees(answer)
    visitor.page.get_by_label("Lock a word").fill(word.upper())
    visitor.page.keyboard.press("Enter")
    expect(visitor.page.locator(".prose .locked")).to_have_text(word.title())


def test_with_every_word_locked_the_page_says_that_nothing_was_found(visitor, answer):
    reply = visitor.ask(node_id=answer["node_id"], constraints={"immutable": VOCABULARY}, wording=True)
    visitor.open(node=answer["node_id"], lock=VOCABULARY)
    expect(visitor.answer).to_contain_text("No answer found")
    assert "constraints" in reply["detail"]
    expect(visitor.answer.locator(".survival")).to_have_text(reply["wording"]["outlook"])
    expect(visitor.answer).to_contain_text("something that is locked")
    expect(visitor.answer).not_to_contain_text("constraints")


def test_alternatives_are_stepped_through(visitor, answer):
    others = visitor.ask(node_id=answer["node_id"], alternatives=4)["alternatives"]
    visitor.open(node=answer["node_id"])
    visitor.button("Show another way").click()
    visitor.sees(others[0], answer["target_class"])
    expect(visitor.answer).to_contain_text(f"Answer 2 of {len(others) + 1}")
    visitor.button("Previous answer").click()
    visitor.sees(answer)


def test_numbers_show_as_bars_before_and_after(visitor):
    reply = visitor.ask(model="loans", node_id="7", target_class="<i>mid")
    visitor.open(model="loans", node="7", target="<i>mid")
    expect(visitor.answer.locator(".sentence")).to_contain_text("the model says <i>mid")
    rows = visitor.answer.locator(".value")
    expect(rows.locator("> bdi")).to_have_text([change["feature"] for change in reply["changes"]])
    positive = {"income", "age", "debt"}
    place, change = next((i, c) for i, c in enumerate(reply["changes"]) if c["feature"] in positive)
    before, after = (bar.bounding_box()["width"] for bar in rows.nth(place).locator(".bar > span").all())
    assert (after - before) * change["delta"] > 0
    shown = float(rows.nth(place).locator("b").inner_text().replace(",", ""))
    assert 0 <= (shown - change["after"]) * math.copysign(1, change["delta"]) <= abs(shown) / 1000


@also_in_firefox
def test_a_draft_is_explained_with_its_links_and_keeps_its_locks_when_revised(visitor, answer):
    page, title = visitor.page, "<script>alert(1)</script>"
    abstract = visitor.look_up("/node", node_id=answer["node_id"])["text"].partition("\n")[2]
    draft = {"text": f"{title}\n{abstract}", "links": ["n41"]}
    reply = visitor.ask(draft=draft)
    visitor.open(view="draft")
    page.get_by_label("Title").fill(title)
    page.get_by_label("Abstract").fill(abstract)
    page.get_by_role("searchbox").fill("study 41")
    page.get_by_role("searchbox").press("Enter")
    expect(page.get_by_role("checkbox", name="Study 41")).to_be_checked()
    visitor.button("Explain this draft").click()
    visitor.sees(reply)
    expect(visitor.title).to_have_text(title)
    expect(visitor.region("Abstract")).to_contain_text(", ".join(reply["unknown_words"]))
    assert marked(visitor) == sorted(words(reply, 0)) != []

    word = words(reply, 0)[0]
    visitor.button(f"Lock {word}").click()
    page.get_by_role("checkbox", name="Study 41").uncheck()
    visitor.button("Explain this draft").click()
    expect(visitor.region("Neighbours")).to_contain_text("no links")
    visitor.sees(visitor.ask(draft=draft | {"links": []}, constraints={"immutable": [word]}))


def test_a_draft_of_a_table_takes_values(visitor):
    reply = visitor.ask(model="loans", draft={"features": {"age": 55, "housing": "own"}})
    visitor.open(model="loans", view="draft")
    visitor.page.get_by_role("spinbutton", name="age").fill("55")
    visitor.page.get_by_role("combobox", name="housing").select_option("own")
    visitor.button("Explain this draft").click()
    visitor.sees_probability(reply["counterfactual"]["probabilities"][reply["target_class"]])
    expect(visitor.region("Features").get_by_text("assumed")).to_have_count(5)
