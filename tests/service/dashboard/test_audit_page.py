"""The audit page guesses no class, and offers protected features first."""

from playwright.sync_api import expect


def test_without_a_desired_class_it_asks_and_then_says_how_it_tested(visitor):
    visitor.open(model="loans", view="audit", by="housing")
    page = visitor.page.locator("main")
    expect(page).to_contain_text("Choose the class that people want")
    assert not any(url.path == "/audit" for url in visitor.requested)
    expect(page.get_by_label("Compare groups by").locator("option").nth(1)).to_have_text("age")
    page.get_by_label("The class that people want").select_option("<i>mid")
    audit = visitor.look_up("/audit", model="loans", by="housing", to_class="<i>mid")
    expect(visitor.region("Approval ratio").locator(".number b")).to_have_text(
        [f"{group['approval_ratio']:.2f}" for group in audit["groups"]]
    )
    for part in (audit["model"], audit["date"], "no threshold", audit["test"], audit["adjustment"], "<i>mid"):
        expect(page).to_contain_text(part)
