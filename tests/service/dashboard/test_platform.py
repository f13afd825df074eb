"""The example platform, with the author's page in its frame."""

import runpy
import socket
import threading

from playwright.sync_api import expect

from service.server import server_for
from tests.service.fakes import PATIENCE, wait_until

SECRET = "s" * 32


def test_an_author_submits_sees_advice_revises_and_withdraws(browser, start, papers, pytestconfig):
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    access = {"api_key": "key", "token_secret": SECRET, "frame_ancestors": [f"http://localhost:{port}"]}
    server = start(None, store=papers.root, writable=True, **access)
    platform = runpy.run_path(pytestconfig.rootpath / "examples/review_platform.py")["platform"]
    site = server_for(platform(str(server.base_url), "key", SECRET))
    threading.Thread(target=site.run, args=[[listener]], daemon=True).start()
    wait_until(lambda: site.started)
    with browser.new_context() as context:
        context.set_default_timeout(1000 * PATIENCE)
        page, failures = context.new_page(), []
        page.on("pageerror", lambda error: failures.append(error))
        page.on(
            "response",
            lambda reply: reply.status >= 400 and "favicon" not in reply.url and failures.append(reply.url),
        )
        page.goto(f"http://localhost:{port}")
        frame = page.frame_locator("iframe")
        for text in ("On alpha and <b>bravo</b>", "On kilo and lima"):
            page.get_by_label("Abstract").fill(text)
            page.get_by_role("button", name="Submit or revise").click()
            expect(frame.get_by_role("textbox", name="Text")).to_have_value(text)
            expect(frame.locator(".sentences")).to_contain_text(text)
            expect(frame.locator(".sentence")).to_contain_text("accept")
            expect(frame.get_by_role("heading", level=1)).to_have_text("My submission")
            assert "Title-" not in page.frames[1].content()
        assert failures == []

        stranger = context.new_page()
        with stranger.expect_console_message(lambda message: "frame-ancestors" in message.text):
            stranger.goto(f"http://127.0.0.1:{port}")

        page.get_by_role("button", name="Withdraw").click()
        expect(page.locator("iframe")).to_have_count(0)
    assert (
        server.get("/node?node_id=submission-1", headers={"Authorization": "Bearer key"}).status_code == 404
    )
    site.should_exit = True
