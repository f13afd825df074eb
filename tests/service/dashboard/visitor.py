"""Someone at the dashboard, and the answers that the API gives for the same questions."""

import math
import re
from urllib.parse import parse_qs, urlencode

import httpx
import pytest
from playwright.sync_api import expect

KEY = "open sesame"
STURDY = {"model": "credit", "target_class": "1", "w": 1, "min_survival": 0.9, "wording": True}

_BROWSERS = [pytest.param("browser", id="chromium"), pytest.param("firefox", marks=pytest.mark.firefox)]
also_in_firefox = pytest.mark.parametrize("visitor", _BROWSERS, indirect=True)


def other_origin(site):
    """The same server by another name, which a browser takes for another site."""
    return f"http://localhost:{site.base_url.port}"


def percent(share):
    return (
        ">99.9%" if share > 0.999 else "<0.1%" if share < 0.001 else f"{math.floor(1000 * share) / 10:.1f}%"
    )


def words(answer, after):
    """The words that an answer adds (1) or drops (0), in its order."""
    return [change["feature"] for change in answer["changes"] if change["after"] == after]


def _address(request):
    """A blob's address holds that of the server whose page made it."""
    return httpx.URL(request.url.removeprefix("blob:"))


class Visitor:
    def __init__(self, page, site):
        self.page, self.site = page, site
        self.errors, self.requested = [], []
        page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        page.on("pageerror", lambda error: self.errors.append(error.stack))
        page.on("request", lambda request: self.requested.append(_address(request)))
        self.title = page.get_by_role("heading", level=1)
        self.items = page.locator(".items .title")
        self.answer = self.region("Answer")

    def open(self, path="/", **state):
        return self.page.goto(f"{self.site.base_url.join(path)}#{urlencode(state, doseq=True)}")

    @property
    def state(self):
        return parse_qs(self.page.evaluate("location.hash")[1:])

    def region(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)

    def ask(self, route="/counterfactual", **body):
        return self.site.post(route, json=body).raise_for_status().json()

    def look_up(self, route, **parameters):
        return self.site.get(route, params=parameters).raise_for_status().json()

    def sees(self, answer, target=None):
        """Wait until the page shows this answer of a model of words."""
        for kind, after in (("add", 1), ("drop", 0)):
            expect(self.answer.locator(f".changes.{kind} label bdi")).to_have_text(words(answer, after))
        self.sees_probability(answer["counterfactual"]["probabilities"][target or answer["target_class"]])

    def sees_probability(self, share):
        expect(self.answer.locator(".reading b")).to_have_text(percent(share))

    def proposes(self, fields):
        """Have the server judge a proposal in place of the next search, which seldom ends so."""
        self.page.route(
            "**/counterfactual",
            lambda route: route.continue_(post_data=route.request.post_data_json | fields),
            times=1,
        )

    def forgive(self, failure):
        """Chromium logs each failed request. Take those with this status or cause, which must occur."""
        logged = re.compile(rf"Failed to load resource: .*{failure}")
        self.page.evaluate("0")  # Delivers the messages that are under way.
        assert any(map(logged.match, self.errors))
        self.errors[:] = [error for error in self.errors if not logged.match(error)]

    def letter(self):
        """Open the letter, and return its text's element."""
        self.button("Letter").click()
        expect(self.button("Print")).to_be_enabled()
        return self.page.frame_locator("dialog iframe").locator("article")

    def download(self, name):
        with self.page.expect_download() as started:
            self.button(name).click()
        return started.value.path().read_bytes()
