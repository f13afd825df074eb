"""No screen guesses which class people want, or takes another's question."""

import json

from playwright.sync_api import expect


def test_the_first_page_asks_what_people_want_and_neither_audit_nor_model_page_inherits_it(visitor):
    page = visitor.page.locator("main")
    visitor.open(model="loans", lock="income")
    expect(page).to_contain_text("Which outcome do people want?")
    assert not any(url.path == "/counterfactual" for url in visitor.requested)
    page.get_by_role("link", name="low").click()
    expect(visitor.answer.locator(".sentence")).to_contain_text(", and the model says low")
    node = visitor.state["node"]

    visitor.link("Model").click()
    expect(page).to_contain_text("Choose the class to reach")
    assert not any(url.path == "/importance" for url in visitor.requested)

    visitor.link("Audit").click()
    page.get_by_label("Compare groups by").select_option("insured")
    expect(page).to_contain_text("Choose the class that people want")
    assert not any(url.path == "/audit" for url in visitor.requested)
    expect(page.get_by_label("Compare groups by").locator("option").nth(1)).to_have_text("age")
    page.get_by_label("The class that people want").select_option("<i>mid")
    audit = visitor.look_up("/audit", model="loans", by="insured", to_class="<i>mid")
    groups = audit["groups"]
    expect(visitor.region("Approval ratio").locator(".number b")).to_have_text(
        [f"{group['approval_ratio']:.2f}" for group in groups]
    )
    (asked,) = (url for url in visitor.requested if url.path == "/audit")
    assert json.loads(asked.params["request"]) == {"classifier": "flow"}
    for part in (audit["model"], audit["date"], "no threshold", audit["test"], audit["adjustment"], "<i>mid"):
        expect(page).to_contain_text(part)
    expect(visitor.region("Groups").get_by_role("rowheader")).to_have_text(["No", "Yes"])
    expect(visitor.region("Refused by the model")).to_contain_text("in group Yes")
    gained = sum(group["flipped_to_target"] for group in groups)
    assert gained != audit["flipped"] - gained
    expect(page.locator(".flips")).to_contain_text(
        f"{gained} of the refused would get “<i>mid”, and {audit['flipped'] - gained} who get it"
    )
    visitor.button("Approval ratio").click()
    expect(page.get_by_text("1 is parity")).to_be_visible()

    visitor.link("Explain").click()
    assert visitor.state == {"model": ["loans"], "lock": ["income"], "target": ["low"], "node": node}
