"""One server and one of each browser for all of the dashboard's tests."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from service.app import create_app
from service.settings import Settings
from tests.service.dashboard.bundles import fill_store
from tests.service.dashboard.visitor import KEY, STURDY, Visitor, other_origin, words
from tests.service.fakes import PATIENCE
from tests.service.harness import Server

expect.set_options(timeout=1000 * PATIENCE)


def _program(*names):
    if path := next(filter(None, map(shutil.which, names)), None):
        return path
    reason = f"the dashboard's tests need {names[0]} on PATH"
    return pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


@pytest.fixture(scope="package")
def chromium():
    return _program("chromium", "chromium-browser")


@pytest.fixture(scope="package")
def site(chromium, once, tmp_path_factory):
    """Under /private/, the same models need a key and allow another origin."""
    store = shutil.copytree(once("dashboard", fill_store), tmp_path_factory.mktemp("site") / "store")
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
def playwright(chromium):
    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="package")
def browser(playwright, chromium):
    return playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="package")
def firefox(playwright):
    """The system's own, driven through WebDriver BiDi."""
    launched = playwright.firefox.launch(
        channel="moz-firefox", executable_path=_program("firefox-esr", "firefox")
    )
    yield launched
    launched.close()


@pytest.fixture
def visitor(request, site):
    """Every test also fails on a console error, or on a request to any other server."""
    browser = request.getfixturevalue(getattr(request, "param", "browser"))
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


@pytest.fixture(scope="package")
def refused(site):
    """The dashboard's default answer for someone whom `credit` refuses."""
    nodes = site.get("/nodes", params={"model": "credit", "predicted_class": "-1"}).json()["nodes"]
    answers = (site.ask(node["node_id"], **STURDY).json() for node in nodes)
    return next(each for each in answers if each["valid"] and len(each["changes"]) > 1)


@pytest.fixture
def guest(browser):
    """Makes a visitor of another server than the package's."""
    with browser.new_context() as context:
        context.set_default_timeout(1000 * PATIENCE)
        yield lambda site: Visitor(context.new_page(), site)
