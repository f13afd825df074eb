"""Nothing that someone typed or chose is lost."""

import json
from urllib.parse import parse_qs

from playwright.sync_api import expect

from tests.service.dashboard.visitor import also_in_firefox, words


@also_in_firefox
def test_each_screen_keeps_its_own_text_links_locks_and_target(visitor):
    page, model = visitor.page, visitor.page.get_by_label("Model", exact=True)
    sent = json.dumps({"abstract": "bad bag", "links": ["n41"]})
    visitor.open(model="papers", view="draft", draft=sent, lock="bad", target="reject")
    abstract = page.get_by_role("textbox", name="Abstract")
    # A sent draft's result takes the focus a frame after the form appears, and with it any typing.
    expect(page.get_by_role("main")).to_be_focused()
    abstract.fill("bad bag, and more")
    visitor.region("Neighbours").get_by_role("link").click()
    expect(visitor.title).to_have_text("Study 41")
    assert visitor.state == {"model": ["papers"], "node": ["n41"]}

    visitor.link("Draft").click()
    model.select_option("credit")
    income = page.get_by_label("Yearly income (EUR)")
    expect(income).to_have_value("")
    expect(page.get_by_role("heading", name="Try your own draft")).to_be_visible()
    expect(visitor.answer).to_have_count(0)
    income.fill("123")
    page.reload()
    expect(income).to_have_value("123")
    page.get_by_role("searchbox").fill("n17")
    page.get_by_role("checkbox", name="Applicant n17", exact=True).check()
    visitor.button("Explain this draft").click()
    expect(visitor.region("Neighbours")).to_contain_text("Applicant n17")

    model.select_option("papers")
    expect(abstract).to_have_value("bad bag, and more")
    expect(page.get_by_role("checkbox", name="Study 41")).to_be_checked()
    expect(visitor.button("Unlock bad")).to_be_visible()
    expect(page.get_by_label("Target class")).to_have_value("reject")


def test_a_draft_is_in_the_address_only_once_it_is_shared(visitor, guest):
    page, reply = visitor.page, visitor.ask(draft={"text": "bad bag"})
    visitor.open(view="draft")
    page.get_by_role("textbox", name="Abstract").fill("bad bag")
    visitor.button("Explain this draft").click()
    visitor.sees(reply)
    assert "bag" not in page.url
    page.reload()
    visitor.sees(reply)

    other = guest(visitor.site)
    other.page.goto(page.url)
    expect(other.page.get_by_role("alert")).to_contain_text("only in the tab where it was written")
    visitor.button("Share this draft").click()
    other.page.goto(page.locator(".command pre").inner_text())
    other.sees(reply)
    assert "bag" not in page.url


def test_back_undoes_one_step_and_a_link_to_another_paper_carries_the_question(visitor, answer):
    page, word = visitor.page, words(answer, 0)[0]
    visitor.open(node=answer["node_id"])
    visitor.button(f"Lock {word}").click()
    for w in ("2", "3"):
        page.get_by_role("slider").fill(w)
    page.wait_for_url("**w=3")
    carried = parse_qs(page.locator(".items a").last.get_attribute("href")[1:])
    assert (carried["lock"], carried["w"]) == ([word], ["3"])
    page.go_back()
    assert (visitor.state["lock"], "w" in visitor.state) == ([word], False)
    page.go_back()
    visitor.sees(answer)


def test_a_locked_row_stays_under_the_pointer_in_its_open_fold(visitor, answer):
    reply = visitor.ask(node_id=answer["node_id"], w=10)
    kind, listed = max((("add", words(reply, 1)), ("drop", words(reply, 0))), key=lambda each: len(each[1]))
    visitor.open(node=answer["node_id"], w=10)
    visitor.answer.locator(f".changes.{kind} summary").click()
    lock = visitor.button(f"Lock {listed[8]}")
    place = lock.bounding_box()
    lock.dblclick(delay=60)
    unlock = visitor.button(f"Unlock {listed[8]}")
    expect(unlock).to_be_focused()
    assert (visitor.state["lock"], unlock.bounding_box()) == ([listed[8]], place)


def test_warnings_and_refusals_stand_at_their_fields(visitor):
    page, submit = visitor.page, visitor.button("Explain this draft")
    visitor.open(model="credit", view="draft", draft=json.dumps({"features": {"income": 600_000}}))
    income = page.get_by_label("Yearly income (EUR)")
    visitor.button("Go to the field").click()
    expect(income).to_be_focused()
    expect(income).to_have_value("600000")
    refusal = "“Yearly income” must be 0 to 500000 (EUR)."
    expect(page.locator(f"#{income.get_attribute('aria-describedby')}")).to_have_text(refusal)
    expect(page.get_by_role("alert")).to_contain_text(refusal)
    expect(page.get_by_text("'income' cannot be")).to_be_hidden()
    page.get_by_text("For developers").click()
    expect(page.get_by_text("'income' cannot be")).to_be_visible()
    visitor.forgive(422)

    income.fill("400000")
    for name in ("owns", "Rents a home"):
        page.get_by_role("switch", name=name).press("Space")
    submit.click()
    expect(visitor.answer).to_contain_text("11 values were not given")
    for field, note in (
        (income, "“Yearly income” is outside the range that the model was made for"),
        (
            page.get_by_role("switch", name="Rents a home"),
            "break a rule that involves “owns” and “Rents a home”",
        ),
        (page.get_by_role("switch", name="insured"), "assumed: "),
    ):
        expect(page.locator(f"#{field.get_attribute('aria-describedby')}")).to_contain_text(note)


def test_the_form_outlives_the_server_and_can_be_sent_again(visitor):
    page, down = visitor.page, lambda url: "/classify" in url or "/node?" in url
    page.route(down, lambda route: route.abort())
    draft = {"title": "", "abstract": "bad bag", "features": {}, "links": ["n41"], "of": "papers"}
    visitor.open(view="draft", draft=json.dumps(draft, separators=(",", ":")))
    expect(page.get_by_role("alert")).to_contain_text("The server did not answer")
    expect(page.get_by_role("checkbox", name="Paper n41")).to_be_checked()
    page.unroute(down)
    visitor.button("Explain this draft").click()
    visitor.sees(visitor.ask(draft={"text": "bad bag", "links": ["n41"]}))
    visitor.forgive("ERR_FAILED")


def test_an_invalid_or_filled_field_is_unfolded_and_the_form_can_be_cleared(visitor):
    card = visitor.look_up("/models/credit")
    card["features"] = (
        card["features"][1:]
        + [card["features"][2] | {"name": f"x{n}"} for n in range(3)]
        + card["features"][:1]
    )
    visitor.page.route("**/models/credit", lambda route: route.fulfill(json=card))
    visitor.open(model="credit", view="draft")
    fold, income = visitor.page.locator("form summary"), visitor.page.get_by_label("Yearly income (EUR)")
    fold.click()
    income.fill("-1")
    fold.click()
    visitor.button("Explain this draft").click()
    expect(income).to_be_focused()

    income.fill("50000")
    visitor.page.reload()
    expect(income).to_be_visible()
    visitor.button("Clear the form").click()
    expect(income).to_have_value("")
    visitor.button("Explain this draft").click()
    expect(visitor.page.get_by_text("Fill in at least one field.")).to_be_visible()
    assert "draft" not in visitor.state
