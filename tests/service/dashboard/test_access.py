"""The API key, other origins, the keyboard, phones and axe's checks."""

import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.service.dashboard.visitor import KEY, STURDY, also_in_firefox, other_origin, words


def test_the_key_is_asked_for_until_it_is_right_and_is_never_shown(visitor, answer):
    page = visitor.page
    visitor.open("/private/", node=answer["node_id"])
    field = page.get_by_role("dialog").get_by_label("API key", exact=True)
    field.fill("wrong")
    field.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("The server refused that key.")
    field.fill(KEY)
    field.press("Enter")
    visitor.sees(answer)
    page.reload()
    visitor.button("Copy as curl").click()
    expect(visitor.answer.locator("pre")).to_contain_text("Bearer $COUNTERFLOW_API_KEY")
    assert "sesame" not in page.content() + page.url
    assert all(url.path.startswith("/private/") for url in visitor.requested)
    visitor.forgive(401)


def test_the_guides_example_works_from_an_allowed_origin_only(visitor, answer, pytestconfig):
    (example,) = re.findall(
        r"```js\n(.*?)```", (pytestconfig.rootpath / "docs/how-to/dashboard.md").read_text(), re.S
    )
    call = f"async ([server, key, id]) => {{ {example}; return explain(server, key, id); }}"
    page, site = visitor.page, visitor.site
    page.goto(f"{other_origin(site)}/healthz")
    private = f"{site.base_url}/private"
    assert page.evaluate(call, [private, KEY, answer["node_id"]])["changes"] == answer["changes"]
    with pytest.raises(Exception, match="The API key is wrong"):
        page.evaluate(call, [private, "wrong", answer["node_id"]])
    with pytest.raises(Exception, match="Failed to fetch"):
        page.evaluate(call, [str(site.base_url), KEY, answer["node_id"]])
    visitor.errors.clear()


@also_in_firefox
def test_the_keyboard_reaches_a_paper_and_its_changes_and_keeps_its_place(visitor, answer):
    def tab_to(control):
        # A Tab with nowhere to go leaves the page, and Firefox then lets no key press a button.
        expect(control).to_be_visible()
        for _ in range(30):
            keyboard.press("Tab")
            assert page.evaluate("document.hasFocus()"), f"Tab left the page before {control}"
            if control.evaluate("(element) => element === document.activeElement"):
                return
        pytest.fail(f"Tab never reached {control}")

    page, keyboard = visitor.page, visitor.page.keyboard
    title = visitor.look_up("/node", node_id=answer["node_id"])["title"]
    visitor.open(node="n89")
    tab_to(page.get_by_role("searchbox"))
    keyboard.type(title)
    expect(visitor.items).to_have_count(visitor.look_up("/nodes", q=title)["total"])
    expect(visitor.items.first).to_have_text(title)
    tab_to(page.locator(".items a").first)
    keyboard.press("Enter")
    visitor.sees(answer)
    word = words(answer, 1)[0]
    tab_to(visitor.button(f"Lock {word}"))
    keyboard.press("Enter")
    visitor.sees(visitor.ask(node_id=answer["node_id"], constraints={"immutable": [word]}))
    expect(visitor.button(f"Unlock {word}")).to_be_focused()


def test_every_page_fits_a_phone_with_its_answer_first_and_passes_axe_in_light_and_dark(visitor):
    page = visitor.page
    page.set_viewport_size({"width": 340, "height": 700})
    for state, last, scheme in (
        ({"model": "credit", "view": "draft", "draft": '{"features": {"age": 99}}'}, ".reading", "light"),
        ({"model": "credit", "view": "audit", "by": "housing", "size": 200}, ".intervals", "dark"),
        ({"model": "papers", "view": "model", "to": "accept"}, ".ranking", "light"),
        ({"model": "papers", "lock": "bad", "target": "", "edit": 1, "sentences": 1}, ".reading", "dark"),
        ({"model": "tiny-dynamic"}, ".edits", "dark"),
        ({"model": "weak", "target": ""}, ".reading", "light"),
    ):
        page.emulate_media(color_scheme=scheme)
        visitor.open(**state)
        expect(page.locator(last).first).to_be_visible()
        expect(page.locator("[aria-busy=true]")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 340
        for headline in page.locator(".sentence").all():
            expect(headline).to_be_in_viewport(ratio=1)
        found = Axe().run(page, options={"resultTypes": ["violations"], "preload": False})
        assert found.violations_count == 0, found.generate_report()
    visitor.button("Choose among the nodes").click()
    visitor.items.nth(1).click()
    expect(visitor.title).to_have_text("Node 007")
    expect(visitor.items.first).to_be_hidden()


def test_on_a_phone_the_classifier_stays_under_the_finger_and_no_figure_wraps(visitor):
    page, nodes = visitor.page, visitor.look_up("/nodes", model="credit", limit=256)["nodes"]
    replies = visitor.ask(
        "/classify/batch", requests=[{"model": "credit", "node_id": n["node_id"]} for n in nodes]
    )
    sure = next(
        each["result"] for each in replies["results"] if each["result"]["probabilities"]["-1"] > 0.999
    )
    page.set_viewport_size({"width": 340, "height": 700})
    visitor.open(model="credit", node=sure["node_id"])
    figure, gcn = visitor.region("Prediction").locator(".number").first, page.get_by_role("radio", name="GCN")
    expect(figure).to_have_text(">99.9%")
    assert figure.bounding_box()["height"] < 30
    expect(visitor.region("Main reasons")).to_be_visible()
    gcn.evaluate("(radio) => radio.scrollIntoView({block: 'center'})")
    top = gcn.bounding_box()["y"]
    gcn.click()
    reply = visitor.ask(node_id=sure["node_id"], classifier="gcn", **STURDY)
    visitor.sees_probability(reply["counterfactual"]["probabilities"]["1"])
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    assert gcn.bounding_box()["y"] == pytest.approx(top, abs=2)
