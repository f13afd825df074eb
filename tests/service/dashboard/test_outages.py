"""What an open page does when its version is replaced, or the server behind its proxy goes."""

import json
import shutil

import pytest
from playwright.sync_api import expect

from benchmarks.resilience_rig import nginx_before


def test_a_newer_version_is_announced_and_a_retired_one_leads_to_its_successor(guest, start, papers):
    shutil.copytree(papers.root / "papers", papers.root / "other")
    visitor = guest(server := start(None, store=papers.root, default_model="other"))
    page, badge = visitor.page, visitor.page.locator(".version")

    def publish(version):
        shutil.copytree(papers.root / "other/1", papers.root / f"papers/{version}")
        server.refresh()

    page.clock.install()
    visitor.open(model="papers", node="paper-03", lock="alpha")
    expect(visitor.answer).to_contain_text("Model papers@1")
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    publish(2)
    page.clock.fast_forward(10_000)
    expect(page.locator("#version")).to_contain_text("Version 2 of papers is being served")
    expect(badge).to_have_text("Version 1")
    visitor.link("Open version 2").click()
    expect(visitor.answer).to_contain_text("Model papers@2")
    expect(page.locator("#version")).to_be_empty()

    papers.retire("papers@1")
    publish(3)
    papers.retire("papers@2")
    server.refresh()
    visitor.button("Unlock alpha").click()
    visitor.answer.get_by_role("link", name="Open the current version").click()
    expect(visitor.answer).to_contain_text("Model papers@3")
    visitor.open(model="papers@1", node="paper-03")
    visitor.link("Start afresh").click()
    expect(visitor.title).to_have_text("Title-03")
    for view in ("Draft", "Audit", "Model"):
        visitor.link(view).click()
        expect(badge).to_have_text("Version 3")
    assert visitor.state["model"] == ["papers"]


@pytest.mark.parametrize(
    ("own_errors", "said"), [(True, "No replica answered the proxy"), (False, "status 502")]
)
def test_a_proxy_whose_server_has_gone_gets_a_plain_message(guest, start, papers, own_errors, said):
    """Our nginx.conf turns a 502 into a 503 of its own. Without that, nginx sends a page of HTML."""
    server = start(None, store=papers.root)
    with nginx_before([str(server.base_url)], own_errors=own_errors) as url:
        visitor = guest(server)
        visitor.page.goto(f"{url}/#view=draft&draft={json.dumps({'abstract': 'alpha'})}")
        expect(visitor.answer.locator(".sentence")).to_be_visible()
        server.stop()
        server.thread.join()
        visitor.page.get_by_label("Abstract").first.fill("bravo")
        visitor.button("Explain this draft").click()
        alert = visitor.page.get_by_role("alert")
        expect(alert).to_contain_text(said)
        expect(alert).not_to_contain_text("nginx")
        expect(visitor.button("Try again")).to_be_visible()
        expect(visitor.page.get_by_label("Abstract").first).to_have_value("bravo")
