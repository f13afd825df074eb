"""One server and one Chromium for all of the dashboard's tests."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from service.app import create_app
from service.settings import Settings
from tests.service.dashboard.bundles import fill_store
from tests.service.dashboard.visitor import KEY, Visitor, other_origin, words
from tests.service.fakes import PATIENCE
from tests.service.harness import Server

expect.set_options(timeout=1000 * PATIENCE)


@pytest.fixture(scope="package")
def chromium():
    if path := shutil.which("chromium") or shutil.which("chromium-browser"):
        return path
    reason = "the dashboard's tests need chromium on PATH"
    return pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


@pytest.fixture(scope="package")
def site(chromium, tmp_path_factory):
    """Under /private/, the same models need a key and allow another origin."""
    store = tmp_path_factory.mktemp("dashboard")
    fill_store(store)
    settings = {"store": store, "device": "cpu", "search_process": False, "poll_seconds": 3600}
    app = create_app(Settings(**settings, api_key=None, cors_origins=[], default_model="papers"))
    server = Server(app)
    private = create_app(Settings(**settings, api_key=KEY, cors_origins=[other_origin(server)]))
    private.state.runtime = server.runtime
    app.mount("/private", private)
    server.on_loop(server.runtime.registry.scanned.wait())
    yield server
    server.stop()


@pytest.fixture(scope="package")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visitor(browser, site):
    """Every test also fails on a console error, or on a request to any other server."""
    with browser.new_context(viewport={"width": 1400, "height": 1000}) as context:
        context.set_default_timeout(1000 * PATIENCE)
        visitor = Visitor(context.new_page(), site)
        yield visitor
        assert visitor.errors == []
        assert {url.port for url in visitor.requested} == {site.base_url.port}


@pytest.fixture(scope="package")
def answer(site):
    """The default answer for a paper that must both gain and lose a word."""
    ids = [node["node_id"] for node in site.get("/nodes").json()["nodes"]]
    answers = (site.ask(node_id).json() for node_id in ids)
    return next(each for each in answers if each["valid"] and words(each, 0) and words(each, 1))
