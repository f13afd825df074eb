"""The Letter button shows the server's letter for the answer on show."""

import json
import re

from playwright.sync_api import expect

from counterflow.node_model import NodeModel
from counterflow.queries import CounterfactualQuery
from counterflow.store import Store
from tests.service.dashboard.bundles import FORMULA, SCRIPT_TITLE, VOCABULARY
from tests.service.dashboard.visitor import also_in_firefox, words


def listed(letter):
    return sorted(letter.locator("tbody th").all_inner_texts())


def worded(answer):
    return sorted(f"The word “{change['feature']}”" for change in answer["changes"])


def test_an_alternative_s_letter_is_styled_whole_and_printable(visitor, answer):
    other = visitor.ask(node_id=answer["node_id"], alternatives=4)["alternatives"][0]
    visitor.open(node=answer["node_id"], answer=1)
    letter = visitor.letter()
    assert listed(letter) == worded(other) != worded(answer)
    expect(letter.locator("table")).to_have_css("border-collapse", "collapse")
    assert letter.evaluate("() => document.documentElement.scrollHeight <= innerHeight")
    frame = visitor.page.locator("iframe")
    frame.evaluate("(frame) => { frame.contentWindow.print = () => (frame.dataset.printed = 'yes'); }")
    visitor.button("Print").click()
    expect(frame).to_have_attribute("data-printed", "yes")
    visitor.page.emulate_media(media="print")
    expect(frame).to_be_visible()
    expect(visitor.page.locator("#app")).to_be_hidden()


@also_in_firefox
def test_escape_closes_the_letter_from_inside_it(visitor, answer):
    visitor.open(node=answer["node_id"])
    visitor.letter().locator("h1").click()
    visitor.page.keyboard.press("Escape")
    expect(visitor.page.locator("dialog")).to_have_count(0)


def test_a_draft_s_letter_gives_what_was_assumed_and_its_warnings_in_the_profile_s_words(visitor):
    draft = {"features": {"income": 400_000}}
    visitor.open(model="credit", view="draft", draft=json.dumps(draft))
    letter = visitor.letter()
    for part in ("Your result", "Not given: age", "“Yearly income” is outside the range"):
        expect(letter).to_contain_text(part)


def test_a_draft_s_letter_has_its_changes_and_no_hint_for_programs(visitor):
    reply = visitor.ask(draft={"text": "bad bag"})
    (warning,) = reply["warnings"]
    visitor.open(view="draft", draft=json.dumps({"abstract": "bad bag"}))
    letter = visitor.letter()
    assert listed(letter) == worded(reply) != []
    assert warning["code"] == "no_links"
    expect(letter.locator(".warning")).to_contain_text("No connections were given for you")
    expect(letter).not_to_contain_text("links")


def test_a_link_answer_s_letter_counts_its_links_though_one_is_locked(visitor):
    asked = {"method": "links", "classifier": "gcn"}
    replies = (visitor.ask(node_id=f"n{number}", **asked) for number in range(3, 40))
    reply = next(each for each in replies if each["valid"] and len(each["link_changes"]) > 1)
    neighbours = {
        each["node_id"] for each in visitor.look_up("/node", node_id=reply["node_id"])["neighbours"]
    }
    keep = min(neighbours - {edit["target"] for edit in reply["link_changes"]})
    reply = visitor.ask(node_id=reply["node_id"], constraints={"links": {"keep": [keep]}}, **asked)
    visitor.open(node=reply["node_id"], keep=keep, **asked)
    letter = visitor.letter()
    expect(letter).to_contain_text(f"the model would decide “{reply['target_class']}”")
    counts = re.findall(r"(\d+) connections? of yours", text := letter.inner_text())
    assert sum(map(int, counts)) == len(reply["link_changes"])
    assert not any(edit["target_title"] in text for edit in reply["link_changes"])


def test_a_search_that_found_nothing_has_a_letter_that_says_so(visitor, answer):
    visitor.open(node=answer["node_id"], lock=VOCABULARY)
    letter = visitor.letter()
    expect(letter).to_contain_text("No allowed change was found")
    expect(letter).to_contain_text(f"Left as they are, on request: The word “{VOCABULARY[0]}”")


def test_a_lock_whose_reply_has_not_come_is_not_in_the_letter(visitor, answer):
    visitor.open(node=answer["node_id"])
    visitor.sees(answer)
    visitor.page.route("**/counterfactual", lambda route: None)
    visitor.button(f"Lock {words(answer, 0)[0]}").click()
    with visitor.page.expect_request("**/letter") as sent:
        letter = visitor.letter()
    assert "constraints" not in sent.value.post_data_json
    assert listed(letter) == worded(answer)
    expect(letter).not_to_contain_text("Left as they are")


def test_a_letter_never_calls_a_changed_feature_left_alone(site, answer):
    model = NodeModel(Store(site.runtime.settings.store).open("papers"), "cpu")
    found = model.explain(node_id=answer["node_id"])
    changed = [change.feature for change in found.changes]
    other = min({*VOCABULARY} - {*changed})
    locks = {"immutable": [changed[0], other]}
    query = CounterfactualQuery(node_id=found.node_id, target_class=found.target_class, constraints=locks)
    assert f"on request: The word “{other}”.</p>" in model.letter_of(query, found)


def test_hostile_text_stays_text(visitor):
    visitor.open(node="a/b")
    letter = visitor.letter()
    expect(letter.locator("h1")).to_have_text(SCRIPT_TITLE)
    visitor.button("Close").click()
    visitor.open(model="loans", node="a/b", w=3)
    expect(visitor.answer).to_contain_text(FORMULA)
    letter = visitor.letter()
    assert FORMULA in listed(letter)
    expect(letter.locator("img, i")).to_have_count(0)


def test_a_letter_that_fails_can_be_tried_again(visitor, answer):
    visitor.page.route("**/letter", lambda route: route.abort(), times=1)
    visitor.open(node=answer["node_id"])
    visitor.button("Letter").click()
    expect(visitor.page.get_by_role("alert")).to_contain_text("The server did not answer")
    expect(visitor.button("Print")).to_be_disabled()
    visitor.button("Try again").click()
    expect(visitor.button("Print")).to_be_enabled()
    visitor.forgive("ERR_FAILED")
